import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

from macstate.movie.motion import classifiers, judging
from macstate.stats.validation import balanced_accuracy


def test_qda_agrees_with_scikit_learn_and_the_paper(data):
    cells = pd.read_csv(data / "motility/qda_subset.csv").query("cluster > 0")
    x, labels = cells[["spd", "per"]].to_numpy(), cells["cluster"].to_numpy() - 1
    calls = classifiers.qda(x, labels, np.zeros_like(labels), x)
    np.testing.assert_array_equal(calls, QuadraticDiscriminantAnalysis(priors=[0.5, 0.5]).fit(x, labels).predict(x))
    assert balanced_accuracy(labels, calls) == pytest.approx(0.75, abs=0.01)


def test_a_crowded_movie_weighs_no_more_than_another():
    weights = classifiers.movie_weights(np.array([0, 0, 0, 0, 1]), np.array([0, 0, 0, 1, 2]))
    np.testing.assert_allclose(weights, [1 / 6, 1 / 6, 1 / 6, 1 / 2, 1])


def test_smote_fills_classes_between_near_members():
    rng = np.random.default_rng(0)
    few = np.r_[rng.random((6, 2)), 100 + rng.random((6, 2))]
    points, labels = classifiers.smote(
        np.r_[rng.random((60, 2)), few, [[7, 7]]], np.repeat([0, 1, 2], [60, 12, 1]), rng
    )
    assert np.bincount(labels).tolist() == [60, 60, 60]
    assert (points[labels == 1] % 100 < 1).all()
    assert len(np.unique(points[labels == 1], axis=0)) == 60


def test_movies_of_one_donor_swap_labels_whole():
    """Shuffling cells would make each movie's own offset look like a finding."""
    movie = np.repeat(np.arange(8), 10)
    cells, seen = judging.Cells(movie % 2, movie, movie // 2, movie * 0), []

    def spy(train, labels, movies, test):
        seen.append(pd.DataFrame({"label": labels, "movie": movies, "donor": movies // 2}))
        return np.zeros(len(test), int)

    judging.null(spy, np.zeros((80, 1)), cells, 10, 0)
    assert all(own.groupby("movie")["label"].nunique().max() == 1 for own in seen)
    assert all(own.groupby("donor")["label"].nunique().tolist() == [2, 2, 2] for own in seen)
    assert any((own["label"] != own["movie"] % 2).any() for own in seen)
