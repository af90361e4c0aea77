"""Calibration of held-out scores under any objective."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import Bounds, minimize
from sklearn.exceptions import ConvergenceWarning

from mil.objectives import MULTICLASS, Objective

RIDGE = 0.1  # on standardized scores; keeps the log-odds finite if the classes are separable
MIN_SLOPE = 1e-3  # on standardized scores; gives nearly constant predictions that still rank the bags


@dataclass
class Calibration:
    """An affine map of scores, with the penalized loss of its fit.

    For a multiclass target, each class has its own slope and intercept: vector scaling (Guo et al. 2017).
    """

    coef: np.ndarray
    intercept: Any
    loss: float

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return (scores * self.coef if np.ndim(self.intercept) else scores @ self.coef) + self.intercept


def fit_calibration(
    objective: Objective,
    scores: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    min_slope: float = MIN_SLOPE,
    penalty: float = RIDGE,
) -> Calibration:
    """Fit a calibration to `scores` of shape (bags, columns).

    `min_slope` and `penalty` apply to standardized scores. By default no slope is negative, because held-out scores
    that are anticorrelated with the target are noise.
    """
    mean = scores.mean(axis=0)
    scale = scores.std(axis=0)
    scale[scale <= 1e-9] = np.inf
    fit = fit_bounded_linear(objective, (scores - mean) / scale, y, weights, min_slope, penalty)
    intercept = fit(-mean / scale)
    return Calibration(fit.coef / scale, intercept if np.ndim(intercept) else float(intercept), fit.loss)


def fit_bounded_linear(
    objective: Objective,
    scores: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    min_coef: float,
    penalty: float,
    prior: np.ndarray | float = 0.0,
) -> Calibration:
    """Minimize `loss(scores @ coef + intercept) + penalty / 2 * |coef - prior|²` subject to `coef >= min_coef`."""
    column_count = scores.shape[1]
    is_per_class = objective is MULTICLASS
    total_weight = weights.sum()

    def unpack(parameters: np.ndarray, loss: float = np.nan) -> Calibration:
        intercept = parameters[column_count:] if is_per_class else float(parameters[-1])
        return Calibration(parameters[:column_count], intercept, loss)

    def compute_mean_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        model = unpack(parameters)
        loss, residuals = objective.compute_loss(model(scores), y, weights)
        deviation = model.coef - prior
        coef_gradient = (residuals * scores).sum(axis=0) if is_per_class else residuals @ scores
        gradient = np.append(coef_gradient + penalty * deviation, residuals.sum(axis=0))
        return (loss + penalty * deviation @ deviation / 2) / total_weight, gradient / total_weight

    # On so few columns, nearly all the time of scikit-learn's estimators would be overhead.
    lower = np.repeat([min_coef, -np.inf], [column_count, column_count if is_per_class else 1])
    options = {"gtol": 1e-8, "ftol": 1e-14}
    result = minimize(compute_mean_loss, np.zeros(len(lower)), jac=True, bounds=Bounds(lower, np.inf), options=options)
    if np.abs(np.where(result.x > lower, result.jac, np.minimum(result.jac, 0))).max() > 1e-4:
        warnings.warn(f"The calibration has not converged: {result.message}", ConvergenceWarning, stacklevel=3)
    return unpack(result.x, float(result.fun * total_weight))
