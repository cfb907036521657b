"""Each cell's baseline and noise, and the units of its values."""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from macstate.core.chunks import map_chunks
from macstate.core.errors import InputError, choose
from macstate.nfkb.traces.clock import FRAMES, SAME_MINUTE

LIBRARY_UNIT = "background SD"
MICROMOLAR_PER_UNIT = 0.0313
# The 90th percentile of cells' highest values, in the Pam3CSK experiments of Singh et al.
STRONG_PEAK = 5.0
BASELINES = ("subtracted", "first-frame")
_GAINS = {r"(?i)background SDs?": 1.0, r"[uµμ]M": 1 / MICROMOLAR_PER_UNIT, "nM": 1e-3 / MICROMOLAR_PER_UNIT}
_LEAST_FOR_SD, _LEAST_PADDING = 3, 6
_VALUES_AT_ONCE = 200_000


@dataclass(frozen=True)
class Levels:
    offset: np.ndarray
    """What to subtract."""
    baseline: np.ndarray
    noise: np.ndarray
    baseline_estimated: np.ndarray
    noise_estimated: np.ndarray
    origin: str
    """Where the baseline came from: "before", "column", "first-frame" or "subtracted"."""


def quietly(reduce: Callable, values: np.ndarray, **options: object) -> np.ndarray:
    """One of NumPy's NaN-skipping reductions along each row. A row of gaps gives NaN and no warning."""
    if not values.shape[1]:
        return np.full(len(values), np.nan)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return reduce(values, axis=1, **options)


def frame_noise(values: np.ndarray) -> np.ndarray:
    """The SD of each trace's noise, from the median second difference, which a smooth response hardly moves."""
    chunks = np.array_split(values, values.size // _VALUES_AT_ONCE + 1)
    return np.concatenate(list(map_chunks(_frame_noise, chunks)))


def _frame_noise(values: np.ndarray) -> np.ndarray:
    bends = np.sort(np.abs(np.diff(values, 2)))
    known, rows = np.isfinite(bends).sum(axis=1), np.arange(len(values))
    median = (bends[rows, (known - 1) // 2] + bends[rows, known // 2]) / 2
    return median * 1.4826 / np.sqrt(6)


def typical(values: np.ndarray) -> float:
    return float(quietly(np.nanmedian, values[None])[0])


def lost_as_zero(values: np.ndarray) -> np.ndarray:
    """Trackers write 0 for a cell that they lost. Raw intensities start above 0 and never come near it."""
    if not (zeros := values == 0).any():
        return zeros
    if (values < 0).any():  # Noise around 0 is never exactly 0 to the end, unless it was rounded or cut off there.
        tails = np.logical_and.accumulate(zeros[:, ::-1], axis=1)[:, ::-1]
        rare = (zeros & ~tails)[:, 1:].mean() < 0.05
        return tails & (rare & (tails.sum(axis=1) >= _LEAST_PADDING) & ~tails[:, 1])[:, None]
    if zeros[:, 0].mean() > 0.5:
        return np.zeros(values.shape, bool)
    others = np.where(zeros, np.nan, values)
    low, high, noise = np.fmin.reduce(others, axis=1), np.fmax.reduce(others, axis=1), frame_noise(others)
    return zeros & (((low > 5 * noise) & (low > 0.1 * high) & (noise > 0)).mean() > 0.5)


def read_levels(
    values: np.ndarray, minutes: np.ndarray, aligned: np.ndarray, given: dict[str, np.ndarray], baseline: str | None
) -> Levels:
    """`aligned` is `values` on the library's clock. `given` may hold the file's `baseline` and `baseline_sd`."""
    baseline = baseline and choose(baseline, BASELINES, "baseline")
    unknown = np.full(len(values), np.nan)
    own, noise = given.get("baseline", unknown), given.get("baseline_sd", unknown)
    estimate = frame_noise(values)
    if np.nanmin(minutes) < -SAME_MINUTE:
        offset, spread = _before_stimulus(values, minutes)
        noise = np.where(np.isnan(noise), spread, noise)
        # Frames that average about 0 were subtracted already, and hide the true baseline.
        level = offset if typical(offset) > typical(estimate) else own
        estimated, origin = np.isnan(level), "before"
    else:
        start = np.isfinite(aligned).any(axis=0).argmax()
        first = np.where(np.isnan(aligned[:, start]), aligned[:, min(start + 1, FRAMES - 1)], aligned[:, start])
        raw = baseline == "first-frame" if baseline else _is_raw(aligned, first, estimate, own)
        level = np.where(np.isnan(own), first, own) if raw else own
        offset, estimated = level if raw else np.zeros(len(values)), np.isnan(own)
        origin = "column" if not estimated.all() else "first-frame" if raw else "subtracted"
    # A noise of 0 would make any rise a response.
    lacking = ~(noise > 1e-12 * np.abs(np.nan_to_num(offset)))
    return Levels(offset, level, np.where(lacking, estimate, noise), estimated, lacking, origin)


def _before_stimulus(values: np.ndarray, minutes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and SD of the frames up to the stimulus."""
    width = int((minutes <= SAME_MINUTE).sum(axis=1).max())
    before = np.where(minutes[:, :width] <= SAME_MINUTE, values[:, :width], np.nan)
    enough = np.isfinite(before).sum(axis=1) >= _LEAST_FOR_SD
    return quietly(np.nanmean, before), np.where(enough, quietly(np.nanstd, before, ddof=1), np.nan)


def _is_raw(values: np.ndarray, first: np.ndarray, noise: np.ndarray, own: np.ndarray) -> bool:
    """Whether cells start well above 0 and stay there, as intensities and ratios do and subtracted traces do not."""
    known = np.isfinite(first + noise)
    if not known.any():
        return False
    low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    raised = (first > 3 * noise) & (first > 0.02 * high) & ~(first < own / 2)
    return bool((low[known] >= 0).mean() >= 0.9 and raised[known].mean() > 0.5)


def read_gain(gain: float | str | None) -> float | str | None:
    if gain is None or (isinstance(gain, str) and gain.strip().casefold() == "auto"):
        return gain and "auto"
    try:
        factor = float(str(gain).replace(",", "."))
    except ValueError:
        factor = np.nan
    if not 0 < factor < np.inf:
        raise InputError(f"--gain is a number above 0, or auto; not {gain!r}.")
    return factor


def stated_gain(unit: str) -> float | None:
    """The factor from a named unit to the library's, if there is a fixed one."""
    return next((gain for pattern, gain in _GAINS.items() if re.fullmatch(pattern, unit)), None)


def strong_peak(x: np.ndarray) -> float:
    """The 90th percentile of the cells' highest values."""
    return float(quietly(np.nanquantile, np.fmax.reduce(x, axis=1)[None], q=0.9)[0])


def off_scale(peak: float, noise: np.ndarray) -> bool:
    """Whether values cannot be in background SDs, where nearly every cell's noise lies between 0.06 and 0.7."""
    usual = typical(noise)
    # Curves from a model have no noise to go by.
    too_quiet = usual < 0.05 and 0 < peak < (2.5 if usual > peak / 200 else 0.75)
    return peak > 6 * STRONG_PEAK or usual > 2 or too_quiet
