"""Fast repeated reads of rows of an uncompressed HDF5 matrix.

CLAM and derived pipelines write one chunk per instance. HDF5 looks up every chunk on every read, which takes ten times
as long as copying it. The file offsets are therefore indexed once, and the bytes are then read directly. This also
saves a third of the time on contiguous data, because h5py zero-fills its output array.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from io import BufferedReader, FileIO
from pathlib import Path
from typing import Any

import numpy as np

from mil.data.readers.arrays import StoredArray

type _RowIndex = tuple[np.ndarray, np.ndarray]
"""The first row and the file offset of each run of rows that is contiguous in the file."""


@dataclass
class Hdf5MatrixOpener:
    """The opener of a `BagFile` for a 2-D dataset. `BagFile` checks that the file, and so the index, is unchanged."""

    array: StoredArray

    @cached_property
    def _row_index(self) -> _RowIndex | None:
        with self.array.opener(self.array.path, self.array.name) as dataset:
            return _build_row_index(dataset)

    @contextmanager
    def __call__(self, path: Path) -> Iterator[Any]:
        self.array = replace(self.array, path=path)  # absolute, for workers in another working directory
        if self._row_index is None:
            with self.array.opener(path, self.array.name) as dataset:
                yield dataset
        else:
            # Unlike FileIO, BufferedReader completes reads of over 2 GB. The minimal buffer avoids read-ahead.
            with BufferedReader(FileIO(path), buffer_size=1) as stream:
                yield _RowReader(stream, self.array.shape, self.array.dtype, *self._row_index)


@dataclass
class _RowReader:
    stream: BufferedReader[FileIO]
    shape: tuple[int, ...]
    dtype: np.dtype
    first_rows: np.ndarray
    offsets: np.ndarray

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        row_indices = np.arange(*rows.indices(self.shape[0])) if isinstance(rows, slice) else rows
        row_bytes = self.shape[1] * self.dtype.itemsize
        runs = np.searchsorted(self.first_rows, row_indices, side="right") - 1
        offsets = self.offsets[runs] + (row_indices - self.first_rows[runs]) * row_bytes
        starts = _find_run_starts(offsets, row_bytes)
        values = np.empty((len(row_indices), self.shape[1]), self.dtype)
        for offset, block in zip(offsets[starts].tolist(), np.split(values, starts[1:]), strict=False):
            self.stream.seek(offset)
            if self.stream.readinto(block.view(np.uint8).data) < block.nbytes:
                raise OSError("the file is truncated")
        return values


def _build_row_index(dataset: Any) -> _RowIndex | None:
    """Return None unless every row is allocated, unsplit, unfiltered and in NumPy's binary representation."""
    from h5py import h5t

    row_count, width = dataset.shape
    is_raw = (
        dataset.id.get_create_plist().get_nfilters() == 0
        and dataset.id.get_type() == h5t.py_create(dataset.dtype)
        and dataset.file.userblock_size == 0  # HDF5 versions differ in whether offsets include the user block
    )
    if not is_raw:
        return None
    if dataset.chunks is None:
        offset = dataset.id.get_offset()
        return None if offset is None else (np.array([0]), np.array([offset]))
    # If the second axis can grow, HDF5 can index chunks in column order and report transposed chunk coordinates.
    if not dataset.chunks[1] == dataset.maxshape[1] == width:
        return None
    chunks: list[Any] = []
    dataset.id.chunk_iter(chunks.append)
    chunks.sort(key=lambda chunk: chunk.chunk_offset)
    first_rows = np.arange(0, row_count, dataset.chunks[0])
    chunk_bytes = dataset.chunks[0] * width * dataset.dtype.itemsize
    expected = [((row, 0), chunk_bytes) for row in first_rows.tolist()]
    if [(chunk.chunk_offset, chunk.size) for chunk in chunks] != expected:
        return None
    offsets = np.array([chunk.byte_offset for chunk in chunks])
    starts = _find_run_starts(offsets, chunk_bytes)
    return first_rows[starts], offsets[starts]


def _find_run_starts(offsets: np.ndarray, item_bytes: int) -> np.ndarray:
    """Return the indices of the items that do not start where the previous item ends."""
    return np.flatnonzero(np.diff(offsets, prepend=-1 - item_bytes) != item_bytes)
