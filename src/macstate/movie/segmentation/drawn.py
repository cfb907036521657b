"""What a program drew round or on a picture: margins, scale bars and lettering. The network would take it for cells."""

import numpy as np
from scipy import ndimage

from macstate.movie.segmentation.filters import mended

Box = tuple[slice, slice]
# A picture fills this share of its box, and takes up at least that share of the screenshot.
_FILLED, _LEAST_PICTURE = 0.9, 0.05
# Ink is sought in the top and bottom fifth, and takes in a third of the way from its colour to the background.
_STRIP, _BLEED = 0.2, 0.33
# Two pixels out from ink, the image has come this share of the way to where it is at four. Optics blur more.
_SHARP = 0.85
_LEAST_LETTER, _LEAST_BAR, _MOST_STROKES = 7, 20, 2000


def picture(image: np.ndarray) -> tuple[Box, np.ndarray]:
    """Where the picture lies in the image, and a float copy of it without ink."""
    image = mended(image)
    box = inside_margins(image)
    return box, _without_ink(image[box])


def inside_margins(image: np.ndarray) -> Box:
    """The part within the margins of a screenshot, or those that registration leaves round a frame.

    A margin has one colour, and leaves whole rectangles. A background that was clipped to black leaves cells.
    """
    for edge in (image[-1], image[:, 0], image[:, -1], image[0]):
        if np.mean(edge == (colour := edge[len(edge) // 2])) < 0.5:
            continue
        parts = ndimage.label(image != colour)[0]
        areas = np.bincount(parts.ravel())[1:]
        large = np.flatnonzero(areas >= max(_LEAST_PICTURE * image.size, areas.max(initial=0) / 4))
        boxes = list(map(ndimage.find_objects(parts).__getitem__, large))
        if boxes and all(areas[at] >= _FILLED * image[box].size for at, box in zip(large, boxes, strict=True)):
            rows, columns = (
                slice(min(own.start for own in sides), max(own.stop for own in sides))
                for sides in zip(*boxes, strict=True)
            )
            if image[rows, columns].size < image.size and image[boxes[0]].min() < image[boxes[0]].max():
                return rows, columns
    return slice(None), slice(None)


def _without_ink(image: np.ndarray) -> np.ndarray:
    """Each stroke is filled, in place, from the pixels beside it."""
    rows = int(_STRIP * len(image)) + 1
    for strip in (image[:rows], image[-rows:]):
        usual = np.median(strip[::4, ::4])
        for colour in _ink_colours(strip, usual):
            if (ink := _ink(np.abs(strip - colour), abs(usual - colour))) is not None:
                beside = ndimage.distance_transform_edt(ink, return_distances=False, return_indices=True)
                strip[ink] = ndimage.uniform_filter(strip[tuple(beside)], 15)[ink]
    return image


def _ink_colours(strip: np.ndarray, usual: float) -> list[float]:
    """The commonest values of upright edges: runs of three equal pixels, with a large step beside them."""
    inner = strip[1:-1, 2:]
    level = (inner == strip[2:, 2:]) & (inner == strip[:-2, 2:])
    values, before = inner[level], strip[1:-1, :-2][level]
    steep = np.abs(values - before) > np.maximum(0.1 * np.ptp(strip), 2 * np.abs(before - usual))
    colours, counts = np.unique(values[steep], return_counts=True)
    return [colours[at] for at in np.argsort(-counts)[:2] if counts[at] >= 3]


def _ink(away: np.ndarray, contrast: float) -> np.ndarray | None:
    """Bars, letters that stand level side by side, and the strokes near either. `away` is from the ink's colour."""
    strokes, count = ndimage.label(away < _BLEED * contrast, np.ones((3, 3)))
    if not 0 < count <= _MOST_STROKES:
        return None
    grown = [ndimage.maximum_filter(strokes, side) for side in (3, 5, 7, 9)]
    near, far = (
        np.bincount(ring, away.ravel(), count + 1)[1:] / np.maximum(np.bincount(ring, minlength=count + 1)[1:], 1)
        for ring in ((grown[at + 1] * (grown[at] == 0)).ravel() for at in (0, 2))
    )
    sharp = (near > _SHARP * far) & (near > contrast / 2)
    top, bottom, left, right = np.array(
        [(y.start, y.stop, x.start, x.stop) for y, x in ndimage.find_objects(strokes)]
    ).T
    high, wide, gap = bottom - top, right - left, left - right[:, None]
    bar = (wide >= np.maximum(4 * high, _LEAST_BAR)) & (np.bincount(strokes.ravel())[1:] > 0.9 * high * wide)
    level = (top == top[:, None]) & (bottom == bottom[:, None]) & (gap >= 0) & (gap < high / 2) & sharp
    letter = level.any(axis=1) & (high >= _LEAST_LETTER)
    if not len(sure := np.flatnonzero(sharp & (bar | letter))):
        return None
    words = np.zeros(away.shape, bool)
    for at in sure:
        across, along = (wide[at] // 2,) * 2 if bar[at] else (high[at] // 2, 6 * high[at])
        words[max(top[at] - across, 0) : bottom[at] + across, max(left[at] - along, 0) : right[at] + along] = True
    return np.r_[False, sharp & words[top, left] & words[bottom - 1, right - 1]][grown[1]]
