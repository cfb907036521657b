"""How well a trained classifier calls the samples, and the studies, that it has not seen."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from macstate.core.errors import listing
from macstate.core.result import Check, Section
from macstate.discover.labelled import Labelled
from macstate.report import figures
from macstate.stats.validation import cross_predict, grouped_folds, macro_f1, permutation_null, stratified_folds

MOST_STUDY_FOLDS = 10
ON_A_RANDOM_SPLIT = "On a random split, which flatters it (--study would hold out whole donors or studies)"


@dataclass(frozen=True)
class Judgement:
    tables: dict[str, pd.DataFrame]
    headline: dict[str, Any]
    how: str

    @property
    def score(self) -> float:
        """The grouped macro-F1, where there is one."""
        return self.headline["macro_f1" if self.headline["macro_f1_grouped"] is None else "macro_f1_grouped"]

    @property
    def sentence(self) -> str:
        found = self.headline
        return (
            f"{self.how}, {found['accuracy']:.0%} of the calls are right (macro-F1 {self.score:.2f}, and "
            f"{found['macro_f1_null']:.2f} with shuffled labels)."
        )

    def checks(self) -> list[Check]:
        rates = self.tables["rates"]
        if len(rates) > 1 and self.score <= self.headline["macro_f1_null_95"]:
            if self.score == 1:
                message = "Every held-out call is right, and with so few samples or studies that could be chance."
                return [Check("Accuracy", "warn", f"{message} Add more.")]
            message = "The held-out calls are no better than with shuffled labels. Do not rely on this model."
            return [Check("Accuracy", "fail", message)]
        if len(missed := rates.index[rates["sensitivity"] < 0.5]):
            return [Check("Accuracy", "warn", f"Most held-out samples are called wrongly for {listing(missed, 12)}.")]
        return []

    def section(self) -> Section:
        calls, confusion = self.tables["calls"], self.tables["confusion"]
        by_study = (calls.iloc[:, -1] == calls["label"]).groupby(calls["study"]).agg(samples="size", right="sum")
        shares = confusion.div(confusion.sum(axis=1), axis=0)
        return Section(
            "Held-out calls",
            f"{self.how}. Each row is a true label, divided by the calls. The rates set each label against the rest.",
            [figures.heatmap("confusion", {"": shares}, "Share", diverging=False), self.tables["rates"], by_study],
        )


def judge(labelled: Labelled, predict: Callable[[np.ndarray], np.ndarray], random_folds: int, seed: int) -> Judgement:
    """`predict(held_out)` trains on the other rows, and names the label of each held-out one."""
    calls, studies = labelled.rows.copy(), labelled.studies
    truth, names = pd.factorize(calls["label"])
    calls["call_random_split"] = cross_predict(stratified_folds(truth, random_folds, seed), predict)
    if grouped := studies.any():
        calls["call"] = cross_predict(grouped_folds(truth, studies, MOST_STUDY_FOLDS, seed), predict)
    judged = names.get_indexer(calls.iloc[:, -1])
    headline = {
        "macro_f1": macro_f1(truth, names.get_indexer(calls["call_random_split"])),
        "macro_f1_grouped": macro_f1(truth, judged) if grouped else None,
        "accuracy": float((judged == truth).mean()),
        **by_chance(truth, judged, studies, seed),
    }
    confusion = calls.groupby(["label", calls.iloc[:, -1].rename("call")]).size().unstack(fill_value=0)
    confusion = confusion.reindex(columns=confusion.index.union(confusion.columns, sort=False), fill_value=0)
    tables = {"calls": calls, "confusion": confusion, "rates": rates(confusion)}
    return Judgement(tables, headline, how_held_out(studies.max() + 1))


def how_held_out(studies: int) -> str:
    if studies > MOST_STUDY_FOLDS:
        return f"With the {studies} studies left out in {MOST_STUDY_FOLDS} groups"
    return f"With each of {studies} studies left out in turn" if studies > 1 else ON_A_RANDOM_SPLIT


def by_chance(truth: np.ndarray, calls: np.ndarray, groups: np.ndarray, seed: int) -> dict[str, float]:
    """The summary's figures for held-out calls against shuffled labels."""
    null = permutation_null(truth, calls, groups, seed=seed)
    return {"macro_f1_null": float(null.mean()), "macro_f1_null_95": float(np.quantile(null, 0.95))}


def rates(confusion: pd.DataFrame) -> pd.DataFrame:
    """Each label against the rest. The columns of `confusion` start with its rows."""
    counts = confusion.to_numpy()
    hits, actual, claimed = counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)[: len(counts)]
    rejections = counts.sum() - actual - claimed + hits
    table = pd.DataFrame({"tp": hits, "fp": claimed - hits, "tn": rejections, "fn": actual - hits}, confusion.index)
    return table.assign(
        sensitivity=hits / actual,
        specificity=table["tn"] / (table["tn"] + table["fp"]),
        accuracy=(hits + rejections) / counts.sum(),
    )
