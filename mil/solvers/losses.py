"""Loss functions, each of which returns its value and its gradient.

`predicted` has one row per bag, and may have one column per model. So may `weights`, where 0 excludes a bag from a
model's loss. A loss is summed over bags and columns, and its gradient has the shape of `predicted`.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, log_softmax

Loss = Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[float, np.ndarray]]

_MIN_LOG_HAZARD = -300.0  # relative to the maximum, so that a sum of hazards is never 0


def logistic_loss(predicted: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """Cross-entropy of log-odds, where `y` is 0 or 1."""
    signs = _broadcast_rows(np.where(y, 1.0, -1.0), predicted)
    weights = _broadcast_rows(weights, predicted)
    margins = signs * predicted
    return float(np.sum(weights * np.logaddexp(0, -margins))), -weights * signs * expit(-margins)


def softmax_loss(predicted: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """Cross-entropy of one model's logits, where the columns are classes and `y` holds class codes."""
    log_probabilities = log_softmax(predicted, axis=1)
    is_true = y[:, None] == np.arange(predicted.shape[1])
    return float(-weights @ log_probabilities[is_true]), weights[:, None] * (np.exp(log_probabilities) - is_true)


def squared_loss(predicted: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """Half the squared error."""
    errors = predicted - _broadcast_rows(y, predicted)
    gradient = _broadcast_rows(weights, predicted) * errors
    return float(np.sum(gradient * errors) / 2), gradient


def cox_loss(predicted: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """Cox's negative log partial likelihood of log hazards, where `y` has the columns time and event.

    Ties follow Efron (1977): for the k-th of d tied events, counted from 0, the denominator is the hazard of the risk
    set minus k / d of the tied events' hazard. Each tied event has their mean weight.
    """
    order = np.argsort(y[:, 0], kind="stable")
    _, starts, tie = np.unique(y[order, 0], return_index=True, return_inverse=True)
    weights = _broadcast_rows(weights, predicted).reshape(len(y), -1)[order]
    log_hazards = predicted.reshape(len(y), -1)[order]
    log_hazards = np.maximum(log_hazards - log_hazards.max(axis=0), _MIN_LOG_HAZARD)
    hazards = weights * np.exp(log_hazards)
    is_event = (y[order, 1:] > 0) & (weights > 0)

    def sum_ties(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, starts)[tie]

    tie_counts = np.maximum(sum_ties(is_event.astype(float)), 1)
    earlier_events: np.ndarray = np.cumsum(is_event, axis=0) - is_event
    tie_fractions = (earlier_events - earlier_events[starts][tie]) / tie_counts
    at_risk = np.cumsum(hazards[::-1], axis=0)[::-1][starts][tie]
    denominators = np.where(is_event, at_risk - tie_fractions * sum_ties(is_event * hazards), 1.0)
    event_weights = is_event * sum_ties(is_event * weights) / tie_counts
    loss = np.sum(event_weights * np.log(denominators) - is_event * weights * log_hazards)

    steps = event_weights / denominators
    exposure = np.cumsum(np.add.reduceat(steps, starts), axis=0)[tie] - is_event * sum_ties(steps * tie_fractions)
    gradient = np.empty(hazards.shape)
    gradient[order] = hazards * exposure - is_event * weights
    return float(loss), gradient.reshape(predicted.shape)


def _broadcast_rows(values: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Make one value per bag broadcast against the columns of `predicted`."""
    if values.shape == predicted.shape:
        return values
    return np.broadcast_to(values[:, None] if values.ndim < predicted.ndim else values, predicted.shape)
