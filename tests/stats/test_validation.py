import numpy as np
import pytest
from sklearn import metrics

from macstate.stats import validation
from macstate.stats.validation import grouped_folds, macro_f1, permutation_null, refit_null, stratified_folds


def test_macro_f1_counts_a_missing_call_as_wrong():
    assert macro_f1(np.array([0, 0, 1, 1]), np.array([0, 1, 1, -1])) == pytest.approx((2 / 3 + 1 / 2) / 2)


def test_folds_share_each_label():
    labels = np.repeat([0, 1], [6, 3])
    assert [np.bincount(stratified_folds(labels, 3)[labels == label]).tolist() for label in (0, 1)] == [
        [2] * 3,
        [1] * 3,
    ]


def test_groups_of_one_label_swap_labels_whole():
    truth = np.arange(40) % 2
    assert set(permutation_null(truth, truth, truth)) == {0, 1}
    assert permutation_null(truth, truth, np.arange(40) // 10).mean() == pytest.approx(0.5, abs=0.05)


def test_grouped_folds_keep_groups_whole_and_share_labels():
    groups = np.arange(80) % 8
    folds = grouped_folds(groups % 2, groups, most=4)
    assert all(len(set(folds[groups == group])) == 1 for group in range(8))
    assert all(set(groups[folds == fold] % 2) == {0, 1} for fold in range(4))
    assert len(set(grouped_folds(groups % 2, groups))) == 8


@pytest.mark.parametrize("nested", [True, False])
def test_a_refit_null_shuffles_at_the_level_of_the_labels(nested):
    groups, seen = np.arange(60) % 6, []
    labels = groups % 2 if nested else (np.arange(60) < 10 + 6 * groups).astype(int)
    refit_null(labels, groups, lambda shuffled: seen.append(shuffled) or 0, rounds=5)
    assert any((shuffled != labels).any() for shuffled in seen)
    for shuffled in seen:
        before, after = np.bincount(groups, labels), np.bincount(groups, shuffled)
        assert sorted(before) == sorted(after) if nested else (before == after).all()


def test_scores_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    truth, calls = rng.choice([0, 1, 3], 200, p=[0.1, 0.3, 0.6]), rng.integers(-1, 5, 200)
    for weights in (None, 1 / np.bincount(truth)[truth]):
        theirs = metrics.f1_score(truth, calls, labels=[0, 1, 3], average="macro", sample_weight=weights)
        assert macro_f1(truth, calls, balanced=weights is not None) == pytest.approx(theirs)
    recall = metrics.recall_score(truth, calls, labels=[0, 1, 3], average="macro")
    assert validation.balanced_accuracy(truth, calls) == pytest.approx(recall)


def test_held_out_results_come_back_in_order_without_the_untested():
    folds, rows = np.array([1, -1, 0, 1, 0]), np.arange(10).reshape(5, 2)
    parts = validation.held_out_parts(folds)
    np.testing.assert_array_equal(validation.in_sample_order(parts, (rows[part] for part in parts)), rows[folds >= 0])
    np.testing.assert_array_equal(validation.cross_predict(folds, lambda held: rows[held, 0]), rows[:, 0])
