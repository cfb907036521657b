"""Which cells have alike fits: the paper's Jensen-Shannon dissimilarity, its map, and what it agrees with."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from macstate.core.chunks import map_chunks
from macstate.core.compiled import kernel
from macstate.core.design import Design
from macstate.nfkb.model.findings import Fits
from macstate.nfkb.traces import FRAMES, Traces
from macstate.stats import embedding
from macstate.stats.divergence import distance_between

LEAST_CELLS, MOST_CELLS, PERMUTATIONS = 30, 2000, 100
_MOST_BINS = 40


@dataclass(frozen=True)
class Similarity:
    cells: np.ndarray
    """The sample, as positions among all cells."""
    matrix: np.ndarray
    neighbourhoods: pd.DataFrame | None
    features: list[str]
    correlation: float
    """Of the matrix with distances between the cells' `features`."""
    shuffled: float
    """The highest such correlation with the cells shuffled."""
    layout: np.ndarray | None

    def tables(self, rows: pd.Index) -> dict[str, pd.DataFrame]:
        names = pd.Index(rows[self.cells], name="cell")
        tables = {
            "map": pd.DataFrame(self.layout, names, ["umap_1", "umap_2"]),
            "dissimilarity": pd.DataFrame(self.matrix.astype(float).round(4), names, names.astype(str)),
        }
        return tables if self.neighbourhoods is None else tables | {"neighbourhoods": self.neighbourhoods}

    def headline(self) -> dict[str, float | None]:
        found = {"feature_correlation": self.correlation, "feature_correlation_shuffled": self.shuffled}
        return {"cells_mapped": len(self.cells)} | {name: None if np.isnan(r) else r for name, r in found.items()}


def analyse(fits: Fits, traces: Traces, design: Design, seed: int, layout: bool) -> Similarity | None:
    from macstate.nfkb.library import NAMES, feature_table  # Only the report and the map need it.

    random = np.random.default_rng(seed)
    if len(cells := np.sort(random.permutation(np.flatnonzero(fits.fitted))[:MOST_CELLS])) < LEAST_CELLS:
        return None
    matrix, neighbourhoods = dissimilarity(fits.space.values(fits.z[cells])), None
    if design.group and (known := (labels := design.cells()[cells].remove_unused_categories()).codes >= 0).sum() > 1:
        shares = embedding.neighbourhood_composition(matrix[np.ix_(known, known)], labels[known], distances=True)
        neighbourhoods = shares.rename_axis("group").add_prefix("near ")
        neighbourhoods["share of all"] = labels.value_counts().to_numpy() / known.sum()
    features = feature_table(traces.take(cells))[list(NAMES[FRAMES:])].rank()  # Some have far outliers.
    features = ((features - features.mean()) / features.std().replace(0, np.nan)).dropna(axis=1, how="all").fillna(0)
    found = _mantel(matrix, features.to_numpy(), random)
    points = embedding.umap_layout(matrix, distances=True, seed=seed) if layout else None
    return Similarity(cells, matrix, neighbourhoods, list(features), *found, points)


def dissimilarity(values: np.ndarray) -> np.ndarray:
    """From cells x fits x parameters: the mean over parameters of the distance between two cells' histograms.

    As in the paper, logarithms are natural, and the bins are Freedman and Diaconis's for one cell's number of fits.
    """
    cells, fits, parameters = values.shape
    total = np.zeros((cells, cells), np.float32)
    for own in values.transpose(2, 0, 1):
        width = 2 * np.ptp(np.quantile(own, [0.25, 0.75], method="hazen")) / np.cbrt(fits)
        count = int(np.clip(round(np.ptp(own) / width), 1, _MOST_BINS)) if width else 1
        bins = np.minimum((own - own.min()) / (np.ptp(own) or 1) * count, count - 1).astype(int)
        kinds, kind = np.unique((bins[:, :, None] == np.arange(count)).sum(axis=1), axis=0, return_inverse=True)
        between = np.array([distance_between(histogram[None], kinds) for histogram in kinds], np.float32)
        total += between[kind.ravel()][:, kind.ravel()]
    return total * np.float32(np.sqrt(np.log(2)) / parameters)


def _mantel(matrix: np.ndarray, points: np.ndarray, random: np.random.Generator) -> tuple[float, float]:
    """The correlation of `matrix` with the distances between `points`, and the highest with the points shuffled."""
    norms, pairs = np.square(points).sum(axis=1), np.tri(len(matrix), k=-1, dtype=bool)
    both = matrix, np.sqrt((norms[:, None] + norms - 2 * points @ points.T).clip(0))
    if not all(np.ptp(own[pairs]) > 1e-6 for own in both):
        return np.nan, np.nan
    first, second = (((own - own[pairs].mean()) / own[pairs].std()).astype(np.float32) for own in both)
    cells = np.arange(len(first), dtype=np.uint32)
    orders = [cells, *(random.permutation(cells) for _ in range(PERMUTATIONS))]
    true, *shuffled = map_chunks(partial(_pair_products, first, second), orders)
    return float(true / pairs.sum()), float(max(shuffled) / pairs.sum())


@kernel(fastmath={"reassoc"})
def _pair_products(first: np.ndarray, second: np.ndarray, order: np.ndarray) -> float:
    total = 0.0
    for row in range(len(order)):
        moved = first[order[row]]
        for column in range(row):
            total += moved[order[column]] * second[row, column]
    return total
