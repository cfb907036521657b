"""`train`: a lab's labelled samples in, its own model out, with an honest estimate of its accuracy."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from macstate._version import __version__
from macstate.core.design import Conditions, Design, Sheet
from macstate.core.errors import InputError, choose, listing
from macstate.core.modelfile import ModelFile
from macstate.core.result import Check, Report, Result, Section
from macstate.discover.learn_state import learn, only_states, summarise
from macstate.expression.dataset import open_dataset
from macstate.expression.methods.state import State
from macstate.expression.runner import Run
from macstate.expression.signatures import marker_table
from macstate.expression.state.calls import NO_CALLS, UNCERTAIN
from macstate.expression.state.model import REST, StateModel, from_file, prior, shipped_file, to_file
from macstate.report import figures
from macstate.report.page import render
from macstate.stats.validation import cross_predict, macro_f1, permutation_null, stratified_folds

LEAST_SAMPLES = 2
MOST_STATES = 30
_RANDOM_FOLDS = 3


def train(
    data: Any,
    *,
    label: str,
    samples: Sheet | None = None,
    study: str | None = None,
    control: str = REST,
    method: str = "state",
    model: str | os.PathLike[str] | ModelFile | None = None,
    fresh: bool = False,
    subset: Conditions | None = None,
    **reading: Any,
) -> Result:
    """Add your own states and your own baseline to the state model.

    Parameters
    ----------
    data, samples, subset
        As for `profile`, and so are `species`, `scale`, `layer`, `assay` and `platform`.
    label
        The column of states. A shipped state's name updates that state, another name adds one, and a blank
        leaves the sample out.
    study
        The column of studies or experiments, which are held out one at a time to measure accuracy.
    control
        The label of resting samples. It becomes M0.
    model, fresh
        Start from this model instead of the shipped one, or from the prior alone with only your states.

    Returns
    -------
    `result.model` goes to `profile(model=...)`; `result.write(folder)` saves it as `model`.
    """
    choose(method, ["state"], "training method")
    dataset = open_dataset(data, **reading)
    design = Design.build(dataset.columns(), samples)
    start_file = (
        ModelFile.load(Path(model)) if isinstance(model, str | os.PathLike) else model or shipped_file(dataset.species)
    )
    start = State.checked(from_file(start_file), dataset).model
    labels = _labels(design, label, study, control, start)
    labels.loc[~design.select(subset), "state"] = None
    used = labels["state"].notna().to_numpy()
    known = labels[used]
    checks = [check for part in dataset.parts for check in part.checks()] + design.checks + _check(known, start, label)
    if fresh:
        start = only_states(prior(dataset.species), set(known["state"]))
    # A fresh model's first baseline is the lab's own; otherwise the lab's is added beside the others.
    labels["origin"] = start.origins[0] if fresh else f"own {sum(name.startswith('own') for name in start.origins) + 1}"
    if not start.states and set(known["state"]) == {REST}:
        raise InputError("A fresh model needs at least one stimulated state.")

    def predict(held_out: np.ndarray) -> np.ndarray:
        hidden = np.zeros(len(labels), bool)
        hidden[used] = held_out
        rest = labels.assign(state=labels["state"].mask(hidden))
        trained = learn(start, summarise(dataset, rest))
        if not trained.states:
            return np.full(held_out.sum(), UNCERTAIN)
        state = State(trained)
        return np.array(state.names)[
            Run(int(hidden.sum()), state).stream(dataset.chunks(hidden)).state_columns["state"]
        ]

    trained = learn(start, summarise(dataset, labels))
    truth, states = pd.factorize(known["state"])
    studies = pd.factorize(known["study"])[0]
    calls = known[["study", "state"]].rename(columns={"state": "label"})
    calls["call_random_split"] = cross_predict(stratified_folds(truth, _RANDOM_FOLDS), predict)
    headline: dict[str, Any] = {
        "macro_f1": macro_f1(truth, states.get_indexer(calls["call_random_split"])),
        "macro_f1_grouped": None,
    }
    if grouped := bool(studies.max()):
        calls["call"] = cross_predict(studies, predict)
        headline["macro_f1_grouped"] = macro_f1(truth, states.get_indexer(calls["call"]))
    judged = calls["call" if grouped else "call_random_split"]
    null = permutation_null(truth, states.get_indexer(judged), studies)
    headline |= {
        "accuracy": float((judged == calls["label"]).mean()),
        "macro_f1_null": float(null.mean()),
        "macro_f1_null_95": float(np.quantile(null, 0.95)),
    }

    added = [state for state in trained.states if state not in start.states]
    how = (
        f"With each of {studies.max() + 1} studies left out in turn"
        if grouped
        else "On a random split of this one study, which flatters it"
    )
    answer = (
        f"Trained on {len(known):,} {dataset.species} samples; new states: {', '.join(added) or 'none'}. {how}, "
        f"{headline['accuracy']:.0%} of the calls are right (macro-F1 "
        f"{headline['macro_f1_grouped' if grouped else 'macro_f1']:.2f}, "
        f"and {null.mean():.2f} with shuffled labels)."
    )
    provenance = {
        "built_by": f"macstate {__version__} train",
        "started_from": "the prior" if fresh else start_file.provenance,
        "samples": {str(name): int(count) for name, count in known["state"].value_counts().items()},
        "studies": int(studies.max() + 1),
    }
    confusion = pd.crosstab(calls["label"], judged.rename("call"))
    confusion = confusion.reindex(columns=confusion.index.union(confusion.columns, sort=False), fill_value=0)
    markers = marker_table(trained)
    return Result(
        command="train",
        answer=answer,
        tables={"calls": calls, "confusion": confusion, "markers": markers[markers.index.isin(states)]},
        inputs=[part.source.path for part in dataset.parts],
        decisions={
            "inputs": [part.decisions() for part in dataset.parts],
            "label": label,
            "study": study,
            "model": provenance,
        },
        checks=checks,
        headline=headline,
        model=to_file(trained, provenance),
        page=lambda result: render(result, _report(result, judged, how)),
    )


def _labels(design: Design, label: str, study: str | None, control: str, start: StateModel) -> pd.DataFrame:
    given = design.labels(label)
    spelled = {name.casefold(): name for name in start.labels}
    if control != REST:
        spelled[design.level(label, control).casefold()] = REST
    state = pd.Series(given).map(lambda name: spelled.get(name.casefold(), name), na_action="ignore").astype(object)
    studies = pd.Series(design.labels(study)).astype(object) if study else pd.Series("all", state.index)
    labels = pd.DataFrame({"study": studies, "state": state.where(studies.notna()), "weight": 1.0})
    return labels.set_axis(design.columns.index)


def _check(labels: pd.DataFrame, start: StateModel, column: str) -> list[Check]:
    counts = labels["state"].value_counts()
    if reserved := sorted(set(counts.index) & set(NO_CALLS)):
        raise InputError(f"{listing(reserved)} cannot be a state. Leave those samples' labels blank.")
    if not 0 < len(counts) <= MOST_STATES:
        raise InputError(f"Column {column!r} has {len(counts)} different labels; training takes 1 to {MOST_STATES}.")
    if len(few := counts.index[counts < LEAST_SAMPLES]):
        raise InputError(f"Too few samples: each state needs {LEAST_SAMPLES}, and there is only one of {listing(few)}.")
    controlled = labels[labels["study"].isin(labels.loc[labels["state"] == REST, "study"])]
    if lone := [name for name in counts.index if name not in start.labels and name not in set(controlled["state"])]:
        raise InputError(
            "A new state is learned against resting samples of the same study, and there are none for "
            f"{listing(lone)}. "
            f"Label them {REST}, or name their label with --control."
        )
    once = labels.groupby("state")["study"].nunique().loc[lambda studies: studies == 1].index
    message = (
        f"Seen in one study only: {listing(once)}. What is learned from it cannot be told from that study's quirks, "
        "and a new state among these is always wrong when its study is left out. Add a second study, named by --study."
    )
    return [Check("Studies", "warn", message)] if len(once) else []


def _report(result: Result, judged: pd.Series, how: str) -> Report:
    calls, confusion = result["calls"], result["confusion"]
    by_study = (judged == calls["label"]).groupby(calls["study"]).agg(samples="size", right="sum")
    shares = confusion.div(confusion.sum(axis=1), axis=0)
    return Report(
        "Your own state model",
        [
            Section(
                "Held-out calls",
                f"{how}. Each row is a true label; uncertain counts as wrong.",
                [figures.heatmap("confusion", {"": shares}, "Share", diverging=False), by_study],
            ),
            Section(
                "Markers",
                "The strongest markers of each state in your labels. All are in markers.csv.",
                [result["markers"].groupby(level=0, sort=False).head(8)],
            ),
        ],
        f"A macstate {__version__} state model was updated with {len(calls):,} labelled samples, pooled by study "
        f"and state. {result.answer}",
        [],
    )
