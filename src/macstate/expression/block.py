"""What a method is given: samples in linear units, and the genes that they measure."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import sparse

from macstate.expression import genes
from macstate.expression.kernels import int32_parts, take_columns
from macstate.expression.scale import Scale


@dataclass(frozen=True)
class Panel:
    """The genes that some samples measure: for each column its gene, or -1. Equal panels hash alike."""

    species: str
    key: bytes

    @classmethod
    def of(cls, species: str, column_genes: np.ndarray) -> "Panel":
        return cls(species, column_genes.astype(np.int32).tobytes())

    @property
    def genes(self) -> np.ndarray:
        return np.frombuffer(self.key, np.int32)

    def columns(self, wanted: np.ndarray) -> np.ndarray:
        """The column of each wanted gene, or -1."""
        return _column_of_gene(self)[wanted]


@lru_cache(maxsize=32)
def _column_of_gene(panel: Panel) -> np.ndarray:
    columns = np.full(len(genes.symbols(panel.species)) + 1, -1, np.int32)
    columns[panel.genes] = np.arange(len(panel.genes))
    columns[-1] = -1
    return columns


@dataclass(frozen=True)
class Block:
    """Samples that measure the same genes, in linear units, with each gene in one column."""

    rows: np.ndarray
    values: sparse.csr_array
    panel: Panel
    scale: Scale
    sizes: np.ndarray | None = None
    """The samples' library sizes, once `narrow` has dropped genes that count towards them."""

    def take(self, wanted: np.ndarray) -> sparse.csr_array:
        """Samples x the wanted distinct genes. A gene that the panel lacks is all zeros."""
        return self._columns(self.panel.columns(wanted))[0]

    def narrow(self, wanted: np.ndarray) -> "Block":
        """Only these genes, in the same order, still knowing each sample's library size."""
        columns = np.flatnonzero(np.isin(self.panel.genes, wanted[wanted >= 0]))
        values, sizes = self._columns(columns)
        return Block(self.rows, values, Panel.of(self.panel.species, self.panel.genes[columns]), self.scale, sizes)

    def take_normalised(self, wanted: np.ndarray) -> sparse.csr_array:
        """As `take`, with bulk counts as TPM and cells' counts per 10,000. Other scales already are."""
        values, sizes = self._columns(self.panel.columns(wanted))
        values.data = values.data.astype(float)
        if self.scale.name == "counts":
            values.data *= np.repeat(1 / np.where(sizes > 0, sizes, 1), np.diff(values.indptr))
            if not self.scale.shallow:
                values.data /= genes.lengths(self.panel.species)[wanted][values.indices]
        return values

    def _columns(self, columns: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
        place = np.full(len(self.panel.genes) + 1, -1, np.int32)
        place[columns] = np.arange(len(columns))
        # Rows that are no gene, such as antibodies or a line of totals, are no part of the library.
        is_gene = self.panel.genes >= 0
        weights = is_gene / (1e4 if self.scale.shallow else 1e6 * genes.lengths(self.panel.species)[self.panel.genes])
        *parts, sizes = take_columns(*int32_parts(self.values), place, weights)
        values = sparse.csr_array(tuple(parts), (len(self.rows), len(columns)))
        return values, sizes if self.sizes is None else self.sizes
