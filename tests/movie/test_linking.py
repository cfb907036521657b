import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from macstate.movie.linking.linker import link
from macstate.movie.linking.matching import best_matching


def walkers(frames=20, side=6, step=1.5, seed=0):
    """Cells 20 px wide that wander from a rough grid."""
    rng = np.random.default_rng(seed)
    start = 70 * np.indices((side, side)).reshape(2, -1).T + rng.uniform(-20, 20, (side**2, 2))
    xy = (start + rng.normal(0, step, (frames, side**2, 2)).cumsum(axis=0)).reshape(-1, 2)
    frame, true = np.indices((frames, side**2)).reshape(2, -1)
    return pd.DataFrame({"frame": frame, "true": true, "x": xy[:, 0], "y": xy[:, 1], "area": 314.0})


def linked(points, **options):
    links = link(points["frame"], points[["x", "y"]], points["area"], **options)
    return points.assign(cell=links.cell, parent=links.parent, merged=links.merged)


def is_exact(points):
    return len(points[["true", "cell"]].drop_duplicates()) == points["true"].nunique() == points["cell"].nunique()


@given(st.integers(1, 12), st.integers(0, 10**6))
def test_matching_equals_the_dense_solver(size, seed):
    gains = np.random.default_rng(seed).integers(-6, 6, (size, size)).astype(np.float32)  # With many ties.
    chosen = best_matching(np.tile(np.arange(size, dtype=np.int32), (size, 1)), gains)
    rows = np.flatnonzero(chosen >= 0)
    assert len(set(chosen[rows])) == len(rows)
    assert gains[rows, chosen[rows]].sum() == gains.clip(0)[linear_sum_assignment(gains.clip(0), maximize=True)].sum()


def test_order_and_unit_change_nothing():
    points = walkers(step=8)
    other = points.sample(frac=1, random_state=0)
    other[["x", "y", "area"]] *= [4, 4, 16]
    assert linked(points)["cell"].equals(linked(other)["cell"].sort_index())


def test_gaps_close_up_to_the_limit_and_blank_frames_do_not_count():
    points = walkers().query("not (true == 7 and 3 <= frame <= 5) and not 10 <= frame <= 15")
    assert is_exact(linked(points))
    assert linked(points, max_gap=2).query("true == 7")["cell"].nunique() == 2


def test_a_lost_cell_is_not_joined_to_a_stranger_when_cells_come_and_go():
    points = walkers(frames=30)
    rng = np.random.default_rng(1)
    first = rng.integers(-15, 25, 36)[points["true"]]
    assert is_exact(linked(points[(points["frame"] >= first) & (points["frame"] < first + 18)], max_gap=0))


def test_no_step_is_longer_than_the_limit():
    points = linked(walkers(step=8), max_step=10)
    steps = points.groupby("cell")[["x", "y"]].diff().dropna()
    assert 9 < np.hypot(steps["x"], steps["y"]).max() <= 10


def test_cells_are_followed_across_a_jump_of_the_stage():
    points = walkers(frames=40)
    stage = np.outer(np.arange(40), [0.6, 0]) + np.outer(np.arange(40) >= 12, [95, -120])
    points[["x", "y"]] += stage[points["frame"]]
    assert is_exact(linked(points))


def split_in_two(points, cell, frames):
    halved = (points["true"] == cell) & points["frame"].isin(frames)
    points.loc[halved, ["x", "area"]] = points.loc[halved, ["x", "area"]] * [1, 0.5] - [8, 0]
    return pd.concat([points, points[halved].assign(x=lambda own: own["x"] + 16, true=99)], ignore_index=True)


def test_a_division_starts_two_tracks_with_one_mother():
    points = split_in_two(walkers(), 8, range(10, 20))
    found = linked(points)
    mother = found.query("true == 8 and frame < 10")["cell"].unique().item()
    daughters = found.query("parent > 0")
    assert daughters.groupby("cell")["frame"].min().tolist() == [10, 10]
    assert set(daughters["parent"]) == {mother}
    assert found.query("cell == @mother")["frame"].max() == 9
    assert not linked(points, divisions=False)["parent"].any()
    assert not linked(points, solidity=np.full(len(points), 0.8))["parent"].any()


def test_an_outline_that_splits_for_a_frame_is_no_division():
    assert not linked(split_in_two(walkers(), 8, [10]))["parent"].any()


def test_cells_seen_as_one_are_flagged_and_do_not_divide_when_they_part():
    found = linked(split_in_two(walkers(frames=30), 8, [*range(10), *range(20, 30)]))
    assert not found["parent"].any()
    assert found.query("merged")[["true", "frame"]].to_numpy().tolist() == [[8, frame] for frame in range(10, 20)]


@pytest.mark.parametrize("frames", [[0], [3, 3], [0, 1], [0, 9]])
def test_the_smallest_movies(frames):
    links = link(frames, np.full((len(frames), 2), 5.0), np.full(len(frames), 50))
    assert links.cell.max() == frames.count(frames[0])


def test_the_published_tracks_are_recovered(data):
    tracks = pd.read_csv(data / "motility/tracks.csv").rename(columns={"cell": "true"})
    found = pd.concat(linked(own) for _, own in tracks.groupby("movie")).sort_values("frame")
    rows = pd.Series(found.index, found.index)
    ours, true = (rows.groupby([found["movie"], found[name]]).shift() for name in ("cell", "true"))
    assert 2 * (ours == true).sum() / (ours.count() + true.count()) >= 0.98
