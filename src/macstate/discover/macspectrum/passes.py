"""The two passes over the samples: to add up each group, and then to score each sample."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from macstate.core.chunks import Progress, map_chunks
from macstate.discover.labelled import Labelled
from macstate.discover.macspectrum.recipe import Moments, directed_genes
from macstate.expression.block import Block
from macstate.expression.chunk import Chunk
from macstate.expression.methods import macspectrum

CELL_TOTAL, BULK_TOTAL = 1e4, 1e6


@dataclass(frozen=True)
class Reading:
    """How samples become the values that are averaged."""

    genes: np.ndarray
    total: float | None
    """What each sample adds up to; None to take the values as they are."""

    def values(self, block: Block) -> sparse.csr_array:
        if self.total is None:
            return block.take(self.genes).astype(float)
        values = block.take_normalised(self.genes)
        if block.scale.name == "counts":
            values.data *= self.total / (CELL_TOTAL if block.scale.shallow else BULK_TOTAL)
        else:
            totals = block.values @ (block.panel.genes >= 0).astype(float)
            values.data *= np.repeat(self.total / np.where(totals > 0, totals, 1), np.diff(values.indptr))
        return values


def add_up(
    labelled: Labelled, reading: Reading, part: np.ndarray, group: np.ndarray, progress: Progress | None
) -> np.ndarray:
    """The four fields of `Moments` x parts x groups x genes, given each row's part and group."""
    pool = 3 * part + group

    def work(chunk: Chunk) -> list[tuple[np.ndarray, np.ndarray]]:
        return [_block_sums(block, reading, pool[block.rows]) for block in chunk.blocks()]

    sums = np.zeros((4, 3 * (part.max() + 1), len(reading.genes)))
    for found in map_chunks(work, labelled.dataset.chunks(labelled.used), progress=progress):
        for pools, own in found:
            sums[:, pools] += own
    return sums.reshape(4, -1, 3, len(reading.genes))


def _block_sums(block: Block, reading: Reading, pool: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    pools, own = np.unique(pool, return_inverse=True)
    values, width = reading.values(block), len(reading.genes)
    place = np.repeat(own * width, np.diff(values.indptr)) + values.indices
    # The paper asks for more than one count. Where counts are not known, any detection will do.
    expressing = block.take(reading.genes).data > (block.scale.name == "counts")
    parts = [np.bincount(place, own, len(pools) * width) for own in (values.data, values.data**2, expressing)]
    sizes = np.bincount(own, np.diff(values.indptr) > 0)  # An empty sample would only dilute its group's mean.
    count = np.outer(sizes, block.panel.columns(reading.genes) >= 0)
    return pools, np.reshape([count.ravel(), *parts], (4, len(pools), width))


def similarities(
    labelled: Labelled, reading: Reading, moments: Moments, references: list[np.ndarray], fold: np.ndarray
) -> np.ndarray:
    """Twice, each row's (r0, r1, r2): by the first reference, and by the one that follows it at the row's fold.

    Rows are centred on the mean of their study's three groups, so that the groups' sizes do not matter.
    """
    used = np.isfinite(references).any(axis=(0, 2))
    centres = (moments.total / np.maximum(moments.count, 1)).mean(axis=1)[:, used]
    measured, study = moments.count.min(axis=1)[:, used] > 0, labelled.studies
    found, narrowed = np.full((2, len(fold), 3), np.nan), replace(reading, genes=reading.genes[used])

    def fill(chunk: Chunk) -> None:
        for block in chunk.blocks():
            values = narrowed.values(block)
            alike = pd.Series(block.rows).groupby([study[block.rows], fold[block.rows]])
            for (own, left_out), at in alike.indices.items():
                for kind, vectors in enumerate((references[0], references[1 + left_out])):
                    if directed_genes(vectors := np.where(measured[own, :, None], vectors[used], np.nan)).all():
                        found[kind, block.rows[at]] = macspectrum.cosines(values[at], centres[own], vectors)

    list(map_chunks(fill, labelled.dataset.chunks(labelled.used)))
    return found
