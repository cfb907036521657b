"""Recursive elimination: how few features keep most of the accuracy."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from macstate.nfkb.learn import importance, trees
from macstate.nfkb.learn.jobs import Jobs
from macstate.stats.validation import macro_f1

START = 20
KEPT_SHARE = 0.9
TASKS = importance.SAMPLINGS + START * (START + 1) // 2 + START + 2


@dataclass(frozen=True)
class _Trial:
    """Scores a set of columns: the mean over `tests`, each of a model trained on the other cells."""

    values: np.ndarray
    labels: np.ndarray
    tests: list[np.ndarray]
    seed: int

    def __call__(self, columns: list[int]) -> float:
        values, classes, scores = self.values[:, columns], self.labels.max() + 1, []
        for test in self.tests:
            booster = trees.boost_as_published(values[~test], self.labels[~test], classes, self.seed)
            scores.append(macro_f1(self.labels[test], trees.calls(booster, values[test]), balanced=True))
        return float(np.mean(scores))


def eliminate(library: pd.DataFrame, labels: np.ndarray, classes: list[str], seed: int, jobs: Jobs) -> pd.DataFrame:
    """A row for all pruned features, then one for each size from 20 down to 1.

    A fifth of the cells take no part in pruning, ranking or elimination, and give `macro_f1`. The others give
    `macro_f1_selection`, by which features were chosen, and which therefore flatters.
    """
    test = importance.samplings(labels, seed)[0]
    features, own = importance.pruned(library[~test], seed), labels[~test]
    names = jobs.run(importance.plan(features, own, classes, seed))[0].index
    choose = _Trial(features[names].to_numpy(), own, importance.samplings(own, seed + 1), seed)

    sets = [list(range(size)) for size in dict.fromkeys((len(names), min(START, len(names))))]
    scores = jobs.each(choose, sets)
    while len(sets[-1]) > 1:
        # The least important goes on a tie.
        candidates = [[column for column in sets[-1] if column != dropped] for dropped in reversed(sets[-1])]
        tried = jobs.each(choose, candidates)
        sets.append(candidates[np.argmax(tried)])
        scores.append(max(tried))

    enough = np.flatnonzero(np.array(scores) >= KEPT_SHARE * scores[0])
    return pd.DataFrame(
        {
            "size": list(map(len, sets)),
            "macro_f1_selection": scores,
            "macro_f1": jobs.each(_Trial(library[names].to_numpy(), labels, [test], seed), sets),
            "selected": np.arange(len(sets)) == enough[-1],
            "features": [";".join(names[columns]) for columns in sets],
        }
    )
