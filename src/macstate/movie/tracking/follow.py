"""One well's measured frames, joined into tracks."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from macstate.core.errors import InputError
from macstate.movie.batches import Measured
from macstate.movie.linking.drift import Marks, stage_drift
from macstate.movie.linking.linker import Links, link
from macstate.movie.segmentation import masks
from macstate.movie.tracking.frames import shown_frames
from macstate.movie.tracking.marks import dish_shift
from macstate.movie.tracking.well import Well

_DESCRIPTIONS = [
    "eccentricity",
    "solidity",
    "compactness",
    "parent",
    "contact",
    "merged",
    "border",
    "drift_x",
    "drift_y",
]


@dataclass(frozen=True)
class Followed:
    well: Well
    points: pd.DataFrame
    """A row for each object, by frame and then by its label in that frame."""
    outlines: pd.DataFrame
    labels: dict[int, np.ndarray]
    """Packed, for the frames that kept them."""
    blank: list[int]
    """The frames in which nothing was found."""

    @property
    def minutes(self) -> np.ndarray | None:
        movie = self.well.movie
        if movie.minutes is None and movie.frame_minutes:
            return np.arange(movie.n_frames) * movie.frame_minutes
        return movie.minutes

    def mask(self, frame: int) -> np.ndarray:
        """Each pixel's track, or 0."""
        first, last = np.searchsorted(self.points["frame"], [frame, frame + 1])
        return np.r_[0, self.points["cell"].to_numpy()[first:last]][masks.unpacked(self.labels[frame], self.well.movie)]

    def write_masks(self, path: Path) -> None:
        movie = self.well.movie
        masks.write(map(self.mask, range(movie.n_frames)), movie, path, self.points["cell"].max())

    def table(self) -> pd.DataFrame:
        """This movie's rows of `tracks.csv`, by cell and frame."""
        points, um, minutes = self.points, self.well.movie.pixel_um, self.minutes
        table = points[["cell", "frame", "x", "y", "area"]].round(3)
        table["minutes"] = np.nan if minutes is None else minutes[points["frame"]].round(6)
        for name, unit, power in (("x", "um", 1), ("y", "um", 1), ("area", "um2", 2)):
            table[f"{name}_{unit}"] = (table[name] * (um or np.nan) ** power).round(6)
        return table.join(points[_DESCRIPTIONS])


def stacked(frames: list[Measured], part: str) -> pd.DataFrame:
    """One part of every frame that has it, with the index of `Followed.points`."""
    starts = np.cumsum([0, *(len(frame["objects"]["x"]) for frame in frames)])
    held = [at for at, frame in enumerate(frames) if part in frame]
    columns = {name: np.concatenate([frames[at][part][name] for at in held]) for name in frames[held[0]][part]}
    return pd.DataFrame(columns, np.concatenate([np.arange(starts[at], starts[at + 1]) for at in held]))


def follow(well: Well, frames: list[Measured], **linking: Any) -> Followed:
    counts = np.array([len(frame["objects"]["x"]) for frame in frames])
    if not counts.any():
        advice = "" if well.given else " Check the channel and --diameter, or give --labels from another segmenter."
        raise InputError(f"No {well.objects} were found in any frame of {well.movie.name}.{advice}")
    points, frame = stacked(frames, "objects"), np.repeat(np.arange(len(frames)), counts)
    xy, area = points[["x", "y"]].to_numpy(), points["area"].to_numpy()
    if well.keep_ids:
        links = Links(points["id"].to_numpy(), np.zeros_like(frame), np.zeros(len(frame), bool))
    else:
        links = link(frame, xy, area, solidity=points["solidity"].to_numpy(), **linking)
    points["frame"], points["cell"], points["merged"] = frame, links.cell, links.merged
    points["contact"] |= links.merged
    points["parent"] = pd.Series(links.parent, dtype="Int64").mask(links.parent == 0)
    labels = {at: own["labels"] for at, own in enumerate(frames) if "labels" in own}
    marks = _marks(well, {at: labels[at] for at in shown_frames(well.movie) if counts[at]})
    points[["drift_x", "drift_y"]] = stage_drift(frame, links.cell, xy, marks)[frame].round(3) + 0.0
    return Followed(well, points, _outlines(points, frames), labels, np.flatnonzero(counts == 0).tolist())


def _marks(well: Well, labels: dict[int, np.ndarray]) -> Marks | None:
    """Only a label-free picture shows the dish, and only our own outlines are known to cover every cell."""
    if not well.segmenter or len(labels) < 2:
        return None
    ends = min(labels), max(labels)
    images = well.movie.frames([well.channel], ends)
    first, last = ((image, masks.unpacked(labels[at], well.movie)) for at, (image,) in zip(ends, images, strict=True))
    shift = dish_shift(first, last, well.segmenter.diameter)
    return None if shift is None else (*ends, shift)


def _outlines(points: pd.DataFrame, frames: list[Measured]) -> pd.DataFrame:
    """Those of whole, single objects."""
    held = {at: frame["outlines"] for at, frame in enumerate(frames) if "outlines" in frame}
    rings, owners = np.concatenate(list(held.values())), points[points["frame"].isin(held)]
    names = [f"{axis}{at}" for axis in "xy" for at in range(rings.shape[1])]
    table = pd.DataFrame(rings.transpose(0, 2, 1).reshape(-1, len(names)).round(2), owners.index, names)
    return owners[["cell", "frame"]].join(table)[~(owners["border"] | owners["merged"])]
