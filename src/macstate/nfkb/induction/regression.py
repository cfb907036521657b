"""Least squares with one intercept and each ligand's own slopes, and its null.

`y` is genes x conditions, `blocks` has each ligand's conditions, and a term has a value for each condition.
"""

import math
from collections.abc import Sequence
from itertools import permutations, product

import numpy as np

from macstate.core.chunks import map_chunks

_GENES_AT_ONCE, _DESIGNS_AT_ONCE = 250, 2000
_TIE = 1e-9


def shuffles(blocks: Sequence[np.ndarray], most: int, seed: int) -> np.ndarray:
    """Orders of the conditions within each block: the true one, then all others or a sample, at most `most` in all."""
    if math.prod(math.factorial(len(block)) for block in blocks) <= most:
        parts = [np.array(own) for own in zip(*product(*map(permutations, blocks)), strict=True)]
    else:
        rng = np.random.default_rng(seed)
        parts = [np.vstack([block, rng.permuted(np.tile(block, (most - 1, 1)), axis=1)]) for block in blocks]
    return np.hstack(parts)[:, np.concatenate(blocks).argsort()]


def fit(y: np.ndarray, blocks: Sequence[np.ndarray], *terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each gene's R²; and its intercept, the first term's slope for each ligand, then the next term's.

    A term is one for all genes, or has a row for each. Coefficients that cannot be told apart are NaN.
    """
    basis, inverse = _factored(blocks, terms)
    r2 = ((_standard(y)[:, None] @ basis) ** 2).sum(axis=(1, 2))
    return np.minimum(r2, 1), (y[:, None] @ basis @ inverse)[:, 0]


def null(y: np.ndarray, r2: np.ndarray, blocks: Sequence[np.ndarray], *terms: np.ndarray) -> np.ndarray:
    """Each gene's mean R² over many designs, and how many reach its own `r2`. A term may have a row for each design.

    R² is y'Py for a design's projection P, so one product of matrices gives it for all genes and designs.
    """
    y, terms = _standard(y), np.broadcast_arrays(*terms)
    first, second = np.triu_indices(y.shape[1])
    sums = np.zeros((2, len(y)))

    def add(designs: slice) -> None:
        basis = _factored(blocks, [term[designs] for term in terms])[0]
        weights = (basis @ basis.mT)[:, first, second] * np.where(first == second, 1, 2)

        def work(genes: slice) -> None:
            found = (y[genes, first] * y[genes, second]) @ weights.T
            sums[:, genes] += found.sum(axis=1), np.count_nonzero(found >= r2[genes, None] - _TIE, axis=1)

        list(map_chunks(work, [slice(at, at + _GENES_AT_ONCE) for at in range(0, len(y), _GENES_AT_ONCE)]))

    for at in range(0, len(terms[0]), _DESIGNS_AT_ONCE):
        add(slice(at, at + _DESIGNS_AT_ONCE))
    return sums / [[len(terms[0])], [1]]


def _standard(y: np.ndarray) -> np.ndarray:
    centred = y - y.mean(axis=1, keepdims=True)
    return centred / np.linalg.norm(centred, axis=1, keepdims=True)


def _factored(blocks: Sequence[np.ndarray], terms: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """For each design: an orthonormal basis of its columns, and the matrix from there to its coefficients."""
    terms = np.broadcast_arrays(*map(np.atleast_2d, terms))
    in_block = np.array([np.isin(range(terms[0].shape[1]), block) for block in blocks]).T
    design = np.concatenate([np.ones((*terms[0].shape, 1)), *(term[..., None] * in_block for term in terms)], axis=2)
    scale = np.maximum(np.abs(design).max(axis=1, keepdims=True), 1e-300)
    left, sizes, right = np.linalg.svd(design / scale, full_matrices=False)
    spanned = sizes > 1e-10 * sizes[:, :1]
    sizes = np.where(spanned.all(axis=1, keepdims=True), sizes, np.nan)
    return left * spanned[:, None], right / sizes[..., None] / scale


def aic(squares: np.ndarray, points: int, parameters: int) -> np.ndarray:
    """Of a Gaussian linear model, as statsmodels counts it. R's is 2 more, for the variance."""
    return points * (np.log(2 * np.pi * np.maximum(squares, 1e-300) / points) + 1) + 2 * parameters
