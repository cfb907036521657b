"""Tables with a row for each cell and frame, as trackers write them."""

import re

import numpy as np
import pandas as pd

from macstate.core.errors import InputError, listing
from macstate.nfkb.traces import measurements
from macstate.nfkb.traces.frames import counts_rows, read_numbers, read_times
from macstate.nfkb.traces.headings import CELL, LEAST_FRAMES, PLACE
from macstate.nfkb.traces.recording import Recording, refuse_past_limit

_TRACK = re.compile(r"(?i)track")


def read_long(table: pd.DataFrame, clocks: dict[str, str], source: str, signal: str | None) -> Recording:
    """The times are in the first of `clocks`."""
    table, untracked = _tracked(table.dropna(how="all") if table[next(iter(clocks))].hasnans else table)
    times, unit = read_times(table, clocks, source)
    at, axis = pd.factorize(times, sort=True)
    at = at.astype(np.int32)
    names = [name for name in table if name not in clocks]
    cell, first, keys, repeats = _cells(table, names, at)
    steady = _steady(table, names, cell, first)
    measured = _measured(table, [name for name in names if name not in steady])
    if not (measured := measured or [name for name in steady if name not in keys and table[name].dtype.kind in "iuf"]):
        raise InputError(f"{source} has no column of measurements beside {listing(table.columns)}.")
    name = measurements.pick(measured, signal, source)
    cells = table.iloc[first][[other for other in steady if other != name]].reset_index(drop=True)
    notes = [f"{untracked:,} rows belong to no track, and were left out."] if untracked else []

    rows: slice | np.ndarray = slice(None)
    if repeats:
        split = _splits(table, keys, cell, at, times, source)
        rows, cells["dividing"] = at < split[cell], np.isfinite(split)
        notes.append(f"{cells['dividing'].sum():,} tracks split in two. They end there, and are marked as dividing.")
    cell, at, times = cell[rows], at[rows], times[rows]
    if not (shared := _share_a_clock(cell, at)):
        counts = np.bincount(cell)
        at[np.lexsort((at, cell))] = np.arange(len(at)) - np.repeat(counts.cumsum() - counts, counts)
    shape = len(cells), len(axis) if shared else at.max() + 1
    refuse_past_limit(*shape, source)

    def spread(values: np.ndarray) -> np.ndarray:
        matrix = np.full(shape, np.nan)
        matrix[cell, at] = values
        return matrix

    def course(column: str) -> np.ndarray:
        return spread(read_numbers(table, [column], source)[rows, 0])

    roles = measurements.CHANNELS.items()
    channels = {role: course(other) for role, pattern in roles for other in filter(pattern.fullmatch, measured)}
    clock = axis[None] if shared else spread(times)
    return Recording(source, course(name), clock, unit, cells, name, "a row per cell and frame", channels, notes=notes)


def _tracked(table: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    """Without the spots that the tracker linked to nothing; and how many they were."""
    for name in filter(_TRACK.match, filter(CELL.fullmatch, table)):
        if 0 < (loose := table[name].isna()).sum() < len(table):
            return table[~loose], int(loose.sum())
    return table, 0


def _steady(table: pd.DataFrame, names: list[str], cell: np.ndarray, first: np.ndarray) -> list[str]:
    """The columns in which each row has the value of its cell's `first` row. A label may stand on that row alone."""

    def holds(column: pd.Series, rows: slice) -> bool:
        if column.dtype.kind in "iuf":
            values = column.to_numpy()
            return np.array_equal(values[rows], values[first][cell[rows]], equal_nan=values.dtype.kind == "f")
        codes = column.astype("category").cat.codes.to_numpy()
        return bool(((codes[rows] == codes[first][cell[rows]]) | (codes[rows] < 0)).all())

    # The first rows settle it for most measurements.
    return [name for name in names if holds(table[name], slice(10_000)) and holds(table[name], slice(None))]


def _measured(table: pd.DataFrame, varying: list[str]) -> list[str]:
    """The columns of numbers. One with a slip in it is text, and is still chosen so that the slip is reported."""
    varying = [name for name in varying if not counts_rows(table[name]) and not CELL.fullmatch(name)] or varying
    return [
        name for name in varying if table[name].dtype.kind in "iuf" or measurements.SIGNAL.fullmatch(name)
    ] or varying


def _splits(
    table: pd.DataFrame, keys: list[str], cell: np.ndarray, at: np.ndarray, times: np.ndarray, source: str
) -> np.ndarray:
    """The frame at which each track first has two spots, or infinity. Other repeats than divisions are refused."""
    twice = np.flatnonzero(pd.Index(cell * (at.max() + 1) + at).duplicated())
    start, split = np.full((2, cell.max() + 1), np.inf)
    np.minimum.at(start, cell, at)
    np.minimum.at(split, cell[twice], at[twice])
    if any(map(_TRACK.match, keys)) and (split > start).all() and np.isfinite(split).mean() < 0.5:
        return split
    who = ", ".join(f"{name} {table[name].iloc[twice[0]]}" for name in keys) or "the table"
    raise InputError(
        f"{source}: {who} has time {times[twice[0]]:g} more than once. Remove the repeat, or add a column, "
        "such as cell or well, that tells the cells apart."
    )


def _spans(cell: np.ndarray, at: np.ndarray) -> np.ndarray:
    """How many frames each cell's last is after its first."""
    first, last = np.full(cell.max() + 1, at.max()), np.zeros(cell.max() + 1, at.dtype)
    np.minimum.at(first, cell, at)
    np.maximum.at(last, cell, at)
    return last - first


def _share_a_clock(cell: np.ndarray, at: np.ndarray) -> bool:
    """Not where each field of view has its own time stamps, or each experiment its own interval."""
    counts = np.bincount(cell)
    return bool(at.max() < 1.5 * counts.max() and (_spans(cell, at) >= 1.4 * counts).mean() < 0.02)


def _repeats(cell: np.ndarray, at: np.ndarray) -> int:
    places = cell * int(at.max() + 1)
    places += at
    if places.max() >= 8 * len(places):
        return len(places) - len(pd.unique(places))
    seen = np.zeros(places.max() + 1, bool)
    seen[places] = True
    return len(places) - int(np.count_nonzero(seen))


def _cells(table: pd.DataFrame, names: list[str], at: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[str], int]:
    """Each row's cell, in order of appearance; each cell's first row; the `names` that identify it; the repeats.

    Cell numbers often start again in each well or condition, so further columns are added where they part rows that
    overlap in time. A treatment that changes during the recording parts none, and cuts no cell in two.
    """
    # A track's number comes first, since a label or an object's number may be new in every frame.
    ids = sorted(filter(CELL.fullmatch, names), key=lambda name: not re.match(r"(?i)tra", name))
    ids.sort(key=lambda name: not re.match(r"(?i)tra|cell|particle", name))
    places = list(filter(PLACE.fullmatch, names))
    others = [name for name in names if name not in ids + places and not measurements.SIGNAL.fullmatch(name)]
    cell, first = np.zeros(len(table), int), np.zeros(1, int)
    keys: list[str] = []
    left = len(table) - int(at.max() + 1)
    for name in [*ids[:1], *places, *ids[1:], *others]:
        if keys and not left and name not in places:
            break
        if keys and not table[name].hasnans and _steady(table, [name], cell, first):
            continue
        codes = pd.factorize(table[name], use_na_sentinel=False)[0]
        finer = pd.factorize(cell * (codes.max() + 1) + codes)[0] if keys else codes
        count = int(finer.max()) + 1
        if count == len(first) or len(table) < 2 * count:
            continue
        fewer, length = _repeats(finer, at) if left else 0, len(table) / count
        overlap = name in places and (fewer < left or _spans(finer, at).sum() > _spans(cell, at).sum())
        # The cells that a column adds must overlap the others for much of their length, or they are splinters.
        parted = fewer < left / 2 and length >= LEAST_FRAMES and left - fewer >= (count - len(first)) * length / 4
        if name in ids[:1] or overlap or parted:
            cell, keys, left = finer, [*keys, name], fewer
            first = np.searchsorted(np.maximum.accumulate(cell), np.arange(count))
    return cell, first, keys, left
