import json

import numpy as np
import pandas as pd
import pytest

import macstate
from macstate.expression import genes
from macstate.expression.methods.smart import CLUSTER_WEIGHTS, clusters, composite, quadrants
from macstate.stats.stepminer import step_thresholds


def thresholds(table):
    ordered = np.sort(table, axis=1)
    return step_thresholds(np.ones_like(ordered), ordered)


def published_scores(data, table):
    """The kernel on the authors' own matches: by the published symbol."""
    members = pd.read_csv(data / "smart/signatures/clusters.tsv", sep="\t").groupby("cluster")["symbol"].agg(set)
    weights = [
        sum(weight * table.index.isin(members[number]) for number, weight in own.items())
        for own in CLUSTER_WEIGHTS.values()
    ]
    return composite(
        table.to_numpy().T, thresholds(table), table.std(axis=1, ddof=0).to_numpy(), np.column_stack(weights)
    )


def test_stepminer_matches_the_authors(data):
    table = pd.read_csv(data / "smart/scores/macrophage79-expr.txt", sep="\t", index_col=[0, 1])
    expected = pd.read_csv(data / "smart/scores/macrophage79-thr.txt", sep="\t", header=None)[1]
    np.testing.assert_allclose(thresholds(table), expected, atol=1e-12)
    # The authors halve a lone value, which no cohort of ours can be.
    for case in json.loads((data / "smart/scores/oracle_stepminer_small.json").read_text())[1:]:
        assert thresholds(np.array([case["values"]], float))[0] == pytest.approx(case["threshold"])


def test_bulk_scores_match_the_authors(data):
    table = pd.read_csv(data / "smart/scores/macrophage79-expr.txt", sep="\t", index_col=1).iloc[:, 1:]
    expected = pd.read_csv(data / "smart/scores/oracle_macrophage79_scores.tsv", sep="\t")
    np.testing.assert_allclose(published_scores(data, table), expected[["C13", "C14_3", "overall"]], atol=1e-9)


def test_cell_scores_match_the_authors(data):
    counts = pd.read_csv(data / "smart/scores/simulated_cells_counts.tsv", sep="\t", index_col=0).T
    expected = pd.read_csv(data / "smart/scores/oracle_simulated_cells.tsv", sep="\t", index_col=0)
    scores = published_scores(data, np.log2(1 + 1e4 * counts / expected["depth"]))
    np.testing.assert_allclose(scores[:, :2], expected[["C13", "C14_3"]], atol=1e-8)


def test_quadrants_split_each_score_at_its_step():
    calls = quadrants(np.array([0, 0, 9, 9, np.nan]), np.array([1, 50, 1, 50, np.nan]))
    assert calls.tolist()[:4] == ["reactive", "neither", "neither", "tolerant"] and calls.isna()[4]


def test_a_hegemon_set_through_profile(data):
    scores = macstate.profile(data / "smart/scores", methods="smart").scores
    expected = pd.read_csv(data / "smart/scores/oracle_macrophage79_scores.tsv", sep="\t", index_col=0)
    assert scores.index.tolist() == expected.index.tolist()
    assert scores["smart_overall"].corr(expected["overall"]) > 0.99


def test_mouse_clusters_hold_the_authors_genes(data):
    expected = pd.read_csv(data / "smart/signatures/oracle_mouse_clusters.tsv", sep="\t")
    for number, group in expected.groupby("cluster"):
        assert (
            np.isin(genes.by_symbol(group["mouse_symbol"].to_numpy(), "mouse"), clusters("mouse")[number]).mean() > 0.7
        )


def test_streaming_equals_the_kernel_on_the_right_scale(counts, cells):
    per_base = counts.div(genes.lengths("human")[genes.by_symbol(counts.index.to_numpy(), "human")], axis=0)
    single = cells.to_df().T.astype(float)
    for given, linear in ((counts, 1e6 * per_base / per_base.sum()), (cells, 1e4 * single / single.sum())):
        scores = macstate.profile(given).scores["smart_c13"].dropna()
        own = np.log2(
            1 + linear.loc[linear.index.intersection(genes.symbols("human")[clusters("human")[13]]), scores.index]
        )
        expected = composite(
            own.to_numpy().T, thresholds(own), own.std(axis=1, ddof=0).to_numpy(), -np.ones((len(own), 1))
        )
        np.testing.assert_allclose(scores, expected[:, 0], atol=0.02)
