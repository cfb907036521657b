import numpy as np
import pandas as pd
import pytest
from helpers import state

import macstate
from macstate import InputError, simulate


def study(seed, states=("M0", "M0", "IL4", "IL4", "TGFb", "TGFb")):
    """A simulated lab, in which a made-up stimulus raises 60 genes eightfold."""
    counts = simulate.bulk_counts([name.replace("TGFb", "M0") for name in states], seed=seed)
    counts.columns = [f"lab{seed}_{at}" for at in range(len(states))]
    counts.loc[PLANTED, np.array(states) == "TGFb"] *= 8
    return counts, pd.DataFrame({"label": states, "lab": seed}, counts.columns)


PLANTED = simulate.bulk_counts(["M0"]).query("200 < M0_1 < 600").index[::30][:60]


@pytest.fixture(scope="module")
def labs():
    tables, sheets = zip(*map(study, range(3)), strict=True)
    return list(tables), pd.concat(sheets)


@pytest.mark.parametrize("fresh", [False, True])
def test_a_new_state_is_learned_and_transfers(labs, tmp_path, fresh):
    result = macstate.train(labs[0], samples=labs[1], label="label", study="lab", fresh=fresh)
    assert result.headline["macro_f1_grouped"] == 1 > result.headline["macro_f1_null_95"]
    assert result["markers"].loc["TGFb", "gene"].isin(PLANTED).sum() >= 55
    result.write(tmp_path)
    counts, sheet = study(9, ("M0", "IL4", "TGFb", "IFNg"))
    scores = state(counts, model=tmp_path / "model")
    assert scores["state"].tolist() == [*sheet["label"][:3], "uncertain" if fresh else "IFNg"]
    assert scores["activity_TGFb"].iloc[2] == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("fresh", [False, True])
def test_known_stimuli_under_other_names_keep_their_activities(fresh):
    names = {"M0": "M0", "LPS_IFNg": "M1", "IL4": "M2"}
    tables, sheets = zip(*(study(seed, [*names] * 2) for seed in range(2)), strict=True)
    result = macstate.train(tables, samples=pd.concat(sheets).replace(names), label="label", study="lab", fresh=fresh)
    assert result.decisions["resembles"] == {"M1": "LPS_IFNg", "M2": "IL4"}
    counts = study(9, [*names] + ["IFNg"] * (not fresh))[0]
    shipped, scores = state(counts), state(counts, model=result.model)
    assert scores["state"].tolist() == [*names.values()] + ["IFNg"] * (not fresh)
    columns = ["polarity", "activity_LPS", "activity_IFNg", "activity_IL4"]
    np.testing.assert_allclose(scores[columns], shipped[columns], atol=0.45 if fresh else 0.3)


def test_a_shipped_name_is_known_as_people_type_it():
    counts, sheet = study(0, ["M0", "IL4", "LPS_IFNg"] * 2)
    typed = sheet.replace({"M0": "none", "IL4": "IL-4", "LPS_IFNg": "LPS + IFN-γ"})
    result = macstate.train(counts, samples=typed, label="label", control="none")
    assert result["calls"]["label"].equals(sheet["label"].rename_axis("sample").astype(object))


def test_a_study_that_does_not_respond_neither_vetoes_a_state_nor_stops_its_fold(labs):
    tables = [*labs[0][:2], study(2, ("M0", "M0", "IL4", "IL4", "M0", "M0"))[0]]
    result = macstate.train(tables, samples=labs[1], label="label", study="lab")
    assert result["markers"].loc["TGFb", "gene"].isin(PLANTED).sum() >= 50
    with pytest.raises(InputError, match="twofold against the controls in 'TGFb'"):
        macstate.train([tables[0], tables[2]], samples=labs[1], label="label", study="lab")


def test_a_lab_s_own_baseline_ends_its_false_calls():
    counts = simulate.bulk_counts(["IFNb"] * 4)
    assert set(state(counts)["state"]) == {"IFNb"}
    sheet = pd.DataFrame({"label": "resting"}, counts.columns[:3])
    result = macstate.train(counts, samples=sheet, label="label", control="resting")
    assert state(counts, model=result.model)["state"].iloc[3] == "M0"
    assert result.headline["macro_f1_grouped"] is None


def test_a_state_from_one_study_is_pointed_out(labs):
    sheet = labs[1].assign(label=labs[1]["label"].mask((labs[1]["label"] == "TGFb") & (labs[1]["lab"] > 0)))
    result = macstate.train(labs[0], samples=sheet, label="label", study="lab")
    assert any("one study only: 'TGFb'" in check.message for check in result.checks)
    assert "TGFb" not in set(result["calls"]["call"])


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["M0", "M0", "IL4", "IL4", "IL4", "x"], "only one of 'x'"),
        (["a", "a", "b", "b", "b", "b"], "resting samples"),
        (["M0", "M0", "tissue", "tissue", "IL4", "IL4"], "cannot be a state"),
    ],
)
def test_labels_that_cannot_teach_are_refused(labs, names, cause):
    with pytest.raises(InputError, match=cause):
        macstate.train(labs[0][0], samples=pd.DataFrame({"label": names}, labs[0][0].columns), label="label")


def test_a_model_of_the_other_species_is_refused(counts):
    with pytest.raises(InputError, match="model is for mouse"):
        state(counts, model=macstate.expression.genes.RESOURCES / "state/mouse.npz")
