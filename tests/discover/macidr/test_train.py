import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import macstate
from macstate import InputError, simulate
from macstate.discover.judging import rates
from macstate.discover.macidr import samples
from macstate.discover.macidr import train as train_macidr
from macstate.expression import genes
from macstate.expression.methods.macidr import TrainedMacidr

NAMES = {"M0": "rest", "IL4": "<b>four</b>", "LPS_IFNg": "=hot"}
STATES = [*NAMES] * 3


def study(seed, species="human"):
    counts = simulate.bulk_counts(STATES, species, seed=seed).add_prefix(f"lab{seed}_")
    return counts, pd.DataFrame({"label": [NAMES[name] for name in STATES], "lab": seed}, counts.columns)


@pytest.fixture(scope="module")
def labs():
    tables, sheets = zip(*map(study, range(3)), strict=True)
    return pd.concat(tables, axis=1).iloc[::3], pd.concat(sheets)


def train(table, sheet, **options):
    return macstate.train(table, samples=sheet, label="label", method="macidr", **options)


@pytest.fixture(scope="module")
def trained(labs):
    return train(*labs, study="lab")


def calls(table, model):
    return macstate.profile(table, model=model, methods="macidr").scores["macidr_state"].tolist()


def test_held_out_studies_are_called_and_reported(trained, show):
    assert trained.headline["macro_f1_grouped"] == 1 > trained.headline["macro_f1_null_95"]
    assert trained["rates"][["tp", "tn"]].to_numpy().tolist() == [[9, 18]] * 3
    assert trained.decisions["model"]["repeats"] == 1
    assert "<b>four</b>" in show(trained).inner_text("#section-1")


@pytest.mark.parametrize("form", ["counts", "log2 TPM", "one sample", "genes missing"])
def test_the_model_works_on_the_next_study(trained, tmp_path, form):
    counts, sheet = study(9)
    per_base = counts.div(genes.lengths("human")[genes.by_symbol(counts.index, "human")], axis=0)
    table = {
        "counts": counts,
        "log2 TPM": np.log2(1 + 1e6 * per_base / per_base.sum()),
        "one sample": counts.iloc[:, [1]],
        "genes missing": counts.drop(trained["coefficients"]["gene"].unique()[1::3], errors="ignore"),
    }[form]
    trained.write(tmp_path, report=False)
    assert calls(table, tmp_path / "model") == sheet.loc[table.columns, "label"].tolist()


def test_the_other_species_is_refused(trained):
    with pytest.raises(InputError, match="trained on human"):
        macstate.profile(study(9, "mouse")[0], model=trained.model, methods="macidr")


def test_profile_explores_the_model_and_can_send_it(trained, show):
    counts, sheet = study(9)
    result = macstate.profile(counts, samples=sheet, group="label", model=trained.model, methods="state", explore=True)
    odds = result["macidr_groups"].pivot(columns="state", values="log_odds")
    assert odds.idxmax(axis=1).tolist() == odds.index.tolist()
    assert "27 human samples of 3 studies" in show(result).inner_text("#methods")
    assert pickle.loads(pickle.dumps(TrainedMacidr("human", trained.model))).categories == {
        "macidr_state": list(NAMES.values())
    }


def test_as_published_gives_glmnet_s_model(data):
    sheet = pd.read_csv(data / "macidr/test_metadata.csv.gz").merge(pd.read_csv(data / "macidr/train_folds.csv"))
    path = data / "macidr/test_expression.csv.gz"
    result = train(path, sheet.rename(columns={"class": "label"}), study="repeat4", as_published=True)
    deviance = pd.read_csv(data / "macidr/train_cv.csv").query("repeat == 4")["deviance"][:100]
    np.testing.assert_allclose(result["path"]["deviance"], deviance, atol=2e-3)
    expected = pd.read_csv(data / "macidr/train_coefficients.csv.gz").query("index == 90")
    np.testing.assert_allclose(
        np.sort(result["coefficients"]["coefficient"]), np.sort(expected["coefficient"]), atol=1e-3
    )
    assert (sheet["class"] == calls(path, result.model)).mean() > 0.95  # Here the values are mapped by rank.


def test_noise_does_not_look_like_a_result(labs):
    sheet = labs[1].assign(label=np.random.default_rng(1).permutation(labs[1]["label"]))
    with pytest.raises(InputError, match="No gene predicts"):
        train(labs[0], sheet, study="lab")


def test_a_study_of_one_sample_teaches_nothing_alone(labs):
    result = train(labs[0].iloc[::4], labs[1].iloc[:10], study="lab")
    assert set(result["calls"].query("study == '0'")["call"]) == {"rest"}
    assert "fail: The held-out calls are no better than with shuffled labels" in repr(result)


def test_labels_of_whole_studies_are_shuffled_as_wholes(labs):
    sheet = labs[1].query("label != '=hot' and lab < 2")
    result = train(labs[0].iloc[::4], sheet.assign(lab=sheet["lab"].astype(str) + sheet["label"]), study="lab")
    assert result.headline["macro_f1_grouped"] == result.headline["macro_f1_null_95"] == 1
    assert "that could be chance" in repr(result)


def test_an_empty_sample_is_left_out(labs):
    result = train(labs[0].iloc[::4].assign(lab0_M0_1=0), labs[1], study="lab")
    assert "Left out, as empty: 'lab0_M0_1'" in repr(result)
    assert len(result["calls"]) == 26


def test_workers_and_resuming_change_nothing(labs, tmp_path, monkeypatch):
    monkeypatch.setattr(train_macidr, "_LONG_RUN", 1)
    small = labs[0].iloc[::4], labs[1]
    first = train(*small, repeats=3, folds=3, checkpoints=tmp_path)
    assert len(list(tmp_path.glob("*/*.npz"))) == 9
    assert first["path"]["times_chosen"].sum() == 3
    with ThreadPoolExecutor(3) as pool:
        for options in ({"checkpoints": tmp_path}, {"scheduler": pool}):
            again = train(*small, repeats=3, folds=3, **options)
            pd.testing.assert_frame_equal(again["path"], first["path"])


def test_many_cells_are_sampled_evenly(cells, monkeypatch):
    monkeypatch.setattr(samples, "MOST_CELLS", 60)
    subset = {"stimulus": ["M0", "LPS_IFNg", "IL4"]}
    result = macstate.train(cells, label="stimulus", study="donor", method="macidr", subset=subset)
    assert result["calls"]["label"].value_counts().between(18, 21).all()
    assert any("60 of the 150 cells" in check.message for check in result.checks)
    assert result.headline["accuracy"] > 0.9


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda sheet: sheet.assign(label="rest"), {}, "1 different labels"),
        (lambda sheet: sheet.assign(label=["odd", *sheet["label"][1:]]), {}, "only one of 'odd'"),
        (lambda sheet: sheet.iloc[[0, 1, 3, 4]], {}, "needs 6, and there are 4"),
        (lambda sheet: sheet.assign(lab=sheet["label"]), {"study": "lab"}, "labels coincide with the studies"),
        (lambda sheet: sheet.assign(label=None), {}, "No sample has a value"),
        (lambda sheet: sheet, {"alpha": 0}, "--alpha above 0"),
        (lambda sheet: sheet, {"fresh": True}, "--fresh belongs to --method state"),
    ],
)
def test_bad_input_is_named(labs, change, options, cause):
    with pytest.raises(InputError, match=cause):
        train(labs[0], change(labs[1]), **options)


def test_too_many_samples_are_refused_with_their_memory(labs, monkeypatch):
    monkeypatch.setattr(samples, "MOST_SAMPLES", 20)
    with pytest.raises(InputError, match=r"27 samples would take up to [\d.]+ GB"):
        train(*labs)


def test_rates_set_each_label_against_the_rest():
    found = rates(pd.DataFrame([[3, 1, 1], [0, 5, 0]], ["a", "b"], ["a", "b", "uncertain"]))
    assert found.loc["a"].tolist() == [3, 0, 5, 2, 0.6, 1, 0.8]
    assert found.loc["b"].tolist() == [5, 1, 4, 0, 1, 0.8, 0.9]
