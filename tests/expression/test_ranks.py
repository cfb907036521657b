import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

from macstate.expression.block import Panel
from macstate.expression.ranks import RankMap


def assert_plain_quantile_mapping(values):
    ranked, markers = np.arange(3, values.shape[1]), np.array([20, 5, 7, 11, 13])
    reference = np.sort(np.random.default_rng(0).uniform(2, 12, len(ranked)))
    ranks = RankMap(Panel.of("human", np.arange(values.shape[1])), ranked, reference, markers, always_bulk=True)
    found = ranks(sparse.csr_array(values))
    dense = found.features.dense()
    for row, features, detected in zip(values, dense, found.detected, strict=True):
        ordered = np.sort(row[ranked])
        expected = [reference[ordered == row[marker]].mean() for marker in markers]
        np.testing.assert_allclose(features, expected, rtol=1e-6)
        assert detected == (ordered > ordered[0]).sum()
    weights = np.arange(10.0).reshape(5, 2)
    np.testing.assert_allclose(found.features.times(weights, np.array([3, 1])), dense[[3, 1]] @ weights)
    np.testing.assert_allclose(found.features.sums(np.array([1, -1, 1, 0]), 2), [dense[3], dense[0] + dense[2]])


@given(arrays(np.float32, (4, 30), elements=st.sampled_from([0, 0, 1, 1, 2, 3.5]) | st.floats(0, 1e6, width=32)))
def test_the_kernel_equals_plain_quantile_mapping(values):
    assert_plain_quantile_mapping(values)


def test_the_same_with_many_distinct_values():
    assert_plain_quantile_mapping(np.random.default_rng(0).lognormal(0, 4, (4, 3000)).round(2).astype(np.float32))
