"""`nfkb qc`: track filters, responders, and whether replicates agree."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from macstate.core.design import Design, one_level
from macstate.core.errors import InputError, listing
from macstate.core.result import Check, Result
from macstate.core.running import command
from macstate.nfkb import conditions, filters, qc_report
from macstate.nfkb.conditions import ORIGINS, column_like, joined, members
from macstate.nfkb.library import METRICS, feature_table, metric_table, qc_table
from macstate.nfkb.replicates import Experiments, compare_replicates
from macstate.nfkb.traces import Reading, Traces, flag_text, read_traces
from macstate.nfkb.traces.levels import STRONG_PEAK, strong_peak
from macstate.report.page import render


@command
def qc(
    data: Any,
    *,
    group: str | None = None,
    within: str | None = None,
    replicate: str | None = None,
    field: str | None = None,
    least_area: float | None = None,
    all_cells: bool = False,
    published_peaks: bool = False,
    permutations: int = 200,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> Result:
    """Filter NF-κB tracks, call responders, and test whether each condition's replicates agree.

    Parameters
    ----------
    data, **reading
        The traces, and how to read them: see `macstate.nfkb.traces.Reading`.
    group, within, replicate
        The columns that make a condition (beside any named as state, ligand, dose and the like), and the one that
        tells its experiments apart (unless named: replicate, donor, well, or else the file or worksheet).
    field
        A column of fields of view. One that got the ligand a frame late is moved into step.
    least_area
        The smallest median area, in the units of the file's `area`: 90, or 60% of the usual cell's if that is less.
    all_cells
        Compare replicates on non-responders too.
    published_peaks
        Repeat the slips of the authors' peak search, to compare with their numbers.

    Returns
    -------
    `result["cells"]` has every input cell's verdict and metrics, `["traces"]` the tracks that passed,
    `["experiments"]` their counts, and `["replicates"]` the test of each pair.
    """
    if permutations < 19:
        raise InputError("--permutations must be 19 or more, or no p-value could reach 0.05.")
    traces = read_traces(data, **reading)
    design = _design(traces, group, within, replicate)
    experiments = _experiments(design)
    checks = [*traces.checks, *design.checks]
    if field:
        traces, moved = _in_step(traces, design.labels(field), experiments)
        checks.append(moved)
    hours, length = conditions.common_hours(traces)
    scaled, units = _on_scale(traces)
    if least_area is None:
        least_area = filters.least_area_for(traces.channels.get("area"))
    failed = _filter(scaled, design, experiments, least_area)
    passed = ~np.any(list(failed.values()), axis=0)
    responds = feature_table(conditions.from_own_start(scaled), hours=hours, names=["responder_index"]).iloc[:, 0]
    responds = responds.where(traces.usable)
    tested = passed & (all_cells | (responds == 1).to_numpy())
    metrics = _metrics(qc_table(scaled, hours=hours), design, tested, published_peaks)
    by_experiment = {
        condition: {name: metrics[rows[tested[rows]]] for name, rows in own.items()}
        for condition, own in experiments.items()
    }
    pairs = compare_replicates(by_experiment, permutations, seed)
    verdicts = {"passed": passed, "reasons": flag_text(failed), "responder": responds.astype("Int8").array}
    cells = pd.concat([pd.DataFrame(verdicts), pd.DataFrame(metrics, columns=list(METRICS))], axis=1)
    counts = _counts(experiments, failed, passed, responds.to_numpy() == 1)
    settings = {"hours": hours, "all_cells": all_cells, "published_peaks": published_peaks, "least_area": least_area}
    return Result(
        command="nfkb qc",
        answer=qc_report.answer(cells, pairs),
        tables={
            "cells": traces.labelled(cells.assign(flags=traces.flags)),
            "experiments": counts,
            "replicates": pairs,
            "traces": traces.take(passed).table(),
        },
        inputs=traces.inputs,
        decisions=traces.decisions | design.roles() | settings | {"permutations": permutations, "seed": seed},
        checks=checks + length + units + qc_report.doubts(design, counts, pairs),
        headline={
            "cells": len(traces),
            "passed": int(passed.sum()),
            "pairs": pairs["verdict"].value_counts().to_dict(),
        },
        page=lambda result: render(result, qc_report.report(result, traces, experiments, passed)),
    )


def _design(traces: Traces, group: str | None, within: str | None, replicate: str | None) -> Design:
    """Pooled conditions would make outliers of the strongest responders, so columns that name them are always used."""
    design = conditions.design_of(traces, group=group, within=within, replicate=replicate)
    origins = [name for name in ORIGINS if name in design.columns and name not in design.roles().values()]
    if not design.replicate:
        design, origins = joined(design, "replicate", origins), []
    # Files that each have their own replicates, and that nothing else describes, are conditions.
    further = conditions.further_conditions(design)
    if not (further or design.group or design.within):
        further = [name for name in origins if not _is_inside_replicates(design, name)]
    if not further:
        return design
    names = [design.group, *further] if design.group else further
    found = Check("Conditions", "pass", f"Conditions were told apart by {listing(names)}.")
    return replace(joined(design, "group", names), checks=[*design.checks, found])


def _is_inside_replicates(design: Design, name: str) -> bool:
    return bool(design.columns.groupby(name)[design.replicate].nunique().max() <= 1)


def _experiments(design: Design) -> Experiments:
    everyone = np.ones(len(design.columns), bool)
    replicate = design.labels(design.replicate) if design.replicate else one_level(len(everyone), "all")
    return {
        condition: {name: rows[at] for name, at in members(replicate[rows], everyone[rows]).items()}
        for condition, rows in members(design.cells(), everyone).items()
    }


def _each(experiments: Experiments) -> list[np.ndarray]:
    return [rows for own in experiments.values() for rows in own.values()]


def _in_step(traces: Traces, field: pd.Categorical, experiments: Experiments) -> tuple[Traces, Check]:
    late = np.zeros(len(traces), bool)
    for rows in _each(experiments):
        late[rows] = filters.late_fields(traces.x[rows], field.codes[rows])
    x = np.where(late[:, None], np.c_[traces.x[:, 1:], np.full(len(traces), np.nan)], traces.x)
    message = f"Fields moved one frame earlier: {listing(field[late].unique())} ({late.sum():,} cells)."
    return replace(traces, x=x), Check("Fields", "warn" if late.any() else "pass", message)


def _on_scale(traces: Traces) -> tuple[Traces, list[Check]]:
    """Replicates are only compared with each other, so any common scale will do for the fixed thresholds."""
    if traces.calibrated.all() or not (peak := strong_peak(traces.x[~traces.calibrated])) > 0:
        return traces, []
    scaled = traces.scaled(np.where(traces.calibrated, 1, STRONG_PEAK / peak))
    message = f"For the fixed thresholds alone, the values were multiplied by {STRONG_PEAK / peak:.3g}."
    return replace(scaled, calibrated=np.ones(len(traces), bool)), [Check("Units", "pass", message)]


def _filter(traces: Traces, design: Design, experiments: Experiments, least_area: float) -> dict[str, np.ndarray]:
    failed, usable = {"no_trace": ~traces.usable}, traces.usable
    others = dict(traces.channels)
    if name := column_like(design.columns, r"(?i)(is_)?divi(des|ded|ding|sion)"):
        others["dividing"] = design.labels(name).map(str.casefold, na_action="ignore").isin(["1", "true", "yes"])
    # Cells without a label are filtered too, as an experiment of their own.
    experiment = np.full(len(traces), -1)
    for at, rows in enumerate(_each(experiments)):
        experiment[rows] = at
    for (_, frames), own in pd.Series(np.flatnonzero(usable)).groupby([experiment[usable], traces.frames[usable]]):
        rows = own.to_numpy()
        given = {role: values[rows] for role, values in others.items()}
        found = filters.track_filters(traces.x[rows, :frames], least_area=least_area, **given)
        for reason, fails in found.items():
            failed.setdefault(reason, np.zeros(len(traces), bool))[rows] = fails
    return failed


def _metrics(features: pd.DataFrame, design: Design, tested: np.ndarray, published_peaks: bool) -> np.ndarray:
    """Z-scored among each condition's tested cells."""
    metrics = np.full((len(features), len(METRICS)), np.nan)
    for rows in members(design.cells(), tested).values():
        metrics[rows] = metric_table(features.iloc[rows], published_peaks=published_peaks)
    return metrics


def _counts(
    experiments: Experiments, failed: dict[str, np.ndarray], passed: np.ndarray, responds: np.ndarray
) -> pd.DataFrame:
    kinds = {"cells": np.ones(len(passed), bool), "passed": passed, "responders": passed & responds, **failed}
    rows = [
        {"condition": condition, "replicate": name} | {kind: int(marked[own].sum()) for kind, marked in kinds.items()}
        for condition, replicates in experiments.items()
        for name, own in replicates.items()
    ]
    table = pd.DataFrame(rows, columns=["condition", "replicate", *kinds])
    table.insert(5, "responding", table["responders"] / table["passed"].where(table["passed"] > 0))
    return table
