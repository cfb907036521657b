"""Finding each cell's best parameters: starts from one library of simulations, then Levenberg-Marquardt."""

import threading
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from macstate.core.errors import InputError
from macstate.nfkb.model import objective as kernels
from macstate.nfkb.model.fast import STEP_MINUTES, FastSolver
from macstate.nfkb.model.network import load
from macstate.nfkb.model.objective import Targets, objective
from macstate.nfkb.model.parameters import Parameter, Space
from macstate.nfkb.model.stimulus import Event

COARSE_MINUTES = 2.5
"""The step for finding valleys, and for refits. Only the last descent needs the solver's own."""
LIBRARY, STARTS = 32_768, 24
_SHORTLIST, _STARTS_APART, _SAME_RUN = 1024, 0.25, 0.06
_NUDGE, _MOST_ROUNDS = 1e-4, 60
_COARSE_ERROR = 3e-4
"""Optima closer than this in F may change places at a finer step."""
_building = threading.Lock()


@dataclass(frozen=True)
class Problem:
    """All that a cell's fit depends on, apart from its trace. It is small, and travels to workers."""

    settings: tuple[tuple[str, float], ...]
    events: tuple[Event, ...]
    parameters: tuple[Parameter, ...]
    penalty: float
    seed: int


class Search:
    def __init__(self, problem: Problem) -> None:
        self.space, self.penalty = Space(problem.parameters), problem.penalty
        self.solver = FastSolver(load().constants | dict(problem.settings), problem.events, self.space.constants)
        random = np.random.default_rng(problem.seed)
        points = random.normal(size=(LIBRARY, len(self.space.names))) * random.uniform(0.05, 0.45, (LIBRARY, 1))
        self._points = self.space.around_baseline(points)
        self._tiles = kernels.tiled(self.curves(self._points, COARSE_MINUTES))
        if np.isnan(self._tiles[:, -1]).mean() > 0.5:
            raise InputError("With these constants the model does not come to rest, or cannot be solved.")
        self._penalties = (self.penalty * np.sqrt(np.square(self._points).mean(axis=1))).astype(np.float32)

    @staticmethod
    def of(problem: Problem) -> "Search":
        """Each process builds a problem's library once."""
        with _building:
            return _kept(problem)

    def curves(self, z: np.ndarray, step: float = STEP_MINUTES) -> np.ndarray:
        return self.solver(self.space.values(z)[:, self.space.owners], step)[:, 0]

    def score(
        self, targets: Targets, z: np.ndarray, step: float, centres: np.ndarray | float = 0.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """F and the curve, for a row of `z` per target."""
        curves = self.curves(z, step)
        return objective(curves, targets, z - centres, self.penalty), curves

    def optima(self, targets: Targets) -> np.ndarray:
        """Cells x parameters: the z of the lowest F."""
        cells, z = self._starts(targets)
        z, values = self.descend(targets.take(cells), z, np.zeros_like(z), COARSE_MINUTES, 3e-6, cells)
        close = values <= _lowest(cells, values) + _COARSE_ERROR
        close &= ~kernels.shadowed(cells, z, values, _SAME_RUN)
        cells, z = cells[close], z[close]
        z, values = self.descend(targets.take(cells), z, np.zeros_like(z), STEP_MINUTES, 3e-7)
        order = np.lexsort((values, cells))
        return z[order[np.unique(cells[order], return_index=True)[1]]]

    def _starts(self, targets: Targets) -> tuple[np.ndarray, np.ndarray]:
        values = kernels.misfits(self._tiles, *targets)
        values += self._penalties
        ranked = np.empty((len(values), _SHORTLIST), np.int64)
        for cell, own in enumerate(values):
            best = np.argpartition(own, _SHORTLIST)[:_SHORTLIST]
            ranked[cell] = best[np.argsort(own[best])]
        chosen = kernels.spread_out(self._points, ranked, STARTS, _STARTS_APART)
        return np.nonzero(chosen >= 0)[0], self._points[chosen[chosen >= 0]]

    def grams(self, targets: Targets, z: np.ndarray, curves: np.ndarray, step: float) -> np.ndarray:
        count = z.shape[1]
        nudges = np.where(z + _NUDGE > self.space.upper, -_NUDGE, _NUDGE)
        # Consecutive runs at one point, as a cell's refits are at first, share their simulations.
        new = np.diff(z, axis=0, prepend=np.nan).any(axis=1)
        nudged = self.curves((z[new, None] + nudges[new, None] * np.eye(count)).reshape(-1, count), step)
        nudged = nudged.reshape(-1, count, curves.shape[1])
        return np.nan_to_num(kernels.gram(curves, nudged, new.cumsum() - 1, nudges, *targets))

    def descend(
        self,
        targets: Targets,
        z: np.ndarray,
        centres: np.ndarray,
        step: float,
        tolerance: float,
        cells: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Take every run downhill, side by side, until it expects to gain less than `tolerance`.

        Runs that share one of `cells` compete: a run stops when it joins a better one, or cannot catch up.
        """
        z = z.copy()
        values, curves = self.score(targets, z, step, centres)
        grams, damping = np.empty((len(z), z.shape[1] + 1, z.shape[1] + 1)), np.full(len(z), 1e-3)
        live = moved = np.arange(len(z))
        for _ in range(_MOST_ROUNDS):
            grams[moved] = self.grams(targets.take(moved), z[moved], curves[moved], step)
            room = self.space.lower - z[live], self.space.upper - z[live]
            moves, hoped = kernels.propose(grams[live], (z - centres)[live], *room, damping[live], self.penalty)
            hope = np.where(np.isfinite(values[live]), values[live] - hoped, 0)
            going = hope > tolerance
            if cells is not None:
                going &= values[live] - 6 * hope < _lowest(cells, values)[live] + 5 * _COARSE_ERROR
            if not going.any():
                break
            live, hope, trial = live[going], hope[going], (z[live] + moves)[going]
            reached, tried = self.score(targets.take(live), trial, step, centres[live])
            gain = (values[live] - reached) / hope
            damping[live] = np.where(gain < 0.25, 4 * damping[live] + 0.03, damping[live] / np.where(gain > 0.7, 4, 1))
            better = gain > 0
            moved = live[better]
            z[moved], curves[moved], values[moved] = trial[better], tried[better], reached[better]
            if cells is not None:
                alone = ~kernels.shadowed(cells, z, values, _SAME_RUN)
                live, moved = live[alone[live]], moved[alone[moved]]
        return z, values


_kept = lru_cache(maxsize=2)(Search)


def _lowest(cells: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each run, the lowest value among its cell's runs."""
    return np.minimum.reduceat(values, np.flatnonzero(np.diff(cells, prepend=-1)))[cells]
