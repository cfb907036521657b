import numpy as np
import pytest
from helpers import ids, read, state

from macstate import InputError, simulate
from macstate.expression import genes
from macstate.expression.identifiers import match_genes


def resolve(names, species=None):
    match = match_genes({"id": names}, species)
    return [genes.symbols(match.species)[gene] if gene >= 0 else None for gene in match.genes]


@pytest.mark.parametrize(
    ("name", "symbol"),
    [
        (" tnf ", "TNF"), ("IL8", "CXCL8"), ("IRG1", "ACOD1"), ("ENSG00000232810.4", "TNF"),
        ("ENST00000449264.3", "TNF"), ("NM_000594.4", "TNF"), ("TNF|7124", "TNF"), ("ENSG00000232810_TNF", "TNF"),
        ("TNF: tumor necrosis factor", "TNF"), ("HLA.DRA", "HLA-DRA"), ("GRCh38_TNF", "TNF"), ("nothing", None),
        ("7-Sep", "SEPTIN7"), ("Sep-07", "SEPTIN7"), ("07. Mrz", "MARCHF7"), ("2021-03-07", "MARCHF7"),
        ("3/7/2021", "MARCHF7"), ("44262", "MARCHF7"), ("1-Mar", None),
    ],
)  # fmt: skip
def test_spellings(name, symbol):
    assert resolve([name, "IL6", "CD14"], "human")[0] == symbol


@pytest.mark.parametrize(
    "form",
    ["{entrez}_{symbol}", "{entrez}|{symbol}", "MSTRG.{entrez}|{symbol}", "{symbol}_chr6", '="{symbol}"',
     "{symbol}-201", "AK0{entrez} // {symbol} // a protein", "GeneID:{entrez}", "hg38_{symbol}"],
)  # fmt: skip
def test_ids_of_several_parts(counts, form):
    symbols = counts.index[::50]
    names = [
        form.format(symbol=own, entrez=entrez) for own, entrez in zip(symbols, ids(symbols, "entrez"), strict=True)
    ]
    assert resolve(names) == list(symbols)


def test_r_s_numbered_repeats_are_rows_of_their_gene():
    assert resolve(["TNF", "TNF.1", "IL6.1", "CD14"], "human") == ["TNF", "TNF", None, "CD14"]


def test_a_current_symbol_beats_an_alias():
    assert resolve(["Zbp1", "Igf2bp1"], "mouse") == ["Zbp1", "Igf2bp1"]
    assert resolve(["IL8", "CXCL8"], "human") == [None, "CXCL8"]


def test_row_numbers_are_not_entrez_ids():
    assert resolve(["7124", "3569.0", "929"]) == ["TNF", "IL6", "CD14"]
    assert not any(resolve([str(row) for row in range(1, 20000)]))


@pytest.mark.parametrize("species", genes.SPECIES)
@pytest.mark.parametrize("kind", ["ensembl", "transcript", "entrez", "upper", "lower"])
def test_every_kind_of_id_gives_the_species_and_the_call(species, kind):
    table = simulate.bulk_counts(["M0", "IL4", "IFNg"], species)
    table.index = getattr(table.index.str, kind)() if kind in ("upper", "lower") else ids(table.index, kind, species)
    table = table[table.index.notna()]
    assert match_genes({"id": table.index.to_numpy()}).species == species
    assert state(table)["state"].tolist() == ["M0", "IL4", "IFNg"]


@pytest.mark.parametrize("scale", [lambda values: values, lambda values: np.log2(1 + values)])
def test_rows_of_one_gene_are_added_on_the_linear_scale(counts, scale):
    split = counts.loc[["TYROBP", *counts.index, "TYROBP"]]
    np.testing.assert_allclose(read(scale(split)).loc["TYROBP"], 3 * counts.loc["TYROBP"], rtol=1e-5)


def test_a_species_that_the_genes_contradict_is_refused(counts):
    with pytest.raises(InputError, match="has human genes"):
        state(counts, species="mouse")


def test_other_species_are_refused(counts):
    foreign = genes.resource("genes/other_species").to_pandas().query("species == 'rat'")["key"].tolist()
    mouse = simulate.bulk_counts(["M0"], "mouse")
    rat = mouse.set_axis([*foreign[:600], *mouse.index[600:]])
    pig = counts.rename(lambda name: name.replace("HLA-", "SLA-"))
    by_id = counts.reset_index().set_axis([f"ENSRNOG{row:011}" for row in range(len(counts))])
    for table, animal in (
        (rat, "rat"),
        (pig, "pig"),
        (by_id, "another species"),
        (by_id.iloc[:, 1:], "another species"),
    ):
        with pytest.raises(InputError, match=f"those of {animal}"):
            state(table)
    assert state(pig, species="human")["state"].iloc[0] == "M0"
