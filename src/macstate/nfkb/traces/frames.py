"""A text table or worksheet as a data frame, and a data frame's columns as numbers and times."""

import re
from collections.abc import Collection
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from macstate.core.chunks import map_chunks
from macstate.core.design import Design
from macstate.core.errors import InputError, WrongKind
from macstate.core.grid import Grid, Row
from macstate.core.handmade import clock_times
from macstate.core.numbers import Notation, classify
from macstate.core.tables import Table, clean, distinct, numeric_table
from macstate.nfkb.traces import headings
from macstate.nfkb.traces.header import read_header
from macstate.nfkb.traces.recording import refuse_past_limit

_MOST_LABELS = 5000
Coded = tuple[pa.Array, np.ndarray]
"""Part of a column: its distinct texts, and each row's place among them."""


def typed_frame(path: Path, grid: Grid, source: str) -> tuple[pd.DataFrame, list[str], dict[str, Row]]:
    """The table; its headings as written, all empty if it has no header; and further labels of its columns."""
    if (table := numeric_table(path, grid)) is None:
        raise WrongKind(f"{source} holds no table of numbers.")
    if (labels := read_header(table)) is None:
        _find_times_in_header(table)
        _keep_first_rows(table)
    frame = _frame(table, source)
    used = [bool(name) or frame.iloc[:, at].notna().any() for at, name in enumerate(table.names)]
    if not any(table.names):  # An empty column is then a lost frame, unless it lies outside the table.
        used = list(np.maximum.accumulate(used) & np.maximum.accumulate(used[::-1])[::-1])
    labels = {title: list(compress(row, used)) for title, row in (labels or {}).items()}
    return frame if all(used) else frame.loc[:, used], list(compress(table.names, used)), labels


def _find_times_in_header(table: Table) -> None:
    """A header of bare times looks like a row of data, but for its steady rise."""
    if any(table.names):
        return
    cells = pa.array(table.grid.head[table.start][: len(table.names)])
    values, _ = Notation.of(cells, groupers="").read(cells)
    steps = np.diff(values[abs(values) < 1e30][-max(len(cells) * 3 // 4, headings.LEAST_FRAMES) :])
    if len(steps) >= 3 and (steps > 0).mean() >= 0.9 and len(np.unique(steps.round(1))) <= max(len(steps) / 3, 2):
        table.names = clean(cells) + [""] * (len(table.names) - len(cells))
        table.start += 1


def _keep_first_rows(table: Table) -> None:
    """Rows just under the header are cells even if they hold only gaps, or a slip. A row of units is not."""
    names = [name for name in table.names if name]
    head = [clean(pa.array(row, pa.string())) for row in table.grid.head[: table.start]]
    header = next((at for at, row in enumerate(head) if names and list(filter(None, row)) == names), len(head))
    for at in range(header + 1, len(head)):
        if len(head[at]) >= len(table.names):
            number, gap = classify(pa.array(head[at]))
            slips = np.array([bool(re.match(r"\W*\d", cell)) for cell in head[at]])
            if (number | slips).mean() > 0.5 or (gap.mean() > 0.5 and "-" not in head[at]):
                table.start = at
                return


def _frame(table: Table, source: str) -> pd.DataFrame:
    """Columns of numbers as numbers, and any other as text."""
    names = distinct(name or f"column {at + 1}" for at, name in enumerate(table.names))
    timed = sorted(at for run in headings.runs(table.names) for at in run.columns)
    timed = timed if len(timed) > len(names) / 2 else [at for at in range(len(names)) if _is_measured(table, at)]
    others = sorted(set(range(len(names))).difference(timed))
    numbers = []
    texts: dict[int, list[Coded]] = {at: [] for at in others}
    for block in table.blocks():
        refuse_past_limit(table.rows_read, len(names), source)
        values, text = block.numbers(timed)
        for row, at in np.argwhere(text)[:1]:
            raise InputError(
                f"{source}: column {names[timed[at]]!r} has {block.text(timed[at])[row][:40]!r} in data row "
                f"{table.rows_read - len(values) + row + 1}, where a number is expected. Leave a missing value empty."
            )
        numbers.append(values.T)
        for at, coded in zip(others, map_chunks(_coded, [block.columns[at] for at in others]), strict=True):
            texts[at].append(coded)
    described = {names[at]: _typed(texts.pop(at), table.first.notation) for at in others}
    measured = dict(zip((names[at] for at in timed), np.concatenate(numbers, axis=1), strict=True))
    del numbers
    columns = described | measured
    frame = pd.DataFrame({name: columns[name] for name in names}, copy=False)
    # A blank row is a spacer where cells have labels, and otherwise may be a cell that was never seen.
    labelled = any(frame[name].notna().any() for name in described) and any(table.names)
    if not labelled or not all(frame[name].hasnans for name in names) or not (blank := frame.isna().all(axis=1)).any():
        return frame
    frame = frame[~blank].reset_index(drop=True)
    return frame.assign(**{name: _whole(frame[name].to_numpy()) for name in described if frame[name].dtype == float})


def _is_measured(table: Table, column: int) -> bool:
    """Thousands of different fractions are no labels, and need not be kept as text."""
    if not table.numeric[column] or len(table.first.columns[0]) <= _MOST_LABELS:
        return False
    values = table.first.numbers([column])[0][: 4 * _MOST_LABELS]
    return len(np.unique(values[np.nan_to_num(values, posinf=0, neginf=0) % 1 > 0])) > _MOST_LABELS


def _coded(cells: pa.Array) -> Coded:
    coded = cells.dictionary_encode()
    return coded.dictionary, coded.indices.to_numpy().astype(np.min_scalar_type(len(coded.dictionary)))


def _typed(parts: list[Coded], notation: Notation) -> np.ndarray | pd.Categorical:
    texts, places = _coded(pa.concat_arrays([own for own, _ in parts]))
    recodings = np.split(places, np.cumsum([len(own) for own, _ in parts])[:-1])
    rows = np.concatenate([recoding[own] for recoding, (_, own) in zip(recodings, parts, strict=True)])
    values, text = notation.read(texts)
    if not text.any() and (_spelt_once(values) or len(values) > _MOST_LABELS / 10):
        return _whole(values)[rows]
    codes, levels = pd.factorize(np.array([name or None for name in clean(texts)], object))
    return pd.Categorical.from_codes(codes, levels)[rows]


def uncoded(frame: pd.DataFrame) -> pd.DataFrame:
    """Labels as plain text and integers. They are coded only to spare a long table's millions of rows."""
    plain = {"category": object, "int32": np.int64}
    return frame.astype({name: plain[kind.name] for name, kind in frame.dtypes.items() if kind.name in plain})


def _whole(values: np.ndarray) -> np.ndarray:
    if not (abs(values) < 2**53).all() or (values % 1).any():
        return values
    return values.astype(np.int32 if (abs(values) < 2**31).all() else np.int64)


def _spelt_once(values: np.ndarray) -> bool:
    """Whether numbers keep what the text tells apart: cells 1.1 and 1.10 are two."""
    known = values[np.isfinite(values)]
    return len(np.unique(known)) == len(known)


def counts_rows(column: pd.Series) -> bool:
    """Whether a column only numbers the rows, from 0 or 1."""
    values = column.to_numpy()
    if values.dtype.kind not in "iuf" or not len(values) or values[0] not in (0, 1):
        return False
    return bool(values[-1] - values[0] == len(values) - 1 and (np.diff(values) == 1).all())


def read_numbers(table: pd.DataFrame, names: Collection[str], source: str) -> np.ndarray:
    """Rows x `names`. Text among the numbers is an error."""
    try:
        columns = [
            own.to_numpy() if (own := table[name]).dtype == float else Design(own.to_frame()).numbers(name)
            for name in names
        ]
    except InputError as error:
        raise InputError(f"{source}: {error} Leave a missing value empty.") from error
    return columns[0][:, None] if len(columns) == 1 else np.stack(columns, axis=1)


def read_times(table: pd.DataFrame, clocks: dict[str, str], source: str) -> tuple[np.ndarray, str | None]:
    """The times in the first of `clocks`, and their unit if it is known."""
    name, stated = next(iter(clocks.items()))
    times, unit = _written_times(table[name], stated) or (read_numbers(table, [name], source)[:, 0], stated)
    if len(rows := np.flatnonzero(~np.isfinite(times))):
        raise InputError(f"{source}: {name!r} is empty in data row {rows[0] + 1}. Give every row a time.")
    # Time points that do not count 1, 2, 3 are times.
    if unit == headings.FRAME and "point" in name.casefold() and np.median(np.diff(np.unique(times))) != 1:
        unit = ""
    return times, unit or None


def _written_times(column: pd.Series, stated: str) -> tuple[np.ndarray, str] | None:
    """Durations, clock faces and text such as 5 min."""
    if column.dtype.kind == "m":
        return column.dt.total_seconds().to_numpy(), "s"
    if column.dtype.kind in "iuf" or column.isna().all():
        return None
    codes, found = pd.factorize(column)
    if clock := clock_times(map(str, found)):
        return np.append(clock[0], np.nan)[codes], clock[1] or stated
    stems, numbers, units = zip(*(headings.parse(str(text)) or ("?", np.nan, None) for text in found), strict=True)
    alike = len(set(stems)) == len(set(units)) == 1 and units[0]
    return (np.array([*numbers, np.nan])[codes], units[0]) if alike else None
