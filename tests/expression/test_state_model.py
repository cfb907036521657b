import build_state
import numpy as np
import pandas as pd
import pytest
import tune_state
from helpers import state
from state_training import Settings, build
from studies import LABELLED, labels, linear_table

from macstate.discover.learn_state import only_states
from macstate.expression import genes
from macstate.expression.state.model import family, from_file, shipped_file, to_file


@pytest.mark.parametrize("species", genes.SPECIES)
def test_the_shipped_model_is_what_the_training_code_builds(data, species):
    built, shipped = build_state.model_file(species), shipped_file(species)
    assert built.settings == shipped.settings
    for name, array in built.arrays.items():
        np.testing.assert_allclose(array, shipped.arrays[name], atol=1e-3, err_msg=name)


def test_accuracy_on_studies_left_out(data):
    parts = []
    for study in (study for study in LABELLED if not study.cells):
        values = linear_table(study.file)
        for name, known in labels(study.name).loc[values.columns].query("state != 'other'").groupby("study"):
            model = to_file(build(study.species, [name], Settings()), {})
            parts.append(
                known.assign(call=state(values[known.index], model=model, scale="linear")["state"].astype(str))
            )
    calls = pd.concat(parts)
    assert len(calls) == 219
    assert (calls["call"].map(family) == calls["state"].map(family)).mean() >= 0.92
    assert (calls["call"] == calls["state"])[calls["study"] != "gse115354"].mean() >= 0.87
    assert (~calls.loc[calls["state"] == "M0", "call"].isin(["M0", "uncertain"])).mean() <= 0.02


def test_a_response_that_the_model_lacks_does_not_borrow_a_label(counts):
    model = from_file(shipped_file("human"))
    scores = state(counts, model=to_file(only_states(model, set(model.states) - {"IL4"}), {}))
    assert scores.loc["IL4_1", ["state", "flags"]].tolist() == ["uncertain", "unexplained"]
    assert scores.loc["M0_1", ["state", "flags"]].tolist() == ["M0", ""]


def test_a_study_has_no_part_in_its_own_settings(data, monkeypatch):
    seen = []
    monkeypatch.setattr(tune_state, "losses", lambda judge, without: seen.append((judge, without)) or np.zeros(1))
    tune_state.tuned("mouse", without="gse53986")
    assert len(seen) == 29 and all(judge.study != "gse53986" for judge, _ in seen)
    assert {without for judge, without in seen if judge.species == "mouse"} == {"gse53986"}
