"""Sums and minima over the instance pairs of every pair of bags, computed from strips of the distance matrix.

A strip is a tuple (first row, first column, block). Bag membership is a CSR array of shape (n_vectors, n_bags) with the
masses as entries, so a vector that occurs in several bags is processed once.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from numba import njit
from scipy import sparse

from mil.bags import Matrix, to_dense
from mil.kernels import compute_squared_norms

Strip = tuple[int, int, np.ndarray]
STRIP_WIDTH = 128  # columns per strip: large enough for BLAS, small enough for the CPU cache
REDUCTIONS = ("mean", "min", "max")


def iter_distance_strips(A: Matrix, B: Matrix, dtype: type = np.float64, triangular: bool = False) -> Iterator[Strip]:
    """Yield squared distances between rows. `A` and `B` must both be sparse, or both dense and centred.

    With `triangular`, `A` must be `B`, and strips start at the diagonal.
    """
    is_symmetric, is_sparse = A is B, sparse.issparse(A)
    row_norms, column_norms = compute_squared_norms(A), compute_squared_norms(B)
    if not is_sparse:
        A = A.astype(dtype, copy=False)
        B = A if is_symmetric else B.astype(dtype, copy=False)
    elif B.shape[1] <= min(A.shape[0], 4 * STRIP_WIDTH):
        B = B.toarray()  # densifying a sparse-sparse product is slower
    for left in range(0, B.shape[0], STRIP_WIDTH):
        top, columns = left if triangular else 0, slice(left, left + STRIP_WIDTH)
        products = np.ascontiguousarray(to_dense((A[top:] if top else A) @ B[columns].T))
        block = products if products.dtype == dtype else np.empty(products.shape, dtype)
        _convert_to_distances(products, row_norms[top:], column_norms[columns], block)
        if is_symmetric:
            np.fill_diagonal(block[left - top :], 0)
        yield top, left, block


def sum_pairs(strips: Iterable[Strip], rows: Matrix, columns: Matrix, triangular: bool = False) -> np.ndarray:
    """Compute `rows.T @ M @ columns` from the strips of M. With `triangular`, they are half of a symmetric M."""
    out = np.zeros((columns.shape[1], rows.shape[1]))
    for top, left, block in strips:
        sums = _sum_rows(block, rows.indptr[top:], rows.indices, rows.data, rows.shape[1], triangular)
        _reduce_columns(sums, columns.indptr[left:], columns.indices, columns.data, 0, out)
    return out + out.T if triangular else out.T


def reduce_pair_minima(strips: Iterable[Strip], rows: Matrix, columns: Matrix, reduction: str) -> np.ndarray:
    """Reduce, as entry (c, r), the distances from the vectors of column bag c to their nearest in row bag r.

    For `reduction="mean"`, the masses of each column bag must sum to 1.
    """
    reduction_index = REDUCTIONS.index(reduction)
    out = np.full((columns.shape[1], rows.shape[1]), np.inf if reduction == "min" else 0.0)
    for _, left, block in strips:
        nearest = _reduce_row_minima(block, rows.indptr, rows.indices, rows.shape[1])
        _reduce_columns(nearest, columns.indptr[left:], columns.indices, columns.data, reduction_index, out)
    return out


@njit(cache=True, fastmath={"nnan", "nsz"})
def _convert_to_distances(products: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    buffer = np.empty(len(columns))  # `out` may alias `products`, which prevents vectorising a direct loop
    for i in range(products.shape[0]):
        for j in range(len(buffer)):
            buffer[j] = max(rows[i] + columns[j] - 2.0 * products[i, j], 0.0)
        for j in range(len(buffer)):
            out[i, j] = buffer[j]


@njit(cache=True, fastmath={"contract"})
def _sum_rows(
    block: np.ndarray, starts: np.ndarray, bag: np.ndarray, mass: np.ndarray, n_bags: int, triangular: bool
) -> np.ndarray:
    width = block.shape[1]
    sums = np.zeros((n_bags, width))
    for i in range(block.shape[0]):
        scale = 0.5 if triangular and i < width else 1.0  # the diagonal block belongs to both triangles
        for k in range(starts[i], starts[i + 1]):
            target, source, factor = sums[bag[k]], block[i], scale * mass[k]
            for j in range(width):
                target[j] += factor * source[j]
    return sums


@njit(cache=True, fastmath={"nnan", "nsz"})
def _reduce_row_minima(block: np.ndarray, starts: np.ndarray, bag: np.ndarray, n_bags: int) -> np.ndarray:
    nearest = np.full((n_bags, block.shape[1]), np.inf, block.dtype)
    for i in range(block.shape[0]):
        for k in range(starts[i], starts[i + 1]):
            target, source = nearest[bag[k]], block[i]
            for j in range(len(target)):
                target[j] = min(target[j], source[j])
    return nearest


@njit(cache=True)
def _reduce_columns(
    values: np.ndarray, starts: np.ndarray, bag: np.ndarray, mass: np.ndarray, reduction_index: int, out: np.ndarray
) -> None:
    for j in range(values.shape[1]):
        for k in range(starts[j], starts[j + 1]):
            target = out[bag[k]]
            for b in range(len(target)):
                if reduction_index == 0:
                    target[b] += mass[k] * values[b, j]
                elif reduction_index == 1:
                    target[b] = min(target[b], values[b, j])
                else:
                    target[b] = max(target[b], values[b, j])
