"""A table of tracks or shapes as columns with roles: finding its header, and converting its cells."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from macstate.core.errors import InputError, WrongKind, choose, listing
from macstate.core.grid import COMMENT, Grid, Row, open_grids
from macstate.core.handmade import TOTAL, clock_times, filled_down
from macstate.core.numbers import GAP, Notation, classify
from macstate.core.tables import Table, clean, distinct
from macstate.movie.tracks import export, headings
from macstate.movie.tracks.export import SHAPES

_SAMPLE = 2000
_FURTHER_HEADERS = 3  # TrackMate 7 follows its keys with names, short names and units.
_NO_TRACK = rf"{GAP}|^-1([.,]0)?$"  # As ilastik and others mark an object that was not linked.


@dataclass
class Columns:
    """A table whose columns are converted only when asked for."""

    source: str
    names: list[str]
    cells: list[pa.Array]
    roles: dict[str, list[headings.Heading]]

    def __post_init__(self) -> None:
        measured = [own[0].column for role, own in self.roles.items() if role in ("x", "y", "step_x", "area", *SHAPES)]
        sample = [self.cells[at][:_SAMPLE] for at in measured if self.cells[at].type == pa.string()]
        # Trackers write three decimals, and never group digits.
        self._notation = Notation.of(pa.concat_arrays(sample), groupers="") if sample else Notation()

    def numbers(self, column: int) -> np.ndarray:
        if (cells := self.cells[column]).type != pa.string():
            return np.asarray(pc.cast(cells, pa.float64(), safe=False).to_numpy(zero_copy_only=False))
        values, text = self._notation.read(pc.if_else(pc.equal(cells, ""), "nan", cells))
        if (wrong := text | (abs(values) > export.LARGEST)).any():
            raise InputError(
                f"{self.source}: column {self.names[column]!r} must hold numbers, and row {wrong.argmax() + 1:,} "
                f"under the header has {listing([cells[wrong.argmax()]])}."
            )
        return values

    def times(self, column: int, unit: str) -> tuple[np.ndarray, str]:
        """Numbers or clock faces, and their unit."""
        if self.has_colons(column) and (clock := clock_times((labels := self.labels(column, GAP)).categories)):
            return np.append(clock[0], np.nan)[labels.codes], clock[1] or unit
        return self.numbers(column), unit

    def has_colons(self, column: int) -> bool:
        cells = self.cells[column][:_SAMPLE]
        return cells.type == pa.string() and bool(pc.any(pc.match_substring(cells, ":")).as_py())

    def role(self, role: str) -> np.ndarray:
        return self.numbers(self.roles[role][0].column)

    def labels(self, column: int, gaps: str = "^$") -> pd.Categorical:
        coded = pc.dictionary_encode(self.cells[column])
        names = pd.Series(clean(pc.cast(coded.dictionary, pa.string())), dtype=object).fillna("")
        if names.str.fullmatch(r"(\d+[.,]0)?").all():  # A column with gaps makes pandas write cell 7 as 7.0.
            names = names.str[:-2]
        codes, levels = pd.factorize(names.mask(names.str.match(gaps)))
        return pd.Categorical.from_codes(np.r_[codes, -1][coded.indices.fill_null(-1).to_numpy()], levels)

    def descriptive(self) -> pd.DataFrame:
        """The columns that may describe a cell. Measurements, which differ in most rows, are not worth converting."""
        used = {column for role, own in self.roles.items() for column, _ in own if role not in ("movie", "cell")}
        used.add(self.roles["cell"][0].column)
        return pd.DataFrame(
            {
                name: self.labels(at)
                for at, (name, cells) in enumerate(zip(self.names, self.cells, strict=True))
                if name and at not in used and len(pc.unique(cells[:_SAMPLE])) <= _SAMPLE / 2
            },
            pd.RangeIndex(len(self.cells[0])),
        )

    def shapes(self) -> dict[str, np.ndarray]:
        values = {name: self.role(name) for name in SHAPES if name in self.roles}
        if "eccentricity" not in values and {"major", "minor"} <= self.roles.keys():
            values["eccentricity"] = export.eccentricity(self.role("major"), self.role("minor"))
        return values

    def flag(self, role: str) -> np.ndarray:
        if role not in self.roles:
            return np.zeros(len(self.cells[0]), bool)
        labels = self.labels(self.roles[role][0].column)
        return labels.isin([level for level in labels.categories if level.lower() in ("true", "1")])

    def identities(self) -> pd.DataFrame:
        """Each row's `cell`, and its `movie` if the table names any."""
        frame = pd.DataFrame({"cell": filled_down(pd.Series(self.labels(self.roles["cell"][0].column, _NO_TRACK)))})
        parts = [filled_down(pd.Series(self.labels(column))).array for column, _ in self.roles.get("movie", [])]
        if parts := [part for part in parts if len(part.categories)]:
            movies = pd.DataFrame(dict(enumerate(parts))).groupby(list(range(len(parts))), observed=True, sort=False)
            codes = movies.ngroup().fillna(-1).to_numpy(int)
            first = pd.Series(codes).drop_duplicates().loc[lambda code: code >= 0].sort_values().index
            names = distinct("_".join(part[row] for part in parts) for row in first)
            frame["movie"] = pd.Categorical.from_codes(codes, names)
        return frame


def open_columns(table: Path | pd.DataFrame, chosen: Mapping[str, str], needed: Iterable[set[str]]) -> Columns:
    """The table whose header has every role of one of the `needed` sets."""
    if isinstance(table, pd.DataFrame):
        table = table.reset_index(drop=any(name is None or name in table for name in table.index.names))
        names = list(map(str, table.columns))
        if not _fits(found := headings.roles(names, chosen), needed):
            raise _no_header("The data frame", names, needed)
        cells = [pa.array(c if c.dtype.kind in "iuf" else c.astype("string").fillna("")) for _, c in table.items()]
        cells = [own if own.type != pa.large_string() else pc.cast(own, pa.string()) for own in cells]
        return Columns("The data frame", names, [pa.chunked_array(own).combine_chunks() for own in cells], found)
    grids = open_grids(table)
    for grid in grids:
        for at, row in enumerate(grid.head):
            if _fits(headings.roles(row, {}) | dict.fromkeys(chosen, True), needed) and _holds(row, chosen):
                return _read(table, grid, at, chosen)
    widest = max((row for grid in grids for row in grid.head[:5]), key=_words, default=[])
    for name in chosen.values():
        if not _holds(widest, {"": name}):
            choose(name, widest, f"column in {table} named")
    raise _no_header(table, widest, needed)


def _words(row: Row) -> int:
    return sum(any(map(str.isalpha, cell)) for cell in row)


def _fits(found: Mapping[str, object], needed: Iterable[set[str]]) -> bool:
    return any(wanted <= found.keys() for wanted in needed)


def _holds(row: Row, chosen: Mapping[str, str]) -> bool:
    have = {name.strip().casefold() for name in row}
    return all(name.casefold() in have or set(name.casefold().split("+")) <= have for name in chosen.values())


def _no_header(source: object, names: Row, needed: Iterable[set[str]]) -> WrongKind:
    lacking = min((wanted - headings.roles(names, {}).keys() for wanted in needed), key=len)
    return WrongKind(
        f"{source} has no column that is known to mean {listing(sorted(lacking))}. Its columns are "
        f"{listing(names, 12)}. Name yours with --columns, such as --columns cell=TRACK,frame=T,x=COL,y=ROW."
    )


def _read(path: Path, grid: Grid, header: int, chosen: Mapping[str, str]) -> Columns:
    names = clean(pa.array(grid.head[header]))
    below = [at for at in range(header + 1, len(grid.head)) if any(map(str.strip, grid.head[at]))]
    if not below:
        raise InputError(f"{path} has a header and no rows.")
    last = grid.head[below[-1]]
    if len(last) == len(names) + 1:  # R leaves out the heading of its row names; others end rows with a separator.
        names = ["", *names] if any(grid.head[at][-1].strip() for at in below) else [*names, ""]
    units: dict[int, str] = {}
    for at in takewhile(lambda at: not classify(pa.array(grid.head[at]))[0].any(), below[:_FURTHER_HEADERS]):
        header, cells = at, map(export.plain, grid.head[at])
        units = {
            column: cell.strip("()[]")
            for column, cell in enumerate(cells)
            if re.fullmatch(r"[(\[].+[)\]]", cell) or headings.split_unit(cell)[1] == cell.removesuffix("2") != ""
        }
    found = {
        role: [headings.Heading(column, units.get(column, unit)) for column, unit in own]
        for role, own in headings.roles(names, chosen).items()
    }
    if "x" in found and names.count(x := names[found["x"][0].column]) > 1:
        raise InputError(f"{path} has several columns {x!r}. Put the cells under one another, with one header.")
    table, blocks = Table(path, grid, header + 1, names, []), []
    for block in table.blocks():
        export.refuse_past_limit(table.rows_read, path)
        blocks.append(block.columns)
    whole = [pa.concat_arrays(parts) for parts in zip(*blocks, strict=True)]
    return Columns(str(path), distinct(names), _without_notes(whole, names), found)


def _without_notes(cells: list[pa.Array], names: list[str]) -> list[pa.Array]:
    """Drop empty rows, comments, a spreadsheet's totals, and the header where joined files repeat it."""
    rest = np.sum([pc.binary_length(pc.utf8_trim_whitespace(column)).to_numpy() for column in cells[1:5]], axis=0)
    first = pc.utf8_trim_whitespace(cells[0])
    note = (rest == 0) & pc.match_substring_regex(first, f"^([{''.join(COMMENT)}]|$)").to_numpy(False)
    note |= np.all([pc.equal(cells[at], names[at]).to_numpy(False) for at in (0, 1)], axis=0)
    for row in takewhile(lambda row: note[row] or TOTAL.fullmatch(first[row].as_py()), reversed(range(len(note)))):
        note[row] = True
    return [column.filter(~note) for column in cells] if note.any() else cells
