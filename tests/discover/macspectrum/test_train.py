import numpy as np
import pandas as pd
import pytest
from build_signatures import open_reference
from planted import planted_cells
from scipy import stats

import macstate
from macstate import InputError, simulate
from macstate.core.modelfile import ModelFile
from macstate.discover.macspectrum.recipe import M0, M1, Moments, select_genes
from macstate.expression import source
from macstate.resources import RESOURCES

STATES = ["M0", "LPS_IFNg", "IL4"] * 2


def train(data, **options):
    return macstate.train(data, label="state", method="macspectrum", **options)


@pytest.fixture(scope="module")
def planted():
    return planted_cells(1500, seed=0)


@pytest.fixture(scope="module")
def trained(planted):
    return train(planted[0])


@pytest.fixture(scope="module")
def bulk():
    counts = simulate.bulk_counts(STATES, "mouse")
    return counts, pd.DataFrame({"state": STATES, "lab": list("aaabbb")}, counts.columns)


def test_planted_genes_are_recovered(planted, trained, show):
    for vector, truth in zip(("m1", "m0"), planted[1:], strict=True):
        found = trained["reference"][vector].dropna().index
        assert found.isin(truth).all()
        assert len(found) > 0.9 * len(truth)
    assert min(trained.headline["auc_mpi"], trained.headline["auc_amdi"]) > 0.99
    assert "Held-out" not in show(trained).inner_text("#checks")


def test_vectors_and_axis_follow_the_paper(planted):
    cells, polarisation, differentiation = planted
    result = train(cells, raw_counts=True, gene_sets={"psg": polarisation, "AMDSG": differentiation})
    counts = cells[:, polarisation].to_df().astype(float)
    means = counts.groupby(cells.obs["state"]).mean()
    vectors = (means - means.mean()).loc[["M1", "M2"]]
    np.testing.assert_allclose(result["reference"].loc[polarisation, ["m1", "m2"]].T, vectors, atol=1e-9)
    centred = (counts - means.mean())[cells.obs["state"] != "M0"]
    r1, r2 = (centred @ own / np.linalg.norm(centred, axis=1) / np.linalg.norm(own) for own in vectors.to_numpy())
    line = stats.linregress(r1, r2)
    assert list(result.headline["axis"].values()) == pytest.approx([-line.slope, -line.intercept, line.rvalue**2])


def moments_of(groups):
    parts = (np.ones_like, np.asarray, np.square, lambda values: values > 1)
    return Moments(*(np.array([[part(own).sum(axis=0) for own in groups]], float) for part in parts))


def test_the_test_is_welch_s():
    groups = [np.random.default_rng(size).gamma(size / 10, size=(size, 5)) for size in (20, 25, 40)]
    expected = stats.ttest_ind(groups[M1], groups[M0], equal_var=False).pvalue
    np.testing.assert_allclose(moments_of(groups).welch(M1, M0), expected)


def test_a_differentiation_gene_moves_one_way_and_is_in_both_lists_or_either():
    means = np.array([[5, 5, 5, 5], [20, 20, 20, 5], [20, 5.1, 1, 5]])
    moments = moments_of(means[:, None] + np.tile([-1.0, 1], 50)[:, None])
    assert [mask.tolist() for mask in select_genes(moments, 0.01, either=False)] == [[0, 1, 1, 0], [1, 0, 0, 0]]
    assert select_genes(moments, 0.01, either=True)[1].tolist() == [1, 1, 0, 0]


def test_order_and_chunks_change_nothing(planted, trained, monkeypatch):
    monkeypatch.setattr(source, "CHUNK_BYTES", 3 << 20)
    again = train(planted[0][::-1].copy())
    pd.testing.assert_frame_equal(again["reference"], trained["reference"])
    assert again.headline["axis"] == pytest.approx(trained.headline["axis"])


def test_profile_gives_the_training_s_scores(planted, trained):
    scores = macstate.profile(planted[0], model=trained.model).scores.dropna(subset="mpi")
    assert len(scores) > 1400
    np.testing.assert_allclose(scores[["mpi", "amdi"]], trained["scores"].loc[scores.index, ["mpi", "amdi"]], atol=1)


@pytest.mark.parametrize("species", ["mouse", "human"])
def test_a_bulk_reference_works_on_the_next_study(bulk, species):
    model = train(bulk[0], samples=bulk[1], study="lab").model
    logs = np.log2(1 + simulate.bulk_counts(STATES, species, seed=5) / 20)
    result = macstate.profile(logs, model=model, methods="macspectrum", explore=True)
    assert set(result.scores["mpi"].nlargest(2).index) == {"LPS_IFNg_1", "LPS_IFNg_2"}
    assert any("trained on mouse" in check.message for check in result.checks) == (species == "human")


def test_the_shipped_reference_is_what_this_code_builds(data):
    built, shipped = open_reference(), ModelFile.load(RESOURCES / "signatures/macspectrum_open.npz")
    assert built.settings["genes"] == shipped.settings["genes"]
    assert built.settings["axis"] == pytest.approx(shipped.settings["axis"], abs=1e-5)
    np.testing.assert_allclose(built.arrays["reference"], shipped.arrays["reference"], atol=0.01)


def test_single_samples_and_incomplete_studies_are_pointed_out(bulk, show):
    result = train(bulk[0], samples=bulk[1].iloc[:5], study="lab")
    assert "lack M0, M1 or M2: 'b'" in repr(result)
    assert "One sample is all there is of 'M0', 'M1', 'M2'" in repr(result)
    assert result.headline["auc_mpi"] is None
    assert "built with it" in show(result).inner_text("#section-1")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"study": "state"}, "labels cannot be told from the studies"),
        ({"control": "none"}, "--control, called 'none'"),
        ({"m1": "IL4"}, "different labels"),
        ({"subset": "state=M0,IL4"}, "has the label 'LPS_IFNg'"),
        ({"gene_sets": {"PSG": ["Ccl5"], "AMDSG": ["Lyz2"]}}, "1 polarisation and 1 differentiation genes"),
        ({"gene_sets": {"up": ["Ccl5"]}}, "no gene set called 'PSG'"),
        ({"repeats": 5}, "belongs to --method macidr"),
    ],
)
def test_bad_input_is_named(bulk, options, cause):
    with pytest.raises(InputError, match=cause):
        train(bulk[0], samples=bulk[1], **options)


def test_cells_that_cannot_give_genes_are_refused(planted):
    with pytest.raises(InputError, match="needs 20 in each group, and M0 has 10"):
        train(planted[0][:30].copy())
    shuffled = planted[0][:300].copy()
    shuffled.obs["state"] = np.sort(shuffled.obs["state"])
    with pytest.raises(InputError, match="Too few genes differ"):
        train(shuffled)
