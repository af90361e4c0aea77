"""The distinct instances of a pool, stored in the format with the fastest and most accurate dot products."""

from functools import cached_property, lru_cache

import numpy as np
from numba import njit
from scipy import sparse

from mil.bags import Matrix, Pool, is_cheap_as_dense
from mil.kernels import check_norm_overflow, compute_squared_norms
from mil.solvers.kernel.precision import select_distance_dtype
from mil.utils.cache import CacheSlot

MAX_SPARSE_DENSITY = 0.03  # below this density sparse products are faster, even for dense input

DISTINCT: CacheSlot[DistinctInstances] = CacheSlot("distinct instances")


class DistinctInstances:
    """The distinct instances of a pool. `column` maps each row of the pool to its distinct instance."""

    def __init__(self, pool: Pool) -> None:
        first, self.column = _find_duplicates(pool.X)
        self.X = _convert_storage(pool.X, first)
        self.n = len(first)
        self.offsets = pool.offsets
        self.n_rows = self.n + len(pool.offsets) - 1  # kernel rows: one per instance, then one per bag
        self.centred = self.X if sparse.issparse(self.X) else _centre_columns(self.X, self.X.mean(axis=0))
        self.norms = compute_squared_norms(self.centred)
        self.largest_norm = float(self.norms.max())
        check_norm_overflow(self.largest_norm)

    @classmethod
    def from_pool(cls, pool: Pool) -> DistinctInstances:
        return pool.shared.fetch(DISTINCT, lambda: cls(pool))

    @cached_property
    def median_norm(self) -> float:
        return float(np.median(self.norms))

    def select_dtype(self, gamma: float | None, precise: bool) -> type:
        """Return float32 or float64 for the distances between these instances."""
        return select_distance_dtype(self.largest_norm, self.median_norm, sparse.issparse(self.X), gamma, precise)


def _find_duplicates(X: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """Return the first row of each distinct instance, and the inverse index. Hash matches are verified."""
    direction = _get_hash_direction(X.shape[1])
    key = X @ direction if sparse.issparse(X) else np.einsum("ij,j->i", X, direction)
    _, first, inverse = np.unique(key, return_index=True, return_inverse=True)
    representative = first[inverse]
    indices = np.arange(len(representative))
    duplicates = np.flatnonzero(representative != indices)
    compare_rows = _compare_sparse_rows if sparse.issparse(X) else _compare_dense_rows
    collisions = duplicates[compare_rows(X, duplicates, representative[duplicates])]
    representative[collisions] = collisions
    is_first = representative == indices
    return np.flatnonzero(is_first), np.cumsum(is_first)[representative] - 1


@lru_cache(maxsize=1)
def _get_hash_direction(n_features: int) -> np.ndarray:
    return np.random.default_rng(0).uniform(1, 2, n_features)


def _compare_sparse_rows(X: Matrix, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.diff((X[rows] != X[others]).indptr) > 0


@njit(cache=True)
def _compare_dense_rows(X: np.ndarray, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    differ = np.zeros(len(rows), np.bool_)
    for k in range(len(rows)):
        row = X[rows[k]]
        other = X[others[k]]
        has_difference = False
        for j in range(len(row)):
            has_difference |= row[j] != other[j]
        differ[k] = has_difference
    return differ


def _convert_storage(X: Matrix, rows: np.ndarray) -> Matrix:
    """Choose sparse or dense storage by density alone, so that both input formats give the same model."""
    shape = (len(rows), X.shape[1])
    max_nnz = MAX_SPARSE_DENSITY * shape[0] * shape[1]
    if not sparse.issparse(X):
        values, indices, starts = _compress_rows(X, rows, max_nnz)
        if len(values) < max_nnz:
            return sparse.csr_array((values, indices, starts), shape=shape)
    if len(rows) < X.shape[0]:
        X = X[rows]
    return X.toarray() if sparse.issparse(X) and X.nnz >= max_nnz and is_cheap_as_dense(X) else X


@njit(cache=True)
def _compress_rows(X: np.ndarray, rows: np.ndarray, max_nnz: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Convert `X[rows]` to CSR arrays, several times faster than SciPy. Stop early at `max_nnz` values."""
    values = np.empty(int(max_nnz) + X.shape[1] + 1, X.dtype)
    indices = np.empty(len(values), np.int64)
    starts = np.zeros(len(rows) + 1, np.int64)
    count = 0
    for k in range(len(rows)):
        row = X[rows[k]]
        for j in range(len(row)):
            if row[j] != 0:
                values[count] = row[j]
                indices[count] = j
                count += 1
        starts[k + 1] = count
        if count >= max_nnz:
            break
    return values[:count], indices[:count], starts


@njit(cache=True)
def _centre_columns(X: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Return X - mean, without the constant columns."""
    varies = np.zeros(X.shape[1], np.bool_)
    first = X[0]
    for row in X:
        for j in range(len(row)):
            varies[j] |= row[j] != first[j]
    columns = np.flatnonzero(varies).astype(np.uint64)  # unsigned: no negative-index check
    centred = np.empty((len(X), len(columns)), X.dtype)
    for i in range(len(X)):
        for k, column in enumerate(columns):
            centred[i, k] = X[i, column] - mean[column]
    return centred
