"""Tables with a row for each gene and sample, as tidy data and Cuffdiff's tests have."""

import numpy as np
import pandas as pd

from macstate.core.tables import distinct
from macstate.expression.identifiers import Names
from macstate.expression.source import Matrix, Source, in_memory

MOST_VALUE_COLUMNS = 4
_MOST_DISTINCT = 0.55  # Of the rows, for the genes of two samples or more.
_CUFFDIFF = {"sample_1": "value_1", "sample_2": "value_2"}


def widened(
    path: str, labels: dict[str, Names], genes: str, headings: list[str], units: dict[str, np.ndarray]
) -> Source | None:
    """The samples that the other `labels` name, if a gene's rows are those of several. Values: rows x headings."""
    if headings == list(_CUFFDIFF.values()) and labels.keys() >= _CUFFDIFF.keys():
        return _cuffdiff(path, pd.DataFrame(labels), genes, units)
    if len(set(labels[genes])) > _MOST_DISTINCT * len(labels[genes]):
        return None
    return _pivoted(path, pd.DataFrame(labels), genes, headings, units)


def _cuffdiff(path: str, rows: pd.DataFrame, genes: str, units: dict[str, np.ndarray]) -> Source | None:
    """Each test has two groups' means, and a group may be in several tests."""
    ids = rows[list(dict.fromkeys([rows.columns[0], genes]))]
    both = pd.concat([ids.assign(group=rows[name]) for name in _CUFFDIFF], ignore_index=True).drop_duplicates()
    return _pivoted(path, both, genes, [""], {unit: own.T.reshape(-1, 1)[both.index] for unit, own in units.items()})


def _pivoted(
    path: str, rows: pd.DataFrame, genes: str, headings: list[str], units: dict[str, np.ndarray]
) -> Source | None:
    levels = rows.nunique()
    feature = levels[levels <= _MOST_DISTINCT * len(rows)].idxmax() if levels[genes] < len(rows) else genes
    varying = (rows.groupby(feature).nunique() > 1).mean() > 0.5
    traits = [name for name in varying.index[varying] if levels[name] < len(rows) / 2]
    if not traits:
        return None
    sample = rows.groupby(traits, sort=False).ngroup().to_numpy()
    # The kinds of a gene's transcripts vary too, but they repeat within it, and some are rare.
    repeat = rows.groupby([rows[feature], sample]).cumcount()
    if (repeat > 0).mean() > 0.25 or np.bincount(sample).min() < 0.1 * levels[feature]:
        return None
    gene = rows.groupby([rows[feature], repeat], sort=False).ngroup().to_numpy()
    described = rows[traits].drop_duplicates()
    key = levels[traits].idxmax()
    names = described[key] if described[key].is_unique else described.agg("_".join, axis=1)
    first = np.unique(gene, return_index=True)[1]
    ids: dict[str, Names] = {name: rows[name].to_numpy()[first] for name in rows if name not in traits}

    def matrix(values: np.ndarray) -> Matrix:
        # Rows are left out for being 0, unless there are zeros.
        wide = np.full((len(names), len(headings), len(first)), np.nan if (values == 0).any() else 0, np.float32)
        wide[sample, :, gene] = values
        return Matrix(ids, in_memory(wide.reshape(-1, len(first))))

    samples = [f"{name}_{heading}" if len(headings) > 1 else name for name in names for heading in headings]
    columns = described.iloc[np.arange(len(names)).repeat(len(headings))]
    return Source(path, distinct(samples), {unit: matrix(own).itself for unit, own in units.items()}, {}, columns.copy)
