"""The arithmetic of the meta-analysis: moderated effects inside a study, and their random-effects mean."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from macstate.stats import basic

Z_95 = 1.959963984540054
LEAST_SHARED_GENES = 20
"""For comparing whole responses."""
_MOST_DF = 1e6


@dataclass(frozen=True)
class StudyFit:
    changes: np.ndarray
    """States x genes: the log2 fold change from the controls."""
    unscaled: np.ndarray
    """Each state's variance of that change, in units of the residual variance. NaN if it cannot be estimated."""
    variance: np.ndarray
    """Each gene's residual variance."""
    df: int


def fit_study(values: np.ndarray, state: np.ndarray, donor: np.ndarray | None = None) -> StudyFit:
    """One linear model for each gene of samples x genes. State 0 is the control, and donors get a term each."""
    design = (state[:, None] == np.arange(1, state.max() + 1)).astype(float)
    block = np.zeros(len(state), int) if donor is None else np.unique(donor, return_inverse=True)[1]
    # Taking each block's mean out is the same as giving it a term.
    members = scipy.sparse.csr_array((np.ones(len(block)), (block, np.arange(len(block)))))
    design, values = (own - (members @ own / np.bincount(block)[:, None])[block] for own in (design, values))
    inverse = np.linalg.pinv(design, 1e-10)
    changes, identified = inverse @ values, (inverse @ design).diagonal()
    df = len(state) - members.shape[0] - round(identified.sum())
    variance = ((values - design @ changes) ** 2).sum(axis=0) / max(df, 1)
    return StudyFit(changes, np.where(identified > 1 - 1e-6, (inverse**2).sum(axis=1), np.nan), variance, df)


def moderate(variance: np.ndarray, df: int) -> tuple[np.ndarray, float, float]:
    """Variances shrunk towards one prior, as limma does; and that prior's degrees of freedom and variance."""
    special = scipy.special
    floored = np.maximum(variance, 1e-5 * np.median(variance))
    logs = np.log(floored) - special.digamma(df / 2) + np.log(df / 2)
    if (excess := logs.var(ddof=1) - special.polygamma(1, df / 2)) <= 0:
        return np.full(len(variance), floored.mean()), np.inf, float(floored.mean())
    half = 0.5 + 1 / excess
    for _ in range(30):  # Newton's method on the reciprocal of trigamma, which is nearly straight.
        trigamma = special.zeta(2, half)
        half -= trigamma * (1 - trigamma / excess) / (2 * special.zeta(3, half))
    prior = float(np.exp(logs.mean() + special.digamma(half) - np.log(half)))
    return (2 * half * prior + df * variance) / (2 * half + df), float(2 * half), prior


def hedges(change: np.ndarray, variance: np.ndarray, unscaled: float, samples: int) -> tuple[np.ndarray, np.ndarray]:
    """Hedges' g and its variance, from two groups of `samples` in all. Unpaired, `unscaled` is 1/n0 + 1/n1."""
    g = change / np.sqrt(variance) * (1 - 3 / (4 * (samples - 2) - 1))
    return g, unscaled + g**2 / (2 * samples)


def normal_score(t: np.ndarray, df: float) -> np.ndarray:
    """The z with the same tail as Student's t, by Wallace's (1959) approximation."""
    df = min(df, _MOST_DF)
    return np.sign(t) * np.sqrt(df * np.log1p(t**2 / df)) * (8 * df + 1) / (8 * df + 3)


class Pooled(NamedTuple):
    studies: np.ndarray
    mean: np.ndarray
    error: np.ndarray
    q: np.ndarray
    tau2: np.ndarray
    """Like `q`, NaN for a gene of one study."""


def pool(effects: np.ndarray, variances: np.ndarray) -> Pooled:
    """DerSimonian and Laird's model for each gene of studies x genes. NaN marks a study that lacks the gene."""
    measured = np.isfinite(effects)
    effects, variances = np.where(measured, effects, 0), np.where(measured, variances, np.inf)
    weights, studies = 1 / variances, measured.sum(axis=0)
    total, several = weights.sum(axis=0), np.where(studies > 1, 1, np.nan)
    q = several * (weights * (effects - (weights * effects).sum(axis=0) / total) ** 2).sum(axis=0)
    tau2 = np.maximum(q - studies + 1, 0) / (several * (total - (weights**2).sum(axis=0) / total))
    weights = 1 / (variances + np.nan_to_num(tau2))
    total = weights.sum(axis=0)
    return Pooled(studies, (weights * effects).sum(axis=0) / total, total**-0.5, q, tau2)


def tested(effect: Pooled, change: Pooled) -> pd.DataFrame:
    """The test of the pooled g and of its heterogeneity, beside the pooled log2 fold change."""
    z = effect.mean / effect.error
    p = 2 * scipy.special.ndtr(-np.abs(z))
    return pd.DataFrame(
        {
            "studies": effect.studies,
            "effect": effect.mean,
            "low": effect.mean - Z_95 * effect.error,
            "high": effect.mean + Z_95 * effect.error,
            "standard_error": effect.error,
            "z": z,
            "p": p,
            "p_adjusted": basic.adjust(p),
            "q": effect.q,
            "p_heterogeneity": scipy.special.chdtrc(np.maximum(effect.studies - 1, 1), effect.q),
            "tau2": effect.tau2,
            "i2": np.maximum(effect.q - effect.studies + 1, 0) / np.maximum(effect.q, 1e-300),
            "log2_fold_change": change.mean,
            "log2_low": change.mean - Z_95 * change.error,
            "log2_high": change.mean + Z_95 * change.error,
        }
    )


def ranks(rows: np.ndarray) -> np.ndarray:
    """Inside each row, from 0. Effects are continuous, so ties need no care."""
    found = np.empty(rows.shape)
    np.put_along_axis(found, rows.argsort(axis=1), np.arange(rows.shape[1]), axis=1)
    return found


def principal_components(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows on their first two components, with columns centred; and each component's share of the variance."""
    centred = rows - rows.mean(axis=0)
    variances, directions = np.linalg.eigh(centred @ centred.T)
    variances = np.maximum(variances, 0)
    points = directions[:, :-3:-1] * np.sqrt(variances[:-3:-1])
    return points * np.sign(points[np.abs(points).argmax(axis=0), [0, 1]]), variances[:-3:-1] / variances.sum()
