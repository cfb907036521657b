"""The experiment's design: a sample sheet matched to the data's rows, and the roles of its columns."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from macstate.core.errors import InputError, choose, listing, nearest
from macstate.core.numbers import Notation
from macstate.core.result import Check
from macstate.core.tables import read_frame

Sheet: TypeAlias = str | os.PathLike[str] | pd.DataFrame
Conditions = str | Sequence[str] | Mapping[str, Any]
_ROLES = ("group", "within", "replicate", "pair")
_VALUES = ("control", "reference")
_MOST_LEVELS = 50
_MOST_UNLISTED = 200  # Names for each row of a sheet, past which they are not worth trying as its key.
BATCH = re.compile(r"(?i)(\b|_)(batch|run|lane|plate|flow.?cell|chip|date|experiment)(\b|_|id)")


@dataclass(frozen=True)
class Design:
    """Users' columns, a row for each sample or cell, and which column plays which role.

    The columns stay apart from our result tables, so no name can collide with ours.
    """

    columns: pd.DataFrame
    group: str | None = None
    control: str | None = None
    reference: str | None = None
    within: str | None = None
    replicate: str | None = None
    pair: str | None = None
    checks: list[Check] = field(default_factory=list)

    @classmethod
    def build(cls, own: pd.DataFrame, samples: Sheet | None = None, **roles: str | None) -> "Design":
        """Join a sheet to the data's `own` columns, by its index or by any of those columns."""
        design = cls(own) if samples is None else _join(own, samples)
        named = {role: design.column(name) for role in _ROLES if (name := roles.get(role)) is not None}
        values = {role: str(value) for role in _VALUES if (value := roles.get(role)) is not None}
        if values and "group" not in named:
            named["group"] = design._column_holding(next(iter(values.values())))
        named |= {role: design.level(named["group"], value) for role, value in values.items()}
        return replace(design, **named)  # type: ignore[arg-type]

    def column(self, name: str) -> str:
        if self.columns.columns.empty:
            raise InputError(f"There is no column {name!r}: the input has none. Give a sheet with --samples.")
        return choose(name, self.columns.columns, "column")

    def labels(self, name: str) -> pd.Categorical:
        """A column as levels in order of appearance. Letter case and outer spaces make no new level."""
        codes, found = pd.factorize(self.columns[self.column(name)])
        texts = [_text(value) for value in found]
        spelling = {text.casefold(): text for text in reversed(texts)}
        levels = pd.Index([text for text in dict.fromkeys(spelling[t.casefold()] for t in texts) if text])
        recode = levels.get_indexer([*(spelling[text.casefold()] for text in texts), ""])
        return pd.Categorical.from_codes(recode[codes], levels)

    def numbers(self, name: str) -> np.ndarray:
        """A column as numbers, with NaN for gaps. Text in it is an error."""
        values, text = self._numbers(self.column(name))
        if text.any():
            raise InputError(
                f"Column {name!r} must hold numbers, and has {listing(self.labels(name)[text].unique(), 3)}."
            )
        return values

    def is_numeric(self, name: str) -> bool:
        return not self._numbers(self.column(name))[1].any()

    def _numbers(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        if self.columns[name].dtype.kind in "iufb":
            return self.columns[name].to_numpy(float, na_value=np.nan), np.zeros(len(self.columns), bool)
        labels = self.labels(name)
        cells = pa.array([*labels.categories, ""], pa.string())
        values, text = Notation.of(cells, groupers="").read(cells)
        return values[labels.codes], text[labels.codes]

    def covariates(self, names: Sequence[str]) -> pd.DataFrame:
        """Numeric columns as they are, and others, batches included, as an indicator for each level but the first."""
        terms = {}
        for name in map(self.column, names):
            values, text = self._numbers(name)
            if text.any() and np.isfinite(values).sum() > 2 * text.sum():
                self.numbers(name)  # Mostly numbers: the text is a slip, and is reported.
            if text.any() or BATCH.search(name):
                labels = self.labels(name)
                if len(labels.categories) > _MOST_LEVELS:
                    raise InputError(f"Column {name!r} has {len(labels.categories):,} levels: too many to adjust for.")
                for at, level in enumerate(labels.categories[1:], 1):
                    terms[f"{name}={level}"] = np.where(labels.codes < 0, np.nan, labels.codes == at)
            else:
                terms[name] = values
        return pd.DataFrame(terms, pd.RangeIndex(len(self.columns)))

    def level(self, column: str, value: str) -> str:
        return choose(value, self.labels(column).categories, f"{column!r} value")

    def strata(self) -> pd.Categorical:
        """The levels inside which controls apply: those of `within`, or one for all."""
        return self.labels(self.within) if self.within else one_level(len(self.columns))

    def cells(self) -> pd.Categorical:
        """Each row's stratum and group together, named as by `cell_name`."""
        outer = self.strata()
        inner = self.labels(self.group) if self.group else one_level(len(outer), "all")
        codes = outer.codes.astype(int) * len(inner.categories) + inner.codes
        names = [self.cell_name(stratum, group) for stratum in outer.categories for group in inner.categories]
        codes[(inner.codes < 0) | (outer.codes < 0)] = -1
        return pd.Categorical.from_codes(codes, names).remove_unused_categories()

    @staticmethod
    def cell_name(stratum: str, group: str) -> str:
        return f"{stratum}: {group}" if stratum else group

    def controls(self) -> np.ndarray:
        if self.group is None or self.control is None:
            return np.zeros(len(self.columns), bool)
        return np.asarray(self.labels(self.group) == self.control)

    def select(self, conditions: Conditions | None) -> np.ndarray:
        """The rows that meet every condition: text such as `column=value,value`, or values by column."""
        keep = np.ones(len(self.columns), bool)
        if isinstance(conditions, Mapping):
            wanted = [(name, np.atleast_1d(values).tolist()) for name, values in conditions.items()]
        else:
            wanted = [self._parse(text) for text in ([conditions] if isinstance(conditions, str) else conditions or ())]
        for name, values in wanted:
            keep &= self.labels(name).isin([self.level(name, _text(value)) for value in values])
        if not keep.any():
            raise InputError(f"No sample meets every condition of the subset {conditions}.")
        return keep

    def _parse(self, condition: str) -> tuple[str, list[str]]:
        name, equals, values = condition.partition("=")
        if not equals:
            raise InputError(f"--subset takes COLUMN=VALUES, such as cluster=3,7; not {condition!r}.")
        return name, [values] if values in self.labels(name).categories else values.split(",")

    def take(self, keep: np.ndarray) -> "Design":
        return self if keep.all() else replace(self, columns=self.columns[keep])

    def roles(self) -> dict[str, str]:
        return {role: value for role in (*_ROLES, *_VALUES) if (value := getattr(self, role)) is not None}

    def _column_holding(self, value: str) -> str:
        holders = [
            name for name in self.columns if value.strip().casefold() in map(str.casefold, self.labels(name).categories)
        ]
        if len(holders) != 1:
            raise InputError(
                f"Say which column holds {value!r}, with --group (and a sheet, with --samples). "
                f"Columns that hold it: {listing(holders)}."
            )
        return holders[0]


def one_level(rows: int, name: str = "") -> pd.Categorical:
    """Labels that put every row in the same group."""
    return pd.Categorical.from_codes(np.zeros(rows, np.int8), [name])


def names_in(names: str | Iterable[str], known: Container[str] = ()) -> list[str]:
    """Names given as a list, or as text with commas between them."""
    parts = ([name] if name in known else name.split(",") for name in ([names] if isinstance(names, str) else names))
    return list(dict.fromkeys(name.strip() for part in parts for name in part if name.strip()))


def _text(value: object) -> str:
    if not isinstance(value, str) and pd.isna(value):
        return ""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value).strip()


def _loose(name: str) -> str:
    """A name without what typing and R change: case, punctuation, and an X before a digit."""
    name = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[^\w+]+|_+", "_", re.sub(r"^x(?=\d)", "", name)).strip("_")


def _match(names: list[str], keys: list[str]) -> np.ndarray:
    """For each name the row of `keys` that spells it, or -1. Loose spellings count only if unambiguous."""
    exact = {key: row for row, key in enumerate(keys) if key}
    rows = np.array([exact.get(name, -1) for name in names])
    unused = sorted(set(exact.values()).difference(rows.tolist()))
    if unused and (left := np.flatnonzero(rows < 0)).size:
        spare = pd.Series(unused, [_loose(keys[row]) for row in unused])
        wanted = pd.Series([_loose(names[at]) for at in left])
        found = wanted.map(spare[~spare.index.duplicated(keep=False)]).where(~wanted.duplicated(keep=False))
        rows[left] = found.fillna(-1).to_numpy(int)
    return rows


def _join(own: pd.DataFrame, samples: Sheet) -> Design:
    if isinstance(samples, pd.DataFrame):
        source, sheet = "The sample sheet", samples.rename(columns=str)
        if not isinstance(sheet.index, pd.RangeIndex):
            sheet = sheet.reset_index(drop=sheet.index.name in sheet.columns)
    else:
        source, sheet = str(samples), read_frame(Path(samples))
    sheet = sheet.drop_duplicates().reset_index(drop=True)
    texts = {name: list(map(_text, sheet[name])) for name in sheet}
    # Of keys that match equally, the one with fewest repeats is the sheet's own.
    texts = dict(sorted(texts.items(), key=lambda item: -len(set(item[1]))))

    # The key is the pair of columns that describes most of the data's rows; one without repeats counts double.
    best = (0.0, "", np.zeros(0, int), [""], np.zeros(0, int))
    for values in (own.index, *(own[name] for name in own if own[name].dtype.kind != "f")):
        codes, found = pd.factorize(values, use_na_sentinel=False)
        if len(found) > max(_MOST_UNLISTED * len(sheet), 5000):
            continue
        names = [_text(value) for value in found]
        for key, keys in texts.items():
            rows = _match(names, keys)
            counts = Counter(keys)
            repeats = any(counts[keys[row]] > 1 for row in rows[rows >= 0])
            if (merit := (rows >= 0)[codes].mean() / (1 + repeats)) > best[0]:
                best = (merit, key, rows, names, codes)
        if best[0] == 1:
            break
    matched, key, rows, names, codes = best
    if not matched:
        raise InputError(
            f"{source}: no column names the samples. The data has {listing(own.index, 3)}; "
            f"the sheet's first column has {listing(sheet.iloc[:, 0], 3)}."
        )
    keys = pd.Series(texts[key])
    if not (repeated := keys[keys.duplicated() & keys.isin(keys[rows[rows >= 0]])]).empty:
        raise InputError(
            f"{source}: column {key!r} names {listing(repeated.unique())} more than once, with different "
            "values. Give each one row; repeated sample names are numbered a, a.1, a.2."
        )
    checks = []
    if missing := [name for name, row in zip(names, rows, strict=True) if row < 0]:
        spare = [name for name in keys.drop(rows[rows >= 0]) if name][:5000]
        hints = [
            f"{name!r} (the sheet has {listing(close)})" if (close := nearest(name, spare)) else repr(name)
            for name in missing[:6]
        ]
        message = f"{source} has no row for {len(missing):,} of {len(names):,} names: {', '.join(hints)}."
        checks.append(Check("Sample sheet", "warn", f"{message} They are in no group."))
    joined = sheet.reindex(rows[codes]).set_axis(own.index)
    return Design(pd.concat([own.drop(columns=sheet.columns, errors="ignore"), joined], axis=1), checks=checks)
