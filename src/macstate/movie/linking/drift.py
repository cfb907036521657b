"""The stage's movement, told apart from cells that migrate together.

A step that all cells share is the stage's if it is sudden, since cells do not start and stop in concert. A steady
one may be either. It is the stage's only if something that does not crawl goes along: marks on the dish, or cells
that keep their places among each other.
"""

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

LEAST_CELLS = 5
# A shared step must be this many standard errors from none. Less is the cells' own wandering.
CLEAR = 4.0
_STEADY_STEPS = 5
# A formation is the tightest quarter of the cells. Its radius is at most this share of how far it has gone: if they
# only jiggle, and if they wander.
_FORMATION, _LOOSE, _RIGID = 0.25, 0.25, 0.01
# In four steps a wandering cell gets at least twice as far as in one.
_LAG, _JIGGLING = 4, 1.7
_MOST_COMPARED = 400
Marks = tuple[int, int, np.ndarray]
"""Two frames, and how far the marks on the dish moved from the first to the second."""


def stage_drift(frame: np.ndarray, cell: np.ndarray, xy: np.ndarray, marks: Marks | None = None) -> np.ndarray:
    """How far the stage is shown to have moved by each frame of one movie: frames x axes, in the unit of `xy`."""
    present, instant = np.unique(frame, return_inverse=True)
    order = np.lexsort((instant, cell))
    instant, cell, xy = instant[order], np.asarray(cell)[order], np.asarray(xy, float)[order]
    drift = np.zeros((present[-1] + 1, xy.shape[1]))
    shared, error = shared_steps(instant, cell, xy)
    if np.isinf(error).all():
        return drift
    path, jolts = shared.cumsum(axis=0), _jolts(shared, error, np.diff(present, prepend=present[0] - 1)).cumsum(axis=0)
    if marks is not None:
        first, last = np.searchsorted(present, marks[:2])
        velocity = (marks[2] - path[last] + path[first]) / (marks[1] - marks[0])
    else:
        velocity = _formation(present[instant], cell, xy - path[instant], path[-1] - jolts[-1])
    path = jolts if velocity is None else path + np.outer(present - present[0], velocity)
    drift[present] = np.diff(path, axis=0, prepend=0)
    return drift.cumsum(axis=0)


def shared_steps(instant: np.ndarray, cell: np.ndarray, xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The median step into each instant, and its standard error, which is infinite where cells are too few."""
    stepped = (cell[1:] == cell[:-1]) & (np.diff(instant) == 1)
    into, steps = instant[1:][stepped], pd.DataFrame(np.diff(xy, axis=0)[stepped])
    counts, every = np.bincount(into, minlength=instant.max() + 1), range(instant.max() + 1)
    middle = steps.groupby(into).median().reindex(every).to_numpy()
    scatter = (steps - middle[into]).abs().groupby(into).median().reindex(every).to_numpy()[:, :2].mean(axis=1)
    known = counts >= LEAST_CELLS
    # A few cells often agree by chance, so no instant counts as more orderly than the usual one.
    scatter = np.maximum(scatter, np.median(scatter[known]) if known.any() else 0)
    return np.where(known[:, None], middle, 0), np.where(known, median_error(scatter, counts), np.inf)


def median_error(scatter: np.ndarray, count: np.ndarray | int) -> np.ndarray:
    """The standard error of a median, from the median distance to it."""
    return 1.9 * scatter / np.sqrt(np.maximum(count - 2, 1))


def _jolts(shared: np.ndarray, error: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """The part of each step that the steps around it do not have, where that is clear."""
    known = np.isfinite(error)
    rates = np.pad(shared[known] / frames[known, None], ((_STEADY_STEPS,) * 2, (0, 0)), "reflect")
    around = sliding_window_view(rates, 2 * _STEADY_STEPS + 1, axis=0)
    steady = np.median(around, axis=2)
    departure = np.abs(rates[_STEADY_STEPS:-_STEADY_STEPS] - steady) * frames[known, None]
    # Exact positions have no error, but their sums are rounded.
    sudden = (departure > CLEAR * error[known, None] + 1e-9 * np.abs(shared[known])).any(axis=1, keepdims=True)
    # Where the stage shakes, the median of its steps is mostly chance.
    doubt = median_error(np.median(np.abs(around - steady[..., None]), axis=2), around.shape[2])
    steady *= np.abs(steady) > CLEAR * doubt
    jolts = np.zeros_like(shared)
    jolts[known] = (shared[known] - steady * frames[known, None]) * sudden
    return jolts


def _formation(frame: np.ndarray, cell: np.ndarray, xy: np.ndarray, way: np.ndarray) -> np.ndarray | None:
    """The velocity of the cells that keep their places among each other, or None if none do.

    Rows are sorted by cell and frame. `xy` and the result are relative to the shared path, which creeps by `way`.
    """
    first = np.flatnonzero(np.r_[True, cell[1:] != cell[:-1]])
    last, length = np.r_[first[1:], len(cell)] - 1, np.ptp(frame)
    lasting = np.flatnonzero(frame[last] - frame[first] >= length / 4)[:_MOST_COMPARED]
    if len(lasting) < LEAST_CELLS:
        return None
    first, last = first[lasting], last[lasting]
    moved = (xy[last] - xy[first]) * (length / (frame[last] - frame[first]))[:, None]
    apart = np.linalg.norm(moved[:, None] - moved, axis=2)
    radii = np.sort(apart, axis=1)[:, max(int(_FORMATION * len(moved)), LEAST_CELLS) - 1]
    radius, centre = radii.min(), moved[apart[radii.argmin()] <= radii.min()].mean(axis=0)
    tightness = _LOOSE if _reach(cell, xy, _LAG) < _JIGGLING * _reach(cell, xy, 1) else _RIGID
    return centre / length if radius < tightness * np.linalg.norm(way + centre) else None


def _reach(cell: np.ndarray, xy: np.ndarray, lag: int) -> float:
    """The median distance that a cell covers in so many steps."""
    moves = (xy[lag:] - xy[:-lag])[cell[lag:] == cell[:-lag]]
    return float(np.median(np.linalg.norm(moves, axis=1))) if len(moves) else np.inf
