"""Tables as sequencing companies, quantifiers and authors deposit them."""

import shutil
import tarfile

import numpy as np
import pandas as pd
import pytest
from helpers import assert_reads_as, read
from hypothesis import given
from hypothesis import strategies as st

import macstate
from macstate import InputError, simulate
from macstate.core import grid
from macstate.expression.dataset import open_dataset
from macstate.expression.formats.scan import scan

NAMES = ["ctrl_1", "ctrl_2", "ctrl_3", "IL4_1", "IL4_2", "IL4_3"]


@pytest.fixture(scope="module")
def table():
    return simulate.bulk_counts(["M0"] * 3 + ["IL4"] * 3).iloc[::12].set_axis(NAMES, axis=1)


def fpkm(table):
    return (table / table.sum() * 1e5).div(np.resize([0.5, 1, 2, 3.3, 7], len(table)), axis=0).round(4)


def means(table):
    return pd.DataFrame({"ctrl": table.iloc[:, :3].mean(axis=1), "IL4": table.iloc[:, 3:].mean(axis=1)})


def de(table):
    change = np.log2(1 + means(table)).diff(axis=1)["IL4"]
    return pd.DataFrame({"log2FoldChange": change, "t": 3 * change, "padj": np.exp(-abs(change))})


def warnings(data):
    return [check.message for part in open_dataset(data).parts for check in part.checks() if check.status != "pass"]


EXTRAS = {
    "with tests": lambda t: [t.add_suffix("_count"), fpkm(t).add_suffix("_fpkm"), means(t).add_prefix("vs_"), de(t)],
    "units without separators": lambda t: [t.add_suffix("Count"), fpkm(t).add_suffix("FPKM")],
    "a unit for some": lambda t: [t.add_prefix("count."), fpkm(t).iloc[:, :5].add_prefix("FPKM.")],
    "SARTools": lambda t: [t, (t / 1.3).round().add_prefix("norm."), means(t / 1.3).round(), de(t)],
    "logs": lambda t: [t, np.log2(1 + fpkm(t)).add_prefix("log2(FPKM+1) ")],
    "unnamed units": lambda t: [t, fpkm(t)],
    "Ballgown": lambda t: [(3.3 * t).add_prefix("cov."), t.add_prefix("FPKM."), t[[]].assign(num_exons=3)],
    "Cuffdiff": lambda t: [t, (0.6 * t).add_suffix("_conf_lo"), (1.4 * t).add_suffix("_conf_hi")],
    "Illumina": lambda t: [t, (t / (9 + t)).add_prefix("Detection-"), (t / 20).add_suffix(".BEAD_STDERR")],
    "means": lambda t: [t, means(t)],
    "totals": lambda t: [t, t.agg(["sum", "max", "std"], axis=1), t.mean(axis=1).rename("rowMeans")],
}  # fmt: skip


@pytest.mark.parametrize("name", EXTRAS)
def test_each_sample_is_read_once_and_nothing_else(tmp_path, table, name):
    pd.concat(EXTRAS[name](table), axis=1).to_csv(path := tmp_path / "table.csv")
    assert_reads_as(path, table)
    assert not warnings(path)


@pytest.mark.parametrize(
    "names",
    [
        ["WT_1", "siSTAT", "Stat_KO", "LFC_1", "Start", "GC"],
        ["1", "2", "3", "Norm_1", "Norm_2", "Norm_3"],
        ["WT_1", "WT_2", "WT_SD_1", "WT_SD_2", "STD_1", "KO_ID"],
        ["CoV_1", "CoV_2", "CoV_3", "RAW_1", "RAW_2", "RAW_3"],
    ],
)
def test_unlucky_names_lose_no_sample(table, names):
    assert_reads_as(table.set_axis(names, axis=1), table.set_axis(names, axis=1))


@pytest.mark.parametrize("shares", [{"half": 0.5}, {"5%": 0.05, "50%": 0.5}])
def test_a_mixture_made_on_purpose_is_a_sample(table, shares):
    blends = {name: (1 - share) * table["ctrl_1"] + share * table["IL4_1"] for name, share in shares.items()}
    mixed = table.assign(**blends).round().astype(int)
    assert_reads_as(mixed, mixed)


def test_stimulated_samples_stay_in_a_table_of_responsive_genes(data):
    whole = read(data / "expression/gse115354/lact_gene.csv.gz")
    cut = whole.loc[np.log2(1 + whole).var(axis=1).nlargest(600).index]
    assert_reads_as(cut, cut)


def test_means_serve_where_there_is_nothing_else(table):
    expected = means(table).add_suffix("_mean")
    assert_reads_as(pd.concat([expected, (means(table) / 9).add_suffix("_sd"), de(table)], axis=1), expected)
    assert "no replicates" in warnings(expected)[0]


def test_cuffdiff_s_tests_give_each_group_once(table):
    levels = fpkm(table).iloc[:, 2:5]
    tests = [
        de(table).assign(sample_1=one, sample_2=other, value_1=levels[one], value_2=levels[other])
        for one, other in [levels.columns[:2], levels.columns[::2], levels.columns[1:]]
    ]
    assert_reads_as(pd.concat(tests), levels)


@pytest.mark.parametrize(
    ("header", "names"),
    [
        (",ctrl,,,IL4,,\ngene,1a,2a,3a,1a,2a,3a", [f"{name}a" for name in NAMES]),
        ("gene,ctrl,,,IL4,,\n,a,b,c,a,b,c", [f"{group}_{own}" for group in ("ctrl", "IL4") for own in "abc"]),
    ],
)
def test_two_header_rows_name_the_samples_together(tmp_path, table, header, names):
    (path := tmp_path / "table.csv").write_text(f"{header}\n{table.to_csv(header=False)}")
    assert_reads_as(path, table.set_axis(names, axis=1))


def test_long_tables(table):
    long = table.reset_index().melt("gene", var_name="sample", value_name="count")
    assert_reads_as(long, table)
    parts = long["sample"].str.split("_", expand=True)
    detected = long.assign(sample=parts[0], replicate=parts[1].astype(int)).query("count > 0")
    assert_reads_as(detected, table[table.any(axis=1)])


def test_several_tables_on_one_sheet(tmp_path, table):
    left, right, path = table.iloc[:, :3], table.iloc[::-1, 3:], tmp_path / "table.csv"
    swapped = table.iloc[[1, 0, *range(2, len(table))], 3:]
    for text in (
        pd.concat([left.reset_index(), right.reset_index()], axis=1).to_csv(index=False),
        pd.concat([left.reset_index(), swapped.reset_index()], axis=1).to_csv(index=False),
        f"Control\n{left.to_csv()}\nTreated\n{right.to_csv()}",
        "sample,reads,RIN,,,,\n" + "".join(f"{name},1234567,9.1,,,,\n" for name in NAMES) + table.to_csv(),
        f"TPM\n{fpkm(table).to_csv()}\nRaw counts\n{table.add_suffix('_count').to_csv()}",
    ):
        path.write_text(text)
        assert_reads_as(path, table)


def test_a_full_sheet_beats_a_short_list_and_a_sheet_may_be_a_sample(tmp_path, table):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        table[:20].to_excel(book, sheet_name="top genes")
        for name in NAMES[:2]:
            table[name][:200].rename("count").to_excel(book, sheet_name=name)
    assert_reads_as(path, table.iloc[:200, :2])


def test_geo_s_archive_with_two_files_for_each_sample(tmp_path, table):
    (folder := tmp_path / "raw").mkdir()
    for name in table:
        table[name].to_csv(folder / f"{name}_counts.txt.gz", sep="\t", header=False)
        fpkm(table)[name].to_csv(folder / f"{name}_fpkm.txt.gz", sep="\t", header=False)
    (folder / "empty.txt").touch()
    archive = shutil.make_archive(tmp_path / "GSE1_RAW", "tar", folder)
    assert_reads_as(archive, table.sort_index(axis=1))
    assert_reads_as(archive, fpkm(table).sort_index(axis=1), layer="fpkm")
    assert warnings(archive) == [f"{archive}: skipped, as they hold no expression: 'empty.txt'."]


def test_an_archive_writes_nothing_outside_its_folder(tmp_path, table):
    table.to_csv(plain := tmp_path / "table.csv")
    with tarfile.open(path := tmp_path / "a.tar", "w") as archive:
        archive.add(plain, "table.csv")
        archive.add(plain, "../" * 20 + (tmp_path / "outside.csv").as_posix().lstrip("/"))
    assert_reads_as(path, table)
    assert not (tmp_path / "outside.csv").exists()


def test_files_of_one_name_are_told_apart_by_their_folders(tmp_path, table):
    for name in "a", "b":
        (tmp_path / name).mkdir()
        table.iloc[:, 0].rename("TPM").to_csv(tmp_path / name / "expression.tsv", sep="\t")
    assert list(open_dataset(tmp_path).samples) == ["a_expression", "b_expression"]


def test_signs_in_file_names_count_and_a_failed_library_makes_no_cells(tmp_path, table):
    files = {"LPS+_counts": table["IL4_1"], "LPS-_counts": table["IL4_2"], "LPS_counts": table["IL4_3"] // 5000}
    for name, counts in files.items():
        counts.to_csv(tmp_path / f"{name}.txt", sep="\t", header=False)
    dataset = open_dataset(tmp_path)
    assert (list(dataset.samples), dataset.unit, dataset.parts[2].single_cells) == (list(files), "sample", True)


def test_quantifications_pasted_side_by_side(table):
    own = [[table[name].rename("count"), fpkm(table)[name].rename("FPKM")] for name in NAMES[:2]]
    assert_reads_as(pd.concat([*own[0], *own[1]], axis=1), table.iloc[:, :2].set_axis(["sample_1", "sample_2"], axis=1))


def test_blanks_in_place_of_every_zero_are_zeros(table):
    shallow = (table // 150).loc[lambda own: own.any(axis=1)]
    assert_reads_as(shallow.where(shallow > 0), shallow)
    assert open_dataset(shallow.where(shallow > 0)).parts[0].scale.blank_is_zero


def test_a_frame_s_sample_with_a_slip_is_reported_and_not_dropped(table):
    with pytest.raises(InputError, match="column 'IL4_1' holds '12o'"):
        read(table.assign(IL4_1=["12o", *table["IL4_1"][1:]]))


def test_wide_tables_in_many_pieces(tmp_path, table, monkeypatch):
    monkeypatch.setattr(grid, "BLOCK_BYTES", 1000)
    cells = (table.iloc[:600, np.arange(420) % 6] // 300).set_axis([f"c{at}" for at in range(420)], axis=1)
    cells.to_csv(path := tmp_path / "cells.csv")
    assert_reads_as(path, cells)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False, width=32), min_size=1), st.sampled_from("gefG"))
def test_scanned_numbers_equal_python_s(values, form):
    cells = [format(value, form) for value in values]
    found = scan(f'\n"a, b",{",".join(cells)},NA,\nnote'.encode(), ",", len(cells) + 3, range(1, len(cells) + 3), [0])
    np.testing.assert_allclose(found.values, [[*map(float, cells), np.nan, np.nan]], rtol=2e-7, atol=1e-44)
    assert found.text(0) == ["a, b"]


@pytest.mark.parametrize(
    "row", ["a,1", "a,1,2,3", "a,1,2x", "a,1.2.3,1", "a,-,1", "a,1e,1", "a,e5,1", '"a,1,2', "a,1e999,1"]
)
def test_the_scanner_leaves_anything_unusual_to_the_general_reader(row):
    assert scan(f"b,1,2\n{row}\n".encode(), ",", 3, [1, 2], [0]) is None


def test_detect_knows_expression_that_it_cannot_use(tmp_path, table):
    probes = table.set_axis([f"{at}_at" for at in range(1415670, 1415670 + len(table))])
    for frame, cause in (probes, "--platform"), (de(table), "fold changes"):
        frame.to_csv(path := tmp_path / "table.csv")
        found = macstate.detect(path)
        assert (found.kind, cause in found.problem) == ("expression", True)
