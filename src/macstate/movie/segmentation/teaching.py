"""From a user's outlines, which may cover only a few cells, to training examples."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from skimage.filters import threshold_otsu

from macstate.movie.segmentation.filters import nearest, scaled
from macstate.movie.segmentation.network import DIAMETER
from macstate.movie.segmentation.training import UNKNOWN, Example, varied


@dataclass(frozen=True)
class Lesson:
    name: str
    image: np.ndarray
    labels: np.ndarray


def with_unknowns(lesson: Lesson, found: np.ndarray, diameter: float) -> np.ndarray:
    """Whatever might be a cell that the user did not outline is marked UNKNOWN, and so never taught as background.

    That is all that is textured, and all that the starting model `found`, except for a rim around the user's cells.
    """
    drawn = lesson.labels > 0
    small = scaled(lesson.image, DIAMETER / diameter)
    detail = np.abs(ndimage.gaussian_filter(small, 0.7) - ndimage.gaussian_filter(small, 3))
    energy = np.log(ndimage.gaussian_filter(detail, 2.5) + 1e-3 * detail.mean() + 1e-30)
    busy = ndimage.binary_fill_holes(ndimage.maximum_filter(energy > threshold_otsu(energy), 5))
    is_other = np.bincount(found.ravel(), drawn.ravel()) < 0.3 * np.bincount(found.ravel())
    others = is_other[found] & (found > 0)
    rim = ndimage.maximum_filter(drawn, 2 * round(diameter / 6) + 1)
    return np.where(~drawn & (others | (nearest(busy, drawn.shape) & ~rim)), UNKNOWN, lesson.labels)


def examples(lessons: list[Lesson], diameter: float, count: int, rng: np.random.Generator) -> list[Example]:
    """Turned and stretched pieces. A few are far off scale, so that the model can still tell a cell's size."""
    lessons, made = [lesson for lesson in lessons if (lesson.labels > 0).any()], []
    for at in range(count):
        lesson = lessons[at % len(lessons)]
        zoom = 2 ** (rng.uniform(-1.5, 2) if rng.random() < 0.15 else rng.normal(0, 0.2))
        made.append(Example.of(*varied(lesson.image, lesson.labels, diameter, rng, zoom, 176), DIAMETER * zoom))
    return made
