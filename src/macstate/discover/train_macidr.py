"""Training a macIDR model: a sparse multinomial classifier of the user's own labels."""

import os

import numpy as np
import pandas as pd
import scipy.linalg  # noqa: F401 (the solver's BLAS must be loaded for its threads to be limited)

from macstate._version import __version__
from macstate.core.checkpoints import job_folder
from macstate.core.chunks import MOST_THREADS, Progress, map_chunks
from macstate.core.errors import InputError, listing
from macstate.core.modelfile import ModelFile
from macstate.core.result import Check, Report, Result, Section
from macstate.core.workers import Scheduler, started
from macstate.discover.elastic_net import MOST_TERMS, PENALTIES, Path, fit_path, penalty_path
from macstate.discover.judging import Judgement, judge
from macstate.discover.labelled import Labelled, is_empty
from macstate.discover.matrix import log2_matrix, measured_genes
from macstate.discover.repeats import Problem, cross_validate, draw_folds, median_rule
from macstate.expression import genes
from macstate.expression.dataset import Chunk
from macstate.expression.methods import macidr
from macstate.expression.methods.macidr import Background
from macstate.expression.ranks import RankMap
from macstate.report import estimates, figures

LEAST_SAMPLES, MOST_SAMPLES, MOST_CELLS = 6, 3000, 1500
LEAST_GENES = 50
MOST_REPEATS = 2000
_FEW = 5
_JUDGING_FOLDS, _STUDY_FOLDS, _INNER_FOLDS = 5, 10, 4
_BYTES_A_VALUE = 4 + 12 * MOST_THREADS  # The matrix, and each thread's copies of a fold.
_LONG_RUN = 1000  # In fits: a shorter run is not worth resuming.
_FINAL_TOLERANCE = 1e-6
_STAND_INS, _MOST_STAND_INS = 10, 800
# They tell a donor's sex, which in a small study can go with any label.
_SEX_GENES = ["XIST", "DDX3Y", "EIF1AY", "EIF2S3Y", "KDM5D", "RPS4Y1", "SRY", "TMSB4Y", "USP9Y", "UTY", "ZFY"]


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
    checks = _check_labels(labelled)
    labelled, drawn = _within_limits(labelled, seed)
    labelled, table, emptied = _levels(labelled, as_published)
    (labels, states), studies = pd.factorize(labelled.rows["label"]), labelled.studies
    problem = Problem(np.ascontiguousarray(table), labels, len(states), alpha)

    def predict(held_out: np.ndarray) -> np.ndarray:
        """The penalty too is chosen without the held-out samples."""
        seen = problem.of(~held_out)
        if not np.ptp(seen.labels):
            return states[seen.labels[:1]].repeat(held_out.sum()).to_numpy()
        own = penalty_path(seen.values, seen.labels, alpha)
        deviance, _ = cross_validate(seen, own, draw_folds(seen.labels, studies[~held_out], _INNER_FOLDS, 1, seed))
        path = fit_path(seen.values, seen.labels, len(states), own[: deviance.argmin() + 1], alpha)
        return states[path.probabilities(problem.of(held_out).values)[-1].argmax(axis=1)].to_numpy()

    splits = draw_folds(labels, studies, folds, repeats, seed)
    penalties = penalty_path(problem.values, labels, alpha)
    path = fit_path(problem.values, labels, len(states), penalties, alpha, _FINAL_TOLERANCE)
    resumable = checkpoints if len(splits) * folds >= _LONG_RUN else None
    with started(workers, scheduler) as executor:
        deviance, error = cross_validate(
            problem,
            penalties[: len(path.intercepts)],
            splits,
            executor=executor,
            progress=progress,
            checkpoints=job_folder(resumable, problem.values, labels, alpha, np.array(splits)),
        )
    chosen = deviance.argmin(axis=1)
    model = _median_model(path, chosen, table.index, states)
    judged = judge(labelled, predict, _JUDGING_FOLDS, _STUDY_FOLDS, seed)

    terms, curve = _terms(model), _curve(penalties, path, deviance, error)
    options = {"alpha": alpha, "folds": len(np.unique(splits[0])), "repeats": len(splits), "as_published": as_published}
    provenance = labelled.provenance("train --method macidr") | options | {"seed": seed}
    return labelled.result(
        lambda result: _report(result, judged, labelled, len(table)),
        [*drawn, *emptied, *checks, *_check_fit(curve, judged), *_check_repeats(repeats, len(splits))],
        {"method": "macidr", "candidate_genes": len(table), "model": provenance},
        command="train",
        answer=f"Trained a macIDR model on {labelled.describe()}: {len(states)} states from {len(model) - 1} of "
        f"{len(table):,} genes. {judged.sentence}",
        tables={"coefficients": terms, **judged.tables, "path": curve},
        headline=judged.headline | {"genes": len(model) - 1},
        model=_model_file(labelled.dataset.species, model, table, as_published, provenance),
    )


def _check_labels(labelled: Labelled) -> list[Check]:
    labelled.refuse_unteachable(least_states=2)
    rows, counts = labelled.rows, labelled.rows["label"].value_counts()
    if len(rows) < LEAST_SAMPLES:
        raise InputError(f"Too few samples: a macIDR model needs {LEAST_SAMPLES}, and there are {len(rows)}.")
    checks = labelled.seen_once()
    if (rows.groupby("study")["label"].nunique() == 1).all():
        if rows["study"].nunique() == len(counts):
            raise InputError(
                f"The labels coincide with the studies: each value of {labelled.label!r} is one value of "
                f"{labelled.study!r}. A model would learn the studies and not the states. Add a study that holds "
                "several states, or a second study of each."
            )
        message = "No study holds two labels, so the genes chosen may tell studies apart as well as states."
        checks.append(Check("Studies", "warn", message))
    files = labelled.dataset.files[labelled.used]
    if not labelled.study and rows["label"].groupby(files, observed=True).nunique().tolist() == [1] * len(counts):
        message = "Each label has a file of its own. If the files are batches, the model has learned the batches."
        checks.append(Check("Files", "warn", message))
    if len(few := counts[counts < _FEW]):
        listed = ", ".join(f"{name!r} ({count})" for name, count in few.items())
        checks.append(
            Check("Few samples", "warn", f"Under {_FEW} samples, so the genes and rates are rough: {listed}.")
        )
    return checks


def _within_limits(labelled: Labelled, seed: int) -> tuple[Labelled, list[Check]]:
    count, dataset = len(labelled.rows), labelled.dataset
    if dataset.unit == "cell" and count > MOST_CELLS:
        order = np.random.default_rng(seed).permutation(count)
        turn = labelled.rows.iloc[order].groupby(["label", "study"]).cumcount().to_numpy()
        keep = np.isin(np.arange(count), order[np.argsort(turn, kind="stable")[:MOST_CELLS]])
        message = f"{MOST_CELLS:,} of the {count:,} cells were drawn at random, evenly over labels and studies."
        return labelled.only(keep), [Check("Cells", "warn", message)]
    if count > MOST_SAMPLES:
        width = len(measured_genes(dataset))
        raise InputError(
            f"{width:,} genes × {count:,} samples would take up to {1e-9 * _BYTES_A_VALUE * width * count:,.1f} GB of "
            f"memory, and the limit is {MOST_SAMPLES:,} samples. Choose fewer with --subset."
        )
    return labelled, []


def _levels(labelled: Labelled, as_published: bool) -> tuple[Labelled, pd.DataFrame, list[Check]]:
    """The samples that are not empty, and their candidate genes (symbols x samples), which all of them measure."""
    species = labelled.dataset.species
    table = log2_matrix(labelled.dataset, labelled.used) if as_published else _mapped(labelled)
    checks = []
    if len(table) and (empty := is_empty(table.to_numpy(), axis=0)).any():
        checks.append(Check("Empty samples", "warn", f"Left out, as empty: {listing(labelled.rows.index[empty])}."))
        labelled, table = labelled.only(~empty), table.loc[:, ~empty]
        labelled.refuse_unteachable(least_states=2)
    values = table.to_numpy()
    sex = genes.symbols(species)[[gene for gene in genes.by_symbol(_SEX_GENES, species) if gene >= 0]]
    table = table[(values.max(axis=1) > values.min(axis=1)) & ~table.index.isin(sex)]
    if len(table) < LEAST_GENES:
        raise InputError(
            f"Only {len(table)} genes are measured in every sample and vary, and a macIDR model needs {LEAST_GENES}. "
            "Leave out the input with the fewest genes, or the samples with blanks."
        )
    return labelled, table, checks


def _mapped(labelled: Labelled) -> pd.DataFrame:
    """Each sample's ranks, on the usual distribution of macrophages' genes: what `profile` will give the model."""
    dataset = labelled.dataset
    wanted = np.intersect1d(genes.ranked(dataset.species), measured_genes(dataset))
    values = np.full((len(wanted), len(labelled.rows)), np.nan, np.float32)

    def fill(chunk: Chunk) -> None:
        for block in chunk.blocks():
            ranks = RankMap.on_usual(block.panel, wanted, always_bulk=True)
            if ranks.size:
                values[np.ix_(ranks.present, block.rows)] = ranks(block.values).features.dense().T

    list(map_chunks(fill, dataset.chunks(labelled.used)))
    return pd.DataFrame(values, genes.symbols(dataset.species)[wanted], copy=False)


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


def _check_fit(curve: pd.DataFrame, judged: Judgement) -> list[Check]:
    checks, found = [], judged.headline
    if len(curve) < PENALTIES and curve["times_chosen"].iloc[-1]:
        message = f"The path ended at the limit of {MOST_TERMS} coefficients, while the deviance was still falling."
        checks.append(Check("Penalty", "warn", message))
    if judged.score <= found["macro_f1_null_95"]:
        message = "The held-out calls are no better than with shuffled labels. Do not rely on this model."
        checks.append(Check("Accuracy", "fail", message))
    elif len(missed := judged.tables["rates"].query("sensitivity < 0.5").index):
        checks.append(Check("Accuracy", "warn", f"Most held-out samples are called wrongly for {listing(missed, 12)}."))
    return checks


def _check_repeats(asked: int, made: int) -> list[Check]:
    message = f"Each fold is one study or sample, so {asked} repeats would all be the same, and one was run."
    return [Check("Repeats", "pass", message)] if made < asked else []


def _report(result: Result, judged: Judgement, labelled: Labelled, candidates: int) -> Report:
    terms, curve, made = result["coefficients"], result["path"], result.decisions["model"]
    by_state = terms[terms["gene"] != macidr.INTERCEPT].groupby(level=0, sort=False)
    views = {str(state): estimates.signed(own.set_index("gene")["coefficient"]) for state, own in by_state}
    tuning = *(curve[name] for name in ("penalty", "deviance", "standard_error")), curve["times_chosen"] > 0
    sections = [
        judged.section(),
        Section(
            "Genes",
            "Each state's largest coefficients; all are in coefficients.csv. Of several genes that move together the "
            "model keeps few, so another set of samples would give a partly different list.",
            [figures.bars("coefficients", views, "Log odds for each doubling of the gene", estimates.SIGNS)],
        ),
        Section(
            "Choice of the penalty",
            "The held-out deviance with its standard error, as the penalty weakens. Red marks what the repeats chose.",
            [estimates.tuning_curve("path", *tuning)],
        ),
    ]
    values = "log2 values as given" if made["as_published"] else "each sample's ranks, mapped to a log2 scale"
    methods = (
        f"A multinomial elastic net (alpha {made['alpha']:g}) was trained with macstate {__version__} on "
        f"{candidates:,} genes of {labelled.describe()}, using {values}. The penalty of least deviance was chosen in "
        f"each of {made['repeats']} cross-validations of {made['folds']} folds"
        f"{', which held whole studies' if made['studies'] > 1 else ''}; coefficients that were non-zero in more "
        "than half of them were kept at their median, as in Chen et al. (2019). Accuracy was measured by nested "
        f"cross-validation. {judged.sentence}"
    )
    return Report("Your own macIDR model", sections, methods, [macidr.Macidr.citation])
