"""Columns that were worked out from the samples or describe the genes, found by their numbers alone."""

import numpy as np

from macstate.expression.scale import LEAST_RESEMBLANCE, resemblance

_LEAST_GENES, _ENOUGH_GENES, _MOST_OF_A_GENOME = 200, 2000, 8000


def unlike_samples(values: np.ndarray, usual: np.ndarray, has_statistics: bool) -> np.ndarray:
    """Which bulk columns (genes x columns) are no expression. Leaving a sample out is as bad as scoring a p-value.

    So one that is merely odd goes only beside a plain statistic. In a table cut to its responsive genes a
    stimulated sample does not resemble the usual either, and is known by the size and range of its values.
    """
    nothing, known = np.zeros(values.shape[1], bool), np.flatnonzero(np.isfinite(usual))
    if len(known) < _LEAST_GENES:
        return nothing
    picked = known[:: max(1, len(known) // (_ENOUGH_GENES if values.shape[1] < 50 else _ENOUGH_GENES // 3))]
    values, usual = values[picked], usual[picked]
    likeness = np.nan_to_num(resemblance(values.T, usual))
    anchors = likeness >= 0.7 * likeness.max()
    if anchors.all() or likeness.max() < 2 * LEAST_RESEMBLANCE:
        return nothing
    values = np.nan_to_num(values, posinf=0, neginf=0)
    if np.median((values[usual >= np.quantile(usual, 0.7)][:, anchors] != 0).mean(axis=0)) < 0.85:
        return nothing  # Single cells differ too much to be judged this way.

    empty = (values != 0).mean(axis=0) < 0.02  # A library that failed is still a sample.
    alike = _ranges_alike(values, anchors)
    plainly = (likeness < LEAST_RESEMBLANCE - 2 / np.sqrt(len(values))) & ~empty
    plainly &= ~alike | (len(known) >= _MOST_OF_A_GENOME)
    if not has_statistics and not plainly.any():
        return nothing
    agreement = np.nan_to_num(resemblance(values.T, np.median(values[:, anchors], axis=1)))
    return plainly | (~empty & ~alike & (agreement < 0.75 * np.median(agreement[anchors])))


def _ranges_alike(values: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    low, high = np.quantile(values, [0.05, 0.95], axis=0)
    top = np.median(high[anchors])
    if np.median(values[:, anchors].max(axis=0)) <= 32:
        near = np.abs(high - top) <= top / 2
    else:
        signed = low < -0.1 * high
        low, high, top = (np.log2(np.maximum(own, 0) + top / 1000 + 1e-9) for own in (low, high, top))
        near = (np.abs(high - top) <= 5) & ~signed
    return near & (high - low >= np.median((high - low)[anchors]) / 2)


def summaries(values: np.ndarray) -> set[int]:
    """Columns that are a mean, a sum, a spread or an order statistic of other columns."""
    values = np.nan_to_num(values[:: max(1, len(values) // (2 * _ENOUGH_GENES))].astype(float), posinf=0, neginf=0)
    values = values[(values != 0).all(axis=1)]
    if len(values) >= 4 * values.shape[1] + 40:  # Rounding matters least in the higher values.
        level = np.median(values, axis=1)
        values = values[level >= np.median(level)]
    if values.shape[1] < 3 or len(values) < 2 * values.shape[1] + 20:
        return set()
    forms: list[np.ndarray] = [values, np.log(np.abs(values) + 0.5) if values.max() > 32 else 2.0**values]
    found: set[int] = set()
    for form in forms:
        for column, members in _blends(form / np.abs(form).mean(axis=1, keepdims=True)).items():
            found.add(column)
            spread = values[:, members].std(axis=1)
            for measure in (spread, spread**2):
                ratio = values / np.maximum(measure, 1e-12)[:, None]
                low, middle, high = np.quantile(ratio, [0.25, 0.5, 0.75], axis=0)
                found.update(np.flatnonzero(high - low < 0.02 * np.abs(middle)).tolist())
    # A median, minimum or maximum always equals another column, and not always the same one.
    values = values[-200:]
    equal = (values[:, :, None] == values[:, None, :]) & ~np.eye(values.shape[1], dtype=bool)
    if equal.mean() * values.shape[1] < 2 and equal.any(axis=2).mean() < 0.9:
        borrowed = (equal.any(axis=2).mean(axis=0) > 0.98) & (equal.mean(axis=0).max(axis=1) < 0.9)
        found.update(np.flatnonzero(borrowed).tolist())
    return found


def _blends(values: np.ndarray) -> dict[int, np.ndarray]:
    """Columns that others add up to with positive weights, and those others.

    A sample can be recovered from its group's mean too, but only with a negative weight.
    """
    values = values / np.linalg.norm(values, axis=0)
    gram = values.T @ values
    unexplained = 1 / np.diag(np.linalg.inv(gram + 1e-12 * np.eye(len(gram))))
    to_nearest = (1 - gram**2 + np.eye(len(gram))).min(axis=1)
    suspects = np.flatnonzero((unexplained < 0.01 * to_nearest) & (to_nearest > 1e-9))
    if not suspects.size:
        return {}
    from scipy.optimize import nnls

    blends = {}
    triangle = np.asarray(np.linalg.qr(values, mode="r"))
    for column in suspects:
        others = np.delete(np.arange(len(gram)), column)
        weights, residual = nnls(triangle[:, others], triangle[:, column], maxiter=50 * len(gram))
        if residual**2 < 0.01 * to_nearest[column]:
            blends[int(column)] = others[weights > 0.1 * weights.max()]
    return blends
