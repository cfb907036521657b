import numpy as np
import pandas as pd
import pytest
from build_signatures import MACIDR_STATES, current, macidr_background

import macstate
from macstate.expression import genes
from macstate.expression.dataset import open_dataset
from macstate.expression.methods.macidr import Macidr, log_odds, published, softmax


@pytest.fixture(scope="module")
def expression(data):
    return pd.read_csv(data / "macidr/test_expression.csv.gz", index_col=0)


@pytest.fixture(scope="module")
def samples(data):
    table = pd.read_csv(data / "macidr/test_metadata.csv.gz", index_col=0)
    return table.assign(state=table["class"].map(MACIDR_STATES))


def test_the_kernel_matches_the_authors(data, expression):
    dropped = pd.read_csv(data / "macidr/oracle_dropped_genes.csv")
    model = published()[list(MACIDR_STATES.values())]
    for (case, intercept), expected in pd.read_csv(data / "macidr/oracle_predictions.csv.gz").groupby(
        ["case", "intercept"]
    ):
        table = expression.drop(dropped.loc[dropped["case"] == case, "entrez"])[expected["sample"]]
        table = table.set_axis(current(table.index, "human")).loc[lambda rows: rows.index.isin(model.index)]
        odds = log_odds(table.to_numpy().T, model.loc[table.index].to_numpy(), intercept * model.iloc[0].to_numpy())
        np.testing.assert_allclose(odds, expected.filter(like="logodds_"), atol=1e-9)
        np.testing.assert_allclose(softmax(odds), expected.filter(like="prob_"), atol=1e-9)


@pytest.mark.parametrize("scale", ["log", "counts", "tpm"])
def test_rna_seq_is_right_on_any_scale(expression, samples, scale):
    truth = samples.loc[samples["platform"] == "RNAseq", "state"]
    logs = expression[truth.index]
    per_base = (2**logs).div(genes.lengths("human")[genes.by_any_id(logs.index.astype(str), "human")], axis=0)
    table = {"log": logs, "counts": (16 * 2**logs).round(), "tpm": 1e6 * per_base / per_base.sum()}[scale]
    assert len(truth) == 32
    assert (macstate.profile(table).scores["macidr_state"] == truth).sum() >= 30


def test_missing_genes_are_imputed_from_other_studies(expression, samples):
    rng, right = np.random.default_rng(0), []
    for _, own in samples.groupby("study"):
        background = macidr_background(~expression.columns.isin(own.index))
        (block,) = open_dataset(expression[own.index]).chunks()[0].blocks()
        method = Macidr("human", background)
        for _ in range(20):
            kept = block.narrow(rng.permutation(block.panel.genes)[: int(0.7 * len(expression))])
            right += list(
                np.array(Macidr.categories["macidr_state"])[method.score(kept)["macidr_state"]] == own["state"]
            )
    print(f"macIDR with 30% of its genes missing: {np.mean(right):.3f}")
    assert np.mean(right) >= 0.85
