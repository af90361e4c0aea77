"""Named arrays, in memory or on disk: what the readers of npy, npz, HDF5, Zarr and PyTorch files return."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mil.data.source import Source
from mil.data.tables.limits import check_size, check_value_count
from mil.data.tables.names import normalize_name
from mil.exceptions import DataError, InputError

Arrays = dict[str, Any]
"""An ndarray or a `StoredArray` by name. Nested names are joined by slashes, and an unnamed array is `features`."""

FEATURE_KEYS = ("x", "features", "instances", "data", "bags", "feats", "feature", "embeddings", "embedding", "feat")


@dataclass(frozen=True)
class StoredArray:
    """An array of which only the header has been read.

    `opener(path, name)` is a picklable context manager that yields the array, lazily where the format allows it.
    """

    path: Path
    format: str
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    opener: Callable[[Path, str], AbstractContextManager[Any]]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


@dataclass
class ReadBudget:
    """Running totals of what is loaded from one file. An array of more than `max_loaded_size` values stays on disk."""

    source: Source
    max_loaded_size: float = math.inf
    value_count: int = 0
    byte_count: int = 0

    def add(self, value_count: int, byte_count: int) -> None:
        """Count an array that is about to be loaded, and raise if the totals exceed a limit."""
        self.value_count += max(value_count, 1)
        self.byte_count += byte_count
        check_size(self.source, self.value_count, self.byte_count)

    def load_if_small(self, array: StoredArray, read: Callable[..., np.ndarray], *args: Any) -> Any:
        """Return `read(*args)`, or `array` itself if it is to stay on disk."""
        check_value_count(self.source.name, array.size)
        if array.size > self.max_loaded_size:
            return array
        self.add(array.size, array.nbytes)
        return read(*args)


def load_array(array: Any, source: Source) -> np.ndarray:
    """Return an entry of `Arrays` as an ndarray."""
    if not isinstance(array, StoredArray):
        return array
    source.check_memory(array.nbytes)
    with array.opener(array.path, array.name) as values:
        return np.require(values[()], requirements=["O", "E"])


def find_key(names: Iterable[str], aliases: Iterable[Any]) -> str | None:
    """Return the name that matches the earliest alias, ignoring case and punctuation."""
    by_normalized_name = {normalize_name(name): name for name in reversed(list(names))}
    matches = filter(by_normalized_name.__contains__, map(normalize_name, aliases))
    return next(map(by_normalized_name.get, matches), None)


@contextmanager
def translate_errors(path: Path, format_name: str) -> Iterator[None]:
    """Convert the exception that a library raises on a malformed file, whatever its type, to a DataError."""
    try:
        yield
    except InputError, PermissionError, MemoryError, Warning, KeyboardInterrupt, SystemExit, GeneratorExit:
        raise
    except BaseException as error:  # A Rust panic is not an Exception.
        cause = str(error).partition("\n")[0][:160]
        message = f"is not a readable {format_name} file; it may be truncated, corrupt or encrypted ({cause})."
        raise DataError(f"{path}: {message}") from error
