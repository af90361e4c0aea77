"""The kernel matrix of a pool of bags, computed row by row and shared by all fits on that pool.

The matrix has one column per distinct instance. Row i is the kernel row of instance i, and row `n + b` is the sum of
the rows of bag b. Dot products are cached separately, so another gamma costs only the exponentials.

In float32 the rows store k - 1, and `Gram.offset` is 1. This does not affect the solver, whose coefficients sum to 0,
and it preserves the significant digits of kernel values close to 1.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from numba import njit
from scipy import sparse

from mil.bags import Bags
from mil.kernels import Kernel, check_kernel_overflow
from mil.solvers.kernel import rbf
from mil.solvers.kernel.distinct import DistinctInstances
from mil.solvers.kernel.dual import DualSolution
from mil.solvers.kernel.precision import select_storage_dtype
from mil.solvers.kernel.products import BATCH_SIZE, compute_lower_products, create_product_rows
from mil.solvers.kernel.rows import RowCache
from mil.utils.cache import CacheSlot

MEGABYTE = 2**20
MAX_EAGER_SIZE = 2048  # with more instances, a fit may need far fewer than half of the rows

LOWER_PRODUCTS: CacheSlot[np.ndarray] = CacheSlot("lower triangle of the dot products")
PRODUCTS: CacheSlot[RowCache] = CacheSlot("dot products", latest_only=True)
GRAM: CacheSlot[Gram] = CacheSlot("kernel rows", latest_only=True)


class Gram:
    """Kernel rows for one pool and one kernel, created by `Gram.from_bags`. `rows` stores k - `offset`."""

    def __init__(
        self, distinct: DistinctInstances, kernel: Kernel, products: RowCache, dtype: type, megabytes: float
    ) -> None:
        self.distinct = distinct
        self.kernel = kernel
        self.products = products
        self.n = distinct.n
        self.offset = float(dtype is np.float32)
        capacity = (megabytes * MEGABYTE - products.values.nbytes) / (self.n * np.dtype(dtype).itemsize)
        fill = partial(_fill_kernel_rows, distinct, kernel, self.offset, products)
        self.rows = RowCache((distinct.n_rows, self.n), max(int(capacity), 16), dtype, fill, first_costly_row=self.n)

    @classmethod
    def from_bags(cls, bags: Bags, kernel: Kernel, cache_size: float, precise: bool = False) -> Gram:
        """Return the pool's matrix for `kernel`, limited to `cache_size` MB. Only the latest matrix is cached.

        RBF values are float32, unless `precise` is set or gamma or the norms are outside its range.
        """
        distinct = DistinctInstances.from_pool(bags.pool)
        shared = bags.pool.shared
        is_rbf = kernel.name == "rbf"
        dtype = select_storage_dtype(distinct.largest_norm, kernel.gamma, precise or not is_rbf)
        key = (is_rbf, dtype, cache_size)
        if dtype is np.float32 and EagerGram.is_applicable(distinct, cache_size):
            lower = shared.fetch(LOWER_PRODUCTS, lambda: compute_lower_products(distinct.centred))
            return shared.fetch(GRAM, lambda: EagerGram(distinct, kernel, lower), (kernel, key))
        products = shared.fetch(PRODUCTS, lambda: _create_product_cache(distinct, is_rbf, dtype, cache_size), key)
        return shared.fetch(GRAM, lambda: cls(distinct, kernel, products, dtype, cache_size), (kernel, key))

    def get_columns(self, bags: Bags) -> np.ndarray:
        """Return each instance's column index, which is also its row index."""
        return self.distinct.column[bags.rows]

    def get_bag_rows(self, bags: Bags) -> np.ndarray:
        """Return the index of each bag's summed row."""
        return self.n + bags.members

    def recompute_scores(self, solution: DualSolution) -> DualSolution:
        """Return `solution` with Ka recomputed from its coefficients in float64."""
        support = np.flatnonzero(solution.coef)
        coef = solution.coef[support]
        if self.kernel.name != "rbf":
            return replace(solution, Ka=self.kernel.dot(self.distinct.X, self.distinct.X[support], coef))
        Ka = np.zeros(self.n)
        for batch, product_slots in self.products.fetch_batches(support, BATCH_SIZE):
            args = self.products.values, product_slots, support[batch], self.distinct.norms
            rbf.add_double_scores(*args, float(self.kernel.gamma), coef[batch], Ka)
        return replace(solution, Ka=Ka)


class EagerGram(Gram):
    """The float32 RBF matrix of a small pool, computed eagerly.

    A fit needs most rows, and by symmetry the full matrix costs as much as half of them. Bag rows are summed on demand.
    """

    def __init__(self, distinct: DistinctInstances, kernel: Kernel, lower: np.ndarray) -> None:
        self.distinct = distinct
        self.kernel = kernel
        self.lower = lower
        self.n = distinct.n
        self.offset = 1.0
        fill = partial(_fill_eager_rows, distinct, kernel, lower)
        self.rows = RowCache((distinct.n_rows, self.n), distinct.n_rows, np.float32, fill)
        self.rows.fetch(np.arange(self.n))

    @staticmethod
    def is_applicable(distinct: DistinctInstances, megabytes: float) -> bool:
        """Return whether the instances are dense and few, and all products and rows fit in the cache."""
        if sparse.issparse(distinct.X) or not distinct.centred.size:
            return False
        n_bytes = (8 * distinct.n + 4 * distinct.n_rows) * distinct.n
        return distinct.n <= MAX_EAGER_SIZE and n_bytes <= megabytes * MEGABYTE

    def recompute_scores(self, solution: DualSolution) -> DualSolution:
        Ka = rbf.compute_double_scores(self.lower, self.distinct.norms, float(self.kernel.gamma), solution.coef)
        return replace(solution, Ka=Ka)


def _fill_eager_rows(
    distinct: DistinctInstances,
    kernel: Kernel,
    lower: np.ndarray,
    ids: np.ndarray,
    values: np.ndarray,
    slots: np.ndarray,
) -> None:
    """The first call requests all instance rows in order. Later calls request bag rows."""
    if ids[0] < distinct.n:
        rbf.fill_single_matrix(lower, distinct.norms, np.float32(kernel.gamma), values)
    else:
        _sum_rows(values, *_expand_bag_rows(ids, slots, distinct.n, distinct.offsets, distinct.column))


@njit(cache=True)
def _sum_rows(values: np.ndarray, sources: np.ndarray, targets: np.ndarray, is_first: np.ndarray) -> None:
    for k in range(len(sources)):
        row = values[sources[k]]
        out = values[targets[k]]
        if is_first[k]:
            out[:] = 0
        for j in range(len(out)):
            out[j] += row[j]


def _create_product_cache(distinct: DistinctInstances, is_rbf: bool, dtype: type, megabytes: float) -> RowCache:
    """Allocate the memory that the kernel rows do not need, but at least a batch of up to 1/8 of the cache."""
    row_bytes = 8 * distinct.n
    cache_bytes = megabytes * MEGABYTE
    kernel_bytes = distinct.n_rows * distinct.n * np.dtype(dtype).itemsize
    min_capacity = np.clip(cache_bytes / 8 / row_bytes, 8, BATCH_SIZE)
    capacity = int(max((cache_bytes - kernel_bytes) / row_bytes, min_capacity))
    return create_product_rows(distinct.centred if is_rbf else distinct.X, capacity)


def _fill_kernel_rows(
    distinct: DistinctInstances,
    kernel: Kernel,
    offset: float,
    products: RowCache,
    ids: np.ndarray,
    values: np.ndarray,
    slots: np.ndarray,
) -> None:
    sources, targets, is_first = _expand_bag_rows(ids, slots, distinct.n, distinct.offsets, distinct.column)
    for batch, product_slots in products.fetch_batches(sources, BATCH_SIZE):
        args = products.values, product_slots, sources[batch], distinct.norms
        if offset:
            rbf.add_single_rows(*args, np.float32(kernel.gamma), values, targets[batch], is_first[batch])
            continue
        with np.errstate(over="ignore"):
            base = rbf.compute_distance_rows(*args) if kernel.name == "rbf" else products.values[product_slots]
            rows = check_kernel_overflow(kernel.apply(base))
        for row, target, overwrite in zip(rows, targets[batch], is_first[batch], strict=True):
            values[target] = row if overwrite else values[target] + row


@njit(cache=True)
def _expand_bag_rows(
    ids: np.ndarray, slots: np.ndarray, n: int, offsets: np.ndarray, column: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Expand `ids` into instance rows. Return their indices, their target slots, and which is first in its slot."""
    count = 0
    for i in ids:
        count += 1 if i < n else offsets[i - n + 1] - offsets[i - n]
    sources, targets, is_first = np.empty(count, np.int64), np.empty(count, np.int64), np.zeros(count, np.bool_)
    position = 0
    for k, i in enumerate(ids):
        is_first[position] = True
        for j in range(1 if i < n else offsets[i - n + 1] - offsets[i - n]):
            sources[position] = i if i < n else column[offsets[i - n] + j]
            targets[position] = slots[k]
            position += 1
    return sources, targets, is_first
