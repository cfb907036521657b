"""`profile`: expression in, each sample's or cell's state out."""

import json
import os
from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from macstate.core.checkpoints import fingerprint, job_folder
from macstate.core.chunks import Progress
from macstate.core.design import Conditions, Sheet
from macstate.core.errors import InputError
from macstate.core.modelfile import ModelFile
from macstate.core.result import TEMPLATE, Page, Result
from macstate.core.running import command
from macstate.core.workers import Scheduler, started
from macstate.expression import findings
from macstate.expression.analysis import Analysis, Study
from macstate.expression.conclusions import conclude
from macstate.expression.dataset import open_dataset
from macstate.expression.explore import Exploration, Views
from macstate.expression.lineup import Lineup, Request
from macstate.expression.methods.gene_sets import GeneLists
from macstate.expression.methods.state import coverage_checks
from macstate.expression.pooled_calls import pool_checks, pooled_calls
from macstate.expression.responses import responses
from macstate.expression.runner import Run

PathLike = str | os.PathLike[str]
METHODS = ("state", "smart", "macidr", "macspectrum")
MOST_SCORES = 200_000_000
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
        Lists of genes by name, a GMT file, or a table with a column for each set or the columns `set` and `gene`.
        Each set gives a column `set_<name>`.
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
    request = Request.of(methods, model, gene_sets, macspectrum_reference)
    exploring = explore or pathways is not None or gene_table is not None
    exploration = Exploration(fold_change, gene_table, pathways) if exploring else None
    study = Study.of(
        open_dataset(data, species=species, scale=scale, layer=layer, assay=assay, platform=platform),
        samples,
        {"group": group, "within": within, "replicate": replicate, "pair": pair}
        | {"control": control, "reference": reference},
        subset=subset,
        pool=pool,
        covariates=covariates,
        correlate=correlate,
    )
    lineup = Lineup(request, study.dataset, study.gene_covariates, pooling=study.pools is not None)
    with started(workers, scheduler) as executor:
        run = _run(study, lineup, progress, executor, checkpoints)
    scores = _scores(study, lineup, run)
    found = conclude(scores, study.design, run.cohort, study.cells, study.column_covariates, study.correlated)
    analysis = Analysis(study, lineup, scores, run.cohort, found)
    tables = {"scores": scores, **found.tables, **_state_tables(analysis, run)}
    views = Views()
    if exploration:
        from macstate.expression.explore.run import papers_views  # Its imports are slow.

        views = papers_views(analysis, exploration, tables.get("contributions"))
    if samples is None:
        tables[TEMPLATE] = _template(study, scores.index)
    return _result(analysis, run, tables | views.tables, views)


def _run(
    study: Study, lineup: Lineup, progress: Progress | None, executor: Executor | None, checkpoints: PathLike | None
) -> Run:
    samples, chunks = int(study.keep.sum()), study.dataset.chunks(study.keep)
    if sum(len(method.columns) for method in lineup.methods) * samples > MOST_SCORES:
        raise InputError(f"That many gene sets and cells make over {MOST_SCORES:,} scores. Use fewer sets at once.")
    pool = None if study.pools is None else study.pools.codes.astype(int)
    run = Run(samples, lineup.state, lineup.methods, pool, keep_calls=study.design.control is not None)
    long = executor or len(chunks) > _LONG_RUN
    return run.stream(chunks, progress, executor, _job(checkpoints, study, run) if checkpoints and long else None)


def _job(root: PathLike, study: Study, run: Run) -> Path | None:
    """Objects in memory leave no sign of having changed, so only runs on files resume."""
    paths = [Path(part.source.path) for part in study.dataset.parts]
    if not all(path.exists() for path in paths):
        return None
    parts = [(part.matrix, part.scale, part.conversion.genes.tobytes()) for part in study.dataset.parts]
    return job_folder(root, *paths, parts, study.keep, run.pool, run.keep_calls, fingerprint((run.state, run.methods)))


def _scores(study: Study, lineup: Lineup, run: Run) -> pd.DataFrame:
    state, design, dataset = lineup.reported, study.design, study.dataset
    if not state and not any(np.isfinite(values).any() for values in run.method_columns.values()):
        if not run.cohort.any():
            raise InputError("No sample is a macrophage that is deep enough to score. `--methods state` says more.")
        raise InputError(" ".join(method.check().message for method in run.methods))
    columns = state.spell(run.state_columns) if state else {}
    if state and design.control is not None:
        response = responses(state, run.calls, design, run.state_columns)
        columns = {"state": columns["state"], "response": response} | columns
    columns |= run.method_table() | ({"file": dataset.files[study.keep]} if len(dataset.parts) > 1 else {})
    return pd.DataFrame(columns, design.columns.index, copy=False)


def _state_tables(analysis: Analysis, run: Run) -> dict[str, pd.DataFrame]:
    tables, study = {}, analysis.study
    if state := analysis.lineup.reported:
        tables["contributions"] = state.contribution_table(run.contributions, analysis.scores)
    if study.pools is not None:
        tables["pooled"] = pooled_calls(run, study.pools, study.cells)
    return tables


def _template(study: Study, names: pd.Index) -> pd.DataFrame:
    """Cells are described by their file; a sheet with a row for each would not be typed by hand."""
    by_file = study.cells and (len(names) > len(study.dataset.parts) > 1 or len(names) > _MOST_TEMPLATE_ROWS)
    index = pd.Index(study.dataset.files.categories if by_file else names, name="sample")
    return pd.DataFrame({"group": "", "replicate": ""}, index)


def _result(analysis: Analysis, run: Run, tables: dict[str, pd.DataFrame], views: Views) -> Profile:
    study, lineup, scores, found = analysis.study, analysis.lineup, analysis.scores, analysis.conclusions
    dataset, design, methods = study.dataset, study.design, lineup.methods
    coverage = {"state": lineup.reported.coverage(run.panels)} if lineup.reported else {}
    sentences = [
        findings.answer(scores, design, dataset.species, dataset.unit, run.cohort),
        findings.trained(scores, methods),
        found.sentence,
    ]
    return Profile(
        command="profile",
        answer=" ".join(filter(None, sentences)),
        tables=tables,
        inputs=[part.source.path for part in dataset.parts],
        decisions={
            **study.decisions(),
            **lineup.decisions(),
            "coverage": coverage | {method.title: method.coverage for method in methods},
        },
        checks=[
            *(check for part in dataset.parts for check in part.checks()),
            *design.checks,
            *found.checks,
            *(coverage_checks(coverage["state"]) if coverage else []),
            *(method.check() for method in methods),
            *findings.checks(scores, design, dataset, methods),
            *(pool_checks(tables["pooled"]) if "pooled" in tables else []),
            *views.checks,
        ],
        headline={"samples": len(scores), "unit": dataset.unit, **findings.tallies(scores)},
        page=partial(_page, analysis, views),
    )


def _page(analysis: Analysis, views: Views, result: Result) -> Page:
    from macstate.expression.sections import render  # Only a report needs its imports.

    return render(result, analysis, views.sections)
