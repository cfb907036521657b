import numpy as np
import pytest

from macstate.report.plotting import numbers


@pytest.mark.parametrize("unit", [1e-9, 1e-4, 1, 1e6])
def test_figures_keep_their_shape_in_any_unit(unit):
    values = np.array([0.12345, -0.5, 1]) * unit
    assert numbers(values) == pytest.approx(values, rel=1e-3, abs=0)


def test_gaps_and_infinities_are_left_out():
    assert numbers([[0, np.nan], [np.inf, 0]]) == [[0, None], [None, 0]]
