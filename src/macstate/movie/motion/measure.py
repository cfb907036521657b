"""From tracks to the tables of cells, movies and curves."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from macstate.core.errors import InputError, listing
from macstate.movie.motion import classes, features, msd, outlines
from macstate.movie.motion.curves import mean_curve
from macstate.movie.motion.features import Paths, ratio
from macstate.movie.tracks.export import SHAPES
from macstate.movie.tracks.load import Tracks

# A coarse outline can pass 1 a little. Far past it, the measurement is wrong, and must not become a perfect circle.
_MOST_SHAPE = 1.5
_JUMP = 10
_MOST_TIMES, _MOST_CURVES = 48, 40
_CELLS_FOR_CLASS = 5
_SILHOUETTES = range(2, 9)


@dataclass(frozen=True)
class Clock:
    """The tracks on one step of time. Much of a short step is noise, so speeds over unlike steps are not comparable."""

    step: float
    paths: Paths
    rows: np.ndarray
    """Which of all the points are on it."""
    usable: np.ndarray
    """Which tracks are long enough."""

    @classmethod
    def of(cls, tracks: Tracks, step: float | None, min_frames: int) -> "Clock":
        long = tracks.paths.lengths >= min_frames
        if not long.any():
            raise InputError(
                f"No track has {min_frames} points: the longest of {len(long):,} has {tracks.paths.lengths.max()}. "
                "Lower --min-frames, or name the column of track ids: --columns cell=NAME."
            )
        # A tracker may have used only every third frame, so the interval is that of the points.
        steps = (kept := tracks.paths.take(long[tracks.paths.track])).pairs(1)
        intervals = pd.Series(np.diff(kept.minutes)[steps]).groupby(tracks.movie[kept.track[steps]]).median()
        intervals = intervals.reindex(range(len(tracks.movies))).set_axis(tracks.movies.index)
        shortest = features.common_step(intervals.dropna().to_numpy())
        step = step or shortest
        if (odd := ~features.divides(step, intervals) & intervals.notna()).any():
            raise InputError(
                f"--step-minutes {step:g} is not a whole number of frames in {listing(intervals.index[odd], 3)} "
                f"({intervals[odd].iloc[0]:g} min apart). Try {shortest:g}."
            )
        rows = features.thin(tracks.paths, intervals.fillna(step).to_numpy()[tracks.movie], step)
        paths = tracks.paths.take(rows)
        if not (usable := paths.lengths >= min_frames).any():
            raise InputError(f"No track has {min_frames} points {step:g} min apart. Lower --min-frames or the step.")
        return cls(step, paths, rows, usable)


def dimensions(tracks: Tracks) -> np.ndarray:
    """2 or 3, for each movie."""
    depth = pd.Series(tracks.paths.position[:, 2]).groupby(tracks.movie[tracks.paths.track])
    return 2 + (depth.max() > depth.min()).to_numpy()


def sound_shapes(shapes: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """The shapes that a cell can have, and which rows had another."""
    absurd = (shapes < 0) | (shapes > _MOST_SHAPE)
    return shapes.mask(absurd).clip(upper=1), absurd.any(axis=1).to_numpy()


def cell_features(tracks: Tracks, clock: Clock, window: int, given: pd.DataFrame | None) -> pd.DataFrame:
    """What is compared between groups, with a row for each track. `given` holds one shape for each."""
    paths, measures = clock.paths, tracks.measures[clock.rows]
    table = features.motility(paths, clock.step, window)
    counts, minutes, squares = msd.squared_displacements(paths, clock.step, min(msd.CELL_LAGS, window - 1))
    table["diffusion"] = msd.diffusion(ratio(minutes, counts), ratio(squares, counts), dimensions(tracks)[tracks.movie])
    known = sound_shapes(measures[SHAPES])[0].assign(area=measures["area"].where(measures["area"] > 0))
    known = known[["area", *SHAPES]].dropna(axis=1, how="all")
    table |= {name: paths.median(np.arange(len(own)), own.to_numpy()) for name, own in known.items()}
    for name, own in known.items():
        change = features.change(paths, (np.log(own) if name == "area" else own).to_numpy(), clock.step)
        if (change > 0).any():
            table[f"{name}_change"] = change
    if given is not None:
        table |= {name: own.to_numpy() for name, own in sound_shapes(given)[0].dropna(axis=1, how="all").items()}
    frame = pd.DataFrame(table)
    frame[~clock.usable] = np.nan
    return frame


def cell_facts(tracks: Tracks, clock: Clock, given: pd.DataFrame | None) -> pd.DataFrame:
    """What describes a track and is not compared: its length, its direction, the paper's features, and flags."""
    paths = tracks.paths
    net, first = features.displacement(paths), np.unique(paths.start)
    shapes, absurd = sound_shapes(tracks.measures[SHAPES])
    absurd = np.bincount(paths.track, absurd) > 0
    initial = shapes.assign(area=tracks.measures["area"]).iloc[first].reset_index(drop=True)
    if given is not None:
        initial[SHAPES], absurd = sound_shapes(given)
    published = pd.DataFrame(features.published(tracks.as_tracked)).join(initial.dropna(axis=1, how="all"))
    table = {
        "points": paths.lengths,
        "minutes": paths.elapsed[paths.lengths.cumsum() - 1],
        "displacement": features.norm(net),
        "direction": np.where(net[:, :2].any(axis=1), np.degrees(np.arctan2(-net[:, 1], net[:, 0])) % 360, np.nan),
    }
    flags = {"short": ~clock.usable, "jump": _jumps(paths, tracks.movie), "impossible_shape": absurd}
    words = pd.Series("", range(paths.count))
    for flag, raised in flags.items():
        words[raised] += f"{flag};"
    return pd.DataFrame(table).join(published.add_prefix("published_")).assign(flags=words.str.rstrip(";"))


def _jumps(paths: Paths, movie: np.ndarray) -> np.ndarray:
    """The tracks with a step far longer than is usual for both the cell and its movie: often a wrong link."""
    rows = paths.pairs(1)
    speeds = features.norm(paths.position[rows + 1] - paths.position[rows]) / np.diff(paths.minutes)[rows]
    own = pd.Series(paths.median(rows, speeds))
    usual = np.maximum(own, own.groupby(movie).transform("median")).to_numpy()[paths.track[rows]]
    return np.bincount(paths.track[rows], (speeds > _JUMP * usual) & (usual > 0), paths.count) > 0


def movie_tables(tracks: Tracks, clock: Clock, cells: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each movie, and each movie's MSD curve."""
    movie, paths = tracks.movie, clock.paths.take(clock.usable[clock.paths.track])
    pooled = np.zeros((3, len(tracks.movies), msd.MOVIE_LAGS))
    for total, own in zip(pooled, msd.squared_displacements(paths, clock.step, msd.MOVIE_LAGS), strict=True):
        np.add.at(total, movie, own)
    minutes, curve = ratio(pooled[1:], pooled[0])
    times = pd.Series(tracks.paths.minutes).groupby(movie[tracks.paths.track])
    x = pd.Series(tracks.paths.position[np.unique(tracks.paths.start), 0]).groupby(movie)
    heading = (
        pd.Series(np.exp(1j * np.radians(cells["direction"])))[clock.usable]
        .dropna()
        .groupby(cells["movie"], observed=False)
    )
    table = tracks.movies.rename_axis("movie").assign(
        dimensions=dimensions(tracks),
        minutes=(times.max() - times.min()).to_numpy(),
        width_um=(x.max() - x.min()).to_numpy(),
        tracks=np.bincount(movie),
        cells=np.bincount(movie, clock.usable).astype(int),
        common_direction=np.abs(heading.sum().to_numpy()) / np.maximum(heading.size().to_numpy(), 1),
    )
    fits = list(map(msd.persistent_walk, minutes, curve, table["dimensions"]))
    table[["diffusion", "persistence_minutes", "noise_um"]] = fits
    fitted = [msd.expected(own, *fit, axes) for own, fit, axes in zip(minutes, fits, table["dimensions"], strict=True)]
    long = {"minutes": minutes, "msd": curve, "fitted": fitted, "moves": pooled[0].astype(int)}
    names = table.index.repeat(msd.MOVIE_LAGS)
    return table, pd.DataFrame({name: np.ravel(own) for name, own in long.items()}, names).dropna(subset="msd")


class ShapeClasses(NamedTuple):
    calls: pd.Categorical
    centres: pd.DataFrame
    silhouettes: dict[int, float]
    """By the number of classes."""


def shape_classes(values: pd.DataFrame, count: int, seed: int) -> ShapeClasses | None:
    """None without enough shapes."""
    shapes = values.reindex(columns=SHAPES).dropna()
    if (most := len(shapes.drop_duplicates()) // _CELLS_FOR_CLASS) < count:
        return None
    points = shapes.to_numpy()
    fits = {k: classes.shape_classes(points, k, seed) for k in sorted({count, *_SILHOUETTES}) if k <= most}
    found, centres = fits[count]
    names = pd.Index(classes.class_names(centres), name="shape_class")
    codes = pd.Series(found, shapes.index).reindex(values.index, fill_value=-1).to_numpy()
    table = pd.DataFrame(centres, names, SHAPES).assign(cells=np.bincount(found, minlength=len(names)))
    silhouettes = {k: classes.silhouette(points, own, seed) for k, (_, own) in fits.items()}
    return ShapeClasses(pd.Categorical.from_codes(codes, names), table, silhouettes)


def shape_modes(tracks: Tracks, usable: np.ndarray) -> tuple[outlines.ShapeModes, pd.DataFrame] | None:
    """The modes, and each cell's mean score on them. None without enough outlines."""
    if (kept := usable[tracks.outlined]).sum() < outlines.LEAST_OUTLINES:
        return None
    modes = outlines.shape_modes(tracks.outlines[kept])
    scores = pd.DataFrame(modes.scores).groupby(tracks.outlined[kept]).mean().reindex(range(len(usable)))
    return modes, scores.rename(columns=lambda at: f"shape_mode_{at + 1}")


def running_curves(clock: Clock, groupings: dict[str, pd.Categorical], replicate: np.ndarray) -> pd.DataFrame:
    """Running speed and persistence against the time since each track's start, for each level of each grouping."""
    paths = clock.paths.take(clock.usable[clock.paths.track])
    tick = np.rint(paths.elapsed / clock.step).astype(int)
    last = int(np.quantile(tick[paths.lengths.cumsum()[clock.usable] - 1], 0.9))
    ticks = np.arange(1, last + 1, last // _MOST_TIMES + 1)
    rows = np.flatnonzero(np.isin(tick, ticks))
    frames, bounded = [], ["curve", "low", "high"]
    for measure, values in zip(("speed", "persistence"), features.running(paths), strict=True):
        by_cell = np.full((paths.count, len(ticks)), np.nan)
        by_cell[paths.track[rows], np.searchsorted(ticks, tick[rows])] = values[rows]
        for by, labels in groupings.items():
            for code, level in enumerate(labels.categories[:_MOST_CURVES]):
                members = clock.usable & (labels.codes == code) & (replicate >= 0)
                means = pd.DataFrame(by_cell[members]).groupby(replicate[members]).mean().to_numpy()
                unit, own = ("replicates", means) if len(means) > 1 else ("cells", by_cell[members])
                curve = pd.DataFrame(mean_curve(ticks * clock.step, own))
                curve[bounded] = curve[bounded].clip(0, 1 if measure == "persistence" else None)
                frames.append(curve.assign(measure=measure, by=by, level=level, unit=unit))
    table = pd.concat([frame for frame in frames if len(frame)] or frames)
    return table[["by", "level", "measure", "minutes", "mean", "curve", "low", "high", "n", "unit"]].reset_index(
        drop=True
    )
