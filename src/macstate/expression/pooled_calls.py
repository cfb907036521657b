"""`--pool`: one call for each cluster or sample, from its macrophages added up."""

import numpy as np
import pandas as pd

from macstate.core.design import Design
from macstate.core.errors import InputError, listing
from macstate.core.result import Check
from macstate.expression.runner import Run
from macstate.expression.state.calls import NOT_MACROPHAGE
from macstate.expression.state.model import REST
from macstate.stats.basic import cross_counts

MOST_POOLS = 2500
_LEAST_IN_CLUSTER, _LEAST_IN_SAMPLE, _LEAST_CELLS = 0.1, 0.01, 10
_LEAST_AGREEING = 2 / 3


def pool_labels(design: Design, column: str) -> pd.Categorical:
    pools = design.labels(column)
    if not 0 < len(pools.categories) <= MOST_POOLS:
        raise InputError(f"Column {column!r} makes {len(pools.categories):,} pools; --pool takes 1 to {MOST_POOLS:,}.")
    return pools


def _only_strays(deep: np.ndarray, macrophages: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Which pools are another cell type. `macrophages` counts the `deep` ones, and the cells too shallow to judge.

    If no pool is mostly macrophages, the pools are whole samples and not clusters, and a small share is real.
    """
    least = _LEAST_IN_CLUSTER * (deep + others)
    if not (deep > others).any():
        least = np.minimum(least, np.maximum(_LEAST_IN_SAMPLE * (deep + others), _LEAST_CELLS))
    return (deep < least) & (others > _LEAST_IN_CLUSTER * macrophages)


def pooled_calls(run: Run, pools: pd.Categorical, cells: bool) -> pd.DataFrame:
    """A pool's call is that of its macrophages, unless they are strays."""
    assert run.state and run.pools
    state, macrophages, others = run.state, run.pools.sizes[::2], run.pools.sizes[1::2]
    deep = np.bincount(pools.codes[run.cohort & (pools.codes >= 0)], minlength=len(others))
    foreign = _only_strays(deep, macrophages, others)
    frames = []
    for block in run.pools.blocks():
        calls = pd.DataFrame(state.spell(state.call(block, sorted_cells=cells).columns), block.rows)
        frames.append(calls[block.rows % 2 == foreign[block.rows // 2]])
    table = pd.concat(frames).sort_index()
    numbers = table.index.to_numpy() // 2
    table.loc[foreign[numbers], "state"] = NOT_MACROPHAGE
    table.loc[foreign[numbers], table.filter(regex="^(polarity|baseline|p_|activity_|margin_)").columns] = np.nan
    table.insert(1, "share_agreeing", _agreeing(run, pools, table["state"].set_axis(numbers)))
    table.insert(0, "cells_pooled", np.where(foreign, others, macrophages)[numbers])
    table.insert(0, "cells", (macrophages + others)[numbers])
    return table.set_axis(pd.Index(pools.categories[numbers], name="pool"))


def _agreeing(run: Run, pools: pd.Categorical, calls: pd.Series) -> np.ndarray:
    """Of each pool's members that got a state by themselves, the share in the pool's coarse class."""
    assert run.state
    model = run.state.model
    classes = dict(zip(model.labels, [REST, *model.families], strict=True))
    counts = cross_counts(pools.codes, run.state_columns["state"], (len(pools.categories), len(run.state.names)))
    counts = counts[calls.index, : len(classes)]
    theirs = np.array([classes.get(call, "") for call in calls])
    same = (counts * (theirs[:, None] == np.array(list(classes.values())))).sum(axis=1)
    called = np.where((theirs != "") & counts.any(axis=1), counts.sum(axis=1), np.nan)
    return (same / called).round(3)


def pool_checks(table: pd.DataFrame) -> list[Check]:
    """Induced genes rise so far that a minority of stimulated cells decides a sum."""
    divided = table.index[(table["share_agreeing"] < _LEAST_AGREEING) & (table["cells_pooled"] >= _LEAST_CELLS)]
    message = (
        f"The cells of the pools {listing(divided)} are in different states, and a few stimulated cells can decide a "
        "pool's call. Read the shares of the cells' own calls, or pool by a column that keeps the conditions apart."
    )
    return [Check("Pools", "warn", message)] if len(divided) else []
