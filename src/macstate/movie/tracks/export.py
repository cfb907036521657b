"""What every reader of tracks returns, and the two things that they all need: units and lineages."""

import unicodedata
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from macstate.core.errors import InputError
from macstate.core.result import Check

SHAPES = ["eccentricity", "solidity", "compactness"]
MOST_POINTS = 10_000_000
LARGEST = 1e30  # Programs write the largest float where they mean infinity.
PIXELS = {"px", "pix", "pixel", "pixels"}
MICRONS = {
    **dict.fromkeys(["um", "μm", "micron", "microns", "micrometer", "micrometers", "micrometre", "micrometres"], 1.0),
    "nm": 1e-3,
    "mm": 1e3,
    "cm": 1e4,
}
MINUTES = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1 / 60),
    **dict.fromkeys(["min", "mins", "minute", "minutes"], 1.0),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], 60.0),
    **dict.fromkeys(["day", "days"], 1440.0),
    **dict.fromkeys(["ms", "msec"], 1 / 60_000),
}


@dataclass
class Export:
    """One tracker's file or folder, in its own units."""

    kind: str
    points: pd.DataFrame
    """`cell, frame, x, y`, and where known `movie, z, minutes, area, area_um2, parent, drift_x, drift_y`, the
    SHAPES, and `um`: the length of one unit of x."""
    in_pixels: bool = True
    """False when x is a physical length, to which no pixel size applies."""
    columns: pd.DataFrame | None = None
    """The user's other columns, as categories, with the index of `points`."""
    outlines: np.ndarray | None = None
    """Outlines x points x 2, in the units of x."""
    outlined: pd.DataFrame | None = None
    """The `cell` of each outline, and its `movie` if `points` has one."""
    checks: list[Check] = field(default_factory=list)

    def keep(self, rows: np.ndarray, source: object, reason: str, *, usual: bool = False) -> None:
        """Drop the other rows, and say so. A `usual` loss is a warning only if it takes most of them."""
        if not rows.all():
            message = f"{source}: {(~rows).sum():,} of {len(rows):,} points are left out: {reason}."
            self.checks.append(Check("Points", "pass" if usual and rows.mean() > 0.5 else "warn", message))
            self.points = self.points[rows]


def plain(text: str) -> str:
    """One spelling of µ, ² and letter case."""
    return unicodedata.normalize("NFKC", text).casefold().strip()


def microns(unit: str, source: object) -> float:
    """The length of a unit, or NaN for pixels and for no unit."""
    if (unit := plain(unit)) and unit not in PIXELS | MICRONS.keys():
        raise InputError(
            f"{source} gives positions in {unit!r}, which is not a microscope's calibration. "
            "Set the image's pixel size in µm, or remove it, and export again."
        )
    return MICRONS.get(unit, np.nan)


def minutes(unit: str, *, counts_frames: bool) -> float:
    """The duration of a unit, or NaN. ImageJ calls the frames of an image without a clock 1 "sec" apart."""
    return np.nan if plain(unit) == "sec" and counts_frames else MINUTES.get(plain(unit), np.nan)


def refuse_past_limit(points: int, source: object) -> None:
    if points > MOST_POINTS:
        raise InputError(f"{source} has over {MOST_POINTS:,} points, the most that one run takes. Give fewer movies.")


def first_of(before: np.ndarray) -> np.ndarray:
    """Where following `before` from each row ends. A row that starts a chain points at itself."""
    while ((further := before[before]) != before).any():
        before = further
    return before


def unbranched(source: np.ndarray, target: np.ndarray, frame: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cut a graph of spots into cells at each split and merge.

    Returns each spot's cell, numbered from 1 in order of appearance, and the cell that it split from, or 0.
    """
    forward = frame[source] < frame[target]
    source, target = np.where(forward, source, target), np.where(forward, target, source)
    source, target = (ends[frame[source] != frame[target]] for ends in (source, target))
    children, parents = (np.bincount(ends, minlength=len(frame)) for ends in (source, target))
    before = np.arange(len(frame))
    goes_on = (children[source] == 1) & (parents[target] == 1)
    before[target[goes_on]] = source[goes_on]
    cell = pd.factorize(first_of(before))[0] + 1
    mother = np.zeros(len(frame) + 1, int)
    splits = (children[source] > 1) & (parents[target] == 1)
    mother[cell[target[splits]]] = cell[source[splits]]
    return cell, mother[cell]


def eccentricity(major: np.ndarray, minor: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.sqrt(1 - (np.minimum(major, minor) / np.maximum(major, minor)) ** 2)
