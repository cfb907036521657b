"""Running a command's many fits as one job, with one count of progress and one set of checkpoints."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from macstate.core.chunks import Progress, map_chunks


class Plan(NamedTuple):
    """Tasks that can run side by side, and what to make of their results."""

    tasks: Sequence[Callable[[], Any]]
    finish: Callable[[list[Any]], Any] = list


@dataclass
class Jobs:
    executor: Executor | None = None
    progress: Progress | None = None
    checkpoints: Path | None = None
    later: int = 0
    """About how many tasks follow those of the first `run`."""
    _planned: int = 0
    _done: int = 0

    def run(self, *plans: Plan) -> list[Any]:
        """Each plan's outcome. Their tasks share one queue, so that no core waits for another plan to end."""
        tasks, results = [task for plan in plans for task in plan.tasks], []
        self._planned = self._planned or len(tasks) + self.later
        folder = self.checkpoints and self.checkpoints / str(self._done)
        # A worker is sent the function once, so the cells that tasks share travel inside it.
        work, numbers = partial(_do, tasks), range(len(tasks))
        for result in map_chunks(work, numbers, executor=self.executor, in_flight=len(tasks), checkpoints=folder):
            results.append(result)
            self._done += 1
            if self.progress:
                self.progress(self._done, max(self._planned, self._done))
        unread = iter(results)
        return [plan.finish(list(islice(unread, len(plan.tasks)))) for plan in plans]

    def each(self, work: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        return self.run(Plan([partial(work, item) for item in items]))[0]


def _do(tasks: Sequence[Callable[[], Any]], number: int) -> Any:
    return tasks[number]()
