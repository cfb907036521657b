import numpy as np
import pytest
from scipy.spatial.distance import jensenshannon

from macstate.stats.divergence import js_null

RNG = np.random.default_rng(0)
A, B = RNG.normal(size=300), RNG.gamma(2, size=200)


def js_distance(first, second):
    return js_null(first[:, None], second[:, None], rounds=0)[0].item()


def test_equals_scipy_on_numpys_bins():
    edges = np.histogram_bin_edges(np.r_[A, B], "fd")
    expected = jensenshannon(np.histogram(A, edges)[0], np.histogram(B, edges)[0], base=2)
    assert js_distance(A, B) == pytest.approx(expected)
    assert js_distance(np.r_[B, np.nan], A) == pytest.approx(expected)


def test_extremes():
    assert js_distance(A, A) == 0
    assert js_distance(np.ones(5), np.ones(9)) == 0
    assert js_distance(np.zeros(90), np.ones(10)) == pytest.approx(1)
    assert js_distance(A, np.r_[A, 1e15]) < 0.1
    assert np.isnan(js_distance(A, np.full(3, np.nan)))


def test_the_null_is_what_samples_of_one_distribution_give():
    rng = np.random.default_rng(1)
    observed, null = js_null(rng.normal(size=(150, 60)), rng.normal(size=(100, 60)), rounds=50)
    assert null.shape == (50, 60)
    assert null.mean() == pytest.approx(observed.mean(), abs=0.015)
    assert observed.mean() > 0.1
