"""Any input as Levels: a Hegemon set row by row, and all else gene by gene, as `profile` reads it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from macstate.core.design import Conditions, Design, Sheet
from macstate.core.errors import InputError, choose, listing
from macstate.core.result import Check
from macstate.discover.matrix import is_empty, log2_matrix, measured_genes
from macstate.discover.network import hegemon
from macstate.discover.network.levels import Levels, refuse_size
from macstate.expression.dataset import Dataset, open_dataset
from macstate.expression.genes import SPECIES


def open_levels(data: Any, samples: Sheet | None, subset: Conditions | None, **reading: Any) -> Levels:
    inputs = list(data) if isinstance(data, Sequence) and not isinstance(data, str) else [data]
    sets = [found for one in inputs if isinstance(one, str | os.PathLike) and (found := hegemon.find(Path(one)))]
    converted = reading["platform"] or (reading["scale"] or "log2").lower() != "log2"
    if sets and len(inputs) == 1 and (sets[0][0] == "bv" or not converted):
        species = reading["species"] and choose(reading["species"], SPECIES, "species")
        return hegemon.read(*sets[0], samples, subset, species)
    if calls := [path for kind, path in sets if kind == "bv"]:
        raise InputError(f"{calls[0]} holds calls, which cannot be joined to other inputs. Give it by itself.")
    return _by_gene(open_dataset(inputs, **reading), samples, subset)


def _by_gene(dataset: Dataset, samples: Sheet | None, subset: Conditions | None) -> Levels:
    _refuse_mixed_scales(dataset)
    design = Design.build(dataset.columns(), samples)
    keep = design.select(subset)
    refuse_size(len(measured_genes(dataset)), int(keep.sum()))
    matrix = log2_matrix(dataset, keep)
    checks = [check for part in dataset.parts for check in part.checks()] + design.checks
    # An empty sample lies so far below the others that it would set most genes' thresholds.
    if (empty := is_empty(matrix.to_numpy(), axis=0)).any():
        checks.append(Check("Empty samples", "warn", f"Left out, as empty: {listing(matrix.columns[empty])}."))
        keep[np.flatnonzero(keep)[empty]], matrix = False, matrix.loc[:, ~empty]
    files = pd.factorize(dataset.files[keep])[0]
    return Levels(
        values=matrix.to_numpy(),
        ids=matrix.index.tolist(),
        symbols=matrix.index.tolist(),
        species=dataset.species,
        design=design.take(keep),
        cells=dataset.unit == "cell",
        files=files if np.bincount(files).max(initial=0) > 1 else None,
        inputs=[part.decisions() for part in dataset.parts],
        checks=checks,
    )


def _refuse_mixed_scales(dataset: Dataset) -> None:
    if len(scales := {part.scale.name: part.source.path for part in dataset.parts}) > 1:
        seen = listing(f"{name} in {Path(path).name}" for name, path in scales.items())
        raise InputError(
            f"The inputs are on different scales: {seen}. "
            "A gene has one threshold for all samples, so the network would only tell the inputs apart. Normalise "
            "them together, or run each by itself."
        )
