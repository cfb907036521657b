"""Judging a classifier on samples that it has not seen: the folds, the scores and their nulls."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from macstate.stats.basic import cross_counts


def stratified_folds(labels: np.ndarray, folds: int, seed: int = 0) -> np.ndarray:
    """A random fold for each sample, with every label spread evenly over the folds."""
    order = np.lexsort((np.random.default_rng(seed).random(len(labels)), labels))
    fold = np.empty(len(labels), int)
    fold[order] = np.arange(len(labels)) % folds
    return fold


def grouped_folds(labels: np.ndarray, groups: np.ndarray, most: int | None = None, seed: int = 0) -> np.ndarray:
    """A fold for each sample that keeps every group whole. Each group is a fold, unless there are over `most`:
    then the groups of each label are spread evenly over `most` folds."""
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    return group if most is None or len(first) <= most else stratified_folds(labels[first], most, seed)[group]


def even_sample(groups: np.ndarray, most: int, seed: int) -> np.ndarray:
    """At most `most` random rows, in order, taken from the groups in turn."""
    order = np.random.default_rng(seed).permutation(len(groups))
    turn = pd.Series(order).groupby(groups[order]).cumcount().to_numpy()
    return np.sort(order[np.argsort(turn, kind="stable")[:most]])


def held_out_parts(folds: np.ndarray) -> list[np.ndarray]:
    """Which samples each fold holds out. Those of fold -1 are always for training."""
    return [folds == fold for fold in np.unique(folds[folds >= 0])]


def in_sample_order(parts: Sequence[np.ndarray], results: Iterable[np.ndarray]) -> np.ndarray:
    """The `results` of the held-out `parts`, calls or rows of probabilities, as one array over the tested samples."""
    return np.concatenate(list(results))[np.argsort(np.concatenate([np.flatnonzero(part) for part in parts]))]


def cross_predict(folds: np.ndarray, predict: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """`predict(held_out)` must train on the other samples, and return its calls for the held-out ones.

    Every sample is tested. To keep some for training, or to run the folds in parallel, use the two functions above.
    """
    parts = [folds == fold for fold in np.unique(folds)]
    return in_sample_order(parts, map(predict, parts))


def confusion(truth: np.ndarray, calls: np.ndarray) -> np.ndarray:
    """True x called classes, given as whole numbers from 0. A last column counts every other call, such as -1."""
    size = int(truth.max()) + 1
    return cross_counts(truth, np.where((calls >= 0) & (calls < size), calls, size), (size, size + 1))


def class_f1(counts: np.ndarray) -> np.ndarray:
    """From true x called classes, whose columns start with its rows. NaN for a class with no true sample."""
    actual = counts.sum(axis=1)
    return 2 * counts.diagonal() / np.where(actual > 0, actual + counts.sum(axis=0)[: len(counts)], np.nan)


def macro_f1(truth: np.ndarray, calls: np.ndarray, *, balanced: bool = False) -> float:
    """The mean over the true classes; any other call is wrong. `balanced`: as if they were all of one size."""
    counts = confusion(truth, calls)
    actual = counts.sum(axis=1)
    return float(class_f1(counts / np.maximum(actual, 1)[:, None] if balanced else counts)[actual > 0].mean())


def balanced_accuracy(truth: np.ndarray, calls: np.ndarray) -> float:
    """The mean over the true classes of the share that is called right."""
    counts = confusion(truth, calls)
    actual = counts.sum(axis=1)
    return float((counts.diagonal()[actual > 0] / actual[actual > 0]).mean())


def null_p(observed: float, null: np.ndarray) -> float:
    """How often shuffled labels score as well. The true labels count as one shuffle, so this is never 0."""
    return float((1 + (null >= observed - 1e-12).sum()) / (1 + len(null)))


def shuffles(labels: np.ndarray, groups: np.ndarray, rounds: int, seed: int = 0) -> Iterator[np.ndarray]:
    """Where each group has one label, whole groups swap labels. Otherwise labels are shuffled inside each group."""
    rng = np.random.default_rng(seed)
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    if (labels == labels[first][group]).all():
        return (rng.permutation(labels[first])[group] for _ in range(rounds))
    place = np.argsort(np.argsort(group, kind="stable"))
    return (labels[np.lexsort((rng.random(len(group)), group))][place] for _ in range(rounds))


def permutation_null(
    truth: np.ndarray, calls: np.ndarray, groups: np.ndarray, rounds: int = 200, seed: int = 0
) -> np.ndarray:
    """The macro-F1 of the same held-out calls against each of the `shuffles` of the true labels."""
    return refit_null(truth, groups, lambda labels: macro_f1(labels, calls), rounds, seed)


def refit_null(
    labels: np.ndarray, groups: np.ndarray, score: Callable[[np.ndarray], float], rounds: int = 100, seed: int = 0
) -> np.ndarray:
    """`score(labels)`, which trains and tests anew, for each of the `shuffles`."""
    return np.array(list(map(score, shuffles(labels, groups, rounds, seed))))
