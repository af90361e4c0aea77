"""EC-SVM: an SVM on each bag's distances to the evidence instances."""

from typing import Any, ClassVar

import numpy as np

from mil.bags import Bags, Matrix, Pool
from mil.kernels import iter_distance_blocks, iter_row_slices
from mil.methods.base import InstanceClassifier, PoolScorer, Training
from mil.methods.base.kernel_machine import CACHE_SIZE, KernelExpansion, KernelMachine
from mil.methods.diverse_density.evidence import (
    DEFAULT_SIGMA,
    MAX_TABLE_SIZE,
    SIGMA_RULE,
    compute_log_confidence,
    compute_training_confidence,
    resolve_sigma,
    select_most_confident,
)
from mil.solvers.kernel.dual import MAX_ITER
from mil.solvers.kernel.svm import solve_svm
from mil.utils.cache import CacheSlot
from mil.utils.parameters import COUNT, POSITIVE, Rule

_CONFIDENCE: CacheSlot[np.ndarray] = CacheSlot("confidence")
_TRAINING_SET: CacheSlot[tuple[Matrix, np.ndarray, np.ndarray, np.ndarray]] = CacheSlot("a copy of the training set")
_FEATURES: CacheSlot[Bags] = CacheSlot("distances to the evidence")
_TABLE: CacheSlot[tuple[np.ndarray, np.ndarray]] = CacheSlot("distances from bags to instances")


class ECSVM(InstanceClassifier, KernelMachine):
    """An SVM on each bag's distances to the evidence instances.

    From Li & Yeung 2009, "Localized content-based image retrieval through evidence region identification". The evidence
    consists of the m instances of each positive bag with the highest `evidence_confidence`. Feature k of a bag is its
    minimum Euclidean distance to evidence instance k, and a hinge-loss SVM classifies these vectors.

    Parameters
    ----------
    m : int, default=5
        The number of evidence instances from each positive bag.
    sigma : float or str, default="scale/2"
        The width of the similarity exp(-squared distance / sigma^2): a number, or "scale" or a multiple of it. "scale"
        is the root-mean-square distance of the training instances from their mean.
    C : float, default=1.0
        The penalty for margin violations.
    kernel : {"rbf", "linear", "poly", "scaled_linear"}, default="rbf"
        The SVM's kernel on the distance features, as in scikit-learn.
    gamma : float or str, default="scale"
        The kernel coefficient: a number, or "scale", "auto", "median" or a multiple such as "scale/4", evaluated on the
        distance features.
    degree : int, default=3
        The degree of the polynomial kernel.
    coef0 : float, default=0.0
        The constant term of the polynomial kernel.
    tol : float, default=0.001
        The SVM tolerance, as in scikit-learn. Below 1e-3, training uses float64 throughout.
    max_iter : int, default=10000000
        The maximum number of solver iterations.
    class_weight : None, "balanced" or dict, default=None
        Class weights, which multiply C and each bag's log factor in the confidence.
    pos_label : label or None, default=None
        The label of the bags that contain witnesses. None infers it from the label names, or takes the last sorted.
    cache_size : float, default=1024.0
        The kernel cache size in MB.

    Attributes
    ----------
    confidence_ : list of ndarray
        ln EC of the training instances, one array per bag; -inf in negative bags. Bags with weight 0 are omitted.
    evidence_ : ndarray or sparse array
        The evidence instances, one per row.
    evidence_index_ : ndarray of shape (n_evidence, 2)
        For each evidence instance, the index of its bag in `confidence_`, and its row in that bag.
    sigma_ : float
        The numeric value of `sigma`.
    function_ : KernelExpansion
        The SVM.
    training_set_ : tuple
        The training instances, the bag offsets, the mask of positive bags, and the bag weights.
    instance_threshold_ : float
        The score above which an instance is a witness.
    witness_rate_ : float
        The fraction of instances in positive training bags that are predicted to be witnesses.
    converged_ : bool
        False if `fit` raised a ConvergenceWarning.
    classes_ : ndarray of shape (2,)
        The sorted class labels.
    n_features_in_ : int
        The number of features per instance.

    Notes
    -----
    The selection follows the paper. The features and the SVM are a reconstruction that could not be checked.

    Instance labels are an extension, and do not affect bag labels. An instance's score is its log confidence given the
    training bags, which the model stores. The threshold is the highest that leaves a witness in every positive bag.

    Examples
    --------
    >>> import mil
    >>> bags = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[0, 0], [3, 3]], [[3, 4], [1, 0]]]  # witnesses near (3, 3)
    >>> model = mil.ECSVM(m=1).fit(bags, [0, 0, 1, 1])
    >>> model.evidence_.tolist()
    [[3.0, 3.0], [3.0, 4.0]]
    >>> model.predict([[[1, 1], [0, 0]], [[0, 1], [3, 3]]]).tolist()
    [0, 1]
    """

    _rules: ClassVar[dict[str, Rule]] = KernelMachine._rules | {
        "m": COUNT,
        "sigma": SIGMA_RULE,
        "C": POSITIVE,
        "max_iter": COUNT,
    }
    _shares: ClassVar[tuple[str, ...]] = ("sigma",)

    def __init__(
        self,
        *,
        m: int = 5,
        sigma: float | str = DEFAULT_SIGMA,
        C: float = 1.0,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        max_iter: int = MAX_ITER,
        class_weight: Any = None,
        pos_label: Any = None,
        cache_size: float = CACHE_SIZE,
    ) -> None:
        self.m = m
        self.sigma = sigma
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.pos_label = pos_label
        self.cache_size = cache_size

    def memory_needed(self, bags: Bags) -> float:
        evidence = np.minimum(bags.sizes, self.m).sum()  # upper bound: any bag may be positive
        return super().memory_needed(bags) + 2 * 8.0 * len(bags) * float(evidence)

    def _resolve_widths(self, bags: Bags) -> None:
        self.sigma = resolve_sigma(self.sigma, bags)

    def _fit(self, data: Training) -> PoolScorer:
        bags, carry = data.bags, data.carry
        self.sigma_ = resolve_sigma(self.sigma, bags)
        confidence = carry.fetch(_CONFIDENCE, lambda: compute_training_confidence(data, self.sigma_))
        self.training_set_ = carry.fetch(
            _TRAINING_SET, lambda: (bags.X.copy(), bags.offsets, data.positive, data.weights.copy())
        )
        selected = select_most_confident(data, confidence, self.m)
        owner = bags.owner[selected]
        self.confidence_, self.evidence_ = bags.split(confidence), bags.X[selected]
        self.evidence_index_ = np.column_stack((owner, selected - bags.offsets[owner]))
        pool = bags.pool
        use_table = data.searching and pool.X.shape[0] * (len(pool.offsets) - 1) <= MAX_TABLE_SIZE

        def get_features(subset: Bags) -> Bags:
            if use_table:
                return _to_singletons(_get_cached_distances(subset, bags.rows[selected]))
            return _to_singletons(_compute_min_distances(subset, self.evidence_))

        self._fit_svm(data, carry.fetch(_FEATURES, lambda: get_features(bags), self.m))
        self._set_threshold(data, confidence, _find_threshold(data, confidence))
        return (lambda subset: self.function_(get_features(subset))) if use_table else self._decision

    def _fit_svm(self, data: Training, features: Bags) -> None:
        gram, cost = self._make_gram(features), self.C * data.weights
        costs = cost * data.positive, cost * ~data.positive
        solution = solve_svm(gram.rows, gram.get_columns(features), *costs, tol=self.tol, max_iter=self.max_iter)
        if not solution.converged:
            self._warn_unconverged("increase max_iter or tol, decrease C, or scale the features.")
        self.function_ = KernelExpansion.from_solution(solution, gram)
        self._warn_if_constant(solution.scores)

    def _decision(self, bags: Bags) -> np.ndarray:
        batches = (bags[batch] for batch in iter_row_slices(len(bags), self.evidence_.shape[0]))
        features = (_to_singletons(_compute_min_distances(batch, self.evidence_)) for batch in batches)
        return np.concatenate([self.function_(batch) for batch in features])

    def _instance_scores(self, bags: Bags) -> np.ndarray:
        X, offsets, positive, weights = self.training_set_
        return compute_log_confidence(bags.X, Training(Bags(Pool(X, offsets)), positive, weights), self.sigma_)


def _compute_min_distances(bags: Bags, evidence: Matrix) -> np.ndarray:
    """Return each bag's minimum distance to each evidence instance."""
    minima = np.full((len(bags), evidence.shape[0]), np.inf)
    for rows, block in iter_distance_blocks(bags.X, evidence):
        owners, starts = np.unique(bags.owner[rows], return_index=True)
        minima[owners] = np.minimum(minima[owners], np.minimum.reduceat(block, starts))
    return np.sqrt(minima, out=minima)


def _get_cached_distances(bags: Bags, rows: np.ndarray) -> np.ndarray:
    """Return the minimum distances to the pool's `rows`. They are label-independent, so a search caches them."""
    pool, pool_bags = bags.pool, Bags(bags.pool)
    shape = len(pool_bags), pool_bags.n_instances
    is_cached, table = pool.shared.fetch(_TABLE, lambda: (np.zeros(shape[1], bool), np.empty(shape)))
    if len(missing := rows[~is_cached[rows]]):
        table[:, missing], is_cached[missing] = _compute_min_distances(pool_bags, pool.X[missing]), True
    return table[np.ix_(bags.members, rows)]


def _to_singletons(features: np.ndarray) -> Bags:
    """Wrap each row as a singleton bag, the input format of the kernel matrix."""
    return Bags(Pool(features, np.arange(len(features) + 1)))


def _find_threshold(data: Training, confidence: np.ndarray) -> float:
    """Return the midpoint between the smallest maximum of a positive bag and the next lower confidence."""
    lowest_max = data.bags.max(confidence)[data.positive].min()
    below = confidence[data.in_positive_bag & (confidence < lowest_max - 1e-9 * abs(lowest_max))]
    return float((lowest_max + below.max()) / 2 if len(below) else lowest_max - 1)
