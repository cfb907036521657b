"""Figures of estimates: forest plots, tuning curves and signed weights."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from macstate.core.result import Figure
from macstate.report.plotting import (
    BLUE,
    PALETTE,
    RED,
    ROW_PIXELS,
    Spec,
    numbers,
    plot,
    rows_axis,
    value_axis,
)

SIGNS = {"up": RED, "down": BLUE}


def signed(values: pd.Series, most: int = 20) -> pd.DataFrame:
    """The values farthest from 0, as `figures.bars` takes them with the colours SIGNS."""
    values = values[values.dropna().abs().nlargest(most).index].sort_values(ascending=False)
    return pd.DataFrame({"value": values, "kind": np.where(values > 0, *SIGNS)})


def forest(name: str, views: Mapping[str, pd.DataFrame], axis: str) -> Figure:
    """Each row's `effect`, between `low` and `high`, sized by its `weight`. The last row pools the others."""

    def draw(table: pd.DataFrame) -> Spec:
        own, pooled, last = table.iloc[:-1], table.iloc[-1], len(table) - 1
        bars = {"array": numbers(own["high"] - own["effect"]), "arrayminus": numbers(own["effect"] - own["low"])}
        size = numbers(5 + 10 * np.sqrt(own["weight"] / own["weight"].max()))
        points = {
            "type": "scatter", "mode": "markers", "x": numbers(own["effect"]), "y": list(range(last)),
            "error_x": bars | {"width": 0, "thickness": 1.5}, "hoverinfo": "x",
            "marker": {"symbol": "square", "size": size, "color": PALETTE[0], "opacity": 1},
        }  # fmt: skip
        diamond = {
            "type": "scatter", "mode": "lines", "fill": "toself", "fillcolor": RED, "hoverinfo": "x",
            "x": numbers(pooled[["low", "effect", "high", "effect", "low"]]), "hoveron": "points",
            "y": numbers(last + np.array([0, -0.3, 0, 0.3, 0])), "line": {"color": RED, "width": 1},
        }  # fmt: skip
        layout = {"xaxis": value_axis(axis, rangemode="tozero"), "yaxis": rows_axis(table.index)}
        return plot([points, diamond], 110 + (ROW_PIXELS + 6) * len(table), showlegend=False, **layout)

    return Figure(name, {view: draw(table) for view, table in views.items()})


def tuning_curve(name: str, penalty: pd.Series, loss: pd.Series, error: pd.Series, chosen: pd.Series) -> Figure:
    """The loss in a band of one standard error, from the strongest penalty to the weakest."""
    x = penalty.tolist()
    band = {"x": x + x[::-1], "y": numbers(np.r_[loss + error, (loss - error).iloc[::-1]]), "hoverinfo": "skip"}
    traces = [
        band | {"mode": "none", "fill": "toself", "fillcolor": "#DFE3E8"},
        {"x": x, "y": numbers(loss), "mode": "lines", "line": {"color": PALETTE[0]}},
        {"x": penalty[chosen].tolist(), "y": numbers(loss[chosen]), "mode": "markers"}
        | {"marker": {"color": RED, "size": 9}},
    ]
    xaxis = value_axis(
        str(penalty.name).capitalize(), type="log", autorange="reversed", dtick="D2", minorloglabels="complete"
    )
    yaxis = value_axis(str(loss.name).capitalize(), rangemode="tozero")
    traces = [{"type": "scatter", "hoverinfo": "x+y"} | trace for trace in traces]
    return Figure(name, {"": plot(traces, 360, xaxis=xaxis, yaxis=yaxis, showlegend=False)})
