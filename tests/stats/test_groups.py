import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

from macstate.core.design import Design
from macstate.stats import basic
from macstate.stats.enrichment import over_representation
from macstate.stats.groups import compare, correlate

ROUNDS = 4000


def run(sheet, values, cells=False, covariates=None, **roles):
    sheet = pd.DataFrame(sheet)
    design = Design.build(sheet, **{"group": "group"} | roles)
    scores = pd.DataFrame(values).rename(columns=str)
    return compare(scores, design, cells=cells, covariates=covariates).table


@pytest.mark.parametrize(("size", "equal_var"), [(3, True), (6, False)])
def test_two_groups_are_a_t_test(size, equal_var):
    a, b = np.random.default_rng(0).normal([[0], [1]], [[1], [3]], (2, size))
    row = run({"group": np.repeat(["a", "b"], size)}, np.r_[a, b]).iloc[0]
    expected = stats.ttest_ind(b, a, equal_var=equal_var)
    assert (row["group"], row["reference"]) == ("b", "a")
    np.testing.assert_allclose(
        row[["p", "low", "high"]].astype(float), [expected.pvalue, *expected.confidence_interval()]
    )
    assert row["auc"] == pytest.approx(stats.mannwhitneyu(b, a).statistic / size**2)


def test_donors_are_paired():
    a, b = np.random.default_rng(0).normal(size=(2, 5)) + 10 * np.arange(5)
    row = run({"group": np.repeat(["a", "b"], 5), "donor": [*range(5)] * 2}, np.r_[a, b], pair="donor").iloc[0]
    assert row["p"] == pytest.approx(stats.ttest_rel(b, a).pvalue)


def test_two_factors_are_one_model_with_its_interaction():
    levels = [["WT", "KO"], ["none", "LPS", "IL4"], [1, 2]]
    sheet = pd.MultiIndex.from_product(levels, names=["line", "group", "number"]).to_frame(index=False)
    scatter = np.where(sheet["group"] == "IL4", 2, 1) * (sheet["number"] - 1.5)
    sheet["y"] = np.random.default_rng(0).normal(size=6).repeat(2) + scatter + 5 * (sheet["line"] == "KO")
    table = run(sheet, sheet["y"], control="none", within="line").set_index(["group", "within"])
    model = smf.ols("y ~ C(line, Treatment('WT')) * C(group, Treatment('none'))", sheet).fit()
    assert len(table) == 6
    for within, pattern in (("WT", r"^C\(group[^:]*LPS"), ("KO - WT", r":.*LPS")):
        assert table.loc[("LPS", within), "effect"] == pytest.approx(model.params.filter(regex=pattern).item())
        assert table.loc[("LPS", within), "p"] == pytest.approx(model.pvalues.filter(regex=pattern).item())
    means = sheet.groupby(["line", "group"])["y"].mean()
    assert table.loc[("IL4", "KO"), "effect"] == pytest.approx(means["KO", "IL4"] - means["KO", "none"])


def test_cells_without_replicates_get_no_p_value():
    row = run({"group": np.repeat(["a", "b"], 50)}, np.arange(100.0), cells=True).iloc[0]
    assert (row["effect"], row["auc"]) == (50, 1)
    assert row[["p", "p_adjusted", "low", "high"]].isna().all()


def test_a_donor_sampled_twice_counts_once():
    sheet = {"group": list("aaaabbbb"), "donor": list("11223344")}
    values = np.array([0, 0.1, 1, 1.1, 2, 2.1, 4, 4.1])
    assert run(sheet, values, pair="donor")["p"].item() == pytest.approx(stats.ttest_ind([0, 1], [2, 4]).pvalue)


def test_missing_pairs_are_a_paired_test_of_the_whole_ones_whatever_a_third_group_does():
    y = np.random.default_rng(0).normal(size=16)
    sheet = {"group": list("aaaaaabbbbbccccc"), "donor": list("1234561234712345")}
    two = run({name: own[:11] for name, own in sheet.items()}, y[:11], pair="donor").iloc[0]
    assert two["p"] == pytest.approx(stats.ttest_rel(y[6:10], y[:4]).pvalue)
    three = run(sheet, y * np.repeat([1, 50], [11, 5]), pair="donor").iloc[0]
    assert three["high"] - three["low"] == pytest.approx(two["high"] - two["low"], rel=0.1)


def test_groups_that_share_no_donor_are_compared_unpaired():
    y = np.random.default_rng(0).normal(size=16)
    sheet = {"group": np.repeat(["WT", "WT LPS", "KO", "KO LPS"], 4), "donor": list("1234123456785678")}
    table = run(sheet, y, pair="donor").set_index(["group", "reference"])["p"]
    assert table["WT LPS", "WT"] == pytest.approx(stats.ttest_rel(y[4:8], y[:4]).pvalue)
    assert table["KO", "WT"] == pytest.approx(stats.ttest_ind(y[8:12], y[:4], equal_var=False).pvalue)


def test_covariates_of_any_size_are_terms_of_the_model():
    rng = np.random.default_rng(0)
    sheet = pd.DataFrame({"group": list("aaabbbbbb"), "reads": rng.normal(3e10, 1e9, 9), "y": rng.normal(size=9)})
    model, row = smf.ols("y ~ group + I(reads / 1e9)", sheet).fit(), run(sheet, sheet["y"], covariates=sheet[["reads"]])
    np.testing.assert_allclose(row[["effect", "p"]].iloc[0], [model.params.iloc[1], model.pvalues.iloc[1]])


def test_constant_scores_and_unreplicated_pairs_of_groups_get_no_p_value():
    design = Design.build(pd.DataFrame({"group": list("abccc")}), group="group")
    found = compare(pd.DataFrame({"y": [0, 9, 1, 1.1, 1.2], "flat": 1e7 / 3}), design, cells=False)
    assert found.table["p"].notna().tolist() == [False, True, True, False, False, False]
    assert not found.table.loc["flat", "effect"].any() and not found.checks


def rate(table):
    return (table["p"] < 0.05).mean()


def test_donor_effects_give_no_false_positives_and_power_is_kept():
    rng, donor = np.random.default_rng(1), np.repeat(np.arange(8), [20, 60, 30, 90, 40, 25, 70, 50])
    sheet = {"group": np.where(donor < 4, "a", "b"), "donor": donor}
    noise = rng.normal(size=(8, ROUNDS))[donor] + rng.normal(size=(len(donor), ROUNDS))
    planted = noise + 2.8 * (donor >= 4)[:, None]
    means = pd.DataFrame(planted).groupby(donor).mean().to_numpy()
    textbook = (stats.ttest_ind(means[:4], means[4:]).pvalue < 0.05).mean()
    false, power = (rate(run(sheet, values, True, replicate="donor")) for values in (noise, planted))
    print(f"cells with donors: false {false:.3f}, power {power:.3f}, textbook {textbook:.3f}")
    assert false <= 0.06 and power >= 0.8 and 0.88 < textbook < 0.92


@pytest.mark.parametrize("size", [2, 3, 6])
@pytest.mark.parametrize("pair", [None, "donor"])
def test_quiet_groups_make_no_false_positives_between_noisy_ones(size, pair):
    group = np.arange(8).repeat(size)
    noise = np.random.default_rng(0).normal(size=(len(group), ROUNDS)) * np.where(group < 2, 1, 0.01)[:, None]
    table = run({"group": group, "donor": np.tile(range(size), 8)}, noise, reference="0", pair=pair)
    # One pooled variance gives 0.35. Two donors leave one degree of freedom, which says little of their scatter.
    assert 0.03 < rate(table[table["group"] == "1"]) <= (0.11 if pair and size == 2 else 0.07)


def test_a_small_noisy_group_beside_a_large_one_makes_few_false_positives():
    group = np.repeat([0, 1], [20, 3])
    assert (
        rate(run({"group": group}, np.random.default_rng(0).normal(size=(23, ROUNDS)) * (1 + 3 * group[:, None])))
        < 0.08
    )


def test_a_covariate_that_differs_between_groups_makes_no_effect():
    rng, treated = np.random.default_rng(2), np.repeat([0, 1], 20)
    clock = pd.DataFrame({"clock": rng.normal(size=40) + 2 * treated})
    noise = rng.normal(size=(40, ROUNDS))
    design = np.column_stack([np.ones(40), treated, clock])
    effect = 3.33 * np.sqrt(np.linalg.inv(design.T @ design)[1, 1])  # Found 90% of the time by ANCOVA.
    cases = noise, noise + clock.to_numpy(), noise + clock.to_numpy() + effect * treated[:, None]
    tables = [run({"group": treated}, values, covariates=clock) for values in cases]
    print("covariate: false, false when confounded, power", [round(rate(table), 3) for table in tables])
    assert max(rate(tables[0]), rate(tables[1])) <= 0.06 and rate(tables[2]) >= 0.8
    assert tables[0]["auc"].mean() == pytest.approx(0.5, abs=0.01)


def test_a_batch_that_follows_the_groups_is_pointed_out():
    design = Design.build(pd.DataFrame({"group": list("aaabbb"), "batch": list("111222")}), group="group")
    scores = pd.DataFrame({"y": [1.0, 2, 3, 5, 6, 8]})
    assert [check.name for check in compare(scores, design, cells=False).checks] == ["Batch"]
    calls = {"": pd.Categorical(list("xxxyyy"))}
    adjusted = compare(scores, design, cells=False, calls=calls, covariates=design.covariates(["batch"]))
    assert adjusted.table[["effect", "p"]].isna().all(axis=None) and [c.name for c in adjusted.checks] == ["Groups"]


def test_correlations():
    x, y = np.random.default_rng(0).normal(size=(2, 30))
    row = correlate(
        pd.DataFrame({"y": y}), pd.DataFrame({"bmi": x}), Design(pd.DataFrame(index=range(30))), cells=False
    )
    found = row[["pearson", "pearson_p", "spearman", "spearman_p"]].iloc[0]
    np.testing.assert_allclose(found, [*stats.pearsonr(x, y), *stats.spearmanr(x, y)])


def test_spearman_s_p_is_exact_for_few_replicates():
    """R: cor.test(1:5, c(2, 1, 3, 4, 5), method = "spearman"). The usual t gives 0.037."""
    assert basic.rank_correlation(np.arange(5), np.array([2, 1, 3, 4, 5])) == pytest.approx((0.9, 0.083333), abs=1e-6)


def test_small_tests_equal_scipy_s():
    p = np.random.default_rng(0).random(20) ** 3
    np.testing.assert_allclose(basic.adjust(np.r_[np.nan, p]), np.r_[np.nan, stats.false_discovery_control(p)])
    assert basic.fisher_test(5, 6, 1, 7) == pytest.approx(stats.fisher_exact([[5, 1], [1, 6]]).pvalue)
    expected = stats.chi2_contingency([[30, 70], [45, 55]], correction=False).pvalue
    assert basic.proportion_test(30, 100, 45, 100) == pytest.approx(expected)


def test_over_representation_uses_the_right_tail_and_the_background():
    sets = {"near": list("abcdZ"), "far": list("xyz")}
    table = over_representation({"list": list("abceY")}, sets, set("abcdefghijklmnopqrstuvwxyz")).set_index("set")
    assert table["p"].to_dict() == {"near": pytest.approx(stats.hypergeom.sf(2, 26, 4, 4)), "far": 1}
