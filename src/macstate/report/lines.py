"""Plain line charts."""

from collections.abc import Mapping

import pandas as pd

from macstate.core.result import Figure
from macstate.report.plotting import (
    Spec,
    coloured,
    numbers,
    plot,
    text,
    value_axis,
)


def lines(name: str, views: Mapping[str, pd.DataFrame], x_axis: str, y_axis: str) -> Figure:
    """A line for each column, along the index."""

    def draw(table: pd.DataFrame) -> Spec:
        style = {
            "type": "scatter",
            "mode": "lines+markers" if len(table) <= 30 else "lines",
            "x": numbers(table.index),
        }
        traces = [
            style | {"name": text(column), "y": numbers(table[column]), "line": {"color": colour}}
            for column, colour in zip(table, coloured(table, None), strict=True)
        ]
        return plot(traces, 360, xaxis=value_axis(x_axis, zeroline=False), yaxis=value_axis(y_axis))

    return Figure(name, {view: draw(table) for view, table in views.items()})
