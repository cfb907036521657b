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
