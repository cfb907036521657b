"""Links and closed gaps, chosen for the whole movie at once."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from macstate.movie.linking.lineage import merged_detections, mothers, name_tracks
from macstate.movie.linking.matching import best_matching
from macstate.movie.linking.shifts import shared_path

MAX_GAP = 3
STEP_IN_DIAMETERS = 6
_NEIGHBOURS, _ACROSS_GAP = 12, 2
_LEAST_STEP = 0.05
_TAILS = 3  # Degrees of freedom of the steps' t distribution.
_GAP_WORTH, _GAP_DECAY = 0.55, 0.9


@dataclass(frozen=True)
class Links:
    """The tracks of one movie, with a value for each detection in the order given."""

    cell: np.ndarray
    """The track, numbered from 1."""
    parent: np.ndarray
    """The track of its mother, or 0."""
    merged: np.ndarray
    """Whether it seems to hold a second cell, whose track ran into it."""


def link(
    frame: np.ndarray,
    xy: np.ndarray,
    area: np.ndarray,
    *,
    solidity: np.ndarray | None = None,
    max_step: float | None = None,
    max_gap: int = MAX_GAP,
    divisions: bool = True,
) -> Links:
    """Join one movie's detections into tracks. Lengths may be in any one unit, and rows in any order.

    A cell moves at most `max_step` between two sightings, beyond the step that all share, and may be missed in
    `max_gap` frames in a row. Frames with no detections at all do not count towards that. With `solidity`, only
    rounded cells divide.
    """
    frame, xy, area = np.asarray(frame, np.int64), np.asarray(xy, float), np.asarray(area, float)
    order = np.lexsort((xy[:, 0], xy[:, 1], frame))
    frame, xy, area = frame[order], xy[order], area[order]
    diameter = 2 * np.sqrt(np.median(area) / np.pi)
    xy, area = (xy - shared_path(frame, xy, diameter)[frame]) / diameter, area / diameter**2
    successor = _successors(frame, xy, area, max_step and max_step / diameter, max_gap)
    merged = merged_detections(frame, xy, area, successor)
    solidity = np.ones(len(frame)) if solidity is None else np.asarray(solidity)[order]
    mother = mothers(frame, xy, area, solidity, successor, merged) if divisions else np.full(len(frame), -1)
    successor[mother[mother >= 0]] = -1
    cell, parent = name_tracks(successor, mother)
    back = np.argsort(order)
    return Links(cell[back], parent[back], merged[back])


def _successors(
    frame: np.ndarray, xy: np.ndarray, area: np.ndarray, max_step: float | None, max_gap: int
) -> np.ndarray:
    """Each detection's next one, or -1. Lengths are in typical diameters."""
    seen = np.unique(frame, return_inverse=True)[1]
    targets, change = _candidates(frame, seen, xy, np.sqrt(area / np.pi), max_step or STEP_IN_DIAMETERS, max_gap)
    least = change.min(axis=1)
    if np.isinf(least).all():
        return np.full(len(frame), -1)
    step = max(np.median(least[np.isfinite(least)]), _LEAST_STEP)
    gate = max_step or _gate(step, np.bincount(seen), np.prod(np.ptp(xy, axis=0) + 2))
    worth = np.r_[np.ones(_NEIGHBOURS), np.repeat(_GAP_WORTH * _GAP_DECAY ** np.arange(1, max_gap + 1), _ACROSS_GAP)]
    return best_matching(targets, (worth * _cost(gate)).astype(np.float32) - _cost(change))


def _cost(change: Any) -> Any:
    """Linear for small changes, where size tells neighbours apart, and quadratic for large ones."""
    return change + 2 * change**2


def _gate(step: float, counts: np.ndarray, field: float) -> float:
    """The change at which one cell lost and another found is as likely as a link.

    How often cells are lost and found shows in how their number falls and rises from frame to frame.
    """
    most = 2 * np.sqrt(np.median(counts))  # A frame out of focus says nothing about the others.
    rise = np.diff(counts).clip(-most, most)
    found, lost = ((np.sum(np.maximum(side, 0) ** 2) + 0.3) / len(rise) for side in (rise, -rise))
    chance = found / field * lost / counts.mean()
    return step * np.sqrt(_TAILS * max((2 * np.pi * step**2 * chance) ** (-2 / (_TAILS + 2)) - 1, 4))


def _candidates(
    frame: np.ndarray, seen: np.ndarray, xy: np.ndarray, radius: np.ndarray, max_step: float, max_gap: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each detection's nearest few in the next frame and then across each gap, and its change of place and size."""
    starts = np.searchsorted(seen, np.arange(seen[-1] + 2))
    targets = np.zeros((len(seen), _NEIGHBOURS + _ACROSS_GAP * max_gap), np.int32)
    change = np.full(targets.shape, np.inf, np.float32)
    for at in range(1, seen[-1] + 1):
        tree = KDTree(xy[starts[at] : starts[at + 1]])
        last = np.arange(starts[at - 1], starts[at])[:, None]
        earlier = np.arange(starts[max(at - max_gap - 1, 0)], starts[at - 1])[:, None]
        across = _NEIGHBOURS + _ACROSS_GAP * (at - 2 - seen[earlier]) + np.arange(_ACROSS_GAP)
        for rows, columns in ((last, np.arange(_NEIGHBOURS)), (earlier, across)):
            distance, found = tree.query(xy[rows[:, 0]], columns.shape[-1], distance_upper_bound=max_step)
            targets[rows, columns] = found = starts[at] + found % tree.n
            # Large cells make larger steps, and so do all cells across blank frames.
            spread = (radius[rows] + radius[found]) * (frame[starts[at]] - frame[rows] - (at - 1 - seen[rows]))
            change[rows, columns] = np.sqrt(distance**2 / spread + 4 * (radius[found] - radius[rows]) ** 2)
    return targets, change
