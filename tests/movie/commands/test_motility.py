import json

import numpy as np
import pandas as pd
import pytest
import tifffile
import walks
from click.testing import CliRunner

from macstate import InputError
from macstate.cli import commands
from macstate.movie import motility, track

HOSTILE = '</script><img src=x onerror="alert(1)">'
QUICK = {"group": "condition", "permutations": 99}


@pytest.fixture(scope="module")
def plate():
    return walks.plate({"slow": 0.3, "fast": 3}, movies=5)


def test_a_real_difference_is_found(plate):
    result = motility(plate, control="slow", **QUICK)
    speed = result["groups"].loc["speed"]
    assert (speed["group"], speed["n"], speed["effect"] > 0, speed["p_adjusted"] < 0.01) == ("fast", 5, True, True)
    assert result.headline["macro_f1_grouped"] > 0.9
    assert "better than chance" in result.answer
    assert result.headline["macro_f1_grouped_control"] == pytest.approx(1 / 3)
    assert result["movies"]["diffusion"].iloc[:5].mean() == pytest.approx(3, rel=0.3)


def test_movies_that_differ_by_themselves_fool_a_random_split_and_not_the_headline():
    tracks = walks.plate({"a": 0.1, "b": 1, "A": 10, "B": 100}, movies=1, cells=40).replace({"A1": "a2", "B1": "b2"})
    result = motility(tracks, group="condition", classifier="svm", permutations=19)
    assert result.headline["macro_f1"] > 0.8 > 0.4 > result.headline["macro_f1_grouped"]
    assert "not shown to tell" in result.answer
    assert "No feature" in result.answer
    assert "no score could reach" in result.checks[-1].message


def test_groups_recorded_differently_are_not_a_finding(plate):
    result = motility(plate.query("condition == 'slow' or frame < 13"), **QUICK)
    assert "as well by how they were recorded" in result.answer
    assert "Recording" in [check.name for check in result.checks]


def test_one_movie_a_group_gives_no_grouped_score_and_no_p_value(plate):
    result = motility(plate, subset="movie=slow1,fast1", **QUICK)
    assert result.headline["macro_f1_grouped"] is None
    assert result["groups"]["p"].isna().all()
    assert 0 < result["groups"].loc["persistence", "auc"] < 1
    assert "cannot be tested" in result.answer


@pytest.mark.parametrize("classifier", ["qda", "svm"])
def test_the_other_classifiers(plate, classifier):
    result = motility(plate, group="condition", classifier=classifier, features="speed,persistence", permutations=3)
    assert result["classifier"].loc[classifier, "macro_f1_grouped"] > 0.9


def test_the_frame_rate_does_not_change_a_cell_s_speed():
    positions = walks.walk(np.random.default_rng(0), 10, 101, minutes=1)
    both = [walks.table(positions, 1, movie="often"), walks.table(positions[:, ::5], 5, movie="seldom")]
    cells = motility(both)["cells"].set_index("movie")
    np.testing.assert_allclose(cells.loc["often", "speed":"diffusion"], cells.loc["seldom", "speed":"diffusion"])
    assert (cells["published_speed"]["often"].to_numpy() > 1.5 * cells["published_speed"]["seldom"].to_numpy()).all()


def test_every_third_frame_and_uneven_time_stamps(plate):
    usual = motility(plate)["cells"]["speed"]
    np.testing.assert_allclose(motility(plate.assign(frame=plate["frame"] * 3))["cells"]["speed"], usual)
    stamped = plate.assign(minutes=plate["minutes"] + np.random.default_rng(0).normal(0, 0.1, len(plate)))
    np.testing.assert_allclose(motility(stamped.drop(columns="frame"))["cells"]["speed"], usual, rtol=0.03)


def test_the_order_of_rows_changes_nothing(plate):
    shuffled = plate.sample(frac=1, random_state=0)
    one, other = (motility(table, **QUICK) for table in (plate, shuffled))
    pd.testing.assert_frame_equal(one["groups"], other["groups"])
    assert one.headline == pytest.approx(other.headline)


def test_migration_is_kept_and_pointed_out_and_can_be_removed():
    still = walks.table(walks.walk(np.random.default_rng(0), 60, 25))
    migrating = still.assign(x_um=still["x_um"] + 2 * still["frame"])
    kept = motility(migrating)
    assert not kept["movies"]["drift_um"].any() and "--drift all" in kept.checks[-1].message
    speeds = [motility(table, drift="all")["cells"]["speed"] for table in (still, migrating)]
    np.testing.assert_allclose(*speeds)
    assert speeds[0].mean() == pytest.approx(motility(still)["cells"]["speed"].mean(), rel=0.03)


@pytest.mark.parametrize(("diffusion", "stage"), [(1, 40 * (np.arange(25) > 9)), (1e-4, 3 * np.arange(25))])
def test_a_jolt_and_a_creep_under_resting_cells_are_not_motility(diffusion, stage):
    still = walks.table(walks.walk(np.random.default_rng(0), 60, 25, diffusion=diffusion))
    shifted = still.assign(x_um=still["x_um"] + stage[still["frame"]], half=still["cell"] > 3)
    truth, found, left = motility(still), motility(shifted), motility(shifted, drift="none")
    assert found["cells"]["speed"].mean() == pytest.approx(truth["cells"]["speed"].mean(), rel=0.03)
    assert left["cells"]["speed"].mean() > 1.5 * truth["cells"]["speed"].mean()
    np.testing.assert_allclose(found["cells"]["published_speed"], left["cells"]["published_speed"])
    np.testing.assert_allclose(motility(shifted, subset="half=False")["cells"]["speed"], found["cells"]["speed"][:3])


def test_cells_that_never_move_have_no_direction():
    result = motility(walks.table(np.ones((3, 12, 2)) * np.arange(3)[:, None, None]))
    assert (result["cells"]["speed"] == 0).all()
    assert result["cells"][["persistence", "direction"]].isna().all(axis=None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_frames": 30}, "longest of 200 has 25"),
        ({"step_minutes": 7}, "Try 5"),
        ({"step_minutes": 0}, "above 0"),
        ({"step_minutes": 20}, "11 points 20 min apart"),
        ({"columns": "cell"}, "ROLE=HEADING"),
        ({"group": "condition", "features": "sped"}, "'speed'"),
    ],
)
def test_bad_options(plate, options, message):
    with pytest.raises(InputError, match=message):
        motility(plate, **options)


def test_the_paper_s_movies_from_the_command_line(data, tmp_path):
    folder = data / "motility"
    options = ["--samples", folder / "movies.csv", "--shapes", folder / "cells.csv", "--group", "state", "-o", tmp_path]
    run = CliRunner().invoke(commands, ["movie", "motility", *map(str, [folder / "tracks.csv", *options])])
    assert "not shown to tell" in run.output
    summary = json.loads((tmp_path / "summary.json").read_text("utf-8"))
    assert summary["macro_f1_grouped"] < summary["null_95"] < summary["macro_f1"]
    cells = pd.read_csv(tmp_path / "cells.csv")
    assert cells.query("movie == 'M0_N'")["published_speed"].iloc[0] == pytest.approx(0.204413, rel=1e-4)
    assert cells["flags"].str.contains("impossible_shape").sum() >= 3
    assert set(cells["shape_class"].dropna()) == {"round", "intermediate", "protrusive", "elongated"}


def test_the_report_with_outlines_and_hostile_names(show, plate, tmp_path):
    rng = np.random.default_rng(0)
    tracks = plate.replace({"fast": HOSTILE, "fast1": HOSTILE}).rename(columns={"condition": "speed"})
    tracks[["eccentricity", "solidity", "compactness"]] = rng.random((len(tracks), 3))
    angles, cells = np.linspace(0, 2 * np.pi, 64, endpoint=False), tracks.query("frame == 0")
    axes = rng.uniform(5, 10, (2, len(cells), 1)) * np.array([np.cos(angles), np.sin(angles)])[:, None]
    outlines = pd.DataFrame(np.hstack(axes), cells.index, [f"{axis}{at}" for axis in "xy" for at in range(64)])
    tracks.to_csv(tmp_path / "tracks.csv", index=False)
    cells[["movie", "cell"]].join(outlines).to_csv(tmp_path / "outlines.csv", index=False)
    result = motility(tmp_path / "tracks.csv", group="speed", permutations=19)
    sizes = cells[["movie", "cell"]].astype(str).assign(size=np.abs(axes).sum(axis=(0, 2)))
    assert result["cells"].merge(sizes)[["shape_mode_1", "size"]].corr().iloc[0, 1] > 0.95
    assert set(result["cells"]["speed.1"]) == {"slow", HOSTILE}
    page = show(result)
    assert {"Groups", "Tracks", "Curves", "Shape classes", "Shape modes"} <= set(page.locator("h2").all_inner_texts())
    assert page.locator("img, figure a").count() == 0


def test_the_output_of_track_is_valid_input_in_memory_and_on_disk(tmp_path):
    y, x = np.indices((60, 120))
    labels = np.zeros((12, 60, 120), np.uint16)
    for frame, image in enumerate(labels):
        image[np.hypot(x - 20 - 2 * frame, y - 15) < 7] = 1
        image[np.hypot((x - 90) / 2, y - 40) < 6] = 2
    tifffile.imwrite(tmp_path / "well.tif", labels, imagej=True, metadata={"axes": "TYX"})
    tracked = track(tmp_path / "well.tif", pixel_um=0.5, frame_minutes=2)
    tracked.write(tmp_path / "tracked", report=False)
    for given in (tracked, tmp_path / "tracked"):
        cells = motility(given)["cells"].sort_values("speed")
        np.testing.assert_allclose(cells[["speed", "eccentricity"]], [[0, 0.87], [0.5, 0]], atol=0.02)
        assert cells["shape_mode_1"].diff().iloc[1] < -1
