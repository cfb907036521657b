"""The features of Singh et al. 2024, one cell at a time. Each function writes its columns in the library's order."""

import numpy as np

from macstate.nfkb.library import peaks, signals
from macstate.nfkb.library.peaks import compiled
from macstate.nfkb.library.signals import OSCILLATION_BAND, PER_HOUR, WHOLE_SPECTRUM, extremes, hours_above

LEAST_FRAMES = 5
_THRESHOLDS = (0.0, 0.75, 1.5, 2.25)
_EARLY = 48
_HAMMING = 0.54 - 0.46 * np.cos(2 * np.pi * np.arange(98) / np.arange(-1, 98).clip(1)[:, None])  # By length.


@compiled
def library(
    x: np.ndarray,
    frames: np.ndarray,
    baseline: np.ndarray,
    noise: np.ndarray,
    published: bool,
    searched: bool,
    out: np.ndarray,
) -> None:
    """Fill the columns of `out`, cells x 190, that follow the time series. Each cell ends at its `frames`.

    The columns from peaks and spectra take most of the time, and are filled only if `searched`.
    """
    for cell in range(len(x)):
        if frames[cell] < LEAST_FRAMES:
            continue
        y, row = x[cell, : frames[cell]], out[cell, 98:]
        three, five = signals.running_medians(y)
        slopes = signals.slopes(three)
        whole, positive = signals.integrals(y)
        low, high, _ = extremes(y)
        for at in range(min(25, len(slopes))):
            row[at] = slopes[at]
        _windows(whole, row[25:57])
        row[57], row[58], row[59] = high, low, high - low
        row[60], row[61], row[62], row[63] = _early(y)
        for at, share in enumerate((0.5, 0.7, 0.9)):
            row[64 + at] = hours_above(three, share * high)
        responds, off = _response(three, noise[cell])
        row[67], row[68] = responds, off / PER_HOUR
        for at, level in enumerate(_THRESHOLDS):
            row[69 + at], row[73 + at] = _envelope(five, level), hours_above(three, level)
        if searched:
            row[77] = _peak_frequency(y, off)
            _first_peak(y, slopes, baseline[cell], _EARLY - 1, published, row[78:84])
            row[84] = _oscillation(signals.smoothed(y))
        row[85], row[86], row[87] = positive[24], positive[48], positive[97]
        for at in range(3):
            frame = _nearest(positive, (at + 1) / 4)
            row[88 + at] = frame / PER_HOUR if frame else np.nan
        row[91] = (high + baseline[cell]) / baseline[cell]


@compiled
def quality(x: np.ndarray, frames: np.ndarray, baseline: np.ndarray, out: np.ndarray) -> None:
    """Fill `out`, cells x 15, with the 11 published QC features, then the corrected forms of the four from peaks."""
    peak = np.empty(6)
    for cell in range(len(x)):
        if frames[cell] < LEAST_FRAMES:
            continue
        y, row = x[cell, : frames[cell]], out[cell]
        three = signals.running_medians(y)[0]
        slopes, smooth, positive = signals.slopes(three), signals.smoothed(y), signals.integrals(y)[1]
        low, high, _ = extremes(smooth)
        half = _nearest(positive[:96], 0.5)
        row[0], row[2] = hours_above(three, 7.1 / 24), half / PER_HOUR if half else np.nan
        row[3], row[4], row[5] = _oscillation(smooth), extremes(y)[1], high - low
        row[9], row[10] = slopes[1], positive[97]
        row[1], row[11] = peaks.count_peaks(y, baseline[cell])
        for published, at in ((True, 6), (False, 12)):
            _first_peak(y, slopes, baseline[cell], len(y), published, peak)
            row[at], row[at + 1], row[at + 2] = peak[0], peak[4], peak[1]


@compiled
def _windows(integral: np.ndarray, out: np.ndarray) -> None:
    for at in range(8):
        out[at] = integral[12 * at + 12] - integral[12 * at]
    for at in range(6):
        out[8 + at] = integral[12 * at + 36] - integral[12 * at]
    out[14], out[15] = out[0] - out[1], out[8] - out[11]
    for at in range(16):
        out[16 + at] = integral[6 * at + 6] - integral[6 * at]


@compiled
def _early(x: np.ndarray) -> tuple[float, float, float, float]:
    """The highest value of the first two hours, its time, and the times up to half of it and back down."""
    _, high, peak = extremes(x[1:25])
    if peak < 0:
        return np.nan, np.nan, np.nan, np.nan
    peak, half = peak + 1, (high + x[0]) / 2
    up = down = 0
    for at in range(len(x) - 1, -1, -1):
        up = at if x[at] >= half else up
        down = at - peak if at >= peak and x[at] <= half else down
    return high, peak / PER_HOUR, up / PER_HOUR, down / PER_HOUR


@compiled
def _response(median: np.ndarray, noise: float) -> tuple[bool, int]:
    """Whether 5 frames in a row exceed 3 SD within four hours, and the frame after the last such run."""
    responds, first, run, off = False, -1, 0, 0
    for at, value in enumerate(median):
        run = run + 1 if value / noise > 3 else 0
        first = at if run and first < 0 else first
        if run >= 5:
            responds, off = responds or at < _EARLY, at + 1
    return responds, off if first < _EARLY else 0


@compiled
def _envelope(median: np.ndarray, level: float) -> float:
    longest = run = 0
    for at, value in enumerate(median):
        if value > level:
            run += at < len(median) - 1
            longest = max(longest, run)
        elif run and at - run >= 71:
            break
        else:
            run = 0
    return longest / PER_HOUR


@compiled
def _peak_frequency(x: np.ndarray, off: int) -> float:
    if not off:
        return 0.0
    y, known, total = np.empty(len(x)), 0, 0.0
    for value in x[: min(97, off + 12)]:
        if not np.isnan(value):
            y[known], known, total = value, known + 1, total + value
    for at in range(known):
        y[at] -= total / known
    spectrum = signals.power(y[:known], WHOLE_SPECTRUM)
    maxima = peaks.local_maxima(spectrum, -np.inf)
    low = high = -1
    for at, shape in enumerate(peaks.dominant(spectrum, maxima, maxima, 2, False)):
        if shape >= 0:
            low, high = at if low < 0 else low, at
    if low < 0:
        return 0.0
    if low < high and spectrum[high] >= 0.1 * spectrum[low]:
        return PER_HOUR * high / 128
    return PER_HOUR * max(low, 2) / 128


@compiled
def _first_peak(
    x: np.ndarray, slopes: np.ndarray, baseline: float, latest: int, published: bool, out: np.ndarray
) -> None:
    """Height, time, width and prominence, then the steepest rise before the peak and its frame."""
    frame, width, prominence = peaks.first_peak(x, baseline, latest, published)
    out[:] = np.nan
    if frame >= 0:
        smooth = np.empty(min(frame + 1, len(slopes)))
        for at in range(len(smooth)):
            smooth[at] = signals.local_line(slopes, at)
        _, speed, where = extremes(smooth)
        out[0], out[1], out[2], out[3] = x[frame], frame / PER_HOUR, width, prominence
        out[4], out[5] = speed, where + 1 if where >= 0 else np.nan


@compiled
def _oscillation(smooth: np.ndarray) -> float:
    """The share of the power between 0.33 and 1.03 cycles an hour, times the width of a bin."""
    tapered, energy, band = np.empty(len(smooth)), 0.0, 0.0
    for at in range(len(smooth)):
        tapered[at] = smooth[at] * _HAMMING[len(smooth), at]
        energy += tapered[at] ** 2
    for value in signals.power(tapered, OSCILLATION_BAND):
        band += 2 * value
    return PER_HOUR / 256 * band / (256 * energy)  # By Parseval's theorem, the power of all bins.


@compiled
def _nearest(integral: np.ndarray, share: float) -> int:
    best, target = 0, share * integral[-1]
    for at in range(len(integral)):
        if abs(integral[at] - target) < abs(integral[best] - target):
            best = at
    return best
