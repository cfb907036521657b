"""Small image operations that the segmenters share."""

import numpy as np
from PIL import Image
from scipy import ndimage

# A hot pixel is this many times as bright as the image's range, and as the pixels round it.
_HOT = 4


def resized(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Linear interpolation, which averages when it shrinks."""
    picture = Image.fromarray(np.ascontiguousarray(image, np.float32))
    return np.asarray(picture.resize((shape[1], shape[0]), Image.Resampling.BILINEAR))


def scaled(image: np.ndarray, factor: float) -> np.ndarray:
    return resized(image, tuple(max(round(side * factor), 1) for side in image.shape))


def mended(image: np.ndarray) -> np.ndarray:
    """A float copy in which missing pixels have the median value, and hot ones that of their neighbours."""
    image = np.array(image, np.float32)
    if not (known := np.isfinite(image)).all():
        image[~known] = np.median(image[known]) if known.any() else 0
    low, high = np.percentile(image[:: len(image) // 64 + 1], [0.5, 99.5])
    rows, columns = np.nonzero(image > high + _HOT * (high - low))
    down, right = np.indices((3, 3)).reshape(2, -1, 1) - 1
    around = np.median(image[(rows + down) % image.shape[0], (columns + right) % image.shape[1]], axis=0)
    hot = image[rows, columns] - low > _HOT * (around - low)
    image[rows[hot], columns[hot]] = around[hot]
    return image


def background(image: np.ndarray, reach: float, percentile: float = 50) -> np.ndarray:
    """A running percentile over about `reach` pixels, taken on a coarse grid."""
    coarse = scaled(image, min(7 / reach, 1))
    level = ndimage.percentile_filter(coarse, percentile, 7, mode="nearest")
    return resized(ndimage.gaussian_filter(level, 1, mode="nearest"), image.shape)


def noise(image: np.ndarray) -> float:
    """The standard deviation of pixel noise, from the median step between neighbours."""
    rows = image[:: len(image) // 256 + 1]
    return float(np.median(np.abs(rows[:, 2:] - rows[:, :-2])) / 0.954)


def renumbered(labels: np.ndarray, keep: np.ndarray) -> np.ndarray:
    """Labels from 1 for the objects that `keep`, indexed by label, marks."""
    keep = keep & (np.arange(len(keep)) > 0)
    return (np.cumsum(keep, dtype=np.int32) * keep)[labels]


def borders(labels: np.ndarray) -> np.ndarray:
    """The pixels beside one with another label."""
    found = np.zeros(labels.shape, bool)
    for own, seen in ((labels, found), (labels.T, found.T)):
        step = own[1:] != own[:-1]
        seen[1:] |= step
        seen[:-1] |= step
    return found


def typical_diameter(labels: np.ndarray) -> float | None:
    """That of a circle with the objects' median area."""
    areas = np.bincount(labels.ravel())[1:]
    return float(2 * np.sqrt(np.median(areas[areas > 0]) / np.pi)) if areas.any() else None


def nearest(labels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Labels at another size."""
    rows, columns = (((np.arange(n) + 0.5) * m / n).astype(int) for n, m in zip(shape, labels.shape, strict=True))
    return labels.take(rows, axis=0).take(columns, axis=1)


def at_edge(labels: np.ndarray) -> np.ndarray:
    """The labels that the edge of the image cuts."""
    return np.unique(np.r_[labels[[0, -1]].ravel(), labels[:, [0, -1]].ravel()])
