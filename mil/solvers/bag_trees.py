"""Randomised trees that split whole bags by rules "more than a fraction r of the instances have x_f <= v".

With the m values of a feature sorted within a bag, the rule holds if the value at index floor(r m) is at most v, so it
costs one lookup per bag. Bags are passed as the result of `sort_bag_values`, with their `starts` and `sizes`.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from mil.bags import Bags, to_dense


class Tree(NamedTuple):
    """Node arrays, with the root first. A bag that satisfies a node's rule goes to `child`, others to `child + 1`.

    A leaf has child 0. `fraction` is the fraction r, and `positive` is the weight fraction of the node's positive bags.
    """

    child: np.ndarray
    feature: np.ndarray
    value: np.ndarray
    share: np.ndarray
    positive: np.ndarray


def sort_bag_values(bags: Bags) -> np.ndarray:
    """Return an array of shape (n_features, n_instances) in which the values of each bag are sorted."""
    values = np.empty((bags.n_features, bags.n_instances))
    for bag, start in zip(bags, bags.offsets, strict=False):
        values[:, start : start + bag.shape[0]] = np.sort(to_dense(bag).T, axis=1)
    return values


@njit(cache=True)
def grow_tree(
    values: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
    w_pos: np.ndarray,
    w_neg: np.ndarray,
    n_features: int,
    n_rules: int,
    rng: np.random.Generator,
    min_split_size: int = 2,
) -> Tree:
    """Split until each leaf is pure, has fewer than `min_split_size` bags, or is divided by no sampled rule.

    `w_pos` contains the weights of the positive bags and 0 for the others, and `w_neg` the reverse.
    """
    n = 2 * len(sizes) - 1  # maximum node count
    tree = Tree(np.zeros(n, np.int64), np.zeros(n, np.int64), np.zeros(n), np.zeros(n), np.zeros(n))
    features, members, node = np.arange(len(values)), [np.arange(len(sizes))], 0
    while node < len(members):
        bags = members[node]
        node_starts, m, pos, neg = starts[bags], sizes[bags], w_pos[bags], w_neg[bags]
        tree.positive[node] = pos.sum() / (pos.sum() + neg.sum())
        if len(bags) >= min_split_size and pos.any() and neg.any():
            for k in range(n_features):  # partial Fisher-Yates shuffle
                other = k + int(rng.random() * (len(features) - k))
                features[k], features[other] = features[other], features[k]
            f, v, r = _find_best_rule(values, node_starts, m, pos, neg, features[:n_features], n_rules, rng)
            if f >= 0:
                tree.child[node], tree.feature[node], tree.value[node], tree.share[node] = len(members), f, v, r
                passes = values[f][node_starts + (r * m).astype(np.int64)] <= v
                members.append(bags[passes])
                members.append(bags[~passes])
        node += 1
    return Tree(tree.child[:node], tree.feature[:node], tree.value[:node], tree.share[:node], tree.positive[:node])


@njit(cache=True)
def _find_best_rule(
    values: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
    w_pos: np.ndarray,
    w_neg: np.ndarray,
    features: np.ndarray,
    n_rules: int,
    rng: np.random.Generator,
) -> tuple[int, float, float]:
    """Return the (f, v, r) of minimum entropy. f is -1 if no rule divides the bags."""
    total_pos, total_neg, min_loss, best = w_pos.sum(), w_neg.sum(), np.inf, (-1, 0.0, 0.0)
    for f in features:
        row, low, high = values[f], np.inf, -np.inf
        for b in range(len(sizes)):
            low, high = min(low, row[starts[b]]), max(high, row[starts[b] + sizes[b] - 1])
        for _ in range(n_rules if high > low else 0):
            v, r = low + (high - low) * rng.random(), rng.random()
            count, pos, neg = 0, 0.0, 0.0
            for b in range(len(sizes)):
                passes = row[np.uint64(starts[b] + int(r * sizes[b]))] <= v  # unsigned: no negative-index check
                count, pos, neg = count + passes, pos + passes * w_pos[b], neg + passes * w_neg[b]
            if 0 < count < len(sizes):
                loss = _compute_entropy(pos, neg) + _compute_entropy(total_pos - pos, total_neg - neg)
                if loss < min_loss * (1 - 1e-12):  # ties go to the first rule, regardless of rounding
                    min_loss, best = loss, (f, v, r)
    return best


@njit(cache=True)
def _compute_entropy(a: float, b: float) -> float:
    """Return the entropy of two class weights, multiplied by their sum."""
    return a * np.log(1 + b / a) + b * np.log(1 + a / b) if a > 0 and b > 0 else 0.0


@njit(cache=True, boundscheck=True)  # the nodes may come from a corrupt file
def predict_forest(
    values: np.ndarray, starts: np.ndarray, sizes: np.ndarray, nodes: Tree, roots: np.ndarray
) -> np.ndarray:
    """Return each bag's mean leaf value over the trees, which are concatenated in `nodes`.

    All bags traverse a tree together, so each rule is read once and the lookups are independent.
    """
    total, members, failing = np.zeros(len(sizes)), np.arange(len(sizes)), np.empty(len(sizes), np.int64)
    for root in roots:
        stack = [(root, 0, len(sizes))]
        while stack:
            node, start, end = stack.pop()
            child = root + nodes.child[node]
            if child <= node:
                for b in members[start:end]:
                    total[b] += nodes.positive[node]
                continue
            row, fraction, value = values[nodes.feature[node]], nodes.share[node], nodes.value[node]
            middle, n_failing = start, 0
            for k in range(start, end):
                b = members[k]
                fails = row[starts[b] + int(fraction * sizes[b])] > value
                members[middle] = failing[n_failing] = b
                middle, n_failing = middle + 1 - fails, n_failing + fails
            for k in range(n_failing):
                members[middle + k] = failing[k]
            if middle > start:
                stack.append((child, start, middle))
            if n_failing:
                stack.append((child + 1, middle, end))
    return total / len(roots)
