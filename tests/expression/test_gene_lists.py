import pandas as pd
import pytest

from macstate import InputError
from macstate.expression import genes
from macstate.expression.methods.gene_sets import resolve_sets

SETS = {"M1": ["TNF", "IL6", "CXCL9", "GBP5"], "M2": ["MRC1", "CD163", "ALOX15"]}
LONG = pd.DataFrame([(name, gene) for name, own in SETS.items() for gene in own], columns=["source", "target"])
WIDE = pd.DataFrame({name: pd.Series(own) for name, own in SETS.items()})
TEXTS = {
    "sets.gmt": "".join("\t".join([name, "na", *own]) + "\n" for name, own in SETS.items()),
    "undescribed.gmt": "".join("\t".join([name, *own]) + "\n" for name, own in SETS.items()),
    "columns.csv": WIDE.to_csv(index=False),
    "sets.gmx": "M1\tM2\nna\tna\n" + WIDE.to_csv(sep="\t", index=False, header=False),
    "long.csv": LONG.to_csv(sep=";", index=False, header=["my list", "Gene"]),
    "bare.csv": LONG.to_csv(index=False, header=False),
    "titled.csv": "Table S1\n\n" + LONG.to_csv(index=False),
    "titled_columns.csv": "Table S1,\n" + WIDE.to_csv(index=False),
    "markers.csv": LONG.assign(fc=1.5, entrez=range(1, 8)).to_csv(header=["cluster", "gene", "fc", "entrez"]),
}


def names(lists):
    return {name: list(own) for name, own in resolve_sets(lists, "human").items()}


@pytest.mark.parametrize("name", TEXTS)
def test_every_layout_gives_the_same_sets(tmp_path, name):
    (tmp_path / name).write_text(TEXTS[name])
    assert names(tmp_path / name) == SETS


def test_frames_workbooks_and_text(tmp_path):
    WIDE.to_excel(tmp_path / "sets.xlsx", index=False)
    joined = {name: ", ".join(own) for name, own in SETS.items()}
    assert names(LONG) == names(WIDE) == names(tmp_path / "sets.xlsx") == names(joined) == SETS


@pytest.mark.parametrize("heading", ["", "gene\n"])
def test_a_plain_list_is_one_set(tmp_path, heading):
    (tmp_path / "M1.txt").write_text(heading + "\n".join(SETS["M1"]))
    assert names(tmp_path / "M1.txt") == {"M1": SETS["M1"]}


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", LONG.assign(weight=[1, -1, 1, 1, 1, 1, 1]).to_csv(index=False), "negative values"),
        ("a.csv", "gene,rank\nTNF,1\nIL6,2\nGBP5,3\n", "cannot be made out"),
        ("a.txt", "one\tna\tTNF\tIL6\ntwo\tna\tMRC1\tCD163\nthree\tna\tGBP5\tIRF1\n", "ends in .gmt"),
        ("a.gmt", "TNF\nIL6\n", "line 1"),
    ],
)
def test_what_is_ambiguous_is_refused(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        names(tmp_path / name)


def test_the_other_species_symbol_is_not_taken_for_an_old_one():
    found = resolve_sets({"a": ["MT1A", "CA3", "TNF", "Ly6c2"]}, "mouse")["a"]
    assert genes.symbols("mouse")[list(found.values())].tolist() == ["Mt1", "Car3", "Tnf", "Ly6c2"]
