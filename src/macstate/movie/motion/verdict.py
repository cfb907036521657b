"""A classifier's result as tables and words: held-out movies first, beside the null and the control."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

from macstate.core.chunks import Progress
from macstate.core.errors import InputError, listing
from macstate.core.result import Check
from macstate.movie.motion import classifiers, judging
from macstate.movie.motion.judging import Cells
from macstate.stats.basic import cross_counts
from macstate.stats.validation import balanced_accuracy, even_sample, macro_f1

CONTROL = "recording settings alone"
# Replicates, not cells, limit what can be learnt, and the null trains thousands of times.
MOST_CELLS = {"lda": 3000, "qda": 3000, "svm": 1200}
# The width is read off where tracks start, so only roughly.
_SETTINGS = {"minutes": 0.05, "frame_minutes": 0.05, "pixel_um": 0.05, "width_um": 0.3}
_COLUMNS = [
    "macro_f1_grouped",
    "null_mean",
    "null_95",
    "p",
    "balanced_accuracy_grouped",
    "macro_f1",
    "balanced_accuracy",
]


@dataclass(frozen=True)
class Verdict:
    sentence: str = ""
    table: pd.DataFrame | None = None
    """A row for the classifier and one for the control."""
    confusion: pd.DataFrame | None = None
    features: list[str] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)

    def tables(self) -> dict[str, pd.DataFrame]:
        named = {"classifier": self.table, "confusion": self.confusion}
        return {name: table for name, table in named.items() if table is not None}

    def headline(self) -> dict[str, float | None]:
        if self.table is None:
            return {"macro_f1": None, "macro_f1_grouped": None}
        own = self.table.iloc[0].to_dict() | {"macro_f1_grouped_control": self.table["macro_f1_grouped"].iloc[1]}
        return {name: None if pd.isna(value) else float(value) for name, value in own.items()}


def cells_of(labels: pd.Categorical, replicate: np.ndarray, strata: pd.Categorical, movie: np.ndarray) -> Cells:
    """Whole replicates are held out, unless they would cut a movie in two."""
    block = replicate.astype(int)
    known = block >= 0
    if pd.Series(block[known]).groupby(movie[known]).nunique().gt(1).any():
        block = np.where(known, movie, -1)
    return Cells(labels.codes.astype(int), movie, block, strata.codes.astype(int))


def settings(movies: pd.DataFrame) -> np.ndarray:
    """What a movie shows without a look at its cells, as logarithms. Values with no clear gap between them are one."""
    columns = []
    for name, gap in _SETTINGS.items():
        logs = np.log(movies[name].where(movies[name] > 0)).fillna(0).sort_values()
        columns.append(logs.groupby((logs.diff() > gap).cumsum()).transform("min")[movies.index])
    return np.column_stack(columns)


def judge(
    name: str,
    values: pd.DataFrame,
    cells: Cells,
    levels: pd.Index,
    movies: pd.DataFrame,
    *,
    permutations: int,
    seed: int,
    progress: Progress | None,
) -> Verdict:
    """`values` has a row for each track, which is empty if the track takes no part."""
    rows = np.flatnonzero(
        values.notna().any(axis=1) & (np.minimum.reduce([cells.label, cells.block, cells.stratum]) >= 0)
    )
    rows = rows[even_sample(cells.movie[rows], MOST_CELLS[name], seed)]
    rows = rows[np.bincount(cells.label[rows])[cells.label[rows]] >= judging.LEAST_CELLS]
    if len(np.unique(cells.label[rows])) < 2:
        return Verdict()
    testable = rows[cells.take(rows).testable()]
    if grouped := len(np.unique(cells.label[testable])) > 1:
        rows = testable
    cells, checks = cells.take(rows), []
    if len(absent := levels.delete(np.unique(cells.label))):
        checks.append(
            Check("Classifier", "warn", f"{listing(absent)}: too few replicates or cells for the classifier.")
        )

    svm: classifiers.Classifier = partial(classifiers.svm, seed=seed)
    chosen = {"lda": classifiers.lda, "qda": classifiers.qda, "svm": svm}[name]
    # A feature that only some movies have would give their names away.
    values = values.iloc[rows].loc[:, lambda own: own.notna().groupby(cells.movie).any().all()]
    if values.columns.empty:
        raise InputError("None of the classifier's features is known in every movie. Choose others, with --features.")
    features = judging.normal_scores(values)
    table = pd.DataFrame(np.nan, pd.Index([name, CONTROL], name="classifier"), _COLUMNS)
    calls = {}
    for row, (classifier, x) in {
        name: (chosen, features),
        CONTROL: (classifiers.same_settings, settings(movies)[cells.movie]),
    }.items():
        splits = {"": judging.random_split(classifier, x, cells, seed)}
        if grouped:
            splits["_grouped"] = calls[row] = judging.held_out(classifier, x, cells, cells.label, seed)
        for split, own in splits.items():
            table.loc[row, f"macro_f1{split}"] = macro_f1(cells.label, own)
            table.loc[row, f"balanced_accuracy{split}"] = balanced_accuracy(cells.label, own)
    if not grouped:
        sentence = (
            "Whether the cells tell their group cannot be tested: that takes two replicates of each. A split over "
            "cells may only recognise the movie."
        )
        return Verdict(sentence, table, None, list(values), checks)
    null = judging.null(chosen, features, cells, permutations, seed, progress)
    table.loc[name, ["null_mean", "null_95", "p"]] = pd.Series(judging.against(table.iloc[0, 0], null))
    counts = pd.DataFrame(cross_counts(cells.label, calls[name], (len(levels),) * 2), levels.rename("group"), levels)
    confusion = counts.drop(index=absent, columns=absent)
    if np.isclose(null, table.iloc[0, 0], rtol=1e-9).mean() > 0.05:
        message = "With so few replicates, a shuffle often gives the true groups back: no score could reach p = 0.05."
        checks.append(Check("Classifier", "warn", message))
    return Verdict(_sentence(table), table, confusion, list(values), checks)


def _sentence(table: pd.DataFrame) -> str:
    own, control = table.iloc[0], table["macro_f1_grouped"].iloc[1]
    if own["p"] > 0.05:
        finding = "the cells are not shown to tell their group"
    elif control >= own["macro_f1_grouped"]:
        finding = "the groups can be told apart, but as well by how they were recorded"
    else:
        finding = "the cells tell their group better than chance"
    return (
        f"In held-out movies, {finding}: macro-F1 {own['macro_f1_grouped']:.2f}, against {own['null_mean']:.2f} with "
        f"shuffled labels (p = {own['p']:.2g}) and {control:.2f} from the recording settings alone."
    )
