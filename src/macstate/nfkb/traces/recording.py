"""Traces as a file holds them, before they have our clock, a baseline or units."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from macstate.core.errors import InputError

MOST_VALUES = 200_000_000
IN_ROWS, IN_COLUMNS = "a row per cell", "a column per cell"


@dataclass
class Recording:
    source: str
    values: np.ndarray
    """Cells x frames."""
    times: np.ndarray
    """As written and in rising order: one row for all cells, or a row for each, padded with NaN."""
    time_unit: str | None
    columns: pd.DataFrame
    signal: str = ""
    """The measurement's name."""
    layout: str = IN_ROWS
    channels: dict[str, np.ndarray] = field(default_factory=dict)
    """The other measurements that the track filters use, shaped like `values`."""
    summaries: list[str] = field(default_factory=list)
    """The labels of rows or columns that were left out for summing up the others."""
    notes: list[str] = field(default_factory=list)
    """Anything else that was left out, as warnings."""
    file: str = ""
    sheet: str = ""
    """Its place in a file that holds several."""


def refuse_past_limit(cells: int, frames: int, source: str) -> None:
    if cells * frames > MOST_VALUES:
        raise InputError(
            f"{source} has {cells:,} cells by {frames:,} frames, and at most {MOST_VALUES:,} values are read at once. "
            "Split it."
        )
