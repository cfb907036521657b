"""`movie segment`: the outline of each cell."""

import os
import re
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from macstate._version import __version__
from macstate.core.checkpoints import fingerprint, job_folder
from macstate.core.chunks import Progress, map_chunks
from macstate.core.errors import InputError, choose, listing
from macstate.core.output import Writer
from macstate.core.result import Check, Report, Result, Section
from macstate.core.running import command
from macstate.core.workers import Scheduler, started
from macstate.movie import shape
from macstate.movie.images import Movie, open_movies
from macstate.movie.segmentation import Segmenter, masks
from macstate.movie.segmentation.cells import homes
from macstate.movie.segmentation.model import CITATIONS
from macstate.report import figures, images
from macstate.report.page import render

LEAST_CONFIDENCE = 0.65
_MOST_CHUNKS, _MOST_VIEWS = 48, 8


@dataclass(frozen=True)
class _Outlined:
    movie: Movie
    segmenter: Segmenter
    frames: list[dict[str, Any]]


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
        that holds two nuclei is divided.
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
    movies = open_movies(image, axes=axes, pixel_um=pixel_um)
    done, failed = {}, {}
    with started(workers, scheduler) as executor:
        for at, movie in enumerate(movies):
            try:
                segmenter = Segmenter.prepare(movie, channel=channel, nuclear=nuclear, diameter=diameter, model=model)
                folder = movie.path and job_folder(checkpoints, movie.path, movie.name, axes, fingerprint(segmenter))
                show = progress and partial(_overall, progress, at, len(movies))
                done[movie.name] = _outline(movie, segmenter, executor, folder, show)
            except InputError as error:
                failed[movie.name] = error
    if not done:
        raise next(iter(failed.values()))
    cells = pd.concat(map(_cells, done.values()), ignore_index=True)
    frames = pd.concat(map(_frames, done.values()), ignore_index=True)
    checks = [check for own in done.values() for check in _checks(own)]
    checks += [Check("Image", "fail", f"{name} was left out. {error}") for name, error in failed.items()]
    typical = float(2 * np.sqrt(cells["area"].median() / np.pi))
    where = f" in {len(frames):,} frames ({len(cells) / len(frames):,.0f} a frame)" if len(frames) > 1 else ""
    decisions = {name: own.movie.decisions | own.segmenter.decisions for name, own in done.items()}
    return Segmentation(
        command="movie segment",
        answer=f"Outlined {len(cells):,} cell{'s' * (len(cells) > 1)}{where}, typically {typical:.0f} pixels across.",
        tables={"cells": cells, "frames": frames},
        inputs=list(dict.fromkeys(str(movie.path or "an array") for movie in movies)),
        decisions=decisions if len(movies) > 1 else decisions[movies[0].name],
        checks=checks,
        headline={"cells": len(cells), "frames": len(frames), "diameter": round(typical, 1)},
        files=_files(list(done.values()), several=len(movies) > 1),
        page=partial(_page, list(done.values())),
        outlined=done,
    )


def _overall(progress: Progress, movie: int, movies: int, done: int, total: int) -> None:
    progress(movie * total + done, movies * total)


def _outline(
    movie: Movie, segmenter: Segmenter, executor: Executor | None, folder: Any, progress: Progress | None
) -> _Outlined:
    # Each chunk opens the file, and a video is decoded from its start, so their number is bounded.
    spans = [part.tolist() for part in np.array_split(np.arange(movie.n_frames), min(movie.n_frames, _MOST_CHUNKS))]
    work = partial(_chunk, movie, segmenter)
    chunks = map_chunks(work, spans, executor=executor, progress=progress, checkpoints=folder)
    frames = [frame for chunk in chunks for frame in chunk]
    if not any(len(frame["cells"]["area"]) for frame in frames):
        raise InputError(
            f"No cells of about {segmenter.diameter:.0f} pixels were found in {movie.name}. Check that the channel is "
            "the label-free one, and try another --diameter."
        )
    return _Outlined(movie, segmenter, frames)


def _chunk(movie: Movie, segmenter: Segmenter, span: list[int]) -> list[dict[str, Any]]:
    channels = [channel for channel in (segmenter.channel, segmenter.nuclear) if channel is not None]
    frames = []
    for planes in movie.frames(channels, span):
        found = segmenter.outlines(*planes)
        frame: dict[str, Any] = {
            "labels": masks.packed(found.cells),
            "cells": shape.measure(found.cells),
            "confidence": found.confidence,
        }
        if found.nuclei is not None:
            frame["nuclei"] = masks.packed(found.nuclei)
            frame["cells"]["nuclei"] = np.bincount(homes(found.cells, found.nuclei), minlength=found.cells.max() + 1)[
                1:
            ]
        frames.append(frame)
    return frames


def _cells(own: _Outlined) -> pd.DataFrame:
    counts = [len(frame["cells"]["area"]) for frame in own.frames]
    columns = {name: np.concatenate([frame["cells"][name] for frame in own.frames]) for name in own.frames[0]["cells"]}
    keys = {
        "movie": own.movie.name,
        "frame": np.repeat(range(len(counts)), counts),
        "label": np.concatenate([np.arange(count) + 1 for count in counts]),
    }
    table = pd.DataFrame(keys | columns)
    return table.assign(area_um2=table["area"] * own.movie.pixel_um**2) if own.movie.pixel_um else table


def _frames(own: _Outlined) -> pd.DataFrame:
    areas = [frame["cells"]["area"] for frame in own.frames]
    return pd.DataFrame(
        {
            "movie": own.movie.name,
            "frame": range(len(areas)),
            "cells": list(map(len, areas)),
            "covered": [area.sum() / np.prod(own.movie.shape) for area in areas],
            "confidence": [frame["confidence"] for frame in own.frames],
        }
    )


def _checks(own: _Outlined) -> list[Check]:
    name, frames, segmenter = own.movie.name, _frames(own), own.segmenter
    found = 2 * np.sqrt(np.median(np.concatenate([frame["cells"]["area"] for frame in own.frames])) / np.pi)
    empty = frames["frame"][frames["cells"] == 0]
    concerns = {
        "Empty frames": len(empty) and f"no cells in frame {listing(empty)} (counting from 0).",
        "Diameter": not 0.65 < found / segmenter.diameter < 1.5
        and f"outlines are {found:.0f} pixels across, and {segmenter.diameter:.0f} were expected. Check --diameter.",
        "Confidence": frames["confidence"].mean() < LEAST_CONFIDENCE
        and "the model is unsure of these cells. Look at the outlines, and if they are poor try --diameter, or teach "
        "it with `macstate movie finetune`.",
    }
    warnings = [Check(topic, "warn", f"{name}: {text}") for topic, text in concerns.items() if text]
    return [*own.movie.checks, *segmenter.checks, *warnings]


def _files(done: list[_Outlined], several: bool) -> dict[str, Writer]:
    files: dict[str, Writer] = {}
    stems = [re.sub(r"[^\w.+ -]", "_", own.movie.name).lstrip(".")[:120] for own in done]
    if len({stem.casefold() for stem in stems}) < len(stems):
        stems = [f"{stem}_{at}" for at, stem in enumerate(stems)]
    for own, stem in zip(done, stems, strict=True):
        for kind in [kind for kind in ("labels", "nuclei") if kind in own.frames[0]]:
            frames = [frame[kind] for frame in own.frames]
            files[f"{stem}_{kind}.tif" if several else f"{kind}.tif"] = partial(masks.write, frames, own.movie)
    return files


def _views(done: list[_Outlined], kind: str, most: int) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    views = {}
    for own in done[:most]:
        movie, channel = own.movie, own.segmenter.channel if kind == "labels" else own.segmenter.nuclear
        shown = np.unique(np.linspace(0, movie.n_frames - 1, np.clip(most // len(done), 1, 3)).astype(int)).tolist()
        for at, planes in zip(shown, movie.frames([channel or 0], shown), strict=True):
            views[f"{movie.name}, frame {at}"] = planes[0], masks.unpacked(own.frames[at][kind], movie)
    return views


def _page(done: list[_Outlined], result: Result) -> str:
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
        + " Outlines that held several nuclei were divided among them."
        * marked
    )
    return render(result, Report("Cell outlines", sections, methods, CITATIONS))
