"""Kernel ridge regression on landmark cells, so that time grows with the cells and the model does not."""

import numpy as np

from macstate.nfkb.learn import Arrays
from macstate.nfkb.learn.balance import class_weights, sample_evenly

_LANDMARKS, _CELLS_PER_LANDMARK = (1000, 1500), 6
_COMPONENTS, _CELLS_FOR_AXES, _CELLS_AT_ONCE = 160, 2000, 2000
_RIDGE, _REACH, _MOST_SDS = 0.6, 0.5, 4
# What is left of a difference that a change of gain could explain.
_NUISANCE_KEPT = 0.3
# Turns scores near 0 and 1 into about calibrated log odds.
_SHARPNESS = 7


def fit(values: np.ndarray, labels: np.ndarray, classes: int, nuisance: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    """`nuisance` is a direction of `values` in which experiments differ for no reason of biology."""
    model = {"mean": values.mean(axis=0), "sd": values.std(axis=0) + 1e-3}
    sample = _standard(model, values[sample_evenly(labels, _CELLS_FOR_AXES, seed)])
    model["axes"] = _axes(sample - sample.mean(axis=0), nuisance / model["sd"], seed)
    chosen = sample_evenly(labels, int(np.clip(len(values) // _CELLS_PER_LANDMARK, *_LANDMARKS)), seed)
    model["landmarks"] = landmarks = _project(model, values[chosen])

    roots = np.sqrt(class_weights(labels))[:, None]
    targets = (np.eye(classes)[labels] - 1 / classes) * roots
    normal = _RIDGE * _similarity(landmarks.astype(float), landmarks.astype(float)) + 1e-6 * np.eye(len(landmarks))
    moments = np.zeros((len(landmarks), classes))
    for start in range(0, len(values), _CELLS_AT_ONCE):
        rows = slice(start, start + _CELLS_AT_ONCE)
        design = _similarity(_project(model, values[rows]), landmarks) * roots[rows]
        normal += design.T @ design
        moments += design.T @ targets[rows]
    return model | {"weights": np.linalg.solve(normal, moments).astype(np.float32)}


def margins(model: Arrays, values: np.ndarray) -> np.ndarray:
    return _SHARPNESS * (_similarity(_project(model, values), model["landmarks"]) @ model["weights"]).astype(float)


def _standard(model: Arrays, values: np.ndarray) -> np.ndarray:
    scores = values - model["mean"]
    scores /= model["sd"]
    return scores.clip(-_MOST_SDS, _MOST_SDS, out=scores)


def _project(model: Arrays, values: np.ndarray) -> np.ndarray:
    return _standard(model, values) @ model["axes"]


def _axes(sample: np.ndarray, nuisance: np.ndarray, seed: int) -> np.ndarray:
    """Axes that span the main components once the nuisance is damped, scaled to a total variance of 1.

    Distances need only the space and not its principal axes, and two rounds of subspace iteration come close enough.
    """
    nuisance = nuisance / (np.linalg.norm(nuisance) + 1e-12)

    def damped(axes: np.ndarray) -> np.ndarray:
        return axes - (1 - _NUISANCE_KEPT) * np.outer(nuisance, nuisance @ axes)

    axes = np.random.default_rng(seed).standard_normal((sample.shape[1], _COMPONENTS), np.float32)
    for _ in range(2):
        axes = damped(np.linalg.qr(damped(sample.T @ (sample @ axes)))[0])
    return axes / np.sqrt(max((sample @ axes).var(axis=0).sum(), np.float32(1)))


def _similarity(points: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    exponent = points @ (2 * _REACH * landmarks.T)
    exponent -= _REACH * np.square(points).sum(axis=1)[:, None]
    exponent -= _REACH * np.square(landmarks).sum(axis=1)
    return np.exp(exponent, out=exponent)
