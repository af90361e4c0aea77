"""MILES: a 1-norm SVM on each bag's similarity to every training instance."""

from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from mil.bags import Bags, Pool
from mil.kernels import compute_squared_distances
from mil.methods.bag_level._bag_sets import BagSet
from mil.methods.base import InstanceClassifier, PoolScorer, Training, resolve_gamma
from mil.methods.base.parameter_checks import GAMMA
from mil.solvers.bag_pairs import iter_distance_strips, reduce_pair_minima
from mil.solvers.kernel.distinct import DistinctInstances
from mil.solvers.linear.wide_one_norm import WideSolution, solve_wide_one_norm_svm
from mil.utils.cache import CacheSlot
from mil.utils.parameters import POSITIVE, Rule

MAX_EXPONENT = 50.0  # exp(-50) is negligible, and clipping avoids slow denormals
TIE_TOL = 1e-9  # exponents within this tolerance are tied

_NEAREST: CacheSlot[np.ndarray] = CacheSlot("each instance's minimum squared distance to each bag")
_FEATURES: CacheSlot[np.ndarray] = CacheSlot("each instance's similarity to each bag", latest_only=True)
_SOLUTION: CacheSlot[WideSolution] = CacheSlot("warm start of the 1-norm SVM")


class MILES(InstanceClassifier):
    """A sparse linear classifier on a bag's similarities to the training instances.

    From Chen, Bi & Wang 2006, "MILES: multiple-instance learning via embedded instance selection". Each training
    instance z_k defines one feature of a bag B, and a linear program selects a few of them::

        s_k(B) = max_{x in B} exp(-gamma |x - z_k|^2),   f(B) = sum_k w_k s_k(B) + b
        minimise |w|_1 + C sum_B max(1 - y_B f(B), 0)

    Each selected z_k attributes w_k s_k(B) to its nearest instance in B, divided equally among ties. An instance's
    score is its total contribution, so the instance scores of a bag sum to f(B) - b. It is a witness if its
    contribution exceeds -b / m, where m is the number of contributing instances in its bag.

    Parameters
    ----------
    C : float, default=1.0
        The penalty for margin violations. The paper's lambda, at mu = 1/2, is 1 / (2 C).
    gamma : float or str, default="scale"
        The paper's 1 / sigma^2: a number, or "scale", "auto", "median" or a multiple such as "scale/4".
    class_weight : None, "balanced" or dict, default=None
        Class weights, which multiply C. They replace the paper's mu.
    pos_label : label or None, default=None
        The label of the bags that contain witnesses. None infers it from the label names, or takes the last sorted.

    Attributes
    ----------
    gamma_ : float
        The numeric value of `gamma`.
    prototypes_ : matrix of shape (n_selected, n_features)
        The selected instances.
    coef_ : ndarray of shape (n_selected,)
        Their weights.
    intercept_ : float
        b.
    instance_threshold_ : float
        The median of -b / m over the positive training bags. `predict_instances` uses a threshold per bag.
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
    The paper leaves instances without a contribution unclassified. Here they have the score 0 and are not witnesses, as
    in the survey of Carbonneau et al. 2018.

    Examples
    --------
    >>> import mil
    >>> bags = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[0, 0], [3, 3]], [[3, 4], [1, 0]]]  # witnesses near (3, 3)
    >>> model = mil.MILES(C=10).fit(bags, [0, 0, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[0, 1], [3, 3]]]).tolist()
    [0, 1]
    """

    _rules: ClassVar[dict[str, Rule]] = {"C": POSITIVE, "gamma": GAMMA}
    _shares: ClassVar[tuple[str, ...]] = ("gamma",)
    memory_advice: ClassVar[str] = "use fewer bags or instances"

    def __init__(
        self, *, C: float = 1.0, gamma: float | str = "scale", class_weight: Any = None, pos_label: Any = None
    ) -> None:
        self.C = C
        self.gamma = gamma
        self.class_weight = class_weight
        self.pos_label = pos_label

    def memory_needed(self, bags: Bags) -> float:
        return super().memory_needed(bags) + 2 * 8.0 * len(bags) * bags.n_instances

    def instance_scores(self, bags: Any) -> list[np.ndarray]:
        """Return one array per bag: each instance's contribution, or 0 if it is not nearest to any prototype."""
        return super().instance_scores(bags)

    def predict_instances(self, bags: Any) -> list[np.ndarray]:
        """Predict one array of labels per bag. An instance is a witness if its contribution exceeds -b / m."""
        bags = self._check_bags(bags)
        return bags.split(self._label_instances(self._find_witnesses(bags)[0]))

    def _resolve_widths(self, bags: Bags) -> None:
        self.gamma = resolve_gamma(self.gamma, bags)

    def _fit(self, data: Training) -> PoolScorer:
        self.gamma_, pool = resolve_gamma(self.gamma, data.bags), data.bags.pool
        features = pool.shared.fetch(_FEATURES, lambda: self._compute_features(pool), self.gamma_)
        distinct = DistinctInstances.from_pool(pool)
        in_training = np.bincount(distinct.column[data.bags.rows], minlength=distinct.n) > 0
        sign, cost, start = np.where(data.positive, 1.0, -1.0), self.C * data.weights, data.carry.get(_SOLUTION)
        solution = solve_wide_one_norm_svm(features, in_training, data.bags.members, sign, cost, start)
        data.carry.put(_SOLUTION, solution)
        if not solution.converged:
            self._warn_unconverged("the simplex method stalled on rounding errors. Scale the features, or decrease C.")
        selected = solution.used[solution.coef != 0]
        self.prototypes_, self.coef_ = distinct.X[selected], solution.coef[solution.coef != 0]
        self.intercept_ = solution.intercept
        witnesses, thresholds = self._find_witnesses(data.positive_bags)
        self.instance_threshold_ = float(np.median(thresholds))
        self.witness_rate_ = float(witnesses.mean())
        scores = self.coef_ @ features[selected] + self.intercept_
        self._warn_if_constant(scores[data.bags.members])
        return lambda bags: scores[bags.members]

    def _compute_features(self, pool: Pool) -> np.ndarray:
        """Return the similarities, with one row per distinct instance of the pool and one column per bag."""

        def compute_minima() -> np.ndarray:
            X = DistinctInstances.from_pool(pool).centred
            identity = sparse.eye_array(X.shape[0], format="csr")
            return reduce_pair_minima(iter_distance_strips(X, X), BagSet.from_pool(pool).masses, identity, "min")

        exponents = -self.gamma_ * pool.shared.fetch(_NEAREST, compute_minima)
        return np.exp(np.maximum(exponents, -MAX_EXPONENT, out=exponents), out=exponents)

    def _compute_exponents(self, bags: Bags) -> np.ndarray:
        """Return gamma |x - z|^2, with one row per instance and one column per prototype."""
        return self.gamma_ * compute_squared_distances(bags.X, self.prototypes_)

    def _decision(self, bags: Bags) -> np.ndarray:
        return np.exp(-bags.min(self._compute_exponents(bags))) @ self.coef_ + self.intercept_

    def _instance_scores(self, bags: Bags) -> np.ndarray:
        return self._compute_contributions(bags)[0]

    def _compute_contributions(self, bags: Bags) -> tuple[np.ndarray, np.ndarray]:
        """Return each instance's contribution, and whether it is nearest to any prototype."""
        exponents = self._compute_exponents(bags)
        similarity = np.exp(-np.minimum(exponents, MAX_EXPONENT))
        nearest = exponents <= bags.repeat_per_instance(bags.min(exponents) * (1 + TIE_TOL) + TIE_TOL)
        contributions = (similarity * nearest / bags.repeat_per_instance(bags.sum(nearest))) @ self.coef_
        return contributions, np.count_nonzero(nearest, axis=1) > 0

    def _find_witnesses(self, bags: Bags) -> tuple[np.ndarray, np.ndarray]:
        """Return the witness mask of the instances, and the threshold of each bag."""
        contributions, contributes = self._compute_contributions(bags)
        thresholds = -self.intercept_ / np.maximum(bags.sum(contributes), 1)
        return contributes & (contributions > bags.repeat_per_instance(thresholds)), thresholds
