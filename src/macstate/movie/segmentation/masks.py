"""Label images: packed small while a movie is outlined, and written as a stack that Fiji opens."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from isal import isal_zlib

from macstate.core.errors import InputError
from macstate.core.tables import distinct
from macstate.movie.images import Movie

MOST_CELLS = np.iinfo(np.uint16).max


def packed(labels: np.ndarray) -> np.ndarray:
    if labels.max() > MOST_CELLS:
        raise InputError(f"A frame holds over {MOST_CELLS:,} outlines. Check --diameter, or crop the image.")
    return np.frombuffer(isal_zlib.compress(labels.astype("<u2").tobytes(), 1), np.uint8)


def unpacked(frame: np.ndarray, movie: Movie) -> np.ndarray:
    return np.frombuffer(isal_zlib.decompress(frame.tobytes()), "<u2").reshape(movie.shape)


def write(frames: Iterable[np.ndarray], movie: Movie, path: Path, highest: int = MOST_CELLS) -> None:
    """A label image for each frame, with the movie's calibration. It has 32 bits if the `highest` label needs them."""
    shape, dtype = (movie.n_frames, *movie.shape), "<u2" if highest <= MOST_CELLS else "<u4"
    notes: dict[str, Any] = {"unit": "um"} if movie.pixel_um else {}
    notes |= {"finterval": 60 * movie.frame_minutes} if movie.frame_minutes else {}
    tifffile.imwrite(
        path,
        (isal_zlib.compress(frame.astype(dtype).tobytes(), 1) for frame in frames),
        shape=shape,
        dtype=dtype,
        byteorder="<",
        photometric="minisblack",
        compression="zlib",
        rowsperstrip=movie.shape[0],
        resolution=(1 / (movie.pixel_um or 1),) * 2,
        resolutionunit="none",
        description=tifffile.imagej_description(shape, axes="TYX", **notes),
        metadata=None,
    )


def file_stems(movies: Iterable[Movie]) -> list[str]:
    """Names that any file system takes, and tells apart whether or not it heeds letter case."""
    stems = [re.sub(r"[^\w.+ -]", "_", movie.name).lstrip(".")[:120] for movie in movies]
    folded = [stem.casefold() for stem in stems]
    return [stem + own.removeprefix(fold) for stem, fold, own in zip(stems, folded, distinct(folded), strict=True)]
