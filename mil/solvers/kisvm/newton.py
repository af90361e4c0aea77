"""The SVM of KI-SVM by Newton's method on the primal, for any ridge and any cache size."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import LinAlgError, cho_solve, cholesky, solve_triangular
from scipy.optimize import brentq
from scipy.sparse.linalg import LinearOperator, cg

from mil.exceptions import InputError
from mil.solvers.kisvm.kernels import KeyKernels
from mil.solvers.kisvm.mkl import MKLSolution

MAX_STEPS = 200
MAX_CHOLESKY_SIZE = 700  # up to this many free negative instances, use Cholesky; above it, conjugate gradients
LANDMARK_COUNT = 150  # negative instances in the preconditioner
MIN_NEW_EXAMPLES = 512  # lower bound on the number of examples that one step may activate


def fit_by_newton(
    kernels: KeyKernels, ridge: np.ndarray, mu: np.ndarray, tol: float, start: MKLSolution | None
) -> MKLSolution:
    """Run damped Newton steps, each of which solves for the examples that violate their margin.

    Examples are activated incrementally, by largest violation, so the systems stay near the size of the support.
    """
    if start is None:
        free, point, point_margins = np.arange(len(ridge)) < kernels.p, np.zeros(len(ridge)), np.zeros(len(ridge))
    else:
        free, point, point_margins = start.a != 0, start.a, mu @ start.margins
    active = free.copy()
    for _ in range(MAX_STEPS):
        inverse, exact = _build_inverse(kernels, mu, free, ridge[free])
        a, converged = np.zeros(len(ridge)), True
        if exact:
            a[free] = inverse(np.ones(free.sum()))
        else:
            a[free], converged = _solve_by_cg(kernels, mu, free, ridge, inverse, point[free], tol)
        margins = kernels.compute_margins(kernels.evaluate_all(a))
        mixed = mu @ margins
        is_optimal = (mixed[free] <= 1 + tol).all() and (mixed[~free] >= 1 - tol).all()
        value = float(a.sum() - a @ (mixed + ridge * a) / 2)
        hessian = partial(_compute_hessian, inverse, free)
        fit = MKLSolution(mu, a, margins, value, bool(is_optimal and converged), hessian)
        if is_optimal:
            break
        step = _search_line(a - point, point_margins, mixed - point_margins, active / ridge)
        point, point_margins = point + step * (a - point), point_margins + step * (mixed - point_margins)
        pending = np.flatnonzero(~active & (point_margins < 1))
        active[pending[np.argsort(point_margins[pending], kind="stable")[: max(MIN_NEW_EXAMPLES, free.sum())]]] = True
        free = active & (point_margins < 1) if point_margins[active].min() < 1 else active.copy()
    return fit


def _compute_hessian(inverse: Callable[[np.ndarray], np.ndarray], free: np.ndarray, V: np.ndarray) -> np.ndarray:
    return V[:, free] @ inverse(V[:, free].T)


def _build_inverse(
    kernels: KeyKernels, mu: np.ndarray, free: np.ndarray, ridge: np.ndarray
) -> tuple[Callable[[np.ndarray], np.ndarray], bool]:
    """Return the inverse of Q + ridge on the free examples, and whether it is exact or a Nystroem approximation."""
    k, n = int(free[: kernels.p].sum()), int(free[kernels.p :].sum())
    if n <= MAX_CHOLESKY_SIZE:
        return _factorise_system(kernels.get_mixed_block(mu, free, np.arange(n)), ridge), True
    leading = np.random.default_rng(0).choice(n, LANDMARK_COUNT, replace=False)
    rows = kernels.get_mixed_block(mu, free, leading)
    block = rows[:, np.append(np.arange(k), k + leading)]
    L = cholesky(block + 1e-5 * (np.trace(block) or 1.0) * np.eye(len(block)), lower=True)
    # The last pivots estimate the residual variance of an example given the landmarks.
    scale = 1 / np.sqrt(ridge + np.square(np.diag(L)[-20:]).mean())
    F = (solve_triangular(L, np.eye(len(L)), lower=True) @ rows) * scale
    inner = _factorise_system(F @ F.T, np.ones(len(F)))

    def apply_inverse(b: np.ndarray) -> np.ndarray:
        scaled = (b.T * scale).T
        return ((scaled - F.T @ inner(F @ scaled)).T * scale).T

    return apply_inverse, False


def _factorise_system(Q: np.ndarray, ridge: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    Q[np.diag_indices_from(Q)] += ridge
    try:
        factor = cholesky(Q.T, lower=True, overwrite_a=True, check_finite=False)
    except LinAlgError as error:
        raise InputError("C is too large for the kernel's precision. Decrease C, or scale the features.") from error
    return partial(cho_solve, (factor, True), check_finite=False)


def _solve_by_cg(
    kernels: KeyKernels,
    mu: np.ndarray,
    free: np.ndarray,
    ridge: np.ndarray,
    inverse: Callable[[np.ndarray], np.ndarray],
    x0: np.ndarray,
    tol: float,
) -> tuple[np.ndarray, bool]:
    def multiply(x: np.ndarray) -> np.ndarray:
        a = np.zeros(len(free))
        a[free] = x
        return (mu @ kernels.compute_margins(kernels.evaluate_all(a)) + ridge * a)[free]

    A, M = (LinearOperator((len(x0), len(x0)), f, dtype=float) for f in (multiply, inverse))
    x, failed = cg(A, np.ones(len(x0)), x0, rtol=tol, maxiter=1000, M=M)
    return x, not failed


def _search_line(direction: np.ndarray, margins: np.ndarray, change: np.ndarray, cost: np.ndarray) -> float:
    """Return the step size, at most 1, that minimises |w|^2 / 2 + sum cost max(1 - margin, 0)^2 / 2."""

    def compute_slope(step: float) -> float:
        new_margins = margins + step * change
        return float(direction @ new_margins - change @ (cost * np.maximum(1 - new_margins, 0)))

    if compute_slope(1) <= 0:
        return 1.0
    return brentq(compute_slope, 0, 1, xtol=1e-6) if compute_slope(0) < 0 else 0.0
