"""The settings with which every frame of a movie is outlined."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from macstate.core.errors import InputError
from macstate.core.modelfile import ModelFile
from macstate.core.result import Check
from macstate.movie import shape
from macstate.movie.images import Movie
from macstate.movie.images.folder import LABEL_FREE
from macstate.movie.images.stack import MOST_PIXELS
from macstate.movie.segmentation import model as models
from macstate.movie.segmentation.cells import LEAST_DIAMETER, MOST_DIAMETER, cell_diameter, divided, find_cells
from macstate.movie.segmentation.drawn import Box, inside_margins, picture
from macstate.movie.segmentation.filters import at_edge
from macstate.movie.segmentation.network import DIAMETER
from macstate.movie.segmentation.nuclei import find_nuclei, nuclear_diameter

_FRAMES_TRIED, _FRAMES_MEASURED = 7, 2


@dataclass(frozen=True)
class Outlines:
    cells: np.ndarray
    nuclei: np.ndarray | None
    box: Box
    """The picture, within any margins."""
    confidence: float
    """The network's mean confidence in the cells' centres, from 0 to 1."""

    def measures(self) -> dict[str, np.ndarray]:
        found = shape.measure(self.cells)
        cut = at_edge(self.cells[self.box])
        found["border"][cut[cut > 0] - 1] = True
        return found


@dataclass(frozen=True)
class Segmenter:
    """Call it on an image, and on its nuclear marker if there is one. It can be sent to another process."""

    channel: int
    nuclear: int | None
    diameter: float
    nuclear_diameter: float | None
    decisions: dict[str, Any]
    checks: list[Check]
    model: ModelFile = field(repr=False)
    """The wells of a plate share one, so that it is held and sent once."""

    @property
    def channels(self) -> list[int]:
        return [self.channel] if self.nuclear is None else [self.channel, self.nuclear]

    @classmethod
    def prepare(
        cls,
        movie: Movie,
        *,
        channel: str | int | None = None,
        nuclear: str | int | None = None,
        diameter: float | None = None,
        model: ModelFile,
    ) -> "Segmenter":
        """Choose the channels, and measure the cells and nuclei in a few frames."""
        marker = None if nuclear is None else movie.channel(nuclear)
        cells = cell_channel(movie, channel, marker)
        weights, checks = models.weights_of(model), []
        size = diameter
        if size is None:
            size = _measured(movie, cells, lambda image: cell_diameter(picture(image)[1], weights))
        if size is None:
            raise InputError(
                f"No cells were found in channel {movie.channels[cells]} of {movie.name}. Check that it is the "
                "label-free channel. If it does show cells, give their --diameter in pixels."
            )
        refuse_diameter(size, movie)
        nucleus = None if marker is None else nuclear_size(movie, marker)
        if nucleus and nucleus > 1.05 * size:
            message = f"{movie.name}: its nuclei ({nucleus:.0f} px) are larger than its cells. Check --nuclear."
            checks.append(Check("Nuclei", "warn", message))
        decisions = {
            "channel": movie.channels[cells],
            "nuclear": None if marker is None else movie.channels[marker],
            "diameter": size,
            "diameter_from": "estimate" if diameter is None else "option",
            "nuclear_diameter": nucleus,
            "model": model.provenance.get("trained_on"),
        }
        return cls(cells, marker, size, nucleus, decisions, checks, model)

    def __call__(self, image: np.ndarray, marker: np.ndarray | None = None) -> Outlines:
        """Labels count from 1, and a blank frame has none."""
        box, inside = picture(image)
        cells, nuclei = np.zeros(image.shape, np.int32), None
        cells[box], confidence = find_cells(inside, self.diameter, models.weights_of(self.model))
        if marker is not None:
            nuclei = nuclear_outlines(marker, self.nuclear_diameter).cells
            cells = divided(cells, nuclei, marker, self.diameter) if cells.any() else cells
        sureness = float(confidence[1:].mean()) if len(confidence) > 1 else np.nan
        return Outlines(cells, nuclei, box, sureness)


def cell_channel(movie: Movie, channel: str | int | None, nuclear: int | None = None) -> int:
    """The one chosen, the only one that is not the marker, or the only one named like a label-free channel."""
    if channel is not None:
        return movie.channel(channel)
    others = [at for at in range(len(movie.channels)) if at != nuclear] or [0]
    named = [at for at in others if LABEL_FREE.search(movie.channels[at])]
    if len(named or others) > 1:
        raise InputError(f"Which channel of {movie.name} shows the cells? Give --channel: {movie.channel_list()}.")
    return (named or others)[0]


def refuse_diameter(diameter: float, movie: Movie, what: str = "--diameter") -> None:
    if not LEAST_DIAMETER <= diameter <= MOST_DIAMETER:
        raise InputError(f"{what} must be from {LEAST_DIAMETER:g} to {MOST_DIAMETER:g} pixels, and is {diameter:g}.")
    if np.prod(movie.shape) * (DIAMETER / diameter) ** 2 > MOST_PIXELS:
        raise InputError(
            f"With cells of {diameter:.0f} pixels, the limit is {MOST_PIXELS * (diameter / DIAMETER) ** 2:,.0f} pixels "
            f"a frame, and {movie.name} has {np.prod(movie.shape):,}. Crop it, or give its tiles one by one."
        )


def nuclear_outlines(marker: np.ndarray, diameter: float | None) -> Outlines:
    """The nuclei, in the place of cells."""
    labels, box = np.zeros(marker.shape, np.int32), inside_margins(marker)
    labels[box] = find_nuclei(marker[box], diameter)
    return Outlines(labels, labels, box, np.nan)


def nuclear_size(movie: Movie, marker: int) -> float:
    if not (size := _measured(movie, marker, lambda image: nuclear_diameter(image[inside_margins(image)]))):
        raise InputError(f"{movie.name} shows no nuclei in channel {movie.channels[marker]}. Check --nuclear.")
    return size


def _measured(movie: Movie, channel: int, measure: Callable[[np.ndarray], float | None]) -> float | None:
    """From the first frames that show anything, of a few spread over the movie."""
    spread = movie.spread(_FRAMES_TRIED)
    order = dict.fromkeys([*spread[1::3], *spread])
    sizes: Iterable[float] = filter(None, (measure(next(movie.frames([channel], [at]))[0]) for at in order))
    found = list(islice(sizes, _FRAMES_MEASURED))
    return round(float(np.mean(found)), 1) if found else None
