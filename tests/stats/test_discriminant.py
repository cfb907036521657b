import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from macstate.stats.discriminant import Discriminant, class_moments, shrunk

RNG = np.random.default_rng(0)
LABELS = np.repeat([0, 2, 3], [20, 40, 80])
VALUES = (RNG.normal(size=(140, 4)) + RNG.normal(size=(4, 4))[LABELS]) @ RNG.normal(size=(4, 4)) + 50


def test_it_agrees_with_scikit_learn_on_classes_copied_to_one_size():
    copied = np.repeat(np.arange(140), np.repeat([4, 2, 1], [20, 40, 80]))
    theirs = LinearDiscriminantAnalysis(solver="lsqr").fit(VALUES[copied], LABELS[copied]).decision_function(VALUES)
    ours = Discriminant.of(*class_moments(VALUES, LABELS)).likeness(VALUES)
    np.testing.assert_allclose(np.diff(ours), np.diff(theirs), atol=1e-6)


def test_a_mixture_of_classes_is_the_class_at_their_mean():
    means, covariance = class_moments(VALUES, LABELS)
    shares, model = np.array([[0.5, 0], [0.5, 0], [0, 1]]), Discriminant.of(means, covariance)
    anew = Discriminant.of(shares.T @ means, covariance).likeness(VALUES)
    np.testing.assert_allclose(np.diff(model.mixed_likeness(model.projections(VALUES), shares)), np.diff(anew))


def test_the_axis_is_in_standard_deviations_from_midway_despite_a_constant_feature():
    values, side = np.c_[VALUES, np.ones(140)], LABELS > 0
    means, covariance = class_moments(values, side)
    axis = Discriminant.of(means, shrunk(covariance, 0)).axis()
    low, high = ((values @ axis[:-1] + axis[-1])[own] for own in (~side, side))
    assert -low.mean() == pytest.approx(high.mean()) and high.mean() > 0
    assert low.var() + high.var() == pytest.approx(2, rel=1e-4)
