"""The kinds of figure, as Plotly specifications. Each takes its alternative views by name."""

from collections.abc import Iterable, Mapping
from html import escape
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from macstate.core.result import Figure

# Paul Tol's muted scheme, which stays distinct under colour blindness.
PALETTE = ["#332288", "#CC6677", "#44AA99", "#DDCC77", "#88CCEE", "#882255", "#117733", "#999933", "#AA4499"]
_DIVERGING = [[0, "#2166AC"], [0.5, "#F7F7F7"], [1, "#B2182B"]]
_SEQUENTIAL = [[0, "#F7F7F7"], [0.5, "#E58267"], [1, "#8C0F22"]]
_COLOUR_BAR = {"thickness": 12, "lenmode": "pixels", "len": 150, "y": 1, "yanchor": "top"}
MOST_POINTS = 5000
_ROW_PIXELS = 22
_LONGEST_LABEL = 60
Spec = dict[str, Any]


def text(label: object) -> str:
    """Plotly reads some HTML in labels, so users' names are escaped."""
    label = str(label)
    return escape(label if len(label) <= _LONGEST_LABEL else f"{label[:28]}…{label[-30:]}", quote=False)


def _numbers(values: Any) -> list:
    values = np.asarray(values, float).round(3)
    numbers = values.astype(object)
    numbers[~np.isfinite(values)] = None
    return numbers.tolist()


def _named_axis(labels: Iterable[object], **more: Any) -> Spec:
    """Positions with labels, so that names that repeat, or look like numbers or dates, stay as they are."""
    labels = list(map(text, labels))
    return {
        "tickvals": list(range(len(labels))),
        "ticktext": labels,
        "showgrid": False,
        "zeroline": False,
        "automargin": True,
        **more,
    }


def _rows_axis(labels: pd.Index) -> Spec:
    return _named_axis(labels, range=[len(labels) - 0.5, -0.5], ticklabelstandoff=6)


def _value_axis(title: str, **more: Any) -> Spec:
    return {
        "title": {"text": text(title)},
        "automargin": True,
        "gridcolor": "#ECEEF1",
        "zerolinecolor": "#9AA1AB",
        **more,
    }


def _spec(traces: list[Spec], height: int, **layout: Any) -> Spec:
    font = {"family": "Helvetica, Arial, sans-serif", "size": 13, "color": "#1F2733"}
    base = {
        "height": height,
        "margin": {"l": 10, "r": 10, "t": 30, "b": 10},
        "font": font,
        "hovermode": "closest",
    }
    return {"data": traces, "layout": base | layout}


def _colours(names: Iterable[object], fixed: Mapping[str, str] | None) -> list[str]:
    spare = cycle(PALETTE)
    return [(fixed or {}).get(str(name)) or next(spare) for name in names]


def stacked_bars(
    name: str, views: Mapping[str, pd.DataFrame], axis: str, colours: Mapping[str, str] | None = None
) -> Figure:
    """A bar for each row, divided among the columns, whose values add up to 1."""

    def draw(table: pd.DataFrame) -> Spec:
        table = table.loc[:, table.max() >= 0.002]
        traces = [
            {
                "type": "bar", "orientation": "h", "name": text(column), "x": _numbers(table[column]),
                "marker": {"color": colour}, "hovertemplate": "%{x:.1%}",
            }
            for column, colour in zip(table, _colours(table, colours), strict=True)
        ]  # fmt: skip
        height = max(90 + (_ROW_PIXELS + 14 * (len(table) < 9)) * len(table), 90 + 20 * len(traces))
        xaxis = _value_axis(axis, tickformat=".0%", range=[0, 1])
        return _spec(
            traces,
            height,
            barmode="stack",
            xaxis=xaxis,
            yaxis=_rows_axis(table.index),
            showlegend=True,
            legend={"traceorder": "normal"},
        )

    return Figure(name, {view: draw(table) for view, table in views.items()})


def bars(name: str, views: Mapping[str, pd.DataFrame], axis: str, colours: Mapping[str, str]) -> Figure:
    """A bar for each row's `value`, coloured by its `kind`."""

    def draw(table: pd.DataFrame) -> Spec:
        traces = [
            {
                "type": "bar", "orientation": "h", "name": text(kind), "marker": {"color": colour},
                "y": rows.tolist(), "x": _numbers(table["value"].iloc[rows]), "hovertemplate": "%{x}",
            }
            for kind, colour in colours.items()
            if len(rows := np.flatnonzero(table["kind"] == kind))
        ]  # fmt: skip
        return _spec(
            traces,
            90 + _ROW_PIXELS * len(table),
            barmode="overlay",
            xaxis=_value_axis(axis),
            yaxis=_rows_axis(table.index),
            showlegend=True,
        )

    return Figure(name, {view: draw(table) for view, table in views.items()})


def heatmap(name: str, views: Mapping[str, pd.DataFrame], scale: str, diverging: bool = True) -> Figure:
    """Values from -1.2 to 1.2 around 0, or from 0 to 1."""

    def draw(table: pd.DataFrame) -> Spec:
        trace = {
            "type": "heatmap", "z": _numbers(table), "xgap": 2, "ygap": 2,
            "colorscale": _DIVERGING if diverging else _SEQUENTIAL,
            "zmin": -1.2 if diverging else 0, "zmax": 1.2 if diverging else 1,
            "texttemplate": "%{z:.2f}", "hovertemplate": "%{z}<extra></extra>", "hoverongaps": False,
            "colorbar": {"title": {"text": text(scale)}, **_COLOUR_BAR},
        }  # fmt: skip
        height = max(190, 60 + (_ROW_PIXELS + 10 * (len(table) < 12)) * len(table))
        return _spec([trace], height, xaxis=_named_axis(table.columns, side="top"), yaxis=_rows_axis(table.index))

    return Figure(name, {view: draw(table) for view, table in views.items()})


def scatter(
    name: str,
    points: pd.DataFrame,
    views: Mapping[str, pd.Series],
    colours: Mapping[str, str] | None = None,
    corners: Mapping[tuple[int, int], str] | None = None,
) -> Figure:
    """The two columns of `points`, coloured by each view's categories or numbers.

    Past MOST_POINTS a fixed random sample is drawn. `corners` labels the quadrants, by (right, top).
    """
    rows = np.flatnonzero(points.notna().all(axis=1))
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:MOST_POINTS])
    x, y = points.iloc[rows].to_numpy(float).T
    few = len(rows) <= 300
    marker = {
        "size": 11 if few else 4,
        "opacity": 0.9 if few else 0.75,
        "line": {"width": int(few), "color": "white"},
    }
    names = np.array([text(label) for label in points.index[rows]] if few else [""] * len(rows))

    def trace(at: Any, **more: Any) -> Spec:
        hover = {"text": names[at].tolist(), "hoverinfo": "text+name"} if few else {"hoverinfo": "name"}
        return {
            "type": "scatter",
            "mode": "markers",
            "x": _numbers(x[at]),
            "y": _numbers(y[at]),
            **hover,
            **more,
        }

    def draw(values: pd.Series) -> Spec:
        values = values.iloc[rows]
        if values.dtype.kind == "f":
            reach = max(float(np.nanquantile(np.abs(np.r_[values, 0]), 0.98)), 0.5)
            known = values.notna().to_numpy()
            bar = {"title": {"text": text(values.name)}, "thickness": 12}
            shade = {
                "color": _numbers(values[known]),
                "colorscale": _DIVERGING,
                "cmin": -reach,
                "cmax": reach,
                "colorbar": bar,
            }
            traces = [
                trace(~known, marker=marker | {"color": "#DFE3E8"}, name="not scored"),
                trace(known, marker=marker | shade, name=""),
            ]
        else:
            levels = pd.Categorical(values).remove_unused_categories()
            traces = [
                trace(levels.codes == at, name=text(level), marker=marker | {"color": colour})
                for at, (level, colour) in enumerate(
                    zip(levels.categories, _colours(levels.categories, colours), strict=True)
                )
            ]
        notes = [
            {
                "text": text(label), "xref": "paper", "yref": "paper", "x": right, "y": top, "showarrow": False,
                "font": {"color": "#6B7480"},
            }
            for (right, top), label in (corners or {}).items()
        ]  # fmt: skip
        axes = {}
        for axis, title, along in zip(("xaxis", "yaxis"), points, (x, y), strict=True):
            reach = 1.2 * float(np.abs(along).max(initial=1e-3))
            axes[axis] = _value_axis(title, **({"range": [-reach, reach]} if corners else {"zeroline": False}))
        return _spec(
            traces,
            480,
            annotations=notes,
            showlegend=values.dtype.kind != "f",
            legend={"itemsizing": "constant"},
            **axes,
        )

    return Figure(name, {view: draw(values) for view, values in views.items()})
