"""The movement that all cells share, before they are linked. Whether it is the stage's does not matter here."""

import numpy as np
from scipy.spatial import KDTree

from macstate.movie.linking.drift import CLEAR, LEAST_CELLS, median_error

_VOTERS, _VOTES_EACH = 60, 150


def shared_path(frame: np.ndarray, xy: np.ndarray, diameter: float) -> np.ndarray:
    """How far the cells have moved together by each frame: frames x 2. `frame` must be sorted."""
    present, starts = np.unique(frame, return_index=True)
    clouds = np.split(xy, starts[1:])
    shifts, errors = np.zeros((2, frame[-1] + 1, 2))
    for at, before, after in zip(present[1:], clouds, clouds[1:], strict=False):
        if min(len(before), len(after)) >= LEAST_CELLS:
            shifts[at], errors[at] = _shift(before, after, diameter)
    sudden = (np.abs(shifts) > CLEAR * errors).any(axis=1, keepdims=True)
    # A creep too slow to show between two frames shows over the whole movie.
    slow, spread = shifts * ~sudden, np.sqrt((errors**2 * ~sudden).sum(axis=0))
    creeping = (np.abs(slow.sum(axis=0)) > CLEAR * spread).any()
    return np.cumsum(shifts * (sudden | creeping), axis=0)


def _shift(before: np.ndarray, after: np.ndarray, diameter: float) -> tuple[np.ndarray, float]:
    """The median step between two frames, and its standard error."""
    tree, start = KDTree(after), np.zeros(2)
    distance, nearest = tree.query(before)
    if (typical := np.median(distance)) > diameter / 4:
        # The nearest cell may be a stranger, so the steps to all cells around vote for a jump.
        jump = _commonest_step(before, tree, diameter / 4)
        moved, found = tree.query(before + jump)
        if np.median(moved) < typical / 2:
            start, nearest = jump, found
    steps = after[nearest] - before - start
    middle = np.median(steps, axis=0)
    return start + middle, float(median_error(np.median(np.abs(steps - middle)), len(steps)))


def _commonest_step(before: np.ndarray, after: KDTree, width: float) -> np.ndarray:
    voters = before[:: len(before) // _VOTERS + 1]
    _, around = after.query(voters, min(_VOTES_EACH, after.n))
    steps = (after.data[around] - voters[:, None]).reshape(-1, 2)
    # Each step counts in the four overlapping squares that hold it.
    corners = np.floor(steps / width).astype(int) @ (1 << 32, 1)
    squares = np.add.outer([0, -1, -(1 << 32), -(1 << 32) - 1], corners)
    found, votes = np.unique(squares, return_counts=True)
    return np.median(steps[(squares == found[votes.argmax()]).any(axis=0)], axis=0)
