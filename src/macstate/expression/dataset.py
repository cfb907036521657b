"""The shared input step: choose each input's matrix, genes and scale, then stream it in linear units."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from macstate.core.chunks import map_chunks
from macstate.core.errors import InputError, choose, listing, reading
from macstate.core.result import Check
from macstate.core.tables import distinct, read_frame
from macstate.expression import genes
from macstate.expression.block import Panel
from macstate.expression.chunk import Chunk, Conversion
from macstate.expression.formats import open_input
from macstate.expression.identifiers import GeneMatch, Names, match_genes, one_genome, refuse_other_species
from macstate.expression.refusals import BadExpression
from macstate.expression.scale import (
    LEAST_RESEMBLANCE,
    NAMES,
    Scale,
    detect_scale,
    is_scaled_by_gene,
    resemblance,
)
from macstate.expression.source import Matrix, Rows, Source

_PROBED_SAMPLES = 32
_ABUNDANT_LEVEL, _MOST_MISSED_IN_BULK, _MOST_UMIS = 5.0, 0.1, 1e5
_BARCODE, _LEAST_BARCODES = re.compile("[ACGT]{12}"), 200


@dataclass
class Part:
    """One input, with every decision about it made."""

    source: Source
    matrix: str
    rows: Rows
    match: GeneMatch
    scale: Scale
    single_cells: bool
    doubts: list[Check]

    @cached_property
    def conversion(self) -> Conversion:
        return Conversion.of(self.source.path, self.match, self.scale)

    @property
    def panel(self) -> Panel:
        return self.conversion.panel

    @property
    def merged(self) -> int:
        return self.conversion.merged

    def decisions(self) -> dict[str, Any]:
        return {
            "input": self.source.path,
            "matrix": self.matrix,
            "samples": len(self.source.samples),
            "species": self.match.species,
            "scale": str(self.scale),
            "id_type": self.match.kind,
            "id_column": self.match.column,
            "rows": len(self.match.genes),
            "genes": self.match.found,
            "rows_merged": self.merged,
            "dates_repaired": self.match.repaired,
            "dates_ambiguous": self.match.ambiguous,
        }

    def checks(self) -> list[Check]:
        path, match, unit = self.source.path, self.match, "cell" if self.single_cells else "sample"
        count = len(self.source.samples)
        message = (
            f"{path}: {count:,} {unit}{'s' * (count != 1)} on a {self.scale} scale (matrix {self.matrix!r}); "
            f"{match.found:,} {match.species} genes from {len(match.genes):,} {match.kind}"
        )
        message += f", after adding up {self.merged:,} rows that share a gene." if self.merged else "."
        message += " It has blanks and no zeros, so a blank is read as 0." * self.scale.blank_is_zero
        checks = [Check("Input", "pass", message), *self.source.checks, *self.doubts]
        if match.repaired or match.ambiguous:
            message = f"{path}: a spreadsheet turned gene names into dates; {len(match.repaired)} were restored."
            message += f" Left out, as each fits two genes: {listing(match.ambiguous)}." if match.ambiguous else ""
            checks.append(Check("Dates as genes", "warn", message))
        return checks


@dataclass
class Dataset:
    """Every input, joined by gene. Each sample keeps its own input's genes and scale."""

    parts: list[Part]

    @property
    def species(self) -> str:
        return self.parts[0].match.species

    @property
    def unit(self) -> str:
        """One failed library among per-sample files looks like a cell, and does not make cells of the rest."""
        sizes = [len(part.source.samples) for part in self.parts if part.single_cells]
        return "cell" if max(sizes, default=0) > 1 or 2 * len(sizes) >= len(self.parts) else "sample"

    @cached_property
    def files(self) -> pd.Categorical:
        labels = distinct(part.source.label or f"input_{at + 1}" for at, part in enumerate(self.parts))
        sizes = [len(part.source.samples) for part in self.parts]
        return pd.Categorical.from_codes(np.repeat(np.arange(len(sizes)), sizes), labels)

    @cached_property
    def samples(self) -> pd.Index:
        """Names as given. Among several files, one-sample files lend theirs, and clashes get a prefix."""
        names = np.concatenate([np.asarray(part.source.samples, object) for part in self.parts])
        if len(self.parts) > 1:
            labels = np.asarray(self.files, object)
            if len(names) == len(self.parts) and all(part.source.label for part in self.parts):
                names = labels
            elif pd.Index(names).has_duplicates:
                names = labels + "_" + names
        return pd.Index(names, name="sample", dtype=object)

    def columns(self) -> pd.DataFrame:
        """The inputs' own descriptions of their samples, and the `file` that each came from."""
        frames = []
        for part in self.parts:
            with reading(part.source.path, KeyError, ValueError):
                frame = part.source.columns().rename(columns=str).reset_index(drop=True)
            frames.append(frame.reindex(range(len(part.source.samples))))
        columns = pd.concat(frames).set_axis(self.samples)
        written = [name for part in self.parts for name in part.source.samples] if self.unit == "sample" else []
        if len(set(written)) < len(written) > len(self.parts) > 1:  # A sheet may name them without their prefix.
            columns["name_in_file"] = written
        return columns.assign(file=self.files) if "file" not in columns else columns

    def chunks(self, keep: np.ndarray | None = None) -> list[Chunk]:
        keep = np.ones(len(self.files), bool) if keep is None else keep
        places = np.where(keep, np.cumsum(keep) - 1, -1)
        chunks, start = [], 0
        for part in self.parts:
            own = places[start:]
            chunks += [Chunk(part.conversion, part.rows, span, own[span[0] : span[1]]) for span in part.rows.spans]
            start += len(part.source.samples)
        return [chunk for chunk in chunks if chunk.places.max() >= 0]


def open_dataset(
    inputs: Any,
    *,
    species: str | None = None,
    scale: str | None = None,
    layer: str | None = None,
    assay: str | None = None,
    platform: str | os.PathLike[str] | None = None,
) -> Dataset:
    species = species and choose(species, genes.SPECIES, "species")
    scale = scale and choose(scale, NAMES, "scale")
    probes = read_frame(Path(platform)) if platform else None
    if not (inputs := list(inputs) if isinstance(inputs, Sequence) and not isinstance(inputs, str) else [inputs]):
        raise InputError("Give at least one input.")
    opening = partial(open_input, layer=layer, assay=assay, species=species, probes=probes is not None)
    sources = [source for found in map_chunks(opening, inputs) for source in found]
    parts = list(map_chunks(partial(_choose_matrix, species=species, scale=scale, layer=layer, probes=probes), sources))
    if len(examples := {part.match.species: part.source.path for part in parts}) > 1:
        raise BadExpression(
            f"The inputs mix species: {examples['human']} is human and {examples['mouse']} is mouse. "
            "Run each species by itself."
        )
    pa.default_memory_pool().release_unused()  # Arrow keeps what parsing and matching took: 70 MB or more.
    return Dataset(parts)


def _choose_matrix(
    source: Source, species: str | None, scale: str | None, layer: str | None, probes: pd.DataFrame | None
) -> Part:
    """Of the usable matrices, those with the most genes; of those, counts; then the first."""
    if not len(source.samples):
        raise InputError(f"{source.path} holds no samples.")
    tiers: list[dict[str, Callable[[], Matrix]]] = [source.matrices, source.spare]
    if layer:
        every = source.matrices | source.spare
        tiers = [{(name := choose(layer.removeprefix("."), every, f"layer in {source.path} called")): every[name]}]
    refusals: list[InputError] = []
    for tier in tiers:
        usable = []
        for name, load in tier.items():
            try:
                with reading(source.path, KeyError, ValueError, RuntimeError):
                    usable.append(_examine(source, name, load(), species, scale, probes))
            except _Unusable as refusal:
                refusals.append(refusal)
            if usable and usable[-1].scale.name == "counts" and usable[-1].match.found > 10_000:
                break
        if usable:
            most = max(part.match.found for part in usable)
            return max(usable, key=lambda part: (part.match.found >= 0.9 * most, part.scale.name == "counts"))
    raise next(iter(refusals), InputError(f"{source.path} holds no expression matrix."))


class _Unusable(InputError):
    """This matrix will not do, and another one in the same input may."""


class _Centred(_Unusable, BadExpression):
    pass


def _examine(
    source: Source, name: str, matrix: Matrix, species: str | None, stated: str | None, probes: pd.DataFrame | None
) -> Part:
    match = _match(matrix.ids if probes is None else _with_genes(matrix.ids, probes, source.path), species, source.path)
    values = matrix.rows.read(matrix.rows.spans[0])
    if (matrix.rows.spans[-1][1], values.shape[1]) != (len(source.samples), len(match.genes)):
        raise ValueError("the matrix's size does not fit its names")
    sample = _richest(values)[:, match.genes >= 0]
    scale = detect_scale(sample, stated, lowest=np.nanmin(values.data[~np.isinf(values.data)], initial=0))
    levels, usual = _by_gene(sample, match)
    _refuse_centred(levels, usual, scale, f"{source.path}: the values in {name!r}")
    if _blanks_are_zeros(levels, usual) and not scale.is_log and not (sample == 0).any():
        scale, levels = replace(scale, blank_is_zero=True), np.nan_to_num(levels)
    cells = _are_cells(levels, usual, source.samples)
    scale = replace(
        scale, shallow=bool(cells and not scale.is_log and np.median(np.nansum(sample, axis=1)) < _MOST_UMIS)
    )
    return Part(source, name, matrix.rows, match, scale, cells, [] if cells else _mixed_scales(sample, source.path))


def _match(ids: dict[str, Names], species: str | None, path: str) -> GeneMatch:
    if not ids or not len(next(iter(ids.values()))):
        raise _Unusable(f"{path} names no genes.")
    ids = one_genome(ids, species, path)
    match = match_genes(ids)
    if species is None:
        refuse_other_species(ids, match, path)
    elif match.species != species:
        free, match = match, match_genes(ids, species)
        if free.found > 1.05 * match.found:
            raise BadExpression(f"{path} has {free.species} genes, and --species says {species}. Leave it out.")
    if not match.found:
        raise _Unusable(
            f"{path} holds no {species or 'human or mouse'} genes: its genes are named "
            f"{listing(next(iter(ids.values())), 3)}. "
            "Give symbols, Ensembl or Entrez ids, or translate probes with --platform."
        )
    return match


def _richest(values: sparse.csr_array) -> np.ndarray:
    """A few of the samples that detect most genes: a raw 10x matrix is mostly empty droplets."""
    richest = np.argsort(-np.diff(values.indptr), kind="stable")[: 4 * _PROBED_SAMPLES]
    return values[richest[:: max(1, len(richest) // _PROBED_SAMPLES)]].toarray()


def _by_gene(sample: np.ndarray, match: GeneMatch) -> tuple[np.ndarray, np.ndarray]:
    """For a few thousand genes, which settle it: the highest of each one's rows, and its usual abundance.

    Most of an abundant gene's transcripts are silent, so its rows alone would look like a single cell's.
    """
    found, usual = match.genes[match.genes >= 0], genes.abundance(match.species)
    known = np.unique(found[np.isfinite(usual[found])])
    picked = known[:: max(1, len(known) // 2000)]
    rows = np.flatnonzero(np.isin(found, picked))
    rows = rows[np.argsort(found[rows], kind="stable")]
    return np.fmax.reduceat(sample[:, rows], np.searchsorted(found[rows], picked), axis=1), usual[picked]


def _refuse_centred(levels: np.ndarray, usual: np.ndarray, scale: Scale, subject: str) -> None:
    likeness = resemblance(levels[::2], usual)
    centred = (levels < 0).sum() > 0.1 * levels.size
    # In a table cut to its responsive genes, only the resting samples resemble the usual.
    share, least = (0.5, LEAST_RESEMBLANCE) if centred else (0.85, LEAST_RESEMBLANCE / 2)
    unlike = np.isfinite(likeness).any() and np.nanquantile(likeness, share) < least
    if unlike or (scale.name != "counts" and is_scaled_by_gene(levels[::2], usual)):
        kind = "z-scores, fold changes or other centred values" if centred else "scaled by gene, or not expression"
        raise _Centred(
            f"{subject} look like {kind}. They run from {np.nanmin(levels):.3g} to {np.nanmax(levels):.3g}, and "
            "abundant genes do not rank above rare ones. That cannot be undone: give counts, TPM or log values."
        )


def _blanks_are_zeros(levels: np.ndarray, usual: np.ndarray) -> bool:
    """Whether it is the rare genes that are blank, as after joining lists of the detected ones."""
    blank = np.isnan(levels).mean(axis=0)
    rare = usual < np.median(usual) if usual.size else blank > 0
    return bool(rare.any() and blank[rare].mean() > max(0.02, 1.3 * blank[~rare].mean()))


def _are_cells(levels: np.ndarray, usual: np.ndarray, names: Names) -> bool:
    """Cells must never be taken for replicates, so anything that misses many abundant genes counts as cells.

    Imputed cells miss none, and are known by their barcodes.
    """
    if len(names) >= _LEAST_BARCODES and all(_BARCODE.search(str(name)) for name in names[:20]):
        return True
    if not (abundant := levels[:, usual > _ABUNDANT_LEVEL]).size:
        return (levels == 0).sum() > levels.size / 2
    lowest = np.nanmin(levels, axis=1, keepdims=True, initial=np.inf)
    return bool(np.median(((abundant == 0) | (abundant == lowest)).mean(axis=1)) > _MOST_MISSED_IN_BULK)


def _mixed_scales(sample: np.ndarray, path: str) -> list[Check]:
    highest = np.nanmax(sample, axis=1, initial=0)
    fractions = (np.nan_to_num(sample[highest < 25], posinf=0, neginf=0) % 1).any()
    message = (
        f"{path}: some samples are logs and others are not. The state is unaffected, but the published "
        "methods need one scale: give each kind as a file of its own."
    )
    return [Check("Scale", "warn", message)] if fractions and highest.max() > 1000 else []


def _with_genes(ids: dict[str, Names], platform: pd.DataFrame, path: str) -> dict[str, Names]:
    """The ids, and the platform table's columns in the order of the probes."""
    names, key = max(
        ((names, key) for names in ids.values() for key in platform.columns[:3]),
        key=lambda pair: platform[pair[1]].isin(pair[0]).sum(),
    )
    if not platform[key].isin(names).any():
        raise InputError(
            f"The platform file lists none of the probes of {path}: it has {listing(platform[key], 3)}, "
            f"and the data has {listing(names, 3)}."
        )
    rows = platform.drop_duplicates(key).set_index(key).reindex(list(names)).fillna("")
    wanted = [name for name in rows if re.search("(?i)symbol|gene|entrez|ensembl", name)]
    return ids | {f"platform {name}": rows[name].to_numpy(object) for name in wanted or rows.columns[:5]}
