"""A linear model under any loss, with the ridge penalty selected on held-out rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from mil.solvers.losses import Loss

# On standardized features, these range from a nearly constant model to a nearly unpenalized one.
C_GRID = tuple(np.logspace(-5, 2, 15).tolist())
# The path stops once the held-out loss exceeds its minimum by this many nats per row. Large values of C are slowest.
MAX_LOSS_INCREASE = 0.05
MAX_ITERATIONS = 1000


class RidgeFit(NamedTuple):
    """`held_out` holds the out-of-fold predictions, or NaN without folds."""

    coef: np.ndarray
    intercept: float
    C: float
    held_out: np.ndarray
    converged: bool


def fit_ridge(
    X: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    loss: Loss,
    C_values: Sequence[float],
    folds: Sequence[tuple[np.ndarray, np.ndarray]] = (),
) -> RidgeFit:
    """Minimize `loss(X @ coef + intercept) + |coef|^2 / (2 C)`, for the C of `C_values` with the lowest held-out loss.

    `C_values` must increase, and has one value if there are no folds. The fold models and the final model are the
    columns of one problem, posed on the principal axes of `X`, where the Hessian is nearly diagonal.
    """
    center = X.mean(axis=0)
    left, singular_values, axes = np.linalg.svd(X - center, full_matrices=False)
    design = np.column_stack((left * singular_values, np.ones(len(X))))
    fold_weights = np.tile(weights[:, None], len(folds) + 1)
    for column, (_, test) in enumerate(folds):
        fold_weights[test, column] = 0

    solution = np.zeros((design.shape[1], fold_weights.shape[1]))
    fits = []
    losses = []
    for C in C_values:
        solution, converged = _solve_ridge(design, y, fold_weights, loss, C, solution)
        held_out = np.full(len(X), np.nan)
        for column, (_, test) in enumerate(folds):
            held_out[test] = design[test] @ solution[:, column]
        coef = solution[:-1, -1] @ axes
        fits.append(RidgeFit(coef, float(solution[-1, -1] - center @ coef), C, held_out, converged))
        losses.append(loss(held_out, y, weights)[0] / weights.sum() if folds else 0.0)
        if losses[-1] > min(losses) + MAX_LOSS_INCREASE:
            break
    return fits[int(np.argmin(losses))]


def _solve_ridge(
    design: np.ndarray, y: np.ndarray, weights: np.ndarray, loss: Loss, C: float, start: np.ndarray
) -> tuple[np.ndarray, bool]:
    """Run L-BFGS with diagonal preconditioning. The last coefficient is the intercept."""
    penalty = np.append(np.full(design.shape[1] - 1, 1 / C), 0)[:, None]
    squares = np.square(design).sum(axis=0)[:, None]
    scale = 1 / np.sqrt(_estimate_curvature(design @ start, y, weights, loss) * squares + penalty)

    def compute_objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        coef = flat.reshape(start.shape) * scale
        value, gradient = loss(design @ coef, y, weights)
        return value + np.sum(penalty * coef**2) / 2, (scale * (design.T @ gradient + penalty * coef)).ravel()

    options = {"gtol": 1e-6, "ftol": 0, "maxiter": MAX_ITERATIONS}
    result = minimize(compute_objective, (start / scale).ravel(), jac=True, method="L-BFGS-B", options=options)
    return result.x.reshape(start.shape) * scale, bool(np.abs(result.jac).max() < 1e-2)


def _estimate_curvature(predicted: np.ndarray, y: np.ndarray, weights: np.ndarray, loss: Loss) -> float:
    """Estimate the mean second derivative per row by a finite difference of alternating sign."""
    step = np.where(np.arange(len(predicted)) % 2, 1e-3, -1e-3)[:, None]
    change = loss(predicted + step, y, weights)[1] - loss(predicted, y, weights)[1]
    return max(float(np.mean(change / step)), 1e-6 * float(weights.mean()))
