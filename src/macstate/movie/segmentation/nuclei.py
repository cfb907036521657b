"""Nuclei from a fluorescent marker."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.segmentation import watershed

from macstate.core.compiled import kernel
from macstate.movie.segmentation.filters import (
    background,
    mended,
    nearest,
    noise,
    renumbered,
    resized,
    scaled,
    typical_diameter,
)

# Nuclei are looked for at this diameter in pixels or less, however finely they were photographed.
_WORKING = 11.0
_LEAST_SIGNIFICANCE, _LEAST_BRIGHTNESS = 6.0, 0.06
_LEAST_AREA = 0.15


def find_nuclei(marker: np.ndarray, diameter: float | None = None) -> np.ndarray:
    """Labels from 1 for the nuclei in one image, each out to half its own height.

    `diameter` is that of a typical nucleus in pixels, and is estimated if it is not given.
    """
    full = mended(marker)
    if not (diameter := diameter or nuclear_diameter(full)):
        return np.zeros(full.shape, np.int32)
    factor = min(_WORKING / diameter, 1)
    image, size = scaled(full, factor), diameter * factor
    image = image - background(image, 6 * size, 25)
    smooth = ndimage.gaussian_filter(image, size / 10, truncate=3)
    peaks = _peaks(image, smooth, size)
    if not len(peaks):
        return np.zeros(full.shape, np.int32)
    basins, edges = _basins(smooth, peaks, size)
    labels = nearest(basins, full.shape)
    labels *= resized(smooth, full.shape) > edges[labels]
    return renumbered(labels, np.bincount(labels.ravel()) >= _LEAST_AREA * np.pi * diameter**2 / 4)


def nuclear_diameter(marker: np.ndarray) -> float | None:
    """The typical nucleus's diameter in pixels, or None if the image shows none.

    The first guess is the scale at which blobs stand out most. Its nuclei are then measured.
    """
    full = mended(marker)
    image, energy, diameter = full, {}, 5.0
    while min(image.shape) >= 16 and diameter < 200:
        level = image - background(image, 30, 25)
        blobs = _blobs(np.sqrt(np.maximum(level, 0) + 3 * noise(image)), 5)
        tops = blobs[_maxima(blobs, 2, 6 * _spread(blobs))]
        energy[diameter] = np.sqrt(np.sum(tops**4)) * diameter**0.75
        diameter *= np.sqrt(2)
        image = scaled(image, 1 / np.sqrt(2))
    if not any(energy.values()):
        return None
    guess = typical_diameter(find_nuclei(full, max(energy, key=energy.__getitem__)))
    return guess and typical_diameter(find_nuclei(full, guess))


def _blobs(image: np.ndarray, size: float) -> np.ndarray:
    """High at the centre of a disc of this diameter."""
    fine = ndimage.gaussian_filter(image, 0.24 * size, truncate=3)
    return fine - ndimage.gaussian_filter(fine, 0.27 * size, truncate=3)


def _spread(values: np.ndarray) -> float:
    """The standard deviation of the background, from the values nearest to 0, which nuclei hardly touch."""
    return float(np.percentile(np.abs(values[::2, ::2]), 30) / 0.385 + 1e-4 * np.abs(values).max())


def _peaks(image: np.ndarray, smooth: np.ndarray, size: float) -> np.ndarray:
    """Centres that stand above the noise, and are not mere specks beside the other nuclei."""
    blobs = _blobs(image, size)
    # In a crowded field little is background, and noise is better judged from pixel to pixel.
    floor = _LEAST_SIGNIFICANCE * min(_spread(blobs), 2.5 * noise(image) / size + 1e-3 * np.abs(blobs).max())
    rows, columns = _maxima(blobs, max(round(0.3 * size), 1), floor)
    if not len(rows):
        return np.zeros((0, 2), int)
    # Noise on the mirrored edge is larger.
    inset = np.minimum(np.minimum(rows, len(image) - 1 - rows), np.minimum(columns, image.shape[1] - 1 - columns))
    heights = blobs[rows, columns]
    usual = np.quantile(heights, 0.5, weights=np.sqrt(heights), method="inverted_cdf")
    keep = (heights > _LEAST_BRIGHTNESS * usual) & (heights > floor * np.where(inset < size / 4, 1.7, 1))
    return _distinct(np.c_[rows, columns][keep][np.argsort(-heights[keep])], smooth, size)


@kernel
def _maxima(image: np.ndarray, reach: int, floor: float) -> tuple[np.ndarray, np.ndarray]:
    rows, columns = np.nonzero(image > floor)
    top = np.empty(len(rows), np.bool_)
    for at in range(len(rows)):
        i, j = rows[at], columns[at]
        top[at] = image[i, j] >= image[max(i - reach, 0) : i + reach + 1, max(j - reach, 0) : j + reach + 1].max()
    return rows[top], columns[top]


def _distinct(peaks: np.ndarray, smooth: np.ndarray, size: float) -> np.ndarray:
    """Two peaks are one long or mottled nucleus if nothing between them is darker or narrower."""
    pairs = KDTree(peaks).query_pairs(1.3 * size, output_type="ndarray")
    first, step = peaks[pairs[:, 0]].T, np.diff(peaks[pairs], axis=1)[:, 0].T
    length = np.hypot(*step)
    along, across = np.linspace(0, 1, 7)[:, None, None], np.linspace(-0.7, 0.7, 11)[:, None] * size
    normal = np.array([-step[1], step[0]]) / length
    places = [start + along * move + across * side for start, move, side in zip(first, step, normal, strict=True)]
    sections = ndimage.map_coordinates(smooth, places, order=1, mode="nearest")
    lower = sections[[0, -1], 5].min(axis=0)
    widths = np.clip(sections - 0.4 * lower, 0, 0.45 * np.abs(lower)).sum(axis=1)
    no_waist = widths[1:-1].min(axis=0) >= 0.95 * widths[[0, -1]].min(axis=0)
    no_dip = sections[:, 5].min(axis=0) > 0.75 * lower
    # Inside a clump the neighbours hide the waist.
    in_the_open = sections[3, [0, -1]].max(axis=0) < 0.6 * lower
    alike = (lower > 0.6 * sections[[0, -1], 5].max(axis=0)) | (length < 0.8 * size)
    return np.delete(peaks, pairs[(no_waist & no_dip & in_the_open & alike) | (length < 0.45 * size), 1], axis=0)


def _basins(smooth: np.ndarray, peaks: np.ndarray, size: float) -> tuple[np.ndarray, np.ndarray]:
    """Each peak's surroundings, and the level halfway between its nucleus and what lies around it."""
    seeds = np.zeros(smooth.shape, np.int32)
    seeds[tuple(peaks.T)] = np.arange(1, len(peaks) + 1)
    offsets = np.indices((9, 9)).reshape(2, -1) / 4 - 1
    inner, outer = (
        ndimage.map_coordinates(smooth, peaks.T[..., None] + reach * size * offsets[:, None], order=0, mode="mirror")
        for reach in (0.27, 1.0)
    )
    top, base = np.percentile(inner, 35, axis=1), np.percentile(outer, 25, axis=1)
    edges = np.r_[np.inf, base + 0.5 * np.maximum(top - base, 0.2 * np.abs(top))].astype(np.float32)
    # A speck on a glowing cytoplasm would flood that cytoplasm.
    edges[1:][(smooth[tuple(peaks.T)] - base > 2.5 * (top - base)) & (top < 0.3 * np.median(top))] = np.inf
    near = ndimage.maximum_filter(seeds > 0, 2 * round(size) + 1)
    lowest = np.full(smooth.shape, np.inf, np.float32)
    lowest[tuple(peaks.T)] = edges[1:]
    mask = near & (smooth > ndimage.minimum_filter(lowest, 2 * round(size) + 1))
    basins = watershed(-_blobs(smooth, 0.6 * size), seeds, mask=mask)
    return np.where(basins > 0, basins, ndimage.maximum_filter(basins, 3)), edges
