import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from planted_responses import responses
from scipy import ndimage, optimize
from scipy.special import softmax
from scipy.stats import kendalltau
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import log_loss

from macstate.nfkb.learn import balance, boosting, calibration, descriptors, networks, novelty, pruning, trees
from macstate.nfkb.library import CODONS, NAMES, codon_of

RNG = np.random.default_rng(0)
LABELS = np.repeat([0, 1, 2], [90, 40, 50])
VALUES = (RNG.normal(size=(180, 5)) + np.eye(3, 5)[LABELS] * 2).round(1).astype(np.float32)
GAPPY = np.where(RNG.random(VALUES.shape) < 0.1, np.nan, VALUES)


@given(st.lists(st.integers(0, 3), min_size=1, max_size=60), st.integers(4, 70))
def test_even_samples_never_copy_a_cell_and_spare_the_small_classes(labels, total):
    labels = np.array(labels)
    rows = balance.sample_evenly(labels, total, 0)
    taken, sizes = np.bincount(labels[rows], minlength=4), np.bincount(labels, minlength=4)
    assert len(set(rows)) == len(rows) and min(total, len(labels)) - 4 < len(rows) <= total
    assert ((taken == sizes) | (taken == taken.max())).all()


@pytest.mark.parametrize("frames", [13, 25, 49, 98])
def test_a_cell_s_descriptors_are_finite_and_its_own(frames):
    x = np.vstack([responses(6, 0.2, 0.5, np.random.default_rng(0)), np.zeros(98), np.full(98, -1e4)])[:, :frames]
    together = descriptors.describe(x)
    assert np.isfinite(together).all()
    np.testing.assert_allclose(together[2:4], descriptors.describe(x[2:4]), atol=2e-3)


def test_kendall_agrees_with_scipy_exactly_on_few_cells_and_closely_on_many():
    assert pruning.kendall_matrix(VALUES)[0, 1] == pytest.approx(kendalltau(*VALUES.T[:2])[0])
    many = np.random.default_rng(0).normal(size=(3000, 2)).cumsum(axis=1)
    assert pruning.kendall_matrix(many)[0, 1] == pytest.approx(kendalltau(*many.T)[0], abs=0.02)


def test_pruning_drops_echoes_constants_and_empty_columns():
    values = np.column_stack([VALUES, -np.exp(VALUES[:, 0]), np.ones(180), np.full(180, np.nan)])
    assert pruning.prune(values).tolist() in ([0, 1, 2, 3, 4], [1, 2, 3, 4, 5])


def test_saved_trees_and_shap_values_give_xgboost_s_own_numbers():
    booster = trees.boost_as_published(GAPPY, LABELS, 3, 0)
    margins = trees.total(trees.from_booster(booster, 3), GAPPY)
    np.testing.assert_allclose(softmax(margins, 1), booster.inplace_predict(GAPPY), atol=1e-5)
    assert np.ptp(margins - trees.shap_values(booster, GAPPY).sum(axis=2), axis=0).max() < 1e-4


@pytest.mark.parametrize("cells", [3000, 6000])
def test_boosting_finds_the_true_probabilities_of_a_column_and_of_an_interaction(cells):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(cells + 1000, 20)).astype(np.float32)
    product = np.sign(values[:, 3] * values[:, 5])
    truth = softmax(np.outer(values[:, 17], [-2, 2, 0, 0]) + np.outer(product, [0, 0, 3, -3]), 1)
    labels = (rng.random((len(values), 1)) > truth.cumsum(axis=1)).sum(axis=1)
    # The best that any model without the interaction can do is 0.185.
    model = boosting.fit(values[:cells], labels[:cells], 4, 0)
    assert np.abs(softmax(boosting.margins(model, values[cells:]), 1) - truth[cells:]).mean() < 0.14


def test_a_saved_forest_gives_scikit_learn_s_own_numbers():
    theirs = RandomForestClassifier(class_weight="balanced", random_state=3).fit(VALUES, LABELS)
    ours = trees.total(trees.grow_forest(VALUES, LABELS, 3, 3), VALUES + np.float32(0.05))
    np.testing.assert_allclose(ours, theirs.predict_proba(VALUES + np.float32(0.05)), atol=1e-5)


@pytest.mark.parametrize(
    "fit, margins", [(networks.fit_lstm, networks.lstm_margins), (networks.fit_dense, networks.dense_margins)]
)
def test_networks_learn_and_numpy_repeats_the_loss_that_torch_saw(fit, margins, monkeypatch):
    stopping = np.arange(180) % 4 == 0
    monkeypatch.setattr(networks, "validation_cells", lambda labels, seed: stopping)
    x = VALUES + 2 * LABELS[:, None]
    model = fit(x, LABELS, 3, 0, 40)
    assert model["validation_loss"].min() < 0.5 * np.log(3)
    probabilities, weights = softmax(margins(model, x[stopping]), 1), balance.class_weights(LABELS)[stopping]
    loss = log_loss(LABELS[stopping], probabilities, sample_weight=weights) * weights.mean()
    assert loss == pytest.approx(model["validation_loss"].min(), rel=1e-4)


def test_every_feature_has_a_codon_and_each_codon_keeps_its_own():
    assert set(map(codon_of, NAMES)) == set(CODONS)
    assert [codon_of(codon.feature) for codon in CODONS.values()] == list(CODONS)


def test_calibration_undoes_overconfidence():
    rng = np.random.default_rng(0)
    margins = rng.normal(size=(5000, 3))
    labels = (margins + rng.gumbel(size=margins.shape)).argmax(axis=1)
    boastful = softmax(1.8 * margins, 1)
    mended = calibration.tempered(boastful, calibration.fit_temperature(boastful, labels))
    assert np.abs(mended - softmax(margins, 1)).mean() < 0.015


def test_the_filters_are_scipy_s():
    x = responses(5, 0.2, 0.5, np.random.default_rng(0)).astype(np.float32)
    for own in (x, x[:, :13]):
        np.testing.assert_array_equal(descriptors._closed(own, 19), ndimage.grey_closing(own, (1, 19)))
        theirs = ndimage.gaussian_filter1d(own, 5.6, mode="nearest")
        np.testing.assert_allclose(descriptors._smooth(own, 5.6), theirs, atol=1e-5)


def test_the_nearest_mixture_is_that_of_non_negative_least_squares():
    rng = np.random.default_rng(0)
    centres, means = np.split(rng.normal(size=(32, 30)).cumsum(axis=1) / 5, [12])
    system = np.vstack([centres.T, np.full(12, 1e3)])
    theirs = [optimize.nnls(system, np.r_[mean, 1e3])[1] / np.sqrt(30) for mean in means]
    np.testing.assert_allclose(np.sqrt(novelty._squared_drifts(centres, means)), theirs, atol=0.01)
