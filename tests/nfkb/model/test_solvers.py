import os
import threading
from itertools import product

import nfkb_fits as paper
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from macstate import nfkb
from macstate.nfkb.model import accurate, cache, lanes, stimulus
from macstate.nfkb.model.fast import FastSolver
from macstate.nfkb.model.network import load
from macstate.nfkb.model.parameters import Space, ranges

SPACE = Space(ranges(paper.PARAMETERS, load().constants))


@pytest.fixture(scope="module")
def solver():
    return FastSolver(load().constants, stimulus.parse("Pam3CSK").events, SPACE.constants)


def error(found, true):
    return (np.abs(found - true).max(axis=-1) / true.max(axis=-1)).max()


def test_the_table_has_the_published_network(data):
    network, theirs = load(), pd.read_csv(data / "nfkb/model/reactions.csv", index_col="id")
    assert (len(network.species), len(network.reactions)) == (48, 95)
    assert [network.constants[step.k] for step in network.reactions] == pytest.approx(theirs["k"].tolist(), rel=1e-6)
    acting = network.part(network.constants, ["Pam3CSK"])
    assert [step.number for step in acting.reactions] == theirs.index[theirs["pam3csk_path"] == 1].tolist()


def test_the_parameters_have_the_published_bounds(data):
    theirs = pd.read_csv(data / "nfkb/model/fit_parameters.csv")
    ours = [
        (own.baseline, own.lower, own.upper, own.log_base) for own in ranges(list(theirs["name"]), load().constants)
    ]
    np.testing.assert_allclose(ours, theirs[["baseline", "lower", "upper", "penalty_log_base"]], rtol=1e-12)


def test_rest_is_the_oracle_s(data):
    true = pd.read_csv(data / "nfkb/oracle/resting_states.csv", index_col="case").loc["LPS_baseline"]
    np.testing.assert_allclose(accurate.rest(load()), true[list(load().species)], rtol=1e-6, atol=1e-14)


@pytest.mark.parametrize("case", [0, 1, 2, 3, 4, 5, 22, 24, 28])
def test_the_accurate_solver_is_within_a_millionth_of_the_oracle(data, case):
    cases, true = paper.oracle()
    own = cases.iloc[case]
    result = nfkb.simulate(own["ligand"], set=own[paper.PARAMETERS].to_dict())
    assert error(result["traces"].filter(like="t=").to_numpy(), true.to_numpy()[case]) < 1e-6


def test_the_fast_solver_follows_the_oracle_and_converges_at_third_order(data, solver):
    cases, true = paper.oracle()
    own = (cases["ligand"] == "Pam3CSK").to_numpy()
    values = cases.loc[own, paper.PARAMETERS].to_numpy()[:, SPACE.owners]
    usual, fine = (error(solver(values, step)[:, 0], true.to_numpy()[own]) for step in (0.5, 0.125))
    assert usual < 5e-3
    assert fine < usual / 30


def test_the_fast_solver_holds_at_every_corner_of_the_box(solver):
    values = SPACE.values(np.array(list(product(*zip(SPACE.lower, SPACE.upper, strict=True)))))[:, SPACE.owners]
    assert error(solver(values), solver(values, 1 / 16)) < 5e-3


def test_rest_is_found_all_over_the_box_even_where_it_is_unstable(solver):
    circling = [0.05, 0.57, 0.8, 0.74, 0.96, 0.23, 0.62]
    shares = np.vstack([circling, np.random.default_rng(0).random((4000, 7))])
    values = SPACE.values(SPACE.lower + shares * (SPACE.upper - SPACE.lower))
    quick = solver(values[:, SPACE.owners])[:, 0]
    assert np.isfinite(quick).all()
    exact = nfkb.simulate(set=dict(zip(SPACE.names, values[0], strict=True)))["traces"].filter(like="t=").to_numpy()
    assert quick[0, 0] == pytest.approx(exact[0, 0], rel=1e-7)
    assert error(quick[:1], exact) < 5e-3


def test_a_simulation_does_not_depend_on_its_neighbours(solver):
    values = SPACE.values(np.random.default_rng(0).normal(0, 0.3, (70, 7)))[:, SPACE.owners]
    together = solver(values)
    np.testing.assert_array_equal(solver(values[::-1])[::-1], together)
    np.testing.assert_array_equal(solver(values[41:42]), together[41:42])


def test_the_solvers_agree_on_every_species_with_pulses_of_every_ligand():
    ligand = "TNF=10ng@3.3-17.2+TNF=1ng@100-130+LPS@60+CpG+polyIC+Pam3CSK@200.01"
    exact, quick = (
        nfkb.simulate(ligand, species="all", solver=name)["species"][list(load().species[1:])].to_numpy().T
        for name in ("accurate", "fast")
    )
    assert error(quick, exact) < 1e-3


@pytest.mark.parametrize("changed", ["ikba_delay=0,delay8=0", "ikba_delay=0.4,k7=3x", "delay8=700"])
def test_the_solvers_agree_on_delays_shorter_than_a_step_or_longer_than_the_run(changed):
    exact, quick = (
        nfkb.simulate(set=changed, minutes=90, solver=name)["traces"].filter(like="t=").to_numpy()
        for name in ("accurate", "fast")
    )
    assert error(quick, exact) < 1e-3


@given(st.floats(1e-30, 1e4), st.floats(0.1, 4))
def test_power(base, exponent):
    assert lanes.power(base, exponent) == pytest.approx(base**exponent, rel=2e-8, abs=0)


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "user_cache_path", lambda *_, **__: tmp_path / "cache")
    cache._folder.cache_clear()
    yield tmp_path / "cache"
    cache._folder.cache_clear()


def test_the_cache_is_private_and_its_source_is_written_once(home, caplog):
    source, found = f"answer = {str(home)!r}\n", []
    threads = [threading.Thread(target=lambda: found.append(cache.compiled_module(source).answer)) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == [str(home)] * 4
    assert caplog.text.count("Compiling the model") == 1
    assert (home / "kernels").stat().st_mode & 0o777 == (0o700 if os.name == "posix" else 0o777)


def test_a_damaged_source_in_the_cache_is_replaced(home):
    source = f"answer = {str(home)!r}\n"
    module = cache.compiled_module(source)
    del cache.sys.modules[module.__name__]
    (home / "kernels" / f"{module.__name__}.py").write_text("answer = ")
    assert cache.compiled_module(source).answer == str(home)


def test_a_cache_that_cannot_be_made_is_no_obstacle(home):
    home.write_text("a file where the folder should be")
    assert cache.compiled_module(f"answer = {str(home)!r}\n").answer == str(home)
