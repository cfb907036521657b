"""`movie segment`: the outline of each cell."""

import os
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from macstate._version import __version__
from macstate.core.chunks import Progress
from macstate.core.errors import choose, listing
from macstate.core.output import Writer
from macstate.core.result import Check, Page, Report, Result, Section
from macstate.core.running import command
from macstate.core.workers import Scheduler, started
from macstate.movie.batches import Measured, checkpoint_folder, first_of_each, nothing_left, prepared, worked_through
from macstate.movie.images import Movie, open_movies
from macstate.movie.segmentation import Segmenter, masks
from macstate.movie.segmentation import model as models
from macstate.movie.segmentation.cells import homes
from macstate.report import figures, images
from macstate.report.page import render

LEAST_CONFIDENCE = 0.65
_MOST_VIEWS = 8


@dataclass(frozen=True)
class _Job:
    movie: Movie
    segmenter: Segmenter


@dataclass(frozen=True)
class _Outlined(_Job):
    frames: list[Measured]

    @cached_property
    def cells(self) -> pd.DataFrame:
        parts = [frame["cells"] for frame in self.frames]
        counts = [len(part["area"]) for part in parts]
        keys = {
            "movie": self.movie.name,
            "frame": np.repeat(range(len(counts)), counts),
            "label": np.concatenate([np.arange(count) + 1 for count in counts]),
        }
        table = pd.DataFrame(keys | {name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
        return table.assign(area_um2=table["area"] * self.movie.pixel_um**2) if self.movie.pixel_um else table

    @cached_property
    def counts(self) -> pd.DataFrame:
        areas = [frame["cells"]["area"] for frame in self.frames]
        return pd.DataFrame(
            {
                "movie": self.movie.name,
                "frame": range(len(areas)),
                "cells": list(map(len, areas)),
                "covered": [area.sum() / np.prod(self.movie.shape) for area in areas],
                "confidence": [frame["confidence"] for frame in self.frames],
            }
        )

    def write(self, kind: str, path: Path) -> None:
        masks.write((masks.unpacked(frame[kind], self.movie) for frame in self.frames), self.movie, path)


@dataclass(kw_only=True, repr=False)
class Segmentation(Result):
    """A `Result` that also gives its label images."""

    outlined: dict[str, _Outlined] = field(default_factory=dict)

    def labels(self, frame: int = 0, movie: str | None = None) -> np.ndarray:
        """One frame's labels: 0 for background, and each cell's number in `result["cells"]`."""
        own = self.outlined[next(iter(self.outlined)) if movie is None else choose(movie, self.outlined, "movie")]
        return masks.unpacked(own.frames[frame]["labels"], own.movie).copy()


@command
def segment(
    image: Any,
    *,
    channel: str | int | None = None,
    nuclear: str | int | None = None,
    diameter: float | None = None,
    model: Any = None,
    axes: str | None = None,
    pixel_um: float | None = None,
    workers: int | None = None,
    scheduler: Scheduler = None,
    checkpoints: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> Segmentation:
    """Outline the cells in a label-free image, or in every frame of a movie.

    Parameters
    ----------
    image
        A TIFF, ND2, CZI, PNG, JPEG or video file, a folder of them, or an array.
    channel, nuclear
        The label-free channel and that of a nuclear marker, by name or counted from 0. With a marker, an outline
        that narrows between two nuclei is divided.
    diameter
        Of a circle with the typical cell's area, in pixels. It is estimated if it is not given.
    model
        What `finetune` returned or wrote.
    axes, pixel_um
        The order of the axes, such as ``"TCYX"``, and a pixel's width, if not as the file says.

    Returns
    -------
    `result.labels()` is the label image, and `result["cells"]` has each cell's place, size and shape.
    """
    movies = open_movies(image, axes=axes, pixel_um=pixel_um, stills="T" not in (axes or "").upper())
    weights = models.load(model)
    settings: dict[str, Any] = {"channel": channel, "nuclear": nuclear, "diameter": diameter}
    jobs, failed = prepared(lambda movie: _Job(movie, Segmenter.prepare(movie, **settings, model=weights)), movies)
    folder = checkpoint_folder(checkpoints, [image] if model is None else [image, model], jobs, settings, axes)
    done = []
    with started(workers, scheduler) as executor:
        for job, frames in worked_through(_outline, jobs, failed, executor, folder, progress):
            if len((own := _Outlined(job.movie, job.segmenter, frames)).cells):
                done.append(own)
            else:
                failed[job.movie.name] = (
                    f"No cells of about {job.segmenter.diameter:.0f} pixels were found in {job.movie.name}. Check that "
                    "the channel is the label-free one, and try another --diameter."
                )
    if not done:
        raise nothing_left(failed)
    return _result(done, failed, movies)


def _outline(job: _Job, span: range) -> list[Measured]:
    frames = []
    for planes in job.movie.frames(job.segmenter.channels, span):
        found = job.segmenter(*planes)
        frame: Measured = {"labels": masks.packed(found.cells), "cells": found.measures()}
        if found.nuclei is not None:
            held = np.bincount(homes(found.cells, found.nuclei), minlength=found.cells.max() + 1)
            frame["nuclei"], frame["cells"]["nuclei"] = masks.packed(found.nuclei), held[1:]
        frames.append(frame | {"confidence": found.confidence})
    return frames


def _result(done: list[_Outlined], failed: dict[str, str], movies: list[Movie]) -> Segmentation:
    cells = pd.concat([own.cells for own in done], ignore_index=True)
    frames = pd.concat([own.counts for own in done], ignore_index=True)
    where = f" in {len(frames):,} images ({len(cells) / len(frames):,.0f} in each)" if len(frames) > 1 else ""
    decisions = {own.movie.name: own.movie.decisions | own.segmenter.decisions for own in done}
    typical = _diameter(cells)
    return Segmentation(
        command="movie segment",
        answer=f"Outlined {len(cells):,} cell{'s' * (len(cells) > 1)}{where}, typically {typical:.0f} pixels across.",
        tables={"cells": cells, "frames": frames},
        inputs=list(dict.fromkeys(str(movie.path or "an array") for movie in movies)),
        decisions=decisions if len(movies) > 1 else decisions[movies[0].name],
        checks=first_of_each([check for own in done for check in _checks(own)], failed),
        headline={"cells": len(cells), "frames": len(frames), "diameter": round(typical, 1)},
        files=_files(done, several=len(movies) > 1),
        page=partial(_page, done),
        outlined={own.movie.name: own for own in done},
    )


def _diameter(cells: pd.DataFrame) -> float:
    return float(2 * np.sqrt(cells["area"].median() / np.pi))


def _checks(own: _Outlined) -> list[Check]:
    found, expected = _diameter(own.cells), own.segmenter.diameter
    empty = own.counts["frame"][own.counts["cells"] == 0]
    concerns = {
        "Empty frames": len(empty) and f"no cells in frame {listing(empty)} (counting from 0).",
        "Diameter": not 0.65 < found / expected < 1.5
        and f"outlines are {found:.0f} pixels across, and {expected:.0f} were expected. Check --diameter.",
        "Confidence": own.counts["confidence"].mean() < LEAST_CONFIDENCE
        and "the model is unsure of these cells. Look at the outlines, and if they are poor try --diameter, or teach "
        "it with `macstate movie finetune`.",
    }
    warnings = [Check(topic, "warn", f"{own.movie.name}: {text}") for topic, text in concerns.items() if text]
    return [*own.movie.checks, *own.segmenter.checks, *warnings]


def _files(done: list[_Outlined], several: bool) -> dict[str, Writer]:
    return {
        f"{stem}_{kind}.tif" if several else f"{kind}.tif": partial(own.write, kind)
        for own, stem in zip(done, masks.file_stems(own.movie for own in done), strict=True)
        for kind in ("labels", "nuclei")
        if kind in own.frames[0]
    }


def _views(done: list[_Outlined], kind: str, most: int) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    views = {}
    for own in done[:most]:
        movie, channel = own.movie, own.segmenter.channel if kind == "labels" else own.segmenter.nuclear
        shown = movie.spread(min(most // len(done), 3) or 1)
        for at, planes in zip(shown, movie.frames([channel or 0], shown), strict=True):
            views[f"{movie.name}, frame {at}"] = planes[0], masks.unpacked(own.frames[at][kind], movie)
    return views


def _page(done: list[_Outlined], result: Result) -> Page:
    marked, cells = done[0].segmenter.nuclear is not None, result["cells"]
    advice = "Check these by eye: each line should go round one whole cell. Drag to zoom, and double-click to go back."
    sections = [Section("Outlines", advice, [images.outlines("outlines", _views(done, "labels", _MOST_VIEWS))])]
    if marked:
        text = f"{np.mean(cells['nuclei'] == 1):.0%} of the outlines hold exactly one nucleus."
        sections.append(Section("Nuclei", text, [images.outlines("nuclei", _views(done, "nuclei", _MOST_VIEWS // 2))]))
    whole = list(cells[~cells["border"]].groupby("movie", sort=False))[:24]
    titles = {"area": "Area (pixels)", "eccentricity": "Eccentricity", "solidity": "Solidity"}
    views = {
        title: {str(name): (own[column].to_numpy(float), np.array([own[column].median()])) for name, own in whole}
        for column, title in titles.items()
    }
    text = "Cells that the edge of the image does not cut. The point is their median."
    sections.append(Section("Sizes and shapes", text, [figures.distributions("shapes", views)]))
    table = result["frames"].groupby("movie", sort=False)[["cells", "covered", "confidence"]].mean()
    table["diameter used"] = [own.segmenter.diameter for own in done]
    table = table.round({"cells": 0}).astype({"cells": int})
    sections.append(Section("Counts", "Means over frames. Covered is the share of the field inside outlines.", [table]))
    methods = (
        f"Cells were outlined with macstate {__version__}, by a U-Net that predicts cell area, contacts, centres and "
        f"the direction to each centre (trained on: {done[0].segmenter.decisions['model']})."
        + " Outlines that narrowed between two nuclei were divided."
        * marked
    )
    return render(result, Report("Cell outlines", sections, methods, models.CITATIONS))
