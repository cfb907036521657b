"""Reading stored arrays fast. h5py inflates under one global lock and Zarr copies each chunk, so we unpack them."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np
from isal import isal_zlib

from macstate.core.errors import reading

_SUFFIXES = (".h5ad", ".h5", ".loom", ".hdf5")


def opened(path: Path) -> h5py.File | None:
    """None if the file is of another kind. One that is named as HDF5 and is not must be damaged."""
    return h5py.File(path, "r") if path.suffix.lower() in _SUFFIXES or h5py.is_hdf5(path) else None


class _Stored:
    """A dataset that another process can open for itself."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self.dataset, self.shape, self.dtype = dataset, dataset.shape, dataset.dtype
        self.shuffled = dataset.shuffle
        self._place = str(Path(dataset.file.filename).absolute()), dataset.name

    def __getitem__(self, entries: Any) -> np.ndarray:
        return self.dataset[entries]

    def __reduce__(self) -> Any:
        return _reopened, self._place


def _reopened(path: str, name: str) -> Any:
    with reading(f"{path}, on a worker"):
        return fast(h5py.File(path, "r")[name])


class _Chunked:
    """Slices of a one-dimensional array, with each chunk unpacked straight into its place."""

    dataset: Any

    def __getitem__(self, entries: slice) -> np.ndarray:
        (start, stop, _), step = entries.indices(self.dataset.shape[0]), self.dataset.chunks[0]
        offsets = range(start - start % step, stop, step)
        chunks = np.empty((len(offsets), step), self.dataset.dtype)
        if not all(map(self._unpack, offsets, chunks)):
            return self.dataset[entries]
        return chunks.ravel()[start - offsets.start : stop - offsets.start]

    def _unpack(self, offset: int, into: np.ndarray) -> bool:
        """False for a chunk that was never written, or is stored in some other way."""
        raise NotImplementedError


class _Inflated(_Chunked, _Stored):
    """A gzipped HDF5 dataset, with or without the shuffle filter."""

    def _unpack(self, offset: int, into: np.ndarray) -> bool:
        try:
            skipped_filters, packed = self.dataset.id.read_direct_chunk((offset,))
        except RuntimeError:
            return False
        if not skipped_filters:
            raw = np.frombuffer(isal_zlib.decompress(packed, bufsize=into.nbytes), np.uint8)
            planes = raw.reshape(into.itemsize if self.shuffled else 1, -1)
            for byte, plane in enumerate(planes):
                into.view(np.uint8)[byte :: len(planes)] = plane
        return not skipped_filters


class _Blosc(_Chunked):
    """A Zarr 2 array in a folder, as anndata writes it."""

    def __init__(self, array: Any) -> None:
        self.dataset, self.shape, self.dtype = array, array.shape, array.dtype

    def _unpack(self, offset: int, into: np.ndarray) -> bool:
        path = self.dataset.store.root / self.dataset.path / str(offset // len(into))
        packed = path.read_bytes() if path.exists() else b""
        # Blosc trusts its header, which gives the unpacked size at byte 4 and the packed one at byte 12.
        if whole := [int.from_bytes(packed[at : at + 4], "little") for at in (4, 12)] == [into.nbytes, len(packed)]:
            self.dataset.metadata.compressor.decode(packed, out=into)
        return whole


def fast(array: Any) -> Any:
    if isinstance(array, h5py.Dataset):
        only_gzip = array.compression == "gzip" and array.id.get_create_plist().get_nfilters() == 1 + array.shuffle
        return _Inflated(array) if only_gzip and array.ndim == 1 else _Stored(array)
    compressor = getattr(getattr(array, "metadata", None), "compressor", None)
    is_blosc = getattr(compressor, "codec_id", "") == "blosc" and not array.metadata.filters
    return _Blosc(array) if is_blosc and array.ndim == 1 and hasattr(array.store, "root") else array


def texts(array: Any) -> np.ndarray:
    """An HDF5, Zarr or NumPy array of bytes, text or numbers, as Python strings."""
    if isinstance(array, h5py.Dataset) and h5py.check_string_dtype(array.dtype):
        return array.astype("T")[:].astype(object)
    values = array[:].tolist()
    if values and isinstance(values[0], bytes):
        return np.array([value.decode(errors="replace") for value in values], object)
    return np.array(list(map(str, values)), object)
