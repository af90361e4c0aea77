"""The weighted SVM, on the shared dual solver."""

from dataclasses import replace

import numpy as np

from mil.solvers.kernel.dual import MAX_ITER, DualSolution, make_box_problem, solve
from mil.solvers.kernel.rows import RowCache
from mil.solvers.kernel.working_set import DualProblem

MIN_RELATIVE_COST = 1e-8  # costs below this fraction of the class maximum have no effect, but slow the solver
MAX_MERGED_SCORE = 0.95  # examples with a smaller initial |f| are assumed to stay within both margins


def solve_svm(
    rows: RowCache,
    columns: np.ndarray,
    positive_cost: np.ndarray,
    negative_cost: np.ndarray,
    *,
    squared: bool = False,
    tol: float = 1e-3,
    max_iter: int = MAX_ITER,
    start: DualSolution | None = None,
) -> DualSolution:
    """Minimise |w|^2 / 2 + sum_j [positive_cost_j l(f_j) + negative_cost_j l(-f_j)].

    l is the hinge loss max(1 - t, 0), or its square. Example j has the kernel column `columns[j]`, and may have a cost
    in both classes. `start` is a warm start: any solution on the same kernel, for any examples and costs.
    """
    n = rows.values.shape[1]
    cost = np.concatenate([drop_negligible_costs(np.bincount(columns, c, n)) for c in (positive_cost, negative_cost)])
    sign = np.repeat([1.0, -1.0], n)
    bound, ridge = cost, None
    if squared:
        bound, ridge = np.where(cost > 0, np.inf, 0.0), np.divide(0.5, cost, np.zeros(2 * n), where=cost > 0)
    lo, hi = np.where(sign < 0, -bound, 0.0), np.where(sign > 0, bound, 0.0)
    problem = make_box_problem(np.tile(np.arange(n), 2), lo, hi, -sign, -sign, ridge)
    if squared:
        paired = (cost[:n] > 0) & (cost[n:] > 0)
        if start is not None:
            paired &= np.abs(start.scores) < MAX_MERGED_SCORE
        if 10 * np.count_nonzero(paired) > np.count_nonzero(cost):
            start = _solve_merged(rows, problem, cost, np.flatnonzero(paired), tol, max_iter, start)
            solution = solve(rows, problem, tol, max_iter - start.n_iter, start)
            return replace(solution, n_iter=start.n_iter + solution.n_iter)
    return solve(rows, problem, tol, max_iter, start)


def drop_negligible_costs(cost: np.ndarray) -> np.ndarray:
    """Set the negligible costs of one class to 0."""
    if (largest := cost.max()) <= 0:
        raise ValueError("An SVM requires an example with a positive cost in each class.")
    return np.where(cost > MIN_RELATIVE_COST * largest, cost, 0.0)


def _solve_merged(
    rows: RowCache,
    problem: DualProblem,
    cost: np.ndarray,
    plus: np.ndarray,
    tol: float,
    max_iter: int,
    start: DualSolution | None,
) -> DualSolution:
    """Compute a warm start for `problem` by merging the two variables of each example in `plus`.

    For |f| <= 1, the two squared hinges of an example sum to one parabola. If that holds for all merged examples, the
    result is optimal.
    """
    minus = plus + len(cost) // 2
    total = cost[plus] + cost[minus]
    target = (cost[plus] - cost[minus]) / total
    lo, slope, ridge = problem.lo.copy(), problem.left.copy(), problem.ridge.copy()
    lo[plus], lo[minus], slope[plus], ridge[plus] = -np.inf, 0.0, -target, 0.5 / total
    if start is not None:
        a = start.a.copy()
        a[plus], a[minus] = a[plus] + a[minus], 0.0
        start = replace(start, a=a)
    merged = solve(rows, make_box_problem(problem.column, lo, problem.hi, slope, slope, ridge), tol, max_iter, start)
    a, net = merged.a.copy(), merged.a[plus]
    f = target - ridge[plus] * net
    a[plus] = np.where(np.abs(f) < 1, 2 * cost[plus] * (1 - f), 0.0).clip(np.maximum(net, 0.0))
    a[minus] = net - a[plus]
    return replace(merged, a=a)
