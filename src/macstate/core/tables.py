"""The table reader: finds the header and the body in what people save, and streams the body."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from macstate.core.chunks import map_chunks, read_ahead
from macstate.core.errors import InputError
from macstate.core.grid import COMMENT, Columns, Grid, Row, open_grids
from macstate.core.numbers import Notation, classify

_HEADING = re.compile(
    r"(?i)^$|^(x|v1|index|unnamed.*)$|(id|name|symbol|gene|sample|cell|probe|feature|time|barcode)s?\d?\b|_id"
    r"|ensembl|entrez|refseq|transcript"
)
_ID_HEADING = re.compile(r"(?i)\W*(|.*(gene|symbol|probe|ensembl|entrez|transcript).*|id|name)")
_NOTE = re.compile(r"[!^]|#(?!\d)")  # Mice and donors are named #1, #2.
_CELLS_AT_ONCE = 250_000
_PROTECTED = r"^'([=+\-@\t\r'])"


@dataclass
class Block:
    """Some rows of a table's body."""

    columns: Columns
    notation: Notation
    _texts: dict[int, list[str]] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def text(self, column: int) -> list[str]:
        if column not in self._texts:
            self._texts[column] = clean(self.columns[column])
        return self._texts[column]

    def numbers(self, columns: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Rows x columns: the values, and where a cell held text instead."""
        values = np.empty((len(columns), len(self.columns[0])))
        text = np.empty(values.shape, bool)
        step = max(1, _CELLS_AT_ONCE // values.shape[1])

        def convert(start: int) -> None:
            cells = pa.concat_arrays([self.columns[column] for column in columns[start : start + step]])
            for whole, part in zip((values, text), self.notation.read(cells), strict=True):
                whole[start : start + step] = part.reshape(-1, values.shape[1])

        list(map_chunks(convert, range(0, len(columns), step)))
        return values.T, text.T


@dataclass
class Table:
    path: Path
    grid: Grid
    start: int
    names: list[str]
    """Each column's heading as written: maybe empty or repeated."""
    above: list[Row]
    """The other rows above the body: titles, comments and further headings."""
    rows_read: int = 0

    @cached_property
    def _first(self) -> tuple[Columns, Iterator[Any]]:
        pieces = self.grid.pieces(self.start, len(self.names))
        for piece in pieces:
            if first := self.grid.columns(piece, len(self.names)):
                return first, pieces
        raise InputError(f"{self.path} has a header and no rows.")

    @cached_property
    def _sample(self) -> tuple[np.ndarray, Notation]:
        columns = self._first[0]
        rows = len(columns[0])
        picked = np.linspace(0, rows - 1, min(rows, max(20, min(1000, 10_000 // len(columns))))).astype(int)
        cells = pa.concat_arrays(columns).take(np.add.outer(np.arange(len(columns)) * rows, picked).ravel())
        number, gap = (kind.reshape(len(columns), -1) for kind in classify(cells))
        numeric = number.sum(axis=1) > (~number & ~gap).sum(axis=1)
        for at in np.flatnonzero(gap.all(axis=1)):  # A column of mostly blanks is judged by all that it holds.
            numbers, gaps = classify(columns[at].unique())
            numeric[at] = numbers.sum() > (~numbers & ~gaps).sum()
        # Whole-number ids say nothing about how measurements are written, and come first.
        measured = numeric & ((np.arange(len(columns)) > 0) | (numeric.sum() == 1))
        groupers = "," if self.grid.sheet else ".,"  # A workbook's stored numbers come with a decimal point.
        return numeric, Notation.of(cells.filter((number & measured[:, None]).ravel()), groupers)

    @property
    def numeric(self) -> np.ndarray:
        """Which columns hold mostly numbers."""
        return self._sample[0]

    @cached_property
    def first(self) -> Block:
        return Block(self._first[0], self._sample[1])

    def blocks(self, shortcut: Callable[[Any], Any] | None = None) -> Iterator[Block]:
        """The whole body, `first` included. It can be walked once.

        `shortcut` may make a further piece of the grid into something that serves as its block, or return None.
        """

        def parse(piece: Any) -> Block:
            return (shortcut and shortcut(piece)) or Block(self.grid.columns(piece, len(self.names)), self._sample[1])

        for block in read_ahead(chain([self.first], filter(len, map(parse, self._first[1])))):
            self.rows_read += len(block)
            yield block


def numeric_table(path: Path, grid: Grid) -> Table | None:
    """The table of numbers in a grid, if it has one. The table may lack a header."""
    head = grid.head
    filled = [row for row in range(len(head)) if any(map(str.strip, head[row]))]
    if not (plain := [row for row in filled if not head[row][0].startswith(COMMENT)]):
        return None
    lower = slice(len(plain) // 2, None)
    body = _Body([head[row] for row in plain[lower]])
    width = body.width
    cells = pa.array([cell for row in plain for cell in _pad(head[row], width)], pa.string())
    number, gap = (kind.reshape(-1, width) for kind in classify(cells))
    numeric = number[lower].sum(axis=0) > (~number & ~gap)[lower].sum(axis=0)
    numbers, words = (kind[:, numeric].sum(axis=1) for kind in (number, ~number & ~gap))
    few_words = words <= 0.2 * numeric.sum()
    leading = (
        plain[at]
        for at in np.flatnonzero((numbers > 0) & few_words)
        if len(head[plain[at]]) >= width - 1 and few_words[at + 1 : at + 3].all()
    )
    if (start := next(leading, None)) is None:
        return None

    def named(row: int) -> list[str]:
        return list(filter(str.strip, compress(body.aligned(head[row]), numeric)))

    headings = [
        row
        for row in filled
        if row < start
        and not head[row][0].startswith("!")
        and _filled(head[row]) >= width - 1 - (row in plain) * (width // 2)
        and len(named(row)) > numeric.sum() / 2
    ]
    if len(set(named(start))) == len(named(start)) and _heads_numbers(head[start], body, headings):
        headings, start = [start], start + 1  # The samples, or the genes, are named by numbers.
    headings = [row for row in headings if row in plain] or headings[-1:]

    def merit(row: int) -> tuple[int, bool, bool]:
        """A header has more names than a row of groups has, and a corner that a title lacks."""
        return len(set(named(row))), bool(_HEADING.search(head[row][0])), _filled(head[row]) == width

    header = max(headings, key=merit, default=None)
    if header is not None:  # A first row with a typing slip is still data, and the slip must be reported.
        start = min([start, *(row for row in compress(plain, numbers >= np.maximum(words, 1)) if row > header)])
    above = [head[row] for row in filled if row < start and row != header]
    names = body.aligned(head[header]) if header is not None else _spaced_header(above, body)
    return Table(path, grid, start, clean(pa.array(_pad(names, max(width, _filled(names))))), above)


def read_frame(path: Path) -> pd.DataFrame:
    """A table with a header, such as a sample sheet, with every cell as text and "" for a blank one."""
    for grid in open_grids(path):
        if (frame := text_frame(path, grid)) is not None:
            return frame
    raise InputError(f"{path} holds no table: it needs a header and at least one row.")


def text_frame(path: Path, grid: Grid) -> pd.DataFrame | None:
    """As `read_frame`, of one grid. None if it has no header with a row below it."""
    head = grid.head
    filled = [row for row in range(len(head)) if any(map(str.strip, head[row]))]
    plain = [head[row] for row in filled if not _NOTE.match(head[row][0])]
    if len(filled) < 2 or not plain:
        return None
    body = _Body(plain[len(plain) // 2 :])
    usual = np.median([sum(bool(cell.strip()) for cell in row) for row in body.rows])
    header = next(row for row in filled if 1 + sum(map(bool, body.aligned(head[row])[1:])) >= usual)
    if header == filled[-1]:
        return None
    names = body.aligned(head[header])
    names = clean(pa.array(_pad(names, max(body.width, len(names)))))
    blocks = Table(path, grid, header + 1, names, []).blocks()
    frame = pd.concat([pd.DataFrame({at: block.text(at) for at in range(len(names))}) for block in blocks])
    frame.columns = distinct(name or f"column {at + 1}" for at, name in enumerate(names))
    used = frame != ""
    rows_kept = used.any(axis=1) & ~frame.iloc[:, 0].str.match(_NOTE)
    return frame.loc[rows_kept, used.any() | (np.array(names) != "")].reset_index(drop=True)


def clean(cells: pa.Array) -> list[str]:
    """Text without outer spaces, or the apostrophe that keeps a spreadsheet from running it."""
    cells = pc.replace_substring(cells, "\u00a0", " ")  # A pasted space that looks like any other.
    return _unprotected(pc.utf8_trim_whitespace(cells)).to_numpy(zero_copy_only=False).tolist()


def _unprotected(cells: pa.Array) -> pa.Array:
    protected = pc.any(pc.starts_with(cells, "'")).as_py()
    return pc.replace_substring_regex(cells, _PROTECTED, r"\1") if protected else cells


def distinct(names: Iterable[str]) -> list[str]:
    """Number repeated names as pandas and R do: a, a.1, a.2."""
    names = list(names)
    taken = set(names)
    if len(taken) == len(names):
        return names
    repeats: dict[str, int] = {}
    for at, name in enumerate(names):
        if name in repeats:
            while names[at] in taken:
                repeats[name] += 1
                names[at] = f"{name}.{repeats[name]}"
            taken.add(names[at])
        repeats.setdefault(name, 0)
    return names


@dataclass
class _Body:
    """Some rows that are surely below the header."""

    rows: list[Row]

    @cached_property
    def width(self) -> int:
        """The commonest number of fields; more if rows often leave their last blank cells out."""
        lengths = Counter(map(len, self.rows))
        return max(length for length, count in lengths.items() if count >= 0.1 * len(self.rows))

    @cached_property
    def _ends(self) -> Counter[int]:
        return Counter(map(_filled, self.rows))

    def aligned(self, header: Row) -> Row:
        """R leaves the row names' heading out, so its header is one field short. Excel then adds a blank one."""
        end, usual = _filled(header), self._ends.most_common(1)[0][0]
        if len(header) > end:
            short = end == usual - 1 and not (_ID_HEADING.fullmatch(header[0]) and self._has_one_id())
        else:  # The last column may be mostly blank.
            short = end == usual - 1 or (end == self.width - 1 and self.width in self._ends and self._is_even())
        return ["", *header[:end]] if short and header[0].strip() and header not in self.rows else header

    def _has_one_id(self) -> bool:
        return classify(pa.array(_pad(self.rows[-1], 2)))[0].tolist() == [False, True]

    def _is_even(self) -> bool:
        return all(len(row) == self.width for row in self.rows)


def _pad(row: Row, width: int) -> Row:
    return row[:width] + [""] * (width - len(row))


def _filled(row: Row) -> int:
    return next((at for at in range(len(row), 0, -1) if row[at - 1].strip()), 0)


def _heads_numbers(row: Row, body: _Body, headings: list[int]) -> bool:
    """Whether a first row of numbers is a header, going by the cell in its corner."""
    corner = body.aligned(row)[0].strip()
    if not corner:
        return not headings and bool(body.rows[-1][0].strip())
    return bool(_HEADING.search(corner)) and not any(_HEADING.search(other[0]) for other in body.rows[-3:])


def _spaced_header(above: list[Row], body: _Body) -> Row:
    """A header that a script wrote with spaces, over a body with tabs. Empty if there is none."""
    words = above[-1][0].split() if above and len(above[-1]) == 1 else []
    return words if len(words) == body.width > 2 and _ID_HEADING.fullmatch(words[0]) else []
