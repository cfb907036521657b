import numpy as np
import pandas as pd
import pytest
from build_signatures import current
from click.testing import CliRunner
from helpers import ids
from scipy import stats

import macstate
from macstate import InputError, simulate
from macstate.cli import commands
from macstate.discover import meta_analysis
from macstate.discover.meta import effects, replicates

STATES = ["M0", "IL4", "IFNg"] * 3


def analyse(data, sheet, **options):
    return macstate.meta_analysis(data, samples=sheet, **{"label": "label", "study": "lab"} | options)


def study(seed):
    counts = simulate.bulk_counts(STATES, seed=seed).iloc[::3].add_prefix(f"lab{seed}_")
    return counts, pd.DataFrame({"label": STATES, "lab": f"lab{seed}", "donor": np.arange(9) // 3}, counts.columns)


@pytest.fixture(scope="module")
def labs():
    tables, sheets = zip(*map(study, range(4)), strict=True)
    return list(tables), pd.concat(sheets)


@pytest.fixture(scope="module")
def pooled(labs):
    return analyse(*labs, genes="cxcl9")


def on_test_set(data, **options):
    path, sheet = data / "macidr/test_expression.csv.gz", data / "macidr/test_metadata.csv.gz"
    return analyse(path, sheet, label="class", study="study", pair="donor", **options)


def expected(data, name):
    table = pd.read_csv(data / f"macidr/{name}.csv.gz").rename(columns={"class": "state"})
    return table.assign(gene=current(table["entrez"], "human"))


def test_it_matches_limma_and_metafor(data):
    result = on_test_set(data, as_published=True)
    priors = pd.read_csv(data / "macidr/meta_priors.csv", index_col=0).filter(regex="_df|_variance")
    np.testing.assert_allclose(result["studies"].loc[priors.index, priors.columns], priors, rtol=1e-4)
    each = expected(data, "meta_study_effects").merge(result["study_effects"].reset_index(), "left")
    np.testing.assert_allclose(
        each[["log2_fold_change", "effect", "variance"]], each[["log_fold_change", "g", "g_variance"]], 1e-4, 1e-4
    )
    whole = expected(data, "meta_results").merge(result["effects"].reset_index(), "left", ["state", "gene"])
    ours, theirs = ["q", "tau2_y", "effect", "z_y", "p_y", "p_adjusted"], ["Q", "tau2_x", "mu", "z_x", "p_x", "p_bh"]
    np.testing.assert_allclose(whole[ours], whole[theirs], 1e-3, 1e-3)
    np.testing.assert_allclose(whole["high"] - whole["effect"], 1.96 * np.sqrt(whole["mu_variance"]), 1e-3)
    summary = pd.read_csv(data / "macidr/meta_summary.csv", index_col=0)
    assert result.headline["significant"] == summary["significant"].to_dict()


def test_the_default_normalises_and_gives_small_comparisons_a_sound_effect(data):
    result = on_test_set(data)
    for cause in ("without controls: 'MTAB3309'", "without replicates"):
        assert cause in repr(result)
    each = result["study_effects"].groupby(["state", "study"], observed=True)
    assert each["log2_fold_change"].median().abs().max() < 0.15  # As given, over 0.5 in the authors' own study.
    assert each["effect"].std().between(0.5, 8).all()  # As published, 0 for three samples.
    same = expected(data, "meta_results").merge(result["effects"].reset_index(), "left", ["state", "gene"])
    assert same["z_x"].corr(same["z_y"]) > 0.85


def test_few_false_discoveries_when_four_small_studies_differ():
    rng, state = np.random.default_rng(0), np.arange(6) // 3
    truth, spread = 2 * (np.arange(20_000) < 2000), np.sqrt(8 / rng.chisquare(8, 20_000))
    found = []
    for _ in range(4):
        response = state[:, None] * rng.normal(truth, 1)
        fit = effects.fit_study(spread * (rng.normal(size=response.shape) + response), state)
        found.append(effects.hedges(fit.changes[0], effects.moderate(fit.variance, fit.df)[0], fit.unscaled[0], 6))
    pooled = effects.pool(*np.swapaxes(found, 0, 1))
    called = effects.tested(pooled, pooled)["p_adjusted"] < 0.05
    assert called.sum() > 500 and np.mean(truth[called] == 0) < 0.11


@pytest.mark.parametrize("form", ["logs", "linear", "counts"])
def test_a_panel_of_induced_genes_keeps_its_rise(form):
    tables = [simulate.bulk_counts(["M0"] * 6, seed=seed).add_prefix(f"{seed}_") for seed in range(2)]
    induced = tables[0].index[tables[0].min(axis=1) > 100][::10]
    tables = [(table if form == "counts" else 1e6 * table / table.sum()).reindex(induced).dropna() for table in tables]
    tables = [table * np.repeat([1, 4], 3) for table in tables]
    sheet = pd.DataFrame({"label": (["M0"] * 3 + ["x"] * 3) * 2}, np.concatenate([table.columns for table in tables]))
    result = analyse([np.log2(1 + table) for table in tables] if form == "logs" else tables, sheet, study="file")
    assert ("housekeeping genes" in repr(result)) == (form == "counts")
    assert result["effects"]["log2_fold_change"].median() == pytest.approx(0 if form == "counts" else 2, abs=0.15)


def test_counts_and_cpm_are_not_one_study(labs):
    (first, second, *_), sheet = labs
    with pytest.raises(InputError, match="'lab0' are on different scales"):
        analyse([first.iloc[:, :4], 1e6 * first.iloc[:, 4:] / first.iloc[:, 4:].sum() / 20, second], sheet)


def test_the_report_has_forests_with_95_percent_intervals(pooled, show):
    page = show(pooled)
    points, diamond = page.evaluate("document.querySelector('figure[data-name=forest] .plot').data")
    gene, state = page.locator("figure[data-name=forest] option").first.inner_text().split(" in ")
    own, whole = (pooled[name].loc[state].query(f"gene == {gene!r}") for name in ("study_effects", "effects"))
    np.testing.assert_allclose(points["error_x"]["array"], 1.96 * np.sqrt(own["variance"]), atol=2e-3)
    np.testing.assert_allclose(diamond["x"][:3], whole[["low", "effect", "high"]].iloc[0], atol=1e-3)


def test_files_may_differ_in_ids_scale_genes_and_depth(labs, pooled, tmp_path):
    (first, second, third, fourth), sheet = labs
    tables = [
        first.set_axis(ids(first.index, "ensembl")).loc[lambda rows: rows.index.notna()],
        np.log2(1 + second.set_axis(ids(second.index, "entrez"))).loc[lambda rows: rows.index.notna()],
        third.iloc[::2],
        fourth * np.arange(1, 10),
    ]
    for at, table in enumerate(tables):
        table.to_csv(tmp_path / f"{at}.csv")
    sheet.to_csv(tmp_path / "sheet.csv")
    files = [str(tmp_path / f"{at}.csv") for at in range(4)]
    options = ["--samples", str(tmp_path / "sheet.csv"), "--label", "label", "-o", str(tmp_path / "out"), "--no-report"]
    assert CliRunner().invoke(commands, ["meta-analysis", *files, *options]).exit_code == 0
    both = pd.read_csv(tmp_path / "out/effects.csv").merge(pooled["effects"].reset_index(), on=["state", "gene"])
    assert {3, 4} <= set(both["studies_x"])
    assert both["log2_fold_change_x"].corr(both["log2_fold_change_y"]) > 0.95


@pytest.mark.parametrize("logs", [False, True])
def test_genes_that_take_over_the_library_push_no_others_down(logs):
    tables = [simulate.bulk_counts(["M0"] * 6, seed=seed).iloc[::3].add_prefix(f"{seed}_") for seed in range(3)]
    for table in tables:
        table.iloc[::20, 3:] *= 20
    tables = [np.log2(1e6 * (table + 1) / table.sum()) for table in tables] if logs else tables
    sheet = pd.DataFrame({"label": (["M0"] * 3 + ["x"] * 3) * 3}, np.concatenate([table.columns for table in tables]))
    found = analyse(tables, sheet, study="file")["effects"]
    planted = found["gene"].isin(tables[0].index[::20])
    assert found["log2_fold_change"].groupby(planted).median().tolist() == pytest.approx([0, np.log2(20)], abs=0.2)


def test_order_changes_nothing(labs, pooled):
    again = analyse([table.iloc[::-1, ::-1] for table in labs[0][::-1]], labs[1])
    both = again["effects"].reset_index().merge(pooled["effects"].reset_index(), on=["state", "gene"])
    assert len(both) == len(pooled["effects"])
    np.testing.assert_allclose(both["z_x"], both["z_y"], atol=1e-4)


@pytest.mark.parametrize("species", ["human", "mouse"])
def test_the_signature_scores_the_next_study(pooled, tmp_path, species):
    assert pooled["states"]["auc_held_out"].tolist() == [1, 1]
    pooled.write(tmp_path, report=False)
    scores = macstate.profile(simulate.bulk_counts(STATES, species, seed=9), model=tmp_path / "model").scores
    means = scores.groupby(STATES)[["signature_IL4", "signature_IFNg"]].mean()
    assert means.idxmax().tolist() == ["IL4", "IFNg"]
    if species == "human":
        np.testing.assert_allclose(means.loc[["M0", "IL4"], "signature_IL4"], [0, 1], atol=0.25)


def test_a_signature_scores_cells_and_is_left_empty_without_its_genes(pooled, cells, counts):
    scores = macstate.profile(cells, model=pooled.model, methods="state").scores
    means = scores["signature_IL4"].groupby(cells.obs["stimulus"], observed=True).mean()
    np.testing.assert_allclose(means[["M0", "IL4"]], [0, 1], atol=0.35)
    result = macstate.profile(counts.drop(pooled["signature"].loc["IL4", "gene"]), model=pooled.model)
    assert result.scores.filter(like="signature_").count().to_dict() == {"signature_IL4": 0, "signature_IFNg": 8}
    assert "their weight: 'signature_IL4'" in repr(result)


def test_no_effect_gives_no_small_p_and_no_model(show):
    tables = [simulate.bulk_counts(["M0"] * 6, seed=seed).iloc[::3].add_prefix(f"{seed}_") for seed in range(4)]
    names = np.concatenate([table.columns for table in tables])
    result = analyse(tables, pd.DataFrame({"label": ["M0", "sham"] * 12}, names), study="file")
    assert (result["effects"]["p"] < 0.01).mean() < 0.01
    assert result.model is None
    assert "No signature" in show(result).inner_text("#checks")


def test_swapped_labels_are_pointed_out(labs):
    sheet = labs[1].copy()
    sheet.loc[sheet["lab"] == "lab2", "label"] = ["IL4", "M0", None] * 3
    assert "against the other studies of their state: 'lab2: IL4'" in repr(analyse(labs[0], sheet))


def test_a_study_given_twice_is_pointed_out(labs, pooled):
    (first, second, *_), sheet = labs
    again = sheet.query("lab == 'lab0'").rename(index="{}_again".format).assign(lab="again")
    result = analyse([first, second, np.log2(1 + first.add_suffix("_again"))], pd.concat([sheet, again]))
    assert "gene for gene: 'lab0', 'again'" in repr(result)
    assert "gene for gene" not in repr(pooled)


def test_an_empty_sample_is_left_out_and_studies_must_share_genes(labs):
    (first, second, *_), sheet = labs
    result = analyse([first.assign(lab0_M0_1=0), second], sheet)
    assert "Left out, as empty: 'lab0_M0_1'" in repr(result)
    pd.testing.assert_frame_equal(result["effects"], analyse([first.iloc[:, 1:], second], sheet)["effects"])
    with pytest.raises(InputError, match="No gene is expressed in 2 studies"):
        analyse([first.iloc[::2], second.iloc[1::2]], sheet)


def test_a_donor_sampled_twice_counts_once(labs):
    copies = [pd.concat([table, table.add_suffix("_again")], axis=1) for table in labs[0][:2]]
    twice = analyse(copies, pd.concat([labs[1], labs[1].rename(index="{}_again".format)]), pair="donor")
    pd.testing.assert_frame_equal(twice["effects"], analyse(labs[0][:2], labs[1], pair="donor")["effects"])
    assert twice["studies"]["residual_df"].tolist() == [4, 4]


def test_cells_are_added_up_and_are_no_replicates(cells):
    cells.obs["lab"] = np.where(np.arange(240) < 120, "a", "b")
    with pytest.raises(InputError, match="single cells, which are no replicates"):
        analyse(cells, None, label="stimulus")
    result = analyse(cells, None, label="stimulus", replicate="donor")
    assert result["comparisons"][["controls", "treated"]].eq(3).all(axis=None)
    assert result["signature"].loc["IFNg", "gene"].head(10).isin(["CXCL9", "GBP5", "GBP1"]).any()
    assert len(result["pca"]) == 5


def test_the_paired_fit_is_the_paired_t_test():
    values, state, donor = np.random.default_rng(0).normal(size=(10, 4)), np.arange(10) % 2, np.arange(10) // 2
    fit = effects.fit_study(values, state, donor)
    np.testing.assert_allclose(
        fit.changes[0] / np.sqrt(fit.unscaled * fit.variance), stats.ttest_rel(values[1::2], values[::2]).statistic
    )
    assert np.isnan(effects.fit_study(values, state, state).unscaled).all()


@pytest.mark.parametrize("df", [2, 6, 40])
def test_the_normal_score_has_the_tail_of_t(df):
    t = np.array([-30, -4, 0.5, 2, 10])
    np.testing.assert_allclose(effects.normal_score(t, df), -stats.norm.ppf(stats.t.sf(abs(t), df)) * np.sign(t), 0.05)


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda sheet: sheet.assign(lab="one"), {}, "needs two studies, and 'lab' names one"),
        (lambda sheet: sheet.assign(lab=sheet["label"]), {}, "labels coincide with the studies"),
        (lambda sheet: sheet.query("lab == 'lab0' or label != 'M0'"), {}, "without controls: 'lab1'"),
        (lambda sheet: sheet.query("donor == 0"), {}, "without replicates"),
        (lambda sheet: sheet, {"control": "none"}, "no 'label' value 'none'"),
        (lambda sheet: sheet, {"genes": "CXCL9,NOSUCH"}, "'NOSUCH', which is no human gene"),
    ],
)
def test_bad_input_is_named(labs, change, options, cause):
    with pytest.raises(InputError, match=cause):
        analyse(labs[0], change(labs[1]), **options)


@pytest.mark.parametrize(("module", "limit"), [(meta_analysis, "MOST_COMPARISONS"), (replicates, "MOST_VALUES")])
def test_too_much_is_refused_with_its_memory(labs, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 7)
    with pytest.raises(InputError, match=r"would take [\d.]+ GB"):
        analyse(*labs)
