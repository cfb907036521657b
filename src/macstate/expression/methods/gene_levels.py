"""Single genes' levels, such as a clock gene's, for use as covariates."""

from collections.abc import Sequence

import numpy as np

from macstate.core.errors import InputError
from macstate.core.result import Check
from macstate.expression.block import Block
from macstate.expression.genes import by_any_id, symbols
from macstate.expression.methods import Columns, Method


class GeneLevels(Method):
    title = "Covariate genes"

    def __init__(self, species: str, names: Sequence[str]) -> None:
        super().__init__(species)
        found = by_any_id(names, species)
        if (found < 0).any():
            raise InputError(f"The covariate {names[int(found.argmin())]!r} is neither a column nor a {species} gene.")
        self.genes = np.unique(found)
        self.columns = [f"gene_{name}" for name in symbols(species)[self.genes]]

    def score(self, block: Block) -> Columns:
        if (absent := block.panel.columns(self.genes) < 0).any():
            raise InputError(f"The covariate gene {symbols(self.species)[self.genes[absent][0]]} was not measured.")
        return dict(zip(self.columns, np.log2(1 + block.take_normalised(self.genes).toarray()).T, strict=True))

    def check(self) -> Check:
        return Check(self.title, "pass", self.describe())

    def describe(self) -> str:
        return f"The normalised log2 level of {', '.join(symbols(self.species)[self.genes])} served as a covariate."
