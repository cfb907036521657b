"""From samples and cells to the replicates of each study: one for each donor and state."""

import numpy as np
import pandas as pd

from macstate.core.errors import InputError, listing
from macstate.discover.labelled import Labelled
from macstate.discover.matrix import is_empty, log2_matrix, measured_genes, refuse_past
from macstate.expression.dataset import Part
from macstate.expression.pools import Pools
from macstate.stats.groups import LEAST_CELLS

MOST_VALUES = 100_000_000
CELLS, COUNTS, LOGS = "cells", "counts", "logs"
Note = tuple[str, str]
"""A finding, and the study or sample that it holds for."""


def read_replicates(
    labelled: Labelled, pair: str | None, replicate: str | None
) -> tuple[pd.DataFrame, np.ndarray, list[Note]]:
    """Each one's `study`, `label`, `donor` and `kind` of values, indexed by its row of the log2 values."""
    labelled, replicates, of_row, notes = _form(labelled, pair, replicate)
    values = _values(labelled, replicates, of_row)
    empty = is_empty(values, axis=1)
    notes += [("Left out, as empty", name) for name in replicates.loc[empty, "sample"]]
    return replicates[~empty], values, notes


def _kind(part: Part) -> str:
    return CELLS if part.single_cells else LOGS if part.scale.is_log else part.scale.name


def _form(
    labelled: Labelled, pair: str | None, replicate: str | None
) -> tuple[Labelled, pd.DataFrame, np.ndarray, list[Note]]:
    """The rows that can be used, the replicates that they form, each row's replicate, and notes."""
    dataset, design, rows = labelled.dataset, labelled.design, labelled.rows
    part = dataset.files.codes[labelled.used]
    cells = np.array([own.single_cells for own in dataset.parts])[part]
    donor, sample = (
        design.labels(name).codes[labelled.used] if name else np.full(len(rows), -1) for name in (pair, replicate)
    )
    # A donor sampled twice in one state is still one donor.
    named = np.where(donor >= 0, donor, np.where(sample >= 0, donor.max() + 1 + sample.astype(int), -1))
    if (unnamed := cells & (named < 0)).any():
        raise InputError(
            f"{dataset.parts[part[unnamed][0]].source.path} holds single cells, which are no replicates, and "
            f"{unnamed.sum():,} belong to no sample. Name the column of their samples with --replicate, or that of "
            "their donors with --pair."
        )
    table = rows.reset_index().assign(
        unit=np.where(named >= 0, named, -1 - np.arange(len(rows))),
        donor=donor,
        kind=np.array(list(map(_kind, dataset.parts)))[part],
    )
    keys = ["study", "label", "unit"]
    size = table.groupby(keys)["unit"].transform("size")
    few = (cells & (size < LEAST_CELLS) & (size.groupby(table["study"]).transform("max") >= LEAST_CELLS)).to_numpy()
    thin = table[few].drop_duplicates(keys)
    notes = [
        (f"Replicates of under {LEAST_CELLS} cells are left out", name) for name in thin["study"] + ": " + thin["label"]
    ]
    mixed = table.groupby("study")["kind"].nunique().loc[lambda kinds: kinds > 1].index
    if len(mixed):
        raise InputError(
            f"The files of study {listing(mixed)} are on different scales, so their samples cannot be compared. Give "
            "each file a study name of its own, or set --scale."
        )
    grouped = table[~few].groupby(keys, sort=False)
    return labelled.only(~few), grouped.first().reset_index(), grouped.ngroup().to_numpy(), notes


def _values(labelled: Labelled, replicates: pd.DataFrame, of_row: np.ndarray) -> np.ndarray:
    """Replicates x the measured genes, in log2: cells added up, and a replicate's bulk samples averaged."""
    dataset, cells = labelled.dataset, (replicates["kind"] == CELLS).to_numpy()
    measured, bulk = measured_genes(dataset), ~cells[of_row]
    refuse_past(len(measured), int(cells.sum() + bulk.sum()), MOST_VALUES)
    values = np.full((len(replicates), len(measured)), np.nan, np.float32)
    if bulk.any():
        logs = log2_matrix(dataset, labelled.spread(bulk)).to_numpy().T
        values[of_row[bulk]] = logs
        for repeated in np.flatnonzero(np.bincount(of_row[bulk]) > 1):
            values[repeated] = logs[of_row[bulk] == repeated].mean(axis=0)
    if cells.any():
        pools, pool = Pools(dataset.species, int(cells.sum())), (np.cumsum(cells) - 1)[of_row[~bulk]]
        pools.add_chunks(dataset.chunks(labelled.spread(~bulk)), pool)
        for block in pools.blocks():
            sums = block.take(measured).toarray()
            logs = np.log2(1 + 1e6 * sums / np.maximum(sums.sum(axis=1, keepdims=True), 1e-9))
            values[np.flatnonzero(cells)[block.rows]] = np.where(block.panel.columns(measured) >= 0, logs, np.nan)
    return values
