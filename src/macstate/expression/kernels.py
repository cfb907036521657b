"""Compiled passes over sparse rows. They release the GIL, so chunks run side by side in threads."""

import numpy as np
from scipy import sparse

from macstate.core.compiled import kernel

OUTSIDE, RANKED = -2, -1
# Most of a cell's values are equal, and one counter for them would make each entry wait for the last.
_TALLIES = 4
_SPOT = 0xFFFFFFFF  # A spot in the hash table is packed into the lower half of a number.


def int32_parts(values: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Offsets, columns and values in the one set of types that the kernels are compiled for."""
    return (
        values.indptr.astype(np.int32, copy=False),
        values.indices.astype(np.int32, copy=False),
        values.data,
    )


@kernel
def merge_columns(indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, merged_into: np.ndarray) -> None:
    """In place, add up each row's entries whose columns share a target; -1 leaves a column alone."""
    first_entry = np.full(len(merged_into), -1, np.int64)
    for row in range(len(indptr) - 1):
        for entry in range(indptr[row], indptr[row + 1]):
            target = merged_into[np.uint32(indices[np.uint64(entry)])]
            if target < 0:
                continue
            indices[entry] = target
            if first_entry[target] >= indptr[row]:
                data[first_entry[target]] += data[entry]
                data[entry] = 0
            else:
                first_entry[target] = entry


@kernel
def take_columns(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, place: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The entries whose column has a place, in CSR form, and each row's weighted sum over all columns.

    SciPy would take three slower passes.
    """
    room = len(data) // 6 + len(place)
    out_data, out_indices = np.empty(room, np.float32), np.empty(room, np.int32)
    out_indptr, totals = np.zeros(len(indptr), np.int32), np.zeros(len(indptr) - 1)
    written = 0
    for row in range(len(indptr) - 1):
        total = 0.0
        if written + indptr[row + 1] - indptr[row] >= len(out_data):
            out_data, out_indices = _grown(out_data, len(data) + 1), _grown(out_indices, len(data) + 1)
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            column = np.uint32(indices[entry])
            out_data[np.uint64(written)], out_indices[np.uint64(written)] = data[entry], place[column]
            written += place[column] >= 0
            total += data[entry] * weights[column]
        out_indptr[row + 1], totals[row] = written, total
    return out_data[:written].copy(), out_indices[:written].copy(), out_indptr, totals


@kernel
def _grown(values: np.ndarray, size: int) -> np.ndarray:
    larger = np.empty(max(size, len(values)), values.dtype)
    for at in range(len(values)):
        larger[at] = values[at]
    return larger


@kernel
def map_ranks(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    slot: np.ndarray,
    is_anchor: np.ndarray,
    table_by_detected: np.ndarray,
    least_bulk_anchors: int,
    cumulative: np.ndarray,
    thinned: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Replace each marker's value by the reference quantile at its rank in its own row.

    `slot` gives each column's marker number, or RANKED or OUTSIDE. `cumulative[t]` is the running sum of
    the sorted reference of table t, so tied genes get the mean of their block. A gene is detected if it is
    above the row's minimum. A row that detects enough anchors uses the last table, for bulk; any other uses
    `table_by_detected`. `thinned[t]`, where it is not all 0, maps a feature (in 64ths) to a second one.

    Returns both features with their CSR indices and offsets, and each row's table, detected genes and floor.
    The floor is the feature of an undetected gene, and has been subtracted so that the rows stay sparse.
    """
    rows, ranked, bulk = len(indptr) - 1, cumulative.shape[1] - 1, len(cumulative) - 1
    bits = data.view(np.int32)  # Positive floats sort as their bits do.
    room = min(rows * max(slot.max() + 1, 0), len(data))
    out_indptr, out_indices = np.zeros(rows + 1, np.int32), np.empty(room, np.int32)
    out_data, out_thinned = np.empty(room, np.float32), np.empty(room, np.float32)
    tables, detections, floors = np.zeros(rows, np.int32), np.zeros(rows, np.int32), np.zeros(rows)

    # A cell has few distinct values, so they are counted in a hash table and only those are sorted.
    size = 256
    for row in range(rows):
        while size < 2 * (indptr[row + 1] - indptr[row]):
            size *= 2
    keys, tallies, counts = np.zeros(size, np.int32), np.zeros(size * _TALLIES, np.int32), np.zeros(size, np.int32)
    quantile, lowered = np.zeros(size, np.float32), np.zeros(size, np.float32)
    distinct, spare, markers = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size, np.int64)
    written = 0
    for row in range(rows):
        seen, found = _tally(indices, bits, indptr[row], indptr[row + 1], slot, keys, tallies, distinct, markers)
        values, positive = _collect(keys, tallies, distinct, seen, counts)
        if positive > ranked or written + found > room:
            raise ValueError("a row of the sparse matrix names the same gene twice")
        _sort(distinct, values, spare)

        below = ranked - positive
        undetected, lowest = below, 0
        if not below and values:
            undetected, lowest = counts[distinct[0] & _SPOT], distinct[0] >> 32
        anchors = 0
        if 0 < least_bulk_anchors <= positive:
            for entry in range(indptr[row], indptr[row + 1]):
                anchors += is_anchor[indices[entry]] & (bits[entry] > lowest)
        detections[row] = ranked - undetected
        table = bulk if anchors >= least_bulk_anchors else table_by_detected[detections[row]]
        tables[row], floors[row] = table, cumulative[table, undetected] / undetected if table == bulk else 0.0
        for at in range(values):
            spot = distinct[at] & _SPOT
            above = below + counts[spot]
            mean = (cumulative[table, above] - cumulative[table, below]) / counts[spot]
            level = mean - floors[row] if above > undetected else 0.0
            step = min(int(level * 64 + 0.5), thinned.shape[1] - 1)
            quantile[spot], lowered[spot] = level, thinned[table, step] if thinned[table, -1] else level
            below = above

        for at in range(found):
            marker, out = markers[np.uint64(at)], np.uint64(written + at)
            own = np.uint64(marker & _SPOT)
            out_indices[out], out_data[out], out_thinned[out] = marker >> 32, quantile[own], lowered[own]
        written += found
        out_indptr[row + 1] = written
    return out_data[:written], out_thinned[:written], out_indices[:written], out_indptr, tables, detections, floors


@kernel
def _tally(
    indices: np.ndarray,
    bits: np.ndarray,
    start: int,
    stop: int,
    slot: np.ndarray,
    keys: np.ndarray,
    tallies: np.ndarray,
    spots: np.ndarray,
    markers: np.ndarray,
) -> tuple[int, int]:
    """Count a row's positive values in the hash table. List the `spots` that they take, and the `markers` among them.

    Unsigned indices spare Numba's test for negative ones, and a branch on the gene would often be mispredicted.
    """
    mask, seen, found = np.uint64(len(keys) - 1), 0, 0
    for entry in range(np.uint64(start), np.uint64(stop)):
        key, role = bits[entry], slot[np.uint32(indices[entry])]
        if key <= 0:
            continue
        spot = (np.uint64(key) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(40)) & mask
        while keys[spot] != key:
            if keys[spot]:
                spot = (spot + np.uint64(1)) & mask
            else:
                keys[spot], spots[seen] = key, spot
                seen += 1
        tallies[spot * np.uint64(_TALLIES) + entry % np.uint64(_TALLIES)] += role != OUTSIDE
        markers[np.uint64(found)] = np.int64(role) << 32 | np.int64(spot)
        found += role >= 0
    return seen, found


@kernel
def _collect(
    keys: np.ndarray, tallies: np.ndarray, spots: np.ndarray, seen: int, counts: np.ndarray
) -> tuple[int, int]:
    """Empty the hash table into `counts`, and put each ranked value beside its spot. Count those, and their genes."""
    values = genes = 0
    for at in range(seen):
        spot, count = spots[at], 0
        for tally in range(spot * _TALLIES, (spot + 1) * _TALLIES):
            count += tallies[tally]
            tallies[tally] = 0
        spots[values], counts[spot], keys[spot] = np.int64(keys[spot]) << 32 | spot, count, 0
        values += count > 0
        genes += count
    return values, genes


@kernel
def _sort(values: np.ndarray, count: int, spare: np.ndarray) -> None:
    """Sort the first `count` by their upper halves: a cell's few by insertion, and more by radix."""
    if count < 64:
        for at in range(1, count):
            value = values[at]
            while at and values[at - 1] > value:
                values[at] = values[at - 1]
                at -= 1
            values[at] = value
        return
    for shift in range(32, 64, 8):
        starts = np.zeros(257, np.uint32)
        for at in range(count):
            starts[np.uint64((values[at] >> shift & 255) + 1)] += 1
        for digit in range(256):
            starts[digit + 1] += starts[digit]
        for at in range(count):
            byte = np.uint64(values[at] >> shift & 255)
            spare[starts[byte]] = values[at]
            starts[byte] += 1
        values, spare = spare, values


@kernel
def multiply_rows(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, rows: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Some rows of a sparse matrix times dense weights. SciPy would copy the rows first."""
    product = np.zeros((len(rows), weights.shape[1]))
    for at in range(len(rows)):
        entry, stop = indptr[rows[at]], indptr[rows[at] + 1]
        while entry + 4 <= stop:  # Four at a time, since each pass over the sums costs more than its products.
            a, b, c, d = indices[entry], indices[entry + 1], indices[entry + 2], indices[entry + 3]
            w, x, y, z = data[entry], data[entry + 1], data[entry + 2], data[entry + 3]
            for to in range(weights.shape[1]):
                product[at, to] += w * weights[a, to] + x * weights[b, to] + y * weights[c, to] + z * weights[d, to]
            entry += 4
        for last in range(entry, stop):
            for to in range(weights.shape[1]):
                product[at, to] += data[last] * weights[indices[last], to]
    return product


@kernel
def sum_sets(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, starts: np.ndarray, sets: np.ndarray, count: int
) -> np.ndarray:
    """Each sparse row's sum over each of `count` sets of columns. Column c is in `sets[starts[c] : starts[c + 1]]`."""
    sums = np.zeros((len(indptr) - 1, count))
    for row in range(len(sums)):
        own = sums[row]
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            column, value = np.uint64(indices[entry]), data[entry]
            for at in range(np.uint64(starts[column]), np.uint64(starts[column + np.uint64(1)])):
                own[np.uint32(sets[at])] += value
    return sums


@kernel
def add_rows(indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, groups: np.ndarray, sums: np.ndarray) -> None:
    """Add each sparse row to its group's row of `sums`. Groups below 0 are left out."""
    for row in range(len(groups)):
        if groups[row] >= 0:
            own = sums[groups[row]]
            for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                own[np.uint32(indices[entry])] += data[entry]
