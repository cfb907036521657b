"""`profile`: expression in, each sample's or cell's state out."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from macstate.core.checkpoints import fingerprint, job_folder
from macstate.core.chunks import Progress
from macstate.core.design import Conditions, Design, Sheet, names_in
from macstate.core.errors import InputError, choose
from macstate.core.modelfile import ModelFile
from macstate.core.result import TEMPLATE, Check, Result
from macstate.core.running import command
from macstate.core.workers import Scheduler, started
from macstate.expression import findings
from macstate.expression.conclusions import as_correlation, conclude
from macstate.expression.dataset import Dataset, open_dataset
from macstate.expression.explore import Views
from macstate.expression.explore.sample import Sample
from macstate.expression.methods import Method
from macstate.expression.methods.gene_levels import GeneLevels
from macstate.expression.methods.gene_sets import GeneLists, GeneSets
from macstate.expression.methods.macidr import Macidr
from macstate.expression.methods.macspectrum import MacSpectrum, OriginalMacSpectrum
from macstate.expression.methods.smart import ComparisonSignatures, Smart
from macstate.expression.methods.state import State, TooFewGenes, coverage_checks
from macstate.expression.responses import responses
from macstate.expression.runner import Run
from macstate.expression.state.calls import NOT_MACROPHAGE
from macstate.expression.state.model import KIND, from_file, shipped_file

PathLike = str | os.PathLike[str]
PUBLISHED = {"smart": Smart, "macidr": Macidr, "macspectrum": MacSpectrum, "comparison": ComparisonSignatures}
METHODS = ("state", "smart", "macidr", "macspectrum")
MOST_SCORES = 200_000_000
MOST_POOLS = 2500
_LEAST_POOLED_SHARE = 0.1
_MOST_TEMPLATE_ROWS = 2000
# In chunks: about a minute. A shorter run in threads would spend more on checkpoints than it could lose.
_LONG_RUN = 3000


@dataclass(kw_only=True, repr=False)
class Profile(Result):
    """The result of `profile`."""

    @property
    def scores(self) -> pd.DataFrame:
        """A row for each sample or cell, in input order."""
        return self["scores"]

    def add_to(self, adata: Any) -> None:
        """Write each column of `scores` to `adata.obs["macstate_<column>"]`, and the decisions to
        `adata.uns["macstate"]` as JSON text. Cells that were not profiled get missing values."""
        scores = self.scores
        if not scores.index.equals(adata.obs_names):
            if scores.index.has_duplicates or not scores.index.isin(adata.obs_names).any():
                raise InputError("The AnnData's obs_names do not identify the cells that were profiled.")
            scores = scores.reindex(adata.obs_names)
        for name, column in scores.items():
            adata.obs[f"macstate_{name}"] = column.array.copy()
        adata.uns["macstate"] = json.dumps(self.summary())


@command
def profile(
    data: Any,
    *,
    samples: Sheet | None = None,
    group: str | None = None,
    control: str | None = None,
    reference: str | None = None,
    within: str | None = None,
    replicate: str | None = None,
    pair: str | None = None,
    covariates: str | Iterable[str] = (),
    correlate: str | Iterable[str] = (),
    subset: Conditions | None = None,
    pool: str | None = None,
    methods: str | Iterable[str] = METHODS,
    gene_sets: GeneLists | None = None,
    explore: bool = False,
    pathways: GeneLists | None = None,
    gene_table: PathLike | None = None,
    fold_change: float = 1.5,
    model: PathLike | ModelFile | None = None,
    macspectrum_reference: PathLike | None = None,
    platform: PathLike | None = None,
    species: str | None = None,
    scale: str | None = None,
    layer: str | None = None,
    assay: str | None = None,
    workers: int | None = None,
    scheduler: Scheduler = None,
    checkpoints: PathLike | None = None,
    progress: Progress | None = None,
) -> Profile:
    """Call the state of each sample or cell, and score it by the published methods.

    Parameters
    ----------
    data
        A path, an AnnData or a DataFrame, or a list of them, which are joined by gene. Counts, TPM, logs and
        array intensities all do, with genes along either axis. It is never changed.
    samples
        A sample sheet, keyed by sample, cell or file. The data's own columns serve too.
    group, control, within
        The column of conditions, its untreated value, and a column inside whose levels controls apply.
        `control` adds `response`: the state relative to the controls, where M0 means unchanged.
    reference
        A value of `group` to compare with that is not untreated, such as wild type.
    replicate, pair
        The column that says which cells form one sample, and the column of donors. With `group`, the table
        `groups` tests every score between replicates.
    covariates, correlate
        Columns or genes to adjust the comparisons for, and numeric columns to correlate the scores with.
    subset
        Score only some samples: ``"cell_type=Mono,Mac"`` or ``{"cell_type": ["Mono", "Mac"]}``.
    pool
        A column of clusters or samples. The cells of each are added up and called, in the table `pooled`.
    methods
        Any of state, smart, macidr and macspectrum; and comparison, for four older signatures.
    gene_sets
        A GMT file, or lists of genes by name. Each gives a column `set_<name>`.
    explore, pathways, gene_table, fold_change
        Add the papers' views of their genes. Their gene lists are tested against `pathways` (as `gene_sets`),
        and the markers are intersected with the genes in the file `gene_table`.
    model
        A model from `train`, in place of the shipped one of its kind, or a signature from `meta_analysis` or
        `boolean_network`, which is scored as well.
    macspectrum_reference
        A folder with your copy of MacSpectrum's own reference, in place of our open one.
    platform
        A table that gives the gene of each probe.
    species, scale, layer, assay
        Overrides for what is otherwise detected.
    workers, scheduler
        Run in this many local processes; or on a Dask cluster (its address, or a client) or any executor.
    checkpoints
        A folder in which a long run on files keeps its finished chunks, so that the same call resumes.
    progress
        Called with the chunks done and their total.

    Returns
    -------
    `result.scores` has the calls. An activity is 0 at rest and about 1 at a full response (in cells, 0.5), and
    `polarity` above 0 is M1-like. `result.write(folder)` saves the tables and the report.
    """
    wanted = {choose(name, ["state", *PUBLISHED], "method") for name in names_in(methods)}
    model_file = model if model is None or isinstance(model, ModelFile) else ModelFile.load(Path(model))
    dataset = open_dataset(data, species=species, scale=scale, layer=layer, assay=assay, platform=platform)
    roles = {
        "group": group,
        "control": control,
        "reference": reference,
        "within": within,
        "replicate": replicate,
        "pair": pair,
    }
    described = (
        samples is not None
        or subset
        or pool
        or correlate
        or covariates
        or any(value is not None for value in roles.values())
    )
    design = Design.build(dataset.columns() if described else pd.DataFrame(index=dataset.samples), samples, **roles)
    keep = design.select(subset)
    design, numbers = as_correlation(design.take(keep), names_in(correlate, design.columns))
    covariates = names_in(covariates, design.columns)
    if (covariates and not design.group) or fold_change <= 1:
        raise InputError("--covariates needs --group, and --fold-change must be above 1.")
    in_sheet = [name for name in covariates if name.casefold() in map(str.casefold, design.columns)]

    trained = model_file if model_file and model_file.kind != KIND else None
    state_file = model_file if model_file and not trained else shipped_file(dataset.species)
    state = _state(dataset, state_file, needed="state" in wanted or bool(pool))
    others = _methods(
        dataset.species, wanted, macspectrum_reference, gene_sets, [name for name in covariates if name not in in_sheet]
    )
    others |= _trained(trained, dataset.species) if trained else {}
    if sum(len(method.columns) for method in others.values()) * keep.sum() > MOST_SCORES:
        raise InputError(f"That many gene sets and cells make over {MOST_SCORES:,} scores. Use fewer sets at once.")
    pools = design.labels(pool) if pool else None
    if pools is not None and not 0 < len(pools.categories) <= MOST_POOLS:
        raise InputError(f"Column {pool!r} makes {len(pools.categories):,} pools; --pool takes 1 to {MOST_POOLS:,}.")
    run = Run(
        int(keep.sum()),
        state,
        list(others.values()),
        None if pools is None else pools.codes.astype(int),
        control is not None,
    )
    chunks = dataset.chunks(keep)
    with started(workers, scheduler) as executor:
        long = executor or len(chunks) > _LONG_RUN
        run.stream(chunks, progress, executor, _job(checkpoints, dataset, keep, run) if checkpoints and long else None)
    scored = {name: method for name, method in others.items() if not method.left_empty}
    if "state" not in wanted and not scored:
        raise InputError(" ".join(method.check().message for method in run.methods) or "Choose at least one method.")

    own = state if "state" in wanted else None
    scores = _scores(run, own, design, dataset.files[keep] if len(dataset.parts) > 1 else None)
    cells = dataset.unit == "cell"
    found = conclude(scores, design, run.cohort, cells, in_sheet, numbers)
    tables = {"scores": scores} | found.tables
    checks = [check for part in dataset.parts for check in part.checks()] + design.checks + found.checks
    coverage = {method.title: method.coverage for method in run.methods}
    if own:
        tables["contributions"] = own.contribution_table(run.contributions, scores)
        coverage = {"state": own.coverage(run.panels)} | coverage
        checks += coverage_checks(coverage["state"])
    if state and pools is not None:
        tables["pooled"] = _pooled(state, run, pools)
    checks += [method.check() for method in run.methods] + findings.checks(scores, dataset, run.methods)

    explored = Views()
    if (explore or pathways is not None or gene_table) and run.cohort.any():
        from macstate.expression.explore.run import explore as papers_views

        sample = Sample.draw(dataset, keep, run.cohort, design, scores, cells)
        contrasts = found.comparison.contrasts if found.comparison else []
        explored = papers_views(
            sample, scored, tables.get("contributions"), contrasts, numbers, fold_change, gene_table, pathways
        )
        checks.append(
            Check("Explore", "pass", f"The papers' views use {len(sample.rows):,} of {run.cohort.sum():,} macrophages.")
        )
    if samples is None:
        tables[TEMPLATE] = pd.DataFrame({"group": "", "replicate": ""}, _template_names(dataset, scores))

    def page(result: Result) -> str:
        from macstate.expression.sections import Context, render  # Only a report needs its imports.

        return render(result, Context(dataset, keep, design, own, run.methods, found, covariates, explored.sections))

    answer = findings.answer(scores, design, dataset.species, dataset.unit)
    options = {"subset": subset, "pool": pool, "covariates": covariates, "correlate": numbers}
    return Profile(
        command="profile",
        answer=" ".join(filter(None, [answer, findings.trained(scores, run.methods), found.sentence])),
        tables=tables | explored.tables,
        inputs=[part.source.path for part in dataset.parts],
        decisions={
            "species": dataset.species,
            "inputs": [part.decisions() for part in dataset.parts],
            "methods": [name for name in ("state", *PUBLISHED) if name in wanted],
            "relative_to_cohort": [name for method in run.methods if method.relative for name in method.columns],
            "noise_margins": {
                name: margin
                for method in scored.values()
                if isinstance(method, Smart)
                for name, margin in method.noise_margins().items()
            },
            "design": design.roles() | {name: str(value) for name, value in options.items() if value},
            "model": state_file.provenance,
            **({"trained_model": {"kind": trained.kind, **trained.provenance}} if trained else {}),
            "coverage": coverage,
        },
        checks=checks,
        headline={"samples": len(scores), "unit": dataset.unit, **findings.tallies(scores)},
        page=page,
    )


def _methods(
    species: str, wanted: set[str], original: PathLike | None, gene_sets: GeneLists | None, genes: list[str]
) -> dict[str, Method]:
    methods: dict[str, Method] = {name: kind(species) for name, kind in PUBLISHED.items() if name in wanted}
    if original and "macspectrum" in wanted:
        methods["macspectrum"] = OriginalMacSpectrum(species, Path(original))
    if gene_sets is not None:
        methods["gene sets"] = GeneSets(species, gene_sets)
    if genes:
        methods["genes"] = GeneLevels(species, genes)
    return methods


def _trained(file: ModelFile, species: str) -> dict[str, Method]:
    from macstate.expression.methods.signature import Signature

    kinds: dict[str, Any] = {"macidr": Macidr, "macspectrum": MacSpectrum, "smart": Smart, "signature": Signature}
    if file.kind not in kinds:
        raise InputError(f"This is a {file.kind!r} model, which does not score expression.")
    method = kinds[file.kind].from_model(file, species)
    return {file.kind if file.kind in ("macidr", "macspectrum") else "model": method}


def _job(root: PathLike, dataset: Dataset, keep: np.ndarray, run: Run) -> Path | None:
    """Objects in memory leave no sign of having changed, so only runs on files resume."""
    paths = [Path(part.source.path) for part in dataset.parts]
    if not all(path.exists() for path in paths):
        return None
    parts = [(part.matrix, part.scale, part.conversion.genes.tobytes()) for part in dataset.parts]
    return job_folder(root, *paths, parts, keep, run.pool, run.keep_calls, fingerprint((run.state, run.methods)))


def _scores(run: Run, state: State | None, design: Design, files: pd.Categorical | None) -> pd.DataFrame:
    columns = state.spell(run.state_columns) if state else {}
    if state and design.control is not None:
        response = responses(state, run.calls, design, run.state_columns)
        columns = {"state": None, "response": response} | columns
    columns |= run.method_table() | ({} if files is None else {"file": files})
    return pd.DataFrame(columns, design.columns.index, copy=False)


def _state(dataset: Dataset, file: ModelFile, needed: bool) -> State | None:
    """Without enough genes for our own model, the published methods may still be asked for by themselves."""
    try:
        return State.checked(from_file(file), dataset)
    except TooFewGenes:
        if needed:
            raise
        return None


def _pooled(state: State, run: Run, pools: pd.Categorical) -> pd.DataFrame:
    """A pool's call is that of its macrophages, unless they are too few of its cells to be more than strays."""
    assert run.pools is not None
    macrophages, others = run.pools.sizes[::2], run.pools.sizes[1::2]
    deep = np.bincount(pools.codes[run.cohort & (pools.codes >= 0)], minlength=len(others))
    foreign = deep < _LEAST_POOLED_SHARE * (deep + others)
    frames = []
    for block in run.pools.blocks():
        calls = pd.DataFrame(state.spell(state.call(block, sorted_cells=True).columns), block.rows)
        frames.append(calls[block.rows % 2 == foreign[block.rows // 2]])
    table = pd.concat(frames).sort_index()
    numbers = table.index.to_numpy() // 2
    table.loc[foreign[numbers], ["state", "baseline", *state.score_names[:-1]]] = [
        NOT_MACROPHAGE,
        *[np.nan] * len(state.score_names),
    ]
    table.insert(0, "cells_pooled", np.where(foreign, others, macrophages)[numbers])
    table.insert(0, "cells", (macrophages + others)[numbers])
    return table.set_axis(pd.Index(pools.categories[numbers], name="pool"))


def _template_names(dataset: Dataset, scores: pd.DataFrame) -> pd.Index:
    """Cells are described by their file; a sheet with a row for each would not be typed by hand."""
    by_file = dataset.unit == "cell" and (len(scores) > len(dataset.parts) > 1 or len(scores) > _MOST_TEMPLATE_ROWS)
    return pd.Index(dataset.files.categories if by_file else scores.index, name="sample")
