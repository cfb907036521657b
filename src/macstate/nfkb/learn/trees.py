"""The paper's XGBoost and random forest. Both are kept as plain arrays, so calling cells needs neither library."""

import importlib
import json
import threading
from typing import Any

import numpy as np

from macstate.core.compiled import kernel
from macstate.core.errors import InputError
from macstate.nfkb.learn import Arrays
from macstate.nfkb.learn.balance import class_weights
from macstate.stats.validation import stratified_folds

_PAPER = {"objective": "multi:softprob", "base_score": 0.5, "nthread": 1, "max_depth": 6, "eta": 0.3, "max_bin": 64}
_MOST_ROUNDS, _PATIENCE = 1000, 10
_importing = threading.Lock()


def _imported(name: str) -> Any:
    """Both libraries import scikit-learn, whose modules import each other: two threads at once could fail."""
    with _importing:
        try:
            return importlib.import_module(name)
        except ValueError as error:  # XGBoost's own, which says what to install: on macOS, OpenMP.
            raise InputError(str(error)) from error


def _matrix(values: np.ndarray, labels: np.ndarray | None = None) -> Any:
    return _imported("xgboost").DMatrix(
        values, labels, weight=None if labels is None else class_weights(labels), nthread=1
    )


def validation_cells(labels: np.ndarray, seed: int) -> np.ndarray:
    """The quarter of a training part that tells when to stop: 20% of all cells, as in Singh et al."""
    return stratified_folds(labels, 4, seed) == 0


def boost_as_published(values: np.ndarray, labels: np.ndarray, classes: int, seed: int) -> Any:
    """XGBoost with the settings of Singh et al., cut at the round that was best for the `validation_cells`."""
    stopping = validation_cells(labels, seed)
    booster = _imported("xgboost").train(
        _PAPER | {"num_class": classes},
        _matrix(values[~stopping], labels[~stopping]),
        _MOST_ROUNDS,
        evals=[(_matrix(values[stopping], labels[stopping]), "stopping")],
        early_stopping_rounds=_PATIENCE,
        verbose_eval=False,
    )
    return booster[: booster.best_iteration + 1]


def calls(booster: Any, values: np.ndarray) -> np.ndarray:
    return booster.inplace_predict(values).argmax(axis=1)


def shap_values(booster: Any, values: np.ndarray) -> np.ndarray:
    """TreeSHAP: cells x classes x features, in log odds."""
    return booster.predict(_matrix(values), pred_contribs=True)[:, :, :-1]


def from_booster(booster: Any, classes: int) -> dict[str, np.ndarray]:
    """Its `total` gives log odds."""
    model = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
    trees = []
    for tree, label in zip(model["trees"], model["tree_info"], strict=True):
        # A leaf keeps its value where a split keeps its threshold. A split sends `value < threshold` left.
        numbers, left = np.array(tree["split_conditions"], np.float32), np.array(tree["left_children"])
        trees.append(
            {
                "children": np.column_stack([left, tree["right_children"]]),
                "column": np.array(tree["split_indices"]),
                "threshold": np.nextafter(numbers, np.float32(-np.inf)),
                "gaps_left": np.array(tree["default_left"], bool),
                "value": np.outer(numbers * (left < 0), np.arange(classes) == label),
            }
        )
    return _joined(trees)


def grow_forest(values: np.ndarray, labels: np.ndarray, classes: int, seed: int) -> dict[str, np.ndarray]:
    """Scikit-learn's forest of 100 trees. Its `total` gives probabilities."""
    forest = _imported("sklearn.ensemble").RandomForestClassifier(class_weight="balanced", random_state=seed)
    forest.fit(values, labels)
    return _joined(
        [
            {
                "children": np.column_stack([tree.children_left, tree.children_right]),
                "column": tree.feature,
                "threshold": tree.threshold,
                "gaps_left": tree.missing_go_to_left > 0,
                "value": (tree.value[:, 0] @ np.eye(classes)[forest.classes_] / len(forest)).astype(np.float32),
            }
            for tree in (estimator.tree_ for estimator in forest)
        ]
    )


def _joined(trees: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    nodes = {name: np.concatenate([tree[name] for tree in trees]) for name in trees[0]}
    return nodes | {"roots": np.cumsum([0, *(len(tree["column"]) for tree in trees[:-1])])}


def total(model: Arrays, values: np.ndarray) -> np.ndarray:
    """Cells x classes: the sum of the leaves that each cell reaches."""
    roots, nodes = model["roots"], np.arange(len(model["column"]))
    # Children come after their parent, and leaves have -1: so a leaf leads to itself, and no walk is endless.
    steps = np.maximum(model["children"] + np.repeat(roots, np.diff(np.r_[roots, len(nodes)]))[:, None], nodes[:, None])
    splits = (steps.astype(np.uint32), model["column"].clip(0).astype(np.uint32), model["threshold"].astype(float))
    return _total(np.ascontiguousarray(values.T, np.float32), roots, *splits, ~model["gaps_left"], model["value"])


@kernel(boundscheck=True)  # The nodes may come from a file.
def _total(
    values: np.ndarray,
    roots: np.ndarray,
    steps: np.ndarray,
    column: np.ndarray,
    threshold: np.ndarray,
    gaps_right: np.ndarray,
    value: np.ndarray,
) -> np.ndarray:
    """All cells go down a tree together, a level at a time, since a processor cannot guess one cell's turns."""
    sums, nodes = np.zeros((values.shape[1], value.shape[1])), np.empty(values.shape[1], np.uint32)
    for root in roots:
        nodes[:], moving = root, True
        while moving:
            moving = False
            for cell in range(len(nodes)):
                node = nodes[cell]
                own = values[column[node], cell]
                nodes[cell] = steps[node, np.uint8((own > threshold[node]) | (np.isnan(own) & gaps_right[node]))]
                moving |= nodes[cell] != node
        for cell in range(len(nodes)):
            for label in range(value.shape[1]):
                sums[cell, label] += value[nodes[cell], label]
    return sums
