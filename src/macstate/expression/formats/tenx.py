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
import pyarrow.compute as pc
import pyarrow.csv
from scipy import sparse
from xopen import xopen

from macstate.core.errors import InputError, choose, listing, reading
from macstate.core.grid import TextGrid
from macstate.core.tables import clean
from macstate.expression.formats.hdf5 import fast, texts
from macstate.expression.identifiers import Names
from macstate.expression.source import CompressedRows, DenseRows, Matrix, Source, SpooledRows

MATRIX_MARKET = re.compile(r"(?i)(.*?)(matrix|counts)?\.mtx(\.\w+)?")
_EXPRESSION = "Gene Expression"
_GENOME = r"^(?P<genome>.+?)_+ENS[A-Z]*G\d+"  # A reference of several genomes prefixes each id with its own.


def read_market(path: Path, assay: str | None) -> Source:
    with reading(path, ValueError), xopen(path, "rb", threads=0) as file:
        first = file.readline(1000)
        if kind := re.search(rb"(?i)MatrixMarket.*\b(array|pattern|complex|symmetric|hermitian)", first):
            raise InputError(f"{path} is of Matrix Market's kind {kind[1].decode()!r}. Save it as general coordinates.")
        lines = enumerate(chain([first], file), 1)
        skip, sizes = next(((at, line) for at, line in lines if line.strip()[:1] not in b"%"), (0, b""))
        height, width, entries = map(int, sizes.split())
    features = _listed(path, "features|genes", height, width)
    barcodes = _listed(path, "barcodes|cells", width, height)[0]
    if sorted((len(features[0]), len(barcodes))) != sorted((height, width)):
        raise InputError(
            f"{path} is {height:,} x {width:,}, but {len(features[0]):,} genes and {len(barcodes):,} barcodes "
            "are listed beside it. The files are truncated or come from different runs."
        )
    names = ["gene", "cell", "value"] if len(features[0]) == height else ["cell", "gene", "value"]
    shape = len(barcodes), len(features[0])

    def pieces() -> Iterator[tuple[sparse.csr_array, int]]:
        seen = 0
        with reading(path, ValueError), xopen(path, "rb", threads=0) as file:
            for batch in pa.csv.open_csv(
                file,
                pa.csv.ReadOptions(column_names=names, skip_rows=skip, block_size=8 << 20),
                pa.csv.ParseOptions(delimiter="\t" if b"\t" in sizes else " "),
                pa.csv.ConvertOptions(column_types={"gene": pa.int32(), "cell": pa.int32(), "value": pa.float32()}),
            ):
                cell, gene, value = (batch[name].to_numpy() for name in ("cell", "gene", "value"))
                seen += len(value)
                yield sparse.csr_array((value, (cell - 1, gene - 1)), shape), 0
            if seen != entries:
                raise EOFError(f"it holds {seen:,} of its {entries:,} values")

    ids = _ids(dict(zip(("feature id", "feature name"), features, strict=False)), features[2:3], str(path), assay)
    return Source(
        str(path),
        barcodes,
        {"counts": lambda: Matrix(ids, SpooledRows(pieces(), shape[0], entries / shape[0]))},
    )


def _listed(matrix: Path, kind: str, *lengths: int) -> list[list[str]]:
    """The columns of the list of genes or barcodes that shares the matrix's prefix."""
    prefix = MATRIX_MARKET.fullmatch(matrix.name)[1].rstrip("._-")  # type: ignore[index]
    for start in (re.escape(prefix), r"(GSE\d+)?"):
        pattern = re.compile(rf"(?i){start}[._-]?({kind})\.(tsv|txt|csv)(\.\w+)?")
        if found := sorted(path for path in matrix.parent.iterdir() if pattern.fullmatch(path.name)):
            grid = TextGrid(found[0])
            width = len(next(filter(None, grid.head), [""]))
            blocks = zip(*(grid.columns(piece, width) for piece in grid.pieces(0, width)), strict=True)
            if not (columns := [clean(pa.concat_arrays(parts)) for parts in blocks]):
                raise InputError(f"{found[0]} is empty.")
            has_header = len(columns[0]) not in lengths and len(columns[0]) - 1 in lengths
            return [column[has_header:] for column in columns]
    raise InputError(f"{matrix} needs its {kind.partition('|')[0]}.tsv in the same folder.")


def _ids(ids: dict[str, Names], kinds: Sequence[Names], path: str, assay: str | None) -> dict[str, Names]:
    """Blank the antibody and guide features, which are often named as genes are, and the genes of other genomes."""
    first = pa.array(next(iter(ids.values())), pa.string())
    genomes = pc.struct_field(pc.extract_regex(first, _GENOME), "genome")
    keep = np.asarray(kinds[0]) == _EXPRESSION if kinds and _EXPRESSION in kinds[0] else np.ones(len(first), bool)
    if len(found := genomes.drop_null().unique().to_pylist()) > 1:
        keep &= genomes.to_numpy(zero_copy_only=False) == _genome(found, path, assay)
    return ids if keep.all() else {name: np.where(keep, values, "") for name, values in ids.items()}


def _genome(genomes: list[str], path: str, assay: str | None) -> str:
    if assay is None:
        raise InputError(f"{path} holds several genomes: {listing(genomes)}. Choose the macrophages' with --assay.")
    return choose(assay, genomes, "genome")


def read_h5(file: h5py.File, path: str, assay: str | None) -> Source:
    groups = [name for name, group in file.items() if isinstance(group, h5py.Group) and "barcodes" in group]
    groups = [name for name in groups if "indptr" in file[name]]
    if not groups:
        raise InputError(f"{path} is HDF5, but not h5ad, loom or a Cell Ranger matrix. It holds {listing(file)}.")
    group = file[groups[0] if len(groups) == 1 else _genome(groups, path, assay)]
    places = ("features/id", "features/name") if "features" in group else ("genes", "gene_names")
    kinds = [texts(group[place]) for place in ["features/feature_type"] if place in group]
    ids = _ids({place: texts(group[place]) for place in places}, kinds, path, assay)
    rows = CompressedRows(fast(group["data"]), fast(group["indices"]), group["indptr"], int(group["shape"][0]))
    return Source(path, texts(group["barcodes"]), {"counts": partial(Matrix, ids, rows)})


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
