import json

import anndata
import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_scores, state
from scipy import sparse
from scipy.stats import mannwhitneyu

import macstate
from macstate import InputError, simulate
from macstate.expression import genes, source
from macstate.expression.methods.macidr import published


def test_simulated_states_are_recovered(counts, cells):
    scores = macstate.profile(counts).scores
    assert scores["state"].tolist() == [name[:-2] for name in counts]
    np.testing.assert_allclose(scores.filter(regex="^p_").sum(axis=1), 1, atol=1e-3)
    signs = {"LPS": 1, "IFNg": 1, "IL4": -1, "IL10": -1, "dex": -1}
    np.testing.assert_allclose(
        scores["polarity"], sum(sign * scores[f"activity_{name}"] for name, sign in signs.items()), atol=1e-3
    )
    assert (state(cells)["state"].astype(str) == cells.obs["stimulus"].astype(str)).mean() > 0.9


def test_a_sample_s_state_depends_on_nothing_else(counts, cells):
    assert_same_scores(state(counts[["IFNg_1"]]), state(counts).loc[["IFNg_1"]])
    whole = macstate.profile(cells).scores
    assert_same_scores(state(cells, subset="donor=d1"), state(cells)[(cells.obs["donor"] == "d1").to_numpy()])
    assert_same_scores(whole[state(cells).columns], state(cells), 0)


def test_order_and_chunk_size_change_nothing(cells, monkeypatch):
    expected = macstate.profile(cells).scores
    rng = np.random.default_rng(0)
    monkeypatch.setattr(source, "CHUNK_BYTES", 400_000)
    shuffled = cells[rng.permutation(cells.n_obs)][:, rng.permutation(cells.n_vars)].copy()
    assert_same_scores(macstate.profile(shuffled).scores.loc[expected.index], expected)


def test_inputs_are_joined_by_gene_and_keep_their_own(counts):
    left, right = counts.iloc[:, :4], np.log2(1 + counts.iloc[::-2, 4:])
    joined = state([left, right])
    assert joined.pop("file").tolist() == ["input_1"] * 4 + ["input_2"] * 4
    assert_same_scores(joined, pd.concat([state(left), state(right)]).astype({"flags": "category"}))
    with pytest.raises(InputError, match="mix species"):
        state([left, simulate.bulk_counts(["M0"], "mouse")])


@pytest.mark.filterwarnings("ignore:Variable names")
def test_the_caller_s_data_is_not_changed_until_asked(cells, tmp_path):
    cells.X.data = np.log1p(cells.X.data)
    cells.var_names = [cells.var_names[1], *cells.var_names[1:]]
    before = cells.copy()
    result = macstate.profile(cells, subset={"donor": "d0"})
    assert (cells.X.indices == before.X.indices).all() and (cells.X.data == before.X.data).all()
    assert cells.obs.equals(before.obs) and not cells.uns
    result.add_to(cells)
    cells.write_h5ad(tmp_path / "cells.h5ad")
    stored = anndata.read_h5ad(tmp_path / "cells.h5ad")
    assert stored.obs["macstate_state"].dropna().astype(str).to_dict() == result.scores["state"].astype(str).to_dict()
    assert json.loads(stored.uns["macstate"])["decisions"]["species"] == "human"


@pytest.mark.parametrize("form", ["csr", "csc", "dense", "view", "frame"])
@pytest.mark.filterwarnings("ignore:Variable names")
def test_no_form_of_data_in_memory_is_written_to(cells, form):
    cells.X.data = np.log1p(cells.X.data)
    cells.var_names = [cells.var_names[1], *cells.var_names[1:]]
    cells.X = {"csc": cells.X.tocsc(), "dense": cells.X.toarray()}.get(form, cells.X)
    before, data = cells.copy(), {"view": cells[::2], "frame": cells.to_df()}.get(form, cells)
    macstate.profile(data, samples=cells.obs, control="M0", pair="donor", pool="donor", covariates="ACTB")
    assert cells.to_df().equals(before.to_df()) and cells.obs.equals(before.obs) and cells.var.equals(before.var)
    assert (form != "view" or data.is_view) and (form != "frame" or data.equals(before.to_df()))


def test_a_method_that_lacks_genes_in_one_input_still_scores_the_other(counts):
    poor = counts.iloc[:, 4:].drop(published().index, errors="ignore")
    result = macstate.profile([counts.iloc[:, :4], poor], methods="macidr")
    assert result.scores["macidr_state"].notna().tolist() == [True] * 4 + [False] * 4
    assert "left empty: in some of the samples" in repr(result)


def test_contributions_add_up_to_the_activities(cells, counts):
    for result in macstate.profile(cells), macstate.profile(counts):
        summed = result["contributions"].drop(columns="gene").groupby(level=0).sum()
        means = result.scores.groupby("state", observed=True)[list(summed)].mean()
        np.testing.assert_allclose(summed.loc[means.index], means, atol=1e-3)


def test_controls_apply_within_their_stratum():
    counts = simulate.bulk_counts(["M0", "M0", "IL4", "IFNg", "IFNg", "IFNg"])
    sheet = pd.DataFrame({"line": list("aaabbb"), "drug": ["no", "no", "yes"] * 2}, counts.columns)
    scores = state(counts, samples=sheet, group="drug", control="no", within="line")
    assert scores["response"].tolist() == ["M0", "M0", "IL4", "M0", "M0", "M0"]
    assert scores["state"].tolist()[3:] == ["IFNg"] * 3
    bare = macstate.profile(counts, samples=sheet.assign(drug=["no"] * 2 + ["yes"] * 4), control="no", within="line")
    assert bare.scores["response"].isna().tolist() == [False] * 3 + [True] * 3
    assert "No controls are macrophages in line 'b'" in repr(bare)


def test_each_donor_is_read_against_its_own_control():
    counts = simulate.bulk_counts(["M0", "IL4", "IFNb", "IFNb"])
    sheet = pd.DataFrame({"donor": list("aabb"), "drug": ["no", "yes"] * 2}, counts.columns)
    assert state(counts, samples=sheet, control="no", pair="donor")["response"].tolist() == ["M0", "IL4", "M0", "M0"]


def thinned(cells, total, seed=0):
    shares = cells.X.multiply(1 / cells.X.sum(axis=1)).toarray()
    return anndata.AnnData(sparse.csr_matrix(np.random.default_rng(seed).poisson(total * shares)), cells.obs, cells.var)


def test_cells_too_shallow_alone_are_flagged_and_called_by_pooling(cells):
    result = macstate.profile(thinned(cells, 100), pool="stimulus")
    assert set(result.scores["state"]) == {"uncertain"} and set(result.scores["flags"]) == {"low_depth"}
    assert result["pooled"]["state"].tolist() == result["pooled"].index.tolist()
    assert result.scores["mpi"].isna().all()
    assert "low_depth" not in set(state(thinned(cells, 1000))["flags"])


def test_a_few_deep_strays_do_not_decide_a_pool_of_shallow_cells(cells, counts):
    shallow = thinned(cells[cells.obs["stimulus"] == "IL4"], 100).to_df().T
    stray = np.random.default_rng(0).poisson(as_lineage(counts["M0_1"], "T or NK cell") / 5000)
    table = shallow.assign(stray=stray)
    result = macstate.profile(table, samples=pd.DataFrame({"pool": "all"}, table.columns), pool="pool")
    assert result.scores["state"].iloc[-1] == "not_macrophage"
    assert result["pooled"]["state"].tolist() == ["IL4"]


def test_a_pool_is_the_sum_of_its_cells(cells):
    cells.obs["twins"] = np.arange(cells.n_obs) % 120
    summed = cells.to_df().groupby(cells.obs["twins"].astype(str), sort=False).sum()
    np.testing.assert_allclose(macstate.profile(cells, pool="twins")["pooled"]["polarity"], state(summed)["polarity"])


def test_a_sample_with_few_macrophages_is_pooled_and_a_cluster_with_strays_is_not(cells, counts):
    own = cells[cells.obs["stimulus"] == "IL4"].to_df().T
    shares = as_lineage(counts["M0_1"], "T or NK cell").to_numpy()[:, None] / 5000
    table = pd.DataFrame(np.random.default_rng(0).poisson(shares, (len(own), 200)), own.index).add_prefix("t").join(own)
    sheet = pd.DataFrame({"pool": ["mixed"] * 212 + ["pure"] * 48}, table.columns)
    for subset, expected in ((None, "not_macrophage"), ("pool=mixed", "IL4")):
        pooled = macstate.profile(table, samples=sheet, pool="pool", subset=subset, methods="state")["pooled"]
        assert pooled.loc["mixed", "state"] == expected


@pytest.mark.parametrize("measured", [0, 100])
def test_a_sample_that_is_all_blanks_spoils_no_other(counts, measured):
    options = {"gene_sets": {"a": ["CXCL9", "GBP5", "IRF1"]}}
    result = macstate.profile(counts.assign(failed=counts["M0_1"][:measured]), **options)
    assert result.scores.loc["failed", "flags"] == "low_depth"
    assert_same_scores(result.scores[:-1], (expected := macstate.profile(counts, **options)).scores)
    assert result.decisions["coverage"] == expected.decisions["coverage"]


def test_a_pool_of_cells_in_two_states_says_so(cells):
    cells.obs["pool"] = cells.obs["stimulus"].astype(str).replace("IFNb", "M0")
    result = macstate.profile(cells, pool="pool", methods="state")
    assert result["pooled"].loc["M0", ["state", "share_agreeing"]].tolist() == ["IFNb", pytest.approx(1 / 3, abs=0.05)]
    assert result["pooled"]["share_agreeing"].drop("M0").min() > 0.9
    assert "pools 'M0' are in different states" in repr(result)


def test_pooled_biopsies_are_still_tissue(counts):
    tumours = (0.1 * counts + 0.9 * as_lineage(counts, "stromal cell|epithelial cell")).round()
    result = macstate.profile(tumours, samples=pd.DataFrame({"pool": "all"}, counts.columns), pool="pool")
    assert set(result.scores["state"]) == set(result["pooled"]["state"]) == {"tissue"}


def test_an_empty_cell_gets_no_score(cells):
    cells.X = sparse.vstack([0 * cells.X[:1], cells.X[1:]]).tocsr()
    first = macstate.profile(cells).scores.iloc[0]
    assert (first["state"], first["flags"]) == ("uncertain", "low_depth")
    assert first[["polarity", "p_M0", "mpi", "smart_c13", "macidr_state"]].isna().all()


@pytest.mark.parametrize("stimulus", ["M0", "LPS_IFNg", "IL4"])
def test_depth_alone_moves_no_score(stimulus):
    shares, rng = simulate.expression_shares([stimulus], seed=3), np.random.default_rng(0)
    depth = np.repeat([1500, 6000], 400)
    values = rng.negative_binomial(2, 2 / (2 + depth[:, None] * shares.to_numpy().T))
    sets = {"rare": shares.index[::40], "abundant": shares[0].nlargest(300).index[::3]}
    scores = state(anndata.AnnData(sparse.csr_matrix(values), var=shares[[]]), gene_sets=sets)
    for name, column in scores.filter(regex="^(polarity|activity_|set_)").items():
        assert 0.38 < mannwhitneyu(column[400:], column[:400], nan_policy="omit").statistic / 400**2 < 0.62, name


def test_a_sum_of_two_responses_is_mixed():
    shares = simulate.expression_shares(["M0", "IFNg", "IL4"]) + 4e-6
    result = macstate.profile((1e6 * shares[1] * shares[2] / shares[0] - 4).clip(lower=0).to_frame("both"))
    both = result.scores.iloc[0]
    assert both["activity_IFNg"] > 0.5 and both["activity_IL4"] > 0.5 and "mixed" in both["flags"]
    assert "mixed" in result.answer


def as_lineage(counts, raised, lowered="macrophage|myeloid"):
    table = pd.read_csv(genes.RESOURCES / "state/lineages.csv").query("species == 'human'")
    changed = counts.copy()
    changed.loc[table.loc[table["lineage"].str.fullmatch(lowered), "gene"].unique()] = 0
    changed.loc[table.loc[table["lineage"].str.fullmatch(raised), "gene"].unique()] = 20_000
    return changed


def test_other_cells_get_no_state_and_stay_out_of_the_cohort(counts):
    lymphocytes = as_lineage(counts["M0_1"], "T or NK cell")
    tumour = (0.1 * counts["IFNg_1"] + 0.9 * as_lineage(counts["M0_1"], "stromal cell|epithelial cell")).round()
    scores = macstate.profile(counts.assign(t=lymphocytes)).scores
    assert scores.loc["t", "state"] == "not_macrophage"
    assert scores.loc["t", ["polarity", "mpi", "smart_c13", "macidr_state"]].isna().all()
    assert_same_scores(scores.iloc[:-1], macstate.profile(counts).scores)
    tissue = state(tumour.to_frame("tumour")).iloc[0]
    assert tissue["state"] == "tissue" and np.isfinite(tissue["polarity"])
    assert 0.05 < tissue["macrophage_content"] < 0.2
    assert "neutrophil_markers" in state(as_lineage(counts[["M0_1"]], "neutrophil", "none"))["flags"].iloc[0]


def test_the_floor_on_genes(counts):
    assert state(counts.sample(1500, random_state=0))["polarity"].notna().all()
    with pytest.raises(InputError, match="too few genes"):
        state(counts.sample(300, random_state=0))


def test_relative_scores_are_left_empty_for_one_sample(counts):
    result = macstate.profile(counts[["IL4_1"]])
    assert result.scores[["mpi", "smart_overall"]].isna().all(axis=None)
    assert result.scores["macidr_state"].notna().all()
    assert sum("relative to the cohort" in check.message for check in result.checks if check.status == "warn") == 2
