"""`--explore`: the three papers' views of the genes behind their scores, on a sample held in memory."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from macstate.core.errors import InputError
from macstate.core.result import Check, Section
from macstate.expression.methods.gene_sets import GeneLists


@dataclass
class Views:
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    sections: list[Section] = field(default_factory=list)
    gene_lists: dict[str, Sequence[str]] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)

    def add(self, other: "Views") -> None:
        self.tables |= other.tables
        self.sections += other.sections
        self.gene_lists |= other.gene_lists


@dataclass(frozen=True)
class Exploration:
    """The options of the views."""

    fold: float
    gene_table: str | os.PathLike[str] | None
    pathways: GeneLists | None

    def __post_init__(self) -> None:
        if not self.fold > 1:
            raise InputError(f"--fold-change must be above 1, and is {self.fold:g}.")
