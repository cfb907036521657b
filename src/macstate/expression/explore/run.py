"""Gathers the papers' views, and tests their gene lists against the user's pathways."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from macstate.core.errors import InputError
from macstate.core.result import Check, Section
from macstate.core.tables import read_frame
from macstate.expression import genes
from macstate.expression.analysis import Analysis
from macstate.expression.explore import Exploration, Views, macidr, macspectrum, smart
from macstate.expression.explore.sample import Sample
from macstate.expression.identifiers import match_genes
from macstate.expression.methods.gene_sets import GeneLists, resolve_sets
from macstate.expression.methods.macidr import Macidr
from macstate.expression.state.calls import NO_CALLS
from macstate.expression.state.model import REST
from macstate.stats.enrichment import over_representation

_LEAST_CONTRIBUTION = 0.005


def papers_views(analysis: Analysis, options: Exploration, contributions: pd.DataFrame | None) -> Views:
    if not analysis.macrophages.any():
        return Views(checks=[Check("Explore", "warn", "There are no macrophages to explore.")])
    sample, methods, comparison = Sample.draw(analysis), analysis.lineup.scored, analysis.conclusions.comparison
    used = f"The papers' views use {len(sample.scores):,} of {analysis.macrophages.sum():,} macrophages."
    found = Views(checks=[Check("Explore", "pass", used)])
    if "smart" in methods:
        found.add(smart.views(sample, comparison.contrasts if comparison else [], options.fold))
    if isinstance(method := methods.get("macidr"), Macidr):
        found.add(macidr.views(sample, method))
    if "macspectrum" in methods:
        own = None if options.gene_table is None else _own_genes(Path(options.gene_table), sample.species)
        found.add(macspectrum.views(sample, methods["macspectrum"].genes, options.fold, own, analysis.study.correlated))
    if options.pathways is not None:
        lists = found.gene_lists | ({} if contributions is None else _behind_calls(contributions))
        found.add(_enrichment(sample, lists, options.pathways))
    return found


def _behind_calls(contributions: pd.DataFrame) -> dict[str, Sequence[str]]:
    adding = contributions[contributions.drop(columns="gene").max(axis=1) > _LEAST_CONTRIBUTION]
    by_call = adding.groupby(level=0, sort=False)["gene"]
    return {f"behind the {call} calls": list(own) for call, own in by_call if call not in (REST, *NO_CALLS)}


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
