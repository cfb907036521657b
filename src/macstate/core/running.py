"""The conditions under which a public function runs, the same from Python as from the command line."""

import gc
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import lazy_loader

Options = ParamSpec("Options")
Value = TypeVar("Value")

# Imports make many objects and no garbage. Collecting at Python's usual pace during them takes a third of a short run.
OBJECTS_BETWEEN_COLLECTIONS = 1_000_000


class _Shared:
    """A setting of the whole process, made by the first call to begin and undone by the last to end."""

    def __init__(self, setting: Callable[[], AbstractContextManager]) -> None:
        self._setting, self._lock, self._users, self._undo = setting, threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._undo.enter_context(self._setting())
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


@_Shared
@contextmanager
def _seldom_collecting() -> Iterator[None]:
    before = gc.get_threshold()
    gc.set_threshold(before[0] and max(before[0], OBJECTS_BETWEEN_COLLECTIONS))
    try:
        yield
    finally:
        gc.set_threshold(*before)


@_Shared
def _one_blas_thread() -> AbstractContextManager:
    """Our own threads fill the cores, and sums in one BLAS thread do not depend on the machine's size."""
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1, "blas")


def command(function: Callable[Options, Value]) -> Callable[Options, Value]:
    """For each public function that does a job. The caller's settings are back when it returns."""

    @wraps(function)
    def run(*arguments: Options.args, **options: Options.kwargs) -> Value:
        with _seldom_collecting, _one_blas_thread:
            return function(*arguments, **options)

    return run


def lazy_names(package: str, file: str) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """Load the names in a package's `__init__.pyi` on first use, so that `--help` imports no numerical library."""
    load, directory, names = lazy_loader.attach_stub(package, file)

    def attribute(name: str) -> Any:
        with _seldom_collecting:
            return load(name)

    return attribute, directory, names
