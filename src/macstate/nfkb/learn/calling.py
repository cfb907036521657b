"""Calls for new cells and for their experiments: the common part of `nfkb predict` and `nfkb map`."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from macstate.core.design import Design
from macstate.core.result import Check, Result
from macstate.core.tables import distinct
from macstate.nfkb.learn import clock, novelty
from macstate.nfkb.learn.calibration import pool, probability_table
from macstate.nfkb.learn.cells import Cells, hours_of
from macstate.nfkb.learn.classifier import Classifier
from macstate.nfkb.learn.labels import LEAST_CELLS, UNCERTAIN, grouping_columns, replicate_columns
from macstate.nfkb.ligands import contradiction_checks
from macstate.nfkb.traces import Traces
from macstate.stats.basic import cross_counts
from macstate.stats.groups import Comparison, compare

UNLIKE = "unlike the training experiments"
MISTIMED = "another class fits if the clock or gain is a little off"
# The reasons that spoil the cells' calls too: each one's check, the cells' flag, and what to do.
_WARNINGS = {
    UNLIKE: (
        "Novelty",
        "unlike_experiment",
        "Check the units (--gain), the stimulus frame, the frame rate and the dose, or train a model on your own "
        "labelled cells.",
    ),
    MISTIMED: ("Clock", "doubtful_clock", "Check when the stimulus was given (--stimulus-frame), and the units."),
}
_CONDITION = re.compile(
    r"(?i)condition|treatment|drug|group|state|polari[sz]ation|genotype|ligand|stimulus|dose|sample"
)
_MOST_UNLIKE_CELLS, _STANDARD_ERRORS = 0.25, 2
_MOST_NAMED = 6


@dataclass(frozen=True)
class Called:
    classifier: Classifier
    cells: Cells
    design: Design
    table: pd.DataFrame
    """A row for each used cell."""
    experiment: np.ndarray
    """Each used cell's row in `experiments`."""
    experiments: pd.DataFrame
    comparison: Comparison | None

    @classmethod
    def of(cls, traces: Traces, classifier: Classifier, design: Design) -> "Called":
        cells, classes = classifier.cells(traces), classifier.settings.classes
        (probabilities, likenesses, strange, views), design = classifier.judge(cells), design.take(cells.used)
        calls = pd.Categorical.from_codes(probabilities.argmax(axis=1), classes)
        scores = probability_table(probabilities, classes)
        table = pd.concat([pd.DataFrame({"call": calls}), scores], axis=1).assign(novelty=strange)

        experiment, names = _experiments(design)
        experiments = pool(probabilities, experiment, classes).set_axis(pd.Index(names, name="experiment"))
        shares = cross_counts(experiment, calls.codes, (len(names), len(classes))) / experiments[["cells"]].to_numpy()
        experiments = experiments.join(pd.DataFrame(shares, experiments.index, classes).add_prefix("share_")).assign(
            novelty=novelty.of_experiments(classifier.parts["novelty"], views, experiment).round(3),
            unlike_cells=np.bincount(experiment, strange > 1) / experiments["cells"],
        )
        best = pd.Index(classes).get_indexer(experiments["best"])
        clearance = clock.clearance(classifier.parts["clock"], likenesses, experiment, best)
        doubts = _doubts(experiments, classifier.settings.least_lead, clearance)
        experiments.insert(0, "call", experiments["best"].where(doubts == "", UNCERTAIN))
        experiments.insert(1, "reason", doubts)
        comparison = compare(scores, design, cells=True) if design.group else None
        return cls(classifier, cells, design, table, experiment, experiments, comparison)

    def spread(self, table: pd.DataFrame) -> pd.DataFrame:
        reasons, strange = self.experiments["reason"].to_numpy(), self.table["novelty"].to_numpy() > 1
        flags = {flag: (reasons == reason)[self.experiment] for reason, (_, flag, _) in _WARNINGS.items()}
        return self.cells.spread(table, unlike_training=strange, **flags)

    def result(self, command: str, tables: dict[str, pd.DataFrame]) -> Result:
        groups = {"groups": self.comparison.table} if self.comparison else {}
        return Result(
            command=command,
            answer=self._answer(),
            tables=tables | {"experiments": self.experiments} | groups,
            inputs=self.cells.source.inputs,
            decisions=self._decisions(),
            checks=self._checks(),
            headline=self._headline(),
        )

    def _answer(self) -> str:
        def said(row: Any) -> str:
            if row.reason:
                return f"no call ({row.reason})"
            return f"most like {row.call} ({self.experiments.loc[row.Index, f'share_{row.call}']:.0%} of cells)"

        found, start = self.experiments, f"{len(self.table):,} cell{'s' * (len(self.table) > 1)}"
        if len(found) == 1:
            return f"{start}, taken as one experiment: {said(next(found.itertuples()))}."
        if len(found) <= _MOST_NAMED:
            return f"{start}. {'; '.join(f'{row.Index}: {said(row)}' for row in found.itertuples())}."
        counts = ", ".join(f"{count} {call}" for call, count in found["call"].value_counts().items())
        return f"{start} in {len(found):,} experiments: {counts}."

    def _checks(self) -> list[Check]:
        source, own = self.cells.source, self.classifier
        tested = own.provenance["macro_f1_grouped"] is not None
        checks = [*source.checks, *self.cells.checks(), *own.unit_checks(source)]
        if own.settings.ligand:
            checks += contradiction_checks(self.design, source.inputs, own.settings.ligand.split("+"))
        checks.append(Check("Model", "pass" if tested else "warn", own.credentials()))
        for reason, (name, flag, advice) in _WARNINGS.items():
            if count := int((self.experiments["reason"] == reason).sum()):
                start = f"No call for {count} of {len(self.experiments)} experiments: {reason}."
                message = f"{start} Their cells are flagged {flag}: do not use those calls. {advice}"
                checks.append(Check(name, "warn", message))
        return checks + (self.comparison.checks if self.comparison else [])

    def _decisions(self) -> dict[str, Any]:
        own = self.classifier.settings
        model = {"method": own.method, "label": own.label, "ligand": own.ligand, "length": hours_of(own.frames)}
        return self.cells.source.decisions | self.design.roles() | {"model": model | self.classifier.provenance}

    def _headline(self) -> dict[str, Any]:
        return {
            "cells": len(self.cells.used),
            "cells_called": len(self.table),
            "cells_unlike_training": int((self.table["novelty"] > 1).sum()),
            "calls": self.table["call"].value_counts(sort=False).to_dict(),
            "experiment_calls": self.experiments["call"].to_dict(),
        }


def _experiments(design: Design) -> tuple[np.ndarray, list[str]]:
    """Cells are one experiment if they agree in the design's columns and, unless both a group and a replicate are
    named, in every column that is headed like either."""
    replicate = design.replicate or design.pair
    conditions = [design.group] if design.group else grouping_columns(design, _CONDITION)
    replicates = [replicate] if replicate and design.group else [replicate, *replicate_columns(design)]
    columns = {name: design.labels(name) for name in (design.within, *conditions, *replicates) if name}
    keys = pd.DataFrame({name: own for name, own in columns.items() if len(own.unique()) > 1})
    if keys.empty:
        return np.zeros(len(design.columns), int), ["all"]
    experiment = keys.groupby(list(keys), observed=True, dropna=False, sort=False).ngroup().to_numpy()
    keys = keys.iloc[np.unique(experiment, return_index=True)[1]].astype(object).fillna("(blank)")
    for name in reversed(list(keys)):  # A name needs only the columns that tell experiments apart.
        if keys.shape[1] > 1 and not keys.drop(columns=name).duplicated().any():
            keys = keys.drop(columns=name)
    named = [values if name in (*conditions, "file") else f"{name} " + values for name, values in keys.items()]
    return experiment, distinct(map(", ".join, zip(*named, strict=True)))


def _doubts(experiments: pd.DataFrame, least_lead: float, clearance: np.ndarray) -> np.ndarray:
    too_close = np.fmax(least_lead, _STANDARD_ERRORS * experiments["lead_error"])
    doubts = {
        UNLIKE: (experiments["novelty"] > 1) | (experiments["unlike_cells"] > _MOST_UNLIKE_CELLS),
        f"under {LEAST_CELLS} cells": experiments["cells"] < LEAST_CELLS,
        "two classes are too close": experiments["lead"] <= too_close,
        MISTIMED: clearance <= 0,
        "too few cells to rule out an early or late stimulus": clearance <= _STANDARD_ERRORS,
    }
    return np.select(list(doubts.values()), list(doubts), "")
