"""Single-instance learning: a standard classifier on all instances, each labelled with its bag's label."""

from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.utils import get_tags

from mil.bags import Bags, Matrix, is_cheap_as_dense, to_dense
from mil.exceptions import InputError
from mil.methods.base import InstanceClassifier, PoolScorer, Training
from mil.methods.base.kernel_machine import CACHE_SIZE, KernelExpansion, KernelMachine
from mil.methods.base.wrapper import RowClassifierWrapper, score_rows
from mil.solvers.kernel.dual import MAX_ITER, DualSolution
from mil.solvers.kernel.svm import solve_svm
from mil.utils.cache import CacheSlot
from mil.utils.parameters import COUNT, NUMBER, POSITIVE, Rule

_SVM_PARAMETERS = ("C", "max_iter", *KernelMachine._shares)

_SOLUTION: CacheSlot[DualSolution] = CacheSlot("warm start of the instance SVM")
_FITTED: CacheSlot[tuple[Any, bool, np.ndarray]] = CacheSlot("the fitted classifier", latest_only=True)
_SCORES: CacheSlot[tuple[Any, np.ndarray]] = CacheSlot("a fitted classifier's scores", latest_only=True)


class SingleInstanceClassifier(InstanceClassifier, RowClassifierWrapper, KernelMachine):
    """Any classifier fitted on all instances with their bag's label. A bag's score is its maximum instance score.

    The baseline of Ray & Craven 2005, "Supervised versus multiple instance learning: an empirical comparison". An
    instance's score is the classifier's `decision_function`, or else its probability or 0/1 prediction minus 1/2.

    Parameters
    ----------
    estimator : classifier or None, default=None
        A scikit-learn classifier or pipeline, which is cloned. Set its parameters as `estimator__C`. None uses the
        built-in SVM, which solves the same problem as `SVC` and reuses kernel rows across a grid. The parameters from
        `C` to `cache_size` configure that SVM, and are an error together with another classifier.
    threshold : float, default=0.0
        The score above which an instance is a witness. The maximum of many scores is biased upwards, so 0 favours
        positive bags.
    C : float, default=1.0
        The penalty for margin violations.
    kernel : {"rbf", "linear", "poly", "scaled_linear"}, default="rbf"
        The instance kernel, as in scikit-learn. "scaled_linear" is the linear kernel times `gamma`.
    gamma : float or str, default="scale"
        The kernel coefficient: a number, "scale", "auto", "median", or a multiple such as "scale/4".
    degree : int, default=3
        The degree of the polynomial kernel.
    coef0 : float, default=0.0
        The constant term of the polynomial kernel.
    tol : float, default=0.001
        The SVM tolerance, as in scikit-learn. Below 1e-3, training uses float64 throughout.
    max_iter : int, default=10000000
        The maximum number of solver iterations.
    cache_size : float, default=1024.0
        The kernel cache size in MB.
    class_weight : None, "balanced" or dict, default=None
        Class weights, which each instance inherits from its bag. The classifier must accept `sample_weight`.
    pos_label : label or None, default=None
        The label of the bags that contain witnesses. None infers it from the label names, or takes the last sorted.
    random_state : int or None, default=0
        The seed for all components of `estimator` that have none.

    Attributes
    ----------
    function_ : KernelExpansion
        The fitted SVM, if `estimator` is None.
    estimator_ : classifier or None
        The fitted `estimator`. Its class 1 is `pos_label`.
    sparse_ : bool
        Whether `estimator_` receives sparse rows, which it does if it accepts them and dense rows would be large.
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

    Examples
    --------
    >>> import mil
    >>> bags = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[0, 0], [3, 3]], [[3, 4], [1, 0]]]  # witnesses near (3, 3)
    >>> model = mil.SingleInstanceClassifier(threshold=0.8).fit(bags, [0, 0, 1, 1])
    >>> model.predict([[[1, 1], [0, 1]], [[0, 1], [3, 3]]]).tolist()
    [0, 1]
    """

    _rules: ClassVar[dict[str, Rule]] = (
        RowClassifierWrapper._rules | KernelMachine._rules | {"threshold": NUMBER, "C": POSITIVE, "max_iter": COUNT}
    )

    def __init__(
        self,
        estimator: Any = None,
        *,
        threshold: float = 0.0,
        C: float = 1.0,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        max_iter: int = MAX_ITER,
        cache_size: float = CACHE_SIZE,
        class_weight: Any = None,
        pos_label: Any = None,
        random_state: int | None = 0,
    ) -> None:
        self.estimator = estimator
        self.threshold = threshold
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.tol = tol
        self.max_iter = max_iter
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.pos_label = pos_label
        self.random_state = random_state

    def check_parameters(self) -> None:
        super().check_parameters()
        defaults = SingleInstanceClassifier()
        changed = [name for name in _SVM_PARAMETERS if getattr(self, name) != getattr(defaults, name)]
        if changed and self.estimator is not None:
            raise InputError(
                f"{changed[0]} of {type(self).__name__} configures the built-in SVM and has no effect on "
                f"{type(self.estimator).__name__}. Set it on that estimator. In a config, start from method=sil_trees."
            )

    @property
    def memory_advice(self) -> str:  # type: ignore[override]
        return KernelMachine.memory_advice if self.estimator is None else RowClassifierWrapper.memory_advice

    def memory_needed(self, bags: Bags) -> float:
        if self.estimator is None:
            return super().memory_needed(bags)
        return 2.0 * (bags.nbytes if self._accepts_sparse() else 8 * bags.n_instances * bags.n_features)

    def _resolve_widths(self, bags: Bags) -> None:
        if self.estimator is None:
            super()._resolve_widths(bags)

    def _fit(self, data: Training) -> PoolScorer | None:
        if self.estimator is None:
            return self._fit_svm(data)
        # All thresholds reuse one fit.
        key = repr((type(self.estimator), self.estimator.get_params(), self.random_state))
        self.estimator_, self.sparse_, scores = data.carry.fetch(_FITTED, lambda: self._fit_estimator(data), key)
        self._store_solution(data, scores)
        return None

    def _fit_svm(self, data: Training) -> PoolScorer:
        cost, positive = self.C * data.instance_weights, data.in_positive_bag
        gram = self._make_gram(data.bags, self.C)
        columns, start = gram.get_columns(data.bags), data.carry.get(_SOLUTION)
        costs = cost * positive, cost * ~positive
        solution = solve_svm(gram.rows, columns, *costs, tol=self.tol, max_iter=self.max_iter, start=start)
        data.carry.put(_SOLUTION, solution)
        if not solution.converged:
            self._warn_unconverged("increase max_iter or tol, decrease C, or scale the features.")
        self.estimator_, self.function_, scores = None, KernelExpansion.from_solution(solution, gram), solution.scores
        self._store_solution(data, scores[columns])
        return lambda bags: self._aggregate_scores(bags, scores[gram.get_columns(bags)])

    def _fit_estimator(self, data: Training) -> tuple[Any, bool, np.ndarray]:
        as_sparse = self._accepts_sparse() and not is_cheap_as_dense(data.bags.X)
        rows = _get_rows(data.bags, as_sparse)
        model = self._fit_rows(self.estimator, rows, data.in_positive_bag, data.instance_weights)
        return model, as_sparse, score_rows(model, rows)

    def _accepts_sparse(self) -> bool:
        return hasattr(self.estimator, "__sklearn_tags__") and get_tags(self.estimator).input_tags.sparse

    def _store_solution(self, data: Training, scores: np.ndarray) -> None:
        self._warn_if_constant(scores)
        self._set_threshold(data, scores, self.threshold)

    def _instance_scores(self, bags: Bags) -> np.ndarray:
        model = self.estimator_
        if model is None:
            return self.function_(bags)
        return bags.get_cached(_SCORES, model, lambda: score_rows(model, _get_rows(bags, self.sparse_))).copy()


def _get_rows(bags: Bags, as_sparse: bool) -> Matrix:
    if not as_sparse:
        return to_dense(bags.X)
    X = sparse.csr_array(bags.X)
    return sparse.csr_matrix((X.data, X.indices, X.indptr), X.shape)  # narrows the indices to int32, as trees require
