"""Files written by real trackers, against the trackers' own numbers."""

from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from macstate import InputError
from macstate.movie.motion.features import norm
from macstate.movie.tracks.load import read_tracks

UNITS = {"pixel_um": 1, "frame_minutes": 1}


@pytest.fixture
def exports(data):
    return data / "imaging/exports"


def speeds(tracks):
    rows = tracks.paths.pairs(1)
    return norm(np.diff(tracks.paths.position, axis=0))[rows] / np.diff(tracks.paths.minutes)[rows]


@pytest.mark.parametrize(
    ("name", "options", "feature", "per_minute"),
    [
        ("trackmate7_celegans_3d", {}, "SPEED", 1),
        ("trackmate7_ecoli_contours_gaps", {}, "SPEED", 1),
        ("trackmate8_faketracks", {}, "SPEED", 60),
        ("trackmate_old_faketracks", UNITS, "VELOCITY", 1),
    ],
)
def test_trackmate_s_own_speeds_on_every_edge_without_a_branch(exports, name, options, feature, per_minute):
    root = ElementTree.parse(exports / f"{name}.xml")
    shown = {track.get("TRACK_ID") for track in root.iter("TrackID")}
    edges = pd.DataFrame(e.attrib for t in root.iter("Track") if t.get("TRACK_ID") in shown for e in t).astype(float)
    plain = ~edges.duplicated("SPOT_SOURCE_ID", keep=False) & ~edges.duplicated("SPOT_TARGET_ID", keep=False)
    tracks = read_tracks(exports / f"{name}.xml", drift="none", **options)
    np.testing.assert_allclose(np.sort(speeds(tracks)), np.sort(edges.loc[plain, feature]) * per_minute, atol=1e-9)
    assert set(tracks.cells["parent"]) - {""} <= set(tracks.cells["cell"])


def test_trackmate_s_contours_enclose_its_areas(exports):
    tracks = read_tracks(exports / "trackmate7_ecoli_contours_gaps.xml")
    rings = tracks.outlines @ [1, 1j]
    areas = np.abs((rings.conj() * np.roll(rings, 1, axis=1)).imag.sum(axis=1)) / 2
    ratios = pd.Series(areas).groupby(tracks.outlined).sum() / tracks.measures["area"].groupby(tracks.paths.track).sum()
    np.testing.assert_allclose(ratios, 1, atol=0.03)


def test_imagej_s_default_of_one_second_is_no_clock(exports):
    with pytest.raises(InputError, match=r"no pixel size.*no frame interval"):
        read_tracks(exports / "trackmate_old_faketracks.xml")


def test_imaris_is_in_microns_and_three_dimensions(exports):
    tracks = read_tracks(exports / "imaris_position.csv", frame_minutes=2, pixel_um=9)
    assert (tracks.paths.count, len(tracks.paths.track)) == (20, 3661)
    np.testing.assert_allclose(tracks.paths.position[0], [611.141, 572.108, 14.2917])
    assert "does not apply" in tracks.checks[0].message


def test_cellprofiler_without_positions_is_followed_by_its_steps_and_parents(exports):
    tracks = read_tracks(exports / "cellprofiler_embryos.csv", **UNITS)
    assert speeds(tracks)[0] == pytest.approx(np.hypot(0.50927944, 0.23130236))
    assert tracks.cells["parent"].tolist()[:6] == ["", "", "", "", "4", "4"]
    assert len(tracks.paths.track) == len(pd.read_csv(exports / "cellprofiler_embryos.csv"))


@pytest.mark.parametrize(
    ("name", "first"), [("mosaic_tracks.csv", [64.504, 4.413]), ("trackmate_old_spots.csv", [71.960, 47.792])]
)
def test_three_decimals_are_not_thousands(exports, name, first):
    np.testing.assert_allclose(read_tracks(exports / name, **UNITS).paths.position[0, :2], first)


@pytest.mark.parametrize("given", ["", "M2_3N_CellCy.txt"])
def test_baxter_tables_are_the_authors_tracks(data, exports, given):
    wide = read_tracks(exports / "baxter_wide" / given, **UNITS)
    long = read_tracks(data / "motility/tracks.csv", subset="movie=M2_3N", **UNITS)
    np.testing.assert_allclose(wide.paths.position, long.paths.position)
    pd.testing.assert_frame_equal(wide.cells, long.cells)
    pd.testing.assert_frame_equal(wide.measures, long.measures)
