"""How far the dish has moved between two pictures, from the specks and scratches between its cells."""

from itertools import product

import numpy as np
from scipy import fft, ndimage

from macstate.movie.segmentation.filters import mended, nearest, scaled

_WORKING_DIAMETER = 24
# In standard deviations of chance agreement: the whole picture's, and that of three of its quarters.
_CLEAR, _CLEAR_IN_QUARTER = 7.0, 3.0
_LEAST_SHIFT = 2
# Within this many diameters of an outline, a halo or a faint process may move with its cell.
_HALO = 0.75
Picture = tuple[np.ndarray, np.ndarray]
"""An image and its labels."""


def dish_shift(first: Picture, last: Picture, diameter: float) -> np.ndarray | None:
    """In pixels of x and y. None if the dish shows no marks, or they have not moved."""
    factor = min(_WORKING_DIAMETER / diameter, 1)
    before, after = (_marks(*picture, factor, factor * diameter) for picture in (first, last))
    spectrum, quarters = fft.rfft2(after), []
    for part in product(*((slice(side // 2), slice(side // 2, None)) for side in before.shape)):
        quarter = np.zeros_like(before)
        quarter[part] = before[part]
        quarters.append(fft.irfft2(spectrum * fft.rfft2(quarter).conj(), before.shape))
    whole = np.sum(quarters, axis=0)
    # Dust on the optics and the camera's own pattern stay put, so they agree as well with a shift as with its opposite.
    moved = [own - np.roll(own[::-1, ::-1], 1, (0, 1)) for own in (whole, *quarters)]
    peak = np.unravel_index(moved[0].argmax(), whole.shape)
    overall, *each = (own[peak] / (own.std() or 1) for own in moved)
    if overall < _CLEAR or sorted(each)[1] < _CLEAR_IN_QUARTER:
        return None
    near = (np.reshape(peak, (2, 1)) + np.indices((3, 3)).reshape(2, -1) - 1) % np.reshape(whole.shape, (2, 1))
    half = np.array(whole.shape) // 2
    shift = (near[:, whole[tuple(near)].argmax()] + half) % whole.shape - half
    return shift[::-1] / factor if np.abs(shift).max() >= _LEAST_SHIFT else None


def _marks(image: np.ndarray, labels: np.ndarray, factor: float, diameter: float) -> np.ndarray:
    """Fine detail away from the cells, clipped so that no single speck decides."""
    small = scaled(mended(image), factor)
    detail = ndimage.gaussian_filter(small, 0.8) - ndimage.gaussian_filter(small, 2)
    free = ~ndimage.maximum_filter(nearest(labels > 0, small.shape), 2 * round(_HALO * diameter) + 1)
    detail *= free
    for axis in (0, 1):  # Cameras leave stripes.
        detail -= free * detail.sum(axis, keepdims=True) / np.maximum(free.sum(axis, keepdims=True), 1)
    usual = np.median(np.abs(detail[detail != 0])) if detail.any() else 1
    return np.clip(detail / usual, -5, 5)
