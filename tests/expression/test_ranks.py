import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

from macstate.expression.block import Panel
from macstate.expression.ranks import RankMap


@given(arrays(np.float32, (4, 30), elements=st.sampled_from([0, 0, 1, 1, 2, 3.5]) | st.floats(0, 1e6, width=32)))
def test_the_kernel_equals_plain_quantile_mapping(values):
    ranked, markers = np.arange(3, 30), np.array([20, 5, 7])
    reference = np.sort(np.random.default_rng(0).uniform(2, 12, len(ranked)))
    ranks = RankMap(Panel.of("human", np.arange(30)), ranked, reference, markers, always_bulk=True)
    found = ranks(sparse.csr_array(values))
    for row, features, detected in zip(values, found.features.dense(), found.detected, strict=True):
        ordered = np.sort(row[ranked])
        np.testing.assert_allclose(
            features, [reference[ordered == row[marker]].mean() for marker in markers], rtol=1e-6
        )
        assert detected == (ordered > ordered[0]).sum()
