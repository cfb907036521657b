"""From a state's comparisons to its signature, and how well that separates in studies that took no part."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from macstate.discover.meta.effects import normal_score
from macstate.discover.meta.studies import Comparison
from macstate.stats import basic

MOST_EACH_WAY, LEAST_GENES = 50, 5
_FDR, _AGREEING, _LEAST_CHANGE = 0.05, 0.8, 0.5


@dataclass(frozen=True)
class Votes:
    """Sums over studies for each gene, so that one study is left out by subtracting it."""

    studies: int
    sums: np.ndarray
    """The rows: studies that measure the gene, their z, their direction, their change and their controls' level."""

    @classmethod
    def of(cls, comparison: Comparison, genes: int) -> "Votes":
        study, sums = comparison.study, np.zeros((5, genes))
        resting = study.levels[study.control].mean(axis=0)
        change = study.levels[comparison.treated].mean(axis=0) - resting
        z = normal_score(comparison.change / np.sqrt(comparison.change_variance), comparison.df)
        own = np.array([np.ones(len(change)), z, np.sign(comparison.change), change, resting])
        sums[:, study.genes] = np.where(np.isfinite(change), own, 0)
        return cls(1, sums)

    def signature(self) -> np.ndarray:
        """Each gene's mean change if it is chosen, and otherwise 0.

        The random-effects z of a huge change is small, since its size varies between studies. So the candidates
        are those that Stouffer's test of the moderated t's finds, and that move one way.
        """
        count, z, direction, total, _ = self.sums
        tested, change = count >= max(self.studies / 2, min(self.studies, 2)), total / np.maximum(count, 1)
        p = basic.adjust(np.where(tested, 2 * scipy.special.ndtr(-np.abs(z) / np.sqrt(np.maximum(count, 1))), np.nan))
        agreeing = (count + direction * np.sign(change)) / 2 >= _AGREEING * count
        change = np.where((p < _FDR) & agreeing & (np.abs(change) >= _LEAST_CHANGE), change, 0)
        order = np.flatnonzero(change)[np.argsort(change[change != 0], kind="stable")]
        down, up = order[change[order] < 0], order[change[order] > 0]
        change[np.r_[down[MOST_EACH_WAY:], up[:-MOST_EACH_WAY]]] = 0
        return change * (np.count_nonzero(change) >= LEAST_GENES)


def learn(comparisons: Sequence[Comparison], genes: int) -> tuple[np.ndarray, np.ndarray, list[float]]:
    """Over all genes: the signature, and the controls' level. Then each study's AUC by the others' signature."""
    votes = [Votes.of(own, genes) for own in comparisons]
    every = Votes(len(votes), np.sum([own.sums for own in votes], axis=0))
    areas = [
        _area(comparison, Votes(every.studies - 1, every.sums - own.sums)) if len(votes) > 1 else np.nan
        for comparison, own in zip(comparisons, votes, strict=True)
    ]
    return every.signature(), every.sums[-1] / np.maximum(every.sums[0], 1), areas


def _area(comparison: Comparison, others: Votes) -> float:
    study = comparison.study
    weights = others.signature()[study.genes]
    scores = study.levels[:, weights != 0] @ weights[weights != 0]
    areas = basic.auc(np.sort(scores[comparison.treated]), np.sort(scores[study.control]))
    return areas if weights.any() else np.nan
