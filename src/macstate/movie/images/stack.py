"""What the reader of a format says about a file, before its axes are given a meaning."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

Reader = Callable[[Iterable[int]], Iterator[np.ndarray]]

MOST_PIXELS, LEAST_SIDE, MOST_FRAMES = 8192 * 8192, 16, 100_000
MICRONS = {"nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6} | dict.fromkeys(
    ("µm", "μm", "um", "\\u00b5m", "micron", "microns", "micrometer"), 1.0
)
MINUTES = {
    name: minutes
    for minutes, names in {
        1 / 60_000: "ms msec",
        1 / 60: "s sec second seconds",
        1.0: "min minute minutes",
        60.0: "h hr hour hours",
    }.items()
    for name in names.split()
}


@dataclass(frozen=True, kw_only=True)
class Stack:
    """An array on disk, stored as blocks: pages, files or video frames.

    The axes are T (time), P (position), C (channel), Z (depth), Y, X, S (colour) and Q (not named by the file).
    """

    axes: str
    shape: tuple[int, ...]
    block_dimensions: int
    """How many of the last axes a block holds."""
    read: Reader
    """Yields the blocks with the given numbers, counted in C order. It can be pickled."""
    name: str = ""
    positions: list[str] = field(default_factory=list)
    channels: list[str] = field(default_factory=list)
    pixel_um: tuple[float, float] | None = None
    frame_minutes: float | None = None
    stamps: np.ndarray | None = None
    """The minute at which each frame was taken."""
    files: tuple[Path, ...] = ()
    """In a format whose datasets may be spread over several files, those that this position lies in."""
    warnings: list[str] = field(default_factory=list)
