"""Deterministic annealing (Gehler & Chapelle 2007): the base of AW-SVM, AL-SVM and ALP-SVM."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from mil.bags import Bags
from mil.methods.base import PoolScorer, Training
from mil.methods.instance_svm._alternation import AlternatingSVM, SVMSequence
from mil.solvers.beliefs import compute_mean_max_change
from mil.solvers.kernel.dual import DualSolution
from mil.solvers.kernel.gram import Gram
from mil.solvers.kernel.squared_path import SquaredPath
from mil.utils.cache import CacheSlot
from mil.utils.parameters import FLAG, Rule

# Temperatures are in units of C, so C cancels in the p step.
INITIAL_T, FINAL_T, COOLING_FACTOR = 10.0, 1e-8, 1.5
BELIEF_TOL = 0.01  # maximum change of a bag's beliefs: mean over bags while cooling, and maximum at T = 0

_FIRST_SVM: CacheSlot[DualSolution] = CacheSlot("first squared-hinge SVM")


class SquaredSVMSequence(SVMSequence):
    """Rounds with the squared hinge loss. `solution` is current only if `check` was set for the last round."""

    _path: SquaredPath

    def __init__(self, model: AlternatingSVM, data: Training, gram: Gram) -> None:
        super().__init__(model, data, gram)
        self._used_columns, example = np.unique(gram.get_columns(data.bags), return_inverse=True)
        self._examples = example[data.in_positive_bag]
        self.check = True

    def _solve_svm(self, positive: np.ndarray, negative: np.ndarray) -> np.ndarray:
        positive, negative = positive[self._used_columns], negative[self._used_columns]
        if self.count > 1:
            scores = self._path.solve(positive, negative, self.tol, self.check)
            self.solution = self._path.solution
            return scores

        def solve_first() -> DualSolution:
            path = self._create_path()
            path.solve(positive, negative, self.tol)
            return path.solution

        # A warm start from another problem would change the errors within tol, which annealing amplifies.
        key = positive.tobytes(), negative.tobytes(), self.tol, self.model.max_iter
        self.solution = self.carry.fetch(_FIRST_SVM, solve_first, key)
        self._path = self._create_path(self.solution)
        return self.solution.scores[self.columns]

    def _create_path(self, start: DualSolution | None = None) -> SquaredPath:
        return SquaredPath(self.gram.rows, self._used_columns, self._examples, self.model.max_iter, start)


class AnnealedSVM(AlternatingSVM):
    """Alternates between a squared-hinge SVM and beliefs p about the instances of positive bags.

    An entropy term with weight T smooths p. With `annealing`, T starts at 10 C and is divided by 1.5 whenever p
    converges, until p is close to its value at T = 0. The alternation then runs at T = 1e-8 C, which represents 0.
    """

    annealing: bool

    _rules: ClassVar[dict[str, Rule]] = AlternatingSVM._rules | {"annealing": FLAG}

    @abstractmethod
    def _init_beliefs(self, bags: Bags) -> np.ndarray: ...

    @abstractmethod
    def _fit_svm_step(self, svms: SVMSequence, p: np.ndarray) -> np.ndarray:
        """Fit f for the beliefs `p`, and return its scores in the positive bags."""

    @abstractmethod
    def _update_beliefs(self, svms: SVMSequence, scores: np.ndarray, T: float) -> np.ndarray:
        """Return the optimal beliefs for `scores`."""

    def _finalise_svm(self, svms: SVMSequence, p: np.ndarray) -> None:
        """Run any final step after the alternation."""

    def _fit(self, data: Training) -> PoolScorer:
        svms = SquaredSVMSequence(self, data, self._make_gram(data.bags))
        p = self._init_beliefs(svms.bags)
        if self.annealing:
            p = self._run_annealing(svms, p)
        svms.tol, svms.check, converged = self.tol, True, False
        for _ in range(self.max_rounds):
            last, p = p, self._update_beliefs(svms, self._fit_svm_step(svms, p), FINAL_T)
            if converged := bool(np.abs(p - last).max() <= BELIEF_TOL):
                break
        self._finalise_svm(svms, p)
        return self._store_solution(data, svms, converged)

    def _run_annealing(self, svms: SquaredSVMSequence, p: np.ndarray) -> np.ndarray:
        def get_tolerance(T: float) -> float:
            """An error in f changes p by about error / T, so a high temperature allows a larger tolerance."""
            return self.tol * min(max(50 * T, 1), 30)

        T, offsets = INITIAL_T, svms.bags.offsets
        svms.tol, svms.check = get_tolerance(T), False
        scores = self._fit_svm_step(svms, p)
        while T > FINAL_T:
            svms.tol = get_tolerance(T)
            for _ in range(self.max_rounds):
                proposed = self._update_beliefs(svms, scores, T)
                if compute_mean_max_change(proposed, p, offsets) <= BELIEF_TOL:
                    break
                p = proposed
                scores = self._fit_svm_step(svms, p)
            hard_p = self._update_beliefs(svms, scores, FINAL_T)
            if compute_mean_max_change(hard_p, proposed, offsets) <= BELIEF_TOL:
                break
            T /= COOLING_FACTOR
        return hard_p


def compute_squared_hinge(margins: np.ndarray) -> np.ndarray:
    return np.square(np.maximum(1 - margins, 0))
