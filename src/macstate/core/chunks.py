"""Work split into chunks and run on any executor, with progress and checkpoints."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from macstate.core.checkpoints import recall, store
from macstate.core.workers import Workers

Task = TypeVar("Task")
Output = TypeVar("Output")
Progress = Callable[[int, int], None]

# Each thread holds a chunk in memory, and reading stops scaling at about this many.
MOST_THREADS = 4


def map_chunks(
    work: Callable[[Task], Output],
    tasks: Sequence[Task],
    *,
    executor: Executor | None = None,
    every_core: bool = False,
    in_flight: int | None = None,
    progress: Progress | None = None,
    checkpoints: Path | None = None,
) -> Iterator[Output]:
    """Yield `work(task)` for each task in order, with at most `in_flight` results held at once.

    Without an executor the work runs in a few threads, or on `every_core` if it is compiled and needs little memory.
    With `checkpoints`, a folder that belongs to this job alone, finished chunks are stored there and never redone:
    `work` must return what `store` takes.
    """
    if len(tasks) == 1 and not (executor or progress or checkpoints):
        yield work(tasks[0])  # Not worth a thread.
        return
    threads = _usable_cores() if every_core else min(os.cpu_count() or 1, MOST_THREADS)
    pool = executor or ThreadPoolExecutor(threads)
    pending: deque[Future[Output]] = deque()
    recalled = set()

    def begin(at: int) -> Future[Output]:
        if not checkpoints or (stored := recall(checkpoints / f"{at}.npz")) is None:
            return pool.submit(work, tasks[at])
        recalled.add(at)
        future: Future[Output] = Future()
        future.set_result(stored)
        return future

    def finish(at: int) -> Output:
        output = pending.popleft().result()
        if checkpoints and at not in recalled:
            store(checkpoints / f"{at}.npz", output)
        return output

    try:
        for at in range(len(tasks)):
            # A cluster may grow during the run, and each of its workers should have its next task at hand.
            ahead = in_flight or (2 * pool.size() + 1 if isinstance(pool, Workers) else threads + 1)
            pending.extend(map(begin, range(at + len(pending), min(at + ahead, len(tasks)))))
            yield finish(at)  # Nothing here holds on to a chunk while the caller works on it.
            if progress:
                progress(at + 1, len(tasks))
    finally:
        for future in pending:
            future.cancel()
        if not executor:
            pool.shutdown()


def _usable_cores() -> int:
    import loky  # It knows the share that a container or a cluster's job was given.

    return loky.cpu_count()


def read_ahead(items: Iterator[Output]) -> Iterator[Output]:
    """The same items, none of them None, with the next one made in a thread while the caller works on the last."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = reader.submit(next, items, None)
            yield item
