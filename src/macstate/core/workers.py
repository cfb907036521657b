"""Where chunks run: in our own threads, in local processes, or on a Dask cluster."""

import os
import pickle
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from macstate._version import __version__
from macstate.core.errors import InputError, optional
from macstate.core.running import command

Scheduler = Any
"""A Dask scheduler's address, a Dask client, or any `concurrent.futures` executor."""

MOST_WORKERS = 256
_CONNECT_SECONDS = 10
# Idle processes leave by themselves, so a killed command leaves none behind.
_IDLE_SECONDS = 30
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_DIED = "A worker died, most likely for lack of memory. Run the command again, with fewer workers: it resumes."


class Workers(Executor):
    """Other processes, each of which unpacks a function once and keeps it, with whatever it has cached."""

    def __init__(self, executor: Executor, size: Callable[[], int]) -> None:
        self.size, self._executor = size, executor
        self._packed: tuple[Any, str, bytes] = (None, "", b"")

    def submit(self, work: Callable[..., Any], /, *task: Any, **_: Any) -> Future:
        import cloudpickle

        if self._packed[0] is not work:
            self._packed = work, uuid.uuid4().hex, cloudpickle.dumps(work)
        # As bytes, they pass through a scheduler unread.
        return self._executor.submit(_run, __version__, *self._packed[1:], cloudpickle.dumps(task))


def _run(version: str, token: str, work: bytes, task: bytes) -> Any:
    if version != __version__:
        raise InputError(f"A worker has macstate {__version__}, and this is {version}. Install the same on all.")
    return command(_unpacked(token, work))(*pickle.loads(task))


@lru_cache(maxsize=2)
def _unpacked(token: str, work: bytes) -> Callable[..., Any]:
    return pickle.loads(work)


@contextmanager
def started(workers: int | None = None, scheduler: Scheduler = None) -> Iterator[Workers | None]:
    """The executor for `map_chunks`. None stands for its own threads."""
    if workers is not None and (scheduler is not None or not 0 < workers <= MOST_WORKERS):
        raise InputError(f"Give --workers, from 1 to {MOST_WORKERS}, or --scheduler, and not both.")
    if workers:
        yield from _local(workers)
    elif isinstance(scheduler, Executor):
        yield Workers(scheduler, lambda: os.cpu_count() or 1)
    elif isinstance(scheduler, str):
        try:
            client = optional("distributed", "dask").Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {scheduler!r}: {error}") from error
        with client:
            yield from _cluster(client)
    elif scheduler is not None:
        yield from _cluster(scheduler)
    else:
        yield None


def _local(workers: int) -> Iterator[Workers]:
    import loky  # Unlike the standard pool, it starts from scripts without a main guard, and from notebooks.

    pool = loky.ProcessPoolExecutor(workers, timeout=_IDLE_SECONDS, env=_ONE_THREAD)
    try:
        yield Workers(pool, lambda: workers)
    except BrokenExecutor as error:
        raise InputError(_DIED) from error
    finally:
        pool.shutdown(kill_workers=True)


def _cluster(client: Any) -> Iterator[Workers]:
    try:
        yield Workers(client.get_executor(pure=False), lambda: sum(client.nthreads().values()))
    except optional("distributed", "dask").KilledWorker as error:
        raise InputError(_DIED) from error
