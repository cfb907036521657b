"""`movie track`: from a plate of movies to tracks, shapes and reporter traces."""

import os
import re
import shutil
from collections.abc import Iterator
from copy import deepcopy
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from macstate.core.checkpoints import job_folder
from macstate.core.chunks import Progress, map_chunks
from macstate.core.design import Sheet
from macstate.core.errors import InputError, choose, listing
from macstate.core.result import Result
from macstate.core.running import command
from macstate.core.tables import distinct
from macstate.core.workers import Scheduler, started
from macstate.movie.images import Movie, open_movies
from macstate.movie.linking.linker import MAX_GAP
from macstate.movie.tracking import findings, tables
from macstate.movie.tracking.follow import Followed, follow
from macstate.movie.tracking.frames import Measured, measure_frames, spans
from macstate.movie.tracking.plate import Plate, labels_of, listed, open_all, open_plate
from macstate.movie.tracking.signal import Signal, correct, flat_light
from macstate.movie.tracking.traces import FILTERS, trace_tables
from macstate.movie.tracking.well import Channel, Well, prepare

MOST_GAP = 20


@command
def track(
    movies: Any,
    *,
    samples: Sheet | None = None,
    channel: Channel = None,
    nuclear: Channel = None,
    reporter: Channel = None,
    labels: Any = None,
    keep_ids: bool = False,
    axes: str | None = None,
    pixel_um: float | None = None,
    frame_minutes: float | None = None,
    diameter: float | None = None,
    model: Any = None,
    max_step: float | None = None,
    max_gap: int = MAX_GAP,
    divisions: bool = True,
    drift: bool = True,
    masks: bool = False,
    stimulus_frame: int | None = None,
    dark: float | None = None,
    flat_field: Any = None,
    bleaching: bool = True,
    denoise: bool = True,
    filters: str = "tracking",
    workers: int | None = None,
    scheduler: Scheduler = None,
    checkpoints: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> Result:
    """Follow each cell through time-lapse movies, and measure its shape and its nuclear reporter.

    Parameters
    ----------
    movies
        A file, a folder or an array, or a list of them. One that fails is reported and stops no other. A stack
        of labels is recognised as such.
    samples
        A sheet with a row for each movie, file or well. Its columns are added to the tables, and those named
        `stimulus_frame`, `pixel_um` and `frame_minutes` set these for each movie.
    channel, nuclear, reporter
        The channels, by name or counted from 0, that show the cells, a nuclear marker and the NF-κB reporter. With a
        reporter the nuclei are tracked, unless `channel` is given too.
    labels, keep_ids
        Label images from another segmenter, each named after its movie. With `keep_ids` their numbers are the
        tracks, as in masks that were written here and then corrected.
    axes, pixel_um, frame_minutes
        In place of what the files say.
    diameter, model
        The size in pixels of what is tracked, if not as estimated; and a model from `finetune`.
    max_step, max_gap
        The longest step in pixels, if not as learnt from the movie; and in how many frames in a row a cell may be
        missed. Blank frames are bridged however many they are.
    divisions, drift
        Whether to look for them.
    masks
        Also write each movie's outlines as a label stack, numbered by track.
    stimulus_frame
        The frame, from 0, at which the stimulus came. It and the frames before it give the baseline.
    dark, flat_field, bleaching
        The camera's reading without light, and an image of an even fluorescent layer. Without them the uneven light
        is estimated from the movie, as bleaching is.
    denoise
        Whether to smooth the traces as far as the pixel noise calls for. `tracks` keeps the values as measured.
    filters
        Which tracks give no trace. "tracking": those with gaps or a division, and debris. "published": all that
        Singh et al. drop. "none": only those without a baseline.

    Returns
    -------
    `result["tracks"]` has a row for each cell in each frame, `result["movies"]` one for each movie, and
    `result["outlines"]` a sample of outlines. With a reporter, `result["traces"]` is ready for the `nfkb` functions,
    and `result["excluded"]` says why each other track is not in it.
    """
    if reporter is not None and nuclear is None and not listed(labels):
        raise InputError("--reporter needs the nuclei: give the marker's channel with --nuclear, or give --labels.")
    if reporter is None and any(value is not None for value in (stimulus_frame, dark, flat_field)):
        raise InputError("--stimulus-frame, --dark and --flat-field apply to a reporter. Name it with --reporter.")
    _refuse_numbers(diameter, max_step, max_gap, stimulus_frame, dark)
    filters, sources = choose(filters, FILTERS, "set of filters"), listed(movies)
    plate = open_plate(
        sources, samples, partial(open_movies, axes=axes, pixel_um=pixel_um, frame_minutes=frame_minutes)
    )
    light = None if flat_field is None else flat_light(_as_stack(flat_field)[0], reporter, dark)
    settings = {"channel": channel, "nuclear": nuclear, "reporter": reporter, "diameter": diameter, "model": model}
    wells, failed = _prepared(plate, labels, settings | {"keep_ids": keep_ids}, stimulus_frame, light)

    linking: dict[str, Any] = {"max_step": max_step, "max_gap": int(max_gap), "divisions": divisions, "drift": drift}
    files = [*sources, *listed(labels), *listed(model)]
    folder = _job_folder(checkpoints, files, settings, axes, keep_ids, masks, [well.movie.name for well in wells])
    followed: list[Followed] = []
    signals: dict[str, Signal] = {}
    for well, frames in _measured(wells, masks, workers, scheduler, folder, progress):
        try:
            if isinstance(frames, str):
                raise InputError(frames)
            tracks = follow(well, frames, **linking)
            if reporter is not None:
                signals[well.movie.name] = correct(tracks, frames, light=light, dark=dark, bleaching=bleaching)
            followed.append(tracks)
        except InputError as error:
            failed[well.movie.name] = str(error)
    if not followed:
        if folder:
            shutil.rmtree(folder, ignore_errors=True)
        first, *others = failed
        raise InputError(
            failed[first] + (f" No other movie could be used either: {listing(others)}." if others else "")
        )

    stimulus = _stimulus(plate, stimulus_frame)
    found = tables.track_tables(followed, signals, failed, plate.columns)
    traces, trace_checks = (
        trace_tables(followed, signals, stimulus, plate.columns, filters, denoise) if signals else ({}, [])
    )
    found |= traces
    decisions = findings.decisions(followed) | linking | {"keep_ids": keep_ids}
    if signals:
        light_from = "flat field" if light is not None else "movie" if dark is None else "background and dark level"
        decisions |= {"light_from": light_from, "dark": dark, "bleaching": bleaching, "filters": filters}
        decisions |= {"denoise": denoise, "stimulus_frame": stimulus.fillna(0).astype(int).to_dict()}
    names = distinct(re.sub(r"[^\w.-]", "_", own.well.movie.name)[:200] for own in followed)
    return Result(
        command="movie track",
        answer=findings.answer(followed, found),
        tables=found,
        inputs=[str(source) if isinstance(source, str | os.PathLike) else "an array" for source in sources],
        decisions=decisions,
        checks=[*findings.checks(followed, signals, failed), *plate.checks, *trace_checks],
        headline=findings.headline(found),
        files={f"{name}_masks.tif": own.write_masks for name, own in zip(names, followed, strict=True) if masks},
        page=partial(_page, followed),
    )


def _refuse_numbers(
    diameter: float | None, max_step: float | None, max_gap: int, stimulus_frame: int | None, dark: float | None
) -> None:
    for option, length in (("--diameter", diameter), ("--max-step", max_step)):
        if length is not None and not 0 < length < np.inf:
            raise InputError(f"{option} must be above 0, and is {length}.")
    if max_gap not in range(MOST_GAP + 1):
        raise InputError(f"--max-gap must be a whole number from 0 to {MOST_GAP}, and is {max_gap}.")
    if stimulus_frame is not None and (stimulus_frame < 0 or stimulus_frame % 1):
        raise InputError(f"--stimulus-frame counts frames from 0, and cannot be {stimulus_frame}.")
    if dark is not None and not np.isfinite(dark):
        raise InputError(f"--dark must be a number, and is {dark}.")


def _as_stack(source: Any) -> list[Movie]:
    """Labels and flat fields have planes and nothing else, whatever their files call them."""
    try:
        return open_movies(source, axes="TYX")
    except InputError:
        return open_movies(source)


def _stimulus(plate: Plate, option: int | None) -> pd.Series:
    """Where the sheet is silent, the option holds, or else the frame on which the other movies agree."""
    stated = plate.stimulus.dropna().unique()
    return plate.stimulus.fillna(option if option is not None else stated[0] if len(stated) == 1 else np.nan)


def _prepared(
    plate: Plate, labels: Any, settings: dict[str, Any], stimulus_frame: int | None, light: np.ndarray | None
) -> tuple[list[Well], dict[str, str]]:
    """The wells that can be worked on, and why each other one cannot."""
    stacks, unread = open_all(listed(labels), _as_stack)
    if unread and not stacks:
        raise InputError(next(iter(unread.values())))
    # Segmenters save their labels beside the movies, where they must not be tracked a second time.
    saved = {stack.path for stack in stacks if stack.path}
    movies = [movie for movie in plate.movies if movie.path not in saved] or plate.movies
    stimulus, clocked = _stimulus(plate, stimulus_frame), any(movie.frame_minutes for movie in movies)

    def attempt(movie: Movie) -> Well | str:
        try:
            if settings["reporter"] is not None:
                _refuse_unmeasurable(movie, stimulus, clocked, light)
            return prepare(movie, labels_of(movie, movies, stacks) if stacks else None, **settings)
        except InputError as error:
            return str(error)

    tried = dict(zip((movie.name for movie in movies), map_chunks(attempt, movies), strict=True))
    failed = plate.failed | unread | {name: well for name, well in tried.items() if isinstance(well, str)}
    return [well for well in tried.values() if isinstance(well, Well)], failed


def _refuse_unmeasurable(movie: Movie, stimulus: pd.Series, clocked: bool, light: np.ndarray | None) -> None:
    frame = stimulus[movie.name]
    if np.isnan(frame) and stimulus.notna().any():
        raise InputError(f"The sheet has no stimulus frame for {movie.name}. Add it, or give --stimulus-frame.")
    if frame > max(movie.n_frames - 2, 0):
        raise InputError(f"{movie.name} has {movie.n_frames} frames, so none follows a stimulus at frame {frame:g}.")
    if clocked and not movie.frame_minutes and movie.n_frames > 1:
        raise InputError(f"{movie.name} has no frame interval, unlike the other movies. Give --frame-minutes.")
    if light is not None and light.shape != movie.shape:
        raise InputError(f"The flat field has {light.shape} pixels, and {movie.name} has {movie.shape}.")


def _job_folder(root: str | os.PathLike[str] | None, sources: list[Any], *settings: object) -> Path | None:
    """None where an input is an object whose content cannot be told from its name."""
    if not all(isinstance(source, str | os.PathLike | np.ndarray) for source in sources):
        return None
    inputs = [source if isinstance(source, np.ndarray) else Path(source) for source in sources]
    return job_folder(root, *(own for own in inputs if not isinstance(own, Path) or own.exists()), *settings)


def _measured(
    wells: list[Well],
    masks: bool,
    workers: int | None,
    scheduler: Scheduler,
    folder: Path | None,
    progress: Progress | None,
) -> Iterator[tuple[Well, list[Measured] | str]]:
    """Each well with its frames, or with the reason why they could not be read."""
    tasks = [(at, span) for at, well in enumerate(wells) for span in spans(well.movie)]
    with started(workers, scheduler) as executor:
        work = partial(measure_frames, wells, masks)
        chunks = map_chunks(work, tasks, executor=executor, progress=progress, checkpoints=folder)
        for well in wells:
            frames: list[Measured] = []
            own = islice(chunks, len(spans(well.movie)))
            for chunk in own:
                if isinstance(chunk, str):
                    yield well, chunk
                    if well is wells[-1]:
                        return
                    list(own)
                    break
                # Left where they were made, among the images, these small arrays would pin 0.4 MB of heap a frame.
                frames += deepcopy(chunk)
            else:
                yield well, frames
        list(chunks)  # The last step of progress comes after the last chunk.


def _page(followed: list[Followed], result: Result) -> str:
    from macstate.movie.tracking.sections import report
    from macstate.report.page import render

    return render(result, report(result, followed))
