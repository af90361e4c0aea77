"""The SVM of KI-SVM for given kernel weights: preconditioned descent, with Newton's method as the fallback."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numba import njit
from scipy.linalg import LinAlgError
from scipy.linalg.blas import daxpy

from mil.solvers.kisvm.descent import multiply_symmetric, run_descent
from mil.solvers.kisvm.kernels import KeyKernels, find_spans
from mil.solvers.kisvm.mkl import MKLSolution
from mil.solvers.kisvm.newton import fit_by_newton
from mil.solvers.kisvm.preconditioner import Landmarks, Preconditioner

MAX_BLOCK = 2**20  # descent stores a (positive bags, negative instances) block per key assignment
MAX_CONDITION = 3e4  # maximum condition number for a float32 preconditioner


class KeySVM:
    """Solves the SVMs of one fit. `diagonal` is the kernel diagonal at the negative instances.

    After descent fails, for example on an indefinite kernel, all remaining SVMs use Newton's method.
    """

    def __init__(
        self,
        kernels: KeyKernels,
        ridge: np.ndarray,
        tol: float,
        diagonal: np.ndarray,
        landmarks: Callable[[], Landmarks],
    ) -> None:
        self.kernels, self.ridge, self.tol = kernels, ridge, tol
        self._descent: _DescentState | None = None
        p, n = kernels.p, len(kernels.negatives)
        # An upper bound on the condition number.
        condition = (kernels.bags.max(kernels.diagonal) / ridge[:p]).sum() + (diagonal / ridge[p:]).sum()
        if n <= kernels.rows.capacity and p * max(p, n) <= MAX_BLOCK and condition <= MAX_CONDITION:
            with suppress(LinAlgError):
                self._descent = _DescentState(kernels, ridge, diagonal, landmarks())

    def add(self, keys: np.ndarray, fit: MKLSolution) -> MKLSolution:
        """Add a key assignment, and return `fit` extended by that assignment with weight 0."""
        self.kernels.add(keys)
        if self._descent is None:
            margins = self.kernels.compute_margins(self.kernels.evaluate_all(fit.a))
        else:
            margins = self._descent.add(fit)
        return replace(fit, mu=np.append(fit.mu, 0.0), margins=margins)

    def fit(self, mu: np.ndarray, start: MKLSolution | None) -> MKLSolution:
        if self._descent is not None:
            with suppress(LinAlgError):
                if fit := self._descent.fit(mu, start, self.tol):
                    return fit
            self._descent = None
        return fit_by_newton(self.kernels, self.ridge, mu, self.tol, start)


class _DescentState:
    """The state that descent reuses between SVMs. Only the bag rows of Q depend on the key assignment."""

    def __init__(self, kernels: KeyKernels, ridge: np.ndarray, diagonal: np.ndarray, landmarks: Landmarks) -> None:
        self._kernels, self._ridge, self._landmarks = kernels, ridge, landmarks
        self._preconditioner = Preconditioner(landmarks, ridge[kernels.p :] + diagonal, kernels.p)
        self._spans, self._bag_ridge = find_spans(kernels.negatives), np.diag(ridge[: kernels.p])
        self._rows = [self._get_latest_rows()]

    def add(self, fit: MKLSolution) -> np.ndarray:
        """Register the latest key assignment, and return the margins of `fit` under all assignments."""
        self._rows.append(self._get_latest_rows())
        product = self._get_negative_product(self._rows[0], fit.a, fit.margins[0])
        return np.vstack((fit.margins, _multiply(self._rows[-1], fit.a, product)))

    def fit(self, mu: np.ndarray, start: MKLSolution | None, tol: float) -> MKLSolution | None:
        kernels, ridge, p = self._kernels, self._ridge, self._kernels.p
        rows = np.zeros(self._rows[0].shape)
        for weight, key_rows in zip(mu, self._rows, strict=True):
            if weight:
                daxpy(key_rows.ravel(), rows.ravel(), a=weight)
        self._preconditioner.set_bags(rows[:, :p] + self._bag_ridge, self._landmarks.compute_coordinates(rows[:, p:]))
        slots = kernels.rows.fetch(kernels.negatives)

        def multiply(d: np.ndarray) -> np.ndarray:
            values, negatives = kernels.rows.values, kernels.negatives
            return _multiply(rows, d, multiply_symmetric(values, slots, negatives, self._spans, kernels.shift, d[p:]))

        if start is None:
            a, mixed, mu_gap = np.zeros(len(ridge)), np.zeros(len(ridge)), 0.0
        else:
            a, mixed, mu_gap = start.a.copy(), mu @ start.margins, start.gap
        while True:  # far from the optimal mu, an inexact solution suffices
            inner_tol = min(max(mu_gap / 10, tol), 30 * tol)
            error = run_descent(multiply, self._preconditioner, ridge, a, mixed, inner_tol**2)
            if error is None:
                return None
            product = self._get_negative_product(rows, a, mixed)
            margins = np.array([_multiply(key_rows, a, product) for key_rows in self._rows])
            value = float(a.sum() - a @ (mixed + ridge * a) / 2)
            fit = MKLSolution(mu, a, margins, value, True, self._preconditioner.compute_hessian, error)
            if error <= max(fit.gap / 3, tol) ** 2:
                return fit
            mu_gap = fit.gap

    def _get_latest_rows(self) -> np.ndarray:
        kernels = self._kernels
        cross = kernels.get_bag_block(len(kernels.keys), kernels.negatives)
        return np.hstack((kernels.key_blocks[-1] + kernels.shift, -cross))

    def _get_negative_product(self, rows: np.ndarray, a: np.ndarray, margins: np.ndarray) -> np.ndarray:
        """Return K a between the negative instances: their margins minus the contribution of the bags."""
        return (margins - a[: len(rows)] @ rows)[len(rows) :]


@njit(cache=True, fastmath={"reassoc", "contract"})
def _multiply(rows: np.ndarray, a: np.ndarray, product: np.ndarray) -> np.ndarray:
    """Compute Q a from the bag `rows` of Q and the `product` K a between the negative instances."""
    p, result = len(rows), np.zeros(len(a))
    for j in range(len(product)):
        result[p + j] = product[j]
    for i in range(p):
        row, total, coef = rows[i], 0.0, a[i]
        for j in range(len(a)):
            total += row[j] * a[j]
        cross, out = row[p:], result[p:]
        for j in range(len(out)):
            out[j] += coef * cross[j]
        result[i] = total
    return result
