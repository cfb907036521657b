"""Labelled data, and its scores from a model that has not seen the study."""

from functools import cache, cached_property

import numpy as np
import pandas as pd
from state_training import build
from studies import LABELLED, labels, linear_table
from tune_state import REACTIVE, true_states, tuned

import macstate
from macstate.core.modelfile import ModelFile
from macstate.expression.state.calls import NO_CALLS
from macstate.expression.state.model import family, to_file

COUNTED = [
    "alasoo2018",
    "gse36952",
    "E-MTAB-7572",
    "gse178999",
    "gse129253",
    "gse123596",
    "bmdm_mtb_ifnb",
    "gse115354",
]


class Fold:
    """One study: its linear values (genes x samples), labels, and the model to judge on it."""

    given_models = {}  # noqa: RUF012

    def __init__(self, name, source, values, known):
        self.name, self.species, self.cells = name, source.species, source.cells
        self.everything, self.detail = values, known["detail"]
        self.truth = true_states(known).loc[lambda states: states != "other"]
        self.values = values[self.truth.index]

    @cached_property
    def model(self):
        return self.given_models.get(self.species) or held_out_model(self.species, self.name)

    def score(self, values=None, truth=None, model=None, **options):
        values, truth = (self.values, self.truth) if values is None else (values, truth)
        options = {"methods": "state", "scale": "linear", "species": self.species} | options
        scores = macstate.profile(values, model=model or self.model, **options).scores
        return scores.assign(study=self.name, species=self.species, truth=np.asarray(truth))

    def thinned(self, depth, rng, cells=240):
        """Negative binomial cells (size 2) from each sample. A table of a third of the genes gets half the counts."""
        repeats = max(2, cells // self.values.shape[1])
        shares = np.repeat((self.values / self.values.sum()).to_numpy(), repeats, axis=1)
        depth *= 0.5 if len(shares) < 8000 else 1
        counts = rng.poisson(depth * shares * rng.gamma(2, 0.5, shares.shape))
        return pd.DataFrame(counts, self.values.index).add_prefix("cell_"), np.repeat(self.truth.to_numpy(), repeats)


def held_out_model(species, study, extra=()):
    """Both its settings and its fit come from the other studies alone."""
    return to_file(build(species, [study], tuned(species, without=study), extra), {})


def use_model(path):
    model = ModelFile.load(path)
    Fold.given_models[model.settings["species"]] = model


@cache
def folds():
    found = []
    for source in LABELLED:
        values = linear_table(source.file)
        for name, known in labels(source.name).loc[values.columns].groupby("study", sort=False):
            found.append(Fold(name, source, values[known.index], known))
    return [fold for fold in found if not Fold.given_models or fold.species in Fold.given_models]


def bulk():
    return [fold for fold in folds() if not fold.cells]


def counted():
    """RNA-seq studies that can be thinned to cells."""
    return [fold for fold in folds() if fold.name in COUNTED]


def judge(scores, column="state"):
    """Adds `exact` and `coarse`. A sample labelled only as M1 is exact when its coarse class is right."""
    call = scores[column].astype(object)
    coarse = call.map(family) == scores["truth"].map(family)
    stimulated = ~call.isin(["M0", *NO_CALLS]) & call.notna()
    return scores.assign(
        coarse=coarse,
        exact=(call == scores["truth"]) | (coarse & (scores["truth"] == REACTIVE)),
        stimulated=stimulated,
    )


def by_study(scores, column):
    """The mean over studies, so that each weighs the same."""
    return scores.groupby("study")[column].mean().mean()
