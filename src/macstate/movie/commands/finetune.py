"""`movie finetune`: teach the segmenter the user's own images."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage

from macstate._version import __version__
from macstate.core.chunks import Progress
from macstate.core.errors import InputError, optional
from macstate.core.result import Check, Page, Report, Result, Section
from macstate.core.running import command
from macstate.movie.images import Movie, open_movies
from macstate.movie.images.labels import numbered
from macstate.movie.segmentation import model as models
from macstate.movie.segmentation import training
from macstate.movie.segmentation.cells import find_cells
from macstate.movie.segmentation.filters import mended, renumbered
from macstate.movie.segmentation.network import Weights
from macstate.movie.segmentation.scores import matches
from macstate.movie.segmentation.segmenter import cell_channel, refuse_diameter
from macstate.movie.segmentation.teaching import Lesson, examples, with_unknowns
from macstate.report import images
from macstate.report.page import render

LEAST_CELLS, LEAST_TO_TEST = 3, 12
MOST_PIXELS, MOST_STEPS = 200_000_000, 100_000
RATE = 6e-4


@command
def finetune(
    image: Any,
    *,
    labels: Any,
    channel: str | int | None = None,
    axes: str | None = None,
    complete: bool = False,
    model: Any = None,
    steps: int = 400,
    seed: int = 0,
    progress: Progress | None = None,
) -> Result:
    """Teach the segmenter your own microscope and cells from a few outlines. It needs PyTorch.

    Parameters
    ----------
    image, labels
        An image or a stack, and labels of the same size: 0 for background and a number for each cell, or a black and
        white mask. Frames without outlines are passed over. For several images, give two lists in the same order.
    complete
        Whether every cell of the outlined frames has an outline. Only then can the model learn what is not a cell.
    model
        Start from this model, and not from the shipped one.

    Returns
    -------
    A result to give as `model` to `segment` or `track`. `result["accuracy"]` compares the model before and after,
    on a quarter of the outlines that were held back until the last steps.
    """
    optional("torch", "deep")
    if not 1 <= steps <= MOST_STEPS:
        raise InputError(f"--steps must be from 1 to {MOST_STEPS:,}.")
    start, rng = models.load(model), np.random.default_rng(seed)
    pairs = _pairs(image, labels, axes)
    lessons = _lessons(pairs, channel)
    areas = np.concatenate([np.bincount(lesson.labels.ravel())[1:] for lesson in lessons] or [np.zeros(0, int)])
    if len(areas) < LEAST_CELLS:
        raise InputError(f"The labels hold {len(areas)} cells. Outline at least {LEAST_CELLS}, and better 20 or more.")
    diameter = round(float(2 * np.sqrt(np.median(areas) / np.pi)), 1)
    for movie, _ in pairs:
        refuse_diameter(diameter, movie, "The outlines' diameter")
    weights: Weights = models.weights_of(start)
    before = [find_cells(lesson.image, diameter, weights)[0] for lesson in lessons]
    if not complete:
        lessons = [
            replace(own, labels=with_unknowns(own, found, diameter)) for own, found in zip(lessons, before, strict=True)
        ]

    def train(weights: Weights, lessons: list[Lesson], first: int, last: int) -> Weights:
        draw = partial(training.batch, [(1, examples(lessons, diameter, min(steps, 200), rng))], rng)
        show = progress and (lambda done, _: progress(first + done, steps))
        return training.fit(weights, draw, last - first, RATE, progress=show)

    scores, taken = {}, 0
    if len(areas) >= LEAST_TO_TEST:
        held, taken = _held_back(lessons), 2 * steps // 3
        rest = [_without(own, cells, diameter) for own, cells in zip(lessons, held, strict=True)]
        weights = train(weights, rest, 0, taken)
        after = [find_cells(lesson.image, diameter, weights)[0] for lesson in lessons]
        scores = {"before": _score(held, before), "after": _score(held, after)}
    weights = train(weights, lessons, taken, steps)

    taught = f"{start.provenance.get('trained_on')}; then {len(areas):,} of the user's own outlines"
    tuned = models.file_of(weights, trained_on=taught, steps=steps, seed=seed)
    accuracy = pd.DataFrame(scores.values(), list(scores), ["cells", "matched", "share"]).rename_axis("model")
    answer, checks = _verdict(accuracy, len(areas))
    return Result(
        command="movie finetune",
        answer=answer,
        tables={"accuracy": accuracy},
        inputs=list(dict.fromkeys(str(movie.path or "an array") for pair in pairs for movie in pair)),
        decisions={"diameter": diameter, "complete": complete, "steps": steps, "seed": seed},
        checks=[*(check for movie, _ in pairs for check in movie.checks), *checks],
        headline={"cells": len(areas), **{f"matched_{name}": score[2] for name, score in scores.items()}},
        model=tuned,
        page=partial(_page, lessons[:3], before, diameter, weights),
    )


def _pairs(image: Any, labels: Any, axes: str | None) -> list[tuple[Movie, Movie]]:
    def opened(sources: Any, axes: str | None) -> list[Movie]:
        sources = sources if isinstance(sources, list | tuple) else [sources]
        return [movie for source in sources for movie in open_movies(source, axes=axes)]

    movies = opened(image, axes)
    # Labels have no channels, so whatever their planes are called, they are frames.
    masks = opened(labels, "TYX" if all(movie.n_frames > 1 for movie in movies) else None)
    if len(movies) != len(masks):
        raise InputError(f"There are {len(movies)} images and {len(masks)} label images. Give --labels for each.")
    for movie, mask in zip(movies, masks, strict=True):
        if (sizes := [(own.n_frames, *own.shape) for own in (movie, mask)])[0] != sizes[1] or len(mask.channels) > 1:
            raise InputError(
                f"{mask.name} must be one channel of labels with the frames, rows and columns of {movie.name}, "
                f"{sizes[0]}. It has {sizes[1]}, and these channels: {mask.channel_list()}."
            )
    return list(zip(movies, masks, strict=True))


def _lessons(pairs: list[tuple[Movie, Movie]], channel: str | int | None) -> list[Lesson]:
    lessons: list[Lesson] = []
    for movie, mask in pairs:
        frames = zip(movie.frames([cell_channel(movie, channel)]), mask.frames([0]), strict=True)
        for at, (planes, drawn) in enumerate(frames):
            if (labels := numbered(drawn[0], f"Frame {at} of {mask.name}")[0]).any():
                lessons.append(Lesson(f"{movie.name}, frame {at}", mended(planes[0]), labels))
            if sum(lesson.labels.size for lesson in lessons) > MOST_PIXELS:
                raise InputError(f"The outlined frames pass the limit of {MOST_PIXELS:,} pixels. Give fewer.")
    return lessons


def _held_back(lessons: list[Lesson]) -> list[np.ndarray]:
    """The same side of every frame, so that a cell outlined at several times is not both taught and tested."""
    places = [
        np.array([(box[1].start + box[1].stop) / 2 for box in ndimage.find_objects(np.maximum(own.labels, 0))])
        / own.labels.shape[1]
        for own in lessons
    ]
    everywhere = np.concatenate(places)
    late = np.argsort(np.argsort(everywhere, kind="stable")) >= 0.75 * len(everywhere)
    parts = np.split(late, np.cumsum(list(map(len, places)))[:-1])
    return [renumbered(np.maximum(own.labels, 0), np.r_[False, part]) for own, part in zip(lessons, parts, strict=True)]


def _without(lesson: Lesson, cells: np.ndarray, diameter: float) -> Lesson:
    rim = ndimage.maximum_filter(cells > 0, 2 * round(diameter / 4) + 1) & (lesson.labels == 0)
    return replace(lesson, labels=np.where((cells > 0) | rim, training.UNKNOWN, lesson.labels))


def _score(truth: list[np.ndarray], found: list[np.ndarray]) -> tuple[int, int, float]:
    matched, cells, _ = map(int, np.sum(list(map(matches, truth, found)), axis=0))
    return cells, matched, matched / cells


def _verdict(accuracy: pd.DataFrame, cells: int) -> tuple[str, list[Check]]:
    answer = f"Fine-tuned on {cells:,} outlined cells."
    if accuracy.empty:
        return answer, [Check("Accuracy", "warn", f"Nothing was tested: that takes {LEAST_TO_TEST} outlined cells.")]
    before, after = accuracy["matched"]
    answer += f" Of {accuracy['cells'].iloc[0]} that were held back, it matched {before} before and {after} after."
    worse = Check("Accuracy", "warn", "The model did better before. Keep that one, or outline more cells.")
    return answer, [worse] if after < before else []


def _page(lessons: list[Lesson], before: list[np.ndarray], diameter: float, weights: Weights, result: Result) -> Page:
    views: dict[str, tuple[np.ndarray, np.ndarray]] = {}
    for lesson, old in zip(lessons, before, strict=False):
        new = find_cells(lesson.image, diameter, weights)[0]
        shown = {"after": new, "before": old, "your outlines": np.maximum(lesson.labels, 0)}
        views |= {f"{lesson.name}: {name}": (lesson.image, labels) for name, labels in shown.items()}
    sections = [
        Section(
            "Outlines", "The model has seen these images. Check it on others.", [images.outlines("outlines", views)]
        )
    ]
    if len(result["accuracy"]):
        text = (
            "A match overlaps your outline by over half their union. These cells come from the same images as those "
            "that were taught, so expect less on others. The saved model went on to learn from them too."
        )
        sections.append(Section("Held-back cells", text, [result["accuracy"]]))
    methods = (
        f"The segmentation network of macstate {__version__} was fine-tuned for {result.decisions['steps']} steps on "
        f"{result.headline['cells']} outlined cells."
    )
    return render(result, Report("Fine-tuned segmenter", sections, methods, models.CITATIONS))
