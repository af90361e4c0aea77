"""The base of the methods that alternate between fitting an instance SVM and estimating the latent labels."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from mil.bags import Bags
from mil.methods.base import InstanceClassifier, PoolScorer, Training
from mil.methods.base.kernel_machine import CACHE_SIZE, KernelExpansion, KernelMachine
from mil.solvers.kernel.dual import MAX_ITER, DualSolution
from mil.solvers.kernel.gram import Gram
from mil.solvers.kernel.svm import solve_svm
from mil.utils.cache import CacheSlot
from mil.utils.parameters import COUNT, POSITIVE, Rule

_FIRST_SVM: CacheSlot[DualSolution] = CacheSlot("first SVM")


class SVMSequence:
    """A sequence of warm-started SVMs, in which only the costs of the positive bags' instances change."""

    solution: DualSolution

    def __init__(self, model: AlternatingSVM, data: Training, gram: Gram) -> None:
        self.model, self.gram, self.carry = model, gram, data.carry
        columns, is_positive = gram.get_columns(data.bags), data.in_positive_bag
        cost = model.C * data.instance_weights
        self.bags, self.columns, self.cost = data.positive_bags, columns[is_positive], cost[is_positive]
        self._negative_cost = np.bincount(columns[~is_positive], cost[~is_positive], gram.n)
        self.tol, self.count = model.tol, 0

    @cached_property
    def min_multiplicity(self) -> np.ndarray:
        """The multiplicity of the least frequent instance of each positive bag."""
        pairs = self.bags.owner * self.gram.n + self.columns
        _, inverse, counts = np.unique(pairs, return_inverse=True, return_counts=True)
        return self.bags.min(counts[inverse])

    def fit(self, as_positive: np.ndarray, as_negative: np.ndarray | float = 0.0) -> np.ndarray:
        """Fit with these fractions of each positive-bag instance's cost per class, and return their scores."""
        return self.fit_columns(self.columns, self.cost * as_positive, self.cost * as_negative)

    def fit_columns(self, columns: np.ndarray, positive_cost: np.ndarray, negative_cost: np.ndarray) -> np.ndarray:
        """Like `fit`, with the examples at `columns` in place of the positive bags' instances."""
        negative = self._negative_cost + np.bincount(columns, negative_cost, self.gram.n)
        self.count += 1
        return self._solve_svm(np.bincount(columns, positive_cost, self.gram.n), negative)

    def _solve_svm(self, positive: np.ndarray, negative: np.ndarray) -> np.ndarray:
        rows, columns, max_iter = self.gram.rows, np.arange(self.gram.n), self.model.max_iter
        start = self.solution if self.count > 1 else self.carry.get(_FIRST_SVM)
        self.solution = solve_svm(rows, columns, positive, negative, tol=self.tol, max_iter=max_iter, start=start)
        if self.count == 1:  # the first problem is convex, so it is a safe warm start for the next grid point
            self.carry.put(_FIRST_SVM, self.solution)
        return self.solution.Ka[self.columns] + self.solution.intercept

    def iterate_until_repeat(self, assignment: np.ndarray, update: Callable[[np.ndarray], np.ndarray]) -> bool:
        """Apply `update` to a discrete assignment until one repeats. Return False if `max_rounds` is reached.

        No round increases the objective, so a longer cycle contains only assignments with equal objectives.
        """
        seen = set()
        for _ in range(self.model.max_rounds):
            seen.add(assignment.tobytes())
            assignment = update(assignment)
            if assignment.tobytes() in seen:
                return True
        return False


class AlternatingSVM(InstanceClassifier, KernelMachine):
    """An instance SVM f with partly latent training labels. A bag's score is its maximum instance score."""

    _rules: ClassVar[dict[str, Rule]] = KernelMachine._rules | {
        "C": POSITIVE,
        "max_rounds": COUNT,
        "max_iter": COUNT,
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        max_rounds: int = 500,
        tol: float = 1e-3,
        max_iter: int = MAX_ITER,
        class_weight: Any = None,
        pos_label: Any = None,
        cache_size: float = CACHE_SIZE,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.max_rounds = max_rounds
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.pos_label = pos_label
        self.cache_size = cache_size

    def _store_solution(self, data: Training, svms: SVMSequence, converged: bool) -> PoolScorer:
        if not converged:
            self._warn_unconverged(f"the latent labels still change at max_rounds={self.max_rounds}. Increase it.")
        if not svms.solution.violation <= self.tol:
            self._warn_unconverged("increase max_iter or tol, decrease C, or scale the features.")
        gram, by_column = svms.gram, svms.solution.scores
        self.function_, self.n_iter_ = KernelExpansion.from_solution(svms.solution, gram), svms.count
        scores = by_column[gram.get_columns(data.bags)]
        self._warn_if_constant(scores)
        self._set_threshold(data, scores)
        return lambda bags: self._aggregate_scores(bags, by_column[gram.get_columns(bags)])

    def _instance_scores(self, bags: Bags) -> np.ndarray:
        return self.function_(bags)
