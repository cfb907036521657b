import pandas as pd
import pytest

from macstate import InputError
from macstate.core.design import Design
from macstate.expression.dataset import open_dataset

OWN = pd.DataFrame({"file": ["x", "x", "y", "y"]}, ["WT-1", "WT-2", "X3h_KO", "KO 2"])


def test_names_match_in_any_order_case_or_punctuation():
    sheet = pd.DataFrame(
        {"Treated": ["LPS ", "lps", "none", "None", "x"], "id": ["ko_2", "3h KO", "wt.2", "WT-1", "extra"]}
    )
    design = Design.build(OWN, sheet, group="treated", control="NONE")
    assert design.labels("Treated").tolist() == ["None", "None", "lps", "lps"]
    assert design.controls().tolist() == [True, True, False, False]
    assert not design.checks


def test_a_sheet_can_be_keyed_by_one_of_the_data_s_columns():
    design = Design.build(OWN, pd.DataFrame({"name": ["y", "x"], "diet": ["fat", "chow"]}), control="chow")
    assert design.group == "diet"
    assert design.labels("diet").tolist() == ["chow", "chow", "fat", "fat"]


def test_accents_match_however_they_are_composed():
    design = Design.build(pd.DataFrame(index=["\u00e9"]), pd.DataFrame({"id": ["e\u0301"], "g": ["a"]}))
    assert design.labels("g").tolist() == ["a"]


def test_a_chance_match_is_not_taken_for_the_key():
    own = pd.DataFrame({"genes": [30, 41, 52, 63], "donor": list("aabb")})
    design = Design.build(own.add_prefix("cell", axis=0), pd.DataFrame({"age": [41, 30], "name": ["a", "b"]}))
    assert design.numbers("age").tolist() == [41, 41, 30, 30]


def test_plus_and_minus_are_not_punctuation():
    own = pd.DataFrame(index=["LPS+", "LPS-"])
    design = Design.build(own, pd.DataFrame({"id": ["lps-", "lps+"], "on": ["no", "yes"]}))
    assert design.labels("on").tolist() == ["yes", "no"]


def test_an_unmatched_name_is_shown_with_its_nearest():
    design = Design.build(OWN, pd.DataFrame({"id": ["WT-1", "WT-22", "X3h_KO", "KO 2"], "group": list("aabb")}))
    assert "'WT-2' (the sheet has 'WT-22')" in design.checks[0].message
    assert pd.isna(design.labels("group")[1])


@pytest.mark.parametrize(
    ("sheet", "roles", "cause"),
    [
        ({"id": ["p", "q"]}, {}, "no column names the samples"),
        ({"id": ["WT-1", "WT-1"], "g": ["a", "b"]}, {}, "more than once"),
        ({"id": ["WT-1"], "group": ["a"]}, {"group": "gruop"}, "Choose from: 'group'"),
        ({"id": ["WT-1"], "g": ["ctrl"]}, {"group": "g", "control": "control"}, "'ctrl'"),
        ({"id": ["WT-1"], "g": ["a"], "h": ["a"]}, {"control": "a"}, "--group"),
    ],
)
def test_a_design_that_cannot_be_meant_is_refused(sheet, roles, cause):
    with pytest.raises(InputError, match=cause):
        Design.build(OWN, pd.DataFrame(sheet), **roles)


def test_subsets():
    design = Design.build(OWN.assign(cluster=[3.0, 7.0, 3.0, 1.0]))
    assert design.select(["cluster=3,7", "file=X"]).tolist() == [True, True, False, False]
    assert design.select({"cluster": 1}).tolist() == [False, False, False, True]
    with pytest.raises(InputError, match="No sample"):
        design.select(["cluster=1", "file=x"])


GROUPS = ["none", "LPS", "KO"]


@pytest.mark.parametrize(
    ("names", "keys"),
    [
        (["bam/WT_1.sorted.bam", "bam/WT_11.sorted.bam", "bam/KO_WT_1.sorted.bam"], ["WT_1", "WT_11", "KO_WT_1"]),
        (["GSM7_a_counts", "GSM8_b_counts", "GSM9_c_counts"], ["GSM7", "GSM8", "GSM9"]),
        (["a1", "a2", "a3"], ["a1_FPKM", "a2_FPKM", "a3_FPKM"]),
    ],
)
def test_names_match_inside_paths_accessions_and_units(names, keys):
    design = Design.build(pd.DataFrame(index=names), pd.DataFrame({"group": GROUPS, "id": keys})[::-1])
    assert design.labels("group").tolist() == GROUPS


@pytest.mark.parametrize("keys", [["WT_1", "WT_2"], ["1", "2"], ["WT_2", "other"]])
def test_a_part_that_fits_several_names_or_only_some_is_no_match(keys):
    with pytest.raises(InputError, match="no column names"):
        Design.build(pd.DataFrame(index=["WT_1_LPS", "WT_1_none", "WT_2_LPS"]), pd.DataFrame({"id": keys}))


@pytest.mark.parametrize(
    "text",
    [
        "mouse,group\n#1,none\n#2,LPS\n# a note,\n#3,KO\n",
        "mouse,#1,#2,#3\ngroup,none,LPS,KO\nage,3,4,5\n",
        '!Series_title\t"x"\n!Sample_title\t"#1"\t"#2"\t"#3"\n'
        '!Sample_characteristics_ch1\t"group: none"\t"age: 4"\t"group: KO"\n'
        '!Sample_characteristics_ch1\t"age: 3"\t"group: LPS"\t""\n'
        '!series_matrix_table_begin\n"ID_REF"\t"GSM1"\t"GSM2"\t"GSM3"\n!series_matrix_table_end\n',
    ],
    ids=["numbered mice", "turned", "series matrix"],
)
def test_other_kinds_of_sheet(tmp_path, text):
    (path := tmp_path / "sheet.txt").write_text(text)
    assert Design.build(pd.DataFrame(index=["#1", "#2", "#3"]), path).labels("group").tolist() == GROUPS


def test_studies_with_the_same_sample_names(tmp_path, counts):
    for study in "GSE1", "GSE2":
        counts.iloc[::20, :2].to_csv(tmp_path / f"{study}_counts.csv")
    own = open_dataset(tmp_path).columns()
    once = pd.DataFrame({"id": ["M0_2", "M0_1"], "group": list("ba")})
    assert Design.build(own, once).labels("group").tolist() == list("abab")
    twice = pd.concat([once.assign(group=list("dc"), study="GSE2"), once.assign(study="GSE1")], ignore_index=True)
    assert Design.build(own, twice).labels("group").tolist() == list("abcd")


def test_the_workbook_s_sheet_that_names_the_samples_is_used(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        pd.DataFrame(1, ["TNF", "IL6"], list("abc")).to_excel(book, sheet_name="counts")
        pd.DataFrame({"group": GROUPS}, list("abc")).to_excel(book, sheet_name="samples")
    assert Design.build(pd.DataFrame(index=list("abc")), path).labels("group").tolist() == GROUPS
