"""The paper's objective, and the arithmetic of minimising it.

F = √(mean of w·d²) + penalty·√(mean of z²), where d is model minus data, both taken from their first frame, and w
is 2 in the first four hours and 1 after. It is a sum of two norms, so plain least squares would miss its minimum.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from macstate.core.compiled import kernel

PENALTY = 0.1
_EARLY_FRAMES = 48
_TILE = 256
_kernel = kernel(error_model="numpy")


class Targets(NamedTuple):
    """Cells x frames, in µM above the `anchor`: each cell's first frame that is not a gap."""

    x: np.ndarray
    weights: np.ndarray
    """Already divided by the number of frames present, and 0 at gaps."""
    anchors: np.ndarray

    @classmethod
    def of(cls, traces: np.ndarray) -> "Targets":
        present = np.isfinite(traces)
        anchors = present.argmax(axis=1)
        x = np.where(present, traces - traces[np.arange(len(traces)), anchors, None], 0)
        weights = present * np.where(np.arange(traces.shape[1]) < _EARLY_FRAMES, 2.0, 1.0)
        return cls(np.ascontiguousarray(x), np.ascontiguousarray(weights / present.sum(axis=1, keepdims=True)), anchors)

    def take(self, cells: np.ndarray) -> "Targets":
        return Targets(self.x[cells], self.weights[cells], self.anchors[cells])

    def aligned(self, curves: np.ndarray) -> np.ndarray:
        """A curve for each cell, taken from that cell's anchor."""
        return curves - curves[np.arange(len(curves)), self.anchors, None]

    def rmsd(self, curves: np.ndarray) -> np.ndarray:
        return np.sqrt(np.square(self.aligned(curves) - self.x).mean(axis=1, where=self.weights > 0))


def objective(curves: np.ndarray, targets: Targets, offsets: np.ndarray, penalty: float) -> np.ndarray:
    """F for a curve and a row of `offsets`, z minus the penalty's centre, per cell. Infinite for a failed curve."""
    return _objective(curves, *targets, offsets, penalty / np.sqrt(offsets.shape[1]))


@_kernel
def _objective(
    curves: np.ndarray, x: np.ndarray, weights: np.ndarray, anchors: np.ndarray, offsets: np.ndarray, pull: float
) -> np.ndarray:
    out = np.empty(len(x))
    for cell in range(len(x)):
        squares = 0.0
        for frame in range(x.shape[1]):
            squares += weights[cell, frame] * (curves[cell, frame] - curves[cell, anchors[cell]] - x[cell, frame]) ** 2
        out[cell] = np.sqrt(squares) + pull * np.sqrt(_inner(offsets[cell], offsets[cell]))
    return np.where(np.isnan(out), np.inf, out)


def tiled(curves: np.ndarray) -> np.ndarray:
    """Tiles x frames x curves: a tile stays in the processor's cache while every cell is compared with it."""
    return np.ascontiguousarray(curves.reshape(-1, _TILE, curves.shape[1]).transpose(0, 2, 1), np.float32)


@_kernel
def misfits(tiles: np.ndarray, x: np.ndarray, weights: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Cells x curves: the first term of F. Unlike a matrix product's, its rounding is the same in any chunk."""
    out, squares = np.empty((len(x), len(tiles), _TILE), np.float32), np.empty(_TILE, np.float32)
    for at in range(len(tiles)):
        for cell in range(len(x)):
            squares[:] = 0
            anchor = anchors[cell]
            for frame in range(x.shape[1]):
                level, weight = np.float32(x[cell, frame]), np.float32(weights[cell, frame])
                for curve in range(_TILE):
                    d = tiles[at, frame, curve] - tiles[at, anchor, curve] - level
                    squares[curve] += weight * d * d
            for curve in range(_TILE):
                out[cell, at, curve] = np.sqrt(squares[curve])
    return out.reshape(len(x), -1)


@_kernel
def spread_out(points: np.ndarray, ranked: np.ndarray, count: int, apart: float) -> np.ndarray:
    """For each row of `ranked`, its first `count` points that are `apart` from those before, padded with -1."""
    chosen = np.full((len(ranked), count), -1)
    for row in range(len(ranked)):
        found = 0
        for point in ranked[row]:
            far = True
            for other in chosen[row, :found]:
                squares = 0.0
                for axis in range(points.shape[1]):
                    squares += (points[point, axis] - points[other, axis]) ** 2
                far &= squares >= apart**2
            if far:
                chosen[row, found] = point
                if (found := found + 1) == count:
                    break
    return chosen


@_kernel
def gram(
    curves: np.ndarray,
    nudged: np.ndarray,
    rows: np.ndarray,
    nudges: np.ndarray,
    x: np.ndarray,
    weights: np.ndarray,
    anchors: np.ndarray,
) -> np.ndarray:
    """The weighted inner products of each parameter's effect on the curve and, last, the residual.

    `rows` gives each cell's row in `nudged`.
    """
    count = nudges.shape[1]
    out, columns = np.empty((len(x), count + 1, count + 1)), np.empty((count + 1, x.shape[1]))
    for cell in range(len(x)):
        anchor, row = anchors[cell], rows[cell]
        for frame in range(x.shape[1]):
            root, level = np.sqrt(weights[cell, frame]), curves[cell, frame] - curves[cell, anchor]
            columns[count, frame] = root * (level - x[cell, frame])
            for at in range(count):
                moved = nudged[row, at, frame] - nudged[row, at, anchor] - level
                columns[at, frame] = root * moved / nudges[cell, at]
        for at in range(count + 1):
            for other in range(at + 1):
                out[cell, at, other] = out[cell, other, at] = _inner(columns[at], columns[other])
    return out


@_kernel
def propose(
    grams: np.ndarray, offsets: np.ndarray, down: np.ndarray, up: np.ndarray, damping: np.ndarray, penalty: float
) -> tuple[np.ndarray, np.ndarray]:
    """The damped step, between `down` and `up`, that minimises F for a linear model; and the F that it predicts.

    Each sweep replaces the two norms by parabolas that touch them, and moves one parameter at a time.
    """
    count = offsets.shape[1]
    pull = penalty / np.sqrt(count)
    steps, predicted = np.zeros((len(grams), count + 1)), np.empty(len(grams))
    steps[:, count] = 1
    for run in range(len(grams)):
        matrix, step, offset = grams[run], steps[run], offsets[run].copy()
        slopes = matrix[count].copy()
        floor = 0.05  # It lets a run that starts on the penalty's kink leave it.
        for _ in range(400):
            data = 1 / np.sqrt(max(_inner(slopes, step), 1e-16))
            prior = pull / max(np.sqrt(_inner(offset, offset)), floor)
            floor, largest = floor * 0.7, floor
            for at in range(count):
                slope = data * slopes[at] + prior * offset[at] + damping[run] * step[at]
                wanted = step[at] - slope / (data * matrix[at, at] + prior + damping[run])
                move = min(max(wanted, down[run, at]), up[run, at]) - step[at]
                step[at] += move
                offset[at] += move
                for other in range(count + 1):
                    slopes[other] += move * matrix[at, other]
                largest = max(largest, abs(move))
            if largest < 1e-5:
                break
        predicted[run] = np.sqrt(max(_inner(slopes, step), 0)) + pull * np.sqrt(_inner(offset, offset))
    return steps[:, :count], predicted


@_kernel
def shadowed(cells: np.ndarray, z: np.ndarray, values: np.ndarray, near: float) -> np.ndarray:
    """Which runs have come `near` a better run of their cell. A cell's runs are consecutive."""
    out, first = np.zeros(len(z), np.bool_), 0
    for run in range(len(z)):
        first = first if cells[first] == cells[run] else run
        for other in range(first, run):
            squares = 0.0
            for axis in range(z.shape[1]):
                squares += (z[run, axis] - z[other, axis]) ** 2
            if squares < near**2:
                out[run if values[run] >= values[other] else other] = True
    return out


@njit(inline="always")
def _inner(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for at in range(len(first)):
        total += first[at] * second[at]
    return total
