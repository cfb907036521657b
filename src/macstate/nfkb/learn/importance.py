"""Which of the library's features tell the classes apart: SHAP values of the paper's XGBoost model."""

from functools import partial

import numpy as np
import pandas as pd

from macstate.nfkb.learn import trees
from macstate.nfkb.learn.balance import class_weights, sample_evenly
from macstate.nfkb.learn.jobs import Plan
from macstate.nfkb.learn.labels import FOLDS
from macstate.nfkb.learn.pruning import prune
from macstate.nfkb.library import CODONS, codon_of
from macstate.stats.validation import held_out_parts, stratified_folds

SAMPLINGS = 3
# One XGBoost fit cannot be interrupted, and on more cells it takes minutes.
_MOST_CELLS, _CELLS_EXPLAINED = 10_000, 300


def pruned(library: pd.DataFrame, seed: int) -> pd.DataFrame:
    return library.iloc[:, prune(library.to_numpy(), seed)]


def samplings(labels: np.ndarray, seed: int) -> list[np.ndarray]:
    """A few fifths of the cells, to hold out in turn."""
    return held_out_parts(stratified_folds(labels, FOLDS, seed))[:SAMPLINGS]


def plan(features: pd.DataFrame, labels: np.ndarray, classes: list[str], seed: int) -> Plan:
    """For features x classes, the most important first: the mean size of the SHAP values of held-out cells."""

    def finish(results: list[np.ndarray]) -> pd.DataFrame:
        table = pd.DataFrame(np.mean(results, axis=0, dtype=float), features.columns, classes)
        return table.iloc[np.argsort(-table.sum(axis=1).to_numpy(), kind="stable")].rename_axis("feature")

    explain = partial(_explain, features.to_numpy(), labels, len(classes), seed)
    return Plan([partial(explain, held_out) for held_out in samplings(labels, seed)], finish)


def _explain(values: np.ndarray, labels: np.ndarray, classes: int, seed: int, held_out: np.ndarray) -> np.ndarray:
    training, rows = (
        np.flatnonzero(among)[sample_evenly(labels[among], most, seed)]
        for among, most in ((~held_out, _MOST_CELLS), (held_out, _CELLS_EXPLAINED))
    )
    booster = trees.boost_as_published(values[training], labels[training], classes, seed)
    return np.average(np.abs(trees.shap_values(booster, values[rows])), 0, class_weights(labels[rows])).T


def importance_tables(shap: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """By feature and by codon, each with a column per class and their sum."""
    table, codons = shap.add_prefix("shap_"), shap.index.map(codon_of)
    table.insert(0, "importance", shap.sum(axis=1))
    by_codon = table.groupby(codons).sum().reindex(list(CODONS), fill_value=0.0)
    table.insert(0, "codon", codons)
    return {"importance": table, "codons": by_codon.rename_axis("codon")}
