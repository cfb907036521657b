"""Peaks of one curve: finding, ranking, thinning and measuring them. NaN marks a gap."""

import numpy as np

from macstate.core.compiled import kernel

compiled = kernel(error_model="numpy")
_LEAST_APART = 6
_BARRED, _CANDIDATE, _CHOSEN = range(3)


@compiled
def local_maxima(y: np.ndarray, floor: float) -> np.ndarray:
    """Those above `floor`. A plateau counts at its first frame; none lies at an end or beside a gap."""
    found, count = np.empty(len(y) // 2 + 1, np.int64), 0
    for at in range(1, len(y) - 1):
        if y[at] > y[at - 1] and y[at] > floor:
            after = at + 1
            while after < len(y) - 1 and y[after] == y[at]:
                after += 1
            if y[after] < y[at]:
                found[count] = at
                count += 1
    return found[:count]


@compiled
def _dips(y: np.ndarray, maxima: np.ndarray) -> np.ndarray:
    """The lowest value before each of the maxima, back to the one before it; then the lowest after the last."""
    dips, passed = np.full(len(maxima) + 1, np.inf), 0
    for at, value in enumerate(y):
        passed += passed < len(maxima) and at == maxima[passed]
        dips[passed] = value if value < dips[passed] else dips[passed]
    return dips


@compiled
def _most_dominant(y: np.ndarray, maxima: np.ndarray, dips: np.ndarray, state: np.ndarray, troughs: np.ndarray) -> int:
    """The place in `maxima` of the candidate that stands highest over its troughs, or -1 if there is none.

    A trough is the lowest point between the peak and the nearest chosen one. `troughs` is room to work in.
    """
    low = np.inf
    for peak in range(len(maxima)):
        troughs[peak] = low = min(low, dips[peak])
        low = np.inf if state[peak] == _CHOSEN else low
    low, best, score = np.inf, -1, -np.inf
    for peak in range(len(maxima) - 1, -1, -1):
        low = min(low, dips[peak + 1])
        own = y[maxima[peak]] - max(troughs[peak], low)
        if state[peak] == _CANDIDATE and own >= score:
            best, score = peak, own
        low = np.inf if state[peak] == _CHOSEN else low
    return best


@compiled
def dominant(y: np.ndarray, maxima: np.ndarray, candidates: np.ndarray, most: int, published: bool) -> np.ndarray:
    """For each frame: -1, or if it is one of the `most` dominant peaks, the frame at which its shape is measured.

    That is its own frame. The published search loses its place in the list of `maxima` twice: it takes the first
    winner's rank among the `candidates` for a rank in that list, and later winners' shapes from the wrong peaks.
    """
    state, rank_of, count = np.full(len(maxima), _BARRED), np.empty(len(maxima), np.int64), 0
    for place, at in enumerate(maxima):
        rank_of[place] = count
        if count < len(candidates) and at == candidates[count]:
            state[place], count = _CANDIDATE, count + 1
    dips, troughs, shape_at = _dips(y, maxima), np.empty(len(maxima)), np.full(len(y), -1)
    for round_ in range(most):
        best = _most_dominant(y, maxima, dips, state, troughs)
        if best < 0:
            break
        rank, taken = rank_of[best], 0
        for earlier in range(rank if published else 0):
            taken += shape_at[candidates[earlier]] >= 0
        peak = rank if published and round_ == 0 else best
        state[peak], shape_at[maxima[peak]] = _CHOSEN, candidates[rank - taken] if round_ else maxima[peak]
    return shape_at


@compiled
def thin(shape_at: np.ndarray, merit: np.ndarray) -> None:
    """While two peaks are under 6 frames apart, drop the one of the closest pair with less merit."""
    while True:
        apart, loser, last = _LEAST_APART, -1, -1
        for at in range(len(shape_at)):
            if shape_at[at] >= 0:
                if last >= 0 and at - last < apart:
                    apart, loser = at - last, last if merit[last] < merit[at] else at
                last = at
        if loser < 0:
            return
        shape_at[loser] = -1


@compiled
def prominence(y: np.ndarray, peak: int) -> float:
    base = -np.inf
    for step in (-1, 1):
        at, low = peak, y[peak]
        while 0 <= at < len(y) and y[at] <= y[peak]:
            low = min(low, y[at])
            at += step
        base = max(base, low)
    return y[peak] - base


@compiled
def width(y: np.ndarray, maxima: np.ndarray, peak: int) -> float:
    """In frames, at half the height, and no further than the troughs before the neighbouring maxima."""
    rank, half, total = np.searchsorted(maxima, peak), y[peak] / 2, 0.0
    for step in (-1, 1):
        end = maxima[rank + step] if 0 <= rank + step < len(maxima) else -1 if step < 0 else len(y)
        at = trough = peak
        while at != end and not np.isnan(y[at]):
            trough = at if y[at] < y[trough] else trough
            at += step
        at = peak
        while at != trough and y[at] > half:
            at += step
        total += abs(at - peak) - ((half - y[at]) / (y[at - step] - y[at]) if y[at] <= half else 0.0)
    return total


@compiled
def first_peak(x: np.ndarray, baseline: float, latest: int, published: bool) -> tuple[int, float, float]:
    """The frame (-1 if none), width and prominence of the earliest of the five dominant peaks."""
    y, frames = np.empty(min(len(x), 90)), 0
    for at in range(len(y)):
        y[at] = x[at] + baseline
    maxima = local_maxima(y, 0.0)
    candidates = maxima.copy()
    for at in maxima:
        if x[at] >= 0:
            candidates[frames] = at
            frames += 1
    shape_at = dominant(y, maxima, candidates[:frames], 5, published)
    thin(shape_at, y)
    for at in range(2, min(latest + 1, len(y))):
        if shape_at[at] >= 0:
            return at, width(y, maxima, shape_at[at]), prominence(y, shape_at[at])
    return -1, np.nan, np.nan


@compiled
def count_peaks(x: np.ndarray, baseline: float) -> tuple[int, int]:
    """As published, with its limit of 0.75 on a peak's width, which counts noise; and with the limit on height."""
    y = np.empty(min(len(x), 96))
    for at in range(len(y)):
        total, known = 0.0, 0
        for near in x[max(at - 1, 0) : at + 2]:
            if not np.isnan(near):
                total, known = total + (near + baseline), known + 1
        y[at] = total / known
    maxima = local_maxima(y, 0.0)
    shape_at = dominant(y, maxima, maxima, 16, True)  # With every maximum a candidate, the slips only move shapes.
    widths, heights = np.empty(len(y)), np.empty(len(y))
    for at in maxima:
        widths[at], heights[at] = width(y, maxima, shape_at[at]) if shape_at[at] >= 0 else 0.0, y[at] - baseline
    return max(_count(shape_at.copy(), widths), 1), _count(shape_at, heights)


@compiled
def _count(shape_at: np.ndarray, merit: np.ndarray) -> int:
    """The first peak of enough merit, and each that follows another within 35 frames."""
    thin(shape_at, merit)
    count, last = 0, -1
    for at in range(2, len(shape_at)):
        if shape_at[at] >= 0 and merit[at] >= 0.75:
            count, last = count + (last < 0 or at - last <= 35), at
    return count
