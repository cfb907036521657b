"""One recording onto the library's clock, less its baseline, and still in its own units."""

import re

import numpy as np

from macstate.core.design import Design
from macstate.core.errors import InputError, listing
from macstate.core.result import Check
from macstate.nfkb.traces import levels
from macstate.nfkb.traces.clock import FRAME_MINUTES, FRAMES, Clock, frames_covered, resample
from macstate.nfkb.traces.measurements import CHANNELS
from macstate.nfkb.traces.recording import Recording
from macstate.nfkb.traces.traces import LEVELS, MOST_GAPS, UNIT, Traces, flag_text

_LARGEST = 1e30  # Programs write the largest float where they mean infinity.
FLAGS = {
    "no_data": "have no values",
    "no_baseline": "have no value in the frames that give the baseline, and so no trace",
    "constant": "never change",
    "many_gaps": f"lack more than {MOST_GAPS} frames",
    "infinite": "have infinite values, which were read as gaps",
    "zeros": "drop to exactly 0 as lost tracks do, which was read as a gap",
}
_DOSE = re.compile(r"(?i)dose|conc")
_BASELINES = {
    "before": "from the frames up to the stimulus",
    "column": "from the column baseline",
    "first-frame": "estimated by the first frame",
    "subtracted": "already subtracted",
}


def prepare(part: Recording, clock: Clock, baseline: str | None) -> Traces:
    infinite, zeros = (part.values > _LARGEST) | (part.values < -_LARGEST), levels.lost_as_zero(part.values)
    values = np.where(lost, np.nan, part.values) if (lost := infinite | zeros).any() else part.values
    own = Design(part.columns)
    roles = _roles(part)
    given = {role: own.numbers(roles[role]) for role in LEVELS[:2] if role in roles}
    marked = [own.labels(roles[role]).isin(["true", "True", "TRUE"]) if role in roles else False for role in LEVELS[2:]]
    x = resample(values, clock.minutes)
    frames, seen = _recorded(x, frames_covered(clock.minutes)), np.isfinite(x).any(axis=1)
    found = levels.read_levels(values, clock.minutes, x, given, baseline)
    x -= found.offset[:, None]
    measured = np.isfinite(x).sum(axis=1)
    flags = {
        "no_data": ~seen,
        "no_baseline": seen & (measured == 0),
        "constant": (np.fmax.reduce(x, axis=1) == np.fmin.reduce(x, axis=1)) & (measured > 1),
        "many_gaps": (measured > 0) & (measured < frames - MOST_GAPS),
        "infinite": infinite.any(axis=1),
        "zeros": zeros.any(axis=1),
    }
    if clock.starts_late:
        x[(measured > 0) & ~flags["constant"], 0] = 0
    return Traces(
        x=x,
        frames=np.full(len(x), frames),
        baseline=found.baseline,
        noise=found.noise,
        baseline_estimated=found.baseline_estimated | marked[0],
        noise_estimated=found.noise_estimated | marked[1],
        calibrated=np.ones(len(x), bool),
        flags=flag_text(flags),
        columns=part.columns.drop(columns=list(roles.values())),
        channels=_channels(part, own, clock),
        unit=_unit(part, own, roles.get(UNIT)),
        checks=_checks(part, clock, found.origin),
        decisions={
            "layout": part.layout,
            "signal": part.signal,
            "frame_minutes": round(clock.step, 4),
            "baseline": _BASELINES[found.origin],
        },
    )


def _roles(part: Recording) -> dict[str, str]:
    """The columns that give the baseline, noise and unit. Beside a dose, `unit` is the dose's, but in our own files."""
    dosed = part.signal != "t" and any(map(_DOSE.match, part.columns))
    known = LEVELS if dosed else (*LEVELS, UNIT)
    return {role: name for name in part.columns if (role := re.sub(r"\W", "_", name.casefold())) in known}


def _recorded(aligned: np.ndarray, covered: int) -> int:
    """A table padded with empty columns is a shorter recording. A few may be gaps."""
    seen = int(np.flatnonzero(np.isfinite(aligned).any(axis=0)).max(initial=0)) + 1
    return seen if seen < covered - MOST_GAPS else covered


def _channels(part: Recording, own: Design, clock: Clock) -> dict[str, np.ndarray]:
    """From their own time courses, or else from a column with one value for each cell."""
    channels = {
        role: np.broadcast_to(own.numbers(name)[:, None], (len(part.values), FRAMES))
        for role, pattern in CHANNELS.items()
        for name in filter(pattern.fullmatch, part.columns)
        if own.is_numeric(name)
    }
    return channels | {role: resample(values, clock.minutes) for role, values in part.channels.items()}


def _unit(part: Recording, own: Design, column: str | None) -> str:
    units = list(own.labels(column).categories) if column else []
    if len(units) > 1:
        raise InputError(f"{part.source} mixes the units {listing(units)}. Give each its own file.")
    return units[0] if units else "ratio" if re.search(r"(?i)(\b|_)ratio", part.signal) else ""


def _checks(part: Recording, clock: Clock, origin: str) -> list[Check]:
    checks = [clock.assumed] if clock.assumed else []
    if clock.step > 1.5 * FRAME_MINUTES:
        message = f"Frames {clock.step:.3g} min apart were interpolated to 5, which blunts speeds and oscillations."
        checks.append(Check("Clock", "warn", message))
    if part.summaries:
        checks.append(Check("Input", "warn", f"Left out, as summaries and not cells: {listing(part.summaries)}."))
    checks += [Check("Input", "warn", note) for note in part.notes]
    if clock.starts_late:
        message = (
            f"The first frame is at {np.nanmin(clock.minutes):.3g} min, so the cells were taken to be at their "
            "baseline at 0. If the stimulus came with the first frame, give --stimulus-frame 0."
        )
        checks.append(Check("Clock", "warn", message))
    if clock.uneven:
        checks.append(Check("Clock", "pass", f"The times are uneven ({clock.uneven}), and were resampled to 5 min."))
    if origin == "first-frame":
        message = (
            "The values are not baseline-subtracted and no frame precedes the stimulus, so each cell's first frame is "
            "its estimated baseline. If the stimulus came later, give --stimulus-frame."
        )
        checks.append(Check("Baseline", "warn", message))
    return checks
