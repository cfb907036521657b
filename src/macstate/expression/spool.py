"""Data put aside in a temporary file, and matrices that are stored by gene regrouped by sample through one."""

import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse

from macstate.core.chunks import map_chunks
from macstate.core.compiled import kernel
from macstate.core.errors import InputError
from macstate.expression.source import CompressedRows, Rows, Span, rows_per_chunk, spans_by_bytes

_SPOOL_BYTES = 8 << 20
_SPANS_FOR_A_CHUNK = 1000
Piece = tuple[sparse.csr_array, int]


def no_room(error: OSError) -> InputError:
    return InputError(
        f"No room for temporary data in {tempfile.gettempdir()} ({error}). Point the TMPDIR variable at a larger disk."
    )


class Spool:
    """Arrays put aside: in memory while they are few, then in a temporary file."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_SPOOL_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()

    def put(self, *arrays: np.ndarray) -> Callable[[], list[np.ndarray]]:
        """Returns the function that gets them back."""
        places = [(self.write(array), array.shape, array.dtype) for array in arrays]
        return lambda: [self.read(offset, np.empty(shape, kind)) for offset, shape, kind in places]

    def write(self, array: np.ndarray) -> int:
        try:
            with self._lock:
                offset = self._file.seek(0, os.SEEK_END)
                self._file.write(np.ascontiguousarray(array).data)
        except OSError as error:
            raise no_room(error) from error
        return offset

    def read(self, offset: int, into: np.ndarray) -> np.ndarray:
        with self._lock:
            self._file.seek(offset)
            self._file.readinto(into.data)
        return into


# What one piece has of one span: runs (a gene and its number of entries), and the entries' rows and values.
_PART = np.dtype([(name, np.int64) for name in ("span", "runs", "entries", "runs_at", "rows_at", "values_at", "size")])


class SpooledRows(Rows):
    """Rows of a matrix that comes in pieces of genes x samples, each with the gene at which it starts."""

    def __init__(self, pieces: Iterable[Piece], samples: int, entries_per_sample: float) -> None:
        self._shift = rows_per_chunk(entries_per_sample).bit_length() - 1
        self.spans = list(pairwise([*range(0, samples, 1 << self._shift), samples]))
        self._spool = Spool()
        self.dealt = [self.deal(*piece) for piece in pieces]

    def deal(self, piece: sparse.csr_array, first_gene: int) -> tuple[int, np.ndarray]:
        """Put a piece aside, sorted by span. Returns the gene at which it stops, and its parts."""
        indptr, indices = (own.astype(np.int32, copy=False) for own in (piece.indptr, piece.indices))
        counts = np.zeros((len(self.spans), piece.shape[0]), np.int32)
        values = _narrowest(piece.data)
        rows, dealt = np.empty(piece.nnz, np.uint16), np.empty_like(values)
        entries = np.diff(_deal(indptr, indices, values, self._shift, counts, rows, dealt), prepend=0)
        filled = np.flatnonzero(entries)
        span, gene = counts[filled].nonzero()
        runs = np.column_stack([gene + first_gene, counts[filled[span], gene]]).astype(np.int32)
        sizes = np.bincount(span), entries[filled], entries[filled]
        places = [
            self._spool.write(array) + (size.cumsum() - size) * array.strides[0]
            for array, size in zip((runs, rows, dealt), sizes, strict=True)
        ]
        parts = np.rec.fromarrays([filled, *sizes[:2], *places, np.full(len(filled), dealt.itemsize)], _PART)
        return first_gene + piece.shape[0], parts

    @cached_property
    def _index(self) -> tuple[int, list[np.ndarray]]:
        """The number of genes, and each span's parts."""
        parts = np.concatenate([np.empty(0, _PART), *(parts for _, parts in self.dealt)])
        parts = parts[np.argsort(parts["span"], kind="stable")]
        width = max((stop for stop, _ in self.dealt), default=0)
        return width, np.split(parts, np.searchsorted(parts["span"], np.arange(1, len(self.spans))))

    def read(self, span: Span) -> sparse.csr_array:
        width, parts, read = self._index[0], self._index[1][span[0] >> self._shift], self._spool.read
        runs, rows = np.empty((parts["runs"].sum(), 2), np.int32), np.empty(parts["entries"].sum(), np.uint16)
        values, run, entry = np.empty(len(rows), np.float32), 0, 0
        for _, own_runs, entries, runs_at, rows_at, values_at, size in parts.tolist():
            read(runs_at, runs[run : run + own_runs])
            read(rows_at, rows[entry : entry + entries])
            values[entry : entry + entries] = read(values_at, np.empty(entries, np.uint16 if size == 2 else np.float32))
            run, entry = run + own_runs, entry + entries
        gathered = np.empty_like(values), np.empty(len(rows), np.int32), np.zeros(span[1] - span[0] + 1, np.int32)
        _gather(runs, rows, values, *gathered)
        return sparse.csr_array(gathered, (span[1] - span[0], width))


def by_column(columns: CompressedRows) -> SpooledRows:
    """The rows of a CSC matrix, given its columns."""
    rows = SpooledRows((), columns.width, columns.indptr[-1] / max(columns.width, 1))
    # Every span reads from every piece, so the pieces grow with the spans, and the reads only with the values.
    pieces = spans_by_bytes(columns.indptr, max(0.5, len(rows.spans) / _SPANS_FOR_A_CHUNK))
    rows.dealt = list(map_chunks(lambda span: rows.deal(columns.read(span), span[0]), pieces))
    return rows


def _narrowest(values: np.ndarray) -> np.ndarray:
    """Counts fit two bytes, and writing is the slowest step."""
    with np.errstate(invalid="ignore"):
        narrow = values.astype(np.uint16)
    return narrow if (narrow == values).all() else values.astype(np.float32, copy=False)


@kernel
def _deal(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    shift: int,
    counts: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
) -> np.ndarray:
    """Sort the entries of genes x samples by their span of samples, and return where each span's entries end.

    Entries go a run at a time: in a sorted matrix, all that a gene has in one span.
    """
    cursors = np.zeros(len(counts), np.int64)
    for moving in range(2):
        for gene in range(len(indptr) - 1):
            entry, stop = np.uint64(indptr[gene]), np.uint64(indptr[gene + 1])
            while entry < stop:
                span, start = indices[entry] >> shift, entry
                while entry < stop and indices[entry] >> shift == span:
                    entry += np.uint64(1)
                if moving:
                    place = np.uint64(cursors[span])
                    for step in range(entry - start):
                        rows[place + step] = indices[start + step] - (span << shift)
                        values[place + step] = data[start + step]
                    counts[span, gene] += entry - start
                cursors[span] += entry - start
        total = 0
        for span in range(0 if moving else len(cursors)):
            cursors[span], total = total, total + cursors[span]
    return cursors


@kernel
def _gather(
    runs: np.ndarray, rows: np.ndarray, values: np.ndarray, data: np.ndarray, indices: np.ndarray, indptr: np.ndarray
) -> None:
    """Fill in a CSR matrix from runs of entries, each of one gene."""
    for row in rows:
        indptr[row + 1] += 1
    total = 0
    for row in range(1, len(indptr)):  # Each row's start serves as its cursor, and so ends up as its end.
        indptr[row], total = total, total + indptr[row]
    entry = np.uint64(0)
    for run in range(len(runs)):
        for _ in range(runs[run, 1]):
            cursor = np.uint32(rows[entry] + 1)
            place = np.uint32(indptr[cursor])
            data[place], indices[place], indptr[cursor] = values[entry], runs[run, 0], place + 1
            entry += np.uint64(1)
