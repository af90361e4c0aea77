"""An estimate of the witness rate and its confidence interval, from out-of-fold instance scores.

Let S0(t) and S1(t) be the fractions of scores above t in negative and in positive bags. If non-witnesses score like
negative instances, S1 = (1 - pi) S0 + pi G for the witness rate pi and the witnesses' fraction G. Few strong witnesses
and many weak ones can give nearly the same S1, so G is a nuisance parameter: any binormal curve
G = Phi((mu + Phi^-1(S0)) / sigma). The interval holds the rates for which some curve fits almost as well as the best.
"""

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri, stdtrit
from scipy.stats import rankdata

from mil.bags import Bags
from mil.base import Training
from mil.methods.base.witnesses import count_above

QUANTILES = (0.15, 0.35, 0.55, 0.75, 0.9, 0.97, 0.995)  # of the negative scores: the values of t

# The grid of pi, mu and sigma. Low rates need finer steps, and a shift of 12 represents complete separation.
RATES = np.unique(np.concatenate((np.linspace(0, 1, 101), np.geomspace(1e-4, 0.2, 60))))
SHIFTS = np.append(np.arange(0, 5, 0.125), 12)
SCALES = np.array([0.5, 0.7, 1, 1.4])
RATE_PRIOR = np.gradient(RATES) / (RATES + 0.01)  # log-uniform
SCALE_PRIOR = np.array([0.1, 0.3, 1, 0.3])  # witness scores usually have the variance of negative scores

CRITICAL_CHI_SQUARED = 3.84  # the 95 % quantile for one degree of freedom
TAIL_PROBABILITY = 0.01  # of the t interval: on the skewed fractions of 5 groups, its actual error rate is about 5 %
SIGNIFICANT_IMPROVEMENT = 12.0  # in chi-squared; fitting a rate and a curve to noise rarely gains as much
SIGNIFICANT_CORRELATION = 0.02  # within bags
WIDE_INTERVAL = 0.25  # a wider interval indicates that the witnesses are not well separated


def estimate_witness_rate(
    data: Training, held_out: np.ndarray, flags: np.ndarray, sampling_error: np.ndarray
) -> tuple[float, tuple[float, float]]:
    """Return the witness rate and its 95 % interval. `sampling_error` comes from `find_witness_threshold`.

    The fraction of `flags` misses weak witnesses, so it is moved towards the posterior median of the rate. It is not
    moved if the classes hardly differ, or if the scores within a bag are correlated.
    """
    flagged = float(flags[data.in_positive_bag].mean())
    chi_squared = _compute_chi_squared(data.bags, held_out, data.positive, data.weights)
    bag_effect = estimate_bag_effect(data, held_out)
    rate = flagged
    if _compute_profile_interval(chi_squared)[0] > 0:
        nearest = float(np.clip(flagged, *_compute_posterior_quantiles(chi_squared, [0.45, 0.55])))
        rate += (1 - bag_effect) * (nearest - flagged)

    profile_low, profile_high = _compute_profile_interval(chi_squared / _estimate_design_effect(data, held_out))
    group_low, group_high = compute_group_interval(data, flags, rate)
    low = min(np.clip(flagged + sampling_error[0], 0, flagged), profile_low, group_low)
    high = max(np.clip(flagged + sampling_error[1], flagged, 1), profile_high, group_high)
    if bag_effect > 0.5 and high - low > WIDE_INTERVAL:  # non-witnesses may differ between the classes too
        low = min(low, data.positive.sum() / data.in_positive_bag.sum())  # one witness per bag
    return float(rate), (float(low), float(high))


def compute_group_interval(data: Training, flags: np.ndarray, rate: float) -> tuple[float, float]:
    """Return a t interval around `rate`, from the variation of the flagged fraction between positive groups.

    The bootstrap and the chi-squared fit underestimate that variation for few groups. Fractions are skewed, so the
    result is the union of the intervals on the linear and the logit scale.
    """
    codes = _encode_groups(data, data.positive)
    counts = np.bincount(codes, data.bags.sum(flags)[data.positive])
    sizes = np.bincount(codes, data.bags.sizes[data.positive])
    group_count = len(sizes)
    if group_count < 2:
        return 0.0, 1.0
    fraction = counts.sum() / sizes.sum()
    if fraction in (0, 1):
        return rate, rate
    leave_one_out = (counts.sum() - counts) / (sizes.sum() - sizes)
    standard_error = np.sqrt((group_count - 1) * leave_one_out.var())  # jackknife, for groups of unequal size
    margins = stdtrit(group_count - 1, [TAIL_PROBABILITY, 1 - TAIL_PROBABILITY]) * standard_error
    linear_bounds = np.clip(rate + margins, 0, 1)
    logit_bounds = expit(logit(rate) + margins / (fraction * (1 - fraction)))
    return min(linear_bounds[0], logit_bounds[0]), max(linear_bounds[1], logit_bounds[1])


def _estimate_design_effect(data: Training, held_out: np.ndarray) -> float:
    """Return the variance inflation, at least 1, of the fraction of high scores when groups are sampled, not bags.

    Chi-squared assumes independent bags, and is too large by about this factor.
    """
    above = data.bags.sum(held_out > np.median(held_out))
    effect = 1.0
    for in_class in (data.positive, ~data.positive):
        sizes = data.bags.sizes[in_class]
        by_bag = above[in_class] - sizes * above[in_class].sum() / sizes.sum()
        by_group = np.bincount(_encode_groups(data, in_class), by_bag)
        if len(by_group) > 1 and by_bag.any():
            effect = max(effect, len(by_group) * by_group.var(ddof=1) / (len(by_bag) * by_bag.var(ddof=1)))
    return effect


def _encode_groups(data: Training, mask: np.ndarray) -> np.ndarray:
    groups = np.arange(len(data.bags)) if data.groups is None else np.asarray(data.groups)
    return np.unique(groups[mask], return_inverse=True)[1]


def estimate_bag_effect(data: Training, held_out: np.ndarray) -> float:
    """Return 0 if the scores within a negative bag are independent, up to 1 if they are significantly correlated.

    The value is proportional to the intraclass correlation of their ranks minus two standard errors.
    """
    negative = ~data.positive
    sizes = data.bags.sizes[negative]
    bag_count = len(sizes)
    instance_count = int(sizes.sum())
    folds = np.unique(data.fold_indices[negative])
    degrees_of_freedom = bag_count - len(folds)
    if degrees_of_freedom < 1 or instance_count < 2 * bag_count:
        return 0.0
    # The scale of the scores differs between folds, so each fold is ranked separately.
    squares = sum(_sum_rank_squares(data.bags, held_out, negative & (data.fold_indices == fold)) for fold in folds)
    if not np.any(squares):
        return 0.0
    between, within = np.divide(squares, [degrees_of_freedom, instance_count - bag_count])
    effective_size = (instance_count - sizes @ sizes / instance_count) / (bag_count - 1)
    correlation = (between - within) / (between + (effective_size - 1) * within)
    standard_error = np.sqrt(2 * instance_count / (instance_count - bag_count) / degrees_of_freedom) / effective_size
    return float(np.clip((correlation - 2 * standard_error) / SIGNIFICANT_CORRELATION, 0, 1))


def _sum_rank_squares(bags: Bags, scores: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the sums of squares between and within the bags of `mask`, of ranks scaled to [-1/2, 1/2]."""
    ranks = rankdata(scores[bags.repeat_per_instance(mask)])
    ranks = (ranks - 0.5) / len(ranks) - 0.5
    bags = bags.take(mask)
    means = bags.sum(ranks) / bags.sizes
    return np.array([bags.sizes @ means**2, np.square(ranks - bags.repeat_per_instance(means)).sum()])


def _compute_chi_squared(bags: Bags, held_out: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return an array of shape (rates, shifts, scales)."""
    thresholds = np.unique(np.quantile(held_out[bags.repeat_per_instance(~positive)], QUANTILES, overwrite_input=True))
    above = count_above(bags, held_out, thresholds)
    S0, V0 = _estimate_tail_fractions(above[~positive], bags.sizes[~positive], weights[~positive])
    S1, V1 = _estimate_tail_fractions(above[positive], bags.sizes[positive], weights[positive])
    G = ndtr((SHIFTS[:, None, None] + ndtri(S0)) / SCALES[:, None])
    # An error in S0 propagates to S1 through the slope dS1/dS0, which needs distinct points.
    distinct_S0 = S0 - 1e-9 * np.arange(len(S0))
    slope = np.gradient(np.r_[1, S1, 0], np.r_[1, distinct_S0, 0])[1:-1].clip(0, 1)
    whitening = np.linalg.inv(np.linalg.cholesky(V1 + slope[:, None] * V0 * slope))
    observed = whitening @ (S1 - S0)
    expected = RATES[:, None, None, None] * ((G - S0) @ whitening.T)
    return np.square(observed - expected).sum(axis=3)


def _compute_profile_interval(chi_squared: np.ndarray) -> tuple[float, float]:
    """Return the accepted rates, widened by one grid step. It starts at 0 unless the classes differ significantly."""
    profile = chi_squared.min(axis=(1, 2))
    accepted = np.flatnonzero(profile <= profile.min() + CRITICAL_CHI_SQUARED)
    low = RATES[max(accepted[0] - 1, 0)]
    high = RATES[min(accepted[-1] + 1, len(RATES) - 1)]
    classes_differ = profile[0] > profile.min() + SIGNIFICANT_IMPROVEMENT
    return float(low) if classes_differ else 0.0, float(high)


def _compute_posterior_quantiles(chi_squared: np.ndarray, levels: list[float]) -> np.ndarray:
    likelihood = np.exp((chi_squared.min() - chi_squared) / 2)
    mass = np.cumsum(RATE_PRIOR * (likelihood.sum(axis=1) @ SCALE_PRIOR))
    return RATES[np.searchsorted(mass, np.multiply(levels, mass[-1]))]


def _estimate_tail_fractions(
    above: np.ndarray, sizes: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the fraction of scores above each threshold, and its covariance when whole bags are sampled."""
    total = weights @ sizes
    fractions = weights @ above / total
    deviations = weights[:, None] * (above - sizes[:, None] * fractions) / total
    # Few bags give a noisy or singular covariance. It is shrunk towards that of independent instances, with a
    # pseudocount of 1/2 per bin.
    instance_count = sizes.sum()
    length = len(fractions)
    smoothed = (instance_count * fractions + np.arange(length, 0, -1) / 2) / (instance_count + (length + 1) / 2)
    independent = (np.minimum.outer(smoothed, smoothed) - np.outer(smoothed, smoothed)) / instance_count
    shrinkage = 2 * length / (len(sizes) + 2 * length)
    return smoothed, (1 - shrinkage) * deviations.T @ deviations + shrinkage * independent
