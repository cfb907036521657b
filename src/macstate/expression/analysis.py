"""What a run of `profile` is about, and what it has found: all that its views and its report draw on."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from macstate.core.design import Conditions, Design, Sheet, names_in
from macstate.core.errors import InputError
from macstate.expression.conclusions import Conclusions, as_correlation
from macstate.expression.dataset import Dataset
from macstate.expression.lineup import Lineup
from macstate.expression.pooled_calls import pool_labels


@dataclass(frozen=True)
class Study:
    """The samples to score, and what describes them."""

    dataset: Dataset
    keep: np.ndarray
    """Which of the data set's samples are in the subset. The rest of the fields are about these alone."""
    design: Design
    pools: pd.Categorical | None
    column_covariates: list[str]
    gene_covariates: list[str]
    correlated: list[str]
    options: dict[str, Any]

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        sheet: Sheet | None,
        roles: Mapping[str, str | None],
        *,
        subset: Conditions | None,
        pool: str | None,
        covariates: str | Iterable[str],
        correlate: str | Iterable[str],
    ) -> "Study":
        # An atlas's own columns take a while to read.
        named = any(value is not None for value in (sheet, *roles.values())) or subset or pool or correlate
        design = Design.build(dataset.columns() if named else pd.DataFrame(index=dataset.samples), sheet, **roles)
        keep = design.select(subset)
        design, correlated = as_correlation(design.take(keep), names_in(correlate, design.columns))
        covariates = names_in(covariates, design.columns)
        if covariates and not design.group:
            raise InputError("--covariates adjusts comparisons between groups. Give --group a column of conditions.")
        columns = [name for name in covariates if name.casefold() in map(str.casefold, design.columns)]
        genes = [name for name in covariates if name not in columns]
        options = {"subset": subset, "pool": pool, "covariates": covariates, "correlate": correlated}
        pools = pool_labels(design, pool) if pool else None
        return cls(dataset, keep, design, pools, columns, genes, correlated, options)

    @property
    def cells(self) -> bool:
        return self.dataset.unit == "cell"

    def decisions(self) -> dict[str, Any]:
        return {
            "species": self.dataset.species,
            "inputs": [part.decisions() for part in self.dataset.parts],
            "design": self.design.roles() | {name: str(value) for name, value in self.options.items() if value},
        }


@dataclass(frozen=True)
class Analysis:
    study: Study
    lineup: Lineup
    scores: pd.DataFrame
    macrophages: np.ndarray
    """Which rows of the scores are macrophages, or tissue, and deep enough to score."""
    conclusions: Conclusions
