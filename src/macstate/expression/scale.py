"""Which scale a matrix is on, and how to bring it back to a linear one."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

_BASES = {"log2": 2.0, "ln": np.e, "log10": 10.0}
SYNONYMS = dict.fromkeys(("cpm", "tpm", "fpkm", "rpkm", "intensity"), "linear") | {"log1p": "ln"}
NAMES = ("counts", "linear", *_BASES, "log", *SYNONYMS)
# Macrophages reach 0.5 or more and glial cells 0.24; z-scores, ratios and random numbers stay near 0.
LEAST_RESEMBLANCE = 0.2
_LEAST_GENES = 60


@dataclass(frozen=True)
class Scale:
    name: str
    plus_one: bool = True
    """For logs: whether 1 was added first. If not, there are values below 0."""
    keeps_zero: bool = True
    """For logs: whether 0 stands for "not detected"."""
    shallow: bool = False
    """For counts: whether they are single cells' UMIs, which have no bias for long genes."""
    blank_is_zero: bool = False
    """Whether a blank stands for "not detected", and not for "not measured"."""

    @property
    def is_log(self) -> bool:
        return self.name in _BASES

    def __str__(self) -> str:
        return f"{self.name}(x + 1)" if self.is_log and self.plus_one else self.name

    def to_linear(self, values: sparse.csr_array) -> sparse.csr_array:
        """Undo the log in place. Linear values below 0, left by background subtraction, become 0."""
        if self.is_log:
            values.data *= np.float32(np.log(_BASES[self.name]))
            if not self.keeps_zero:
                dense = values.toarray()
                values = sparse.csr_array(np.ones_like(dense))
                values.data = dense.ravel()
            with np.errstate(over="ignore"):
                (np.expm1 if self.plus_one else np.exp)(values.data, out=values.data)
        np.maximum(values.data, 0, out=values.data)
        return values


def detect_scale(sample: np.ndarray, stated: str | None = None, lowest: float = 0) -> Scale:
    """The scale of some samples x genes. `stated` is the user's word for it; `lowest` is over more samples."""
    values = sample[np.isfinite(sample)]
    positive = values[values > 0]
    name = SYNONYMS.get(stated or "", stated)
    if name is None:
        if not positive.size or ((positive == np.round(positive)).mean() > 0.2 and _counts_like(values)):
            name = "counts"
        elif positive.max() > 32 or positive.max() > 12 * np.quantile(positive, 0.9):
            name = "linear"
    if name in ("counts", "linear"):
        return Scale(name)
    plus_one = bool(values.min(initial=lowest) >= 0)
    keeps_zero = plus_one or bool((values == 0).mean() > 0.05)
    return Scale(name if name in _BASES else _log_base(sample, plus_one), plus_one, keeps_zero)


def _counts_like(values: np.ndarray) -> bool:
    """Whole numbers, or estimates of them. Rounded TPM and intensities are let through with them."""
    return bool(values.min() >= 0 and (values.max() > 32 or (values == np.round(values)).all()))


def _log_base(sample: np.ndarray, plus_one: bool) -> str:
    sample = np.where(np.isfinite(sample), sample, 0)
    steps = [np.unique(row[row > 0])[:2].astype(float) for row in sample]
    if plus_one and (pairs := np.array([step for step in steps if len(step) == 2])).size:
        # In normalised counts, the two smallest values of a sample stand for one count and two.
        misfit = {name: np.median(np.abs(np.divide(*(base**pairs - 1).T[::-1]) - 2)) for name, base in _BASES.items()}
        best, second = sorted(misfit, key=misfit.__getitem__)[:2]
        if misfit[best] < min(0.005, misfit[second] / 5):
            return best
    for name, base in _BASES.items():
        with np.errstate(over="ignore"):
            totals = (np.exp(sample * np.float32(np.log(base))) - plus_one).sum(axis=1, dtype=float)
        if any(0.8 * target < totals.min() <= totals.max() < 1.02 * target for target in (1e4, 1e6)):
            return name
    if (sample != 0).mean() < 0.25:
        return "ln"  # What scanpy and Seurat write.
    # Some gene of a whole transcriptome passes 1,500 in any unit.
    natural = sample.max() < 10.5 and sample.shape[1] > 5000 and (sample == 0).mean() > 0.05
    return "log10" if sample.max() < 6.5 else "ln" if natural else "log2"


def resemblance(sample: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """How well each sample's genes are ordered by their usual abundance, from -1 to 1.

    It is the rank covariance over the most that the sample's ties allow (Gini's correlation), so a shallow
    cell can score as high as a deep library. NaN where there are too few genes to tell.
    """
    known = np.isfinite(usual)
    scores = np.full(len(sample), np.nan)
    usual = usual[known]
    whole = _centred_ranks(usual)
    for at, row in enumerate(np.ascontiguousarray(sample[:, known])):
        seen = ~np.isnan(row)
        row = row[seen]
        if np.count_nonzero(row) >= _LEAST_GENES and row.min() < row.max():
            (ours, rising), (theirs, best) = _centred_ranks(row), whole if seen.all() else _centred_ranks(usual[seen])
            scores[at] = ours @ theirs / (rising @ best)
    return scores


def is_scaled_by_gene(sample: np.ndarray, usual: np.ndarray) -> bool:
    """Dividing each gene by its spread keeps the zeros, and lifts rare genes above abundant ones."""
    detected = resemblance(np.where(sample > 0, sample, np.nan), usual)
    return bool(np.isfinite(detected).any() and np.nanmedian(detected) < -0.1)


def _centred_ranks(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In the values' order, and rising."""
    order = values.argsort()
    ordered = values[order]
    edges = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]))
    ranks = np.empty(len(values))
    ranks[order] = rising = ((edges[:-1] + edges[1:] - len(values)) / 2).repeat(np.diff(edges))[: len(values)]
    return ranks, rising
