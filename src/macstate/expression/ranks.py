"""Features from ranks within a sample, so that counts, TPM and logs of either give the same answer."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from macstate.expression import genes
from macstate.expression.block import Panel
from macstate.expression.kernels import OUTSIDE, RANKED, add_rows, int32_parts, map_ranks, multiply_rows, sum_sets
from macstate.expression.state.depth import BULK, COMMON, POOLED, quantile_tables, thinning_table

_ANCHOR_LEVEL = 5.0
_BULK_ANCHOR_SHARE = 0.93


@dataclass(frozen=True)
class Features:
    """Samples x the markers that the panel has. A feature is `floor` plus the sparse `excess`."""

    excess: sparse.csr_array
    floor: np.ndarray
    depth: np.ndarray
    """Each sample's place in DEPTHS, or BULK."""

    def times(self, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """These samples' features times weights, markers x anything."""
        product = multiply_rows(*int32_parts(self.excess), rows, np.ascontiguousarray(weights, float))
        return product + np.outer(self.floor[rows], weights.sum(axis=0)) if self.floor.any() else product

    def __matmul__(self, weights: np.ndarray) -> np.ndarray:
        return self.times(weights, np.arange(len(self.depth)))

    def set_means(self, members: sparse.csr_array) -> np.ndarray:
        """Samples x sets, given markers x sets with a 1 for each member."""
        starts, sets, _ = int32_parts(members)
        sums = sum_sets(*int32_parts(self.excess), starts, sets, members.shape[1])
        return sums / np.maximum(np.bincount(sets, minlength=members.shape[1]), 1) + self.floor[:, None]

    def sums(self, groups: np.ndarray, count: int) -> np.ndarray:
        """Groups x markers. Group -1 is left out."""
        sums = np.zeros((count, self.excess.shape[1]))
        add_rows(*int32_parts(self.excess), groups.astype(np.intp), sums)
        return sums + np.bincount(groups + 1, self.floor, count + 1)[1:, None]

    def dense(self) -> np.ndarray:
        return self.excess.toarray() + self.floor[:, None]

    def by_depth(self) -> list[tuple[int, np.ndarray]]:
        return [
            (depth, np.flatnonzero(self.depth == depth)) for depth in np.flatnonzero(np.bincount(self.depth)).tolist()
        ]


@dataclass(frozen=True)
class Ranked:
    features: Features
    levelled: Features
    """Every cell as it would be expected at one common depth, so that depth alone moves no score."""
    detected: np.ndarray


class RankMap:
    """Ranks the panel's share of some genes, and maps the markers' ranks onto a reference distribution."""

    def __init__(
        self,
        panel: Panel,
        ranked: np.ndarray,
        reference: np.ndarray,
        markers: np.ndarray,
        always_bulk: bool = False,
    ) -> None:
        """`ranked` are distinct genes with their `reference` levels, and `markers` are among them."""
        columns = panel.columns(ranked)
        columns, reference = columns[columns >= 0], reference[columns >= 0]
        self.size = len(columns)
        self.present = np.flatnonzero(panel.columns(markers) >= 0)
        self._slot = np.full(len(panel.genes), OUTSIDE, np.int32)
        self._slot[columns] = RANKED
        self._slot[panel.columns(markers[self.present])] = np.arange(len(self.present))

        self._is_anchor = np.zeros(len(panel.genes), np.uint8)
        self._is_anchor[columns] = reference > _ANCHOR_LEVEL
        self._least_anchors = 0 if always_bulk else int(_BULK_ANCHOR_SHARE * self._is_anchor.sum()) + 1
        self._cumulative = np.zeros((BULK + 1, self.size + 1))
        self._cumulative[BULK, 1:] = np.sort(reference).cumsum()
        self.expected_detected = np.zeros(BULK)
        if not always_bulk:
            tables, self.expected_detected = quantile_tables(reference)
            np.cumsum(tables, axis=1, out=self._cumulative[:BULK, 1:])
        between = np.sqrt(self.expected_detected[1:] * self.expected_detected[:-1])
        self._depth_of = np.searchsorted(between, np.arange(self.size + 1))

    @classmethod
    def on_usual(cls, panel: Panel, markers: np.ndarray, always_bulk: bool = False) -> "RankMap":
        """Onto the usual abundance of genes in macrophages, in log2(CPM + 4)."""
        ranked = genes.ranked(panel.species)
        return cls(panel, ranked, genes.abundance(panel.species)[ranked], markers, always_bulk)

    def __call__(self, values: sparse.csr_array) -> Ranked:
        excess, thinned, indices, indptr, depth, detected, floor = map_ranks(
            *int32_parts(values),
            self._slot,
            self._is_anchor,
            self._depth_of,
            self._least_anchors,
            self._cumulative,
            thinning_table(),
        )
        shape = len(depth), len(self.present)
        common = np.where(depth < POOLED, np.minimum(depth, COMMON), depth)
        return Ranked(
            Features(sparse.csr_array((excess, indices, indptr), shape), floor, depth),
            Features(sparse.csr_array((thinned, indices, indptr), shape), floor, common),
            detected,
        )
