from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import assert_reads_as, assert_same_scores, ids, read, state

import macstate
from macstate import InputError
from macstate.core import grid
from macstate.expression import source
from macstate.expression.dataset import open_dataset


@pytest.fixture
def table(counts):
    return counts.iloc[::6]


def annotated(table):
    before = {"row": np.arange(len(table)) + 1, "id": ids(table.index, "ensembl"), "symbol": table.index}
    before |= {"Entrez": ids(table.index, "entrez"), "chr": np.resize(["1", "2", "X", "7"], len(table))}
    after = {"description": "a protein, putative", "Length": np.arange(len(table)) * 7 % 9000 + 300}
    return pd.concat([pd.DataFrame(before, table.index), table.assign(**after)], axis=1)


WRITERS = {
    "plain.csv": lambda table, path: table.to_csv(path),
    "packed.tsv.gz": lambda table, path: table.to_csv(path, sep="\t"),
    "turned.csv": lambda table, path: table.T.to_csv(path),
    "turned_with_columns.csv": lambda table, path: table.T.reset_index().assign(group="a").to_csv(path),
    "short_header.txt": lambda table, path: table.to_csv(path, sep=" ", index_label=False),
    "annotated.csv": lambda table, path: annotated(table).to_csv(path, index=False),
    "numbered.csv": lambda table, path: table.reset_index().to_csv(path),
    "german.csv": lambda table, path: table.astype(float).to_csv(path, sep=";", decimal=","),
    "titled.xlsx": lambda table, path: annotated(table).to_excel(path, index=False, startrow=2, startcol=1),
}


@pytest.mark.parametrize("name", WRITERS)
def test_layouts(tmp_path, table, name):
    WRITERS[name](table, tmp_path / name)
    assert_reads_as(tmp_path / name, table)


def test_data_frames(table):
    for frame in (
        table,
        table.T,
        table.reset_index(),
        annotated(table),
        table.astype(object),
        table.astype("Int64"),
    ):
        assert_reads_as(frame, table)


def test_entrez_ids_along_either_axis(tmp_path, table):
    table = table[pd.notna(ids(table.index, "entrez"))]
    by_id = table.set_axis(ids(table.index, "entrez"))
    for frame in by_id, by_id.T:
        frame.to_csv(tmp_path / "table.csv")
        assert_reads_as(tmp_path / "table.csv", table)


def test_small_blocks_and_chunks_change_nothing(tmp_path, table, monkeypatch):
    monkeypatch.setattr(grid, "BLOCK_BYTES", 40_000)
    monkeypatch.setattr(source, "CHUNK_BYTES", 300_000)
    for frame in table, table.T:
        frame.to_csv(tmp_path / "table.csv")
        assert_reads_as(tmp_path / "table.csv", table)


def export(table, names):
    rng, logs = np.random.default_rng(0), np.log2(1 + table)
    change = logs.iloc[:, 6:].mean(axis=1) - logs.iloc[:, :2].mean(axis=1)
    extras = [
        (table / np.linspace(0.8, 1.2, 8)).mean(axis=1).round(2),
        change,
        0.1 + 1 / np.sqrt(1 + table.mean(axis=1)),
        change**2 * logs.mean(axis=1),
        rng.random(len(table)) ** 3,
        table.iloc[:, :2].mean(axis=1),
        table.iloc[:, 2:5].mean(axis=1).round(),
        table.iloc[:, 2:5].std(axis=1),
        table.iloc[:, 5:].median(axis=1),
    ]
    return table.assign(**dict(zip(names, extras, strict=True)))


@pytest.mark.parametrize(
    "names",
    [
        ["baseMean", "log2FoldChange", "lfcSE", "LR", "padj", "mean_M0", "M1_avg", "M1_sd", "median"],
        ["Niveau", "Effekt", "Fehler", "F", "Signifikanz", "Ruhe", "M1", "Streuung", "Mitte"],
    ],
)
def test_statistics_and_means_are_not_samples_whatever_their_names(table, names):
    assert_reads_as(export(table, names), table)
    with pytest.raises(InputError, match="fold changes"):
        read(export(table, names)[names[:5]])


def test_real_samples_are_kept_whatever_their_names_or_quality(table):
    table = table.set_axis(["B", "F", "t", "P", "FC1", "SD_2", "Total", "Max"], axis=1)
    table = table.assign(failed=np.random.default_rng(0).poisson(table["B"] / 2000), empty=0, copy=table["B"])
    assert_reads_as(table, table)
    assert_reads_as(table.assign(pvalue=0.5), table)


def test_the_same_samples_in_two_units_are_read_once(table):
    both = pd.concat([(table / 7.3).add_suffix("_fpkm"), table.add_suffix("_count")], axis=1)
    assert_reads_as(both, table)
    assert_reads_as(both, table / 7.3, layer="FPKM")


def test_a_blank_is_not_a_zero(counts):
    gappy = counts.astype(float)
    gappy.iloc[::3, 2] = np.nan
    scores = state(gappy)
    assert_same_scores(scores.iloc[[2]], state(gappy.iloc[:, [2]].dropna()))
    assert_same_scores(scores.iloc[3:], state(counts).iloc[3:])


@pytest.mark.parametrize("row", [0, 900])
def test_text_among_the_numbers_is_shown(tmp_path, table, row):
    table = table.astype(object)
    table = table.iloc[:, :3]
    table.iloc[row, 1] = "12o"
    table.to_csv(tmp_path / "table.csv")
    with pytest.raises(InputError, match=f"row '{table.index[row]}', column 'M0_2' holds '12o'"):
        read(tmp_path / "table.csv")


def test_a_line_of_totals_changes_no_score(counts):
    summed = pd.concat([counts, counts.sum().to_frame("Total").T])
    assert_same_scores(macstate.profile(summed).scores, macstate.profile(counts).scores)


def test_a_sample_named_like_a_gene_does_not_turn_the_table(table):
    with pytest.raises(InputError, match="no human or mouse genes"):
        read(table.rename(columns={"IL4_1": "IL4"}).reset_index(drop=True))


def test_workbook_sheets(tmp_path, table):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        pd.DataFrame({"about": ["this study"], "year": [2026]}).to_excel(book, sheet_name="Read me")
        table.to_excel(book, sheet_name="first")
        (2 * table).to_excel(book, sheet_name="second")
    assert_reads_as(path, table)
    assert_reads_as(path, 2 * table, layer="second")
    assert any("'second'" in check.message for check in open_dataset(path).parts[0].checks())


def test_a_folder_of_samples_is_one_input(tmp_path, table):
    for name, column in table.items():
        tallies = pd.Series({"__no_feature": 10**9})
        pd.concat([column, tallies]).to_csv(tmp_path / f"{name}.counts.txt", sep="\t", header=False)
    (tmp_path / "samples.csv").write_text("sample,group\nM0_1,a\n")
    assert_reads_as(tmp_path, table.sort_index(axis=1))


@pytest.mark.parametrize(("shares", "chosen"), [((0.5, 0.5), 1), ((0.98, 0.02), 0.98), ((0.02, 0.98), 0.98)])
def test_star_s_strand_is_chosen(tmp_path, table, shares, chosen):
    reads = pd.DataFrame({at: 100 * share * table["M0_1"] for at, share in enumerate((1, *shares))}).round().astype(int)
    tallies = pd.DataFrame(10**8, ["N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous"], range(3))
    pd.concat([tallies, reads]).to_csv(path := tmp_path / "s1_ReadsPerGene.out.tab", sep="\t", header=False)
    assert_reads_as(path, (100 * chosen * table[["M0_1"]]).set_axis(["s1"], axis=1))


def test_star_s_columns_are_known_without_its_tallies_and_merged_samples_with_them(table):
    reads = table["M0_1"]
    assert read(pd.DataFrame({"V2": reads, "V3": reads // 50, "V4": reads - reads // 50})).shape[1] == 1
    tallies = pd.DataFrame([[7, 8, 9]], ["N_unmapped"], table.columns[:3])
    assert_reads_as(pd.concat([tallies, table.iloc[:, :3]]), table.iloc[:, :3])


def test_star_s_own_output_of_a_few_reads(data):
    assert read(next((data / "expression/format_star_htseq").glob("*ReadsPerGene*"))).shape[1] == 1


def test_geo_probes_are_translated_by_a_platform_file(tmp_path, table):
    probes = [f"{1000000 + row}_s_at" for row in range(len(table))]
    body = table.set_axis(probes).rename_axis("ID_REF").to_csv(sep="\t")
    traits = "\t".join(f'"agent: {name[:-2]}"' for name in table)
    path = tmp_path / "GSE1_series_matrix.txt"
    path.write_text(
        f"!Series_title\tx\n!Sample_characteristics_ch1\t{traits}\n!series_matrix_table_begin\n{body}!series_matrix_table_end\n"
    )
    platform = pd.DataFrame({"ID": probes, "Gene title": "a protein", "Gene symbol": table.index})
    (tmp_path / "GPL1.annot").write_text(
        "^Annotation\n#ID = probe\n!platform_table_begin\n" + platform[::-1].to_csv(sep="\t", index=False)
    )
    with pytest.raises(InputError, match="--platform"):
        read(path)
    assert_reads_as(path, table, platform=tmp_path / "GPL1.annot")
    assert len(macstate.profile(path, platform=tmp_path / "GPL1.annot", subset="agent=IL4").scores) == 2


def test_gct(tmp_path, table):
    body = table.assign(Description="na")[["Description", *table]].to_csv(sep="\t")
    (path := tmp_path / "table.gct").write_text(f"#1.2\n{len(table)}\t8\n{body}")
    assert_reads_as(path, table)
    path.write_text(f"#1.2\n{len(table) + 1}\t8\n{body}")
    with pytest.raises(InputError, match="truncated"):
        read(path)


def test_a_hegemon_set_whose_ids_differ_from_its_headers(tmp_path, counts):
    ids = [f"GSM{at}" for at in range(counts.shape[1])]
    counts.to_csv(tmp_path / "a-expr.txt", sep="\t")
    pd.DataFrame({"ArrayID": ids, "ArrayHeader": counts.columns}).to_csv(tmp_path / "a-ih.txt", sep="\t", index=False)
    clinical = pd.DataFrame({"ArrayID": ids, "c kind": list("aabbccdd")})[::-1]
    clinical.to_csv(tmp_path / "a-survival.txt", sep="\t", index=False)
    assert open_dataset(tmp_path / "a-expr.txt").columns()["kind"].tolist() == list("aabbccdd")


@pytest.mark.parametrize("newline", ["\n", "\r\r\n"])  # Scripts on Windows often write the second.
def test_gct_1_3_with_its_marks_for_gaps(tmp_path, table, newline):
    header, body = table.assign(width=7)[["width", *table]].to_csv(sep="\t", lineterminator="\n").split("\n", 1)
    doses = "\t".join(["dose", "na", "-666", *"1234567"])
    text = f"#1.3\n{len(table)}\t8\t1\t1\n{header}\n{doses}\n{body}"
    (path := tmp_path / "table.gct").write_bytes(text.replace("\n", newline).encode())
    assert_reads_as(path, table)
    assert open_dataset(path).columns()["dose"].tolist() == ["", *"1234567"]


QUANTIFIERS = {
    "{}/abundance.tsv": "target_id length eff_length est_counts tpm",
    "{}/quant.sf": "Name Length EffectiveLength TPM NumReads",
    "{}.genes.results": "gene_id transcript_id(s) length effective_length expected_count TPM FPKM",
    "{}.genes.results.gz": "gene_id transcript_id(s) length effective_length expected_count TPM FPKM "
    "posterior_mean_count posterior_standard_deviation_of_count pme_TPM pme_FPKM TPM_ci_lower_bound TPM_ci_upper_bound",
}


@pytest.mark.parametrize("name", QUANTIFIERS)
def test_a_quantifier_s_folder_gives_its_tpm(tmp_path, table, name):
    table = table.loc[pd.notna(ids(table.index, "transcript")), ["IL4_1", "M0_1"]]
    tpm, lengths = (table / table.sum() * 1e6).round(3), np.arange(len(table)) * 7 % 9000 + 300
    transcripts = ids(table.index, "transcript") + ".2"
    for sample in table:
        own = pd.DataFrame(dict.fromkeys(QUANTIFIERS[name].split(), table[sample] * lengths / 1234))
        own[own.filter(regex="(?i)length").columns] = lengths[:, None].repeat(2, axis=1)
        own[own.filter(regex="(?i)^tpm$").columns[0]] = tpm[sample]
        for heading in own.filter(regex="_id|Name"):
            own[heading] = table.index if heading == "gene_id" else transcripts
        (path := tmp_path / name.format(sample)).parent.mkdir(exist_ok=True)
        own.to_csv(path, sep="\t", index=False)
    assert_reads_as(tmp_path, tpm)


@pytest.mark.parametrize("name", ["counts.xls", "counts.ods"])
def test_older_and_open_workbooks(name):
    genes, samples = ["TNF", "IL6", "CD14", "MRC1", "CXCL9", "TGM2"], [f"s{at}" for at in range(1, 7)]
    expected = pd.DataFrame(np.r_[0, 2:37].reshape(6, 6).T, genes, samples)
    assert_reads_as(Path(__file__).parents[2] / "fixtures" / name, expected)
