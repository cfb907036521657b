"""Gradient boosting with tiny trees, each of which asks every cell the same three questions and serves all classes.

A question is whether a column lies above a threshold, and each tree picks its own from a few that are drawn at random.
On many redundant columns that is as accurate as XGBoost's search of them all, at a fraction of the cost.
"""

import numpy as np

from macstate.core.compiled import kernel
from macstate.nfkb.learn import Arrays
from macstate.nfkb.learn.balance import class_weights

_TREES, _DEPTH, _CANDIDATES = 400, 3, 128
_RATE, _RIDGE = 0.1, 10.0
# So many cells pick a tree's questions. All cells set its leaves.
_CELLS_FOR_QUESTIONS = 5000


def fit(values: np.ndarray, labels: np.ndarray, classes: int, seed: int) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(values))
    values, labels = np.ascontiguousarray(values[order], np.float32), labels[order]
    columns = rng.integers(values.shape[1], size=(_TREES, _CANDIDATES), dtype=np.uint32)
    thresholds = values[rng.integers(len(values), size=columns.shape), columns]
    asked, leaves = _boost(values, labels, class_weights(labels), classes, columns, thresholds)
    return {
        "questions": np.take_along_axis(columns, asked, 1),
        "thresholds": np.take_along_axis(thresholds, asked, 1),
        "leaves": leaves.astype(np.float32),
    }


def margins(model: Arrays, values: np.ndarray) -> np.ndarray:
    """Cells x classes, in log odds."""
    by_column = np.ascontiguousarray(values[:, : model["questions"].max() + 1].T)
    answers = (by_column[model["questions"]] > model["thresholds"][:, :, None]).view(np.uint8)
    return _sum_leaves(model["leaves"], sum(answers[:, level] << level for level in range(_DEPTH)))


@kernel(boundscheck=True)  # The leaves may come from a file.
def _sum_leaves(leaves: np.ndarray, reached: np.ndarray) -> np.ndarray:
    sums = np.zeros((reached.shape[1], leaves.shape[2]))
    for tree in range(len(reached)):
        for cell in range(len(sums)):
            for label in range(sums.shape[1]):
                sums[cell, label] += leaves[tree, reached[tree, cell], label]
    return sums


@kernel(error_model="numpy")
def _boost(
    values: np.ndarray, labels: np.ndarray, weights: np.ndarray, classes: int, columns: np.ndarray, limits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Which of its candidates each tree asks, and its leaves: a Newton step on the cross-entropy for each class."""
    by_column, cells, some = values.T.copy(), len(labels), min(len(labels), _CELLS_FOR_QUESTIONS)
    asked, leaves = np.empty((_TREES, _DEPTH), np.int64), np.zeros((_TREES, 2**_DEPTH, classes))
    probabilities, leaf = np.full((cells, classes), 1 / classes), np.empty(cells, np.uint8)
    answers, pulls = np.empty((some, _CANDIDATES), np.uint8), np.empty((some, classes + 1), np.float32)
    for tree in range(_TREES):
        start = tree * some % (cells - some + 1)
        for at in range(some):
            cell, doubt = start + at, 0.0
            for candidate in range(columns.shape[1]):
                answers[at, candidate] = values[cell, columns[tree, candidate]] > limits[tree, candidate]
            for label in range(classes):
                pulls[at, label] = weights[cell] * ((labels[cell] == label) - probabilities[cell, label])
                doubt += probabilities[cell, label] * (1 - probabilities[cell, label])
            pulls[at, classes] = weights[cell] * doubt / classes
        _pick(answers, pulls, asked[tree])
        leaf[:] = 0
        for level, candidate in enumerate(asked[tree]):
            own, limit = by_column[columns[tree, candidate]], limits[tree, candidate]
            for cell in range(cells):
                leaf[cell] |= (own[cell] > limit) << level
        _step(leaf, labels, weights, probabilities, leaves[tree])
    return asked, leaves


@kernel(error_model="numpy", fastmath={"contract"})
def _pick(answers: np.ndarray, pulls: np.ndarray, asked: np.ndarray) -> None:
    """Fill `asked`, level by level, with the candidate that gains most over all nodes.

    `pulls` holds each cell's gradient for every class and, last, their mean curvature.
    """
    node, last, ridge = np.zeros(len(answers), np.int64), pulls.shape[1] - 1, np.float32(_RIDGE)
    for level in range(_DEPTH):
        above = np.zeros((2**level, last + 1, _CANDIDATES), np.float32)
        totals, gains = np.zeros((2**level, last + 1), np.float32), np.zeros(_CANDIDATES, np.float32)
        for cell in range(len(answers)):
            at = node[cell]
            for label in range(last + 1):
                pull = pulls[cell, label]
                totals[at, label] += pull
                for candidate in range(answers.shape[1]):
                    above[at, label, candidate] += pull * np.float32(answers[cell, candidate])
        for at in range(2**level):
            for label in range(last):
                for candidate in range(answers.shape[1]):
                    pull, size = above[at, label, candidate], above[at, last, candidate]
                    rest = totals[at, label] - pull
                    gains[candidate] += pull * pull / (size + ridge) + rest * rest / (totals[at, last] - size + ridge)
        asked[level] = gains.argmax()
        for cell in range(len(answers)):
            node[cell] |= answers[cell, asked[level]] << level


@kernel(error_model="numpy")
def _step(
    leaf: np.ndarray, labels: np.ndarray, weights: np.ndarray, probabilities: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out` (leaves x classes), and move the `probabilities` by it."""
    curvatures, classes = np.full(out.shape, _RIDGE), out.shape[1]
    for cell in range(len(leaf)):
        at, weight = leaf[cell], weights[cell]
        out[at, labels[cell]] += weight
        for label in range(classes):
            out[at, label] -= weight * probabilities[cell, label]
            curvatures[at, label] += weight * probabilities[cell, label] * (1 - probabilities[cell, label])
    factors = np.empty(out.shape)
    for at in range(len(out)):
        for label in range(classes):
            out[at, label] *= _RATE / curvatures[at, label]
            factors[at, label] = np.exp(out[at, label])
    for cell in range(len(leaf)):
        at, total = leaf[cell], 0.0
        for label in range(classes):
            total += probabilities[cell, label] * factors[at, label]
        share = 1 / total
        for label in range(classes):
            probabilities[cell, label] *= factors[at, label] * share
