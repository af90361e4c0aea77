"""Compiled RBF evaluation from dot products: float32 for the solver, and float64 for verifying its solution.

The products of instance `ids[k]` are `products[slots[k]]`, and `norms` contains the squared norms of all instances.
`lower` is the lower triangle of all products.
"""

import numpy as np
from numba import njit

from mil.solvers.kernel.simd import use_widest_vectors
from mil.solvers.kernel.smo import REPRODUCIBLE_FLAGS

LOG_2 = 0.6931471805599453
INVERSE_LOG_2 = 1.4426950408889634
MAX_EXPONENT = 60.0  # 2^-60 is negligible, and clipping avoids slow denormals
TILE_SIZE = 16  # columns mirrored together: one cache line
FUSED_FLAGS = REPRODUCIBLE_FLAGS | {"contract"}  # float64 scores do not affect solver steps, so their last bit may vary


@njit(cache=True, fastmath=REPRODUCIBLE_FLAGS)
def add_single_rows(
    products: np.ndarray,
    slots: np.ndarray,
    ids: np.ndarray,
    norms: np.ndarray,
    gamma: np.float32,
    values: np.ndarray,
    targets: np.ndarray,
    is_first: np.ndarray,
) -> None:
    """Add each instance's row of k - 1 to its target row of `values`, which is zeroed first if `is_first`."""
    distances = np.empty(len(norms), np.float32)
    for k in range(len(slots)):
        _fill_distances(distances, products[slots[k]], norms, ids[k])
        if is_first[k]:
            values[targets[k]] = 0
        _add_expm1(values[targets[k]], distances, gamma)


@njit(cache=True, fastmath=REPRODUCIBLE_FLAGS)
def fill_single_matrix(lower: np.ndarray, norms: np.ndarray, gamma: np.float32, values: np.ndarray) -> None:
    """Write k - 1 for every pair."""
    n = len(norms)
    distances = np.empty(n, np.float32)
    for i in range(n):
        _fill_distances(distances[: i + 1], lower[i], norms, i)
        values[i, : i + 1] = 0
        _add_expm1(values[i], distances[: i + 1], gamma)
    for top in range(0, n, TILE_SIZE):
        for j in range(top + 1, n):
            for i in range(top, min(top + TILE_SIZE, j)):
                values[np.uint64(i), np.uint64(j)] = values[np.uint64(j), np.uint64(i)]


@njit(cache=True, fastmath=FUSED_FLAGS)
def add_double_scores(
    products: np.ndarray,
    slots: np.ndarray,
    ids: np.ndarray,
    norms: np.ndarray,
    gamma: float,
    coef: np.ndarray,
    total: np.ndarray,
) -> None:
    """Compute total += coef @ K[ids] in place."""
    use_widest_vectors()
    row = np.empty(len(norms))
    for k in range(len(slots)):
        _fill_distances(row, products[slots[k]], norms, ids[k])
        _exponentiate(row, gamma)
        weight = coef[k]
        for j in range(len(row)):
            total[j] += weight * row[j]


@njit(cache=True, fastmath=FUSED_FLAGS | {"reassoc"})
def compute_double_scores(lower: np.ndarray, norms: np.ndarray, gamma: float, coef: np.ndarray) -> np.ndarray:
    """Compute K coef, evaluating each pair once."""
    use_widest_vectors()
    total = np.zeros(len(norms))
    row = np.empty(len(norms))
    for i in range(len(norms)):
        _fill_distances(row[: i + 1], lower[i], norms, i)
        _exponentiate(row[:i], gamma)
        weight = coef[i]
        row_sum = weight
        for j in range(i):
            total[j] += weight * row[j]
            row_sum += coef[j] * row[j]
        total[i] = row_sum
    return total


@njit(cache=True)
def compute_distance_rows(products: np.ndarray, slots: np.ndarray, ids: np.ndarray, norms: np.ndarray) -> np.ndarray:
    distances = np.empty((len(ids), len(norms)))
    for k in range(len(ids)):
        _fill_distances(distances[k], products[slots[k]], norms, ids[k])
    return distances


@njit(cache=True, fastmath=REPRODUCIBLE_FLAGS)
def _fill_distances(out: np.ndarray, products: np.ndarray, norms: np.ndarray, i: int) -> None:
    use_widest_vectors()
    norm = norms[i]
    for j in range(len(out)):
        distance = norm + norms[j] - products[j] - products[j]
        out[j] = distance if distance > 0 else 0.0
    out[i] = 0


@njit(cache=True, fastmath=REPRODUCIBLE_FLAGS)
def _add_expm1(out: np.ndarray, distances: np.ndarray, gamma: np.float32) -> None:
    """Add exp(-gamma d) - 1, computed as a power of 2 times a polynomial, since libm's exp does not vectorise."""
    use_widest_vectors()
    f = np.float32
    rate = f(gamma * INVERSE_LOG_2)
    for j in range(len(distances)):
        x = rate * distances[j]
        x = x if x < f(MAX_EXPONENT) else f(MAX_EXPONENT)
        exponent = np.int32(x + f(0.5))
        r = (f(exponent) - x) * f(LOG_2)
        p = f(1 / 24) + r * (f(1 / 120) + r * (f(1 / 720) + r * f(1 / 5040)))
        p = r * (f(1) + r * (f(1 / 2) + r * (f(1 / 6) + r * p)))
        power = np.int32(np.int32(np.int32(127) - exponent) << np.int32(23)).view(np.float32)
        out[j] += power * p + (power - f(1))


@njit(cache=True, fastmath=FUSED_FLAGS)
def _exponentiate(distances: np.ndarray, gamma: float) -> None:
    """Replace d by exp(-gamma d), to within 1e-14, using the same method."""
    use_widest_vectors()
    rate = gamma * INVERSE_LOG_2
    for j in range(len(distances)):
        x = rate * distances[j]
        x = x if x < MAX_EXPONENT else MAX_EXPONENT
        exponent = np.int32(x + 0.5)
        r = (exponent - x) * LOG_2
        p = 1 / 40320 + r * (1 / 362880 + r * (1 / 3628800 + r * (1 / 39916800)))
        p = 1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040 + r * p)))
        p = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * p)))
        distances[j] = np.int64((1023 - exponent) << 52).view(np.float64) * p
