"""The kinds of classifier. Each turns training cells into plain arrays, and those arrays into probabilities."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from macstate.nfkb.learn import Arrays, boosting, networks, ridge, trees
from macstate.nfkb.learn.calibration import softmax
from macstate.nfkb.learn.cells import Cells
from macstate.nfkb.learn.descriptors import MOTIF_COLUMNS, describe, gain_direction
from macstate.nfkb.learn.pruning import MOST_TAU, prune

DEFAULT = "ensemble"


@dataclass(frozen=True)
class Training:
    x: np.ndarray
    values: np.ndarray
    """The method's own inputs."""
    labels: np.ndarray
    classes: int
    seed: int
    epochs: int

    def take(self, rows: np.ndarray | slice) -> "Training":
        return replace(self, x=self.x[rows], values=self.values[rows], labels=self.labels[rows])


@dataclass(frozen=True)
class Method:
    description: str
    inputs: Callable[[Cells], np.ndarray]
    fit: Callable[[Training], Arrays]
    probabilities: Callable[[Arrays, np.ndarray], np.ndarray]
    expand: Callable[[np.ndarray], np.ndarray] = np.asarray
    """From `inputs` to the values that are learned from. They are many, so calling does this a chunk at a time."""


def _fit_ensemble(cells: Training) -> Arrays:
    gain = gain_direction(cells.x, cells.labels, cells.seed)
    # The motifs help the regression, and not the trees.
    boosted = boosting.fit(cells.values[:, :-MOTIF_COLUMNS], cells.labels, cells.classes, cells.seed)
    return boosted | ridge.fit(cells.values, cells.labels, cells.classes, gain, cells.seed)


def _ensemble(model: Arrays, values: np.ndarray) -> np.ndarray:
    return (softmax(ridge.margins(model, values)) + softmax(boosting.margins(model, values))) / 2


def _fit_xgboost(cells: Training) -> Arrays:
    kept = prune(cells.values, cells.seed)
    booster = trees.boost_as_published(cells.values[:, kept], cells.labels, cells.classes, cells.seed)
    return trees.from_booster(booster, cells.classes) | {"kept": kept}


METHODS = {
    DEFAULT: Method(
        "the mean of kernel ridge regression and boosted trees, on descriptors of each trace's level, shape, rise, "
        "texture and local motifs",
        lambda cells: cells.x,
        _fit_ensemble,
        _ensemble,
        describe,
    ),
    "xgboost": Method(
        f"XGBoost on the feature library of Singh et al., pruned to a Kendall tau of at most {MOST_TAU}",
        lambda cells: cells.library.to_numpy(),
        _fit_xgboost,
        lambda model, values: softmax(trees.total(model, values[:, model["kept"]])),
    ),
    "lstm": Method(
        f"an LSTM of {networks.UNITS} units on the standardised time points",
        lambda cells: cells.x,
        lambda cells: networks.fit_lstm(cells.x, cells.labels, cells.classes, cells.seed, cells.epochs),
        lambda model, x: softmax(networks.lstm_margins(model, x)),
    ),
    "dense": Method(
        f"a dense layer of {networks.UNITS} units on the standardised time points",
        lambda cells: cells.x,
        lambda cells: networks.fit_dense(cells.x, cells.labels, cells.classes, cells.seed, cells.epochs),
        lambda model, x: softmax(networks.dense_margins(model, x)),
    ),
    "forest": Method(
        "a random forest of 100 trees on the time points",
        lambda cells: cells.x,
        lambda cells: trees.grow_forest(cells.x, cells.labels, cells.classes, cells.seed),
        trees.total,
    ),
}
