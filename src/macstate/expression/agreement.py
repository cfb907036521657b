"""Our calls against the published methods' own."""

import numpy as np
import pandas as pd

from macstate.expression.state.calls import NO_CALLS
from macstate.expression.state.model import REST, family
from macstate.stats import basic
from macstate.stats.stepminer import step_threshold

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


def smart_quadrants(scores: pd.DataFrame) -> pd.Categorical:
    """Reactive if both scores are at or below their StepMiner thresholds, and tolerant if both are above."""
    values = scores[["smart_c13", "smart_c14_3"]].to_numpy()
    scored = np.isfinite(values).all(axis=1)
    above = (values > [step_threshold(column) for column in values[scored].T]).sum(axis=1)
    return pd.Categorical.from_codes(np.where(scored, above, -1), ["reactive", "neither", "tolerant"])


def compare(scores: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """For each published method: counts of our calls (rows) by its own (columns)."""
    theirs = {
        name: scores[column].array
        for name, column in (("macIDR", "macidr_state"), ("MacSpectrum", "macspectrum_region"))
        if column in scores
    }
    if "smart_c13" in scores and scores["smart_c13"].count():
        theirs["SMaRT"] = smart_quadrants(scores)
    tables = {
        name: cross_counts(scores["state"].array, calls).drop(list(NO_CALLS), errors="ignore")
        for name, calls in theirs.items()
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
