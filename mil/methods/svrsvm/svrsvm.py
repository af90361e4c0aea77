"""SVR-SVM: multiple-instance learning as convex likelihood-ratio estimation."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from mil.bags import Bags
from mil.exceptions import ConstantModelWarning
from mil.methods.base import BagClassifier, InstanceClassifier, PoolScorer, Training
from mil.methods.base.kernel_machine import CACHE_SIZE, KernelExpansion, KernelMachine
from mil.methods.base.parameter_checks import Dependencies
from mil.methods.base.threshold import compute_margin_shift
from mil.methods.svrsvm._feature_maps import IdentityMap, NystroemMap, fit_feature_map
from mil.methods.svrsvm._sorted_ratios import find_instance_threshold, sort_ratios
from mil.solvers.kernel.dual import MAX_ITER, DualSolution, solve
from mil.solvers.kernel.gram import Gram
from mil.solvers.kernel.precision import select_feature_dtype
from mil.solvers.kernel.ratio import RatioFit, RatioProblem, solve_by_alternation, solve_exactly
from mil.solvers.linear.design import DesignMatrix
from mil.solvers.linear.interior_point import solve_linear_svm
from mil.solvers.linear.ratio import LinearFit, solve_linear
from mil.theory import bag_bound
from mil.utils.cache import CacheSlot
from mil.utils.parameters import COUNT, FRACTION, NON_NEGATIVE, POSITIVE, SEED, Rule, one_of, optional
from mil.utils.targets import check_weights

_PROBLEM: CacheSlot[RatioProblem] = CacheSlot("problem (4) at C = 1")
_SOLUTION: CacheSlot[DualSolution] = CacheSlot("warm start of the dual solver")
_LINEAR_FIT: CacheSlot[LinearFit] = CacheSlot("warm start of the linear solver")
_FEATURES: CacheSlot[tuple[IdentityMap | NystroemMap, DesignMatrix]] = CacheSlot("explicit features")
_BAG_RULE: CacheSlot[tuple[np.ndarray, float, bool, float]] = CacheSlot("bag rule", latest_only=True)

FEATURE_SOLVERS = ("linear", "nystroem")
_CONVERGENCE_ADVICE = "increase max_iter or tol, decrease C, or scale the features."


class SVRSVM(InstanceClassifier, KernelMachine):
    """Li & Sminchisescu 2010, "Convex multiple-instance learning by estimating likelihood ratio".

    An SVR learns each instance's likelihood ratio f jointly with its targets eta (problem 4 of the paper):

        minimise  |w|^2 / 2 + C sum_j max(|f(x_j) - eta_j| - epsilon, 0)

    with eta = 0 in negative bags, and eta >= 0 summing to at least D(|B|) in each positive bag B. A linear SVM then
    classifies each bag by its sorted ratios. The default solver reaches the optimum; the paper's alternation does not.

    Parameters
    ----------
    C : float, default=10.0
        The weight of the loss.
    epsilon : float, default=0.1
        The half-width of the insensitive zone of the loss. A large value makes the optimum constant on large bags.
    kernel : {"rbf", "linear", "poly", "scaled_linear"}, default="rbf"
        The instance kernel, as in scikit-learn. "scaled_linear" is the linear kernel times `gamma`.
    gamma : float or str, default="scale"
        The kernel coefficient: a number; "scale" or "auto", as in scikit-learn; "median", for 1 / (2 x the median
        squared distance between training instances); or a multiple such as "scale/4".
    degree : int, default=3
        The degree of the polynomial kernel.
    coef0 : float, default=0.0
        The constant term of the polynomial kernel.
    bound : {"theorem", "hard"}, default="theorem"
        "theorem" takes D from Theorem 1; "hard" is constraint (1), D(m) = m.
    beta : float or None, default=None
        The beta of Theorem 1. If `beta` and `delta` are None, D is the paper's rounded formula for 2 and 0.05.
    delta : float or None, default=None
        The delta of Theorem 1.
    solver : {"smo", "alternation", "linear", "nystroem"}, default="smo"
        "smo" is exact, and "alternation" is the paper's algorithm. "linear" and "nystroem" are two names of a solver
        for large data that needs no kernel matrix. It is exact for kernel="linear", and uses Nystroem features
        otherwise.
    n_components : int, default=300
        The number of landmarks of the Nystroem features.
    random_state : int or None, default=0
        The seed for sampling the landmarks.
    init : {"uniform", "ones"}, default="uniform"
        The initial targets of the alternation: D / m, or 1.
    max_rounds : int, default=100
        The maximum number of alternation rounds.
    tol : float, default=0.001
        SMO stops when the optimality violation and the relative duality gap are both within `tol`. The alternation uses
        the relative change of the objective, and the linear solver uses only the gap.
    max_iter : int, default=10000000
        The maximum number of SMO steps, or of Newton steps (at most 1,000) for the linear solver.
    bag_C : float, default=1000.0
        The C of the bag classifier, which the paper calls "very large".
    class_weight : "balanced", dict or None, default=None
        "balanced" weights only the bag classifier, and divides its margin in the ratio of the class sizes. A dict by
        label multiplies `C` and `bag_C`, like `sample_weight`; that need not increase the recall on new bags.
    pos_label : label or None, default=None
        The label of the bags that contain witnesses. None infers it from the label names, or takes the last sorted.
    cache_size : float, default=1024.0
        The kernel cache size in MB.

    Attributes
    ----------
    objective_, duality_gap_ : float
        The primal objective in float64, and an upper bound on its distance from the optimum. With Nystroem features,
        this is the optimum on those features.
    n_iter_, converged_
        The number of solver steps or rounds, and whether the stopping criterion was met.
    ratio_ : KernelExpansion
        The fitted f, which consists of `support_vectors_`, `dual_coef_` and `intercept_`. For the linear solver, the
        vectors are the landmarks, or w alone.
    coef_ : ndarray
        w, for the linear kernel.
    bag_coef_, bag_intercept_
        The bag classifier, on ratios in descending order.
    instance_threshold_, witness_rate_ : float
        The ratio above which an instance is a witness, and the fraction of witnesses in positive training bags.
    classes_, pos_label_
        The sorted class labels, and the label of the bags that contain witnesses.

    Examples
    --------
    >>> import mil
    >>> bags = [[[k / 10], [5 + k / 10 if k % 2 else 1]] for k in range(12)]  # odd bags have a witness near 5
    >>> model = mil.SVRSVM().fit(bags, ["inactive", "active"] * 6)
    >>> model.predict([[[0.3], [5.4]], [[0.3], [0.8]]]).tolist()
    ['active', 'inactive']
    >>> model.predict_instances([[[0.3], [5.4]]])[0].tolist()
    ['inactive', 'active']
    """

    _rules: ClassVar[dict[str, Rule]] = KernelMachine._rules | {
        "C": POSITIVE,
        "epsilon": NON_NEGATIVE,
        "bound": one_of("theorem", "hard"),
        "beta": optional(NON_NEGATIVE),
        "delta": optional(FRACTION),
        "solver": one_of("smo", "alternation", "linear", "nystroem"),
        "n_components": COUNT,
        "random_state": SEED,
        "init": one_of("uniform", "ones"),
        "max_rounds": COUNT,
        "max_iter": COUNT,
        "bag_C": POSITIVE,
    }
    _dependencies: ClassVar[Dependencies] = KernelMachine._dependencies | {
        "beta": ("bound", ("theorem",)),
        "delta": ("bound", ("theorem",)),
        "init": ("solver", ("alternation",)),
        "max_rounds": ("solver", ("alternation",)),
        "n_components": ("solver", FEATURE_SOLVERS),
    }
    _shares: ClassVar[tuple[str, ...]] = (*KernelMachine._shares, "n_components", "random_state")

    def __init__(
        self,
        *,
        C: float = 10.0,
        epsilon: float = 0.1,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        bound: str = "theorem",
        beta: float | None = None,
        delta: float | None = None,
        solver: str = "smo",
        n_components: int = 300,
        random_state: int | None = 0,
        init: str = "uniform",
        max_rounds: int = 100,
        tol: float = 1e-3,
        max_iter: int = MAX_ITER,
        bag_C: float = 1000.0,
        class_weight: Any = None,
        pos_label: Any = None,
        cache_size: float = CACHE_SIZE,
    ) -> None:
        self.C = C
        self.epsilon = epsilon
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.bound = bound
        self.beta = beta
        self.delta = delta
        self.solver = solver
        self.n_components = n_components
        self.random_state = random_state
        self.init = init
        self.max_rounds = max_rounds
        self.tol = tol
        self.max_iter = max_iter
        self.bag_C = bag_C
        self.class_weight = class_weight
        self.pos_label = pos_label
        self.cache_size = cache_size

    @property
    def support_vectors_(self) -> Any:
        return self.ratio_.vectors

    @property
    def dual_coef_(self) -> np.ndarray:
        return self.ratio_.coef

    @property
    def coef_(self) -> np.ndarray:
        if self.ratio_.kernel.name != "linear":
            raise AttributeError("coef_ exists only for kernel='linear'.")
        return self.ratio_.vectors.T @ self.ratio_.coef

    @property
    def intercept_(self) -> float:
        return self.ratio_.intercept

    @property
    def memory_advice(self) -> str:  # type: ignore[override]
        if self.solver not in FEATURE_SOLVERS:
            return "decrease cache_size, or use solver='nystroem'"
        return BagClassifier.memory_advice if self.kernel == "linear" else "decrease n_components"

    def memory_needed(self, bags: Bags) -> float:
        padded_bytes = 5 * 8.0 * len(bags) * bags.sizes.max()  # the sorted ratios and their copies
        if self.solver not in FEATURE_SOLVERS:
            return padded_bytes + super().memory_needed(bags)
        width = 0 if self.kernel == "linear" else min(self.n_components, bags.n_instances)
        instance_bytes = np.dtype(select_feature_dtype(self.tol)).itemsize * width + 200.0
        return padded_bytes + 2 * bags.nbytes + instance_bytes * bags.n_instances + 48.0 * width**2

    def _fit(self, data: Training) -> PoolScorer:
        sizes = data.positive_bags.sizes
        D = sizes.astype(float) if self.bound == "hard" else bag_bound(sizes, self.beta, self.delta)
        fit_ratio = self._fit_ratio_on_features if self.solver in FEATURE_SOLVERS else self._fit_ratio
        get_ratios = fit_ratio(self._remove_balancing(data), D)
        ratios = get_ratios(data.bags)
        if not warn_if_degenerate(self.epsilon, D, sizes):
            self._warn_if_constant(ratios)
        self._fit_bag_rule(data, ratios)
        return lambda bags: self._aggregate_scores(bags, get_ratios(bags))

    def _remove_balancing(self, data: Training) -> Training:
        """Remove the "balanced" class weights, with which f would overfit the rare class."""
        if self.class_weight != "balanced":
            return data
        return replace(data, weights=data.weights / check_weights(None, "balanced", np.arange(2), data.positive))

    def _fit_ratio(self, data: Training, D: np.ndarray) -> Callable[[Bags], np.ndarray]:
        """Fit f, and return a function that looks up the ratios of any bags in the same pool."""
        gram = self._make_gram(data.bags, 0.0 if data.searching else self.C * data.weights.max())
        unit_problem = data.carry.fetch(_PROBLEM, lambda: build_ratio_problem(data, gram, 1.0, self.epsilon, D))
        problem = replace(unit_problem, cost=self.C * unit_problem.cost, D=D, epsilon=float(self.epsilon))
        start, advice = data.carry.get(_SOLUTION, gram.offset), _CONVERGENCE_ADVICE
        if self.solver == "alternation":
            bags = data.positive_bags
            targets = bags.repeat_per_instance(D / bags.sizes) if self.init == "uniform" else np.ones(bags.n_instances)
            fit = solve_by_alternation(gram.rows, problem, targets, self.tol, self.max_iter, self.max_rounds)
            advice = f"the alternation reached max_rounds={self.max_rounds} or max_iter. Increase them."
        elif data.searching:  # a search needs only predictions, not the objective
            solution = solve(gram.rows, problem.dual(), self.tol, self.max_iter, start)
            fit = RatioFit(solution, np.nan, np.nan, solution.n_iter, solution.converged)
        else:
            fit = solve_exactly(gram.rows, problem, self.tol, self.max_iter, start)
        if self.solver == "smo":
            data.carry.put(_SOLUTION, fit.solution, gram.offset)
        if not data.searching:
            fit = self._verify_fit(data.bags, gram, problem, fit)
        if not fit.converged:
            self._warn_unconverged(advice)
        self.ratio_, ratios = KernelExpansion.from_solution(fit.solution, gram), fit.solution.scores
        self.objective_, self.duality_gap_, self.n_iter_ = fit.objective, fit.gap, fit.n_iter
        return lambda bags: ratios[gram.get_columns(bags)]

    def _verify_fit(self, bags: Bags, gram: Gram, problem: RatioProblem, fit: RatioFit) -> RatioFit:
        """Recompute the duality gap in float64. If it is too large, continue solving on a float64 kernel."""

        def recompute_gap(fit: RatioFit) -> RatioFit:
            solution = gram.recompute_scores(fit.solution)
            objective = problem.compute_objective(solution)
            bound = problem.compute_lower_bound(solution) if self.solver == "smo" else fit.objective - fit.gap
            gap = max(objective - bound, 0.0)
            is_within_tol = self.solver != "smo" or gap <= problem.compute_max_gap(objective, self.tol)
            return RatioFit(solution, objective, gap, fit.n_iter, fit.converged and is_within_tol)

        verified = recompute_gap(fit)
        if verified.converged or not fit.converged:
            return verified
        rows = self._make_gram(bags, np.inf).rows
        refined = solve_exactly(rows, problem, self.tol / 2, self.max_iter - fit.n_iter, verified.solution)
        return recompute_gap(replace(refined, n_iter=fit.n_iter + refined.n_iter))

    def _fit_ratio_on_features(self, data: Training, D: np.ndarray) -> Callable[[Bags], np.ndarray]:
        def make_features() -> tuple[IdentityMap | NystroemMap, DesignMatrix]:
            features = fit_feature_map(data.bags.X, self._make_kernel(data.bags), self.n_components, self.random_state)
            return features, DesignMatrix(features(data.bags.X, select_feature_dtype(self.tol)))

        features, design = data.carry.fetch(_FEATURES, make_features)
        rows = np.argsort(~data.in_positive_bag, kind="stable")
        cost, starts = self.C * data.instance_weights[rows], data.positive_bags.offsets
        problem = RatioProblem(rows, cost, starts, D, np.zeros(0, np.int64), float(self.epsilon))
        fit = solve_linear(design, problem, self.tol, self.max_iter, data.carry.get(_LINEAR_FIT))
        data.carry.put(_LINEAR_FIT, fit)
        w, intercept = design.unpack_weights(fit.theta)
        self.ratio_ = features.to_expansion(w, intercept)
        # The solver's features may be float32, so the objective is recomputed from the float64 model.
        self.objective_ = float(w @ w) / 2 + problem.compute_loss(self.ratio_(data.bags)[rows])
        self.duality_gap_, self.n_iter_ = max(self.objective_ - (fit.objective - fit.gap), 0.0), fit.n_iter
        if (
            not fit.converged
            or self.duality_gap_ > max(fit.gap, problem.compute_max_gap(self.objective_, self.tol)) * 1.01
        ):
            self._warn_unconverged(_CONVERGENCE_ADVICE)
        return self.ratio_

    def _fit_bag_rule(self, data: Training, ratios: np.ndarray) -> None:
        def fit() -> tuple[np.ndarray, float, bool, float]:
            vectors = sort_ratios(data.bags, ratios, int(data.bags.sizes.max()))
            coef, intercept, converged = solve_linear_svm(vectors, data.positive, self.bag_C * data.weights)
            if self.class_weight == "balanced":
                intercept += compute_margin_shift(data.positive)
            predicted = vectors @ coef + intercept > 0
            return coef, intercept, converged, find_instance_threshold(data.bags, ratios, data.positive, predicted)

        # If no coefficient is at its bound, a larger C gives the same ratios, and hence the same bag classifier.
        rule = data.carry.fetch(_BAG_RULE, fit, (ratios.tobytes(), self.bag_C))
        self.bag_coef_, self.bag_intercept_, converged, threshold = rule
        if not converged:
            self._warn_unconverged("the bag classifier did not reach its optimum. Decrease bag_C.")
        self._set_threshold(data, ratios, threshold)

    def _instance_scores(self, bags: Bags) -> np.ndarray:
        return self.ratio_(bags)

    def _aggregate_scores(self, bags: Bags, instance_scores: np.ndarray) -> np.ndarray:
        return sort_ratios(bags, instance_scores, len(self.bag_coef_)) @ self.bag_coef_ + self.bag_intercept_


def build_ratio_problem(data: Training, gram: Gram, C: float, epsilon: float, D: np.ndarray) -> RatioProblem:
    """Build problem (4) on `data`. Duplicate negative instances are merged, and their weights are summed."""
    columns, positive = gram.get_columns(data.bags), data.in_positive_bag
    negative_weight = np.bincount(columns[~positive], data.instance_weights[~positive], gram.n)
    negatives = np.flatnonzero(negative_weight)
    return RatioProblem(
        column=np.concatenate((columns[positive], negatives)),
        cost=C * np.concatenate((data.instance_weights[positive], negative_weight[negatives])),
        starts=data.positive_bags.offsets,
        D=D,
        bag_row=gram.get_bag_rows(data.positive_bags),
        epsilon=float(epsilon),
    )


def warn_if_degenerate(epsilon: float, D: np.ndarray, sizes: np.ndarray) -> bool:
    """Warn and return True if f = epsilon has zero loss, that is, if 2 epsilon m >= D(m) in every positive bag."""
    limit = float(np.max(D / (2 * sizes)))
    if epsilon >= limit:
        warnings.warn(
            f"epsilon={epsilon:g} makes the optimum a constant function, which has zero loss on bags of this size. "
            f"Decrease epsilon to well below {np.ceil(limit * 1e4 - 1) / 1e4:g}, its largest non-degenerate value.",
            ConstantModelWarning,
            stacklevel=2,
        )
    return epsilon >= limit
