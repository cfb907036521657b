"""R's `.rds` and `.rda` files as plain Python values, keeping the attributes and slots."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
from rdata.parser import RObject, RObjectType, parse_data
from scipy import sparse
from xopen import xopen

from macstate.core.errors import InputError, reading

_PARSING_COPIES = 3
_DELAYED = {"DelayedMatrix", "DelayedArray", "DelayedSetDimnames", "DelayedDimnames", "DelayedSubset"}
_EXPORT = """For a Seurat object x, run in R:
  DropletUtils::write10xCounts("counts", SeuratObject::LayerData(JoinLayers(x[["RNA"]]), "counts"))
  write.csv(x[[]], "cells.csv")
(for a SingleCellExperiment: counts(x) and colData(x)). Then: macstate profile counts --samples cells.csv"""


@dataclass(frozen=True)
class R:
    """An R value. Nothing is converted until it is asked for."""

    node: RObject

    def __post_init__(self) -> None:
        if self.node.info.type is RObjectType.REF and self.node.referenced_object is not None:
            object.__setattr__(self, "node", self.node.referenced_object)

    @property
    def slots(self) -> dict[str, "R"]:
        return _pairs(self.node.attributes)

    @property
    def classes(self) -> list[str]:
        return self.slots["class"].texts if "class" in self.slots else []

    @property
    def is_frame(self) -> bool:
        return bool({"data.frame", "DFrame"} & set(self.classes))

    @property
    def texts(self) -> list[str]:
        """A character vector; whole numbers are spelled out, and anything else is empty."""
        if self.node.info.type is RObjectType.STR:
            return [
                (char.value or b"").decode("latin-1" if char.info.gp & 4 else "utf-8", "replace")
                for char in self.node.value
            ]
        return list(map(str, self.node.value)) if self.node.info.type is RObjectType.INT else []

    @property
    def elements(self) -> list["R"]:
        if "listData" in self.slots:
            return self.slots["listData"].elements
        return list(map(R, self.node.value)) if self.node.info.type is RObjectType.VEC else []

    @property
    def named(self) -> dict[str, "R"]:
        """The elements of a list, a pairlist, an environment or a Bioconductor list, by name."""
        slots = self.slots
        if inner := slots.get("listData") or slots.get(".xData"):
            return inner.named
        if self.node.info.type is RObjectType.LIST:
            return _pairs(self.node)
        if self.node.info.type is RObjectType.ENV:
            chains = [
                self.node.value.frame,
                *(chain.node for chain in R(self.node.value.hash_table).elements),
            ]
            return {name: value for chain in chains for name, value in _pairs(chain).items()}
        names = slots["names"].texts if "names" in slots else [str(at + 1) for at in range(len(self.elements))]
        return dict(zip(names, self.elements, strict=False))

    @property
    def dimnames(self) -> list[list[str]]:
        slots = self.slots
        if self.is_frame:
            rows = slots.get("row.names") or slots.get("rownames")
            return [rows.texts if rows and rows.node.info.type is RObjectType.STR else [], list(self.named)]
        names = slots.get("dimnames") or slots.get("Dimnames")
        parts = names.elements if names else []
        if "seed" not in slots:
            return [part.texts for part in parts] or [[], []]
        # A delayed matrix keeps the names of its seed, cut as the seed is, wherever it sets none of its own (-1).
        inner: list[list[str]] = [
            np.array(own, object)[keep].tolist() if own else []
            for own, keep in zip(slots["seed"].dimnames, self._index(), strict=True)
        ]
        return [
            own if part.node.info.type is RObjectType.INT else part.texts
            for own, part in zip(inner, parts, strict=False)
        ] or inner

    def _index(self) -> list[Any]:
        parts = self.slots["index"].elements if "DelayedSubset" in self.classes else []
        return [slice(None) if part.node.value is None else part.node.value - 1 for part in parts] or [slice(None)] * 2

    def _delayed(self) -> Any:
        """Bioconductor's wrapper of a matrix in the same file, renamed or cut. Any arithmetic needs R."""
        if not _DELAYED.intersection(self.classes) or (seed := self.slots["seed"].matrix) is None:
            return None
        rows, columns = self._index()
        return seed[rows][:, columns]

    @cached_property
    def matrix(self) -> Any:
        """A dense or sparse matrix, or None for any other value."""
        if "seed" in self.slots:
            return self._delayed()
        if self.is_frame:
            frame = self.frame
            return frame.to_numpy() if frame.shape[1] and all(kind.kind in "iuf" for kind in frame.dtypes) else None
        slots = {name: value.node.value for name, value in self.slots.items()}
        if "Dim" in slots and "x" in slots:
            shape = tuple(slots["Dim"])
            if "p" in slots:
                layout, index = (sparse.csc_array, "i") if "i" in slots else (sparse.csr_array, "j")
                matrix = layout((slots["x"], slots[index], slots["p"]), shape)
                matrix.check_format()
                return matrix
            if "i" in slots:
                return sparse.csc_array((slots["x"], (slots["i"], slots["j"])), shape)
            return slots["x"].reshape(shape, order="F")
        if len(slots.get("dim", ())) == 2 and isinstance(self.node.value, np.ndarray):
            return _numbers(self.node.value).reshape(slots["dim"], order="F")
        return None

    @property
    def frame(self) -> pd.DataFrame:
        """A data frame or a Bioconductor DataFrame. Nested columns are left out."""
        columns: dict[str, Any] = {}
        for name, column in self.named.items():
            if (values := _column(column)) is not None:
                columns[name] = values
        names = self.slots.get("row.names") or self.slots.get("rownames")
        # R stores plain row numbers as the pair (NA, -rows).
        numbered = names is None or np.ma.is_masked(names.node.value)
        return pd.DataFrame(columns, index=None if numbered else names.texts or None)  # type: ignore[union-attr]


def _column(column: R) -> Any:
    slots, values = column.slots, column.node.value
    if "Rle" in column.classes:
        return pd.Series(_column(slots["values"])).repeat(slots["lengths"].node.value).array
    if "levels" in slots:
        return pd.Categorical.from_codes(np.ma.filled(values, 0) - 1, slots["levels"].texts)
    if column.node.info.type is RObjectType.STR:
        return column.texts
    if not isinstance(values, np.ndarray) or "dim" in slots:
        return None
    if "Date" in column.classes:
        return pd.to_datetime(_numbers(values), unit="D", errors="coerce").strftime("%Y-%m-%d").array
    return np.array(values.tolist(), object) if values.dtype == bool and np.ma.is_masked(values) else _numbers(values)


def _numbers(values: np.ndarray) -> np.ndarray:
    return np.ma.filled(values.astype(float), np.nan) if np.ma.is_masked(values) else np.asarray(values)


def _pairs(node: RObject | None) -> dict[str, R]:
    pairs = {}
    while node is not None and node.info.type is RObjectType.LIST:
        if node.tag is not None:
            pairs[R(node.tag).node.value.value.decode(errors="replace")] = R(node.value[0])
        node = node.value[1]
    return pairs


def load(path: Path) -> R:
    """R files cannot be streamed, so one that would not fit in memory is refused before it is read."""
    with reading(path), path.open("rb") as packed, xopen(packed, "rb", threads=0) as file:
        data = bytearray(file.read(16 << 20))
        needed = _PARSING_COPIES * path.stat().st_size * len(data) / max(packed.tell(), 1)
        free = psutil.virtual_memory().available
        while needed <= free and (more := file.read(64 << 20)):  # Its start may pack worse than its end.
            data += more
            needed = max(needed, _PARSING_COPIES * len(data))
        if needed > free:
            raise InputError(
                f"{path} would need about {needed / 1e9:.0f} GB of memory, and {free / 1e9:.0f} GB is free. "
                f"Export its counts, which macstate can stream. {_EXPORT}"
            )
    with (
        reading(path, ValueError, NotImplementedError, AssertionError, LookupError, MemoryError, RecursionError),
        warnings.catch_warnings(action="ignore"),
    ):
        extension = ".rda" if data.startswith(b"RD") else ".rds"
        return R(parse_data(data, extension=extension).object)  # type: ignore[arg-type]
