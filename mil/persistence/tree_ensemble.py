"""A fitted scikit-learn forest as plain arrays, since the layout of scikit-learn's trees changes between versions."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from mil.bags import Matrix, compute_offsets, to_dense

FOREST_CLASSES = ("ExtraTreesClassifier", "ExtraTreesRegressor", "RandomForestClassifier", "RandomForestRegressor")
_LEAF = -1
_BLOCK_CELLS = 1_000_000  # bounds the dense rows, and the node indices of all trees, that are held at once


@dataclass(eq=False, repr=False)
class TreeEnsemble:
    """The average of decision trees, with the predictions of the forest that it was converted from.

    The nodes of all trees are concatenated, and `roots` holds the index of each tree's first node. `value` has one
    column per class, or a single column for regression, in which case `classes_` is None.
    """

    roots: np.ndarray
    left_child: np.ndarray
    right_child: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    value: np.ndarray
    classes_: np.ndarray | None
    feature_importances_: np.ndarray

    @staticmethod
    def can_convert(forest: Any) -> bool:
        return forest.n_outputs_ == 1 and forest.categorical_features is None

    @classmethod
    def from_forest(cls, forest: Any) -> Self:
        trees = [estimator.tree_ for estimator in forest.estimators_]
        node_counts = [tree.node_count for tree in trees]
        roots = compute_offsets(node_counts)[:-1]

        def concatenate(name: str) -> np.ndarray:
            return np.concatenate([getattr(tree, name) for tree in trees])

        children = np.stack([concatenate("children_left"), concatenate("children_right")])
        left_child, right_child = np.where(children == _LEAF, _LEAF, children + np.repeat(roots, node_counts))
        return cls(
            roots,
            left_child,
            right_child,
            concatenate("feature"),
            concatenate("threshold"),
            concatenate("value")[:, 0],
            getattr(forest, "classes_", None),
            forest.feature_importances_,
        )

    @property
    def n_features_in_(self) -> int:
        return len(self.feature_importances_)

    def predict(self, X: Matrix) -> np.ndarray:
        values = self._average_leaves(X)
        return values[:, 0] if self.classes_ is None else self.classes_[values.argmax(axis=1)]

    @available_if(lambda self: self.classes_ is not None)
    def predict_proba(self, X: Matrix) -> np.ndarray:
        return self._average_leaves(X)

    def _average_leaves(self, X: Matrix) -> np.ndarray:
        block_size = max(1, _BLOCK_CELLS // max(X.shape[1], len(self.roots)))
        total = np.zeros((X.shape[0], self.value.shape[1]))
        for start in range(0, X.shape[0], block_size):
            rows = slice(start, start + block_size)
            # float32 input and summation in tree order reproduce scikit-learn's rounding.
            for leaves in self._find_leaves(to_dense(X[rows]).astype(np.float32)):
                total[rows] += self.value[leaves]
        return total / len(self.roots)

    def _find_leaves(self, X: np.ndarray) -> np.ndarray:
        """Return the leaf of each row in each tree, with shape (n_trees, n_rows)."""
        nodes = np.repeat(self.roots, len(X))
        active = np.flatnonzero(self.left_child[nodes] != _LEAF)
        while len(active):
            parents = nodes[active]
            goes_left = X[active % len(X), self.feature[parents]] <= self.threshold[parents]
            children = np.where(goes_left, self.left_child[parents], self.right_child[parents])
            if (children <= parents).any():
                raise ValueError("a tree contains a cycle")
            nodes[active] = children
            active = active[self.left_child[children] != _LEAF]
        return nodes.reshape(len(self.roots), len(X))
