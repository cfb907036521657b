"""The cells that a classifier can use: all of one length and scale, and without gaps."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
import pandas as pd

from macstate.core.chunks import map_chunks
from macstate.core.errors import InputError, listing
from macstate.core.result import Check
from macstate.nfkb.library import feature_table
from macstate.nfkb.traces import FRAME_MINUTES, FRAMES, Traces, flag_text
from macstate.nfkb.traces.levels import STRONG_PEAK, strong_peak

FRAMES_PER_HOUR = round(60 / FRAME_MINUTES)
LEAST_FRAMES = FRAMES_PER_HOUR + 1
# A recording may end this many frames before the model's, and lack this share of all frames.
SHORTFALL, _MOST_MISSING = 3, 0.15
CELLS_AT_ONCE = 500
# In background SDs: far past any response, and well short of overflow in single precision.
_MOST_VALUE = 1e4
# These need the baseline's level, which many files lack. A model that used them would call those files wrongly.
_NEED_BASELINE = ["max_fold_change", "pk1_width"]
Output = TypeVar("Output")
REASONS = {
    "too_short": "end too early",
    "incomplete": f"lack over {_MOST_MISSING:.0%} of their frames in the hours used",
    "flat": "do not change in the hours used",
    "duplicate": "repeat an earlier cell exactly",
    "no_label": "have no label, replicate or stratum",
}


@dataclass
class Cells:
    """Gaps are filled and every trace is cut at `frames`, so that neither can give an experiment away."""

    source: Traces
    """Every input cell."""
    frames: int
    scale: float
    """Brings values of any unit to about background SDs."""
    reasons: dict[str, np.ndarray]
    """Why each input cell is left out, by the names of REASONS."""

    @classmethod
    def of(cls, source: Traces, frames: int, scale: float) -> "Cells":
        window = source.x[:, :frames]
        short = source.usable & (source.frames < frames - SHORTFALL)
        gappy = source.usable & ~short & (np.isnan(window).mean(axis=1) > _MOST_MISSING)
        flat = source.usable & ~(short | gappy) & (np.fmax.reduce(window, axis=1) == np.fmin.reduce(window, axis=1))
        return cls(source, frames, scale, {"too_short": short, "incomplete": gappy, "flat": flat})

    @classmethod
    def for_training(cls, source: Traces, labelled: np.ndarray, hours: float | None) -> "Cells":
        """As long as the shortest recording, or `hours`. Copies of a cell would be on both sides of a split."""
        candidates = source.usable & labelled
        if not candidates.any():
            raise InputError("No cell has both a trace and a label. Check the columns, and the sample sheet's names.")
        if len(set(source.calibrated[candidates])) > 1:
            raise InputError("Some files state their unit and others are in another one. Convert them to one unit.")
        frames = int(recorded(source)[candidates].min()) if hours is None else _frames_in(hours)
        if frames < LEAST_FRAMES:
            raise InputError(
                f"A classifier needs 1 h after the stimulus, and the shortest recording has {hours_of(frames)}. "
                "Leave it out, or set the length with --hours."
            )
        peak = STRONG_PEAK if source.calibrated[candidates].all() else strong_peak(source.x[candidates, :frames])
        cells = cls.of(source, frames, STRONG_PEAK / peak if peak > 0 else 1.0)
        rows, copies = np.flatnonzero(cells.used & labelled), np.zeros(len(source), bool)
        copies[rows] = pd.util.hash_pandas_object(pd.DataFrame(source.x[rows]), index=False).duplicated()
        return replace(cells, reasons=cells.reasons | {"duplicate": copies, "no_label": source.usable & ~labelled})

    @cached_property
    def used(self) -> np.ndarray:
        return self.source.usable & ~np.any(list(self.reasons.values()), axis=0)

    @cached_property
    def _filled(self) -> np.ndarray:
        x, clock = self.source.x[self.used, : self.frames], np.arange(self.frames)
        x[np.isnan(x[:, 0]), 0] = 0  # Nothing has happened yet at the stimulus.
        for row in np.flatnonzero(np.isnan(x).any(axis=1)):
            known = np.isfinite(x[row])
            x[row] = np.interp(clock, clock[known], x[row, known])
        return x.clip(-_MOST_VALUE / self.scale, _MOST_VALUE / self.scale)

    @cached_property
    def x(self) -> np.ndarray:
        """The used cells x `frames`, scaled."""
        return (self._filled * self.scale).astype(np.float32)

    @cached_property
    def library(self) -> pd.DataFrame:
        """The features of Singh et al., in the file's own units."""
        x = np.pad(self._filled, ((0, 0), (0, FRAMES - self.frames)), constant_values=np.nan)
        traces = replace(self.source.take(self.used), x=x, frames=np.full(len(x), self.frames))
        table = feature_table(traces, hours=(self.frames - 1) / FRAMES_PER_HOUR)
        return table.drop(columns=_NEED_BASELINE).reset_index(drop=True).astype(np.float32)

    def spread(self, table: pd.DataFrame, **flags: np.ndarray) -> pd.DataFrame:
        """A table and further flags of the used cells, as a row for every input cell, with its own columns."""
        rows, more = np.flatnonzero(self.used), dict(self.reasons)
        for name, raised in flags.items():
            more[name] = np.isin(np.arange(len(self.used)), rows[raised])
        text = (pd.Series(self.source.flags) + ";" + flag_text(more)).str.strip(";")
        return self.source.labelled(table.set_axis(rows).reindex(range(len(self.used))).assign(flags=text))

    def checks(self) -> list[Check]:
        checks = []
        for name, raised in self.reasons.items():
            if len(rows := self.source.columns.index[raised]):
                message = f"Left out, and flagged {name}: {len(rows):,} cells that {REASONS[name]}"
                checks.append(Check("Cells", "warn", f"{message} (counting from 0: {listing(rows, 3)})."))
        return checks


def recorded(traces: Traces) -> np.ndarray:
    """The frames in each cell's recording, without last columns that are empty for all."""
    return np.minimum(traces.frames, np.flatnonzero(np.isfinite(traces.x).any(axis=0))[-1] + 1)


def hours_of(frames: int) -> str:
    return f"{(frames - 1) / FRAMES_PER_HOUR:.3g} h"


def _frames_in(hours: float) -> int:
    if not 1 <= hours < np.inf:
        raise InputError(f"--hours must be 1 or more, not {hours:g}.")
    return min(int(hours * FRAMES_PER_HOUR + 1e-6) + 1, FRAMES)


def in_chunks(work: Callable[[np.ndarray], Output], values: np.ndarray) -> list[Output]:
    """`work` on a few rows at a time, in threads."""
    return list(map_chunks(work, np.split(values, range(CELLS_AT_ONCE, len(values), CELLS_AT_ONCE))))
