"""The weighted set kernel of MI-Kernel and miGraph, computed once per pool and width."""

from collections.abc import Iterable, Iterator
from typing import ClassVar

import numpy as np

from mil.bags import Bags, Matrix, Pool
from mil.methods.bag_level._bag_sets import BagSet, BagSVM, IntraBagDistances
from mil.methods.base import PoolScorer, Training, resolve_gamma
from mil.methods.base.parameter_checks import GAMMA
from mil.solvers.bag_pairs import Strip, iter_distance_strips, sum_pairs
from mil.solvers.kernel.distinct import DistinctInstances
from mil.solvers.kernel.gram import MEGABYTE
from mil.solvers.kernel.precision import needs_double
from mil.solvers.kernel.rows import RowCache
from mil.utils.cache import CacheSlot
from mil.utils.parameters import POSITIVE, Rule, one_of

STRIPS: CacheSlot[list[Strip]] = CacheSlot("distance strips", latest_only=True)
_KERNEL: CacheSlot[tuple[BagSet, RowCache]] = CacheSlot("the kernel between bags", latest_only=True)
_TRAINING_BAGS: CacheSlot[BagSet] = CacheSlot("a copy of the training bags")
_TRAINING_VECTORS: CacheSlot[Matrix] = CacheSlot("a copy of the training instances")
# These two are cached on the bags to predict. Each references its key object, so the id cannot be reused.
_NEW_KERNEL: CacheSlot[tuple[BagSet, np.ndarray]] = CacheSlot("the kernel with a model's bags", latest_only=True)
_NEW_STRIPS: CacheSlot[tuple[Matrix, list[Strip]]] = CacheSlot("distances to a model's instances", latest_only=True)


class SetKernelSVM(BagSVM):
    """An SVM on the normalised S(A, B) = sum_ab W_a W_b exp(-gamma |a - b|^2). Subclasses may define W."""

    gamma: float | str
    normalisation: str
    cache_size: float

    _rules: ClassVar[dict[str, Rule]] = BagSVM._rules | {
        "normalisation": one_of("cosine", "mean"),
        "gamma": GAMMA,
        "cache_size": POSITIVE,
    }
    _shares: ClassVar[tuple[str, ...]] = ("gamma", "normalisation", "tol")

    def _resolve_widths(self, bags: Bags) -> None:
        self.gamma = resolve_gamma(self.gamma, bags)

    def _weight_bags(self, bags: Bags) -> BagSet:
        """Return the bags with each instance's total weight W as its mass."""
        return BagSet.from_bags(bags)

    def _fit(self, data: Training) -> PoolScorer:
        self.gamma_ = resolve_gamma(self.gamma, data.bags)
        pool, members = data.bags.pool, data.bags.members
        key = (type(self), self.gamma_, *(getattr(self, name) for name in self._shares if name != "gamma"))
        pool_bags, rows = pool.shared.fetch(_KERNEL, lambda: self._compute_pool_kernel(pool), key)
        solution = self._solve_svm(data, rows, members)
        if not data.searching:
            support = members[solution.coef[members] != 0]
            members = np.unique(support if len(support) else members)
            self.support_ = pool_bags.take(members)
        else:  # all values of C share one copy of the training bags
            members = np.unique(members)
            self.support_ = data.carry.fetch(_TRAINING_BAGS, lambda: _take_training_bags(pool_bags, members, pool))
        self.dual_coef_ = solution.coef[members]
        return lambda bags: solution.scores[bags.members]

    def _compute_pool_kernel(self, pool: Pool) -> tuple[BagSet, RowCache]:
        """Return the pool's bags with normalised weights, and their kernel matrix."""
        bags = self._weight_bags(Bags(pool))
        masses = bags.normalise_masses()
        matrix = sum_pairs(_apply_rbf(self._get_pool_distances(pool), self.gamma_), masses, masses, triangular=True)
        if self.normalisation == "cosine":
            norms = np.sqrt(matrix.diagonal())
            matrix /= np.outer(norms, norms)
            masses.data /= norms[masses.indices]
        return BagSet(bags.vectors, masses), RowCache.holding(matrix)

    def _get_pool_distances(self, pool: Pool) -> Iterable[Strip]:
        """Return one triangle of the distance matrix, cached for other widths if it fits in `cache_size`."""
        distinct = DistinctInstances.from_pool(pool)
        dtype = distinct.select_dtype(self.gamma_, needs_double(self.tol))
        strips = iter_distance_strips(distinct.centred, distinct.centred, dtype, triangular=True)
        if distinct.n**2 / 2 * np.dtype(dtype).itemsize > self.cache_size * MEGABYTE:
            return strips
        return pool.shared.fetch(STRIPS, lambda: list(strips), dtype)

    def _decision(self, bags: Bags) -> np.ndarray:
        matrix = bags.get_cached(_NEW_KERNEL, self.support_, lambda: self._compute_kernel(bags))
        return self.dual_coef_ @ matrix + self.intercept_

    def _compute_kernel(self, bags: Bags) -> np.ndarray:
        """Return the kernel between the support bags and `bags`."""
        new = self._weight_bags(bags)
        fractions = new.normalise_masses()
        matrix = sum_pairs(_apply_rbf(self._get_distances(new, bags), self.gamma_), self.support_.masses, fractions)
        if self.normalisation == "cosine":
            by_bag = fractions.tocsc()
            for b, (_, blocks) in enumerate(IntraBagDistances.from_bags(bags)):
                mass = by_bag.data[by_bag.indptr[b] : by_bag.indptr[b + 1]]
                matrix[:, b] /= np.sqrt(sum(mass[rows] @ np.exp(-self.gamma_ * block) @ mass for rows, block in blocks))
        return matrix

    def _get_distances(self, new: BagSet, bags: Bags) -> Iterable[Strip]:
        """Small results are cached for the other models of a search, which have the same vectors."""
        vectors = self.support_.vectors

        def iter_strips() -> Iterator[Strip]:
            return iter_distance_strips(*self.support_.align_vectors(new))

        if 8 * vectors.shape[0] * new.vectors.shape[0] > self.cache_size * MEGABYTE / 4:
            return iter_strips()
        return bags.get_cached(_NEW_STRIPS, vectors, lambda: list(iter_strips()))


def _take_training_bags(pool_bags: BagSet, members: np.ndarray, pool: Pool) -> BagSet:
    """Like `BagSet.take`, but all widths and thresholds share one copy of the vectors."""
    masses = pool_bags.masses[:, members]
    used = np.flatnonzero(np.diff(masses.indptr))
    vectors = pool.shared.fetch(_TRAINING_VECTORS, lambda: pool_bags.vectors[used], members.tobytes())
    return BagSet(vectors, masses[used])


def _apply_rbf(strips: Iterable[Strip], gamma: float) -> Iterator[Strip]:
    for top, left, distances in strips:
        values = distances * -float(gamma)
        yield top, left, np.exp(values, out=values)
