"""The replicate test: whether two experiments' cells have the same distribution of each QC metric."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd

from macstate.core.chunks import map_chunks
from macstate.core.errors import InputError
from macstate.nfkb.library import METRICS
from macstate.stats.divergence import js_null

Experiments = dict[str, dict[str, np.ndarray]]
"""The rows of each replicate of each condition."""
LIMIT = 0.3
LEAST_CELLS = 20
MOST_PAIRS = 5000
COLUMNS = ["condition", "first", "second", "verdict", "largest", "metric", "null_mean", "null_95", "p"]
COLUMNS += [*METRICS, "n_first", "n_second"]


def compare_replicates(conditions: Mapping[str, Mapping[str, np.ndarray]], rounds: int, seed: int) -> pd.DataFrame:
    """A row for each pair of a condition's experiments, which are given as cells x metrics."""
    if (count := sum(len(own) * (len(own) - 1) // 2 for own in conditions.values())) > MOST_PAIRS:
        raise InputError(
            f"There are {count:,} pairs of replicates, and at most {MOST_PAIRS:,} are tested. "
            "Name the conditions with --group and --within, and the experiments with --replicate."
        )
    pairs = [(condition, *pair) for condition, own in conditions.items() for pair in combinations(own, 2)]

    def work(pair: tuple[str, ...]) -> dict[str, object]:
        first, second = (conditions[pair[0]][name] for name in pair[1:])
        sizes = {"n_first": len(first), "n_second": len(second)}
        return dict(zip(COLUMNS, pair, strict=False)) | _test(first, second, rounds, seed) | sizes

    return pd.DataFrame(list(map_chunks(work, pairs)), columns=COLUMNS)


def _test(first: np.ndarray, second: np.ndarray, rounds: int, seed: int) -> dict[str, object]:
    if min(len(first), len(second)) < LEAST_CELLS:
        return {"verdict": "too few cells"}
    distances, shuffled = js_null(first, second, rounds, seed)
    if np.isnan(distances).all():
        return {"verdict": "too few cells"}
    largest, null = np.nanmax(distances), np.fmax.reduce(shuffled, axis=1)
    p = (1 + (null >= largest - 1e-12).sum()) / (1 + rounds)
    # With few cells, chance alone takes the distance past the limit.
    verdict = "agree" if largest < LIMIT else "differ" if p <= 0.05 else "too few cells"
    return {
        "verdict": verdict,
        "largest": largest,
        "metric": list(METRICS)[np.nanargmax(distances)],
        "null_mean": null.mean(),
        "null_95": np.quantile(null, 0.95),
        "p": p,
        **dict(zip(METRICS, distances, strict=True)),
    }
