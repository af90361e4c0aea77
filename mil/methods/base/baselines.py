"""Bags with a baseline of their own, such as a patient's or a camera's: their centering and their witness rate."""

import numpy as np

from mil.bags import Bags, subtract_bag_medians
from mil.base import Training
from mil.methods.base.rate_interval import compute_group_interval, estimate_bag_effect
from mil.utils.cache import CacheSlot

NEGATIVE_BAG_QUANTILE = 0.9  # of the negative bags' maximum scores; an instance above it is a certain witness
MIN_SENSITIVITY = 2 / 3  # the fraction of positive bags that must have such an instance for it to give the rate
TAIL_FRACTIONS = (0.1, 0.01)  # of the negative instances, at which the excess of high scores is measured
RATE_TOLERANCE = 1.5  # the factor within which estimates agree, and the minimum margin of an interval

# The data do not determine the rate if its interval exceeds either limit.
MAX_INTERVAL_RATIO = 8.0
MAX_INTERVAL_WIDTH = 0.5

_CENTERED: CacheSlot[Bags] = CacheSlot("bags centered on their medians", latest_only=True)


def get_centered_bags(bags: Bags) -> Bags:
    """Return `subtract_bag_medians(bags)`, cached so that the members of an ensemble share it."""
    return bags.pool.shared.fetch(_CENTERED, lambda: subtract_bag_medians(bags), bags.members.tobytes())


def refine_witness_estimate(
    data: Training, held_out: np.ndarray, threshold: float, rate: float, interval: tuple[float, float]
) -> tuple[float, float | None, tuple[float, float]]:
    """Return the instance threshold, the rate and its interval, corrected for baselines. An undetermined rate is None.

    The arguments come from a mixture in which the non-witnesses of positive bags score like negative instances. If
    scores are correlated within bags, a high baseline can pass for many witnesses. The witnesses are then counted
    in two ways that resist baselines: above the maxima of nearly all negative bags, and as the excess of scores far
    above their own bag's median. If the counts agree, witnesses are well separated, and the counts give the rate.
    Otherwise they are a lower bound, and the mixture gives the upper one.
    """
    low, high = interval
    if estimate_bag_effect(data, held_out) > 0.5:
        strict_threshold = float(np.quantile(data.bags.max(held_out)[~data.positive], NEGATIVE_BAG_QUANTILE))
        flags = held_out > strict_threshold
        loose_excess, strict_excess = _compute_tail_excess(data, held_out)
        lower, upper = sorted((float(flags[data.in_positive_bag].mean()), strict_excess))
        sensitivity = data.bags.max(flags)[data.positive].mean()
        if sensitivity > MIN_SENSITIVITY and max(upper, loose_excess) < RATE_TOLERANCE * lower:
            threshold, rate = strict_threshold, (lower + upper) / 2
            low, high = compute_group_interval(data, flags, rate)
            high = max(high, min(RATE_TOLERANCE * upper, 1.0))
        one_per_bag = data.positive.sum() / data.in_positive_bag.sum()
        low = min(low, max(lower / RATE_TOLERANCE, one_per_bag), rate)
    return threshold, rate if is_rate_determined(low, high) else None, (float(low), float(high))


def is_rate_determined(low: float, high: float) -> bool:
    """Return whether the interval of a witness rate is narrow enough for a point estimate to be reported."""
    return high <= MAX_INTERVAL_RATIO * low and high - low <= MAX_INTERVAL_WIDTH


def _compute_tail_excess(data: Training, scores: np.ndarray) -> list[float]:
    """Return how much more frequent scores far above their bag's median are in positive than in negative bags."""
    medians = np.array([np.median(bag_scores) for bag_scores in data.bags.split(scores)])
    centered = scores - data.bags.repeat_per_instance(medians)
    positive, negative = centered[data.in_positive_bag], centered[~data.in_positive_bag]
    thresholds = np.quantile(negative, 1 - np.array(TAIL_FRACTIONS))
    return [float(np.mean(positive > threshold) - np.mean(negative > threshold)) for threshold in thresholds]
