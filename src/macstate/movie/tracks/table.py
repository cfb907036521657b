"""Tables with a row for each cell and frame: ours, plain ones, TrackMate, CellProfiler, Imaris, Manual Tracking."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from macstate.core.errors import InputError, listing
from macstate.core.numbers import GAP
from macstate.core.result import Check
from macstate.movie.tracks import export, headings
from macstate.movie.tracks.columns import Columns, open_columns
from macstate.movie.tracks.export import SHAPES, Export

_KINDS = {
    "CellProfiler table": r"trackobjects_label",
    "TrackMate spots table": r"position_t$",
    "Imaris table": r"position x",
    "Manual Tracking table": r"slice n",
}
_FAR_STEPS = 5


def read_table(table: Path | pd.DataFrame, chosen: Mapping[str, str]) -> Export:
    needed = [{"cell", "frame", "x", "y"}, {"cell", "time", "x", "y"}, {"cell", "frame", "step_x", "step_y"}]
    columns = open_columns(table, chosen, needed)
    if not len(columns.cells[0]):
        raise InputError(f"{columns.source} has a header and no rows.")
    found, source = columns.roles, columns.source
    kind = next((k for k, mark in _KINDS.items() if any(re.match(mark, n.lower()) for n in columns.names)), "table")
    points = _identities(columns)
    movie = points["movie"].cat.codes.to_numpy() if "movie" in points else np.zeros(len(points), int)
    points = points.assign(**_clock(columns, movie, points["cell"].cat.codes.to_numpy()), **columns.shapes())
    if "parent" in found:
        points["parent"] = columns.labels(found["parent"][0].column, GAP)
    result = Export(kind, points, columns=columns.descriptive())
    if "x" in found and "y" in found:
        _positions(columns, result, movie)
        _zeros_as_gaps(points, movie)
        _corrections(columns, result)
    tracked = points["cell"].notna().to_numpy()
    if {"object", "parent_image", "parent_object"} <= found.keys():
        _follow_parents(columns, points, movie)
    elif "x" not in points:
        raise InputError(f"{source} has no positions. Export Location_Center_X and Location_Center_Y too.")
    result.keep(tracked, source, "they belong to no track", usual=True)
    result.keep(~columns.flag("merged")[result.points.index], source, "two cells shared one outline there", usual=True)
    known = points[points.columns.intersection(["movie", "frame", "x", "y", "z"])].notna().all(axis=1).to_numpy()
    if "minutes" in points:  # A whole movie may have no clock.
        timed = points["minutes"].notna()
        known = known & (timed | (timed.groupby(movie).transform("mean") < 0.5)).to_numpy()
    result.keep(known[result.points.index], source, "they lack a movie, a time or a position, and count as gaps")
    if kind.startswith(("TrackMate", "CellProfiler")):
        _stop_at_splits(result, source)
    return result


def _identities(columns: Columns) -> pd.DataFrame:
    """Where cells are numbered anew in each condition or replicate, those columns help to name the movie."""
    found, points = columns.roles, columns.identities()
    named = found.get("movie", [])
    others = [heading for heading in headings.experiments(columns.names) if heading not in named]
    if not others:
        return points
    time = columns.labels((found.get("frame") or found["time"])[0].column)

    def repeats(identities: pd.DataFrame) -> int:
        return int((identities.assign(time=time).duplicated() & identities["cell"].notna()).sum())

    left = repeats(points)
    for heading in others if left else ():
        found["movie"] = [*named, heading]
        if (fewer := repeats(tried := columns.identities())) < left:
            named, points, left = found["movie"], tried, fewer
        found["movie"] = named
    return points


def _clock(columns: Columns, movie: np.ndarray, cell: np.ndarray) -> dict[str, np.ndarray]:
    """Frames, and minutes if a column says its unit. Without frames, a movie's usual step of time is a frame."""
    found = columns.roles
    clock = {"frame": columns.role("frame")} if "frame" in found else {}
    column, unit = max(found.get("time", []), key=lambda heading: bool(heading.unit), default=(0, ""))
    if unit or not clock or ("time" in found and columns.has_colons(column)):
        times, unit = columns.times(column, unit)
        if not clock:
            table = pd.DataFrame({"movie": movie, "cell": cell, "time": times}).sort_values("time")
            steps = table.groupby(["movie", "cell"])["time"].diff().where(lambda step: step > 0)
            clock["frame"] = times / steps.groupby(table["movie"]).median().fillna(1)[movie].to_numpy()
        clock["minutes"] = times * export.minutes(unit, counts_frames=np.array_equal(times, clock["frame"], True))
    return clock


def _by_unit(columns: Columns) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The axes and the area that come without a length, and those that come with one, in µm."""
    found = columns.roles
    stated = set(map(export.plain, columns.labels(found["unit"][0].column).categories)) if "unit" in found else set()
    if len(stated) > 1:
        raise InputError(f"{columns.source} mixes the units {listing(sorted(stated))}. Export the positions alone.")
    pixels, lengths = {}, {}
    for role in ("x", "y", "z", "area"):
        for column, unit in reversed(found.get(role, [])):
            size = export.microns(re.sub(r"\^?2$", "", unit or "".join(stated)), columns.source)
            if np.isnan(size):
                pixels[role] = columns.numbers(column)
            else:
                lengths[role] = columns.numbers(column) * size ** (1 + (role == "area"))
    return pixels, lengths


def _positions(columns: Columns, result: Export, movie: np.ndarray) -> None:
    """A table may give positions twice, as ours does: in pixels, and in µm for the movies where that is known."""
    points, (pixels, lengths) = result.points, _by_unit(columns)
    result.in_pixels = {"x", "y"} <= pixels.keys()
    points["area_um2"] = lengths.get("area", np.nan)
    if result.in_pixels:
        points["x"], points["y"], points["area"] = pixels["x"], pixels["y"], pixels.get("area", np.nan)
        if {"x", "y"} <= lengths.keys():
            spread = pd.DataFrame({"px": pixels["x"], "um": lengths["x"]}).groupby(movie).transform("std")
            points["um"] = spread["um"] / spread["px"]
    elif {"x", "y"} <= lengths.keys():
        points["x"], points["y"], points["um"] = lengths["x"], lengths["y"], 1.0
        if np.isfinite(lengths.get("z", np.nan)).any():
            points["z"] = lengths["z"]
        if "area" in pixels and "area" not in lengths:
            message = f"{columns.source}: areas are left out, since no unit is given. Name the column area_um2."
            result.checks.append(Check("Units", "warn", message))
    else:
        raise InputError(f"{columns.source} gives x and y in different units. Give both in pixels or both in µm.")
    if "z" not in points and any(pd.Series(own["z"]).nunique() > 1 for own in (pixels, lengths) if "z" in own):
        message = f"{columns.source}: z is left out. To use it, give all three axes with units: x_um, y_um, z_um."
        result.checks.append(Check("Units", "warn", message))


def _zeros_as_gaps(points: pd.DataFrame, movie: np.ndarray) -> None:
    """MATLAB fills the frames that lack a cell with zeros. A track that was moved to the origin is never far off."""
    if not (zero := (points["x"] == 0) & (points["y"] == 0)).any():
        return
    rest = points.assign(track=points.groupby([movie, "cell"], observed=True).ngroup()).sort_values("frame")
    track, rest = rest["track"], rest.drop(index=points.index[zero])
    steps = np.hypot(*rest.groupby("track")[["x", "y"]].diff().to_numpy().T)
    sizes = rest.assign(step=steps, out=np.hypot(rest["x"], rest["y"])).groupby("track")
    far = sizes["out"].min() > _FAR_STEPS * sizes["step"].mean().where(lambda step: step > 0)
    points.loc[zero & track.isin(far.index[far]), ["x", "y"]] = np.nan


def _corrections(columns: Columns, result: Export) -> None:
    """What `movie track` found out and left beside its measurements."""
    points = result.points
    if result.in_pixels and {"drift_x", "drift_y"} <= columns.roles.keys():
        points["drift_x"], points["drift_y"] = columns.role("drift_x"), columns.role("drift_y")
    points.loc[columns.flag("border"), points.columns.intersection(["area", "area_um2", *SHAPES])] = np.nan


def _follow_parents(columns: Columns, points: pd.DataFrame, movie: np.ndarray) -> None:
    """CellProfiler gives daughters their mother's label, so cells are found by each object's link to its parent."""
    frame = points["frame"].to_numpy()
    spots = pd.MultiIndex.from_arrays([movie, frame, columns.role("object")])
    if spots.has_duplicates:
        raise InputError(f"{columns.source} repeats an image's objects. Name its movies: --columns movie=COLUMN.")
    before = spots.get_indexer(
        pd.MultiIndex.from_arrays([movie, *map(columns.role, ("parent_image", "parent_object"))])
    )
    linked = np.flatnonzero(before >= 0)
    cell, mother = export.unbranched(before[linked], linked, frame)
    points["cell"], points["parent"] = cell, pd.Series(mother, dtype="Int64").replace(0, pd.NA)
    if "x" not in points:  # Motility needs only the steps, so each cell starts at the origin.
        steps = pd.DataFrame({"x": columns.role("step_x"), "y": columns.role("step_y")}).iloc[np.argsort(frame)]
        points[["x", "y"]] = steps.groupby(cell[steps.index]).cumsum()


def _stop_at_splits(result: Export, source: str) -> None:
    """These tables give a whole family one id, and do not say which branch a spot is on."""
    points = result.points
    keys = [name for name in ("movie", "cell") if name in points]
    if (repeated := points.duplicated([*keys, "frame"])).any():
        families = points.assign(split=points["frame"].where(repeated)).groupby(keys, observed=True)
        split, start = families["split"].transform("min"), families["frame"].transform("min")
        if (split == start).mean() < 0.5:  # Otherwise these are several movies, which is reported later.
            reason = "their tracks have split, and the table does not say which spot continues which. The tracker's "
            reason += "XML file does" if result.kind.startswith("TrackMate") else "parent columns do"
            result.keep(~(points["frame"] >= split).to_numpy(), source, reason)
