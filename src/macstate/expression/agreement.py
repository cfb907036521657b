"""Our calls against the published methods' own."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from macstate.expression.state.calls import NO_CALLS
from macstate.expression.state.model import REST, family
from macstate.stats import basic

_CALLS = {"macidr_state": "macIDR", "macspectrum_region": "MacSpectrum", "smart_quadrant": "SMaRT"}
# What each method's own categories mean in our coarse classes.
_MEANING = {
    "reactive": "M1-like",
    "tolerant": "M2-like",
    "transitional M1-like": "M1-like",
    "pre-activation": REST,
}


def cross_counts(rows: pd.Categorical, columns: pd.Categorical) -> pd.DataFrame:
    """Counts of rows' levels by columns' levels, without the rows that have none."""
    counts = basic.cross_counts(rows.codes, columns.codes, (len(rows.categories), len(columns.categories)))
    table = pd.DataFrame(counts, rows.categories, columns.categories)
    return table[table.any(axis=1)]


def compare(scores: pd.DataFrame, columns: Collection[str]) -> dict[str, pd.DataFrame]:
    """For each published method whose calls are among `columns`: counts of our calls (rows) by its own."""
    tables = {
        name: cross_counts(scores["state"].array, scores[column].array).drop(list(NO_CALLS), errors="ignore")
        for column, name in _CALLS.items()
        if column in columns
    }
    return {name: table for name, table in tables.items() if len(table)}


def summary(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    rows = {}
    for name, table in tables.items():
        meanings = [family(_MEANING.get(column, column)) for column in table]
        same = np.equal.outer(table.index.map(family).to_numpy(), meanings)
        # A class that the method does not have says nothing about agreement.
        comparable = table[same.any(axis=1)]
        differing = comparable.where(~same[same.any(axis=1)], 0)
        if total := comparable.to_numpy().sum():
            ours, other = np.unravel_index(differing.to_numpy().argmax(), differing.shape)
            most = differing.iat[ours, other]
            rows[name] = {
                "same coarse class": f"{total - differing.to_numpy().sum():,} of {total:,}",
                "commonest difference": f"our {differing.index[ours]} is its {differing.columns[other]} ({most:,})"
                if most
                else "none",
            }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("method")
