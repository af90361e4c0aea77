"""The feature matrix of a bag, in memory or on disk as a `FileBag`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from mil.bags import BagFile, FileBag
from mil.data.readers.arrays import StoredArray
from mil.data.readers.hdf5_rows import Hdf5MatrixOpener
from mil.data.source import Source

type Opener = Callable[[Path], AbstractContextManager[Any]]


def get_bag_shape(shape: tuple[int, ...], transposed: bool) -> tuple[int, ...]:
    """Return the shape of an array as a bag. A vector is one instance, and a batch axis of length 1 is dropped."""
    if len(shape) == 1:
        return 1, shape[0]
    if len(shape) == 3 and 1 in shape[:2]:
        shape = (shape[0] * shape[1], shape[2])
    return shape[::-1] if transposed else shape


def convert_to_bag(array: Any, transposed: bool, source: Source) -> Any:
    """Return an entry of `Arrays` as a matrix or a `FileBag`. float32 is not widened."""
    if not isinstance(array, StoredArray):
        return np.ascontiguousarray(_reshape_to_bag(array, transposed), np.result_type(array.dtype, np.float32))
    needs_reshape = transposed or array.ndim != 2
    if array.format == "npz" or (needs_reshape and array.format in ("hdf5", "zarr")):
        source.check_memory(array.nbytes)  # every read loads the whole array
    opener: Opener = partial(_open_bag, array, transposed)
    if array.format == "hdf5" and not needs_reshape:
        opener = Hdf5MatrixOpener(array)
    return FileBag([BagFile(array.path, get_bag_shape(array.shape, transposed), array.dtype, opener)])


def select_columns(bag: Any, columns: np.ndarray) -> Any:
    if not isinstance(bag, FileBag):
        return bag[:, columns] if sparse.issparse(bag) else np.ascontiguousarray(bag[:, columns])
    files = []
    for file in bag.files:
        opener = partial(_open_columns, file.opener, columns)
        files.append(BagFile(file.path, (file.shape[0], len(columns)), file.dtype, opener))
    return FileBag(files)


def concatenate_bags(bags: Sequence[Any]) -> Any:
    if all(isinstance(bag, FileBag) for bag in bags):
        return FileBag([file for bag in bags for file in bag.files])
    matrices = [bag.load(allow_nan=True) if isinstance(bag, FileBag) else bag for bag in bags]
    return sparse.vstack(matrices, format="csr") if any(map(sparse.issparse, matrices)) else np.concatenate(matrices)


def _reshape_to_bag(array: Any, transposed: bool) -> Any:
    if len(array.shape) == 2 and not transposed:
        return array
    matrix = np.asarray(array).reshape(get_bag_shape(array.shape, False))
    return matrix.T if transposed and len(array.shape) > 1 else matrix


@contextmanager
def _open_bag(array: StoredArray, transposed: bool, path: Path) -> Iterator[Any]:
    with array.opener(path, array.name) as values:
        yield _reshape_to_bag(values, transposed)


class _ColumnView:
    def __init__(self, matrix: Any, columns: np.ndarray) -> None:
        self.matrix = matrix
        self.columns = columns
        self.shape = (matrix.shape[0], len(columns))

    def __getitem__(self, rows: Any) -> np.ndarray:
        return self.matrix[rows][:, self.columns]


@contextmanager
def _open_columns(opener: Opener, columns: np.ndarray, path: Path) -> Iterator[Any]:
    with opener(path) as matrix:
        yield _ColumnView(matrix, columns)
