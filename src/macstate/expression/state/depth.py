"""How a gene's level, in log2(CPM + 4), shows in a sample of a given depth.

Counts are negative binomial with size 2, and the feature is log2(1 + count / (1 + 4 depth / 1e6)).
"""

from functools import cache

import numpy as np

DEPTHS = 250 * 2 ** (np.arange(21) / 2)
BULK = len(DEPTHS)
FLOOR = 2.0
# From this depth (64,000 counts) on, a sample is taken to be many cells.
POOLED = 16
# Cells are compared as they would be at this depth (700 counts).
COMMON = 3
_THINNING_STEPS = 20 * 64
_STEP = 1 / 16
LEVELS = np.arange(FLOOR, 22, _STEP)
_COUNTS = np.unique(np.round(2 ** np.arange(0, 19, 0.25)))
_REFERENCE_BLUR = 0.7
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(7)
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()
_SPREADS = np.arange(0, 6, 0.125)


def _feature_steps(depth: int) -> np.ndarray:
    return np.log2(1 + _COUNTS / (1 + 4 * DEPTHS[depth] / 1e6))


@cache
def _at_least(depth: int) -> np.ndarray:
    """Levels x counts: the chance of at least that count."""
    mean = (2 ** LEVELS[:, None] - 4) * DEPTHS[depth] / 1e6
    odds = mean / (2 + mean)
    return np.exp(_COUNTS * np.log(np.maximum(odds, 1e-300))) * (1 + _COUNTS * (1 - odds))


def _bin(levels: np.ndarray) -> np.ndarray:
    return np.clip((levels - FLOOR) / _STEP + 0.5, 0, len(LEVELS) - 1).astype(np.intp)


def quantile_tables(reference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each depth, the feature at each rank (lowest first) and the genes expected to be detected.

    Only detected genes are looked up, so no feature is below that of one count.
    """
    blurred = FLOOR + np.log2(1 + (2 ** reference[:, None] - 4) / 4 * 2 ** (_REFERENCE_BLUR * _NODES))
    genes_at = np.bincount(_bin(blurred).ravel(), np.tile(_WEIGHTS, len(reference)), len(LEVELS))
    tables, detected = np.empty((BULK, len(reference))), np.empty(BULK)
    for depth in range(BULK):
        reaching = genes_at @ _at_least(depth)
        ends = np.round([len(reference), *reaching[1:], 0]).astype(int)
        tables[depth], detected[depth] = np.repeat(_feature_steps(depth), -np.diff(ends)), reaching[0]
    return tables, detected


@cache
def _moment_tables(depth: int) -> np.ndarray:
    steps = _feature_steps(depth)
    first, second = (_at_least(depth) @ np.diff(steps**power, prepend=0) for power in (1, 2))
    spreads = np.maximum(_SPREADS, 0.1)[:, None]
    nodes = _bin(LEVELS[:, None, None] + spreads * _NODES)
    mean = first[nodes] @ _WEIGHTS
    slope = first[nodes] @ (_WEIGHTS * _NODES) / spreads[:, 0]
    return np.stack([mean, slope, second[nodes] @ _WEIGHTS - mean**2 + 0.001])


@cache
def thinning_table() -> np.ndarray:
    """Depths x features (in steps of 1/64): the feature expected after dropping counts down to COMMON.

    Rows of depths that are not thinned are 0.
    """
    table = np.zeros((BULK + 1, _THINNING_STEPS), np.float32)
    whole, left = np.unique(np.round(2 ** np.arange(-2, 12, 0.125)))[:, None], np.arange(61)
    scale = 1 + 4 * DEPTHS[COMMON] / 1e6
    for depth in range(COMMON + 1, POOLED):
        kept = DEPTHS[COMMON] / DEPTHS[depth]
        counts = (2 ** (np.arange(_THINNING_STEPS) / 64) - 1) * (1 + 4 * DEPTHS[depth] / 1e6)
        ratios = np.maximum(whole - left[:-1], 0) / left[1:] * kept / (1 - kept)
        binomial = (1 - kept) ** whole * np.cumprod(np.hstack([np.ones_like(whole), ratios]), axis=1)
        exact = np.interp(counts, whole[:, 0], binomial @ np.log2(1 + left / scale))
        # Large counts are as good as certain to shrink in proportion.
        table[depth] = np.where(counts * kept < 30, exact, np.log2(1 + counts * kept / scale))
    return table


def moments(level: np.ndarray, variance: np.ndarray, depth: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The feature's mean, its slope against the level, and its variance, when the level is normal."""
    if depth == BULK:
        return level, np.ones_like(level), variance
    spread = np.minimum(np.sqrt(variance) / _SPREADS[1] + 0.5, len(_SPREADS) - 1).astype(np.intp)
    mean, slope, noise = _moment_tables(depth).reshape(3, -1).take(_bin(level) * len(_SPREADS) + spread, axis=1)
    return mean, slope, noise
