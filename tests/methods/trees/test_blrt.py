"""BLRT compared with a pure Python implementation."""

import numpy as np
import pytest
from scipy.stats import entropy

import mil
from tests.methods.sharing import assert_search_equals_separate_fits
from tests.samples import shifted

(BAGS, Y), (NEW, _) = shifted(0, 10, 10, 1.5), shifted(1, 5, 5, 1.5)


def satisfies_rule(bag, feature, value, fraction):
    return np.mean(bag[:, feature] <= value) > fraction


def find_leaf(bag, nodes, root):
    node = root
    while nodes.child[node]:
        node = (
            root
            + nodes.child[node]
            + (not satisfies_rule(bag, nodes.feature[node], nodes.value[node], nodes.share[node]))
        )
    return node


def test_score_is_mean_leaf_value():
    model = mil.BLRT(n_estimators=7).fit(BAGS, Y)
    leaves = [[find_leaf(bag, model.nodes_, root) for root in model.roots_] for bag in NEW]
    np.testing.assert_allclose(model.decision_function(NEW), model.nodes_.positive[leaves].mean(axis=1) - 0.5)


def test_trees_use_all_bags_and_grow_until_pure():
    assert (mil.BLRT(n_estimators=7).fit(BAGS, Y).decision_function(BAGS) == Y - 0.5).all()


@pytest.mark.parametrize("seed", range(3))
def test_root_selects_optimal_rule_among_many(seed):
    rng = np.random.default_rng(seed)
    bags = [rng.integers(0, 4, (rng.integers(1, 5), 2)).astype(float) for _ in Y]

    def compute_entropy(*rule):
        side = np.array([satisfies_rule(bag, *rule) for bag in bags])
        return sum(len(part) * entropy(np.bincount(part)) for part in (Y[side], Y[~side]) if len(part))

    min_entropy = min(
        compute_entropy(f, v, r) for f in (0, 1) for v in (0, 1, 2) for r in (0.1, 0.3, 0.4, 0.6, 0.7, 0.9)
    )
    nodes = mil.BLRT(n_estimators=1, max_features=5, n_rules=1000, random_state=seed).fit(bags, Y).nodes_
    assert compute_entropy(nodes.feature[0], nodes.value[0], nodes.share[0]) == pytest.approx(min_entropy)


def test_learns_fraction_with_equal_extremes():
    def make_bag(ones, size):
        return (np.arange(size) < ones)[:, None].astype(float)

    model = mil.BLRT(n_rules=50).fit([make_bag(ones, 10) for ones in (1, 2, 3, 7, 8, 9)], [0, 0, 0, 1, 1, 1])
    assert model.decision_function([make_bag(20, 100), make_bag(4, 5)]).tolist() == [-0.5, 0.5]


def test_seed_determines_forest():
    a, b, c = (mil.BLRT(n_estimators=3, random_state=seed).fit(BAGS, Y).nodes_.value.tolist() for seed in (1, 1, 2))
    assert a == b != c


def test_search_matches_separate_fits():
    assert_search_equals_separate_fits(mil.BLRT(n_estimators=5), {"max_features": ["log2", 3]})
