"""Cells in one label-free image, and their typical size. The image has no missing or hot pixels."""

from functools import partial

import numpy as np
from scipy import ndimage, special
from skimage.segmentation import watershed

from macstate.core.chunks import map_chunks
from macstate.movie.segmentation import instances, network
from macstate.movie.segmentation.filters import (
    at_edge,
    nearest,
    renumbered,
    resized,
    scaled,
    typical_diameter,
)
from macstate.movie.segmentation.network import CELL, CENTRE, DIAMETER, SIZE, Weights

LEAST_DIAMETER, MOST_DIAMETER = 8.0, 400.0
# Most images are settled by the first two. The network is this sure only within a doubling of the right scale.
_USUAL_SIZES, _OTHER_SIZES, _SURE = (32.0, 64.0), (16.0, 128.0, 256.0), 0.6
# A second nucleus has this share of the first's brightness, and its part of the outline that of a squared diameter.
_LEAST_BRIGHTNESS, _LEAST_PART = 0.5, 0.25
# Many macrophages have two nuclei. Two cells also have a waist, no wider than this share of the smaller's diameter.
_WAIST = 0.9
_WINDOW = 12
"""The side, in cells, of the part of an image from which the size is first guessed."""


def maps_of(image: np.ndarray, diameter: float, weights: Weights) -> np.ndarray:
    """The network's outputs, at its own scale. A blank image has no cell anywhere."""
    inputs = network.features(scaled(image, DIAMETER / diameter))
    if not inputs.any():
        return np.full((network.OUTPUTS, *inputs.shape[:2]), -10, np.float32)
    return network.predict(inputs, weights)


def find_cells(image: np.ndarray, diameter: float, weights: Weights) -> tuple[np.ndarray, np.ndarray]:
    """Labels from 1, and for each label from 0 the network's confidence in its centre."""
    maps = maps_of(image, diameter, weights)
    small, confidence = instances.cells(maps)
    # The outer edge is drawn at the image's own resolution, so that enlarged outlines have no steps.
    labels = nearest(np.where(small > 0, small, ndimage.maximum_filter(small, 3)), image.shape)
    labels *= resized(maps[CELL], image.shape) > 0
    present = np.bincount(labels.ravel(), minlength=len(confidence)) > 0
    present[0] = True
    return renumbered(labels, present), confidence[present]


def cell_diameter(image: np.ndarray, weights: Weights) -> float | None:
    """The typical cell's diameter in pixels, or None if the image shows none.

    Of a few scales, that at which the network is surest of the cells and of their size gives a first guess. The
    cells that are found at that guess are measured.
    """
    support, diameter = 0.0, 0.0
    for sizes in (_USUAL_SIZES, _OTHER_SIZES):
        if support < _SURE:
            guesses = [size for size in sizes if size <= max(min(image.shape) / 3, min(_OTHER_SIZES))]
            support, diameter = max([(support, diameter), *map_chunks(partial(_trial, image, weights), guesses)])
    if not support:
        return None
    for _ in range(3):
        guess = float(np.clip(diameter, LEAST_DIAMETER, MOST_DIAMETER))
        labels = instances.cells(maps_of(_busiest(image, 2 * _WINDOW * guess), guess, weights))[0]
        if (found := _whole_diameter(labels)) is None:
            return None
        diameter = guess * found / DIAMETER
        if abs(np.log(diameter / guess)) < 0.15:
            break
    return float(np.clip(diameter, LEAST_DIAMETER, MOST_DIAMETER))


def _trial(image: np.ndarray, weights: Weights, diameter: float) -> tuple[float, float]:
    """How well this scale suits the image, from 0 to 1, and the size of the cells that it finds."""
    maps = maps_of(_busiest(image, _WINDOW * diameter), diameter, weights)
    labels, confidence = instances.cells(maps)
    if not labels.any():
        return 0.0, diameter
    inside = maps[CELL] > 0
    doublings = float(np.average(maps[SIZE][inside], weights=special.expit(maps[CENTRE][inside])))
    # A few objects can look right by chance, and many cannot.
    sureness = (confidence[labels[inside]] ** 2).sum() / (inside.sum() + DIAMETER**2 / 2)
    return float(sureness * np.exp(-(doublings**2))), diameter * (_whole_diameter(labels) or DIAMETER) / DIAMETER


def _whole_diameter(labels: np.ndarray) -> float | None:
    whole = np.ones(labels.max() + 1, bool)
    whole[at_edge(labels)] = False
    return typical_diameter(renumbered(labels, whole)) or typical_diameter(labels)


def _busiest(image: np.ndarray, side: float) -> np.ndarray:
    """The square with the most detail, so that a sparse field's cells are not missed."""
    if side >= max(image.shape):
        return image
    factor = min(96 / side, 1)
    small = scaled(image, factor)
    detail = ndimage.uniform_filter(
        np.abs(small - ndimage.median_filter(small, 3)), round(side * factor), mode="constant"
    )
    centre = np.array(np.unravel_index(detail.argmax(), detail.shape)) / factor
    top, left = np.clip(centre - side / 2, 0, np.maximum(np.subtract(image.shape, side), 0)).astype(int)
    return image[top : top + int(side), left : left + int(side)]


def divided(cells: np.ndarray, nuclei: np.ndarray, marker: np.ndarray, diameter: float) -> np.ndarray:
    """An outline that narrows between its nuclei is divided among them, and a nucleus outside every outline gets one.

    Cells without a nucleus stay, as a marker is often missing from some.
    """
    if not nuclei.any():
        return cells
    # Fragments and micronuclei are no sign of another cell.
    areas = np.bincount(nuclei.ravel())
    nuclei = renumbered(nuclei, areas >= 0.5 * np.median(areas[1:]))
    home = homes(cells, nuclei)
    # Nor are the dim things that a macrophage has eaten.
    brightness = np.bincount(nuclei.ravel(), marker.ravel()) / np.maximum(np.bincount(nuclei.ravel()), 1)
    brightness -= np.nanmedian(marker[::4, ::4])
    brightest = np.zeros(cells.max() + 1)
    np.fmax.at(brightest, home, brightness)
    home[(home > 0) & ~(brightness >= _LEAST_BRIGHTNESS * brightest[home])] = -1
    result, first_new = cells.copy(), cells.max()
    boxes = ndimage.find_objects(cells)
    for cell in np.flatnonzero(np.bincount(home.clip(0))[1:] > 1) + 1:
        box = boxes[cell - 1]
        own = cells[box] == cell
        # Seeds that lie in memory by columns are not grown at all.
        seeds = np.ascontiguousarray(nuclei[box] * (own & (home[nuclei[box]] == cell)))
        parts = watershed(ndimage.distance_transform_edt(seeds == 0), seeds, mask=own, connectivity=2)
        if _are_cells(parts, diameter):
            result[box][own] = np.where(parts > 0, first_new + parts, 0)[own]
    if (strays := nuclei * (home[nuclei] == 0)).any():
        grown = ndimage.maximum_filter(strays, 2 * round(diameter / 16) + 1)
        free = (grown > 0) & (result == 0)
        result[free] = first_new + np.where(strays > 0, strays, grown)[free]
    return renumbered(result, np.bincount(result.ravel()) > 0)


def _are_cells(parts: np.ndarray, diameter: float) -> bool:
    areas = np.unique(parts[parts > 0], return_counts=True)[1]
    steps = [((own[1:] != own[:-1]) & (own[1:] > 0) & (own[:-1] > 0)).sum() for own in (parts, parts.T)]
    waist = np.hypot(*steps) / max(len(areas) - 1, 1)
    return areas.min() >= _LEAST_PART * diameter**2 and waist <= _WAIST * 2 * np.sqrt(areas.min() / np.pi)


def homes(cells: np.ndarray, nuclei: np.ndarray) -> np.ndarray:
    """For each nucleus's label from 0, the cell that holds most of it, or 0."""
    inside = nuclei > 0
    pairs, shared = np.unique(np.stack([nuclei[inside], cells[inside]]), axis=1, return_counts=True)
    home = np.zeros(nuclei.max() + 1, np.int32)
    for nucleus, cell in pairs.T[np.argsort(shared, kind="stable")]:
        home[nucleus] = cell
    return home
