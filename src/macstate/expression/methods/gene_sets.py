"""Users' own gene lists, scored on the state model's features so that they do not follow depth."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
from scipy import sparse

from macstate.core.errors import InputError, listing
from macstate.core.grid import read_lines
from macstate.core.memo import Memo
from macstate.core.result import Check
from macstate.expression import genes
from macstate.expression.block import Block, Panel
from macstate.expression.methods import Columns, Method
from macstate.expression.ranks import RankMap
from macstate.expression.state.depth import moments

GeneLists = str | os.PathLike[str] | Mapping[str, Iterable[str]]
_LEAST_GENES = 3


def read_gmt(path: Path) -> dict[str, list[str]]:
    """A set on each line: its name, a description, and its genes."""
    sets: dict[str, list[str]] = {}
    for number, line in enumerate(read_lines(path), 1):
        cells = [cell.strip(' "') for cell in line.split(next((mark for mark in "\t;," if mark in line), None))]
        if not any(cells) or line.startswith("#"):
            continue
        if len(cells) < 3 or cells[0] in sets:
            raise InputError(
                f"{path}, line {number}: a GMT line is a name of its own, a description and then genes, separated "
                f"by tabs. This one starts with {cells[0][:40]!r}."
            )
        sets[cells[0]] = [cell for cell in cells[2:] if cell]
    return sets


def resolve_sets(lists: GeneLists, species: str) -> dict[str, dict[str, int]]:
    """Each set's names with their genes, or -1. A name that this species lacks goes through its orthologue."""
    sets = (
        {str(name): list(map(str, own)) for name, own in lists.items()}
        if isinstance(lists, Mapping)
        else read_gmt(Path(lists))
    )
    if not (names := list(dict.fromkeys(name for members in sets.values() for name in members))):
        raise InputError("The gene sets name no genes.")
    other = genes.other(species)
    own, foreign = genes.by_any_id(names, species), genes.translate(genes.by_any_id(names, other), other, species)
    gene_of = dict(zip(names, np.where(own >= 0, own, foreign).tolist(), strict=True))
    return {name: {member: gene_of[member] for member in members} for name, members in sets.items()}


class GeneSets(Method):
    title = "Gene sets"

    def __init__(self, species: str, lists: GeneLists) -> None:
        super().__init__(species)
        self._sets = resolve_sets(lists, species)
        self._genes = np.intersect1d(
            [gene for own in self._sets.values() for gene in own.values()], genes.ranked(species)
        )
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
        entries = (
            np.repeat(1 / np.maximum(sizes, 1), sizes),
            np.concatenate(places).astype(np.int32),
            np.r_[0, sizes.cumsum()],
        )
        return ranks, sparse.csr_array(entries, (len(places), len(column))), sizes

    def score(self, block: Block) -> Columns:
        ranks, members, sizes = self._prepared(block.panel)
        features = ranks(block.values).levelled
        scores = (features.excess @ members.T).toarray() + features.floor[:, None]
        usual = genes.abundance(self.species)[self._genes[ranks.present]]
        for depth, rows in features.by_depth():
            scores[rows] -= members @ moments(usual, np.ones(len(usual)), depth)[0]
        return dict(zip(self.columns, np.where(sizes >= _LEAST_GENES, scores, np.nan).T, strict=True))

    def check(self) -> Check:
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
