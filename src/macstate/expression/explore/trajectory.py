"""A two-branch pseudotime, from distances along the graph of neighbours.

Diffusion pseudotime is not used: scanpy's all but ignores the components of a long, clean trajectory.
"""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

TRUNK, M1, M2 = "trunk", "M1", "M2"
_COMPONENTS, _NEIGHBOURS = 6, 15
_TIP_SHARE = 0.05


def _distances(points: np.ndarray) -> np.ndarray:
    squares = (points**2).sum(axis=1)
    return np.sqrt(np.maximum(squares[:, None] + squares - 2 * points @ points.T, 1e-12))


def embed(values: np.ndarray) -> np.ndarray:
    """Leading principal components, with each cell averaged over its neighbours to quiet the counts' noise."""
    centred = values - values.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :_COMPONENTS]
    points = (centred @ (axes * np.sign(axes[np.abs(axes).argmax(axis=0), range(axes.shape[1])]))).astype(np.float32)
    return points[_nearest(_distances(points))].mean(axis=1)


def _nearest(distances: np.ndarray) -> np.ndarray:
    count = min(_NEIGHBOURS, len(distances) // 6 + 1)
    return np.argpartition(distances, count, axis=1)[:, :count]


def branches(points: np.ndarray, maturity: np.ndarray, polarity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's pseudotime, from 0 at the lowest `maturity` to 1, and its branch.

    The M1 branch ends among the highest `polarity`, and the M2 branch among the lowest.
    """
    distances = _distances(points)
    near = _nearest(distances)
    rows = np.repeat(np.arange(len(points)), near.shape[1])
    graph = sparse.csr_array((distances[rows, near.ravel()], (rows, near.ravel())), distances.shape)
    graph = _connected(graph, distances)
    maturity, polarity = maturity[near].mean(axis=1), polarity[near].mean(axis=1)
    time = csgraph.dijkstra(graph, directed=False, indices=maturity.argmin())
    extreme = max(1, int(_TIP_SHARE * len(points)))
    tips = [ends[time[ends].argmax()] for ends in (np.argsort(-polarity)[:extreme], np.argsort(polarity)[:extreme])]
    to_tip = csgraph.dijkstra(graph, directed=False, indices=tips)
    # In a tree, this is how far the way from the root to a cell runs along the way to each tip.
    along = (time + time[tips][:, None] - to_tip) / 2
    fork = along[0, tips[1]]
    past = along.max(axis=0) > fork + 0.05 * (time[tips].min() - fork)
    return time / time.max(), np.where(past, np.where(along[0] > along[1], M1, M2), TRUNK)


def _connected(graph: sparse.csr_array, distances: np.ndarray) -> sparse.csr_array:
    """Join separate clusters by their closest cells."""
    count, part = csgraph.connected_components(graph, directed=False)
    while count > 1:
        bridges = graph.tolil()
        for inside in (part == at for at in range(count)):
            between = distances[np.ix_(inside, ~inside)]
            row, column = np.unravel_index(between.argmin(), between.shape)
            bridges[np.flatnonzero(inside)[row], np.flatnonzero(~inside)[column]] = between.min()
        graph = bridges.tocsr()
        count, part = csgraph.connected_components(graph, directed=False)
    return graph


def smooth(time: np.ndarray, values: np.ndarray, at: np.ndarray, width: float = 0.05) -> np.ndarray:
    """Gaussian-weighted means of the values' columns at the given times."""
    squares = ((at[:, None] - time) / width) ** 2
    weights = np.exp(-(squares - squares.min(axis=1, keepdims=True)) / 2)
    return weights @ values / weights.sum(axis=1, keepdims=True)
