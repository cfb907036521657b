import numpy as np
import pandas as pd
import pytest

import macstate
from macstate.expression.methods.macspectrum import ORIGINAL_AXIS, indices


@pytest.fixture
def original(data):
    return data / "macspectrum/noncommercial"


def test_the_kernel_matches_the_authors(original):
    counts = pd.read_csv(original / "simulated_counts.csv.gz", index_col=0)
    vectors = pd.concat(
        [pd.read_csv(original / f"{name}_reference.csv", index_col=0) for name in ("amdsg", "psg")], axis=1
    )
    found = indices(
        counts.to_numpy(float).T,
        counts.mean(axis=1).to_numpy(),
        vectors.loc[counts.index, ["m0", "m1", "m2"]].to_numpy(),
        ORIGINAL_AXIS,
    )
    np.testing.assert_allclose(
        np.transpose(found), pd.read_csv(original / "oracle_simulated.csv", index_col=0), atol=1e-10
    )


def test_the_original_reference_gives_the_authors_numbers_through_profile(original):
    human = pd.read_csv(original / "oracle_human.csv").query("case == 'linear'")
    for path, expected in (
        (original / "simulated_counts.csv.gz", pd.read_csv(original / "oracle_simulated.csv")),
        (original.parent / "example_log2cpm.csv", human),
    ):
        scores = macstate.profile(path, methods="macspectrum", macspectrum_reference=original).scores
        # A few of the reference's Ensembl ids are retired, and no longer name a gene.
        np.testing.assert_allclose(scores[["mpi", "amdi"]], expected[["MPI", "AMDI"]], atol=0.02)


def test_regions_follow_the_signs_and_library_size_changes_nothing(counts):
    scores = macstate.profile(counts).scores
    assert scores.loc["LPS_IFNg_1", "mpi"] > 0 > scores.loc["IL4_1", "mpi"]
    names = {
        (True, True): "M1-like",
        (False, True): "M2-like",
        (True, False): "transitional M1-like",
        (False, False): "pre-activation",
    }
    assert scores["macspectrum_region"].tolist() == [
        names[signs] for signs in zip(scores["mpi"] > 0, scores["amdi"] > 0, strict=True)
    ]
    np.testing.assert_allclose(macstate.profile(counts * np.arange(1, 9)).scores["mpi"], scores["mpi"], atol=1e-3)
