"""The state model applied to samples that measure one panel of genes."""

import threading
from functools import cached_property

import numpy as np
from scipy import sparse

from macstate.expression.block import Panel
from macstate.expression.ranks import Features, Ranked, RankMap
from macstate.expression.state.depth import POOLED
from macstate.expression.state.identity import Lineages, lineage_markers
from macstate.expression.state.model import StateModel
from macstate.expression.state.projection import Projection

Readings = dict[str, np.ndarray]
_MARGIN_IN_SD = 1.645


class Scorer:
    def __init__(self, model: StateModel, panel: Panel) -> None:
        self.model = model
        lineage_genes = np.concatenate(list(lineage_markers(panel.species).values()))
        wanted = np.concatenate([model.genes, np.setdiff1d(lineage_genes, model.genes)])
        self.ranks = RankMap.on_usual(panel, wanted)
        # The features' first columns are these markers, and the rest are lineage genes.
        self.present = self.ranks.present[self.ranks.present < len(model.genes)]
        self.lineages = Lineages(panel.species, wanted[self.ranks.present])
        self._stages: dict[int, _Stage] = {}

    def stage(self, depth: int) -> "_Stage":
        return self._stages.get(depth) or self._stages.setdefault(depth, _Stage(self, depth))

    def read(self, ranked: Ranked) -> Readings:
        """Arrays with a row for each sample: those of `_Stage.read` and of `Identity`, and `activities`."""
        features, levelled = ranked.features, ranked.levelled
        readings: Readings = {}
        for depth, rows in features.by_depth():
            for name, values in self.stage(depth).read(features[rows]).items():
                if name not in readings:
                    readings[name] = np.empty((len(features.depth), *values.shape[1:]), values.dtype)
                readings[name][rows] = values
        readings["activities"] = np.empty((len(features.depth), len(self.model.stimuli)))
        for depth, rows in levelled.by_depth():
            weights, rest = self.stage(depth).activity
            readings["activities"][rows] = levelled[rows] @ weights - rest @ weights
        return readings | vars(self.lineages.judge(readings.pop("lineages"), features.depth))

    def contributions(self, levelled: Features, groups: np.ndarray, count: int) -> np.ndarray:
        """Groups x markers x activities: each marker's share of the group's summed activities."""
        markers = len(self.present)
        total = np.zeros((count, len(self.model.markers), len(self.model.stimuli)))
        for depth, rows in levelled.by_depth():
            rows = rows[groups[rows] >= 0]
            members = sparse.csr_array((np.ones(len(rows)), (groups[rows], rows)), (count, len(groups)))
            weights, rest = self.stage(depth).activity
            change = (members @ levelled.excess).toarray() + (members @ levelled.floor)[:, None]
            change -= np.outer(members.sum(axis=1), rest)
            total[:, self.present] += change[:, :markers, None] * weights[:markers]
        return total


class _Stage:
    """Everything that depends on depth, worked out once and only for depths that occur."""

    def __init__(self, scorer: Scorer, depth: int) -> None:
        self._scorer, self._depth = scorer, depth
        self._stimuli = np.array(list(scorer.model.stimuli.values()))
        self._lock = threading.Lock()

    @cached_property
    def projection(self) -> Projection:
        return Projection(self._scorer.model, self._scorer.present, self._depth)

    def _padded(self, weights: np.ndarray) -> np.ndarray:
        return np.pad(
            weights,
            [(0, 0)] * (weights.ndim - 1) + [(0, len(self._scorer.ranks.present) - weights.shape[-1])],
        )

    @cached_property
    def activity(self) -> tuple[np.ndarray, np.ndarray]:
        """Weights, features x activities, and the features at rest."""
        with self._lock:
            weights = self._stimuli @ self.projection.weights[: len(self._scorer.model.states)]
        return np.ascontiguousarray(self._padded(weights).T), self._padded(self.projection.rest)

    @cached_property
    def _linear(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """One product gives the coordinates, the lineages' means and, for bulk, what no state explains."""
        projection, count = self.projection, len(self._scorer.model.states)
        leftover = projection.leftover if self._depth >= POOLED else projection.weights[:0]
        weights = self._padded(np.vstack([projection.weights, leftover]))
        lineages = self._scorer.lineages.weights
        offsets = np.r_[np.zeros(len(lineages)), weights @ self._padded(projection.rest)]
        covariances = projection.prototypes.covariances[:, :count, :count]
        sd = np.sqrt(((self._stimuli @ covariances) * self._stimuli).sum(axis=2))
        return np.ascontiguousarray(np.vstack([lineages, weights]).T), offsets, sd

    def read(self, features: Features) -> Readings:
        with self._lock:
            weights, offsets, sd = self._linear
        model, prototypes = self._scorer.model, self.projection.prototypes
        ends = np.cumsum([len(self._scorer.lineages.weights), len(self.projection.weights)])
        lineages, coordinates, leftover = np.split(features @ weights - offsets, ends, axis=1)
        posterior = prototypes.posterior(coordinates)
        by_origin = posterior.reshape(len(model.origins), -1, len(coordinates))
        by_response, origins = by_origin.sum(axis=0), by_origin.sum(axis=1)
        best = origins.argmax(axis=0) * len(by_response) + by_response.argmax(axis=0)
        count = len(model.states)
        brought = np.vstack([np.zeros(len(self._stimuli)), self._stimuli.T])[prototypes.states[best]]
        surplus = (coordinates - prototypes.centres[best])[:, :count] @ self._stimuli.T * (1 - brought)
        return {
            "lineages": lineages,
            "coordinates": coordinates[:, :count],
            "probabilities": prototypes.by_state(by_response),
            "origin": origins.argmax(axis=0),
            "margins": _MARGIN_IN_SD * sd[best],
            # How far each other stimulus lies above what the likeliest prototype expects.
            "surplus": surplus,
            "surplus_in_sd": surplus / sd[best],
            "leftover": leftover.max(axis=1, initial=0),
        }
