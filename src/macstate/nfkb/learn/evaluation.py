"""Judging a method on cells, and on whole replicates, that it has not seen."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from macstate.core.errors import listing
from macstate.core.result import Check
from macstate.nfkb.learn.calibration import fit_temperature, pool, tempered
from macstate.nfkb.learn.jobs import Plan
from macstate.nfkb.learn.labels import ALWAYS_TRAINING, FOLDS, Labels
from macstate.nfkb.learn.methods import METHODS, Training
from macstate.nfkb.learn.null import Null, cell_null, experiment_null
from macstate.stats.basic import cross_counts
from macstate.stats.validation import class_f1, held_out_parts, in_sample_order, macro_f1, stratified_folds

RANDOM, GROUPED = "random cells", "held-out replicates"


@dataclass(frozen=True)
class HeldOut:
    """Each cell as judged by the model that was trained without its fold. Untested cells are left out."""

    rows: np.ndarray
    truth: np.ndarray
    folds: np.ndarray
    probabilities: np.ndarray
    temperature: float

    @classmethod
    def of(cls, labels: np.ndarray, folds: np.ndarray, results: list[np.ndarray]) -> "HeldOut":
        """From the probabilities of each held-out part, which are calibrated here."""
        rows, raw = np.flatnonzero(folds != ALWAYS_TRAINING), in_sample_order(held_out_parts(folds), results)
        temperature = fit_temperature(raw, labels[rows])
        return cls(rows, labels[rows], folds[rows], tempered(raw, temperature), temperature)

    @cached_property
    def calls(self) -> np.ndarray:
        return self.probabilities.argmax(axis=1)

    def scores(self) -> dict[str, float]:
        by_fold = [macro_f1(self.truth[own], self.calls[own]) for own in held_out_parts(self.folds)]
        return {
            "macro_f1": macro_f1(self.truth, self.calls),
            "macro_f1_balanced": macro_f1(self.truth, self.calls, balanced=True),
            "worst_fold": min(by_fold),
            "best_fold": max(by_fold),
            "folds": len(by_fold),
        }

    def counts(self) -> np.ndarray:
        return cross_counts(self.truth, self.calls, (self.probabilities.shape[1],) * 2)

    def fractions(self) -> np.ndarray:
        """The mean probability that cells of each true class give to each class."""
        means = pd.DataFrame(self.probabilities).groupby(self.truth).mean()
        return means.reindex(means.columns).to_numpy()


@dataclass(frozen=True)
class Evaluation:
    labels: Labels
    splits: dict[str, HeldOut]
    null: Null

    @property
    def strictest(self) -> HeldOut:
        return self.splits.get(GROUPED, self.splits[RANDOM])

    def scores(self) -> pd.DataFrame:
        return pd.DataFrame([{"split": split, **own.scores()} for split, own in self.splits.items()])

    def classes(self) -> pd.DataFrame:
        tables = [
            {"split": split, "class": self.labels.classes, "cells": own.counts().sum(1), "f1": class_f1(own.counts())}
            for split, own in self.splits.items()
        ]
        return pd.concat(map(pd.DataFrame, tables), ignore_index=True)

    def confusion(self) -> pd.DataFrame:
        pairs = pd.MultiIndex.from_product([self.labels.classes] * 2, names=["class", "called"]).to_frame(index=False)
        tables = [
            pairs.assign(split=split, cells=own.counts().ravel(), fraction=own.fractions().ravel())
            for split, own in self.splits.items()
        ]
        return pd.concat(tables, ignore_index=True)[["split", "class", "called", "cells", "fraction"]]

    @cached_property
    def experiments(self) -> pd.DataFrame:
        """The call for each experiment while it was held out. Without replicates there is none."""
        if GROUPED not in self.splits:
            return pd.DataFrame(columns=["label", "replicate", "cells", "call", "right", "lead"])
        own = self.splits[GROUPED]
        tested, experiment = np.unique(self.labels.experiment[own.rows], return_inverse=True)
        table = pool(own.probabilities, experiment, self.labels.classes).rename(columns={"best": "call"})
        keys = self.labels.experiments().iloc[tested].reset_index(drop=True).astype(str)
        table.insert(2, "right", table["call"] == keys["label"])
        return pd.concat([keys, table], axis=1)

    def tables(self) -> dict[str, pd.DataFrame]:
        by_split = {"scores": self.scores(), "classes": self.classes(), "confusion": self.confusion()}
        return by_split | {"experiments": self.experiments}

    def headline(self) -> dict[str, Any]:
        summary: dict[str, Any] = {"cells": len(self.labels.codes), "classes": self.labels.classes}
        for split, ending in ((RANDOM, ""), (GROUPED, "_grouped")):
            scores = self.splits[split].scores() if split in self.splits else {}
            summary |= {name + ending: scores.get(name) for name in ("macro_f1", "macro_f1_balanced")}
        named = {"experiments": len(self.experiments), "experiments_named": int(self.experiments["right"].sum())}
        return summary | named | {"null_macro_f1": self.null.chance, "p": self.null.p}

    def sentence(self) -> str:
        found = self.headline()
        start = f"{len(found['classes'])} classes of {self.labels.columns['label']}, {found['cells']:,} cells: macro-F1"
        if found["macro_f1_grouped"] is None:
            return (
                f"{start} {found['macro_f1']:.2f} on held-out cells (chance {self.null.chance:.2f}). "
                "No replicate could be held out, so a new experiment may score lower."
            )
        return (
            f"{start} {found['macro_f1_grouped']:.2f} on held-out replicates (chance {self.null.chance:.2f}, "
            f"p = {self.null.p:.2g}) and {found['macro_f1']:.2f} on held-out cells of the same replicates. "
            f"{found['experiments_named']} of {found['experiments']} held-out experiments were named correctly."
        )

    def checks(self) -> list[Check]:
        column, folds = self.labels.columns.get("replicate"), self.labels.grouped_folds
        if folds is None:
            cause = f"no two classes lie in several levels of {column!r}" if column else "name them with --replicate"
            message = (
                f"There are no replicates to hold out: {cause}. The classifier may have learned what sets each dish "
                "apart, and its probabilities hold only for more cells of these same experiments."
            )
            return [Check("Replicates", "warn", message)]
        checks = [Check("Replicates", "pass", f"The levels of {column!r} were held out in turn.")]
        if len(lone := self.labels.label[folds == ALWAYS_TRAINING].unique()):
            message = (
                f"In one replicate only, and so left out of the held-out-replicate score: {listing(lone)}. "
                "What sets them apart may be their experiment."
            )
            checks.append(Check("Replicates", "warn", message))
        if self.null.p is not None and self.null.p >= 0.05:
            message = (
                f"Swapping whole experiments' labels scores as well too often (p = {self.null.p:.2g}): either the "
                "classes do not differ, or there are too few replicates to show it."
            )
            checks.append(Check("Null", "warn", message))
        return checks


def plan(method: str, cells: Training, labels: Labels) -> Plan:
    """For an `Evaluation`."""
    random, grouped = stratified_folds(labels.codes, FOLDS, cells.seed), labels.grouped_folds
    parts = held_out_parts(random) + ([] if grouped is None else held_out_parts(grouped))
    null = [] if grouped is None else [partial(experiment_null, cells.values, labels, grouped, cells.seed)]

    def finish(results: list[Any]) -> Evaluation:
        of_cells = HeldOut.of(labels.codes, random, results[:FOLDS])
        if grouped is None:
            return Evaluation(labels, {RANDOM: of_cells}, cell_null(labels.codes, of_cells.calls, random, cells.seed))
        of_replicates = HeldOut.of(labels.codes, grouped, results[FOLDS:-1])
        return Evaluation(labels, {RANDOM: of_cells, GROUPED: of_replicates}, Null(*results[-1]))

    return Plan([*(partial(_hold_out, method, cells, part) for part in parts), *null], finish)


def _hold_out(method: str, cells: Training, held_out: np.ndarray) -> np.ndarray:
    return METHODS[method].probabilities(METHODS[method].fit(cells.take(~held_out)), cells.values[held_out])
