import gzip
import shutil
from pathlib import Path
from types import SimpleNamespace

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from helpers import assert_reads_as, ids, read
from numcodecs import Blosc
from scipy import io, sparse

from macstate import InputError
from macstate.expression import source, spool
from macstate.expression.dataset import open_dataset
from macstate.expression.formats import robjects
from macstate.expression.formats.hdf5 import fast
from macstate.expression.source import CompressedRows


@pytest.fixture
def few(cells, monkeypatch):
    monkeypatch.setattr(source, "CHUNK_BYTES", 100_000)
    monkeypatch.setattr(spool, "_SPOOL_BYTES", 1000)
    return cells[:30, ::3].copy()


@pytest.mark.parametrize("layout", [sparse.csr_matrix, sparse.csc_matrix, lambda values: values.toarray()])
@pytest.mark.parametrize("store", ["memory", "h5ad", "gzip", "lzf", "backed", "zarr"])
@pytest.mark.filterwarnings("ignore:.*zarr")
def test_anndata(tmp_path, few, layout, store):
    expected, data = few.to_df().T, tmp_path / f"cells.{'zarr' if store == 'zarr' else 'h5ad'}"
    few.X = layout(few.X)
    if store == "zarr":
        few.write_zarr(data)
    else:
        few.write_h5ad(data, compression=store if store in ("gzip", "lzf") else None)
    data = few if store == "memory" else anndata.read_h5ad(data, backed="r") if store == "backed" else data
    assert_reads_as(data, expected)
    dataset = open_dataset(data)
    assert dataset.columns()["stimulus"].tolist() == few.obs["stimulus"].tolist()
    assert (dataset.parts[0].source.embeddings["X_umap"]() == few.obsm["X_umap"]).all()


def test_nullable_columns_and_symbols_in_a_column(tmp_path, few):
    expected = few.to_df().T
    few.var = pd.DataFrame({"feature_name": pd.Categorical(few.var_names)}, [f"f{at}" for at in range(few.n_vars)])
    few.obs["age"] = pd.array([None, *range(29)], "Int64")
    few.obs_names = few.obs_names.astype("string")
    with anndata.settings.override(allow_write_nullable_strings=True):
        few.write_h5ad(tmp_path / "cells.h5ad")
    assert_reads_as(tmp_path / "cells.h5ad", expected)
    assert open_dataset(tmp_path / "cells.h5ad").columns()["age"].tolist()[:3] == [None, 0, 1]


def test_the_layout_of_anndata_0_6(tmp_path, few):
    with h5py.File(path := tmp_path / "old.h5ad", "w") as file:
        file["obs"] = np.rec.fromarrays([few.obs_names.to_numpy("S9"), np.arange(30) % 2], names="index,kind")
        file["raw.var"] = file["var"] = np.rec.fromarrays([few.var_names.to_numpy("S20")], names="index")
        file["uns/kind_categories"] = [b"even", b"odd"]
        file["X"] = np.random.default_rng(0).normal(size=few.shape)
        for name in ("data", "indices", "indptr"):
            file[f"raw.X/{name}"] = getattr(few.X, name)
        file["raw.X"].attrs.update(h5sparse_format="csr", h5sparse_shape=few.shape)
    assert_reads_as(path, few.to_df().T)
    assert open_dataset(path).columns()["kind"].tolist()[:2] == ["even", "odd"]


@pytest.mark.parametrize("shuffle", [False, True])
def test_our_inflation_equals_hdf5_s(tmp_path, shuffle):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        stored = file.create_dataset("x", (1000,), ">i8", chunks=(64,), compression="gzip", shuffle=shuffle)
        stored[:700] = np.arange(700) ** 3
        for entries in (slice(0, 640), slice(63, 65), slice(5, 5), slice(650, 1000)):
            assert fast(stored)[entries].tolist() == stored[entries].tolist()


def test_our_reading_of_zarr_equals_its_own(tmp_path):
    array = zarr.create_array(tmp_path, shape=(1000,), dtype=">i8", chunks=(64,), zarr_format=2, compressors=Blosc())
    array[:700] = np.arange(700) ** 3
    assert fast(array) is not array
    for entries in (slice(0, 640), slice(63, 65), slice(5, 5), slice(650, 1000)):
        assert fast(array)[entries].tolist() == array[entries].tolist()


def test_offsets_past_32_bits():
    class Endless:
        shape = (2**33,)

        def __getitem__(self, entries):
            return np.arange(entries.start, entries.stop) - 2**32

    rows = CompressedRows(Endless(), Endless(), np.array([2**32 + 1, 2**32 + 3, 2**32 + 4]), 5)
    assert rows.read(rows.spans[0]).toarray().tolist() == [[0, 1, 2, 0, 0], [0, 0, 0, 3, 0]]


def write_tenx(folder, data, prefix="", old=False):
    folder.mkdir(exist_ok=True, parents=True)
    features = pd.DataFrame({"id": ids(data.var_names, "ensembl"), "name": data.var_names, "kind": "Gene Expression"})
    values = data.X.T.astype(int)
    if not old:
        features.loc[len(features)] = ["ab1", data.var_names[5], "Antibody Capture"]
        values = sparse.vstack([values, np.full((1, data.n_obs), 999)])
    name = f"{prefix}genes.tsv" if old else f"{prefix}features.tsv.gz"
    features.iloc[:, : 3 - old].to_csv(folder / name, sep="\t", header=False, index=False)
    (folder / f"{prefix}barcodes.tsv").write_text("\n".join(data.obs_names) + "\n")
    with gzip.open(folder / f"{prefix}matrix.mtx.gz", "wb") as file:
        io.mmwrite(file, values)


@pytest.mark.parametrize("old", [False, True])
def test_tenx_folders(tmp_path, few, old):
    write_tenx(tmp_path / "outs/filtered_feature_bc_matrix", few, old=old)
    write_tenx(tmp_path / "outs/raw_feature_bc_matrix", few[:3], old=old)
    barcodes = tmp_path / "outs/filtered_feature_bc_matrix/barcodes.tsv"
    barcodes.write_text("\n" + barcodes.read_text())
    assert_reads_as(tmp_path, few.to_df().T)


def test_geo_s_prefixed_tenx_files_with_clashing_barcodes(tmp_path, few):
    for prefix in "GSM1_a_", "GSM2_b_":
        write_tenx(tmp_path, few, prefix)
    assert_reads_as(tmp_path, pd.concat([few.to_df().T.add_prefix(name) for name in ("GSM1_a_", "GSM2_b_")], axis=1))


def test_loom(tmp_path, few):
    with h5py.File(path := tmp_path / "cells.loom", "w") as file:
        file["matrix"], file["row_attrs/Gene"] = few.X.T.toarray(), few.var_names.to_numpy("S20")
        file["col_attrs/CellID"] = few.obs_names.to_numpy("S9")
        file["col_attrs/stimulus"] = np.full(30, b"IFN&#947;")
    assert_reads_as(path, few.to_df().T)
    assert set(open_dataset(path).columns()["stimulus"]) == {"IFNγ"}


@pytest.mark.filterwarnings("ignore:.*Zarr")
def test_zarr_3_with_shards_and_nullable_strings(tmp_path, few):
    few.obs["note"] = pd.array([None, *"x" * 29], "string")
    newest = {"zarr_write_format": 3, "auto_shard_zarr_v3": True, "allow_write_nullable_strings": True}
    with anndata.settings.override(**{name: own for name, own in newest.items() if hasattr(anndata.settings, name)}):
        few.write_zarr(path := tmp_path / "cells.zarr")
    assert (path / "zarr.json").exists()
    assert_reads_as(path, few.to_df().T)
    assert open_dataset(path).columns()["note"].isna().tolist()[:2] == [True, False]


def test_attributes_stored_as_bytes(tmp_path, few):
    few.write_h5ad(path := tmp_path / "cells.h5ad")
    with h5py.File(path, "r+") as file:
        file["obs"].attrs.update({"_index": np.array([b"_index"]), "column-order": np.bytes_("donor")})
    assert open_dataset(path).columns()["donor"].to_dict() == few.obs["donor"].to_dict()


def test_starsolo_s_other_counts_of_the_same_cells_are_not_read(tmp_path, few):
    for folder in ("Gene/filtered", "Gene/raw", "GeneFull/filtered", "Velocyto/filtered"):
        write_tenx(tmp_path / folder, few if folder == "Gene/filtered" else few[:3])
    assert_reads_as(tmp_path, few.to_df().T)


def test_one_of_several_genomes_must_be_chosen(tmp_path, few):
    write_tenx(tmp_path, few, old=True)
    listed = pd.read_csv(tmp_path / "genes.tsv", sep="\t", header=None)
    human = listed[0].notna() & (listed.index >= 100)
    listed = "GRCh38_" + listed
    listed[~human] = ["mm10___ENSMUSG00000024401", "mm10___Tnf"]
    listed.to_csv(tmp_path / "genes.tsv", sep="\t", header=False, index=False)
    with pytest.raises(InputError, match=r"both human and mouse.*--species"):
        read(tmp_path)
    assert_reads_as(tmp_path, few.to_df().T[human.to_numpy()], species="human")


@pytest.mark.parametrize(("human", "mouse"), [("GRCh38_", "mm10___"), ("hg19-", "mm10-"), ("", "")])
def test_two_genomes_in_any_format(few, human, mouse):
    expected = few.to_df().T
    both = anndata.concat([few, few], axis=1, index_unique="-")
    both.var_names = [*(human + few.var_names), *(mouse + few.var_names.str.capitalize())]
    with pytest.raises(InputError, match="both human and mouse"):
        read(both)
    capitals = expected.index.str.isupper() | bool(human)
    assert_reads_as(both, expected[capitals], species="human")


@pytest.mark.parametrize(
    "names",
    [
        ("GSM1_matrix_a.mtx.gz", "GSM1_features_a.tsv.gz", "GSM1_barcodes_a.tsv"),
        ("GSE1_mac_raw_counts.mtx.gz", "GSE1_gene_names.txt.gz", "GSE1_mac_cell_ids.txt"),
    ],
)
def test_matrix_market_s_lists_by_other_names(tmp_path, few, names):
    write_tenx(tmp_path, few)
    for usual, name in zip(("matrix.mtx.gz", "features.tsv.gz", "barcodes.tsv"), names, strict=True):
        (tmp_path / usual).rename(tmp_path / name)
    (tmp_path / "GSM2_barcodes_b.tsv").write_text("other\n" * 30)
    few.obs_names.to_frame().reset_index(drop=True).add_prefix("cell").to_csv(tmp_path / names[2])
    assert_reads_as(tmp_path, few.to_df().T)


@pytest.mark.filterwarnings("ignore:.*zarr")
def test_packed_stores(tmp_path, few):
    few.write_zarr(store := tmp_path / "cells.zarr")
    few.write_h5ad(tmp_path / "cells.h5ad")
    (tmp_path / "cells.h5ad.gz").write_bytes(gzip.compress((tmp_path / "cells.h5ad").read_bytes(), 1))
    shutil.make_archive(tmp_path / "inside", "zip", store)
    shutil.make_archive(tmp_path / "whole", "zip", tmp_path, store.name)
    for name in "cells.h5ad.gz", "inside.zip", "whole.zip":
        assert_reads_as(tmp_path / name, few.to_df().T)


@pytest.mark.parametrize("scale", [1, 0.37, 70_000])
def test_entries_in_any_order_are_regrouped_by_sample(few, scale):
    values = (scale * few.X.T).tocsr()
    values.indices, values.data = values.indices[::-1].copy(), values.data[::-1].copy()
    values = sparse.csr_array((values.data, values.indices, values.nnz - values.indptr[::-1]), values.shape)
    rows = spool.SpooledRows([(values[:1000], 0), (values[1000:], 1000)], few.n_obs, 2000)
    assert len(rows.spans) > 2
    assert (sparse.vstack(list(map(rows.read, rows.spans))) != values.T).nnz == 0


def test_imputed_cells_are_no_replicates(counts):
    smooth = counts.iloc[::20, np.arange(200) % 8] + 0.5
    assert open_dataset(smooth.set_axis([f"AACCGGTTAACCGGTT-{at}" for at in range(200)], axis=1)).unit == "cell"


def test_later_changes_to_an_object_do_not_reach_its_columns(few):
    dataset, donors = open_dataset(few), few.obs["donor"].tolist()
    few.obs["donor"] = "other"
    assert dataset.columns()["donor"].tolist() == donors


def test_half_of_a_symmetric_matrix_is_not_taken_for_the_whole(tmp_path):
    (tmp_path / "matrix.mtx").write_text("%%MatrixMarket matrix coordinate real symmetric\n2 2 1\n2 1 5\n")
    with pytest.raises(InputError, match="'symmetric'"):
        read(tmp_path)


def test_damaged_files_are_named(tmp_path, few):
    few.write_h5ad(path := tmp_path / "cells.h5ad")
    with h5py.File(path, "r+") as file:
        file["X/indices"][-1] = 10**6
    with pytest.raises(InputError, match=r"cells\.h5ad.*damaged"):
        read(path)
    path.write_bytes(path.read_bytes()[:50_000])
    with pytest.raises(InputError, match="truncated"):
        read(path)
    write_tenx(tmp_path / "tenx", few)
    matrix = tmp_path / "tenx/matrix.mtx.gz"
    matrix.write_bytes(gzip.compress(b"".join(gzip.decompress(matrix.read_bytes()).splitlines(True)[:-9])))
    with pytest.raises(InputError, match="truncated"):
        read(tmp_path / "tenx")


def test_cell_ranger_h5_and_loom_as_published(data):
    for file in (data / "expression/format_cellranger_h5").iterdir():
        with h5py.File(file) as stored:
            group = next(iter(stored.values()))
            assert open_dataset(file).parts[0].rows.data[:].sum() == group["data"][:].sum()
            assert read(file).shape[1] == len(group["barcodes"])
    with h5py.File(file := data / "expression/format_loom/L1_DRG_20_example.loom") as stored:
        assert (read(file).to_numpy() == stored["matrix"][:]).all()


def test_seurat_4_seurat_5_and_sce_agree(data):
    folder = data / "expression/format_r_objects"
    expected = read(folder / "pbmc_small.rds")
    for name in "pbmc_small.rds", "pbmc_small_v5.rds", "pbmc_small_sce.rds":
        assert_reads_as(folder / name, expected)
        dataset = open_dataset(folder / name)
        assert dataset.columns()["nCount_RNA"].tolist() == expected.sum().tolist()
        assert {name.lower(): get().shape for name, get in dataset.parts[0].source.embeddings.items()}["tsne"] == (
            80,
            2,
        )


def test_an_r_file_too_large_for_memory_is_refused_with_the_way_out(data, monkeypatch):
    monkeypatch.setattr(robjects.psutil, "virtual_memory", lambda: SimpleNamespace(available=100_000))
    with pytest.raises(InputError, match="write10xCounts"):
        read(data / "expression/format_r_objects/pbmc_small.rds")


FIXTURES = Path(__file__).parents[2] / "fixtures"
R_FILES = sorted(set(FIXTURES.glob("*.rd?")) - {FIXTURES / "unfinished.rds"})


def test_a_delayed_matrix_s_seed_is_not_taken_for_its_values():
    with pytest.raises(InputError, match="CsparseMatrix"):
        read(FIXTURES / "unfinished.rds")


@pytest.mark.parametrize("path", R_FILES, ids=lambda path: path.name)
def test_objects_written_by_r(path):
    values = np.r_[0, 2:37].reshape(6, 6).T
    expected = pd.DataFrame(values, ["TNF", "IL6", "CD14", "MRC1", "CXCL9", "TGM2"], [f"s{at}" for at in range(1, 7)])
    assert_reads_as(path, expected)
    if path.stem not in ("sparse", "tximport"):
        assert open_dataset(path).columns()["group"].tolist() == list("ababab")
    if path.stem == "typed_columns":
        first = open_dataset(path).columns()[:3]
        assert (first["day"].iloc[0], first["ok"].tolist()) == ("2026-03-01", [True, None, False])
    if path.stem == "seurat5_split":
        assert_reads_as(path, 2 * expected, assay="SCT")
