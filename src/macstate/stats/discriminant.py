"""The linear discriminant: Gaussian classes with equal priors that share one covariance."""

from typing import NamedTuple

import numpy as np


def class_moments(
    values: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The mean of each class that occurs, in order, and the covariance inside the classes.

    Without `weights`, one for each row, every class has the same say in the covariance, whatever its size.
    """
    _, own, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    weights = 1 / sizes[own] if weights is None else weights
    weights = (weights / weights.sum()).astype(np.result_type(values, np.float32))
    members = (own == np.arange(len(sizes))[:, None]) * weights
    means = members @ values / members.sum(axis=1, keepdims=True)
    rest = (values - means[own]) * np.sqrt(weights)[:, None]
    return means, rest.T @ rest


def shrunk(covariance: np.ndarray, shrinkage: float) -> np.ndarray:
    """With its correlations drawn towards 0 by a share of the way. It can be inverted even without any shrinkage."""
    return (1 - shrinkage) * covariance + np.diag((shrinkage + 1e-9) * covariance.diagonal() + 1e-12)


class Discriminant(NamedTuple):
    """Plain arrays, so `_asdict()` can go into a model file."""

    mean: np.ndarray
    weights: np.ndarray
    """Features x classes."""
    products: np.ndarray
    """Classes x classes: the `projections` of the classes' own means."""

    @classmethod
    def of(cls, means: np.ndarray, covariance: np.ndarray) -> "Discriminant":
        offsets = means - (mean := means.mean(axis=0))
        weights = np.linalg.solve(covariance, offsets.T).astype(offsets.dtype)
        return cls(mean, weights, offsets @ weights)

    def projections(self, values: np.ndarray) -> np.ndarray:
        return (values - self.mean) @ self.weights

    def likeness(self, values: np.ndarray) -> np.ndarray:
        """Rows x classes: log likelihoods, but for a constant in each row. They are linear, so they may be averaged."""
        return self.projections(values) - self.products.diagonal() / 2

    def mixed_likeness(self, projections: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """The `likeness` to mixtures of the classes, a column of `shares` each, at next to no cost: for a null."""
        return projections @ shares - (shares * (self.products @ shares)).sum(axis=0) / 2

    def axis(self) -> np.ndarray:
        """For two classes, weights and then a constant: 0 is midway, the second class above, and the unit their SD."""
        towards = np.array([-1, 1])
        direction = self.weights @ towards / np.sqrt(max(towards @ self.products @ towards, 1e-12))
        return np.r_[direction, -direction @ self.mean]
