"""The report of `boolean-network`."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from macstate._version import __version__
from macstate.core.result import Figure, Page, Report, Result, Section
from macstate.discover.network.build import MOST_STEP_GENES, Network, Settings
from macstate.discover.network.explorer import MOST_DRAWN, explorer
from macstate.discover.network.levels import Levels
from macstate.expression.methods.smart import Smart
from macstate.report import figures
from macstate.report.lines import lines
from macstate.report.page import render

_MOST_PATHS = 20
_MEANINGS = {
    "lohi": "A low ⇒ B high",
    "lolo": "A low ⇒ B low",
    "hihi": "A high ⇒ B high",
    "hilo": "A high ⇒ B low",
    "eqv": "equivalent",
    "opp": "opposite",
}
_CITATIONS = [
    "Sahoo D, Dill DL, Gentles AJ, Tibshirani R, Plevritis SK (2008). Boolean implication networks derived from "
    "large scale, whole genome microarray datasets. Genome Biology.",
    Smart.citation,
]


def page(
    levels: Levels,
    thresholds: np.ndarray | None,
    network: Network,
    settings: Settings,
    path: int | None,
    result: Result,
) -> Page:
    columns = [name for role in ("label", "study") if (name := result.decisions[role])]
    widget = explorer(levels, thresholds, network, settings.rule, path, columns)
    guide = (
        f"The graph has up to {MOST_DRAWN} clusters, those of the path in blue (negative weight) and red (positive). "
        "Click one for its genes and relations, and a gene or a related cluster for the scatter. Samples in the grey "
        "bands are not counted, and a yellow quadrant is sparse."
    )
    guide += " The input holds calls only, so points are spread at random inside their square." * levels.called
    if (drawn := len(widget.data["names"])) < (samples := levels.values.shape[1]):
        guide += f" {drawn:,} random samples are drawn, and all {samples:,} are counted."
    relations = pd.DataFrame(
        {"meaning": _MEANINGS, "ordered pairs": {name: f"{n:,}" for name, n in result.headline["relations"].items()}}
    )
    sections = [
        Section("Explorer", guide, [widget]),
        *(_paths(result) if path is not None else ()),
        _sizes(result["cluster_sizes"], settings.jaccard),
        Section(
            "Relations",
            "Each pair counts from both of its genes. genes.csv has every gene's own counts.",
            [relations.rename_axis("relation")],
        ),
    ]
    return render(result, Report("Boolean network", sections, _methods(result), _CITATIONS))


def _paths(result: Result) -> Iterator[Section]:
    steps = result["signature"].reset_index().groupby("step", sort=False)
    table = steps.agg(
        weight=("weight", "first"), genes=("gene", "size"), first=("gene", lambda own: ", ".join(own[:10]))
    )
    why = "The path that orders the labels best." if "calls" in result.tables else (
        "The path from the first cluster; --label would choose one by your classes."
    )  # fmt: skip
    yield Section(
        "The path",
        f"{why} Its two sides are seldom high together, and an outer step is high only where the inner one is. A step "
        "is a cluster with those equivalent to it. All of its genes are in signature.csv.",
        [table.rename(columns={"first": "first genes"})],
    )
    if "calls" in result.tables:
        calls = result["calls"]
        scores = {
            str(label): (own.to_numpy(), own.to_numpy())
            for label, own in calls.groupby("label", observed=True)["score_training"]
        }
        yield Section(
            "Held-out accuracy",
            "The network was built, and its path chosen, anew without each fold. An AUC is the share of pairs of "
            "held-out samples, of one fold or one study, that come in the order that training gave: 0.5 is chance.",
            [result["held_out"].sort_index(kind="stable")],
        )
        yield Section(
            "Training samples",
            "These samples chose the path, so its scores and AUC look better here than they will in new ones. "
            "The plot pools the studies; the AUC and the labels' order come from inside each.",
            [
                figures.distributions("path_scores", {"Path score": dict(sorted(scores.items(), key=_median))}),
                result["paths"].head(_MOST_PATHS),
            ],
        )


def _median(group: tuple[str, tuple[np.ndarray, np.ndarray]]) -> float:
    return float(np.median(group[1][0]))


def _sizes(sizes: pd.DataFrame, jaccard: float) -> Section:
    counts = sizes.pivot_table("clusters", "size", "jaccard", "sum", fill_value=0)
    counts = counts.rename(columns=lambda cut: f"{cut:g}" + " (used)" * (cut == jaccard))
    shared = counts[counts.index > 1]
    table = pd.DataFrame(
        {
            "clusters": counts.sum(),
            "of 2 genes or more": shared.sum(),
            "genes in those": shared.mul(shared.index, axis=0).sum(),
            "largest": counts.gt(0).iloc[::-1].idxmax(),
        }
    )
    return Section(
        "Cluster sizes",
        "A long, flat tail is one cluster that has swallowed many. If it joins genes that you want apart, raise "
        "the Jaccard cut; if nearly all genes are alone, lower it.",
        [_size_curves(counts.iloc[::-1].cumsum().iloc[::-1]), table],
    )


def _size_curves(at_least: pd.DataFrame) -> Figure:
    figure = lines("cluster_sizes", {"": at_least.where(at_least > 0)}, "Genes", "Clusters of this size or more")
    spec = figure.views[""]
    spec["layout"] |= {"legend": {"title": {"text": "--jaccard"}}}
    for axis in ("xaxis", "yaxis"):
        spec["layout"][axis] |= {"type": "log", "dtick": "D2", "minorloglabels": "complete"}
    for trace in spec["data"]:
        trace["line"] |= {"shape": "vh", "width": 4 if "used" in trace["name"] else 1.5}
    return figure


def _methods(result: Result) -> str:
    chosen = result.decisions
    text = (
        f"A Boolean implication network (Sahoo et al. 2008) was built with macstate {__version__}, from calls of low "
        "and high expression 0.5 log2 units on either side of each gene's StepMiner threshold. A quadrant was sparse "
        f"at a statistic above {chosen['min_statistic']:g} and an error of {chosen['max_error']:g} or less. The false "
        f"discovery rate came from shuffling each gene's calls (rounds: {chosen['permutations']}). Clusters were the "
        f"connected components of the equivalences with a Jaccard index above {chosen['jaccard']:g}, and were linked "
        "by a majority of their sampled genes. Paths followed Ghosh et al. (2023)."
    )
    if "calls" in result.tables:
        text += (
            f" Each was scored by the weighted means of up to {MOST_STEP_GENES} genes a step, and the one with the "
            "best mean AUC between two labels was chosen. Cross-validation repeated all of this without each fold."
        )
    return f"{text} {result.answer}"
