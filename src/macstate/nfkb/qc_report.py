"""What `nfkb qc` says and draws."""

from itertools import islice

import numpy as np
import pandas as pd

from macstate._version import __version__
from macstate.core.design import Design
from macstate.core.errors import listing
from macstate.core.result import Check, Report, Result, Section
from macstate.nfkb import filters
from macstate.nfkb.conditions import MOST_DRAWN, SINGH
from macstate.nfkb.library import METRICS
from macstate.nfkb.replicates import LEAST_CELLS, LIMIT, Experiments
from macstate.nfkb.traces import MINUTES, Traces
from macstate.report import curves, figures

_REASONS = {"no_trace": "the values are all missing or all the same", **filters.REASONS}
_SHARES = {"responds": "#332288", "does not respond": "#88CCEE", "filtered out": "#C9CED6"}


def doubts(design: Design, counts: pd.DataFrame, pairs: pd.DataFrame) -> list[Check]:
    names = counts["condition"] + ", " + counts["replicate"]
    alone = counts["condition"].drop_duplicates(keep=False)
    ranges = counts[counts["passed"] >= LEAST_CELLS].groupby("condition", sort=False)["responding"].agg(np.ptp)
    lossy, uneven = names[counts["passed"] < counts["cells"] / 2], ranges.index[ranges > 0.3]
    undecided = pairs.loc[pairs["verdict"] == "too few cells", "condition"].unique()
    found = {
        "Filters": len(lossy) and f"Over half of the tracks fail in {listing(lossy)}. See experiments.csv for why.",
        "Conditions": len(pairs) and not design.group
        and f"All cells were taken as one condition, with each {design.replicate} a replicate. If not, give --group.",
        "Replicates": len(alone) and (
            f"With one replicate there is nothing to compare: {listing(alone)}." if design.replicate
            else "No replicates were compared. If there are any, name their column with --replicate."
        ),
        "Responders": len(uneven)
        and f"The share of responders differs by over 30 points between replicates of {listing(uneven)}.",
        "Cells": len(undecided)
        and f"Too few responding cells to judge some replicates of {listing(undecided)}: the test needs "
        f"{LEAST_CELLS} in each, and with under about 100 chance alone can pass its limit.",
    }  # fmt: skip
    return [Check(title, "warn", message) for title, message in found.items() if message]


def answer(cells: pd.DataFrame, pairs: pd.DataFrame) -> str:
    kept = cells[cells["passed"]]
    text = f"{len(kept):,} of {len(cells):,} tracks pass the filters"
    text += f", and {kept['responder'].mean():.0%} of those respond." if kept["responder"].notna().any() else "."
    if not len(judged := pairs[pairs["verdict"] != "too few cells"]):
        return text
    text += f" {(judged['verdict'] == 'agree').sum()} of {len(judged)} pairs of replicates agree."
    if len(differing := judged[judged["verdict"] == "differ"]):
        worst = differing.loc[differing["largest"].idxmax()]
        text += (
            f" Furthest apart are {worst['first']} and {worst['second']} of {worst['condition']}, in {worst['metric']} "
            f"({worst['largest']:.2f}; the limit is {LIMIT}, and shuffled cells give {worst['null_mean']:.2f})."
        )
    return text


def report(result: Result, traces: Traces, experiments: Experiments, passed: np.ndarray) -> Report:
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
