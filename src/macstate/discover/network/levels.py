"""What a network is built from, whichever kind of input gave it."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from macstate.core.design import Design
from macstate.core.errors import InputError, listing, nearest
from macstate.core.result import Check
from macstate.core.tables import distinct
from macstate.discover.matrix import refuse_past
from macstate.expression import genes

MOST_GENES, MOST_SAMPLES = 80_000, 50_000


@dataclass(frozen=True, kw_only=True)
class Levels:
    """Rows x samples: log2 values, or the calls of a Hegemon `-bv.txt` file."""

    values: np.ndarray
    called: bool = False
    ids: list[str]
    symbols: list[str]
    """A row that names no gene has its id here."""
    species: str | None
    design: Design
    cells: bool = False
    files: np.ndarray | None = None
    """Each sample's input, if the inputs may be batches."""
    inputs: list[dict[str, Any]]
    checks: list[Check]

    @cached_property
    def names(self) -> np.ndarray:
        """A name of its own for each row: where probes share a gene, their ids tell them apart."""
        rows = Counter(self.symbols)
        pairs = zip(self.symbols, self.ids, strict=True)
        return np.array(distinct(name if rows[name] == 1 or name == own else f"{name} ({own})" for name, own in pairs))

    def describe(self) -> str:
        return f"{self.values.shape[1]:,} {'cells' if self.cells else 'samples'}"

    def studies(self, column: str | None) -> np.ndarray:
        """Each sample's study, as a number from 0."""
        if column is None:
            return np.zeros(self.values.shape[1], int)
        codes = self.design.labels(column).codes
        if (codes < 0).any():
            blank = self.design.columns.index[codes < 0]
            raise InputError(f"Column {column!r} is blank for {listing(blank)}. Fill it in, or use --subset.")
        return codes.astype(int)

    def rows_of(self, wanted: list[str]) -> np.ndarray:
        """The rows of these genes, by the input's own names or by any id of the gene."""
        if not wanted:
            return np.zeros(0, int)
        spellings = np.strings.upper(np.array([self.names, self.symbols, self.ids]))
        species, rows = self.species or "human", []
        for name, gene in zip(wanted, genes.by_any_id(wanted, species), strict=True):
            current = genes.symbols(species)[gene] if gene >= 0 else name
            found = (np.flatnonzero((spellings == text.upper()).any(axis=0)) for text in (name, current))
            if (own := next((own for own in found if len(own)), None)) is None:
                close = listing(nearest(name, self.symbols))
                raise InputError(f"The input has no gene {name!r}. Close to it: {close}.")
            rows.append(own)
        return np.unique(np.concatenate(rows))


def refuse_size(rows: int, samples: int) -> None:
    if rows > MOST_GENES or samples > MOST_SAMPLES:
        raise InputError(
            f"{rows:,} genes × {samples:,} samples would take {1e-9 * rows * (rows / 8 + 7 * samples):,.1f} GB of "
            f"memory. A network takes up to {MOST_GENES:,} genes and {MOST_SAMPLES:,} samples: leave out genes that "
            "do not vary, choose samples with --subset, or add up single cells by sample."
        )
    refuse_past(rows, samples)
