"""One way in: a path, a folder, an archive or an object in memory becomes one or more Sources."""

import os
import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from macstate.core.chunks import map_chunks
from macstate.core.errors import InputError, WrongKind, listing, optional, reading
from macstate.core.files import entries
from macstate.core.grid import Grid, open_grids
from macstate.core.result import Check
from macstate.expression.formats import anndata, annotated, folders, hdf5, table, tenx
from macstate.expression.formats.archives import Unpacked
from macstate.expression.source import Source

_R_FILE = re.compile(rf"(?i).*\.(rds|rda|rdata|robj){folders.PACKED}?")
# How a file fails that opens, and does not hold what its format prescribes.
_MALFORMED = (LookupError, ValueError, TypeError, AttributeError)
_MOST_NESTED = 3  # GEO's archive of a series may hold one for each sample.


@dataclass(frozen=True)
class _Wanted:
    layer: str | None
    assay: str | None
    species: str | None
    probes: bool


def open_input(
    data: Any, *, layer: str | None = None, assay: str | None = None, species: str | None = None, probes: bool = False
) -> list[Source]:
    if isinstance(data, pd.DataFrame | pd.Series):
        return [table.read_frame(pd.DataFrame(data), probes=probes)]
    if hasattr(data, "obs_names") and hasattr(data, "layers"):
        return [anndata.read_object(data)]
    if not isinstance(data, str | os.PathLike):
        raise InputError(f"Give a path, a DataFrame or an AnnData, with gene names; not a {type(data).__name__}.")
    return _open_path(Path(data), _Wanted(layer, assay, species, probes))


def _open_path(path: Path, wanted: _Wanted, nested: int = 0) -> list[Source]:
    if path.is_dir() and not folders.is_zarr(path):
        return _open_folder(path, wanted, nested)
    if folders.ARCHIVE.fullmatch(path.name) and not path.is_dir() and nested < _MOST_NESTED:
        return _open_archive(path, wanted, nested + 1)

    def guarded(load: Any) -> Any:
        return partial(_load, path, load)

    return [
        replace(
            source,
            matrices={name: guarded(load) for name, load in source.matrices.items()},
            spare={name: guarded(load) for name, load in source.spare.items()},
            columns=guarded(source.columns),
            label=source.label or folders.file_label(path),
        )
        for source in _read(path, wanted)
    ]


def _load(path: Path, load: Any) -> Any:
    with reading(path, *_MALFORMED):
        return load()


def _open_folder(folder: Path, wanted: _Wanted, nested: int) -> list[Source]:
    def attempt(file: Path) -> list[Source] | WrongKind:
        try:
            return _open_path(file, wanted, nested)
        except WrongKind as refusal:
            return refusal

    files = folders.files_in(folder)
    opened = dict(zip(files, map_chunks(attempt, files), strict=True))
    skipped = {file.name: why for file, why in opened.items() if isinstance(why, WrongKind)}
    found = {file: own for file, own in opened.items() if isinstance(own, list)}
    if not found:
        raise next(iter(skipped.values()), WrongKind(f"{folder} holds no expression files{_seen_in(folder)}."))
    # Where a pipeline gives every sample's file the same name, their folders tell them apart.
    homes = Counter(label for label, _ in {(own[0].label, file.parent) for file, own in found.items()})
    sources, places = [], []
    for file, own in found.items():
        sources += [_named(source, file.parent.name) if homes[source.label] > 1 else source for source in own]
        place = file.relative_to(folder).as_posix()
        places += [f"{place}/{source.label}" if len(own) > 1 else place for source in own]
    sources = folders.without_repeats(sources, places)
    if skipped:
        message = f"{folder}: skipped, as they hold no expression: {listing(skipped)}."
        sources[0].checks.append(Check("Files", "warn", message))
    return sources


def _seen_in(folder: Path) -> str:
    names = [path.name for path in entries(folder)]
    return f", only {listing(names, 3)}" if names else ""


def _named(source: Source, folder: str) -> Source:
    label = f"{folder}_{source.label}"
    return replace(source, label=label, samples=[label] if list(source.samples) == [source.label] else source.samples)


def _open_archive(path: Path, wanted: _Wanted, nested: int) -> list[Source]:
    scratch = Unpacked(path)

    def shown(text: str) -> str:
        return text.replace(str(scratch.folder), str(path))

    try:
        sources = _open_path(scratch.folder, wanted, nested)
    except InputError as refusal:
        refusal.args = (shown(str(refusal)),)
        raise
    return [
        replace(
            source,
            path=shown(source.path),
            checks=[replace(check, message=shown(check.message)) for check in source.checks],
            scratch=(*source.scratch, scratch),
        )
        for source in sources
    ]


def _read(path: Path, wanted: _Wanted) -> list[Source]:
    with reading(path, *_MALFORMED):
        if path.is_dir():
            return [anndata.read_store(optional("zarr", "zarr").open_group(path.absolute(), mode="r"), str(path))]
        if not path.stat().st_size:
            raise WrongKind(f"{path} is empty.")
        if file := hdf5.opened(path):
            if "obs" in file:
                return [anndata.read_store(file, str(path))]
            return [
                tenx.read_loom(file, str(path))
                if "row_attrs" in file
                else tenx.read_h5(file, str(path), wanted.species)
            ]
        if _R_FILE.fullmatch(path.name):
            from macstate.expression.formats.rfiles import read_r  # Its parser is slow to import.

            return [read_r(path, wanted.assay, wanted.probes)]
    if tenx.MATRIX_MARKET.fullmatch(path.name):
        return [tenx.read_market(path)]
    grids = open_grids(path)
    if len(grids) == 1 and not grids[0].sheet:
        return annotated.read_grid(path, grids[0], wanted.probes, folders.file_label(path))
    return _read_workbook(path, grids, wanted)


def _read_workbook(path: Path, grids: list[Grid], wanted: _Wanted) -> list[Source]:
    """The sheet that `layer` names, or the first with expression that is not a short list beside a full one."""
    grids = [grid for grid in grids if grid.sheet.casefold() == (wanted.layer or "").casefold()] or grids
    sheets: dict[str, list[Source]] = {}
    refusals = []
    for grid in grids:
        label = (
            grid.sheet if len(grids) > 1 and not re.match(r"(?i)sheet ?\d", grid.sheet) else folders.file_label(path)
        )
        try:
            found = annotated.read_grid(path, grid, wanted.probes, label)
        except InputError as refusal:
            if not sheets and not isinstance(refusal, WrongKind):
                raise
            refusals.append(refusal)
        else:
            sheets[grid.sheet] = [_on_sheet(source, grid.sheet, label) for source in found]
    if not sheets:
        raise next(iter(refusals), WrongKind(f"{path} has no visible sheet."))
    rows = {name: max(source.listed_genes for source in own) for name, own in sheets.items()}
    used = [name for name in sheets if rows[name] >= max(rows.values()) / 2]
    sources = folders.without_repeats([sheets[name][0] for name in used], used)
    # Several sheets are read together only if each is a unit, or a sample.
    if any(len(sheets[name]) > 1 for name in used) or (
        len(sources) > 1 and any(len(own.samples) > 1 for own in sources)
    ):
        used, sources = used[:1], sheets[used[0]]
    if others := [name for name in sheets if name not in used]:
        message = f"{path}: read sheet {listing(used)}, and not {listing(others)}. --layer chooses a sheet."
        sources[0].checks.append(Check("Sheets", "warn", message))
    return sources


def _on_sheet(source: Source, sheet: str, label: str) -> Source:
    """`layer` chose the sheet, so it names the sheet's first matrix too."""
    first, *others = source.matrices.items()
    matrices = {sheet: first[1]} if not others else dict([first, *others])
    spare = {sheet: first[1]} if others else {}
    return replace(source, matrices=matrices, spare=spare, label=source.label or label * (len(source.samples) == 1))
