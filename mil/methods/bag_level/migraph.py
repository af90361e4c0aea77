"""miGraph: a set kernel in which each clique of similar instances counts once."""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import numpy as np

from mil.bags import Bags, Matrix
from mil.kernels import parse_gamma
from mil.methods.bag_level._bag_sets import BagSet, IntraBagDistances
from mil.methods.bag_level._set_kernel import SetKernelSVM
from mil.methods.base import PoolScorer, Training, resolve_gamma
from mil.methods.base.kernel_machine import CACHE_SIZE
from mil.methods.base.parameter_checks import make_gamma_rule
from mil.solvers.kernel.dual import MAX_ITER
from mil.utils.cache import CacheSlot
from mil.utils.parameters import Rule, one_of, optional

TIE_TOL = 1e-9  # distances within this relative tolerance of the threshold do not count as below it

_WEIGHTS: CacheSlot[Matrix] = CacheSlot("weights from links")


class MIGraph(SetKernelSVM):
    """An SVM on a set kernel in which each clique of similar instances counts once. It has no instance scores.

    miGraph, from Zhou, Sun & Li 2009, "Multi-instance learning by treating instances as non-i.i.d. samples". Two
    instances of a bag are linked if their distance is below a threshold. Each instance is linked to itself and to its
    duplicates. With W_a = 1 / (number of links of a), the kernel is::

        K(A, B) = S(A, B) / sqrt(S(A, A) S(B, B)),
        S(A, B) = sum_{a in A, b in B} W_a W_b exp(-gamma |a - b|^2)

    Parameters
    ----------
    C : float, default=10.0
        The penalty for margin violations.
    gamma : float or str, default="scale"
        The kernel coefficient: a number; "scale" or "auto", as in scikit-learn; "median", for 1 / (2 x the median
        squared distance between training instances); or a multiple such as "scale/4".
    distance : {"gaussian", "squared", "euclidean"}, default="gaussian"
        The distance that defines links. "gaussian" is 1 - exp(-gamma x the squared distance).
    threshold : None, float or str, default=None
        None uses each bag's mean distance over all pairs, including (a, a). A number is a threshold on `distance` for
        all bags. "median", or a multiple such as "median/4", is relative to the median squared distance between
        training instances, and always applies to the squared distance.
    normalisation : {"cosine", "mean"}, default="cosine"
        "cosine" is the kernel above; "mean" divides S by the two bags' sums of W.
    tol : float, default=0.001
        The SVM tolerance, as in scikit-learn. Below 1e-3, training uses float64 throughout.
    max_iter : int, default=10000000
        The maximum number of solver iterations.
    class_weight : None, "balanced" or dict, default=None
        Class weights, which multiply C.
    pos_label : label or None, default=None
        The label of the bags that contain witnesses. None infers it from the label names, or takes the last sorted.
    cache_size : float, default=1024.0
        The cache size in MB for distances between instances. It does not limit the kernel between bags.

    Attributes
    ----------
    support_ : BagSet
        The support bags, with normalised instance weights.
    dual_coef_ : ndarray
        Their dual coefficients.
    intercept_ : float
        The intercept of the SVM.
    gamma_ : float
        The numeric value of `gamma`.
    n_iter_ : int
        The number of solver iterations.
    threshold_ : float or None
        The numeric value of `threshold`, or None for per-bag thresholds.
    converged_ : bool
        False if `fit` raised a ConvergenceWarning.
    classes_ : ndarray of shape (2,)
        The sorted class labels.
    n_features_in_ : int
        The number of features per instance.

    Notes
    -----
    This is the paper's second method, not MIGraph, which has explicit edges. The kernel was checked against the
    authors' package, which uses one fixed threshold on the squared distance. Its value is unknown, so search over
    `threshold`. The paper uses each bag's mean distance, which is the default here. According to Manuel Tuschen's
    description of the paper, that distance is the Gaussian one and the normalisation is "mean".

    Examples
    --------
    >>> import mil
    >>> bags = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[0, 0], [3, 3]], [[3, 4], [1, 0]]]  # witnesses near (3, 3)
    >>> model = mil.MIGraph(threshold="median/4").fit(bags, [0, 0, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[0, 1], [3, 3]]]).tolist()
    [0, 1]
    """

    _rules: ClassVar[dict[str, Rule]] = SetKernelSVM._rules | {
        "distance": one_of("gaussian", "squared", "euclidean"),
        "threshold": optional(make_gamma_rule("median")),
    }
    _shares: ClassVar[tuple[str, ...]] = (*SetKernelSVM._shares, "distance", "threshold")

    def __init__(
        self,
        *,
        C: float = 10.0,
        gamma: float | str = "scale",
        distance: str = "gaussian",
        threshold: float | str | None = None,
        normalisation: str = "cosine",
        tol: float = 1e-3,
        max_iter: int = MAX_ITER,
        class_weight: Any = None,
        pos_label: Any = None,
        cache_size: float = CACHE_SIZE,
    ) -> None:
        self.C = C
        self.gamma = gamma
        self.distance = distance
        self.threshold = threshold
        self.normalisation = normalisation
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.pos_label = pos_label
        self.cache_size = cache_size

    def _resolve_widths(self, bags: Bags) -> None:
        super()._resolve_widths(bags)
        if isinstance(self.threshold, str):
            self.distance, self.threshold = "squared", _resolve_threshold(self.threshold, bags)

    def _fit(self, data: Training) -> PoolScorer:
        rule = self.threshold
        self.threshold_ = _resolve_threshold(rule, data.bags) if isinstance(rule, str) else rule
        return super()._fit(data)

    def _weight_bags(self, bags: Bags) -> BagSet:
        distance, threshold = self.distance, self.threshold
        if isinstance(threshold, str):
            distance, threshold = "squared", self.threshold_
        distances = IntraBagDistances.from_bags(bags)

        def to_distance(squared: np.ndarray) -> np.ndarray:
            if distance == "gaussian":
                return -np.expm1(-self.gamma_ * squared)
            return squared if distance == "squared" else np.sqrt(squared)

        def compute_weights() -> Matrix:
            masses = distances.bags.masses.tocsc()
            links = [_count_links(count, blocks, to_distance, threshold) for count, blocks in distances]
            masses.data = masses.data / np.concatenate(links)
            return masses.tocsr()

        key = bags.members.tobytes(), distance, threshold, self.gamma_ if distance == "gaussian" else None
        return BagSet(distances.bags.vectors, bags.pool.shared.fetch(_WEIGHTS, compute_weights, key))


def _resolve_threshold(rule: str, bags: Bags) -> float:
    """Convert a multiple of "median" to a squared distance."""
    return parse_gamma(rule)[1] / (2 * resolve_gamma("median", bags))


def _count_links(
    count: np.ndarray,
    blocks: Iterable[tuple[slice, np.ndarray]],
    to_distance: Callable[[np.ndarray], np.ndarray],
    threshold: float | None,
) -> np.ndarray:
    """Count the links of each distinct instance of a bag. `count` contains their multiplicities."""
    if threshold is None:
        threshold = sum(count[rows] @ to_distance(block) @ count for rows, block in blocks) / count.sum() ** 2
    return np.concatenate([(to_distance(block) <= threshold * (1 - TIE_TOL)) @ count for _, block in blocks])
