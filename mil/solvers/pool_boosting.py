"""Gradient boosting of oblivious trees on instances, for a logistic loss on each bag's log mean exp of their scores.

An instance's gradient is its bag's error times its softmax weight, so few instances matter in a round. Each tree is
grown on a sample drawn in proportion to those weights, and only its evaluation visits all instances.

Instances are int16 `codes` of shape (features, instances). All nodes of one level of an oblivious tree apply the same
split, so the outcomes of an instance's comparisons are the bits of its leaf index.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from mil.utils.numba_cache import ensure_cache_for

ensure_cache_for(lambda: None)

ROUND_COUNT = 150
DEPTH = 4
CANDIDATE_COUNT = 10  # features per tree, each with one random threshold per level; a wider search overfits
SAMPLE_SIZE = 1024  # instances per tree
LEAF_PENALTY = 0.1  # L2, for bag weights with mean 1
MIN_HESSIAN = 0.01  # keeps the bags that are already classified correctly in the sample
TIE_TOLERANCE = 1e-9  # relative; makes the choice between equally good splits independent of rounding


class ObliviousTrees(NamedTuple):
    """One row per tree: the feature and the threshold of each level, and the value of each leaf."""

    features: np.ndarray
    thresholds: np.ndarray
    values: np.ndarray


def fit_boosted_trees(
    codes: np.ndarray,
    offsets: np.ndarray,
    positive: np.ndarray,
    weights: np.ndarray,
    feature_pool: np.ndarray,
    rng: np.random.Generator,
) -> tuple[ObliviousTrees, np.ndarray]:
    """Return the trees and the score of every instance. Bags of weight 0 are scored but not trained on.

    Split candidates are drawn uniformly from `feature_pool`, which may list a feature several times.
    """
    trees = ObliviousTrees(
        np.zeros((ROUND_COUNT, DEPTH), np.int64),
        np.zeros((ROUND_COUNT, DEPTH), np.int16),
        np.zeros((ROUND_COUNT, 2**DEPTH)),
    )
    sizes = np.diff(offsets)
    # A witness must outweigh the rest of its bag, which takes a score of about log(size).
    learning_rate = 0.15 * np.log10(max(sizes.mean(), 4))
    intercept = np.log(weights[positive].sum() / weights[~positive].sum())
    candidates = rng.choice(feature_pool, (ROUND_COUNT, CANDIDATE_COUNT))
    threshold_draws = rng.random((ROUND_COUNT, DEPTH, CANDIDATE_COUNT))
    exp_scores = np.ones(codes.shape[1])
    targets = (offsets, positive.astype(np.float64), weights, intercept)
    _boost(codes, targets, (candidates, threshold_draws, rng.random(ROUND_COUNT)), learning_rate, trees, exp_scores)
    return trees, np.log(exp_scores, out=exp_scores)


@njit(cache=True)
def sum_leaf_values(codes: np.ndarray, trees: ObliviousTrees) -> np.ndarray:
    """Return the score of every instance."""
    scores = np.zeros(codes.shape[1])
    leaves = np.empty(codes.shape[1], np.uint8)
    for tree in range(len(trees.values)):
        _find_leaves(codes, trees.features[tree], trees.thresholds[tree], leaves)
        values = trees.values[tree]
        for i in range(len(scores)):
            scores[i] += values[leaves[i]]
    return scores


@njit(cache=True)
def _boost(
    codes: np.ndarray, targets: tuple, draws: tuple, learning_rate: float, trees: ObliviousTrees, exp_scores: np.ndarray
) -> None:
    """Fill `trees`, and multiply `exp_scores` by the exponential of each instance's score."""
    offsets = targets[0]
    candidates, threshold_draws, sample_starts = draws
    cumulative = np.empty(len(exp_scores))
    leaves = np.zeros(len(exp_scores), np.uint8)
    factors = np.ones(2**DEPTH)
    _update_scores(offsets, leaves, factors, exp_scores, cumulative)
    for tree in range(ROUND_COUNT):
        rows, derivatives = _sample_instances(targets, cumulative, sample_starts[tree])
        features, thresholds = trees.features[tree], trees.thresholds[tree]
        sums = _grow_tree(codes, rows, derivatives, candidates[tree], threshold_draws[tree], features, thresholds)
        for leaf in range(2**DEPTH):
            step = -sums[leaf, 0] / (sums[leaf, 1] + LEAF_PENALTY)
            trees.values[tree, leaf] = learning_rate * min(max(step, -4.0), 4.0)  # the limit prevents overflow
            factors[leaf] = np.exp(trees.values[tree, leaf])
        _find_leaves(codes, features, thresholds, leaves)
        _update_scores(offsets, leaves, factors, exp_scores, cumulative)


@njit(cache=True)
def _update_scores(
    offsets: np.ndarray, leaves: np.ndarray, factors: np.ndarray, exp_scores: np.ndarray, cumulative: np.ndarray
) -> None:
    """Multiply `exp_scores` by the factors of their leaves, and store their cumulative sums within each bag."""
    for bag in range(len(offsets) - 1):
        total = 0.0
        for i in range(np.uint64(offsets[bag]), np.uint64(offsets[bag + 1])):  # unsigned indices are faster
            exp_scores[i] *= factors[leaves[i]]
            total += exp_scores[i]
            cumulative[i] = total


@njit(cache=True)
def _sample_instances(targets: tuple, cumulative: np.ndarray, start: float) -> tuple[np.ndarray, np.ndarray]:
    """Draw a systematic sample. Return its distinct instances, and their importance-weighted gradients and Hessians."""
    offsets, y, weights, intercept = targets
    gradients = np.empty(len(y))
    hessians = np.empty(len(y))
    spacing = 0.0
    for bag in range(len(y)):
        mean = cumulative[offsets[bag + 1] - 1] / (offsets[bag + 1] - offsets[bag])
        probability = mean / (mean + np.exp(-intercept))
        gradients[bag] = weights[bag] * (probability - y[bag])
        hessians[bag] = weights[bag] * max(probability * (1 - probability), MIN_HESSIAN)
        spacing += (abs(gradients[bag]) + hessians[bag]) / SAMPLE_SIZE

    rows = np.empty(SAMPLE_SIZE + 1, np.int64)
    derivatives = np.zeros((SAMPLE_SIZE + 1, 2))
    count = 0
    position = start * spacing
    for bag in range(len(y)):
        importance = abs(gradients[bag]) + hessians[bag]
        row = offsets[bag]
        while position < importance:
            quantile = position / importance * cumulative[offsets[bag + 1] - 1]
            while cumulative[row] < quantile:
                row += 1
            if count == 0 or rows[count - 1] != row:
                rows[count] = row
                count += 1
            derivatives[count - 1, 0] += gradients[bag] / importance * spacing
            derivatives[count - 1, 1] += hessians[bag] / importance * spacing
            position += spacing
        position -= importance
    return rows[:count], derivatives


@njit(cache=True)
def _grow_tree(
    codes: np.ndarray,
    rows: np.ndarray,
    derivatives: np.ndarray,
    candidates: np.ndarray,
    threshold_draws: np.ndarray,
    features: np.ndarray,
    thresholds: np.ndarray,
) -> np.ndarray:
    """Fill `features` and `thresholds`, and return the sums of the gradients and the Hessians in each leaf."""
    sample = np.empty((len(candidates), len(rows)), np.int16)
    for k in range(len(candidates)):
        for i in range(len(rows)):
            sample[k, i] = codes[candidates[k], rows[i]]
    nodes = np.zeros(len(rows), np.uint8)
    best_sums = np.zeros((1, 2))
    for level in range(DEPTH):
        best_gain, best = -1.0, 0
        for k in range(len(candidates)):
            threshold = sample[k, int(threshold_draws[level, k] * len(rows))]
            sums = np.zeros((2 << level, 2))
            for i in range(len(rows)):
                child = np.uint8(2 * nodes[i] + (sample[k, i] > threshold))
                sums[child, 0] += derivatives[i, 0]
                sums[child, 1] += derivatives[i, 1]
            gain = 0.0
            for node in range(len(sums)):
                gain += sums[node, 0] * sums[node, 0] / (sums[node, 1] + LEAF_PENALTY)
            if gain > best_gain * (1 + TIE_TOLERANCE):
                best_gain, best, best_sums, thresholds[level] = gain, k, sums, threshold
        features[level] = candidates[best]
        for i in range(len(rows)):
            nodes[i] = 2 * nodes[i] + (sample[best, i] > thresholds[level])
    return best_sums


@njit(cache=True)
def _find_leaves(codes: np.ndarray, features: np.ndarray, thresholds: np.ndarray, leaves: np.ndarray) -> None:
    for i in range(len(leaves)):
        leaves[i] = 0
    for level in range(DEPTH):
        column, threshold = codes[features[level]], thresholds[level]
        for i in range(len(leaves)):
            leaves[i] = np.uint8(leaves[i] + leaves[i] + np.uint8(column[i] > threshold))
