"""The ensemble's instance scores: a blend of the best members' scores, scaled by the bag's probability."""

from dataclasses import dataclass

import numpy as np
from scipy.special import entr, log_expit

from mil.bags import Bags
from mil.base import Training
from mil.methods.base.rate_interval import estimate_bag_effect
from mil.solvers.losses import logistic_loss

GAIN_EXPONENT = 4  # a member with half the best gain has 1/16 of its weight
MIN_BLEND_WEIGHT = 0.02  # a member with less is not evaluated
MIN_CENTERING_ADVANTAGE = 2.0  # in held-out log-likelihood
CENTERED_GAIN_EXPONENT = 3  # favours the best centered member, since outliers dominate the scores of the linear one
MAX_POWER = 0.5  # of the bag's probability; below 1, since that probability depends on the instance scores
SHARPNESS = 2.0  # of the softplus, which maps scores a few standard deviations below the negative mean to about 0


@dataclass
class InstanceBlend:
    """A weighted sum of standardized instance scores, multiplied by a power of the bag's probability."""

    coef: np.ndarray
    intercept: float
    power: float

    @classmethod
    def fit(cls, data: Training, held_out: list[np.ndarray], weights: np.ndarray) -> InstanceBlend:
        """Fit on each member's `held_out` instance scores, with its weight in `weights`.

        The bag's probability adds information only if the errors within a bag are correlated.
        """
        scales = np.array([scores[data.in_positive_bag].std() for scores in held_out])
        means = np.array([scores[~data.in_positive_bag].mean() for scores in held_out])
        coef = weights / weights.sum() / np.where(scales > 1e-9, scales, np.inf)
        return cls(coef, -float(coef @ means), MAX_POWER * estimate_bag_effect(data, held_out[0]))

    def __call__(self, bags: Bags, scores: list[np.ndarray], log_odds: np.ndarray) -> np.ndarray:
        blend = self.coef @ scores
        blend += self.intercept
        blend *= SHARPNESS
        np.logaddexp(0, blend, out=blend)  # positive, so that it increases with the bag's factor
        blend *= bags.repeat_per_instance(np.exp(self.power * log_expit(log_odds)))
        return blend


def select_view(gains: dict[str, float], centered_names: set[str], bag_count: int) -> dict[str, float]:
    """Return the gains of either the centered or the other members: a blend of both would restore the baselines."""
    centered = {name: gain for name, gain in gains.items() if name in centered_names}
    others = {name: gain for name, gain in gains.items() if name not in centered_names}
    advantage = max(centered.values(), default=-np.inf) - max(others.values(), default=-np.inf)
    if bag_count * advantage <= MIN_CENTERING_ADVANTAGE:
        return others
    return {name: gain**CENTERED_GAIN_EXPONENT for name, gain in centered.items()}


def compute_blend_weights(gains: dict[str, float]) -> dict[str, float]:
    """Return the weights relative to the best member, in decreasing order and without negligible ones."""
    best = max(gains.values())
    weights = {name: (gain / best) ** GAIN_EXPONENT if best > 0 else 1.0 for name, gain in gains.items()}
    ranked = sorted(weights, key=weights.__getitem__, reverse=True)
    return {name: weights[name] for name in ranked if weights[name] >= MIN_BLEND_WEIGHT}


def compute_information_gain(data: Training, log_odds: np.ndarray) -> float:
    """Return the label entropy minus the mean cross-entropy of `log_odds`, in nats and at least 0."""
    base_rate = np.average(data.positive, weights=data.weights)
    loss = logistic_loss(log_odds, data.positive, data.weights)[0] / data.weights.sum()
    return max(float(entr([base_rate, 1 - base_rate]).sum() - loss), 0.0)
