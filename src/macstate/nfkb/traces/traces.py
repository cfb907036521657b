"""Traces that are ready to measure, and the layout in which we write them."""

import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from macstate.core.design import Design
from macstate.core.result import Check
from macstate.nfkb.traces.clock import MINUTES
from macstate.nfkb.traces.levels import LIBRARY_UNIT

# The most that any track published by Singh et al. lacks.
MOST_GAPS = 7
UNIT = "unit"
LEVELS = ("baseline", "baseline_sd", "baseline_estimated", "baseline_sd_estimated")


@dataclass
class Traces:
    """Every input cell, in input order."""

    x: np.ndarray
    """Cells x 98, every 5 minutes from the stimulus, less the baseline. NaN at gaps and past the recording's end."""
    frames: np.ndarray
    """For each cell, how many of the 98 frames its recording covers."""
    baseline: np.ndarray
    """The level that was subtracted. NaN where the file does not tell."""
    noise: np.ndarray
    baseline_estimated: np.ndarray
    noise_estimated: np.ndarray
    """Where the noise comes from the whole trace, for want of frames before the stimulus."""
    calibrated: np.ndarray
    """Where the values can be taken as background SDs, the unit of every fixed threshold and shipped model."""
    flags: np.ndarray
    """Text for each cell: "", or what is wrong with it, joined by ";"."""
    columns: pd.DataFrame
    """The file's descriptive columns and the sample sheet's."""
    channels: dict[str, np.ndarray] = field(default_factory=dict)
    """`cytoplasm`, `stain` and `area`, where given: cells x 98, in the file's own units."""
    unit: str = LIBRARY_UNIT
    checks: list[Check] = field(default_factory=list)
    decisions: dict[str, Any] = field(default_factory=dict)
    inputs: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.x)

    @property
    def arrays(self) -> dict[str, Any]:
        """The fields that have a row or a value for each cell."""
        return {name: own for name in Traces.__annotations__ if isinstance(own := getattr(self, name), np.ndarray)}

    @cached_property
    def usable(self) -> np.ndarray:
        """The cells that have values, and not all the same."""
        return np.fmax.reduce(self.x, axis=1) > np.fmin.reduce(self.x, axis=1)

    def design(self, **roles: str | None) -> Design:
        """The columns, with their roles: `group`, `control`, `reference`, `within`, `replicate`, `pair`."""
        return Design.build(self.columns, **roles)

    def take(self, keep: np.ndarray) -> "Traces":
        """Some of the cells. The index of `columns` still gives their input rows."""
        arrays = {name: values[keep] for name, values in self.arrays.items()}
        channels = {name: values[keep] for name, values in self.channels.items()}
        return replace(self, columns=self.columns.iloc[keep], channels=channels, **arrays)

    def scaled(self, gain: np.ndarray | float) -> "Traces":
        """With the values, baseline and noise multiplied by one factor, or by one for each cell."""
        x = self.x * np.reshape(gain, (-1, 1))
        return replace(self, x=x, baseline=self.baseline * gain, noise=self.noise * gain)

    def levels(self) -> pd.DataFrame:
        """Each cell's baseline and noise, and whether they are estimates, in columns that `read_traces` takes back."""
        values = (self.baseline, self.noise, self.baseline_estimated, self.noise_estimated)
        return pd.DataFrame(dict(zip(LEVELS, values, strict=True)), self.columns.index)

    def labelled(self, table: pd.DataFrame, more: pd.DataFrame | None = None) -> pd.DataFrame:
        """The descriptive columns, `table` and a few `more`. One that shares a name with ours ends in _input."""
        table = table if more is None else _inserted(table, more, table.shape[1])
        own = beside(self.columns, table)
        own = own if "cell" in own or "cell" in table else own.assign(cell=own.index)[["cell", *own]]
        return _inserted(table, own)

    def table(self) -> pd.DataFrame:
        """As a `traces.csv`."""
        frames = self.frames.max(initial=0)
        return traces_table(self.x[:, :frames], MINUTES[:frames], self.labelled(self.levels()), self.unit)


def traces_table(x: np.ndarray, minutes: np.ndarray, columns: pd.DataFrame, unit: str | None = None) -> pd.DataFrame:
    """The layout of every `traces.csv` that we write, which `read_traces` takes with no options.

    `x` is cells x frames; `minutes` count from the stimulus, and frames up to 0 give the baseline if any is negative.
    `unit` is LIBRARY_UNIT, "uM" (which is converted on reading), or any other name.
    """
    values = pd.DataFrame(
        np.array(x, float, order="F"), copy=False, columns=[f"t={round(time, 4) + 0.0:.10g}min" for time in minutes]
    )
    if unit is not None:
        values.insert(0, UNIT, unit)
    return _inserted(values, beside(columns, values).reset_index(drop=True).reindex(values.index))


def _inserted(table: pd.DataFrame, few: pd.DataFrame, place: int = 0) -> pd.DataFrame:
    """The two side by side, row for row. `pd.concat` would copy the large table."""
    table = table.copy(deep=False)
    table.index = pd.RangeIndex(len(table))
    with warnings.catch_warnings(action="ignore", category=pd.errors.PerformanceWarning):
        for at, (name, column) in enumerate(few.items(), place):
            table.insert(at, name, column.set_axis(table.index))
    return table


def beside(own: pd.DataFrame, ours: pd.DataFrame) -> pd.DataFrame:
    """The user's columns, under names that none of ours has."""

    def free(name: str) -> str:
        return free(f"{name}_input") if name in ours or name in own else name

    return own.rename(columns={name: free(name) for name in own if name in ours})


def flag_text(flags: dict[str, np.ndarray]) -> np.ndarray:
    """For each cell, the names of its true flags joined by ";"."""
    codes, found = pd.factorize(np.sum([own.astype(int) << at for at, own in enumerate(flags.values())], axis=0))
    texts = [";".join(name for at, name in enumerate(flags) if code >> at & 1) for code in found]
    return np.array(texts, object)[codes]
