"""95 % confidence intervals, for bags that may be clustered in groups.

A proportion of independent bags gets the Clopper-Pearson interval. Its lower limit is a quantile of the proportion
under Dirichlet weights after adding one failure; the upper limit adds one success. Other statistics in [0, 1] add one
pseudo-group in the same way, and match a beta distribution to the resulting mean and variance. The interval therefore
has positive width even for a perfect score, or when the observed groups agree by chance.

Any other metric gets Student's interval from the delete-a-group jackknife, on an unbounded scale: the logit for a
metric with two bounds, and the logarithm of the distance to the bound for a metric with one.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from mil.evaluation.metrics.definitions import Metric

_TAIL_PROBABILITY = 0.025
_MAX_BLOCK_COUNT = 50  # estimates the standard error to about 10 %


@dataclass(frozen=True)
class Statistic:
    """A statistic, which is NaN if undefined, with its linearization by group.

    Attributes
    ----------
    influence : ndarray
        Each group's first-order contribution to the error.
    weight : ndarray
        The largest change in `value` that each group can cause.
    min_group_count : int
        The number of groups that contain the rarest class that the statistic depends on.
    """

    value: float
    influence: np.ndarray
    weight: np.ndarray
    min_group_count: int

    @property
    def variance(self) -> float:
        return float(self.influence @ self.influence)


class GroupedSample:
    """Test bags with class codes `y`. Without `groups`, each bag is its own group."""

    def __init__(self, y: np.ndarray, groups: np.ndarray | None = None) -> None:
        self.y = y
        self.group_codes = np.arange(len(y)) if groups is None else np.unique(groups, return_inverse=True)[1]
        self.group_count = int(self.group_codes.max()) + 1

    def compute_proportion(self, outcomes: np.ndarray, mask: np.ndarray) -> Statistic:
        """Compute the mean of `outcomes`, which lie in [0, 1], over the bags in `mask`."""
        bag_count = int(mask.sum())
        if bag_count == 0:
            return self._make_undefined()
        value = float(outcomes[mask].mean())
        influence = np.bincount(self.group_codes, mask * (outcomes - value)) / bag_count
        weight = np.bincount(self.group_codes, mask) / bag_count
        return Statistic(value, influence, weight, int(np.count_nonzero(weight)))

    def compute_auc(self, positive: np.ndarray, scores: np.ndarray) -> Statistic:
        """Compute the AUC. Its variance is that of DeLong et al. (1988), summed within groups."""
        if positive.all() or not positive.any():
            return self._make_undefined()
        components = [
            self.compute_proportion(_compute_placements(scores, scores[~positive]), positive),
            self.compute_proportion(1 - _compute_placements(scores, scores[positive]), ~positive),
        ]
        counts = np.array([component.min_group_count for component in components])
        bessel_factors = np.sqrt(counts / np.maximum(counts - 1, 1))
        return Statistic(
            components[0].value,
            bessel_factors @ [component.influence for component in components],
            np.max([component.weight for component in components], axis=0),
            int(counts.min()),
        )

    def compute_mean(self, statistics: Sequence[Statistic]) -> Statistic:
        """Average the statistics that are defined."""
        defined = [statistic for statistic in statistics if not np.isnan(statistic.value)]
        if not defined:
            return self._make_undefined()
        return Statistic(
            float(np.mean([statistic.value for statistic in defined])),
            np.mean([statistic.influence for statistic in defined], axis=0),
            np.mean([statistic.weight for statistic in defined], axis=0),
            min(statistic.min_group_count for statistic in statistics),
        )

    def compute_interval(self, statistic: Statistic) -> tuple[float, float, float]:
        """Return (value, low, high). The limits are NaN if a single group gives no estimate of the variance."""
        value = statistic.value
        if statistic.min_group_count < 2:
            return value, np.nan, np.nan
        # The effective number of groups follows from the class whose groups have the largest mean weight.
        bag_weights = statistic.weight[self.group_codes]
        effective_count = 1 / max(bag_weights[self.y == code].mean() for code in np.unique(self.y))
        low = _compute_lower_limit(value, statistic.variance, effective_count)
        return value, low, 1 - _compute_lower_limit(1 - value, statistic.variance, effective_count)

    def _make_undefined(self) -> Statistic:
        return Statistic(np.nan, np.zeros(self.group_count), np.zeros(self.group_count), min_group_count=0)


def _compute_placements(scores: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return the fraction of `reference` below each score. A tie counts half."""
    reference = np.sort(reference)
    below = np.searchsorted(reference, scores, side="left")
    not_above = np.searchsorted(reference, scores, side="right")
    return (below + not_above) / (2 * len(reference))


def _compute_lower_limit(value: float, variance: float, n: float) -> float:
    """Return the lower quantile of the Dirichlet-weighted mean of `n` groups and one pseudo-group that scores 0."""
    if value <= 0:
        return 0.0
    sum_of_squares = min(n**2 * variance, n * value * (1 - value))  # largest when every group scores 0 or 1
    mean = value * n / (n + 1)
    beta_variance = (sum_of_squares + value * mean) / ((n + 1) * (n + 2))
    concentration = mean * (1 - mean) / beta_variance - 1
    return float(stats.beta.ppf(_TAIL_PROBABILITY, mean * concentration, (1 - mean) * concentration))


def compute_jackknife_interval(
    compute_value: Callable[[np.ndarray], float], bag_count: int, groups: np.ndarray | None, metric: Metric
) -> tuple[float, float, float]:
    """Return (value, low, high). `compute_value` takes bag indices.

    The limits are NaN for a single group, and for a value at a bound of `metric`.
    """
    value = compute_value(np.arange(bag_count))
    group_codes = np.arange(bag_count) if groups is None else np.unique(groups, return_inverse=True)[1]
    block_count = min(int(group_codes.max()) + 1, _MAX_BLOCK_COUNT)
    if block_count < 2 or not metric.low < value < metric.high:
        return value, math.nan, math.nan
    blocks = (np.random.RandomState(0).permutation(group_codes.max() + 1) % block_count)[group_codes]
    replicates = np.array([compute_value(np.flatnonzero(blocks != block)) for block in range(block_count)])
    half_width = stats.t.ppf(0.975, block_count - 1) * np.sqrt((block_count - 1) * replicates.var())
    if not half_width > 0:
        return value, math.nan, math.nan
    return value, *_transform_limits(value, half_width, metric)


def _transform_limits(value: float, half_width: float, metric: Metric) -> tuple[float, float]:
    above_low = value - metric.low
    below_high = metric.high - value
    steps = np.array([-half_width, half_width]) * (1 / above_low + 1 / below_high)
    with np.errstate(over="ignore"):
        if math.isinf(below_high):
            limits = metric.low + above_low * np.exp(steps)
        elif math.isinf(above_low):
            limits = metric.high - below_high * np.exp(-steps)
        else:
            limits = metric.low + (above_low + below_high) * special.expit(math.log(above_low / below_high) + steps)
    return float(limits[0]), float(limits[1])
