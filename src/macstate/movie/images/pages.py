"""Where each page of a TIFF dataset lies, noted once, so that reading a frame need not parse every file again."""

import math
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

_PLACE = np.dtype([("file", np.int32), ("header", np.int64), ("pixels", np.int64)])
NOWHERE = -1


@dataclass(frozen=True)
class Pages:
    files: tuple[Path, ...]
    places: np.ndarray
    """For each page, its file's number or NOWHERE, and the offsets of its header and of its pixels."""
    shape: tuple[int, ...]
    dtype: np.dtype
    bare: bool
    """Whether the pixels lie in the file as they do in memory."""

    @classmethod
    def of(cls, series: list[Any]) -> "Pages":
        """The pages of these series of tifffile's, one after the other."""
        first, files, places = series[0].keyframe, dict[str, int](), []
        bare = all(own.keyframe.is_final for own in series)
        for own in series:
            # Past 4 GB, ImageJ writes one header and then bare pixels.
            if own.is_truncated or (own.kind in ("imagej", "shaped") and own.dataoffset):
                file = files.setdefault(first.parent.filehandle.path, 0)
                places += [(file, 0, own.dataoffset + at * first.nbytes) for at in range(own.size // first.size)]
                continue
            for page in own:
                if page is None or not any(page.dataoffsets):  # Planned, and never taken.
                    places.append((NOWHERE, 0, 0))
                else:
                    file = files.setdefault(page.parent.filehandle.path, len(files))
                    places.append((file, page.offset or 0, page.dataoffsets[0]))
                    bare &= page.keyframe.is_final
        return cls(tuple(map(Path, files)), np.array(places, _PLACE), first.shape, first.dtype, bare)

    def only(self, places: np.ndarray) -> "Pages":
        """Some of the pages, with no files but theirs."""
        places = places.flatten()
        taken = places["file"] != NOWHERE
        used, places["file"][taken] = np.unique(places["file"][taken], return_inverse=True)
        return replace(self, files=tuple(self.files[at] for at in used), places=places)

    def blocks(self, shape: tuple[int, ...], numbers: Iterable[int]) -> Iterator[np.ndarray]:
        """Runs of pages, each of this shape."""
        runs = self.places.reshape(-1, math.prod(shape) // math.prod(self.shape))
        pages = self._visit(place for number in numbers for place in runs[number])
        run = []
        for file, place in pages:
            if file is None:
                run.append(np.zeros(self.shape, self.dtype))
            elif self.bare:
                file.filehandle.seek(int(place["pixels"]))
                run.append(file.filehandle.read_array(file.byteorder + self.dtype.char, math.prod(self.shape)))
            else:
                run.append(_header(file, place).asarray(maxworkers=1))
            if len(run) == runs.shape[1]:
                yield np.reshape(run if len(run) > 1 else run[0], shape)
                run = []

    def tags(self, name: str, places: np.ndarray) -> list[Any]:
        """The value of a tag in each of these pages, or None."""
        return [file and _header(file, place).tags.valueof(name) for file, place in self._visit(places)]

    def _visit(self, places: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
        """Each place with its open file. A dataset may have more files than can be open at once."""
        with ExitStack() as opened:
            number, file = NOWHERE, None
            for place in places:
                if place["file"] not in (number, NOWHERE):
                    opened.close()
                    number = place["file"]
                    file = opened.enter_context(tifffile.TiffFile(self.files[number], is_lsm=False))
                yield None if place["file"] == NOWHERE else file, place


def _header(file: tifffile.TiffFile, place: Any) -> tifffile.TiffPage:
    file.filehandle.seek(int(place["header"]))
    return tifffile.TiffPage(file, index=0)
