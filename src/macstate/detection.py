"""`detect`: what some files hold, as the commands would read them, before anything is run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from macstate.core.design import Design, Sheet
from macstate.core.errors import InputError, WrongKind, choose
from macstate.core.result import Check
from macstate.expression.refusals import BadExpression

_MOST_LEVELS = 200
_Reading = tuple[list[Check], Design]


@dataclass(frozen=True)
class Detection:
    kind: str
    """expression, traces, tracks or movie; or "" if the files are none of these."""
    facts: list[str] = field(default_factory=list)
    columns: dict[str, list[str]] = field(default_factory=dict)
    """The columns that describe the samples or cells, each with its levels unless it has hundreds."""
    corrections: list[str] = field(default_factory=list)
    """The options that change how this kind of data is read."""
    problem: str = ""
    """Why it cannot be read as it is."""


def detect(data: Any, *, kind: str | None = None, samples: Sheet | None = None, **corrections: Any) -> Detection:
    """Say what kind of data some files hold, and how they would be read.

    Parameters
    ----------
    data
        A path, or a list of them.
    kind
        expression, traces, tracks or movie, if it is known.
    samples
        A sample sheet.
    corrections
        Reading options of that kind's commands, such as `species` or `frame_minutes`. Others are ignored.
    """
    paths = [Path(path) for path in (data if isinstance(data, list | tuple) else [data])]
    refusals: dict[str, InputError] = {}
    for name in [choose(kind, _READERS, "kind of data")] if kind else _READERS:
        read, options = _READERS[name]
        try:
            checks, design = read(paths, samples, **{key: corrections[key] for key in options if key in corrections})
        except InputError as refusal:
            is_image = name == "movie" and not isinstance(refusal, WrongKind)
            if kind or is_image or isinstance(refusal, BadExpression) or (name == "tracks" and _holds_tracks(paths)):
                return Detection(name, corrections=options, problem=str(refusal))
            refusals[name] = refusal
            continue
        shown = [check for at, check in enumerate(checks) if check.status != "pass" or at < 3]
        return Detection(name, list(dict.fromkeys(check.message for check in shown)), _levels(design), options)
    reasons = [f"As {name}: {refusals[name]}" for name in ("expression", "traces", "tracks")]
    reasons = reasons if len(set(map(str, refusals.values()))) > 2 else [str(refusals["expression"])]
    return Detection("", problem="\n".join(reasons))


def _levels(design: Design) -> dict[str, list[str]]:
    found = {name: design.columns[name].nunique() for name in design.columns}
    return {name: list(design.labels(name).categories) if n <= _MOST_LEVELS else [] for name, n in found.items()}


def _expression(paths: Sequence[Path], samples: Sheet | None, **options: Any) -> _Reading:
    from macstate.expression.dataset import open_dataset

    dataset = open_dataset(paths, **options)
    try:
        design = Design.build(dataset.columns(), samples)
    except InputError as refusal:  # The sheet's fault, which makes the data no other kind.
        raise BadExpression(str(refusal)) from refusal
    return [*(check for part in dataset.parts for check in part.checks()), *design.checks], design


def _traces(paths: Sequence[Path], samples: Sheet | None, **options: Any) -> _Reading:
    from macstate.nfkb.traces import read_traces

    traces = read_traces(paths, samples=samples, **options)
    return traces.checks, Design(traces.columns)


def _tracks(paths: Sequence[Path], samples: Sheet | None, **options: Any) -> _Reading:
    from macstate.movie.tracks.load import read_tracks

    tracks = read_tracks(paths, samples=samples, **options)
    message = f"{len(tracks.cells):,} tracks in {len(tracks.movies):,} movies, from {tracks.movies['format'].iloc[0]}."
    return [Check("Input", "pass", message), *tracks.checks], tracks.design


def _holds_tracks(paths: Sequence[Path]) -> bool:
    """Even if their pixel size or frame interval is still to be given."""
    try:
        return bool(_tracks(paths, None, pixel_um=1, frame_minutes=1))
    except InputError:
        return False


def _movie(paths: Sequence[Path], samples: Sheet | None, **options: Any) -> _Reading:
    from macstate.movie.images import open_movies

    movies = [movie for path in paths for movie in open_movies(path, **options)]
    facts = [
        f"{movie.name}: {movie.n_frames:,} frames of {movie.shape[1]} x {movie.shape[0]} pixels; channels "
        f"{movie.channel_list()}; {_known(movie.pixel_um)} µm a pixel, {_known(movie.frame_minutes)} min a frame."
        for movie in movies
    ]
    checks = [*(Check("Input", "pass", fact) for fact in facts), *(check for movie in movies for check in movie.checks)]
    return checks, Design.build(pd.DataFrame(index=[movie.name for movie in movies]), samples)


def _known(value: float | None) -> str:
    return "unknown" if value is None else f"{value:.4g}"


# Tracks come before traces, which take any table of numbers, and before movies, since their folders may hold images.
_READERS: dict[str, tuple[Callable[..., _Reading], list[str]]] = {
    "expression": (_expression, ["species", "scale", "layer", "assay", "platform"]),
    "tracks": (_tracks, ["pixel_um", "frame_minutes", "columns"]),
    "movie": (_movie, ["axes", "pixel_um", "frame_minutes"]),
    "traces": (_traces, ["signal", "frame_minutes", "stimulus_frame", "time_unit", "baseline", "gain"]),
}
