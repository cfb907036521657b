"""A bounded piece of one input, which turns into blocks in whichever process it is sent to."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from macstate.core.errors import InputError, reading
from macstate.expression.block import Block, Panel
from macstate.expression.identifiers import GeneMatch
from macstate.expression.kernels import merge_columns
from macstate.expression.scale import Scale
from macstate.expression.source import Rows, Span, in_memory

_INFINITY_BITS = 0x7F800000
_MOST_GAP_PATTERNS = 500


@dataclass(frozen=True)
class Conversion:
    """From an input's stored values to linear ones, with each gene in one column."""

    path: str
    genes: np.ndarray
    scale: Scale
    panel: Panel
    merged_into: np.ndarray
    merged: int

    @classmethod
    def of(cls, path: str, match: GeneMatch, scale: Scale) -> "Conversion":
        found = match.genes
        _, first, group, size = np.unique(found, return_index=True, return_inverse=True, return_counts=True)
        merged_into = np.where((found >= 0) & (size[group] > 1), first[group], -1).astype(np.int32)
        panel = Panel.of(match.species, np.where(first[group] == np.arange(len(found)), found, -1))
        return cls(path, found, scale, panel, merged_into, int((found >= 0).sum() - (panel.genes >= 0).sum()))

    def blocks(self, values: sparse.csr_array, places: np.ndarray) -> Iterator[Block]:
        """`places` gives each of the samples its row in the results, or -1 to leave it out."""
        if (places < 0).any():
            values, places = values[places >= 0], places[places >= 0]
        if self.scale.blank_is_zero:
            values.data[np.isnan(values.data)] = 0
        # As bits, negative numbers, infinity and NaN all lie above the finite positive numbers.
        plain = values.data.view(np.uint32).max(initial=0) < _INFINITY_BITS
        has_gaps = not plain and np.isnan(values.data).any()
        if not plain and self.scale.name == "counts" and (lowest := np.fmin.reduce(values.data)) < 0:
            raise InputError(f"{self.path}: the counts include {lowest:g}. Give raw counts, or set --scale.")
        if self.scale.is_log or not plain:
            values = self.scale.to_linear(values)
            if np.isposinf(values.data).any():
                raise InputError(
                    f"{self.path}: some values are infinite, or too large for a {self.scale} scale. "
                    "Check them, and --scale."
                )
        if not has_gaps:
            yield Block(places, self._merge(values), self.panel, self.scale)
            return
        # A blank is not a zero: samples are scored on the genes that they do have.
        gaps = np.isnan(values.toarray())
        values.data[np.isnan(values.data)] = 0
        values = self._merge(values)
        patterns = pd.Series([row.tobytes() for row in np.packbits(gaps, axis=1)])
        if patterns.nunique() > _MOST_GAP_PATTERNS:
            raise InputError(f"{self.path} has blanks all over. If they mean no expression, write 0 instead.")
        for rows in patterns.groupby(patterns).indices.values():
            measured = np.isin(self.panel.genes, self.genes[~gaps[rows[0]]])
            panel = Panel.of(self.panel.species, np.where(measured, self.panel.genes, -1))
            yield Block(places[rows], values[rows], panel, self.scale)

    def _merge(self, values: sparse.csr_array) -> sparse.csr_array:
        if self.merged:
            merge_columns(values.indptr, values.indices, values.data, self.merged_into)
            values.has_canonical_format = values.has_sorted_indices = False
        return values


@dataclass(frozen=True)
class Chunk:
    conversion: Conversion
    matrix: Rows
    span: Span
    places: np.ndarray

    @property
    def panel(self) -> Panel:
        return self.conversion.panel

    @property
    def rows(self) -> np.ndarray:
        """Its samples' rows in the results, which are consecutive."""
        return self.places[self.places >= 0]

    @property
    def stored(self) -> bool:
        return self.matrix.stored

    def blocks(self) -> Iterator[Block]:
        with reading(self.conversion.path, ValueError, RuntimeError):
            values = self.matrix.read(self.span)
        return self.conversion.blocks(values, self.places)

    def __reduce__(self) -> Any:
        """Another process reads a stored matrix by itself. Any other is sent its values."""
        own = self.matrix.only(self.span) if self.stored else in_memory(self.matrix.read(self.span))
        return Chunk, (self.conversion, own, (0, len(self.places)), self.places)
