"""What the default classifier sees of a trace: its level, shape, rise, texture and local motifs.

Traces have no gaps, start at the stimulus and are in about background SDs. Saved models depend on every number
here: after a change, raise VERSION and rebuild the shipped ones.
"""

from functools import cache

import numpy as np

from macstate.core.compiled import kernel
from macstate.nfkb.learn.balance import sample_evenly

VERSION = 3
# Frames around which values are averaged: every one while the response rises, then ever fewer.
_KNOTS = (0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 14, 16, 18, 20, 23, 26, 30, 34, 39, 45, 52, 60, 70, 82, 97)
_PHASES = (0, 5, 12, 24, 45, 70, 97)
_MOTIF_PHASES = (2, 8, 24, 70)
_SPANS = ((0, 12), (12, 36), (36, 98), (8, 98))
_QUANTILES = np.array([0, 0.1, 0.3, 0.5, 0.7, 0.9, 1])
_BAND_WIDTHS = (0.7, 1.4, 2.8, 5.6, 11)
_LAGS = (1, 2, 3, 4, 6, 8, 10, 12, 15, 18, 21, 24, 28)
_RISE_SHARES = (0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 1)
_AFTER_ONSET = np.array([-2, -1, 1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 19, 22, 26])
_FIRST_PEAK, _RISE = 30, 10
_DILATIONS, _MOTIF_LENGTH, _MOTIFS = (1, 2, 4), 7, 24
_GAIN_STEP, _CELLS_FOR_GAIN = 1.2, 120
MOTIF_COLUMNS = 2 * len(_DILATIONS) * _MOTIFS * len(_MOTIF_PHASES)


def describe(x: np.ndarray) -> np.ndarray:
    """A row of about 930 numbers for each trace. The last MOTIF_COLUMNS are the motifs."""
    x = x.astype(np.float32)
    height = np.maximum(_smooth(x, 1)[:, :_FIRST_PEAK].max(axis=1, keepdims=True), 0) + 0.5
    # Faults of segmentation show as short dips, so the upper envelope is nearer the true response.
    upper = _closed(x, 5)
    parts = [
        level(x),
        *_shape(x, upper, height),
        *_rise(x, upper, height),
        *_texture(x),
        *_spreads(x),
        *_dips(x, upper),
        _motifs(np.arcsinh(x), 0),
        _motifs(np.arcsinh(2 * x / height), 1),
    ]
    return np.column_stack(parts).astype(np.float32, copy=False)


def gain_direction(x: np.ndarray, labels: np.ndarray, seed: int) -> np.ndarray:
    """How the descriptors move when the microscope's gain rises."""
    some = x[sample_evenly(labels, _CELLS_FOR_GAIN, seed)]
    return (describe(some * _GAIN_STEP) - describe(some / _GAIN_STEP)).mean(axis=0)


def level(x: np.ndarray) -> np.ndarray:
    return np.arcsinh(_around(x, _KNOTS))


def roughness(x: np.ndarray) -> np.ndarray:
    """How much each phase of the trace moves, at each of five time scales."""
    return np.hstack([_size(band) for band in _bands(x)])


@cache
def _smoother(frames: int, width: float) -> np.ndarray:
    """Frames x frames: a Gaussian filter, for which the trace stays level past its ends."""
    offsets = np.arange(-round(4 * width), round(4 * width) + 1)
    bell, clock = np.exp(-0.5 * (offsets / width) ** 2), np.arange(frames)[:, None]
    matrix = np.zeros((frames, frames), np.float32)
    np.add.at(matrix, ((clock + offsets).clip(0, frames - 1), clock), bell / bell.sum())
    return matrix


def _closed(x: np.ndarray, width: int) -> np.ndarray:
    """With every dip filled that is narrower than `width` frames."""
    by_frame = x.T
    for extreme in (np.maximum, np.minimum):
        by_frame, span = by_frame[np.arange(-(width // 2), x.shape[1] + width // 2).clip(0, x.shape[1] - 1)], 1
        while step := min(span, width - span):
            by_frame, span = extreme(by_frame[step:], by_frame[:-step]), span + step
    return np.ascontiguousarray(by_frame.T)


def _smooth(x: np.ndarray, width: float) -> np.ndarray:
    return x @ _smoother(x.shape[1], width)


@cache
def _tents(frames: int, centres: tuple[int, ...]) -> np.ndarray:
    """Frames x centres: overlapping triangles that each add up to 1. Those past the last frame move to it."""
    kept = np.unique(np.minimum(centres, frames - 1))
    weights = np.column_stack([np.interp(np.arange(frames), kept, one) for one in np.eye(len(kept))])
    return (weights / weights.sum(axis=0))[:, np.searchsorted(kept, np.minimum(centres, frames - 1))].astype(np.float32)


def _around(x: np.ndarray, centres: tuple[int, ...]) -> np.ndarray:
    return x @ _tents(x.shape[1], tuple(centre for centre in centres if centre <= x.shape[1] + 1))


def _shape(x: np.ndarray, upper: np.ndarray, height: np.ndarray) -> list[np.ndarray]:
    course, start = _around(upper, _KNOTS) / height, x[:, :12] / height
    slopes = (np.diff(course)[:, 3:], np.diff(start), np.diff(start, 2))
    return [np.arcsinh(2 * course), np.arcsinh(2 * np.diff(x[:, :14])), *(np.arcsinh(8 * slope) for slope in slopes)]


def _rise(x: np.ndarray, upper: np.ndarray, height: np.ndarray) -> list[np.ndarray]:
    """When the trace first reaches shares of its first peak, and its course counted from the halfway point."""
    best = np.maximum.accumulate(x[:, :_FIRST_PEAK], axis=1)
    top, steps = np.maximum(best[:, -1:], 0.3), np.diff(best) + 1e-4
    times = np.column_stack([((share * top - best[:, :-1]) / steps).clip(0, 1).sum(axis=1) for share in _RISE_SHARES])
    past, frame = np.modf((times[:, [_RISE_SHARES.index(0.5)]] + _AFTER_ONSET).clip(0, x.shape[1] - 2))
    before, after = (np.take_along_axis(upper, frame.astype(int) + step, 1) for step in (0, 1))
    aligned = (before + past * (after - before)) / height
    timing = [np.log(times + 1), np.log(np.diff(times) + 0.3), np.log(top)]
    return [*timing, np.arcsinh(2 * aligned), np.arcsinh(8 * np.diff(aligned))]


@cache
def _band_filters(frames: int) -> np.ndarray:
    return -np.diff([np.eye(frames, dtype=np.float32), *(_smoother(frames, width) for width in _BAND_WIDTHS)], axis=0)


def _bands(x: np.ndarray) -> np.ndarray:
    return x @ _band_filters(x.shape[1])


def _size(band: np.ndarray) -> np.ndarray:
    return 2 * np.log(_around(np.sqrt(np.abs(band)), _PHASES) + 0.03)


def _texture(x: np.ndarray) -> list[np.ndarray]:
    bands = _bands(x)
    sizes, late = [_size(band) for band in bands], bands[:, :, _RISE + 2 :]
    spread = late.std(axis=2) + 1e-3
    skew, evenness = np.arcsinh((late * late * late).mean(axis=2) / spread**3), np.abs(late).mean(axis=2) / spread
    swing = (x - _smooth(x, 10))[:, _RISE:]
    power = np.square(swing).mean(axis=1) + 1e-4
    echoes = [(swing[:, lag:] * swing[:, :-lag]).mean(axis=1) / power for lag in _LAGS if lag < swing.shape[1]]
    return [*sizes, *np.diff(sizes, axis=0), skew.T, evenness.T, *echoes]


def _spreads(x: np.ndarray) -> list[np.ndarray]:
    smooth, parts = _smooth(x, 1), []
    for start, end in _SPANS:
        if start + len(_QUANTILES) < x.shape[1]:
            for values in (x[:, start:end], 4 * np.diff(x[:, start:end]), 4 * np.diff(smooth[:, start:end])):
                ranks = np.round(_QUANTILES * (values.shape[1] - 1)).astype(int)
                parts.append(np.arcsinh(np.sort(values)[:, ranks]))
    return parts


def _dips(x: np.ndarray, upper: np.ndarray) -> list[np.ndarray]:
    """The depth of short and long dips, and the height of short and long spikes."""
    short = (upper - x, x + _closed(-x, 5))
    long = (_closed(x, 15) - upper, upper + _closed(-upper, 19))
    return [np.log(_around(gap, _PHASES) + 0.02) for gap in (*short, *long)]


def _motifs(x: np.ndarray, seed: int) -> np.ndarray:
    """How strongly each of some fixed random wiggles occurs in each phase."""
    matches = _match(np.ascontiguousarray(x.T), *_wiggles(seed), _tents(x.shape[1], _MOTIF_PHASES))
    return np.sqrt(matches).reshape(-1, len(x)).T


@cache
def _wiggles(seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Their shapes, the frames between their points, and the match below which each counts as absent."""
    draws, shapes, thresholds = np.random.RandomState(seed), [], []  # Unlike Generator's, this stream never changes.
    for _ in _DILATIONS:
        walks = draws.normal(size=(_MOTIF_LENGTH, _MOTIFS)).cumsum(axis=0)
        walks -= walks.mean(axis=0)
        shapes += list((4 * walks / np.linalg.norm(walks, axis=0)).T)
        thresholds += list(draws.uniform(-0.3, 1, _MOTIFS))
    return np.array(shapes, np.float32), np.repeat(_DILATIONS, _MOTIFS), np.array(thresholds, np.float32)


@kernel(error_model="numpy", fastmath={"contract", "nnan", "nsz"})
def _match(
    x: np.ndarray, shapes: np.ndarray, dilations: np.ndarray, thresholds: np.ndarray, phases: np.ndarray
) -> np.ndarray:
    """Wiggles x phases x cells, from frames x cells: the mean match, held between 0 and 1."""
    frames, cells = x.shape
    out, match = np.zeros((len(shapes), phases.shape[1], cells), np.float32), np.empty(cells, np.float32)
    for wiggle in range(len(shapes)):
        for frame in range(frames):
            match.fill(-thresholds[wiggle])
            for point in range(_MOTIF_LENGTH):
                row = min(max(frame + dilations[wiggle] * (point - _MOTIF_LENGTH // 2), 0), frames - 1)
                weight = shapes[wiggle, point]
                for cell in range(cells):
                    match[cell] += weight * x[row, cell]
            for phase in range(phases.shape[1]):
                share = phases[frame, phase]
                if share > 0:
                    for cell in range(cells):
                        out[wiggle, phase, cell] += share * min(max(match[cell], np.float32(0)), np.float32(1))
    return out
