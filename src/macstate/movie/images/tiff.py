"""Plain TIFF, ImageJ hyperstacks, OME-TIFF and Micro-Manager stacks, the last two in one file or in many."""

import logging
import math
import struct
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from defusedxml import ElementTree

from macstate.core.errors import listing
from macstate.movie.images.pages import NOWHERE, Pages
from macstate.movie.images.stack import LEAST_SIDE, MICRONS, MINUTES, Stack

# tifffile logs damage and reads on. We check for it, and say so once.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

_LETTERS = {"R": "P", "M": "P"} | {axis: axis for axis in "TCZYXS"}


def stacks(path: Path) -> list[Stack]:
    """A stack for each position of the dataset that this file belongs to."""
    try:
        with _opened(path) as file:
            _refuse_truncated(file)
            series = file.series
            if series[0].kind == "mmstack":
                return list(_micromanager(series[0], file.micromanager_metadata or {}))
            if series[0].kind == "ome":
                return list(_ome(file, path))
            if series[0].kind == "shaped" and len(series) > 1 and len({(s.shape, s.dtype) for s in series}) == 1:
                one = _stack(series[0], Pages.of(series))  # Frames that a script wrote one by one.
                return [_with_imagej(replace(one, axes="Q" + one.axes, shape=(len(series), *one.shape)), file)]
            whole = [own for own in series if not own.keyframe.is_reduced] or series
            return [_with_imagej(_stack(own, Pages.of([own])), file) for own in whole]
    except (struct.error, ElementTree.ParseError) as error:
        raise EOFError(error) from error


def _opened(path: Path) -> tifffile.TiffFile:
    """A part of an OME dataset may hold only the name of the file that describes it: another part, or a companion."""
    with tifffile.TiffFile(path) as file:
        xml = file.ome_metadata or ""
    pointer = ElementTree.fromstring(xml).find("{*}BinaryOnly") if "BinaryOnly" in xml else None
    if pointer is None or not (home := path.parent / Path(pointer.get("MetadataFile", "")).name).is_file():
        return tifffile.TiffFile(path)
    if home.suffix.lower() in (".ome", ".xml"):
        return tifffile.TiffFile(path, omexml=home.read_text(encoding="utf-8").strip())
    return tifffile.TiffFile(home)


def _refuse_truncated(file: tifffile.TiffFile) -> None:
    pages = len(file.pages)
    if not pages:
        raise EOFError("it holds no whole page")
    file.filehandle.seek(file.pages.next_page_offset or 0)
    unread = any(file.filehandle.read(file.tiff.offsetsize))
    # The description in an OME or Micro-Manager file counts the whole dataset, as it was planned.
    promised = 1 if file.is_ome or file.is_mmstack else (file.imagej_metadata or {}).get("images", 1)
    if unread or promised > max(pages, file.series[0].size // file.pages.first.size):
        raise EOFError(f"it breaks off after page {pages - 1}, counting from 0")


def _stack(one: Any, pages: Pages) -> Stack:
    page = one.keyframe
    axes = "".join(_LETTERS.get(axis, "Q") for axis in one.axes)
    # Left to itself, tifffile saves any three or four planes as colours.
    if page.photometric not in (tifffile.PHOTOMETRIC.RGB, tifffile.PHOTOMETRIC.YCBCR) or (
        one.kind == "shaped" and not axes.endswith("S")
    ):
        axes = axes.replace("S", "Q")
    if one.kind == "shaped" and "Y" not in axes:
        axes = axes[:-2] + "YX"
    inner = next(n for n in range(2, len(axes) + 1) if math.prod(one.shape[-n:]) >= page.size)
    if one.kind == "shaped" and len(axes) > 2 and one.shape[-1] < LEAST_SIDE and page.samplesperpixel == 1:
        inner = 3  # Channels last: each row of the image was saved as a page.
    return Stack(axes=axes, shape=one.shape, block_dimensions=inner, read=partial(pages.blocks, one.shape[-inner:]))


def _with_imagej(stack: Stack, file: tifffile.TiffFile) -> Stack:
    imagej, page = file.imagej_metadata or {}, file.pages.first
    # Dots per inch describe a printer or a screen, never a microscope.
    unit = "cm" if page.resolutionunit == tifffile.RESUNIT.CENTIMETER else ""
    if (microns := MICRONS.get(str(imagej.get("unit", unit)).lower())) and min(page.resolution) > 0:
        stack = replace(stack, pixel_um=(microns / page.resolution[1], microns / page.resolution[0]))
    if "finterval" in imagej and (minutes := MINUTES.get(str(imagej.get("tunit", "sec")).lower())):
        stack = replace(stack, frame_minutes=float(imagej["finterval"]) * minutes)
    if "C" in stack.axes and isinstance(labels := imagej.get("Labels"), list):
        stack = replace(stack, channels=[label.partition("\n")[0] for label in labels[: imagej.get("channels", 1)]])
    # ImageJ calls the planes of any stack slices, and Set Scale gives them a pixel's width as their spacing.
    width = page.resolution[0] or 1
    if imagej and "T" not in stack.axes and np.isclose(float(imagej.get("spacing", 1 / width)) * width, 1, rtol=1e-3):
        stack = replace(stack, axes=stack.axes.replace("Z", "Q"))
    return stack


def _as_taken(series: Any) -> Iterator[tuple[Stack, Pages, np.ndarray]]:
    """Each position that has any pages, up to the last frame that was finished; and each frame's first page.

    These formats give the size that was planned, though a run may be stopped and only some of its files copied.
    """
    pages = Pages.of([series])
    whole = _stack(series, pages)
    outer, block = whole.axes[: -whole.block_dimensions], whole.shape[-whole.block_dimensions :]
    places = pages.places.reshape(*whole.shape[: len(outer)], 1, 1)
    # The two spare axes stand in for a position and a time that the file does not have.
    position, time = (outer + "PT").index("P"), (outer + "PT").index("T")
    for own in np.split(places, places.shape[position], position):
        counts = (np.moveaxis(own, time, 0)["file"] != NOWHERE).reshape(own.shape[time], -1).sum(axis=1)
        if counts.any():
            frames = np.flatnonzero(counts == counts.max())[-1] + 1
            kept = pages.only(own := own.take(range(frames), time))
            by_frame = np.moveaxis(kept.places.reshape(own.shape), time, 0).reshape(frames, -1)
            stack = replace(whole, shape=(*own.shape[:-2], *block), read=partial(kept.blocks, block), files=kept.files)
            yield stack, kept, by_frame[range(frames), (by_frame["file"] != NOWHERE).argmax(axis=1)]


def _micromanager(series: Any, metadata: dict[str, Any]) -> Iterator[Stack]:
    """Its tags and its summary may say 1 µm where there is no calibration, so the pages' own notes are used."""
    summary = metadata["Summary"]
    for stack, pages, firsts in _as_taken(series):
        notes = [own if isinstance(own, dict) else {} for own in pages.tags("MicroManagerMetadata", firsts)]
        last = notes[-1]
        yield replace(
            stack,
            name=str(last.get("PositionName") or ""),
            channels=list(summary.get("ChNames") or []),
            pixel_um=(float(last.get("PixelSizeUm") or 0),) * 2,
            frame_minutes=float(summary.get("Interval_ms") or 0) * MINUTES["ms"],
            stamps=np.array([own.get("ElapsedTime-ms") for own in notes], float) * MINUTES["ms"],
        )


def _ome(file: tifffile.TiffFile, path: Path) -> Iterator[Stack]:
    images = ElementTree.fromstring(file.ome_metadata).findall("{*}Image")
    if len(images) > len(file.series):  # tifffile passes over those whose files are all missing.
        images = [image for image in images if any(part.exists() for part in _parts(image, path))]
    for series, image in zip(file.series, images, strict=True):
        pixels, whole = image.find("{*}Pixels"), all(page is not None for page in series)
        high, wide = (_measure(pixels, f"PhysicalSize{axis}", MICRONS, "µm") for axis in "YX")
        missing = [] if whole else [part.name for part in _parts(image, path) if not part.exists()]
        for stack, _, firsts in _as_taken(series):
            yield replace(
                stack,
                name=image.get("Name", ""),
                channels=[channel.get("Name", "") for channel in pixels.iterfind("{*}Channel")],
                pixel_um=(high, wide),
                frame_minutes=_measure(pixels, "TimeIncrement", MINUTES, "s"),
                stamps=_stamps(pixels, len(firsts)),
                warnings=[f"Some of its files are missing: {listing(missing, 3)}."] if missing else [],
            )


def _parts(image: Any, path: Path) -> list[Path]:
    names = (uuid.get("FileName", path.name) for uuid in image.iterfind("{*}Pixels/{*}TiffData/{*}UUID"))
    return [path.parent / name for name in dict.fromkeys(names)] or [path]


def _measure(element: Any, name: str, units: dict[str, float], default: str) -> float:
    return float(element.get(name, "nan")) * units.get(element.get(f"{name}Unit", default), np.nan)


def _stamps(pixels: Any, frames: int) -> np.ndarray:
    stamps = np.full(frames, np.nan)
    for plane in pixels.iterfind("{*}Plane"):
        if (frame := int(plane.get("TheT"))) < frames:
            stamps[frame] = np.fmin(stamps[frame], _measure(plane, "DeltaT", MINUTES, "s"))
    return stamps
