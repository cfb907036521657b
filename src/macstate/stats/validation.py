"""Judging a classifier on samples that it has not seen."""

from collections.abc import Callable

import numpy as np


def stratified_folds(labels: np.ndarray, folds: int, seed: int = 0) -> np.ndarray:
    """A random fold for each sample, with every label spread evenly over the folds."""
    order = np.lexsort((np.random.default_rng(seed).random(len(labels)), labels))
    fold = np.empty(len(labels), int)
    fold[order] = np.arange(len(labels)) % folds
    return fold


def cross_predict(folds: np.ndarray, predict: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """`predict(held_out)` must train on the other samples, and return its calls for the held-out ones."""
    calls = np.empty(len(folds), object)
    for fold in np.unique(folds):
        calls[folds == fold] = predict(folds == fold)
    return calls


def macro_f1(truth: np.ndarray, calls: np.ndarray) -> float:
    """Over the true classes, given as whole numbers from 0. Any other call is -1, and wrong."""
    size = truth.max() + 1
    hits, actual = np.bincount(truth[truth == calls], minlength=size), np.bincount(truth, minlength=size)
    claimed = np.bincount(calls[calls >= 0], minlength=size)[:size]
    return float((2 * hits / np.maximum(actual + claimed, 1))[actual > 0].mean())


def permutation_null(
    truth: np.ndarray, calls: np.ndarray, groups: np.ndarray, rounds: int = 200, seed: int = 0
) -> np.ndarray:
    """The macro-F1 of held-out calls against labels shuffled inside each held-out group."""
    rng, order = np.random.default_rng(seed), np.argsort(groups, kind="stable")
    return np.array(
        [macro_f1(truth[np.lexsort((rng.random(len(truth)), groups))], calls[order]) for _ in range(rounds)]
    )
