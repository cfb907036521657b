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
Setting = Callable[[], AbstractContextManager]

# Imports make many objects and no garbage. Collecting at Python's usual pace during them takes a third of a short run.
OBJECTS_BETWEEN_COLLECTIONS = 1_000_000


def _by_first_caller(setting: Setting) -> Setting:
    """A setting of the whole process is made and undone by one call, and left alone by those that overlap it."""
    lock = threading.Lock()

    @contextmanager
    def held() -> Iterator[None]:
        with ExitStack() as stack:
            if lock.acquire(blocking=False):
                stack.callback(lock.release)
                stack.enter_context(setting())
            yield

    return held


@_by_first_caller
@contextmanager
def _seldom_collecting() -> Iterator[None]:
    before = gc.get_threshold()
    gc.set_threshold(before[0] and max(before[0], OBJECTS_BETWEEN_COLLECTIONS))
    try:
        yield
    finally:
        gc.set_threshold(*before)


@_by_first_caller
def _one_blas_thread() -> AbstractContextManager:
    """Our own threads fill the cores, and sums in one BLAS thread do not depend on the machine's size."""
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1, "blas")


def command(function: Callable[Options, Value]) -> Callable[Options, Value]:
    """For each public function that does a job. The caller's settings are back when it returns."""

    @wraps(function)
    def run(*arguments: Options.args, **options: Options.kwargs) -> Value:
        with _seldom_collecting(), _one_blas_thread():
            return function(*arguments, **options)

    return run


def lazy_names(package: str, file: str) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """Load the names in a package's `__init__.pyi` on first use, so that `--help` imports no numerical library."""
    load, directory, names = lazy_loader.attach_stub(package, file)

    def attribute(name: str) -> Any:
        with _seldom_collecting():
            return load(name)

    return attribute, directory, names
