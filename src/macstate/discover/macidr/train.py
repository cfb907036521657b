"""From labelled samples to a macIDR model, its tables and its held-out accuracy."""

import os
from functools import partial

import numpy as np
import pandas as pd

from macstate.core.checkpoints import job_folder
from macstate.core.chunks import Progress
from macstate.core.errors import InputError
from macstate.core.modelfile import ModelFile
from macstate.core.result import Check, Result
from macstate.core.workers import Scheduler, started
from macstate.discover.judging import judge
from macstate.discover.labelled import Labelled
from macstate.discover.macidr.elastic_net import PENALTIES, Path
from macstate.discover.macidr.newton import MOST_TERMS
from macstate.discover.macidr.repeats import Problem, cross_validate, draw_folds, median_rule, nested_calls
from macstate.discover.macidr.report import report
from macstate.discover.macidr.samples import candidate_levels, check_labels, within_limits
from macstate.expression import genes
from macstate.expression.methods import macidr
from macstate.expression.methods.macidr import Background

MOST_REPEATS = 2000
_JUDGING_FOLDS = 5
_LONG_RUN = 1000  # In fits: a shorter run is not worth resuming.
_FINAL_TOLERANCE = 1e-6
_STAND_INS, _MOST_STAND_INS = 10, 800


def train_macidr(
    labelled: Labelled,
    *,
    repeats: int,
    folds: int,
    alpha: float,
    as_published: bool,
    seed: int,
    workers: int | None,
    scheduler: Scheduler,
    checkpoints: str | os.PathLike[str] | None,
    progress: Progress | None,
) -> Result:
    if not (1 <= repeats <= MOST_REPEATS and folds >= 2 and 0 < alpha <= 1):
        raise InputError(f"--repeats takes 1 to {MOST_REPEATS:,}, --folds 2 or more, and --alpha above 0 and up to 1.")
    checks = check_labels(labelled)
    labelled, drawn = within_limits(labelled, seed)
    labelled, table, emptied = candidate_levels(labelled, as_published)
    (labels, states), studies = pd.factorize(labelled.rows["label"]), labelled.studies
    problem = Problem(np.ascontiguousarray(table), labels, len(states), alpha)

    splits, penalties = draw_folds(labels, studies, folds, repeats, seed), problem.penalties()
    path = problem.fit(penalties, tolerance=_FINAL_TOLERANCE)
    resumable = checkpoints if len(splits) * folds >= _LONG_RUN else None
    job = job_folder(resumable, problem.values, labels, alpha, np.array(splits))
    with started(workers, scheduler) as executor:
        deviance, error = cross_validate(
            problem, penalties[: len(path.intercepts)], splits, executor=executor, progress=progress, checkpoints=job
        )
    model = _median_model(path, deviance.argmin(axis=1), table.index, states)
    calls = partial(nested_calls, problem, studies, seed)
    judged = judge(labelled, lambda held_out: states.to_numpy()[calls(held_out)], _JUDGING_FOLDS, seed)

    curve = _curve(penalties, path, deviance, error)
    options = {"alpha": alpha, "folds": len(np.unique(splits[0])), "repeats": len(splits), "as_published": as_published}
    provenance = labelled.provenance("train --method macidr") | options | {"seed": seed}
    return labelled.result(
        partial(report, judged),
        [*drawn, *emptied, *checks, *_check_path(curve), *judged.checks()],
        {"method": "macidr", "candidate_genes": len(table), "model": provenance},
        command="train",
        answer=f"Trained a macIDR model on {labelled.describe()}{', drawn at random' * bool(drawn)}: {len(states)} "
        f"states from {len(model) - 1} of {len(table):,} genes. {judged.sentence}",
        tables={"coefficients": _terms(model), **judged.tables, "path": curve},
        headline=judged.headline | {"genes": len(model) - 1},
        model=_model_file(labelled.dataset.species, model, table, as_published, provenance),
    )


def _median_model(path: Path, chosen: np.ndarray, symbols: pd.Index, states: pd.Index) -> pd.DataFrame:
    """Laid out as the published table: genes x states, under a row of intercepts."""
    coefficients = median_rule(path.coefficients[chosen])
    if not (used := coefficients.any(axis=1)).any():
        raise InputError(
            "No gene predicts the labels of held-out samples better than the labels' frequencies do, so there is no "
            "model. Check the labels, and whether the states differ in the same way in each study."
        )
    rows = [np.median(path.intercepts[chosen], axis=0), *coefficients[used]]
    return pd.DataFrame(rows, [macidr.INTERCEPT, *symbols[path.genes[used]]], states)


def _model_file(
    species: str, model: pd.DataFrame, table: pd.DataFrame, as_published: bool, provenance: dict
) -> ModelFile:
    """Beside its predictors the model keeps the genes that follow them best, to stand in for any that go missing."""
    values = table.to_numpy() - table.to_numpy().mean(axis=1, keepdims=True)
    values /= np.linalg.norm(values, axis=1, keepdims=True)
    each = min(_STAND_INS, _MOST_STAND_INS // len(model))
    closest = np.argsort(-values[table.index.get_indexer(model.index[1:])] @ values.T, axis=1)[:, : each + 1]
    model = model.reindex(model.index.union(table.index[np.unique(closest)], sort=False), fill_value=0.0)
    if as_published:
        background = Background.of(table, model.index[1:])
    else:
        ranked, predictors = genes.ranked(species), table.loc[model.index[1:]].to_numpy(float)
        symbols, levels = genes.symbols(species)[ranked].astype(str), genes.abundance(species)[ranked]
        background = Background(symbols, levels, predictors.mean(axis=1), np.atleast_2d(np.cov(predictors)))
    return macidr.to_file(species, model, background, len(table), provenance)


def _terms(model: pd.DataFrame) -> pd.DataFrame:
    """Each state's intercept, then its coefficients, largest first."""
    terms = macidr.non_zero(model)
    order = np.lexsort((-terms["coefficient"].abs(), terms["row"] > 0, pd.factorize(terms["state"])[0]))
    return terms.iloc[order].set_index("state")[["gene", "coefficient"]]


def _curve(penalties: np.ndarray, path: Path, deviance: np.ndarray, error: np.ndarray) -> pd.DataFrame:
    solved = deviance.shape[1]
    columns = {
        "penalty": penalties[:solved],
        "coefficients": np.count_nonzero(path.coefficients[:solved], axis=(1, 2)),
        "deviance": deviance.mean(axis=0),
        "standard_error": error.mean(axis=0),
        "times_chosen": np.bincount(deviance.argmin(axis=1), minlength=solved),
    }
    return pd.DataFrame(columns, pd.RangeIndex(1, solved + 1, name="step"))


def _check_path(curve: pd.DataFrame) -> list[Check]:
    message = (
        f"The path ended at the limit of {MOST_TERMS} coefficients, while the deviance was still falling. A higher "
        "--alpha, or fewer labels, needs fewer."
    )
    return [Check("Penalty", "warn", message)] if len(curve) < PENALTIES and curve["times_chosen"].iloc[-1] else []
