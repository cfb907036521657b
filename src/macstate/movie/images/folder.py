"""A folder with a file for each frame, whose names give the time, the channel and the position."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from macstate.core.errors import InputError, listing
from macstate.movie.images.stack import Stack

LABEL_FREE = re.compile(r"(?i)phase|bright|trans|label.?free|(?<![a-z])(ph\d?|pc|bf|dic|dia|tl|td|grey)(?![a-z])")
_STAIN = re.compile(r"(?i)dapi|hoechst|h2b|nuc|[bcgry]fp|fitc|tritc|cy\d|cherry|venus|^(red|green|blue)$")
_TAGS = {
    tag: axis
    for axis, tags in {
        "T": "t tp time timepoint frame sk",
        "C": "c ch channel w",
        "P": "p pos position s site xy well field f fov scene",
        "Z": "z slice",
    }.items()
    for tag in tags.split()
}
_WORD = re.compile(r"[^\W\d_]+\d*|\d+")
_WELL = re.compile(r"[A-P]\d\d?")
_INCUCYTE = re.compile(r"(?:(\d{4})y(\d\d)m)?(\d+)d_?(\d\d)h(\d\d)m")
Opener = Callable[[Path], Stack]


def natural(name: str) -> list[tuple[int, str]]:
    """A sort key under which frame 2 comes before frame 10."""
    return [(int(digits), "") if digits else (-1, text) for digits, text in re.findall(r"(\d+)|(\D+)", name.casefold())]


def families(files: list[Path]) -> list[list[Path]]:
    """Files whose names are built differently belong to different movies."""
    found = defaultdict(list)
    for file in files:
        found[len(_words(file)), file.suffix.lower()].append(file)
    return list(found.values())


def _words(file: Path) -> list[str]:
    return _WORD.findall(_INCUCYTE.sub(_as_minutes, file.stem))


def _as_minutes(match: re.Match[str]) -> str:
    year, month, day, hour, minute = match.groups()
    days = np.datetime64(f"{year}-{month}-{day}").astype(int) if year else int(day)
    return f"_t{(days * 24 + int(hour)) * 60 + int(minute)}"


def stacks(family: list[Path], opener: Opener, stills: bool) -> list[Stack]:
    """A stack for each position. Among `stills`, a number is time only if it is marked as such."""
    words = {file: _words(file) for file in family}
    axes = _axes(list(zip(*words.values(), strict=True)), family[0], stills)
    positions: dict[str, dict[tuple[str, ...], Path]] = defaultdict(dict)
    for file, own in words.items():
        part = {axis: "_".join(w for w, a in zip(own, axes, strict=True) if a == axis) for axis in "PTCZ"}
        if (other := positions[part["P"]].setdefault((part["T"], part["C"], part["Z"]), file)) != file:
            raise InputError(f"{other} and {file.name} seem to be the same frame. Move one of them.")
    return [_position(name, files, opener) for name, files in positions.items()]


def _axes(columns: list[tuple[str, ...]], example: Path, stills: bool) -> str:
    """The axis along which each word of the names varies, or - where it does not."""
    axes = ""
    for at, column in enumerate(columns):
        letters = {word.rstrip("0123456789") for word in column}
        tag = min(letters) or (columns[at - 1][0] if at else "")
        if len(set(column)) == 1:
            axes += "-"
        elif all(map(_WELL.fullmatch, column)) and (len(letters) > 1 or len(column[0]) == 3):
            axes += "P"
        elif any(LABEL_FREE.search(word) or _STAIN.search(word) for word in column) and len(letters) > 1:
            axes += "C"
        elif len(letters) > 1:
            axes += "C" if axes.endswith("C") else "P"
        else:
            axes += _TAGS.get(tag.lower(), "?")
    if stills or "T" in axes:
        return axes.replace("?", "P")
    if axes.count("?") > 1:
        raise InputError(
            f"In names such as {example}, several numbers change, and none is marked as time. Mark them, as in "
            "s1_t001_c0.tif (position, time, channel), or give each movie its own folder."
        )
    return axes.replace("?", "T")


def _position(name: str, files: dict[tuple[str, ...], Path], opener: Opener) -> Stack:
    times, channels, depths = (sorted(set(part), key=natural) for part in zip(*files, strict=True))
    first = next(iter(files.values()))
    one = opener(first)
    slots, warnings = _slots(times)
    grid = [files.get((time, channel, depth)) for time in slots for channel in channels for depth in depths]
    if missing := sorted({at // (len(channels) * len(depths)) for at, file in enumerate(grid) if file is None}):
        warnings.append(f"No file was found for frame {listing(missing)} (counting from 0), which is left blank.")
    outer = {axis: n for axis, n in zip("TCZ", map(len, (slots, channels, depths)), strict=True) if n > 1}
    inner = one.axes.replace("Q", "C") if one.axes.count("Q") == 1 and "T" in outer and "C" not in outer else one.axes
    if set(outer) & set(inner):
        raise InputError(f"{first} has several channels or depths, and so do the names beside it. Keep one of the two.")
    return replace(
        one,
        name=name,
        axes="".join(outer) + inner,
        shape=(*outer.values(), *one.shape),
        block_dimensions=len(one.shape),
        read=partial(_blocks, grid, one, opener),
        channels=channels if len(channels) > 1 else one.channels,
        files=(),
        warnings=warnings,
    )


def _slots(times: list[str]) -> tuple[list[str], list[str]]:
    """The time words in order, with an empty one wherever the numbering skips a frame."""
    numbers = [int("".join(re.findall(r"\d+", time)) or 0) for time in times]
    steps = [later - earlier for earlier, later in pairwise(numbers)]
    if len(set(steps)) <= 1:
        return times, []
    step = min(steps)
    if step > 0 and not any(other % step for other in steps) and sum(steps) // step < 2 * len(times):
        known = dict(zip(numbers, times, strict=True))
        return [known.get(number, "") for number in range(numbers[0], numbers[-1] + 1, step)], []
    return times, ["The numbers in its file names are not evenly spaced. The files were taken as consecutive frames."]


def _blocks(grid: list[Path | None], one: Stack, opener: Opener, numbers: Iterable[int]) -> Iterator[np.ndarray]:
    for number in numbers:
        if (file := grid[number]) is None:
            yield np.zeros(one.shape, np.uint8)
            continue
        own = opener(file)
        if own.shape != one.shape:
            raise InputError(f"{file} has the shape {own.shape}, and the first frame {one.shape}. Move it away.")
        try:
            blocks = list(own.read(range(int(np.prod(own.shape[: -own.block_dimensions])))))
        except (OSError, ValueError, RuntimeError) as error:
            raise OSError(f"{file.name}: {error}") from error
        yield np.reshape(blocks, one.shape)
