"""`nfkb train`: what the dynamics tell apart, and by which features."""

import os
from typing import Any, Unpack

import pandas as pd

from macstate.core.checkpoints import job_folder
from macstate.core.chunks import Progress
from macstate.core.errors import InputError
from macstate.core.result import Check, Report, Result
from macstate.core.running import command
from macstate.core.workers import Scheduler, started
from macstate.nfkb.learn import elimination, sections, specificity
from macstate.nfkb.learn.calibration import probability_table
from macstate.nfkb.learn.evaluation import GROUPED, RANDOM, Evaluation
from macstate.nfkb.learn.importance import importance_tables
from macstate.nfkb.learn.jobs import Jobs
from macstate.nfkb.learn.labels import FOLDS
from macstate.nfkb.learn.methods import DEFAULT
from macstate.nfkb.learn.networks import MOST_EPOCHS
from macstate.nfkb.learn.specificity import Strata
from macstate.nfkb.learn.study import Study
from macstate.nfkb.traces import Reading, read_traces
from macstate.report.page import render


@command
def train(
    data: Any,
    *,
    label: str,
    replicate: str | None = None,
    within: str | None = None,
    reference: str | None = None,
    method: str = DEFAULT,
    eliminate: bool = False,
    hours: float | None = None,
    ligand: str | None = None,
    epochs: int = MOST_EPOCHS,
    seed: int = 0,
    workers: int | None = None,
    scheduler: Scheduler = None,
    checkpoints: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    **reading: Unpack[Reading],
) -> Result:
    """Learn to tell labelled NF-κB traces apart, and measure how well that works on a new experiment.

    Parameters
    ----------
    data, **reading
        The traces, and how to read them: see `macstate.nfkb.traces.Reading`.
    label
        The column to learn: ligand, state or any other. "source" (host, viral, bacterial) can also be worked out
        from a column named ligand.
    replicate
        The column whose levels are held out whole. By default one named like replicate, experiment or well, or else
        the files.
    within, reference
        Also train inside each level of this column, and compare each with the reference level (M0, or the first).
    method
        "ensemble", our best; or the paper's "xgboost", "lstm", "dense" or "forest". Training the two networks needs
        the `deep` extra, and `epochs` limits it.
    eliminate
        Also find the fewest features that keep most of the accuracy.
    hours
        Use only the start of each trace. By default, as much as the shortest recording has.
    ligand
        What all the cells were given, if no column says so. `predict` then refuses other ligands.
    workers, scheduler, checkpoints, progress
        As for `macstate.profile`.

    Returns
    -------
    `result.headline` has `macro_f1` and `macro_f1_grouped`, and `result.model` is for `predict`. The tables include
    `experiments`, `confusion` and `importance`, and with `within`, `strata` and `divergence`.
    """
    if reference is not None and within is None:
        raise InputError("--reference names a level of --within. Give that column too.")
    traces = read_traces(data, **reading)
    study = Study.of(
        traces, label, within=within, replicate=replicate, hours=hours, method=method, seed=seed, epochs=epochs
    )
    strata = Strata.of(study.labels, reference, seed) if within else None
    parts = len(strata.rows) if strata else 0
    later = parts * 2 * FOLDS + eliminate * max(parts, 1) * elimination.TASKS
    folder = job_folder(checkpoints, "train", *study.identity(), eliminate)

    with started(workers, scheduler) as executor:
        jobs = Jobs(executor, progress, folder, later)
        classifier, judged, shap = study.learn(jobs, ligand, explain=True)
        result = Result(
            command="nfkb train",
            answer=judged.sentence(),
            tables={"calls": _held_out_calls(study, judged), **judged.tables(), **importance_tables(shap)},
            inputs=traces.inputs,
            decisions=study.decisions(),
            checks=[*study.checks(), *judged.checks()],
            headline=judged.headline(),
            model=classifier.to_file(),
            page=lambda result: render(result, _report(result, study)),
        )
        if strata:
            _add_specificity(result, study, strata, jobs)
        if eliminate:
            _add_elimination(result, study, strata, jobs)
    return result


def _held_out_calls(study: Study, judged: Evaluation) -> pd.DataFrame:
    """The probabilities are those of the held-out replicates, where there are any."""
    classes, strictest = study.labels.classes, judged.strictest
    calls = {
        name: pd.Series(pd.Categorical.from_codes(judged.splits[split].calls, classes), judged.splits[split].rows)
        for name, split in (("call", RANDOM), ("call_grouped", GROUPED))
        if split in judged.splits
    }
    table = pd.DataFrame({"class": study.labels.label, **calls})
    return study.cells.spread(table.join(probability_table(strictest.probabilities, classes).set_axis(strictest.rows)))


def _add_specificity(result: Result, study: Study, strata: Strata, jobs: Jobs) -> None:
    judged = dict(zip(strata.rows, jobs.run(*map(study.judging, strata.rows.values())), strict=True))
    shap = dict(zip(strata.rows, jobs.run(*map(study.explaining, strata.rows.values())), strict=True))
    result.tables |= specificity.compare_strata(judged, strata.reference) | specificity.compare_importances(shap)
    result.tables["divergence"] = specificity.divergences(study.cells.library, study.labels, strata, study.seed)
    result.answer += f" {specificity.sentence(result['strata'], strata.reference)}"
    result.decisions["reference"] = strata.reference
    result.headline["strata"] = {name: own.headline() for name, own in judged.items()}
    result.checks += strata.checks
    result.checks += [
        Check(check.name, "warn", f"In {name}: {check.message}")
        for name, own in judged.items()
        for check in own.checks()
        if check.name == "Replicates" and check.status == "warn" and check not in result.checks
    ]


def _add_elimination(result: Result, study: Study, strata: Strata | None, jobs: Jobs) -> None:
    def run(rows: Any) -> pd.DataFrame:
        labels = study.labels.take(rows)
        return elimination.eliminate(study.cells.library.iloc[rows], labels.codes, labels.classes, study.seed, jobs)

    table = specificity.stacked({name: run(rows) for name, rows in strata.rows.items()}) if strata else run(slice(None))
    chosen = list(dict.fromkeys(";".join(table.loc[table["selected"], "features"]).split(";")))
    result.tables["elimination"], result.headline["selected_features"] = table, chosen
    result.answer += f" Elimination kept {len(chosen)} of the features{' across the strata' * bool(strata)}."


def _report(result: Result, study: Study) -> Report:
    traces = sections.mean_curves(study.cells, study.labels.label, "class")
    parts = [*sections.accuracy(result), traces, sections.features(result)]
    parts += sections.specificity(result) if "strata" in result.tables else []
    parts += [sections.elimination(result["elimination"])] if "elimination" in result.tables else []
    return Report("What NF-κB dynamics tell apart", parts, sections.training_methods(result), sections.CITATIONS)
