"""Small tests. They use `scipy.special`, loaded on first use: importing `scipy.stats` takes longer than they do."""

from functools import lru_cache
from itertools import permutations

import numpy as np
import scipy

_MOST_FOR_EXACT = 8


def adjust(p: np.ndarray) -> np.ndarray:
    """Benjamini-Hochberg, over the values that are not NaN."""
    p = np.asarray(p, float)
    order = np.argsort(p)[: np.isfinite(p).sum()]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum.accumulate((p[order] * len(order) / np.arange(1, len(order) + 1))[::-1])[::-1]
    return adjusted


def cross_counts(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """How often each pair of codes occurs, without those below 0. `pd.crosstab` takes seconds on a million cells."""
    known = (rows >= 0) & (columns >= 0)
    pairs = rows[known].astype(int) * shape[1] + columns[known]
    return np.bincount(pairs, minlength=shape[0] * shape[1]).reshape(shape)


def t_test(effect: np.ndarray, variance: np.ndarray, df: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """The half-width of the 95% interval and the two-sided p; NaN without variance or degrees of freedom."""
    error = np.sqrt(np.where((variance > 1e-20) & (np.asarray(df) > 0), variance, np.nan))
    df = np.where(np.asarray(df) > 0, df, np.nan)
    return scipy.special.stdtrit(df, 0.975) * error, 2 * scipy.special.stdtr(df, -np.abs(effect / error))


def auc(group: np.ndarray, reference: np.ndarray) -> float:
    """The chance that a value of `group` lies above one of `reference`. Both are sorted, without NaN."""
    pairs = len(group) * len(reference)
    below = sum(np.searchsorted(reference, group, side).sum() for side in ("left", "right"))
    return float(below / (2 * pairs)) if pairs else np.nan


def correlation(x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """Pearson's r and its two-sided p."""
    if len(x) < 3 or not np.ptp(x) or not np.ptp(y):
        return np.nan, np.nan
    r = float(np.corrcoef(x, y)[0, 1])
    return r, float(scipy.special.betainc((len(x) - 2) / 2, 0.5, max(1 - r * r, 0)))


def rank_correlation(x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """Spearman's rho and its two-sided p. With few values the usual t is far too bold, so every order is tried."""
    x, y = _ranks(x), _ranks(y)
    rho, p = correlation(x, y)
    if len(x) <= _MOST_FOR_EXACT and np.isfinite(rho):
        products = _products_in_every_order(tuple(np.sort(x)), tuple(np.sort(y)))
        p = 1 - np.searchsorted(products, abs(x @ y)) / len(products)
    return rho, float(p)


def _ranks(values: np.ndarray) -> np.ndarray:
    """Centred on 0, and doubled, so that those of ties are whole numbers too."""
    ordered = np.sort(values)
    return np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right") - len(values)


@lru_cache(64)
def _products_in_every_order(x: tuple[int, ...], y: tuple[int, ...]) -> np.ndarray:
    return np.sort(np.abs(np.array(list(permutations(x))) @ y))


def proportion_test(hits: float, total: float, other_hits: float, other_total: float) -> float:
    """The two-sided p of the pooled two-sample z-test."""
    pooled = (hits + other_hits) / max(total + other_total, 1)
    if not total or not other_total or not 0 < pooled < 1:
        return np.nan
    z = (hits / total - other_hits / other_total) / np.sqrt(pooled * (1 - pooled) * (1 / total + 1 / other_total))
    return float(2 * scipy.special.ndtr(-abs(z)))


def _hypergeometric(first: int, second: int, universe: int) -> np.ndarray:
    """The chance of each overlap, from 0, of two random sets of these sizes."""

    def log_choose(n: int, k: np.ndarray | int) -> np.ndarray:
        return (
            scipy.special.gammaln(n + 1)
            - scipy.special.gammaln(k + 1)
            - scipy.special.gammaln(np.maximum(n - k + 1, 0))
        )

    shared = np.arange(min(first, second) + 1)
    return np.exp(
        log_choose(first, shared) + log_choose(universe - first, second - shared) - log_choose(universe, second)
    )


def overlap_test(shared: int, first: int, second: int, universe: int) -> float:
    """The chance of an overlap of `shared` or more."""
    return min(float(_hypergeometric(first, second, universe)[shared:].sum()), 1.0)


def fisher_test(hits: int, total: int, other_hits: int, other_total: int) -> float:
    """The two-sided p of Fisher's exact test."""
    chances = _hypergeometric(total, hits + other_hits, total + other_total)
    return min(float(chances[chances <= chances[hits] * (1 + 1e-7)].sum()), 1.0)
