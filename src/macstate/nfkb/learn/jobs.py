"""Running a command's several rounds of fits as one job, with one count of progress and one set of checkpoints."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from macstate.core.chunks import Progress, map_chunks
from macstate.core.workers import Scheduler, started


@dataclass
class Jobs:
    executor: Executor | None = None
    progress: Progress | None = None
    checkpoints: Path | None = None
    planned: int = 0
    """About how many tasks all rounds have."""
    _done: int = 0
    _rounds: int = 0

    def run(self, work: Callable[[Any], Any], tasks: Sequence[Any]) -> list[Any]:
        self._rounds += 1
        folder = self.checkpoints and self.checkpoints / str(self._rounds)
        results = []
        for result in map_chunks(work, tasks, executor=self.executor, checkpoints=folder):
            results.append(result)
            self._done += 1
            if self.progress:
                self.progress(self._done, max(self.planned, self._done))
        return results


@contextmanager
def running(
    planned: int,
    progress: Progress | None = None,
    checkpoints: Path | None = None,
    workers: int | None = None,
    scheduler: Scheduler = None,
) -> Iterator[Jobs]:
    with started(workers, scheduler) as executor:
        yield Jobs(executor, progress, checkpoints, planned)
