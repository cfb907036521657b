"""Tables with a row, or a column, for each cell."""

import numpy as np
import pandas as pd
import pyarrow as pa

from macstate.core.errors import InputError, listing
from macstate.core.numbers import classify
from macstate.nfkb.traces import measurements, summaries
from macstate.nfkb.traces.frames import counts_rows, read_numbers, read_times
from macstate.nfkb.traces.headings import FRAME, Run
from macstate.nfkb.traces.recording import IN_COLUMNS, Recording


def cells_in_rows(table: pd.DataFrame, runs: list[Run], source: str, signal: str | None) -> Recording:
    longest = max(len(run.columns) for run in runs)
    whole = {run.stem: run for run in runs if signal is not None or len(run.columns) > longest / 2}
    run = whole[measurements.pick(list(whole), signal, source)]
    if len(mixed := {other.unit or "none" for other in runs if other.stem == run.stem}) > 1:
        raise InputError(f"{source}: the headings mix units of time ({listing(sorted(mixed))}). Use one.")
    channels = {
        role: read_numbers(table, table.columns[other.columns], source)
        for role, pattern in measurements.CHANNELS.items()
        for other in runs
        if pattern.fullmatch(other.stem) and np.array_equal(other.times, run.times)
    }
    values = read_numbers(table, table.columns[run.columns], source)
    if len(again := [row for row in np.flatnonzero(values[:, -1] == run.times[-1]) if all(values[row] == run.times)]):
        raise InputError(
            f"{source} has a second header in data row {again[0] + 1}. Give each block its own sheet or file, or keep "
            "one header and add a column that names the groups."
        )
    timed = [at for other in runs if other is run or len(other.columns) > longest / 2 for at in other.columns]
    # In x0, x1, x2 the numbers count frames, even if a column is missing.
    counted = run.stem not in ("", "t", "time") and np.median(np.diff(run.times)) <= 1 and not (run.times % 1).any()
    unit, cells = run.unit or (FRAME if counted else None), table.drop(columns=table.columns[timed])
    return Recording(source, values, run.times[None], unit, cells, run.stem, channels=channels)


def cells_in_columns(table: pd.DataFrame, clocks: dict[str, str], source: str, signal: str | None) -> Recording:
    """The times are in the first of `clocks`. With none, each row is a frame."""
    table = table.dropna(how="all") if clocks else table
    times, unit = read_times(table, clocks, source) if clocks else (np.arange(len(table), dtype=float), FRAME)
    names = [name for name in table if name not in clocks and not counts_rows(table[name])]
    names, measured = measurements.among_cells([name for name in names if not _is_text(table[name])], signal, source)
    left_out = summaries.among(names)
    if not (names := [name for name in names if name not in left_out]):
        raise InputError(f"{source} has times and no measurements.")
    order = np.argsort(times, kind="stable")
    values, cells = read_numbers(table, names, source)[order].T, pd.DataFrame({"cell": names})
    return Recording(source, values, times[order][None], unit, cells, measured, IN_COLUMNS, summaries=left_out)


def _is_text(column: pd.Series) -> bool:
    return column.dtype.kind not in "iuf" and not classify(pa.array(column.dropna().astype(str), pa.string()))[0].any()
