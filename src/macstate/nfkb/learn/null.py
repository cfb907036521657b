"""The score that labels with no meaning would get."""

from dataclasses import dataclass

import numpy as np

from macstate.nfkb.learn.balance import sample_evenly
from macstate.nfkb.learn.labels import Labels
from macstate.stats.discriminant import Discriminant, class_moments
from macstate.stats.validation import held_out_parts, macro_f1, null_p, permutation_null, refit_null

ROUNDS, _ROUNDS_OF_CELLS = 199, 30
_MOST_CELLS, _SHRINKAGE, _MOST_SDS = 6000, 0.3, 4


@dataclass(frozen=True)
class Null:
    chance: float
    """The mean macro-F1 of shuffled labels."""
    p: float | None = None


def cell_null(truth: np.ndarray, calls: np.ndarray, folds: np.ndarray, seed: int) -> Null:
    """Cells are not replicates, so this gives the level of chance and no p-value."""
    return Null(float(permutation_null(truth, calls, folds, _ROUNDS_OF_CELLS, seed).mean()))


def experiment_null(values: np.ndarray, labels: Labels, folds: np.ndarray, seed: int) -> tuple[float, float]:
    """The fields of `Null`, when whole experiments swap labels inside each fold and stratum.

    For each swap a classifier is trained and tested anew. That one is a shrunken linear discriminant of the same
    inputs, whose covariance ignores the labels, since then nearly all of its work can be done once.
    """
    rows, first = sample_evenly(labels.experiment, _MOST_CELLS, seed), labels.first_cells
    points, experiment, parts = _standardised(values[rows]), labels.experiment[rows], held_out_parts(folds[rows])
    trained = []
    for held_out in parts:
        known, own = np.unique(experiment[~held_out], return_inverse=True)
        means, spread = class_moments(points[~held_out], own)
        spread += np.cov(means.T, bias=True, dtype=np.float32) + _SHRINKAGE * np.eye(len(spread), dtype=np.float32)
        model = Discriminant.of(means, spread)
        trained.append((known, model, model.projections(points[held_out])))
    tested = np.concatenate([experiment[held_out] for held_out in parts])

    def score(label_of: np.ndarray) -> float:
        calls = [_calls(model, seen, label_of[known]) for known, model, seen in trained]
        return macro_f1(label_of[tested], np.concatenate(calls))

    blocks = folds[first] * len(labels.stratum.categories) + labels.stratum.codes[first]
    scores = refit_null(labels.codes[first], blocks, score, ROUNDS, seed)
    return float(scores.mean()), null_p(score(labels.codes[first]), scores)


def _standardised(values: np.ndarray) -> np.ndarray:
    """With gaps at the mean."""
    known = np.isfinite(values)
    counts = known.sum(axis=0, dtype=np.float32).clip(1)
    centred = np.where(known, values - values.sum(axis=0, where=known) / counts, 0)
    return (centred / (np.sqrt(np.square(centred).sum(axis=0) / counts) + 1e-6)).clip(-_MOST_SDS, _MOST_SDS)


def _calls(experiments: Discriminant, projections: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each class is the mean of the `experiments` that have its label."""
    classes = np.unique(labels)
    members = (labels[:, None] == classes).astype(np.float32)
    return classes[experiments.mixed_likeness(projections, members / members.sum(axis=0)).argmax(axis=1)]
