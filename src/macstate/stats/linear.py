"""One linear model for all the cells of a design, and its contrasts."""

import numpy as np

from macstate.stats.basic import t_test

# With this many replicates in each of its cells, a contrast uses their own variances, as Welch's test does.
_OWN_VARIANCE_FROM = 4


def fit_contrasts(
    values: np.ndarray,
    cell: np.ndarray,
    contrasts: np.ndarray,
    block: np.ndarray | None = None,
    covariates: np.ndarray | None = None,
    least_variance: np.ndarray | float = 0,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Effects, half-widths of their 95% intervals, and p-values, each contrasts x scores.

    `values` is replicates x scores, `cell` each replicate's column in `contrasts`, and `block` its donor.
    A contrast that the design cannot estimate is NaN.
    """
    members = (cell[:, None] == np.arange(contrasts.shape[1])).astype(float)
    design = members if covariates is None else np.hstack([members, covariates])
    lost = 0
    if block is not None:  # Taking each donor's mean out is the same as giving it a term, at any number of donors.
        _, block, sizes = np.unique(block, return_inverse=True, return_counts=True)
        design, values, lost = _centred(design, block, sizes), _centred(values, block, sizes), len(sizes)
    padded = np.pad(contrasts, ((0, 0), (0, design.shape[1] - contrasts.shape[1])))
    inverse = np.linalg.pinv(design, 1e-10)
    weights = padded @ inverse
    estimable = np.abs(weights @ design - padded).max(axis=1, initial=0) < 1e-6
    effects = np.where(estimable[:, None], weights @ values, np.nan)
    squares = (values - design @ (inverse @ values)) ** 2
    residual_df = len(values) - lost - round(float((design * inverse.T).sum()))
    pooled = np.maximum(squares.sum(axis=0) / max(residual_df, 1), least_variance)
    variance, df = np.outer((weights**2).sum(axis=1), pooled), np.full(effects.shape, float(residual_df))

    if block is None and covariates is None:
        counts = members.sum(axis=0)
        own = ((contrasts == 0) | (counts >= _OWN_VARIANCE_FROM)).all(axis=1)
        own_df = np.maximum(counts - 1, 1)[:, None]
        of_means = np.maximum(members.T @ squares / own_df, least_variance) / np.maximum(counts, 1)[:, None]
        variance[own] = contrasts[own] ** 2 @ of_means
        df[own] = variance[own] ** 2 / np.maximum(contrasts[own] ** 4 @ (of_means**2 / own_df), 1e-300)
    return effects, *t_test(effects, variance, df)


def residuals(values: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    """Scores less their straight-line dependence on the covariates, found without the groups."""
    centred = covariates - covariates.mean(axis=0)
    return values - centred @ np.linalg.lstsq(centred, values - values.mean(axis=0))[0]


def _centred(values: np.ndarray, block: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    sums = np.zeros((len(sizes), values.shape[1]))
    np.add.at(sums, block, values)
    return values - (sums / sizes[:, None])[block]
