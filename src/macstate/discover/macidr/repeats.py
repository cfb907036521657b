"""macIDR's recipe: repeated cross-validation chooses penalties, and the median of their models is kept."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from macstate.core.chunks import map_chunks
from macstate.discover.macidr.elastic_net import Path, fit_path, penalty_path
from macstate.stats.validation import grouped_folds, held_out_parts, stratified_folds

_INNER_FOLDS = 4
_SMALL = 5_000_000  # Values, of which each thread holds a copy.


@dataclass(frozen=True)
class Problem:
    values: np.ndarray
    """Genes x samples."""
    labels: np.ndarray
    classes: int
    alpha: float

    def of(self, samples: np.ndarray) -> "Problem":
        return Problem(self.values.compress(samples, axis=1), self.labels[samples], self.classes, self.alpha)

    def penalties(self) -> np.ndarray:
        return penalty_path(self.values, self.labels, self.alpha)

    def fit(self, penalties: np.ndarray, **precision: float) -> Path:
        return fit_path(self.values, self.labels, self.classes, penalties, self.alpha, **precision)


def draw_folds(labels: np.ndarray, studies: np.ndarray, folds: int, repeats: int, seed: int) -> list[np.ndarray]:
    """Each repeat's folds: whole studies if there are several. With one study to a fold, repeats would be copies."""
    seeds = np.random.SeedSequence(seed).generate_state(repeats).tolist()
    if (count := len(np.unique(studies))) == 1:
        return [stratified_folds(labels, folds, own) for own in (seeds if len(labels) > folds else seeds[:1])]
    return [grouped_folds(labels, studies, folds, own) for own in (seeds if count > folds else seeds[:1])]


def cross_validate(
    problem: Problem, penalties: np.ndarray, repeats: Sequence[np.ndarray], **running: Any
) -> tuple[np.ndarray, np.ndarray]:
    """The held-out deviance and its standard error: repeats x the penalties that every fold solved.

    `running` is passed to `map_chunks`.
    """
    tasks = [part for folds in repeats for part in held_out_parts(folds)]
    work = partial(_held_out_deviance, problem, penalties)
    found = list(map_chunks(work, tasks, every_core=problem.values.size < _SMALL, **running))
    solved = min(map(len, found))
    deviance = np.array([own[:solved] for own in found]).reshape(len(repeats), -1, solved)
    shares = np.mean(tasks, axis=1).reshape(len(repeats), -1, 1)
    mean = (shares * deviance).sum(axis=1, keepdims=True)
    return mean[:, 0], np.sqrt((shares * (deviance - mean) ** 2).sum(axis=1) / (shares.shape[1] - 1))


def _held_out_deviance(problem: Problem, penalties: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    unseen = problem.of(held_out)
    return problem.of(~held_out).fit(penalties).deviance(unseen.values, unseen.labels)


def nested_calls(problem: Problem, studies: np.ndarray, seed: int, held_out: np.ndarray) -> np.ndarray:
    """The classes of the held-out samples, which take no part in choosing the penalty either."""
    seen = problem.of(~held_out)
    if not np.ptp(seen.labels):
        return seen.labels[:1].repeat(held_out.sum())
    penalties = seen.penalties()
    deviance, _ = cross_validate(seen, penalties, draw_folds(seen.labels, studies[~held_out], _INNER_FOLDS, 1, seed))
    path = seen.fit(penalties[: deviance.argmin() + 1])
    return path.probabilities(problem.of(held_out).values)[-1].argmax(axis=1)


def median_rule(coefficients: np.ndarray) -> np.ndarray:
    """Over the repeats (the first axis): the median of what is non-zero in more than half of them, zeros included."""
    return np.where((coefficients != 0).mean(axis=0) > 0.5, np.median(coefficients, axis=0), 0)
