"""Plain delimited text straight to numbers. Making a string of each value first takes several times as long."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from macstate.core.compiled import kernel
from macstate.core.tables import clean

_SKIPPED = -1
_NEWLINE, _QUOTE, _PLUS, _MINUS, _POINT, _ZERO, _NINE, _A, _N, _E, _LOWER = *b'\n"+-.09ANe', 32
_MOST_POWER = 300
_POWERS = 10.0 ** np.arange(-_MOST_POWER, _MOST_POWER + 1)


@dataclass
class Scanned:
    """Some rows of a table, with only the columns that were asked for."""

    values: np.ndarray
    labels: dict[int, pa.Array]

    def __len__(self) -> int:
        return len(self.values)

    def text(self, column: int) -> list[str]:
        return clean(self.labels[column])

    def numbers(self, columns: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        return self.values, np.zeros(self.values.shape, bool)


def scan(piece: bytes, separator: str, width: int, numbers: Sequence[int], labels: Sequence[int]) -> Scanned | None:
    """None if the piece holds anything unusual, which the general reader then makes sense of or reports."""
    if not piece.endswith(b"\n"):
        piece += b"\n"
    places = np.full(width, _SKIPPED, np.int32)
    places[list(numbers)] = np.arange(len(numbers))
    places[list(labels)] = _SKIPPED - 1 - np.arange(len(labels))
    most = min(piece.count(b"\n"), len(piece) // width + 1)
    values, bounds = np.empty((most, len(numbers)), np.float32), np.empty((len(labels), most, 2), np.int32)
    if (rows := _scan(np.frombuffer(piece, np.uint8), ord(separator), places, _POWERS, values, bounds)) <= 0:
        return None

    def cells(edges: np.ndarray) -> pa.Array:
        """The text between each start and stop is every second string of an array that covers the piece."""
        covering = pa.StringArray.from_buffers(2 * rows - 1, pa.py_buffer(edges[:rows]), pa.py_buffer(piece))
        return covering.take(np.arange(0, 2 * rows, 2))

    return Scanned(values[:rows], dict(zip(labels, map(cells, bounds), strict=True)))


@kernel
def _scan(
    data: np.ndarray, separator: int, places: np.ndarray, powers: np.ndarray, values: np.ndarray, bounds: np.ndarray
) -> int:
    """Fill in the values and the labels' bounds, and count the rows; -1 for anything unusual. `data` ends a line."""
    one, at, row = np.uint64(1), np.uint64(0), 0
    while at < len(data):
        if row == len(values):
            return -1
        for column in range(len(places)):
            place, end = places[column], separator if column + 1 < len(places) else _NEWLINE
            if place < 0:
                quoted = data[at] == _QUOTE
                at += np.uint64(quoted)
                start = at
                while data[at] != (_QUOTE if quoted else separator) and data[at] != _NEWLINE:
                    at += one
                if place < _SKIPPED:
                    bounds[_SKIPPED - 1 - place, row, 0], bounds[_SKIPPED - 1 - place, row, 1] = start, at
                if quoted and data[at] == _NEWLINE:
                    return -1
                at += np.uint64(quoted)
                if column == 0 and end == separator and data[at] == _NEWLINE:
                    row -= 1  # A blank line, or a note.
                    at += one
                    break
            elif _ZERO <= data[at] <= _NINE and data[at + one] == end:
                values[row, np.uint32(place)] = data[at] - _ZERO
                at += one
            else:
                values[row, np.uint32(place)], at = _number(data, at, powers)
            if data[at] != end:
                return -1
            at += one
        row += 1
    return row


@kernel(inline="always")
def _number(data: np.ndarray, start: np.uint64, powers: np.ndarray) -> tuple[float, np.uint64]:
    """A number, or NaN for NA or a blank, and where it ends. Anything else ends where it starts."""
    one = np.uint64(1)
    if data[start] == _N and data[start + one] == _A:
        return np.nan, start + one + one
    at = start + np.uint64(data[start] == _MINUS)
    digits, count, power, fraction = 0.0, 0, 0, False
    while True:
        if _ZERO <= data[at] <= _NINE:
            digits = 10 * digits + (data[at] - _ZERO)
            count, power = count + 1, power - fraction
        elif data[at] == _POINT and not fraction:
            fraction = True
        else:
            break
        at += one
    if data[at] | _LOWER == _E:
        sign = -1 if data[at + one] == _MINUS else 1
        at += one + np.uint64(data[at + one] == _MINUS or data[at + one] == _PLUS)
        exponent = 0
        count *= _ZERO <= data[at] <= _NINE
        while _ZERO <= data[at] <= _NINE and exponent <= _MOST_POWER:
            exponent, at = 10 * exponent + (data[at] - _ZERO), at + one
        power += sign * exponent
    if not 0 < count <= _MOST_POWER or abs(power) > _MOST_POWER:
        return np.nan, start
    return (-digits if data[start] == _MINUS else digits) * powers[power + _MOST_POWER], at
