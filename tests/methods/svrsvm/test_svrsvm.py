import re

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.svm import SVR

import mil
from mil.bags import as_bags
from mil.methods.svrsvm._sorted_ratios import find_instance_threshold, sort_ratios
from mil.model_selection.grid_search import predict_out_of_fold
from mil.model_selection.parameter_grid import expand_grid
from mil.solvers.kernel.ratio import project_targets
from mil.theory import bag_bound
from tests.samples import planted

BAGS, Y, _ = planted(0, shift=1.0)


def test_two_points_match_closed_form():
    """f(0) <= 0.1 and f(1) >= 0.9 need a slope of 0.8, at no loss."""
    model = mil.SVRSVM(kernel="linear", tol=1e-8).fit([[[0.0]], [[1.0]]], [0, 1])
    assert model.objective_ == pytest.approx(0.32)
    assert np.concatenate(model.instance_scores([[[0.0]], [[1.0]]])) == pytest.approx([0.1, 0.9])
    assert (model.instance_threshold_, model.witness_rate_) == pytest.approx((0.5, 1))


def test_sort_ratios_pads_and_truncates():
    bags = as_bags([np.zeros((size, 1)) for size in (1, 4, 2)])
    vectors = sort_ratios(bags, np.array([-1.0, 2, 5, 3, 4, 7, 8]), width=3)
    assert vectors.tolist() == [[-1, 0, 0], [5, 4, 3], [8, 7, 0]]


@pytest.mark.parametrize(
    ("predicted", "expected"),
    [([0, 1, 1], 2.5), ([0, 0, 1], 5.5), ([1, 1, 1], 2.5), ([0, 0, 0], 6)],
    ids=["correct", "false negative", "no predicted negative", "no higher ratio"],
)
def test_instance_threshold(predicted, expected):
    bags, positive = as_bags(np.zeros((3, 2, 1))), np.array([False, True, True])
    assert (
        find_instance_threshold(bags, np.array([1.0, 2, 0, 5, 3, 6]), positive, np.array(predicted, bool)) == expected
    )


@pytest.mark.parametrize("init", ["uniform", "ones"])
def test_alternation_matches_libsvm_loop(init):
    X, positive = np.vstack(BAGS), np.repeat(Y, [len(bag) for bag in BAGS]) == 1
    sizes = np.array([len(bag) for bag in BAGS[1::2]])
    D, eta = bag_bound(sizes), np.zeros(len(X))
    eta[positive] = np.repeat(D / sizes, sizes) if init == "uniform" else 1
    for _ in range(3):
        f = SVR(C=1, gamma=0.3, tol=1e-8).fit(X, eta).predict(X)
        eta[positive] = project_targets(f[positive], np.concatenate(([0], np.cumsum(sizes))), D)
    with pytest.warns(ConvergenceWarning, match="max_rounds=3"):
        model = mil.SVRSVM(C=1, gamma=0.3, solver="alternation", init=init, max_rounds=3, tol=1e-7).fit(BAGS, Y)
    np.testing.assert_allclose(np.concatenate(model.instance_scores(BAGS)), f, atol=1e-3)
    optimum = mil.SVRSVM(C=1, gamma=0.3, tol=1e-6).fit(BAGS, Y).objective_
    assert model.objective_ - model.duality_gap_ <= optimum < model.objective_


def test_attributes_reproduce_ratios():
    model, X = mil.SVRSVM().fit(BAGS, Y), np.vstack(BAGS)
    K = rbf_kernel(X, model.support_vectors_, gamma=1 / (X.shape[1] * X.var()))
    np.testing.assert_allclose(
        K @ model.dual_coef_ + model.intercept_, np.concatenate(model.instance_scores(BAGS)), atol=1e-9
    )


def test_degenerate_epsilon_warning_reports_limit():
    bags, y, _ = planted(0, n_bags=10, sizes=(25, 30))
    with pytest.warns(mil.ConstantModelWarning, match="constant") as caught:
        model = mil.SVRSVM(epsilon=0.2).fit(bags, y)
    assert np.ptp(np.concatenate(model.instance_scores(bags))) == 0
    largest = float(re.search(r"well below ([\d.]+\d)", str(caught[0].message))[1])
    assert mil.SVRSVM(epsilon=largest, tol=1e-8).fit(bags, y).objective_ > 0
    with pytest.warns(mil.ConstantModelWarning):
        mil.SVRSVM(epsilon=largest + 1e-4).fit(bags, y)


def test_max_iter_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = mil.SVRSVM(max_iter=5).fit(BAGS, Y)
    assert (model.converged_, model.n_iter_) == (False, 5)
    assert model.duality_gap_ > 1


def test_looser_bound_decreases_objective():
    bags, y, _ = planted(0, n_bags=10, sizes=(15, 20), shift=1.0)
    params = [{"beta": 4.0}, {}, {"delta": 1e-3}, {"bound": "hard"}]
    assert (np.diff([mil.SVRSVM(**s).fit(bags, y).objective_ for s in params]) > 0).all()


def test_weight_two_equals_duplicated_bag():
    model = mil.SVRSVM(C=0.3, gamma=0.3, tol=1e-8)
    twice = model.fit(BAGS + BAGS[:10], [*Y, *Y[:10]]).decision_function(BAGS)
    weighted = model.fit(BAGS, Y, sample_weight=1 + (np.arange(len(Y)) < 10)).decision_function(BAGS)
    np.testing.assert_allclose(weighted, twice, atol=1e-3)


def test_grid_scores_match_separate_fits():
    folds = list(StratifiedKFold(3).split(Y, Y))
    points = expand_grid({"gamma": [0.1, 0.5], "epsilon": [0.1, 0.02], "C": [0.3, 30, 300, 3]})
    scores, _ = predict_out_of_fold(mil.SVRSVM(tol=1e-9), points, as_bags(BAGS), Y, folds)
    for point, row in zip(points, scores, strict=True):
        separate = cross_val_predict(mil.SVRSVM(tol=1e-9, **point), BAGS, Y, cv=folds, method="decision_function")
        np.testing.assert_allclose(row, separate, rtol=1e-2, atol=1e-2)
