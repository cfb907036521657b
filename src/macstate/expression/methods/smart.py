"""SMaRT: composite scores of three gene clusters, each gene centred on its StepMiner threshold."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import sparse

from macstate.expression import genes
from macstate.expression.dataset import Block
from macstate.expression.methods import Columns, Method, Sums
from macstate.resources import RESOURCES

CLUSTER_WEIGHTS = {
    "smart_c13": {13: -1},
    "smart_c14_3": {14: 1, 3: 2},
    "smart_overall": {13: -1, 14: 1, 3: 2},
}
# Thresholds are found on a histogram, so that cells can stream. A split falls between bins of 0.012.
_BINS, _TOP = 2048, 24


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


def composite(
    values: np.ndarray | sparse.csr_array, thresholds: np.ndarray, sd: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Samples x scores, from log2 values (samples x genes) and the genes' weights (genes x scores).

    A constant gene is skipped, as in the authors' single-cell code.
    """
    scaled = weights / np.where(sd > 0, 3 * sd, np.inf)[:, None]
    return values @ scaled - (thresholds + 0.5) @ scaled


@cache
def clusters(species: str) -> dict[int, np.ndarray]:
    """The genes of clusters 13, 14 and 3. For mouse, all of their Ensembl orthologues, as the authors do."""
    table = pd.read_csv(RESOURCES / "signatures" / "smart.csv").dropna()
    human, mouse = genes.orthologues("human", "ensembl")
    found = {
        int(number): genes.by_symbol(group["gene"].to_numpy(), "human") for number, group in table.groupby("cluster")
    }
    return {
        number: np.unique(own if species == "human" else mouse[np.isin(human, own)]) for number, own in found.items()
    }


class Smart(Method):
    title = "SMaRT"
    citation = (
        "Ghosh P, Sahoo D, et al. (2023). Machine learning identifies signatures of macrophage reactivity and "
        "tolerance that predict disease outcomes. eBioMedicine."
    )
    relative = True
    columns = list(CLUSTER_WEIGHTS)  # noqa: RUF012

    def __init__(self, species: str) -> None:
        super().__init__(species)
        members = clusters(species)
        self.genes = np.unique(np.concatenate(list(members.values())))
        self._weights = np.column_stack(
            [
                sum(weight * np.isin(self.genes, members[number]) for number, weight in own.items())
                for own in CLUSTER_WEIGHTS.values()
            ]
        )

    def _log2(self, block: Block) -> sparse.csr_array:
        values = block.take_normalised(self.genes)
        values.data = np.log2(1 + values.data)
        return values

    def gather(self, block: Block, members: np.ndarray) -> Sums:
        values = self._log2(block) if members.all() else self._log2(block)[members]
        size = len(self.genes)
        place = values.indices * _BINS + np.minimum(values.data * (_BINS / _TOP), _BINS - 1).astype(np.int32)
        return {
            "measured": members.sum() * (block.panel.columns(self.genes) >= 0),
            "counts": np.bincount(place, minlength=size * _BINS).reshape(size, -1),
            "sums": np.bincount(place, values.data, size * _BINS).reshape(size, -1),
            "squares": np.bincount(values.indices, values.data**2, size),
        }

    def finish(self, sums: Sums, cohort: int) -> None:
        present = sums["measured"] == cohort
        self.cover(self.genes, present, np.abs(self._weights.T))
        sums["counts"][:, 0] += cohort - sums["counts"].sum(axis=1)
        mean = sums["sums"].sum(axis=1) / cohort
        variance = sums["squares"] / cohort - mean**2
        self._sd = np.sqrt(np.where(present & (variance > 1e-10), variance, 0))
        self._thresholds = step_thresholds(sums["counts"], sums["sums"])

    def score(self, block: Block) -> Columns:
        scores = composite(self._log2(block), self._thresholds, self._sd, self._weights)
        return dict(zip(self.columns, scores.T, strict=True))

    def describe(self) -> str:
        return (
            "SMaRT composite scores (Ghosh et al. 2023) were computed on log2(1 + TPM), or log2(1 + counts per "
            "10,000) for single-cell counts, and are relative to the macrophages of this data set."
        )
