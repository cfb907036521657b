"""Reading Hegemon sets, the Sahoo lab's files. Rows are taken as they are: probes stay apart, of any species."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from xopen import xopen

from macstate.core.chunks import map_chunks
from macstate.core.design import Conditions, Design, Sheet
from macstate.core.errors import InputError, listing, reading
from macstate.core.files import entries
from macstate.core.grid import COMMENT, read_lines
from macstate.core.result import Check
from macstate.core.tables import clean
from macstate.discover.network.implications import MISSING
from macstate.discover.network.levels import Levels, refuse_size
from macstate.expression import genes
from macstate.expression.formats import open_input
from macstate.expression.formats.hegemon import MEMBER, hegemon_samples, sibling

_CALLS_HEADER = re.compile(r"(?i)([\t,;|])[\s\"]*bit.?vector[\s\",;|]*$")
LETTERS = b"012 "
_HIGHEST_LOG = 32


def find(path: Path) -> tuple[str, Path] | None:
    """Which file to read ("expr" or "bv"), if the path is a set's folder or one of its files."""
    if path.is_dir():
        sets = {found[1]: file for file in entries(path) if (found := MEMBER.fullmatch(file.name))}
        whole = {prefix: main for prefix, file in sets.items() if (main := _main_file(file))}
        if len(whole) > 1:
            raise InputError(f"{path} holds several Hegemon sets: {listing(whole)}. Give the -expr.txt file of one.")
        return next(iter(whole.values()), None)
    member = MEMBER.fullmatch(path.name)
    if (member and member[2].lower() == "bv") or any(map(_CALLS_HEADER.search, _head(path))):
        return "bv", path
    if member and member[2].lower() == "expr":
        return ("expr", path) if _names_rows_twice(path) else None
    return _main_file(path) if member else None


def read(kind: str, path: Path, samples: Sheet | None, subset: Conditions | None, species: str | None) -> Levels:
    ids, names, values, headers, checks = (_read_calls if kind == "bv" else _read_values)(path)
    own = hegemon_samples(path, headers, values.shape[1])
    if own is None and (samples is not None or subset):
        raise InputError(f"{path} does not name its samples, so no sheet can be matched. Put the -ih.txt beside it.")
    unnamed = pd.DataFrame(index=pd.Index([f"sample_{at + 1}" for at in range(values.shape[1])], name="sample"))
    design = Design.build(unnamed if own is None else own, samples)
    keep = design.select(subset)
    what = "low, intermediate and high calls" if kind == "bv" else "log2 values"
    message = f"{path}: Hegemon {what} of {len(ids):,} rows in {len(keep):,} samples, with each row taken as it is."
    return Levels(
        values=values if keep.all() else values[:, keep],
        called=kind == "bv",
        ids=ids,
        symbols=_symbols(ids, names),
        species=species,
        design=design.take(keep),
        inputs=[{"input": str(path), "format": f"Hegemon {what}", "rows": len(ids), "samples": len(keep)}],
        checks=[Check("Input", "pass", message), *checks, *design.checks],
    )


def _main_file(member: Path) -> tuple[str, Path] | None:
    if file := sibling(member, "expr"):
        return find(file)
    return ("bv", file) if (file := sibling(member, "bv")) else None


def _head(path: Path) -> list[str]:
    """The first lines, well enough decoded to spot an ASCII heading."""
    with reading(path), xopen(path, "rb", threads=0) as file:
        return file.read(4096).replace(b"\0", b"").decode("latin-1").splitlines()


def _names_rows_twice(path: Path) -> bool:
    """Other tables end in -expr.txt too."""
    return any(re.match(r"(?i)[^\t,;|]*[\t,;|][ \"]*name[ \"]*[\t,;|]", line) for line in _head(path))


_Contents = tuple[list[str], list[str], np.ndarray, Sequence[str] | None, list[Check]]


def _read_values(path: Path) -> _Contents:
    (source,) = open_input(path, probes=True)
    matrix = next(iter(source.matrices.values()))()
    columns = [list(matrix.ids[heading]) for heading in sorted(matrix.ids, key=lambda name: name.lower() == "name")]
    refuse_size(len(columns[0]), len(source.samples))
    values = np.empty((len(columns[0]), len(source.samples)), np.float32)

    def fill(span: tuple[int, int]) -> None:
        values[:, slice(*span)] = matrix.rows.read(span).toarray().T

    list(map_chunks(fill, matrix.rows.spans))
    numbered = int(source.samples[0].lower() == "name")  # Names that are numbers were taken for a sample.
    values = values[:, numbered:]
    values[np.isneginf(values)] = np.nan
    if (highest := np.nanmax(values)) > _HIGHEST_LOG:
        raise InputError(
            f"{path} has values up to {highest:,.0f}, and a Hegemon set holds log2 values. "
            "Say what they are, with --scale counts or --scale linear."
        )
    return columns[0], columns[-1], values, list(source.samples[numbered:]), source.checks


def _read_calls(path: Path) -> _Contents:
    """A space is a missing call, even at either end, so the usual table reader cannot be used."""
    lines = read_lines(path)
    headers = ((at + 1, found[1]) for at, line in enumerate(lines[:200]) if (found := _CALLS_HEADER.search(line)))
    start, mark = next(headers, (0, "\t"))
    ids, names = [], []
    vectors: list[str] = []
    for number, line in enumerate(lines[start:], start + 1):
        if not line.strip(f' "{mark}') or line.startswith(COMMENT) or _CALLS_HEADER.search(line):
            continue
        own, _, rest = line.rstrip(mark).partition(mark)
        name, named, vector = rest.rpartition(mark)
        vector = vector.strip('"')
        if not named or vector.strip("012 ") or (vectors and len(vector) != len(vectors[0])):
            raise InputError(
                f"{path}, line {number} ({line[:40]!r}): a row needs an id, a name and "
                f"{f'{len(vectors[0])} calls' if vectors else 'its calls'}, each 0, 1, 2 or a space. The file is "
                "truncated, or a spreadsheet or an editor changed it: copy it again."
            )
        ids.append(own.strip(' "'))
        names.append(name.strip(' "'))
        vectors.append(vector)
    if not vectors:
        raise InputError(f"{path} has a header and no rows.")
    refuse_size(len(vectors), len(vectors[0]))
    letters = "".join(vectors).encode().translate(bytes.maketrans(LETTERS, bytes(range(MISSING + 1))))
    calls = np.frombuffer(letters, np.uint8).reshape(len(vectors), -1)
    return clean(pa.array(ids)), clean(pa.array(names)), calls, None, []


def _symbols(ids: list[str], names: list[str]) -> list[str]:
    """Names read `SYMBOL: description /// ...`, but some files hold the symbol as the id."""
    first = [re.split(":| /// ", name, maxsplit=1)[0].strip() for name in names]
    first = [name if name.strip("-") else own for name, own in zip(first, ids, strict=True)]
    return max(ids, first, key=lambda column: (genes.by_symbol(column, "human") >= 0).sum())
