"""The one error that users are meant to see, and helpers that word it."""

import difflib
import importlib
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any


class InputError(ValueError):
    """The input or the options cannot be used. The message names the cause and what to do."""


class WrongKind(InputError):
    """A whole file of some other kind. A folder of inputs may hold such files."""


def listing(names: Iterable[object], most: int = 6) -> str:
    """Quote the first few names, and count the rest."""
    names = list(names)
    shown = ", ".join(repr(str(name)[:60]) for name in names[:most]) or "none"
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def nearest(name: str, candidates: Iterable[str], most: int = 3) -> list[str]:
    folded = {candidate.casefold(): candidate for candidate in candidates}
    return [folded[match] for match in difflib.get_close_matches(name.casefold(), folded, most, 0.5)]


def choose(name: str, candidates: Iterable[str], what: str) -> str:
    """The candidate that `name` spells, forgiving letter case and outer spaces."""
    candidates = list(candidates)
    if name in candidates:
        return name
    alike = [other for other in candidates if other.strip().casefold() == name.strip().casefold()]
    if len(alike) == 1:
        return alike[0]
    ordered = dict.fromkeys([*nearest(name, candidates), *candidates])
    raise InputError(f"There is no {what} {name!r}. Choose from: {listing(ordered, 12)}.")


def optional(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f'This needs the {module.partition(".")[0]} package. In the macstate folder, run: pip install ".[{extra}]"'
        ) from error


@contextmanager
def reading(source: object, *also: type[Exception]) -> Iterator[None]:
    """Turn the ways in which a damaged file fails to be read into an InputError."""
    from isal.isal_zlib import error as inflate_error

    damage: tuple[Any, ...] = (OSError, EOFError, zlib.error, inflate_error, *also)
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"{source}: no such file. Check the path.") from error
    except PermissionError as error:
        raise InputError(f"{source}: you have no permission to read it.") from error
    except damage as error:
        raise InputError(
            f"{source} cannot be read: it is truncated or damaged ({error}). Copy or export it again."
        ) from error
