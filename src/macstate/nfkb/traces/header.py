"""Headers of several rows, as people lay them out: groups over cells, units under headings, times along the top."""

import re
from collections.abc import Sequence
from itertools import compress

import numpy as np
import pandas as pd
import pyarrow as pa

from macstate.core.grid import COMMENT, Row
from macstate.core.handmade import clock_times
from macstate.core.numbers import GAP, Notation, classify
from macstate.core.tables import Table, clean, distinct
from macstate.nfkb.traces import headings
from macstate.nfkb.traces.headings import FRAME, LEAST_FRAMES

_FURTHER_ROWS = 3  # TrackMate follows its keys with names, short names and units.
_LEADING_COLUMNS = 12
_SEARCHED_ROWS = 60


def read_header(table: Table) -> dict[str, Row] | None:
    """Correct the table's names and start around a heading of time, or return None if it has none.

    Returns the header's further rows, which label the columns.
    """
    width = len(table.names)
    head = table.grid.head[:_SEARCHED_ROWS]
    rows = {
        at: [cell.strip() for cell in row[:width]] + [""] * (width - len(row))
        for at, row in enumerate(head)
        if any(map(str.strip, row)) and (not row[0].startswith(COMMENT) or re.match(GAP, row[0]))
    }
    for at, row in rows.items():
        # R's header is a field short, and the table reader has moved it to its columns.
        if at > table.start + 1 or (row[0] and not table.names[0] and row[:-1] == table.names[1:]):
            break
        for column, cell in enumerate(row[:_LEADING_COLUMNS]):
            if headings.time_unit(cell) is not None or headings.bare_unit(cell):
                if _times_along(table, rows, at, column):
                    return {}
                if headings.time_unit(cell) is not None and (found := _times_down(table, rows, at, column)) is not None:
                    return found
    return None


def _values(cells: Sequence[str]) -> np.ndarray:
    """Numbers or clock times, and NaN for anything else."""
    if clock := clock_times(cells):
        return clock[0]
    array = pa.array(cells, pa.string())
    return Notation.of(array, groupers="").read(array)[0]


def _rises(cells: Row) -> bool:
    values = _values([cell for cell in cells if cell])
    return len(values) >= LEAST_FRAMES and bool(np.isfinite(values).all() and (values[1:] > values[:-1]).all())


def _is_time(cell: str) -> bool:
    return bool(re.match(r"[-−+.,]?\d", cell))


def _above(rows: dict[int, Row], at: int) -> list[int]:
    """The rows that touch this one from above."""
    return [*_above(rows, at - 1), at - 1] if at - 1 in rows else []


def _times_along(table: Table, rows: dict[int, Row], at: int, column: int) -> bool:
    """A row per cell, under `Time (min), 0, 5, 10`, or under a row of times with that heading over it."""
    over = sum(map(bool, rows[at])) == 1 and at + 1 in rows
    first = column if over and column else column + 1
    if not _rises((times := rows[at + over])[first:]):
        return False
    clocks = {at + over: headings.time_unit(rows[at][column]) or headings.bare_unit(rows[at][column]) or ""}
    while (row := rows.get(max(clocks) + 1)) and not over and _rises(row[first:]):
        if (unit := headings.bare_unit(row[column]) or headings.time_unit(row[column])) is None:
            break
        clocks[max(clocks) + 1] = unit
    below = [row[first - 1] for number, row in rows.items() if number > max(clocks)]
    if not below or (over and not column and headings.time_unit(times[0]) is not None):
        return False
    if not over and len(clocks) == 1 and _rises(below[:LEAST_FRAMES]) and not _counted_cells(below, times[first:]):
        return False  # The numbers along the top name the cells.
    best = min(clocks, key=lambda number: {"": 1, FRAME: 2}.get(clocks[number], 0))
    named = [rows[number] for number in (*_above(rows, at)[-1:], *clocks) if any(rows[number][first:])]
    labels = [
        next(
            (
                cell
                for cell in reversed(own)
                if headings.time_unit(cell) is None and cell and not headings.bare_unit(cell)
            ),
            "",
        )
        for own in list(zip(*named, strict=True))[:first]
    ]
    labels[-1] = labels[-1] or "cell"
    unit = "" if ":" in rows[best][first] else clocks[best]
    table.names = labels + [f"{cell} {unit}".strip() if cell else "" for cell in rows[best][first:]]
    table.start = max(clocks) + 1
    return True


def _counted_cells(down: Row, along: Row) -> bool:
    """With numbers both ways, whether those down the side count cells and those along the top are times."""
    counted, times = _values(down[:LEAST_FRAMES]), _values([cell for cell in along if cell])
    return list(counted) == [1, 2, 3, 4] and len(times) > 10 and times[0] <= 0 and times[1] - times[0] != 1


def _times_down(table: Table, rows: dict[int, Row], at: int, column: int) -> dict[str, Row] | None:
    """A column of times, with up to a few more rows of the header above or under its heading."""
    later = [number for number in rows if number > at]
    start = next((number for number in later[: _FURTHER_ROWS + 1] if _is_time(rows[number][column])), None)
    if start is None or not all(_is_heading(rows[number], column) for number in later if number < start):
        return None
    block = {number: rows[number] for number in (*_above(rows, at), at, *(n for n in later if n < start))}
    name = rows[at][column]
    for number, row in list(block.items()):
        if number > at and (units := {c: own for c, cell in enumerate(row) if (own := headings.bare_unit(cell))}):
            name = f"{name} ({units[column]})" if column in units and not headings.time_unit(name) else name
            del block[number]

    def merit(number: int) -> tuple[int, bool, int]:
        """The names are the fullest row. Of equals, the one with the heading of time, unless it only has groups."""
        cells = [cell for cell in block[number][column + 1 :] + block[number][:column] if cell]
        return len(cells), len(set(cells)) > len(cells) / 2, len(set(cells)) + (number == at)

    names = clean(pa.array(block.pop(max(block, key=merit)), pa.string()))
    names[column] = name
    table.names, table.start = names, start
    labels = [
        (row[column] if headings.time_unit(row[column]) is None else "", [""] * (column + 1) + row[column + 1 :])
        for row in block.values()
        if sum(map(bool, row[column + 1 :])) > 1
    ]
    cells = names[column + 1 :]
    if not labels and len(set(cells) - {""}) <= len(cells) / 2:  # Prism heads a group's replicates once, or all alike.
        labels = [("", [""] * (column + 1) + cells)]
    titles = distinct(title or "group" for title, _ in labels)
    return {title: _spanning(row) for title, (_, row) in zip(titles, labels, strict=True)}


def _is_heading(row: Row, column: int) -> bool:
    """Words, or the numbers of cells; not measurements that lack their time."""
    number, gap = classify(pa.array(row, pa.string()))
    numbers = list(compress(row, number))
    if gap[column] and row[column]:
        return False
    counting = "1" in numbers or headings.CELL.fullmatch(row[column])
    return not numbers or bool(counting and all(map(str.isdigit, numbers)) and len(numbers) >= LEAST_FRAMES)


def _spanning(row: Row) -> Row:
    """A merged cell's text stands in its first column."""
    return clean(pa.array(pd.Series([cell or None for cell in row], dtype="string").ffill().fillna(""), pa.string()))
