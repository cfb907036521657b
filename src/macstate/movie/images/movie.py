"""One position of a time-lapse, whose frames are read one at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from macstate.core.errors import InputError, choose, reading
from macstate.core.result import Check
from macstate.movie.images.stack import Stack

GREY = "grey"
COLOURS = ["red", "green", "blue", GREY]
# Each decoder has its own errors, and all derive from these.
DAMAGE = (ValueError, RuntimeError, IndexError, KeyError)


@dataclass(frozen=True, kw_only=True)
class Movie:
    """Holds no open file, so it can be sent to another process. Channels and frames count from 0."""

    name: str
    path: Path | None
    channels: list[str]
    pixel_um: float | None
    frame_minutes: float | None
    minutes: np.ndarray | None
    """Each frame's time since the first, where the file's time stamps are sound and not evenly spaced."""
    decisions: dict[str, Any]
    checks: list[Check]
    stack: Stack
    axes: str
    position: int

    @property
    def n_frames(self) -> int:
        return self._size("T")

    @property
    def shape(self) -> tuple[int, int]:
        return self._size("Y"), self._size("X")

    def channel(self, which: str | int) -> int:
        """The number of the channel with this name or number."""
        if str(which) in self.channels or not str(which).strip().lstrip("-").isdecimal():
            return self.channels.index(choose(str(which), self.channels, f"channel of {self.name} named"))
        if not 0 <= int(which) < len(self.channels):
            raise InputError(f"{self.name} has no channel {which}. Its channels count from 0: {self.channel_list()}.")
        return int(which)

    def spread(self, most: int) -> list[int]:
        """Up to so many frames, evenly spaced from the first to the last."""
        return np.unique(np.linspace(0, self.n_frames - 1, most).round()).astype(int).tolist()

    def channel_list(self) -> str:
        return ", ".join(name if name == str(at) else f"{at} ({name})" for at, name in enumerate(self.channels))

    def frames(self, channels: Sequence[int], at: Sequence[int] | None = None) -> Iterator[np.ndarray]:
        """These channels of every frame, or of the frames `at`, as (channel, row, column)."""
        at = range(self.n_frames) if at is None else at
        places = [self._place(frame, channel) for frame in at for channel in channels]
        blocks = self.stack.read([number for number, _ in groupby(number for number, _ in places)])
        held = -1
        for step, frame in enumerate(at):
            planes = []
            for number, inside in places[step * len(channels) : (step + 1) * len(channels)]:
                if number != held:
                    with reading(f"Frame {frame} of {self.path or self.name}", *DAMAGE):
                        held, block = number, next(blocks)
                planes.append(self._plane(block, inside))
            yield np.stack(planes)

    def _size(self, axis: str) -> int:
        return self.stack.shape[self.axes.index(axis)] if axis in self.axes else 1

    def _place(self, frame: int, channel: int) -> tuple[int, tuple[Any, ...]]:
        """The block that holds a plane, and the plane's place in it."""
        colour = channel if self.channels == COLOURS and channel < COLOURS.index(GREY) else slice(3)
        fixed = {"T": frame, "C": channel, "P": self.position, "Z": self._size("Z") // 2}
        chosen = {"Y": slice(None), "X": slice(None), "S": colour} | fixed
        index: list[Any] = [chosen.get(axis, 0) for axis in self.axes]
        outer = len(index) - self.stack.block_dimensions
        return int(np.ravel_multi_index(index[:outer], self.stack.shape[:outer])) if outer else 0, tuple(index[outer:])

    def _plane(self, block: np.ndarray, inside: tuple[Any, ...]) -> np.ndarray:
        plane = np.asarray(block[inside])
        if plane.ndim == 3:
            colour = [axis for axis in self.axes if axis in "YXS"].index("S")
            plane = plane.mean(colour, dtype=np.float32).astype(plane.dtype)
        return plane.astype(plane.dtype.newbyteorder("="), copy=False)
