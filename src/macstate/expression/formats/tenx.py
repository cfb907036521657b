"""Cell Ranger output of both generations: Matrix Market folders and `.h5` files. Also loom."""

import html
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from scipy import sparse
from xopen import xopen

from macstate.core.errors import InputError, listing, reading
from macstate.core.files import entries
from macstate.core.grid import TextGrid
from macstate.core.tables import clean
from macstate.expression.formats.hdf5 import fast, texts
from macstate.expression.identifiers import Names, genome_species, several_genomes
from macstate.expression.source import CompressedRows, DenseRows, Matrix, Source
from macstate.expression.spool import SpooledRows

MATRIX_MARKET = re.compile(r"(?i).*\.mtx(\.\w+){,2}")
_EXPRESSION = "Gene Expression"
_LISTS = {"features.tsv": r"features?|genes?|rows?|var", "barcodes.tsv": r"barcodes?|cells?|col(umn)?s?|obs"}
_LIST_FILE = re.compile(r"(?i).*\.(tsv|txt|csv|mtx_\w+)(\.\w+)?")
_NO_SAMPLE_S_WORDS = re.compile(
    rf"{'|'.join(_LISTS.values())}|matrix|counts?|mtx|tsv|txt|csv|gz|bz2|xz|zst|gse\d+|names?|ids?|all|x|metadata|umis?"
)


def read_market(path: Path) -> Source:
    with reading(path, ValueError), xopen(path, "rb", threads=0) as file:
        first = file.readline(1000)
        if kind := re.search(rb"(?i)MatrixMarket.*\b(array|pattern|complex|symmetric|hermitian)", first):
            raise InputError(f"{path} is of Matrix Market's kind {kind[1].decode()!r}. Save it as general coordinates.")
        lines = enumerate(chain([first], file), 1)
        skip, sizes = next(((at, line) for at, line in lines if line.strip()[:1] not in b"%"), (0, b""))
        height, width, entries = map(int, sizes.split())
    features = _listed(path, "features.tsv", height, width)
    barcodes = _listed(path, "barcodes.tsv", width, height)[0]
    if sorted((len(features[0]), len(barcodes))) != sorted((height, width)):
        raise InputError(
            f"{path} is {height:,} x {width:,}, but {len(features[0]):,} genes and {len(barcodes):,} barcodes "
            "are listed beside it. The files are truncated or come from different runs."
        )
    names = ["gene", "cell", "value"] if len(features[0]) == height else ["cell", "gene", "value"]
    shape = len(features[0]), len(barcodes)

    def pieces() -> Iterator[tuple[sparse.csr_array, int]]:
        seen = 0
        with reading(path, ValueError), xopen(path, "rb", threads=0) as file:
            for batch in pa.csv.open_csv(
                file,
                pa.csv.ReadOptions(column_names=names, skip_rows=skip, block_size=4 << 20),
                pa.csv.ParseOptions(delimiter="\t" if b"\t" in sizes else " "),
                pa.csv.ConvertOptions(column_types={"gene": pa.int32(), "cell": pa.int32(), "value": pa.float32()}),
            ):
                cell, gene, value = (batch[name].to_numpy() for name in ("cell", "gene", "value"))
                seen += len(value)
                yield sparse.csr_array((value, (gene - 1, cell - 1)), shape), 0
            if seen != entries:
                raise EOFError(f"it holds {seen:,} of its {entries:,} values")

    ids = _ids(dict(zip(("feature id", "feature name"), features, strict=False)), features[2:3])
    per_cell = entries / len(barcodes)
    return Source(str(path), barcodes, {"counts": lambda: Matrix(ids, SpooledRows(pieces(), len(barcodes), per_cell))})


def _beside(matrix: Path, kind: str) -> Path:
    """The list of genes or barcodes whose name shares most of the matrix's, and names no other sample."""

    def parts(path: Path) -> list[str]:
        return re.findall(r"[^\W_]+", path.name.lower())

    def sample(path: Path) -> set[str]:
        return {word for word in parts(path) if not _NO_SAMPLE_S_WORDS.fullmatch(word)}

    def is_list(path: Path) -> bool:
        kinds = [name for word in parts(path) for name, pattern in _LISTS.items() if re.fullmatch(pattern, word)]
        return bool(_LIST_FILE.fullmatch(path.name)) and kinds[-1:] == [kind] and path != matrix

    lists, own = list(filter(is_list, entries(matrix.parent))), sample(matrix)
    if not (found := [path for path in lists if sample(path) <= own] or lists * (len(lists) == 1)):
        raise InputError(f"{matrix} needs its {kind} in the same folder.")
    return max(found, key=lambda path: (len(sample(path)), "metadata" not in path.name))


def _listed(matrix: Path, kind: str, *lengths: int) -> list[list[str]]:
    """The columns of a list, without the header and row numbers that R and pandas give it."""
    grid = TextGrid(path := _beside(matrix, kind))
    rows = [row for row in grid.head if row] or [[""]]
    start, width = int(len(rows[0]) < len(rows[-1])), len(rows[-1])
    blocks = zip(*filter(None, (grid.columns(piece, width) for piece in grid.pieces(start, width))), strict=True)
    if not (columns := [clean(pa.concat_arrays(parts)) for parts in blocks]):
        raise InputError(f"{path} is empty.")
    has_header = len(columns[0]) not in lengths and len(columns[0]) - 1 in lengths
    numbered = len(columns) > 1 and columns[0][has_header : has_header + 2] in (["0", "1"], ["1", "2"])
    return [column[has_header:] for column in columns[numbered:]]


def _ids(ids: dict[str, Names], kinds: Sequence[Names]) -> dict[str, Names]:
    """Blank the antibody and guide features, which are often named as genes are."""
    if not kinds or _EXPRESSION not in kinds[0]:
        return ids
    return {name: np.where(np.asarray(kinds[0]) == _EXPRESSION, values, "") for name, values in ids.items()}


def read_h5(file: h5py.File, path: str, species: str | None) -> Source:
    groups = [name for name, group in file.items() if isinstance(group, h5py.Group) and "barcodes" in group]
    groups = [name for name in groups if "indptr" in file[name]]
    if not groups:
        raise InputError(f"{path} is HDF5, but not h5ad, loom or a Cell Ranger matrix. It holds {listing(file)}.")
    chosen = [name for name in groups if len(groups) == 1 or (species and genome_species(name) == species)]
    if not chosen:
        raise several_genomes(path)
    group = file[chosen[0]]
    places = ("features/id", "features/name") if "features" in group else ("genes", "gene_names")
    kinds = [texts(group[place]) for place in ["features/feature_type"] if place in group]
    ids = _ids({place: texts(group[place]) for place in places}, kinds)
    rows = CompressedRows(fast(group["data"]), fast(group["indices"]), group["indptr"], int(group["shape"][0]))
    return Source(path, texts(group["barcodes"]), {"counts": Matrix(ids, rows).itself})


def _unescaped(values: h5py.Dataset | np.ndarray) -> np.ndarray:
    """Loom writes what is not ASCII as XML does: IFN&#947;."""
    return np.array(list(map(html.unescape, texts(values))), object)


def read_loom(file: h5py.File, path: str) -> Source:
    genes, cells = file["row_attrs"], file["col_attrs"]
    ids = {name: texts(values) for name, values in genes.items() if values.ndim == 1 and values.dtype.kind in "SO"}
    key = next((name for name in ("CellID", "obs_names", "cell_names", "barcode") if name in cells), None)

    def columns() -> pd.DataFrame:
        flat = {name: values for name, values in cells.items() if values.ndim == 1 and name != key}
        return pd.DataFrame({name: _unescaped(v) if v.dtype.kind in "SO" else v[:] for name, v in flat.items()})

    def matrix(values: h5py.Dataset) -> Matrix:
        return Matrix(dict(ids), DenseRows(fast(values), transposed=True))

    return Source(
        path,
        _unescaped(cells[key] if key else np.arange(file["matrix"].shape[1])),
        {"matrix": partial(matrix, file["matrix"])},
        {name: partial(matrix, values) for name, values in file.get("layers", {}).items()},
        columns,
        {name: partial(np.asarray, values) for name, values in cells.items() if values.ndim == 2},
    )
