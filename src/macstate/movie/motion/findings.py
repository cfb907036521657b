"""All that a run finds, from which its tables and its report are made."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from macstate.core.errors import InputError, listing
from macstate.core.tables import distinct
from macstate.movie.motion import judging, measure
from macstate.movie.motion.outlines import ShapeModes
from macstate.movie.motion.verdict import MOST_CELLS, Verdict
from macstate.movie.tracks.load import Tracks
from macstate.stats.groups import Comparison, compare
from macstate.stats.validation import even_sample


@dataclass
class Findings:
    tracks: Tracks
    clock: measure.Clock
    replicate: np.ndarray
    """For each track, or -1."""
    values: pd.DataFrame
    """Tracks x the features that are compared."""
    classes: measure.ShapeClasses | None
    modes: ShapeModes | None
    comparison: Comparison | None = None
    verdict: Verdict = field(default_factory=Verdict)

    @classmethod
    def of(
        cls, tracks: Tracks, clock: measure.Clock, window: int, shapes: pd.DataFrame | None, classes: int, seed: int
    ) -> "Findings":
        design = tracks.design
        replicate = design.labels(design.pair or design.replicate or "movie").codes
        if not (clock.usable & (design.cells().codes >= 0) & (replicate >= 0)).any():
            raise InputError(f"No track that is long enough has a value in each of {listing(design.roles().values())}.")
        values = measure.cell_features(tracks, clock, window, shapes)
        modes, scores = measure.shape_modes(tracks, clock.usable) or (None, values[[]])
        return cls(tracks, clock, replicate, values.join(scores), measure.shape_classes(values, classes, seed), modes)

    def tables(self, shapes: pd.DataFrame | None, permutations: int, seed: int) -> dict[str, pd.DataFrame]:
        tracks, clock = self.tracks, self.clock
        calls = {"shape_class": self.classes.calls} if self.classes else {}
        ours = tracks.cells.join(self.values).assign(**calls).join(measure.cell_facts(tracks, clock, shapes))
        theirs = tracks.design.columns.drop(columns="movie").reset_index(drop=True).astype("string")
        movies, msd = measure.movie_tables(tracks, clock, ours)
        tables = {
            "cells": pd.concat([ours, theirs], axis=1).set_axis(distinct([*ours, *theirs]), axis=1),
            "movies": movies,
            "msd": msd,
            "curves": measure.running_curves(clock, {"group": tracks.design.cells()} | calls, self.replicate),
        }
        if self.classes:
            tables["shape_classes"] = self.classes.centres
            tables["shape_pairs"] = self._shape_pairs(self.classes.calls, permutations, seed)
        return tables

    def compare(self) -> Comparison:
        design, known = self.tracks.design, self.clock.usable & (self.replicate >= 0)
        calls = {"": self.classes.calls} if self.classes else None
        return compare(self.values, design, cells=True, calls=calls, usable=known)

    def _shape_pairs(self, calls: pd.Categorical, permutations: int, seed: int) -> pd.DataFrame:
        movie, rows = self.tracks.movie, np.flatnonzero(calls.codes >= 0)
        rows = rows[even_sample(movie[rows], MOST_CELLS["qda"], seed)]
        cells = judging.Cells(calls.codes.astype(int), movie, movie, np.zeros_like(movie)).take(rows)
        moves = judging.normal_scores(self.values[["speed", "persistence"]].iloc[rows])
        return judging.shape_pairs(moves, cells, list(calls.categories), permutations, seed)
