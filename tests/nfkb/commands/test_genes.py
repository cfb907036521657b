from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pulses import pulses, wide

from macstate import InputError, nfkb
from macstate.nfkb.induction import regression

STATES, LIGANDS = ["M0", "IFNb", "IFNg"], ["LPS", "TNF", "Pam3CSK", "poly(I:C)"]
CONDITIONS = list(product(LIGANDS, STATES))
HEIGHTS = np.array([6, 4, 2.5, 2, 3, 4, 5, 2, 3.5, 1.5, 4.5, 3])
CELLS = [pulses(10, height, seed=at) for at, height in enumerate(HEIGHTS)]
TRACES = pd.concat(wide(x, ligand=ligand, state=state) for x, (ligand, state) in zip(CELLS, CONDITIONS, strict=True))
ACTIVITY = np.array([np.maximum(x[:, 1:] + x[:, :-1], 0).sum(axis=1).mean() / 24 for x in CELLS])
SLOPES = np.repeat([30.0, 5, 20, 10], 3)
HOURS = [0, 1.5, 3, 5.5, 10]


def named(values):
    genes = pd.Index([f"g{at}" for at in range(len(values))], name="gene")
    return pd.DataFrame(values, genes, [f"{state}_{ligand}" for ligand, state in CONDITIONS])


def planted(linked=100, unlinked=400):
    """Unlinked genes differ between ligands, in level and in noise."""
    rng = np.random.default_rng(0)
    follow = 7 + SLOPES * ACTIVITY + rng.normal(0, 1, (linked, 12))
    return named(np.r_[follow, SLOPES * (10 + rng.normal(0, 2, (unlinked, 12)))])


def test_planted_genes_are_found_and_others_are_not():
    result = nfkb.genes(TRACES, expression=planted())
    fits = result["genes"]
    assert result.decisions["orders"] == 6**4
    assert (fits["p_adjusted"][:100] < 0.05).all()
    assert (fits["p_adjusted"][100:] < 0.05).sum() <= 10
    assert (fits["p"][100:] <= 0.05).mean() == pytest.approx(0.05, abs=0.03)
    assert_allclose(fits[:100].filter(regex="^(intercept|slope)").mean(), [7, 30, 5, 20, 10], atol=0.3)


def test_the_fit_and_its_null_equal_plain_least_squares():
    rng = np.random.default_rng(1)
    y, peaks = rng.normal(size=(2, 4, 12))
    peaks[3] = 2
    blocks, ligand = list(np.arange(12).reshape(3, 4).T), np.tile(np.eye(4), (3, 1))
    orders = regression.shuffles(blocks, 30, seed=0)
    assert list(orders[0]) == list(range(12)) and (orders % 4 == np.arange(12) % 4).all()

    def plain(gene, term):
        design = np.c_[np.ones(12), ligand * ACTIVITY[:, None], ligand * term[:, None]]
        solved = np.linalg.lstsq(design, y[gene])[0]
        return 1 - (y[gene] - design @ solved).var() / y[gene].var(), solved

    r2, coefficients = regression.fit(y, blocks, ACTIVITY, peaks)
    terms = np.r_[peaks, peaks[0, orders]]
    mean, as_good = regression.null(y, r2, blocks, ACTIVITY, terms)
    for gene in range(4):
        own, solved = plain(gene, peaks[gene])
        others = np.array([plain(gene, term)[0] for term in terms])
        assert_allclose((r2[gene], mean[gene], as_good[gene]), (own, others.mean(), (others >= own - 1e-9).sum()))
        assert_allclose(coefficients[gene], solved if gene < 3 else np.nan)


def test_genes_that_depend_on_the_state_do_not_credit_random_accessibility():
    rng = np.random.default_rng(3)
    table = named(SLOPES * (10 + np.tile(rng.normal(0, 2, (1000, 3)), 4) + rng.normal(0, 0.2, (1000, 12))))
    peaks = pd.DataFrame(rng.uniform(1, 10, (1000, 3)), table.index, STATES)
    p = nfkb.genes(TRACES, expression=table, accessibility=peaks, permutations=500)["genes"]["p_accessibility"]
    assert (p <= 0.05).mean() == pytest.approx(0.05, abs=0.02)


def test_states_that_keep_their_order_are_named():
    cells = [wide(pulses(10, 2 + at % 3), ligand=ligand, state=state) for at, (ligand, state) in enumerate(CONDITIONS)]
    assert "same order" in repr(nfkb.genes(pd.concat(cells), expression=planted(2, 2)))
    assert "same order" not in repr(nfkb.genes(TRACES, expression=planted(2, 2)))


def test_a_state_may_be_named_as_a_ligand_is():
    table = planted(2, 2)
    renamed = table.rename(columns=lambda name: name.replace("IFNb", "LPS"))
    assert_allclose(nfkb.genes(TRACES.replace({"state": {"IFNb": "LPS"}}), expression=renamed)["responses"], table)


def test_one_time_after_the_stimulus_is_taken_above_the_unstimulated_level():
    table, resting = planted(2, 2), {"M0": 1.0, "IFNb": 50.0, "IFNg": 900.0}
    raised = (table + np.tile(list(resting.values()), 4)).add_suffix("_3h")
    raised = raised.assign(**{f"{state}_unstim": level for state, level in resting.items()})
    assert_allclose(nfkb.genes(TRACES, expression=raised)["responses"], table)


def test_depth_is_no_response():
    counts = np.random.default_rng(4).integers(1, 500, (1000, 1)) * np.arange(1, 13)
    table = named(counts + np.eye(1000, 12, dtype=int))
    found = nfkb.genes(TRACES, expression=table)["responses"][12:]
    assert_allclose(found.max(axis=1), found.min(axis=1), rtol=1e-4)


def test_short_recordings_are_compared_over_their_length():
    assert nfkb.genes(TRACES.iloc[:, :51], expression=planted(2, 2)).decisions["hours"] == 4


def test_aic_equals_statsmodels():
    from statsmodels.regression.linear_model import OLS

    table = planted(1, 1)
    fit = OLS(table.iloc[1].to_numpy(), np.c_[np.ones(12), np.repeat(np.eye(4), 3, axis=0) * ACTIVITY[:, None]]).fit()
    assert_allclose(
        nfkb.genes(TRACES, expression=table)["genes"].loc["g1", ["aic", "r2"]].tolist(), [fit.aic, fit.rsquared]
    )


def test_accessibility_is_credited_only_where_it_was_planted(show):
    rng = np.random.default_rng(2)
    peaks = rng.uniform(1, 10, (300, 3))
    table = planted(300, 0)
    table[:100] += 20 * np.tile(peaks[:100], 4)
    result = nfkb.genes(TRACES, expression=table, accessibility=pd.DataFrame(peaks, table.index, STATES)[:-1])
    fits = result["genes"]
    assert (fits["p_accessibility_adjusted"][:100] < 0.05).mean() > 0.7
    assert (fits["p_accessibility"][100:] <= 0.05).mean() < 0.09
    assert (fits["aic_change"][100:] < 0).mean() > 0.5  # Why AIC alone is not enough.
    assert np.isnan(fits["aic_change"].iloc[-1]) and fits["p"].notna().all()
    assert show(result).locator("figure").count() == 2


def test_time_courses_in_every_layout(tmp_path):
    expected, shape = planted(3, 2), np.array([0, 1, 2, 1, 0.5])
    shape /= np.trapezoid(shape, HOURS)
    samples = [(state, "none", 0.0) for state in STATES]
    samples += [(state, ligand, hours) for ligand, state in CONDITIONS for hours in HOURS[1:]]
    sheet = pd.DataFrame(samples, columns=["state", "ligand", "time"])
    sheet.index = pd.Index([f"S{at}" for at in range(len(sheet))], name="sample")
    table = pd.DataFrame(
        {
            name: len(state) + expected.get(f"{state}_{ligand}", 0 * expected.iloc[:, 0]) * shape[HOURS.index(hours)]
            for name, (state, ligand, hours) in zip(sheet.index, samples, strict=True)
        }
    )
    table.to_csv(tmp_path / "numbered.csv")
    table.set_axis(
        [f"{s.replace('Ng', 'Nγ')}_{x.replace('(I:C)', 'IC')}_{h:g}h" for s, x, h in samples], axis=1
    ).to_csv(tmp_path / "named.csv", sep=";", decimal=",")
    table.stack().rename("cpm").rename_axis(["gene", "sample"]).reset_index().join(sheet, "sample").to_csv(
        tmp_path / "long.csv", index=False
    )
    for name, own in {"numbered.csv": sheet, "named.csv": None, "long.csv": None}.items():
        assert_allclose(nfkb.genes(TRACES, expression=tmp_path / name, expression_samples=own)["responses"], expected)


def test_untestable_genes_keep_their_rows():
    table = planted(2, 2)
    table.iloc[1], table.iloc[2, 4] = 5, np.nan
    fits = nfkb.genes(TRACES, expression=table)["genes"]
    assert list(fits["flags"]) == ["", "constant", "missing_values", ""]
    assert list(fits["p"].isna()) == [False, True, True, False]


def test_one_ligand_has_too_few_orders():
    table = planted(5, 5).iloc[:, :3].set_axis(STATES, axis=1)
    result = nfkb.genes(TRACES.query("ligand == 'LPS'").drop(columns="ligand"), expression=table)
    assert "only 6 orders" in repr(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": TRACES.drop(columns="state")}, "--group"),
        ({"subset": "state=M0"}, "5 parameters.*4 conditions"),
        ({"expression": planted(2, 2).set_axis(list("abcdefghijkl"), axis=1)}, "names a condition"),
        ({"accessibility": pd.DataFrame(1.0, ["other"], STATES)}, "No tested gene"),
        ({"accessibility": pd.DataFrame(1.0, ["g0"], STATES[:2])}, "no column for 'IFNg'"),
        ({"expression": planted(2, 2).assign(M0_TNF=[1, 2, "high", 3])}, "'M0_TNF'.*'high'"),
        ({"data": TRACES.iloc[:, :50], "hours": 8}, "--hours"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(InputError, match=message):
        nfkb.genes(**{"data": TRACES, "expression": planted(2, 2)} | options)


def test_totals_are_no_genes_and_max_is_one():
    table = planted(2, 2).set_axis(["Max", "Tnf", "Total", "__no_feature"])
    result = nfkb.genes(TRACES, expression=table)
    assert list(result["responses"].index) == ["Max", "Tnf"]
    assert "'Total', '__no_feature'" in str(result.checks)
