"""Fitting many cells: the chunks of work, and the test of how well known parameters come back."""

import os
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from macstate.core.checkpoints import job_folder
from macstate.core.chunks import Progress, map_chunks
from macstate.nfkb.model import uncertainty
from macstate.nfkb.model.fast import STEP_MINUTES
from macstate.nfkb.model.objective import Targets
from macstate.nfkb.model.parameters import Space
from macstate.nfkb.model.search import Problem, Search

RECOVERY_CELLS = 256
_CELLS_AT_ONCE = 64
Arrays = dict[str, np.ndarray]


class _Task(NamedTuple):
    problem: Problem
    traces: np.ndarray
    truths: np.ndarray | None
    """If given, the cells are these z simulated, and `traces` is their noise."""
    intervals: bool


def _fit_chunk(task: _Task) -> Arrays:
    search, cells = Search.of(task.problem), np.arange(len(task.traces))
    targets = Targets.of(task.traces if task.truths is None else task.traces + search.curves(task.truths))
    best = search.optima(targets)
    z = np.concatenate([best[:, None], uncertainty.alternatives(search, targets, best)], axis=1)
    values, curves = search.score(targets.take(cells.repeat(z.shape[1])), np.vstack(list(z)), STEP_MINUTES / 2)
    values = values.reshape(z.shape[:2])
    ranked = cells[:, None], values.argsort(axis=1, kind="stable")
    z, values, curves = z[ranked], values[ranked], curves.reshape(*z.shape[:2], -1)[ranked][:, 0]
    found = {
        "z": z,
        "objective": values,
        "curves": targets.aligned(curves).round(5).astype(np.float32),
        "rmsd": targets.rmsd(curves),
        "solver_error": np.abs(search.curves(z[:, 0]) - curves).max(axis=1) / curves.max(axis=1).clip(1e-9),
    }
    if task.intervals:
        found["intervals"] = uncertainty.intervals(search, targets, z[:, 0], curves, task.problem.seed)
    return found


@dataclass(frozen=True)
class Fitter:
    problems: Sequence[Problem]
    """One for each stimulus. They share their parameters."""
    intervals: bool
    executor: Executor | None = None
    checkpoints: str | os.PathLike[str] | None = None

    def fit(
        self,
        traces: np.ndarray,
        of_cell: np.ndarray,
        progress: Progress | None = None,
        truths: np.ndarray | None = None,
    ) -> Arrays:
        """For traces in µM: the ranked `z` and `objective`, and the best fit's `curves`, `rmsd` and `solver_error`.

        `of_cell` is each cell's problem, or -1. Cells that have none, or cannot be solved, get NaN.
        """
        members = [np.flatnonzero(of_cell == at) for at in range(len(self.problems))]
        chunks = [own[at : at + _CELLS_AT_ONCE] for own in members for at in range(0, len(own), _CELLS_AT_ONCE)]
        tasks = [
            _Task(
                self.problems[of_cell[rows[0]]], traces[rows], None if truths is None else truths[rows], self.intervals
            )
            for rows in chunks
        ]
        folder = job_folder(self.checkpoints, self.problems, self.intervals, traces, of_cell, truths)
        results = map_chunks(
            _fit_chunk, tasks, executor=self.executor, every_core=True, progress=progress, checkpoints=folder
        )
        whole: Arrays = {}
        for rows, found in zip(chunks, results, strict=True):
            solved = np.isfinite(found["objective"][:, 0])
            for name, values in found.items():
                if name not in whole:
                    whole[name] = np.full((len(traces), *values.shape[1:]), np.nan, values.dtype)
                whole[name][rows[solved]] = values[solved]
        return whole

    def recovery(self, traces: np.ndarray, of_cell: np.ndarray, fits: Arrays) -> Arrays:
        """Simulate cells with known parameters, add the residuals and gaps of real `fits`, and fit them.

        For each parameter, `recovery` is the share of the true values' variance that the fits explain (R²), and
        `coverage` the share of intervals that hold the truth.
        """
        space, random = Space(self.problems[0].parameters), np.random.default_rng(self.problems[0].seed)
        by_size = np.argsort(fits["rmsd"], kind="stable")[: np.isfinite(fits["rmsd"]).sum()]
        donors = by_size[((np.arange(RECOVERY_CELLS) + 0.5) / RECOVERY_CELLS * len(by_size)).astype(int)]
        truths = space.around_baseline(random.normal(size=(RECOVERY_CELLS, len(space.names))) * space.spread)
        noise = (traces[donors] - fits["curves"][donors]) * random.choice([-1, 1], (RECOVERY_CELLS, 1))
        found = self.fit(noise, of_cell[donors], truths=truths)
        measured = {
            "recovery": (1 - np.nanmean(np.square(found["z"][:, 0] - truths), axis=0) / truths.var(axis=0)).clip(0)
        }
        if self.intervals:
            low, high = found["intervals"].transpose(1, 0, 2)
            measured["coverage"] = ((low <= truths) & (truths <= high)).mean(axis=0)
        return measured
