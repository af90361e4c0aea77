"""Problem (4) for f(x) = w.x + b, without a kernel matrix: Newton's method on an augmented Lagrangian.

Each round maximises the dual minus the proximal term sum_j (a_j - anchor_j)^2 / (2 sigma C_j). In the primal, this
smooths the kinks of the loss over a width of 1 / sigma: the optimal a for given scores has a closed form, and the
gradient in (w, b) is (w - X'a, -sum a). Only instances on a smoothed kink contribute to the Hessian. The anchor is then
set to a, so the rounds converge to the exact optimum with bounded sigma.

A step costs two passes over X and one linear system. The number of steps depends little on C and n.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy import sparse

from mil.bags import Matrix
from mil.solvers.kernel.ratio import MIN_TOL, RatioProblem
from mil.solvers.linear.design import DesignMatrix

MAX_STEPS = 1000
MAX_SAMPLED_STEPS = 30  # later steps use the exact Hessian, since a sample can miss rare features
INITIAL_SIGMA, WARM_SIGMA, MAX_SIGMA, SIGMA_GROWTH = 1.0, 10.0, 1e6, 3.0
ROUND_TOL = 0.01  # a round ends when the Newton decrement is below this fraction of the proximal term
SEARCH_TOL, SEARCH_STEPS = 0.1, 40  # a line search ends when the slope is reduced by this factor


@dataclass(frozen=True)
class LinearFit:
    """`theta` is (w, b) in the coordinates of the design matrix. `a` is the last dual point, bounded by `cost`."""

    theta: np.ndarray
    a: np.ndarray
    cost: np.ndarray
    sigma: float
    objective: float
    gap: float
    n_iter: int
    converged: bool


def solve_linear(
    design: DesignMatrix, problem: RatioProblem, tol: float, max_iter: int, start: LinearFit | None = None
) -> LinearFit:
    """Take Newton steps until the relative duality gap is within `tol`.

    `problem.column` is each variable's row in `design`. `start` is a warm start, possibly for another C or epsilon.
    """
    if start is None:
        theta, smoothed = np.zeros(design.d + 1), _SmoothedLoss(problem, np.zeros(len(problem.cost)), INITIAL_SIGMA)
    else:
        # Active bounds mostly remain active, so a is rescaled with C unless no bound is active.
        anchor = start.a * (problem.cost / start.cost) if (np.abs(start.a) >= start.cost).any() else start.a
        theta, smoothed = start.theta, _SmoothedLoss(problem, anchor, min(start.sigma, WARM_SIGMA))
    f = design.dot(theta)[problem.column]
    best_theta, objective, bound = theta, np.inf, 0.0
    rounding_error = MIN_TOL + 1e-15 * problem.cost.sum()
    n_iter, limit, decrement = 0, min(max_iter, MAX_STEPS), np.inf
    while True:
        a, w = smoothed.get_dual_point(f), np.append(theta[:-1], 0.0)
        loss = problem.compute_loss(f)
        if (value := float(w @ w) / 2 + loss) < objective:
            best_theta, objective = theta, value
        max_gap = tol * objective + rounding_error
        # Test the cheap part of the gap first: the full gap takes a pass over X.
        if loss + a @ f - problem.compute_dual_terms(a) <= 2 * max_gap or n_iter == limit:
            bound = max(bound, _compute_lower_bound(design, problem, a))
        if objective - bound <= max_gap or n_iter == limit:
            gap = max(objective - bound, 0.0)
            return LinearFit(best_theta, a, problem.cost, smoothed.sigma, objective, gap, n_iter, bool(gap <= max_gap))
        if decrement <= ROUND_TOL * smoothed.compute_proximal_term(a):
            smoothed = _SmoothedLoss(problem, a, min(smoothed.sigma * SIGMA_GROWTH, MAX_SIGMA))
            a = smoothed.get_dual_point(f)
        descent = design.dot_transposed(np.bincount(problem.column, a, design.n)) - w
        G = smoothed.compute_hessian_factor(a, design.n)
        # Without instances on a kink the intercept has no curvature, so the line search sets its step size.
        damping = 0.0 if G.nnz else float(smoothed.rate.mean())
        step = design.solve_newton_system(G, descent, damping, n_iter < MAX_SAMPLED_STEPS)
        df, decrement = design.dot(step)[problem.column], float(descent @ step)
        length = _search_line(smoothed, f, df, float(w @ step), float(step[:-1] @ step[:-1]), decrement)
        theta, f, n_iter = theta + length * step, f + length * df, n_iter + 1


class _SmoothedLoss:
    """The loss of one round. Its gradient with respect to the scores is minus the dual point."""

    def __init__(self, problem: RatioProblem, anchor: np.ndarray, sigma: float) -> None:
        self.problem, self.anchor, self.sigma = problem, anchor, sigma
        self.rate = sigma * problem.cost

    def get_dual_point(self, f: np.ndarray) -> np.ndarray:
        p = self.problem
        return _compute_dual_point(f, self.anchor, self.rate, p.cost, p.starts, p.D, p.epsilon)

    def compute_proximal_term(self, a: np.ndarray) -> float:
        return float(np.sum((a - self.anchor) ** 2 / self.rate)) / 2

    def compute_hessian_factor(self, a: np.ndarray, n: int) -> Matrix:
        """Return G such that G'G is the Hessian of the loss with respect to the scores."""
        p = self.problem
        factors, members, starts = _find_free_groups(a, self.rate, p.cost, p.starts)
        return sparse.csr_array((factors, p.column[members], starts), shape=(len(starts) - 1, n))


def _compute_lower_bound(design: DesignMatrix, problem: RatioProblem, a: np.ndarray) -> float:
    """Return the dual objective after scaling down the larger-mass sign of `a`, so that sum a = 0."""
    above, below = np.maximum(a, 0), np.maximum(-a, 0)
    mass = min(above.sum(), below.sum())
    if mass == 0:
        return 0.0
    a = above * (mass / above.sum()) - below * (mass / below.sum())
    w = design.dot_transposed(np.bincount(problem.column, a, design.n))[:-1]
    return problem.compute_dual_terms(a) - float(w @ w) / 2


def _search_line(
    smoothed: _SmoothedLoss, f: np.ndarray, df: np.ndarray, slope_offset: float, curvature: float, decrement: float
) -> float:
    """Find an approximate root of the directional derivative, which starts at -`decrement` (Illinois method)."""
    if decrement <= 0:
        return 0.0
    low, low_slope, high, high_slope = 0.0, -decrement, np.inf, np.inf
    length, last_slope = 1.0, 0.0
    for _ in range(SEARCH_STEPS):
        slope = slope_offset + length * curvature - float(smoothed.get_dual_point(f + length * df) @ df)
        if abs(slope) <= SEARCH_TOL * decrement:
            return length
        damping = 0.5 if slope * last_slope > 0 else 1.0
        if slope < 0:
            low, low_slope, high_slope = length, slope, high_slope * damping
        else:
            high, high_slope, low_slope = length, slope, low_slope * damping
        length = 2 * low if high == np.inf else low + (high - low) * low_slope / (low_slope - high_slope)
        last_slope = slope
    return low


@njit(cache=True)
def _compute_dual_point(
    f: np.ndarray,
    anchor: np.ndarray,
    rate: np.ndarray,
    cost: np.ndarray,
    starts: np.ndarray,
    D: np.ndarray,
    epsilon: float,
) -> np.ndarray:
    """Maximise the non-quadratic dual terms minus a.f and the proximal term."""
    a = np.empty(len(f))
    for B in range(len(D)):
        first, end = starts[B], starts[B + 1]
        for j in range(first, end):
            a[j] = anchor[j] - rate[j] * (f[j] + epsilon)
        # Water-filling: the term D min(a) distributes a mass of rate * D over the smallest entries of the bag.
        level, last_count = np.inf, end - first + 1
        while True:
            total, count = rate[first] * D[B], 0
            for j in range(first, end):
                total += a[j] if a[j] <= level else 0.0
                count += a[j] <= level
            if count >= last_count or count == 0:
                break
            level, last_count = total / count, count
        for j in range(first, end):
            a[j] = min(max(a[j], level, 0.0), cost[j])
    for j in range(starts[-1], len(f)):
        unconstrained, shrinkage = anchor[j] - rate[j] * f[j], rate[j] * epsilon
        a[j] = min(max(unconstrained - shrinkage, 0.0), cost[j]) + max(min(unconstrained + shrinkage, 0.0), -cost[j])
    return a


@njit(cache=True)
def _find_free_groups(
    a: np.ndarray, rate: np.ndarray, cost: np.ndarray, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return CSR arrays with one row per free variable. Variables tied at a bag's minimum share one row."""
    factors, indices, ends = np.empty(len(a)), np.empty(len(a), np.int64), np.zeros(len(a) + 1, np.int64)
    tied, nnz, row_count = np.zeros(len(a), np.bool_), 0, 0
    for B in range(len(starts) - 1):
        first, end = starts[B], starts[B + 1]
        minimum = a[first:end].min()
        if 0 < minimum < cost[first]:
            for j in range(first, end):
                if a[j] == minimum:
                    tied[j], indices[nnz] = True, j
                    nnz += 1
            factors[ends[row_count] : nnz] = np.sqrt(rate[first] / (nnz - ends[row_count]))
            row_count += 1
            ends[row_count] = nnz
    for j in range(len(a)):
        if 0 < abs(a[j]) < cost[j] and not tied[j]:
            factors[nnz], indices[nnz] = np.sqrt(rate[j]), j
            nnz, row_count = nnz + 1, row_count + 1
            ends[row_count] = nnz
    return factors[:nnz], indices[:nnz], ends[: row_count + 1]
