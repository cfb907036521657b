"""The state model applied to samples that measure one panel of genes."""

import threading
from dataclasses import dataclass

import numpy as np

from macstate.expression.block import Panel
from macstate.expression.ranks import Features, Ranked, RankMap
from macstate.expression.state.depth import POOLED
from macstate.expression.state.identity import Identity, Lineages, lineage_markers
from macstate.expression.state.model import StateModel
from macstate.expression.state.projection import Projection


@dataclass(frozen=True)
class Readings:
    """What the model makes of some samples, with a row for each."""

    coordinates: np.ndarray
    """Along each stimulated state."""
    probabilities: np.ndarray
    origin: np.ndarray
    activities: np.ndarray
    sd: np.ndarray
    """Of each activity."""
    surplus: np.ndarray
    """How far each stimulus that the likeliest state does not bring lies above what it expects."""
    leftover: np.ndarray
    """In SDs, the most that any module is raised beyond what the states explain. 0 in cells."""
    identity: Identity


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
        self._lock = threading.Lock()

    def stage(self, depth: int) -> "_Stage":
        with self._lock:
            if depth not in self._stages:
                self._stages[depth] = _Stage(self, depth)
            return self._stages[depth]

    def read(self, ranked: Ranked) -> Readings:
        features, levelled = ranked.features, ranked.levelled
        groups = features.by_depth()
        order = np.argsort(np.concatenate([rows for _, rows in groups]))
        by_depth = [self.stage(depth).read(features, rows) for depth, rows in groups]
        lineages, coordinates, probabilities, origin, sd, surplus, leftover = (
            np.concatenate(parts).take(order, axis=0) for parts in zip(*by_depth, strict=True)
        )
        activities = np.empty(sd.shape)
        for depth, rows in levelled.by_depth():
            stage = self.stage(depth)
            activities[rows] = levelled.times(stage.activity_weights, rows) - stage.rest @ stage.activity_weights
        identity = self.lineages.judge(lineages, features.depth)
        return Readings(coordinates, probabilities, origin, activities, sd, surplus, leftover, identity)

    def contributions(self, levelled: Features, groups: np.ndarray, count: int) -> np.ndarray:
        """Groups x markers x activities: each marker's share of the group's summed activities."""
        markers = len(self.present)
        total = np.zeros((count, len(self.model.markers), len(self.model.stimuli)))
        for depth, rows in levelled.by_depth():
            stage, sizes = self.stage(depth), np.bincount(groups[rows] + 1, minlength=count + 1)[1:]
            change = levelled.sums(np.where(levelled.depth == depth, groups, -1), count) - np.outer(sizes, stage.rest)
            total[:, self.present] += change[:, :markers, None] * stage.activity_weights[:markers]
        return total


class _Stage:
    """Everything that depends on depth, worked out once and only for depths that occur."""

    def __init__(self, scorer: Scorer, depth: int) -> None:
        self.projection = projection = Projection(scorer.model, scorer.present, depth)
        self._stimuli = stimuli = np.array(list(scorer.model.stimuli.values())).T
        states, lineages, prototypes = len(stimuli), scorer.lineages.weights, projection.prototypes
        others = lineages.shape[1] - len(scorer.present)
        leftover = projection.leftover if depth >= POOLED else projection.weights[:0]
        weights = np.pad(np.vstack([projection.weights, leftover]).T, ((0, others), (0, 0)))
        self.rest = np.pad(projection.rest, (0, others))
        self.activity_weights = weights[:, :states] @ stimuli

        # One product gives the lineages' means, the coordinates and, for bulk, what no state explains.
        self._weights = np.ascontiguousarray(np.hstack([lineages.T, weights]))
        self._offsets = np.r_[np.zeros(len(lineages)), self.rest @ weights]
        self._ends = len(lineages), len(lineages) + len(projection.weights)
        self._expected = prototypes.centres[:, :states] @ stimuli
        self._sd = np.sqrt((prototypes.covariances[:, :states, :states] @ stimuli * stimuli).sum(axis=1))
        self._not_brought = 1 - np.pad(stimuli, ((1, 0), (0, 0)))[prototypes.states]

    def read(self, features: Features, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        linear, (first, second) = features.times(self._weights, rows) - self._offsets, self._ends
        probabilities, likeliest = self.projection.prototypes.judge(linear[:, first:second])
        origin, response = np.divmod(likeliest, len(self._not_brought))
        coordinates = linear[:, first : first + len(self._stimuli)]
        surplus = (coordinates @ self._stimuli - self._expected[likeliest]) * self._not_brought[response]
        leftover = linear[:, second:].max(axis=1, initial=0)
        return linear[:, :first], coordinates, probabilities, origin, self._sd[likeliest], surplus, leftover
