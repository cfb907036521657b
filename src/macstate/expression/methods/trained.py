"""What users' own models share when they meet another study, which may be of the other species."""

from dataclasses import replace

import numpy as np
import pandas as pd

from macstate.core.modelfile import ModelFile
from macstate.core.result import Check
from macstate.expression import genes
from macstate.expression.methods import Method


def own_genes(symbols: np.ndarray, source: str, species: str) -> np.ndarray:
    """Symbols of `source` as genes of `species`; -1 for none, or for one that is already taken."""
    found = genes.translate(genes.by_symbol(symbols, source), source, species)
    return np.where(pd.Index(found).duplicated(), -1, found)


def usual_gap(symbols: np.ndarray, source: str, species: str) -> np.ndarray:
    """How far each gene's orthologue usually lies above it, in log2. That is no part of a state."""
    here, there = own_genes(symbols, source, species), genes.by_symbol(symbols, source)
    return np.nan_to_num(genes.abundance(species)[here] - genes.abundance(source)[there])


class Trained(Method):
    """A method that runs on the user's own `model`."""

    model: ModelFile

    @property
    def source(self) -> str:
        """The species that it was trained on."""
        return self.model.settings["species"]

    def origin(self) -> str:
        through = f", applied through {self.species} orthologues" if self.source != self.species else ""
        return f"{self.model.provenance['trained_on']}{through}"

    def check(self) -> Check:
        check = super().check()
        if self.source == self.species or self.left_empty:
            return check
        caution = (
            f"It was trained on {self.source} cells, and is applied through orthologues. The two species answer "
            "a stimulus with partly different genes, so its held-out accuracy does not hold here."
        )
        return replace(check, status="warn", message=f"{check.message} {caution}")
