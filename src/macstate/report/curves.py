"""Figures of time courses. Each takes its views by name, and `minutes`, the time of each column."""

from collections.abc import Iterator, Mapping
from itertools import islice

import numpy as np
import pandas as pd

from macstate.core.result import Figure
from macstate.report.plotting import (
    COLOUR_BAR,
    PALETTE,
    SEQUENTIAL,
    Spec,
    coloured,
    numbers,
    plot,
    text,
    value_axis,
)

MOST_PANELS = 12
_MOST_WITH_BANDS = 4
_HEATMAP_ROWS = 100
_HOURS = "Hours from the stimulus"
Groups = Mapping[str, np.ndarray]
"""Cells x frames, by name."""


def mean_curves(
    name: str, views: Mapping[str, Groups], minutes: np.ndarray, axis: str, colours: Mapping[str, str] | None = None
) -> Figure:
    """Each group's mean, in a band that holds the middle half of its cells. Many bands are drawn fainter."""
    hours = numbers(minutes / 60)

    def draw(groups: Groups) -> Spec:
        bands, lines = [], []
        for at, ((group, x), colour) in enumerate(zip(groups.items(), coloured(groups, colours), strict=True)):
            table = pd.DataFrame(x)
            base = {"type": "scatter", "mode": "lines", "name": text(group), "legendgroup": str(at)}
            dash = ("solid", "dash", "dot")[at // len(PALETTE) % 3]
            lines.append(base | {"x": hours, "y": numbers(table.mean()), "line": {"color": colour, "dash": dash}})
            low, high = table.iloc[:: len(x) // 2000 + 1].quantile([0.25, 0.75]).to_numpy()
            known = np.isfinite(low)
            outline = {
                "x": numbers(np.r_[minutes[known], minutes[known][::-1]] / 60),
                "y": numbers(np.r_[high[known], low[known][::-1]]),
                "opacity": 0.18 if len(groups) <= _MOST_WITH_BANDS else 0.07,
            }
            style = {"fill": "toself", "fillcolor": colour, "line": {"width": 0}, "hoverinfo": "skip"}
            bands.append(base | outline | style | {"showlegend": False})
        xaxis = value_axis(_HOURS, zeroline=False)
        return plot(bands + lines, 420, xaxis=xaxis, yaxis=value_axis(axis), showlegend=len(groups) > 1)

    return Figure(name, {view: draw(groups) for view, groups in views.items()})


def trace_heatmaps(name: str, views: Mapping[str, Groups], minutes: np.ndarray, scale: str) -> Figure:
    """A panel for each group, on one colour scale: a row per cell, the most active on top.

    Of a large group, 100 cells at even steps of that order are drawn.
    """

    def rows(x: np.ndarray) -> np.ndarray:
        order = np.argsort(pd.DataFrame(x).mean(axis=1).fillna(-np.inf).to_numpy(), kind="stable")
        return x[order[np.linspace(0, len(x) - 1, min(len(x), _HEATMAP_ROWS)).round().astype(int)]]

    drawn = {
        view: {group: rows(x) for group, x in islice(groups.items(), MOST_PANELS)} for view, groups in views.items()
    }
    values = np.concatenate([x.ravel() for groups in drawn.values() for x in groups.values()])
    top = max(float(np.nanquantile(np.r_[values, 0], 0.99)), 1e-12)
    colour = {
        "colorscale": SEQUENTIAL,
        "cmin": 0,
        "cmax": top,
        "colorbar": {"title": {"text": text(scale)}, **COLOUR_BAR},
    }

    def draw(groups: Groups) -> Spec:
        layout, places = _panels(list(groups), {"showticklabels": False, "ticks": "", "showgrid": False}, "Cells")
        style = {"type": "heatmap", "x": numbers(minutes / 60), "coloraxis": "coloraxis", "hoverinfo": "x+z"}
        traces = [style | place | {"z": numbers(x, 2)} for x, place in zip(groups.values(), places, strict=True)]
        return plot(traces, coloraxis=colour, plot_bgcolor="#C9CED6", **layout)

    return Figure(name, {view: draw(groups) for view, groups in drawn.items()})


def fitted_curves(
    name: str, views: Mapping[str, Mapping[str, tuple[np.ndarray, np.ndarray]]], minutes: np.ndarray, axis: str
) -> Figure:
    """A panel for each cell: its measurements as points, and one fitted curve or several, the best first."""
    hours = numbers(minutes / 60)

    def draw(cells: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Spec:
        layout, places = _panels(list(cells)[:MOST_PANELS], {"gridcolor": "#ECEEF1"}, axis)
        traces = []
        for (measured, fits), place in zip(cells.values(), places, strict=False):
            base = {"type": "scatter", "x": hours, "hoverinfo": "x+y", **place}
            traces.append(base | {"mode": "markers", "y": numbers(measured), "marker": {"size": 4, "color": "#6B7480"}})
            for rank, fit in reversed(list(enumerate(np.atleast_2d(fits)))):
                line = {"color": "#E8B9C0" if rank else PALETTE[5], "width": 1 if rank else 2}
                traces.append(base | {"mode": "lines", "y": numbers(fit), "line": line})
        return plot(traces, showlegend=False, **layout)

    return Figure(name, {view: draw(cells) for view, cells in views.items()})


def _panels(titles: list[str], yaxis: Spec, y_title: str) -> tuple[Spec, Iterator[Spec]]:
    """The layout of a grid of titled panels, and the axes that put a trace in each."""
    across = min(len(titles), 3 if len(titles) in (5, 6, 9) else 4)
    down = -(-len(titles) // across)
    suffixes = [str(at + 1) if at else "" for at in range(len(titles))]
    layout: Spec = {
        "height": 80 + 210 * down,
        "grid": {"rows": down, "columns": across, "pattern": "independent", "xgap": 0.14, "ygap": 0.3},
        "annotations": [
            {
                "text": text(title), "xref": f"x{suffix} domain", "yref": f"y{suffix} domain", "x": 0.5, "y": 1,
                "yanchor": "bottom", "showarrow": False,
            }
            for title, suffix in zip(titles, suffixes, strict=True)
        ],
    }  # fmt: skip
    for at, suffix in enumerate(suffixes):
        plain = {"zeroline": False, "automargin": True}
        title = _HOURS if at >= len(titles) - across else ""
        layout[f"xaxis{suffix}"] = plain | {"title": {"text": title}, "showgrid": False}
        layout[f"yaxis{suffix}"] = plain | yaxis | {"title": {"text": "" if at % across else text(y_title)}}
    return layout, ({"xaxis": f"x{suffix}", "yaxis": f"y{suffix}"} for suffix in suffixes)
