"""A sequence of squared-hinge SVMs with slowly changing costs, as in deterministic annealing.

The support vectors and the examples closest to their margins form a working set, whose kernel block is reused between
SVMs. `coordinate.run_sweeps` solves on that block. A check then scores all columns in float64, and the working set is
rebuilt if an example outside it violates its margin.

If the support vectors exceed one block, or coordinate descent converges slowly, the solver falls back to `solve_svm`.
"""

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np

from mil.solvers.kernel.centred_block import CentredBlock
from mil.solvers.kernel.coordinate import compute_residuals, extrapolate_solution, restrict_orders, run_sweeps
from mil.solvers.kernel.dual import MAX_ITER, DualSolution, add_to_scores, balance_signs, find_smallest
from mil.solvers.kernel.rows import RowCache
from mil.solvers.kernel.svm import drop_negligible_costs, solve_svm

MAX_BLOCK_SIZE = 4096
SPARE_FRACTION, MIN_SPARE = 0.1, 128  # inactive examples in a new working set: relative and minimum number
SHRINK_FRACTION = 0.8  # a working set is rebuilt when this fraction of it would suffice
OUTSIDE_TOL = 0.1  # a descent stops at this fraction of the largest residual outside the working set
SWEEPS_PER_DIGIT, MAX_CHECKS = 60, 40  # above these limits SMO is faster
MAX_CONDITION = 50.0  # limit on cost * kernel diagonal, with which the number of sweeps grows
ORDER_COUNT = 16


class SquaredPath:
    """Minimises |w|^2 / 2 + sum_j [positive_j max(1 - f_j, 0)^2 + negative_j max(1 + f_j, 0)^2], repeatedly.

    Example j has the kernel column `columns[j]`, and the columns must be distinct. `solve` returns the scores of the
    `tracked` examples, and only their costs may change. `start` is any solution on the same columns.
    """

    def __init__(
        self,
        rows: RowCache,
        columns: np.ndarray,
        tracked: np.ndarray,
        max_iter: int = MAX_ITER,
        start: DualSolution | None = None,
    ) -> None:
        n = rows.values.shape[1]
        self.rows, self.columns, self.tracked, self.max_iter = rows, columns, tracked, max_iter
        self.solution = start or DualSolution(np.zeros(2 * n), np.zeros(n), np.zeros(n), 0.0, np.inf, 0, False)
        self.uses_smo = False
        self._block: CentredBlock | None = None
        self._is_dirty = False  # whether the working set has updates that `solution` lacks

    def solve(self, positive: np.ndarray, negative: np.ndarray, tol: float, check: bool = True) -> np.ndarray:
        """Solve to within `tol`, and store the result in `solution`.

        With `check=False`, the other examples are scored and `solution` is updated only if one of them may violate its
        margin.
        """
        if not self.uses_smo:
            P, N = 2 * drop_negligible_costs(positive), 2 * drop_negligible_costs(negative)
            scores = self._solve_by_descent(P, N, tol / 2, check)
            if scores is not None:
                return scores
            self.uses_smo, self._block = True, None
        self.solution = solve_svm(
            self.rows,
            self.columns,
            positive,
            negative,
            squared=True,
            tol=tol,
            max_iter=self.max_iter,
            start=self.solution,
        )
        return self.solution.scores[self.columns[self.tracked]]

    def _solve_by_descent(self, P: np.ndarray, N: np.ndarray, tol: float, check: bool) -> np.ndarray | None:
        """Return the tracked scores, or None to fall back to SMO."""
        steps, sweep_limit = 0, int(SWEEPS_PER_DIGIT * max(-math.log10(tol), 2))
        for _ in range(MAX_CHECKS):
            inner_tol = tol
            if not self._is_dirty:
                a, f = self.solution.coef[self.columns], self.solution.scores[self.columns]
                errors = compute_residuals(P, N, a, f)
                if steps and (max_error := float(errors.max())) <= tol:
                    self.solution = replace(self.solution, violation=2 * max_error, n_iter=steps, converged=True)
                    return f[self.tracked]
                self._load_working_set(P, N, a, f, errors > tol, keep_tracked=not check)
                if self._block is not None:  # the factor 0.8 allows for the check, which restores sum a = 0
                    inner_tol = max(0.8 * tol, OUTSIDE_TOL * errors[self._block.position < 0].max(initial=0.0))
            if (block := self._block) is None:
                return None
            costs, size = (P[block.members], N[block.members]), len(block.members)
            if not steps:
                extrapolate_solution(costs[0], self._a, self._f, self._history)
            max_sweeps = min(sweep_limit, (self.max_iter - steps) // size)
            sweeps = run_sweeps(block.Q, block.penalty, self._orders, *costs, self._a, self._f, inner_tol, max_sweeps)
            if not sweeps:
                return None
            steps, self._is_dirty = steps + sweeps * size, True
            if not (check or inner_tol > tol or self._is_stale(tol)):
                return self._f[self._tracked_positions]
            self._update_solution(self.columns[block.members])
        return None

    def _load_working_set(
        self, P: np.ndarray, N: np.ndarray, a: np.ndarray, f: np.ndarray, violating: np.ndarray, keep_tracked: bool
    ) -> None:
        """Load `a` and `f` into a working set. Set `_block` to None if it would be too large or ill-conditioned."""
        outside_margin = np.minimum(np.where(P > 0, f - 1, np.inf), np.where(N > 0, -1 - f, np.inf))
        active = a != 0
        active[self.tracked] |= keep_tracked or (P[self.tracked] > 0) & (f[self.tracked] < 1)
        active_count, limit = int(np.count_nonzero(active)), min(MAX_BLOCK_SIZE, self.rows.capacity, len(f))
        if limit < min(active_count + MIN_SPARE, len(f)):
            self._block = None
            return
        entering = min(int(np.count_nonzero(outside_margin[~active] < 0)), max(active_count // 2, 4 * MIN_SPARE))
        size, block = min(_add_spare(active_count + entering), limit), self._block
        required = active | violating
        if block is None or size < SHRINK_FRACTION * len(block.members) or (block.position[required] < 0).any():
            shuffled = _get_permutations(len(f))[0]  # break ties randomly: the first bags are a biased sample
            members = np.sort(shuffled[find_smallest(np.where(active, -np.inf, outside_margin)[shuffled], size)])
            if block is not None and len(members) <= block.capacity:
                block.set_members(members)
            else:  # each sweep divides the intercept error by about 1 + penalty * total cost
                block = self._block = None  # release the old block before allocating the new one
                capacity, min_penalty = min(2 * size, limit), 4 / (P + N)[members].sum()
                block = self._block = CentredBlock(self.rows, self.columns, members, capacity, min_penalty)
                if block.mean_diagonal * np.median((P + N)[members]) > MAX_CONDITION:
                    self._block = None
                    return
            self._orders = restrict_orders(_get_permutations(len(f)), block.position, len(members))
            self._history = np.array([values[block.members] for values in (a, f, P, np.zeros(len(f)))])
        self._a, self._f, self._tracked_positions = a[block.members], f[block.members], block.position[self.tracked]
        self._inactive = np.flatnonzero(~active[block.members])
        self._max_scores = self._f[self._inactive] + outside_margin[block.position < 0].min(initial=np.inf)

    def _is_stale(self, tol: float) -> bool:
        """Return whether an example outside the block may violate its margin, or many members are inactive."""
        untracked_count = np.count_nonzero(self._a) - np.count_nonzero(self._a[self._tracked_positions])
        exceeded = np.count_nonzero(self._f[self._inactive] > self._max_scores + tol)
        return bool(exceeded or _add_spare(int(untracked_count) + len(self.tracked)) < SHRINK_FRACTION * len(self._a))

    def _update_solution(self, columns: np.ndarray) -> None:
        """Update `solution` for all columns, in float64, from the coefficients of the members."""
        last = self.solution
        coef, Ka = np.zeros(len(last.coef)), last.Ka.copy()
        coef[columns] = balance_signs(self._a)
        changed = np.flatnonzero(coef != last.coef)
        add_to_scores(self.rows, Ka, changed, coef[changed] - last.coef[changed])
        by_label = np.concatenate((np.maximum(coef, 0), np.minimum(coef, 0)))  # the variable layout of `solve_svm`
        self.solution = DualSolution(by_label, Ka, coef, float(np.mean(self._f - Ka[columns])), np.inf, 0, False)
        self._is_dirty = False


def _add_spare(count: int) -> int:
    return count + max(MIN_SPARE, int(SPARE_FRACTION * count))


@lru_cache(4)
def _get_permutations(n: int) -> np.ndarray:
    """Return random sweep orders. A single fixed order converges at least ten times more slowly."""
    return np.random.default_rng(0).permuted(np.tile(np.arange(n, dtype=np.int32), (ORDER_COUNT, 1)), axis=1)
