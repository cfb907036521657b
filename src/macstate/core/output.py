"""Writing outputs: CSV that spreadsheets cannot run, and folders that change whole or not at all."""

import json
import os
import shutil
import tempfile
import uuid
import zlib
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from macstate.core.chunks import map_chunks
from macstate.core.errors import InputError, listing

SUMMARY = "summary.json"
FORMAT_VERSION = 1
_VALUES_AT_ONCE = 250_000
_TURN_SECONDS = 120
Writer = Callable[[Path], object]


def write_text(pieces: Iterable[str], path: Path) -> None:
    """A file's name that is not valid Unicode is written with escapes."""
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
        file.writelines(pieces)


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write the columns, after the index if it has a name."""
    pool = pa.system_memory_pool()  # It reuses what the computation freed; Arrow's own would take more.
    columns = [*([] if frame.index.name is None else [(frame.index.name, frame.index)]), *frame.items()]
    names = _protected(pa.array([str(name) for name, _ in columns])).to_pylist()
    table = pa.table([_protected(_array(values, pool)) for _, values in columns], names=names)
    step = _VALUES_AT_ONCE // max(len(columns), 1) + 100

    def render(start: int) -> pa.Buffer:
        sink = pa.BufferOutputStream(pool)
        options = pa.csv.WriteOptions(include_header=start == 0)
        pa.csv.write_csv(table.slice(start, step), sink, options, pool)
        return sink.getvalue()

    with path.open("wb") as file:
        file.writelines(map_chunks(render, range(0, max(len(table), 1), step)))


def _array(values: pd.Series | pd.Index, pool: pa.MemoryPool) -> pa.Array:
    """A column of a user's own frame may mix numbers and text, or hold lists. Such values are written as text."""
    kinds = values.dtype.categories if isinstance(values.dtype, pd.CategoricalDtype) else values
    if kinds.dtype == object and pd.api.types.infer_dtype(kinds) in ("mixed", "mixed-integer"):
        values = values.astype(object).map(str, na_action="ignore")
    return pa.array(values, from_pandas=True, memory_pool=pool)


def _protected(cells: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(cells.type):
        return pa.DictionaryArray.from_arrays(cells.indices, _protected(cells.dictionary))
    if pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type):
        return pc.replace_substring_regex(cells, r"^('*[=+\-@\t\r])", r"'\1")
    return cells


def write_folder(
    folder: Path, summary: dict[str, Any], files: Mapping[str, Writer], editable: Collection[str] = ()
) -> None:
    """Write the files and their summary, replacing only the unchanged outputs of an earlier run.

    A file in `editable` is meant to be filled in, so a changed one is left as it is.
    """
    try:
        names = list(files)
        if folder.exists():
            with _turn(folder):
                _, names = _plan(folder, summary["command"], files, editable)
        home = next(parent for parent in (folder, *folder.absolute().parents) if parent.exists())
        staging = home / f".macstate-{uuid.uuid4().hex}"
        staging.mkdir()
        try:

            def write(name: str) -> str:
                files[name](staging / name)
                return _checksum(staging / name)

            checksums = dict(zip(names, list(map_chunks(write, names, in_flight=len(names))), strict=True))
            summary = {"format_version": FORMAT_VERSION, **summary, "files": checksums}
            text = json.dumps(summary, indent=2, ensure_ascii=False, allow_nan=False, default=_plain)
            write_text([text, "\n"], staging / SUMMARY)
            folder.parent.mkdir(parents=True, exist_ok=True)
            if not _renamed(staging, folder):
                with _turn(folder):  # Another run, or the user, may have written there meanwhile.
                    earlier, names = _plan(folder, summary["command"], names, editable)
                    _swap(folder, staging, earlier, [*names, SUMMARY])
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder}: {error.strerror or error}. Nothing there was changed. "
            "Free some space or choose another output folder."
        ) from error


def _plain(option: Any) -> Any:
    """From Python, an option may be a NumPy value or a path."""
    return option.tolist() if hasattr(option, "tolist") else os.fspath(option)


def _turn(folder: Path) -> AbstractContextManager:
    """Two runs into one folder take turns, so that it never holds some of each."""
    from filelock import SoftFileLock  # Unlike the system's locks, it works on network drives and leaves no file.

    return SoftFileLock(folder / ".macstate-lock", timeout=_TURN_SECONDS)


def _renamed(staging: Path, folder: Path) -> bool:
    """Whether the folder was new, and now is the staging folder."""
    try:
        return not folder.exists() and bool(staging.rename(folder))
    except OSError:
        if not folder.is_dir():
            raise
        return False


def _plan(folder: Path, command: str, names: Collection[str], editable: Collection[str]) -> tuple[list[str], list[str]]:
    """The earlier outputs to replace, and those of `names` that may be written."""
    earlier = _earlier_outputs(folder, command)
    foreign = {name for name in (*names, SUMMARY) if (folder / name).exists() and name not in earlier}
    if blocking := sorted(foreign.difference(editable)):
        raise InputError(
            f"{folder} holds {listing(blocking)}, which macstate did not write or which changed since. "
            "Move it, or choose another output folder."
        )
    return earlier, [name for name in names if name not in foreign]


def _earlier_outputs(folder: Path, command: str) -> list[str]:
    """The summary first, so that a folder with a summary is always whole."""
    try:
        summary = json.loads((folder / SUMMARY).read_text(encoding="utf-8"))
        files, made_by = summary["files"], summary["command"]
        present = {path.name for path in folder.iterdir() if path.is_file()}
        unchanged = [name for name in files if name in present and _checksum(folder / name) == files[name]]
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return []
    if made_by != command:
        raise InputError(f"{folder} holds the results of `macstate {made_by}`. Choose another output folder.")
    return [SUMMARY, *unchanged]


def _swap(folder: Path, staging: Path, old: list[str], new: list[str]) -> None:
    aside = Path(tempfile.mkdtemp(dir=staging))
    moves = [(folder / name, aside / name) for name in old] + [(staging / name, folder / name) for name in new]
    done = []
    try:
        for source, target in moves:
            source.replace(target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            target.replace(source)
        raise


def _checksum(path: Path) -> str:
    crc = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            crc = zlib.crc32(block, crc)
    return f"crc32:{crc:08x}"
