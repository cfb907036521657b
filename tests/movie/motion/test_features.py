import numpy as np
import pandas as pd
import pytest
import walks
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import ConvexHull, QhullError

from macstate.movie.motion import features, msd
from macstate.movie.motion.features import Paths
from macstate.movie.tracks.load import read_shapes, read_tracks


def paths_of(positions, minutes=5.0):
    cell, frame = np.indices(positions.shape[:2]).reshape(2, -1)
    return Paths(cell, frame * minutes, np.pad(positions.reshape(-1, 2), ((0, 0), (0, 1))), len(positions))


def test_the_published_features_rebuild_the_authors_table(data):
    tracks = read_tracks(data / "motility/tracks.csv", pixel_um=1, frame_minutes=1)
    ours = pd.DataFrame(features.published(tracks.as_tracked)).join(
        read_shapes(data / "motility/cells.csv", tracks.cells)
    )
    ours["area"] = tracks.measures["area"].groupby(tracks.paths.track).first()
    ours = ours.set_index(pd.MultiIndex.from_frame(tracks.cells[["movie", "cell"]].astype(str)))
    theirs = pd.read_csv(data / "motility/svm_table.csv", dtype={"cell": str}).set_index(["movie", "cell"])
    ours = ours[tracks.paths.lengths >= 11]
    assert set(ours.index) == set(theirs.index)
    scaled = ((ours - ours.min()) / (ours.max() - ours.min())).loc[theirs.index]
    np.testing.assert_allclose(
        scaled[["area", "spread", "speed", "persistence"]], theirs[["cellSize", "Spread", "Speed", "Persis"]], atol=1e-9
    )
    np.testing.assert_allclose(
        ours.loc[theirs.index, ["eccentricity", "compactness"]].clip(upper=1), theirs[["ecc", "cmp"]]
    )


@given(
    st.lists(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1, max_size=12), min_size=1, max_size=4)
)
def test_hulls_agree_with_qhull_on_repeated_and_collinear_points(tracks):
    def area(points):
        try:
            return ConvexHull(points).volume
        except QhullError:
            return 0

    track = np.repeat(range(len(tracks)), list(map(len, tracks)))
    position = np.pad(np.concatenate(tracks).astype(float), ((0, 0), (0, 1)))
    areas = features.hull_areas(Paths(track, np.arange(len(track)), position, len(tracks)))
    np.testing.assert_allclose(areas, list(map(area, tracks)), atol=1e-9)


def test_a_straight_line_and_a_zigzag():
    line, zigzag = np.arange(21)[:, None] * [3.0, 4.0], np.arange(21)[:, None] % 2 * [3.0, 4.0]
    found = pd.DataFrame(features.motility(paths_of(np.array([line, zigzag])), 5, 11))
    np.testing.assert_allclose(found["speed"], [1, 1])
    np.testing.assert_allclose(found[["straightness", "net_speed", "turning_cosine"]], [[1, 1, 1], [0, 0, -1]])


def test_a_gap_is_not_a_step():
    paths = paths_of(np.arange(21)[None, :, None] % 2 * np.array([3.0, 4.0]))
    assert features.motility(paths.take(np.arange(21) != 7), 5, 11)["speed"] == pytest.approx(1)


def test_features_do_not_follow_a_track_s_length_as_the_published_ones_do():
    positions = walks.walk(np.random.default_rng(0), 400, 61)
    short, long = paths_of(positions[:, :11]), paths_of(positions)
    for name in ("persistence", "spread"):
        ours, theirs = (
            np.mean(measure(long)[name]) / np.mean(measure(short)[name])
            for measure in (lambda paths: features.motility(paths, 5, 11), features.published)
        )
        assert abs(ours - 1) < 0.08 < 0.3 < abs(theirs - 1)


@pytest.mark.parametrize(("intervals", "step"), [([5], 5), ([1, 5], 5), ([2, 3], 6), ([4.9, 5], 5), ([2, 5], 10)])
def test_the_common_step(intervals, step):
    assert features.common_step(np.array(intervals, float)) == step


@pytest.mark.parametrize(("persistence", "noise"), [(15, 1.5), (0.01, 2.0)])
def test_the_msd_fit_separates_the_walk_from_the_noise(persistence, noise):
    rng = np.random.default_rng(0)
    if persistence > 1:
        positions = walks.walk(rng, 600, 60, persistence=persistence, noise=noise)
    else:
        positions = rng.normal(0, 10**0.5, (600, 60, 2)).cumsum(axis=1) + rng.normal(0, noise, (600, 60, 2))
    counts, minutes, squares = msd.squared_displacements(paths_of(positions), 5, 12)
    fit = msd.persistent_walk(minutes.sum(0) / counts.sum(0), squares.sum(0) / counts.sum(0), 2)
    assert fit == (pytest.approx(1, rel=0.1), pytest.approx(persistence, abs=2.6), pytest.approx(noise, rel=0.1))
    if persistence < 1:
        assert msd.diffusion((minutes / counts)[:, :4], (squares / counts)[:, :4], 2).mean() == pytest.approx(
            1, rel=0.05
        )


def test_straight_lines_have_no_diffusion_coefficient():
    minutes = np.arange(1.0, 13)
    assert np.isnan(msd.persistent_walk(minutes, minutes**2, 2)[:2]).all()
