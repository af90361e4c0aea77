"""Sections 2 and 3 of Li & Sminchisescu (2010): the bag bound, the divergences and the psi-transform.

Corrections to the printed paper:

- Equation 3 ends the symmetric Kullback-Leibler divergence with "- x + y". These terms cancel in KL(x, y) + KL(y, x)
  and are omitted here: with them the expression is asymmetric and can be negative.
- Section 3 stops at D(1, (1 + theta) / (1 - theta)). That is psi before taking the convex envelope, which changes L1
  and chi-squared at negative theta.
- The caption of Figure 1 says that psi resembles that of the hinge loss for theta > 0. This holds for theta < 0, where
  the psi of L1 equals it; for theta > 0 it is unbounded.
"""

import math
from collections.abc import Callable
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from mil.exceptions import InputError


def bag_bound(sizes: ArrayLike, beta: float | None = None, delta: float | None = None) -> np.ndarray:
    """Compute D(m), the lower bound on the sum of likelihood ratios in a positive bag of m instances.

    Without `beta` and `delta`, this is the paper's formula m/4 + sqrt(3m/14) + 1, which rounds log 20 to 3. With
    either, it is the right-hand side of Theorem 1, and the other defaults to beta = 2 or delta = 0.05. The result is
    capped at m, the bound of the hard constraint, and equals m for m < 3.

    Parameters
    ----------
    sizes : array-like
        The bag sizes m.
    beta : float, optional
        The parameter beta of Theorem 1. Must be positive.
    delta : float, optional
        The failure probability of the bound, in (0, 1).

    Returns
    -------
    ndarray
        D(m), in the shape of `sizes`.

    Examples
    --------
    >>> from mil.theory import bag_bound
    >>> bag_bound([2, 10, 50]).round(2).tolist()
    [2.0, 4.96, 16.77]
    """
    m = np.asarray(sizes, dtype=float)
    if not np.all(np.isfinite(m) & (m >= 0)):
        raise InputError("sizes must be finite and non-negative.")
    if beta is not None and not (_is_number(beta) and 0 < beta < math.inf):
        raise InputError(f"beta must be a positive number, got {beta!r}. The paper uses 2.")
    if delta is not None and not (_is_number(delta) and 0 < delta < 1):
        raise InputError(f"delta must lie strictly between 0 and 1, got {delta!r}. The paper uses 0.05.")
    log_term = 3.0 if beta is None and delta is None else -math.log(0.05 if delta is None else delta)
    b = 2.0 if beta is None else float(beta)
    mean = (b + 4) / (2 * (b + 1) * (b + 2))
    variance = (4 * b + 1) / (2 * (b + 1) * (b + 1) * (2 * b + 3))
    relaxed = mean * m + np.sqrt(variance * m * log_term) + log_term / 3
    return np.where(m < 3, m, np.fmin(relaxed, m))


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _compute_l1(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.abs(x - y)


def _compute_chi2(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(x == y, 0.0, (x - y) ** 2 / x)


def _compute_kl(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    from scipy.special import kl_div  # deferred: slow to import

    return kl_div(x, y)


def _compute_symmetric_kl(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return _compute_kl(x, y) + _compute_kl(y, x)


DIVERGENCES = {"l1": _compute_l1, "chi2": _compute_chi2, "kl": _compute_kl, "symmetric_kl": _compute_symmetric_kl}


def divergence(name: str, x: ArrayLike, y: ArrayLike) -> float:
    """Compute D(x, y) of equation 3, summed over entries.

    Parameters
    ----------
    name : {"l1", "chi2", "kl", "symmetric_kl"}
        The divergence.
    x, y : array-like
        Finite, non-negative ratios of the same shape.

    Returns
    -------
    float
        The sum, which may be infinite if a ratio is 0.

    Examples
    --------
    >>> from mil.theory import divergence
    >>> divergence("chi2", [1, 2], [1, 4])
    2.0
    """
    if name not in DIVERGENCES:
        raise InputError(f"Unknown divergence {name!r}. Choose from {', '.join(DIVERGENCES)}.")
    first, second = np.asarray(x, dtype=float), np.asarray(y, dtype=float)
    if first.shape != second.shape:
        raise InputError(f"x and y must have the same shape, got {first.shape} and {second.shape}.")
    if not all(np.all(np.isfinite(values) & (values >= 0)) for values in (first, second)):
        raise InputError("x and y must be finite and non-negative.")
    return float(DIVERGENCES[name](first, second).sum())


def psi_tilde(loss: str, theta: ArrayLike) -> np.ndarray:
    """Compute H-(eta) - H(eta) at eta = (1 + theta) / 2: the minimum excess risk of a misclassification.

    Both infima are computed numerically.

    Parameters
    ----------
    loss : {"hinge", "l1", "chi2", "kl", "symmetric_kl"}
        The hinge loss, or a divergence.
    theta : array-like
        Values of 2 eta - 1, strictly between -1 and 1, where eta is the probability of the positive class.

    Returns
    -------
    ndarray
        One value for each `theta`.

    Examples
    --------
    >>> from mil.theory import psi_tilde
    >>> psi_tilde("l1", [-0.5, 0.5]).round(3).tolist()
    [0.667, 2.0]
    """
    if loss != "hinge" and loss not in DIVERGENCES:
        raise InputError(f"Unknown loss {loss!r}. Choose from hinge, {', '.join(DIVERGENCES)}.")
    eta = (1 + _check_theta(theta)) / 2
    ratio = eta / (1 - eta)

    def compute_risk(alpha: np.ndarray) -> np.ndarray:
        if loss == "hinge":
            return eta * np.maximum(1 - alpha, 0) + (1 - eta) * np.maximum(1 + alpha, 0)
        return DIVERGENCES[loss](alpha, ratio)

    # The decision boundary is 0 for a margin and 1 for a ratio. Each minimum lies in [low, high].
    low, boundary, high = (-2.0, 0.0, np.full_like(eta, 2)) if loss == "hinge" else (0.0, 1.0, 2 * ratio + 2)
    positive = eta > 0.5
    wrong_low, wrong_high = np.where(positive, low, boundary), np.where(positive, boundary, high)
    optimum = _find_infimum(compute_risk, np.full_like(eta, low), high)
    return np.maximum(_find_infimum(compute_risk, wrong_low, wrong_high) - optimum, 0)


def psi(loss: str, theta: ArrayLike) -> np.ndarray:
    """Compute the psi-transform: the convex envelope of `psi_tilde` on (-1, 1).

    Parameters
    ----------
    loss : {"hinge", "l1", "chi2", "kl", "symmetric_kl"}
        The hinge loss, or a divergence.
    theta : array-like
        Values of 2 eta - 1, strictly between -1 and 1, where eta is the probability of the positive class.

    Returns
    -------
    ndarray
        One value for each `theta`.

    Examples
    --------
    >>> from mil.theory import psi
    >>> psi("l1", [-0.5, 0.5]).round(3).tolist()
    [0.5, 2.0]
    """
    from scipy.optimize import isotonic_regression

    requested = _check_theta(theta)
    # The envelope depends on the whole interval, not only on the requested points.
    grid = np.union1d(np.linspace(-1, 1, 2001).clip(-1 + 1e-7, 1 - 1e-7).round(12), requested.round(12))
    grid = grid[np.abs(grid) < 1]
    values, steps = psi_tilde(loss, grid), np.diff(grid)
    # The envelope's slopes are the isotonic regression of the slopes. Each block starts at a contact point.
    contacts = isotonic_regression(np.diff(values) / steps, weights=steps).blocks
    return np.interp(requested, grid[contacts], values[contacts])


def _check_theta(theta: ArrayLike) -> np.ndarray:
    values = np.asarray(theta, dtype=float)
    if not np.all(np.abs(values) < 1):
        raise InputError("theta must lie strictly between -1 and 1.")
    return values


def _find_infimum(function: Callable[[np.ndarray], np.ndarray], low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Minimise by vectorised ternary search. SciPy's bounded search is scalar, and inaccurate at a kink."""
    for _ in range(120):
        left, right = (2 * low + high) / 3, (low + 2 * high) / 3
        is_increasing = function(left) <= function(right)
        low, high = np.where(is_increasing, low, left), np.where(is_increasing, right, high)
    return function((low + high) / 2)
