"""Adding cells up by cluster or sample, so that many shallow cells give one deep profile."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from macstate.core.chunks import map_chunks
from macstate.expression import genes
from macstate.expression.block import Block, Panel
from macstate.expression.chunk import Chunk
from macstate.expression.kernels import add_rows, int32_parts
from macstate.expression.scale import Scale
from macstate.expression.source import to_sparse

_POOLS_AT_ONCE = 100


def pooled(block: Block, pool: np.ndarray) -> list[np.ndarray]:
    """What a block adds to `Pools`, given each sample's pool or -1."""
    ranked = genes.ranked(block.panel.species)
    pools, sizes = np.unique(pool[pool >= 0], return_counts=True)
    own, parts = np.where(pool >= 0, np.searchsorted(pools, pool), -1), []
    for start in range(0, max(len(pools), 1), _POOLS_AT_ONCE):
        dense = np.zeros((len(pools[start : start + _POOLS_AT_ONCE]), block.values.shape[1]))
        add_rows(*int32_parts(block.values), np.where(own < start + len(dense), own - start, -1), dense)
        parts.append(to_sparse(dense))
    sums = Block(pools, sparse.vstack(parts, format="csr"), block.panel, block.scale).take(ranked).tocoo()
    return [pools, sizes, np.array(sums.coords), sums.data, block.panel.columns(ranked) < 0]


class Pools:
    """Running sums over the ranked genes. A pool measures the genes that all of its members do."""

    def __init__(self, species: str, count: int) -> None:
        self.species, self.genes = species, genes.ranked(species)
        self.sizes = np.zeros(count, int)
        self._sums = np.zeros((count, len(self.genes)))
        self._lacking = np.zeros((count, len(self.genes)), bool)

    def add(
        self, pools: np.ndarray, sizes: np.ndarray, places: np.ndarray, sums: np.ndarray, lacking: np.ndarray
    ) -> None:
        """Takes what `pooled` gives."""
        self.sizes[pools] += sizes
        self._sums[pools[places[0]], places[1]] += sums
        self._lacking[pools] |= lacking

    def add_chunks(self, chunks: Sequence[Chunk], pool: np.ndarray) -> None:
        """`pool` has a value for each sample that the chunks keep."""
        for parts in map_chunks(lambda chunk: [pooled(block, pool[block.rows]) for block in chunk.blocks()], chunks):
            for part in parts:
                self.add(*part)

    def blocks(self) -> Iterator[Block]:
        """The pools that have members, with their numbers as rows."""
        alike: dict[bytes, list[int]] = {}
        for pool in np.flatnonzero(self.sizes).tolist():
            alike.setdefault(self._lacking[pool].tobytes(), []).append(pool)
        for pools in alike.values():
            panel = Panel.of(self.species, np.where(self._lacking[pools[0]], -1, self.genes))
            yield Block(np.array(pools), to_sparse(self._sums[pools]), panel, Scale("linear"))
