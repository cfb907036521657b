"""The common kinds of figure, as Plotly specifications. Each takes its alternative views by name."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from macstate.core.result import Figure
from macstate.report.plotting import (
    BLUE,
    COLOUR_BAR,
    DIVERGING,
    PALETTE,
    RED,
    ROW_PIXELS,
    SEQUENTIAL,
    Spec,
    coloured,
    named_axis,
    numbers,
    plot,
    rows_axis,
    text,
    value_axis,
)

_LEAST_FOR_VIOLIN, _VIOLIN_QUANTILES = 10, 200
MOST_POINTS = 5000


def stacked_bars(
    name: str, views: Mapping[str, pd.DataFrame], axis: str, colours: Mapping[str, str] | None = None
) -> Figure:
    """A bar for each row, divided among the columns, whose values add up to 1."""

    def draw(table: pd.DataFrame) -> Spec:
        table = table.loc[:, table.max() >= 0.002]
        traces = [
            {
                "type": "bar", "orientation": "h", "name": text(column), "x": numbers(table[column]),
                "marker": {"color": colour}, "hovertemplate": "%{x:.1%}",
            }
            for column, colour in zip(table, coloured(table, colours), strict=True)
        ]  # fmt: skip
        height = max(90 + (ROW_PIXELS + 14 * (len(table) < 9)) * len(table), 90 + 20 * len(traces))
        xaxis = value_axis(axis, tickformat=".0%", range=[0, 1])
        return plot(
            traces,
            height,
            barmode="stack",
            xaxis=xaxis,
            yaxis=rows_axis(table.index),
            showlegend=True,
            legend={"traceorder": "normal"},
        )

    return Figure(name, {view: draw(table) for view, table in views.items()})


def bars(name: str, views: Mapping[str, pd.DataFrame], axis: str, colours: Mapping[str, str]) -> Figure:
    """A bar for each row's `value`, coloured by its `kind`."""

    def draw(table: pd.DataFrame) -> Spec:
        traces = [
            {
                "type": "bar", "orientation": "h", "name": text(kind), "marker": {"color": colour}, "width": 0.8,
                "y": rows.tolist(), "x": numbers(table["value"].iloc[rows]), "hovertemplate": "%{x}",
            }
            for kind, colour in colours.items()
            if len(rows := np.flatnonzero(table["kind"] == kind))
        ]  # fmt: skip
        return plot(
            traces,
            90 + ROW_PIXELS * len(table),
            barmode="overlay",
            xaxis=value_axis(axis),
            yaxis=rows_axis(table.index),
            showlegend=True,
        )

    return Figure(name, {view: draw(table) for view, table in views.items()})


def heatmap(name: str, views: Mapping[str, pd.DataFrame], scale: str, diverging: bool = True) -> Figure:
    """Values from -1.2 to 1.2 around 0, or from 0 to 1."""

    def draw(table: pd.DataFrame) -> Spec:
        trace = {
            "type": "heatmap", "z": numbers(table), "xgap": 2, "ygap": 2,
            "colorscale": DIVERGING if diverging else SEQUENTIAL,
            "zmin": -1.2 if diverging else 0, "zmax": 1.2 if diverging else 1,
            "texttemplate": "%{z:.2f}", "hovertemplate": "%{z}<extra></extra>", "hoverongaps": False,
            "colorbar": {"title": {"text": text(scale)}, **COLOUR_BAR},
        }  # fmt: skip
        height = max(190, 60 + (ROW_PIXELS + 10 * (len(table) < 12)) * len(table))
        return plot([trace], height, xaxis=named_axis(table.columns, side="top"), yaxis=rows_axis(table.index))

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
            "x": numbers(x[at]),
            "y": numbers(y[at]),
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
                "color": numbers(values[known]),
                "colorscale": DIVERGING,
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
                    zip(levels.categories, coloured(levels.categories, colours), strict=True)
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
            axes[axis] = value_axis(title, **({"range": [-reach, reach]} if corners else {"zeroline": False}))
        return plot(
            traces,
            480,
            annotations=notes,
            showlegend=values.dtype.kind != "f",
            legend={"itemsizing": "constant"},
            **axes,
        )

    return Figure(name, {view: draw(values) for view, values in views.items()})


def distributions(name: str, views: Mapping[str, Mapping[str, tuple[np.ndarray, np.ndarray]]]) -> Figure:
    """For each group: a violin of its first values (its cells), and a point for each of its second (replicates)."""

    def draw(axis: str, groups: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Spec:
        traces: list[Spec] = []
        for at, ((spread, points), colour) in enumerate(zip(groups.values(), cycle(PALETTE))):
            if len(spread := spread[np.isfinite(spread)]) >= _LEAST_FOR_VIOLIN:
                quantiles = np.quantile(spread, np.linspace(0.002, 0.998, min(len(spread), _VIOLIN_QUANTILES)))
                shape = {"line": {"color": colour, "width": 1}, "points": False, "spanmode": "hard", "width": 0.8}
                traces.append({"type": "violin", "x0": at, "y": numbers(quantiles), "hoverinfo": "skip", **shape})
            points = points[:_VIOLIN_QUANTILES]
            marker = {"color": colour, "size": 10 if len(points) < 30 else 5, "line": {"color": "white", "width": 1}}
            x = numbers(at + 0.3 * (np.arange(len(points)) + 0.5) / max(len(points), 1) - 0.15)
            traces.append(
                {
                    "type": "scatter",
                    "mode": "markers",
                    "x": x,
                    "y": numbers(points),
                    "marker": marker,
                    "hoverinfo": "y",
                }
            )
        xaxis = named_axis(groups, range=[-0.6, len(groups) - 0.4])
        return plot(traces, 400, xaxis=xaxis, yaxis=value_axis(axis), showlegend=False)

    return Figure(name, {view: draw(view, groups) for view, groups in views.items()})


def bubbles(name: str, areas: pd.DataFrame, significant: pd.DataFrame) -> Figure:
    """A circle for each AUC: larger away from 0.5, red above it and blue below, and ringed if significant."""
    row, column = np.nonzero(areas.notna().to_numpy())
    values = areas.to_numpy(float)[row, column]
    marker = {
        "size": numbers(4 + 36 * np.abs(values - 0.5)),
        "color": np.where(values > 0.5, RED, BLUE).tolist(),
        "opacity": 1,
        "line": {"color": "#1F2733", "width": (2.5 * significant.to_numpy(float)[row, column]).tolist()},
    }
    trace = {"type": "scatter", "mode": "markers", "x": column.tolist(), "y": row.tolist(), "marker": marker}
    trace |= {"text": [f"AUC {value:.2f}" for value in values], "hoverinfo": "text"}
    xaxis = named_axis(areas.columns, side="top", range=[-0.6, areas.shape[1] - 0.4])
    return Figure(name, {"": plot([trace], 170 + 30 * len(areas), xaxis=xaxis, yaxis=rows_axis(areas.index))})


def gene_map(name: str, views: Mapping[str, pd.DataFrame], scale: str, axis: str = "") -> Figure:
    """A heatmap of many genes, named on hover. It diverges if any value is negative."""

    def draw(table: pd.DataFrame) -> Spec:
        signed = bool((table < 0).any(axis=None))
        trace = {
            "type": "heatmap",
            "z": numbers(table.round(2)),
            "y": [f"{text(gene)} ({at + 1})" for at, gene in enumerate(table.index)],
            "colorscale": DIVERGING if signed else SEQUENTIAL,
            "hovertemplate": "%{y}: %{z}<extra></extra>",
            "colorbar": {"title": {"text": text(scale)}, **COLOUR_BAR},
            **({"zmid": 0} if signed else {}),
        }
        step = len(table) // 40 + 1
        yaxis = {"type": "category", "autorange": "reversed", "automargin": True, "tickfont": {"size": 10}}
        yaxis |= {"tickvals": trace["y"][::step], "ticktext": list(map(text, table.index[::step]))}  # type: ignore[index]
        return plot([trace], 620, xaxis=named_axis(table.columns, title={"text": text(axis)}), yaxis=yaxis)

    return Figure(name, {view: draw(table) for view, table in views.items()})


def p_values(name: str, views: Mapping[str, pd.DataFrame], axis: str) -> Figure:
    """Each column's p-values along the index, on a log scale, with a line at 0.05."""

    def draw(table: pd.DataFrame) -> Spec:
        table = table.iloc[:: len(table) // 2000 + 1]
        traces = [
            {
                "type": "scatter",
                "mode": "lines",
                "name": text(column),
                "x": table.index.tolist(),
                "y": table[column].tolist(),
                "line": {"color": colour},
            }
            for column, colour in zip(table, ("#B9C1CB", PALETTE[0]), strict=True)
        ]
        rule = {
            "type": "line",
            "xref": "paper",
            "x0": 0,
            "x1": 1,
            "y0": 0.05,
            "y1": 0.05,
            "line": {"dash": "dot", "width": 1},
        }
        return plot(
            traces,
            360,
            xaxis=value_axis(axis, zeroline=False),
            yaxis=value_axis("p", type="log", dtick="D2", minorloglabels="complete"),
            shapes=[rule],
        )

    return Figure(name, {view: draw(table) for view, table in views.items()})


def survival_curves(
    name: str, views: Mapping[str, tuple[Mapping[str, pd.DataFrame], pd.DataFrame]], axis: str
) -> Figure:
    """Each view is the groups' curves (`share` and `censored`, by time), and their numbers at risk by time."""

    def draw(curves: Mapping[str, pd.DataFrame], risk: pd.DataFrame) -> Spec:
        traces = []
        for at, ((group, curve), colour) in enumerate(zip(curves.items(), cycle(PALETTE))):
            marks, base = curve[curve["censored"]], {"type": "scatter", "name": text(group), "showlegend": False}
            line = {
                "x": [0, *numbers(curve.index)],
                "y": [1, *numbers(curve["share"])],
                "line": {"shape": "hv", "color": colour},
            }
            ticks = {
                "x": numbers(marks.index),
                "y": numbers(marks["share"]),
                "marker": {"symbol": "line-ns-open", "color": colour},
            }
            counts = {
                "x": numbers(risk.index),
                "y": [at] * len(risk),
                "text": risk[group].tolist(),
                "textfont": {"color": colour},
            }
            traces += [
                base | line | {"mode": "lines", "showlegend": True},
                base | ticks | {"mode": "markers"},
                base | counts | {"mode": "text", "yaxis": "y2", "hoverinfo": "skip", "cliponaxis": False},
            ]
        return plot(
            traces,
            480,
            xaxis=value_axis(axis, anchor="y2", tickvals=numbers(risk.index), zeroline=False, showgrid=False),
            yaxis=value_axis("Without the event", domain=[0.2, 1], range=[0, 1.03], tickformat=".0%"),
            yaxis2=rows_axis(risk.columns) | {"domain": [0, 0.13], "title": {"text": "At risk"}},
        )

    return Figure(name, {view: draw(*parts) for view, parts in views.items()})
