"""Multiple kernel learning for an SVM with squared slacks and no intercept, by Newton's method.

    minimise over mu on the simplex  W(mu) = max_{a >= 0}  sum a - a'(sum_t mu_t Q_t + diag(ridge))a / 2

This is the margin-1 form. With the margin rho as a variable, the multipliers are a / sum a, rho is 1 / sum a, and the
optimum is -1 / (4 W) at the same mu. The shared dual solver does not apply, because it fits an intercept.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.optimize import nnls

MAX_STEPS = 50


@dataclass(frozen=True)
class MKLSolution:
    """The SVM solution for one mu. `margins` has the row Q_t a for each kernel, and `value` is W.

    `compute_hessian(V)` returns or estimates V (Q + ridge)^-1 V' over the support vectors, and is valid until the next
    SVM is fitted. `error` is the SVM's relative duality gap: W may exceed `value` by this fraction.
    """

    mu: np.ndarray
    a: np.ndarray
    margins: np.ndarray
    value: float
    converged: bool
    compute_hessian: Callable[[np.ndarray], np.ndarray]
    error: float = 0.0

    @cached_property
    def squared_norms(self) -> np.ndarray:
        return self.margins @ self.a

    @cached_property
    def gap(self) -> float:
        """The duality gap in mu, relative to W."""
        return float(self.squared_norms.max() - self.mu @ self.squared_norms) / 2 / self.value

    def is_optimal(self, tol: float) -> bool:
        return self.converged and self.gap + self.error <= tol


class MKLSubsolver(Protocol):
    def fit(self, mu: np.ndarray, start: MKLSolution | None) -> MKLSolution: ...


def optimise_kernel_weights(svm: MKLSubsolver, fit: MKLSolution, tol: float) -> MKLSolution:
    """Minimise W, starting from `fit`, until the relative duality gap is within `tol`."""
    for _ in range(MAX_STEPS):
        if fit.is_optimal(tol):
            break
        target, step = _find_newton_point(fit), 1.0
        for _ in range(10):
            trial = svm.fit((1 - step) * fit.mu + step * target, fit)
            if trial.value < fit.value * (1 + fit.error) or trial.is_optimal(tol):
                break
            step /= 2
        else:
            break
        fit = trial
    return fit


def _find_newton_point(fit: MKLSolution) -> np.ndarray:
    """Minimise the quadratic model of W on the simplex, as a nearest-point problem solved by NNLS."""
    # On the simplex only differences between kernels matter. Subtracting the common part avoids cancellation.
    hessian = fit.compute_hessian(fit.margins - fit.mu @ fit.margins) / fit.value
    norms, count = fit.squared_norms / fit.value, len(hessian)
    values, vectors = np.linalg.eigh(hessian + (hessian.trace() or 1.0))
    roots = np.sqrt(np.maximum(values, 1e-8 * values[-1]))
    R = (vectors * roots).T
    target = R @ fit.mu + (norms - fit.mu @ norms) @ vectors / (2 * roots)
    vertices = R - target[:, None]
    system, rhs = np.ones((count + 1, count)), np.zeros(count + 1)
    system[:-1], rhs[-1] = vertices / np.abs(vertices).max(), 1.0
    mu, _ = nnls(system, rhs, maxiter=100 * count)
    return mu / mu.sum()
