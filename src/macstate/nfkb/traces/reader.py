"""`read_traces`: any user's traces on one clock, with their baseline, noise and labels."""

from dataclasses import replace
from typing import Any, TypedDict, Unpack

import numpy as np
import pandas as pd

from macstate.core.design import Conditions, Design, Sheet
from macstate.core.errors import InputError, listing
from macstate.core.result import Check
from macstate.nfkb.traces import levels
from macstate.nfkb.traces.clock import read_clock
from macstate.nfkb.traces.files import recordings
from macstate.nfkb.traces.labels import read_labels
from macstate.nfkb.traces.levels import LIBRARY_UNIT, STRONG_PEAK
from macstate.nfkb.traces.prepare import FLAGS, prepare
from macstate.nfkb.traces.traces import Traces

_FILE_UNITS = "the file's units"


class Reading(TypedDict, total=False):
    """The keywords that say how to read traces. Every function of `macstate.nfkb` that takes traces takes them.

    The traces are text tables, workbooks, .mat files or a folder of them; a data frame; an array with a row per cell;
    or the result of a command that makes traces.

    Parameters
    ----------
    samples, subset
        A sheet keyed by file, cell or any of the files' columns; and which cells to keep, as ``"ligand=LPS,TNF"``.
    signal
        Which measurement is NF-κB, where there are several.
    frame_minutes, time_unit
        Minutes between frames where the file has no clock (5); the unit of its times, where it does not say.
    stimulus_frame
        The frame, from 0, at which the stimulus came. If above 0, it and the frames before it give the baseline.
    baseline
        With no frames before the stimulus: "subtracted" or "first-frame", if not as detected.
    gain
        The factor that turns the values into background SDs, or "auto" to bring strong responses to 5.
    """

    samples: Sheet | None
    subset: Conditions | None
    signal: str | None
    frame_minutes: float | None
    stimulus_frame: int | None
    time_unit: str | None
    baseline: str | None
    gain: float | str | None


def read_traces(data: Any, **reading: Unpack[Reading]) -> Traces:
    """Read NF-κB time courses."""
    if unknown := [name for name in reading if name not in Reading.__annotations__]:
        known = ", ".join(Reading.__annotations__)
        raise TypeError(f"Unexpected keyword {unknown[0]!r}: neither the function's own, nor one of {known}.")
    if isinstance(data, Traces):
        if given := [name for name, value in reading.items() if value is not None]:
            raise TypeError(f"These traces have been read already: give {given[0]} to read_traces.")
        return data
    frame_minutes = reading.get("frame_minutes")
    if frame_minutes is not None and not 0 < frame_minutes < np.inf:
        raise InputError(f"--frame-minutes must be above 0, not {frame_minutes}.")
    gain = levels.read_gain(reading.get("gain"))
    parts, skipped = recordings(data, reading.get("signal"))
    timing = frame_minutes, reading.get("stimulus_frame"), reading.get("time_unit")
    prepared = [prepare(part, read_clock(part, *timing), reading.get("baseline")) for part in parts]
    traces = _with_units(_joined(prepared), prepared, gain)
    traces.columns, checks = read_labels(traces.columns, parts, reading.get("samples"))
    traces.inputs = list(dict.fromkeys(part.file for part in parts))
    if subset := reading.get("subset"):
        traces = traces.take(Design(traces.columns).select(subset))
    if not traces.usable.any():
        cause = "constant" if np.isfinite(traces.x).any() else "missing, or have no baseline"
        raise InputError(f"{listing(traces.inputs)}: the values of all {len(traces):,} cells are {cause}.")
    if skipped:
        checks.append(Check("Input", "warn", f"Passed over, for holding no traces: {listing(skipped)}."))
    traces.decisions["cells_with_estimated_noise"] = int((traces.noise_estimated & traces.usable).sum())
    traces.checks = [_overview(traces), *traces.checks, *checks, *_flag_checks(traces)]
    return traces


def _joined(parts: list[Traces]) -> Traces:
    if len(parts) == 1:
        return replace(parts[0], unit=LIBRARY_UNIT, columns=parts[0].columns.reset_index(drop=True))
    arrays: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in parts]) for name in parts[0].arrays}
    channels = {
        role: np.concatenate([part.channels.get(role, np.broadcast_to(np.nan, part.x.shape)) for part in parts])
        for role in dict.fromkeys(role for part in parts for role in part.channels)
    }
    settings = {name: list(dict.fromkeys(part.decisions[name] for part in parts)) for name in parts[0].decisions}
    checks = list(dict.fromkeys(check for part in parts for check in part.checks))
    if len(settings["baseline"]) > 1:
        message = f"The files' baselines were found in different ways: {listing(settings['baseline'])}. See --baseline."
        checks.append(Check("Baseline", "warn", message))
    columns = pd.concat([part.columns for part in parts], ignore_index=True)
    for name in columns:
        if (
            columns[name].dtype == object
            and len({part.columns[name].dtype for part in parts if name in part.columns}) > 1
        ):
            columns[name] = Design(columns).labels(name)  # Numbers in one file and text in another.
    decisions = {name: values[0] if len(values) == 1 else values for name, values in settings.items()}
    return Traces(**arrays, columns=columns, channels=channels, checks=checks, decisions=decisions)


def _with_units(traces: Traces, parts: list[Traces], gain: float | str | None) -> Traces:
    """One factor for all files, so that their differences survive; only a stated unit has its own."""
    stated = [gain if isinstance(gain, float) else levels.stated_gain(part.unit) for part in parts]
    factors = np.repeat(np.array(stated, float), list(map(len, parts)))
    others = [part for part, factor in zip(parts, stated, strict=True) if factor is None]
    rest = np.isnan(factors)
    peak = levels.strong_peak(traces.x if rest.all() else traces.x[rest])
    factors[rest] = STRONG_PEAK / peak if gain and peak > 0 else 1
    if others and gain:
        message = (
            f"The values were multiplied by {factors[rest][0]:.4g}, which takes their strong responses to be as high "
            "as those to Pam3CSK. Amplitudes are then relative to these cells: give other runs that same --gain."
        )
        traces.checks.append(Check("Units", "warn", message))
    elif any(part.unit for part in others) or levels.off_scale(peak, traces.noise[rest]):
        traces.calibrated, traces.unit = ~rest, max(part.unit for part in others) or _FILE_UNITS
        message = (
            f"The values are not in background SDs: strong responses reach {peak:.3g}, and would there reach about 5. "
            "They keep their units. To convert them, give --gain FACTOR or --gain auto."
        )
        traces.checks.append(Check("Units", "warn", message))
    if len(parts) > 1:
        _refuse_mixed_units(parts, factors[np.cumsum(list(map(len, parts))) - 1])
    used = np.unique(factors).tolist()
    traces.decisions |= {"gain": used[0] if len(used) == 1 else used, "unit": traces.unit}
    return traces if used == [1] else traces.scaled(factors)


def _refuse_mixed_units(parts: list[Traces], factors: np.ndarray) -> None:
    """A weaker response explains smaller peaks, but not noise that is smaller by as much."""
    sizes = factors[:, None] * [[levels.strong_peak(part.x), levels.typical(part.noise)] for part in parts]
    known = np.flatnonzero((sizes > 0).all(axis=1))
    if len(known) > 1:
        low, high = known[sizes[known, 0].argsort()[[0, -1]]]
        if (sizes[high] > 15 * sizes[low]).all():
            raise InputError(
                f"Inputs {low + 1} and {high + 1} are in different units: strong responses reach {sizes[low, 0]:.3g} "
                f"in one and {sizes[high, 0]:.3g} in the other, and their noise differs likewise. Run `macstate nfkb "
                "qc --gain FACTOR` on each, and give the traces.csv files that it writes."
            )


def _overview(traces: Traces) -> Check:
    def said(name: str) -> str:
        values = np.ravel(traces.decisions[name])
        return " or ".join(f"{value:.3g}" if name == "frame_minutes" else value for value in values)

    cells = f"{len(traces):,} cell{'s' * (len(traces) > 1)}"
    estimated = traces.decisions["cells_with_estimated_noise"]
    hours = " to ".join(dict.fromkeys(f"{(n - 1) / 12:.3g}" for n in (traces.frames.min(), traces.frames.max())))
    noise = f"; noise estimated from the trace for {estimated:,} cells" if estimated else ""
    unit = "taken as background SDs" if traces.unit == LIBRARY_UNIT else f"in {traces.unit}"
    signals = [name for name in np.ravel(traces.decisions["signal"]) if len(name) > 1]
    signal = f", from {listing(signals)}" if signals else ""
    return Check(
        "Input",
        "pass",
        f"{cells}, {said('layout')}{signal}, every {said('frame_minutes')} min; {hours} h read. "
        f"Baseline {said('baseline')}{noise}. Values {unit}.",
    )


def _flag_checks(traces: Traces) -> list[Check]:
    checks = []
    flagged = np.flatnonzero(traces.flags != "")
    for flag, meaning in FLAGS.items():
        if len(rows := traces.columns.index[[row for row in flagged if flag in traces.flags[row]]]):
            message = f"Cells that {meaning}: {len(rows):,}, flagged {flag} (rows from 0: {listing(rows, 3)})."
            checks.append(Check("Cells", "warn", message))
    return checks
