"""The EMD kernel: an SVM on the earth mover's distance between bags."""

from typing import Any, ClassVar

import numpy as np

from mil.bags import Bags, Pool
from mil.kernels import parse_gamma
from mil.methods.bag_level._bag_sets import BagSet, BagSVM
from mil.methods.base import PoolScorer, Training
from mil.solvers.kernel.dual import MAX_ITER
from mil.solvers.kernel.rows import RowCache
from mil.solvers.transport import compute_emd_matrix, import_network_simplex
from mil.utils.cache import CacheSlot

_DISTANCES: CacheSlot[np.ndarray] = CacheSlot("earth mover's distances")
_KERNEL: CacheSlot[RowCache] = CacheSlot("the EMD kernel", latest_only=True)
_TRAINING_BAGS: CacheSlot[BagSet] = CacheSlot("a copy of the training bags, for all widths")
_NEW_DISTANCES: CacheSlot[tuple[BagSet, np.ndarray]] = CacheSlot("EMD to a model's bags", latest_only=True)


class EMDKernelSVM(BagSVM):
    """An SVM on the kernel exp(-gamma EMD(A, B)). It has no instance scores, and requires the extra `emd`.

    From Zhang, Marszalek, Lazebnik & Schmid 2007, "Local features and kernels for classification of texture and object
    categories". A bag is the uniform distribution on its instances. The earth mover's distance (EMD) is the minimum sum
    of mass times Euclidean distance that transports one distribution to the other.

    Parameters
    ----------
    C : float, default=10.0
        The penalty for margin violations.
    gamma : float or str, default="scale"
        A number; "scale" or "median", for the inverse mean or median distance between distinct training bags; "auto",
        for 1 / n_features; or a multiple such as "scale/4".
    tol : float, default=0.001
        The SVM tolerance, as in scikit-learn.
    max_iter : int, default=10000000
        The maximum number of solver iterations.
    class_weight : None, "balanced" or dict, default=None
        Class weights, which multiply C.
    pos_label : label or None, default=None
        The label of the bags that contain witnesses. None infers it from the label names, or takes the last sorted.

    Attributes
    ----------
    gamma_ : float
        The numeric value of `gamma`.
    bags_ : BagSet
        The training bags.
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
    This is a reconstruction that was not checked against the paper. The kernel can be indefinite, and the SVM may then
    converge to a local optimum.

    Examples
    --------
    >>> import mil
    >>> bags = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[0, 0], [3, 3]], [[3, 4], [1, 0]]]  # witnesses near (3, 3)
    >>> model = mil.EMDKernelSVM().fit(bags, [0, 0, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[0, 1], [3, 3]]]).tolist()
    [0, 1]
    """

    _shares: ClassVar[tuple[str, ...]] = ("gamma", "tol")

    def __init__(
        self,
        *,
        C: float = 10.0,
        gamma: float | str = "scale",
        tol: float = 1e-3,
        max_iter: int = MAX_ITER,
        class_weight: Any = None,
        pos_label: Any = None,
    ) -> None:
        self.C = C
        self.gamma = gamma
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.pos_label = pos_label

    def check_parameters(self) -> None:
        super().check_parameters()
        parse_gamma(self.gamma)
        import_network_simplex()

    def memory_needed(self, bags: Bags) -> float:
        max_size = float(bags.sizes.max())
        return super().memory_needed(bags) + 8 * max_size * bags.n_instances + 50 * max_size**2

    def _resolve_widths(self, bags: Bags) -> None:
        self.gamma = self._resolve_gamma(bags)

    def _resolve_gamma(self, bags: Bags) -> float:
        rule, factor = parse_gamma(self.gamma)
        if rule in (None, "auto"):
            return factor / (bags.n_features if rule else 1)
        distances = _get_pool_distances(bags.pool)[np.ix_(bags.members, bags.members)]
        distances = distances[distances > 1e-6 * distances.max()]  # excludes duplicates despite rounding errors
        return factor / float((np.mean if rule == "scale" else np.median)(distances)) if len(distances) else factor

    def _fit(self, data: Training) -> PoolScorer:
        pool, members, gamma = data.bags.pool, data.bags.members, self._resolve_gamma(data.bags)
        rows = pool.shared.fetch(_KERNEL, lambda: RowCache.holding(np.exp(-gamma * _get_pool_distances(pool))), gamma)
        solution = self._solve_svm(data, rows, members)
        members = np.unique(members)
        self.bags_ = pool.shared.fetch(_TRAINING_BAGS, lambda: BagSet.from_pool(pool).take(members), members.tobytes())
        self.gamma_, self.dual_coef_ = gamma, solution.coef[members]
        return lambda bags: solution.scores[bags.members]

    def _decision(self, bags: Bags) -> np.ndarray:
        """Compute distances only to the support bags, and cache them on `bags` for the other models of a search."""
        distances = bags.get_cached(
            _NEW_DISTANCES, self.bags_, lambda: np.full((len(self.dual_coef_), len(bags)), np.nan)
        )
        support = np.flatnonzero(self.dual_coef_)
        if len(missing := support[np.isnan(distances[support, 0])]):
            support_bags, new = self.bags_.take(missing), BagSet.from_bags(bags)
            A, B = support_bags.align_vectors(new)
            distances[missing] = compute_emd_matrix(A, support_bags.normalise_masses(), B, new.normalise_masses())
        return self.dual_coef_[support] @ np.exp(-self.gamma_ * distances[support]) + self.intercept_


def _get_pool_distances(pool: Pool) -> np.ndarray:
    def compute_distances() -> np.ndarray:
        bags = BagSet.from_pool(pool)
        masses = bags.normalise_masses()
        return compute_emd_matrix(bags.vectors, masses, bags.vectors, masses)

    return pool.shared.fetch(_DISTANCES, compute_distances)
