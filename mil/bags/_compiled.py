"""Compiled single-pass statistics and row hashes for large data sets."""

import numpy as np
from numba import njit

from mil.utils.numba_cache import ensure_cache_for

ensure_cache_for(lambda: None)


@njit(cache=True)
def compute_statistics(block: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return each column's count, mean, sum of squared deviations, minimum and maximum, ignoring NaN."""
    n_rows, width = block.shape
    count = np.zeros(width)
    total = np.zeros(width)
    low = np.full(width, np.nan, block.dtype)
    high = np.full(width, np.nan, block.dtype)
    for i in range(n_rows):
        row = block[i]
        for j in range(width):
            value = np.float64(row[j])
            is_present = value == value
            count[j] += 1.0 if is_present else 0.0
            total[j] += value if is_present else 0.0
        for j in range(width):
            low[j] = np.fmin(low[j], row[j])
            high[j] = np.fmax(high[j], row[j])
    mean = total / np.maximum(count, 1.0)
    squares = np.zeros(width)
    for i in range(n_rows):
        row = block[i]
        for j in range(width):
            distance = row[j] - mean[j]
            squares[j] += distance * distance if distance == distance else 0.0
    return count, mean, squares, low.astype(np.float64), high.astype(np.float64)


@njit(cache=True)
def _fold_bits(value: float) -> np.uint64:
    """Return a value's 64 bits, canonicalized to all 0 for 0 and -0, and all 1 for NaN.

    The high half is XORed into the low half, whose zeros in round numbers would otherwise survive multiplication.
    """
    bits = np.float64(value + 0.0).view(np.uint64) if value == value else ~np.uint64(0)
    return bits ^ (bits >> np.uint64(32))


@njit(cache=True)
def hash_dense_rows(block: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return the multilinear hash of each row: the sum of value bits times column keys, modulo 2^64."""
    hashes = np.empty(len(block), np.uint64)
    for i in range(len(block)):
        row = block[i]
        total = np.uint64(0)
        for j in range(len(row)):
            total += _fold_bits(row[j]) * keys[j]
        hashes[i] = total
    return hashes


@njit(cache=True)
def hash_sparse_rows(values: np.ndarray, columns: np.ndarray, starts: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return the hashes of `hash_dense_rows` for a CSR matrix."""
    hashes = np.zeros(len(starts) - 1, np.uint64)
    for i in range(len(hashes)):
        for k in range(starts[i], starts[i + 1]):
            hashes[i] += _fold_bits(values[k]) * keys[columns[k]]
    return hashes
