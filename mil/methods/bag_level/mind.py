"""MInD: an SVM on each bag's dissimilarities to the training bags."""

from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np

from mil.bags import Bags, Matrix, Pool
from mil.kernels import Kernel, compute_gamma, parse_gamma
from mil.methods.bag_level._bag_sets import BagSet, BagSVM
from mil.methods.base import PoolScorer, Training
from mil.methods.base.parameter_checks import GAMMA, Dependencies
from mil.solvers.bag_pairs import Strip, iter_distance_strips, reduce_pair_minima, sum_pairs
from mil.solvers.kernel.distinct import DistinctInstances
from mil.solvers.kernel.dual import MAX_ITER
from mil.solvers.kernel.precision import needs_double
from mil.solvers.kernel.rows import RowCache
from mil.utils.cache import CacheSlot
from mil.utils.parameters import FLAG, Rule, one_of

_SPACE: CacheSlot[tuple[BagSet, np.ndarray, float, Kernel, np.ndarray, np.ndarray]] = CacheSlot("dissimilarity space")
_DISSIMILARITIES: CacheSlot[np.ndarray] = CacheSlot("dissimilarities between bags")
_NEW_FEATURES: CacheSlot[tuple[BagSet, np.ndarray]] = CacheSlot("features of new bags", latest_only=True)


class MInD(BagSVM):
    """An SVM on each bag's dissimilarities to the training bags. It has no instance scores.

    From Cheplygina, Tax & Loog 2015, "Multiple instance learning with bag dissimilarities". Every training bag P is a
    prototype that defines one feature of a bag B, by default from::

        d(B, P) = mean_{b in B} min_{p in P} |b - p|^2

    Parameters
    ----------
    C : float, default=100.0
        The penalty for margin violations.
    dissimilarity : {"meanmin", "minmin", "maxmin", "meanmean"}, default="meanmin"
        The reduction over the instances of B, followed by the reduction over those of P.
    direction : {"to", "from", "mean", "both"}, default="mean"
        "to" uses d(B, P), "from" uses d(P, B), "mean" averages the two, and "both" concatenates them.
    squared : bool, default=True
        Whether distances between instances are squared.
    kernel : {"linear", "rbf"}, default="linear"
        The SVM's kernel, on the scaled dissimilarities.
    gamma : float or str, default="scale"
        The RBF coefficient: a number, or "scale", "auto", "median" or a multiple such as "scale/4", evaluated on the
        scaled dissimilarities.
    tol : float, default=0.001
        The SVM tolerance, as in scikit-learn. Below 1e-3, training uses float64 throughout.
    max_iter : int, default=10000000
        The maximum number of solver iterations.
    class_weight : None, "balanced" or dict, default=None
        Class weights, which multiply C.
    pos_label : label or None, default=None
        The label of the bags that contain witnesses. None infers it from the label names, or takes the last sorted.

    Attributes
    ----------
    prototypes_ : BagSet
        The training bags.
    centre_ : ndarray
        The mean that is subtracted from the features.
    unit_ : float
        The scale by which the centred features are divided.
    kernel_ : Kernel
        The SVM's kernel.
    support_vectors_ : ndarray
        The scaled features of the support bags.
    dual_coef_ : ndarray
        Their dual coefficients.
    intercept_ : float
        The intercept of the SVM.
    n_iter_ : int
        The number of solver iterations.
    converged_ : bool
        False if `fit` raised a ConvergenceWarning.
    classes_ : ndarray of shape (2,)
        The sorted class labels.
    n_features_in_ : int
        The number of features per instance.

    Notes
    -----
    Only the abstract and introduction of the paper were available; the rest follows secondary descriptions. As an
    addition, the features are centred and scaled by a common factor to a mean squared norm of 1, so that C depends on
    neither the unit of the data nor the number of bags.

    Examples
    --------
    >>> import mil
    >>> bags = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[0, 0], [3, 3]], [[3, 4], [1, 0]]]  # witnesses near (3, 3)
    >>> model = mil.MInD().fit(bags, [0, 0, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[0, 1], [3, 3]]]).tolist()
    [0, 1]
    """

    _rules: ClassVar[dict[str, Rule]] = BagSVM._rules | {
        "dissimilarity": one_of("meanmin", "minmin", "maxmin", "meanmean"),
        "direction": one_of("to", "from", "mean", "both"),
        "squared": FLAG,
        "gamma": GAMMA,
        "kernel": one_of("linear", "rbf"),
    }
    _dependencies: ClassVar[Dependencies] = {"gamma": ("kernel", ("rbf",))}
    _shares: ClassVar[tuple[str, ...]] = ("dissimilarity", "squared", "direction", "kernel", "gamma", "tol")

    def __init__(
        self,
        *,
        C: float = 100.0,
        dissimilarity: str = "meanmin",
        direction: str = "mean",
        squared: bool = True,
        kernel: str = "linear",
        gamma: float | str = "scale",
        tol: float = 1e-3,
        max_iter: int = MAX_ITER,
        class_weight: Any = None,
        pos_label: Any = None,
    ) -> None:
        self.C = C
        self.dissimilarity = dissimilarity
        self.direction = direction
        self.squared = squared
        self.kernel = kernel
        self.gamma = gamma
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.pos_label = pos_label

    def _fit(self, data: Training) -> PoolScorer:
        members = data.bags.members
        space = data.carry.fetch(_SPACE, lambda: self._fit_feature_space(data.bags))
        self.prototypes_, self.centre_, self.unit_, self.kernel_, features, matrix = space
        solution = self._solve_svm(data, RowCache.holding(matrix[members]), np.arange(len(members)))
        support = np.flatnonzero(solution.coef)
        self.support_vectors_, self.dual_coef_ = features[members[support]], solution.coef[support]
        return lambda bags: (matrix @ solution.coef + solution.intercept)[bags.members]

    def _fit_feature_space(self, bags: Bags) -> tuple[BagSet, np.ndarray, float, Kernel, np.ndarray, np.ndarray]:
        """Compute everything that is independent of C. The last two items are the pool's features and kernel rows."""
        matrix, members = self._get_pool_dissimilarities(bags.pool), bags.members
        features = self._combine_directions(matrix[:, members], matrix[members].T)
        centre = features[members].mean(axis=0)
        features -= centre
        unit = float(np.linalg.norm(features[members]) / np.sqrt(len(members))) or 1.0
        features /= unit
        rule, gamma = parse_gamma(self.gamma)
        if rule is not None:
            gamma *= compute_gamma(rule, features[members])
        kernel = Kernel(self.kernel, gamma)
        return BagSet.from_bags(bags), centre, unit, kernel, features, kernel(features, features[members])

    def _get_pool_dissimilarities(self, pool: Pool) -> np.ndarray:
        distinct = DistinctInstances.from_pool(pool)
        X, dtype = distinct.centred, distinct.select_dtype(None, needs_double(self.tol))

        def compute_matrix() -> np.ndarray:
            masses = BagSet.from_pool(pool).normalise_masses()
            return self._reduce_distances(iter_distance_strips(X, X, dtype), masses, masses)

        return pool.shared.fetch(_DISSIMILARITIES, compute_matrix, (self.dissimilarity, self.squared, dtype))

    def _reduce_distances(self, strips: Iterable[Strip], targets: Matrix, sources: Matrix) -> np.ndarray:
        """Return d(source, target) with one row per source. The rows of `strips` are the vectors of the targets."""
        if not self.squared:
            strips = ((top, left, np.sqrt(block, out=block)) for top, left, block in strips)
        if self.dissimilarity == "meanmean":
            return sum_pairs(strips, targets, sources).T
        return reduce_pair_minima(strips, targets, sources, self.dissimilarity.removesuffix("min"))

    def _combine_directions(self, forward: np.ndarray, backward: np.ndarray) -> np.ndarray:
        if self.direction == "both":
            return np.hstack((forward, backward))
        if self.direction == "mean":
            return (forward + backward) / 2
        return forward if self.direction == "to" else backward

    def _decision(self, bags: Bags) -> np.ndarray:
        # The models of a search share their prototypes.
        features = bags.get_cached(_NEW_FEATURES, self.prototypes_, lambda: self._compute_features(bags))
        return self.kernel_.dot(features, self.support_vectors_, self.dual_coef_) + self.intercept_

    def _compute_features(self, bags: Bags) -> np.ndarray:
        new = BagSet.from_bags(bags)
        A, B = self.prototypes_.align_vectors(new)
        a_masses, b_masses = self.prototypes_.normalise_masses(), new.normalise_masses()
        forward = backward = np.empty(0)
        if self.direction != "from":
            forward = self._reduce_distances(iter_distance_strips(A, B), a_masses, b_masses)
        if self.direction != "to":
            backward = self._reduce_distances(iter_distance_strips(B, A), b_masses, a_masses).T
        return (self._combine_directions(forward, backward) - self.centre_) / self.unit_
