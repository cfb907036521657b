import pandas as pd
import pytest
from helpers import state
from studies import labels

import macstate
from macstate import InputError


@pytest.mark.parametrize(
    "files",
    [
        ["macidr_testset/derived_expression.csv.gz", "macidr_testset/testset_exprdata.rda"],
        ["alasoo2018/quants", "alasoo2018/derived_gene_tpm.tsv.gz"],
        ["gse36952/featureCounts.csv.gz", "gse36952/GSE36952_RPKM_3.txt.gz"],
        ["gse178999/per_sample", "gse178999/GSE178999_counts.csv.gz"],
        ["bmdm_mtb_ifnb/BMDM_allRawCounts.rds", "bmdm_mtb_ifnb/derived_counts.csv.gz"],
        ["sc_kang2018/ifnb_2800.rda", "sc_kang2018/derived_counts.h5ad"],
        ["sc_shalek2014/lpsdata.rda", "sc_shalek2014/derived_tpm.csv.gz"],
    ],
    ids=lambda files: files[0],
)
def test_each_of_a_study_s_files_gives_the_same_calls(data, files):
    first, second = (state(data / "expression" / file)["state"] for file in files)
    assert first.tolist() == (second[first.index] if first.index.isin(second.index).all() else second).tolist()


def test_the_series_matrix_and_the_gct_give_the_same_calls(data, tmp_path):
    gct = data / "expression/gse53986/GSE53986_norm.gct.gz"
    pd.read_csv(gct, sep="\t", skiprows=2, usecols=[0, 2]).to_csv(tmp_path / "probes.csv", index=False)
    series = state(gct.with_name("GSE53986_series_matrix.txt.gz"), platform=tmp_path / "probes.csv")
    assert (
        series["state"].tolist()
        == state(gct)["state"].tolist()
        == labels("gse53986").loc[series.index, "state"].tolist()
    )


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("de_gse191054/LPS_vs_PBS.txt.gz", "fold changes"),
        ("de_pillon_pooled/derived_mouse_M1vsM0.csv.gz", "fold changes"),
        ("de_pillon_pooled/derived_datasets.csv", "no human or mouse genes"),
        ("cohort_vanallen2015/derived_survival.csv", "no human or mouse genes"),
        ("gse53986/labels.csv", "no table of numbers"),
        ("format_r_objects/sumexpt.rds", "no human or mouse genes"),
        ("format_r_objects/pbmc_small_v5.rds", "too few genes"),
        ("format_cellranger_h5/filtered_feature_bc_matrix.h5", "too few genes"),
        ("format_featurecounts/counts.txt", "too few genes"),
        ("format_loom/L1_DRG_20_example.loom", "too few genes"),
    ],
)
def test_files_that_cannot_be_scored_say_why(data, file, cause):
    with pytest.raises(InputError, match=cause):
        macstate.profile(data / "expression" / file)


def test_other_cells_and_tissue(data):
    calls = state(data / "expression/sc_kang2018/derived_counts.h5ad")["state"] == "not_macrophage"
    kind = labels("sc_kang2018")["detail"]
    assert calls[kind.str.match(r"CD4|CD8|T |B;|B Act|NK")].mean() >= 0.98
    assert calls[kind.str.contains("Mono")].mean() <= 0.01
    assert (
        state(data / "expression/format_cellxgene/small_perturbations.h5ad")["state"] == "not_macrophage"
    ).mean() >= 0.98
    assert (state(data / "expression/cohort_vanallen2015/derived_expression.csv.gz")["state"] == "tissue").mean() >= 0.9
    healthy = state(data / "expression/tissue_gse97310", subset="file=HEALTY")["state"]
    assert (healthy[healthy != "not_macrophage"] == "M0").mean() >= 0.75


def test_pools_of_real_cells(data):
    path = data / "expression/sc_kang2018/derived_counts.h5ad"
    assert macstate.profile(path, pool="stim")["pooled"]["state"].tolist() == ["M0", "IFNb"]
    by_type = macstate.profile(path, pool="cell_type", subset="stim=STIM")["pooled"]["state"]
    assert by_type[["CD14 Mono", "CD4 Naive T", "B", "NK"]].tolist() == ["IFNb", *["not_macrophage"] * 3]
