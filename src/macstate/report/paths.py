"""Figures of moving cells: tracks, directions, outlines, and curves with their intervals."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
import pandas as pd

from macstate.core.result import Figure
from macstate.report.plotting import (
    PALETTE,
    Spec,
    named_axis,
    numbers,
    plot,
    text,
    value_axis,
)

_SECTORS = 12


def _line(pieces: Sequence[np.ndarray], **more: object) -> Spec:
    """One trace through pieces of x + iy, with a break after each."""
    joined = np.concatenate([np.r_[piece, complex(np.nan, np.nan)] for piece in pieces] or [np.zeros(0)])
    return {"type": "scatter", "mode": "lines", "x": numbers(joined.real), "y": numbers(joined.imag), **more}


def tracks(name: str, views: Mapping[str, Sequence[np.ndarray]], unit: str) -> Figure:
    """Paths of x + iy from a common origin, with y down as in the image. Every view has the same scale."""
    furthest = [np.abs(path).max() for paths in views.values() for path in paths]
    reach = 1.1 * float(np.quantile(furthest, 0.98)) or 1.0

    def draw(paths: Sequence[np.ndarray], colour: str) -> Spec:
        traces = [
            _line(paths, line={"color": colour, "width": 1}, opacity=0.6, hoverinfo="skip"),
            _line([path[-1:] for path in paths], mode="markers", marker={"color": colour, "size": 5}, hoverinfo="x+y"),
        ]
        xaxis = value_axis(f"x ({unit})", range=[-reach, reach], constrain="domain")
        yaxis = value_axis(f"y ({unit})", range=[reach, -reach], scaleanchor="x", constrain="domain")
        return plot(traces, 500, xaxis=xaxis, yaxis=yaxis, showlegend=False)

    return Figure(name, {view: draw(own, colour) for (view, own), colour in zip(views.items(), cycle(PALETTE))})


def rose(name: str, views: Mapping[str, np.ndarray]) -> Figure:
    """The share of angles, in degrees anticlockwise from the right, in each sector."""

    def draw(angles: np.ndarray, colour: str) -> Spec:
        counts = np.bincount(np.rint(angles * _SECTORS / 360).astype(int) % _SECTORS, minlength=_SECTORS)
        trace = {
            "type": "barpolar", "r": numbers(counts / max(len(angles), 1)),
            "theta": list(range(0, 360, 360 // _SECTORS)),
            "marker": {"color": colour, "line": {"color": "white", "width": 1}}, "opacity": 0.8,
            "hovertemplate": "%{r:.0%}<extra></extra>",
        }  # fmt: skip
        polar = {"radialaxis": {"tickformat": ".0%", "nticks": 4, "angle": 15, "tickangle": 15, "showline": False}}
        return plot([trace], 380, polar=polar, margin={"l": 40, "r": 40, "t": 40, "b": 40})

    return Figure(name, {view: draw(own, colour) for (view, own), colour in zip(views.items(), cycle(PALETTE))})


def outline_grid(name: str, rings: np.ndarray, rows: Sequence[str], columns: Sequence[str]) -> Figure:
    """Rows x columns of closed outlines, as x + iy, all at one scale."""
    width, height = (2.15 * np.abs(part).max() for part in (rings.real, rings.imag))
    traces = [
        _line(
            [(np.r_[ring, ring[0]] + column * width + 1j * row * height) / width for column, ring in enumerate(own)],
            line={"color": colour, "width": 1.5}, fill="toself", name=text(label), hoverinfo="skip",
        )
        for row, (own, label, colour) in enumerate(zip(rings, rows, cycle(PALETTE)))
    ]  # fmt: skip
    pitch = height / width
    yaxis = named_axis(rows, range=[(len(rows) - 0.5) * pitch, -0.5 * pitch], scaleanchor="x", constrain="domain")
    yaxis["tickvals"] = [row * pitch for row in range(len(rows))]
    xaxis = named_axis(columns, side="top", range=[-0.5, len(columns) - 0.5], constrain="domain")
    return Figure(name, {"": plot(traces, 420, xaxis=xaxis, yaxis=yaxis, showlegend=False)})


def intervals(name: str, views: Mapping[str, tuple[Mapping[str, pd.DataFrame], str]], axis: str) -> Figure:
    """Each view is its groups' tables, by x, and the title of y. `mean` is drawn as points, `curve` as a line, and
    `low` to `high`, if there, as a band."""

    def draw(groups: Mapping[str, pd.DataFrame], title: str) -> Spec:
        bands, lines = [], []
        for at, ((group, table), colour) in enumerate(zip(groups.items(), cycle(PALETTE))):
            base: Spec = {"type": "scatter", "name": text(group), "legendgroup": str(at), "x": numbers(table.index)}
            lines += [
                base | {"mode": "lines", "y": numbers(table["curve"]), "line": {"color": colour}},
                base | {"mode": "markers", "y": numbers(table["mean"]), "marker": {"color": colour, "size": 5}},
            ]
            lines[-1]["showlegend"] = False
            if "low" in table:
                edge = {"x": base["x"] + base["x"][::-1], "y": numbers(np.r_[table["high"], table["low"][::-1]])}
                style = {"mode": "none", "fill": "toself", "fillcolor": f"{colour}26", "hoverinfo": "skip"}
                bands.append(base | edge | style | {"showlegend": False})
        axes = {"xaxis": value_axis(axis, rangemode="tozero"), "yaxis": value_axis(title, rangemode="tozero")}
        return plot(bands + lines, 400, showlegend=True, **axes)

    return Figure(name, {view: draw(*parts) for view, parts in views.items()})
