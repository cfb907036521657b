"""One study's log2 values, replicates x genes, made comparable between its samples."""

import numpy as np

_SHARE_AT_FLOOR, _SAME_LOG = 0.01, 1e-3
_SAME_TOTAL = 1.005


def normalised(logs: np.ndarray, were_logs: bool, scale: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """The usable genes and their values, with the samples scaled by their median ratio if `scale` is set.

    Linear values come as log2(1 + x). They, and logs with a floor of undetected genes, lose the genes that are not
    above 1 in two samples. The pseudocount is taken off before scaling, so that what was undetected stays so.
    """
    usable = logs.max(axis=0) > logs.min(axis=0)  # False where any is NaN.
    floors, added = _floors(logs[:, np.isfinite(logs[0])]) if were_logs else (1.0, 1.0)
    values = logs[:, usable].astype(float)
    if not added:
        return usable, values - scale * _log_sizes(values)
    linear = np.maximum(np.exp2(values) - floors, 0)
    detected = (linear > 1).sum(axis=0)
    usable[usable] = detected >= 2
    sizes = np.exp2(scale * _log_sizes(np.log2(linear[:, detected == len(linear)])))
    return usable, np.log2(added + linear[:, detected >= 2] / sizes)


def _floors(logs: np.ndarray) -> tuple[np.ndarray | float, float]:
    """Each sample's linear value for an undetected gene, and the pseudocount to go on with; 0 without a floor."""
    lowest = np.fmin.reduce(logs, axis=1, keepdims=True, initial=np.inf)
    if np.count_nonzero(logs <= lowest + _SAME_LOG) - len(logs) <= _SHARE_AT_FLOOR * logs.size:
        return 0.0, 0.0
    floors, totals = np.exp2(lowest, dtype=float), np.nansum(np.exp2(logs), axis=1, dtype=float)
    # Equal totals show log CPM. Any other floor, such as an array's background, damps noise and must stay.
    return floors, 1.0 if totals.max() < _SAME_TOTAL * totals.min() else max(float(np.median(floors)), 1.0)


def _log_sizes(logs: np.ndarray) -> np.ndarray:
    if not logs.size:
        return np.zeros((len(logs), 1))
    sizes = np.median(logs - logs.mean(axis=0), axis=1, keepdims=True)
    return sizes - sizes.mean()
