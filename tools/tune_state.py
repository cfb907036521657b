"""Choosing the state model's settings by leaving out one bulk study at a time."""

import itertools
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from state_training import RELABELLED, Settings, build, start
from studies import LABELLED, labels, opened

from macstate.expression.state.depth import BULK
from macstate.expression.state.model import family
from macstate.expression.state.projection import Projection
from macstate.expression.state.scorer import Scorer

GRID = [Settings(*values) for values in itertools.product((3.0, 8.0, 32.0), (0.2, 0.35, 0.5), (0.02, 0.05, 0.12))]
REACTIVE = "M1-like"


@dataclass(frozen=True, eq=False)
class Judge:
    """A bulk study's samples of known state, ranked once."""

    study: str
    species: str
    present: np.ndarray
    features: np.ndarray
    """Samples x the markers that are `present`."""
    right: np.ndarray
    """Samples x states: the calls that agree with the label."""


def true_states(known):
    return known["state"].mask(known["detail"].str.startswith("reactive only"), REACTIVE)


@cache
def judges():
    found = []
    for source in (source for source in LABELLED if not source.cells):
        dataset, model = opened(source.file), start(source.species)
        known = labels(source.name).loc[dataset.samples]
        usable = true_states(known) != "other"
        for pattern, state, _ in RELABELLED.get(source.name, []):
            usable &= ~known["detail"].str.contains(pattern) | (state is not None)
        for study in known.loc[usable, "study"].unique():
            own = (usable & (known["study"] == study)).to_numpy()
            (block,) = (block for chunk in dataset.chunks(own) for block in chunk.blocks())
            right = [[label in (state, family(state)) for state in model.labels] for label in true_states(known)[own]]
            scorer = Scorer(model, block.panel)
            features = scorer.ranks(block.values).features
            assert (features.depth == BULK).all()
            markers = features.dense()[:, : len(scorer.present)]
            found.append(Judge(study, source.species, scorer.present, markers, np.array(right)))
    return found


@cache
def losses(judge, without):
    """The judge's Brier score under each setting of the grid, from models that saw neither it nor `without`.

    The log loss would be ruled by two or three array studies that no setting gets right.
    """
    fitted = cache(lambda weight: build(judge.species, {judge.study, without}, Settings(effect_prior=weight)))
    found = []
    for settings in GRID:
        model = replace(fitted(settings.effect_prior), rest_prior=settings.rest_prior, least_sd=settings.least_sd)
        projection = Projection(model, judge.present, BULK)
        probabilities, _ = projection.prototypes.judge((judge.features - projection.rest) @ projection.weights.T)
        missed = 1 - (probabilities * judge.right).sum(axis=1)
        found.append((missed**2 + (probabilities**2 * ~judge.right).sum(axis=1)).mean())
    return np.array(found)


def tuned(species=None, without=None):
    """The best setting over the studies of both species, with no part for the study `without`, of `species`."""
    others = [judge for judge in judges() if judge.study != without]
    return GRID[sum(losses(judge, without if judge.species == species else None) for judge in others).argmin()]
