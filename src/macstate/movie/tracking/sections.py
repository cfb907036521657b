"""The report of `movie track`."""

import re

import numpy as np
import pandas as pd

from macstate._version import __version__
from macstate.core.errors import InputError
from macstate.core.result import Figure, Report, Result, Section
from macstate.movie.tracking.follow import Followed
from macstate.movie.tracking.frames import shown_frames
from macstate.report import curves, plotting
from macstate.report.images import outlined

_MOST_VIEWS, _TAIL, _MOST_TAILS = 12, 30, 1500
_MOST_MOVIES_DRAWN = 48
_CITATION = "Singh et al., Cell Systems 15:563 (2024)."


def report(result: Result, followed: list[Followed]) -> Report:
    movies = result["movies"].set_index("movie").replace("", None).dropna(axis=1, how="all")
    text = (
        "Check by eye that each outline holds one cell. A track keeps its colour from frame to frame, and its line "
        f"shows up to {_TAIL} earlier frames. Point at a cell for its number, and drag to zoom."
    )
    if len(followed) > _MOST_VIEWS:
        text += f" Shown are the {_MOST_VIEWS} movies with the fewest long tracks."
    sections = [
        Section("Overlay", text, [_overlay(followed, movies["points_in_long_tracks"])]),
        Section("Movies", "Whole tracks run from the first frame to the last.", [movies]),
    ]
    if len(result.tables.get("traces", ())):
        sections.insert(1, _traces(result["traces"]))
    return Report("Tracks", sections, _methods(result, followed), [_CITATION] if "traces" in result.tables else [])


def _overlay(followed: list[Followed], soundness: pd.Series) -> Figure:
    doubtful = set(soundness.dropna().nsmallest(_MOST_VIEWS).index)
    shown = [own for own in followed if own.well.movie.name in doubtful]
    views = {}
    for own in shown:
        movie = own.well.movie
        frames = [frame for frame in shown_frames(movie)[::-1] if frame not in own.blank] or [0]
        for frame in frames[: _MOST_VIEWS // len(shown)]:
            try:
                image = next(movie.frames([own.well.channel], [frame]))[0]
            except InputError:  # The file has moved since it was tracked, and the outlines are still worth seeing.
                image = np.zeros(movie.shape)
            views[f"{movie.name}, frame {frame}"] = outlined(image, own.mask(frame), _tails(own.points, frame))
    return Figure("overlay", views)


def _tails(points: pd.DataFrame, frame: int) -> list[plotting.Spec]:
    """Each cell's recent path, moved with the stage so that it lies where it would in this frame."""
    now = points[points["frame"] == frame].head(_MOST_TAILS)
    recent = points[points["frame"].between(frame - _TAIL, frame) & points["cell"].isin(now["cell"])]
    paths = (
        recent[["x", "y"]] - recent[["drift_x", "drift_y"]].to_numpy() + now[["drift_x", "drift_y"]].mean().to_numpy()
    )
    breaks = pd.DataFrame({"cell": now["cell"]})
    lines = pd.concat([paths.round(1).assign(cell=recent["cell"]), breaks]).sort_values("cell", kind="stable")
    style = {"mode": "lines", "line": {"color": "#FF4D4D", "width": 1.2}, "hoverinfo": "skip"}
    spots = {
        "mode": "markers",
        "marker": {"color": "#FF4D4D", "size": 3},
        "hovertemplate": "cell %{text}<extra></extra>",
    }
    return [
        {"type": "scatter", "x": plotting.numbers(table["x"]), "y": plotting.numbers(table["y"]), **own}
        for table, own in ((lines, style), (now, spots | {"text": now["cell"].tolist()}))
    ]


def _traces(traces: pd.DataFrame) -> Section:
    course = traces.iloc[:, traces.columns.get_loc("unit") + 1 :]
    if not (clock := [re.fullmatch(r"t=(.*)min", name) for name in course])[0]:
        return Section("Reporter", "The traces are in traces.csv. To have them drawn, give --frame-minutes.")
    minutes, unit = np.array([float(time[1]) for time in clock if time]), traces["unit"].iloc[0]
    groups = {str(name): own.to_numpy() for name, own in course.groupby(traces["movie"], observed=True)}
    names = list(groups)[:_MOST_MOVIES_DRAWN]
    pages = [names[start : start + curves.MOST_PANELS] for start in range(0, len(names), curves.MOST_PANELS)]
    views = {f"{page[0]} to {page[-1]}": {name: groups[name] for name in page} for page in pages}
    text = (
        "The nuclear reporter above its baseline: each movie's mean with the middle half of its cells, then each cell."
    )
    if len(names) < len(groups):
        text += f" The first {len(names)} movies are drawn."
    items = [curves.mean_curves("means", views, minutes, unit), curves.trace_heatmaps("cells", views, minutes, unit)]
    return Section("Reporter", text, list(items))


def _methods(result: Result, followed: list[Followed]) -> str:
    decisions = result.decisions
    sources = {
        "cells": "Cells were outlined by a convolutional network",
        "nuclei": "Nuclei were outlined in the marker's channel",
        "labelled objects": "Objects were taken from label images",
    }
    text = f"{'. '.join(dict.fromkeys(sources[own.well.objects] for own in followed))} (macstate {__version__}). "
    if decisions["keep_ids"]:
        text += "The labels' numbers were taken as tracks."
    else:
        text += (
            "They were linked by one assignment over each movie, on position and size, "
            f"closing gaps of up to {decisions['max_gap']} frames."
        )
    if (result["movies"]["drift_px"] > 0).any():
        text += " Stage drift was told from migration by sudden shifts, marks on the dish and cells that stayed put."
    if "traces" in result.tables:
        light = {"movie": "the background and the cells' total fluorescence"}.get(decisions["light_from"])
        text += (
            " The reporter was the mean over each nucleus without its rim, less a smooth background, corrected for "
            f"uneven light (from {light or 'the ' + decisions['light_from']})"
            f"{' and for exponential bleaching' * decisions['bleaching']}. Traces were "
            f"{'smoothed in proportion to their pixel noise, ' * decisions['denoise']}baseline-subtracted and divided "
            "by the SD of the background."
        )
        text += {
            "tracking": " Debris and tracks with a division or more than three gaps were left out.",
            "published": " Tracks were filtered as in Singh et al.",
        }.get(decisions["filters"], "")
    return text
