"""Label images from any program: how to know one, and its objects numbered from 1."""

import numpy as np
from scipy import ndimage

from macstate.core.errors import InputError


def looks_like_labels(plane: np.ndarray) -> bool:
    """No camera gives objects of one value each, on a background of exactly 0 or of the only other value."""
    return (plane.min() == 0 or _two_valued(plane)) and _is_flat(plane, 0.85) and _whole(plane)


def numbered(plane: np.ndarray, name: str, *, keep_ids: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Labels from 1, and the number that each had. In a mask of two values, each connected patch is an object."""
    if _whole(np.array([plane.min(), plane.max()])) and not keep_ids and _two_valued(plane):
        labels, count = ndimage.label(_foreground(plane))
        return labels, np.arange(1, count + 1)
    inside = plane != 0
    ids, ranks = np.unique(plane[inside], return_inverse=True)
    if not _whole(ids) or (len(ids) > 1 and not _is_flat(plane, 0.3)):
        raise InputError(
            f"{name} is not a label image, which has 0 for the background and one whole number for each cell."
        )
    labels = np.zeros(plane.shape, np.int32)
    labels[inside] = ranks + 1
    return labels, ids.astype(np.int64)


def _foreground(mask: np.ndarray) -> np.ndarray:
    """The higher value, unless that forms one sheet round the others, as in black cells on white."""
    high = mask > mask.min()
    if np.r_[high[[0, -1]].ravel(), high[:, [0, -1]].ravel()].mean() <= 0.5:
        return high
    areas = np.bincount(ndimage.label(high)[0].ravel())[1:]
    return ~high if areas.max() > 0.9 * areas.sum() else high


def _two_valued(plane: np.ndarray) -> bool:
    return bool(((plane == plane.min()) | (plane == plane.max())).all())


def _whole(values: np.ndarray) -> bool:
    return bool(((values >= 0) & (values < 2**32) & (values == np.floor(values))).all())


def _is_flat(plane: np.ndarray, share: float) -> bool:
    """Whether this share of neighbouring pixels, neither of them 0, is equal."""
    both = (plane[:, 1:] != 0) & (plane[:, :-1] != 0)
    return bool((both & (plane[:, 1:] == plane[:, :-1])).sum() >= share * both.sum())
