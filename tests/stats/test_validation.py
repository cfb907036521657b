import numpy as np
import pytest

from macstate.stats.validation import macro_f1, permutation_null, stratified_folds


def test_macro_f1_counts_a_missing_call_as_wrong():
    assert macro_f1(np.array([0, 0, 1, 1]), np.array([0, 1, 1, -1])) == pytest.approx((2 / 3 + 1 / 2) / 2)


def test_folds_share_each_label():
    labels = np.repeat([0, 1], [6, 3])
    assert [np.bincount(stratified_folds(labels, 3)[labels == label]).tolist() for label in (0, 1)] == [
        [2] * 3,
        [1] * 3,
    ]


def test_labels_that_coincide_with_groups_have_a_perfect_null():
    truth = np.arange(40) % 2
    assert permutation_null(truth, truth, truth).min() == 1
    assert permutation_null(truth, truth, np.arange(40) // 10).mean() == pytest.approx(0.5, abs=0.05)
