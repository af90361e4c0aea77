"""Ins-KI-SVM: a convex relaxation of the choice of one key instance in each positive bag."""

from functools import partial
from typing import Any, ClassVar

import numpy as np

from mil.bags import Bags
from mil.kernels import compute_squared_norms
from mil.methods.base import InstanceClassifier, PoolScorer, Training
from mil.methods.base.kernel_machine import CACHE_SIZE, KernelExpansion, KernelMachine
from mil.solvers.kernel.gram import Gram
from mil.solvers.kisvm.kernels import KeyKernels
from mil.solvers.kisvm.mkl import MKLSolution, optimise_kernel_weights
from mil.solvers.kisvm.preconditioner import Landmarks
from mil.solvers.kisvm.svm import KeySVM
from mil.utils.cache import CacheSlot
from mil.utils.parameters import COUNT, FLAG, NON_NEGATIVE, POSITIVE, Rule

_LANDMARKS: CacheSlot[Landmarks] = CacheSlot("the negative instances' landmarks", latest_only=True)


class KISVM(InstanceClassifier, KernelMachine):
    """Key-instance SVM, in its instance-level form.

    From Li, Kwok, Tsang & Zhou 2009, "A convex method for locating regions of interest with multi-instance learning".
    With d assigning one key instance to each positive bag::

        minimise over d, w, rho  |w|^2 / 2 - rho + (C / 2) sum xi^2

    subject to w.phi >= rho - xi for keys and -w.phi >= rho - xi for negative instances. Exchanging the minimum over d
    with the dual maximum gives multiple kernel learning with one kernel per d. A cutting-plane method adds these
    kernels one at a time, starting from the uniform d. A bag's score is its maximum instance score.

    Parameters
    ----------
    C : float, default=1.0
        The penalty on the squared slack variables.
    kernel : {"rbf", "linear", "poly", "scaled_linear"}, default="rbf"
        The instance kernel, as in scikit-learn. "scaled_linear" is the linear kernel times `gamma`.
    gamma : float or str, default="scale"
        The kernel coefficient: a number, "scale", "auto", "median", or a multiple such as "scale/4".
    degree : int, default=3
        The degree of the polynomial kernel.
    coef0 : float, default=0.0
        The constant term of the polynomial kernel.
    min_rounds : int, default=5
        The number of cuts from which `min_change` applies. The method stops earlier if no d is violated.
    max_rounds : int, default=20
        The maximum number of cuts.
    min_change : float, default=0.01
        The relative change of the objective below which the method stops.
    tol : float, default=1e-3
        The relative duality gap of each multiple-kernel problem.
    cost_ratio : float, default=1.0
        Multiplies the cost of a positive bag. Since there is no intercept, this controls the decision threshold.
    balance : bool, default=True
        Whether to divide the cost of a negative instance by its bag's size, so that all bags have equal weight.
    class_weight : None, "balanced" or dict, default=None
        Class weights, which multiply C.
    pos_label : label, default=None
        The label of the bags that contain key instances. None infers it from the label names, or takes the last sorted.
    cache_size : float, default=1024.0
        The kernel cache size in MB. Fitting is much faster if it fits the rows of all negative instances.

    Attributes
    ----------
    function_ : KernelExpansion
        The fitted score of an instance.
    key_shares_ : ndarray
        The mixture of the assignments: a weight per instance of the positive training bags, with sum 1 in each bag.
    objective_path_ : ndarray of shape (n_iter_ + 1,)
        The relaxed objective at the start and after each cut. The last is that of the fitted model.
    n_iter_ : int
        The number of cuts made.
    converged_ : bool
        Whether the cuts met the stopping criterion, and the last multiple-kernel problem was solved to `tol`.
    instance_threshold_ : float
        The score above which an instance is a witness: 0.
    witness_rate_ : float
        The fraction of instances in positive training bags that are predicted to be witnesses.
    classes_ : ndarray of shape (2,)
        The sorted class labels.
    n_features_in_ : int
        The number of features per instance.

    Notes
    -----
    The paper was not available. The initialisation, the stopping criterion, the intercept (none for the RBF kernel, a
    constant feature for the linear one) and the prediction follow the authors' code for the bag-level form.
    Differences:

    - Both search locally for the most violated d. The authors make one pass over the bags, from earlier assignments or
      extremes along 20 principal axes. This search starts from earlier assignments or their top-scoring instances, and
      continues until no single change improves the result.
    - `balance` is an extension, so that one `cost_ratio` suits small and large bags.
    - The kernel weights are optimised by Newton's method, and scores are divided by rho, so the margin is 1.
    - The polynomial kernel also has a constant feature.

    Examples
    --------
    >>> import mil
    >>> bags = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[0, 0], [3, 3]], [[3, 4], [1, 0]]]  # witnesses near (3, 3)
    >>> model = mil.KISVM().fit(bags, [0, 0, 1, 1])
    >>> model.key_shares_.round().tolist()
    [0.0, 1.0, 1.0, 0.0]
    >>> model.predict([[[1, 1], [0, 0]], [[0, 1], [4, 3]]]).tolist()
    [0, 1]
    """

    _rules: ClassVar[dict[str, Rule]] = KernelMachine._rules | {
        "C": POSITIVE,
        "cost_ratio": POSITIVE,
        "balance": FLAG,
        "min_rounds": COUNT,
        "max_rounds": COUNT,
        "min_change": NON_NEGATIVE,
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        min_rounds: int = 5,
        max_rounds: int = 20,
        min_change: float = 0.01,
        tol: float = 1e-3,
        cost_ratio: float = 1.0,
        balance: bool = True,
        class_weight: Any = None,
        pos_label: Any = None,
        cache_size: float = CACHE_SIZE,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.min_rounds = min_rounds
        self.max_rounds = max_rounds
        self.min_change = min_change
        self.tol = tol
        self.cost_ratio = cost_ratio
        self.balance = balance
        self.class_weight = class_weight
        self.pos_label = pos_label
        self.cache_size = cache_size

    def _fit(self, data: Training) -> PoolScorer:
        positive_weight = self.cost_ratio * data.weights[data.positive]
        max_weight = max(positive_weight.max(), data.weights[~data.positive].max())
        gram = self._make_gram(data.bags, self.C * max_weight)
        columns, is_positive = gram.get_columns(data.bags), data.in_positive_bag
        weights = (
            data.bags.repeat_per_instance(data.weights / data.bags.sizes) if self.balance else data.instance_weights
        )
        # Duplicate negative instances are merged, and their weights are summed.
        negative_weight = np.bincount(columns[~is_positive], weights[~is_positive], gram.n)
        negatives = np.flatnonzero(negative_weight)
        constant = float(self.kernel != "rbf")
        kernels = _create_key_kernels(gram, data.positive_bags, negatives, constant)
        ridge = 1 / (self.C * np.append(positive_weight, negative_weight[negatives]))
        key = (self.balance, gram.rows.values.dtype)
        landmarks = partial(data.carry.fetch, _LANDMARKS, lambda: Landmarks(kernels, negative_weight[negatives]), key)
        diagonal = _compute_diagonal(gram, negatives) + constant
        fit = self._run_cutting_planes(KeySVM(kernels, ridge, self.tol, diagonal, landmarks))

        self.key_shares_ = kernels.compute_key_shares(fit.mu)
        coef = np.bincount(
            columns[is_positive], self.key_shares_ * kernels.bags.repeat_per_instance(fit.a[: kernels.p]), gram.n
        )
        coef[negatives] -= fit.a[kernels.p :]
        support = np.flatnonzero(coef)
        self.function_ = KernelExpansion(
            gram.kernel, gram.distinct.X[support], coef[support], constant * float(coef.sum())
        )
        by_column = kernels.evaluate_mixture(fit.mu, fit.a)
        self._warn_if_constant(by_column[columns])
        self._set_threshold(data, self._refine_signs(gram, columns, by_column[columns], is_positive))

        def score_bags(bags: Bags) -> np.ndarray:
            bag_columns = gram.get_columns(bags)
            is_near_zero = bags.repeat_per_instance(bags.max(by_column[bag_columns]) < self._get_rounding_error(gram))
            return self._aggregate_scores(
                bags, self._refine_signs(gram, bag_columns, by_column[bag_columns], is_near_zero)
            )

        return score_bags

    def _get_rounding_error(self, gram: Gram) -> float:
        """Bound the rounding error in the score of an instance that is far from all support vectors."""
        return float(gram.offset * np.finfo(np.float32).eps * np.abs(self.function_.coef).sum())

    def _refine_signs(self, gram: Gram, columns: np.ndarray, scores: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Recompute the scores in `mask` whose sign is within rounding error. Without an intercept, many are near 0."""
        if (uncertain := mask & (np.abs(scores) < self._get_rounding_error(gram))).any():
            f = self.function_
            scores[uncertain] = f.kernel.dot(gram.distinct.X[columns[uncertain]], f.vectors, f.coef) + f.intercept
        return scores

    def _run_cutting_planes(self, svm: KeySVM) -> MKLSolution:
        fit = svm.fit(np.ones(1), None)
        path = [-0.25 / fit.value]
        for cuts in range(1, self.max_rounds + 1):
            keys, squared_norm = svm.kernels.find_most_violated(fit.a, fit.squared_norms)
            if (squared_norm - fit.mu @ fit.squared_norms) / 2 <= self.tol * fit.value:
                break
            fit = optimise_kernel_weights(svm, svm.add(keys, fit), self.tol)
            path.append(-0.25 / fit.value)
            if cuts >= self.min_rounds and abs(path[-1] - path[-2]) < self.min_change * abs(path[-1]):
                break
        else:
            self._warn_unconverged(f"max_rounds={self.max_rounds} was reached. Increase max_rounds or min_change.")
        if not fit.is_optimal(self.tol):
            self._warn_unconverged("the kernel weights did not reach their optimum. Increase tol or decrease C.")
        self.objective_path_, self.n_iter_ = np.array(path), len(path) - 1
        return fit

    def _instance_scores(self, bags: Bags) -> np.ndarray:
        return self.function_(bags)


def _create_key_kernels(gram: Gram, positive_bags: Bags, negatives: np.ndarray, constant: float) -> KeyKernels:
    """Create the key kernels for the kernel plus `constant`. `negatives` are the columns of the negative instances."""
    columns = gram.get_columns(positive_bags)
    shift, diagonal = constant + gram.offset, _compute_diagonal(gram, columns) + constant
    return KeyKernels(gram.rows, shift, positive_bags, columns, diagonal, gram.get_bag_rows(positive_bags), negatives)


def _compute_diagonal(gram: Gram, columns: np.ndarray) -> np.ndarray:
    if gram.kernel.name == "rbf":
        return np.ones(len(columns))
    return gram.kernel.apply(compute_squared_norms(gram.distinct.X)[columns])
