"""What the fits mean: their tables, which cells the model misses, and how groups differ."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from macstate.core.design import Design
from macstate.core.errors import listing
from macstate.core.result import Check, Status
from macstate.nfkb.model.experiment import LEAST_FRAMES, LEAST_RESPONSE
from macstate.nfkb.model.parameters import Parameter, Space
from macstate.nfkb.model.stimulus import Condition
from macstate.nfkb.model.uncertainty import LEVEL
from macstate.nfkb.traces import MINUTES, flag_text, traces_table
from macstate.report.comparison import titles
from macstate.stats.groups import Comparison, compare

MOST_RMSD, LEAST_CORRELATION = 0.05, 0.2
"""The first, in µM, is twice the mean of the published fits."""
_MOST_SOLVER_ERROR = 0.01
DETERMINED = {"mostly": 0.5, "partly": 0.2, "not": 0.0}
"""The least share of a parameter's variance that must come back from simulated cells."""
_MOST_REPLICATES, _CELLS_AT_ONCE = 12, 4096


@dataclass(frozen=True)
class Fits:
    """A row for every cell, with NaN for those not fitted. Traces and curves are µM above the first frame."""

    parameters: Sequence[Parameter]
    x: np.ndarray
    z: np.ndarray
    objective: np.ndarray
    curves: np.ndarray
    rmsd: np.ndarray
    solver_error: np.ndarray
    intervals: np.ndarray | None = None

    @cached_property
    def fitted(self) -> np.ndarray:
        return np.isfinite(self.objective[:, 0])

    @cached_property
    def space(self) -> Space:
        return Space(self.parameters)

    @cached_property
    def correlation(self) -> np.ndarray:
        """Of each cell's trace with its fitted curve."""
        blocks = (np.array_split(own, len(own) // _CELLS_AT_ONCE + 1) for own in (self.x, self.curves))
        return np.concatenate(list(map(_correlation, *blocks)))

    @cached_property
    def flags(self) -> dict[str, np.ndarray]:
        misshapen = (self.correlation < LEAST_CORRELATION) & (self.rmsd > LEAST_RESPONSE)
        best = self.z[:, 0]
        return {
            "not_fitted": ~self.fitted,
            "unexplained": (self.rmsd > MOST_RMSD) | misshapen,
            "no_response": self.fitted & (np.fmax.reduce(self.x, axis=1) < LEAST_RESPONSE),
            "at_bound": ((best <= self.space.lower + 1e-6) | (best >= self.space.upper - 1e-6)).any(axis=1),
            "no_first_frame": self.fitted & np.isnan(self.x[:, 0]),
            "imprecise": self.solver_error > _MOST_SOLVER_ERROR,
        }

    @property
    def folds(self) -> pd.DataFrame:
        """Each cell's best fit, as log2 of its ratio to the baseline."""
        return pd.DataFrame(self.z[:, 0] * np.log2([own.log_base for own in self.parameters]), columns=self.space.names)

    def ranked(self, rows: pd.Index) -> pd.DataFrame:
        """A cell that was not fitted keeps one blank row."""
        cell, rank = np.nonzero(np.isfinite(self.objective) | (np.arange(self.objective.shape[1]) == 0))
        values = dict(zip(self.space.names, self.space.values(self.z[cell, rank]).T, strict=True))
        return pd.DataFrame(
            {"cell": rows[cell], "rank": rank + 1, **values, "objective": self.objective[cell, rank]}, copy=False
        )

    def best(self, rows: pd.Index, stimuli: np.ndarray, earlier_flags: np.ndarray) -> pd.DataFrame:
        values = dict(zip(self.space.names, self.space.values(self.z[:, 0]).T, strict=True))
        quality = {"objective": self.objective[:, 0], "rmsd": self.rmsd, "correlation": self.correlation}
        flags = [";".join(filter(None, pair)) for pair in zip(earlier_flags, flag_text(self.flags), strict=True)]
        table = pd.DataFrame({"cell": rows, "fitted_to": stimuli, **values, **quality, "flags": flags})
        if self.intervals is not None:
            for name, (low, high) in zip(self.space.names, self.space.values(self.intervals).T, strict=True):
                table[f"{name}_low"], table[f"{name}_high"] = low, high
        return table

    def curve_table(self, rows: pd.Index) -> pd.DataFrame:
        """In the layout of traces, and in single precision, which halves the largest table."""
        names = traces_table(self.curves[:0], MINUTES, pd.DataFrame()).columns
        labels = traces_table(self.curves[:, :0], MINUTES[:0], pd.DataFrame({"cell": rows}), "uM")
        return pd.concat([labels, pd.DataFrame(self.curves, columns=names)], axis=1)

    def parameter_table(self, recovery: dict[str, np.ndarray]) -> pd.DataFrame:
        verdicts = [next(word for word, least in DETERMINED.items() if own >= least) for own in recovery["recovery"]]
        low, median, high = self.space.values(np.quantile(self.z[self.fitted, 0], [0.25, 0.5, 0.75], axis=0))
        given = {
            name: [getattr(own, name) for own in self.parameters] for name in ("baseline", "lower", "upper", "meaning")
        }
        columns = {"determined": verdicts, **recovery, "median": median, "q25": low, "q75": high, **given}
        return pd.DataFrame(columns, pd.Index(self.space.names, name="parameter"))

    def headline(self) -> dict[str, Any]:
        return {
            "cells": len(self.x),
            "cells_fitted": int(self.fitted.sum()),
            "cells_unexplained": int(self.flags["unexplained"].sum()),
            "mean_objective": float(np.nanmean(self.objective[:, 0])),
            "median_rmsd_uM": float(np.nanmedian(self.rmsd)),
            **({} if self.intervals is None else {"interval_level": LEVEL}),
        }

    def checks(self, table: pd.DataFrame) -> list[Check]:
        meanings = {
            "not_fitted": f"were not fitted: they have under {LEAST_FRAMES} frames, never change or cannot be solved",
            "unexplained": f"are missed by over {MOST_RMSD} µM, or have another shape than their fit",
            "no_response": f"rise by under {LEAST_RESPONSE} µM, which says little of any parameter",
            "at_bound": "have a parameter at one of its bounds",
            "no_first_frame": "lack the frame at the stimulus, and were aligned at their first one",
            "imprecise": f"have parameters at which the fast solver may be over {_MOST_SOLVER_ERROR:.0%} out",
        }
        checks = [
            Check("Fits", self._status(flag), f"{count:,} of {len(self.x):,} cells {meaning} (flagged {flag}).")
            for flag, meaning in meanings.items()
            if (count := int(self.flags[flag].sum()))
        ]
        if "coverage" in table and len(low := table.index[table["coverage"] < LEVEL - 0.1]):
            message = f"On cells simulated with your residuals, the intervals of {listing(low)} were too narrow."
            checks.append(Check("Intervals", "warn", f"{message} See the coverage in parameters.csv."))
        return checks

    def _status(self, flag: str) -> Status:
        """Every experiment has some odd cells: a sixth of the published ones are unexplained."""
        share = self.flags[flag].sum() / self.fitted.sum()
        if share > 1 / 2 and flag in ("unexplained", "no_response", "imprecise"):
            return "fail"
        return "warn" if share > 1 / 3 or flag == "not_fitted" else "pass"


def _correlation(traces: np.ndarray, curves: np.ndarray) -> np.ndarray:
    present = np.isfinite(traces)
    frames = present.sum(axis=1, keepdims=True).clip(1)
    x, y = (np.where(present, own - own.sum(1, where=present)[:, None] / frames, 0) for own in (traces, curves))
    return (x * y).sum(axis=1) / np.sqrt((x * x).sum(axis=1) * (y * y).sum(axis=1)).clip(1e-30)


@dataclass(frozen=True)
class Groups:
    comparison: Comparison
    table: pd.DataFrame
    """The comparison's, with how far each parameter is determined and the cells' KS statistics."""


def compare_groups(fits: Fits, design: Design, determined: pd.Series) -> Groups:
    """Each cell counts once, by its best fit. Unexplained cells stay in, since leaving them out would select on
    the outcome; their share is compared too."""
    folds = fits.folds
    shares = folds.assign(share_unexplained=np.where(fits.fitted, fits.flags["unexplained"], np.nan))
    comparison = compare(shares, design, cells=True, usable=fits.fitted)
    table, replicates = comparison.table, comparison.replicates
    units = replicates.keys.astype({"within": str, "group": str}).groupby(["within", "group"]).indices
    members = pd.Series(replicates.of_row).groupby(replicates.of_row).indices
    statistics = np.full((len(table), 2), np.nan)
    for at, row in enumerate(table.itertuples()):
        if row.Index in folds and (row.within, row.group) in units:
            values = folds[row.Index].to_numpy()
            sides = [[values[members[unit]] for unit in units[row.within, name]] for name in (row.group, row.reference)]
            among = [ks_statistic(*pair) for side in sides for pair in combinations(side[:_MOST_REPLICATES], 2)]
            statistics[at] = ks_statistic(*map(np.concatenate, sides)), max(among, default=np.nan)
    added = {"ks": statistics[:, 0], "ks_replicates": statistics[:, 1], "determined": table.index.map(determined)}
    return Groups(comparison, table.assign(**added))


def ks_statistic(first: np.ndarray, second: np.ndarray) -> float:
    """The Kolmogorov-Smirnov D: the largest gap between two samples' cumulative distributions."""
    both = np.concatenate([first, second])
    below = [np.searchsorted(np.sort(own), both, "right") / len(own) for own in (first, second)]
    return float(np.abs(below[0] - below[1]).max())


def answer(fits: Fits, conditions: Sequence[Condition], parameters: pd.DataFrame, groups: Groups | None) -> str:
    count, missed = int(fits.fitted.sum()), int(fits.flags["unexplained"].sum())
    given = conditions[0] if len(conditions) == 1 else f"{len(conditions)} stimuli of {'+'.join(conditions[0].ligands)}"
    start = f"Fitted {count:,} cell{'s' * (count > 1)} as given {given} (median RMSD {np.nanmedian(fits.rmsd):.2g} µM)."
    if missed > count / 2 or fits.flags["no_response"].sum() > count / 2:
        fault = "are not explained by the model" if missed > count / 2 else "hardly respond"
        return f"{start} Most {fault}, so their parameters should not be interpreted."
    named = {word: ", ".join(parameters.index[parameters["determined"] == word]) for word in DETERMINED}
    held = [f"{word} determine {named[word]}" for word in ("mostly", "partly") if named[word]]
    parts = [*held, *([f"do not determine {named['not']}"] if named["not"] else [])]
    return f"{start} Such traces {'; '.join(parts)}.{_difference(groups.table) if groups else ''}"


def _difference(table: pd.DataFrame) -> str:
    table = table[table["determined"].isin(["mostly", "partly"]) & table["p"].notna()]
    if table.empty:
        return ""
    table = table.sort_values("p", kind="stable")
    best = table.iloc[0]
    lead = (
        "The clearest difference is"
        if best["p_adjusted"] < 0.05
        else "No determined parameter differs clearly between groups; the nearest is"
    )
    return (
        f" {lead} {best.name}, {2 ** best['effect']:.2f}-fold in {titles(table).iloc[0]} "
        f"(adjusted p = {best['p_adjusted']:.2g}, over replicates)."
    )
