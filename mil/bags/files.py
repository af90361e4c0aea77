"""Sources of streamed bags: the caller's arrays, or files."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mil.bags.hashing import Digest
from mil.bags.matrices import compute_offsets, find_non_finite, iterate_slices
from mil.bags.statistics import Summary
from mil.exceptions import DataError, InputError

type Opener = Callable[[Path], AbstractContextManager[Any]]

READ_VALUES = 2**21  # 8 MB of float32, which amortizes the overhead of a read
ROW_COST = 16  # random access to one HDF5 row costs about as much as reading this many consecutive rows


class BagSource(ABC):
    """A dense bag that is read in chunks. `allow_nan` accepts NaN as a missing value.

    Chunks are float32 or wider, and read-only. `summary` and `digest` are cached here, so that all pools that contain
    the bag share them.
    """

    shape: tuple[int, int]
    dtype: np.dtype
    summary: Summary | None = None
    digest: Digest | None = None

    @abstractmethod
    def iterate_chunks(self, allow_nan: bool) -> Iterator[np.ndarray]:
        """Yield all instances in consecutive chunks."""

    @abstractmethod
    def read_rows(self, indices: np.ndarray, allow_nan: bool) -> np.ndarray:
        """Return the instances at `indices`, which are sorted and distinct."""

    @abstractmethod
    def check_unchanged(self) -> None:
        """Raise DataError if the underlying data has changed since it was opened."""


class ArrayBag(BagSource):
    """A bag backed by the caller's array, without a copy. `bag_index` identifies it in errors."""

    def __init__(self, array: np.ndarray, bag_index: int) -> None:
        self.array = array
        self.bag_index = bag_index
        self.shape = array.shape
        self.dtype = array.dtype
        self._is_finite = False

    def iterate_chunks(self, allow_nan: bool) -> Iterator[np.ndarray]:
        self.check_finite(allow_nan)
        for rows in _make_row_slices(self.shape):
            yield _as_float(self.array[rows])

    def read_rows(self, indices: np.ndarray, allow_nan: bool) -> np.ndarray:
        self.check_finite(allow_nan)
        return _as_float(self.array[indices])

    def check_unchanged(self) -> None:
        """The caller is responsible for not modifying the array."""

    def check_finite(self, allow_nan: bool) -> None:
        if self._is_finite:
            return
        for rows in _make_row_slices(self.shape):
            invalid = find_non_finite(_as_float(self.array[rows]), allow_nan)
            if invalid:
                kind, row, column = invalid
                raise InputError(format_non_finite(f"Bag {self.bag_index}", kind, rows.start + row, column))
        self._is_finite = not allow_nan


class BagFile:
    """A reference to a file of instances. It holds no data or handle, so it pickles to a few hundred bytes.

    `opener(path)` is a context manager that yields a 2-D array, or any object with a `shape` that accepts a slice or an
    increasing array of rows, such as an HDF5 data set. It must be picklable: a module-level function, or a
    `functools.partial` of one.
    """

    def __init__(self, path: str | Path, shape: Sequence[int], dtype: Any, opener: Opener) -> None:
        self.path = Path(path).absolute()  # a worker may run in another directory
        self.shape = (int(shape[0]), int(shape[1]))
        self.dtype = np.dtype(dtype)
        self.opener = opener
        self._signature = self._read_signature()
        self._is_finite = False

    def iterate_chunks(self, allow_nan: bool) -> Iterator[np.ndarray]:
        with self._open() as instances:
            for rows in _make_row_slices(self.shape):
                yield self._read(instances, rows, allow_nan)
        self._is_finite = self._is_finite or not allow_nan

    def read_rows(self, indices: np.ndarray, allow_nan: bool) -> np.ndarray:
        if ROW_COST * len(indices) < self.shape[0]:
            with self._open() as instances:
                return self._read(instances, indices, allow_nan)
        chunks = []
        start = 0
        for chunk in self.iterate_chunks(allow_nan):
            chunks.append(chunk[_select_range(indices, start, start + len(chunk))])
            start += len(chunk)
        return np.concatenate(chunks)

    def check_unchanged(self) -> None:
        if self._read_signature() != self._signature:
            raise DataError(f"{self.path} has changed since the data were opened. Run again when it is complete.")

    def _read_signature(self) -> tuple[int, int]:
        try:
            status = self.path.stat()
        except OSError as error:
            raise DataError(
                f"{self.path} is no longer there ({error.strerror}). The files of a large study are read as they are "
                "needed, so they must stay in place, where every worker can reach them."
            ) from error
        return status.st_size, status.st_mtime_ns

    @contextmanager
    def _open(self) -> Iterator[Any]:
        self.check_unchanged()
        try:
            with self.opener(self.path) as instances:
                if tuple(instances.shape) != self.shape:
                    raise DataError(f"{self.path} holds an array of shape {instances.shape}, not {self.shape}.")
                yield instances
        except MemoryError:
            raise
        except Exception as error:  # exception types differ between format libraries
            self.check_unchanged()
            if isinstance(error, InputError):
                raise
            raise DataError(f"{self.path} cannot be read: {error}") from error

    def _read(self, instances: Any, rows: slice | np.ndarray, allow_nan: bool) -> np.ndarray:
        self.check_unchanged()  # accessing a truncated memory-mapped file would crash the process
        chunk = _as_float(instances[rows])
        chunk = np.require(chunk, requirements="O")  # a view could outlive the open file
        self.check_unchanged()
        invalid = None if self._is_finite else find_non_finite(chunk, allow_nan)
        if invalid:
            kind, row, column = invalid
            instance = np.arange(self.shape[0])[rows][row]
            raise DataError(format_non_finite(str(self.path), kind, instance, column))
        return chunk


class FileBag(BagSource):
    """A bag that concatenates one or more files, such as a patient's slides."""

    def __init__(self, files: Sequence[BagFile]) -> None:
        self.files = tuple(files)
        first = self.files[0]
        for file in self.files:
            if file.shape[1] != first.shape[1]:
                raise DataError(f"{file.path} has {file.shape[1]} features, and {first.path} has {first.shape[1]}.")
        self.shape = (sum(file.shape[0] for file in self.files), first.shape[1])
        self.dtype = np.result_type(*(file.dtype for file in self.files))

    def iterate_chunks(self, allow_nan: bool) -> Iterator[np.ndarray]:
        for file in self.files:
            yield from file.iterate_chunks(allow_nan)

    def read_rows(self, indices: np.ndarray, allow_nan: bool) -> np.ndarray:
        offsets = compute_offsets([file.shape[0] for file in self.files])
        chunks = []
        for k, file in enumerate(self.files):
            file_indices = _select_range(indices, offsets[k], offsets[k + 1])
            if len(file_indices):
                chunks.append(file.read_rows(file_indices, allow_nan))
        return np.concatenate(chunks)

    def check_unchanged(self) -> None:
        for file in self.files:
            file.check_unchanged()

    def load(self, allow_nan: bool = False) -> np.ndarray:
        """Return the whole bag, in float32 or wider."""
        return np.concatenate(list(self.iterate_chunks(allow_nan)))


def format_non_finite(location: str, kind: str, instance: int, feature: int) -> str:
    return f"{location} holds {kind} (instance {instance}, feature {feature}; counted from 0)."


def _make_row_slices(shape: tuple[int, int]) -> Iterator[slice]:
    return iterate_slices(shape[0], max(READ_VALUES // shape[1], 1))


def _select_range(indices: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Return the sorted `indices` in [start, stop), relative to `start`."""
    first, last = np.searchsorted(indices, [start, stop])
    return indices[first:last] - start


def _as_float(chunk: Any) -> np.ndarray:
    """Convert to float32 if that is lossless, and otherwise to float64."""
    fits_float32 = np.can_cast(chunk.dtype, np.float32)
    return np.ascontiguousarray(chunk, np.float32 if fits_float32 else np.float64)
