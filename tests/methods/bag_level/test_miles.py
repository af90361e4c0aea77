"""MILES compared with a general linear programming solver."""

import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.spatial.distance import cdist

import mil
from tests.methods.sharing import assert_search_equals_separate_fits
from tests.samples import shifted


def compute_similarities(bags, points, gamma):
    return np.array([np.exp(-gamma * cdist(bag, points, "sqeuclidean").min(axis=0)) for bag in bags])


@pytest.mark.parametrize(("seed", "C", "gamma"), [(0, 1, 0.2), (1, 100, 0.02), (2, 5, 3), (3, 0.3, 0.1), (4, 1e3, 0.5)])
@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning", "ignore::mil.ConstantModelWarning")
def test_objective_matches_linprog(seed, C, gamma):
    bags, y = shifted(seed, 25, 25, 1.5)
    bags, y = [*bags, bags[0], bags[1]], np.r_[y, y[0], 1 - y[1]]  # duplicates make the program degenerate
    weights, sign = np.random.default_rng(seed).uniform(0.5, 2, len(y)), 2.0 * y - 1
    S = sign[:, None] * compute_similarities(bags, np.vstack(bags), gamma)
    rows = np.column_stack((S, -S, sign, -sign, np.eye(len(y))))
    best = linprog(np.r_[np.ones(2 * S.shape[1]), 0, 0, C * weights], -rows, -np.ones(len(y)))

    model = mil.MILES(C=C, gamma=gamma).fit(bags, y, weights)
    f = compute_similarities(bags, model.prototypes_, gamma) @ model.coef_ + model.intercept_
    np.testing.assert_allclose(model.decision_function(bags), f, atol=1e-8)
    assert np.abs(model.coef_).sum() + C * weights @ np.maximum(1 - sign * f, 0) == pytest.approx(best.fun, rel=1e-5)


def test_prototypes_contribute_to_nearest_instances():
    model = mil.MILES(C=10, gamma=1).fit([[[0.0]], [[5.0]]], [0, 1])
    model.prototypes_, model.coef_, model.intercept_ = np.array([[0.0], [5.0]]), np.array([-1.0, 4.0]), -0.6
    bag = [[0.0], [4.0], [6.0], [7.0], [9.0]]
    [scores] = model.instance_scores([bag])
    np.testing.assert_allclose(scores, [-1, 2 / np.e, 2 / np.e, 0, 0])
    assert scores.sum() - 0.6 == pytest.approx(model.decision_function([bag])[0])


@pytest.mark.parametrize(
    ("intercept", "labels"), [(-2.1, [0, 1, 1, 0]), (-2.4, [0, 0, 0, 0]), (2.7, [0, 1, 1, 0]), (3.3, [1, 1, 1, 0])]
)
def test_witness_threshold_divides_intercept(intercept, labels):
    model = mil.MILES(C=10, gamma=1).fit([[[0.0]], [[5.0]]], [0, 1])
    model.prototypes_ = np.array([[0.0], [5.0]])
    model.coef_ = np.array([-1.0, 4.0])
    model.intercept_ = intercept
    # Contributions: -1, 0.74, 0.74, none.
    assert model.predict_instances([[[0.0], [4.0], [6.0], [7.0]]])[0].tolist() == labels


def test_search_matches_separate_fits():
    assert_search_equals_separate_fits(mil.MILES(), {"gamma": [0.1, 0.4], "C": [2, 20]})
