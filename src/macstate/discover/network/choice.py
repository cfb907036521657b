"""Choosing the path that best orders labelled samples, and judging that choice on samples that it has not seen."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from macstate.core.chunks import Progress
from macstate.core.compiled import kernel
from macstate.core.errors import InputError, listing
from macstate.discover.judging import MOST_STUDY_FOLDS
from macstate.discover.network.build import Network, Settings, build, call_levels
from macstate.discover.network.levels import Levels
from macstate.expression.methods.smart import composite
from macstate.stats.basic import cross_counts
from macstate.stats.validation import grouped_folds, held_out_parts, stratified_folds

LEAST_MEMBERS, MOST_CLASSES = 3, 20
RANDOM_FOLDS = 10


@dataclass(frozen=True)
class Labels:
    names: pd.Index
    classes: np.ndarray
    """For each sample, or -1. Samples without a label still shape the network."""
    studies: np.ndarray

    @classmethod
    def of(cls, levels: Levels, label: str, studies: np.ndarray) -> "Labels":
        if levels.called:
            raise InputError("--label scores paths on expression, and a -bv.txt holds calls. Give the set's -expr.txt.")
        given = levels.design.labels(label)
        names, classes = given.categories, given.codes.astype(int)
        if not 2 <= len(names) <= MOST_CLASSES:
            raise InputError(
                f"Choosing a path takes 2 to {MOST_CLASSES} labels; column {label!r} has {len(names):,}: "
                f"{listing(names)}."
            )
        members = cross_counts(studies, classes, (studies.max() + 1, len(names)))
        if few := [
            f"{name!r} has {n}" for name, n in zip(names, members.sum(axis=0), strict=True) if n < LEAST_MEMBERS
        ]:
            raise InputError(
                f"Each label of {label!r} needs {LEAST_MEMBERS} samples, and {', '.join(few)}. Leave those labels "
                "blank: their samples still shape the network."
            )
        if len(alone := names[~members[(members > 0).sum(axis=1) > 1].any(axis=0)]):
            raise InputError(
                f"No study has {listing(alone)} beside another label, so a path could only tell the studies apart. "
                "Add such a study, or leave those labels blank."
            )
        return cls(names, classes, studies)

    def folds(self, seed: int) -> dict[str, np.ndarray]:
        """By the kind of split. Fold -1, of samples that could judge nothing, is never held out."""
        known = self.classes >= 0
        # Few labels make few folds, so that a fold still holds a pair to compare.
        count = min(RANDOM_FOLDS, np.sort(np.bincount(self.classes[known]))[-2])
        folds = {"random": np.full(len(known), -1)}
        folds["random"][known] = stratified_folds(self.classes[known], count, seed)
        if len(labelled := np.unique(self.studies[known])) > 1:
            used = np.isin(self.studies, labelled)
            folds["grouped"] = np.full(len(known), -1)
            folds["grouped"][used] = grouped_folds(np.zeros(used.sum()), self.studies[used], MOST_STUDY_FOLDS, seed)
        return folds


@dataclass(frozen=True)
class Choice:
    path: int
    areas: np.ndarray
    """Each path's AUC on the samples that it was chosen by."""
    scores: np.ndarray
    """Of the chosen path, for every sample."""
    above: np.ndarray
    """Classes x classes: 1 where the row scores above the column, -1 where below, and 0 where that is unknown."""
    centres: np.ndarray

    def calls(self) -> np.ndarray:
        return np.nanargmin(np.abs(self.scores[:, None] - self.centres), axis=1)


@dataclass(frozen=True)
class Trial:
    """Held-out results, for each sample: NaN and -1 where its fold found no path."""

    scores: np.ndarray
    calls: np.ndarray
    pairs: pd.DataFrame
    """For each two classes, their held-out `pairs`, and the share in the order that training gave (`auc`)."""

    @property
    def was_made(self) -> bool:
        return bool(np.isfinite(self.scores).any())

    @property
    def auc(self) -> float | None:
        return float(self.pairs["auc"].mean()) if self.pairs["auc"].count() else None


def path_scores(values: np.ndarray, thresholds: np.ndarray, network: Network, train: np.ndarray) -> np.ndarray:
    """Paths x samples, on the scale of the training samples. A missing value counts as its gene's mean."""
    steps = np.empty((len(network.steps), values.shape[1]))
    for step in range(len(steps)):
        rows = network.step_rows(step)
        own = values[rows].T.astype(float)
        mean, sd = np.nanmean(own[train], axis=0), np.nanstd(own[train], axis=0)
        weights = np.full((len(rows), 1), 1 / len(rows))
        steps[step] = composite(np.where(np.isnan(own), mean, own), thresholds[rows], sd, weights)[:, 0]
    return network.paths @ steps


def choose_path(scores: np.ndarray, labels: Labels, train: np.ndarray) -> Choice | None:
    """The path with the best mean AUC between two classes inside a study; of equals, the one that parts them most."""
    used = train & (labels.classes >= 0)
    own, classes, size = scores[:, used], labels.classes[used], len(labels.names)
    wins = count_wins(own, classes, labels.studies[used], size)
    losses = wins.transpose(0, 2, 1)
    if not len(scores) or not (compared := np.triu(wins[0] + losses[0], 1) > 0).any():
        return None
    areas = (np.maximum(wins, losses)[:, compared] / (wins + losses)[:, compared]).mean(axis=1)
    best = np.flatnonzero(areas >= areas.max() - 1e-12)
    tied = pd.DataFrame(own[best].T)
    left, total = (
        ((tied - tied.groupby(keys).transform("mean")) ** 2).sum()
        for keys in ([labels.studies[used], classes], labels.studies[used])
    )
    path = int(best[(left / total).fillna(1).argmin()])
    centres = pd.Series(own[path]).groupby(classes).median().reindex(range(size)).to_numpy()
    return Choice(path, areas, scores[path], np.sign(wins[path] - losses[path]), centres)


def cross_validate(
    values: np.ndarray,
    labels: Labels,
    folds: np.ndarray,
    groups: np.ndarray,
    settings: Settings,
    passes: Iterator[Progress | None],
) -> Trial:
    """Thresholds, network, paths and choice are made anew without each fold. Pairs are compared inside `groups`."""
    size = len(labels.names)
    scores, calls = np.full(len(folds), np.nan), np.full(len(folds), -1)
    right, pairs = np.zeros((2, size, size))
    for held_out in held_out_parts(folds):
        if choice := _choose_anew(values, labels, ~held_out, settings, next(passes)):
            scores[held_out], calls[held_out] = choice.scores[held_out], choice.calls()[held_out]
        known = held_out & (labels.classes >= 0)
        wins = count_wins(np.nan_to_num(scores[None, known]), labels.classes[known], groups[known], size)[0]
        # Without a path or an order, a pair counts as a coin toss.
        right += (wins + wins.T + (choice.above if choice else 0) * (wins - wins.T)) / 2
        pairs += wins + wins.T
    rows = [
        (labels.names[one], labels.names[other], int(pairs[one, other]), right[one, other] / pairs[one, other])
        for one, other in combinations(range(size), 2)
        if pairs[one, other] and np.isfinite(scores).any()
    ]
    table = pd.DataFrame(rows, columns=["label", "other", "pairs", "auc"])
    return Trial(scores, calls, table.astype({"pairs": int, "auc": float}))


def _choose_anew(
    values: np.ndarray, labels: Labels, train: np.ndarray, settings: Settings, progress: Progress | None
) -> Choice | None:
    if train.sum() < settings.rule.least_samples:
        return None
    thresholds, calls = call_levels(values, train)
    return choose_path(path_scores(values, thresholds, build(calls, settings, progress), train), labels, train)


def count_wins(scores: np.ndarray, classes: np.ndarray, groups: np.ndarray, size: int) -> np.ndarray:
    """Rows x classes x classes: the pairs inside a group in which the first class scores higher. A tie is half."""
    wins = np.zeros((len(scores), size, size))
    for group in np.unique(groups):
        own = np.ascontiguousarray(scores[:, groups == group])
        _add_wins(own, own.argsort(axis=1), classes[groups == group], wins)
    return wins


@kernel
def _add_wins(scores: np.ndarray, orders: np.ndarray, classes: np.ndarray, wins: np.ndarray) -> None:
    for row in range(len(scores)):
        below, order, start = np.zeros(wins.shape[1]), orders[row], 0
        while start < len(order):
            stop = start
            while stop < len(order) and (stop == start or scores[row, order[stop]] == scores[row, order[start]]):
                below[classes[order[stop]]] += 0.5
                stop += 1
            for at in range(start, stop):
                for other in range(len(below)):
                    wins[row, classes[order[at]], other] += below[other]
            for at in range(start, stop):
                below[classes[order[at]]] += 0.5
            start = stop
