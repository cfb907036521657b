import numpy as np
import pandas as pd
import pytest
import tifffile
from scipy import ndimage

from macstate import movie
from macstate.movie.linking.drift import stage_drift
from macstate.movie.tracking.marks import dish_shift

FRAMES, CELLS = 40, 50
TIME = np.arange(FRAMES)[:, None]


def cells(still=0, seed=0):
    """Frames x cells x 2. The first few only jiggle in place, and the rest wander."""
    rng = np.random.default_rng(seed)
    moves = rng.normal(0, 2, (FRAMES, CELLS, 2))
    moves[:, still:] = moves[:, still:].cumsum(axis=0)
    return rng.uniform(0, 600, (CELLS, 2)) + moves


def drift_of(xy, marks=None):
    frame, cell = np.indices(xy.shape[:2]).reshape(2, -1)
    order = np.random.default_rng(0).permutation(len(frame))
    return stage_drift(frame[order], cell[order], xy.reshape(len(frame), -1)[order], marks)


@pytest.mark.parametrize("speed", [0, 1, 2, 6])
@pytest.mark.parametrize("still", [0, 15])
def test_migration_is_not_drift(speed, still):
    xy = cells(still)
    xy[:, still:, 0] += speed * np.maximum(TIME - 10, 0)
    assert np.abs(drift_of(xy)).max() < 3


def test_a_jolt_is_taken_out_of_a_migration():
    jolt = np.outer(TIME >= 12, [25, -40])
    assert drift_of(cells() + (jolt + TIME * [2, 0])[:, None]) == pytest.approx(jolt, abs=2.5)


def test_a_shaking_stage_is_followed():
    shake = np.random.default_rng(1).normal(0, 6, (FRAMES, 2))
    assert np.diff(drift_of(cells() + shake[:, None]) - shake, axis=0).std() < 1


def test_cells_that_stay_put_show_a_creep():
    creep = 40 * (1 - np.exp(-TIME / 15)) * [1, -0.5]
    assert drift_of(cells(still=35) + creep[:, None]) == pytest.approx(creep, abs=6)


def test_marks_on_the_dish_part_a_creep_from_a_migration():
    creep = TIME * [0, 1.5]
    assert drift_of(cells() + (creep + TIME * [2, 0])[:, None], (0, 39, creep[-1])) == pytest.approx(creep, abs=4)


@pytest.mark.parametrize("count", [5, 8, 20])
def test_a_few_wandering_cells_seldom_seem_to_be_jolted(count):
    assert sum(drift_of(cells(seed=seed)[:, :count]).any() for seed in range(30)) <= 2


def test_a_few_cells_or_one_frame_show_nothing():
    assert not drift_of(cells()[:, :4] + 30 * TIME[..., None]).any()
    assert not drift_of(cells()[:1]).any()


@pytest.mark.parametrize("shift", [(0, 0), (17, -6)])
def test_specks_on_the_dish_count_and_cells_and_the_cameras_pattern_do_not(shift):
    rng = np.random.default_rng(0)
    dish = ndimage.gaussian_filter((rng.random((256, 256)) < 0.002) * 150.0, 1)
    camera = rng.normal(0, 3, (256, 256)) + rng.normal(0, 3, 256) + 4 * np.sin(np.arange(256))[:, None]
    labels = ndimage.maximum_filter(rng.random((256, 256)) < 0.0005, 15)
    pictures = [
        (np.roll(dish, stage[::-1], (0, 1)) + camera + 80 * own + rng.normal(0, 2, dish.shape), own)
        for stage, own in (((0, 0), labels), (shift, np.roll(labels, 30, 0)))
    ]
    found = dish_shift(*pictures, 20)
    assert (found.tolist() == list(shift)) if any(shift) else found is None


def test_the_halos_of_migrating_cells_are_no_marks():
    rng, pictures = np.random.default_rng(0), []
    start = rng.uniform(40, 260, (30, 2))
    for places in (start, start + rng.normal([0, 30], 2, start.shape)):
        empty = np.ones((320, 320), bool)
        empty[tuple(places.astype(int).T)] = False
        out = ndimage.distance_transform_edt(empty)
        pictures.append((60 * np.exp(-(((out - 12) / 3) ** 2)) + rng.normal(0, 2, out.shape), out < 10))
    assert dish_shift(*pictures, 20) is None


def test_the_published_wells_that_settled_together_are_found(data):
    tracks = pd.read_csv(data / "motility/tracks.csv")
    found = {
        name: np.hypot(*stage_drift(own["frame"], own["cell"], own[["x", "y"]])[-1])
        for name, own in tracks.groupby("movie")
    }
    assert [name for name, length in found.items() if length > 10] == ["M2_3N", "M2_4N", "M2_5N"]


def test_a_real_movie_under_a_creeping_stage(data):
    frames = tifffile.imread(data / "imaging/bmdm_phase_movies/M2_N.tif")[:8]
    moved = np.array([frame[:400, 3 * at : 3 * at + 400] for at, frame in enumerate(frames)])
    tracks = movie.track(moved, axes="TYX", diameter=30)["tracks"]
    assert tracks.groupby("frame")["drift_x"].first().to_numpy() == pytest.approx(-3 * np.arange(8), abs=2)
