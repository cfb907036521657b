import numpy as np
import pandas as pd
import pytest
import tifffile

from macstate import InputError
from macstate.movie.tracks.load import read_shapes, read_tracks

UNITS = {"pixel_um": 2, "frame_minutes": 5}
PLAIN = "cell,frame,x,y\n1,0,1.5,2\n1,1,2.5,2\n1,2,4,3\n"
SPOTS = """LABEL,ID,TRACK_ID,QUALITY,POSITION_X,POSITION_Y,POSITION_Z,POSITION_T,FRAME,AREA
Label,Spot ID,Track ID,Quality,X,Y,Z,T,Frame,Area
Label,Spot ID,Track ID,Quality,X,Y,Z,T,Frame,Area
,,,(quality),(micron),(micron),(micron),(sec),,(micron^2)
ID3,3,0,1,8.0,6.0,0.0,600.0,2,30
ID1,1,0,1,3.0,4.0,0.0,0.0,0,10
ID2,2,0,1,5.0,4.0,0.0,300.0,1,20
"""
PARTICLES = """<Tracks nTracks="1" spaceUnits="µm" frameInterval="300.0" timeUnits="sec"><particle nSpots="3">
<detection t="0" x="3" y="4" z="0"/><detection t="1" x="5" y="4" z="0"/><detection t="2" x="8" y="6" z="0"/>
</particle></Tracks>"""


@pytest.fixture
def read(tmp_path):
    def read(text, name="a.csv", encoding="utf-8", **options):
        (tmp_path / name).write_text(text, encoding=encoding)
        return read_tracks(tmp_path / name, **options)

    return read


def assert_the_one_track(tracks):
    np.testing.assert_allclose(tracks.paths.position, [[3, 4, 0], [5, 4, 0], [8, 6, 0]])
    np.testing.assert_allclose(tracks.paths.elapsed, [0, 5, 10])


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (PLAIN, UNITS),
        (PLAIN + "Total,3,8,7\n", UNITS),
        ("My tracks\n\nTrack ID;FRAME;X;Y\n1;0;1,5;2\n;;;\n1;1;2,5;2\n1;2;4;3\n", UNITS),
        ('"cell","frame","x","y"\n"1",1,0,1.5,2\n"2",1,1,2.5,2\n"3",1,2,4,3\n', UNITS),
        ("cell,frame,x,y\n1,0,1.5,2\ncell,frame,x,y\n1,1,2.5,2\n1,2,4,3\n# the end\n", UNITS),
        ("cell,t,x,y\nA,10,1.5,2\nA,15,2.5,2\nA,20,4,3\n", UNITS),
        ("particle,Time (h),X [µm],Y [µm]\n1,0,3,4\n1,0.0833333333,5,4\n1,0.1666666667,8,6\n", {}),
        ("id,minutes,x_nm,y_nm\n1,0,3000,4000\n1,5,5000,4000\n1,10,8000,6000\n", {}),
        (
            "a,b,c,d\n1,0,1.5,2\n1,1,2.5,2\n1,2,4,3\n",
            UNITS | {"columns": {"cell": "a", "frame": "B", "x": "c", "y": "d"}},
        ),
        ("cell,track_id,frame,x,y\n7,1,0,1.5,2\n2,1,1,2.5,2\n7,1,2,4,3\n9,-1,2,5,5\n", UNITS),
        ("cell,t,slice,x,y,x_min\n1,0,1,1.5,2,0\n1,1,1,2.5,2,0\n1,2,1,4,3,0\n", UNITS),
        ("cell,frame,x,y,pixel_um,frame_minutes\n1,0,1.5,2,2,5\n1,1,2.5,2,2,5\n1,2,4,3,2,5\n", {}),
        (PLAIN.replace("x,y", "Centroid_1,Centroid_2"), UNITS),
        (PLAIN.replace("x,y", "centroid-1,centroid-0"), UNITS),
        ("cell,frame,minutes,x_um,y_um\n1,0,0,3,4\n1,1,5,5,4\n1,2,10,8,6\n1,3,n/a,9,9\n", {}),
        ("cell,frame,x,y,drug\n1,0,1.5,2,LPS\n1,1,2.5,2,\n1,2,4,3,lps\n", UNITS | {"group": "drug", "control": "LPS"}),
        (SPOTS, {}),
        (PARTICLES, {"name": "a.xml"}),
    ],
)
def test_the_same_track_however_it_is_written(read, text, options):
    assert_the_one_track(read(text, **options))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_manual_tracking(read, encoding):
    rows = [
        "\t".join(map(str, row))
        for row in [(1, 1, 1, 1.5, 2, -1, -1, 9), (2, 1, 2, 2.5, 2, 1, 1, 9), (3, 1, 3, 4, 3, 1, 1, 9)]
    ]
    text = "\n".join([" \tTrack n°\tSlice n°\tX\tY\tDistance\tVelocity\tPixel Value", *rows, ""])
    assert_the_one_track(read(text, "Results.xls", encoding, **UNITS))


def test_untracked_spots_and_gaps_are_counted(read):
    tracks = read(SPOTS + "ID4,4,,1,9,9,0,0,0,1\nID5,5,0,1,,,0,900,3,1\n")
    assert_the_one_track(tracks)
    assert tracks.measures["area"].tolist() == [10, 20, 30]
    assert ["no track" in tracks.checks[0].message, "gaps" in tracks.checks[1].message] == [True, True]


@pytest.mark.parametrize(("start", "points"), [(300, 3), (1, 4)])
def test_zeros_are_gaps_unless_the_track_starts_at_the_origin(read, start, points):
    rows = "".join(f"1,{at + 1},{start + at},0\n" for at in range(3))
    assert read(f"cell,frame,x,y\n1,0,0,0\n{rows}", **UNITS).paths.lengths.tolist() == [points]


def test_cells_numbered_anew_in_each_condition_and_replicate_are_in_movies_of_those_names(read):
    keys = [(condition, replicate) for condition in ("rest", "LPS") for replicate in (1, 2)]
    rows = [f"{a},{b},WT,1,{frame},{at + frame},1" for at, (a, b) in enumerate(keys) for frame in range(3)]
    tracks = read("\n".join(["condition,replicate,genotype,cell,frame,x,y", *rows, ""]), group="condition", **UNITS)
    assert list(tracks.movies.index) == ["LPS_1", "LPS_2", "rest_1", "rest_2"]
    assert list(tracks.design.labels("condition")) == ["LPS", "LPS", "rest", "rest"]


def test_a_spots_table_is_not_followed_through_a_split(read):
    tracks = read(SPOTS + "ID4,4,0,1,9,9,0,900,3,1\nID5,5,0,1,1,1,0,900,3,1\nID6,6,0,1,1,1,0,1200,4,1\n")
    assert_the_one_track(tracks)
    assert "3 of 6 points" in tracks.checks[0].message


def test_cellprofiler_s_form_factor_is_the_compactness(read):
    header = (
        "Metadata_Well,ImageNumber,TrackObjects_Label_50,Location_Center_X,Location_Center_Y,AreaShape_Compactness,"
    )
    rows = ["B2,4,1,1.5,2,1.25,0.8", "B2,5,1,2.5,2,1.25,0.8", "B2,6,1,4,3,1.25,0.8"]
    tracks = read("\n".join([header + "AreaShape_FormFactor", *rows, ""]), **UNITS)
    assert_the_one_track(tracks)
    assert (list(tracks.movies.index), tracks.measures["compactness"].tolist()) == (["B2"], [0.8] * 3)


def test_our_own_table_loses_its_drift_and_its_cut_and_merged_outlines():
    table = pd.DataFrame({"movie": "A", "cell": 1, "frame": range(4), "x": [1.5, 3.5, 6, 50], "y": [2, 2, 3, 50]})
    table = table.assign(area=10, minutes=table["frame"] * 5, x_um=table["x"] * 2, y_um=table["y"] * 2, area_um2=40)
    table = table.assign(
        drift_x=[0, 1, 2, 3], drift_y=0, border=[True, False, False, False], merged=table["frame"] == 3
    )
    before, tracks = table.copy(), read_tracks(table)
    assert_the_one_track(tracks)
    np.testing.assert_allclose(tracks.measures["area"], [np.nan, 40, 40])
    pd.testing.assert_frame_equal(table, before)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (PLAIN, {}, "--pixel-um.*--frame-minutes"),
        (PLAIN, {"pixel_um": 0, "frame_minutes": 1}, "above 0"),
        (PLAIN.replace("2.5", "2.5x"), UNITS, "'x' must hold numbers, and row 2"),
        (PLAIN.replace("2.5", "inf"), UNITS, "'x' must hold numbers"),
        (PLAIN + "1,2,9,9\n", UNITS, "frame 2 twice"),
        (PLAIN.replace("cell", "thing"), UNITS, "known to mean 'cell'"),
        (PLAIN, UNITS | {"columns": {"cell": "cel"}}, "named 'cel'"),
        ("cell,frame,x,y,drug\n1,0,1,2,a\n1,1,2,2,b\n", UNITS | {"group": "drug"}, "'drug' changes along a track"),
        ("cell,frame,x,y\n", UNITS, "no rows"),
        ("cell,frame,minutes,x_um,y_um\n1,0,0,1,1\n1,1,0,2,2\n", {}, "do not rise"),
        (SPOTS.replace("micron", "inch"), UNITS, "'inch'"),
        (PARTICLES[:-20], {"name": "a.xml"}, "truncated"),
        ('<!DOCTYPE a [<!ENTITY b "c">]>' + PARTICLES, {"name": "a.xml"}, "entities"),
        ("<OME/>", {"name": "a.xml"}, "not TrackMate"),
        ("1,2\n3,4\n", {"name": "a_CellCx.txt"}, "_CellCy"),
    ],
)
def test_bad_input_names_its_cause(read, text, options, message):
    with pytest.raises(InputError, match=message):
        read(text, **options)


def test_a_folder_of_wells_with_a_sheet_and_one_bad_file(tmp_path):
    for name, text in {"A1": PLAIN, "A2": PLAIN.replace("4,3", "5,5"), "A3": PLAIN + "1,3,oops,1\n"}.items():
        (tmp_path / f"{name}.csv").write_text(text)
    sheet = pd.DataFrame({"file": ["A2.csv", "A1.csv"], "Pixel size (µm)": [1, 2], "frame_minutes": [1, 5]})
    tracks = read_tracks(tmp_path, samples=sheet)
    assert tracks.movies[["pixel_um", "frame_minutes"]].T.to_dict("list") == {"A1": [2, 5], "A2": [1, 1]}
    assert [(check.status, "A3.csv" in check.message) for check in tracks.checks] == [("fail", True)]


def test_two_plates_keep_their_wells_apart_and_a_copy_is_refused(tmp_path):
    for plate, x in (("one", 1), ("two", 2), ("copy", 1)):
        (tmp_path / plate).mkdir()
        (tmp_path / plate / "tracks.csv").write_text(f"movie,cell,frame,x,y\nA1,1,0,0,0\nA1,1,1,{x},1\n")
    assert list(read_tracks([tmp_path / "one", tmp_path / "two"], **UNITS).movies.index) == ["one/A1", "two/A1"]
    with pytest.raises(InputError, match="same tracks"):
        read_tracks(tmp_path, **UNITS)


def test_a_cell_tracking_challenge_folder(tmp_path):
    (tmp_path / "01_GT/TRA").mkdir(parents=True)
    for frame, cells in enumerate([{1: 5}, {1: 8}, {2: 4, 3: 20}]):
        labels = np.zeros((30, 40), np.uint16)
        for label, left in cells.items():
            labels[10:15, left : left + 9] = label
        tifffile.imwrite(tmp_path / f"01_GT/TRA/man_track{frame:03}.tif", labels)
    (tmp_path / "01_GT/TRA/man_track.txt").write_text("1 0 1 0\n2 2 2 1\n3 2 2 1\n")
    tracks = read_tracks(tmp_path / "01_GT", **UNITS)
    assert tracks.cells["parent"].tolist() == ["", "1", "1"]
    assert tracks.paths.position[:, 0].tolist() == [18, 24, 16, 48]
    assert tracks.measures["area"].tolist() == [180] * 4


def timed(header, *times, cells="111"):
    rows = zip(cells, times, ("3,4", "5,4", "8,6"), strict=True)
    return "\n".join([header, *map(",".join, rows), ""])


@pytest.mark.parametrize(
    "text",
    [
        timed("Cell,Time,X (µm),Y (µm)", "0:00:00", "0:05:00", "0:10:00"),
        timed("Cell,Time (h:mm),X (µm),Y (µm)", "0:00", "0:05", "0:10"),
        timed("Cell,Time [mm:ss],X (µm),Y (µm)", "0:00", "5:00", "10:00"),
        timed("Cell,Time,X (µm),Y (µm)", "23:55:00", "00:00:00", "00:05:00"),
        timed("Cell,Time,X (µm),Y (µm)", "2026-03-04 23:55:00", "2026-03-05 00:00:00", "2026-03-05 00:05:00"),
        timed("Title\n\nCell,Time,X,Y\n,min,µm,µm", "0", "5", "10"),
        timed("Cell #,Elapsed time in s,X in µm,Y in µm", "0", "300", "600"),
        timed("TID,t [min],x [micron],y [micron]", "0", "5", "10"),
        timed("Cell,minutes,x_um,y_um", "0", "5", "10", cells=["1", "", ""]),
        timed("Cell,minutes,x_um,y_um", "0", "5", "10", cells=["Cell\u00a01", "Cell 1", "Cell 1"]),
        timed("Cell,minutes,x_um,y_um", "0", "5", "10") + ",,,\nMean,5,5,5\nSD,1,1,1\n",
    ],
)
def test_tables_made_by_hand(read, text):
    assert_the_one_track(read(text))


def test_cells_side_by_side_are_not_read_in_part(read):
    with pytest.raises(InputError, match="several columns 'x'"):
        read("cell,frame,x,y,cell,frame,x,y\n1,0,1,1,2,0,5,5\n1,1,2,2,2,1,6,6\n", **UNITS)


def test_trackmate_s_plain_export_mixes_the_branches_of_a_track(read):
    branched = (
        '<particle nSpots="3"><detection t="0" x="1" y="1" z="0"/><detection t="1" x="9" y="9" z="0"/></particle>'
    )
    tracks = read(PARTICLES.replace("</Tracks>", f"{branched}</Tracks>"), "a.xml")
    assert_the_one_track(tracks)
    assert "2 of 5 points" in tracks.checks[0].message


def test_shapes_of_cells_that_pandas_wrote_as_floats(read, tmp_path):
    (tmp_path / "shapes.csv").write_text("cell,solidity\n2.0,0.5\n1.0,0.75\n")
    assert read_shapes(tmp_path / "shapes.csv", read(PLAIN, **UNITS).cells)["solidity"].tolist() == [0.75]
