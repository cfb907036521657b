"""From what the user names (files, folders, tables, results) to each tracker's export."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from macstate.core.errors import InputError, WrongKind, listing
from macstate.core.files import entries
from macstate.core.grid import WORKBOOK_SUFFIXES
from macstate.core.result import Check, Result
from macstate.movie.tracks import baxter, ctc
from macstate.movie.tracks.columns import open_columns
from macstate.movie.tracks.export import Export
from macstate.movie.tracks.table import read_table
from macstate.movie.tracks.trackmate import read_trackmate

_SUFFIXES = {".csv", ".tsv", ".txt", ".xml", ".gz", *WORKBOOK_SUFFIXES}
_OURS, _OUTLINES = "tracks.csv", "outlines.csv"


def read_exports(tracks: Any, chosen: Mapping[str, str]) -> tuple[dict[str, Export], list[Check]]:
    """Each export by its source. Among several, one that cannot be read is reported and stops no other."""
    inputs = list(tracks) if isinstance(tracks, list | tuple) else [tracks]
    exports: dict[str, Export] = {}
    faults: list[InputError] = []
    others: list[InputError] = []
    seen = set()
    for at, given in enumerate(inputs):
        if not isinstance(given, str | os.PathLike):
            exports["table" if len(inputs) == 1 else f"table {at + 1}"] = _in_memory(given, chosen)
            continue
        if not Path(given).exists():
            raise InputError(f"{given}: no such file or folder. Check the path.")
        for path in _members(Path(given)):
            if (identity := (path.resolve().parent, baxter.movie_of(path) or path.resolve().name)) not in seen:
                seen.add(identity)
                try:
                    exports[str(path)] = _read(path, chosen)
                except InputError as error:
                    (others if isinstance(error, WrongKind) and path != Path(given) else faults).append(error)
    if not exports:
        raise next(iter([*faults, *others]), InputError(f"There are no tracks in {listing(inputs)}."))
    checks = [Check("Input", "fail", f"Left out: {error}") for error in faults]
    if others:
        message = f"Passed over {len(others)} of the folder's files that hold no tracks. The first: {others[0]}"
        checks.append(Check("Input", "warn", message))
    return exports, checks


def _members(path: Path) -> Iterator[Path]:
    if path.name in ctc.LINEAGES:
        yield path.absolute().parent
    elif not path.is_dir() or ctc.lineage_file(path):
        yield path
    elif (path / _OURS).is_file() and (path / "summary.json").is_file():
        yield path / _OURS
    else:
        for member in entries(path):
            if not (member.is_dir() and member.is_symlink()):
                yield from _members(member) if member.is_dir() or member.suffix.lower() in _SUFFIXES else ()


def _read(path: Path, chosen: Mapping[str, str]) -> Export:
    if lineages := ctc.lineage_file(path):
        return ctc.read_ctc(lineages)
    if path.suffix.lower() == ".xml":
        return read_trackmate(path)
    if baxter.movie_of(path):
        return baxter.read_baxter(path)
    export = read_table(path, chosen)
    if path.name == _OURS and path.with_name(_OUTLINES).is_file():
        _add_outlines(export, path.with_name(_OUTLINES))
    return export


def _in_memory(given: Any, chosen: Mapping[str, str]) -> Export:
    tables = given.tables if isinstance(given, Result) else {"tracks": given}
    if not isinstance(tables.get("tracks"), pd.DataFrame):
        raise InputError(f"Tracks must be a path, a data frame or the result of `movie.track`, not {type(given)}.")
    export = read_table(tables["tracks"], chosen)
    if len(tables.get("outlines", ())):
        _add_outlines(export, tables["outlines"])
    return export


def _add_outlines(export: Export, table: Path | pd.DataFrame) -> None:
    columns = open_columns(table, {}, [{"movie", "cell"}])
    axes = [[at for at, name in enumerate(columns.names) if name[:1] == axis and name[1:].isdigit()] for axis in "xy"]
    if len(axes[0]) != len(axes[1]) or len(axes[0]) < 3:
        raise InputError(f"{columns.source} must have the columns x0, x1… and as many y0, y1…")
    export.outlines = np.array([[columns.numbers(at) for at in own] for own in axes]).transpose(2, 1, 0)
    export.outlined = columns.identities()
