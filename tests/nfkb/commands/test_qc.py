import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pulses import long, pulses, wide

from macstate import nfkb
from macstate.nfkb.library import METRICS, metric_table, qc_table
from macstate.nfkb.traces import read_traces
from macstate.stats.divergence import js_null


def experiments(cells=300, gain=1, frames=98):
    peaks = {("M0", 1): 30, ("M0", 2): 30, ("IL4", 1): 30, ("IL4", 2): 50, ("IL10", 1): 30}
    return pd.concat(
        wide(gain * pulses(cells, peak_minutes=peak, seed=seed)[:, :frames], state=state, replicate=replicate)
        for seed, ((state, replicate), peak) in enumerate(peaks.items())
    )


@pytest.mark.parametrize("options", [{}, {"gain": 0.02}, {"frames": 40}])
def test_a_slower_replicate_is_found_in_any_unit_and_length(options):
    result = nfkb.qc(experiments(**options), group="state", permutations=39)
    assert list(result["replicates"]["verdict"]) == ["agree", "differ"]
    assert result["replicates"][list(METRICS)].notna().all(axis=None)
    assert "one replicate there is nothing to compare: 'IL10'" in repr(result)


def test_conditions_are_never_pooled_for_want_of_an_option():
    table = pd.concat([wide(pulses(200, height=0), ligand="none", dose=0), wide(pulses(20, 8), ligand="LPS", dose=1)])
    counts = nfkb.qc(table)["experiments"]
    assert counts[["condition", "passed", "responders"]].to_numpy().tolist() == [["none", 200, 0], ["LPS", 20, 20]]
    assert list(nfkb.qc(table.assign(state="M0"), group="state")["experiments"]["passed"]) == [200, 20]


def test_worksheets_are_not_pooled(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        wide(pulses(60, height=0)).to_excel(book, sheet_name="none", index=False)
        wide(pulses(5, 8)).to_excel(book, sheet_name="LPS", index=False)
    assert nfkb.qc(tmp_path / "book.xlsx")["cells"]["passed"].all()


def test_files_with_their_own_replicates_are_conditions():
    tables = [wide(pulses(40, height), replicate=np.arange(40) % 2) for height in (3, 6)]
    assert list(nfkb.qc(tables, permutations=19)["replicates"]["condition"]) == ["table 1", "table 2"]


def test_nuclei_in_square_micrometres_are_not_all_small():
    assert list(nfkb.qc(wide(pulses(), area=[15] + [45] * 29))["cells"]["passed"]) == [False] + [True] * 29


def test_chance_is_not_called_a_difference():
    table = wide(pulses(300), replicate=np.arange(300) % 12)
    pairs = nfkb.qc(table, permutations=99)["replicates"]
    assert (pairs["largest"] > 0.3).mean() > 0.8
    assert (pairs["verdict"] == "differ").mean() < 0.12
    assert nfkb.qc(table[::-1], permutations=99)["replicates"]["largest"].sum() == pytest.approx(pairs["largest"].sum())


def test_every_cell_gets_a_verdict_and_the_passing_ones_are_written():
    x = pulses(40)
    x[0], x[1], x[2, 20:30], x[3] = np.nan, 1, np.nan, pulses(1, height=0)
    area = np.where(np.arange(40) == 4, 50, 200)[:, None] + np.arange(98) % 3
    result = nfkb.qc(long(x, dividing=np.arange(40) == 5).assign(area=area.ravel()))
    cells = result["cells"]
    assert list(cells["reasons"][:7]) == ["no_trace", "no_trace", "gaps", "", "small", "dividing", ""]
    assert list(cells["responder"][[3, 6]]) == [0, 1]
    assert_array_equal(read_traces(result).x, x[cells["passed"]])
    assert result["experiments"].loc[0, ["cells", "passed", "responders"]].tolist() == [40, 35, 34]


def test_a_late_field_is_moved():
    x, field = pulses(120), np.arange(120) % 4
    late = np.where(field[:, None] == 2, np.roll(x, 1, axis=1), x)
    assert_array_equal(read_traces(nfkb.qc(wide(late, fov=field), field="fov")).x[:, :97], x[:, :97])


def test_the_published_replicates(data):
    """The largest of the six distances, from an independent implementation, on all cells."""
    for state, expected in {"M0": 0.22, "IFNb": 0.34, "IL4": 0.20}.items():
        traces = read_traces(data / f"nfkb/pam3csk/{state}_rep?.csv.gz")
        metrics = metric_table(qc_table(traces), published_peaks=True).to_numpy()
        first = traces.columns["file"].str.contains("rep1").to_numpy()
        assert js_null(metrics[first], metrics[~first], 0)[0].max() == pytest.approx(expected, abs=0.006)


def test_the_report(show):
    page = show(nfkb.qc(experiments(60), group="state", permutations=19))
    assert page.locator("figure").count() == 3
    assert "IL4: 1 vs 2" in page.text_content("main")


def test_when_nothing_passes(tmp_path):
    result = nfkb.qc(wide(pulses(), area=20, replicate=np.arange(30) % 2), least_area=90)
    result.write(tmp_path / "out")
    assert result.answer.startswith("0 of 30") and "Over half of the tracks fail" in repr(result)
