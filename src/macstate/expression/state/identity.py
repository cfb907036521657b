"""Whether a sample is macrophages at all, from the markers of eleven lineages."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from macstate.expression import genes
from macstate.expression.state.depth import BULK, FLOOR, POOLED, moments
from macstate.expression.state.model import prior_table

# Lineages that share the macrophage's markers, and so are told by their own alone.
_RELATIVES = ("macrophage", "dendritic cell", "neutrophil")
_MARKER_LEVEL, _MARKER_VARIANCE = 8.0, 4.0
_LEAST_MACROPHAGE_MARKERS, _LEAST_OTHER_MARKERS = 8, 4


@cache
def lineage_markers(species: str) -> dict[str, np.ndarray]:
    """The three relatives first, and the long list of myeloid genes last."""
    table = prior_table("lineages", species)
    number = genes.by_symbol(table["gene"].to_numpy(), species)
    return {name: number[table["lineage"] == name] for name in dict.fromkeys([*_RELATIVES, *table["lineage"]])}


@dataclass(frozen=True)
class Identity:
    is_other: np.ndarray
    is_tissue: np.ndarray
    like_dendritic: np.ndarray
    like_neutrophil: np.ndarray
    content: np.ndarray


class Lineages:
    """For features whose columns are `column_genes`."""

    def __init__(self, species: str, column_genes: np.ndarray) -> None:
        belongs = np.array([np.isin(column_genes, markers) for markers in lineage_markers(species).values()])
        # A small panel falls back on the long list, whose genes are less specific.
        if belongs[0].sum() < _LEAST_MACROPHAGE_MARKERS:
            belongs[0] = belongs[-1]
        belongs = belongs[:-1]
        counts = belongs.sum(axis=1)
        self._known = counts >= np.r_[_LEAST_MACROPHAGE_MARKERS, np.full(len(counts) - 1, _LEAST_OTHER_MARKERS)]
        self.can_tell = bool(self._known[0])
        self.weights = belongs / np.maximum(counts, 1)[:, None]
        levels = np.where(belongs[0], genes.abundance(species)[column_genes], _MARKER_LEVEL)
        self._expected = cache(
            lambda depth: self.weights @ moments(levels, np.full(len(levels), _MARKER_VARIANCE), depth)[0]
        )

    def judge(self, means: np.ndarray, depth: np.ndarray) -> Identity:
        """From each sample's mean feature over each lineage's markers."""
        floor = np.where(depth == BULK, FLOOR, 0)[:, None]
        depths, which = np.unique(depth, return_inverse=True)
        expected = np.where(self._known, [self._expected(own) for own in depths.tolist()], np.nan)[which]
        # About 1 in that lineage, and 0 elsewhere.
        scores = (means - floor) / (expected - floor)
        macrophage, (dendritic, neutrophil) = scores[:, 0], np.nan_to_num(scores[:, 1:3]).T
        second, first = np.sort(np.nan_to_num(scores[:, 3:]), axis=1)[:, -2:].T
        like_neutrophil = (neutrophil > 0.9) & (neutrophil > macrophage)
        is_other = np.where(
            depth < POOLED,
            macrophage < 0.33 + 0.15 * np.minimum(first, 1.5),
            (macrophage < 0.15) | ((macrophage < 0.3) & (second < 0.3)),
        )
        # The fewer macrophage markers there are, the less it takes of other lineages.
        is_tissue = (macrophage < 0.42) | ((macrophage < 0.78) & (first > 0.6))
        is_tissue |= ((macrophage < 0.88) & (second > 0.55)) | ((macrophage < 1) & (second > 0.75))
        is_tissue &= depth >= POOLED
        is_other |= like_neutrophil & (neutrophil > 1.5 * macrophage)
        content = ((2 ** means[:, :1] - 2**floor) / (2 ** expected[:, :1] - 2**floor))[:, 0]
        return Identity(
            is_other,
            is_tissue & ~is_other,
            dendritic > np.maximum(0.5 * macrophage, 0.25),
            like_neutrophil,
            np.clip(content, 0, 1),
        )
