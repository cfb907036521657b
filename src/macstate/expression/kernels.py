"""Compiled passes over sparse rows. They release the GIL, so chunks run side by side in threads."""

import numpy as np
from numba import njit

OUTSIDE, RANKED = -2, -1


@njit(cache=True, nogil=True)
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


@njit(cache=True, nogil=True)
def take_columns(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, place: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The entries whose column has a place, in CSR form. SciPy's indexing takes two slower passes."""
    out_data, out_indices = np.empty(len(data) + 1), np.empty(len(data) + 1, np.int32)
    out_indptr = np.zeros(len(indptr), np.int32)
    written = 0
    for row in range(len(indptr) - 1):
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            column = place[np.uint32(indices[entry])]
            out_data[np.uint64(written)], out_indices[np.uint64(written)] = data[entry], column
            written += (column >= 0) & (data[entry] != 0)
        out_indptr[row + 1] = written
    return out_data[:written].copy(), out_indices[:written].copy(), out_indptr


@njit(cache=True, nogil=True)
def map_ranks(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    slot: np.ndarray,
    is_anchor: np.ndarray,
    table_by_detected: np.ndarray,
    least_bulk_anchors: int,
    cumulative: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Replace each marker's value by the reference quantile at its rank in its own row.

    `slot` gives each column's marker number, or RANKED or OUTSIDE. `cumulative[t]` is the running sum of
    the sorted reference of table t, so tied genes get the mean of their block. A gene is detected if it is
    above the row's minimum. A row that detects enough anchors uses the last table, for bulk; any other uses
    `table_by_detected`. Returns the features in CSR form, and each row's table and detected genes.
    """
    rows, ranked, markers = len(indptr) - 1, cumulative.shape[1] - 1, slot.max() + 1
    bits = data.view(np.uint32)
    out_indptr = np.zeros(rows + 1, np.int32)
    out_indices = np.empty(rows * markers, np.int32)
    out_data = np.empty(rows * markers, np.float32)
    tables, detections = np.zeros(rows, np.int32), np.zeros(rows, np.int32)

    # A cell has few distinct values, so they are counted in a hash table and only those are sorted.
    hash_bits = 8
    while 1 << hash_bits < 4 * ranked:
        hash_bits += 1
    keys, counts = np.zeros(1 << hash_bits, np.uint32), np.zeros(1 << hash_bits, np.int32)
    quantile = np.zeros(1 << hash_bits, np.float32)
    distinct = np.empty(ranked + 1, np.int64)
    marker_slots, marker_places = np.empty(len(slot) + 1, np.int32), np.empty(len(slot) + 1, np.uint32)
    everyone = np.empty(markers, np.float32)
    shift, mask, one = np.uint64(32 - hash_bits), np.uint64((1 << hash_bits) - 1), np.uint64(1)
    written = 0
    for row in range(rows):
        values = found = positive = anchors = 0
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            column, key = np.uint32(indices[entry]), bits[entry]
            if not data[entry] > 0:
                continue
            place = (np.uint64(key) * np.uint64(2654435761) & np.uint64(0xFFFFFFFF)) >> shift
            role = slot[column]
            inside = role != OUTSIDE
            if keys[place] != key:
                if not inside:
                    continue
                while keys[place] != key and keys[place] != 0:
                    place = (place + one) & mask
                if keys[place] == 0:
                    keys[place] = key
                    distinct[values] = np.int64(key) << 32 | np.int64(place)
                    values += 1
            # Written without branches, which would be mispredicted at every few entries.
            counts[place] += inside
            positive += inside
            anchors += is_anchor[column]
            marker_slots[np.uint64(found)], marker_places[np.uint64(found)] = role, place
            found += role >= 0
        if positive > ranked:
            raise ValueError("a row of the sparse matrix names the same gene twice")

        _sort(distinct, values)  # Positive floats sort as their bits do.
        below = ranked - positive
        undetected = below if below or not values else counts[distinct[0] & 0xFFFFFFFF]
        if not below:
            lowest = keys[distinct[0] & 0xFFFFFFFF]
            for entry in range(indptr[row], indptr[row + 1]):
                anchors -= is_anchor[indices[entry]] and bits[entry] == lowest
        detections[row] = ranked - undetected
        table = len(cumulative) - 1 if anchors >= least_bulk_anchors else table_by_detected[detections[row]]
        tables[row] = table
        sums = cumulative[table]
        is_bulk = table == len(cumulative) - 1
        floor = sums[undetected] / undetected if is_bulk else 0.0
        for at in range(values):
            spot = distinct[at] & 0xFFFFFFFF
            above = below + counts[spot]
            quantile[spot] = floor if above <= undetected else (sums[above] - sums[below]) / counts[spot]
            below, keys[spot], counts[spot] = above, 0, 0

        if is_bulk:
            everyone[:] = floor
            for at in range(found):
                everyone[marker_slots[at]] = quantile[marker_places[at]]
            for marker in range(markers):
                out_indices[written + marker], out_data[written + marker] = marker, everyone[marker]
            written += markers
        else:
            for at in range(found):
                out_indices[written + at], out_data[written + at] = (
                    marker_slots[at],
                    quantile[marker_places[at]],
                )
            written += found
        out_indptr[row + 1] = written
    return out_data[:written], out_indices[:written], out_indptr, tables, detections


@njit(cache=True, nogil=True)
def _sort(values: np.ndarray, count: int) -> None:
    """Shell sort: quick on a cell's few values, and it compiles in a fraction of NumPy's sort's time."""
    gap = count
    while gap > 1:
        gap = max(1, gap * 4 // 11)
        for at in range(gap, count):
            value = values[at]
            while at >= gap and values[at - gap] > value:
                values[at] = values[at - gap]
                at -= gap
            values[at] = value
