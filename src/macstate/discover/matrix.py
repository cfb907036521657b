"""A data set as one dense matrix, for the methods that need every gene of every sample at once."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from macstate.core.chunks import map_chunks
from macstate.core.errors import InputError
from macstate.expression import genes
from macstate.expression.block import Block
from macstate.expression.dataset import Dataset

MOST_VALUES = 500_000_000  # 2 GB
_VALUES_AT_ONCE = 250_000


def measured_genes(dataset: Dataset) -> np.ndarray:
    """The genes that any input measures, in the order of the rows of `log2_matrix`."""
    found = np.unique(np.concatenate([part.panel.genes for part in dataset.parts]))
    return found[found >= 0]


def is_empty(values: np.ndarray, axis: int) -> np.ndarray:
    """Which samples have one value, or none, for all of their genes, as after a failed library."""
    return ~(np.fmax.reduce(values, axis=axis) > np.fmin.reduce(values, axis=axis))


def refuse_past(rows: int, samples: int, most_values: int = MOST_VALUES) -> None:
    if rows * samples > most_values:
        raise InputError(
            f"{rows:,} genes × {samples:,} samples would take {4e-9 * rows * samples:,.1f} GB of memory, and the limit "
            f"is {4e-9 * most_values:,.1f} GB ({most_values // rows:,} samples of these genes). Choose fewer with "
            "--subset, or add up single cells by sample."
        )


def log2_matrix(dataset: Dataset, keep: np.ndarray | None = None) -> pd.DataFrame:
    """Gene symbols x the kept samples, as float32, with NaN where a sample lacks a gene.

    Logs keep their values, in base 2. Linear values become log2(1 + x), after bulk counts have become TPM and
    cells' counts a share of 10,000. Past MOST_VALUES it refuses before reading.
    """
    wanted = measured_genes(dataset)
    samples = dataset.samples if keep is None else dataset.samples[keep]
    refuse_past(len(wanted), len(samples), MOST_VALUES)
    values = np.empty((len(wanted), len(samples)), np.float32)
    step = _VALUES_AT_ONCE // len(wanted) + 1

    def fill(block: Block, start: int) -> None:
        part = replace(block, rows=block.rows[start : start + step], values=block.values[start : start + step])
        values[:, part.rows] = _log2(part, wanted).T

    # Threads share one block at a time: a block for each would hold several times a small matrix.
    for chunk in dataset.chunks(keep):
        for block in chunk.blocks():
            list(map_chunks(partial(fill, block), range(0, len(block.rows), step)))
    return pd.DataFrame(values, pd.Index(genes.symbols(dataset.species)[wanted], name="gene"), samples, copy=False)


def _log2(block: Block, wanted: np.ndarray) -> np.ndarray:
    values = block.take_normalised(wanted).toarray()
    if block.scale.plus_one:
        values += 1
    else:  # The log of 0, written as -Inf, must not come out above the lowest measured value.
        np.maximum(values, values.min(axis=1, keepdims=True, initial=1, where=values > 0), out=values)
    np.log2(values, out=values)
    values[:, block.panel.columns(wanted) < 0] = np.nan
    return values
