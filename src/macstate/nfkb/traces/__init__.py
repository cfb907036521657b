"""Reading NF-κB traces: layouts, clock, baseline and units."""

from macstate.nfkb.traces.clock import FRAME_MINUTES, FRAMES, MINUTES
from macstate.nfkb.traces.levels import LIBRARY_UNIT, MICROMOLAR_PER_UNIT
from macstate.nfkb.traces.reader import Reading, read_traces
from macstate.nfkb.traces.traces import MOST_GAPS, Traces, flag_text, traces_table

__all__ = [
    "FRAMES",
    "FRAME_MINUTES",
    "LIBRARY_UNIT",
    "MICROMOLAR_PER_UNIT",
    "MINUTES",
    "MOST_GAPS",
    "Reading",
    "Traces",
    "flag_text",
    "read_traces",
    "traces_table",
]
