"""The Jensen-Shannon distance between two samples, on shared Freedman-Diaconis bins: 0 if alike, 1 if apart."""

import numpy as np


def js_null(first: np.ndarray, second: np.ndarray, rounds: int = 200, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The distance in each column of two tables, and rounds x columns of it with the rows dealt out at random.

    It is the square root of the divergence in bits, without NaNs. Small samples push it up, as the null shows.
    """
    pooled = np.vstack([first, second]).astype(float)
    bins = np.column_stack([_bins(column) for column in pooled.T])
    size = bins.max(initial=0) + 1
    codes = bins + size * np.arange(pooled.shape[1])

    def histograms(rows: np.ndarray) -> np.ndarray:
        return np.bincount(codes[rows].ravel(), minlength=size * pooled.shape[1]).reshape(-1, size)[:, 1:]

    rng, everyone = np.random.default_rng(seed), np.arange(len(pooled))
    deals = (rng.permutation(everyone) if at else everyone for at in range(rounds + 1))
    counts = np.array([histograms(rows[: len(first)]) for rows in deals])
    distances = distance_between(counts, histograms(everyone) - counts)
    return distances[0], distances[1:]


def _bins(values: np.ndarray) -> np.ndarray:
    """Each value's bin among those that are not empty, from 1; 0 for NaN."""
    bins, known = np.zeros(len(values), int), np.isfinite(values)
    if len(values := values[known]):
        span, spread = np.ptp(values), np.ptp(np.quantile(values, [0.25, 0.75]))
        # Where half of the values are equal there is no such width, and Sturges' rule takes over.
        count = span / (2 * spread) * np.cbrt(len(values)) if spread > 1e-9 * span else np.log2(len(values)) + 1
        # Times and counts fall on the bins' edges, where rounding errors must not decide.
        count = np.ceil(count - 1e-9)
        place = np.minimum((values - values.min()) / (span or 1) * count + 1e-9, count - 1) // 1
        bins[known] = np.unique(place, return_inverse=True)[1] + 1
    return bins


def distance_between(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        p, q = (counts / counts.sum(axis=-1, keepdims=True) for counts in (first, second))
        bits = sum(np.nansum(own * np.log2(2 * own / (p + q)), axis=-1) for own in (p, q)) / 2
    return np.where(first.any(axis=-1) & second.any(axis=-1), np.sqrt(np.clip(bits, 0, 1)), np.nan)
