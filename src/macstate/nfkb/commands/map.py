"""`nfkb map`: build a landscape of labelled traces, or place new cells on one."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from macstate.core.chunks import Progress
from macstate.core.design import Design, one_level
from macstate.core.errors import InputError, choose, optional
from macstate.core.result import Report, Result
from macstate.core.running import command
from macstate.nfkb.landscape import layout, sections, threat
from macstate.nfkb.learn import Arrays
from macstate.nfkb.learn import sections as learning
from macstate.nfkb.learn.calling import Called
from macstate.nfkb.learn.classifier import Classifier, ModelSource, classifier_for
from macstate.nfkb.learn.jobs import Jobs
from macstate.nfkb.learn.labels import MOST_CLASSES
from macstate.nfkb.learn.study import Study
from macstate.nfkb.ligands import given_ligands, ligand_column
from macstate.nfkb.traces import MINUTES, Reading, Traces, read_traces
from macstate.report.page import render

SPACES = ("curves", "features")
_TITLE = "The landscape of NF-κB responses"


@command
def map(
    data: Any,
    *,
    label: str | None = None,
    model: ModelSource = None,
    ligand: str | None = None,
    space: str | None = None,
    umap: bool = False,
    hours: float | None = None,
    group: str | None = None,
    control: str | None = None,
    reference: str | None = None,
    within: str | None = None,
    replicate: str | None = None,
    pair: str | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    **reading: Unpack[Reading],
) -> Result:
    """With `label`, build a landscape from your cells. Without it, place them on a saved or the shipped one.

    Parameters
    ----------
    data, **reading
        The traces, and how to read them: see `macstate.nfkb.traces.Reading`.
    label
        The column of states, or of any classes. If a column named ligand has several, the threat axis and their
        convergence are found too: in each class, or in each level of `within`.
    space, umap, hours
        For building: "curves" (ten functional principal components) or "features" (the ten with the highest SHAP
        importance); whether to lay them out by UMAP, which needs the `umap` extra; and how much of each trace to use.
    model, ligand, group, control, reference, within, replicate, pair
        For placing, as for `predict`. Building takes `ligand`, `within` and `replicate`, as `train` does.

    Returns
    -------
    `result["cells"]` has each cell's place and neighbours. Building adds `composition` and `result.model`; placing
    adds each cell's probabilities, and `experiments`.
    """
    traces = read_traces(data, **reading)
    roles = {"group": group, "control": control, "reference": reference, "pair": pair}
    if label is None:
        _refuse({"space": space, "umap": umap, "hours": hours}, "builds a landscape. Name its classes with --label")
        if model is None and len(given_ligands(traces.design(), ligand)) != 1:
            raise InputError(
                "To build a landscape from these cells, name their classes with --label. To place them on one, give "
                "--model, or --ligand Pam3CSK for the shipped one, which knows no other ligand."
            )
        design = traces.design(within=within, replicate=replicate, **roles)
        return _place(traces, classifier_for(traces, model, ligand), design)
    _refuse({"model": model, **roles}, "is for placing cells on a saved landscape, and --label builds a new one")
    space = choose(space or SPACES[0], SPACES, "space")
    if umap:
        optional("umap", "umap")  # Before the training, and not after it.
    study = Study.of(traces, label, within=within, replicate=replicate, hours=hours, seed=seed)
    return _build(study, ligand, space, umap, progress)


def _refuse(options: dict[str, Any], why: str) -> None:
    if given := [name for name, value in options.items() if value not in (None, False)]:
        raise InputError(f"--{given[0]} {why}.")


def _build(study: Study, ligand: str | None, space: str, umap: bool, progress: Progress | None) -> Result:
    cells, labels = study.cells, study.labels
    classifier, judged, shap = study.learn(Jobs(progress=progress), ligand, explain=space == "features")
    features = list(shap.index[: layout.DIMENSIONS]) if space == "features" else None
    landscape = dict(layout.build(cells, labels.codes, features, umap, study.seed))
    table = layout.place(landscape, cells, labels.classes, built_from=True)
    composition = layout.composition(landscape, cells, labels, study.seed)
    strictest = composition.tail(len(labels.classes))
    purity = float(np.nanmean(strictest.filter(regex="^near_").to_numpy().diagonal()))
    among = " in other replicates" * (labels.grouped_folds is not None)
    axes = pd.DataFrame(landscape["curve_axes"], pd.Index(MINUTES[: cells.frames], name="minutes"))
    colourings = {labels.columns[role]: own for role, own in labels.by_role.items()}
    result = Result(
        command="nfkb map",
        answer=(
            f"{purity:.0%} of a cell's nearest neighbours{among} share its {labels.columns['label']} "
            f"(chance {1 / len(labels.classes):.0%}). The classifier saved with the map has {judged.sentence()}"
        ),
        tables={"composition": composition, "components": axes.rename(columns=lambda at: f"fpc_{at + 1}")},
        inputs=cells.source.inputs,
        decisions=study.decisions() | {"space": space, "umap": umap, "features": features},
        checks=[*study.checks(), *judged.checks()],
        headline=judged.headline() | {"own_neighbours": purity, "variance_shares": list(landscape["curve_shares"])},
        page=lambda result: render(result, _report(result, landscape, colourings)),
    )
    design = cells.source.design().take(cells.used)
    if (column := ligand_column(design)) and 1 < len(design.labels(column).categories) <= MOST_CLASSES:
        colourings[column] = design.labels(column)
        if (weights := _add_ligands(result, study, colourings[column], column)) is not None:
            landscape["threat"], table["threat"] = weights, threat.project(weights, threat.codon_values(cells.library))
    result.tables = {"cells": cells.spread(table), **result.tables}
    result.model = replace(classifier, parts=classifier.parts | {"landscape": landscape}).to_file()
    return result


def _add_ligands(result: Result, study: Study, ligands: pd.Categorical, column: str) -> np.ndarray | None:
    """Adds the ligands' convergence and, if they include TNF, the threat axis, whose weights are returned."""
    labels, values = study.labels, threat.codon_values(study.cells.library)
    others = [labels.by_role[role] for role in ("within", "label") if labels.columns.get(role, column) != column]
    states = others[0] if others else one_level(len(values), "all")
    result.tables["convergence"] = threat.convergence(values, ligands, states, study.seed)
    if not (axis := threat.threat_axis(values, ligands, labels.replicate, study.seed)):
        return None
    conditions = pd.DataFrame({"ligand": ligands} | ({"within": states} if others else {}))
    ranked = threat.rank_conditions(threat.project(axis.weights, values), conditions, labels.replicate)
    result.tables["threat"] = ranked
    result.headline |= {"threat_accuracy": axis.accuracy, "threat_weights": axis.codons.to_dict()}
    result.answer += (
        f" The threat axis tells TNF from the microbial ligands in {axis.accuracy:.0%} of held-out cells"
        f"{' of other replicates' * axis.grouped}; {' in '.join(ranked[list(conditions)].iloc[0])} lies highest."
    )
    return axis.weights


def _report(result: Result, landscape: Arrays, colourings: dict[str, pd.Categorical]) -> Report:
    methods = f"The landscape is {sections.description(landscape)}. {learning.training_methods(result)}"
    parts = [*sections.built(result, landscape, colourings), *sections.ligands(result)]
    return Report(_TITLE, parts, methods, learning.CITATIONS)


def _place(traces: Traces, classifier: Classifier, design: Design) -> Result:
    if not (landscape := classifier.parts.get("landscape")):
        raise InputError("That model has no landscape. Build one with `macstate nfkb map --label`, and give its model.")
    called = Called.of(traces, classifier, design)
    table = pd.concat([called.table, layout.place(landscape, called.cells, classifier.settings.classes)], axis=1)
    if "threat" in landscape:
        table["threat"] = threat.project(landscape["threat"], threat.codon_values(called.cells.library))
    composition = table.filter(regex="^near_").groupby(called.experiment).mean().set_axis(called.experiments.index)
    result = called.result("nfkb map", {"cells": called.spread(table), "composition": composition})
    methods = f"{learning.calling_methods(called)} The cells were placed on {sections.description(landscape)}."
    result.page = lambda result: render(
        result, Report(_TITLE, [sections.placed(called, table), *learning.calls(called)], methods, learning.CITATIONS)
    )
    return result
