"""`profile`: expression in, each sample's or cell's state out."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from macstate.core.chunks import Progress
from macstate.core.design import Conditions, Design, Sheet
from macstate.core.errors import InputError, choose
from macstate.core.modelfile import ModelFile
from macstate.core.result import TEMPLATE, Result
from macstate.expression import findings
from macstate.expression.dataset import Dataset, open_dataset
from macstate.expression.methods import Method
from macstate.expression.methods.gene_sets import GeneLists, GeneSets
from macstate.expression.methods.macidr import Macidr
from macstate.expression.methods.macspectrum import MacSpectrum, OriginalMacSpectrum
from macstate.expression.methods.smart import Smart
from macstate.expression.methods.state import State, TooFewGenes, responses
from macstate.expression.runner import Run
from macstate.expression.state.calls import NOT_MACROPHAGE
from macstate.expression.state.depth import POOLED
from macstate.expression.state.model import from_file, shipped_file

PathLike = str | os.PathLike[str]
PUBLISHED = {"smart": Smart, "macidr": Macidr, "macspectrum": MacSpectrum}
METHODS = ("state", *PUBLISHED)
MOST_SET_SCORES = 200_000_000
_LEAST_POOLED_SHARE = 0.1
_MOST_TEMPLATE_ROWS = 2000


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


def profile(
    data: Any,
    *,
    samples: Sheet | None = None,
    group: str | None = None,
    control: str | None = None,
    within: str | None = None,
    subset: Conditions | None = None,
    pool: str | None = None,
    methods: str | Iterable[str] = METHODS,
    gene_sets: GeneLists | None = None,
    model: PathLike | ModelFile | None = None,
    macspectrum_reference: PathLike | None = None,
    platform: PathLike | None = None,
    species: str | None = None,
    scale: str | None = None,
    layer: str | None = None,
    assay: str | None = None,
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
    subset
        Score only some samples: ``"cell_type=Mono,Mac"`` or ``{"cell_type": ["Mono", "Mac"]}``.
    pool
        A column of clusters or samples. The cells of each are added up and called, in the table `pooled`.
    methods
        Any of state, smart, macidr and macspectrum.
    gene_sets
        A GMT file, or lists of genes by name. Each gives a column `set_<name>`.
    model
        A model from `train`, in place of the shipped one.
    macspectrum_reference
        A folder with your copy of MacSpectrum's own reference, in place of our open one.
    platform
        A table that gives the gene of each probe.
    species, scale, layer, assay
        Overrides for what is otherwise detected.
    progress
        Called with the chunks done and their total.

    Returns
    -------
    `result.scores` has the calls. An activity is 0 at rest and about 1 at a full response, and `polarity`
    above 0 is M1-like. `result.write(folder)` saves the tables and the report.
    """
    wanted = {choose(name, METHODS, "method") for name in (methods.split(",") if isinstance(methods, str) else methods)}
    model_file = model if model is None or isinstance(model, ModelFile) else ModelFile.load(Path(model))
    dataset = open_dataset(data, species=species, scale=scale, layer=layer, assay=assay, platform=platform)
    roles = {"group": group, "control": control, "within": within}
    described = samples is not None or subset or pool or any(value is not None for value in roles.values())
    design = Design.build(dataset.columns() if described else pd.DataFrame(index=dataset.samples), samples, **roles)
    keep = design.select(subset)
    design = design.take(keep)

    model_file = model_file or shipped_file(dataset.species)
    state = _state(dataset, model_file, needed="state" in wanted or bool(pool) or control is not None)
    others: list[Method] = [
        OriginalMacSpectrum(dataset.species, Path(macspectrum_reference))
        if name == "macspectrum" and macspectrum_reference
        else kind(dataset.species)
        for name, kind in PUBLISHED.items()
        if name in wanted
    ]
    if gene_sets is not None:
        others.append(GeneSets(dataset.species, gene_sets))
        if len(others[-1].columns) * keep.sum() > MOST_SET_SCORES:
            raise InputError(
                f"That many gene sets and cells make over {MOST_SET_SCORES:,} scores. Use fewer sets at once."
            )
    pools = design.labels(pool) if pool else None
    run = Run(
        int(keep.sum()),
        state,
        others,
        None if pools is None else pools.codes.astype(int),
        control is not None,
    )
    run.stream(dataset.chunks(keep), progress)
    if "state" not in wanted and all(method.left_empty for method in others):
        raise InputError(" ".join(method.check().message for method in others) or "Choose at least one method.")

    columns = state.spell(run.state_columns) if state and "state" in wanted else {}
    if state and control is not None:
        response = responses(state, run.calls, design.strata(), design.controls(), run.state_columns)
        columns = {name: columns.pop(name) for name in list(columns)[:1]} | {"response": response} | columns
    columns |= run.method_table()
    if len(dataset.parts) > 1:
        columns["file"] = dataset.files[keep]
    tables = {"scores": (scores := pd.DataFrame(columns, design.columns.index, copy=False))}
    checks = [check for part in dataset.parts for check in part.checks()] + design.checks
    coverage = {method.title: method.coverage for method in others}
    if state and "state" in wanted:
        tables["contributions"] = state.contribution_table(run.contributions, scores)
        poorest = min(run.panels, key=lambda panel: (len(state.scorer(panel).present), panel.key))
        checks += state.checks(poorest)
        coverage = {"state": state.coverage(poorest)} | coverage
    if state and pools is not None:
        tables["pooled"] = _pooled(state, run, pools)
    unit = "cell" if state and np.median(run.depths) < POOLED else "sample"
    if samples is None and (names := _template_names(dataset, scores, unit)):
        tables[TEMPLATE] = pd.DataFrame({"group": "", "replicate": ""}, pd.Index(names, name="sample"))
    checks += [method.check() for method in others] + findings.checks(scores, design, dataset, others, unit)

    def page(result: Result) -> str:
        from macstate.expression.sections import Context, render  # Only a report needs its imports.

        return render(result, Context(dataset, keep, design, state, others, unit))

    return Profile(
        command="profile",
        answer=findings.answer(scores, design, dataset.species, unit),
        tables=tables,
        inputs=[part.source.path for part in dataset.parts],
        decisions={
            "species": dataset.species,
            "inputs": [part.decisions() for part in dataset.parts],
            "methods": [name for name in METHODS if name in wanted],
            "relative_to_cohort": [name for method in others if method.relative for name in method.columns],
            "design": design.roles() | ({"subset": str(subset)} if subset else {}) | ({"pool": pool} if pool else {}),
            "model": model_file.provenance,
            "coverage": coverage,
        },
        checks=checks,
        headline={"samples": len(scores), "unit": unit, **findings.tallies(scores)},
        page=page,
    )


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
        calls = pd.DataFrame(state.spell(state.call(block).columns), block.rows)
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


def _template_names(dataset: Dataset, scores: pd.DataFrame, unit: str) -> list[str]:
    """Cells are described by their file; a sheet with a row for each would not be typed by hand."""
    if len(dataset.parts) > 1 and unit == "cell" and len(scores) > len(dataset.parts):
        return list(dataset.files.categories)
    return list(scores.index) if len(scores) <= _MOST_TEMPLATE_ROWS else [dataset.files.categories[0]]
