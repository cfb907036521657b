"""The parts of the reports on training and calling."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np
import pandas as pd

from macstate._version import __version__
from macstate.core.result import Result, Section
from macstate.nfkb.learn.calling import Called
from macstate.nfkb.learn.cells import Cells, hours_of
from macstate.nfkb.learn.elimination import KEPT_SHARE
from macstate.nfkb.learn.evaluation import GROUPED, RANDOM
from macstate.nfkb.learn.labels import FOLDS
from macstate.nfkb.learn.methods import METHODS
from macstate.nfkb.learn.null import ROUNDS
from macstate.nfkb.library import CODONS
from macstate.nfkb.traces import MINUTES
from macstate.report import comparison, curves, figures, plotting
from macstate.report.lines import lines

CITATIONS = [
    "Singh A, Sen S, Iter M, Adelaja A, Luecke S, Guo X, Hoffmann A. Cell Systems 15:563 (2024).",
]
_MOST_FEATURES, _MOST_ROWS, _MOST_VIEWS = 20, 60, 30
_CODON_COLOURS = dict(zip(CODONS, plotting.PALETTE, strict=False))


def class_colours(classes: list[str]) -> dict[str, str]:
    return dict(zip(classes, cycle(plotting.PALETTE)))


def by_class(table: pd.DataFrame, prefix: str) -> pd.DataFrame:
    return table.filter(regex=f"^{prefix}").rename(columns=lambda name: name.removeprefix(prefix))


def matrix(table: pd.DataFrame, rows: str, columns: str, values: str) -> pd.DataFrame:
    """A long table as a matrix, in order of appearance."""
    wide = table.pivot(index=rows, columns=columns, values=values)
    return wide.reindex(index=table[rows].unique(), columns=table[columns].unique())


def _splits(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The stricter first."""
    return {split: own for split in (GROUPED, RANDOM) if len(own := table[table["split"] == split])}


def mean_curves(cells: Cells, groups: pd.Categorical, kind: str) -> Section:
    names = groups.remove_unused_categories().categories[:_MOST_ROWS]
    own = {name: cells.x[groups == name] / cells.scale for name in names}
    figure = curves.mean_curves("curves", {"": own}, MINUTES[: cells.frames], f"NF-κB ({cells.source.unit})")
    return Section("Traces", f"Each {kind}'s mean, and the middle half of its cells.", [figure])


def accuracy(result: Result) -> list[Section]:
    views = {split: matrix(own, "class", "called", "fraction") for split, own in _splits(result["confusion"]).items()}
    f1 = matrix(result["classes"], "class", "split", "f1").add_prefix("F1, ")
    text = (
        "Rows are true classes, and columns the mean probability given to each class (the confusion fraction). "
        "Held-out replicates show what to expect of a new experiment. Random cells share their dish with the "
        "training cells, and flatter."
    )
    items = [figures.heatmap("confusion", views, "Fraction", False), result["scores"].set_index("split"), f1]
    sections = [Section("Accuracy", text, items)]
    if len(found := result["experiments"].head(_MOST_ROWS)):
        names = found.filter(["label", "within", "replicate"]).agg(", ".join, axis=1)
        means = by_class(found, "p_").set_axis(names + np.where(found["right"], "", " (missed)"))
        text = "Mean probabilities of each experiment's cells, from the model that never saw its replicate."
        sections.append(Section("Experiments", text, [figures.heatmap("experiments", {"": means}, "Mean", False)]))
    return sections


def features(result: Result) -> Section:
    table, classes = result["importance"], result.headline["classes"]
    columns = {"All classes": "importance"} | {name: f"shap_{name}" for name in classes}
    views = {
        view: table.nlargest(_MOST_FEATURES, column).rename(columns={column: "value", "codon": "kind"})
        for view, column in columns.items()
    }
    codons = by_class(result["codons"], "shap_")
    shares = (codons / codons.sum().replace(0, 1)).T
    text = (
        "SHAP importances of the library's features in the paper's XGBoost model, on held-out cells. Each feature "
        "counts for the signalling codon that it measures: "
        f"{'; '.join(f'{name}, {codon.title}' for name, codon in CODONS.items())}."
    )
    items: list = [
        figures.bars("importance", views, "Mean |SHAP|, log odds", _CODON_COLOURS),
        figures.stacked_bars("codons", {"": shares}, "Share of a class's importance", _CODON_COLOURS),
    ]
    return Section("Features", text, items)


def elimination(table: pd.DataFrame) -> Section:
    names = {"macro_f1": "cells kept apart", "macro_f1_selection": "cells that chose the features"}
    strata = dict(list(table.groupby("within", sort=False))) if "within" in table else {"": table}
    views = {name: own.iloc[1:].set_index("size")[list(names)].rename(columns=names) for name, own in strata.items()}
    text = (
        "The feature that is missed least was removed, again and again. The selected set is the smallest that keeps "
        f"{KEPT_SHARE:.0%} of the score of all features."
    )
    chosen = table[table["selected"]].drop(columns="selected")
    chosen = chosen.assign(features=chosen["features"].str.replace(";", ", ")).set_index(chosen.columns[0])
    return Section("Elimination", text, [lines("elimination", views, "Features", "Macro-F1"), chosen])


def specificity(result: Result) -> list[Section]:
    reference = result.decisions["reference"]
    f1 = {split: matrix(own, "within", "class", "f1") for split, own in _splits(result["strata_classes"]).items()}
    changes = {
        f"{name}, {split}": matrix(own, "class", "called", "change")
        for split, table in _splits(result["strata_confusion"]).items()
        for name, own in table.groupby("within", sort=False)
        if name != reference and own["change"].notna().any()
    }
    correlation = matrix(result["strata_correlation"], "within", "other", "r")
    text = (
        f"A classifier was trained inside each stratum. First each class's F1; then how its confusion differs from "
        f"that in {reference}; then the correlation between the strata's SHAP importances."
    )
    items: list = [
        result["strata"].set_index("within")[
            ["split", "macro_f1", "worst_fold", "best_fold", "change", "p_above_chance"]
        ],
        figures.heatmap("strata", f1, "F1", False),
        figures.heatmap("changes", changes, "Change"),
        figures.heatmap("correlation", {"": correlation}, "r"),
    ]
    falls = (
        f"The features that tell two classes apart best in {reference}, and the log2 fall of their Jensen-Shannon "
        "distance in each other stratum. Above 0, the classes have become more alike."
    )
    return [
        Section("Specificity", text, items),
        Section("Lost differences", falls, [figures.heatmap("falls", _falls(result["divergence"]), "log2 fall")]),
    ]


def _falls(table: pd.DataFrame) -> Mapping[str, pd.DataFrame]:
    views = {}
    for (first, second), own in list(table.groupby(["class", "other"], sort=False))[:_MOST_VIEWS]:
        best = own.drop_duplicates("feature").nlargest(_MOST_FEATURES, "distance_reference")["feature"]
        views[f"{first} and {second}"] = matrix(own, "feature", "within", "log2_fall").loc[best]
    return views


def training_methods(result: Result) -> str:
    decisions, null = result.decisions, ""
    if result.headline["macro_f1_grouped"] is not None:
        null = (
            f", and by holding out whole levels of {decisions['replicate']}, on which probabilities were calibrated. "
            f"The p-value is from {ROUNDS} exchanges of labels among whole experiments, with a linear discriminant "
            "trained anew for each"
        )
    return (
        f"The first {hours_of(decisions['frames_used'])} of {result.headline['cells']:,} NF-κB traces were classified "
        f"by {decisions['label']} (macstate {__version__}), with {METHODS[decisions['method']].description}. Gaps were "
        "filled linearly. Classes were weighted equally, and scaling and feature selection were done inside each "
        f"training part. Accuracy was measured by {FOLDS}-fold cross-validation of cells{null}."
    )


def calls(called: Called) -> list[Section]:
    found, classes = called.experiments, called.classifier.settings.classes
    shown = found.head(_MOST_ROWS)
    shown = shown.set_axis(shown.index + np.where(shown["reason"] == "", "", " (no call)"))
    views = {"Mean probability": by_class(shown, "p_"), "Share of cells": by_class(shown, "share_")}
    text = (
        f"{called.classifier.credentials()} Single cells vary widely, so even a pure culture spreads over the classes: "
        "read the call for the experiment, and not the shares as a mixture. The speed of the rise weighs heavily, so "
        "check below that time 0 is the stimulus: one frame's error changes many cells' calls."
    )
    items: list = [
        figures.stacked_bars("calls", views, "", class_colours(classes)),
        found[["call", "reason", "cells", "best", "lead", "novelty", "unlike_cells"]],
    ]
    experiments = pd.Categorical.from_codes(called.experiment, found.index)
    sections = [
        Section("Calls", text, items),
        mean_curves(called.cells, experiments, "experiment"),
    ]
    if (own := called.comparison) and len(own.table):
        scores = called.table.filter(regex="^p_")
        sections.append(comparison.section(own.table, own.replicates.keys, own.values, own.replicates.of_row, scores))
    return sections


def calling_methods(called: Called) -> str:
    own = called.classifier.settings
    return (
        f"The first {hours_of(own.frames)} of {len(called.table):,} NF-κB traces were classified by {own.label} "
        f"(macstate {__version__}), with {METHODS[own.method].description}. {called.classifier.credentials()} An "
        f"experiment was given the class with the highest mean probability if that led by over {own.least_lead:.2f}, "
        "unless its traces were unlike the training experiments, or a linear discriminant found that another class "
        "fitted them with the stimulus up to 10 minutes early or 15 late."
    )
