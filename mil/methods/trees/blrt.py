"""BLRT: a forest of randomised trees that split whole bags."""

from typing import Any, ClassVar

import numpy as np

from mil.bags import Bags, compute_offsets
from mil.methods.base import BagClassifier, Training
from mil.solvers.bag_trees import Tree, grow_tree, predict_forest, sort_bag_values
from mil.utils.cache import CacheSlot
from mil.utils.parameters import COUNT, SEED, Rule

_FEATURE_RULES = {"sqrt": np.sqrt, "log2": np.log2}

_SORTED: CacheSlot[np.ndarray] = CacheSlot("each bag's sorted values")


class BLRT(BagClassifier):
    """Bag-level randomised trees. It has no instance scores.

    From Komárek & Somol 2018, "Multiple instance learning with bag-level randomized trees". A node tests whether more
    than a fraction r of a bag's instances have x_f <= v. It samples features f and, for each, rules with v uniform on
    the feature's range in the node and r uniform on [0, 1), and keeps the rule of minimum entropy. Each tree uses all
    bags, and grows until a leaf is pure or no sampled rule divides it. A bag's score is its mean leaf value minus
    `threshold_`.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    max_features : {"sqrt", "log2"} or int, default="sqrt"
        The number of features sampled per node: a rounded function of the feature count, or an upper limit.
    n_rules : int, default=16
        The number of rules sampled per feature.
    class_weight : None, "balanced" or dict, default=None
        Class weights, which shift `threshold_`.
    pos_label : label or None, default=None
        The label of the bags that contain witnesses. None infers it from the label names, or takes the last sorted.
    random_state : int or None, default=0
        The seed for sampling features and rules.

    Attributes
    ----------
    nodes_ : Tree
        The concatenated nodes of all trees.
    roots_ : ndarray of shape (n_estimators,)
        The index of each tree's root in `nodes_`.
    threshold_ : float
        The mean leaf value above which a bag is positive; 1/2 without weights.
    converged_ : bool
        False if `fit` raised a ConvergenceWarning.
    classes_ : ndarray of shape (2,)
        The sorted class labels.
    n_features_in_ : int
        The number of features per instance.

    Notes
    -----
    The rules and their sampling follow the authors' code. Weights are an extension. They cannot change a pure leaf, so
    the ratio of the mean class weights sets the threshold, and the trees use only the relative weights within a class.

    Examples
    --------
    >>> import mil
    >>> bags = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[0, 0], [3, 3]], [[3, 4], [1, 0]]]  # witnesses near (3, 3)
    >>> model = mil.BLRT().fit(bags, [0, 0, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[0, 1], [3, 3]]]).tolist()
    [0, 1]
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "n_estimators": COUNT,
        "max_features": Rule(
            lambda v: v in _FEATURE_RULES if isinstance(v, str) else COUNT.accepts(v),
            f"'sqrt', 'log2' or {COUNT.description}",
        ),
        "n_rules": COUNT,
        "random_state": SEED,
    }

    def __init__(
        self,
        *,
        n_estimators: int = 100,
        max_features: int | str = "sqrt",
        n_rules: int = 16,
        class_weight: Any = None,
        pos_label: Any = None,
        random_state: int | None = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.n_rules = n_rules
        self.class_weight = class_weight
        self.pos_label = pos_label
        self.random_state = random_state

    def memory_needed(self, bags: Bags) -> float:
        nodes = 2 * len(bags) * self.n_estimators
        return super().memory_needed(bags) + 8.0 * (bags.n_instances * bags.n_features + 5 * nodes)

    def _fit(self, data: Training) -> None:
        mean_pos, mean_neg = data.weights[data.positive].mean(), data.weights[~data.positive].mean()
        w_pos, w_neg = data.weights * data.positive / mean_pos, data.weights * ~data.positive / mean_neg
        limit, n_features = self.max_features, data.bags.n_features
        count = max(round(_FEATURE_RULES[limit](n_features)), 1) if isinstance(limit, str) else min(limit, n_features)
        bags, rng = _get_sorted_values(data.bags), np.random.default_rng(self.random_state)
        trees = [grow_tree(*bags, w_pos, w_neg, int(count), int(self.n_rules), rng) for _ in range(self.n_estimators)]
        self.nodes_ = Tree(*map(np.concatenate, zip(*trees, strict=True)))
        self.roots_ = compute_offsets([len(tree.child) for tree in trees])[:-1]
        self.threshold_ = float(mean_neg / (mean_neg + mean_pos))
        self._warn_if_constant(self.nodes_.positive)

    def _decision(self, bags: Bags) -> np.ndarray:
        # Rounding makes ties exactly 0.
        return np.round(predict_forest(*_get_sorted_values(bags), self.nodes_, self.roots_) - self.threshold_, 12)


def _get_sorted_values(bags: Bags) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    pool = bags.pool
    return pool.shared.fetch(_SORTED, lambda: sort_bag_values(Bags(pool))), pool.offsets[bags.members], bags.sizes
