"""Reading HDF5 arrays fast: h5py inflates under one global lock, so we inflate its chunks ourselves."""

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
        self._place = str(Path(dataset.file.filename).absolute()), dataset.name

    def __getitem__(self, entries: Any) -> np.ndarray:
        return self.dataset[entries]

    def __reduce__(self) -> Any:
        return _reopened, self._place


def _reopened(path: str, name: str) -> Any:
    with reading(f"{path}, on a worker"):
        return fast(h5py.File(path, "r")[name])


class _Inflated(_Stored):
    """Slices of a one-dimensional gzipped dataset, with or without the shuffle filter."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        super().__init__(dataset)
        self.step, self.shuffled = dataset.chunks[0], dataset.shuffle

    def __getitem__(self, entries: slice) -> np.ndarray:
        start, stop, _ = entries.indices(self.shape[0])
        offsets = range(start - start % self.step, stop, self.step)
        chunks = np.empty((len(offsets), self.step, self.dtype.itemsize), np.uint8)
        for chunk, offset in zip(chunks, offsets, strict=True):
            try:
                skipped_filters, packed = self.dataset.id.read_direct_chunk((offset,))
            except RuntimeError:  # HDF5 stores no chunk that was never written.
                skipped_filters = True
            if skipped_filters:
                return self.dataset[entries]
            raw = np.frombuffer(isal_zlib.decompress(packed, bufsize=chunk.nbytes), np.uint8)
            if self.shuffled:
                for byte, plane in enumerate(raw.reshape(self.dtype.itemsize, -1)):
                    chunk[:, byte] = plane
            else:
                chunk[:] = raw.reshape(chunk.shape)
        return chunks.ravel().view(self.dtype)[start - offsets.start : stop - offsets.start]


def fast(array: Any) -> Any:
    if not isinstance(array, h5py.Dataset):
        return array
    only_gzip = array.compression == "gzip" and array.id.get_create_plist().get_nfilters() == 1 + array.shuffle
    return _Inflated(array) if only_gzip and array.ndim == 1 else _Stored(array)


def texts(array: Any) -> np.ndarray:
    """An HDF5, Zarr or NumPy array of bytes, text or numbers, as Python strings."""
    if isinstance(array, h5py.Dataset) and h5py.check_string_dtype(array.dtype):
        return array.astype("T")[:].astype(object)
    values = array[:].tolist()
    if values and isinstance(values[0], bytes):
        return np.array([value.decode(errors="replace") for value in values], object)
    return np.array(list(map(str, values)), object)
