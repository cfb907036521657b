"""Simulating many cells with either solver. Here the fast one must also show that it has converged."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from macstate.core.chunks import Progress, map_chunks
from macstate.core.errors import InputError
from macstate.nfkb.model import accurate
from macstate.nfkb.model.network import Constants, load
from macstate.nfkb.model.stimulus import Condition

SOLVERS = ("accurate", "fast")
TOLERANCE = 1e-3
"""Of each output's peak: how far the fast solver's result may move when its step is halved."""
_HALVINGS, _MOST_RESCUED, _CELLS_AT_ONCE = 5, 100, 1024


@dataclass(frozen=True)
class Simulation:
    constants: Constants
    condition: Condition
    outputs: Sequence[Sequence[str]]
    """Each is a sum of species."""
    frame_minutes: float
    frames: int

    def run(self, varied: Sequence[str], values: np.ndarray, solver: str, progress: Progress | None) -> np.ndarray:
        """Cells x outputs x frames, with the `varied` constants taken from each row of `values`."""
        if solver == "fast":
            results = self._fast(varied, values, progress)
            if len(left := np.flatnonzero(np.isnan(results).any(axis=(1, 2)))):
                results[left[0]] = self._accurate(varied, values[left[0]])  # It names the cause, if there is one.
            if len(left) > _MOST_RESCUED:
                raise InputError(f"The fast solver cannot follow {len(left):,} of these cells. Use --solver accurate.")
            left = left[1:]
        else:
            results, left = np.empty((len(values), len(self.outputs), self.frames)), np.arange(len(values))
        for done, cell in enumerate(left, 1):
            results[cell] = self._accurate(varied, values[cell])
            if progress:
                progress(done, len(left))
        return results

    def _accurate(self, varied: Sequence[str], values: np.ndarray) -> np.ndarray:
        constants = {**self.constants, **dict(zip(varied, values.tolist(), strict=True))}
        network = load().part(constants, self.condition.ligands, (name for own in self.outputs for name in own))
        states = accurate.solve(network, self.condition.events, self.frame_minutes * np.arange(self.frames))
        levels = np.array([sum(states[:, network.species.index(name)] for name in own) for own in self.outputs])
        return levels.clip(0).round(18)  # Below that lies only rounding.

    def _fast(self, varied: Sequence[str], values: np.ndarray, progress: Progress | None) -> np.ndarray:
        """NaN for a cell that does not converge."""
        from macstate.nfkb.model.fast import STEP_MINUTES, FastSolver

        events = self.condition.events
        solver = FastSolver(self.constants, events, varied, self.outputs, self.frame_minutes, self.frames)

        def converge(start: int) -> np.ndarray:
            own = values[start : start + _CELLS_AT_ONCE]
            step = self.frame_minutes / math.ceil(self.frame_minutes / STEP_MINUTES)
            results, left = solver(own, step), np.arange(len(own))
            for _ in range(_HALVINGS):
                step /= 2
                finer = solver(own[left], step)
                agreed = np.abs(finer - results[left]).max(axis=2) <= TOLERANCE * finer.max(axis=2) + 1e-12
                results[left] = finer
                if not len(left := left[~agreed.all(axis=1)]):
                    break
            results[left] = np.nan
            return results.clip(0)

        starts = range(0, len(values), _CELLS_AT_ONCE)
        return np.concatenate(list(map_chunks(converge, starts, every_core=True, progress=progress)))
