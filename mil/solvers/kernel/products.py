"""The dot products between the instances of a pool, from which all kernel rows are computed.

They are computed and stored in float64. Rounding a distance to float32 then hides the summation order of BLAS, so the
solver takes the same steps on every processor. A solution can also be verified without recomputing the products.
"""

from functools import partial

import numpy as np
from numba import njit
from scipy import sparse
from scipy.linalg.blas import dsyrk

from mil.bags import Matrix
from mil.solvers.kernel.rows import RowCache

BATCH_SIZE = 256  # rows per matrix product; large enough for full BLAS throughput

SparseArrays = tuple[np.ndarray, np.ndarray, np.ndarray]  # indptr, indices and data of a CSR or CSC matrix


def create_product_rows(X: Matrix, capacity: int) -> RowCache:
    """Return a cache of at most `capacity` rows of X X'."""
    n = X.shape[0]
    if sparse.issparse(X):
        fill = partial(_fill_sparse, _get_sparse_arrays(X), _get_sparse_arrays(X.tocsc()))
        return RowCache((n, n), capacity, np.float64, fill)
    return RowCache((n, n), capacity, np.float64, partial(_fill_dense, X))


def compute_lower_products(X: np.ndarray) -> np.ndarray:
    """Return the lower triangle of X X'. NumPy's X @ X.T spends more time mirroring it than computing it."""
    out = np.empty((len(X), len(X)), order="F")
    return dsyrk(1.0, X.T, trans=True, c=out, overwrite_c=True).T


def _get_sparse_arrays(X: Matrix) -> SparseArrays:
    """Unsigned indices remove the negative-index check."""
    return X.indptr.astype(np.uint64), X.indices.astype(np.uint64), X.data


def _fill_dense(X: np.ndarray, ids: np.ndarray, values: np.ndarray, slots: np.ndarray) -> None:
    if (np.diff(slots) == 1).all():
        np.matmul(X[ids], X.T, out=values[slots[0] : slots[-1] + 1])
    else:
        values[slots] = X[ids] @ X.T


@njit(cache=True)
def _fill_sparse(
    by_row: SparseArrays, by_column: SparseArrays, ids: np.ndarray, values: np.ndarray, slots: np.ndarray
) -> None:
    """Multiply X in CSR and CSC format. SciPy builds a sparse product first, which is several times slower."""
    row_starts, features, row_data = by_row
    column_starts, rows, column_data = by_column
    for k, i in enumerate(ids):
        out = values[slots[k]]
        out[:] = 0
        for entry in range(row_starts[i], row_starts[i + 1]):
            feature = np.int64(features[entry])
            for other in range(column_starts[feature], column_starts[feature + 1]):
                out[rows[other]] += row_data[entry] * column_data[other]
