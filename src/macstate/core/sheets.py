"""A sample sheet matched to the data's rows: which of its columns names them, and by what spelling."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations, product
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from macstate.core.errors import InputError, listing, nearest
from macstate.core.grid import Row, open_grids
from macstate.core.result import Check
from macstate.core.tables import distinct, text_frame

Sheet: TypeAlias = str | os.PathLike[str] | pd.DataFrame
_Match = Callable[[list[str], list[str]], np.ndarray]
_MOST_NAMES = 5000
_MOST_UNLISTED = 200  # Names for each row of a sheet, past which they are not worth trying as its key.
_MOST_WORDS = 30
_GEO_FIELDS = ("geo_accession", "title", "source_name", "description")


def as_text(value: object) -> str:
    if not isinstance(value, str) and pd.isna(value):
        return ""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value).strip()


def geo_samples(rows: list[Row]) -> pd.DataFrame:
    """What the lines above a GEO series matrix say of each of its samples. Empty for any other rows."""
    traits: dict[str, dict[int, str]] = {}
    for row in rows:
        if row and row[0].startswith("!Sample_"):
            field = row[0].removeprefix("!Sample_").removesuffix("_ch1")
            if field in _GEO_FIELDS:  # A description may take several lines.
                traits[distinct([*traits, field])[-1]] = dict(enumerate(row[1:]))
            elif field == "characteristics":
                # Samples may list their traits in different orders, so each cell is filed under its own key.
                for at, (key, colon, value) in enumerate(cell.partition(": ") for cell in row[1:]):
                    if colon:
                        traits.setdefault(key, {})[at] = value
    return pd.DataFrame(traits).sort_index().fillna("")


@dataclass(frozen=True)
class _Key:
    """A column of a sheet, matched to one of the data's."""

    sheet: pd.DataFrame
    column: str
    keys: list[str]
    names: list[str]
    """The distinct values of the data's column."""
    codes: np.ndarray
    """For each row of the data, its name."""
    rows: np.ndarray
    """For each name, its row of the sheet, or -1."""

    @property
    def repeated(self) -> list[str]:
        counts = Counter(self.keys)
        return [self.keys[row] for row in self.rows[self.rows >= 0] if counts[self.keys[row]] > 1]

    @property
    def merit(self) -> float:
        """The share of the data's rows that it describes. One without repeats counts double."""
        return (self.rows >= 0)[self.codes].mean() / (1 + bool(self.repeated))


def joined(own: pd.DataFrame, samples: Sheet) -> tuple[pd.DataFrame, list[Check]]:
    """The data's `own` columns and the sheet's, joined by the index or by any of those columns."""
    source, sheets = _sheets(samples)
    key = _best_key(own, sheets, _spelled)
    turned = (_turned(sheet) for sheet in sheets if len(sheet) < _MOST_UNLISTED)
    for tables, match in ((turned, _spelled), (sheets, _contained)):
        if key is None or key.merit < 0.5:
            key = _best_key(own, list(tables), match, key)
    if key is None:
        raise InputError(
            f"{source}: no column names the samples. The data has {listing(own.index, 3)}; "
            f"the sheet's first column has {listing(sheets[0].iloc[:, 0], 3)}."
        )
    if key.repeated and "file" in own:
        key = _within_files(key, own["file"])
    if key.repeated:
        raise InputError(
            f"{source}: column {key.column!r} names {listing(key.repeated)} more than once, with different "
            "values. Give each one row; repeated sample names are numbered a, a.1, a.2."
        )
    described = key.sheet.reindex(key.rows[key.codes]).set_axis(own.index)
    columns = pd.concat([own.drop(columns=described.columns, errors="ignore"), described], axis=1)
    return columns, _unlisted(key, source) + _guessed(key, source)


def _sheets(samples: Sheet) -> tuple[str, list[pd.DataFrame]]:
    """What to call it, and each table that it holds."""
    if isinstance(samples, pd.DataFrame):
        source, sheet = "The sample sheet", samples.set_axis(distinct(map(str, samples.columns)), axis=1)
        if not isinstance(sheet.index, pd.RangeIndex):
            sheet = sheet.reset_index(drop=sheet.index.name in sheet.columns)
        frames = [sheet]
    else:
        source, path = str(samples), Path(samples)
        frames = [geo if len(geo := geo_samples(grid.head)) else text_frame(path, grid) for grid in open_grids(path)]
    if not (frames := [frame for frame in frames if frame is not None and not frame.empty]):
        raise InputError(f"{source} holds no table: it needs a header and at least one row.")
    return source, [frame.drop_duplicates().reset_index(drop=True) for frame in frames]


def _turned(sheet: pd.DataFrame) -> pd.DataFrame:
    """For samples along the top, and their traits down the side."""
    names = distinct([sheet.columns[0], *map(as_text, sheet.iloc[:, 0])])
    return sheet.iloc[:, 1:].T.reset_index().set_axis(names, axis=1)


def _best_key(own: pd.DataFrame, sheets: list[pd.DataFrame], match: _Match, best: _Key | None = None) -> _Key | None:
    columns = [(sheet, name, list(map(as_text, sheet[name]))) for sheet in sheets for name in sheet]
    columns.sort(key=lambda column: -len(set(column[2])))  # Of equal matches, the sheet's own key repeats least.
    most_names = max([_MOST_NAMES, *(_MOST_UNLISTED * len(sheet) for sheet in sheets)])
    highest = best.merit if best else 0
    for values in (own.index, *(own[name] for name in own if own[name].dtype.kind != "f")):
        codes, found = pd.factorize(values, use_na_sentinel=False)
        names = list(map(as_text, found)) if len(found) <= most_names else []
        for sheet, column, keys in columns if names else ():
            key = _Key(sheet, column, keys, names, codes, match(names, keys))
            if (merit := key.merit) == 1:
                return key
            if merit > highest:
                best, highest = key, merit
    return best


def _within_files(key: _Key, files: pd.Series) -> _Key:
    """Studies may use the same names for their samples. Then a column that spells each one's file decides."""
    codes, found = pd.factorize(files, use_na_sentinel=False)
    for column, match in product(key.sheet, (_spelled, _contained)):
        studies = list(map(as_text, key.sheet[column]))
        levels = list(dict.fromkeys(studies))
        if len(found) > 1 and ((rows := match(list(map(as_text, found)), levels)) >= 0).all():
            pairs = [f"{levels[row]}: {key.names[code]}" for row, code in zip(rows[codes], key.codes, strict=True)]
            codes, names = pd.factorize(np.array(pairs, object))
            keys = [f"{study}: {name}" for study, name in zip(studies, key.keys, strict=True)]
            return _Key(key.sheet, key.column, keys, list(names), codes, _spelled(list(names), keys))
    return key


def _loose(name: str) -> str:
    """A name without what typing and R change: case, punctuation, and an X before a digit."""
    name = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"([^\w+]|_)+", "_", re.sub(r"^x(?=\d)", "", name)).strip("_")


def _spelled(names: list[str], keys: list[str]) -> np.ndarray:
    """For each name the row of `keys` that spells it, or -1. Loose spellings count only if unambiguous."""
    exact = {key: row for row, key in enumerate(keys) if key}
    rows = np.array([exact.get(name, -1) for name in names])
    if unused := set(exact.values()).difference(rows.tolist()):
        spare = _once({row: _loose(keys[row]) for row in unused})
        for spelling, at in _once({at: _loose(names[at]) for at in np.flatnonzero(rows < 0).tolist()}).items():
            rows[at] = spare.get(spelling, -1)
    return rows


def _once(spellings: dict[int, str]) -> dict[str, int]:
    counts = Counter(spellings.values())
    return {spelling: at for at, spelling in spellings.items() if spelling and counts[spelling] == 1}


def _contained(names: list[str], keys: list[str]) -> np.ndarray:
    """As `_spelled`, where one side wraps the other in a path, an accession or a unit: bam/WT_1.bam for WT_1.

    It must pair off the whole of one side, one to one.
    """
    rows = np.full(len(names), -1)
    if len(names) + len(keys) <= 2 * _MOST_NAMES:
        pairs = list(_parts(names, keys)) or [(at, row) for row, at in _parts(keys, names)]
        one_to_one = len({at for at, _ in pairs}) == len({row for _, row in pairs}) == len(pairs)
        if one_to_one and len(pairs) in (len(names), len(keys)):
            for at, row in pairs:
                rows[at] = row
    return rows


def _parts(wholes: list[str], parts: list[str]) -> Iterator[tuple[int, int]]:
    """Each whole, with the longest of the parts that its words spell. A short number is in too many names to count."""
    known = _once({at: part for at, part in enumerate(map(_loose, parts)) if len(part) > 3 or not part.isdigit()})
    for at, whole in enumerate(wholes if known else ()):
        words = _loose(whole).split("_")[-_MOST_WORDS:]
        runs = {"_".join(words[start:stop]) for start, stop in combinations(range(len(words) + 1), 2)} & known.keys()
        longest = max(map(len, runs), default=0)
        yield from ((at, known[run]) for run in runs if len(run) == longest)


def _guessed(key: _Key, source: str) -> list[Check]:
    at = int(np.argmax(key.rows >= 0))
    name, spelling = key.names[at], key.keys[key.rows[at]]
    message = f"{source}: names were matched by their parts, as {name!r} to {spelling!r}."
    return [Check("Sample sheet", "pass", message)] if _loose(name) != _loose(spelling) else []


def _unlisted(key: _Key, source: str) -> list[Check]:
    if not (missing := [name for name, row in zip(key.names, key.rows, strict=True) if row < 0]):
        return []
    spare = list(filter(None, np.delete(np.array(key.keys, object), key.rows[key.rows >= 0])))[:_MOST_NAMES]
    hints = [
        f"{name!r} (the sheet has {listing(close)})" if (close := nearest(name, spare)) else repr(name)
        for name in missing[:6]
    ]
    message = f"{source} has no row for {len(missing):,} of {len(key.names):,} names: {', '.join(hints)}."
    return [Check("Sample sheet", "warn", f"{message} They are in no group.")]
