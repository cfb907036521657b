"""Tables as trackers, ImageJ, R and MATLAB write them, with more in them than one trace for each cell."""

import numpy as np
import pandas as pd
import pytest
import scipy.io
from numpy.testing import assert_allclose, assert_array_equal
from pulses import MINUTES, long, pulses, wide

from macstate import InputError
from macstate.nfkb.traces import read_traces

X = pulses(12)
OTHER = 50 + pulses(12, seed=1)
NOISE = np.random.default_rng(0).uniform(1, 400, X.size)


def down(values, name):
    return pd.DataFrame(values.T, columns=[name.format(at) for at in range(1, 13)])


def tracked(**more):
    return long(X).rename(columns={"cell": "track_id"}).assign(**more)


SAME = {
    "places in capitals": long(X).rename(columns={"value": "Intensity"}).assign(X=NOISE, Y=NOISE[::-1]),
    "an aspect ratio": long(X).rename(columns={"value": "mean_intensity"}).assign(aspect_ratio=NOISE),
    "ImageJ's Min": long(X, np.arange(1, 99), "Slice").rename(columns={"value": "Mean"}).assign(Min=NOISE, Max=NOISE),
    "Min beside the cells": down(X, "Cell {}").assign(Time=MINUTES, Min=X.min(axis=0), Max=X.max(axis=0)),
    "hours of polarisation": long(X, np.arange(98), "frame", hours=np.arange(12) % 4 * 6),
    "time points in minutes": long(X, time="Timepoint"),
    "stacked channels": pd.concat([long(OTHER, channel="H2B"), long(X, channel="RelA")]),
    "a row for each channel": pd.concat(
        [wide(x, cell=range(12), channel=name) for x, name in ((OTHER, "dapi"), (X, "p65"))]
    ),
    "two runs down": down(OTHER, "H2B_{}").join(down(X, "RelA_{}")).assign(time=MINUTES),
    "nucleus and cytoplasm": down(X, "Cell {} nuc").join(down(OTHER, "Cell {} cyto")).assign(time=MINUTES),
    "named regions": down(OTHER, "Area(r{})").join(down(X, "Mean(r{})")).join(down(OTHER, "Feret(r{})")),
    "R's turned matrix": down(X, "V{}"),
    "pandas' turned matrix": pd.DataFrame(X.T).reset_index(),
    "the dose's unit": wide(X, dose=10, unit=["nM", "uM"] * 6),
    "an untracked spot": pd.concat([tracked(), tracked()[:50].assign(track_id=np.nan, time=0)]),
}


@pytest.mark.parametrize("name", SAME)
def test_only_the_traces_are_read(name, tmp_path):
    SAME[name].to_csv(tmp_path / "t.csv", index=False)
    for data in (SAME[name], tmp_path / "t.csv"):
        traces = read_traces(data)
        assert_array_equal(traces.x, X)
        assert traces.calibrated.all()


def test_an_index_of_times():
    assert_allclose(read_traces(pd.DataFrame(X.T, MINUTES / 2)).x[:, :49], X[:, ::2])


def test_real_traces_either_way_round(data, tmp_path):
    table = pd.read_csv(data / "nfkb-features/bmdm_five_ligands.csv.gz")
    conditions = [own.filter(regex=r"^x\d").to_numpy() for _, own in table.groupby("condition")]
    for x in (*conditions, pd.read_csv(data / "nfkb/pam3csk/IL4_rep1.csv.gz").to_numpy()[:, :97]):
        for values in (x, x.T, x[np.nansum(x, axis=1).argsort()]):
            assert len(read_traces(pd.DataFrame(values))) == len(x)


def test_oscillations_in_order_of_height_are_not_turned():
    x = np.linspace(1, 5, 40)[:, None] * np.sin(np.pi * MINUTES / 120) ** 2
    assert_allclose(read_traces(pd.DataFrame(x)).x, x)


def test_a_spreadsheet_error_for_the_first_time_is_no_comment(tmp_path):
    down(X, "Cell {}").set_axis(["#REF!", *MINUTES[1:]]).rename_axis("Time (min)").to_csv(tmp_path / "t.csv")
    with pytest.raises(InputError, match="data row 1"):
        read_traces(tmp_path / "t.csv")


def test_two_colours_need_a_name():
    table = down(OTHER, "red {}").join(down(X, "green {}")).assign(time=MINUTES)
    with pytest.raises(InputError, match="--signal"):
        read_traces(table)
    assert_array_equal(read_traces(table, signal="Green").x, X)


def test_the_cells_names_give_their_groups():
    traces = read_traces(down(X, "LPS_{}").join(down(X, "TNF_{}")).assign(time=MINUTES))
    assert list(traces.columns["group"]) == ["LPS"] * 12 + ["TNF"] * 12


@pytest.mark.parametrize("sheets", [{"Cytoplasm": OTHER, "Nuclear": X}, {"LPS": X, "Summary": X[:2]}])
def test_sheets_that_hold_no_further_cells(sheets, tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        for name, x in sheets.items():
            pd.DataFrame(x.T, pd.Index(MINUTES, name="Time (min)")).add_prefix("Cell ").to_excel(book, sheet_name=name)
    assert_array_equal(read_traces(tmp_path / "book.xlsx").x, X)


def test_a_track_ends_where_it_divides():
    daughter = tracked().query("track_id == 3 and time >= 300")
    table = pd.concat([tracked(), daughter])
    # CellProfiler numbers the objects anew as they move.
    table["ObjectNumber"] = np.r_[(table["track_id"] + table["time"] // 50)[: X.size], [99] * len(daughter)]
    traces = read_traces(table)
    assert_array_equal(traces.x, np.where((np.arange(12) == 3)[:, None] & (MINUTES >= 300), np.nan, X))
    assert list(np.flatnonzero(traces.columns["dividing"])) == [3]
    with pytest.raises(InputError, match="more than once"):
        read_traces(pd.concat([tracked(), tracked().query("track_id == 3")]))


@pytest.mark.parametrize("step", [3, 10])
def test_experiments_with_different_intervals_in_one_table(step):
    minutes = np.arange(0, 500, step)
    traces = read_traces(pd.concat([long(X, well="a"), long(pulses(12, minutes=minutes), minutes, well="b")]))
    assert_array_equal(traces.x[:12], X)
    assert np.isfinite(traces.x).all() and np.isfinite(traces.noise).all()


def test_a_field_that_is_imaged_a_little_later_keeps_its_first_frame():
    traces = read_traces(long(1000 + 100 * X, MINUTES + np.arange(12)[:, None] / 6))
    assert_allclose(traces.baseline, 1000 + 100 * X[:, 0])
    assert not traces.x[:, 0].any()


def test_a_clock_that_starts_at_5():
    traces = read_traces(long(X[:, 1:], MINUTES[1:]), baseline="subtracted")
    assert_array_equal(traces.x, np.where(MINUTES > 0, X, 0))
    assert "--stimulus-frame 0" in str(traces.checks)


def test_frames_that_a_tracker_took_for_seconds():
    with pytest.raises(InputError, match=r"lasts 1\.62 min.*--time-unit frame"):
        read_traces(long(X, np.arange(98), "Time (s)"))


def test_zeros_that_pad_a_lost_track_are_gaps():
    lost = (np.arange(12) == 2)[:, None] & (MINUTES > 200)
    assert_array_equal(read_traces(np.where(lost, 0, X)).x, np.where(lost, np.nan, X))


def test_matlab_arrays_with_a_cell_in_each_element(tmp_path):
    own = [x[: 98 - at] for at, x in enumerate(X)]
    cells = [{"nfkb": x, "t": MINUTES[: len(x)], "well": f"w{at // 6}"} for at, x in enumerate(own)]
    scipy.io.savemat(tmp_path / "a.mat", {"cells": np.array(cells, object)})
    scipy.io.savemat(tmp_path / "b.mat", {"traces": np.array(own, object)})
    traces = read_traces(tmp_path)
    assert_array_equal(traces.x, np.tile(np.where(np.arange(98) < 98 - np.arange(12)[:, None], X, np.nan), (2, 1)))
    assert list(traces.columns["well"][:12]) == ["w0"] * 6 + ["w1"] * 6
    assert "sheet" not in traces.columns


def test_a_mat_file_that_crashes_scipy(tmp_path, capfd):
    scipy.io.savemat(path := tmp_path / "t.mat", {"x": X})
    content = bytearray(path.read_bytes())
    content[176] = 8  # The type of the numbers, as one that the format leaves unused.
    path.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        read_traces(path)
    assert not capfd.readouterr().err
