"""Gathers the papers' views, and tests their gene lists against the user's pathways."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from macstate.core.errors import InputError
from macstate.core.result import Section
from macstate.core.tables import read_frame
from macstate.expression import genes
from macstate.expression.explore import Views, macidr, macspectrum, smart
from macstate.expression.explore.sample import Sample
from macstate.expression.identifiers import match_genes
from macstate.expression.methods import Method
from macstate.expression.methods.gene_sets import GeneLists, resolve_sets
from macstate.expression.methods.macidr import Macidr
from macstate.expression.state.calls import NO_CALLS
from macstate.expression.state.model import REST
from macstate.stats.enrichment import over_representation
from macstate.stats.groups import Contrast

_LEAST_CONTRIBUTION = 0.005


def explore(
    sample: Sample,
    methods: Mapping[str, Method],
    contributions: pd.DataFrame | None,
    contrasts: Sequence[Contrast],
    numbers: Sequence[str],
    fold: float,
    gene_table: str | os.PathLike[str] | None,
    pathways: GeneLists | None,
) -> Views:
    found = Views()
    if "smart" in methods:
        found.add(smart.views(sample, contrasts, fold))
    if isinstance(method := methods.get("macidr"), Macidr):
        found.add(macidr.views(sample, method))
    if "macspectrum" in methods:
        own = None if gene_table is None else _own_genes(Path(gene_table), sample.species)
        found.add(macspectrum.views(sample, methods["macspectrum"].genes, fold, own, numbers))
    if pathways is not None:
        for state, own in () if contributions is None else contributions.groupby(level=0, sort=False):
            behind = own.loc[own.drop(columns="gene").max(axis=1) > _LEAST_CONTRIBUTION, "gene"]
            if state not in (REST, *NO_CALLS):
                found.gene_lists[f"behind the {state} calls"] = list(behind)
        found.add(_enrichment(sample, found.gene_lists, pathways))
    return found


def _own_genes(path: Path, species: str) -> np.ndarray:
    """The genes of a table or a plain list, from either species."""
    table = read_frame(path)
    match = match_genes({name: [name, *table[name]] for name in table})
    if not match.found:
        raise InputError(f"{path} names no human or mouse genes.")
    return genes.translate(match.genes, match.species, species)


def _enrichment(sample: Sample, lists: Mapping[str, Sequence[str]], pathways: GeneLists) -> Views:
    symbols = genes.symbols(sample.species)
    sets = {
        name: {symbols[gene] for gene in own.values() if gene >= 0}
        for name, own in resolve_sets(pathways, sample.species).items()
    }
    table = over_representation(lists, sets, set(sample.symbols[sample.values.sum(axis=0) > 0]))
    text = (
        "Each gene list above against your sets, with the detected genes as background. The lists behind our calls "
        "and along the branches are drawn from immune genes to begin with. All tests are in enrichment.csv."
    )
    return Views({"enrichment": table}, [Section("Pathways", text, [table.drop(columns="genes").head(50)])])
