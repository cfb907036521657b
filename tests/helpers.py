import numpy as np
import pandas as pd

import macstate
from macstate.expression import genes
from macstate.expression.dataset import open_dataset


def state(data, **options):
    return macstate.profile(data, methods="state", **options).scores


def assert_same_scores(left, right, tolerance=2e-4):
    pd.testing.assert_frame_equal(
        left, right, atol=tolerance, rtol=1e-5, check_categorical=False, check_index_type=False
    )


def dense(cells):
    """Genes x cells."""
    return pd.DataFrame(cells.X.toarray().T, cells.var_names, cells.obs_names)


def read(data, **options):
    """What the methods would be given: linear values, genes x samples."""
    dataset = open_dataset(data, **options)
    frames = []
    for block in (block for chunk in dataset.chunks() for block in chunk.blocks()):
        own = block.panel.genes[block.panel.genes >= 0]
        frames.append(pd.DataFrame(block.take(own).toarray().T, genes.symbols(dataset.species)[own], block.rows))
    return pd.concat(frames, axis=1).sort_index(axis=1).set_axis(dataset.samples, axis=1)


def assert_reads_as(data, expected, **options):
    found = read(data, **options)
    assert list(found.columns) == list(expected.columns)
    assert sorted(found.index) == sorted(expected.index)
    np.testing.assert_allclose(found.loc[expected.index], expected, rtol=1e-5)


def ids(symbols, kind, species="human"):
    """An Ensembl, transcript or Entrez id for each symbol, or None."""
    table = genes.resource(f"genes/{species}_{kind}").to_pandas().drop_duplicates("gene")
    return pd.Series(genes.by_symbol(np.asarray(symbols), species)).map(table.set_index("gene")["key"]).to_numpy()
