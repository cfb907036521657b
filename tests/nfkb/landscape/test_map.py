import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from planted_responses import experiments
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from macstate import InputError, nfkb
from macstate.nfkb.landscape import layout, threat


@pytest.fixture(scope="module")
def built():
    return nfkb.map(experiments(20), label="ligand", space="features")


def test_planted_classes_have_their_own_neighbourhoods(built, show):
    shares = built["composition"].query("neighbours == 'other replicates'").filter(like="near_").to_numpy()
    assert shares.diagonal().min() > 0.7 and np.allclose(shares.sum(axis=1), 1)
    assert built["threat"]["ligand"].iloc[-1] == "TNF" and built.headline["threat_accuracy"] > 0.9
    show(built)


def test_functional_components_are_those_of_the_centred_curves(built):
    theirs = PCA(10, svd_solver="full").fit(x := experiments(20).iloc[:, :98].to_numpy())
    np.testing.assert_allclose(built["cells"].filter(like="fpc_").abs(), np.abs(theirs.transform(x)), atol=1e-3)
    np.testing.assert_allclose(built.headline["variance_shares"], theirs.explained_variance_ratio_, rtol=1e-4)


def test_new_cells_land_among_their_own_kind_and_old_ones_where_they_were(built, tmp_path, show):
    built.write(tmp_path / "built", report=False)
    placed = nfkb.map(experiments(15, 1, seed=1), model=tmp_path / "built")
    assert placed["experiments"]["call"].tolist() == placed["experiments"].index.tolist()
    assert placed["composition"].to_numpy().diagonal().min() > 0.7
    columns = ["map_1", "map_2", "fpc_1", "threat"]
    again = nfkb.map(experiments(20), model=built.model)["cells"]
    np.testing.assert_allclose(again[columns], built["cells"][columns], atol=1e-5)
    show(placed)


# Compiling UMAP takes far longer than running a few cells without. Our own kernels must stay compiled.
UNCOMPILED_UMAP = """
from unittest.mock import patch
from macstate.cli import main
from macstate.nfkb.landscape import layout
uncompiled = patch("numba.core.config.DISABLE_JIT", True)
uncompiled(__import__)("umap")
layout.umap_layout = uncompiled(layout.umap_layout)
main()
"""


def test_umap_keeps_the_classes_apart_and_new_cells_join_their_own(tmp_path):
    ligands = ("TNF", "poly(I:C)")
    experiments(30, 1, ligands=ligands).to_csv(tmp_path / "cells.csv", index=False)
    options = ["nfkb", "map", "cells.csv", "--label=ligand", "--umap", "-o", "built"]
    subprocess.run([sys.executable, "-c", UNCOMPILED_UMAP, *options], cwd=tmp_path, check=True)
    old, plane = pd.read_csv(tmp_path / "built/cells.csv"), ["map_1", "map_2"]
    new = nfkb.map(experiments(10, 1, ligands=ligands, seed=1), model=tmp_path / "built")["cells"]
    assert not np.allclose(old[plane], old[["fpc_1", "fpc_2"]], atol=0.1)
    centres = old.groupby("ligand", observed=True)[plane].mean()
    for cells in (old, new):
        assert (centres.index[cdist(cells[plane], centres).argmin(axis=1)] == cells["ligand"]).all()


def test_cells_are_placed_on_the_shipped_umap(data):
    placed = nfkb.map(data / "nfkb/pam3csk/IL10_rep2.csv.gz", ligand="Pam3CSK")
    assert placed["composition"].iloc[0].idxmax() == "near_IL10"
    assert placed["cells"][["map_1", "map_2", "p_IL10"]].notna().all(axis=None)


def test_the_threat_axis_is_the_linear_discriminant_of_balanced_classes():
    rng, side = np.random.default_rng(0), np.arange(200) < 150
    values = rng.normal(size=(200, 6)) @ rng.normal(size=(6, 6)) * (1 + side[:, None]) + side[:, None]
    copied = np.r_[:200, 150:200, 150:200]
    theirs = LinearDiscriminantAnalysis().fit(values[copied], side[copied]).decision_function(values)
    ratio = threat.project(threat.discriminant(values, side), values) / theirs
    assert ratio.min() > 0 and np.ptp(ratio) < 1e-3 * ratio.mean()


def test_only_microbial_ligands_stand_against_tnf():
    ligands = pd.Categorical(np.repeat(["TNF 10 ng/mL", "IL-1β", "LPS"], 40))
    values = np.random.default_rng(0).normal(size=(120, 6)) + 3 * (ligands == "LPS")[:, None]
    assert threat.threat_axis(values, ligands, pd.Categorical([1, 2] * 60), 0).accuracy > 0.95


@pytest.mark.parametrize("options", [{"label": "state"}, {"label": "ligand", "within": "state"}])
def test_ligands_converge_in_the_state_where_that_was_planted(options):
    cells = experiments(30, states={"M0": 1, "IL4": 0}, ligands=("TNF", "LPS"))
    result = nfkb.map(cells, hours=4, **options)
    separation = result["convergence"].set_index("within")["separation"]
    assert separation["IL4"] == pytest.approx(1, abs=0.05) and separation["M0"] > 1.5
    assert result["threat"].iloc[-1][["ligand", "within"]].tolist() == ["TNF", "M0"]


def test_small_classes_can_still_have_pure_neighbourhoods():
    assert (
        nfkb.map(experiments(6, ligands=("TNF", "poly(I:C)")), label="ligand", hours=2).headline["own_neighbours"] > 0.9
    )


def test_a_large_class_gets_no_more_reference_cells_than_a_small_one():
    labels = np.repeat([0, 1], [500, 20])
    assert pd.Series(labels[layout.equal_sample(labels, 0)]).value_counts().tolist() == [20, 20]


@pytest.mark.parametrize(
    "options, message",
    [
        ({}, "name their classes with --label"),
        ({"ligand": "LPS", "subset": "ligand=LPS"}, "only responses to Pam3CSK"),
        ({"umap": True}, "--umap builds a landscape"),
        ({"label": "ligand", "model": "model"}, "--model is for placing"),
        ({"label": "ligand", "space": "tsne"}, "no space 'tsne'"),
    ],
)
def test_options_that_do_not_go_together_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        nfkb.map(experiments(), **options)
