"""A linear SVM on a small dense matrix, by Mehrotra's predictor-corrector method.

SMO can take millions of iterations for a very large C and overlapping classes. This method takes about fifteen for any
C, each with one Cholesky factorisation in the smaller dimension of the matrix.
"""

import numpy as np
from numba import njit

MAX_NEWTON_STEPS = 100
TOLERANCE = 1e-7  # on the duality gap, relative to the objective


def solve_linear_svm(X: np.ndarray, positive: np.ndarray, cost: np.ndarray) -> tuple[np.ndarray, float, bool]:
    """Minimise |w|^2 / 2 + sum_i cost_i max(1 - y_i (w.x_i + b), 0). Return w, b and whether it converged."""
    centre = X.mean(axis=0)
    features = centred = X - centre
    is_wide = X.shape[1] > len(X)
    if is_wide:  # only inner products of rows matter, and the Cholesky factor preserves them in fewer columns
        products = centred @ centred.T
        features = np.linalg.cholesky(products + np.eye(len(X)) * (1e-13 * np.trace(products) + 1e-300))
    Z = np.column_stack((features, np.ones(len(X)))) * np.where(positive, 1.0, -1.0)[:, None]
    theta, converged = _run_predictor_corrector(np.ascontiguousarray(Z), cost)
    w = np.linalg.solve(features.T, theta[:-1]) @ centred if is_wide else theta[:-1]
    return w, float(theta[-1] - w @ centre), converged


@njit(cache=True, error_model="numpy")
def _run_predictor_corrector(Z: np.ndarray, cost: np.ndarray) -> tuple[np.ndarray, bool]:
    """Solve for Z theta + xi - s = 1, with multipliers alpha for s >= 0 and nu = cost - alpha for xi >= 0."""
    n, d = Z.shape
    theta, alpha, nu, s, xi = np.zeros(d), np.empty(n), np.empty(n), np.ones(n), np.full(n, 2.0)
    for i in range(n):
        alpha[i] = nu[i] = cost[i] / 2
    scaled, inverse, h = np.empty((n, d)), np.empty(n), np.empty(n)
    d_alpha, d_s, d_xi, rhs_s, rhs_xi = np.empty(n), np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    infeasibility = 1.0  # each step multiplies the residual of the linear constraints by 1 - step
    for _ in range(MAX_NEWTON_STEPS):
        margins, residual = Z @ theta, alpha @ Z
        gap = alpha @ s + nu @ xi
        objective = (theta @ theta - theta[-1] ** 2) / 2 + cost @ xi
        if gap <= TOLERANCE * objective and infeasibility <= TOLERANCE:
            return theta, True
        for i in range(n):
            inverse[i] = 1 / (xi[i] / nu[i] + s[i] / alpha[i])
            rhs_s[i], rhs_xi[i] = -alpha[i] * s[i], -nu[i] * xi[i]
            for k in range(d):
                scaled[i, k] = inverse[i] * Z[i, k]
        L = Z.T @ scaled
        for k in range(d - 1):
            L[k, k] += 1
            residual[k] -= theta[k]
        _factorise_cholesky(L)
        for corrector in (False, True):
            for i in range(n):
                h[i] = 1 + s[i] - xi[i] - margins[i] - rhs_xi[i] / nu[i] + rhs_s[i] / alpha[i]
            d_theta = h @ scaled
            for k in range(d):
                d_theta[k] += residual[k]
            _solve_cholesky(L, d_theta)
            d_margins, max_ratio = Z @ d_theta, 0.995
            for i in range(n):
                d_alpha[i] = inverse[i] * (h[i] - d_margins[i])
                d_s[i] = (rhs_s[i] - s[i] * d_alpha[i]) / alpha[i]
                d_xi[i] = (rhs_xi[i] + xi[i] * d_alpha[i]) / nu[i]
                max_ratio = max(max_ratio, -d_alpha[i] / alpha[i], d_alpha[i] / nu[i], -d_s[i] / s[i], -d_xi[i] / xi[i])
            step = 0.995 / max_ratio
            if not corrector:
                predicted_gap = 0.0
                for i in range(n):
                    predicted_gap += (alpha[i] + step * d_alpha[i]) * (s[i] + step * d_s[i])
                    predicted_gap += (nu[i] - step * d_alpha[i]) * (xi[i] + step * d_xi[i])
                mu = (predicted_gap / gap) ** 3 * gap / (2 * n)
                for i in range(n):
                    rhs_s[i] += mu - step * d_alpha[i] * d_s[i]
                    rhs_xi[i] += mu + step * d_alpha[i] * d_xi[i]
        if not np.isfinite(d_theta @ d_theta):
            break
        for k in range(d):
            theta[k] += step * d_theta[k]
        for i in range(n):
            alpha[i] += step * d_alpha[i]
            nu[i] -= step * d_alpha[i]
            s[i] += step * d_s[i]
            xi[i] += step * d_xi[i]
        infeasibility *= 1 - step
    return theta, False


@njit(cache=True, fastmath=True, error_model="numpy")
def _factorise_cholesky(L: np.ndarray) -> None:
    """Compute the Cholesky factor in place. A pivot lost to rounding is set to 1e64, which fixes its variable."""
    for i in range(len(L)):
        row = L[i]
        for j in range(i + 1):
            other, total = L[j], row[j]
            for k in range(j):
                total -= row[k] * other[k]
            if j < i:
                row[j] = total / other[j]
            else:
                row[i] = np.sqrt(total) if total > 1e-15 * row[i] else 1e64


@njit(cache=True, fastmath=True, error_model="numpy")
def _solve_cholesky(L: np.ndarray, x: np.ndarray) -> None:
    for i in range(len(x)):
        total = x[i]
        for k in range(i):
            total -= L[i, k] * x[k]
        x[i] = total / L[i, i]
    for i in range(len(x) - 1, -1, -1):
        value = x[i] = x[i] / L[i, i]
        for k in range(i):
            x[k] -= L[i, k] * value
