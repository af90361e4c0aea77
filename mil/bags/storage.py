"""Storage of a pool's instances: one matrix, or bags that are read and transformed in blocks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from mil.bags.files import ArrayBag, BagSource, FileBag
from mil.bags.hashing import Digest, hash_rows
from mil.bags.matrices import Matrix, compute_offsets, iterate_slices, to_dense
from mil.bags.statistics import Summary
from mil.utils.memory import check_available_memory

# A transform maps each instance independently, preserves the dtype, does not modify its input, and is picklable.
# An optional method `summary` derives the output statistics from the input statistics, which saves a pass.
type Transform = Callable[[Matrix], Matrix]

LARGE_VALUES = 2**24  # 128 MB in float64, of which a fold holds several copies
BLOCK_VALUES = 2**17  # a block and its float64 copy stay in the processor's cache
BLOCK_ROWS = 64  # minimum block size, which amortizes per-block, per-feature overhead
SUMMARY_VALUES = 2**22  # statistics are always cached up to this many bags times features (160 MB)


def is_large(n_instances: int, n_features: int) -> bool:
    """Return whether dense bags are streamed. Only size decides, so files and arrays give the same results."""
    return n_instances * n_features > LARGE_VALUES


class Store(ABC):
    """Provides read-only access to the instances of bags by bag index.

    `dtype` is the computation dtype. The `dtype` argument of a method is applied before any transform.
    """

    offsets: np.ndarray
    n_features: int
    dtype: np.dtype
    on_disk = False

    @abstractmethod
    def blocks(self, members: np.ndarray, n_rows: int, dtype: Any) -> Iterator[Matrix]:
        """Yield the instances of `members` in blocks of `n_rows`. Only the last block may be shorter."""

    @abstractmethod
    def read_rows(self, bag: int, indices: np.ndarray, dtype: Any) -> Matrix:
        """Return the instances of `bag` at `indices`, in that order."""

    @abstractmethod
    def take(self, members: np.ndarray) -> Store:
        """Return a store that contains only `members`."""

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """The size of the in-memory instances, which are copied to each worker."""

    @property
    def block_rows(self) -> int:
        return max(BLOCK_VALUES // self.n_features, BLOCK_ROWS)

    def bag(self, bag: int) -> Matrix:
        return self.matrix(np.array([bag]), self.dtype)

    def matrix(self, members: np.ndarray, dtype: Any) -> Matrix:
        """Return the instances of `members` as one matrix."""
        n_instances = int(self.sizes(members).sum())
        check_available_memory(
            n_instances * self.n_features * np.dtype(dtype).itemsize,
            f"One matrix of {n_instances:,} instances",
            "use a method that streams its bags, or fewer instances",
        )
        X = np.empty((n_instances, self.n_features), dtype)
        blocks = self.blocks(members, self.block_rows, dtype)
        for rows, block in zip(iterate_slices(n_instances, self.block_rows), blocks, strict=True):
            X[rows] = block
        return X

    def summary(self, bag: int) -> Summary:
        return Summary.merged(Summary.of(to_dense(block)) for block in self._iterate_bag_blocks(bag))

    def digest(self, bag: int) -> Digest:
        return Digest.of(map(hash_rows, self._iterate_bag_blocks(bag)))

    def transformed(self, transform: Transform) -> Store:
        return TransformedStore(self, transform)

    def sizes(self, members: np.ndarray) -> np.ndarray:
        return self.offsets[members + 1] - self.offsets[members]

    def rows(self, members: np.ndarray) -> np.ndarray:
        """Return the row in this store of each instance of `members`."""
        sizes = self.sizes(members)
        starts = compute_offsets(sizes)
        return np.arange(starts[-1]) + np.repeat(self.offsets[members] - starts[:-1], sizes)

    def _iterate_bag_blocks(self, bag: int) -> Iterator[Matrix]:
        return self.blocks(np.array([bag]), self.block_rows, self.dtype)


class MatrixStore(Store):
    """Small or sparse bags, stacked in one matrix. Subsets and transforms are copies."""

    def __init__(self, X: Matrix, offsets: np.ndarray) -> None:
        self.X = X
        self.offsets = offsets
        self.n_features = int(X.shape[1])
        self.dtype = X.dtype

    def blocks(self, members: np.ndarray, n_rows: int, dtype: Any) -> Iterator[Matrix]:
        rows = self.rows(members)
        for part in iterate_slices(len(rows), n_rows):
            yield self.X[rows[part]].astype(dtype, copy=False)

    def read_rows(self, bag: int, indices: np.ndarray, dtype: Any) -> Matrix:
        return self.X[self.offsets[bag] + indices].astype(dtype, copy=False)

    def take(self, members: np.ndarray) -> Store:
        return MatrixStore(self.X[self.rows(members)], compute_offsets(self.sizes(members)))

    def bag(self, bag: int) -> Matrix:
        return self.X[self.offsets[bag] : self.offsets[bag + 1]]

    def digest(self, bag: int) -> Digest:
        return Digest.of([hash_rows(self.bag(bag))])

    def transformed(self, transform: Transform) -> Store:
        return MatrixStore(transform(self.X), self.offsets)

    @property
    def nbytes(self) -> int:
        return int(12 * self.X.nnz if sparse.issparse(self.X) else self.X.nbytes)


class SourceStore(Store):
    """Large dense bags that stay in their files or arrays. `allow_nan` accepts NaN as a missing value."""

    def __init__(self, sources: Sequence[BagSource], allow_nan: bool, n_features: int, dtype: Any) -> None:
        self.sources = sources
        self.allow_nan = allow_nan
        self.offsets = compute_offsets([source.shape[0] for source in sources])
        self.n_features = n_features
        self.dtype = np.dtype(dtype)
        self.on_disk = any(isinstance(source, FileBag) for source in sources)

    @classmethod
    def of(cls, sources: Sequence[BagSource], allow_nan: bool) -> SourceStore:
        fits_float32 = all(np.can_cast(source.dtype, np.float32) for source in sources)
        return cls(sources, allow_nan, sources[0].shape[1], np.float32 if fits_float32 else np.float64)

    def blocks(self, members: np.ndarray, n_rows: int, dtype: Any) -> Iterator[Matrix]:
        chunks = (chunk for bag in members for chunk in self.sources[bag].iterate_chunks(self.allow_nan))
        for block in _rechunk(chunks, n_rows):
            yield block.astype(dtype, copy=False)

    def read_rows(self, bag: int, indices: np.ndarray, dtype: Any) -> Matrix:
        if not len(indices):
            return np.empty((0, self.n_features), dtype)
        distinct, order = np.unique(indices, return_inverse=True)
        return self.sources[bag].read_rows(distinct, self.allow_nan)[order].astype(dtype, copy=False)

    def take(self, members: np.ndarray) -> Store:
        return SourceStore([self.sources[bag] for bag in members], self.allow_nan, self.n_features, self.dtype)

    @property
    def nbytes(self) -> int:
        return sum(source.array.nbytes for source in self.sources if isinstance(source, ArrayBag))

    def with_nan_policy(self, allow_nan: bool) -> Store:
        return SourceStore(self.sources, allow_nan, self.n_features, self.dtype)

    def summary(self, bag: int) -> Summary:
        source = self.sources[bag]
        cached = source.summary
        if cached is None or (cached.count.min() < cached.size and not self.allow_nan):  # scanning locates the NaN
            return self._scan(bag)[0]
        source.check_unchanged()
        return cached

    def digest(self, bag: int) -> Digest:
        source = self.sources[bag]
        source.check_unchanged()
        return source.digest or self._scan(bag)[1]

    def _scan(self, bag: int) -> tuple[Summary, Digest]:
        """Compute and cache the statistics and the checksums of `bag` in one pass."""
        summaries: list[Summary] = []
        hashes = []
        for block in self._iterate_bag_blocks(bag):
            summaries.append(Summary.of(block))
            hashes.append(hash_rows(block))
        source = self.sources[bag]
        summary = Summary.merged(summaries)
        source.digest = Digest.of(hashes)
        # With very many short bags, cached statistics would exceed a few numbers per instance.
        if len(self.sources) * self.n_features <= max(self.offsets[-1], SUMMARY_VALUES):
            source.summary = summary
        return summary, source.digest


class TransformedStore(Store):
    """A view of another store that applies a transform on reading."""

    def __init__(self, base: Store, transform: Transform) -> None:
        self.base = base
        self.transform = transform
        self.offsets = base.offsets
        self.n_features = transform(np.zeros((1, base.n_features), base.dtype)).shape[1]
        self.dtype = base.dtype
        self.on_disk = base.on_disk

    def blocks(self, members: np.ndarray, n_rows: int, dtype: Any) -> Iterator[Matrix]:
        return map(self.transform, self.base.blocks(members, n_rows, dtype))

    def read_rows(self, bag: int, indices: np.ndarray, dtype: Any) -> Matrix:
        return self.transform(self.base.read_rows(bag, indices, dtype))

    def take(self, members: np.ndarray) -> Store:
        return TransformedStore(self.base.take(members), self.transform)

    @property
    def nbytes(self) -> int:
        return self.base.nbytes

    def summary(self, bag: int) -> Summary:
        if hasattr(self.transform, "summary"):
            return self.transform.summary(self.base.summary(bag))
        return super().summary(bag)


def _rechunk(chunks: Iterable[np.ndarray], n_rows: int) -> Iterator[np.ndarray]:
    """Yield the rows of `chunks` in blocks of `n_rows`. Only a block that spans chunks is copied."""
    parts = []
    remaining = n_rows
    for chunk in chunks:
        while len(chunk):
            parts.append(chunk[:remaining])
            chunk = chunk[remaining:]
            remaining -= len(parts[-1])
            if not remaining:
                yield parts[0] if len(parts) == 1 else np.concatenate(parts)
                parts = []
                remaining = n_rows
    if parts:
        yield np.concatenate(parts)
