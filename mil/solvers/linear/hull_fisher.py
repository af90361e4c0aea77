"""Fisher's discriminant between negative instances and one point in the convex hull of each positive bag.

    minimise  sum_B c_B (r_B - m+)^2 + sum_n c_n (w.x_n - m-)^2 + ridge (w'Pw + |lambda|^2)

subject to m+ - m- = 2, where r_B = sum_{j in B} lambda_j w.x_j, each bag's lambda is on the simplex, and m+ and m- are
the class means under the weights c. The solver alternates exact steps in w and in lambda (`mixture`).
"""

from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy.linalg import cholesky, solve_triangular
from scipy.linalg.lapack import dposv
from scipy.optimize import brentq

JITTER = 1e-10  # relative to the trace of the scatter matrix; P is singular if basis instances repeat


@dataclass(frozen=True)
class HullFisherSolution:
    w: np.ndarray
    mixture: np.ndarray
    objective_path: np.ndarray
    converged: bool


def solve_hull_fisher(
    positives: np.ndarray,
    offsets: np.ndarray,
    bag_cost: np.ndarray,
    negatives: np.ndarray,
    negative_cost: np.ndarray,
    P: np.ndarray,
    ridge: float,
    tol: float,
    max_rounds: int,
) -> HullFisherSolution:
    """Alternate from uniform lambda until the relative decrease of the objective is below `tol`."""
    centre = negative_cost @ negatives / negative_cost.sum()
    centred = negatives - centre
    centred *= np.sqrt(negative_cost)[:, None]
    scatter = centred.T @ centred + ridge * P
    scatter[np.diag_indices_from(scatter)] += JITTER * (np.trace(scatter) or 1.0)
    # After whitening, the terms without lambda equal |w|^2, so each round solves a system with one row per bag.
    L = cholesky(scatter, lower=True, check_finite=False)
    Z = np.ascontiguousarray(solve_triangular(L, (positives - centre).T, lower=True, check_finite=False).T)
    sizes, bag_weights = np.diff(offsets), bag_cost / bag_cost.sum()
    mixture, path = np.repeat(1 / sizes, sizes), []
    for _ in range(max_rounds):
        points = _compute_hull_points(Z, mixture, offsets)
        mean = bag_weights @ points
        if mean @ mean < 1e-16:  # equal class means make the constraint infeasible
            return HullFisherSolution(np.zeros(len(P)), mixture, np.zeros(0), True)
        w = _solve_scatter((points - mean) * np.sqrt(bag_cost)[:, None], mean)
        w *= 2 / (w @ mean)
        scores = Z @ w
        mixture = optimise_mixture(scores, offsets, bag_cost, ridge, 2.0)
        r = np.add.reduceat(mixture * scores, offsets[:-1])
        path.append(bag_cost @ (r - 2) ** 2 + w @ w + ridge * mixture @ mixture)
        if converged := len(path) > 1 and path[-1] >= (1 - tol) * path[-2]:
            break
    return HullFisherSolution(solve_triangular(L, w, lower=True, trans="T"), mixture, np.array(path), bool(converged))


def _solve_scatter(U: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Solve (I + U'U) x = b in the smaller of U's dimensions."""
    if len(U) > len(b):
        return _solve_with_identity(U.T @ U, b)
    return b - _solve_with_identity(U @ U.T, U @ b) @ U


def _solve_with_identity(gram: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Solve (I + gram) x = b. LAPACK is called directly, since SciPy's overhead dominates at this size."""
    gram.flat[:: len(gram) + 1] += 1
    _, x, failed = dposv(gram.T, b, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("The scatter matrix is not positive definite.")
    return x


def optimise_mixture(
    scores: np.ndarray, offsets: np.ndarray, cost: np.ndarray, ridge: float, mean: float
) -> np.ndarray:
    """Minimise sum_B cost_B (r_B - mean)^2 + ridge |lambda|^2, subject to the weighted mean of r being `mean`.

    The Lagrange multiplier only shifts the common target of the bags, so this is a scalar root-finding problem.
    """
    weighted_scores = np.repeat(cost / cost.sum(), np.diff(offsets)) * scores

    def compute_residual(target: float) -> float:
        return float(weighted_scores @ _solve_mixture(scores, offsets, ridge / cost, target)) - mean

    residual, step = compute_residual(mean), 1.0
    if abs(residual) < 1e-10:
        return _solve_mixture(scores, offsets, ridge / cost, mean)
    while compute_residual(bracket := mean - np.sign(residual) * step) * np.sign(residual) > 0:
        if step > 1e12:  # only the vertices of the hulls attain the mean, up to rounding
            return _solve_mixture(scores, offsets, ridge / cost, bracket)
        step *= 4
    return _solve_mixture(scores, offsets, ridge / cost, brentq(compute_residual, mean, bracket))


@njit(cache=True)
def _compute_hull_points(Z: np.ndarray, mixture: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    points = np.zeros((len(offsets) - 1, Z.shape[1]))
    for B in range(len(points)):
        for j in range(offsets[B], offsets[B + 1]):
            if mixture[j] > 0:
                point, row, weight = points[B], Z[j], mixture[j]
                for k in range(len(row)):
                    point[k] += weight * row[k]
    return points


@njit(cache=True)
def _solve_mixture(scores: np.ndarray, offsets: np.ndarray, ridge: np.ndarray, target: float) -> np.ndarray:
    """For each bag, minimise (r - target)^2 + ridge |lambda|^2 on the simplex.

    Without the bounds, lambda is affine in the scores. As in Michelot's projection, a negative weight is 0 at the
    optimum, so it is removed and the remaining weights are recomputed.
    """
    mixture = np.ones(len(scores))
    for B in range(len(ridge)):
        s, weight = scores[offsets[B] : offsets[B + 1]], mixture[offsets[B] : offsets[B + 1]]
        dropped = True
        while dropped:
            count, centre, scatter, dropped = 0, 0.0, 0.0, False
            for j in range(len(s)):
                if weight[j] > 0:
                    count += 1
                    step = s[j] - centre
                    centre += step / count
                    scatter += step * (s[j] - centre)
            slope = (target - centre) / (ridge[B] + scatter)
            for j in range(len(s)):
                if weight[j] > 0:
                    weight[j] = max(1 / count + slope * (s[j] - centre), 0.0)
                    dropped |= weight[j] == 0
    return mixture
