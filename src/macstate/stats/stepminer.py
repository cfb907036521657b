"""StepMiner: the one step that best fits sorted values."""

import numpy as np


def step_threshold(values: np.ndarray) -> float:
    ordered = np.sort(values)[None]
    return float(step_thresholds(np.ones_like(ordered), ordered)[0])


def step_thresholds(counts: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """StepMiner for each row of sorted values, given in runs of `counts` values that add up to `sums`.

    The threshold is the midpoint of the means on the two sides of the split with the least squared error.
    """
    below, low = counts.cumsum(axis=1), sums.cumsum(axis=1)
    total, high = below[:, -1:], low[:, -1:] - low
    low, high = low / np.maximum(below, 1), high / np.maximum(total - below, 1)
    gain = below * (total - below) * (high - low) ** 2
    best = np.arange(len(gain)), (gain >= gain.max(axis=1, keepdims=True) * (1 - 1e-12)).argmax(axis=1)
    return np.where(gain[best] > 0, (low[best] + high[best]) / 2, low[:, -1])
