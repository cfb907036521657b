"""From the network's maps to one label for each cell."""

import numpy as np
from scipy import ndimage, special
from skimage.measure import label
from skimage.segmentation import watershed

from macstate.core.compiled import kernel
from macstate.movie.segmentation.filters import renumbered
from macstate.movie.segmentation.network import CELL, CENTRE, CONTACT, DIAMETER, DOWN, RIGHT

LEAST_AREA = 0.15 * DIAMETER**2
LEAST_CENTRE, CLEAR_CENTRE = 0.45, 0.7
_STEPS, _LEAST_ARRIVALS = 40, 3


def cells(maps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Labels, and the confidence in each label's centre.

    Pixels follow the predicted directions, and those that meet are one cell. Where they meet at no centre
    they are a process, which joins the cell that it grows from, or else debris.
    """
    inside = maps[CELL] > 0
    ends = _follow(inside, maps[DOWN], maps[RIGHT])
    arrivals = np.bincount(ends, minlength=inside.size).reshape(inside.shape)
    sinks, count = ndimage.label(ndimage.maximum_filter(arrivals >= _LEAST_ARRIVALS, 2))
    labels = np.zeros(inside.shape, np.int32)
    labels[inside] = sinks.ravel()[ends]
    strength = np.zeros(count + 1, np.float32)
    np.maximum.at(strength, labels[inside], special.expit(maps[CENTRE][inside]))
    keep = (strength >= LEAST_CENTRE) & (np.bincount(labels.ravel(), minlength=count + 1) >= LEAST_AREA / 2)
    # In a field without one clear cell, the doubtful ones are noise.
    keep &= strength[keep].max(initial=0) >= CLEAR_CENTRE
    keep[0] = False
    labels = _grown(_largest_pieces(labels * keep[labels]), inside, maps[CONTACT])
    keep = np.bincount(labels.ravel(), minlength=count + 1) >= LEAST_AREA
    return renumbered(labels, keep), np.r_[0, strength[1:][keep[1:]]]


@kernel
def _follow(inside: np.ndarray, down: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The flat index at which each pixel of `inside` comes to rest."""
    rows, columns = inside.shape
    ys, xs = np.nonzero(inside)
    y, x = ys.astype(np.float32), xs.astype(np.float32)
    for _ in range(_STEPS):
        for at in range(len(y)):
            i, j = np.uint32(y[at] + 0.5), np.uint32(x[at] + 0.5)
            y[at] = min(max(y[at] + 1.5 * down[i, j], 0), rows - 1)
            x[at] = min(max(x[at] + 1.5 * right[i, j], 0), columns - 1)
    return (y + 0.5).astype(np.int64) * columns + (x + 0.5).astype(np.int64)


def _grown(labels: np.ndarray, inside: np.ndarray, contact: np.ndarray) -> np.ndarray:
    """The pixels that have no cell yet go to the one that they reach across the faintest contact."""
    near = inside & (labels == 0)
    for own, free in ((near, near.copy()), (near.T, near.T.copy("K"))):
        own[1:] |= free[:-1]
        own[:-1] |= free[1:]
    return np.maximum(labels, watershed(contact, labels, mask=near & inside))


def _largest_pieces(labels: np.ndarray) -> np.ndarray:
    pieces = label(labels, connectivity=1)
    sizes = np.bincount(pieces.ravel())
    owner, largest = np.zeros(len(sizes), np.int32), np.zeros(labels.max() + 1, int)
    owner[pieces] = labels
    np.maximum.at(largest, owner, sizes)
    return (owner * (sizes == largest[owner]))[pieces]
