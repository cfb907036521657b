"""What the report's explorer needs to draw the cluster graph and any two genes, within a bounded page."""

from base64 import b64encode
from typing import Any

import numpy as np
import pandas as pd

from macstate.core.design import Design
from macstate.discover.network.build import Network
from macstate.discover.network.implications import EQV, HIHI, INTERMEDIATE, LOLO, MISSING, Sparsity
from macstate.discover.network.levels import Levels
from macstate.discover.network.tables import cluster_weights, steps_along
from macstate.report.page import Widget
from macstate.report.plotting import PALETTE, numbers, plot
from macstate.stats.stepminer import MARGIN

MOST_CALL_BYTES, MOST_POINT_BYTES, MOST_SAMPLES = 32_000_000, 8_000_000, 2000
MOST_DRAWN = 30
_GENES_AT_ONCE = 500
_MOST_COLUMNS, _MOST_LEVELS = 30, 27


def explorer(
    levels: Levels, thresholds: np.ndarray | None, network: Network, rule: Sparsity, path: int | None, first: list[str]
) -> Widget:
    """Quadrants are counted from every sample's call, even where only some samples are drawn.

    `first` are the sample columns to offer first.
    """
    clusters, samples = network.clusters, levels.values.shape[1]
    row_bytes = -(-samples // 8)
    genes = clusters.genes[: MOST_CALL_BYTES // (2 * row_bytes)]
    rows = network.kept[genes]
    drawn = np.sort(np.random.default_rng(0).permutation(samples)[: min(MOST_POINT_BYTES // len(genes), MOST_SAMPLES)])
    middles = np.full(len(rows), INTERMEDIATE) if thresholds is None else thresholds[rows]
    parts = np.array_split(np.arange(len(rows)), len(rows) // _GENES_AT_ONCE + 1)
    points = (_points(levels.values[np.ix_(rows[part], drawn)], middles[part], levels.called) for part in parts)
    values, ranges = map(np.concatenate, zip(*points, strict=True))
    heads = [] if path is None else [int(network.steps[step][0]) for step in steps_along(network.paths[path])]
    start = heads[0] if heads else 0
    data = {
        "genes": levels.names[network.kept[clusters.genes]].tolist(),
        "starts": clusters.starts.tolist(),
        "nodes": network.nodes.tolist(),
        "relations": _encoded(network.graph.relations),
        "ring": _ring(network, heads),
        "weights": cluster_weights(network, path),
        "first": {
            "cluster": start,
            "x": int(clusters.starts[start]),
            "y": int(clusters.starts[heads[1]] if heads[1:] else (clusters.starts[start] + 1) % len(clusters.genes)),
        },
        "samples": samples,
        "bits": _encoded(network.bits.view(np.uint8)[genes, :, :row_bytes]),
        "names": list(map(str, levels.design.columns.index[drawn])),
        "values": _encoded(values),
        "ranges": numbers(ranges),
        "thresholds": numbers(middles),
        "columns": _columns(levels.design, drawn, first),
        "called": levels.called,
        "margin": MARGIN,
        "min_statistic": rule.min_statistic,
        "max_error": rule.max_error,
        "palette": PALETTE,
        "layout": plot([], 470)["layout"],
    }
    return Widget("explorer", {}, data)


def _points(values: np.ndarray, middles: np.ndarray, called: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each value as a byte from 1 to 255 across its gene's range, or 0 if it is missing; and the ranges."""
    values = np.where(values == MISSING, np.nan, values) if called else values
    low = np.fmin(np.fmin.reduce(values, axis=1), middles - 2 * MARGIN)[:, None]
    high = np.fmax(np.fmax.reduce(values, axis=1), middles + 2 * MARGIN)[:, None]
    return np.nan_to_num(np.rint(1 + 254 * (values - low) / (high - low))).astype(np.uint8), np.hstack([low, high])


def _encoded(array: np.ndarray) -> str:
    return b64encode(array.tobytes()).decode()


def _ring(network: Network, wanted: list[int]) -> list[int]:
    """The clusters to draw, in an order that puts those which rise together side by side."""
    related = network.graph.relations.any(axis=1)
    drawn = np.lexsort((~related, ~np.isin(network.nodes, wanted)))[:MOST_DRAWN]
    if len(drawn) > 2:
        relations = network.graph.relations[np.ix_(drawn, drawn)]
        signs = np.where(np.isin(relations, (EQV, LOLO, HIHI)), 1.0, -1.0 * (relations > 0))
        drawn = drawn[np.argsort(np.arctan2(*np.linalg.eigh(signs)[1].T[-2:]), kind="stable")]
    return network.nodes[drawn].tolist()


def _columns(design: Design, drawn: np.ndarray, first: list[str]) -> list[dict[str, Any]]:
    """The sample columns that can be shown as colours."""
    columns: list[dict[str, Any]] = []
    for name in list(dict.fromkeys([*map(design.column, first), *design.columns]))[: 10 * _MOST_COLUMNS]:
        labels = design.labels(name).remove_unused_categories()
        if len(labels.categories) > len(PALETTE) and design.is_numeric(name):
            columns.append({"name": name, "values": numbers(design.numbers(name)[drawn])})
        elif 1 < len(labels.categories) <= _MOST_LEVELS:
            codes = numbers(pd.Series(labels.codes[drawn]).where(lambda code: code >= 0))
            columns.append({"name": name, "levels": [level[:40] for level in labels.categories], "values": codes})
    return columns[:_MOST_COLUMNS]
