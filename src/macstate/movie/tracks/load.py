"""Tracks joined to the sample sheet, and brought to µm and minutes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from macstate.core.design import Conditions, Design, Sheet
from macstate.core.errors import InputError, listing
from macstate.core.result import Check
from macstate.movie.motion.features import Paths, norm
from macstate.movie.tracks.columns import open_columns
from macstate.movie.tracks.drift import drift_of
from macstate.movie.tracks.export import SHAPES, plain
from macstate.movie.tracks.join import join
from macstate.movie.tracks.sources import read_exports

_SHEET = {
    "pixel_um": r"pixel(size)?[uμ]m|([uμ]m|microns?)(per)?(px|pixel)",
    "frame_minutes": r"frame(interval)?min(ute)?s?|min(ute)?s?(per)frame",
}


@dataclass(frozen=True)
class Tracks:
    paths: Paths
    """Without the stage's drift."""
    as_tracked: Paths
    measures: pd.DataFrame
    """For each point, its `area` in µm² and its shape, or NaN."""
    cells: pd.DataFrame
    """For each track: `movie`, `cell`, `parent` and `first_frame`."""
    movies: pd.DataFrame
    """By name: `source`, `format`, `pixel_um`, `frame_minutes`, where the last two come from, and `drift_um`."""
    design: Design
    """A row for each track."""
    outlines: np.ndarray
    """Outlines x points x 2, in µm."""
    outlined: np.ndarray
    """The track of each outline."""
    checks: list[Check]

    @property
    def movie(self) -> np.ndarray:
        """Each track's row in `movies`."""
        return self.cells["movie"].cat.codes.to_numpy(int)


def read_tracks(
    tracks: Any,
    *,
    samples: Sheet | None = None,
    subset: Conditions | None = None,
    columns: Mapping[str, str] | None = None,
    pixel_um: float | None = None,
    frame_minutes: float | None = None,
    drift: str = "auto",
    **roles: str | None,
) -> Tracks:
    """The options are those of `movie.motility`, and `roles` those of the design."""
    options = {"pixel_um": pixel_um, "frame_minutes": frame_minutes}
    if not all(value is None or 0 < value < np.inf for value in options.values()):
        raise InputError("--pixel-um and --frame-minutes must be above 0.")
    found, checks = read_exports(tracks, columns or {})
    whole = join(found)
    changing = {name for own in found.values() if own.columns is not None for name in own.columns} - {*whole.columns}
    if samples is None and (named := changing.intersection(roles.values())):
        raise InputError(f"Column {listing(named)} changes along a track. It must have one value for each cell.")
    design = Design.build(whole.columns, samples, **roles)
    checks += [*(check for export in found.values() for check in export.checks), *design.checks]
    keep = design.select(subset)
    stage = drift_of(whole, drift)[keep[whole.track]]  # All of a movie's cells show it, whichever are wanted.
    whole, design = whole.take(keep), design.take(keep)

    points, movies, movie = whole.points, whole.movies, whole.movie
    given = {name: _given(name, value, design, movie) for name, value in options.items()}
    um, minutes = _calibrate(points, whole.track, movie, movies, given, checks)
    scale = um[movie[whole.track]]
    position, stage = whole.position * scale[:, None], stage * scale[:, None]
    movies["drift_um"] = pd.Series(norm(stage)).groupby(movie[whole.track]).max().to_numpy()
    measures = points[SHAPES].assign(area=(points["area"] * scale**2).fillna(points["area_um2"]))
    outlines = whole.outlines * um[movie[whole.outlined], None, None]
    paths, as_tracked = (Paths(whole.track, minutes, own, len(movie)) for own in (position - stage, position))
    return Tracks(paths, as_tracked, measures, whole.cells, movies, design, outlines, whole.outlined, checks)


def read_shapes(table: Sheet, cells: pd.DataFrame) -> pd.DataFrame:
    """A table with one row for each cell, as shape columns in the order of `cells`."""
    columns = open_columns(
        table if isinstance(table, pd.DataFrame) else Path(table), {}, [{"cell", name} for name in SHAPES]
    )
    keys = columns.identities().astype(str)
    if "movie" not in keys and cells["movie"].nunique() > 1:
        raise InputError(f"{columns.source} needs a column `movie`, since there are several.")
    if keys.duplicated().any():
        raise InputError(f"{columns.source} must have one row for each cell. Shapes in each frame go with the tracks.")
    wanted = pd.MultiIndex.from_frame(cells[list(keys)].astype(str))
    values = pd.DataFrame(columns.shapes(), pd.MultiIndex.from_frame(keys)).reindex(wanted, columns=SHAPES)
    if values.isna().all(axis=None):
        raise InputError(f"{columns.source} names none of the tracked cells, such as {listing(wanted[:2])}.")
    return values.reset_index(drop=True)


def _given(name: str, option: float | None, design: Design, movie: np.ndarray) -> tuple[np.ndarray, str]:
    """Each movie's value from the option or else from a column of the sheet, and which of the two."""
    named = [c for c in design.columns if re.fullmatch(_SHEET[name], re.sub(r"[\W_]", "", plain(c)))]
    if option is not None or not named:
        return np.full(movie.max() + 1, option, float), "--" + name.replace("_", "-")
    values = pd.Series(design.numbers(named[-1])).groupby(movie)
    if (values.min() <= 0).any() or (values.nunique() > 1).any() or np.isinf(values.max()).any():
        raise InputError(f"Column {named[-1]!r} must hold one number above 0 for each movie.")
    return values.first().to_numpy(), f"column {named[-1]!r}"


def _calibrate(
    points: pd.DataFrame,
    track: np.ndarray,
    movie: np.ndarray,
    movies: pd.DataFrame,
    given: Mapping[str, tuple[np.ndarray, str]],
    checks: list[Check],
) -> tuple[np.ndarray, np.ndarray]:
    """µm for each movie's unit of x, and each point's minutes. Records in `movies` what was used."""
    of_point, rows = movie[track], range(len(movies))
    frame, minutes = points["frame"].to_numpy(float), points["minutes"].to_numpy(float)
    inside = np.flatnonzero(np.diff(track) == 0)
    steps = pd.Series(np.diff(minutes)[inside] / np.diff(frame)[inside]).groupby(of_point[inside])
    stalled = (steps.min().reindex(rows) <= 0).to_numpy()
    timed = (np.bincount(of_point, np.isnan(minutes)) == 0) & ~stalled
    stated = {
        "pixel_um": points["um"].groupby(of_point).first().to_numpy(float),
        "frame_minutes": np.where(timed, steps.median().reindex(rows), np.nan),
    }
    in_pixels, replaced = movies.pop("in_pixels").to_numpy(bool), {}
    for name, (values, origin) in given.items():
        replaced[name] = np.isfinite(values) & ~np.isclose(values, stated[name], rtol=1e-3, atol=0)
        if name == "pixel_um" and (unused := replaced[name] & ~in_pixels).any():
            message = f"The pixel size does not apply to {listing(movies.index[unused])}, already in µm."
            checks.append(Check("Units", "warn", message))
            replaced[name] &= in_pixels
        if (differs := replaced[name] & np.isfinite(stated[name])).any():
            message = (
                f"The {name} of {listing(movies.index[differs], 3)} ({stated[name][differs][0]:g}) yields to {origin}."
            )
            checks.append(Check("Units", "warn", message))
        movies[name] = np.where(replaced[name], values, stated[name])
        movies[f"{name}_from"] = np.where(replaced[name], origin, "the file")
    _refuse_unknown(movies, np.isin(rows, of_point[inside]), stalled)
    um = movies["pixel_um"].to_numpy().copy()
    movies.loc[~in_pixels, "pixel_um"] = np.nan
    return um, np.where(
        replaced["frame_minutes"][of_point], frame * movies["frame_minutes"].to_numpy()[of_point], minutes
    )


def _refuse_unknown(movies: pd.DataFrame, linked: np.ndarray, stalled: np.ndarray) -> None:
    no_size, no_clock = (movies[name].isna().to_numpy() & linked for name in _SHEET)
    faults = {
        "there is no pixel size: give --pixel-um (1 if positions are in µm already)": no_size,
        "there is no frame interval: give --frame-minutes": no_clock & ~stalled,
        "the times do not rise from frame to frame: give --frame-minutes": no_clock & stalled,
    }
    by_movies: dict[str, list[str]] = {}
    for fault, at in faults.items():
        if at.any():
            by_movies.setdefault(listing(movies.index[at], 3), []).append(fault)
    if said := [f"In {names}, {'; and '.join(own)}." for names, own in by_movies.items()]:
        several = " Where movies differ, give a sheet (--samples) with the columns movie, pixel_um, frame_minutes."
        raise InputError(" ".join(said) + several * (len(movies) > 1))
