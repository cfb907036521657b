"""The chosen path as a model for `profile`."""

from typing import Any

import pandas as pd

from macstate.core.errors import InputError
from macstate.core.modelfile import ModelFile
from macstate.core.result import Check
from macstate.discover.network.levels import Levels
from macstate.expression import genes
from macstate.expression.identifiers import match_genes, refuse_other_species
from macstate.expression.methods.smart import path_model

_ENOUGH_KNOWN = 0.7


def model_of(levels: Levels, signature: pd.DataFrame, provenance: dict[str, Any]) -> tuple[ModelFile | None, Check]:
    """`profile` knows human and mouse genes only, which a Hegemon set's rows need not be."""
    ids = {"gene": levels.symbols, "id": levels.ids}
    match = match_genes(ids, levels.species)
    try:
        if levels.species is None:
            refuse_other_species(ids, match, levels.inputs[0]["input"])
    except InputError as refusal:
        return None, Check("Model", "warn", f"No model was written. {refusal}")
    gene = pd.Series(match.genes, levels.symbols).groupby(level=0).max()[signature.index]
    known = signature.assign(symbol=genes.symbols(match.species)[gene])[gene.to_numpy() >= 0]
    steps = {int(weight): list(step["symbol"].unique()) for weight, step in known.groupby("weight")}
    if len(steps) < signature["weight"].nunique():
        message = "No model was written: a step of the path has no human or mouse gene. It is in signature.csv."
        return None, Check("Model", "warn", message)
    message = f"The model has {len(known):,} of the path's {len(signature):,} rows, as {match.species} genes."
    check = Check("Model", "pass" if len(known) >= _ENOUGH_KNOWN * len(signature) else "warn", message)
    return path_model(steps, match.species, provenance), check
