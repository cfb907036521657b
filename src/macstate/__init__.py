"""What state are these macrophages in?

>>> import macstate
>>> result = macstate.profile("counts.csv")  # doctest: +SKIP
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from macstate._version import __version__

if TYPE_CHECKING:
    from macstate.core.errors import InputError
    from macstate.core.result import Result
    from macstate.discover.train import train
    from macstate.expression.profile import Profile, profile
    from macstate.expression.signatures import signatures
    from macstate.simulate import demo
    from macstate.stats.survival import survival

# Loaded on first use, so that `macstate --help` imports no numerical library.
_HOMES = {
    "InputError": "core.errors",
    "Profile": "expression.profile",
    "Result": "core.result",
    "demo": "simulate",
    "profile": "expression.profile",
    "signatures": "expression.signatures",
    "survival": "stats.survival",
    "train": "discover.train",
}
__all__ = ["InputError", "Profile", "Result", "__version__", "demo", "profile", "signatures", "survival", "train"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'macstate' has no attribute {name!r}")
    return getattr(import_module(f"macstate.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
