"""Selection of the instance threshold from out-of-fold scores, without instance labels.

Let S0(t) and S1(t) be the fractions of scores above t in negative and in positive bags. If the non-witnesses of
positive bags score like negative instances, S1 = (1 - pi) S0 + pi G for the witness rate pi and some G. The maximum of
(S1 - S0) / (1 - S0) estimates pi, which gives the expected number of misclassified instances at each t.
"""

import numpy as np

from mil.bags import Bags
from mil.kernels import BLOCK_SIZE
from mil.methods.base.budget import iter_bag_slices

# Candidate thresholds. The geometric part resolves the few high scores of a low witness rate.
THRESHOLD_QUANTILES = np.concatenate((np.linspace(0, 1, 128), 1 - np.geomspace(0.1, 1e-4, 128)))
BOOTSTRAP_SAMPLES = 200  # five lie beyond each end of a 95 % interval


def find_witness_threshold(
    bags: Bags, held_out: np.ndarray, fitted: np.ndarray, positive: np.ndarray, weights: np.ndarray, seed: int | None
) -> tuple[float, np.ndarray]:
    """Return the threshold with the fewest expected errors, and the sampling error of the witness rate.

    The latter is the 95 % bootstrap interval of the change in the fraction of positive bags' `fitted` scores above the
    threshold, which is selected again for each bootstrap sample.
    """
    thresholds = np.unique(np.quantile(held_out, THRESHOLD_QUANTILES))
    counts = _draw_bootstrap_counts(positive, seed)
    best = _select_thresholds(count_above(bags, held_out, thresholds), bags.sizes, positive, counts * weights)
    positive_counts = counts * positive
    flagged = positive_counts @ count_above(bags, fitted, thresholds)
    rates = flagged[np.arange(len(best)), best] / (positive_counts @ bags.sizes)
    return float(thresholds[best[0]]), np.quantile(rates[1:] - rates[0], [0.025, 0.975])


def count_above(bags: Bags, scores: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Return the number of instance scores above each threshold, of shape (bags, thresholds)."""
    bin_count = len(thresholds) + 1
    histograms = []
    for bag_slice in iter_bag_slices(bags, BLOCK_SIZE):
        chunk = bags.take(bag_slice)
        bins = np.searchsorted(thresholds, scores[bags.offsets[bag_slice.start] : bags.offsets[bag_slice.stop]])
        counts = np.bincount(chunk.owner * bin_count + bins, minlength=len(chunk) * bin_count)
        histograms.append(counts.reshape(len(chunk), bin_count))
    return bags.sizes[:, None] - np.concatenate(histograms).cumsum(axis=1)[:, :-1]


def flag_witnesses(bags: Bags, scores: np.ndarray, threshold: float, predicted_positive: np.ndarray) -> np.ndarray:
    """Flag witnesses consistently with the bag labels: none in a negative bag, at least the top one in a positive."""
    is_top = scores >= bags.repeat_per_instance(bags.max(scores) - 1e-12)  # duplicate instances may differ by rounding
    return bags.repeat_per_instance(predicted_positive) & ((scores > threshold) | is_top)


def _draw_bootstrap_counts(positive: np.ndarray, seed: int | None) -> np.ndarray:
    """Return each bag's multiplicity: 1 in the first row, and a class-stratified bootstrap sample in each other."""
    rng = np.random.default_rng(seed)
    counts = np.ones((BOOTSTRAP_SAMPLES + 1, len(positive)))
    for in_class in (positive, ~positive):
        bag_count = in_class.sum()
        counts[1:, in_class] = rng.multinomial(bag_count, np.full(bag_count, 1 / bag_count), BOOTSTRAP_SAMPLES)
    return counts


def _select_thresholds(above: np.ndarray, sizes: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the index of the threshold with the fewest expected errors, for each row of bag weights."""
    positive_weights = weights * positive
    negative_weights = weights * ~positive
    n1 = (positive_weights @ sizes)[:, None]
    n0 = (negative_weights @ sizes)[:, None]
    S1 = positive_weights @ above / n1
    S0 = negative_weights @ above / n0
    # Below the median of the negative scores, the quotient is too noisy.
    quotients = np.where(S0 < 0.5, (S1 - S0) / np.maximum(1 - S0, 0.5), 0)
    pi = quotients.max(axis=1, keepdims=True).clip(0, 1)
    return np.argmax(S1 - (2 * (1 - pi) + n0 / n1) * S0, axis=1)
