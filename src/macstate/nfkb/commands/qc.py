"""`nfkb qc`: track filters, responders, and whether replicates agree."""

import re
from dataclasses import replace
from itertools import islice
from typing import Any, Unpack

import numpy as np
import pandas as pd

from macstate._version import __version__
from macstate.core.design import Design, one_level
from macstate.core.errors import InputError, listing
from macstate.core.result import Check, Report, Result, Section
from macstate.core.running import command
from macstate.nfkb import filters
from macstate.nfkb.conditions import MOST_DRAWN, SINGH, column_like, design_of, members, shortness
from macstate.nfkb.library import METRICS, feature_table, metric_table, qc_table
from macstate.nfkb.replicates import LEAST_CELLS, LIMIT, compare_replicates
from macstate.nfkb.traces import MINUTES, Reading, Traces, flag_text, read_traces
from macstate.nfkb.traces.levels import STRONG_PEAK, strong_peak
from macstate.report import curves, figures
from macstate.report.page import render

Experiments = dict[str, dict[str, np.ndarray]]
"""The rows of each replicate of each condition."""
_REASONS = {"no_trace": "the values are all missing or all the same", **filters.REASONS}
_CONDITION = re.compile(r"(?i)condition|group|genotype|state|polari[sz]ation|treatment|ligand|stimulus|dose")
_SHARES = {"responds": "#332288", "does not respond": "#88CCEE", "filtered out": "#C9CED6"}


@command
def qc(
    data: Any,
    *,
    group: str | None = None,
    within: str | None = None,
    replicate: str | None = None,
    field: str | None = None,
    least_area: float = filters.LEAST_AREA,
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
        The columns that make a condition (unless named: state, ligand, dose and the like), and the one that tells
        its experiments apart (unless named: replicate, well or else the file).
    field
        A column of fields of view. One that got the ligand a frame late is moved into step.
    least_area
        The smallest median area, in the units of the file's `area`.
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
    scaled, hours = _comparable(traces, checks)
    failed = _filter(scaled, design, experiments, least_area)
    passed = ~np.any(list(failed.values()), axis=0)
    responds = feature_table(scaled, hours=hours)["responder_index"].where(traces.usable)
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
        answer=_answer(cells, pairs),
        tables={
            "cells": traces.labelled(cells.assign(flags=traces.flags)),
            "experiments": counts,
            "replicates": pairs,
            "traces": traces.take(passed).table(),
        },
        inputs=traces.inputs,
        decisions=traces.decisions | design.roles() | settings | {"permutations": permutations, "seed": seed},
        checks=checks + _checks(design, counts, pairs),
        headline={
            "cells": len(traces),
            "passed": int(passed.sum()),
            "pairs": pairs["verdict"].value_counts().to_dict(),
        },
        page=lambda result: render(result, _report(result, traces, experiments, passed)),
    )


def _design(traces: Traces, group: str | None, within: str | None, replicate: str | None) -> Design:
    """Pooled conditions would make outliers of the strongest responders, so columns that name them are always used."""
    design = design_of(traces, group=group, within=within, replicate=replicate)
    if not design.replicate and "file" in design.columns and "file" not in (design.group, design.within):
        design = replace(design, replicate="file")
    named = [name for name in filter(_CONDITION.fullmatch, design.columns) if name not in design.roles().values()]
    if design.group or not (named := [name for name in named if len(design.labels(name).categories) > 1]):
        return design
    first, *rest = (pd.Series(design.labels(name)).astype("string").fillna("") for name in named)
    joined = {", ".join(named): (first.str.cat(rest, sep=" ") if rest else first).to_numpy(object)}
    found = Check("Conditions", "pass", f"Conditions were told apart by {listing(named)}.")
    return replace(
        design, columns=design.columns.assign(**joined), group=", ".join(named), checks=[*design.checks, found]
    )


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


def _comparable(traces: Traces, checks: list[Check]) -> tuple[Traces, float | None]:
    """Replicates are only compared with each other, so any common scale and any common length will do."""
    hours = None
    if recorded := shortness(traces, None):
        if (hours := (traces.frames.min() - 1) / 12) < 0.5:
            raise InputError(f"The shortest recording lasts {recorded} h, and quality control needs half an hour.")
        checks.append(Check("Length", "warn", f"Every cell is judged on its first {recorded} h, not on 8."))
    if not traces.calibrated.all() and (peak := strong_peak(traces.x[~traces.calibrated])) > 0:
        scaled = traces.scaled(np.where(traces.calibrated, 1, STRONG_PEAK / peak))
        traces = replace(scaled, calibrated=np.ones(len(traces), bool))
        message = f"For the fixed thresholds alone, the values were multiplied by {STRONG_PEAK / peak:.3g}."
        checks.append(Check("Units", "warn", message))
    return traces, hours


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
        found = filters.track_filters(traces.x[rows, :frames], least_area=least_area, calibrated=True, **given)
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


def _checks(design: Design, counts: pd.DataFrame, pairs: pd.DataFrame) -> list[Check]:
    names = counts["condition"] + ", " + counts["replicate"]
    alone = counts["condition"].drop_duplicates(keep=False)
    ranges = counts[counts["passed"] >= LEAST_CELLS].groupby("condition", sort=False)["responding"].agg(np.ptp)
    lossy, uneven = names[counts["passed"] < counts["cells"] / 2], ranges.index[ranges > 0.3]
    undecided = pairs.loc[pairs["verdict"] == "too few cells", "condition"].unique()
    doubts = {
        "Filters": len(lossy) and f"Over half of the tracks fail in {listing(lossy)}. See experiments.csv for why.",
        "Conditions": len(pairs) and not design.group
        and f"All cells were taken as one condition, with each {design.replicate} a replicate. If not, give --group.",
        "Replicates": len(alone) and f"With one replicate there is nothing to compare: {listing(alone)}."
        + " Name the column of experiments with --replicate." * (not design.replicate),
        "Responders": len(uneven)
        and f"The share of responders differs by over 30 points between replicates of {listing(uneven)}.",
        "Cells": len(undecided)
        and f"Too few responding cells to judge some replicates of {listing(undecided)}: the test needs "
        f"{LEAST_CELLS} in each, and with under about 100 chance alone can pass its limit.",
    }  # fmt: skip
    return [Check(title, "warn", message) for title, message in doubts.items() if message]


def _answer(cells: pd.DataFrame, pairs: pd.DataFrame) -> str:
    kept = cells[cells["passed"]]
    answer = f"{len(kept):,} of {len(cells):,} tracks pass the filters"
    answer += f", and {kept['responder'].mean():.0%} of those respond." if kept["responder"].notna().any() else "."
    if not len(judged := pairs[pairs["verdict"] != "too few cells"]):
        return answer
    answer += f" {(judged['verdict'] == 'agree').sum()} of {len(judged)} pairs of replicates agree."
    if len(differing := judged[judged["verdict"] == "differ"]):
        worst = differing.loc[differing["largest"].idxmax()]
        answer += (
            f" Furthest apart are {worst['first']} and {worst['second']} of {worst['condition']}, in {worst['metric']} "
            f"({worst['largest']:.2f}; the limit is {LIMIT}, and shuffled cells give {worst['null_mean']:.2f})."
        )
    return answer


def _report(result: Result, traces: Traces, experiments: Experiments, passed: np.ndarray) -> Report:
    counts, pairs, decisions = result["experiments"], result["replicates"], result.decisions
    counts = counts.set_index((counts["condition"] + ", " + counts["replicate"]).rename("experiment")).iloc[:, 2:]
    sizes = [counts["responders"], counts["passed"] - counts["responders"], counts["cells"] - counts["passed"]]
    shares = pd.concat(sizes, axis=1, keys=_SHARES).div(counts["cells"], axis=0).head(MOST_DRAWN)
    reasons = " ".join(f"{name}: {meaning}." for name, meaning in _REASONS.items() if name in counts)
    sections = [
        Section(
            "Tracks",
            "A responder stays above 3 SD of its own noise for 25 minutes in the first four hours. "
            f"The filters that applied, of which a track may fail several: {reasons}",
            [figures.stacked_bars("tracks", {"": shares}, "Share of tracks", _SHARES), counts],
        )
    ]
    if len(judged := pairs.dropna(subset="largest").sort_values("largest", ascending=False)):
        judged = judged.set_index(
            (judged["condition"] + ": " + judged["first"] + " vs " + judged["second"]).rename("pair")
        )
        distances = judged[[*METRICS, "null_mean"]].rename(columns={"null_mean": "shuffled"}).head(MOST_DRAWN)
        text = (
            f"The Jensen-Shannon distance between two replicates' cells is 0 if they are alike and 1 if apart. They "
            f"agree if all six are under {LIMIT}. The last column is the largest of the six with the cells shuffled "
            "between the two. The p-value is of cells, and says nothing about a treatment."
        )
        shown = judged[["verdict", "largest", "metric", "null_mean", "null_95", "p", "n_first", "n_second"]]
        sections.append(Section("Replicates", text, [figures.heatmap("distances", {"": distances}, "", False), shown]))
    frames = traces.frames.max()
    views = {
        condition: {name: traces.x[rows[passed[rows]], :frames] for name, rows in islice(own.items(), MOST_DRAWN)}
        for condition, own in islice(experiments.items(), MOST_DRAWN)
    }
    means = curves.mean_curves("means", views, MINUTES[:frames], f"NF-κB ({traces.unit})")
    sections.append(Section("Mean response", "Each replicate's passing tracks; bands hold their middle half.", [means]))
    methods = (
        f"Tracks were filtered and responders called as in Singh et al. (2024), with macstate {__version__}. Six "
        f"metrics of {'all passing' if decisions['all_cells'] else 'the responding'} cells were z-scored within each "
        "condition, and replicates were compared by the Jensen-Shannon distance on Freedman-Diaconis bins, with a "
        f"limit of {LIMIT} and a null of {decisions['permutations']} permutations of the cells."
    )
    return Report("NF-κB quality control", sections, methods, [SINGH])
