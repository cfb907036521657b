"""`movie motility`: shape, motility and their link to state."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from macstate.core.chunks import Progress
from macstate.core.design import Conditions, Sheet, names_in
from macstate.core.errors import InputError, choose, listing
from macstate.core.result import TEMPLATE, Page, Result
from macstate.core.running import command
from macstate.movie.motion import checks, measure, verdict
from macstate.movie.motion.findings import Findings
from macstate.movie.tracks.drift import MODES
from macstate.movie.tracks.headings import CHOOSABLE
from macstate.movie.tracks.load import read_shapes, read_tracks
from macstate.stats.groups import Comparison


@command
def motility(
    tracks: Any,
    *,
    samples: Sheet | None = None,
    group: str | None = None,
    control: str | None = None,
    reference: str | None = None,
    within: str | None = None,
    replicate: str | None = None,
    pair: str | None = None,
    subset: Conditions | None = None,
    pixel_um: float | None = None,
    frame_minutes: float | None = None,
    columns: str | Mapping[str, str] | None = None,
    shapes: Sheet | None = None,
    min_frames: int = 11,
    step_minutes: float | None = None,
    drift: str = "auto",
    shape_classes: int = 4,
    classifier: str = "lda",
    features: str | Sequence[str] | None = None,
    permutations: int = 199,
    seed: int = 0,
    progress: Progress | None = None,
) -> Result:
    """Measure how tracked cells move and what shape they have, and compare groups with movies as the unit.

    Parameters
    ----------
    tracks
        The result or folder of `movie.track`, a data frame, another tracker's export (TrackMate, CellProfiler, Imaris,
        Manual Tracking, Cell Tracking Challenge, Baxter tables), a folder of them, or a list.
    samples, group, control, reference, within, replicate, pair, subset
        The sheet, keyed by movie or file, and the design. Each movie is a replicate unless `replicate` or `pair`
        joins several.
    pixel_um, frame_minutes
        The calibration, if the tracks have none or a wrong one. Columns of these names in the sheet give each movie
        its own. Nothing is assumed.
    columns
        Headings that are not recognised, by role: ``"cell=spot,frame=T,movie=well+site"``.
    shapes
        A table of one eccentricity, solidity and compactness for each movie and cell, if the tracks have none.
    min_frames
        The fewest points that a track needs, and the length of the windows for persistence and spread.
    step_minutes
        The time between the points that are used. By default, the shortest that suits every movie.
    drift
        How much of the movement that a movie's cells share to take out: ``"auto"`` for what is shown to be the
        stage's, ``"none"``, or ``"all"``, chemotaxis included.
    classifier, features, permutations
        ``"lda"``, ``"qda"`` or the paper's SMOTE and ``"svm"``; its columns of `cells.csv`; the shuffles of its null.

    Returns
    -------
    `result["cells"]` has a row for each track, in µm and minutes. With a group, `result["groups"]` has the tests, and
    `result["classifier"]` says whether cells of unseen movies tell their group.
    """
    classifier, drift = choose(classifier, verdict.MOST_CELLS, "classifier"), choose(drift, MODES, "--drift")
    bad_step = step_minutes is not None and not 0 < step_minutes < np.inf
    if min_frames < 3 or shape_classes < 2 or permutations < 1 or bad_step:
        raise InputError("--min-frames must be 3 or more, --shape-classes 2 or more, and the others above 0.")
    roles = {"group": group, "control": control, "reference": reference, "within": within, "pair": pair}
    read = read_tracks(
        tracks,
        samples=samples,
        subset=subset,
        columns=_headings(columns),
        pixel_um=pixel_um,
        frame_minutes=frame_minutes,
        drift=drift,
        replicate=replicate or (None if pair else "movie"),
        **roles,
    )
    clock = measure.Clock.of(read, step_minutes, min_frames)
    given = None if shapes is None else read_shapes(shapes, read.cells)
    found = Findings.of(read, clock, min_frames, given, shape_classes, seed)
    tables = found.tables(given, permutations, seed)
    cells, movies, design = tables["cells"], tables["movies"], read.design
    said = [*checks.of_input(movies, clock, min_frames), *read.checks, *checks.of_drift(movies, cells, drift)]
    decisions: dict[str, Any] = {"step_minutes": clock.step, "min_frames": min_frames, "drift": drift}

    if design.group:
        used = [choose(name, found.values, "feature") for name in names_in(features or found.values.columns)]
        labels = design.labels(design.group)
        found.comparison = found.compare()
        found.verdict = verdict.judge(
            classifier,
            found.values[used],
            verdict.cells_of(labels, found.replicate, design.strata(), read.movie),
            labels.categories,
            movies,
            permutations=permutations,
            seed=seed,
            progress=progress,
        )
        said += [*found.comparison.checks, *checks.of_recording(labels, movies.iloc[read.movie]), *found.verdict.checks]
        tables |= {"groups": found.comparison.table, **found.verdict.tables()}
        decisions |= {"classifier": classifier, "features": found.verdict.features, "permutations": permutations}
    elif samples is None and len(movies) > 1:
        tables[TEMPLATE] = movies[[]].assign(condition="", replicate="")

    counts = {"movies": len(movies), "tracks": len(cells), "cells": int(clock.usable.sum())}
    return Result(
        command="movie motility",
        answer=" ".join(filter(None, [_speed(cells), _differences(found.comparison), found.verdict.sentence])),
        tables=tables,
        inputs=list(movies["source"].unique()),
        decisions=decisions | design.roles() | {"seed": seed},
        checks=said,
        headline=counts | found.verdict.headline(),
        page=lambda result: _page(result, found),
    )


def _page(result: Result, found: Findings) -> Page:
    from macstate.movie.motion.sections import report
    from macstate.report.page import render

    return render(result, report(result, found))


def _headings(columns: str | Mapping[str, str] | None) -> dict[str, str]:
    pairs = (
        [part.partition("=")[::2] for part in names_in(columns)]
        if isinstance(columns, str)
        else (columns or {}).items()
    )
    if not all(name.strip() for _, name in pairs):
        raise InputError(f"--columns takes ROLE=HEADING, such as cell=spot,frame=T; not {columns!r}.")
    return {choose(role, CHOOSABLE, "role for a column"): name.strip() for role, name in pairs}


def _speed(cells: pd.DataFrame) -> str:
    used = cells.dropna(subset="speed")
    if used.empty:
        raise InputError("No track has two points one step apart. Give a longer step, with --step-minutes.")
    movies = used["movie"].nunique()
    return (
        f"{len(used):,} cell{'s' * (len(used) > 1)} in {movies:,} movie{'s' * (movies > 1)}: median speed "
        f"{used['speed'].median():.3g} µm/min."
    )


def _differences(comparison: Comparison | None) -> str:
    if comparison is None or comparison.table["p"].isna().all():
        return ""
    table = comparison.table.sort_values("p", kind="stable")
    if not len(names := table.index[table["p_adjusted"] < 0.05].unique()):
        return "No feature is shown to differ between the groups."
    return f"The groups differ in {listing(names, 4)} (adjusted p < 0.05)."
