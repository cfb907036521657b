"""Whether cells tell their group, judged on movies that the classifier has not seen."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import ndtri

from macstate.core.chunks import Progress
from macstate.movie.motion import classifiers
from macstate.movie.motion.classifiers import Classifier
from macstate.stats.basic import cross_counts
from macstate.stats.validation import (
    cross_predict,
    grouped_folds,
    macro_f1,
    null_p,
    permutation_null,
    refit_null,
    stratified_folds,
)

MOST_FOLDS, RANDOM_FOLDS = 30, 5
LEAST_CELLS = 5


@dataclass(frozen=True)
class Cells:
    """Whole numbers from 0 for each cell."""

    label: np.ndarray
    movie: np.ndarray
    block: np.ndarray
    """What is held out together: a movie, or all the movies of a replicate."""
    stratum: np.ndarray

    def take(self, rows: np.ndarray) -> "Cells":
        return Cells(self.label[rows], self.movie[rows], self.block[rows], self.stratum[rows])

    def testable(self) -> np.ndarray:
        """The cells whose label is still there to learn when their block is held out."""
        counts = cross_counts(self.label, self.block, (self.label.max() + 1, self.block.max() + 1))
        return (np.count_nonzero(counts, axis=1) > 1)[self.label]


def normal_scores(features: pd.DataFrame) -> np.ndarray:
    """Ranks on a normal scale, which tames the long tails of tracking errors. A gap becomes the median."""
    return np.nan_to_num(ndtri(((features.rank() - 0.5) / features.count()).to_numpy(float)))


def predict(
    classifier: Classifier, features: np.ndarray, cells: Cells, labels: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    return cross_predict(
        folds, lambda held: classifier(features[~held], labels[~held], cells.movie[~held], features[held])
    )


def random_split(classifier: Classifier, features: np.ndarray, cells: Cells, seed: int) -> np.ndarray:
    return predict(classifier, features, cells, cells.label, stratified_folds(cells.label, RANDOM_FOLDS, seed))


def held_out(classifier: Classifier, features: np.ndarray, cells: Cells, labels: np.ndarray, seed: int) -> np.ndarray:
    return predict(classifier, features, cells, labels, grouped_folds(labels, cells.block, MOST_FOLDS, seed))


def null(
    classifier: Classifier, features: np.ndarray, cells: Cells, rounds: int, seed: int, progress: Progress | None = None
) -> np.ndarray:
    """The held-out macro-F1 when labels are shuffled and the classifier is trained again.

    Cells that share a block and a label move together, since they are not independent. Labels stay inside their
    stratum, and inside their block where blocks hold several, as donors do.
    """
    units, unit = np.unique([cells.stratum, cells.block, cells.label], axis=1, return_inverse=True)
    blocks = np.unique(units[:2], axis=1, return_inverse=True)[1]
    done = iter(range(1, rounds + 1))

    def score(labels: np.ndarray) -> float:
        value = macro_f1(labels[unit], held_out(classifier, features, cells, labels[unit], seed))
        if progress:
            progress(next(done), rounds)
        return value

    return refit_null(units[2], blocks if blocks.max() + 1 < len(blocks) else units[0], score, rounds, seed)


def against(score: float, shuffled: np.ndarray) -> dict[str, float]:
    return {
        "null_mean": float(shuffled.mean()),
        "null_95": float(np.quantile(shuffled, 0.95)),
        "p": null_p(score, shuffled),
    }


def shape_pairs(features: np.ndarray, cells: Cells, names: list[str], rounds: int, seed: int) -> pd.DataFrame:
    """The paper's question, by QDA: does movement tell two shape classes apart? Labels are shuffled inside movies."""
    rows = []
    for pair in combinations(np.flatnonzero(np.bincount(cells.label) >= 2 * LEAST_CELLS), 2):
        own, x = cells.take(inside := np.isin(cells.label, pair)), features[inside]
        row = {"shape_class": names[pair[0]], "other": names[pair[1]], "cells": len(x)}
        row["macro_f1"] = macro_f1(own.label, random_split(classifiers.qda, x, own, seed))
        if own.testable().all():
            calls = held_out(classifiers.qda, x, own, own.label, seed)
            row["macro_f1_grouped"] = score = macro_f1(own.label, calls)
            row |= against(score, permutation_null(own.label, calls, own.movie, rounds, seed))
        rows.append(row)
    columns = ["shape_class", "other", "cells", "macro_f1", "macro_f1_grouped", "null_mean", "null_95"]
    return pd.DataFrame(rows, columns=columns).set_index("shape_class")
