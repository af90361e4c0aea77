"""The SVM of KI-SVM by preconditioned descent, for the common case of a well-conditioned Q + diag(ridge).

    minimise over a >= 0  a'(Q + diag(ridge))a / 2 - sum a

Most negative instances are support vectors, so Q is too large to factorise at every step. A step minimises a quadratic
model with the exact gradient and an approximate Hessian (see `preconditioner.py`). One product with Q then gives the
optimal step size. The gradient and the stopping rule use Q, so the approximation does not affect the optimum.
"""

from collections.abc import Callable

import numpy as np
from numba import njit

from mil.solvers.kisvm.preconditioner import Preconditioner

MAX_STEPS = 60


def run_descent(
    multiply: Callable[[np.ndarray], np.ndarray],
    preconditioner: Preconditioner,
    ridge: np.ndarray,
    a: np.ndarray,
    margins: np.ndarray,
    gap: float,
) -> float | None:
    """Update `a` and its `margins` Q a in place, until the relative duality gap is within `gap`.

    Return the remaining gap, or None if `MAX_STEPS` was reached without convergence.
    """
    g, last, last_Qd = 1 - margins - ridge * a, np.zeros(len(a)), np.zeros(len(a))
    for _ in range(MAX_STEPS):
        d = preconditioner.compute_step(a, g)
        remaining_gap = _take_step(d, multiply(d), ridge, a, margins, g, last, last_Qd)
        if remaining_gap <= gap:
            return remaining_gap
    return None


@njit(cache=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def _take_step(
    d: np.ndarray,
    Qd: np.ndarray,
    ridge: np.ndarray,
    a: np.ndarray,
    margins: np.ndarray,
    g: np.ndarray,
    last: np.ndarray,
    last_Qd: np.ndarray,
) -> float:
    """Step along `d`, given `Qd`, and return the remaining relative duality gap.

    As in conjugate gradients, it moves to the optimum in the plane of `d` and the previous step, if that is feasible.
    """
    slope = curvature = last_slope = last_curvature = overlap = 0.0
    for i in range(len(a)):
        change = Qd[i] + ridge[i] * d[i]
        slope += g[i] * d[i]
        curvature += change * d[i]
        overlap += change * last[i]
        last_slope += g[i] * last[i]
        last_curvature += (last_Qd[i] + ridge[i] * last[i]) * last[i]
    step, momentum = slope / curvature if slope > 0 and curvature > 0 else 0.0, 0.0
    clipped_step, determinant = min(step, 1.0), curvature * last_curvature - overlap * overlap
    if determinant > 1e-6 * curvature * last_curvature:
        step = (slope * last_curvature - last_slope * overlap) / determinant
        momentum = (last_slope * curvature - slope * overlap) / determinant
    for i in range(len(a)):
        if a[i] + step * d[i] + momentum * last[i] < 0:
            step, momentum = clipped_step, 0.0
            break
    gap = total = 0.0
    for i in range(len(a)):
        last[i], last_Qd[i] = step * d[i] + momentum * last[i], step * Qd[i] + momentum * last_Qd[i]
        a[i] = max(a[i] + last[i], 0.0)
        margins[i] += last_Qd[i]
        g[i] = 1 - margins[i] - ridge[i] * a[i]
        best_step = max(g[i] / ridge[i], -a[i])
        gap += best_step * (2 * g[i] - ridge[i] * best_step)
        total += a[i]
    return gap / total


@njit(cache=True, fastmath={"reassoc", "contract"})
def multiply_symmetric(
    values: np.ndarray, slots: np.ndarray, columns: np.ndarray, spans: np.ndarray, shift: float, x: np.ndarray
) -> np.ndarray:
    """Compute K x for the symmetric K[i, j] = values[slots[i], columns[j]] + shift. `spans` cover `columns`.

    The product is memory-bound, so it reads one triangle of K, four rows at a time.
    """
    n = len(x)
    padded_x, scattered, result, total = np.zeros(values.shape[1]), np.zeros(values.shape[1]), np.zeros(n), 0.0
    for i in range(n):
        total += x[i]
        padded_x[columns[i]] = x[i]
    for i in range(0, n, 4):
        for k in range(i, min(i + 4, n)):
            for m in range(i, min(i + 4, n)):
                result[k] += values[slots[k], columns[m]] * x[m]
        if i + 4 >= n:
            break
        x0, x1, x2, x3 = x[i], x[i + 1], x[i + 2], x[i + 3]
        s0 = s1 = s2 = s3 = 0.0
        for s in range(len(spans)):
            start, stop = max(spans[s, 0], columns[i + 4]), spans[s, 1]
            if start >= stop:
                continue
            r0, r1 = values[slots[i], start:stop], values[slots[i + 1], start:stop]
            r2, r3 = values[slots[i + 2], start:stop], values[slots[i + 3], start:stop]
            x_span, out = padded_x[start:stop], scattered[start:stop]
            for j in range(stop - start):
                s0 += r0[j] * x_span[j]
                s1 += r1[j] * x_span[j]
                s2 += r2[j] * x_span[j]
                s3 += r3[j] * x_span[j]
                out[j] += x0 * r0[j] + x1 * r1[j] + x2 * r2[j] + x3 * r3[j]
        result[i] += s0
        result[i + 1] += s1
        result[i + 2] += s2
        result[i + 3] += s3
    for i in range(n):
        result[i] += scattered[columns[i]] + shift * total
    return result
