"""Whether an experiment's call could come of a stimulus that was a few frames early or late.

Classes may differ by about one frame in their onset, so a classifier takes a late experiment for a slower class, and
withholding every call that a shift can change would leave few. Instead a linear discriminant knows each class at each
of six clocks, and tells them apart by the rest of the response.
"""

import numpy as np
import pandas as pd

from macstate.nfkb.learn import Arrays
from macstate.nfkb.learn.balance import sample_evenly
from macstate.nfkb.learn.cells import CELLS_AT_ONCE
from macstate.nfkb.learn.descriptors import describe, gain_direction
from macstate.nfkb.traces.levels import frame_noise
from macstate.stats.discriminant import Discriminant, class_moments

# Three frames late is what comes of taking three frames of baseline for the start of the response.
_DELAYS = np.arange(-2, 4)
_MOST_CELLS, _SHRINKAGE, _GAIN_VARIANCE = 6000, 0.3, 3
# Where either class needs a wrong clock, cells must lie this share of the way from the boundary to their centre.
_CLEAR = 0.15


def delayed(x: np.ndarray, frames: int, seed: int = 0) -> np.ndarray:
    """As if the stimulus had come `frames` late. New first frames get noise, or their flatness would give them away."""
    moved, new = x.take(np.arange(x.shape[1]) - frames, axis=1, mode="clip"), max(frames, 0)
    moved[:, :new] += np.sqrt(2) * frame_noise(x)[:, None] * np.random.default_rng(seed).normal(size=(len(x), new))
    return moved


def fit(x: np.ndarray, labels: np.ndarray, seed: int) -> Arrays:
    rows = sample_evenly(labels, _MOST_CELLS, seed)
    x, labels, moments = x[rows], labels[rows], []
    for delay in _DELAYS.tolist():
        chunks = np.array_split(delayed(x, delay, seed), len(x) // CELLS_AT_ONCE + 1)
        moments.append(class_moments(np.vstack([describe(chunk) for chunk in chunks]), labels))
    centres, spread = np.vstack([means for means, _ in moments]), np.mean([own for _, own in moments], 0, float)
    variances, gain = spread.diagonal() + centres.var(axis=0) + 1e-6, gain_direction(x, labels, seed)
    spread += np.diag(_SHRINKAGE * variances) + _GAIN_VARIANCE * np.outer(gain, gain)
    return Discriminant.of(centres, spread)._asdict()


def likeness(model: Arrays, described: np.ndarray) -> np.ndarray:
    """Cells x (clocks x classes)."""
    return Discriminant(**model).likeness(described)


def clearance(model: Arrays, likenesses: np.ndarray, experiments: np.ndarray, calls: np.ndarray) -> np.ndarray:
    """For each experiment: by how many standard errors the called class fits its cells better than any other class
    does at any clock."""
    products = model["products"]
    clocks, classes = np.divmod(np.arange(len(products)), len(products) // len(_DELAYS))
    called = classes == calls[:, None]
    own = np.where(called, pd.DataFrame(likenesses).groupby(experiments).mean(), -np.inf).argmax(axis=1)
    leads = pd.DataFrame(np.take_along_axis(likenesses, own[experiments, None], 1) - likenesses).groupby(experiments)
    leads_at_centre = (products[own, own][:, None] + products.diagonal()) / 2 - products[own]
    mistimed = _DELAYS[clocks] != 0
    needed = _CLEAR * leads_at_centre * (mistimed[own, None] | mistimed)
    return np.where(called, np.inf, (leads.mean() - needed) / (leads.sem() + 1e-9)).min(axis=1)
