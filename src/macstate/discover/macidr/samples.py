"""The samples and the candidate genes that a macIDR model is trained on."""

import numpy as np
import pandas as pd

from macstate.core.chunks import MOST_THREADS, map_chunks
from macstate.core.errors import InputError, listing
from macstate.core.result import Check
from macstate.discover.labelled import Labelled
from macstate.discover.matrix import is_empty, log2_matrix, measured_genes
from macstate.expression import genes
from macstate.expression.chunk import Chunk
from macstate.expression.ranks import RankMap
from macstate.stats.validation import even_sample

LEAST_SAMPLES, MOST_SAMPLES, MOST_CELLS = 6, 3000, 1500
LEAST_GENES = 50
_BYTES_A_VALUE = 4 + 12 * MOST_THREADS  # The matrix, and each thread's copies of a fold.
# They tell a donor's sex, which in a small study can go with any label.
_SEX_GENES = ["XIST", "DDX3Y", "EIF1AY", "EIF2S3Y", "KDM5D", "RPS4Y1", "SRY", "TMSB4Y", "USP9Y", "UTY", "ZFY"]


def check_labels(labelled: Labelled) -> list[Check]:
    labelled.refuse_unteachable(least_states=2)
    rows, counts = labelled.rows, labelled.rows["label"].value_counts()
    if len(rows) < LEAST_SAMPLES:
        raise InputError(f"Too few samples: a macIDR model needs {LEAST_SAMPLES}, and there are {len(rows)}.")
    checks = labelled.seen_once()
    if (rows.groupby("study")["label"].nunique() == 1).all():
        if rows["study"].nunique() == len(counts):
            raise InputError(
                f"The labels coincide with the studies: each value of {labelled.label!r} is one value of "
                f"{labelled.study!r}. A model would learn the studies and not the states. Add a study that holds "
                "several states, or a second study of each."
            )
        message = "No study holds two labels, so the genes chosen may tell studies apart as well as states."
        checks.append(Check("Studies", "warn", message))
    files = labelled.dataset.files[labelled.used]
    if not labelled.study and rows["label"].groupby(files, observed=True).nunique().tolist() == [1] * len(counts):
        message = "Each label has a file of its own. If the files are batches, the model has learned the batches."
        checks.append(Check("Files", "warn", message))
    return checks


def within_limits(labelled: Labelled, seed: int) -> tuple[Labelled, list[Check]]:
    """Too many cells are thinned, and too many bulk samples refused."""
    count, dataset = len(labelled.rows), labelled.dataset
    if dataset.unit == "cell" and count > MOST_CELLS:
        groups = labelled.rows.groupby(["label", "study"]).ngroup().to_numpy()
        keep = np.isin(np.arange(count), even_sample(groups, MOST_CELLS, seed))
        message = f"{MOST_CELLS:,} of the {count:,} cells were drawn at random, evenly over labels and studies."
        return labelled.only(keep), [Check("Cells", "pass", message)]
    if count > MOST_SAMPLES:
        width = len(measured_genes(dataset))
        raise InputError(
            f"{width:,} genes × {count:,} samples would take up to {1e-9 * _BYTES_A_VALUE * width * count:,.1f} GB of "
            f"memory, and the limit is {MOST_SAMPLES:,} samples. Choose fewer with --subset."
        )
    return labelled, []


def candidate_levels(labelled: Labelled, as_published: bool) -> tuple[Labelled, pd.DataFrame, list[Check]]:
    """The samples that are not empty, and their candidate genes (symbols x samples), which all of them measure."""
    species = labelled.dataset.species
    table = log2_matrix(labelled.dataset, labelled.used) if as_published else _mapped(labelled)
    checks = []
    if len(table) and (empty := is_empty(table.to_numpy(), axis=0)).any():
        checks.append(Check("Empty samples", "warn", f"Left out, as empty: {listing(labelled.rows.index[empty])}."))
        labelled, table = labelled.only(~empty), table.loc[:, ~empty]
        labelled.refuse_unteachable(least_states=2)
    values = table.to_numpy()
    sex = genes.symbols(species)[[gene for gene in genes.by_symbol(_SEX_GENES, species) if gene >= 0]]
    table = table[(values.max(axis=1) > values.min(axis=1)) & ~table.index.isin(sex)]
    if len(table) < LEAST_GENES:
        raise InputError(
            f"Only {len(table)} genes are measured in every sample and vary, and a macIDR model needs {LEAST_GENES}. "
            "Leave out the input with the fewest genes, or the samples with blanks."
        )
    return labelled, table, checks


def _mapped(labelled: Labelled) -> pd.DataFrame:
    """Each sample's ranks, on the usual distribution of macrophages' genes: what `profile` will give the model."""
    dataset = labelled.dataset
    wanted = np.intersect1d(genes.ranked(dataset.species), measured_genes(dataset))
    values = np.full((len(wanted), len(labelled.rows)), np.nan, np.float32)

    def fill(chunk: Chunk) -> None:
        for block in chunk.blocks():
            ranks = RankMap.on_usual(block.panel, wanted, always_bulk=True)
            if ranks.size:
                values[np.ix_(ranks.present, block.rows)] = ranks(block.values).features.dense().T

    list(map_chunks(fill, dataset.chunks(labelled.used)))
    return pd.DataFrame(values, genes.symbols(dataset.species)[wanted], copy=False)
