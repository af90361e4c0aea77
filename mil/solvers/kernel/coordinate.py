"""Coordinate descent on the dual of a squared-hinge SVM, on a small dense block of the kernel.

An example with cost P / 2 as a positive and N / 2 as a negative is optimal when its coefficient is

    a = P max(1 - f, 0) - N max(1 + f, 0).

A step solves this for one example and reads one kernel row. The method of multipliers enforces sum a = 0: a constant
added to the block penalises the sum, and the intercept is updated after each sweep. The order of the steps is fixed in
advance, so it does not depend on rounding errors.
"""

import numpy as np
from numba import njit

OVER_RELAXATION = 1.35
MIN_RELATIVE_STEP = 1e-3  # steps that reduce the residual by less than this fraction of `tol` are skipped


@njit(cache=True, error_model="numpy")
def compute_residuals(P: np.ndarray, N: np.ndarray, a: np.ndarray, f: np.ndarray) -> np.ndarray:
    """Return each coefficient's optimality residual, in units of f."""
    out = np.empty(len(a))
    for j in range(len(a)):
        out[j] = abs(P[j] * max(1 - f[j], 0.0) - N[j] * max(1 + f[j], 0.0) - a[j]) / max(P[j] + N[j], 1e-100)
    return out


@njit(cache=True)
def extrapolate_solution(P: np.ndarray, a: np.ndarray, f: np.ndarray, history: np.ndarray) -> None:
    """Extrapolate `a` and `f` along their last change, in proportion to the repeated change of the costs.

    The rows of `history` store a, f, P and the change of P from the previous call.
    """
    overlap = squared_norm = 0.0
    for j in range(len(a)):
        overlap += (P[j] - history[2, j]) * history[3, j]
        squared_norm += history[3, j] ** 2
    factor = min(overlap / squared_norm, 2.0) if overlap > 0 and squared_norm > 0 else 0.0
    for j in range(len(a)):
        step, f_step = factor * (a[j] - history[0, j]), factor * (f[j] - history[1, j])
        history[0, j], history[1, j], history[2, j], history[3, j] = a[j], f[j], P[j], P[j] - history[2, j]
        a[j] += step
        f[j] += f_step


@njit(cache=True, error_model="numpy")
def run_sweeps(
    Q: np.ndarray,
    penalty: float,
    orders: np.ndarray,
    P: np.ndarray,
    N: np.ndarray,
    a: np.ndarray,
    f: np.ndarray,
    tol: float,
    max_sweeps: int,
) -> int:
    """Update `a` and its scores `f` in place until no residual exceeds `tol`.

    `Q` and `penalty` come from a `CentredBlock`, and the sweeps cycle through the rows of `orders`. Return the number
    of sweeps, or 0 if `max_sweeps` was reached without convergence.
    """
    n = len(a)
    diagonal, change = np.empty(n), np.zeros(n, Q.dtype)  # float32 suffices for the change of f in one sweep
    pending, steps = np.zeros(4, np.int64), np.zeros(4, Q.dtype)  # four steps share one pass over `change`
    for j in range(n):
        diagonal[j] = max(Q[j, j], 0.0) / OVER_RELAXATION
    for sweep in range(max_sweeps):
        count = 0
        for j in orders[sweep % len(orders)]:
            score, q, cost = f[j] + change[j], diagonal[j], P[j] + N[j]
            for k in range(count):
                score += steps[k] * Q[pending[k], j]
            partial_score = score - q * a[j]
            positive = P[j] if partial_score - 2 * q * N[j] < 1 else 0.0  # 0 if the new f satisfies the margin
            negative = N[j] if partial_score + 2 * q * P[j] > -1 else 0.0
            new = (positive * (1 - partial_score) - negative * (1 + partial_score)) / (1 + q * (positive + negative))
            if new == a[j] or (new != 0 and abs(new - a[j]) * (1 + q * cost) < MIN_RELATIVE_STEP * tol * cost):
                continue
            pending[count], steps[count], a[j] = j, new - a[j], new
            count += 1
            if count == 4:
                _add_four_rows(change, Q, pending, steps)
                count = 0
        steps[count:] = 0
        _add_four_rows(change, Q, pending, steps)
        drift = penalty * a.sum()
        for j in range(n):
            f[j] += change[j] + drift
            change[j] = 0
        if abs(drift) <= tol / 4 and compute_residuals(P, N, a, f).max() <= tol:
            return sweep + 1
    return 0


@njit(cache=True, fastmath=True)
def _add_four_rows(total: np.ndarray, Q: np.ndarray, rows: np.ndarray, steps: np.ndarray) -> None:
    r0, r1, r2, r3 = Q[rows[0]], Q[rows[1]], Q[rows[2]], Q[rows[3]]
    c0, c1, c2, c3 = steps[0], steps[1], steps[2], steps[3]
    for j in range(len(total)):
        total[j] += c0 * r0[j] + c1 * r1[j] + c2 * r2[j] + c3 * r3[j]


@njit(cache=True)
def restrict_orders(orders: np.ndarray, position: np.ndarray, size: int) -> np.ndarray:
    """Restrict `orders` to the `size` examples that are in the block (`position` >= 0)."""
    out = np.empty(len(orders) * size + 1, np.uint32)
    count = 0
    for j in orders.ravel():
        out[count] = position[j]
        count += position[j] >= 0
    return out[:count].reshape(len(orders), size)
