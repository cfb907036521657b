"""The report's section on a comparison of groups, for any kind of score."""

import numpy as np
import pandas as pd

from macstate.core.design import Design
from macstate.core.result import Section
from macstate.report import figures

_MOST_SCORES, _MOST_GROUPS = 30, 40


def titles(table: pd.DataFrame) -> pd.Series:
    """A name for the comparison in each row of `groups.csv`."""
    return (
        table["group"] + " vs " + table["reference"] + np.where(table["within"] == "", "", " (" + table["within"] + ")")
    )


def section(
    table: pd.DataFrame, keys: pd.DataFrame, values: pd.DataFrame, of_row: np.ndarray, scores: pd.DataFrame
) -> Section:
    """`keys` and `values` have a row for each replicate, and `of_row` gives that of each row of `scores`."""
    names = pd.Index(map(Design.cell_name, keys["within"].astype(str), keys["group"].astype(str)))
    group, levels = pd.factorize(names)
    of_group = np.r_[group, -1][of_row]
    members = [np.flatnonzero(of_group == at) for at in range(min(len(levels), _MOST_GROUPS))]
    members = [rows[:: len(rows) // figures.MOST_POINTS + 1] for rows in members]
    shown = list(values.columns[:_MOST_SCORES])
    views = {
        name: {
            level: (
                scores[name].to_numpy()[rows] if name in scores else np.zeros(0),
                values[name].to_numpy()[group == at],
            )
            for at, (level, rows) in enumerate(zip(levels, members, strict=False))
        }
        for name in shown
    }
    items: list = [figures.distributions("groups", views)]
    table = table.assign(comparison=titles(table).to_numpy())
    drawn = table[table.index.isin([name for name in shown if name in scores]) & table["auc"].notna()]
    if len(drawn := drawn[drawn["comparison"].isin(drawn["comparison"].unique()[:_MOST_GROUPS])]):
        areas, p = (
            drawn.pivot_table(name, "comparison", "score", sort=False, dropna=False) for name in ("auc", "p_adjusted")
        )
        items.append(figures.bubbles("comparisons", areas, p.reindex_like(areas) < 0.05))
    items.append(table.sort_values("p", kind="stable")[["comparison", "effect", "low", "high", "auc", "p_adjusted"]])
    text = (
        "Each point is a replicate, and violins show the spread of cells or samples. Circles give the AUC: red "
        "where the group is higher, blue where lower, ringed where the adjusted p is under 0.05. All tests are in "
        "groups.csv."
    )
    return Section("Groups", text, items)
