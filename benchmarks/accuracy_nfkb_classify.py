"""The accuracy of the NF-κB classifiers. It prints the tables of docs/traces-classify.md.

python benchmarks/accuracy_nfkb_classify.py [METHOD | shifts]...

They take about five minutes of CPU time, four of them for lstm.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

sys.path.insert(0, str(Path(__file__).parents[1] / "tools"))
from build_nfkb import experiments
from studies import DATA

from macstate import nfkb
from macstate.core.running import command
from macstate.nfkb.learn.classifier import SHIPPED_HOURS
from macstate.nfkb.learn.evaluation import GROUPED, RANDOM
from macstate.nfkb.learn.jobs import Jobs
from macstate.nfkb.learn.study import Study
from macstate.nfkb.traces import MICROMOLAR_PER_UNIT, read_traces
from macstate.stats.validation import macro_f1, stratified_folds

BMDM = DATA / "nfkb-features" / "bmdm_five_ligands.csv.gz"
# The draw of the fifth of the cells that was kept out of every choice of descriptors, learners and settings.
SEALED = 12345


def mistimed(x, minutes):
    """Time before the recording mirrors its first frames, which precede the response. Training fills it otherwise."""
    frames = np.arange(98) - minutes / 5
    frames = np.where(frames < 0, 1 - np.abs(frames % 2 - 1), frames)
    return np.array([np.interp(frames, range(98), own) for own in x])


SHIFTS = {
    "as recorded": lambda x: x,
    "gain × 1.25": lambda x: 1.25 * x,
    "gain × 0.8": lambda x: 0.8 * x,
    "gain × 1.5": lambda x: 1.5 * x,
    "gain × 2": lambda x: 2 * x,
    "gain × 0.5": lambda x: x / 2,
    "a frame every 10 min": lambda x: np.array([np.interp(range(98), range(0, 98, 2), own[::2]) for own in x]),
    "smoothed": lambda x: gaussian_filter1d(x, 1),
    **{f"stimulus at {minutes:+g} min": partial(mistimed, minutes=minutes) for minutes in (2.5, 5, 10, 15, -5, -10)},
}
CLOCKS = ["as recorded", *(f"stimulus at {minutes:+g} min" for minutes in (5, 10, -5, -10))]
WELL = 50


def complete_states():
    files, sheet = experiments()
    traces = read_traces(files, samples=sheet)
    return traces.take(np.isfinite(traces.x).all(axis=1))


@command
def judged(traces, label, method, replicate):
    study = Study.of(traces, label, method=method, replicate=replicate)
    return Jobs().run(study.judging())[0]


def method_row(method):
    states = judged(complete_states(), "state", method, "replicate")
    ligands = judged(read_traces(BMDM, gain=1 / MICROMOLAR_PER_UNIT), "ligand", method, "fold")
    scores = [own.splits[split].scores() for own in (states, ligands) for split in (RANDOM, GROUPED)]
    cells = [f"{own['macro_f1_balanced']:.3f} ({own['macro_f1']:.3f})" for own in scores]
    print(f"| `{method}` | {' | '.join(cells)} | {states.experiments['right'].sum()} of 12 |", flush=True)
    return states, ligands


def default_details(states, ligands):
    for name, own, kinds in (
        ("States", states, 2 * states.labels.codes + states.labels.replicate.codes),
        ("Ligands", ligands, ligands.labels.codes),
    ):
        sealed, held = stratified_folds(kinds, 5, SEALED) == 0, own.splits.items()
        scores = {split: macro_f1(it.truth[sealed], it.calls[sealed], balanced=True) for split, it in held}
        print(f"{name}, the sealed fifth alone: " + ", ".join(f"{split} {f1:.3f}" for split, f1 in scores.items()))
    print(states.classes().pivot(index="split", columns="class", values="f1").round(2))
    held = states.splits[GROUPED]
    sure = held.probabilities.max(axis=1)
    bins = pd.DataFrame({"stated": sure, "right": held.calls == held.truth}).groupby(np.digitize(sure, [0.4, 0.6, 0.8]))
    print(bins.mean().assign(cells=bins.size()).round(2))


def shifts(hours):
    """Each replicate, altered as another laboratory's might be, called by a model of the other: whole, and dealt into
    wells. The shorter models are tried on the clock alone."""
    traces, found = complete_states(), []
    for replicate in "12":
        own = np.asarray(traces.design().labels("replicate") == replicate)
        model, new = nfkb.map(traces.take(~own), label="state", hours=hours).model, traces.take(own)
        states = pd.Series(new.columns["state"].to_numpy()).sample(frac=1, random_state=0)
        wells = states.groupby(states).cumcount() // WELL
        wells = wells[wells.groupby([states, wells]).transform("size") == WELL]
        for name in SHIFTS if hours == max(SHIPPED_HOURS) else CLOCKS:
            cells = pd.DataFrame(SHIFTS[name](new.x)).add_prefix("x").assign(state=states)
            for unit, table in (("whole", cells), ("wells", cells.loc[wells.index].assign(well=wells))):
                for experiment, call in nfkb.predict(table, model=model)["experiments"]["call"].items():
                    right = call == experiment.split(",")[0]
                    found.append((name, unit, "no call" if call == "uncertain" else "right" if right else "wrong"))
    found = pd.DataFrame(found, columns=[f"held out, {hours} h", "unit", "call"])
    print(found.value_counts(sort=False).unstack(["unit", "call"], fill_value=0).sort_index(axis=1).to_string())


def other_study():
    options = {"gain": 1 / MICROMOLAR_PER_UNIT}
    print(nfkb.predict(BMDM, subset="ligand=Pam3CSK", group="dose", **options)["experiments"][["call", "best"]])
    axis = nfkb.map(BMDM, label="ligand", **options).headline
    print("Threat axis:", round(axis["threat_accuracy"], 2), pd.Series(axis["threat_weights"]).round(2).to_dict())


if __name__ == "__main__":
    print("| method | states, cells | states, replicates | ligands, cells | ligands, doses | experiments named |")
    print("|---|---|---|---|---|---|")
    for part in sys.argv[1:] or ["xgboost", "forest", "dense", "lstm", "ensemble", "shifts"]:
        if part == "shifts":
            for hours in SHIPPED_HOURS:
                shifts(hours)
            other_study()
        elif (results := method_row(part)) and part == "ensemble":
            default_details(*results)
