"""What each cell is, which experiment it came from, and how replicates are held out."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from macstate.core.design import Design, one_level
from macstate.core.errors import InputError, listing
from macstate.nfkb.conditions import REPLICATE, WELL, headings
from macstate.nfkb.ligands import SOURCE, ligand_column, sources
from macstate.stats.validation import grouped_folds

FOLDS = 5
LEAST_CELLS, MOST_CLASSES = 10, 60
UNCERTAIN = "uncertain"
ALWAYS_TRAINING = -1
# In order of preference: the larger the unit that is held out, the less it shares with the rest.
_REPLICATES = [*REPLICATE, *headings("batch", "date|plate"), WELL, *headings("movie", "file", "sheet")]


@dataclass(frozen=True)
class Labels:
    label: pd.Categorical
    stratum: pd.Categorical
    replicate: pd.Categorical
    columns: dict[str, str]
    """The user's column for each of `label`, `within` and `replicate` that there is."""

    @classmethod
    def of(cls, design: Design, label: str) -> "Labels":
        derived = label.casefold() == SOURCE and SOURCE not in map(str.casefold, design.columns)
        if derived and (ligand := ligand_column(design)):
            label, values = SOURCE, sources(design.labels(ligand))
        else:
            label, values = design.column(label), design.labels(label)
        if label in (design.within, design.replicate):
            raise InputError(f"Column {label!r} is the label, so it cannot also be --within or --replicate.")
        guesses = (name for name in replicate_columns(design) if name not in (label, design.within))
        replicate = design.replicate or next(guesses, None)
        columns = {"label": label, "within": design.within, "replicate": replicate}
        replicates = design.labels(replicate) if replicate else one_level(len(values))
        if len(replicates.categories) > 1 and not _groups_cells(replicates):
            raise InputError(f"Column {replicate!r} names single cells, which are not replicates. Name their wells.")
        return cls(values, design.strata(), replicates, {role: name for role, name in columns.items() if name})

    @property
    def known(self) -> np.ndarray:
        return (self.label.codes >= 0) & (self.stratum.codes >= 0) & (self.replicate.codes >= 0)

    @property
    def classes(self) -> list[str]:
        return list(self.label.categories)

    @cached_property
    def codes(self) -> np.ndarray:
        return self.label.codes.astype(int)

    def take(self, rows: np.ndarray | slice) -> "Labels":
        label, stratum, replicate = (
            own[rows].remove_unused_categories() for own in (self.label, self.stratum, self.replicate)
        )
        return Labels(label, stratum, replicate, self.columns)

    @property
    def by_role(self) -> dict[str, pd.Categorical]:
        """Those that have a column."""
        every = {"label": self.label, "within": self.stratum, "replicate": self.replicate}
        return {role: every[role] for role in self.columns}

    @cached_property
    def experiment(self) -> np.ndarray:
        """Cells of one class, stratum and replicate share a number."""
        return pd.DataFrame(self.by_role).groupby(list(self.columns), observed=True).ngroup().to_numpy()

    @property
    def first_cells(self) -> np.ndarray:
        """The row of one cell of each experiment."""
        return np.unique(self.experiment, return_index=True)[1]

    def experiments(self) -> pd.DataFrame:
        return pd.DataFrame(self.by_role).iloc[self.first_cells].reset_index(drop=True)

    @cached_property
    def grouped_folds(self) -> np.ndarray | None:
        kinds = self.codes * len(self.stratum.categories) + self.stratum.codes
        return replicate_folds(self.codes, kinds, self.replicate.codes)

    def refuse_unfit(self) -> None:
        column, sizes = self.columns["label"], np.bincount(self.codes)
        if len(sizes) < 2:
            raise InputError(
                f"A classifier needs two classes or more, and the usable cells have only {listing(self.classes)} "
                f"in {column!r}."
            )
        if len(sizes) > MOST_CLASSES:
            raise InputError(f"Column {column!r} has {len(sizes):,} different labels, and the most is {MOST_CLASSES}.")
        if few := [f"{name} ({size})" for name, size in zip(self.classes, sizes, strict=True) if size < LEAST_CELLS]:
            raise InputError(
                f"Each class of {column!r} needs {LEAST_CELLS} usable cells, and these have fewer: {listing(few)}. "
                "Check their spelling, or leave them out with --subset."
            )
        if UNCERTAIN in self.classes:
            raise InputError(f"{UNCERTAIN!r} cannot be a class. Leave those cells' labels blank.")


def replicate_folds(classes: np.ndarray, kinds: np.ndarray, replicates: np.ndarray) -> np.ndarray | None:
    """Folds of whole replicates, over which the `kinds` of cell are spread; or None if no two classes can be tested so.

    A class that lies in one fold could never be called when held out, and stays in every training part.
    """
    most = FOLDS
    if pd.Series(classes).groupby(replicates).nunique().max() == 1:
        # Each fold takes some of every class, or the held-out classes would be the poorest in training.
        counts = pd.Series(replicates).groupby(classes).nunique()
        most = min([FOLDS, *counts[counts > 1]])
    folds = grouped_folds(kinds, replicates, most)
    testable = pd.Series(folds).groupby(classes).nunique().to_numpy() > 1
    return np.where(testable[classes], folds, ALWAYS_TRAINING) if testable.sum() > 1 else None


def replicate_columns(design: Design) -> list[str]:
    """The columns that name replicates, going by their headings, the likeliest first."""
    return [name for pattern in _REPLICATES for name in grouping_columns(design, pattern)]


def grouping_columns(design: Design, heading: re.Pattern[str]) -> list[str]:
    return [name for name in design.columns if heading.fullmatch(name.strip()) and _groups_cells(design.labels(name))]


def _groups_cells(levels: pd.Categorical) -> bool:
    """Not if all cells have one level, or most cells their own."""
    return 1 < len(levels.categories) <= len(levels) / 2
