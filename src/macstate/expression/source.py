"""What every format is read into: samples, and matrices whose rows come a bounded chunk at a time."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from macstate.core.result import Check
from macstate.expression.identifiers import Names

CHUNK_BYTES = 20 << 20
_ENTRY_BYTES = 8  # A float32 value and an int32 column.
_ROW_BYTES = 4096  # What the methods hold for a row, however empty it is.
Span = tuple[int, int]


class Rows:
    spans: list[Span]
    stored = False
    """Whether another process can read these rows by itself."""

    def read(self, span: Span) -> sparse.csr_array:
        """A float32 copy of these samples x genes, which the caller may change. NaN is not measured."""
        raise NotImplementedError

    def only(self, span: Span) -> "Rows":
        """For stored rows: just these, in a form that is cheap to pickle."""
        raise NotImplementedError


@dataclass
class Matrix:
    ids: dict[str, Names]
    """Every column that may name the genes."""
    rows: Rows

    def itself(self) -> "Matrix":
        """The loader of a matrix that is already loaded."""
        return self


@dataclass
class Source:
    """One input. Its matrices, columns and embedding are read only if they are used."""

    path: str
    samples: Names
    matrices: dict[str, Callable[[], Matrix]]
    spare: dict[str, Callable[[], Matrix]] = field(default_factory=dict)
    """Matrices that are tried only by name, or when none of the others will do."""
    columns: Callable[[], pd.DataFrame] = pd.DataFrame
    embeddings: dict[str, Callable[[], np.ndarray]] = field(default_factory=dict)
    label: str = ""
    checks: list[Check] = field(default_factory=list)
    scratch: tuple[Any, ...] = ()
    """The temporary folders that it was unpacked into, which last as long as it does."""

    @property
    def listed_genes(self) -> int:
        return len(next(iter(next(iter(self.matrices.values()))().ids.values())))


def rows_per_chunk(entries_per_row: float) -> int:
    return max(1, int(CHUNK_BYTES / (entries_per_row * _ENTRY_BYTES + _ROW_BYTES)))


def spans_by_bytes(entries_before: np.ndarray, chunks: float = 1) -> list[Span]:
    """Cut rows into spans of about `chunks` times CHUNK_BYTES, given the running count of their entries."""
    size = entries_before.astype(np.int64) * _ENTRY_BYTES + np.arange(len(entries_before)) * _ROW_BYTES
    cuts = np.searchsorted(size, np.arange(size[0], size[-1], int(chunks * CHUNK_BYTES)))
    return list(pairwise(np.unique([*cuts, len(size) - 1]).tolist()))


def to_sparse(dense: np.ndarray) -> sparse.csr_array:
    """As scipy's own conversion, several times faster."""
    if dense.strides[0] < dense.strides[1] and np.count_nonzero(dense[:, :50]) < dense[:, :50].size / 4:
        return to_sparse(dense.T).T.tocsr()  # It is cheaper to turn the few values than all of the zeros.
    with np.errstate(over="ignore"):  # Programs write the largest float where they mean infinity.
        dense = np.ascontiguousarray(dense, np.float32)
    at = np.flatnonzero(dense != 0)
    starts = np.arange(len(dense) + 1) * dense.shape[1]
    indptr, data = np.searchsorted(at, starts), dense.ravel().take(at)
    at -= starts[:-1].repeat(np.diff(indptr))
    return sparse.csr_array((data, at.astype(np.int32), indptr.astype(np.int32)), dense.shape)


class CompressedRows(Rows):
    """Rows of a CSR matrix, whose three arrays may be in memory or in a file."""

    def __init__(self, data: Any, indices: Any, indptr: Any, width: int) -> None:
        self.data, self.indices, self.width = data, indices, width
        self.indptr = np.asarray(indptr[:], np.int64)
        if (np.diff(self.indptr) < 0).any() or self.indptr[-1] > min(data.shape[0], indices.shape[0]):
            raise ValueError("the sparse matrix's offsets do not fit its values")
        self.spans, self.stored = spans_by_bytes(self.indptr), not isinstance(data, np.ndarray)

    def only(self, span: Span) -> Rows:
        return CompressedRows(self.data, self.indices, self.indptr[span[0] : span[1] + 1], self.width)

    def read(self, span: Span) -> sparse.csr_array:
        indptr = self.indptr[span[0] : span[1] + 1]
        entries = slice(int(indptr[0]), int(indptr[-1]))
        copy = not self.stored
        with np.errstate(over="ignore"):
            data = self.data[entries].astype(np.float32, copy=copy)
        indices = self.indices[entries].astype(np.int32, copy=copy)
        # Compiled kernels trust these indices. Seen as unsigned, a negative one is too large as well.
        if indices.view(np.uint32).max(initial=0) >= max(self.width, 1):
            raise ValueError("the sparse matrix points at a gene that it does not have")
        return sparse.csr_array((data, indices, (indptr - indptr[0]).astype(np.int32)), (len(indptr) - 1, self.width))


class DenseRows(Rows):
    """Rows of anything that slices like an array; its columns, if it is `transposed`."""

    def __init__(self, array: Any, transposed: bool = False, part: Span | None = None) -> None:
        self.array, self.transposed, self.stored = array, transposed, not isinstance(array, np.ndarray)
        rows, width = array.shape[::-1] if transposed else array.shape
        self.first, stop = part or (0, rows)
        self.spans = spans_by_bytes(np.arange(stop - self.first + 1) * width)

    def only(self, span: Span) -> Rows:
        return DenseRows(self.array, self.transposed, span)

    def read(self, span: Span) -> sparse.csr_array:
        rows = slice(self.first + span[0], self.first + span[1])
        return to_sparse(self.array[:, rows].T if self.transposed else self.array[rows])


class DaskRows(Rows):
    """Rows of a Dask array, dense or sparse, in its own chunks."""

    def __init__(self, array: Any) -> None:
        self.array = array
        self.spans = [span for span in pairwise(np.cumsum([0, *array.chunks[0]]).tolist()) if span[0] < span[1]]
        # What a cluster already holds in memory is fetched by its client, and not by a worker.
        cluster = sys.modules.get("distributed")
        self.stored = not (cluster and cluster.futures_of(array))

    def only(self, span: Span) -> Rows:
        import dask

        return DaskRows(*dask.optimize(self.array[slice(*span)]))

    def read(self, span: Span) -> sparse.csr_array:
        values = self.array[slice(*span)].compute(scheduler="synchronous" if self.stored else None)
        return in_memory(values).read((0, values.shape[0]))


def in_memory(matrix: Any) -> Rows:
    """The rows of a NumPy array, a SciPy sparse matrix or a Dask array."""
    if hasattr(matrix, "__dask_graph__"):
        return DaskRows(matrix)
    if not sparse.issparse(matrix):
        return DenseRows(np.asarray(matrix))
    matrix = matrix.tocsr()
    return CompressedRows(matrix.data, matrix.indices, matrix.indptr, matrix.shape[1])
