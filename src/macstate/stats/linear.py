"""One linear model for all the cells of a design, and its contrasts."""

from typing import NamedTuple

import numpy as np

from macstate.stats.basic import t_test

# With this many replicates in each of its cells, a contrast borrows no variance from the other cells.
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

    `values` is replicates x scores, `cell` each replicate's column in `contrasts`, and `block` its donor. Cells with
    under two donors in common are compared unpaired. A contrast that the design cannot estimate is NaN.
    """
    values = values - values[0]  # A constant score then has no rounding error to test.
    members = (cell[:, None] == np.arange(contrasts.shape[1])).astype(float)
    unpaired = _Model.of(values, members, None, covariates)
    paired = None if block is None else _Model.of(values, members, block, covariates)
    effects, variance, df = np.full((3, len(contrasts), values.shape[1]), np.nan)
    for at, contrast in enumerate(contrasts):
        model = paired if paired and paired.pairs(contrast) else unpaired
        if (weights := model.weights(contrast)) is not None:
            effects[at] = weights @ values
            variance[at], df[at] = model.uncertainty(contrast, weights @ weights, least_variance)
    return effects, *t_test(effects, variance, df)


class _Model(NamedTuple):
    members: np.ndarray
    """Replicates x cells."""
    block: np.ndarray | None
    design: np.ndarray
    inverse: np.ndarray
    residuals: np.ndarray
    df: int
    kept: float
    """The share of the degrees of freedom that the covariates leave."""

    @classmethod
    def of(
        cls, values: np.ndarray, members: np.ndarray, block: np.ndarray | None, covariates: np.ndarray | None = None
    ) -> "_Model":
        design, donors = members, 0
        if covariates is not None:  # On one scale, or beside read counts the groups would pass for rounding error.
            design = np.hstack([members, (covariates - covariates[0]) / (np.ptp(covariates, axis=0) + 1e-300)])
        if block is not None:  # Taking each donor's mean out is the same as giving it a term, at any number of donors.
            design, values, donors = _centred(design, block), _centred(values, block), len(np.unique(block))
        inverse = np.linalg.pinv(design.round(12), 1e-10)
        df = len(values) - donors - round(float((design * inverse.T).sum()))
        kept = 1 if covariates is None else df / max(cls.of(values[:, :0], members, block).df, 1)
        return cls(members, block, design, inverse, values - design @ (inverse @ values), df, kept)

    def weights(self, contrast: np.ndarray) -> np.ndarray | None:
        """Of each replicate in the effect. None if the design cannot estimate it."""
        padded = np.pad(contrast, (0, self.design.shape[1] - len(contrast)))
        weights = padded @ self.inverse
        return weights if np.abs(weights @ self.design - padded).max() < 1e-6 else None

    def _among(self, cells: np.ndarray, scores: slice = slice(None)) -> "_Model":
        """The residuals of these cells' replicates, fitted again without the others."""
        rows = self.members[:, cells].any(axis=1)
        block = None if self.block is None else self.block[rows]
        return _Model.of(self.residuals[rows, scores], self.members[rows][:, cells], block)

    def pairs(self, contrast: np.ndarray) -> bool:
        if not self.members[:, contrast != 0].any():
            return False
        own = self._among(contrast != 0, slice(0))
        return own.df > 0 and own.weights(contrast[contrast != 0]) is not None

    def uncertainty(
        self, contrast: np.ndarray, factor: float, least: np.ndarray | float
    ) -> tuple[np.ndarray, np.ndarray | float]:
        """The effect's variance, which is `factor` times a replicate's, and its degrees of freedom.

        A few replicates may show less scatter than they have, and then take that of the whole design. They never take
        less than their own: the other groups may be quiet, as a probability is where it is 0.
        """
        own = self._among(contrast != 0)
        if not (own.df and self.df):
            return np.full(self.residuals.shape[1], np.nan), 0
        counts = own.members.sum(axis=0)
        df: np.ndarray | float = own.df * self.kept
        variance = factor * np.maximum((own.residuals**2).sum(axis=0) / df, least)
        plenty = counts.min() >= _OWN_VARIANCE_FROM
        if self.block is None and self.kept == 1 and (plenty or 2 <= counts.min() <= counts.max() / 2):
            variance, df = own.welch(contrast[contrast != 0], least)
        if plenty:
            return variance, df
        pooled = factor * np.maximum((self.residuals**2).sum(axis=0) / self.df, least)
        return np.maximum(variance, pooled), np.where(variance > pooled * (1 + 1e-9), df, self.df)

    def welch(self, contrast: np.ndarray, least: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        counts = self.members.sum(axis=0)[:, None]
        parts = contrast[:, None] ** 2 * np.maximum(self.members.T @ self.residuals**2 / (counts - 1), least) / counts
        return parts.sum(axis=0), parts.sum(axis=0) ** 2 / np.maximum((parts**2 / (counts - 1)).sum(axis=0), 1e-300)


def residuals(values: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    """Scores less their straight-line dependence on the covariates, found without the groups."""
    centred = covariates - covariates.mean(axis=0)
    return values - centred @ np.linalg.lstsq(centred, values - values.mean(axis=0))[0]


def _centred(values: np.ndarray, block: np.ndarray) -> np.ndarray:
    _, block, sizes = np.unique(block, return_inverse=True, return_counts=True)
    sums = np.zeros((len(sizes), values.shape[1]))
    np.add.at(sums, block, values)
    return values - (sums / sizes[:, None])[block]
