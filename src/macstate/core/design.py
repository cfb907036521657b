"""The experiment's design: the columns that describe the samples, and their roles."""

import re
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from macstate.core.errors import InputError, choose, listing
from macstate.core.numbers import Notation
from macstate.core.result import Check
from macstate.core.sheets import Sheet, as_text, joined

Conditions = str | Sequence[str] | Mapping[str, Any]
_ROLES = ("group", "within", "replicate", "pair")
_VALUES = ("control", "reference")
_MOST_LEVELS = 50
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
        columns, checks = (own, []) if samples is None else joined(own, samples)
        design = cls(columns, checks=checks)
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
        texts = list(map(as_text, found))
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
            keep &= self.labels(name).isin([self.level(name, as_text(value)) for value in values])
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
