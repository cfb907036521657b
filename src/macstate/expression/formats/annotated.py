"""Text tables and sheets, with what they say of their samples: rows above the header, GCT, GEO and Hegemon sets."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from macstate.core.errors import InputError, WrongKind
from macstate.core.grid import COMMENT, Grid, Row, RowGrid
from macstate.core.numbers import classify
from macstate.core.sheets import geo_samples
from macstate.core.tables import Table, distinct, numeric_table
from macstate.expression.formats.folders import without_repeats
from macstate.expression.formats.hegemon import hegemon_samples
from macstate.expression.formats.table import SeveralTables, read_table
from macstate.expression.refusals import NoSamples
from macstate.expression.source import Source

_GCT_GAPS = re.compile(r"^(-666(\.0)?|na|NA)$")
_MOST_CELLS_CUT = 5_000_000


def read_grid(path: Path, grid: Grid, probes: bool, label: str) -> list[Source]:
    """The expression tables in a text file or on a sheet. `label` names a lone sample that has no name."""
    if grid.head and grid.head[0][:1] in (["#1.2"], ["#1.3"]):
        return [_gct(path, grid, probes)]
    if (table := numeric_table(path, grid)) is None:
        raise _no_table(path, grid)
    try:
        return [_read(table, probes, label)]
    except SeveralTables as several:
        pieces = _cut(table, several)
    sources, titles, refusals = [], [], []
    for at, own in enumerate(filter(None, (numeric_table(path, piece) for piece in pieces))):
        title = next((cell for row in own.above for cell in map(str.strip, row) if cell), "")
        try:
            source = _read(own, probes, title or f"table_{at + 1}")
        except WrongKind as refusal:
            refusals.append(refusal)
            continue
        sources.append(replace(source, label=source.samples[0] if len(source.samples) == 1 else title))
        titles.append(title or (source.samples[0] if len(source.samples) == 1 else ""))
    if not sources:
        raise refusals[0] if refusals else _no_table(path, grid)
    return without_repeats(sources, titles)


def _no_table(path: Path, grid: Grid) -> WrongKind:
    if geo_samples(grid.head).empty:
        return WrongKind(f"{path} holds no table of numbers, so it is not expression data.")
    return NoSamples(
        f"{path} describes the samples and holds no values, as is usual for sequencing. Give the series' "
        "supplementary file as the input, and this one with --samples."
    )


def _cut(table: Table, several: SeveralTables) -> list[Grid]:
    """The tables that share a sheet, each with its own title and header."""
    grid, width = table.grid, len(table.names)
    rows = [(row + [""] * width)[:width] for row in grid.head[: table.start]]
    for piece in grid.pieces(table.start, width):
        rows += map(list, zip(*(column.to_pylist() for column in grid.columns(piece, width)), strict=True))
        if len(rows) * width > _MOST_CELLS_CUT:
            raise several
    cells = np.array(rows, object)
    if several.starts:
        pieces = [cells[:, start:stop] for start, stop in pairwise([0, *several.starts, width])]
    else:
        number, gap = (kind.reshape(len(cells), -1) for kind in classify(pa.array(cells[:, table.numeric].ravel())))
        data = np.flatnonzero(number.any(axis=1))
        headers = np.flatnonzero(((~number & ~gap).mean(axis=1) > 0.5) & ~number.any(axis=1))
        # A title stands between the last numbers of one table and the header of the next.
        starts = np.unique(data[np.searchsorted(data, headers[headers > data[0]]) - 1] + 1)
        pieces = np.split(cells, starts)
    return [RowGrid(grid.sheet, piece[:, (piece != "").any(axis=0)].tolist()) for piece in pieces]


def _read(table: Table, probes: bool, label: str) -> Source:
    path = table.path
    _complete_names(table)
    source = read_table(table, str(path), probes, label)
    if not (geo := geo_samples(table.above)).empty:
        _check_geo_is_whole(path, table)
        return _described(source, table, ((name, ["", *values]) for name, values in geo.items()))
    sheet = hegemon_samples(path, list(source.samples), len(source.samples)) if "-expr.txt" in path.name else None
    if sheet is not None and not sheet.empty:
        return replace(source, columns=lambda: sheet)
    full = [row for row in table.above if len(row) == len(table.names) and row[0].strip() and row[-1].strip()]
    return _described(source, table, ((row[0], row) for row in full))


def _complete_names(table: Table) -> None:
    """Where headings repeat or span several columns, the other row of the header tells the columns apart."""
    numeric = np.flatnonzero(table.numeric).tolist()

    def spread(row: Row) -> list[str]:
        filled = pd.Series([cell.strip() or None for cell in row], dtype="string").ffill()
        return filled.reindex(numeric, method="ffill").fillna("").tolist()

    own = [table.names[at] for at in numeric]
    if not any(own) or len(set(own)) == len(own):
        return
    for row in reversed(table.above):
        if any(map(str.strip, row[1:])) and not row[0].startswith(COMMENT):
            # The row that spans columns goes first, as it is written.
            pairs = zip(*((spread(row), own) if all(own) else (spread(table.names), spread(row))), strict=True)
            if len(set(names := ["_".join(filter(None, pair)) for pair in pairs])) == len(names):
                for at, name in zip(numeric, names, strict=True):
                    table.names[at] = name
                return


def _gct(path: Path, grid: Grid, probes: bool) -> Source:
    filled = [at for at, row in enumerate(grid.head) if any(map(str.strip, row))]
    try:
        rows, samples, *annotations = (int(cell) for cell in grid.head[filled[1]] if cell.strip())
        row_fields, column_fields = annotations or (1, 0)
        names, last = grid.head[filled[2]], filled[2 + column_fields]
    except (ValueError, IndexError) as error:
        raise InputError(f"{path}: line 2 of a GCT file must give its numbers of rows and columns.") from error
    table = Table(path, grid, last + 1, names, [grid.head[at] for at in filled[3 : 3 + column_fields]])
    table.numeric[: 1 + row_fields] = False
    source = read_table(table, str(path), probes)
    if table.rows_read < rows or len(names) < 1 + row_fields + samples:
        raise InputError(f"{path} is truncated: it declares {rows:,} x {samples:,} values and holds fewer.")
    described = ((row[0], [_GCT_GAPS.sub("", cell) for cell in row]) for row in table.above if row)
    return _described(source, table, described)


def _check_geo_is_whole(path: Path, table: Table) -> None:
    for row in table.above:
        stated = row[0] == "!Sample_data_row_count" and len(row) > 1 and row[1].isdecimal()
        if stated and table.rows_read < 0.99 * int(row[1]):
            raise InputError(f"{path} is truncated: it holds {table.rows_read:,} of {row[1]} rows.")


def _described(source: Source, table: Table, rows: Iterable[tuple[str, list[str]]]) -> Source:
    width = len(table.names)
    if not (traits := {name: row[:width] for name, row in rows if len(row) >= width}):
        return source
    columns = pd.DataFrame(traits, index=distinct(table.names))
    return replace(source, columns=lambda: columns.reindex(source.samples))
