"""The work on a run of frames, which any thread, process or machine can do by itself."""

import numpy as np

from macstate.core.errors import InputError
from macstate.movie import shape
from macstate.movie.batches import Measured
from macstate.movie.images import Movie
from macstate.movie.reporter.background import fit_background
from macstate.movie.reporter.intensity import intensities
from macstate.movie.segmentation.drawn import inside_margins
from macstate.movie.segmentation.masks import MOST_CELLS, packed
from macstate.movie.tracking.well import Frame, Well

OUTLINED_FRAMES = 7
_FULL_SCALES = (255, 1023, 4095, 16383, 65535)


def shown_frames(movie: Movie) -> list[int]:
    """Those whose labels are kept for the report."""
    return movie.spread(4)


def measure_frames(masks: bool, well: Well, span: range) -> list[Measured]:
    outlined, shown = well.movie.spread(OUTLINED_FRAMES), shown_frames(well.movie)
    return [
        _measure(frame, f"Frame {at} of {well.movie.name}", at in outlined, masks or at in shown)
        for at, frame in zip(span, well.frames(span), strict=True)
    ]


def _measure(frame: Frame, name: str, outlined: bool, kept: bool) -> Measured:
    if (count := int(frame.labels.max())) > MOST_CELLS:
        raise InputError(f"{name} has {count:,} objects, and the limit is {MOST_CELLS:,}. Crop it.")
    found: Measured = {"objects": frame.objects}
    if outlined:
        found["outlines"] = shape.outlines(frame.labels)
    if kept:
        found["labels"] = packed(frame.labels)
    if frame.reporter is not None and count:
        # A margin is no dark background.
        image, box = np.full(frame.reporter.shape, np.nan, np.float32), inside_margins(frame.reporter)
        image[box] = frame.reporter[box]
        image[np.isinf(image)] = np.nan
        if background := fit_background(image, frame.nuclei):
            found["reporter"] = intensities(image, frame.nuclei, count, background)
            found["reporter"] |= _quality(frame.reporter, frame.marker, frame.nuclei, count)
            found["trend"], found["noise"] = background.trend, background.noise
    return found


def _quality(reporter: np.ndarray, marker: np.ndarray | None, nuclei: np.ndarray, count: int) -> dict[str, np.ndarray]:
    """Each nucleus's mean `stain`, and whether a twentieth of its reporter is at a camera's highest value."""
    inside = np.flatnonzero(nuclei.ravel() > 0)
    labels = nuclei.ravel()[inside] - 1
    area = np.maximum(np.bincount(labels, minlength=count), 1)
    full = reporter.ravel()[inside] == top if (top := reporter.max()) in _FULL_SCALES else np.zeros(len(inside))
    return {
        "stain": np.zeros(count) if marker is None else np.bincount(labels, marker.ravel()[inside], count) / area,
        "saturated": np.bincount(labels, full, count) > np.maximum(area / 20, 2),
    }
