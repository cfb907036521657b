"""The threat axis, from the host's own TNF to microbial ligands, and how far ligands' responses converge."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
import scipy

from macstate.nfkb.learn.balance import sample_each
from macstate.nfkb.learn.labels import FOLDS, LEAST_CELLS, replicate_folds
from macstate.nfkb.library import CODONS
from macstate.nfkb.ligands import HOST, MICROBIAL, source_of
from macstate.stats.discriminant import Discriminant, class_moments, shrunk
from macstate.stats.validation import balanced_accuracy, cross_predict, stratified_folds

# Singh et al. use six codons, and name no feature for the seventh.
FEATURES = {name: codon.feature for name, codon in CODONS.items() if name != "LAS"}
_CELLS_FOR_DISTANCES = 500


@dataclass(frozen=True)
class Threat:
    weights: np.ndarray
    """Of the raw features, then a constant. 0 is midway, and the unit is the SD inside the two sides."""
    codons: pd.Series
    """The weights of the standardised features."""
    accuracy: float
    """On held-out cells, with both sides weighted equally."""
    grouped: bool
    """Whether those were whole replicates."""


def codon_values(library: pd.DataFrame) -> np.ndarray:
    return library[list(FEATURES.values())].to_numpy(float)


def project(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    return values @ weights[:-1] + weights[-1]


def discriminant(values: np.ndarray, microbial: np.ndarray) -> np.ndarray:
    """Fisher's, with the two sides weighted equally, as copying the fewer cells would."""
    means, covariance = class_moments(values, microbial)
    return Discriminant.of(means, shrunk(covariance, 0)).axis()


def threat_axis(values: np.ndarray, ligands: pd.Categorical, replicates: pd.Categorical, seed: int) -> Threat | None:
    """None unless there are cells given TNF and cells given a ligand that is known to be microbial."""
    source = np.array([*map(source_of, ligands.categories), None])[ligands.codes]
    host, microbial = source == HOST, np.isin(source, MICROBIAL)
    rows = np.flatnonzero((host | microbial) & np.isfinite(values).all(axis=1))
    values, microbial = values[rows], microbial[rows]
    if min(microbial.sum(), (~microbial).sum()) < LEAST_CELLS:
        return None
    sides = microbial.astype(int)
    grouped = replicate_folds(sides, sides, replicates.codes[rows])
    folds = stratified_folds(sides, FOLDS, seed) if grouped is None else grouped
    calls = cross_predict(folds, lambda held: project(discriminant(values[~held], sides[~held]), values[held]) > 0)
    weights = discriminant(values, sides)
    codons = pd.Series(weights[:-1] * values.std(axis=0), list(FEATURES))
    return Threat(weights, codons, balanced_accuracy(sides, calls.astype(int)), grouped is not None)


def rank_conditions(threat: np.ndarray, conditions: pd.DataFrame, replicates: pd.Categorical) -> pd.DataFrame:
    """The mean of each condition, highest first, and the range of its replicates' means."""
    keys = [conditions[name] for name in conditions]
    table = pd.Series(threat).groupby(keys, observed=True).agg(cells="count", threat="mean", sd="std")
    means = pd.Series(threat).groupby([*keys, replicates], observed=True).mean()
    spread = means.groupby(level=list(conditions), observed=True).agg(replicates="count", lowest="min", highest="max")
    return table.join(spread).sort_values("threat", ascending=False).reset_index()


def convergence(values: np.ndarray, ligands: pd.Categorical, states: pd.Categorical, seed: int) -> pd.DataFrame:
    """For each state and pair of ligands: the mean distance between their cells over the mean distance among each
    one's own, in standardised codons. At 1 the two have converged."""
    cdist, pdist = scipy.spatial.distance.cdist, scipy.spatial.distance.pdist
    rows = np.flatnonzero(np.isfinite(values).all(axis=1) & (ligands.codes >= 0))
    points = values / (values[rows].std(axis=0) + 1e-12) if len(rows) else values
    kinds = states.codes.astype(int) * len(ligands.categories) + ligands.codes
    rows, found = rows[sample_each(kinds[rows], _CELLS_FOR_DISTANCES, seed)], []
    for state in states.categories:
        own = {name: points[rows[(states[rows] == state) & (ligands[rows] == name)]] for name in ligands.categories}
        inside = {name: pdist(cells).mean() for name, cells in own.items() if len(cells) >= LEAST_CELLS}
        for first, second in combinations(inside, 2):
            between, within = cdist(own[first], own[second]).mean(), (inside[first] + inside[second]) / 2
            found.append((state, first, second, between / within if within else np.nan))
    return pd.DataFrame(found, columns=["within", "ligand", "other", "separation"])
