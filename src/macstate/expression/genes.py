"""The shipped gene tables. Inside macstate a gene is its row number in its species' table."""

from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from macstate.resources import RESOURCES

SPECIES = ("human", "mouse")


@cache
def resource(name: str) -> pa.Table:
    return pa.parquet.ParquetFile(RESOURCES / f"{name}.parquet").read(use_threads=False)


@cache
def symbols(species: str) -> np.ndarray:
    return resource(f"genes/{species}")["symbol"].to_numpy()


@cache
def lengths(species: str) -> np.ndarray:
    """Bases in each gene's exons; the median where that is not known."""
    known = resource(f"genes/{species}")["length"].to_numpy()
    return np.where(known > 0, known, np.median(known[known > 0]))


def look_up(keys: pa.Array, species: str, kind: str) -> np.ndarray:
    """The gene of each upper-case key of one kind (symbol, ensembl, entrez, transcript), or -1."""
    if keys.null_count == len(keys):
        return np.full(len(keys), -1)
    table = resource(f"genes/{species}_{kind}")
    coded = pc.dictionary_encode(keys)
    # Hash the user's keys and scan ours, which are many more.
    at = pc.index_in(table["key"], value_set=coded.dictionary.cast(table["key"].type)).fill_null(-1).to_numpy()
    genes = np.full(len(coded.dictionary) + 1, -1)
    genes[at[at >= 0]] = table["gene"].to_numpy()[at >= 0]
    return genes[coded.indices.fill_null(-1).to_numpy()]


def by_symbol(names: object, species: str) -> np.ndarray:
    """The gene of each current or old symbol, or -1."""
    return look_up(pc.utf8_upper(pa.array(names, pa.string(), from_pandas=True)), species, "symbol")


def by_any_id(names: object, species: str) -> np.ndarray:
    """As `by_symbol`, for a list that may mix symbols with Ensembl and Entrez ids."""
    keys = pc.replace_substring_regex(pc.utf8_upper(pa.array(names, pa.string())), r"^(ENS\w+)\.\d+$", r"\1")
    return np.max([look_up(keys, species, kind) for kind in ("symbol", "ensembl", "entrez")], axis=0)


@cache
def orthologues(species: str, *only: str) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of a gene of `species` and one of the other, best supported first.

    `only` names flags that a pair must have: "ensembl" or "one_to_one".
    """
    table = resource("genes/orthologues").sort_by([("one_to_one", "descending"), ("support", "descending")])
    for flag in only:
        table = table.filter(table[flag])
    ours, theirs = (by_symbol(table[name].to_numpy(), name) for name in (species, other(species)))
    return ours, theirs


@cache
def best_orthologue(species: str) -> np.ndarray:
    """For each gene of `species` its best-supported partner, or -1. Index -1 gives -1 too."""
    ours, theirs = orthologues(species)
    best = np.full(len(symbols(species)) + 1, -1)
    best[ours[::-1]] = theirs[::-1]
    return best


def translate(genes: np.ndarray, source: str, target: str) -> np.ndarray:
    return genes if source == target else best_orthologue(source)[genes]


def other(species: str) -> str:
    return SPECIES[1 - SPECIES.index(species)]


@cache
def abundance(species: str) -> np.ndarray:
    """Each gene's usual log2(CPM + 4) in macrophages; NaN where none is stored, and at index -1."""
    table = resource(f"state/abundance_{species}")
    level = np.full(len(symbols(species)) + 1, np.nan)
    level[by_symbol(table["gene"].to_numpy(), species)] = table["level"].to_numpy()
    level[-1] = np.nan
    return level


def ranked(species: str) -> np.ndarray:
    """The genes with a usual abundance: markers, and coding genes that are conserved or expressed."""
    return np.flatnonzero(np.isfinite(abundance(species)))
