"""Simulated inputs for the speed benchmarks, written once into a scratch folder."""

from functools import cache

import anndata
import h5py
import numpy as np
import pandas as pd
from scipy import io, sparse
from xopen import xopen

from macstate import simulate
from macstate.expression import genes

GENES = 20_000
STATES = ["M0", "LPS_early", "LPS_IFNg", "IFNg", "IFNb", "IL4", "IL10", "dex"]
_DISTINCT_CELLS = 10_000


@cache
def _cells():
    """Cells of eight states, at depths from about 1,000 to 10,000 counts: 1,500 genes a cell on average."""
    shares = simulate.expression_shares(STATES, seed=1)
    spare = np.setdiff1d(genes.symbols("human"), shares.index)[: GENES - len(shares)]
    shares = shares.reindex(sorted([*shares.index, *spare]), fill_value=2e-6)
    rng = np.random.default_rng(1)
    blocks = []
    for _ in range(_DISTINCT_CELLS // 500):
        mean = shares.to_numpy().T[np.arange(500) % len(STATES)] * rng.lognormal(np.log(2750), 0.5, (500, 1))
        blocks.append(sparse.csr_matrix(rng.negative_binomial(2, 2 / (2 + mean)).astype(np.float32)))
    return sparse.vstack(blocks, format="csr"), shares.index.rename(None)


def cells(count):
    matrix, names = _cells()
    number = np.arange(count)
    obs = pd.DataFrame(
        {
            "stimulus": pd.Categorical.from_codes(number % 500 % len(STATES), STATES),
            "donor": pd.Categorical(number // 8 % 4),
        },
        [f"cell_{at:012}-1" for at in number],
    )
    values = (
        matrix[number % _DISTINCT_CELLS] if count <= 200_000 else sparse.csr_matrix((count, GENES), dtype=np.float32)
    )
    embedding = (
        np.random.default_rng(0).normal(3 * (number % 500 % len(STATES))[:, None] ** [1, 0.5]).astype(np.float32)
    )
    return anndata.AnnData(values, obs, pd.DataFrame(index=names), obsm={"X_umap": embedding})


def _atlas(path, count):
    """Appended block by block, with 64-bit offsets, since it does not fit in memory twice."""
    cells(count).write_h5ad(path)
    matrix, repeats = _cells()[0], count // _DISTINCT_CELLS
    with h5py.File(path, "r+") as file:
        for name in ("data", "indices", "indptr"):
            del file["X"][name]
        file["X/indptr"] = np.r_[0, np.tile(np.diff(matrix.indptr), repeats).cumsum(dtype=np.int64)]
        for name in ("data", "indices"):
            block = getattr(matrix, name)
            stored = file["X"].create_dataset(name, (repeats * len(block),), block.dtype, chunks=True)
            for at in range(repeats):
                stored[at * len(block) : (at + 1) * len(block)] = block


def _with(data, values):
    data.X = values
    return data


def _tenx(path):
    data = cells(20_000)
    path.mkdir()
    with xopen(path / "matrix.mtx.gz", "wb") as file:
        io.mmwrite(file, data.X.T.astype(int))
    pd.DataFrame({"id": data.var_names, "name": data.var_names, "kind": "Gene Expression"}).to_csv(
        path / "features.tsv.gz", sep="\t", header=False, index=False
    )
    data.obs_names.to_series().to_csv(path / "barcodes.tsv.gz", header=False, index=False)


def _loom(path):
    import loompy

    data = cells(5_000)
    loompy.create(
        str(path),
        data.X.T.toarray(),
        {"Gene": data.var_names.to_numpy()},
        {"CellID": data.obs_names.to_numpy()},
    )


def bulk(samples=24):
    return simulate.bulk_counts((STATES * samples)[:samples], seed=1)


def _gct(path):
    table = bulk(240)
    path.write_text(
        f"#1.2\n{len(table)}\t{table.shape[1]}\n"
        + table.assign(Description="na")[["Description", *table]].to_csv(sep="\t")
    )


def _geo(path):
    table = np.log2(1 + bulk(240)).round(4).rename_axis("ID_REF")
    titles = "\t".join(table.columns)
    path.write_text(
        f"!Sample_title\t{titles}\n!series_matrix_table_begin\n{table.to_csv(sep=chr(9))}!series_matrix_table_end\n"
    )


def _per_sample(path):
    path.mkdir()
    for name, counts in bulk(48).items():
        counts.to_csv(path / f"{name}.txt", sep="\t", header=False)


def _rds(path):
    import rdata

    rdata.write_rds(path, bulk(240).rename_axis(None).astype(float))


def _gene_sets(path):
    """As many and as large as MSigDB's hallmarks, and like them drawn from some 4,000 genes."""
    rng = np.random.default_rng(0)
    pool = rng.choice(genes.symbols("human")[genes.ranked("human")], 4400, replace=False)
    lines = ("\t".join([f"set{number}", "na", *rng.choice(pool, 200, replace=False)]) for number in range(50))
    path.write_text("\n".join(lines), encoding="utf-8")


WRITERS = {
    "sets.gmt": _gene_sets,
    "cells_10000.h5ad": lambda path: cells(10_000).write_h5ad(path),
    "cells.h5ad": lambda path: cells(100_000).write_h5ad(path),
    "cells_gzip.h5ad": lambda path: cells(100_000).write_h5ad(path, compression="gzip"),
    "cells_csc.h5ad": lambda path: _with(data := cells(100_000), data.X.tocsc()).write_h5ad(path),
    "cells_dense.h5ad": lambda path: _with(data := cells(20_000), data.X.toarray()).write_h5ad(path),
    "million.h5ad": lambda path: _atlas(path, 1_000_000),
    "cells.zarr": lambda path: cells(100_000).write_zarr(path),
    "tenx": _tenx,
    "cells.loom": _loom,
    "cells.csv": lambda path: cells(5_000).to_df().T.astype(int).to_csv(path),
    "bulk.csv": lambda path: bulk().to_csv(path),
    "bulk.xlsx": lambda path: bulk().to_excel(path),
    "bulk.gct": _gct,
    "series_matrix.txt": _geo,
    "per_sample": _per_sample,
    "bulk.rds": _rds,
}


def made(folder, name):
    path = folder / name
    if not (done := folder / f"{name}.done").exists():
        folder.mkdir(parents=True, exist_ok=True)
        WRITERS[name](path)
        done.touch()
    return path
