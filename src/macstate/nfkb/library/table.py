"""The kernels over many cells, with every feature that a cell cannot support left empty."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from macstate.core.chunks import map_chunks
from macstate.core.errors import InputError
from macstate.nfkb.library import kernel
from macstate.nfkb.library.columns import CORRECTED, METRICS, NAMES, NEEDS, QC_NAMES, THRESHOLDED, WHOLE
from macstate.nfkb.traces import FRAMES, MOST_GAPS, Traces
from macstate.nfkb.traces.levels import frame_noise

# Widths are measured at half of baseline plus height. Where the baseline is unknown, this typical one stands in.
TYPICAL_BASELINE = 3.0
_CELLS_AT_ONCE = 1000
_AT = {name: at for at, name in enumerate(NAMES)}
_FROM_NOISE = np.isin(NAMES, ["responder_index", "off_times", "peakfreq"])
_FROM_WHOLE_TRACE = np.array([NEEDS[name] in (90, WHOLE) or name == "responder_index" for name in NAMES])
_FROM_WHOLE_TRACE &= [not name.startswith("intwin") for name in NAMES]


def feature_array(
    x: np.ndarray,
    baseline: np.ndarray | float = np.nan,
    noise: np.ndarray | float | None = None,
    frames: np.ndarray | int = FRAMES,
    *,
    hours: float | None = None,
    published_peaks: bool = False,
    names: Sequence[str] = NAMES,
) -> np.ndarray:
    """Cells x `names`, from curves of 98 frames. No cell's row depends on another's.

    `frames` is how many were recorded. Without `noise`, each curve's own is estimated. With `hours`, features of the
    whole trace are taken over that time and not over 8 hours.
    """
    x, window = np.ascontiguousarray(x, float), _window(hours)
    ends, baseline = _ends(x, frames, window), _each(baseline, x)
    noise = _each(frame_noise(x) if noise is None else noise, x)
    noise[np.fmax.reduce(x, axis=1) == np.fmin.reduce(x, axis=1)] = np.inf  # A constant cell does not respond.
    assumed = np.where(baseline > 0, baseline, TYPICAL_BASELINE)
    needs = np.array(list(NEEDS.values()))
    needs[_FROM_WHOLE_TRACE] = np.minimum(needs[_FROM_WHOLE_TRACE], window)
    out, wanted = np.empty((len(x), len(names)), order="F"), [_AT[name] for name in names]
    searched = any(_AT["peakfreq"] <= at <= _AT["oscpower"] for at in wanted)

    def work(rows: slice) -> None:
        own = np.full((len(x[rows]), len(NAMES)), np.nan)
        own[:, :FRAMES] = x[rows]
        kernel.library(x[rows], ends[rows], assumed[rows], noise[rows], published_peaks, searched, own)
        if (ends[rows] < WHOLE).any():
            own[ends[rows, None] < needs] = np.nan
        own[~(baseline[rows] > 0), _AT["max_fold_change"]] = np.nan
        own[np.ix_(np.isnan(noise[rows]), _FROM_NOISE)] = np.nan
        # 0 says that the cell never falls, which only the whole trace can tell.
        fall = own[:, _AT["timeDown2halfMax"]]
        fall[(fall == 0) & (ends[rows] < min(window, WHOLE))] = np.nan
        out[rows] = own[:, wanted]

    _in_chunks(work, len(x))
    return out


def feature_table(
    traces: Traces, *, hours: float | None = None, published_peaks: bool = False, names: Sequence[str] = NAMES
) -> pd.DataFrame:
    """A row per cell, with the library's published column names."""
    values = feature_array(
        traces.x, traces.baseline, traces.noise, traces.frames, hours=hours, published_peaks=published_peaks,
        names=names,
    )  # fmt: skip
    values[np.ix_(~traces.calibrated, np.isin(names, THRESHOLDED))] = np.nan
    values[np.ix_(~traces.calibrated & np.isnan(traces.baseline), np.isin(names, "pk1_width"))] = np.nan
    return pd.DataFrame(values, traces.columns.index, list(names), copy=False)


def qc_table(traces: Traces, *, hours: float | None = None) -> pd.DataFrame:
    """The 11 QC features as published, then the corrected forms of the four that come from a peak search."""
    x, window = np.ascontiguousarray(traces.x), _window(hours)
    ends = _ends(x, traces.frames, window)
    ends[ends < min(window, WHOLE)] = 0
    assumed = np.where(traces.baseline > 0, traces.baseline, TYPICAL_BASELINE)
    names = [*QC_NAMES, *CORRECTED.values()]
    out = np.full((len(x), len(names)), np.nan)
    _in_chunks(lambda rows: kernel.quality(x[rows], ends[rows], assumed[rows], out[rows]), len(x))
    table = pd.DataFrame(out, traces.columns.index, names)
    table.loc[~traces.calibrated, ["dur_t", CORRECTED["n_pks"]]] = np.nan
    return table


def metric_table(features: pd.DataFrame, *, published_peaks: bool = False) -> pd.DataFrame:
    """The six QC metrics, from `qc_table`: means of z-scores, and so relative to the cells given."""
    scores = (features - features.mean()) / features.std().replace(0, np.inf)
    source = {} if published_peaks else CORRECTED
    return pd.DataFrame(
        {
            metric: sum(sign * scores[source.get(name, name)] for name, sign in parts.items()) / len(parts)
            for metric, parts in METRICS.items()
        }
    )


def _window(hours: float | None) -> int:
    if hours is not None and not hours >= 0.5:
        raise InputError(f"--hours must be 0.5 or more, not {hours}.")
    return FRAMES if hours is None else int(min(hours * 12 + 1.05, FRAMES))


def _each(values: np.ndarray | float, x: np.ndarray) -> np.ndarray:
    return np.full(len(x), values, float)


def _ends(x: np.ndarray, frames: np.ndarray | int, window: int) -> np.ndarray:
    """How many frames of each cell count. Gaps are read as 0, so a trace ends before the gap that makes too many."""
    ends = np.minimum(np.full(len(x), frames, np.int64), window)
    missing = np.isnan(x)
    rows = np.flatnonzero(missing.sum(axis=1) > MOST_GAPS)
    gaps, frame = missing[rows], np.arange(FRAMES)
    limit = (gaps.cumsum(axis=1) > MOST_GAPS).argmax(axis=1)
    last_seen = np.where(~gaps & (frame < limit[:, None]), frame, -1).max(axis=1)
    ends[rows] = np.where(limit < ends[rows], last_seen + 1, ends[rows])
    return ends


def _in_chunks(work: Callable[[slice], None], cells: int) -> None:
    chunks = [slice(start, start + _CELLS_AT_ONCE) for start in range(0, cells, _CELLS_AT_ONCE)]
    list(map_chunks(work, chunks))
