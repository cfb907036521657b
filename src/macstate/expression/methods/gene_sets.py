"""Users' own gene lists, scored on the state model's features so that they do not follow depth."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from macstate.core.design import names_in
from macstate.core.errors import InputError, listing
from macstate.core.memo import Memo
from macstate.core.result import Check
from macstate.expression import genes
from macstate.expression.block import Block, Panel
from macstate.expression.gene_lists import are_symbols, read_sets, sets_in
from macstate.expression.methods import Columns, Method
from macstate.expression.ranks import RankMap
from macstate.expression.state.depth import moments

GeneLists: TypeAlias = str | os.PathLike[str] | Mapping[str, Iterable[str]] | pd.DataFrame
_LEAST_GENES = 3


def resolve_sets(lists: GeneLists, species: str) -> dict[str, dict[str, int]]:
    """Each set's names with their genes, or -1. A name of the other species goes through its orthologue."""
    if isinstance(lists, Mapping):
        sets = {str(name): names_in(own if isinstance(own, str) else map(str, own)) for name, own in lists.items()}
    else:
        sets = sets_in(lists, "The gene sets") if isinstance(lists, pd.DataFrame) else read_sets(Path(lists))
    if not (names := list(dict.fromkeys(name for members in sets.values() for name in members))):
        raise InputError("The gene sets name no genes.")
    other = genes.other(species)
    own, theirs = genes.by_any_id(names, species), genes.by_any_id(names, other)
    foreign = genes.translate(theirs, other, species)
    # Human MT1A is also an old symbol of an unrelated mouse gene.
    borrowed = (genes.symbols(other)[theirs] == np.array(names)) & (foreign >= 0) & ~are_symbols(names, species)
    gene_of = dict(zip(names, np.where((own < 0) | borrowed, foreign, own).tolist(), strict=True))
    return {name: {member: gene_of[member] for member in members} for name, members in sets.items()}


class GeneSets(Method):
    title = "Gene sets"

    def __init__(self, species: str, lists: GeneLists) -> None:
        super().__init__(species)
        self._sets = resolve_sets(lists, species)
        named = np.array([gene for own in self._sets.values() for gene in own.values()], int)
        self._genes = np.intersect1d(named, genes.ranked(species))
        self.columns = [f"set_{name}" for name in self._sets]
        self._prepared = Memo(self._prepare)

    def _prepare(self, panel: Panel) -> tuple[RankMap, sparse.csr_array, np.ndarray]:
        ranks = RankMap.on_usual(panel, self._genes)
        column = {gene: at for at, gene in enumerate(self._genes[ranks.present].tolist())}
        places = []
        for name, members in self._sets.items():
            places.append(sorted({column[gene] for gene in members.values() if gene in column}))
            missing = [member for member, gene in members.items() if gene not in column]
            if len(missing) >= len(self.coverage.get(name, {}).get("missing", ())):
                self.coverage[name] = {"genes": len(places[-1]), "of": len(members), "missing": missing}
        sizes = np.array([len(own) for own in places])
        entries = np.ones(sizes.sum()), np.concatenate(places).astype(np.int32), np.r_[0, sizes.cumsum()]
        return ranks, sparse.csc_array(entries, (len(column), len(places))).tocsr(), sizes

    def _usual(self, panel: Panel, depth: int) -> np.ndarray:
        """Each set's mean in a usual macrophage of that depth."""
        ranks, members, sizes = self._prepared(panel)
        levels = genes.abundance(self.species)[self._genes[ranks.present]]
        means = moments(levels, np.ones(len(levels)), depth)[0] @ members
        return means / np.where(sizes >= _LEAST_GENES, sizes, np.nan)

    def score(self, block: Block) -> Columns:
        ranks, members, _ = self._prepared(block.panel)
        features = ranks(block.values).levelled
        scores = features.set_means(members)
        for depth, rows in features.by_depth():
            scores[rows] -= self._usual(block.panel, depth)
        return dict(zip(self.columns, scores.T, strict=True))

    def check(self) -> Check:
        if self.left_empty:
            return super().check()
        empty = [name for name, found in self.coverage.items() if found["genes"] < _LEAST_GENES]
        thin = [name for name, found in self.coverage.items() if _LEAST_GENES <= found["genes"] < found["of"] / 2]
        message = f"{len(self._sets) - len(empty)} of {len(self._sets)} gene sets were scored."
        message += f" Left empty, with under {_LEAST_GENES} genes found: {listing(empty)}." if empty else ""
        message += f" Under half of the genes were found for {listing(thin)}." if thin else ""
        return Check(self.title, "warn" if empty or thin else "pass", message)

    def describe(self) -> str:
        return (
            "Gene sets were scored as the mean rank-based log2 level of their genes, less the level usual in "
            "macrophages."
        )
