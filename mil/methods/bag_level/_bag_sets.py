"""Bags as masses on distinct vectors, and the base SVM of the methods that compare whole bags."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from mil.bags import Bags, Matrix, Pool, to_dense
from mil.kernels import BLOCK_SIZE, iter_distance_blocks
from mil.methods.base import BagClassifier, Training
from mil.methods.base.threshold import compute_margin_shift
from mil.solvers.kernel.distinct import DistinctInstances
from mil.solvers.kernel.dual import DualSolution
from mil.solvers.kernel.rows import RowCache
from mil.solvers.kernel.svm import solve_svm
from mil.utils.cache import CacheSlot
from mil.utils.parameters import COUNT, POSITIVE, Rule

_BAG_SET: CacheSlot[BagSet] = CacheSlot("the pool as a bag set")
_WITHIN: CacheSlot[IntraBagDistances] = CacheSlot("distances within bags", latest_only=True)
_SOLUTION: CacheSlot[DualSolution] = CacheSlot("warm start of the bag SVM")


@dataclass
class BagSet:
    """`masses[i, b]` is the mass of `vectors[i]` in bag b."""

    vectors: Matrix
    masses: Matrix

    @classmethod
    def from_pool(cls, pool: Pool) -> BagSet:
        """Return all bags of `pool`, with each instance's multiplicity as its mass."""

        def create() -> BagSet:
            distinct, owner = DistinctInstances.from_pool(pool), Bags(pool).owner
            return cls(distinct.X, sparse.csr_array((np.ones(len(owner)), (distinct.column, owner))))

        return pool.shared.fetch(_BAG_SET, create)

    @classmethod
    def from_bags(cls, bags: Bags) -> BagSet:
        return cls.from_pool(bags.pool).take(bags.members)

    def take(self, members: np.ndarray) -> BagSet:
        """Copy the bags `members`, with only the vectors that occur in them."""
        masses = self.masses[:, members]
        used = np.flatnonzero(np.diff(masses.indptr))
        return BagSet(self.vectors[used], masses[used])

    def normalise_masses(self) -> Matrix:
        """Return the masses, normalised to sum to 1 in each bag."""
        shares = self.masses.copy()
        shares.data /= self.masses.sum(axis=0)[shares.indices]
        return shares

    def iter_bags(self) -> Iterator[tuple[Matrix, np.ndarray]]:
        """Yield each bag's vectors and their masses, in the order of `masses.tocsc()`."""
        vectors, by_bag = self.vectors, self.masses.tocsc()
        if vectors.shape[0] * vectors.shape[1] <= BLOCK_SIZE:
            vectors = to_dense(vectors)  # for small bags, sparse slicing costs more than the arithmetic
        for start, stop in zip(by_bag.indptr[:-1], by_bag.indptr[1:], strict=True):
            yield vectors[by_bag.indices[start:stop]], by_bag.data[start:stop]

    def align_vectors(self, other: BagSet) -> tuple[Matrix, Matrix]:
        """Return the vectors of both sets, both sparse or both centred, as `iter_distance_strips` requires."""
        if sparse.issparse(self.vectors):
            return self.vectors, sparse.csr_array(other.vectors)
        centre = self.vectors.mean(axis=0)
        return self.vectors - centre, to_dense(other.vectors) - centre


class IntraBagDistances:
    """The squared distances within each bag. If they are few, they are cached for other widths and thresholds."""

    def __init__(self, bags: BagSet) -> None:
        self.bags = bags
        is_small = np.square(np.bincount(bags.masses.indices)).sum() <= 2 * BLOCK_SIZE
        self._cached = [(count, _DistanceBlocks(X)) for X, count in bags.iter_bags()] if is_small else None

    @classmethod
    def from_bags(cls, bags: Bags) -> IntraBagDistances:
        """Return the distances of `bags`, cached in their pool."""
        return bags.pool.shared.fetch(_WITHIN, lambda: cls(BagSet.from_bags(bags)), bags.members.tobytes())

    def __iter__(self) -> Iterator[tuple[np.ndarray, Iterable[tuple[slice, np.ndarray]]]]:
        """Yield each bag's instance multiplicities, and a reusable iterable of row blocks of its distances."""
        return iter(self._cached or ((count, _DistanceBlocks(X)) for X, count in self.bags.iter_bags()))


class _DistanceBlocks:
    """The squared distances of one bag in row blocks. For a very large bag, each iteration recomputes them."""

    def __init__(self, X: Matrix) -> None:
        self._X = X
        self._cached = list(self._iter_blocks()) if X.shape[0] ** 2 <= 2 * BLOCK_SIZE else None

    def __iter__(self) -> Iterator[tuple[slice, np.ndarray]]:
        return iter(self._cached or self._iter_blocks())

    def _iter_blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        for rows, block in iter_distance_blocks(self._X, self._X):
            np.fill_diagonal(block[:, rows], 0)
            yield rows, block


class BagSVM(BagClassifier):
    """An SVM on a kernel between bags."""

    C: float
    tol: float
    max_iter: int
    class_weight: Any

    _rules: ClassVar[dict[str, Rule]] = {"C": POSITIVE, "tol": POSITIVE, "max_iter": COUNT}

    def memory_needed(self, bags: Bags) -> float:
        distances = min(4.0 * bags.n_instances**2, getattr(self, "cache_size", 0) * 2**20)
        return super().memory_needed(bags) + distances + 5 * 8.0 * len(bags) ** 2  # five bag-by-bag matrices

    def _solve_svm(self, data: Training, rows: RowCache, columns: np.ndarray) -> DualSolution:
        """Fit the SVM on the training bags, which have the kernel columns `columns`."""
        cost, start = self.C * data.weights, data.carry.get(_SOLUTION)
        costs = cost * data.positive, cost * ~data.positive
        solution = solve_svm(rows, columns, *costs, tol=self.tol, max_iter=self.max_iter, start=start)
        data.carry.put(_SOLUTION, solution)
        if not solution.converged:
            self._warn_unconverged("increase max_iter or tol, or decrease C.")
        if self.class_weight == "balanced":
            # Class weights affect only bounded support vectors. The shift accounts for the free ones.
            alpha = np.abs(solution.coef[columns])
            free = np.count_nonzero((alpha > 0) & (alpha < cost)) / max(int(np.count_nonzero(alpha)), 1)
            solution = replace(solution, intercept=solution.intercept + free * compute_margin_shift(data.positive))
        self._warn_if_constant(solution.scores[columns])
        self.intercept_, self.n_iter_ = solution.intercept, solution.n_iter
        return solution
