"""`movie track`: from a plate of movies to tracks, shapes and reporter traces."""

import os
import shutil
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from macstate.core.chunks import Progress
from macstate.core.design import Sheet
from macstate.core.errors import InputError, choose
from macstate.core.result import Page, Result
from macstate.core.running import command
from macstate.core.workers import Scheduler, started
from macstate.movie.batches import Measured, checkpoint_folder, nothing_left, prepared, worked_through
from macstate.movie.images import Movie, open_movies
from macstate.movie.linking.linker import MAX_GAP
from macstate.movie.segmentation import model as models
from macstate.movie.segmentation.masks import file_stems
from macstate.movie.tracking import findings, tables
from macstate.movie.tracking.follow import Followed, follow
from macstate.movie.tracking.frames import measure_frames
from macstate.movie.tracking.plate import Plate, labels_of, listed, open_all, open_plate
from macstate.movie.tracking.signal import Corrections, Signal, correct, flat_light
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
    divisions
        Whether to look for dividing cells.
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
    filters = choose(filters, FILTERS, "set of filters")
    linking = {"max_step": max_step, "max_gap": int(max_gap), "divisions": divisions}
    outlining: dict[str, Any] = {"channel": channel, "nuclear": nuclear, "reporter": reporter, "diameter": diameter}
    opener = partial(open_movies, axes=axes, pixel_um=pixel_um, frame_minutes=frame_minutes)

    plate = open_plate(listed(movies), samples, stimulus_frame, opener)
    light = None if flat_field is None else flat_light(_as_stack(flat_field)[0], reporter, dark)
    corrections = None if reporter is None else Corrections(dark, light, bleaching)
    well_of = partial(prepare, **outlining, model=models.load(model), keep_ids=keep_ids)
    wells, failed = _wells(plate, listed(labels), well_of, corrections)
    files = [*listed(movies), *listed(labels), *listed(model)]
    folder = checkpoint_folder(checkpoints, files, wells, outlining, axes, keep_ids, masks)
    with started(workers, scheduler) as executor:
        measured = worked_through(partial(measure_frames, masks), wells, failed, executor, folder, progress)
        followed, signals = _followed(measured, linking, corrections, failed)
    if not followed:
        if folder:
            shutil.rmtree(folder, ignore_errors=True)
        raise nothing_left(failed)

    found = tables.track_tables(followed, signals, failed, plate.columns)
    checks = [*findings.checks(followed, signals, failed), *plate.checks]
    decisions = findings.decisions(followed) | linking | {"keep_ids": keep_ids}
    if corrections:
        traces, doubts = trace_tables(followed, signals, plate.stimulus, plate.columns, filters, denoise)
        found, checks = found | traces, checks + doubts
        decisions |= corrections.decisions() | {"filters": filters, "denoise": denoise}
        decisions["stimulus_frame"] = plate.stimulus.fillna(0).astype(int).to_dict()
    stems = file_stems(own.well.movie for own in followed)
    return Result(
        command="movie track",
        answer=findings.answer(followed, found),
        tables=found,
        inputs=[str(source) if isinstance(source, str | os.PathLike) else "an array" for source in listed(movies)],
        decisions=decisions,
        checks=checks,
        headline=findings.headline(found),
        files={f"{stem}_masks.tif": own.write_masks for stem, own in zip(stems, followed, strict=True) if masks},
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


def _wells(
    plate: Plate, labels: list[Any], well_of: Callable[[Movie, Movie | None], Well], corrections: Corrections | None
) -> tuple[list[Well], dict[str, str]]:
    """The wells that can be worked on, and why each other input cannot."""
    stacks, unread = open_all(labels, _as_stack)
    if unread and not stacks:
        raise nothing_left(unread)
    # Segmenters save their labels beside the movies, where they must not be tracked a second time.
    saved = {stack.path for stack in stacks if stack.path}
    movies = [movie for movie in plate.movies if movie.path not in saved] or plate.movies
    clocked = any(movie.frame_minutes for movie in movies)

    def well(movie: Movie) -> Well:
        if corrections:
            _refuse_unmeasurable(movie, plate, clocked, corrections.light)
        return well_of(movie, labels_of(movie, movies, stacks) if stacks else None)

    wells, failed = prepared(well, movies)
    return wells, plate.failed | unread | failed


def _refuse_unmeasurable(movie: Movie, plate: Plate, clocked: bool, light: np.ndarray | None) -> None:
    frame = plate.stimulus[movie.name]
    if np.isnan(frame) and plate.stimulus.notna().any():
        raise InputError(f"The sheet has no stimulus frame for {movie.name}. Add it, or give --stimulus-frame.")
    if frame > max(movie.n_frames - 2, 0):
        raise InputError(f"{movie.name} has {movie.n_frames} frames, so none follows a stimulus at frame {frame:g}.")
    if clocked and not movie.frame_minutes and movie.n_frames > 1:
        raise InputError(f"{movie.name} has no frame interval, unlike the other movies. Give --frame-minutes.")
    if light is not None and light.shape != movie.shape:
        raise InputError(f"The flat field has {light.shape} pixels, and {movie.name} has {movie.shape}.")


def _followed(
    measured: Iterable[tuple[Well, list[Measured]]],
    linking: dict[str, Any],
    corrections: Corrections | None,
    failed: dict[str, str],
) -> tuple[list[Followed], dict[str, Signal]]:
    """Each well's tracks and its corrected reporter. One that gives none is added to `failed`."""
    followed, signals = [], {}
    for well, frames in measured:
        try:
            tracks = follow(well, frames, **linking)
            if corrections:
                signals[well.movie.name] = correct(tracks, frames, corrections)
            followed.append(tracks)
        except InputError as error:
            failed[well.movie.name] = str(error)
    return followed, signals


def _page(followed: list[Followed], result: Result) -> Page:
    from macstate.movie.tracking.sections import report
    from macstate.report.page import render

    return render(result, report(result, followed))
