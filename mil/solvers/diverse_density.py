"""The diverse density of a concept, and its maximisation by L-BFGS.

A concept is a point t concatenated with scales s. An instance has the distance d = sum_k s_k^2 (x_k - t_k)^2, and is
positive with probability q = exp(-d). A bag is positive with probability 1 - prod(1 - q) (noisy OR).
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from scipy.optimize import minimize

DISTANCE_OFFSET = 1e-10  # added to d, so that a negative instance at the point has a finite loss
MAX_DISTANCE = 30.0  # above this distance q < 1e-13, and the noisy OR reduces to a sum
GRID_SPACING = 2.0**-18  # concepts are rounded to this grid; assumes features of about unit variance


class DensityProblem(NamedTuple):
    """Dense instances, bag offsets, and one label and one weight per bag."""

    X: np.ndarray
    offsets: np.ndarray
    positive: np.ndarray
    weights: np.ndarray


class LocalOptimum(NamedTuple):
    concept: np.ndarray
    loss: float
    n_iter: int
    converged: bool


def maximise_density(start: np.ndarray, problem: DensityProblem, tol: float, max_iter: int) -> LocalOptimum:
    """Minimise the negative log-likelihood L until an iteration decreases it by less than `tol` * max(L, 1)."""
    options = {"maxiter": max_iter, "ftol": tol}

    def evaluate_loss(concept: np.ndarray) -> tuple[float, np.ndarray]:
        return compute_loss_and_gradient(_round_to_grid(concept), *problem)

    result = minimize(evaluate_loss, start, method="L-BFGS-B", jac=True, options=options)
    return LocalOptimum(_round_to_grid(result.x), float(result.fun), int(result.nit), result.status != 1)


def _round_to_grid(concept: np.ndarray) -> np.ndarray:
    """Remove processor-dependent rounding errors, which L-BFGS would amplify at each iteration."""
    return np.rint(concept / GRID_SPACING) * GRID_SPACING


@njit(cache=True, fastmath={"reassoc", "contract"})
def compute_distances(concept: np.ndarray, X: np.ndarray) -> np.ndarray:
    n_features = X.shape[1]
    point, squared_scales = concept[:n_features].copy(), concept[n_features:] ** 2
    d = np.empty(len(X))
    for i in range(len(X)):
        total, x = 0.0, X[i]
        for k in range(n_features):
            total += squared_scales[k] * (x[k] - point[k]) * (x[k] - point[k])
        d[i] = total
    return d


@njit(cache=True)
def compute_noisy_or_loss(
    d: np.ndarray, offsets: np.ndarray, positive: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the weighted negative log-likelihood and its derivative with respect to each d."""
    loss, slopes = 0.0, np.zeros(len(d))
    for b in range(len(positive)):
        bag_d, slope = d[offsets[b] : offsets[b + 1]], slopes[offsets[b] : offsets[b + 1]]
        min_d = bag_d.min()
        if positive[b] and min_d > MAX_DISTANCE:  # use ratios of q, since each q may underflow
            slope[:] = np.exp(min_d - bag_d)
            loss += weights[b] * (min_d - np.log(slope.sum()))
            slope *= weights[b] / slope.sum()
            continue
        log_p_negative = 0.0
        for j in range(len(bag_d)):
            if bag_d[j] < min_d + MAX_DISTANCE and bag_d[j] < 2 * MAX_DISTANCE:
                slope[j] = 1 / np.expm1(bag_d[j] + DISTANCE_OFFSET)  # the odds q / (1 - q)
                log_p_negative -= np.log1p(slope[j])
        if positive[b]:
            p_positive = -np.expm1(log_p_negative)
            loss -= weights[b] * np.log(p_positive)
            slope *= weights[b] * np.exp(log_p_negative) / p_positive
        else:
            loss -= weights[b] * log_p_negative
            slope *= -weights[b]
    return loss, slopes


@njit(cache=True, fastmath={"contract"})
def compute_loss_and_gradient(
    concept: np.ndarray, X: np.ndarray, offsets: np.ndarray, positive: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    n_features = X.shape[1]
    point, scales = concept[:n_features].copy(), concept[n_features:]
    loss, slopes = compute_noisy_or_loss(compute_distances(concept, X), offsets, positive, weights)
    first_moment, second_moment = np.zeros(n_features), np.zeros(n_features)
    for i in range(len(X)):
        slope, x = slopes[i], X[i]
        if abs(slope) > 1e-12:
            for k in range(n_features):
                difference = x[k] - point[k]
                first_moment[k] += slope * difference
                second_moment[k] += slope * difference * difference
    return loss, np.concatenate((-2 * scales**2 * first_moment, 2 * scales * second_moment))
