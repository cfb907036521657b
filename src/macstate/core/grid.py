"""A text file or a worksheet as a grid of text cells, before any cell has a meaning."""

import csv
import datetime
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO, Any, Protocol

import charset_normalizer
import pyarrow as pa
import pyarrow.csv
from xopen import xopen

from macstate.core.errors import InputError, reading

Row = list[str]
Columns = list[pa.Array]

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
COMMENT = ("#", "!", "^")
BLOCK_BYTES = 4 << 20
HEAD_ROWS = 200
LONGEST_LINE = 64_000_000
# A gzipped table of single cells, mostly zeros, unpacks to about 50 times its size.
MOST_EXPANSION, _ALWAYS_UNPACKED = 500, 200_000_000
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_HEAD_BYTES = _ENCODING_BYTES = 4 << 20
_COMMA_NUMBER = re.compile(r"(?i)[-+]?(\d{1,3}(,\d{3})+(\.\d+)?|[\d.]*,\d+)(e[-+]?\d+)?")
_WORKBOOK_STARTS = (b"\xd0\xcf\x11\xe0", b"PK\x03\x04")
_QUOTED = re.compile(r'"[^"]*"')
_MOST_MERGED_CELLS = 100_000
_MOST_PREAMBLE = 1_000_000  # A GEO platform file starts with a line for each sample ever run on it.


class Grid(Protocol):
    @property
    def sheet(self) -> str: ...

    @property
    def head(self) -> list[Row]:
        """The first rows, blank ones included."""

    def pieces(self, start: int, width: int) -> Iterator[Any]:
        """The rows from `start` on, a bounded number of bytes at a time, not yet split."""

    def columns(self, piece: Any, width: int) -> Columns:
        """A piece's cells. There are none if it holds only notes."""


def open_grids(path: Path) -> list[Grid]:
    """One grid for a text file; one for each visible sheet of a workbook.

    They are told apart by content, since instruments save text as .xls and GEO gzips workbooks.
    """
    if path.is_dir():
        raise InputError(f"{path} is a folder, where a table is expected.")
    with reading(path), xopen(path, "rb", threads=0) as file:
        if (start := file.read(4)) not in _WORKBOOK_STARTS:
            return [TextGrid(path)]
        content = io.BytesIO(start + file.read(max(_ALWAYS_UNPACKED, path.stat().st_size)))
    import python_calamine as calamine

    with reading(path, calamine.CalamineError, zipfile.BadZipFile):
        if zipfile.is_zipfile(content):
            refuse_expansion(path, sum(member.file_size for member in zipfile.ZipFile(content).infolist()))
        content.seek(0)
        book = calamine.CalamineWorkbook.from_filelike(content)
        return [
            RowGrid(sheet.name, _sheet_rows(book, sheet.name, merged=".ods" not in path.name.lower()))
            for sheet in book.sheets_metadata
            if sheet.visible == calamine.SheetVisibleEnum.Visible and sheet.typ == calamine.SheetTypeEnum.WorkSheet
        ]


def _sheet_rows(book: Any, name: str, merged: bool) -> list[list]:
    """A label that is merged down several rows goes to each, in sheets small enough to read twice."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    rows = sheet.to_python()
    if merged and rows and len(rows) * len(rows[0]) <= _MOST_MERGED_CELLS:
        top, left = sheet.start
        for (first, column), (last, right) in book.get_sheet_by_name(name, load_merged_cells=True).merged_cell_ranges:
            if column == right and first >= top and 0 <= column - left < len(rows[0]):
                for row in rows[first - top + 1 : last - top + 1]:
                    row[column - left] = rows[first - top][column - left]
    return rows


def refuse_expansion(path: Path, unpacked: int) -> None:
    if unpacked > _ALWAYS_UNPACKED and unpacked > MOST_EXPANSION * path.stat().st_size and path.is_file():
        raise InputError(
            f"{path} unpacks to over {MOST_EXPANSION} times its size, which no real table does. "
            "If it is sound, unpack it first, or save it as CSV."
        )


def _line(file: IO[str], path: Path) -> str:
    if len(line := file.readline(LONGEST_LINE)) == LONGEST_LINE:
        raise InputError(f"{path} has a line of over {LONGEST_LINE:,} characters. Save so wide a table as h5ad.")
    return line


def _cell_text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell).removesuffix(" 00:00:00") if isinstance(cell, datetime.datetime) else str(cell)


def _to_columns(rows: Iterable[Row], width: int) -> Columns:
    padded = [row[:width] + [""] * (width - len(row)) for row in rows]
    return [pa.array(column, pa.string()) for column in zip(*padded, strict=True)]


@dataclass
class RowGrid:
    sheet: str
    rows: list[list]

    @cached_property
    def head(self) -> list[Row]:
        return [list(map(_cell_text, row)) for row in self.rows[:HEAD_ROWS]]

    def pieces(self, start: int, width: int) -> Iterator[list[list]]:
        yield self.rows[start:]

    def columns(self, piece: list[list], width: int) -> Columns:
        return _to_columns((list(map(_cell_text, row)) for row in piece), width)


@dataclass
class TextGrid:
    path: Path
    sheet: str = ""
    head: list[Row] = field(init=False)

    def __post_init__(self) -> None:
        self._encoding = _encoding(self.path)
        with reading(self.path, csv.Error), self._open() as file:
            lines = _head_lines(file, self.path)
            self.separator = _separator(lines)
            reader = _split(lines, self.separator)
            self.head, self._lines_before = [], [0]
            for row in reader:
                self.head.append(row)
                self._lines_before.append(reader.line_num)  # type: ignore[attr-defined]

    def _open(self) -> IO[str]:
        return xopen(self.path, "rt", encoding=self._encoding, errors="replace", threads=0)

    def pieces(self, start: int, width: int) -> Iterator[bytes]:
        with reading(self.path), self._open() as file:
            for _ in range(self._lines_before[start]):
                file.readline()
            # Each column of a piece has a fixed cost, so even the widest table comes a hundred rows at a time.
            unpacked, size = 0, max(BLOCK_BYTES, 250 * width)
            while text := file.read(size) + _line(file, self.path):
                refuse_expansion(self.path, unpacked := unpacked + len(text))
                yield (_single_spaces(text) if self.separator == " " else text).encode()

    def columns(self, piece: bytes, width: int) -> Columns:
        columns = None
        with suppress(pa.ArrowInvalid):  # Arrow takes only rows of one width.
            columns = self._parse(piece, width, quote='"')
        rows = len(columns[0]) if columns else 0
        if self.separator == "\t" and b'"' in piece and rows < piece.count(b"\n"):
            # A quote that is never closed, as in "5 prime, swallows the rows below it.
            with suppress(pa.ArrowInvalid):
                if (literal := self._parse(piece, width, quote=False)) and len(literal[0]) > rows:
                    return literal
        return self._ragged(piece.decode(), width) if columns is None else columns

    def _parse(self, piece: bytes, width: int, quote: str | bool) -> Columns:
        names = list(map(str, range(width)))
        table = pa.csv.read_csv(
            pa.py_buffer(piece),
            pa.csv.ReadOptions(column_names=names, block_size=len(piece) + 1, use_threads=False),
            pa.csv.ParseOptions(
                delimiter=self.separator, quote_char=quote, newlines_in_values=True, invalid_row_handler=_skip_notes
            ),
            pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
        return table.combine_chunks().to_batches()[0].columns if len(table) else []

    def _ragged(self, text: str, width: int) -> Columns:
        with reading(self.path, csv.Error):
            rows = list(_split(io.StringIO(text), self.separator))
        for row in rows:
            if any(cell.strip() for cell in row[width:]) and not row[0].startswith(COMMENT):
                raise InputError(
                    f"{self.path}: the row that starts with {row[0][:40]!r} has {len(row)} fields, and the "
                    f"table has {width}. Put quotes around text that holds the separator."
                )
        if not text.endswith("\n") and 1 < len(rows[-1]) < width:
            raise InputError(
                f"{self.path} is truncated: its last row ({rows[-1][0][:40]!r}) stops after "
                f"{len(rows[-1])} of {width} fields. Copy or export it again."
            )
        return _to_columns(rows, width)


def _encoding(path: Path) -> str:
    with reading(path), xopen(path, "rb", threads=0) as file:
        sample = file.read(_ENCODING_BYTES)
    if len(sample) == _ENCODING_BYTES:  # End on a whole character, in UTF-8 and UTF-16 alike.
        sample = sample[: (sample.rfind(b"\n") + 1) // 2 * 2 or None]
    if not sample.strip():
        raise InputError(f"{path} is empty.")
    readings = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=1.0)
    decoded = min(readings, key=lambda text: _ENCODINGS.index(text.encoding), default=None)
    if decoded is None or "\0" in str(decoded):
        raise InputError(f"{path} is not a text table. Save it as CSV (UTF-8) or as .xlsx.")
    return decoded.encoding.replace("utf_8", "utf_8_sig")


def read_lines(path: Path) -> list[str]:
    with reading(path), xopen(path, "rt", encoding=_encoding(path), threads=0) as file:
        text = file.read(_ALWAYS_UNPACKED)
    if len(text) == _ALWAYS_UNPACKED:
        raise InputError(f"{path} holds over {_ALWAYS_UNPACKED:,} characters, which is too long for a list.")
    return text.splitlines()


def _skip_notes(row: pa.csv.InvalidRow) -> str:
    return "skip" if row.actual_columns == 1 or row.text.startswith(COMMENT) else "error"


def _head_lines(file: IO[str], path: Path) -> list[str]:
    lines: list[str] = []
    rows = size = 0
    while rows < HEAD_ROWS and (size < _HEAD_BYTES or rows < 20) and (line := _line(file, path)):
        if len(lines) == _MOST_PREAMBLE:
            raise InputError(f"{path} holds no table in its first {_MOST_PREAMBLE:,} lines.")
        refuse_expansion(path, size)
        lines.append(line)
        rows += bool(line.strip()) and not line.startswith(COMMENT)
        size += len(line)
    return lines


def _single_spaces(text: str) -> str:
    padded = text.startswith(" ") or text.endswith(" ") or any(run in text for run in ("  ", " \n", "\n "))
    return re.sub(r"(?m)^ +| +$| (?= )", "", text) if padded else text


def _split(lines: Iterable[str], separator: str) -> Iterator[Row]:
    lines = map(_single_spaces, lines) if separator == " " else lines
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _separator(lines: list[str]) -> str:
    """Of the marks that split the lower lines evenly, the one that fits most lines, the header included."""
    lines = [line for line in lines if line.strip() and not line.startswith(COMMENT)] or lines
    lines = [_QUOTED.sub("q", line[:20_000]) for line in lines]
    body = lines[len(lines) // 2 :]
    # In "Cell 1,5" the comma could be a decimal one, unless the header has as many.
    decimal_commas = any("," in line for line in body) and all(
        len(line.split()) > 1 and all(_COMMA_NUMBER.fullmatch(word) for word in line.split() if "," in word)
        for line in lines
        if line in body or line.count(",") == lines[-1].count(",") > 0
    )
    candidates = "\t;|" if decimal_commas else "\t;|,"
    split = {mark: [line.count(mark) for line in body if mark in line] for mark in candidates}
    found = [mark for mark in candidates if len(split[mark]) > len(body) / 2]

    def fit(mark: str) -> tuple[bool, int]:
        usual, times = Counter(split[mark]).most_common(1)[0]
        even = times >= 0.9 * len(split[mark])
        return even, sum(max(usual - 1, 1) <= line.count(mark) <= usual for line in lines) if even else sum(split[mark])

    return max(found, key=fit, default=" ")
