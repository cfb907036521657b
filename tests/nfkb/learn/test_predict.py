import numpy as np
import pandas as pd
import pytest
from planted_responses import experiments, table

from macstate import InputError, nfkb
from macstate.core.modelfile import ModelFile
from macstate.nfkb.learn.calling import MISTIMED
from macstate.nfkb.learn.classifier import SHIPPED_HOURS


@pytest.fixture(scope="module")
def il10(data):
    return pd.read_csv(data / "nfkb/pam3csk/IL10_rep1.csv.gz")[:150]


def test_the_shipped_model_still_fits_the_code_and_compares_wells(data, show):
    """These cells trained it, so this guards the descriptors and measures nothing."""
    cells = [
        table(pd.read_csv(data / f"nfkb/pam3csk/{state}_rep{well}.csv.gz").to_numpy()[:80], drug=state, well=well)
        for state in ("M0", "IL10")
        for well in (1, 2)
    ]
    result = nfkb.predict(pd.concat(cells), ligand="pam3csk4", group="drug", control="M0", replicate="well")
    assert result["experiments"]["call"].to_dict() == {
        f"{state}, well {well}": state for state in ("M0", "IL10") for well in (1, 2)
    }
    assert (result["calls"]["call"] == result["calls"]["drug"]).mean() > 0.65
    assert result["groups"].loc["p_IL10", "effect"] > 0.5 and result["groups"].loc["p_IL10", "n"] == 2
    show(result)


@pytest.mark.parametrize("frames, hours", [(94, 8), (93, 4), (49, 4), (30, 2)])
def test_a_shorter_recording_gets_the_model_made_for_it(il10, frames, hours):
    result = nfkb.predict(il10.iloc[:, :frames], ligand="Pam3CSK")
    assert hours in SHIPPED_HOURS and result.decisions["model"]["length"] == f"{hours} h"
    assert result["experiments"]["call"].tolist() == ["IL10"]


def test_strange_cells_are_flagged_and_empty_ones_keep_their_row(il10):
    cells, frame = il10.copy(), np.arange(98)
    cells.iloc[0], cells.iloc[1], cells.iloc[2], cells.iloc[3] = 6 * np.sin(frame), frame / 3, np.nan, 1.0
    cells.iloc[4, 30] = 1e9
    calls = nfkb.predict(cells, ligand="Pam3CSK")["calls"]
    assert calls["flags"][:5].tolist() == [unlike := "unlike_training", unlike, "no_data", "constant", unlike]
    assert calls["call"][2:4].isna().all() and calls["flags"][5:].str.contains("unlike").mean() < 0.05


@pytest.mark.parametrize(
    "change, options", [(lambda x: 3 * x, {}), (lambda x: -x, {}), (lambda x: x[:, ::3], {"frame_minutes": 15})]
)
def test_another_gain_sign_or_frame_rate_gets_no_call(il10, change, options):
    result = nfkb.predict(table(change(il10.to_numpy())), ligand="Pam3CSK", **options)
    assert result["experiments"]["call"].tolist() == ["uncertain"] and "unlike the training" in result.answer


@pytest.fixture(scope="module")
def twelve(data):
    files = sorted((data / "nfkb/pam3csk").glob("*_rep?.csv.gz"))
    return {file.name.split(".")[0]: pd.read_csv(file).to_numpy()[:300] for file in files}


@pytest.mark.parametrize("frames, late", [(98, 1), (49, 1), (49, -1), (25, 1), (25, -1)])
def test_a_stimulus_one_frame_off_gets_the_right_call_or_none(twelve, frames, late):
    moved = [table(x.take(np.arange(frames) - late, axis=1, mode="clip"), sample=name) for name, x in twelve.items()]
    result = nfkb.predict(pd.concat(moved), ligand="Pam3CSK")
    found, cells = result["experiments"], result["calls"]
    misled = found["best"] != [name.split("_")[0] for name in found.index]
    assert (found["call"][misled] == "uncertain").all() and (found["reason"][misled] == MISTIMED).any()
    flagged = cells["sample"][cells["flags"].str.contains("doubtful_clock")]
    assert set(flagged) == set(found.index[found["reason"] == MISTIMED])


@pytest.mark.parametrize("late", [-1, 0, 3])
def test_small_wells_get_the_right_call_or_none_whatever_the_clock(twelve, late):
    frames, wells = np.arange(49) - late, np.arange(200) // 25
    cells = [table(x[:200].take(frames, axis=1, mode="clip"), sample=name, well=wells) for name, x in twelve.items()]
    found = nfkb.predict(pd.concat(cells), ligand="Pam3CSK")["experiments"]
    right = found["call"] == [name.split("_")[0] for name in found.index]
    assert (found["call"][~right] == "uncertain").all()
    assert late or (right.mean() > 0.4 and found["reason"].str.contains("too few cells").any())


def test_a_column_such_as_stimulus_names_the_ligand_unless_the_option_does(il10):
    assert nfkb.predict(il10.assign(Stimulus="Pam3CSK4 100 ng/mL"))["experiments"]["call"].tolist() == ["IL10"]
    with pytest.raises(InputError, match=r"misread those to 'LPS'.*--ligand"):
        nfkb.predict(il10.assign(treatment="LPS"))
    checks = nfkb.predict(il10.assign(treatment="LPS"), ligand="P3K").checks
    assert any(check.status == "warn" and "'treatment' holds 'LPS'" in check.message for check in checks)


def test_no_experiment_is_withheld_as_recorded(twelve):
    cells = pd.concat(table(x, sample=name) for name, x in twelve.items())
    calls = nfkb.predict(cells, ligand="Pam3CSK")["experiments"]["call"]
    assert calls.tolist() == [name.split("_")[0] for name in twelve] and len(calls) == 12


def test_another_study_s_cells_are_not_miscalled(data):
    """Unpolarised cells of another kind, whose slow rise would pass for IL-10."""
    cells = data / "nfkb-features/bmdm_five_ligands.csv.gz"
    result = nfkb.predict(cells, subset="ligand=Pam3CSK", gain=1 / 0.0313, group="dose")
    assert set(result["experiments"]["call"]) <= {"uncertain", "M0"}


def test_a_handful_of_cells_are_called_and_their_experiment_is_not(il10):
    result = nfkb.predict(il10[:1], ligand="Pam3CSK")
    assert result["calls"]["call"].notna().all() and "no call (under 10 cells)" in result.answer


@pytest.mark.parametrize(
    "change, options, message",
    [
        (lambda cells: cells, {}, "with --ligand"),
        (lambda cells: cells, {"ligand": "LPS"}, "only responses to Pam3CSK.*'LPS'"),
        (lambda cells: cells.assign(Ligand="TNF-α"), {"ligand": "Pam3CSK"}, "only responses to Pam3CSK.*'TNF'"),
        (lambda cells: cells * 500, {"ligand": "Pam3CSK"}, "background SDs.*--gain"),
        (lambda cells: cells.iloc[:, :15], {"ligand": "Pam3CSK"}, "needs 2 h"),
        (lambda cells: cells, {"model": ModelFile("state", {}, {}, {})}, "'state' model"),
        (lambda cells: cells, {"model": ModelFile("nfkb classifier", {}, {}, {})}, "Train it again"),
        (lambda cells: cells, {"model": __file__}, "not a whole macstate model"),
    ],
)
def test_what_the_model_cannot_read_is_refused(change, options, message):
    with pytest.raises(InputError, match=message):
        nfkb.predict(change(experiments().iloc[:, :98]), **options)
