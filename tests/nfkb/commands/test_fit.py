import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.spatial.distance import pdist, squareform

from macstate import InputError, nfkb
from macstate.cli import commands
from macstate.nfkb.model import experiment, fitting, similarity
from macstate.nfkb.traces import MICROMOLAR_PER_UNIT, MINUTES, read_traces, traces_table
from macstate.stats import embedding

NAMES = ["ikba_km", "ikba_deg", "tak1_inact", "tlr2_syn", "complex_deg", "ikba_delay", "nfkb_total"]
HOSTILE = "<script>alert(1)</script>"


@pytest.fixture(scope="module", autouse=True)
def _quick_recovery():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fitting, "RECOVERY_CELLS", 16)
        yield


def noisy(result):
    x = result["traces"].filter(like="t=").to_numpy()
    return x - x[:, :1] + np.random.default_rng(0).normal(0, 0.004, x.shape)


def table(x, minutes=MINUTES, **columns):
    return traces_table(x, minutes, pd.DataFrame(columns, range(len(x))), "uM")


@pytest.fixture(scope="module")
def population():
    return nfkb.simulate(cells=72, spread=0.5)


@pytest.fixture(scope="module")
def x(population):
    return noisy(population)


@pytest.fixture(scope="module")
def fitted(x):
    return nfkb.fit(table(x), intervals=True)


def test_ten_distinct_ranked_fits_whose_objective_is_the_paper_s(x, fitted):
    fits = fitted["fits"]
    assert list(fits) == ["cell", "rank", *NAMES, "objective"]
    assert fits["rank"].tolist() == list(range(1, 11)) * 72
    assert not fits.duplicated(NAMES).any()
    values = fits["objective"].to_numpy().reshape(-1, 10)
    assert (np.diff(values) >= 0).all()
    assert (values[:, -1] < 1.2 * values[:, 0]).all()
    y = nfkb.simulate(population=fits[NAMES])["traces"].filter(like="t=").to_numpy()
    d = y - y[:, :1] - (x - x[:, :1]).repeat(10, axis=0)
    z = np.log(fits[NAMES] / fitted["parameters"]["baseline"]) / np.log([10] * 5 + [2] * 2)
    by_hand = np.sqrt((np.r_[[2] * 48, [1] * 50] * d**2).mean(axis=1)) + 0.1 * np.sqrt((z**2).mean(axis=1))
    np.testing.assert_allclose(fits["objective"], by_hand, atol=1e-5)


def test_known_parameters_come_back_inside_their_intervals(population, fitted):
    cells, true = fitted["cells"], population["traces"]
    assert np.corrcoef(np.log(cells["tlr2_syn"]), np.log(true["tlr2_syn"]))[0, 1] > 0.9
    for name in NAMES:
        assert cells[name].between(cells[f"{name}_low"], cells[f"{name}_high"]).all()
        assert true[name].between(cells[f"{name}_low"], cells[f"{name}_high"]).mean() > 0.8
    widths = {name: (cells[f"{name}_high"] / cells[f"{name}_low"]).median() for name in NAMES}
    assert widths["tlr2_syn"] < widths["ikba_deg"]


def test_with_no_noise_and_no_penalty_a_chosen_constant_comes_back_exactly():
    result = nfkb.fit(nfkb.simulate("TNF=3ng@0-20", set="k7=1.7x,k54=0.6x"), parameters="k7,tnfr_syn", penalty=0)
    assert result["cells"].loc[0, ["k7", "tnfr_syn"]].tolist() == pytest.approx([0.0981959, 4.9344e-6], rel=2e-3)
    assert result["parameters"]["determined"].tolist() == ["mostly", "mostly"]


def test_order_chunks_and_workers_change_nothing(x, fitted):
    again = nfkb.fit(table(x[:50:-1]), intervals=True, workers=1)["cells"].drop(columns="cell")
    pd.testing.assert_frame_equal(
        again, fitted["cells"].drop(columns="cell").iloc[:50:-1].reset_index(drop=True), check_exact=True
    )


def test_other_starts_give_the_same_dissimilarities(x, fitted):
    results = fitted, nfkb.fit(table(x), seed=5)
    first, second = (similarity.dissimilarity(own["fits"][NAMES].to_numpy().reshape(-1, 10, 7)) for own in results)
    assert np.corrcoef(first.ravel(), second.ravel())[0, 1] > 0.98


def test_the_mantel_correlation_is_pearson_s_over_the_pairs():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(60, 4))
    true, shuffled = similarity._mantel(squareform(pdist(points[:, :2])), points, rng)
    assert true == pytest.approx(np.corrcoef(pdist(points[:, :2]), pdist(points))[0, 1], abs=1e-5)
    assert 0 < shuffled < true / 2


def test_an_interrupted_run_resumes(x, fitted, tmp_path, monkeypatch):
    def interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        nfkb.fit(table(x), checkpoints=tmp_path, progress=interrupt)
    sizes, work = [], fitting._fit_chunk
    monkeypatch.setattr(fitting, "_fit_chunk", lambda task: sizes.append(len(task.traces)) or work(task))
    pd.testing.assert_frame_equal(nfkb.fit(table(x), checkpoints=tmp_path)["fits"], fitted["fits"], check_exact=True)
    assert sizes == [72 - 64, fitting.RECOVERY_CELLS]


def test_every_cell_keeps_its_row_and_says_what_is_wrong(x, fitted):
    own = x[:8].copy()
    own[0], own[1, 10:], own[2, 0], own[3, 30:36] = np.nan, np.nan, np.nan, np.nan
    own[4], own[5] = 0.06 * np.sin(MINUTES / 5), own[5] / 100
    before = table(own)
    result = nfkb.fit(given := before.copy())
    pd.testing.assert_frame_equal(given, before)
    flags = result["cells"]["flags"].tolist()
    assert flags[:5] == ["no_data;not_fitted", "many_gaps;not_fitted", "no_first_frame", "", "unexplained"]
    assert flags[5:] == ["no_response", "", ""]
    assert result["fits"].groupby("cell")["objective"].count().tolist() == [0, 0, *[10] * 6]
    np.testing.assert_allclose(result["cells"]["tlr2_syn"][2:4], fitted["cells"]["tlr2_syn"][2:4], rtol=0.15)


def test_traces_that_the_model_cannot_make_get_no_confident_answer(x):
    result = nfkb.fit(table(x[:5, ::-1] - x[:5, -1:]))
    assert "should not be interpreted" in result.answer
    assert "fail" in [check.status for check in result.checks]


def test_other_clocks_and_units_give_the_same_fits():
    usual, finer = (nfkb.simulate(cells=3, spread=0.5, frame_minutes=minutes) for minutes in (5, 2.5))
    raw = finer["traces"].filter(like="t=").to_numpy() * 4000 + 900
    found = nfkb.fit(raw, frame_minutes=2.5, um_per_unit=1 / 4000)["cells"]
    np.testing.assert_allclose(found[NAMES], nfkb.fit(usual)["cells"][NAMES], rtol=1e-3)


def test_the_file_s_ligand_and_doses_are_used_and_cells_keep_their_input_rows(x):
    own = noisy(nfkb.simulate("TNF", dose=["300pg", "10ng"]))
    data = table(np.vstack([x[:1], own]), Ligand=["LPS", "TNF-a", "tnf"], dose=["1ng", "300 pg/mL", "10ng"])
    with pytest.raises(InputError, match="--subset 'Ligand=LPS'"):
        nfkb.fit(data)
    cells = nfkb.fit(data, subset="Ligand=TNF-a,tnf")["cells"]
    assert cells[["cell", "fitted_to"]].to_numpy().tolist() == [[1, "TNF=0.3ng/mL"], [2, "TNF=10ng/mL"]]
    np.testing.assert_allclose(cells["tnfr_syn"], 8.224e-6, rtol=0.1)


@pytest.mark.parametrize(
    ("columns", "given"),
    [
        ({"condition": ["TNF_300pg", "10 ng/ml TNF-α"]}, ["TNF=0.3ng/mL", "TNF=10ng/mL"]),
        ({"Concentration (ng/mL)": 10}, ["Pam3CSK=10ng/mL"] * 2),
        ({"Ligand": "Pam3CSK4", "dose_ug_per_ml": [1, 0.1]}, ["Pam3CSK=1000ng/mL", "Pam3CSK=100ng/mL"]),
        ({"condition": ["P3K_M0", "P3K_IL4"], "IL4_dose": 10}, ["Pam3CSK=100ng/mL"] * 2),
    ],
)
def test_stimuli_are_read_as_people_label_them(x, columns, given):
    traces = read_traces(table(x[:2], **columns))
    found = experiment.stimuli(traces.design(), traces.inputs, None, None)
    assert [str(found.conditions[at]) for at in found.of_cell] == given and not found.checks


def test_a_file_named_after_another_ligand_is_not_fitted_as_the_default(x, tmp_path):
    table(x[:2]).to_csv(tmp_path / "LPS_rep1.csv", index=False)
    with pytest.raises(InputError, match=r"--ligand.*LPS_rep1"):
        nfkb.fit(tmp_path / "LPS_rep1.csv")


def test_a_few_odd_cells_raise_no_warning_and_a_fit_s_cells_can_be_simulated(x):
    own = x[:8].copy()
    own[0] = 0.06 * np.sin(MINUTES / 5)
    result = nfkb.fit(table(own))
    assert result.headline["cells_unexplained"] == 1
    assert {check.status for check in result.checks if check.name == "Fits"} == {"pass"}
    cells = result["cells"].rename(columns={"complex_deg": "lps_complex_deg"}).assign(lps_complex_deg_low=0.001)
    assert len(nfkb.simulate(population=cells)["traces"]) == 8


def test_a_constant_that_is_set_is_held(x):
    assert list(nfkb.fit(table(x[:1]), set="ikba_delay=20")["parameters"].index) == [*NAMES[:5], NAMES[6]]


def test_groups_are_compared_over_replicates_and_reported(x, show, monkeypatch):
    monkeypatch.setattr(embedding, "umap_layout", lambda matrix, **_: matrix[:, :2].astype(float))  # 15 s to compile.
    monkeypatch.setattr("macstate.nfkb.commands.fit.optional", lambda *_: None)
    treated = noisy(nfkb.simulate(cells=36, spread=0.5, set="tlr2_syn=2.5x", seed=1))
    data = table(np.vstack([x[:36], treated]), state=["M0"] * 36 + [HOSTILE] * 36, dish=list("abc") * 24)
    result = nfkb.fit(data, group="state", control="M0", replicate="dish", map=True)
    row = result["groups"].loc["tlr2_syn"]
    assert (row["n"], row["n_reference"]) == (3, 3)
    assert 0.6 < row["effect"] < np.log2(2.5) + 0.3
    assert row["p_adjusted"] < 0.05
    assert row["ks"] > row["ks_replicates"]
    assert result["neighbourhoods"].loc["M0", "near M0"] > 0.55
    assert result["dissimilarity"].shape == (72, 72)
    assert result.headline["feature_correlation"] > result.headline["feature_correlation_shuffled"]
    assert HOSTILE in show(result).inner_text("body")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda x: x, {}, "other units.*--um-per-unit 1"),
        (lambda x: x * 5000, {}, "other units"),
        (lambda x: x * 30, {"um_per_unit": 1}, "cannot hold"),
        (lambda x: table(x[:, :20], MINUTES[:20]), {}, "too short"),
        (table, {"ligand": "R848"}, "Choose from"),
        (table, {"parameters": {"ikba_km": (1, 0.1)}}, "lower must come first"),
        (table, {"parameters": "tnfr_syn"}, "no effect"),
        (table, {"parameters": "ikba_deg,k15"}, "same constant"),
        (table, {"penalty": -1}, "--penalty"),
        (lambda x: table(x, ligand="R848"), {}, "the model knows"),
        (lambda x: table(x, drug_conc=range(len(x))), {}, "--dose 'drug_conc'"),
        (lambda x: table(x, **{"Dose (µg/L)": 100}), {}, "no dose of"),
        (lambda x: table(x, stimulus="R848"), {}, "the model knows"),
        (lambda x: table(x, sample="WT_TNF_rep1"), {}, "--ligand.*'WT_TNF_rep1'"),
    ],
)
def test_bad_input(x, change, options, message):
    with pytest.raises(InputError, match=message):
        nfkb.fit(change(x), **options)


def test_the_command(x, fitted, tmp_path):
    table(x[:3]).to_csv(tmp_path / "cells.csv", index=False)
    done = CliRunner().invoke(commands, ["nfkb", "fit", str(tmp_path / "cells.csv"), "-o", str(tmp_path / "out")])
    assert done.exit_code == 0, done.output
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out/fits.csv"), fitted["fits"][:30], rtol=1e-6)
    curves = read_traces(tmp_path / "out/fitted.csv").x * MICROMOLAR_PER_UNIT
    rmsd = np.sqrt(np.square(curves - x[:3] + x[:3, :1]).mean(axis=1))
    np.testing.assert_allclose(rmsd, fitted["cells"]["rmsd"][:3], atol=1e-5)
    assert {path.name for path in tmp_path.iterdir()} == {"cells.csv", "out"}
