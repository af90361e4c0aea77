"""Problem (4) of Li & Sminchisescu 2010, solved exactly or by the paper's alternation.

    minimise  |w|^2 / 2 + sum_j C_j max(|f(x_j) - eta_j| - epsilon, 0)

over f and the targets eta. The targets are 0 in negative bags. In a positive bag B they are non-negative and sum to at
least D_B. docs/svrsvm.md derives the dual.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit

from mil.solvers.kernel.dual import DualSolution, make_box_problem, solve
from mil.solvers.kernel.rows import RowCache
from mil.solvers.kernel.working_set import DualProblem

MIN_TOL = 1e-12


@dataclass(frozen=True)
class RatioProblem:
    """The instances of the positive bags come first, delimited by `starts`, followed by the negative instances."""

    column: np.ndarray
    cost: np.ndarray
    starts: np.ndarray
    D: np.ndarray
    bag_row: np.ndarray
    epsilon: float

    def dual(self) -> DualProblem:
        n = len(self.cost)
        lo = np.where(np.arange(n) < self.starts[-1], 0.0, -self.cost)
        slope = np.full(n, self.epsilon)
        return DualProblem(self.column, lo, self.cost, -slope, slope, np.zeros(n), self.starts, self.D, self.bag_row)

    def compute_loss(self, f: np.ndarray) -> float:
        """Return the loss at the optimal targets for the scores `f`."""
        first, end = self.starts[:-1], self.starts[-1]
        u = f[:end] + self.epsilon
        bag_losses = np.maximum(np.add.reduceat(np.maximum(-u, 0), first), self.D - np.add.reduceat(u, first))
        return float(self.cost[first] @ bag_losses + self.cost[end:] @ np.maximum(np.abs(f[end:]) - self.epsilon, 0))

    def compute_dual_terms(self, a: np.ndarray) -> float:
        """Return the dual objective without its quadratic term."""
        minima = np.minimum.reduceat(a[: self.starts[-1]], self.starts[:-1])
        return float(self.D @ minima - self.epsilon * np.abs(a).sum())

    def compute_objective(self, solution: DualSolution) -> float:
        return solution.squared_norm / 2 + self.compute_loss(solution.scores[self.column])

    def compute_lower_bound(self, feasible: DualSolution) -> float:
        return self.compute_dual_terms(feasible.a) - feasible.squared_norm / 2

    def compute_max_gap(self, objective: float, tol: float) -> float:
        return tol * objective + MIN_TOL * float(self.cost.sum())


@dataclass(frozen=True)
class RatioFit:
    solution: DualSolution
    objective: float
    gap: float
    n_iter: int
    converged: bool


def solve_exactly(
    rows: RowCache,
    problem: RatioProblem,
    tol: float,
    max_iter: int,
    start: DualSolution | None = None,
    certify: bool = True,
) -> RatioFit:
    """Solve the dual to `tol`. With `certify`, continue until the relative duality gap is also within `tol`.

    The gap is the stricter criterion for a large C, which multiplies every error in f.
    """
    dual, n_iter, inner_tol = problem.dual(), 0, tol
    while True:
        start = solve(rows, dual, inner_tol, max_iter - n_iter, start)
        n_iter += start.n_iter
        objective = problem.compute_objective(start)
        gap = max(objective - problem.compute_lower_bound(start), 0.0)
        max_gap = problem.compute_max_gap(objective, tol)
        is_optimal = start.violation <= tol and (not certify or gap <= max_gap)
        if is_optimal or not start.converged or inner_tol <= MIN_TOL:
            return RatioFit(start, objective, gap, n_iter, is_optimal)
        inner_tol = max(start.violation * min(0.5, 0.7 * max_gap / gap), MIN_TOL)


def solve_by_alternation(
    rows: RowCache, problem: RatioProblem, targets: np.ndarray, tol: float, max_iter: int, max_rounds: int
) -> RatioFit:
    """Alternate between an SVR on the targets and the projection of its scores onto the bag constraints.

    It stops when the relative change of the objective is below `tol`. The result need not be optimal: the objective is
    not smooth, so a joint step may improve a point that neither step improves alone.
    """
    eta, solution, objective = np.zeros(len(problem.cost)), None, np.inf
    eta[: len(targets)] = targets
    rounds, converged = 0, False
    while rounds < max_rounds and not converged:
        left, right = -eta - problem.epsilon, problem.epsilon - eta
        svr = make_box_problem(problem.column, -problem.cost, problem.cost, left, right)
        solution = solve(rows, svr, tol / max(1.0, problem.cost.max()), max_iter, solution)
        eta[: len(targets)] = project_targets(solution.scores[problem.column], problem.starts, problem.D)
        previous, objective = objective, problem.compute_objective(solution)
        rounds, converged = rounds + 1, abs(previous - objective) <= tol * objective
    assert solution is not None
    # Clipping the SVR coefficients gives a feasible dual point, and hence a valid but loose gap.
    feasible = solve(rows, problem.dual(), tol, 0, solution)
    gap = objective - max(problem.compute_lower_bound(feasible), 0.0)
    return RatioFit(solution, objective, max(gap, 0.0), rounds, converged and solution.converged)


@njit(cache=True)
def project_targets(f: np.ndarray, starts: np.ndarray, D: np.ndarray) -> np.ndarray:
    """Project `f` onto the feasible targets: max(f + t, 0) per bag, with the smallest t >= 0 whose sum reaches D."""
    eta = np.empty(starts[-1])
    for B in range(len(D)):
        # Recompute the shift without the scores that it leaves below 0, until their number is stable.
        t, last_count = np.inf, -1
        while True:
            total, count = 0.0, 0
            for j in range(starts[B], starts[B + 1]):
                if f[j] + t > 0:
                    total += f[j]
                    count += 1
            if count == last_count:
                break
            t, last_count = min(t, (D[B] - total) / count), count
        for j in range(starts[B], starts[B + 1]):
            eta[j] = max(f[j] + max(t, 0.0), 0.0)
    return eta
