"""MacSpectrum's recipe, from the sums of M0, M1 and M2 samples to gene lists, vectors and an axis.

Arrays are studies x the three groups x genes. Groups are compared inside each study, and the studies averaged.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from macstate.stats import basic

GROUPS = "M0", "M1", "M2"
M0, M1, M2 = range(3)
POLARISATION_GENES, DIFFERENTIATION_GENES = 500, 1000
POLARISATION_FDR, DIFFERENTIATION_FDR = 1e-10, 1e-5
_EXPRESSED_SHARE = 0.01


@dataclass(frozen=True)
class Moments:
    """Sums over each group's samples. A sample that does not measure a gene adds nothing to it."""

    count: np.ndarray
    total: np.ndarray
    squares: np.ndarray
    expressing: np.ndarray

    def over_studies(self, values: np.ndarray) -> np.ndarray:
        """Groups x genes: the sum of `values` in the studies that have the gene in every group, per such study."""
        whole = (self.count > 0).all(axis=1, keepdims=True)
        return np.where(whole, values, 0).sum(axis=0) / np.where(whole.any(axis=0), whole.sum(axis=0), np.nan)

    def means(self) -> np.ndarray:
        return self.over_studies(self.total / np.maximum(self.count, 1))

    def expressed(self) -> np.ndarray:
        return self.expressing.sum(axis=0) > _EXPRESSED_SHARE * self.count.sum(axis=0)

    def welch(self, first: int, second: int) -> np.ndarray:
        """The p of each gene's difference. With one study, this is Welch's test."""
        count, df = np.maximum(self.count, 1), np.maximum(self.count - 1, 1)
        of_mean = np.maximum(self.squares - self.total**2 / count, 0) / (df * count)
        studies, pair, means = (self.count > 0).all(axis=1).sum(axis=0), [first, second], self.means()
        variance, spread = (self.over_studies(part)[pair].sum(axis=0) for part in (of_mean, of_mean**2 / df))
        df = studies * variance**2 / np.maximum(spread, 1e-300)
        t = (means[first] - means[second]) / np.sqrt(np.where(variance > 0, variance, np.nan) / np.maximum(studies, 1))
        return 2 * scipy.special.stdtr(df, -np.abs(t))


def select_genes(moments: Moments, pseudocount: float, either: bool) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the polarisation and the differentiation genes.

    A differentiation gene moves the same way in M1 and M2, and is among the top genes of both, or of `either`.
    """
    logs, expressed = np.log2(moments.means() + pseudocount), moments.expressed()

    def top(first: int, second: int, tested: np.ndarray, fdr: float, most: int) -> np.ndarray:
        passed = np.flatnonzero(basic.adjust(np.where(tested, moments.welch(first, second), np.nan)) < fdr)
        order = np.argsort(-np.abs(logs[first] - logs[second])[passed], kind="stable")
        return np.isin(np.arange(len(tested)), passed[order[:most]])

    polarisation = top(M1, M2, expressed[M1] | expressed[M2], POLARISATION_FDR, POLARISATION_GENES)
    one, two = (top(own, M0, expressed.max(axis=0), DIFFERENTIATION_FDR, DIFFERENTIATION_GENES) for own in (M1, M2))
    return polarisation, (one | two if either else one & two) & ((logs[M1] - logs[M0]) * (logs[M2] - logs[M0]) > 0)


def vectors(means: np.ndarray, polarisation: np.ndarray, differentiation: np.ndarray) -> np.ndarray:
    """Genes x (m0, m1, m2): each group's mean less the mean of the three, on that vector's genes."""
    return np.where([differentiation, polarisation, polarisation], means - means.mean(axis=0), np.nan).T


def directed_genes(vectors: np.ndarray) -> np.ndarray:
    """For each vector, how many genes give it a direction."""
    return np.count_nonzero(np.nan_to_num(vectors), axis=0)


def fit_axis(r1: np.ndarray, r2: np.ndarray) -> tuple[tuple[float, float], float]:
    """The a and c of the regression line a r1 + r2 + c = 0, and its R²."""
    slope, intercept = np.polyfit(r1, r2, 1)
    return (-float(slope), -float(intercept)), float(np.corrcoef(r1, r2)[0, 1] ** 2)
