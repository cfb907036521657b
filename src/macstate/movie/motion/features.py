"""Motility from positions. Every kernel takes all tracks at once, sorted by track and then by time."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from macstate.core.chunks import map_chunks

_POINTS_AT_ONCE = 50_000
_SLACK = 0.25


@dataclass(frozen=True)
class Paths:
    track: np.ndarray
    """Each point's track, from 0 and below `count`."""
    minutes: np.ndarray
    position: np.ndarray
    """Points x 3."""
    count: int

    def take(self, keep: np.ndarray) -> "Paths":
        return self if keep.all() else Paths(self.track[keep], self.minutes[keep], self.position[keep], self.count)

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.bincount(self.track, minlength=self.count)

    @cached_property
    def start(self) -> np.ndarray:
        """The first row of each point's track."""
        return (self.lengths.cumsum() - self.lengths)[self.track]

    @cached_property
    def elapsed(self) -> np.ndarray:
        return self.minutes - self.minutes[self.start]

    def pairs(self, lag: int) -> np.ndarray:
        """The rows whose track goes on for `lag` more points."""
        return np.flatnonzero(self.track[lag:] == self.track[:-lag])

    def moves(self, lag: int, step: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The first row, duration and vector of each move over `lag` steps of the clock without a gap."""
        rows = self.pairs(lag)
        minutes = (self.minutes[lag:] - self.minutes[:-lag])[rows]
        regular = np.abs(minutes / step - lag) <= min(_SLACK * lag, 0.5 + 0.1 * lag)
        rows = rows[regular]
        return rows, minutes[regular], (self.position[lag:] - self.position[:-lag]).take(rows, axis=0)

    def mean(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        known = np.isfinite(values)
        track = self.track[rows[known]]
        return ratio(np.bincount(track, values[known], self.count), np.bincount(track, minlength=self.count))

    def median(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        return pd.Series(values).groupby(self.track[rows]).median().reindex(range(self.count)).to_numpy()


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(np.broadcast(top, bottom).shape, np.nan), where=bottom > 0)


def norm(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))


def running(paths: Paths) -> tuple[np.ndarray, np.ndarray]:
    """At each point: the path so far over the time so far, and the distance from the start over the path so far."""
    steps = np.r_[0, norm(np.diff(paths.position, axis=0))][: len(paths.track)]
    steps[paths.start] = 0
    path = pd.Series(steps).groupby(paths.track).cumsum().to_numpy()
    return ratio(path, paths.elapsed), ratio(norm(paths.position - paths.position[paths.start]), path)


def hull_areas(paths: Paths) -> np.ndarray:
    """The area of each track's convex hull in x and y, as the area between its upper and its lower chain."""
    flat = (paths.position - paths.position[paths.start])[:, :2] @ [1, 1j]
    order = np.argsort(flat)
    order = order[np.argsort(paths.track[order], kind="stable")]
    track, flat = paths.track[order], flat[order]
    distinct = np.r_[True, (np.diff(flat) != 0) | (np.diff(track) != 0)][: len(flat)]
    areas = np.zeros(paths.count)
    for side in (1, -1):
        own, x, y = track[distinct], flat.real[distinct], side * flat.imag[distinct]
        while True:  # A point on or under the chord of its neighbours is no corner, so all such can go at once.
            dx, dy = np.diff(x), np.diff(y)
            if not (under := (own[2:] == own[:-2]) & (dx[:-1] * dy[1:] >= dy[:-1] * dx[1:])).any():
                break
            own, x, y = (values[np.r_[True, ~under, True]] for values in (own, x, y))
        areas += np.bincount(own[1:], (own[1:] == own[:-1]) * dx * (y[1:] + y[:-1]) / 2, paths.count)
    return np.where(paths.lengths > 0, np.maximum(areas, 0), np.nan)


def published(paths: Paths) -> dict[str, np.ndarray]:
    """Speed, persistence and spread as Kesapragada et al. define them, over whole tracks."""
    speed, persistence = running(paths)
    rows = np.arange(len(speed))
    return {
        "speed": paths.median(rows, speed),
        "persistence": paths.median(rows, persistence),
        "spread": hull_areas(paths),
    }


def divides(step: Any, interval: Any) -> Any:
    """Whether a step of time is, within a tenth, a whole number of frames."""
    return np.abs(np.rint(step / interval) * interval / step - 1) <= 0.1


def common_step(intervals: np.ndarray) -> float:
    """The shortest step that suits every movie. Any interval divides one of six frames or more."""
    steps = intervals.max() * np.arange(1, 7)
    return float(f"{steps[divides(steps[:, None], intervals).all(axis=1).argmax()]:.6g}")


def thin(paths: Paths, interval: np.ndarray, step: float) -> np.ndarray:
    """The rows that lie a whole number of steps after their track's start. `interval` is that of each track."""
    interval = interval[paths.track]
    return np.rint(paths.elapsed / interval) % np.maximum(np.rint(step / interval), 1) == 0


def motility(paths: Paths, step: float, window: int) -> dict[str, np.ndarray]:
    """Features that do not depend on a track's length. Those that would are averaged over `window` points."""
    rows, minutes, moves = paths.moves(1, step)
    speeds = norm(moves) / minutes
    speed = paths.mean(rows, speeds)
    heading = np.full(paths.position.shape, np.nan)
    heading[rows] = ratio(moves, norm(moves)[:, None])
    turns = paths.pairs(1)
    features = {
        "speed": speed,
        "median_speed": paths.median(rows, speeds),
        "speed_cv": ratio(np.sqrt(paths.mean(rows, (speeds - speed[paths.track[rows]]) ** 2)), speed),
        "turning_cosine": paths.mean(turns, np.einsum("ij,ij->i", heading[turns], heading[turns + 1])),
    }

    first = paths.pairs(window - 1)
    span = paths.minutes[first + window - 1] - paths.minutes[first]
    first = first[((first - paths.start[first]) % (window // 2) == 0) & (span <= (1 + _SLACK) * (window - 1) * step)]
    chunks = np.array_split(first, len(first) * window // _POINTS_AT_ONCE + 1)
    by_window = np.hstack(list(map_chunks(partial(_in_windows, paths, window), chunks)))
    names = ["persistence", "straightness", "net_speed", "spread"]
    return features | {name: paths.mean(first, values) for name, values in zip(names, by_window, strict=True)}


def _in_windows(paths: Paths, window: int, first: np.ndarray) -> np.ndarray:
    inside = (first[:, None] + np.arange(window)).ravel()
    windows = Paths(np.repeat(np.arange(len(first)), window), paths.minutes[inside], paths.position[inside], len(first))
    persistence, last = running(windows)[1], slice(window - 1, None, window)
    net_speed = norm(displacement(windows)) / windows.elapsed[last]
    return np.array(
        [windows.median(np.arange(len(inside)), persistence), persistence[last], net_speed, hull_areas(windows)]
    )


def change(paths: Paths, values: np.ndarray, step: float) -> np.ndarray:
    """The median change of a measurement from one step to the next, without its sign."""
    rows = paths.moves(1, step)[0]
    return paths.median(rows, np.abs(values[rows + 1] - values[rows]))


def displacement(paths: Paths) -> np.ndarray:
    """Tracks x 3: from the first point to the last."""
    net = np.full((paths.count, 3), np.nan)
    last = paths.lengths.cumsum()[paths.lengths > 0] - 1
    net[paths.lengths > 0] = paths.position[last] - paths.position[paths.start[last]]
    return net
