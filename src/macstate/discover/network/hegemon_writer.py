"""Writing any input as a Hegemon set."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from macstate.core.design import Design
from macstate.core.output import Writer
from macstate.discover.network.hegemon import LETTERS
from macstate.discover.network.levels import Levels
from macstate.stats.stepminer import MARGIN, step_statistics

PREFIX = "network"
_VALUES_AT_ONCE = 500_000


def writers(levels: Levels, thresholds: np.ndarray | None, calls: np.ndarray) -> dict[str, Writer]:
    """The set's files by name. Without thresholds, as for an input of calls, there are no values to write."""
    ids, names = _fields(levels.ids), _fields(levels.symbols)
    samples = _fields(levels.design.columns.index)
    tables: dict[str, Any] = {
        "ih": lambda: [("ArrayID", "ArrayHeader", "ClinicalHeader"), *((name,) * 3 for name in samples)],
        "survival": partial(_clinical, levels.design, samples),
    }
    tables["bv"] = lambda: _headed(("ArrayID", "Name", "BitVector"), zip(ids, names, map(_vector, calls), strict=True))
    if thresholds is not None:

        def expression() -> Iterator[Sequence[str]]:
            return _headed(("ProbeID", "Name", *samples), zip(ids, names, _formatted(levels.values), strict=True))

        tables |= {"expr": expression, "idx": lambda: _index(expression())}
        tables["thr"] = partial(_steps, ids, levels.values, thresholds)
    return {f"{PREFIX}-{kind}.txt": partial(_write, rows) for kind, rows in tables.items()}


def _write(rows: Any, path: Path) -> None:
    with path.open("wb") as file:
        file.writelines(map(_line, rows()))


def _line(row: Sequence[str]) -> bytes:
    return ("\t".join(row) + "\n").encode()


def _headed(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[Sequence[str]]:
    yield header
    yield from rows


def _fields(texts: Iterable[object]) -> list[str]:
    """The format has no quoting. As in our CSV, an apostrophe keeps a spreadsheet from running a name."""
    return [re.sub(r"^(?='*[=+\-@])", "'", re.sub(r'[^\S ]|^"', " ", str(text))) for text in texts]


def _vector(calls: np.ndarray) -> str:
    return calls.tobytes().translate(LETTERS.ljust(256)).decode()


def _formatted(values: np.ndarray) -> Iterator[str]:
    """Each row, with the fewest digits that read back as the same numbers."""
    step = _VALUES_AT_ONCE // values.shape[1] + 1
    for start in range(0, len(values), step):
        part = values[start : start + step]
        cells = pa.array(part.ravel(), from_pandas=True).cast(pa.string()).fill_null("")
        rows = pa.ListArray.from_arrays(np.arange(len(part) + 1, dtype=np.int32) * part.shape[1], cells)
        yield from pc.binary_join(rows, "\t").to_pylist()


def _index(expression: Iterable[Sequence[str]]) -> Iterator[Sequence[str]]:
    offset = 0
    for row in expression:
        yield row[0], str(offset), row[1], ""
        offset += len(_line(row))


def _steps(ids: list[str], values: np.ndarray, thresholds: np.ndarray) -> Iterator[Sequence[str]]:
    step = _VALUES_AT_ONCE // values.shape[1] + 1
    for start in range(0, len(values), step):
        own = thresholds[start : start + step]
        numbers = np.c_[own, step_statistics(values[start : start + step], own), own - MARGIN, own + MARGIN]
        yield from zip(ids[start : start + step], _formatted(numbers), strict=True)


def _clinical(design: Design, samples: list[str]) -> Iterator[Sequence[str]]:
    columns = {"ArrayID": samples, "time": [""] * len(samples), "status": [""] * len(samples)}
    for name, heading in zip(design.columns, _fields(design.columns), strict=True):
        if design.is_numeric(name):
            heading = heading if heading in ("time", "status") else f"n {heading}"
            columns[heading] = list(_formatted(design.numbers(name)[:, None]))
        else:
            columns[f"c {heading}"] = _fields(pd.Series(design.labels(name), dtype=object).fillna(""))
    return _headed(list(columns), zip(*columns.values(), strict=True))
