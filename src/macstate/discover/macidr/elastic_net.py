"""The multinomial elastic net along a path of penalties, as glmnet defines it without standardising."""

from dataclasses import dataclass

import numpy as np

from macstate.discover.macidr.newton import solve_path
from macstate.expression.methods.macidr import softmax

PENALTIES, SMALLEST_PENALTY = 100, 0.01
_CLIP = 1e-5


@dataclass(frozen=True)
class Path:
    """The models along a path of penalties, on the genes that any of them uses."""

    genes: np.ndarray
    coefficients: np.ndarray
    """Penalties x genes x classes."""
    intercepts: np.ndarray
    """Penalties x classes. A class that the samples lack has minus infinity."""

    def probabilities(self, values: np.ndarray) -> np.ndarray:
        """Penalties x samples x classes, from all genes x samples."""
        return softmax(values[self.genes].T @ self.coefficients + self.intercepts[:, None])

    def deviance(self, values: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The mean over the samples, for each penalty."""
        own = self.probabilities(values)[:, np.arange(len(labels)), labels]
        return -2 * np.log(own.clip(_CLIP, 1 - _CLIP)).mean(axis=1)


def penalty_path(values: np.ndarray, labels: np.ndarray, alpha: float) -> np.ndarray:
    """From the weakest penalty that leaves every coefficient at 0, down to a hundredth of it."""
    members = labels[:, None] == np.unique(labels)
    largest = np.abs(values @ (members - members.mean(axis=0))).max() / (len(labels) * alpha)
    return max(largest, 1e-9) * np.geomspace(1, SMALLEST_PENALTY, PENALTIES)


def fit_path(
    values: np.ndarray, labels: np.ndarray, classes: int, penalties: np.ndarray, alpha: float, tolerance: float = 1e-4
) -> Path:
    """Fit genes x samples to labels from 0, until no gradient exceeds `tolerance` times the penalty."""
    present, mean = np.unique(labels), values.mean(axis=1, dtype=float)
    x = np.ones((len(values) + 1, len(labels)))  # The last row is the intercepts' "gene".
    np.subtract(values, mean[:, None], out=x[:-1])
    terms, weights = solve_path(x, (present[:, None] == labels).astype(float), penalties, float(alpha), tolerance)

    step, at = np.nonzero(weights[:, len(present) :])
    gene, owner = np.divmod(terms[step, at + len(present)], len(present))
    used, place = np.unique(gene, return_inverse=True)
    coefficients = np.zeros((len(weights), len(used), classes))
    coefficients[step, place, present[owner]] = weights[step, at + len(present)]
    own = weights[:, : len(present)] - (mean[used] @ coefficients)[:, present]
    intercepts = np.full((len(weights), classes), -np.inf)
    intercepts[:, present] = own - own.mean(axis=1, keepdims=True)
    return Path(used, coefficients, intercepts)
