"""Training the state model: the user's own states and baseline, added to a model that exists."""

import os
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from macstate._version import __version__
from macstate.core.errors import InputError, listing
from macstate.core.modelfile import ModelFile
from macstate.core.result import Report, Result, Section
from macstate.discover.judging import Judgement, judge
from macstate.discover.labelled import Labelled
from macstate.discover.learn_state import LEAST_MARKERS, is_own, learn, only_states, summarise
from macstate.expression.methods.state import State
from macstate.expression.runner import Run
from macstate.expression.signatures import marker_table
from macstate.expression.state.calls import NO_CALLS, UNCERTAIN
from macstate.expression.state.model import REST, StateModel, from_file, prior, shipped_file, to_file

_RANDOM_FOLDS = 3


def train_state(
    labelled: Labelled, *, control: str, model: str | os.PathLike[str] | ModelFile | None, fresh: bool, seed: int
) -> Result:
    dataset = labelled.dataset
    if fresh and model:
        raise InputError("--fresh starts from the prior, and --model from your model. Give one of them.")
    start_file = (
        ModelFile.load(Path(model)) if isinstance(model, str | os.PathLike) else model or shipped_file(dataset.species)
    )
    start = State.checked(prior(dataset.species) if fresh else from_file(start_file), dataset).model
    labelled = _in_state_names(labelled, control, start)
    _refuse_labels(labelled, start, fresh)
    names, trained = labelled.rows["label"].unique(), _learn(start, fresh, labelled)
    if faint := [name for name in names if name not in trained.labels]:
        raise InputError(
            f"Under {LEAST_MARKERS} genes change twofold against the controls in {listing(faint)}, too few for a "
            "state. Check the labels, or leave those samples out with --subset."
        )
    judged = judge(labelled, partial(_predict, start, fresh, labelled), _RANDOM_FOLDS, seed)

    added = [state for state in trained.states if state not in start.states]
    provenance = labelled.provenance("train") | {"started_from": "the prior" if fresh else start_file.provenance}
    markers = marker_table(trained)
    return labelled.result(
        partial(_report, judged),
        [*labelled.seen_once(), *judged.checks()],
        {"method": "state", "resembles": trained.resembles, "model": provenance},
        command="train",
        answer=f"Trained on {labelled.describe()}; new states: {_described(trained, added)}. {judged.sentence}",
        tables=judged.tables | {"markers": markers[markers.index.isin(names)]},
        headline=judged.headline,
        model=to_file(trained, provenance),
    )


def _learn(start: StateModel, fresh: bool, labelled: Labelled) -> StateModel:
    """A new state takes the place of a shipped one that it resembles, or the two would share its calls out."""
    # A fresh model's first baseline is the lab's own; otherwise the lab's is added beside the others.
    origin = start.origins[0] if fresh else f"own {sum(name.startswith('own') for name in start.origins) + 1}"
    labels = labelled.rows.set_axis(np.flatnonzero(labelled.used)).reindex(range(len(labelled.used)))
    labels = labels.rename(columns={"label": "state"}).assign(origin=origin, weight=1.0)
    model = learn(start, summarise(labelled.dataset, labels))
    replaced = {known for state, known in model.resembles.items() if state not in start.states}
    others = [state for state in model.states if state not in replaced or is_own(model, state)]
    return only_states(model, {*labelled.rows["label"], *(() if fresh else others)})


def _predict(start: StateModel, fresh: bool, labelled: Labelled, held_out: np.ndarray) -> np.ndarray:
    model = _learn(start, fresh, labelled.only(~held_out))
    if not model.states:
        return np.full(held_out.sum(), UNCERTAIN)
    state = State(model)
    run = Run(int(held_out.sum()), state).stream(labelled.dataset.chunks(labelled.spread(held_out)))
    return np.array(state.names)[run.state_columns["state"]]


def _in_state_names(labelled: Labelled, control: str, start: StateModel) -> Labelled:
    known = {_plain(name): name for name in start.labels}
    states = {label: known.get(_plain(label), label) for label in labelled.rows["label"].unique()}
    if control != REST:
        states[labelled.level(control)] = REST
    return replace(labelled, rows=labelled.rows.assign(label=labelled.rows["label"].map(states).astype(object)))


def _plain(name: str) -> str:
    """The same for LPS_IFNg and "LPS + IFN-γ". A sign at the end stays, as in "LPS+ IFNg-"."""
    name = re.sub("β|beta", "b", re.sub("γ|gamma", "g", name.casefold()))
    return re.sub(r"(?<=\w)[-+_/& ]+(?=\w)", "", name)


def _refuse_labels(labelled: Labelled, start: StateModel, fresh: bool) -> None:
    rows, names = labelled.rows, labelled.rows["label"].unique()
    if reserved := sorted(set(names) & set(NO_CALLS)):
        raise InputError(f"{listing(reserved)} cannot be a state. Leave those samples' labels blank.")
    if fresh and set(names) == {REST}:
        raise InputError("A fresh model needs at least one stimulated state.")
    labelled.refuse_unteachable(least_states=1)
    controlled = set(rows.loc[rows["study"].isin(rows.loc[rows["label"] == REST, "study"]), "label"])
    if lone := [name for name in names if name not in start.labels and name not in controlled]:
        raise InputError(
            "A new state is learned against resting samples of the same study, and there are none for "
            f"{listing(lone)}. Label them {REST}, or name their label with --control."
        )


def _described(model: StateModel, states: list[str]) -> str:
    def relation(known: str) -> str:
        return f" ({'a form of' if known in model.states else 'in the place of'} {known})"

    described = (name + (relation(model.resembles[name]) if name in model.resembles else "") for name in states)
    return ", ".join(described) or "none"


def _report(judged: Judgement, result: Result) -> Report:
    markers = Section(
        "Markers",
        "The strongest markers of each state in your labels. All are in markers.csv.",
        [result["markers"].groupby(level=0, sort=False).head(8)],
    )
    return Report(
        "Your own state model",
        [judged.section(), markers],
        f"A macstate {__version__} state model was updated with {len(result['calls']):,} labelled samples, pooled by "
        f"study and state. Uncertain calls counted as wrong. {result.answer}",
        [],
    )
