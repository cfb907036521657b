"""Users' gene sets as they save them: a GMT file, a column for each set, or a row for each gene of a set."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from macstate.core.errors import InputError, listing
from macstate.core.grid import read_lines
from macstate.core.tables import distinct, read_frame
from macstate.expression import genes

Sets = dict[str, list[str]]
_SET_HEADING = re.compile(
    r"(?i)^((gene.?)?set|gs|signature|source|term|pathway|module|cluster|program(me)?|list|group|state)s?(.?name)?$"
)
_BLANKS = {"", "na", "nan", "n/a", "none"}


def read_sets(path: Path) -> Sets:
    if ".gmt" in map(str.lower, path.suffixes):
        return _gmt(path)
    table = read_frame(path)
    if table.shape[1] == 1:  # Its heading may be its first gene.
        return {path.name.partition(".")[0]: [*table.columns[are_symbols(list(table))], *table.iloc[:, 0]]}
    return sets_in(_below_title(table), str(path))


def _below_title(table: pd.DataFrame) -> pd.DataFrame:
    """Where most rows are short, a title can pass for the header. It leaves a column of text without a name."""
    nameless = table.filter(regex=r"^column \d+$")
    if all(cells.str.isdigit().all() for _, cells in nameless.items()):
        return table
    full = np.flatnonzero((table.head(10) != "").all(axis=1))
    if not len(full) or are_symbols(names := list(table.iloc[full[0]])).all():
        return table
    return table[full[0] + 1 :].set_axis(distinct(names), axis=1)


def are_symbols(names: list[str], species: str | None = None) -> np.ndarray:
    """Which names are Ensembl ids or current symbols, in any letter case. Many plain words are old symbols."""
    upper = np.char.upper(np.array(names, str))
    found = np.char.startswith(upper, "ENSG0") | np.char.startswith(upper, "ENSMUSG0")
    for own in [species] if species else genes.SPECIES:
        found |= np.char.upper(genes.symbols(own)[genes.by_symbol(upper, own)].astype(str)) == upper
    return found


def _gmt(path: Path) -> Sets:
    """A set on each line: its name, a description, and its genes."""
    sets: Sets = {}
    for number, line in enumerate(read_lines(path), 1):
        cells = [cell.strip(' "') for cell in line.split(next((mark for mark in "\t;," if mark in line), None))]
        if not any(cells) or line.startswith("#"):
            continue
        if len(cells) < 2 or cells[0] in sets:
            raise InputError(
                f"{path}, line {number}: a GMT line is a name of its own, a description and then genes, separated "
                f"by tabs. This one starts with {cells[0][:40]!r}."
            )
        sets[cells[0]] = cells[1:]
    # Those who type a GMT file often leave the descriptions out.
    second = [cells[0] if cells[0] != name else "" for name, cells in sets.items()]
    first_gene = 0 if second and are_symbols(second).mean() > 0.5 else 1
    return {name: [cell for cell in cells[first_gene:] if cell] for name, cells in sets.items()}


def sets_in(table: pd.DataFrame, source: str) -> Sets:
    table = table.rename(columns=str).astype(object).fillna("").astype(str)
    filled = {name: cells[~cells.str.lower().isin(_BLANKS)] for name, cells in table.items()}
    numbers = {name: pd.to_numeric(cells.str.replace(",", "."), errors="coerce") for name, cells in filled.items()}
    if signed := [name for name, values in numbers.items() if (values < 0).any()]:
        raise InputError(
            f"{source}: column {listing(signed, 2)} has negative values, and a set is scored by the mean of its "
            "genes. Give the genes that go up and those that go down as sets of their own."
        )
    shares = {name: _gene_share(cells) for name, cells in filled.items() if len(cells)}
    label = next((name for name in shares if _SET_HEADING.match(name) and filled[name].duplicated().any()), None)
    # Any whole number can pass for an Entrez id, so names come first.
    listed = sorted(
        (name for name in shares if name != label and shares[name] > 0.5),
        key=lambda name: (numbers[name].notna().all(), -shares[name]),
    )
    first = table.columns[0]
    if label is None and len(shares) == 2 and filled[first].duplicated().mean() >= 0.5:
        label, listed = first, [name for name in listed if name != first]
    if label and listed:
        sets = {name: list(own) for name, own in filled[listed[0]].groupby(filled[label], sort=False)}
        return sets | ({label: [listed[0], *sets[label]]} if label in sets else {})  # The table has no header.
    if listed and len(listed) == len(shares) and len({numbers[name].notna().all() for name in listed}) == 1:
        return {name: list(filled[name]) for name in shares}
    raise InputError(
        f"{source}: the gene sets cannot be made out from the columns {listing(table.columns)}. Give each set a "
        "column of genes under its name, or use two columns, 'set' and 'gene', or a file that ends in .gmt."
    )


def _gene_share(cells: pd.Series) -> float:
    names = cells.unique()[:500]
    return float(np.mean(np.max([genes.by_any_id(names, species) for species in genes.SPECIES], axis=0) >= 0))
