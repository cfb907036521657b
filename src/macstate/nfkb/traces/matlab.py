"""Traces in MATLAB files: a matrix, at the top or inside structs, with any time vector and labels beside it."""

import faulthandler
import re
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import scipy.io

from macstate.core.errors import InputError, listing, reading
from macstate.nfkb.traces import headings, layouts, measurements
from macstate.nfkb.traces.recording import Recording, refuse_past_limit

Place = tuple[str, ...]
_DAMAGE = (
    ValueError,
    TypeError,
    LookupError,
    ArithmeticError,
    MemoryError,
    UnboundLocalError,
    scipy.io.matlab.MatReadError,
)
_OBJECT = np.array(b"", "V1")  # Stands for a table, a string or another object, which only MATLAB can unpack.


def read_mat(path: Path, signal: str | None, helper: Executor) -> list[Recording]:
    """A recording for each matrix of the chosen name, since an array of structs holds one for each condition."""
    with reading(path, *_DAMAGE):
        variables = dict(_leaves(_load(path, helper)))
    numbers = {place: value for place, value in variables.items() if value.dtype.kind in "fiu" and value.ndim in (1, 2)}
    series = [place for place, value in numbers.items() if value.size >= headings.LEAST_FRAMES]
    series = [place for place in series if headings.time_unit(_name(place)) is None]
    matrices = [place for place in series if numbers[place].ndim == 2] or series
    known = any(measurements.SIGNAL.fullmatch(_name(place)) or signal == _name(place) for place in matrices)
    if not known and any(value is _OBJECT for value in variables.values()):
        other = f" Or choose among {listing(map(_name, matrices))} with --signal." if matrices else ""
        raise InputError(
            f"{path} holds a MATLAB table or another object, which only MATLAB can read. There, run "
            f"writetable(T, 'traces.csv'), or save T.Variables as a plain matrix.{other}"
        )
    if not matrices:
        raise InputError(f"{path} holds no matrix of numbers, only {listing(map(_name, variables))}.")
    name = measurements.pick(list(dict.fromkeys(map(_name, matrices))), signal, str(path))
    beside: dict[Place, dict[str, np.ndarray]] = defaultdict(dict)
    for place, value in variables.items():
        if not place[-1].isdigit() and place[-1] != name:
            beside[place[:-1]][place[-1]] = value
    # An array of structs, or of cells, with one trace in each is one recording.
    arrays: dict[Place, list[Recording]] = defaultdict(list)
    for place in (place for place in matrices if _name(place) == name):
        around = {key: value for depth in range(len(place)) for key, value in beside[place[:depth]].items()}
        part = _recording(numbers[place], around, f"{path}, {'.'.join(place)}")
        last = max((at for at, step in enumerate(place) if step.isdigit()), default=len(place))
        arrays[place[:last] if numbers[place].ndim == 1 else place].append(part)
    parts = list(map(_stacked, arrays.values()))
    for part, place in zip(parts, arrays, strict=True):
        part.file, part.signal, part.sheet = str(path), name, ".".join(place) if len(parts) > 1 else ""
    return parts


def _load(path: Path, helper: Executor) -> Any:
    with path.open("rb") as file:
        if h5py.is_hdf5(path):
            with h5py.File(file) as store:
                return _from_hdf5(store, str(path))
    # SciPy's reader crashes on some damaged files, so it runs in another process.
    helper.submit(faulthandler.disable)
    try:
        return helper.submit(partial(scipy.io.loadmat, str(path.absolute()), simplify_cells=True)).result()
    except BrokenExecutor as error:
        raise ValueError("its reader crashed") from error


def _name(place: Place) -> str:
    return next(step for step in reversed(place) if not step.isdigit())


def _leaves(value: Any, place: Place = ()) -> Iterator[tuple[Place, np.ndarray]]:
    if value is _OBJECT or isinstance(value, scipy.io.matlab.MatlabOpaque):
        yield place, _OBJECT
        return
    if isinstance(value, np.ndarray) and value.dtype == object and not value.dtype.names:
        value = value.ravel().tolist()
    if isinstance(value, scipy.io.matlab.mat_struct):
        value = {name: getattr(value, name) for name in value._fieldnames}
    if isinstance(value, dict):
        for name, inner in value.items():
            if not name.startswith(("__", "#")):
                yield from _leaves(inner, (*place, name))
    elif isinstance(value, list) and not all(isinstance(inner, str) for inner in value):
        for at, inner in enumerate(value, 1):
            yield from _leaves(inner, (*place, str(at)))
    else:
        yield place, np.squeeze(np.asarray(value))


def _from_hdf5(node: Any, source: str, depth: int = 0) -> Any:
    """Version 7.3 is HDF5, with axes reversed, text as 16-bit codes, and cell arrays as references."""
    if depth > 20:
        raise ValueError("its variables are nested without end")
    if "MATLAB_object_decode" in node.attrs:  # Its numbers only point into the file's subsystem.
        return _OBJECT
    if isinstance(node, h5py.Group):
        return {name: _from_hdf5(inner, source, depth + 1) for name, inner in node.items() if name[0] != "#"}
    refuse_past_limit(node.size, 1, source)
    values = np.asarray(node[()]).T
    if h5py.check_ref_dtype(node.dtype):
        return [_from_hdf5(node.file[link], source, depth + 1) for link in values.ravel()]
    if node.attrs.get("MATLAB_class") == b"char":
        return values.astype("<u2").tobytes().decode("utf-16-le", "replace")
    return values


def _recording(values: np.ndarray, around: dict[str, np.ndarray], source: str) -> Recording:
    """`around` has the matrix's neighbours, and what the structs around it hold."""
    values = np.atleast_2d(values).astype(float)
    clocks = [name for name, value in around.items() if headings.time_unit(name) is not None and value.ndim == 1]
    clocks = [name for name in clocks if around[name].dtype.kind in "fiu"]
    if time := next((name for name in clocks if len(around[name]) in values.shape), None):
        times = around.pop(time).astype(float)
        if not np.isfinite(times).all():
            raise InputError(f"{source}: {time!r} has gaps. Give every frame a time.")
        order = np.argsort(times, kind="stable")
        turned = len(times) != values.shape[1]
        part = layouts.from_matrix((values.T if turned else values)[:, order], source, may_turn=False)
        part.times, part.time_unit = times[order][None], headings.time_unit(time) or None
    elif clocks:
        raise InputError(f"{source} has shape {values.shape}, and {clocks[0]!r} has {len(around[clocks[0]])} times.")
    else:
        part = layouts.from_matrix(values, source, may_turn=len(values) > 1)
    cells = len(part.values)
    labels = {
        name: np.char.strip(value) if value.dtype.kind == "U" else value
        for name, value in around.items()
        if value.dtype.kind in "Ufiub" and value.shape in ((), (cells,)) and not re.match(r"(?i)ans$", name)
    }
    part.columns = pd.DataFrame({name: np.broadcast_to(value, cells) for name, value in labels.items()}, range(cells))
    return part


def _stacked(parts: list[Recording]) -> Recording:
    """Single cells as one recording. Those that are shorter end in gaps."""
    if len(parts) == 1:
        return parts[0]
    longest = max(parts, key=lambda part: part.times.size)
    refuse_past_limit(len(parts), longest.times.size, longest.source)
    values, times = np.full((2, len(parts), longest.times.size), np.nan)
    for row, part in enumerate(parts):
        values[row, : part.times.size], times[row, : part.times.size] = part.values[0], part.times[0]
    shared = ((times == longest.times) | np.isnan(times)).all()
    columns = pd.concat([part.columns for part in parts], ignore_index=True)
    return Recording(longest.source, values, longest.times if shared else times, longest.time_unit, columns)
