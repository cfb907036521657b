"""The figures of docs/movies-motility.md.

python benchmarks/accuracy_motility.py [paper | classifiers | search | outlines | simulated]...
"""

import sys
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1] / "tools"))
import walks
from studies import DATA

from macstate.movie import motility, track
from macstate.movie.motion import classifiers, features, judging
from macstate.movie.tracks.load import read_tracks
from macstate.stats.discriminant import class_moments
from macstate.stats.validation import balanced_accuracy, cross_predict, macro_f1, refit_null

FOLDER = DATA / "motility"
TRACKS = FOLDER / "tracks.csv"
STUDY = {"samples": FOLDER / "movies.csv", "shapes": FOLDER / "cells.csv"}
SHAPE = ["eccentricity", "solidity", "compactness"]
PAPER = ["eccentricity", "compactness", "area", "spread", "speed", "persistence"]


def show(title, table):
    print(f"\n## {title}\n\n{table.round(3).to_string()}", flush=True)


def paper():
    """Our features in the authors' protocol: raw pixels and frames, their folds, their kernel."""
    from sklearn.svm import SVC

    theirs = pd.read_csv(FOLDER / "svm_table.csv", dtype={"cell": str})
    ours = motility(TRACKS, shapes=STUDY["shapes"], pixel_um=1, frame_minutes=1)["cells"]
    x = theirs[["movie", "cell"]].merge(ours)[[f"published_{name}" for name in PAPER]].fillna(1).to_numpy()
    x[:, 2:] = (x[:, 2:] - x[:, 2:].min(axis=0)) / np.ptp(x[:, 2:], axis=0)
    print("Largest difference from their table:", np.abs(x - theirs.loc[:, "ecc":"Persis"].to_numpy()).max())
    labels, model = theirs["label_code"].to_numpy(), SVC(kernel="poly", degree=5, C=30)
    calls = cross_predict(theirs["fold"].to_numpy(), lambda held: model.fit(x[~held], labels[~held]).predict(x[held]))
    last = theirs["fold"].to_numpy() == 4
    print(f"Accuracy in their last fold, which the paper shows: {(calls == labels)[last].mean():.3f}")
    print(f"Balanced accuracy over their five folds: {balanced_accuracy(labels, calls):.3f}")


def classifiers_():
    tables = [motility(TRACKS, group="state", classifier=name, **STUDY)["classifier"] for name in ("lda", "qda", "svm")]
    show("The command's classifiers", pd.concat(tables).drop_duplicates())
    cells = _cells("auto")
    own, x = _coded(cells), judging.normal_scores(cells.loc[:, "speed":"compactness"])

    def random_split(labels):
        return macro_f1(labels, judging.random_split(classifiers.svm, x, replace(own, label=labels), 0))

    shuffled = refit_null(own.label, own.movie, random_split, 20)
    print(f"The SVM's random split with states shuffled among movies: {shuffled.mean():.3f}")


def _cells(drift):
    """The command's features, and more of area over time: the only shape that these tracks have in every frame."""
    cells = motility(TRACKS, drift=drift, **STUDY)["cells"]
    tracks = read_tracks(TRACKS, samples=STUDY["samples"])
    rows = features.thin(tracks.paths, tracks.movies["frame_minutes"].to_numpy()[tracks.movie], 5)
    rows &= tracks.paths.elapsed <= 120
    area = np.log(tracks.measures["area"][rows]).groupby(tracks.paths.track[rows])
    cells["area_sd"], cells["area_trend"] = area.std(), area.last() - area.first()
    cells["area_roughness"] = cells["area_change"] / cells["area_sd"]
    cells["steps_in_radii"] = cells["median_speed"] / np.sqrt(cells["area"])
    cells["steps_for_area_change"] = cells["steps_in_radii"] / cells["area_change"]
    return cells.dropna(subset="speed")


def _coded(cells):
    movie = pd.factorize(cells["movie"])[0]
    return judging.Cells(pd.factorize(cells["state"])[0], movie, movie, movie * 0)


def _by_movie(train, labels, movies, test):
    """Calls the held-out movie whole, by the nearest class mean of movie means."""
    means = class_moments(train, labels, classifiers.movie_weights(labels, movies))[0]
    return np.full(len(test), ((means - test.mean(axis=0)) ** 2).sum(axis=1).argmin())


def search(rounds=199):
    """Every candidate meets the same shuffles, so the best can be set against the best under each shuffle."""
    versions = {"as tracked": _cells("none"), "drift removed": _cells("all")}
    columns = list(versions["as tracked"].columns)
    over_time = ["area_change", *columns[columns.index("area_sd") :]]
    moving = columns[columns.index("speed") : columns.index("area")]
    unitless = ["speed_cv", "turning_cosine", "persistence", "straightness"]
    sets = {
        "the paper's six": PAPER,
        "shape": SHAPE,
        "motility": moving,
        "area over time": over_time,
        "shape and area over time": SHAPE + over_time,
        "without units": unitless + SHAPE,
        "all": [*moving, "area", *SHAPE, *over_time],
    }
    models = {"lda": classifiers.lda, "qda": classifiers.qda, "whole movie": _by_movie}
    for states in (["M0", "M1", "M2"], ["M1", "M2"]):
        scores, nulls = {}, []
        for version, names, model in product(versions, sets, models):
            cells = versions[version][versions[version]["state"].isin(states)]
            own, x = _coded(cells), judging.normal_scores(cells[sets[names]])
            score = macro_f1(own.label, judging.held_out(models[model], x, own, own.label, 0))
            nulls.append(judging.null(models[model], x, own, rounds, 0))
            scores[version, names, model] = {"macro_f1_grouped": score} | judging.against(score, nulls[-1])
        table, best = pd.DataFrame(scores).T, np.max(nulls, axis=0)
        table["p_for_the_search"] = [judging.against(score, best)["p"] for score in table["macro_f1_grouped"]]
        title = f"The best of {len(table)} for {', '.join(states)}; shuffled, the best averages {best.mean():.3f}"
        show(title, table.nlargest(5, "macro_f1_grouped"))


def outlines():
    """Our own tracks of the three movies that have images. With one for each state, no movie can be held out."""
    tracks = track(sorted((DATA / "imaging/bmdm_phase_movies").glob("*.tif")), pixel_um=0.974, frame_minutes=5)
    cells = motility(tracks)["cells"].dropna(subset="speed").assign(state=lambda own: own["movie"])
    first = [f"published_{name}" for name in PAPER]
    sets = {"the paper's six": first, "with shape over time": [*first, *cells.loc[:, "area":"shape_mode_3"]]}
    own = _coded(cells)
    for name, columns in sets.items():
        calls = judging.random_split(classifiers.svm, judging.normal_scores(cells[columns]), own, 0)
        print(f"Random split of {len(cells)} cells, {name}: {macro_f1(own.label, calls):.3f}")


def simulated(runs=100):
    """Five movies of 20 cells for each group. Movies differ by themselves: the SD of log D is 0.4."""
    rows = {}
    for name, ratio in {"no difference": 1, "D three times as large": 3}.items():
        found = []
        for seed in range(runs):
            tracks = walks.plate({"a": 1, "b": ratio}, movies=5, spread=0.4, seed=seed)
            result = motility(tracks, group="condition", permutations=59)
            found.append(("better than chance" in result.answer, (result["groups"]["p_adjusted"] < 0.05).any()))
        rows[name] = np.mean(found, axis=0)
    show(f"Share of {runs} plates with a finding", pd.DataFrame(rows, ["classifier", "any feature"]).T)
    fits = motility(walks.plate({"a": 1}, movies=40, cells=100, frames=37, spread=0))["movies"]
    show(
        "40 movies of 100 cells with D = 1, P = 10, noise = 0.5", fits.loc[:, "diffusion":].quantile([0.05, 0.5, 0.95])
    )


if __name__ == "__main__":
    parts = {
        "paper": paper,
        "classifiers": classifiers_,
        "search": search,
        "outlines": outlines,
        "simulated": simulated,
    }
    for part in sys.argv[1:] or parts:
        parts[part]()
