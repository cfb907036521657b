import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from pulses import pulses, wide

from macstate import nfkb
from macstate.cli import commands
from macstate.nfkb.library import NAMES


def plate(wells=3, slower=60.0, state="IL4"):
    return pd.concat(
        wide(pulses(20, peak_minutes=peak, seed=10 * at + well), state=name, well=f"{at}{well}")
        for at, (name, peak) in enumerate({"M0": 30.0, state: slower}.items())
        for well in range(wells)
    )


def test_a_planted_delay_is_found_with_wells_as_the_unit():
    result = nfkb.features(plate(), group="state", control="M0")
    delay = result["groups"].loc["PAS"]
    assert delay["effect"] == pytest.approx(0.5, abs=0.15)
    assert (delay["n"], delay["n_reference"]) == (3, 3)
    assert delay["p_adjusted"] < 0.01
    assert "each well as one sample" in result.answer


def test_no_difference_is_claimed_where_there_is_none():
    assert "No codon clearly differs" in nfkb.features(plate(slower=30.0), group="state").answer


def test_cells_are_not_replicates():
    result = nfkb.features(plate().drop(columns="well"), group="state")
    assert result["groups"]["p"].isna().all()
    assert "Cells are not replicates" in repr(result)


def test_a_donors_wells_are_not_replicates():
    table = plate(wells=4).assign(donor=lambda own: own["well"].astype(int) % 2)
    assert nfkb.features(table, group="state")["groups"].loc["PAS", "n"] == 2


def test_pooled_ligands_are_named():
    table = pd.concat([plate().assign(ligand=ligand) for ligand in ("LPS", "TNF")])
    assert "differ in 'ligand' were pooled" in repr(nfkb.features(table, group="state"))
    assert "pooled" not in repr(nfkb.features(table, group="state", within="ligand"))


def test_resting_cells_that_sit_above_0_do_not_respond():
    result = nfkb.features(np.r_[pulses(height=0), pulses()] + 0.7, baseline="subtracted")
    assert list(result["features"]["responder_index"]) == [0] * 30 + [1] * 30


def test_one_class_is_measured_and_not_compared():
    result = nfkb.features(plate().assign(state="M0"), group="state")
    assert "No two groups" in repr(result) and len(result["features"]) == 120


def test_every_row_comes_back_under_its_own_columns():
    x = pulses(8)
    x[2], x[5] = np.nan, 0.5
    table = nfkb.features(wide(x, range="far", flags="mine"))["features"]
    assert list(table)[:193] == ["cell", "range_input", "flags_input", *NAMES]
    assert list(table["flags"]) == ["", "", "no_data", "", "", "constant", "", ""]
    assert table.loc[2, NAMES].isna().all() and table.loc[5, "responder_index"] == 0
    assert table["baseline_sd_estimated"].all()


def test_a_short_recording_says_what_to_do():
    result = nfkb.features(pulses()[:, :37])
    assert "--hours 3" in repr(result)
    assert result["codons"]["OSC"].isna().all() and result.headline["responders"] is None
    assert nfkb.features(pulses()[:, :37], hours=3)["codons"]["OSC"].notna().all()


def test_the_command(tmp_path):
    plate().to_csv(tmp_path / "t.csv", index=False)
    arguments = ["nfkb", "features", str(tmp_path / "t.csv"), "-o", str(tmp_path / "out"), "--no-report"]
    assert CliRunner().invoke(commands, [*arguments, "--group", "state", "--gain", "2"]).exit_code == 0
    written = pd.read_csv(tmp_path / "out/features.csv")
    np.testing.assert_allclose(written["time_series_7"], 2 * plate()["x6"])
    assert json.loads((tmp_path / "out/summary.json").read_text("utf-8"))["decisions"]["replicate"] == "well"
    refused = CliRunner().invoke(commands, [*arguments, "--group", "stat"])
    assert refused.exit_code == 2 and "'state'" in refused.output


def test_the_report_keeps_names_as_text(show):
    page = show(nfkb.features(plate(state="<img src=x onerror=alert(1)>"), group="state"))
    assert page.locator("figure").count() == 5
    assert "<img src=x" in page.locator("figure[data-name=cells] .plot").text_content()


@pytest.mark.parametrize("x", [pulses(1), pulses(12)[:, :6], 1e4 + 1e3 * pulses(12)])
def test_odd_inputs_have_a_report(x, tmp_path):
    nfkb.features(x).write(tmp_path / "out")
    assert "Signalling codons" in (tmp_path / "out/report.html").read_text("utf-8")


def test_a_mistyped_keyword_is_named():
    with pytest.raises(TypeError, match=r"'frame_minute'.*frame_minutes"):
        nfkb.features(np.ones((3, 98)), frame_minute=2)
