"""`nfkb features`: the feature library, the signalling codons, and their comparison between conditions."""

from dataclasses import replace
from itertools import islice
from typing import Any, Unpack

import numpy as np
import pandas as pd

from macstate._version import __version__
from macstate.core.design import Design
from macstate.core.result import Check, Report, Result, Section
from macstate.core.running import command
from macstate.nfkb.conditions import (
    MOST_DRAWN,
    ORIGINS,
    SINGH,
    design_of,
    from_own_start,
    further_conditions,
    joined,
    members,
    pooling,
    short_hours,
)
from macstate.nfkb.library import CODONS, NAMES, feature_table, metric_table, qc_table
from macstate.nfkb.traces import FRAMES, MINUTES, Reading, Traces, read_traces
from macstate.report import comparison, curves, figures
from macstate.report.page import render
from macstate.stats.basic import adjust
from macstate.stats.groups import Comparison, compare

_OVERALL = ["responder_index", "maxAmp_early", "total_activity"]
# What was planned as the question is adjusted by itself, and not with the hundred columns that are there to explore.
_MAIN = [*CODONS, *_OVERALL]


@command
def features(
    data: Any,
    *,
    group: str | None = None,
    control: str | None = None,
    reference: str | None = None,
    within: str | None = None,
    replicate: str | None = None,
    pair: str | None = None,
    hours: float | None = None,
    published_peaks: bool = False,
    **reading: Unpack[Reading],
) -> Result:
    """Measure each cell's NF-κB time course: 190 features, seven signalling codons and six QC metrics.

    Parameters
    ----------
    data, **reading
        The traces, and how to read them: see `macstate.nfkb.traces.Reading`.
    group, control, reference, within, replicate, pair
        Conditions to compare. Replicates are the unit; a column named replicate, donor or well is used.
    hours
        Take the features of the whole trace over this time. Without it they need 8 hours, or are empty.
    published_peaks
        Repeat the slips of the authors' peak search, to compare with their numbers.

    Returns
    -------
    `result["features"]`, `["codons"]`, `["qc_features"]` and `["qc_metrics"]` have a row for each input cell.
    With a group, `["groups"]` has the comparisons and `["replicates"]` each replicate's means.
    """
    traces = read_traces(data, **reading)
    design = design_of(
        traces, group=group, control=control, reference=reference, within=within, replicate=replicate, pair=pair
    )
    library = feature_table(from_own_start(traces), hours=hours, published_peaks=published_peaks)
    quality = qc_table(traces, hours=hours)
    metrics = metric_table(quality[traces.usable], published_peaks=published_peaks).reindex(quality.index)
    codons = pd.DataFrame({code: library[codon.feature] for code, codon in CODONS.items()})
    flags = {"flags": traces.flags}
    tables = {
        "features": traces.labelled(library, traces.levels().assign(**flags)),
        "codons": traces.labelled(codons.assign(**flags)),
        "qc_features": traces.labelled(quality),
        "qc_metrics": traces.labelled(metrics),
    }
    checks = [*traces.checks, *design.checks, *pooling(design), *_empty_columns(traces, hours)]
    scores, compared = pd.concat([codons, library[_OVERALL]], axis=1), None
    if design.group:
        others = library[[name for name in NAMES[FRAMES:] if name not in _OVERALL]]
        compared = _compare(pd.concat([scores, metrics, others], axis=1), design, traces.usable)
        units = compared.replicates.keys.rename(columns={"rows": "cells"})
        tables |= {"groups": compared.table, "replicates": pd.concat([units, compared.values], axis=1)}
        checks += compared.checks
    responders = library["responder_index"][traces.usable].mean()
    return Result(
        command="nfkb features",
        answer=_answer(traces, scores, compared, design),
        tables=tables,
        inputs=traces.inputs,
        decisions=traces.decisions | design.roles() | {"hours": hours, "published_peaks": published_peaks},
        checks=checks,
        headline={"cells": len(traces), "responders": None if np.isnan(responders) else float(responders)},
        page=lambda result: render(result, _report(result, traces, design, scores, compared)),
    )


def _compare(scores: pd.DataFrame, design: Design, usable: np.ndarray) -> Comparison:
    compared = compare(scores, design, cells=True, usable=usable)
    main, p = compared.table.index.isin(_MAIN), compared.table["p"].to_numpy(float)
    adjusted = np.where(main, adjust(np.where(main, p, np.nan)), adjust(np.where(main, np.nan, p)))
    return replace(compared, table=compared.table.assign(p_adjusted=adjusted))


def _empty_columns(traces: Traces, hours: float | None) -> list[Check]:
    checks = []
    if (recorded := short_hours(traces, hours)) is not None:
        message = (
            f"Features that need more than the {recorded:.3g} h recorded are empty. "
            f"To take those of the whole trace over that time, give --hours {recorded:.3g}."
        )
        checks.append(Check("Length", "warn", message))
    if not traces.calibrated.all():
        message = "Columns that need background SDs are empty: duration and envelope 2 to 4, and the Duration metric."
        checks.append(Check("Units", "pass", message))
    if unknown := int((traces.usable & ~(traces.baseline > 0)).sum()):
        message = (
            f"{unknown:,} cells have no known baseline above 0, so max_fold_change is empty, and pk1_width assumes "
            "one of 3 background SDs. Frames before the stimulus, or a column named baseline, would give it."
        )
        checks.append(Check("Baseline", "pass", message))
    return checks


def _answer(traces: Traces, scores: pd.DataFrame, compared: Comparison | None, design: Design) -> str:
    scores = scores[traces.usable]
    answer = (
        f"Measured {len(scores):,}{f' of {len(traces):,}' * (len(scores) < len(traces))} cell{'s' * (len(traces) > 1)}"
    )
    if scores["responder_index"].notna().any():
        answer += f"; {scores['responder_index'].mean():.0%} respond"
        if (responders := scores[scores["responder_index"] == 1]).shape[0]:
            answer += f", with a median {60 * responders['PAS'].median():.0f} min to their early maximum"
    if compared is None or (main := compared.table[compared.table.index.isin(_MAIN)].dropna(subset="p")).empty:
        return f"{answer}."
    unit = f"with each {design.pair or design.replicate} as one sample"
    if not (found := int((main["p_adjusted"] < 0.05).sum())):
        return f"{answer}. No codon clearly differs between the groups, {unit}."
    best = main.iloc[[main["p"].argmin()]]
    effect, p = best[["effect", "p_adjusted"]].iloc[0]
    name = CODONS[best.index[0]].title if best.index[0] in CODONS else best.index[0]
    return (
        f"{answer}. {found} of {len(main)} comparisons differ, {unit}; most clearly {name}, "
        f"{comparison.titles(best).iloc[0]} ({effect:+.3g}, adjusted p = {p:.2g})."
    )


def _report(
    result: Result, traces: Traces, design: Design, scores: pd.DataFrame, compared: Comparison | None
) -> Report:
    if not design.group:
        design = joined(
            design, "group", further_conditions(design) or [name for name in ORIGINS if name in design.columns]
        )
    conditions = members(design.cells(), traces.usable, MOST_DRAWN) or {"all": np.flatnonzero(traces.usable)}
    frames, axis = traces.frames.max(), f"NF-κB ({traces.unit})"
    drawn = {name: traces.x[rows, :frames] for name, rows in conditions.items()}
    pages = [
        dict(islice(drawn.items(), at, at + curves.MOST_PANELS)) for at in range(0, len(drawn), curves.MOST_PANELS)
    ]
    views = {f"{next(iter(page))} to {next(reversed(page))}": page for page in pages}
    first = f" The first {MOST_DRAWN} conditions are drawn." * (len(design.cells().categories) > MOST_DRAWN)
    sections = [
        Section(
            "Every cell",
            f"A row for each cell, or for 100 at even steps, the most active on top. Gaps are grey.{first}",
            [curves.trace_heatmaps("cells", views, MINUTES[:frames], traces.unit)],
        ),
        Section(
            "Mean response",
            "Each band holds the middle half of a condition's cells. It is no confidence interval.",
            [curves.mean_curves("means", views, MINUTES[:frames], axis)],
        ),
        _codon_section(scores, conditions, spread=compared is None),
    ]
    if compared is not None and len(compared.table):
        main = compared.values[[name for name in _MAIN if name in compared.values]]
        table = compared.table[compared.table.index.isin(_MAIN)]
        sections.append(comparison.section(table, compared.replicates.keys, main, compared.replicates.of_row, scores))
    return Report("NF-κB features", sections, _methods(result, compared is not None), [SINGH])


def _codon_section(scores: pd.DataFrame, conditions: dict[str, np.ndarray], spread: bool) -> Section:
    codons = scores[list(CODONS)]
    means = pd.DataFrame({name: scores.iloc[rows].mean() for name, rows in conditions.items()}).T
    means.insert(0, "cells", list(map(len, conditions.values())))
    items: list = [means.rename_axis("mean of")]
    text = " ".join(f"{code}, {codon.title}: {codon.meaning}." for code, codon in CODONS.items())
    if len(conditions) > 1:
        standard = (means[list(CODONS)] - codons.mean()) / codons.std().replace(0, np.nan)
        items.insert(0, figures.heatmap("codons", {"": standard}, "SD"))
        text += " Colours give a condition's mean, in SDs of all cells."
    if spread and (measured := codons.dropna(axis=1, how="all")).size:
        views = {
            f"{code}: {CODONS[code].meaning}": {
                name: (values.to_numpy()[rows], np.zeros(0)) for name, rows in conditions.items()
            }
            for code, values in measured.items()
        }
        items.append(figures.distributions("spread", views))
    return Section("Signalling codons", text, items)


def _methods(result: Result, compared: bool) -> str:
    decisions = result.decisions
    peaks = "as published" if decisions["published_peaks"] else "with its two indexing errors corrected"
    text = (
        f"NF-κB traces were put on a 5-minute clock, and the trajectory features of Singh et al. (2024) were computed "
        f"over the first {min(decisions['hours'] or 8, 8):g} hours with macstate {__version__}, using the peak search "
        f"{peaks}. Late activation speed was taken as the slope at 35 minutes. {result.checks[0].message}"
    )
    if compared and (unit := decisions.get("pair") or decisions.get("replicate")):
        text += (
            f" Cells were averaged by {unit}, and the averages were compared by t-tests. Benjamini-Hochberg "
            "correction was applied across the codons and three overall measures, and separately across the rest."
        )
    return text
