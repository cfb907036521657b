"""From whatever the user passed to recordings: paths, folders, results, data frames and arrays."""

import glob
import os
from collections import Counter
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from macstate.core.errors import InputError, WrongKind, listing
from macstate.core.files import entries
from macstate.core.grid import WORKBOOK_SUFFIXES, Grid, open_grids
from macstate.core.result import Result
from macstate.core.tables import distinct
from macstate.core.workers import started
from macstate.nfkb.traces import layouts, measurements, summaries
from macstate.nfkb.traces.frames import typed_frame, uncoded
from macstate.nfkb.traces.recording import Recording

_SUFFIXES = {".csv", ".tsv", ".txt", ".mat", *WORKBOOK_SUFFIXES}


def recordings(data: Any, signal: str | None) -> tuple[list[Recording], list[str]]:
    """The recordings, and the files or sheets among them that hold none, as a sample sheet in their folder does."""
    if isinstance(data, list | tuple) and not data:
        raise InputError("No traces were given.")
    several = isinstance(data, list | tuple) and isinstance(data[0], str | os.PathLike | pd.DataFrame | Result)
    items = list(data) if several or (isinstance(data, list | tuple) and np.ndim(data[0]) == 2) else [data]
    paths = {at: _paths(Path(item)) for at, item in enumerate(items) if isinstance(item, str | os.PathLike)}
    counts = Counter(path.resolve() for own in paths.values() for path in own)
    if twice := [path.name for path, count in counts.items() if count > 1]:
        raise InputError(f"{listing(twice)} was given twice, so its cells would count twice.")
    found: list[Recording] = []
    refused: dict[str, WrongKind] = {}
    with started(1 if any(_is_mat(path) for own in paths.values() for path in own) else None) as helper:
        for at, item in enumerate(items):
            if at in paths:
                found += [part for path in paths[at] for part in _in_file(path, signal, refused, helper)]
            else:
                found.append(_in_memory(item, signal))
                found[-1].file = f"table {at + 1}" if len(items) > 1 else "a table in memory"
    if not found:
        raise next(iter(refused.values()))
    return found, list(refused)


def _paths(path: Path) -> list[Path]:
    if (path / "traces.csv").is_file():
        return [path / "traces.csv"]
    if path.is_dir():
        files = [file for file in entries(path) if file.is_file()]
        if not (files := [file for file in files if _SUFFIXES.intersection(map(str.lower, file.suffixes))]):
            raise InputError(f"{path} holds no table, workbook or .mat file.")
        return files
    # Windows shells and Python callers leave patterns unexpanded.
    return [path] if path.exists() else list(map(Path, sorted(glob.glob(str(path))))) or [path]  # noqa: PTH207


def _is_mat(path: Path) -> bool:
    return path.suffix.lower() == ".mat"


def _in_file(path: Path, signal: str | None, refused: dict[str, WrongKind], helper: Executor | None) -> list[Recording]:
    if helper and _is_mat(path):
        from macstate.nfkb.traces.matlab import read_mat

        return read_mat(path, signal, helper)
    grids, parts = open_grids(path), []
    grids, measured = _one_measurement(grids, signal, path)
    means = summaries.among([grid.sheet for grid in grids])
    for grid in grids:
        source = f"{path}, sheet {grid.sheet!r}" if len(grids) > 1 else str(path)
        try:
            if grid.sheet in means:
                raise WrongKind(f"{source} sums up the other sheets.")
            part = _from_grid(path, grid, source, None if measured else signal)
        except WrongKind as refusal:
            if grid.head:
                refused[f"{path.name} {grid.sheet}".strip()] = refusal
        else:
            part.columns, part.signal = uncoded(part.columns), measured or part.signal
            part.file, part.sheet = str(path), grid.sheet if len(grids) > 1 else ""
            parts.append(part)
    if not parts and not refused:
        raise InputError(f"{path} is empty.")
    return parts


def _one_measurement(grids: list[Grid], signal: str | None, path: Path) -> tuple[list[Grid], str]:
    """Sheets named Nuclear and Cytoplasm hold the same cells. NF-κB's sheet and its name, or all if none is so."""
    named = {grid.sheet: grid for grid in grids if signal == grid.sheet or measurements.is_measurement(grid.sheet)}
    if signal not in named and (len(named) < 2 or "mean" in map(str.casefold, named)):
        return grids, ""
    sheet = measurements.pick(list(named), signal, str(path))
    return [named[sheet]], sheet


def _from_grid(path: Path, grid: Grid, source: str, signal: str | None) -> Recording:
    frame, names, labels = typed_frame(path, grid, source)
    if any(names):
        return layouts.from_frame(frame, names, source, signal, labels)
    numbers = frame.select_dtypes("number")
    words = frame.drop(columns=numbers.columns)
    if not words.empty and (numbers.empty or frame.columns.get_loc(words.columns[-1]) >= words.shape[1]):
        raise InputError(f"{source} has no header, and {words.columns[-1]} holds text among the numbers.")
    part = layouts.from_matrix(numbers.to_numpy(float), source, may_turn=words.empty)
    part.columns = part.columns if words.empty else words
    return part


def _in_memory(data: Any, signal: str | None) -> Recording:
    if isinstance(data, Result):
        if "traces" not in data.tables:
            raise InputError(f"The result of `{data.command}` holds no traces.")
        data = data["traces"]
    if isinstance(data, pd.DataFrame):
        if data.empty:
            raise InputError("The data frame is empty.")
        labelled = any(data.index.names) and not set(data.index.names) & set(data.columns)
        if not any(data.index.names) and layouts.indexed_by_time(data):
            data, labelled = data.rename_axis("time"), True
        if not labelled and data.index.dtype.kind == "O" and "cell" not in data and data.index.nlevels == 1:
            data, labelled = data.rename_axis("cell"), True
        table = data.reset_index(drop=not labelled)
        names = [str(name).strip() for name in table.columns]
        table.columns = distinct(names)
        return layouts.from_frame(table, names, "The data frame", signal)
    try:
        values = np.atleast_2d(np.asarray(data, float))
    except (TypeError, ValueError) as error:
        raise InputError("Traces are a path, a data frame, or an array of numbers with a row per cell.") from error
    if values.ndim != 2 or not values.size:
        raise InputError(f"An array of traces has a row per cell and a column per frame, not shape {values.shape}.")
    return layouts.from_matrix(values, "The array", may_turn=False)
