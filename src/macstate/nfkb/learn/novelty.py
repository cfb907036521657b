"""How unlike the training data a cell or an experiment is. Probabilities add up to 1 even for nonsense."""

import numpy as np
import pandas as pd

from macstate.nfkb.learn import Arrays
from macstate.nfkb.learn.balance import sample_evenly
from macstate.nfkb.learn.descriptors import level, roughness
from macstate.stats.embedding import nearest
from macstate.stats.validation import held_out_parts

VIEWS = {"level": level, "roughness": roughness}
"""The two sides of a trace that are compared with the training cells."""
_REFERENCES, _CELLS_FOR_LIMIT, _NEIGHBOURS = 1000, 5000, 5
_FAMILIAR = 0.99
# An experiment may stray this many times as far as a held-out one did, and always this many SDs of the cells.
_LEEWAY, _LEAST_DRIFT = 1.5, 0.25
_MOST_CENTRES = 200
_MIXING_ROUNDS = 200


def fit(x: np.ndarray, labels: np.ndarray, experiments: np.ndarray, folds: np.ndarray | None, seed: int) -> Arrays:
    """Half of the cells at most become references, and the others show how far from them a true cell can lie.

    Likewise the experiments of each of the `folds` show how far from the other folds' a true experiment can lie.
    """
    references = sample_evenly(labels, min(_REFERENCES, len(x) // 2), seed)
    others = np.random.default_rng(seed).permutation(np.delete(np.arange(len(x)), references))[:_CELLS_FOR_LIMIT]
    _, first, sizes = np.unique(experiments, return_index=True, return_counts=True)
    chosen = sample_evenly(labels[first], _MOST_CENTRES, seed)
    model = {}
    for name, points in views(x).items():
        model[f"{name}_sd"] = points.std(axis=0) + 0.05
        points = points / model[f"{name}_sd"]
        model[name] = points[references]
        model[f"{name}_limit"] = np.quantile(_distances(model[name], points[others]), _FAMILIAR, keepdims=True) + 1e-6
        model[f"{name}_centres"] = centres = _means(points, experiments)[chosen]
        drift = 0.0 if folds is None else _held_out_drift(centres, sizes[chosen], folds[first[chosen]])
        model[f"{name}_drift"] = np.array([max(_LEEWAY * drift, _LEAST_DRIFT)])
    return model


def views(x: np.ndarray) -> dict[str, np.ndarray]:
    return {name: view(x) for name, view in VIEWS.items()}


def of_cells(model: Arrays, seen: Arrays) -> np.ndarray:
    """Above 1, one of a cell's `views` is further from the references than 99% of training cells' are."""
    scores = [_distances(model[name], seen[name] / model[f"{name}_sd"]) / model[f"{name}_limit"] for name in seen]
    return np.max(scores, axis=0)


def of_experiments(model: Arrays, seen: Arrays, experiments: np.ndarray) -> np.ndarray:
    """Above 1, the mean of one of an experiment's `views` is that of no mixture of the training experiments.

    Cells vary so much that another microscope, dose or frame rate leaves most of them in range. Their mean shows it.
    """
    chance = 4 / np.bincount(experiments)  # Twice the standard error, squared.
    scores = []
    for name, points in seen.items():
        squares = _squared_drifts(model[f"{name}_centres"], _means(points, experiments) / model[f"{name}_sd"])
        scores.append(np.sqrt(squares / (model[f"{name}_drift"] ** 2 + chance)))
    return np.max(scores, axis=0)


def _distances(references: np.ndarray, points: np.ndarray) -> np.ndarray:
    return nearest(references, points, count=_NEIGHBOURS)[1].mean(axis=1)


def _means(points: np.ndarray, experiments: np.ndarray) -> np.ndarray:
    return pd.DataFrame(points, dtype=float).groupby(experiments).mean().to_numpy()


def _squared_drifts(centres: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Each mean's mean square distance from the nearest mixture of the centres, by Frank and Wolfe's method."""
    mixtures = centres[nearest(centres, means, count=1)[0][:, 0]]
    for _ in range(_MIXING_ROUNDS):
        gaps = means - mixtures
        moves = centres[(gaps @ centres.T).argmax(axis=1)] - mixtures
        mixtures += moves * ((gaps * moves).sum(axis=1) / (np.square(moves).sum(axis=1) + 1e-12)).clip(0, 1)[:, None]
    return np.square(means - mixtures).mean(axis=1)


def _held_out_drift(centres: np.ndarray, sizes: np.ndarray, folds: np.ndarray) -> float:
    """The largest, less what comes of having few cells."""
    parts = [part for part in held_out_parts(folds) if not part.all()]
    squares = [(_squared_drifts(centres[~part], centres[part]) - 1 / sizes[part]).max() for part in parts]
    return float(np.sqrt(max([0, *squares])))
