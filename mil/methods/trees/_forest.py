"""Randomized trees on three views of the bags, fitted per fold so that every bag gets a held-out score."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logit

from mil.bags import Bags, compute_offsets, to_dense
from mil.base import Training
from mil.solvers.bag_trees import Tree, grow_tree, predict_forest, sort_bag_values

MAX_FEATURES = 1024  # the trees use dense features, also for wide sparse bags
MAX_ROWS = 1000  # bags or instances per tree, which bounds its size and its fit time


class TreeConfig(NamedTuple):
    trees_per_fold: int
    rules_per_feature: int
    min_split_size: int


TREE_CONFIGS = {
    "quantiles": TreeConfig(40, 8, 2),  # a rule draws a quantile as well as a value, so more are needed
    "pooled": TreeConfig(60, 1, 2),
    "instances": TreeConfig(30, 1, 6),  # many instances have the wrong label, so pure leaves would overfit
}


class _Rows(NamedTuple):
    """The input format of `mil.solvers.bag_trees`. A pooled bag or an instance is a bag of size 1."""

    values: np.ndarray
    first: np.ndarray
    size: np.ndarray

    def take(self, rows: np.ndarray) -> _Rows:
        return _Rows(self.values, self.first[rows], self.size[rows])


@dataclass
class Forest:
    """Trees on a bag's quantiles as in BLRT, on each feature's mean, minimum and maximum, or on instances."""

    view: str
    columns: np.ndarray
    nodes: Tree
    roots: np.ndarray

    def __call__(self, bags: Bags) -> np.ndarray:
        """Return one score per bag or, for the view "instances", per instance."""
        return _to_log_odds(predict_forest(*_make_rows(bags, self.view, self.columns), self.nodes, self.roots))


def fit_forest(data: Training, view: str, rng: np.random.Generator) -> tuple[Forest, np.ndarray]:
    """Return the trees of all folds as one forest, and each row's out-of-fold score."""
    config = TREE_CONFIGS[view]
    columns = select_varying_features(data.bags)
    rows = _make_rows(data.bags, view, columns)
    owner = data.bags.owner if view == "instances" else np.arange(len(data.bags))
    positive_weights = (data.weights * data.positive)[owner]
    negative_weights = (data.weights * ~data.positive)[owner]
    feature_count = round(np.sqrt(len(rows.values)))

    def fit_tree(indices: np.ndarray) -> Tree:
        # A tree fitted on every instance would classify all those of positive training bags as witnesses.
        row_count = (len(indices) + 1) // 2 if view == "instances" else len(indices)
        row_count = min(row_count, MAX_ROWS)
        if row_count < len(indices):
            indices = np.sort(rng.choice(indices, row_count, replace=False))
        values, first, size = rows.take(indices)
        rule_count = config.rules_per_feature
        return grow_tree(
            values,
            first,
            size,
            positive_weights[indices],
            negative_weights[indices],
            feature_count,
            rule_count,
            rng,
            config.min_split_size,
        )

    trees = []
    held_out = np.empty(len(owner))
    for train, test in data.folds:
        indices = np.flatnonzero(np.isin(owner, train))
        is_test = np.isin(owner, test)
        fold_trees = [fit_tree(indices) for _ in range(config.trees_per_fold)]
        held_out[is_test] = predict_forest(*rows.take(is_test), *_concatenate_trees(fold_trees))
        trees += fold_trees
    return Forest(view, columns, *_concatenate_trees(trees)), _to_log_odds(held_out)


def select_varying_features(bags: Bags) -> np.ndarray:
    """Return the non-constant features: at most `MAX_FEATURES`, by variance relative to their range."""
    X = bags.X
    span = (to_dense(X.max(axis=0)) - to_dense(X.min(axis=0))).ravel()
    varying = np.flatnonzero(span > 0)
    if not len(varying):
        return np.arange(1)
    if len(varying) <= MAX_FEATURES:
        return varying
    variance = np.ravel((X * X).mean(axis=0) - np.square(X.mean(axis=0))) if sparse.issparse(X) else X.var(axis=0)
    relative = np.round(variance[varying] / np.square(span[varying]), 9)  # same ties for sparse and dense bags
    most_varying = np.argsort(-relative, kind="stable")[:MAX_FEATURES]
    return np.sort(varying[most_varying])


def _concatenate_trees(trees: list[Tree]) -> tuple[Tree, np.ndarray]:
    """Return the concatenated nodes, and the index of each tree's root."""
    nodes = Tree(*map(np.concatenate, zip(*trees, strict=True)))
    return nodes, compute_offsets([len(tree.child) for tree in trees])[:-1]


def _to_log_odds(votes: np.ndarray) -> np.ndarray:
    """Return the log-odds of a vote fraction, smoothed so that unanimous votes stay finite."""
    return logit(0.02 + 0.96 * votes)


def _make_rows(bags: Bags, view: str, columns: np.ndarray) -> _Rows:
    X = to_dense(bags.X if len(columns) == bags.n_features else bags.X[:, columns])
    if view == "quantiles":
        return _Rows(sort_bag_values(bags.with_instances(X)), bags.offsets[:-1], bags.sizes)
    if view == "pooled":
        low = bags.min(X)
        high = bags.max(X)
        mean = np.clip(bags.sum(X) / bags.sizes[:, None], low, high)  # rounding must not separate equal bags
        X = np.hstack((mean, low, high))
    return _Rows(np.ascontiguousarray(X.T, np.float64), np.arange(len(X)), np.ones(len(X), np.int64))
