"""A landscape: a space of ten numbers for each trace, reference cells in it, and their places on a plane."""

import numpy as np
import pandas as pd

from macstate.nfkb.learn import Arrays
from macstate.nfkb.learn.balance import sample_each
from macstate.nfkb.learn.cells import Cells
from macstate.nfkb.learn.labels import Labels
from macstate.stats.embedding import NEIGHBOURS, nearest, neighbour_shares, umap_layout
from macstate.stats.validation import held_out_parts

DIMENSIONS = 10
_MOST_REFERENCES = 3000


def principal_axes(values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Columns x `count`, and each axis's share of the variance. An axis points where its weights add up above 0."""
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(values.T)))
    axes, variances = axes[:, ::-1][:, :count], variances[::-1].clip(0)
    return axes * np.where(axes.sum(axis=0) < 0, -1, 1), variances[:count] / variances.sum()


def equal_sample(labels: np.ndarray, seed: int) -> np.ndarray:
    """As many cells of each class, so that none owns a neighbourhood by its numbers."""
    sizes = np.unique(labels, return_counts=True)[1]
    return sample_each(labels, min(sizes.min(), _MOST_REFERENCES // len(sizes)), seed)


def _neighbours(points: np.ndarray, labels: np.ndarray, queries: np.ndarray | None = None) -> np.ndarray:
    """Fewer than usual where a class has too few cells to fill a neighbourhood."""
    fewest = np.unique(labels, return_counts=True)[1].min()
    return nearest(points, queries, count=int(np.clip(fewest - 1, 1, NEIGHBOURS)))[0]


def build(cells: Cells, labels: np.ndarray, features: list[str] | None, umap: bool, seed: int) -> Arrays:
    """In the space of some standardised `features`, or else of the curves' principal components."""
    rows = equal_sample(labels, seed)
    axes, shares = principal_axes(cells.x[rows], DIMENSIONS)
    landscape = {"rows": rows, "labels": labels[rows], "curve_mean": cells.x[rows].mean(axis=0)}
    landscape |= {"curve_axes": axes, "curve_shares": shares}
    if features:
        own = cells.library[features].iloc[rows]
        centre, sd = own.mean().fillna(0).to_numpy(), own.std().where(own.std() > 0, 1).to_numpy()
        landscape |= {"features": np.array(features), "feature_mean": centre, "feature_sd": sd}
    landscape["points"] = own_points = points(landscape, cells)[rows]
    if umap:
        return landscape | {"places": umap_layout(own_points, seed=seed)}
    plane = principal_axes(own_points, 2)[0] if features else np.eye(own_points.shape[1], 2)
    return landscape | {"plane": plane, "places": own_points @ plane}


def components(landscape: Arrays, cells: Cells) -> np.ndarray:
    """Functional principal components, in the file's units."""
    return (cells.x - landscape["curve_mean"]) @ landscape["curve_axes"] / cells.scale


def points(landscape: Arrays, cells: Cells) -> np.ndarray:
    if "features" not in landscape:
        return components(landscape, cells)
    values = cells.library[landscape["features"]].to_numpy(float)
    # A cell without a first peak lacks some features, and gets their means.
    return np.nan_to_num((values - landscape["feature_mean"]) / landscape["feature_sd"])


def place(landscape: Arrays, cells: Cells, classes: list[str], *, built_from: bool = False) -> pd.DataFrame:
    """Each cell's place, its components, and the classes of its nearest reference cells.

    UMAP has no formula for a new cell, which goes to the median of its neighbours' places. If the landscape was
    `built_from` these cells, the references keep their places and are not their own neighbours.
    """
    own = points(landscape, cells)
    neighbours = _neighbours(landscape["points"], landscape["labels"], own)
    places = own @ landscape["plane"] if "plane" in landscape else np.median(landscape["places"][neighbours], axis=1)
    if built_from:
        neighbours[landscape["rows"]] = _neighbours(landscape["points"], landscape["labels"])
        places[landscape["rows"]] = landscape["places"]
    scores = pd.DataFrame(components(landscape, cells)).rename(columns=lambda at: f"fpc_{at + 1}")
    shares = neighbour_shares(neighbours, pd.Categorical.from_codes(landscape["labels"], classes))
    return pd.concat([pd.DataFrame(places, columns=["map_1", "map_2"]), scores, shares.add_prefix("near_")], axis=1)


def composition(landscape: Arrays, cells: Cells, labels: Labels, seed: int) -> pd.DataFrame:
    """Each class's mean neighbourhood. Cells of one dish are alike, so it is also found among other replicates."""
    own = points(landscape, cells)

    def shares(references: np.ndarray, queries: np.ndarray | None = None) -> pd.DataFrame:
        found = _neighbours(own[references], labels.codes[references], None if queries is None else own[queries])
        names = labels.label[references if queries is None else queries].astype(str)
        return neighbour_shares(found, labels.label[references]).set_axis(names)

    found = {"all": shares(landscape["rows"])}
    if (folds := labels.grouped_folds) is not None:
        held_out = held_out_parts(folds)
        parts = [shares(np.flatnonzero(~held)[equal_sample(labels.codes[~held], seed)], held) for held in held_out]
        found["other replicates"] = pd.concat(parts)
    tables = {name: table.groupby(level=0).mean().reindex(labels.classes) for name, table in found.items()}
    return pd.concat(tables, names=["neighbours", "class"]).add_prefix("near_").reset_index()
