"""What is outlined and measured in one movie."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any

import numpy as np

from macstate.core.errors import InputError
from macstate.core.modelfile import ModelFile
from macstate.core.result import Check
from macstate.movie import shape
from macstate.movie.images import Movie
from macstate.movie.images.labels import looks_like_labels, numbered
from macstate.movie.segmentation import Segmenter
from macstate.movie.segmentation.segmenter import nuclear_outlines, nuclear_size

Channel = str | int | None
_PROBES = 5


@dataclass(frozen=True)
class Frame:
    labels: np.ndarray
    objects: dict[str, np.ndarray]
    """The place and shape of each. For labels that the user gave, also the `id` that it had there."""
    nuclei: np.ndarray
    """Each object's nucleus, under the object's label."""
    marker: np.ndarray | None
    reporter: np.ndarray | None


@dataclass(frozen=True, kw_only=True)
class Well:
    """Objects come from the `given` labels, or else are cells from the `segmenter`, or else are nuclei."""

    movie: Movie
    channel: int
    nuclear: int | None = None
    reporter: int | None = None
    given: Movie | None = None
    segmenter: Segmenter | None = None
    nuclear_diameter: float | None = None
    keep_ids: bool = False
    checks: list[Check] = field(default_factory=list)

    @property
    def objects(self) -> str:
        return "labelled objects" if self.given else "cells" if self.segmenter else "nuclei"

    @property
    def diameter(self) -> float | None:
        return self.segmenter.diameter if self.segmenter else self.nuclear_diameter

    def frames(self, at: Sequence[int]) -> Iterator[Frame]:
        channels = list(dict.fromkeys(own for own in (self.channel, self.nuclear, self.reporter) if own is not None))
        stacks = self.given.frames([0], at) if self.given else repeat(None)
        for frame, planes, stack in zip(at, self.movie.frames(channels, at), stacks, strict=False):
            plane: dict[int | None, Any] = dict(zip(channels, planes, strict=True))
            marker, found = plane.get(self.nuclear), None
            if self.given and stack is not None:
                labels, ids = numbered(stack[0], f"Frame {frame} of {self.given.name}", keep_ids=self.keep_ids)
                objects = shape.measure(labels) | {"id": ids}
            else:
                image = plane[self.channel]
                outlines = self.segmenter(image, marker) if self.segmenter else nuclear_outlines(image, self.diameter)
                labels, found, objects = outlines.cells, outlines.nuclei, outlines.measures()
            nuclei = labels
            if self.objects != "nuclei" and marker is not None and self.reporter is not None:
                found = nuclear_outlines(marker, self.nuclear_diameter).cells if found is None else found
                nuclei = labels * (found > 0)
            yield Frame(labels, objects, nuclei, marker, plane.get(self.reporter))


def prepare(
    movie: Movie,
    given: Movie | None,
    *,
    channel: Channel,
    nuclear: Channel,
    reporter: Channel,
    diameter: float | None,
    model: ModelFile,
    keep_ids: bool,
) -> Well:
    """With a reporter, the nuclei are tracked unless `channel` asks for whole cells."""
    shown, marker, signal = (None if name is None else movie.channel(name) for name in (channel, nuclear, reporter))
    checks = []
    if signal is not None and signal == marker:
        raise InputError("--nuclear and --reporter name the same channel. Nuclei need a marker of their own.")
    if not given and (shown, marker, signal) == (None,) * 3 and len(movie.channels) == 1 and _holds_labels(movie):
        given = movie
    if keep_ids and not given:
        raise InputError(f"--keep-ids needs label images, and {movie.name} is none. Give them with --labels.")
    if given and (given.n_frames, given.shape, len(given.channels)) != (movie.n_frames, movie.shape, 1):
        sizes = (f"{own.name} has {own.n_frames} frames of {own.shape[0]} × {own.shape[1]}" for own in (movie, given))
        raise InputError(f"The labels need one channel, and the movie's size: {', but '.join(sizes)}.")
    common: dict[str, Any] = {"movie": movie, "nuclear": marker, "reporter": signal}
    if given:
        if signal is not None and marker is None:
            message = "The labels were taken as nuclei. If they outline whole cells, give --nuclear too."
            checks.append(Check("Labels", "warn", message))
        size = None if signal is None or marker is None else nuclear_size(movie, marker)
        shown = next(own for own in (shown, marker, signal, 0) if own is not None)
        return Well(**common, channel=shown, given=given, nuclear_diameter=size, keep_ids=keep_ids, checks=checks)
    if marker is not None and (shown == marker or (shown is None and (signal is not None or len(movie.channels) == 1))):
        return Well(**common, channel=marker, nuclear_diameter=diameter or nuclear_size(movie, marker))
    segmenter = Segmenter.prepare(movie, channel=channel, nuclear=nuclear, diameter=diameter, model=model)
    return Well(
        **common,
        channel=segmenter.channel,
        segmenter=segmenter,
        nuclear_diameter=segmenter.nuclear_diameter,
        checks=segmenter.checks,
    )


def _holds_labels(movie: Movie) -> bool:
    planes = [plane for (plane,) in movie.frames([0], movie.spread(_PROBES)) if plane.min() != plane.max()]
    return bool(planes) and all(map(looks_like_labels, planes))
