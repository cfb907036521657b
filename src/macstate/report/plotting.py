"""What all figures share: colours, axes, and text and numbers as Plotly takes them."""

from collections.abc import Iterable, Mapping
from html import escape
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

# Paul Tol's muted scheme, which stays distinct under colour blindness.
PALETTE = ["#332288", "#CC6677", "#44AA99", "#DDCC77", "#88CCEE", "#882255", "#117733", "#999933", "#AA4499"]
RED, BLUE = "#D6604D", "#4393C3"
DIVERGING = [[0, "#2166AC"], [0.5, "#F7F7F7"], [1, "#B2182B"]]
SEQUENTIAL = [[0, "#F7F7F7"], [0.5, "#E58267"], [1, "#8C0F22"]]
COLOUR_BAR = {"thickness": 12, "lenmode": "pixels", "len": 150, "y": 1, "yanchor": "top"}
ROW_PIXELS = 22
_LONGEST_LABEL = 60
Spec = dict[str, Any]


def text(label: object) -> str:
    """Plotly reads some HTML in labels, so users' names are escaped."""
    label = str(label)
    return escape(label if len(label) <= _LONGEST_LABEL else f"{label[:28]}…{label[-30:]}", quote=False)


def numbers(values: Any, digits: int = 4) -> list:
    """Rounded to `digits` past the first of the largest, since values come in any unit. Gaps are None."""
    values = np.asarray(values, float)
    known = np.isfinite(values)
    size = np.abs(values[known]).max(initial=0) or 1
    rounded = values.round(min(digits - int(np.floor(np.log10(size))), 300)).astype(object)
    rounded[~known] = None
    return rounded.tolist()


def named_axis(labels: Iterable[object], **more: Any) -> Spec:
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


def rows_axis(labels: pd.Index) -> Spec:
    return named_axis(labels, range=[len(labels) - 0.5, -0.5], ticklabelstandoff=6)


def value_axis(title: str, **more: Any) -> Spec:
    return {
        "title": {"text": text(title)},
        "automargin": True,
        "gridcolor": "#ECEEF1",
        "zerolinecolor": "#9AA1AB",
        **more,
    }


def plot(traces: list[Spec], height: int, **layout: Any) -> Spec:
    font = {"family": "Helvetica, Arial, sans-serif", "size": 13, "color": "#1F2733"}
    base = {
        "height": height,
        "margin": {"l": 10, "r": 10, "t": 30, "b": 10},
        "font": font,
        "hovermode": "closest",
    }
    return {"data": traces, "layout": base | layout}


def coloured(names: Iterable[object], fixed: Mapping[str, str] | None) -> list[str]:
    spare = cycle(PALETTE)
    return [(fixed or {}).get(str(name)) or next(spare) for name in names]
