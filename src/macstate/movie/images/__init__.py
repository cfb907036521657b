"""Reading images: any file, folder or array, as one `Movie` for each position."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from macstate.core.errors import InputError, WrongKind, reading
from macstate.core.files import entries
from macstate.movie.images import folder, microscopes, pictures, tiff
from macstate.movie.images.meaning import MOST_UNNAMED_CHANNELS, movies_of
from macstate.movie.images.movie import DAMAGE, Movie
from macstate.movie.images.stack import Stack

__all__ = ["Movie", "open_movies"]

Named = tuple[Stack, Path, str]
"""A stack, the file or folder that it is known by, and its name."""

_TIFF, _PICTURE = (".tif", ".tiff", ".btf", ".tf8", ".stk", ".lsm"), (".png", ".jpg", ".jpeg", ".bmp")
_READERS: dict[str, Callable[[Path], list[Stack]]] = {
    **dict.fromkeys(_TIFF, tiff.stacks),
    **dict.fromkeys(_PICTURE, pictures.picture),
    **dict.fromkeys((".avi", ".mov", ".mp4", ".m4v", ".mkv", ".webm", ".wmv"), pictures.video),
    ".nd2": microscopes.nikon,
    ".czi": microscopes.zeiss,
}


def open_movies(
    source: Any,
    *,
    axes: str | None = None,
    pixel_um: float | None = None,
    frame_minutes: float | None = None,
    stills: bool = False,
) -> list[Movie]:
    """A movie for each position in a file, a folder or an array. The options override the file's metadata.

    With `stills`, files that are merely numbered are separate pictures, and not the frames of one movie.
    """
    for option, value in (("--pixel-um", pixel_um), ("--frame-minutes", frame_minutes)):
        if value is not None and not 0 < value < np.inf:
            raise InputError(f"{option} must be above 0, and is {value}.")
    if not isinstance(source, str | os.PathLike):
        return movies_of(_array(source), None, "image", axes, pixel_um, frame_minutes)
    path = Path(source).absolute()
    if path.is_dir():
        found = _folder(path, stills)
    else:
        # A file stands for the positions that lie in it, so that giving all of a dataset's files gives each once.
        found = _named(_file(path), path)
        found = [one for one in found if path.resolve() in one[0].files] or found
    if not found:
        raise WrongKind(f"{source} holds no images. These are read: {', '.join(_READERS)}.")
    return _distinct([movie for one in found for movie in movies_of(*one, axes, pixel_um, frame_minutes)])


def _file(path: Path) -> list[Stack]:
    with reading(path, *DAMAGE):
        path.stat()
        if path.suffix.lower() not in _READERS:
            raise WrongKind(f"{path} is not a kind of image that is read ({', '.join(_READERS)}). Export it as TIFF.")
        return _READERS[path.suffix.lower()](path)


def _frame_file(path: Path) -> Stack:
    return _file(path)[0]


def _named(stacks: list[Stack], path: Path) -> list[Named]:
    """Each stack is called after its first file, and after its position too if it shares that file."""
    homes = [stack.files[0] if stack.files and path.is_file() else path for stack in stacks]
    homes = [path if home == path.resolve() else home for home in homes]
    names, shared = [stack.name for stack in stacks], Counter(homes)
    names = names if len(set(names)) == len(names) else list(map(str, range(len(stacks))))
    found = []
    for stack, home, name in zip(stacks, homes, names, strict=True):
        stem = home.resolve().name if home.is_dir() else home.stem.removesuffix(".ome")
        found.append((stack, home, f"{stem}_{name}".rstrip("_") if shared[home] > 1 else stem))
    return found


def _folder(path: Path, stills: bool) -> list[Named]:
    """Files of one frame are joined by their names, and others are movies. Failing both, each subfolder is read."""
    held = sorted(entries(path), key=lambda entry: folder.natural(entry.name))
    files = [entry for entry in held if entry.suffix.lower() in _READERS and entry.is_file()]
    if not files:
        folders = [entry for entry in held if entry.is_dir() and not entry.is_symlink()]
        return [found for entry in folders for found in _folder(entry, stills)]
    found: list[Named] = []
    covered: set[Path] = set()
    for family in folder.families(files):
        for file in family:
            if file.resolve() in covered:
                continue
            stacks = _file(file)
            if file == family[0] and len(family) > 1 and _is_one_frame(stacks):
                found += _named(folder.stacks(family, _frame_file, stills), path)
                break
            covered.update(*(stack.files for stack in stacks))
            found += _named(stacks, file)
    return found


def _distinct(movies: list[Movie]) -> list[Movie]:
    """Results are keyed by name, so movies that share one are numbered."""
    counts = Counter(movie.name for movie in movies)
    return [replace(own, name=f"{own.name}_{at}") if counts[own.name] > 1 else own for at, own in enumerate(movies)]


def _is_one_frame(stacks: list[Stack]) -> bool:
    stack, most = stacks[0], {"T": 1, "P": 1, "Z": 1, "Q": MOST_UNNAMED_CHANNELS}
    small = all(n <= most.get(axis, n) for axis, n in zip(stack.axes, stack.shape, strict=True))
    return small and len(stacks) == 1 and len(stack.files) <= 1


def _array(source: Any) -> Stack:
    """Arrays on disk (memory maps, Zarr, HDF5, Dask) stay there, and are read a plane at a time."""
    array = source if hasattr(source, "shape") and hasattr(source, "dtype") else np.asarray(source)
    if len(array.shape) < 2 or array.dtype.kind not in "buif":
        raise InputError("Give the path of an image, or an array of numbers with rows and columns.")
    last = "YXS" if len(array.shape) > 2 and array.shape[-1] in (3, 4) else "YX"
    axes = last.rjust(len(array.shape), "Q")
    return Stack(axes=axes, shape=tuple(array.shape), block_dimensions=len(axes), read=partial(_whole, array))


def _whole(array: Any, numbers: Iterable[int]) -> Iterator[np.ndarray]:
    yield array
