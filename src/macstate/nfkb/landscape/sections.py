"""The parts of the report on a landscape."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from macstate.core.result import Result, Section
from macstate.nfkb.learn import Arrays
from macstate.nfkb.learn.calling import Called
from macstate.nfkb.learn.sections import by_class, class_colours, matrix
from macstate.nfkb.traces import MINUTES
from macstate.report import figures
from macstate.report.lines import lines
from macstate.stats.embedding import NEIGHBOURS

_SHOWN_COMPONENTS, _MOST_VIEWS, _MOST_ROWS = 4, 12, 60
_REFERENCE, _GREY = "reference cells", "#D5DAE0"


def description(landscape: Arrays) -> str:
    count = landscape["points"].shape[1]
    space = f"{count} functional principal components of the curves"
    if "features" in landscape:
        space = f"{count} features with the highest SHAP importance ({', '.join(landscape['features'])})"
    how = "the first two principal components" if "features" in landscape else "the first two"
    return f"{how if 'plane' in landscape else 'a UMAP'} of the {space}, with equally many cells of each class"


def _plane(landscape: Arrays, places: np.ndarray) -> pd.DataFrame:
    name = "UMAP" if "plane" not in landscape else "PC" if "features" in landscape else "Functional PC"
    return pd.DataFrame(places, [""] * len(places), [f"{name} 1", f"{name} 2"])


def built(result: Result, landscape: Arrays, colourings: Mapping[str, pd.Categorical]) -> list[Section]:
    views = {name: pd.Series(values[landscape["rows"]]) for name, values in colourings.items()}
    shares = {
        f"Among {neighbours}": by_class(own.set_index("class"), "near_")
        for neighbours, own in reversed(list(result["composition"].groupby("neighbours")))
    }
    names = [f"{at + 1} ({share:.0%})" for at, share in enumerate(landscape["curve_shares"])]
    axes = pd.DataFrame(landscape["curve_axes"], MINUTES[: len(landscape["curve_axes"])] / 60, names)
    return [
        Section(
            "Landscape",
            f"This is {description(landscape)}.",
            [figures.scatter("landscape", _plane(landscape, landscape["places"]), views)],
        ),
        Section(
            "Neighbourhoods",
            f"For each class (row), the share of every class among its cells' nearest (up to {NEIGHBOURS}), in all "
            f"dimensions. Chance is {1 / len(result.headline['classes']):.2f}.",
            [figures.heatmap("neighbourhoods", shares, "Share", False)],
        ),
        Section(
            "Components",
            "The main ways in which curves differ from their mean, with their shares of the variance.",
            [lines("components", {"": axes.iloc[:, :_SHOWN_COMPONENTS]}, "Hours from the stimulus", "Weight")],
        ),
    ]


def ligands(result: Result) -> list[Section]:
    sections = []
    if "threat" in result.tables:
        table = result["threat"].head(_MOST_ROWS)
        names = table.filter(["ligand", "within"]).astype(str).agg(", ".join, axis=1)
        bars = pd.DataFrame({"value": table["threat"], "kind": table["ligand"]}).set_axis(names)
        weights = pd.DataFrame([result.headline["threat_weights"]], ["weight"])
        text = (
            "The linear discriminant of TNF against the microbial ligands, on six signalling codons. It puts "
            f"{result.headline['threat_accuracy']:.0%} of held-out cells on the right side. 0 is midway."
        )
        figure = figures.bars("threat", {"": bars}, "Mean threat, SDs", class_colours(list(table["ligand"].unique())))
        sections.append(Section("Threat axis", text, [figure, weights]))
    if len(table := result.tables.get("convergence", pd.DataFrame())):
        pairs = table.assign(pair=table["ligand"] + " and " + table["other"], excess=table["separation"] - 1)
        text = (
            "How much further two ligands' cells lie from each other than from their own kind, in the same six codons. "
            "At 0 they have converged."
        )
        figure = figures.heatmap("convergence", {"": matrix(pairs, "pair", "within", "excess")}, "Excess", False)
        sections.append(Section("Convergence", text, [figure]))
    return sections


def placed(called: Called, table: pd.DataFrame) -> Section:
    """The reference cells by class, then each experiment's cells over them."""
    landscape, classes = called.classifier.parts["landscape"], called.classifier.settings.classes
    plane = _plane(landscape, np.vstack([landscape["places"], table[["map_1", "map_2"]]]))
    old, new = landscape["labels"], np.full(len(table), -1)
    views = {}
    for at, name in enumerate(called.experiments.index[:_MOST_VIEWS]):
        own = np.where(called.experiment == at, table["call"].cat.codes + 1, -1)
        codes = np.r_[np.zeros_like(old), own]
        views[f"Your cells: {name}"] = pd.Series(pd.Categorical.from_codes(codes, [_REFERENCE, *classes]))
    views["The reference cells"] = pd.Series(pd.Categorical.from_codes(np.r_[old, new], classes))
    figure = figures.scatter("landscape", plane, views, class_colours(classes) | {_REFERENCE: _GREY})
    return Section("Landscape", f"Your cells, coloured by their calls, on {description(landscape)}.", [figure])
