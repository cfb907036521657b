import numpy as np
import pytest

from macstate.discover.meta.normalise import normalised


@pytest.fixture
def cpm(counts):
    return (1e6 * counts / counts.sum()).to_numpy().T


@pytest.mark.parametrize("pseudocount", [0.1, 8])
def test_log_cpm_gives_the_same_whatever_its_pseudocount(cpm, pseudocount):
    expected, found = (normalised(np.log2(cpm + added), True) for added in (1, pseudocount))
    np.testing.assert_array_equal(found[0], expected[0])
    np.testing.assert_allclose(found[1], expected[1], atol=1e-6)


def test_brighter_arrays_give_the_same(cpm):
    logs = np.log2(cpm[:, cpm.min(axis=0) > 1])
    brighter = logs + np.linspace(-1, 1, len(logs))[:, None]
    np.testing.assert_allclose(normalised(brighter, True)[1], normalised(logs, True)[1], atol=1e-9)


def test_a_background_stays_the_floor(cpm):
    values = normalised(np.log2(20 + cpm * np.arange(1, 9)[:, None]), True)[1]
    assert values.min() == pytest.approx(np.log2(20))
    assert np.ptp(np.quantile(values, 0.7, axis=1)) < 0.15
