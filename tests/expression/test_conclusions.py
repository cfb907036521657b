import numpy as np
import pandas as pd
import pytest

import macstate
from macstate import InputError, simulate
from macstate.expression.explore import trajectory


@pytest.fixture(scope="module")
def experiment():
    states = np.repeat(["M0", "LPS_IFNg", "IL4"], 4)
    counts = simulate.bulk_counts(states.tolist())
    return counts, pd.DataFrame(
        {"group": states, "donor": [*"abcd"] * 3, "bmi": [21, 24.5, 30, 35] * 3}, counts.columns
    )


def test_a_replicated_experiment_comes_to_a_tested_finding(experiment):
    result = macstate.profile(experiment[0], samples=experiment[1], control="M0", pair="donor", correlate="bmi")
    table = result["groups"].set_index("group", append=True)
    assert list(result["groups"].reset_index())[:10] == [
        *["score", "group", "reference", "within", "effect", "low", "high", "auc", "p", "p_adjusted"]
    ]
    assert table.loc[("activity_IL4", "IL4"), "p_adjusted"] < 0.01 < table.loc[("activity_dex", "IL4"), "p_adjusted"]
    assert table.loc[("share_IL4", "IL4"), ["effect", "p"]].tolist() == pytest.approx([1, 2 / 70])
    assert result["smart_calls"].loc["LPS_IFNg", "reactivity"] == "hyper-reactive"
    assert "95% CI" in result.answer
    assert set(result["correlations"]["n"]) == {4}


def test_a_measured_group_column_is_correlated(experiment):
    sheet = experiment[1].assign(age=np.arange(12) * 3 + 20)
    result = macstate.profile(experiment[0], samples=sheet, group="age")
    assert "groups" not in result.tables and set(result["correlations"]["column"]) == {"age"}


@pytest.mark.parametrize("kind", [int, str, "category"])
def test_numbered_clusters_are_compared_and_not_correlated(cells, kind):
    cells.obs["cluster"] = pd.Series(np.arange(cells.n_obs) % 12, cells.obs_names).astype(kind)
    result = macstate.profile(cells, group="cluster", methods="state")
    assert "correlations" not in result.tables and result["groups"]["group"].nunique() >= 11


def test_a_link_that_is_not_significant_is_not_the_answer(experiment):
    sheet = experiment[1].assign(age=[30, 41, 52, 63, 64, 53, 42, 31, 43, 65, 32, 54])
    assert "No score is clearly linked with age" in macstate.profile(experiment[0], samples=sheet, group="age").answer


def test_a_gene_can_be_a_covariate(experiment):
    plain, adjusted = (
        macstate.profile(experiment[0], samples=experiment[1], control="M0", covariates=names) for names in ((), "DBP")
    )
    assert "gene_DBP" in adjusted.scores and "gene_DBP" not in adjusted["groups"].index
    assert not np.allclose(plain["groups"].loc["polarity", "effect"], adjusted["groups"].loc["polarity", "effect"])
    with pytest.raises(InputError, match="neither a column nor"):
        macstate.profile(experiment[0], samples=experiment[1], control="M0", covariates="weight")


def test_cells_are_tested_only_through_their_replicates(cells):
    alone, replicated = (
        macstate.profile(cells, control="M0", **options)["groups"] for options in ({}, {"pair": "donor"})
    )
    assert alone["p"].isna().all() and alone["effect"].notna().all()
    row = replicated.query("group == 'IFNg'").loc["activity_IFNg"]
    assert (row["n"], row["n_reference"]) == (3, 3) and row["p_adjusted"] < 0.01


def test_cells_are_not_replicates_without_our_own_method_either(cells):
    assert macstate.profile(cells.to_df(), samples=cells.obs, control="M0", methods="smart")["groups"]["p"].isna().all()


def test_the_papers_views(experiment, tmp_path):
    counts, sheet = experiment
    (tmp_path / "mine.csv").write_text("gene,logFC\nCxcl9,2\nGbp5,1\nAlb,3\n")
    sets = {"interferon": ["CXCL9", "GBP5", "IRF1", "GBP1", "GBP4"], "liver": ["ALB", "APOA1", "TTR", "ACTB"]}
    options = {"samples": sheet, "control": "M0", "correlate": "bmi"}
    result = macstate.profile(counts, pathways=sets, gene_table=tmp_path / "mine.csv", **options)
    changes = result["smart_changes"].query("group == 'LPS_IFNg' and direction == 'up'").loc["cluster 13"]
    assert changes["share"] > 2 * changes["share_of_others"] and changes["p_adjusted"] < 0.001
    summed = result["macidr_genes"].groupby(["group", "state"])["contribution"].sum()
    odds = result["macidr_groups"].set_index("state", append=True)["log_odds"]
    np.testing.assert_allclose(summed[odds.index], odds)
    assert odds["IL4"].idxmax() == result.scores.loc["IL4_1", "macidr_state"]
    assert result["enrichment"].iloc[0]["set"] == "interferon"
    per_base = counts.div(
        macstate.expression.genes.lengths("human")[
            macstate.expression.genes.by_symbol(counts.index.to_numpy(), "human")
        ],
        axis=0,
    )
    tpm = per_base / per_base.sum()
    np.testing.assert_allclose(result["similarity"], tpm.sub(tpm.mean(axis=1), axis=0).corr(), atol=1e-3)


def test_region_markers_of_cells_are_tested_between_donors(cells, tmp_path):
    (tmp_path / "mine.txt").write_text("CXCL9\nALB\nALOX15\n")
    cells.obs["bmi"] = cells.obs["donor"].map({"d0": 20, "d1": 25, "d2": 33})
    assert macstate.profile(cells, explore=True)["region_markers"]["p"].isna().all()
    result = macstate.profile(cells, replicate="donor", gene_table=tmp_path / "mine.txt", correlate="bmi")
    markers = result["region_markers"]
    assert (markers["p_adjusted"] < 0.05).all()
    assert set(markers.loc[markers["in_your_table"], "gene"]) <= {"CXCL9", "ALOX15"}


def test_pseudotime_follows_a_known_fork():
    rng = np.random.default_rng(0)
    time, side = rng.random(1000), rng.choice([-1, 1], 1000)
    apart = np.maximum(time - 0.4, 0) * side
    values = np.column_stack([np.minimum(time, 0.4), np.maximum(apart, 0), np.maximum(-apart, 0)]) @ rng.normal(
        size=(3, 100)
    )
    points = trajectory.embed(values + rng.normal(0, 0.3, values.shape))
    found, branch = trajectory.branches(points, time + rng.normal(0, 0.1, 1000), apart + rng.normal(0, 0.1, 1000))
    assert pd.Series(found).corr(pd.Series(time), "spearman") > 0.97
    assert (branch == np.where(side > 0, "M1", "M2"))[time > 0.55].mean() > 0.98
    assert (branch[time < 0.3] == "trunk").mean() > 0.98


def test_the_comparison_signatures_put_m1_below_m2(data):
    scores = macstate.profile(data / "expression/gse36952/featureCounts.csv.gz", methods="comparison").scores
    assert list(scores) == ["becker", "bell", "coates", "martinez"]
    assert (scores.iloc[:3].mean() < scores.iloc[3:].mean())[["becker", "bell"]].all()
    print(scores)
    assert macstate.signatures("comparison")["overlaps"].loc["cluster 13"].iloc[0]["set"] in ("ViP all", "Becker M1")


def test_a_method_with_calls_alone_is_compared(counts):
    sheet = pd.DataFrame({"sample": counts.columns, "group": list("aaaabbbb")})
    groups = macstate.profile(counts, samples=sheet, group="group", methods="macidr")["groups"]
    assert groups.index.str.contains("macidr_IL4").any()
