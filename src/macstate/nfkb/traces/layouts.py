"""Telling a table's layout: a row per cell, a column per cell, or a row per cell and frame."""

import numpy as np
import pandas as pd

from macstate.core.design import Design
from macstate.core.errors import InputError, WrongKind, listing
from macstate.core.handmade import filled_down
from macstate.nfkb.traces import headings, measurements, summaries
from macstate.nfkb.traces.frames import counts_rows, read_numbers
from macstate.nfkb.traces.headings import CELL, FRAME, LEAST_FRAMES, PLACE, Run
from macstate.nfkb.traces.long import read_long
from macstate.nfkb.traces.measurements import CHANNELS
from macstate.nfkb.traces.recording import IN_COLUMNS, IN_ROWS, Recording
from macstate.nfkb.traces.wide import cells_in_columns, cells_in_rows

_MOST_CHANNELS = 10  # Beside a column of times, a run of up to this many columns is ch1, ch2, and so on.
_SAMPLED = 500


def from_frame(
    table: pd.DataFrame, names: list[str], source: str, signal: str | None, labels: dict[str, list[str]] | None = None
) -> Recording:
    """`names` are the headings as written; the table's own have been made distinct. `labels` describe its columns."""
    table, left_out = summaries.without_rows(table)
    once = [name for name in table if (CELL.fullmatch(name) or PLACE.fullmatch(name)) and table[name].iloc[1:2].hasnans]
    table = table.assign(**{name: filled_down(table[name]) for name in once}) if once else table
    table, measured = _one_measurement(table, signal, source)
    part = _by_layout(table, names, source, None if measured else signal)
    part.signal = measured or part.signal
    part.summaries += left_out
    if part.layout == IN_COLUMNS:
        cells = part.columns["cell"]
        described = pd.DataFrame(labels, table.columns) if labels else pd.DataFrame(headings.groups(cells), cells)
        part.columns = part.columns.join(described.drop(columns="cell", errors="ignore"), "cell")
    return part


def _one_measurement(table: pd.DataFrame, signal: str | None, source: str) -> tuple[pd.DataFrame, str]:
    """A tidy table stacks each cell's measurements, and names them in a column. NF-κB's rows, and its name."""
    for name in filter(measurements.KIND.fullmatch, table if any(map(CELL.fullmatch, table)) else ()):
        kinds = Design(table).labels(name)
        counts = kinds.value_counts()
        if 1 < len(counts) <= _MOST_CHANNELS and counts.min() > 0.9 * counts.max() and signal not in table:
            measured = measurements.pick(list(kinds.categories), signal, f"{source}, column {name!r},")
            return table[kinds == measured], measured
    return table, ""


def _by_layout(table: pd.DataFrame, names: list[str], source: str, signal: str | None) -> Recording:
    clocks = _clocks(table)
    time = next(iter(clocks), None)
    runs = headings.runs(names)
    courses = [run for run in runs if not run.is_of_cells]
    longest = max((len(run.columns) for run in runs), default=0)
    of_cells = any(run.is_of_cells and len(run.columns) == longest for run in runs) or measurements.from_imagej(names)
    if time is None:
        if _starts_with_times(table, could_be_wide=bool(courses) and not of_cells):
            return cells_in_columns(table, {table.columns[0]: ""}, source, signal)
        if of_cells or _is_turned(table, courses):
            return cells_in_columns(table, {}, source, signal)
        if courses:
            return cells_in_rows(table, courses, source, signal)
        raise WrongKind(
            f"{source} has no time courses. Its columns are {listing(names)}. Give a row per cell with a run of "
            "columns such as x0, x1, … or 0, 5, 10, …; or the three columns cell, time and value."
        )

    described = any(role.fullmatch(name) for name in table for role in (CELL, *CHANNELS.values()))
    if names.count(time) > 1:
        table = _with_one_clock(table, [table.columns[at] for at, name in enumerate(names) if name == time], source)
        if described:
            raise InputError(f"{source} has several tables side by side. Put them under one another, with one header.")
        return cells_in_columns(table, clocks, source, signal)
    one_row_a_time = not described and table[time].nunique() > 0.75 * table[time].count()
    if courses:  # Beside x0, x1, and so on, a time that is out of order describes the cell.
        one_row_a_time &= table[time].dropna().is_monotonic_increasing
    if of_cells or (one_row_a_time and signal not in names):
        return cells_in_columns(table, clocks, source, signal)
    if courses and longest > min(table[time].nunique(), _MOST_CHANNELS):
        return cells_in_rows(table, courses, source, signal)
    return read_long(table, clocks, source, signal)


def _clocks(table: pd.DataFrame) -> dict[str, str]:
    """The columns of times and their units, the best first: one with a unit, then one without, then frames."""
    units = {name: unit for name in table if (unit := headings.time_unit(name)) is not None}
    if any(name.casefold() == "max" for name in table):  # Min is then no minute.
        units = {name: unit for name, unit in units.items() if name.casefold() != "min"}
    counts = {name: table[name].nunique() for name in units}
    # Beside the clock, a column with a few times describes the cells, as their hours of polarisation do.
    least = max(LEAST_FRAMES, min(max(counts.values(), default=0) / 4, 12))
    names = [name for name in units if counts[name] >= least]
    return {name: units[name] for name in sorted(names, key=lambda name: {"": 1, FRAME: 2}.get(units[name], 0))}


def _is_clock(values: np.ndarray) -> bool:
    """Whether numbers rise in even steps, but for rounding and jitter, from about 0."""
    if len(values) < 2 * LEAST_FRAMES or not (abs(values) < 1e30).all():
        return False
    step = np.median(steps := np.diff(values))
    return bool(values[0] <= 2 * step and (steps > 0).all() and (abs(steps / step - 1) < 0.2).mean() > 0.9)


def _starts_with_times(table: pd.DataFrame, could_be_wide: bool) -> bool:
    """Whether the first column is a clock under no heading that says so, as Prism's X is."""
    first = table.iloc[:, 0]
    if first.dtype.kind not in "iuf" or CELL.fullmatch(table.columns[0]) or counts_rows(first):
        return False
    if not _is_clock(first.to_numpy(float, na_value=np.nan)):
        return False
    rest = table.iloc[:_SAMPLED, 1:_SAMPLED].select_dtypes("number").to_numpy(float, na_value=np.nan)
    return bool(rest.size) and (not could_be_wide or _runs_down(rest))


def indexed_by_time(table: pd.DataFrame) -> bool:
    """Whether a data frame's unnamed index is its clock."""
    if isinstance(table.index, pd.RangeIndex) and table.index.step == 1:
        return False
    if not all(kind.kind in "iuf" for kind in (table.index.dtype, *table.dtypes)):
        return False
    sample = table.iloc[:_SAMPLED, :_SAMPLED].to_numpy(float, na_value=np.nan)
    named = any(headings.time_unit(str(name)) is not None for name in table)
    return not named and _is_clock(table.index.to_numpy(float)) and _runs_down(sample)


def _is_turned(table: pd.DataFrame, runs: list[Run]) -> bool:
    """Whether V1, V2, … number the cells and not the frames. No column may then describe the rows."""
    numbered = sorted(at for run in runs for at in run.columns)
    others = table.columns.delete(numbered)
    if not runs or any(run.unit or np.median(np.diff(run.times)) != 1 for run in runs):
        return False
    if any(measurements.SIGNAL.fullmatch(run.stem) or headings.time_unit(run.stem) is not None for run in runs):
        return False
    if not all(counts_rows(table[name]) and not CELL.fullmatch(name) for name in others):
        return False
    sample = table.iloc[:_SAMPLED].iloc[:, max(runs, key=lambda run: len(run.columns)).columns[:_SAMPLED]]
    return all(kind.kind in "iuf" for kind in sample.dtypes) and _runs_down(read_numbers(sample, list(sample), ""))


def _with_one_clock(table: pd.DataFrame, clocks: list[str], source: str) -> pd.DataFrame:
    """Where each cell has a column of times beside it, they must agree."""
    if (table[clocks].nunique(axis=1) > 1).any():
        raise InputError(
            f"{source} has several columns {clocks[0]!r}, with different times. Give each its own sheet or file, "
            "or use the three columns cell, time and value."
        )
    longest = table[table[clocks].count().idxmax()]
    return table.drop(columns=clocks[1:]).assign(**{clocks[0]: longest})


def from_matrix(values: np.ndarray, source: str, may_turn: bool = True) -> Recording:
    """Bare numbers. Cells are rows, unless the values run smoothly down the columns and not along the rows."""
    if may_turn and values.shape[1] > 1 and _is_clock(values[:, 0]):  # Times, or else the cells' numbers.
        if _runs_down(values[:, 1:]):
            cells = pd.DataFrame(index=range(values.shape[1] - 1))
            return Recording(source, values[:, 1:].T, values[None, :, 0], None, cells, layout=IN_COLUMNS)
        if (np.diff(values[:, 0]) == 1).all():
            values = values[:, 1:]
    turned = may_turn and _runs_down(values)
    values = values.T if turned else values
    frames, cells = np.arange(values.shape[1], dtype=float)[None], pd.DataFrame(index=range(len(values)))
    return Recording(source, values, frames, FRAME, cells, layout=IN_COLUMNS if turned else IN_ROWS)


def _runs_down(values: np.ndarray) -> bool:
    """Whether time runs down the columns: there, and not along the rows, neighbours are alike."""
    if values.shape[1] < LEAST_FRAMES:
        return True
    values = values[:_SAMPLED, :_SAMPLED]
    known = abs(values) < 1e30
    if len(values) < 3 * LEAST_FRAMES or not known.any():
        return False
    values = np.where(known, values, np.nan)
    down, along = _roughness(values.T), _roughness(values)
    return down < 0.7 * min(along, 1) and along > 0.65


def _roughness(values: np.ndarray) -> float:
    """The change between neighbours in a row, over that between distant values. It is 1 for values in no order."""
    # Several distances, since an oscillation may come round at one.
    lags = [max(values.shape[1] // parts, 1) for parts in (values.shape[1], 6, 4, 3)]
    changes = (abs(values[:, lag:] - values[:, :-lag]) for lag in lags)
    with np.errstate(all="ignore"):
        near, *far = (np.nansum(own) / np.isfinite(own).sum() for own in changes)
        return float(near / max(far))
