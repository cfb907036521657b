"""A file's times in minutes from the stimulus, and its values on the library's clock."""

from dataclasses import dataclass

import numpy as np

from macstate.core.compiled import kernel
from macstate.core.errors import InputError, choose
from macstate.core.result import Check
from macstate.nfkb.traces.headings import FRAME, LEAST_FRAMES
from macstate.nfkb.traces.recording import Recording

FRAMES, FRAME_MINUTES = 98, 5.0
MINUTES = FRAME_MINUTES * np.arange(FRAMES)
TIME_UNITS = {"ms": 1 / 60_000, "s": 1 / 60, "min": 1.0, "h": 60.0}
# Hours written with two decimals are up to this many minutes off.
SAME_MINUTE = 0.25
_LEAST_MINUTES = 10
_NAMES = {"ms": "milliseconds", "s": "seconds", "min": "minutes", "h": "hours"}


@dataclass(frozen=True)
class Clock:
    minutes: np.ndarray
    """Shaped like the recording's times."""
    step: float
    assumed: Check | None
    """What the file did not say and the caller did not either."""
    uneven: str
    """The shortest and longest interval, if they differ by more than rounding and jitter do."""

    @property
    def starts_late(self) -> bool:
        return bool(np.nanmin(self.minutes) > FRAME_MINUTES / 2)


def read_clock(part: Recording, frame_minutes: float | None, stimulus_frame: int | None, unit: str | None) -> Clock:
    times, steps = part.times, np.diff(part.times)
    if not len(part.values):
        raise InputError(f"{part.source} has a header and no cells.")
    if (frames := times.shape[1]) < LEAST_FRAMES:
        raise InputError(f"{part.source} has {frames} frames, and a time course needs {LEAST_FRAMES}.")
    if (steps == 0).any():
        raise InputError(f"{part.source} has time {times[:, 1:][steps == 0][0]:g} more than once. Correct the repeat.")
    step, start, assumed = float(np.nanmedian(steps)), float(np.nanmin(times)), None
    unit = part.time_unit if unit is None else choose(unit, [*TIME_UNITS, FRAME], "unit of time")
    if unit is None:
        unit = _guess_unit(step, float(np.nanmax(times)) - start, frame_minutes)
        if unit != FRAME and frame_minutes is None:
            message = f"The times have no unit, and were taken as {_NAMES[unit]}: correct that with --time-unit."
            # At a usual interval, no other unit is plausible.
            assumed = Check("Clock", "pass" if 1.5 <= step * TIME_UNITS[unit] <= 20 else "warn", message)
    if unit == FRAME:
        if frame_minutes is None:
            message = "There is no clock, so frames were taken as 5 min apart: correct that with --frame-minutes."
            assumed = Check("Clock", "warn", message)
        # Frames are counted from 0 or 1, or from the stimulus if any is negative.
        minutes = (times - max(start, 0)) * (frame_minutes or FRAME_MINUTES)
        step *= frame_minutes or FRAME_MINUTES
    else:
        minutes, step = times * TIME_UNITS[unit], step * TIME_UNITS[unit]
        if frame_minutes is not None and abs(step / frame_minutes - 1) > 0.1:
            raise InputError(
                f"{part.source} has its own clock, with frames {step:.3g} min apart, and --frame-minutes says "
                f"{frame_minutes:g}. Leave it out, or add --time-unit frame if the times count frames."
            )
        if (span := np.nanmax(minutes) - np.nanmin(minutes)) < _LEAST_MINUTES:
            raise InputError(
                f"{part.source}: by its own clock, the recording lasts {span:.3g} min. If its times count frames, give "
                "--time-unit frame and --frame-minutes."
            )
    shortest, longest = (extreme(np.diff(minutes)) for extreme in (np.nanmin, np.nanmax))
    uneven = f"{shortest:.3g} to {longest:.3g} min apart" if longest > 1.3 * shortest else ""
    return Clock(_from_stimulus(minutes, step, stimulus_frame, part.source), step, assumed, uneven)


def _guess_unit(step: float, span: float, frame_minutes: float | None) -> str:
    """The unit that makes a recording of some hours, with frames some minutes apart."""
    if frame_minutes is not None:
        return FRAME if step == 1 else min(TIME_UNITS, key=lambda unit: abs(step * TIME_UNITS[unit] - frame_minutes))
    if step == 1 and span < 240:
        return FRAME
    if step < 1 and span <= 48:
        return "h"
    return "ms" if step >= 10_000 else "s" if step >= 30 and span > 1500 else "min"


def _from_stimulus(minutes: np.ndarray, step: float, frame: int | None, source: str) -> np.ndarray:
    start = np.nanmin(minutes)
    if frame is not None and not 0 <= frame <= minutes.shape[1] - LEAST_FRAMES:
        raise InputError(f"{source} has {minutes.shape[1]} frames, so --stimulus-frame cannot be {frame}.")
    if frame is not None:
        zero = minutes[np.isfinite(minutes).sum(axis=1).argmax(), frame]
        if start < -SAME_MINUTE and abs(zero) > step / 2:
            raise InputError(
                f"{source} has its own clock, in which frame {frame} is not 0. Leave --stimulus-frame out."
            )
        return minutes if start < -SAME_MINUTE else minutes - zero
    if start > 2 * step + SAME_MINUTE or np.nanmax(minutes) <= 0:
        raise InputError(
            f"{source}: the times run from {start:g} to {np.nanmax(minutes):g} min, and 0 should be the stimulus. "
            "Say which frame had it, with --stimulus-frame."
        )
    return minutes


def frames_covered(minutes: np.ndarray) -> int:
    """How many of the library's frames a recording reaches."""
    return int(np.searchsorted(MINUTES, np.nanmax(minutes) + SAME_MINUTE, "right"))


def resample(values: np.ndarray, minutes: np.ndarray) -> np.ndarray:
    """Cells x 98, by straight lines between neighbouring frames. Gaps stay gaps, and nothing is extrapolated.

    A first frame within half a frame of the stimulus stands for it, since the fields of view are imaged in turn.
    """
    return _resample(np.ascontiguousarray(values), np.ascontiguousarray(minutes))


@kernel
def _resample(values: np.ndarray, minutes: np.ndarray) -> np.ndarray:
    result = np.full((len(values), FRAMES), np.nan)
    for cell in range(len(values)):
        y, t = values[cell], minutes[min(cell, len(minutes) - 1)]
        before, frame = -1, 0
        for at in range(len(y)):
            if not np.isfinite(y[at] + t[at]):
                continue
            while frame < FRAMES and MINUTES[frame] <= t[at] + SAME_MINUTE:
                if MINUTES[frame] >= t[at] - (FRAME_MINUTES / 2 if before < 0 and not frame else SAME_MINUTE):
                    result[cell, frame] = y[at]
                elif before >= 0 and _joined(t, before, at):
                    share = (MINUTES[frame] - t[before]) / (t[at] - t[before])
                    result[cell, frame] = y[before] + share * (y[at] - y[before])
                frame += 1
            before = at
    return result


@kernel
def _joined(t: np.ndarray, before: int, after: int) -> bool:
    """Whether two measured frames have no gap between them. A clock that skips a frame leaves one too."""
    apart = t[after] - t[before]
    if apart <= FRAME_MINUTES + SAME_MINUTE:
        return True
    earlier = t[before] - t[before - 1] if before else 0.0
    later = t[after + 1] - t[after] if after + 1 < len(t) else 0.0
    return after == before + 1 and (apart <= 1.75 * earlier or apart <= 1.75 * later or after + 1 == len(t))
