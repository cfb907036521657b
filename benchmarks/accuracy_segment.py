"""The accuracy tables of docs/movies-segment.md.

python benchmarks/accuracy_segment.py [outlines | scales | nuclei | movies | finetune]... [--model FILE] [--folds DIR]

The shipped model has seen the movies. To leave each out in turn, give tools/build_segmenter.py's folder as --folds.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import ndimage

sys.path.insert(0, str(Path(__file__).parents[1] / "tools"))
from outlined import HELD_OUT, MOVIES, TRAINING, centroids, marked_cells, movie_path, outlined, paired

import macstate
from macstate.movie.images import open_movies
from macstate.movie.linking.linker import link
from macstate.movie.segmentation import Segmenter, find_nuclei
from macstate.movie.segmentation.filters import nearest, scaled, typical_diameter
from macstate.movie.segmentation.model import load
from macstate.movie.segmentation.scores import f1
from macstate.movie.shape import measure


def prepared(image, model, **options):
    return Segmenter.prepare(open_movies(image, axes="CYX"[-image.ndim :])[0], channel=0, model=load(model), **options)


def outlines(model):
    for name, part in (HELD_OUT | TRAINING).items():
        image, marker, truth = outlined(*part)
        segmenter = prepared(np.stack([image, marker]), model, nuclear=1)
        yield {
            "image": name,
            "trained on": "yes" if name in TRAINING else "no",
            "cells": len(np.unique(truth)) - 1,
            "diameter": f"{typical_diameter(truth):.0f}",
            "estimated": f"{segmenter.diameter:.0f}",
            "F1": f1(truth, segmenter(image).cells),
            "F1 with the marker": f1(truth, segmenter(image, marker).cells),
        }


def scales(model):
    rng = np.random.default_rng(0)
    changes = {
        "half the size": lambda image: scaled(image, 0.5),
        "2.5 times the size": lambda image: scaled(image, 2.5),
        "inverted": lambda image: -image,
        "noise added": lambda image: (
            image + rng.normal(0, 0.5 * np.std(image - ndimage.gaussian_filter(image, 5)), image.shape)
        ),
    }
    for name, part in HELD_OUT.items():
        image, _, truth = outlined(*part)
        changed = {change: apply(image) for change, apply in changes.items()}
        yield {"image": name} | {
            change: f1(nearest(truth, own.shape), prepared(own, model)(own).cells) for change, own in changed.items()
        }


def nuclei(model):
    for name in ("bmdm", "raw1", "raw3"):
        _, marker, truth = outlined(name)
        found = find_nuclei(marker)
        centres = np.rint(ndimage.center_of_mass(found > 0, found, np.arange(found.max()) + 1)).astype(int)
        held = np.bincount(truth[tuple(centres.T)], minlength=truth.max() + 1)[marked_cells(marker, truth)]
        yield {
            "image": name,
            "cells that show the marker": len(held),
            "hold exactly one": np.mean(held == 1),
            "none": np.sum(held == 0),
            "several": np.sum(held > 1),
        }


def movies(model, folds=None):
    for name in MOVIES:
        model = folds / f"without_{name}" if folds else model
        (movie,) = open_movies(movie_path(name))
        segmenter, truth = Segmenter.prepare(movie, model=load(model)), centroids(name).reset_index(drop=True)
        labels = np.array([segmenter(frame[0]).cells for frame in movie.frames([0])])
        tables = list(map(measure, labels))
        places = np.clip(truth[["frame", "y", "x"]].round().astype(int), 0, np.subtract(labels.shape, 1))
        found = pd.concat(map(pd.DataFrame, tables), keys=range(len(tables)), names=["frame"]).reset_index(level=0)
        xy = found[["x", "y"]].to_numpy()
        cell = link(found["frame"].to_numpy(), xy, found["area"].to_numpy()).cell
        truth["ours"] = np.nan
        for frame, own in truth.groupby("frame"):
            rows = np.flatnonzero(found["frame"] == frame)
            theirs, ours = paired(own[["x", "y"]], xy[rows])
            truth.loc[own.index[theirs], "ours"] = cell[rows[ours]]
        later = truth.sort_values("frame").groupby("cell")
        yield {
            "movie": name,
            "left out": "yes" if folds else "no",
            "diameter": f"{segmenter.diameter:.0f}",
            "recall of cells": truth["ours"].notna().mean(),
            "inside an outline": np.mean(labels[tuple(places.to_numpy().T)] > 0),
            "recall of links": (later["ours"].diff() == 0).sum() / later["frame"].diff().notna().sum(),
            "detections a frame": f"{len(found) / movie.n_frames:.0f}",
            "of them cut by the edge": f"{found['border'].sum() / movie.n_frames:.0f}",
        }


def finetune(model):
    """Cells of one image teach the model an imaging mode that it cannot read, and another image tests it."""

    def unfamiliar(image):
        return ndimage.gaussian_filter(np.abs(ndimage.sobel(image, 0)), 1) - 3 * ndimage.gaussian_filter(image, 3)

    image, _, labels = outlined("raw1")
    test, _, truth = outlined("raw3")
    few = np.random.default_rng(0).permutation(np.unique(labels)[1:])[:25]
    tuned = macstate.movie.finetune(unfamiliar(image), labels=labels * np.isin(labels, few), model=model)
    test, diameter = unfamiliar(test), typical_diameter(truth)
    scores = [f1(truth, prepared(test, own, diameter=diameter)(test).cells) for own in (model, tuned)]
    yield {"outlined cells": len(few), "F1 before": scores[0], "F1 after": scores[1]}


def main():
    tables = {table.__name__: table for table in (outlines, scales, nuclei, movies, finetune)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--model")
    parser.add_argument("--folds", type=Path)
    arguments = parser.parse_args()
    tables["movies"] = partial(movies, folds=arguments.folds)
    for name in arguments.tables or tables:
        for at, row in enumerate(tables[name](arguments.model)):
            if not at:
                print(f"\n| {' | '.join(row)} |\n|{'---|' * len(row)}")
            print(
                "|", " | ".join(f"{v:.3f}" if isinstance(v, float) else str(v) for v in row.values()), "|", flush=True
            )


if __name__ == "__main__":
    main()
