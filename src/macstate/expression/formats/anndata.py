"""AnnData: h5ad files, Zarr stores and objects in memory.

Files are read by the published on-disk specification, since importing anndata takes as long as
scoring 100,000 cells. The layouts of anndata 0.6 and 0.7 are read too.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from macstate.expression.formats.hdf5 import fast, texts
from macstate.expression.identifiers import Names
from macstate.expression.source import CompressedRows, DenseRows, Matrix, Rows, Source, in_memory
from macstate.expression.spool import by_column

_LIKELY_LAYER = re.compile(r"(?i)^X$|raw|count|umi")
_ID_COLUMN = re.compile(r"(?i)symbol|name|gene|feature|ensembl|entrez|id|accession|index")


def read_store(store: Any, path: str) -> Source:
    """An open h5py file or Zarr group."""
    places = {"X": ("X", "var"), "raw": ("raw/X", "raw/var") if "raw" in store else ("raw.X", "raw.var")}
    places |= {name: (f"layers/{name}", "var") for name in sorted(store.get("layers", ()))}
    places = {name: place for name, place in places.items() if _has(store, place[0])}

    def matrix(values: str, var: str) -> Matrix:
        return Matrix(_ids(_frame(store, var, _ID_COLUMN)), _rows(store[values]))

    obsm = store.get("obsm", {})
    names = obsm.dtype.names if hasattr(obsm, "dtype") else [name for name in obsm if hasattr(obsm[name], "dtype")]
    return _source(
        path,
        _index(store["obs"]),
        {name: partial(matrix, *place) for name, place in places.items()},
        partial(_frame, store, "obs"),
        {name: partial(_embedding, obsm, name) for name in names},
    )


def _embedding(obsm: Any, name: str) -> np.ndarray:
    return np.asarray(obsm[name][:])


def read_object(data: Any) -> Source:
    def matrix(values: Any, var: pd.DataFrame) -> Matrix:
        stored = getattr(values, "group", values if hasattr(values, "attrs") else None)  # Backed mode.
        return Matrix(_ids(_loaded(var)), in_memory(values) if stored is None else _rows(stored))

    found = {"X": (data.X, data.var)}
    if data.raw is not None:
        found["raw"] = (data.raw.X, data.raw.var)
    found |= {name: (data.layers[name], data.var) for name in sorted(filter(None, data.layers))}
    obs = _loaded(data.obs).copy()  # The report is drawn later, when the caller may have changed the object.
    return _source(
        "The AnnData object",
        np.asarray(data.obs_names, object),
        {name: partial(matrix, *parts) for name, parts in found.items() if parts[0] is not None},
        lambda: obs,
        {name: partial(np.asarray, values) for name, values in data.obsm.items()},
    )


def _loaded(frame: Any) -> pd.DataFrame:
    """A lazily read AnnData holds its frames lazily too."""
    return frame if isinstance(frame, pd.DataFrame) else frame.to_memory()


def _source(
    path: str,
    samples: Names,
    matrices: dict[str, Callable[[], Matrix]],
    columns: Callable[[], pd.DataFrame],
    embeddings: dict[str, Callable[[], np.ndarray]],
) -> Source:
    likely = {name: matrices.pop(name) for name in list(matrices) if _LIKELY_LAYER.search(name)}
    return Source(path, samples, likely, matrices, columns, embeddings)


def _has(store: Any, place: str) -> bool:
    top = place.partition("/")[0]
    if top not in store or (top != place and hasattr(store[top], "dtype")):
        return False
    return place in store and store[place].attrs.get("encoding-type") != "null"


def _ids(var: pd.DataFrame) -> dict[str, Names]:
    wanted = [name for name in var if _ID_COLUMN.search(str(name)) and var[name].nunique() > 0.3 * len(var)]
    columns = {"var_names": var.index} | {f"var[{name!r}]": var[name] for name in wanted}
    return {name: texts(np.asarray(values, object)) for name, values in columns.items()}


def _rows(element: Any) -> Rows:
    if hasattr(element, "dtype"):
        return DenseRows(fast(element))
    attrs = element.attrs
    rows, width = map(int, attrs.get("shape", attrs.get("h5sparse_shape")))
    arrays = fast(element["data"]), fast(element["indices"]), element["indptr"]
    if "csr" in str(attrs.get("encoding-type", attrs.get("h5sparse_format"))):
        return CompressedRows(*arrays, width)
    return by_column(CompressedRows(*arrays, rows))


def _attribute(element: Any, name: str) -> np.ndarray:
    """R's writers store text as bytes, and one text as a list of one."""
    return texts(np.atleast_1d(element.attrs[name]))


def _index(frame: Any) -> np.ndarray:
    if hasattr(frame, "dtype"):
        return texts(frame[frame.dtype.names[0]])
    return np.asarray(_column(frame[_attribute(frame, "_index")[0]]), object)


def _frame(store: Any, place: str, wanted: re.Pattern[str] | None = None) -> pd.DataFrame:
    frame = store[place]
    compound = hasattr(frame, "dtype")
    names = frame.dtype.names[1:] if compound else _attribute(frame, "column-order")
    columns = {}
    for name in names:
        if wanted is None or wanted.search(name):
            levels = f"uns/{name}_categories" if compound else f"{place}/__categories/{name}"
            columns[name] = _column(frame[name])
            if levels in store and columns[name].dtype.kind == "i":
                columns[name] = pd.Categorical.from_codes(columns[name], _column(store[levels]))
    return pd.DataFrame(columns, index=_index(frame) if wanted else None)


def _column(element: Any) -> Any:
    if hasattr(element, "dtype"):
        return element[:] if element.dtype.kind in "biuf" else texts(element)
    if "codes" in element:
        return pd.Categorical.from_codes(element["codes"][:], _column(element["categories"]))
    values, missing = _column(element["values"]), element["mask"][:]
    return np.where(missing, None, values) if missing.any() else values
