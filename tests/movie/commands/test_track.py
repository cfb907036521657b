import json

import numpy as np
import pandas as pd
import pytest
import tifffile
from click.testing import CliRunner
from scipy.spatial import KDTree

from macstate import InputError, movie
from macstate.cli import commands
from macstate.movie import batches
from macstate.movie.rendering import DARK, render_movie
from macstate.movie.tracking import frames as worker
from macstate.nfkb.traces import read_traces

CELLS, FRAMES = 16, 24
REPORTER = {"nuclear": 0, "reporter": 1}
ARRAY = REPORTER | {"axes": "TCYX", "frame_minutes": 5, "stimulus_frame": 2}


def rendered(stimulus=2, seed=0):
    after = np.maximum(np.arange(FRAMES) - stimulus, 0) / np.linspace(2, 5, CELLS)[:, None]
    return render_movie(after * np.exp(-after), radius=7, noise=0.15, speed=0.15, seed=seed)


@pytest.fixture(scope="module")
def truth():
    return rendered()


@pytest.fixture
def pixels(truth):
    return np.array(list(truth.frames()))


@pytest.fixture(scope="module")
def plate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plate")
    rendered(2).write(folder / "run1_A01.ome.tif")
    rendered(4, seed=1).write(folder / "run1_B02.ome.tif")
    (folder / "run1_A02.ome.tif").write_bytes(b"II*\0 cut short")
    sheet = folder.parent / "sheet.csv"
    sheet.write_text("Well;Ligand;Stimulus frame;area\nb2;<b>TNF</b>;4;left\nA1;=LPS;2;right\n")
    return folder, sheet


@pytest.fixture(scope="module")
def tracked(plate):
    return movie.track(plate[0], samples=plate[1], masks=True, **REPORTER)


def squares(frames=8):
    """Three squares that slide right, numbered anew in each frame."""
    labels = np.zeros((frames, 64, 96), np.uint16)
    for frame in range(frames):
        for row, number in enumerate(np.roll([7, 300, 12], frame)):
            labels[frame, 4 + 20 * row : 14 + 20 * row, 10 + 2 * frame : 20 + 2 * frame] = number
    return labels


def recovered(result, truth, name="image"):
    """The traces in counts, and the true ones of the same cells."""
    traces = result["traces"].query("movie == @name")
    starts = result["tracks"].query("movie == @name and frame == 0").set_index("cell").loc[traces["cell"], ["x", "y"]]
    values = traces.loc[:, "t=-10min":].iloc[:, :FRAMES] * result["movies"]["background_sd"].median()
    return values.to_numpy(float), truth.traces[KDTree(truth.xy[0]).query(starts)[1]]


def test_traces_match_the_rendered_ones(tracked, truth):
    ours, true = recovered(tracked, truth, "run1_A01")
    assert len(ours) == CELLS
    assert min(np.corrcoef(*pair)[0, 1] for pair in zip(ours, true, strict=True)) > 0.97
    assert np.polyfit(true.ravel(), ours.ravel(), 1)[0] == pytest.approx(1, abs=0.1)
    assert tracked["movies"]["bleached"][0] == pytest.approx(0.25, abs=0.05)


def test_a_flat_field_or_dark_level_gives_the_light(pixels, truth):
    flat = movie.track(pixels, dark=DARK, flat_field=DARK + 900 * truth.light, **ARRAY)
    dark = movie.track(pixels, dark=DARK, **ARRAY)
    light = truth.light[tuple(truth.xy.round().astype(int).T[::-1])]
    for result in (flat, dark):
        assert result["movies"]["light_range"][0] == pytest.approx(1 - light.min() / light.max(), abs=0.02)


def test_a_bad_well_stops_no_other_and_the_sheet_reaches_every_table(tracked):
    assert tracked["movies"]["status"].tolist() == ["tracked", "tracked", "failed"]
    assert [check.status for check in tracked.checks if "run1_A02" in check.message] == ["fail"]
    for table in ("tracks", "traces"):
        labels = tracked[table][["movie", "Ligand", "area_input"]].drop_duplicates().to_numpy().tolist()
        assert labels == [["run1_A01", "=LPS", "right"], ["run1_B02", "<b>TNF</b>", "left"]]
    tracks = tracked["tracks"]
    assert list(tracks)[:10] == ["movie", "cell", "frame", "x", "y", "area", "minutes", "x_um", "y_um", "area_um2"]
    np.testing.assert_allclose(tracks[["minutes", "x_um", "area_um2"]], tracks[["frame", "x", "area"]] * [5, 0.5, 0.25])


def test_the_outputs_are_inputs_of_the_next_commands(tracked, tmp_path):
    tracked.write(tmp_path, report=False)
    traces = read_traces(tmp_path / "traces.csv")
    assert [check.status for check in traces.checks] == ["pass"]
    # Each well's clock starts at its own stimulus.
    early, late = (traces.x[traces.columns["Ligand"] == name, :15].mean(axis=0) for name in ("=LPS", "<b>TNF</b>"))
    assert early == pytest.approx(late, abs=0.12 * early.max())
    assert early[1] > 0.4 * early.max()
    assert len(movie.motility(tmp_path)["cells"]) == 2 * CELLS


def test_masks_carry_the_tracks_and_can_be_given_back(tracked, tmp_path):
    tracked.write(tmp_path, report=False)
    own = tracked["tracks"].query("movie == 'run1_B02'").reset_index(drop=True)
    masks = tifffile.imread(tmp_path / "run1_B02_masks.tif")
    assert (masks[own["frame"], own["y"].round().astype(int), own["x"].round().astype(int)] == own["cell"]).all()
    again = movie.track(tmp_path / "run1_B02_masks.tif", keep_ids=True)["tracks"]
    columns = ["cell", "frame", "x", "y", "area", "minutes", "x_um", "solidity"]
    pd.testing.assert_frame_equal(again[columns], own[columns])
    outlines = tracked["outlines"].query("movie == 'run1_B02'").merge(own, on=["cell", "frame"])
    assert outlines.groupby("cell").size().max() == worker.OUTLINED_FRAMES
    assert outlines.filter(regex=r"^y\d").mean(axis=1).to_numpy() == pytest.approx(outlines["y"], abs=1)


def test_the_report_shows_the_overlay_and_keeps_text_as_text(tracked, show):
    page = show(tracked)
    assert page.locator("figure[data-name=overlay] image").count() == 1
    assert page.locator("td", has_text="<b>TNF</b>").count() == 1


def test_blank_frames_are_gaps_on_the_true_clock(pixels, truth):
    noise = np.random.default_rng(0).normal(DARK, truth.noise, pixels.shape).astype(np.uint16)
    pixels[6:10], pixels[10], pixels[15, 1] = 0, noise[10], noise[15, 1]
    before = pixels.copy()
    result = movie.track(pixels, **ARRAY)
    assert np.array_equal(pixels, before)
    assert result.headline["whole_tracks"] == result.headline["traces"] == CELLS
    assert result.decisions["movies"]["image"]["blank_frames"] == [6, 7, 8, 9, 10]
    ours, true = recovered(result, truth)
    assert np.flatnonzero(np.isnan(ours).any(axis=0)).tolist() == [6, 7, 8, 9, 10, 15]
    assert np.nanstd(ours - true) < 0.08 * true.max()


def test_the_black_margins_of_a_registered_movie_change_nothing(pixels, truth):
    registered = np.pad(pixels, ((0, 0), (0, 0), (0, 40), (0, 40)))
    for frame in range(FRAMES):
        registered[frame, :, : frame // 8] = 0
    result = movie.track(registered, **ARRAY)
    assert result.headline["tracks"] == result.headline["traces"] == CELLS
    ours, true = recovered(result, truth)
    assert np.std(ours - true) < 0.03 * true.max()


def test_a_blank_first_frame_costs_no_traces(pixels):
    pixels[1] = 0
    traces = movie.track(pixels[1:], **ARRAY | {"stimulus_frame": 0})["traces"]
    assert traces["flags"].str.contains("baseline_estimated").sum() == CELLS
    assert traces["t=5min"].between(0, 0.15 * traces["t=20min"].median()).all()


def test_filters_say_why_a_track_has_no_trace(pixels, truth):
    y, x = np.indices(pixels.shape[2:])
    labels = np.zeros((FRAMES, *x.shape), np.uint16)
    for cell, (across, down) in enumerate(truth.xy.T.transpose(1, 0, 2), 1):
        labels[np.hypot(x - across[:, None, None], y - down[:, None, None]) < 6.5] = cell
    labels[10:][labels[10:] == 3], labels[:5][labels[:5] == 5] = 0, 0
    options = ARRAY | {"labels": labels, "keep_ids": True, "nuclear": None}
    result = movie.track(pixels, **options)
    flags = result["excluded"].set_index("cell")["flags"]
    assert flags.index.tolist() == [3, 5]
    assert "gaps" in flags[3]
    assert flags[5] == "no_baseline"
    assert movie.track(pixels, filters="none", **options)["excluded"]["cell"].tolist() == [5]


def test_traces_claim_no_clock_that_the_movie_lacks(pixels):
    result = movie.track(pixels[:8], **ARRAY | {"frame_minutes": None})
    assert "minutes" not in result["tracks"]
    assert list(result["traces"])[-7:] == ["unit", "x0", "x1", "x2", "x3", "x4", "x5"]
    assert np.nanmax(read_traces(result, frame_minutes=5).x[:, :6] - result["traces"].iloc[:, -6:]) == pytest.approx(0)


def test_movies_with_different_intervals_share_one_clock(pixels):
    sheet = pd.DataFrame({"movie": ["image", "image.1"], "frame_minutes": [4, 6]})
    traces = movie.track([pixels[:9], pixels[:9]], samples=sheet, **ARRAY)["traces"]
    fast, slow = (own for _, own in traces.groupby("movie", observed=True))
    assert fast["t=16min"].to_numpy() == pytest.approx(slow["t=24min"].to_numpy())
    assert slow["t=8min"].notna().all()
    assert fast["t=28min"].isna().all()


def test_labels_of_any_numbering_and_plain_masks_are_tracked():
    for labels in (squares(), *(np.where(squares() > 0, *values) for values in ((255, 0), (0, 255), (2, 1)))):
        tracks = movie.track(labels)["tracks"]
        assert tracks.groupby("cell")["y"].agg(set).tolist() == [{8.5}, {28.5}, {48.5}]
        assert tracks["x"].tolist() == [14.5 + 2 * frame for frame in range(8)] * 3


def test_masks_keep_large_numbers_and_names_that_differ_only_in_case(tmp_path):
    labels = (squares() > 0) * np.uint32(20_000_001)
    for folder, name in (("a", "well"), ("b", "WELL")):
        (tmp_path / folder).mkdir()
        tifffile.imwrite(tmp_path / folder / f"{name}.tif", labels)
    movie.track([tmp_path / "a", tmp_path / "b"], keep_ids=True, masks=True).write(tmp_path / "out", report=False)
    for name in ("well", "WELL.1"):
        assert np.array_equal(tifffile.imread(tmp_path / f"out/{name}_masks.tif"), labels)


def test_labels_are_paired_with_their_movies_by_name(tmp_path):
    for name, rows in {"well1": 64, "well10": 40}.items():
        picture = np.random.default_rng(0).integers(1, 255, (8, 64, 96), np.uint8)
        tifffile.imwrite(tmp_path / f"{name}.tif", picture, imagej=True, metadata={"axes": "TYX"})
        tifffile.imwrite(tmp_path / f"{name}_cp_masks.tif", squares() * (np.arange(64) < rows)[:, None].astype("u2"))
    result = movie.track(tmp_path, labels=sorted(tmp_path.glob("*masks.tif")))
    assert result["movies"].set_index("movie")["tracks"].to_dict() == {"well1": 3, "well10": 2}


def test_chunks_and_workers_change_nothing_and_a_run_resumes(pixels, tmp_path, monkeypatch):
    def stop(done, total):
        raise KeyboardInterrupt

    whole = movie.track(pixels, **ARRAY)
    monkeypatch.setattr(batches, "_MOST_FRAMES", 5)
    with pytest.raises(KeyboardInterrupt):
        movie.track(pixels, checkpoints=tmp_path, progress=stop, **ARRAY)
    (first,) = tmp_path.glob("*/*.npz")
    written = first.stat().st_mtime_ns
    resumed = movie.track(pixels, checkpoints=tmp_path, workers=1, **ARRAY)
    assert first.stat().st_mtime_ns == written
    for name, table in whole.tables.items():
        pd.testing.assert_frame_equal(resumed[name], table)


def test_a_corrupt_page_is_named(tmp_path):
    path = tmp_path / "labels.tif"
    tifffile.imwrite(path, squares(20), compression="zlib", imagej=True, metadata={"axes": "TYX"})
    with tifffile.TiffFile(path) as file:
        start = file.pages[17].dataoffsets[0]
    with path.open("r+b") as file:
        file.seek(start)
        file.write(b"\xff" * 20)
    with pytest.raises(InputError, match="Frame 17"):
        movie.track(path)
    assert movie.track([path, squares()])["movies"]["status"].tolist() == ["tracked", "failed"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"nuclear": None}, "needs the nuclei"),
        ({"reporter": 0}, "same channel"),
        ({"reporter": 2}, "no channel 2"),
        ({"stimulus_frame": 23}, "none follows"),
        ({"stimulus_frame": -1}, "counts frames from 0"),
        ({"max_gap": 99}, "from 0 to 20"),
        ({"max_step": float("nan")}, "above 0"),
        ({"filters": "strict"}, "Choose from"),
        ({"keep_ids": True}, "needs label images"),
        ({"labels": squares()}, "the movie's size"),
        ({"flat_field": np.ones((30, 30))}, "flat field has"),
        ({"samples": pd.DataFrame({"movie": ["image"], "stimulus_frame": [2.5]})}, "counted from 0"),
    ],
)
def test_bad_options_are_named(pixels, options, message):
    with pytest.raises(InputError, match=message):
        movie.track(pixels, **ARRAY | options)


def test_a_movie_without_cells_and_a_picture_given_as_labels_are_refused(pixels):
    with pytest.raises(InputError, match="shows no nuclei"):
        movie.track(np.zeros_like(pixels), **ARRAY)
    with pytest.raises(InputError, match="were found in any frame"):
        movie.track(pixels, labels=np.zeros_like(pixels[:, 0]), **ARRAY)
    with pytest.raises(InputError, match="not a label image"):
        movie.track(pixels, labels=pixels[:, 0], **ARRAY)


def test_the_command(plate, tmp_path):
    arguments = ["--nuclear", "marker", "--reporter", "1", "--stimulus-frame", "2", "--no-report", "-o", str(tmp_path)]
    run = CliRunner().invoke(commands, ["movie", "track", str(plate[0] / "run1_A01.ome.tif"), *arguments])
    assert run.exit_code == 0, run.output
    assert json.loads((tmp_path / "summary.json").read_text("utf-8"))["traces"] == CELLS
    assert {path.stem for path in tmp_path.iterdir()} == {
        "tracks",
        "movies",
        "outlines",
        "traces",
        "excluded",
        "summary",
    }


def test_real_stains_show_translocation(data):
    files = [data / f"imaging/reporter/bbbc014_{well}.tif" for well in ("A01", "A12")]
    tracks = movie.track(files, **REPORTER)["tracks"]
    stimulated, resting = (
        (tracks["reporter"] / tracks["reporter_cytoplasm"]).groupby(tracks["movie"], observed=True).median()
    )
    assert stimulated > 1.6
    assert resting < 1.2


def test_real_phase_contrast_cells_are_followed(data):
    frames = tifffile.imread(data / "imaging/bmdm_phase_movies/M0_N.tif")[:6, :260, :320]
    result = movie.track(frames, axes="TYX", diameter=20)
    assert result["movies"]["whole_tracks"][0] > 0.5 * result["movies"]["objects_per_frame"][0] > 5
