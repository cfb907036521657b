"""The studies that the shipped state models learn from, and how their labels are used."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from studies import EXPRESSION, LABELLED, labels, opened

from macstate.discover.learn_state import learn, summarise
from macstate.expression import genes
from macstate.expression.state.fit import Contrast
from macstate.expression.state.model import EFFECT_PRIOR_STUDIES, LEAST_SD, REST_PRIOR, prior

ORIGINS = {"lima_thp1": "cell line", "sc_kang2018": "cultured monocyte", "sc_shalek2014": "GM-CSF culture"}
STAND_IN = 1 / 3
# Patterns of a sample's `detail`, with the state and weight that it is trained as.
RELABELLED = {
    "alasoo2018": [("; Salmonella", "LPS_early", STAND_IN), ("IFNg_Salmonella", "LPS_IFNg", STAND_IN)],
    "bmdm_mtb_ifnb": [
        ("no IFN-beta; (?:M. tub|HK).*; 4 h", "LPS_early", STAND_IN),
        ("no IFN-beta; M. tub.*; 24 h", "LPS_late", STAND_IN),
    ],
    # The study table of the pooled fold changes gives this study's M1 as LPS with IFNg.
    "gse129253": [("reactive only", "LPS_IFNg", 1.0)],
    # The response has not developed by two hours.
    "lima_thp1": [("; (?:30|60|90|120) min", None, 1.0)],
    # Its two records disagree on whether IFNg was given.
    "gse115354": [("LPS and IFNg", None, 1.0)],
}
POOLED_STUDIES = {"GSE18686", "GSE55536", "GSE85346", "gse123596", "gse129253"}
# Fold changes without their samples: file, state, weight, and the labelled studies that went into them.
PUBLISHED = {
    "human": [
        ("de_pillon_pooled/derived_human_M2vsM0.csv.gz", "IL4", 2.0, POOLED_STUDIES),
        ("de_gse191054/LPS_vs_PBS.txt.gz", "LPS_early", 0.5, set()),  # The time is not stated.
        ("de_gse191054/LPS_vs_PBS.txt.gz", "LPS_late", 0.5, set()),
    ],
    "mouse": [
        ("de_pillon_pooled/derived_mouse_M2vsM0.csv.gz", "IL4", 2.0, POOLED_STUDIES),
        # Its M1 is LPS with IFNg in 11 of 15 studies.
        ("de_pillon_pooled/derived_mouse_M1vsM0.csv.gz", "LPS_IFNg", 1.0, POOLED_STUDIES),
    ],
}


class Settings(NamedTuple):
    effect_prior: float = EFFECT_PRIOR_STUDIES
    rest_prior: float = REST_PRIOR
    least_sd: float = LEAST_SD


def groups_of(study, use=slice(None)):
    dataset = opened(study.file)
    table = labels(study.name).loc[dataset.samples].assign(origin=ORIGINS.get(study.name, "culture"), weight=1.0)
    table["state"] = table["state"].where(table["state"] != "other")
    for pattern, state, weight in RELABELLED.get(study.name, []):
        table.loc[table["detail"].str.contains(pattern), ["state", "weight"]] = state, weight
    table["state"] = table["state"].iloc[use]
    return summarise(dataset, table)


@cache
def all_groups(species):
    return [group for study in LABELLED if study.species == species for group in groups_of(study)]


@cache
def fold_changes(file, species):
    table = pd.read_csv(EXPRESSION / file, sep="," if ".csv" in file else "\t")
    found = genes.by_symbol(table.filter(["SYMBOL", "Gene_symbol"]).iloc[:, 0].to_numpy(), species)
    change = table["logFC"].where(table["logFC"] != 0).groupby(found).mean()
    return change.reindex(np.arange(len(genes.symbols(species)))).to_numpy()


@cache
def start(species):
    return prior(species)


def build(species, without, settings, extra=()):
    """The model from every study but those in `without`, and from no table that they went into."""
    published = [
        Contrast(state, fold_changes(file, species), weight)
        for file, state, weight, sources in PUBLISHED[species]
        if sources.isdisjoint(without)
    ]
    weight = np.full_like(start(species).effects, settings.effect_prior)
    begin = replace(start(species), effect_weight=weight, rest_prior=settings.rest_prior, least_sd=settings.least_sd)
    return learn(begin, [*(group for group in all_groups(species) if group.study not in without), *extra], published)
