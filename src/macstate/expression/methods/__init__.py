"""A method scores blocks that the runner has read, matched to genes and made linear."""

from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from macstate.core.errors import listing
from macstate.core.result import Check
from macstate.expression.block import Block
from macstate.expression.genes import symbols

Columns = dict[str, np.ndarray]
Sums = dict[str, np.ndarray]
LEAST_COHORT = 3
LEAST_COVERAGE, _GOOD_COVERAGE = 0.4, 0.5


class Method:
    """Subclasses define `score`. One that is relative to the cohort also defines `gather` and `finish`."""

    title: ClassVar[str]
    citation: ClassVar[str] = ""
    relative: ClassVar[bool] = False
    columns: list[str]
    categories: dict[str, list[str]] = {}  # noqa: RUF012
    """The columns that are codes into a list of names."""
    genes: np.ndarray
    """For a relative method: the only genes that its blocks need to hold."""
    on_everyone = False
    """Whether other cells, and empty ones, are scored too."""
    least_coverage = LEAST_COVERAGE

    def __init__(self, species: str) -> None:
        self.species = species
        self.coverage: dict[str, Any] = {}
        self.left_empty = ""

    def gather(self, block: Block, members: np.ndarray) -> Sums:
        """Statistics of the block's members of the cohort, which the runner adds up."""
        raise NotImplementedError

    def finish(self, sums: Sums, cohort: int) -> None:
        raise NotImplementedError

    def score(self, block: Block) -> Columns:
        """Some or all of `columns`, with a value for each of the block's samples."""
        raise NotImplementedError

    def table(self, scores: Columns) -> dict[str, Any]:
        """The columns to report, from every sample's scores."""
        return scores | {
            name: pd.Categorical.from_codes(np.nan_to_num(scores[name], nan=-1).astype(np.int16), levels)
            for name, levels in self.categories.items()
        }

    def describe(self) -> str:
        """A sentence for the methods paragraph."""
        raise NotImplementedError

    def cover(self, wanted: np.ndarray, present: np.ndarray, weights: Iterable[np.ndarray]) -> bool:
        """Record the worst coverage so far, by the genes' weight in each score, and say if it is enough."""
        shares = np.array([weight / weight.sum() for weight in weights])
        share = float((shares @ present).min())
        if round(share, 9) <= self.coverage.get("weight", 1):
            heaviest = np.argsort(-shares.max(axis=0), kind="stable")
            missing = symbols(self.species)[wanted[heaviest][(~present & (wanted >= 0))[heaviest]]].tolist()
            self.coverage = {
                "genes": int(present.sum()),
                "of": len(present),
                "weight": round(share, 9),
                "missing": missing,
            }
            if share < self.least_coverage:
                self.left_empty = f"the genes present carry only {share:.0%} of its weight"
        return share >= self.least_coverage

    def check(self) -> Check:
        if self.left_empty:
            return Check(self.title, "warn", f"{self.title} is left empty: {self.left_empty}.")
        found = self.coverage
        message = f"{self.title}: {found['genes']} of {found['of']} genes, with {found['weight']:.0%} of the weight."
        message += f" Missing, heaviest first: {listing(found['missing'], 4)}." if found["missing"] else ""
        if found["weight"] >= _GOOD_COVERAGE:
            return Check(self.title, "pass", message)
        return Check(self.title, "warn", f"{message} Do not compare its scores with those of other studies.")
