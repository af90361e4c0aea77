"""The dual solver shared by SVR-SVM, SVR and the kernel SVMs. `working_set.DualProblem` states the problem.

Each round selects a working set, fetches its kernel rows, runs SMO on that dense block, and updates the gradient in
float64. Omitting inactive variables acts as shrinking, and the row cache bounds the memory. Rounding errors of a
float32 block do not accumulate, because each round starts from the float64 gradient.
"""

from dataclasses import dataclass

import numpy as np

from mil.solvers.kernel import smo, working_set
from mil.solvers.kernel.rows import RowCache
from mil.solvers.kernel.working_set import DualProblem, WorkingSet, add_rows, kernel_block, lay_out, slopes

MAX_ITER = 10_000_000
MAX_WORKING_SET = 3072
SINGLE_ROUND_SIZE = 512  # up to this many variables, one round on all of them is faster than several working sets
MIN_NEW_DIRECTIONS = 64  # minimum number of inactive up directions, and of down directions, added per round
ROUND_TOL = 0.02  # a round stops when the violation is reduced by this factor
SINGLE_ROUND_TOL = 1e-4  # the same for a round on all variables, limited by float32 accuracy


@dataclass(frozen=True)
class DualSolution:
    """f = K coef + intercept. `Ka`, `coef` and `scores` have one entry for each column of the kernel."""

    a: np.ndarray
    Ka: np.ndarray
    coef: np.ndarray
    intercept: float
    violation: float
    n_iter: int
    converged: bool

    @property
    def scores(self) -> np.ndarray:
        return self.Ka + self.intercept

    @property
    def squared_norm(self) -> float:
        """|w|^2."""
        return max(float(self.coef @ self.Ka), 0.0)


def make_box_problem(
    column: np.ndarray,
    lo: np.ndarray,
    hi: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    ridge: np.ndarray | None = None,
) -> DualProblem:
    """Create a problem without bag terms."""
    ridge = np.zeros(len(column)) if ridge is None else ridge
    return DualProblem(column, lo, hi, left, right, ridge, np.zeros(1, np.int64), np.zeros(0), np.zeros(0, np.int64))


def solve(
    rows: RowCache, problem: DualProblem, tol: float, max_iter: int = MAX_ITER, start: DualSolution | None = None
) -> DualSolution:
    """Solve until the optimality conditions hold to within `tol`.

    `start` is a warm start: the solution of any problem with the same kernel, columns and bags.
    """
    n_columns = rows.values.shape[1]
    if start is None:
        a, Ka = np.zeros(len(problem.column)), np.zeros(n_columns)
    else:
        a, Ka = _make_feasible(start.a, problem), start.Ka.copy()
        add_to_scores(rows, Ka, *working_set.compress_difference(problem, a, start.a))
    # A working set that fills the cache would evict the bag rows, which are the most expensive to recompute.
    limit = min(max(rows.capacity - len(problem.D), rows.capacity // 4), MAX_WORKING_SET)
    if rows.capacity >= n_columns and len(a) <= 2 * n_columns:
        limit = MAX_WORKING_SET  # all rows fit in the cache, even if variables share rows
    single_round = len(a) <= min(SINGLE_ROUND_SIZE, limit)
    n_iter, recent = 0, np.zeros(0, np.int64)
    while True:
        g, up, down, grouped = slopes(problem, a, Ka)
        min_up, min_down = up.min(), down.min()
        violation, intercept = -(min_up + min_down), (min_down - min_up) / 2
        if violation <= tol or n_iter >= max_iter:
            break
        if single_round:
            layout = lay_out(problem, np.ones(len(up), bool), grouped)
        else:
            layout, recent = _select_working_set(problem, a, up + intercept, down - intercept, grouped, limit, recent)
        block = _build_subproblem(rows, problem, layout, a, g + intercept)
        max_steps = min(max_iter - n_iter, 200 * len(block.a))  # compiled code cannot be interrupted by SIGINT
        reduction = SINGLE_ROUND_TOL if single_round else ROUND_TOL
        n_iter += smo.solve_subproblem(block, max(0.7 * tol, reduction * violation), max_steps)
        new_a = np.where(layout.position < 0, a, block.a[layout.position])
        if np.array_equal(new_a, a):  # the steps are below the floating-point resolution of a
            break
        add_to_scores(rows, Ka, *working_set.compress_difference(problem, new_a, a))
        a = new_a
    coef = np.bincount(problem.column, a, n_columns)
    return DualSolution(a, Ka, coef, float(intercept), max(float(violation), 0.0), n_iter, bool(violation <= tol))


def _make_feasible(a: np.ndarray, problem: DualProblem) -> np.ndarray:
    """Clip `a` to the bounds and restore sum a = 0. Both steps preserve ties."""
    clipped = np.clip(a, problem.lo, problem.hi)
    return a if np.array_equal(clipped, a) else balance_signs(clipped)


def balance_signs(a: np.ndarray) -> np.ndarray:
    """Scale down the entries of the sign with the larger total, so that sum a = 0."""
    above, below = a[a > 0].sum(), -a[a < 0].sum()
    if above == below:
        return a
    return np.where(a > 0 if above > below else a < 0, a * (min(above, below) / max(above, below)), a)


def add_to_scores(rows: RowCache, Ka: np.ndarray, ids: np.ndarray, coef: np.ndarray) -> None:
    """Compute Ka += coef @ K[ids] in place."""
    for batch, slots in rows.fetch_batches(ids):
        add_rows(Ka, rows.values, slots, coef[batch])


def _select_working_set(
    problem: DualProblem,
    a: np.ndarray,
    up: np.ndarray,
    down: np.ndarray,
    grouped: np.ndarray,
    limit: int,
    recent: np.ndarray,
) -> tuple[WorkingSet, np.ndarray]:
    """Select all free directions and the steepest of the others. Slopes are relative to the intercept.

    If that exceeds `limit`, select the steepest directions overall together with `recent`, those of the previous round.
    This prevents cycling between two working sets.
    """
    selected = up + down <= 1e-12
    max_count = max(MIN_NEW_DIRECTIONS, int(np.count_nonzero((a != 0) & ~grouped)) // 3)
    for slope in (np.where(selected, np.inf, up), np.where(selected, np.inf, down)):
        selected[find_smallest(slope, min(max_count, int(np.count_nonzero(slope < 0)) + MIN_NEW_DIRECTIONS))] = True
    layout = lay_out(problem, selected, grouped)
    count = max(limit // 4, 1)
    while len(layout.variable) > limit and count:
        steepest = np.concatenate((find_smallest(up, count), find_smallest(down, count)))
        selected[:] = False
        selected[steepest] = selected[recent[: 2 * count]] = True
        layout, count = lay_out(problem, selected, grouped), count * 3 // 4
        if len(layout.variable) <= limit:
            recent = steepest
    return layout, recent


def find_smallest(slope: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of the `count` smallest slopes below infinity. Unlike `argpartition`, break ties by index."""
    threshold = np.partition(slope, count)[count] if count < len(slope) else np.inf
    below = np.flatnonzero(slope < threshold)
    if len(below) == count or threshold == np.inf:
        return below
    return np.concatenate((below, np.flatnonzero(slope == threshold)))[:count]


def _build_subproblem(
    rows: RowCache, p: DualProblem, layout: WorkingSet, a: np.ndarray, f: np.ndarray
) -> smo.Subproblem:
    """Slopes are relative to the intercept, so that those of free variables remain accurate in float32."""
    slots = rows.fetch(layout.row)
    Q = kernel_block(p, layout, rows.values, slots)
    v = layout.variable
    mean = np.bincount(layout.position + 1, f, len(v) + 1)[1:] / layout.weight
    left, right = mean + p.left[v], mean + p.right[v]
    return smo.Subproblem(Q, a[v], layout.weight, p.lo[v], p.hi[v], left, right, layout.starts, p.D[layout.bags])
