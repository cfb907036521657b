"""The report of `movie motility`."""

import numpy as np
import pandas as pd

from macstate._version import __version__
from macstate.core.result import Report, Result, Section
from macstate.movie.motion import judging
from macstate.movie.motion.findings import Findings
from macstate.movie.motion.verdict import CONTROL
from macstate.report import comparison, figures, paths, plotting
from macstate.stats.basic import cross_counts

_MOST_VIEWS, _MOST_TRACKS, _MOST_STEPS = 24, 150, 60
_AXES = {"speed": "Running speed (µm/min)", "persistence": "Running persistence"}
_UNITS = {"µm/min": ["speed", "median_speed", "net_speed"], "µm²": ["spread", "area"], "µm²/min": ["diffusion"]}
_CLASSIFIERS = {
    "lda": "linear discriminant analysis with shrinkage and equal weight for each movie",
    "qda": "quadratic discriminant analysis with equal weight for each movie",
    "svm": "SMOTE and a support vector machine with an RBF kernel",
}
_DRIFT = {
    "auto": " Jolts of the stage, and creep that unmoving cells or marks shared, were taken out.",
    "all": " The median step of each movie's cells was taken out as drift.",
}
_CITATION = (
    "Kesapragada M et al. A data-driven approach to establishing cell motility patterns as predictors of macrophage "
    "subtypes and their relation to cell morphology."
)


def report(result: Result, found: Findings) -> Report:
    design = found.tracks.design
    labels = design.cells() if design.group else pd.Categorical(result["cells"]["movie"])
    members = {
        level: rows
        for code, level in enumerate(labels.categories[:_MOST_VIEWS])
        if len(rows := np.flatnonzero(found.clock.usable & (labels.codes == code)))
    }
    sections = [
        _groups(result, found, members),
        _classifier(found),
        _tracks(result, found, members),
        _curves(result["curves"]),
        _msd(result),
        _classes(result, found, labels),
        _modes(found),
    ]
    return Report("Shape and motility", [own for own in sections if own], _methods(result, found), [_CITATION])


def _groups(result: Result, found: Findings, members: dict[str, np.ndarray]) -> Section:
    named = {name: f"{name} ({unit})" for unit, names in _UNITS.items() for name in names}
    values, tests = found.values.rename(columns=named), found.comparison
    if tests and len(tests.table):
        table, means = tests.table.rename(named), tests.values.rename(columns=named)
        return comparison.section(table, tests.replicates.keys, means, tests.replicates.of_row, values)
    views = {
        name: {level: (own.to_numpy()[rows], np.array([own.iloc[rows].median()])) for level, rows in members.items()}
        for name, own in values.items()
    }
    text = "Violins show the cells, and points their medians. To compare conditions, give --group."
    return Section("Features", text, [figures.distributions("features", views)])


def _classifier(found: Findings) -> Section | None:
    verdict = found.verdict
    if verdict.table is None:
        return None
    text = (
        f"{verdict.sentence} Only the grouped scores say how a new movie would fare. Those from a random split of the "
        "cells let a classifier recognise each movie. The control sees the recording settings, and never a cell."
    )
    items: list = [verdict.table.T.dropna(how="all")]
    if verdict.confusion is not None:
        own, control = verdict.table.iloc[0], verdict.table.loc[CONTROL]
        scores = {
            "Held-out movies": (own["macro_f1_grouped"], "result"),
            "Shuffled labels: mean": (own["null_mean"], "to beat"),
            "Shuffled labels: 95th percentile": (own["null_95"], "to beat"),
            "Recording settings alone": (control["macro_f1_grouped"], "to beat"),
            "Random split of cells": (own["macro_f1"], "too optimistic"),
        }
        table = pd.DataFrame.from_dict(scores, orient="index", columns=["value", "kind"])
        colours = {"result": plotting.PALETTE[0], "to beat": "#9AA1AB", "too optimistic": plotting.PALETTE[3]}
        shares = verdict.confusion.div(verdict.confusion.sum(axis=1), axis=0).add_prefix("called ")
        items = [
            figures.bars("classifier", {"": table}, "Macro-F1", colours),
            figures.heatmap("confusion", {"": shares}, "Share of the row", diverging=False),
            *items,
        ]
    return Section("Do the cells tell their group?", text, items)


def _tracks(result: Result, found: Findings, members: dict[str, np.ndarray]) -> Section | None:
    if not members:
        return None
    own = found.clock.paths
    flat, ends = own.position[:, :2] @ [1, 1j], own.lengths.cumsum()
    points = int(min(np.median(own.lengths[found.clock.usable]), _MOST_STEPS + 1))

    def path(track: int) -> np.ndarray:
        whole = flat[ends[track] - own.lengths[track] : ends[track]]
        return whole[:points] - whole[0]

    drawn = {level: list(map(path, rows[:: len(rows) // _MOST_TRACKS + 1])) for level, rows in members.items()}
    angles = {level: result["cells"]["direction"].iloc[rows].dropna().to_numpy() for level, rows in members.items()}
    text = (
        f"The first {(points - 1) * found.clock.step:,.5g} min of up to {_MOST_TRACKS} tracks, from a common start, "
        "and the direction in which each whole track ends, as seen in the image. Without a gradient, expect a circle."
    )
    return Section("Tracks", text, [paths.tracks("tracks", drawn, "µm"), paths.rose("directions", angles)])


def _curves(curves: pd.DataFrame) -> Section | None:
    if curves.empty:
        return None
    views = {
        f"{measure}, by {by.replace('_', ' ')}": (
            {
                level + " (one replicate)" * (own["unit"].iloc[0] == "cells"): own.set_index("minutes")
                for level, own in table.groupby("level", sort=False)
            },
            _AXES[measure],
        )
        for (by, measure), table in curves.groupby(["by", "measure"], sort=False)
    }
    text = (
        "Speed is the path so far over the time so far, and persistence the distance from the start over that path. "
        "Lines are Gaussian processes through the means of the replicates, and bands their 95% intervals. With one "
        "replicate, the band comes from its cells, and says nothing about the next."
    )
    return Section("Curves", text, [paths.intervals("curves", views, "Minutes since the start of the track")])


def _msd(result: Result) -> Section:
    table = result["msd"].rename(columns={"msd": "mean", "fitted": "curve"})
    curves = [(movie, own.set_index("minutes")) for movie, own in table.groupby("movie", sort=False)]
    size = len(plotting.PALETTE)
    views = {
        f"Movies {at + 1} to {min(at + size, len(curves))}": (dict(curves[at : at + size]), "MSD (µm²)")
        for at in range(0, min(len(curves), size * _MOST_VIEWS), size)
    }
    text = (
        "Each movie's mean squared displacement, and its fit by a persistent random walk (diffusion, in µm²/min) that "
        "is seen with noise. Steps as short as the noise are mostly the outline's jitter, and not migration."
    )
    shown = [
        "cells",
        "minutes",
        "pixel_um",
        "frame_minutes",
        "drift_um",
        "diffusion",
        "persistence_minutes",
        "noise_um",
    ]
    return Section(
        "Movies", text, [*([paths.intervals("msd", views, "Lag (min)")] if views else []), result["movies"][shown]]
    )


def _classes(result: Result, found: Findings, labels: pd.Categorical) -> Section | None:
    if not found.classes:
        return None
    calls, centres, silhouettes = found.classes
    cells = result["cells"].set_index(result["cells"]["movie"].astype(str) + " " + result["cells"]["cell"])
    counts = cross_counts(labels.codes, calls.codes, (len(labels.categories), len(calls.categories)))
    counts = pd.DataFrame(counts, labels.categories, calls.categories)[counts.any(axis=1)].head(2 * _MOST_VIEWS)
    best = max(silhouettes, key=silhouettes.__getitem__)
    text = (
        f"k-means classes, each named after the published centre nearest to its own. Their silhouette is "
        f"{silhouettes[len(centres)]:.2f}, and the best is {silhouettes[best]:.2f}, for {best} classes. Under 0.5, "
        "classes are slices of a continuum. The last table asks whether speed and persistence tell two classes apart "
        "(quadratic discriminant analysis; the grouped score holds whole movies out)."
    )
    colours = dict(zip(calls.categories, plotting.PALETTE, strict=False))
    views = {"class": cells["shape_class"], "group": pd.Series(labels)}
    items = [
        figures.scatter("shapes", cells[["eccentricity", "compactness"]], views, colours),
        figures.stacked_bars("shape classes", {"": counts.div(counts.sum(axis=1), axis=0)}, "Cells", colours),
    ]
    return Section("Shape classes", text, [*items, centres, result["shape_pairs"].dropna(axis=1, how="all")])


def _modes(found: Findings) -> Section | None:
    if not (modes := found.modes):
        return None
    steps = np.arange(-2, 3)
    rows = [f"Mode {at} ({share:.0%})" for at, share in enumerate(modes.shares, 1)]
    rings = modes.mean + steps[:, None] * modes.modes[:, None]
    text = (
        f"How {len(modes.scores):,} aligned outlines differ from their mean, with each mode's share of the variance. "
        "The modes are those of this run's cells, so their scores cannot be compared with another run's."
    )
    figure = paths.outline_grid("shape modes", rings, rows, [f"{step:+} SD" if step else "mean" for step in steps])
    return Section("Shape modes", text, [figure])


def _methods(result: Result, found: Findings) -> str:
    decisions = result.decisions
    text = (
        f"Tracks of at least {decisions['min_frames']} points were sampled every {decisions['step_minutes']:.4g} min "
        f"(macstate {__version__}). Persistence, straightness, net speed and the area of the convex hull were averaged "
        f"over windows of {decisions['min_frames']} points. Mean squared displacements were fitted with a term for "
        "position noise."
    )
    if result["movies"]["drift_um"].any():
        text += _DRIFT[decisions["drift"]]
    if found.comparison:
        unit = decisions.get("pair") or decisions["replicate"]
        text += (
            f" Groups were compared by linear models of the means of each {unit}, with Benjamini-Hochberg correction."
        )
    if found.verdict.confusion is not None:
        text += (
            f" Cells were classified by {_CLASSIFIERS[decisions['classifier']]}, on normal scores of the features. "
            f"Whole movies or replicates were held out in turn (in at most {judging.MOST_FOLDS} folds), and the "
            f"macro-F1 was compared with {decisions['permutations']:,} runs in which they had swapped labels."
        )
    return text
