"""Classifiers of cells. Each trains on (features, labels, movie of each cell) and returns calls for other cells."""

from collections.abc import Callable

import numpy as np

from macstate.stats.basic import cross_counts
from macstate.stats.discriminant import Discriminant, class_moments, shrunk

Classifier = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], np.ndarray]
_SHRINKAGE = 0.5
_NEIGHBOURS = 5


def movie_weights(labels: np.ndarray, movies: np.ndarray) -> np.ndarray:
    """For each cell. Each class weighs 1, shared equally among its movies, so that no crowded movie defines it."""
    counts = cross_counts(movies, labels, (movies.max() + 1, labels.max() + 1))
    return 1 / (counts[movies, labels] * np.count_nonzero(counts, axis=0)[labels])


def lda(train: np.ndarray, labels: np.ndarray, movies: np.ndarray, test: np.ndarray) -> np.ndarray:
    means, covariance = class_moments(train, labels, movie_weights(labels, movies))
    return np.unique(labels)[Discriminant.of(means, shrunk(covariance, _SHRINKAGE)).likeness(test).argmax(axis=1)]


def qda(train: np.ndarray, labels: np.ndarray, movies: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Gaussian classes with equal priors, each with its own covariance."""
    present, weights, distances = np.unique(labels), movie_weights(labels, movies), []
    floor = np.diag(1e-6 * train.var(axis=0) + 1e-12)
    for own in labels == present[:, None]:
        mean, covariance = class_moments(train[own], labels[own], weights[own])
        offsets, covariance = test - mean, covariance + floor
        distances.append((offsets @ np.linalg.inv(covariance) * offsets).sum(axis=1) + np.linalg.slogdet(covariance)[1])
    return present[np.argmin(distances, axis=0)]


def smote(train: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Fill each class up to the largest, with points on the way from a member to one of its 5 nearest."""
    sizes = np.bincount(labels)
    points, classes = [train], [labels]
    for label in np.flatnonzero((sizes > 0) & (sizes < sizes.max())):
        own, extra = train[labels == label], sizes.max() - sizes[label]
        starts = own[rng.integers(len(own), size=extra)]
        nearest = np.argsort((own**2).sum(axis=1) - 2 * starts @ own.T, axis=1)[:, min(1, len(own) - 1) :]
        ends = own[nearest[np.arange(extra), rng.integers(min(_NEIGHBOURS, nearest.shape[1]), size=extra)]]
        points.append(starts + rng.random((extra, 1)) * (ends - starts))
        classes.append(np.full(extra, label))
    return np.vstack(points), np.concatenate(classes)


def svm(train: np.ndarray, labels: np.ndarray, movies: np.ndarray, test: np.ndarray, *, seed: int = 0) -> np.ndarray:
    """As in the text of Kesapragada et al.: SMOTE on the training cells, then an RBF kernel with C = 1."""
    from sklearn.svm import SVC

    if not np.ptp(labels):
        return np.full(len(test), labels[0])
    centre, spread = train.mean(axis=0), train.std(axis=0) + 1e-12
    return (
        SVC()
        .fit(*smote((train - centre) / spread, labels, np.random.default_rng(seed)))
        .predict((test - centre) / spread)
    )


def same_settings(train: np.ndarray, labels: np.ndarray, movies: np.ndarray, test: np.ndarray) -> np.ndarray:
    """The control, for features that describe the recording alone: the commonest class of the most alike movies."""
    known, setting = np.unique(train, axis=0, return_inverse=True)
    asked, back = np.unique(test, axis=0, return_inverse=True)
    distances = np.abs(asked[:, None] - known).sum(axis=2)
    closest = np.isclose(distances, distances.min(axis=1, keepdims=True))
    votes = np.zeros((len(known), labels.max() + 1))
    np.add.at(votes, (setting, labels), movie_weights(labels, movies))
    return (closest @ votes).round(9).argmax(axis=1)[back]
