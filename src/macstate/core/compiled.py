"""The one way to compile a kernel."""

from collections.abc import Callable
from functools import partial
from typing import Any

import scipy.linalg  # noqa: F401 (Numba loads this BLAS later, when `command` could no longer limit its threads)
from numba import njit


def kernel(function: Callable | None = None, **options: Any) -> Any:
    """Numba's `njit`, cached and without the GIL. In a container where nothing can be written, each run compiles."""
    if function is None:
        return partial(kernel, **options)
    try:
        return njit(function, cache=True, nogil=True, **options)
    except RuntimeError:  # Numba found no folder for its cache.
        return njit(function, nogil=True, **options)
