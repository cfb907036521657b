"""Features from ranks within a sample, so that counts, TPM and logs of either give the same answer."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from macstate.expression import genes
from macstate.expression.dataset import Panel
from macstate.expression.kernels import OUTSIDE, RANKED, map_ranks
from macstate.expression.state.depth import BULK, COMMON, POOLED, quantile_tables, thin

_ANCHOR_LEVEL = 5.0
_BULK_ANCHOR_SHARE = 0.93


@dataclass(frozen=True)
class Features:
    values: sparse.csr_array
    """Samples x the markers that the panel has."""
    depth: np.ndarray
    """Each sample's place in DEPTHS, or BULK."""
    detected: np.ndarray

    @cached_property
    def levelled(self) -> "Features":
        """Every cell as it would be expected at one common depth, so that depth alone moves no score."""
        depth = np.where((self.depth > COMMON) & (self.depth < POOLED), COMMON, self.depth)
        values, data = self.values, self.values.data
        if (thinned := depth != self.depth).any():
            entries = np.diff(values.indptr)
            expected = thin(data, np.repeat(self.depth, entries))
            data = expected if thinned.all() else np.where(np.repeat(thinned, entries), expected, data)
        return Features(
            sparse.csr_array((data, values.indices, values.indptr), values.shape), depth, self.detected
        )

    def by_depth(self) -> list[tuple[int, np.ndarray]]:
        return [(int(depth), np.flatnonzero(self.depth == depth)) for depth in np.unique(self.depth)]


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

    def __call__(self, values: sparse.csr_array) -> Features:
        *features, depth, detected = map_ranks(
            values.indptr.astype(np.int32, copy=False),
            values.indices.astype(np.int32, copy=False),
            values.data,
            self._slot,
            self._is_anchor,
            self._depth_of,
            self._least_anchors,
            self._cumulative,
        )
        return Features(sparse.csr_array(tuple(features), (len(depth), len(self.present))), depth, detected)
