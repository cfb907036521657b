"""How much of the movement that a movie's cells share is taken for the stage's."""

import numpy as np
import pandas as pd

from macstate.movie.linking.drift import shared_steps, stage_drift
from macstate.movie.motion.features import norm
from macstate.movie.tracks.join import Sorted

MODES = ("auto", "none", "all")
# Drift matters if it is this share of the cells' mean step, or in all as long as this many of them.
_LEAST_SHARE, _LEAST_STEPS = 0.03, 5


def drift_of(tracks: Sorted, mode: str) -> np.ndarray:
    """Points x 3, in the trackers' units. "auto" is what `movie track` recorded, or else what is shown to be drift."""
    points, of_point = tracks.points, tracks.movie[tracks.track]
    drift = np.zeros((len(points), 3))
    if mode == "none":
        return drift
    position, recorded = tracks.position, points[["drift_x", "drift_y"]].to_numpy(float)
    frame = points["frame"].to_numpy(float).round(1)
    for rows in pd.Series(of_point).groupby(of_point).indices.values():
        if mode == "auto" and np.isfinite(recorded[rows]).any():
            drift[rows, :2] = np.nan_to_num(recorded[rows])
        else:
            instant = pd.factorize(frame[rows], sort=True)[0]
            find = _shown_drift if mode == "auto" else _shared_path
            drift[rows] = find(instant, tracks.track[rows], position[rows])[instant]
    return drift


def _shown_drift(instant: np.ndarray, track: np.ndarray, position: np.ndarray) -> np.ndarray:
    """Instants x 3. A few cells now and then step alike by chance, so a drift that hardly matters is none."""
    drift, linked = stage_drift(instant, track, position), np.diff(track) == 0
    if not drift.any():
        return drift
    before, after = (norm(np.diff(own, axis=0)[linked]).mean() for own in (position, position - drift[instant]))
    return drift * (after < (1 - _LEAST_SHARE) * before or norm(drift).max() > _LEAST_STEPS * after)


def _shared_path(instant: np.ndarray, track: np.ndarray, position: np.ndarray) -> np.ndarray:
    """Instants x 3: the sum of the median steps so far, where enough cells make one."""
    return shared_steps(instant, track, position)[0].cumsum(axis=0)
