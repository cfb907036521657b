import numpy as np
import pandas as pd
import pytest
from build_signatures import MACIDR_STATES
from hypothesis import given
from hypothesis import strategies as st

from macstate.discover.macidr import newton
from macstate.discover.macidr.elastic_net import fit_path, penalty_path
from macstate.discover.macidr.repeats import Problem, cross_validate, draw_folds, median_rule

CLASSES = pd.Index(MACIDR_STATES)


@pytest.fixture(scope="module")
def table(data):
    return pd.read_csv(data / "macidr/test_expression.csv.gz", index_col=0)


@pytest.fixture(scope="module")
def problem(data, table):
    labels = pd.read_csv(data / "macidr/test_metadata.csv.gz", index_col=0).loc[table.columns, "class"]
    return Problem(table.to_numpy(), CLASSES.get_indexer(labels), 8, 0.8)


@pytest.fixture(scope="module")
def glmnet(data):
    return pd.read_csv(data / "macidr/train_path.csv")


def test_the_path_matches_glmnet(data, table, problem, glmnet):
    penalties = glmnet["lambda"].to_numpy(copy=True)
    np.testing.assert_allclose(penalty_path(problem.values, problem.labels, 0.8), penalties[:100], rtol=1e-12)
    path = fit_path(problem.values, problem.labels, 8, penalties, 0.8, 1e-6)
    loss = -np.log(path.probabilities(problem.values)[:, np.arange(79), problem.labels]).mean(axis=1)
    size = (0.8 * np.abs(path.coefficients) + 0.1 * path.coefficients**2).sum(axis=(1, 2))
    np.testing.assert_allclose(loss + penalties * size, glmnet["objective"], rtol=0, atol=1e-9)
    assert np.count_nonzero(path.coefficients, axis=(1, 2)).tolist() == glmnet["nonzero"].tolist()

    expected = pd.read_csv(data / "macidr/train_coefficients.csv.gz")
    rows = pd.Index(["intercept", *table.index[path.genes].astype(str)]).get_indexer(expected["entrez"])
    found = np.hstack([path.intercepts[:, None], path.coefficients])
    found = found[expected["index"] - 1, rows, CLASSES.get_indexer(expected["class"])]
    np.testing.assert_allclose(found, expected["coefficient"], rtol=0, atol=1e-4)


def test_cross_validation_matches_glmnet(data, table, problem, glmnet):
    folds = pd.read_csv(data / "macidr/train_folds.csv", index_col=0).loc[table.columns]
    deviance, error = cross_validate(problem, glmnet["lambda"].to_numpy(copy=True), list(folds.to_numpy().T))
    expected = pd.read_csv(data / "macidr/train_cv.csv")
    np.testing.assert_allclose(deviance.ravel(), expected["deviance"], rtol=0, atol=2e-3)
    np.testing.assert_allclose(error.ravel(), expected["deviance_se"], rtol=0, atol=2e-3)
    chosen = pd.read_csv(data / "macidr/train_cv_choice.csv")["index_min"]
    assert (deviance.argmin(axis=1) + 1).tolist() == chosen.tolist()


def test_the_median_rule_gives_the_published_model(data):
    repeats = pd.read_csv(data / "macidr/repeats.csv.gz").query("entrez != 'intercept'").astype({"entrez": int})
    wide = repeats.pivot(index=["model", "repeats"], columns=["class", "entrez"], values=repeats.columns[-1]).fillna(0)
    found = pd.Series(median_rule(wide.to_numpy().repeat(wide.index.get_level_values(1), axis=0)), wide.columns)
    published = pd.read_csv(data / "macidr/coefficients.csv", index_col=["class", "entrez"])["log_odds_ratio"]
    assert np.count_nonzero(found) == len(published) == 125
    np.testing.assert_allclose(found[published.index], published, atol=1e-12)
    assert median_rule(np.array([[1.0, 1], [3, 2], [0, 4], [0, 0]])).tolist() == [0, 1.5]


@given(st.integers(0, 1000), st.integers(2, 5), st.integers(5, 40), st.sampled_from([0.05, 0.8, 1.0]))
def test_every_solution_is_optimal(seed, classes, samples, alpha):
    rng = np.random.default_rng(seed)
    labels = np.arange(samples) % classes
    values = rng.normal(size=(60, classes))[:, labels] + rng.normal(size=(60, samples)) * rng.lognormal(size=(60, 1))
    values[1], values[2] = values[0], 7  # A copy and a constant.
    penalties = penalty_path(values, labels, alpha)
    path = fit_path(values, labels, classes, penalties, alpha, 1e-6)
    weights = np.zeros((100, 60, classes))
    weights[:, path.genes] = path.coefficients
    residual = (path.probabilities(values) - np.eye(classes)[labels]) / samples
    slope = values @ residual / penalties[:, None, None] + (1 - alpha) * weights
    assert np.abs(residual.sum(axis=1)).max() < 1e-5 * penalties[0]
    assert np.abs(slope).max() < alpha + 1e-4
    assert np.abs(slope + alpha * np.sign(weights))[weights != 0].max() < 1e-4


def test_a_class_that_the_samples_lack_is_never_called():
    values, labels = np.random.default_rng(0).normal(size=(30, 12)), np.arange(12) % 2 * 2
    chances = fit_path(values, labels, 3, penalty_path(values, labels, 0.8), 0.8).probabilities(values)
    assert not chances[..., 1].any()
    assert chances[-1].argmax(axis=1).tolist() == labels.tolist()


def test_the_path_ends_at_the_limit_on_coefficients():
    values, labels = np.random.default_rng(0).normal(size=(1500, 30)), np.arange(30) % 3
    path = fit_path(values, labels, 3, penalty_path(values, labels, 0.01), 0.01)
    assert 1 < len(path.intercepts) < 100
    assert 400 < np.count_nonzero(path.coefficients[-1]) <= newton.MOST_TERMS


def test_folds_keep_studies_whole():
    labels, studies = np.arange(60) % 3, np.arange(60) // 5
    repeats = draw_folds(labels, studies, 10, 3, seed=0)
    assert len({folds.tobytes() for folds in repeats}) == 3
    assert all(pd.Series(folds).groupby(studies).nunique().eq(1).all() for folds in repeats)
    assert len(draw_folds(labels, studies // 2, 10, 3, seed=0)) == 1
