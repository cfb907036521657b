"""Reading HDF5 arrays fast: h5py inflates under one global lock, so we inflate its chunks ourselves."""

from typing import Any

import h5py
import numpy as np
from isal import isal_zlib


class _Inflated:
    """Slices of a one-dimensional gzipped dataset, with or without the shuffle filter."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self.dataset, self.shape, self.dtype = dataset, dataset.shape, dataset.dtype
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
    if isinstance(array, h5py.Dataset) and array.compression == "gzip":
        filters = array.id.get_create_plist().get_nfilters()
        if filters == 1 + array.shuffle:
            return _Inflated(array)
    return array


def texts(array: Any) -> np.ndarray:
    """An HDF5, Zarr or NumPy array of bytes, text or numbers, as Python strings."""
    if isinstance(array, h5py.Dataset) and h5py.check_string_dtype(array.dtype):
        return array.astype("T")[:].astype(object)
    values = array[:].tolist()
    if values and isinstance(values[0], bytes):
        return np.array([value.decode(errors="replace") for value in values], object)
    return np.array(list(map(str, values)), object)
