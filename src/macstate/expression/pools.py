"""Adding cells up by cluster or sample, so that many shallow cells give one deep profile."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from macstate.expression import genes
from macstate.expression.block import Block, Panel
from macstate.expression.scale import Scale


class Pools:
    """Running sums over the ranked genes. A pool measures the genes that all of its members do."""

    def __init__(self, species: str, count: int) -> None:
        self.species, self.genes = species, genes.ranked(species)
        self.sizes = np.zeros(count, int)
        self._sums = np.zeros((count, len(self.genes)))
        self._lacking = np.zeros((count, len(self.genes)), bool)

    def part(self, block: Block, pool: np.ndarray) -> tuple[np.ndarray, sparse.coo_array, np.ndarray]:
        """What a block adds, given each sample's pool or -1. This part can run in any thread."""
        rows = np.flatnonzero(pool >= 0)
        members = sparse.csr_array((np.ones(len(rows), np.float32), (pool[rows], rows)), (len(self.sizes), len(pool)))
        summed = Block(np.arange(len(self.sizes)), members @ block.values, block.panel, block.scale)
        return (
            np.bincount(pool[rows], minlength=len(self.sizes)),
            summed.take(self.genes).tocoo(),
            block.panel.columns(self.genes) < 0,
        )

    def add(self, sizes: np.ndarray, sums: sparse.coo_array, lacking: np.ndarray) -> None:
        self.sizes += sizes
        self._sums[sums.row, sums.col] += sums.data
        self._lacking[sizes > 0] |= lacking

    def blocks(self) -> Iterator[Block]:
        """The pools that have members, with their numbers as rows."""
        alike: dict[bytes, list[int]] = {}
        for pool in np.flatnonzero(self.sizes).tolist():
            alike.setdefault(self._lacking[pool].tobytes(), []).append(pool)
        for pools in alike.values():
            panel = Panel.of(self.species, np.where(self._lacking[pools[0]], -1, self.genes))
            yield Block(
                np.array(pools),
                sparse.csr_array(self._sums[pools].astype(np.float32)),
                panel,
                Scale("linear"),
            )
