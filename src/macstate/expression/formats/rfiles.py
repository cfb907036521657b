"""Expression in R objects: matrices, data frames, edgeR and limma lists, Seurat, and Bioconductor's classes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from macstate.core.errors import InputError, WrongKind, choose, listing
from macstate.core.result import Check
from macstate.expression.formats.robjects import R, load
from macstate.expression.formats.table import read_frame
from macstate.expression.identifiers import Names
from macstate.expression.source import Matrix, Source, in_memory

_USUAL = ("counts", "data", "logcounts", "tpm", "exprs", "E")
_REALISE = 'In R, replace each by as(values, "CsparseMatrix"), and save the object again.'


def read_r(path: Path, assay: str | None, probes: bool) -> Source:
    return _search(load(path), str(path), assay, probes)


def _search(value: R, path: str, assay: str | None, probes: bool) -> Source:
    """The value itself, or the one expression object in a list or workspace, which `assay` may name."""
    if source := _read(value, path, assay, probes):
        return source
    members = value.named
    if assay in members:
        return _search(members[assay], path, None, probes)
    found, refusals = {}, []
    for name, member in members.items():
        try:
            found[name] = _search(member, path, assay, probes)
        except WrongKind as refusal:
            refusals.append(refusal)
    if len(found) > 1:
        raise InputError(f"{path} holds several expression objects: {listing(found)}. Choose one with --assay.")
    if not found:
        kinds = listing(value.classes or members)
        raise (refusals[0] if len(refusals) == 1 else WrongKind(f"{path} holds no expression matrix, only: {kinds}."))
    source = found.popitem()[1]
    for frame in (member.frame for member in members.values() if "data.frame" in member.classes):
        if list(frame.index) == list(source.samples):
            return replace(source, columns=frame.copy)
    return source


def _read(value: R, path: str, assay: str | None, probes: bool) -> Source | None:
    slots = value.slots
    if "assays" in slots and "meta.data" in slots:
        return _seurat(slots, path, assay)
    if (
        "raw.data" in slots and "meta.data" in slots
    ):  # Seurat 2. Its raw counts include the cells that were filtered out.
        return _matrices(path, {"data": slots["data"]}, pd.DataFrame(), slots["meta.data"].frame)
    if "assays" in slots and "colData" in slots:
        return _experiment(slots, path, assay)
    if "assayData" in slots:
        rows, columns = (slots[name].slots["data"].frame for name in ("featureData", "phenoData"))
        return _matrices(path, slots["assayData"].named, rows, columns)
    if value.is_frame:
        return read_frame(value.frame, path, probes)
    if (matrix := value.matrix) is not None:
        if sparse.issparse(matrix):
            return _matrices(path, {"matrix": value}, pd.DataFrame(), pd.DataFrame())
        index, header = (names or None for names in value.dimnames)
        return read_frame(pd.DataFrame(matrix, index, header), path, probes)
    if {"DGEList", "EList", "EListRaw"} & set(value.classes):
        parts = value.named
        parts = {"samples": parts["targets"]} | parts if "targets" in parts else parts  # limma's name.
        rows, columns = (parts[name].frame if name in parts else pd.DataFrame() for name in ("genes", "samples"))
        return _matrices(path, {name: parts[name] for name in _USUAL if name in parts}, rows, columns)
    if "countsFromAbundance" in (parts := value.named):  # tximport's list.
        return _matrices(path, {name: parts[name] for name in ("counts", "abundance")}, pd.DataFrame(), pd.DataFrame())
    return None


def _matrices(path: str, layers: dict[str, R], rows: pd.DataFrame, columns: pd.DataFrame) -> Source:
    """Genes x samples matrices that share the descriptions of their rows and columns."""
    layers = {name: layer for name, layer in layers.items() if layer.matrix is not None}
    if not layers:
        raise InputError(f"{path} keeps its values in another file, or as sums still to be done. {_REALISE}")
    first = next(iter(layers.values()))

    def matrix(layer: R) -> Matrix:
        ids: dict[str, Names] = {"row names": layer.dimnames[0] or list(map(str, rows.index))}
        ids |= {name: list(map(str, rows[name])) for name in rows if rows[name].dtype.kind != "f"}
        if len(ids["row names"]) != layer.matrix.shape[0]:
            raise InputError(f"{path}: the matrix has no gene names. Set its row names and save it again.")
        return Matrix(ids, in_memory(layer.matrix.T))

    named = list(map(str, columns.index)) if len(columns.index) else None
    samples = first.dimnames[1] or named or [f"sample_{at + 1}" for at in range(first.matrix.shape[1])]
    if named and len(named) != len(samples) and set(samples) <= set(named):
        columns = columns.loc[samples]  # An assay may have only some of the object's cells.
    usual, spare = _split({name: partial(matrix, layer) for name, layer in layers.items()})
    return Source(path, samples, usual, spare, lambda: columns)


def _split(matrices: dict[str, Callable[[], Matrix]]) -> tuple[dict, dict]:
    return {name: matrices.pop(name) for name in _USUAL if name in matrices}, matrices


def _experiment(slots: dict[str, R], path: str, assay: str | None) -> Source:
    holder = slots["assays"]
    layers = (holder.slots.get("data") or holder.named.get(".->data") or holder.named["data"]).named
    if assay:
        layers = {(name := choose(assay, layers, "assay")): layers[name]}
    ranges = slots["rowRanges"].slots if "rowRanges" in slots else {}
    names = next((ranges[part].slots["NAMES"] for part in ("partitioning", "ranges") if part in ranges), slots["NAMES"])
    rows = ranges.get("elementMetadata", slots["elementMetadata"]).frame
    if names.texts:
        rows = rows.set_axis(names.texts) if len(rows) else pd.DataFrame(index=names.texts)
    reduced = slots["int_colData"].named.get("reducedDims") if "int_colData" in slots else None
    source = _matrices(path, layers, rows, slots["colData"].frame)
    return replace(source, embeddings=_embeddings(reduced.named if reduced else {}))


def _embeddings(values: dict[str, R]) -> dict[str, Callable[[], np.ndarray]]:
    return {name: partial(np.asarray, matrix) for name, value in values.items() if (matrix := value.matrix) is not None}


def _seurat(slots: dict[str, R], path: str, assay: str | None) -> Source:
    assays = slots["assays"].named
    # Integrated and SCT assays are corrected across cells, and often cut to the variable genes.
    preferred = next((name for name in ("RNA", "Spatial", "originalexp") if name in assays), None)
    name = choose(assay or preferred or slots["active.assay"].texts[0], assays, "assay")
    parts, cells = assays[name].slots, slots["meta.data"].frame
    if "layers" in parts:
        groups: dict[str, list[str]] = {}
        for layer in parts["layers"].named:
            groups.setdefault("scale.data" if layer.startswith("scale") else layer.partition(".")[0], []).append(layer)
        joined = {kind: partial(_join_layers, parts, layers, cells.index, path) for kind, layers in groups.items()}
        source = Source(path, list(cells.index), *_split(dict(joined)), lambda: cells)
    else:
        layers = {layer: parts[layer] for layer in ("counts", "data") if len(parts[layer].dimnames[0])}
        source = _matrices(path, layers, pd.DataFrame(), cells)
    reductions = {key: value.slots["cell.embeddings"] for key, value in slots["reductions"].named.items()}
    check = Check("Assay", "pass", f"{path}: used the Seurat assay {name!r}, of {listing(assays)}.")
    return replace(source, embeddings=_embeddings(reductions), checks=[check])


def _join_layers(assay: dict[str, R], layers: list[str], cells: pd.Index, path: str) -> Matrix:
    """Seurat 5 keeps names apart from its layers, in tables of which gene and cell is in which layer."""

    def members(table: R, layer: str) -> np.ndarray:
        return np.flatnonzero(table.matrix[:, table.dimnames[1].index(layer)])

    genes = assay["features"].dimnames[0]
    order = cells.get_indexer(assay["cells"].dimnames[0])
    blocks, places = [], []
    for layer in layers:
        if (values := assay["layers"].named[layer].matrix) is None:
            raise InputError(f"{path} keeps layer {layer!r} in another file. {_REALISE}")
        block = sparse.csr_array(values.T)
        indices = members(assay["features"], layer).astype(np.int32)[block.indices]
        blocks.append(sparse.csr_array((block.data, indices, block.indptr), (block.shape[0], len(genes))))
        places.append(order[members(assay["cells"], layer)])
    found, rows = np.unique(np.concatenate(places), return_index=True)
    if not np.array_equal(found, np.arange(len(cells))):
        raise WrongKind(f"{path}: layers {listing(layers)} do not cover every cell.")
    # As in JoinLayers, a gene that one layer lacks was not detected in its cells.
    used = np.unique(np.concatenate([members(assay["features"], layer) for layer in layers]))
    names = np.where(np.isin(np.arange(len(genes)), used), genes, "")
    return Matrix({"features": names}, in_memory(sparse.vstack(blocks, format="csr")[rows]))
