"""The movies of one run, each with its row of the sample sheet and its label images."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from macstate.core.design import Design, Sheet
from macstate.core.errors import InputError, WrongKind, listing
from macstate.core.files import entries
from macstate.core.result import Check
from macstate.core.tables import distinct
from macstate.movie.images import Movie

Opener = Callable[[Any], list[Movie]]
_WELL = re.compile(r"(?:(?<![A-Za-z\d])|(?<=[Ww]ell))([A-Pa-p])[-_ ]?(\d{1,2})(?!\d)")
_SETTINGS = {
    "stimulus_frame": r"stim(ulus|ulation)?frame",
    "pixel_um": r"pixel(size)?[uµμ]m",
    "frame_minutes": r"frame(interval)?min(ute)?s?",
}


@dataclass(frozen=True)
class Plate:
    movies: list[Movie]
    failed: dict[str, str]
    """Why each of the other inputs could not be opened."""
    columns: pd.DataFrame
    """The sheet's, by movie."""
    stimulus: pd.Series
    """Each movie's frame, or NaN."""
    checks: list[Check]


def listed(given: Any) -> list[Any]:
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]


def open_plate(sources: list[Any], samples: Sheet | None, stimulus_frame: int | None, opener: Opener) -> Plate:
    movies, failed = open_all(sources, opener)
    if not movies:
        raise InputError(next(iter(failed.values()), "Give at least one movie."))
    names = pd.Index([movie.name for movie in movies], name="movie")
    keys = pd.DataFrame(map(_spellings, movies), names).rename(columns=lambda at: f"\0{at}")
    design = Design.build(keys, samples)
    design = replace(design, columns=design.columns.drop(columns=keys.columns))
    stated = {name: _setting(design, name) for name in _SETTINGS}
    for at, movie in enumerate(movies):
        if np.isfinite(size := stated["pixel_um"][at]):
            movie = replace(movie, pixel_um=size)
        if np.isfinite(interval := stated["frame_minutes"][at]):
            movie = replace(movie, frame_minutes=interval, minutes=None)
        movies[at] = movie
    # The settings are spent here, and a column that names the movies would only repeat ours.
    spent = [name for name in design.columns if _role(name) or str(name).casefold() == "movie"]
    columns = pd.DataFrame({name: design.labels(name) for name in design.columns.drop(columns=spent)}, names)
    stimulus = _stimulus(pd.Series(stated["stimulus_frame"], names), stimulus_frame)
    return Plate(movies, failed, columns, stimulus, design.checks)


def _stimulus(sheet: pd.Series, option: int | None) -> pd.Series:
    """Where the sheet is silent, the option holds, or else the frame on which the other movies agree."""
    stated = sheet.dropna().unique()
    return sheet.fillna(option if option is not None else stated[0] if len(stated) == 1 else np.nan)


def open_all(sources: list[Any], opener: Opener) -> tuple[list[Movie], dict[str, str]]:
    """Each movie once, under a name of its own; and the inputs that could not be opened."""
    found: dict[object, Movie] = {}
    failed: dict[str, str] = {}
    for at, source in enumerate(sources):
        for origin, movie in _opened(source, opener):
            if isinstance(movie, InputError):
                failed[str(origin) if isinstance(origin, str | os.PathLike) else f"array {at + 1}"] = str(movie)
            else:
                found.setdefault((movie.path.resolve(), movie.name) if movie.path else (at, movie.name), movie)
    shared = Counter(movie.name for movie in found.values())
    names = distinct(
        f"{movie.path.parent.name}_{movie.name}" if movie.path and shared[movie.name] > 1 else movie.name
        for movie in found.values()
    )
    return [replace(movie, name=name) for movie, name in zip(found.values(), names, strict=True)], failed


def _opened(source: Any, opener: Opener) -> Iterator[tuple[Any, Movie | InputError]]:
    """A folder that fails as a whole may be a plate with one bad well, so its entries are then tried singly."""
    try:
        yield from [(source, movie) for movie in opener(source)]
    except InputError as error:
        folder = isinstance(source, str | os.PathLike) and os.path.isdir(source) and os.access(source, os.R_OK)  # noqa: PTH112
        held = entries(Path(source)) if folder else []
        parts = [
            part for entry in held if not (entry.is_dir() and entry.is_symlink()) for part in _opened(entry, opener)
        ]
        if any(isinstance(movie, Movie) and movie.n_frames > 1 for _, movie in parts):
            yield from (part for part in parts if not isinstance(part[1], WrongKind))
        else:
            yield source, error


def labels_of(movie: Movie, movies: list[Movie], labels: list[Movie]) -> Movie:
    """The label images whose name holds the movie's, as `A01_cp_masks` holds `A01`; or the only ones."""

    def holds(whole: Movie, part: Movie) -> bool:
        return bool(re.search(rf"(?i)(?<![a-z\d]){re.escape(part.name)}(?![a-z\d])", whole.name))

    longer = [other for other in movies if len(other.name) > len(movie.name)]
    own = [found for found in labels if holds(found, movie) and not any(holds(found, other) for other in longer)]
    own = labels if len(movies) == len(labels) == 1 else own
    if len(own) != 1:
        raise InputError(
            f"{movie.name} needs one stack of labels whose name holds its own, such as {movie.name}_masks.tif, and "
            f"has {len(own)}. The labels are: {listing(found.name for found in labels)}."
        )
    return own[0]


def _spellings(movie: Movie) -> list[str]:
    """A sheet may name a movie's file or its well."""
    path = movie.path or Path(movie.name)
    found = list(_WELL.finditer(movie.name))
    wells = [f"{well[1]}{int(well[2]):0{digits}}" for well in found[:1] + found[-1:] for digits in (2, 1)]
    return [path.name, path.stem, str(path), f"{path.parent.name}/{path.name}", *(wells or [movie.name] * 4)]


def _role(column: str) -> str | None:
    letters = re.sub(r"[\W_]", "", column).lower()
    return next((name for name, pattern in _SETTINGS.items() if re.fullmatch(pattern, letters)), None)


def _setting(design: Design, role: str) -> np.ndarray:
    columns = [name for name in design.columns if _role(name) == role]
    values = design.numbers(columns[0]) if columns else np.full(len(design.columns), np.nan)
    known, frames = values[~np.isnan(values)], role == "stimulus_frame"
    if len(wrong := known[np.isinf(known) | ((known < 0) | (known != known.round()) if frames else known <= 0)]):
        needed = "frames, counted from 0" if frames else "numbers above 0"
        raise InputError(f"The sheet's column {columns[0]!r} must hold {needed}, and has {wrong[0]:g}.")
    return values
