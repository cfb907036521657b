"""The same work on every frame of many movies, in which one movie that fails stops no other."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from copy import deepcopy
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np

from macstate.core.checkpoints import job_folder
from macstate.core.chunks import Progress, map_chunks
from macstate.core.errors import InputError, listing
from macstate.core.result import Check
from macstate.movie.images import Movie

Measured = dict[str, Any]
# Each chunk opens its file, and a video is decoded from its start, so their number is bounded.
_MOST_FRAMES, _MOST_CHUNKS = 16, 64
# The network spends as long on a pixel as the rest does on eight, and needs some 60 bytes for it.
_PIXELS_AT_ONCE, _FOR_NETWORK, _LARGE_FRAME = 8_000_000, 1_000_000, 16_000_000
_MOST_NAMED = 5


class Job(Protocol):
    @property
    def movie(self) -> Movie: ...

    @property
    def segmenter(self) -> object: ...


Own = TypeVar("Own", bound=Job)


def prepared(prepare: Callable[[Movie], Own], movies: Sequence[Movie]) -> tuple[list[Own], dict[str, str]]:
    """A job for each movie that can be worked on, and why each other one cannot."""
    tried = list(map_chunks(partial(_or_reason, prepare), movies))
    failed = {movie.name: own for movie, own in zip(movies, tried, strict=True) if isinstance(own, str)}
    return [own for own in tried if not isinstance(own, str)], failed


def worked_through(
    work: Callable[[Own, range], list[Measured]],
    jobs: Sequence[Own],
    failed: dict[str, str],
    executor: Executor | None,
    folder: Path | None,
    progress: Progress | None,
) -> Iterator[tuple[Own, list[Measured]]]:
    """Each job with the measures of all its frames. Those that cannot be read are added to `failed`."""
    tasks = [(at, span) for at, job in enumerate(jobs) for span in _spans(job)]
    # A large frame's tiles keep every thread busy.
    large = not executor and any(job.segmenter and np.prod(job.movie.shape) > _LARGE_FRAME for job in jobs)
    task = partial(_task, work, jobs)
    chunks = map_chunks(task, tasks, executor=executor, in_flight=large or None, progress=progress, checkpoints=folder)
    for at, own in groupby(zip(chunks, tasks, strict=True), lambda done: done[1][0]):
        # Left where they were made, among the images, these small arrays would pin 0.4 MB of heap a frame.
        parts = [deepcopy(chunk) for chunk, _ in own]
        if reasons := [part for part in parts if isinstance(part, str)]:
            failed[jobs[at].movie.name] = reasons[0]
        else:
            yield jobs[at], [frame for part in parts for frame in part]


def checkpoint_folder(
    root: str | os.PathLike[str] | None, sources: list[Any], jobs: Sequence[Job], *settings: object
) -> Path | None:
    """None where an input is an object whose content cannot be told from its name."""
    if not all(isinstance(source, str | os.PathLike | np.ndarray) for source in sources):
        return None
    inputs = [source if isinstance(source, np.ndarray) else Path(source) for source in sources]
    inputs = [own for own in inputs if not isinstance(own, Path) or own.exists()]
    parts = [file for job in jobs for file in job.movie.stack.files]
    return job_folder(root, *inputs, *parts, [job.movie.name for job in jobs], *settings)


def first_of_each(checks: list[Check], failed: dict[str, str]) -> list[Check]:
    """How the first movie was read, each failure, and the first few warnings of each kind."""
    found = checks[:1]
    found += [
        Check("Failed", "fail", f"Left out: {problem}" if name in problem else f"Left out: {name}. {problem}")
        for name, problem in failed.items()
    ]
    warnings: dict[str, list[Check]] = {}
    for check in dict.fromkeys(check for check in checks if check.status != "pass"):
        warnings.setdefault(check.name, []).append(check)
    for name, alike in warnings.items():
        found += alike[:_MOST_NAMED]
        if len(alike) > _MOST_NAMED:
            found.append(Check(name, "warn", f"The same goes for {len(alike) - _MOST_NAMED} more."))
    return found


def nothing_left(failed: dict[str, str]) -> InputError:
    first, *others = failed
    return InputError(failed[first] + (f" No other input could be used either: {listing(others)}." if others else ""))


def _spans(job: Job) -> list[range]:
    frames, pixels = job.movie.n_frames, _FOR_NETWORK if job.segmenter else _PIXELS_AT_ONCE
    step = max(min(pixels // int(np.prod(job.movie.shape)), _MOST_FRAMES), -(-frames // _MOST_CHUNKS))
    return [range(start, min(start + step, frames)) for start in range(0, frames, step)]


def _task(work: Callable[[Own, range], list[Measured]], jobs: Sequence[Own], task: tuple[int, range]) -> Any:
    return _or_reason(work, jobs[task[0]], task[1])


def _or_reason(work: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return work(*arguments)
    except InputError as error:
        return str(error)
