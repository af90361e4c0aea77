import numpy as np
import pytest
from scipy.optimize import linprog
from sklearn.exceptions import ConvergenceWarning

import mil
from mil.bags import as_bags
from mil.solvers.linear.one_norm import solve_one_norm_svm
from tests.samples import planted


def solve_by_linprog(X, sign, cost):
    signed = sign[:, None] * X
    A = np.hstack((signed, -signed, sign[:, None], -sign[:, None], np.eye(len(X))))
    return linprog(np.concatenate((np.ones(2 * X.shape[1]), [0, 0], cost)), -A, -np.ones(len(X))).fun


@pytest.mark.parametrize("seed", range(3))
def test_warm_started_simplex_matches_linprog(seed):
    rng = np.random.default_rng(seed)
    sign = np.where(np.arange(260) < 40, 1.0, -1.0)
    X = 3 + rng.normal(size=(260, 70)) + sign[:, None] * (np.arange(70) < 3)
    cost, solution = rng.uniform(0.1, 2, 260) / 3**seed, None
    for _ in range(2):
        solution = solve_one_norm_svm(X, sign, cost, solution)
        loss = cost @ np.maximum(1 - sign * (X @ solution.coef + solution.intercept), 0)
        assert np.abs(solution.coef).sum() + loss == pytest.approx(solve_by_linprog(X, sign, cost), rel=1e-6)
        X[:40] += rng.normal(size=(40, 70))


@pytest.mark.parametrize("seed", range(24))
def test_degenerate_programs_match_linprog(seed):
    """Covers small integers, duplicate rows and columns, constant optima, and fewer examples than features."""
    rng = np.random.default_rng(seed)
    n, d = rng.integers(2, 60), rng.integers(1, 40)
    sign = np.where(np.arange(n) < rng.integers(1, n), 1.0, -1.0)
    X = rng.integers(0, 3, (n, d))[rng.integers(n, size=n)][:, rng.integers(d, size=d)] * 10.0 ** (seed % 4 - 1)
    cost, solution = np.full(n, 10.0 ** rng.integers(-2, 3)), None
    for _ in range(3):
        solution = solve_one_norm_svm(X, sign, cost, solution)
        loss = cost @ np.maximum(1 - sign * (X @ solution.coef + solution.intercept), 0)
        assert solution.converged
        assert np.abs(solution.coef).sum() + loss == pytest.approx(solution.objective, abs=1e-8)
        assert solution.objective == pytest.approx(solve_by_linprog(X, sign, cost), rel=1e-6)
        X[sign > 0] = X[rng.integers(n, size=n)][sign > 0]


@pytest.mark.parametrize("balance", [False, True])
def test_objective_decreases_to_fixed_point(balance):
    bags, y, _ = planted(3, shift=1.8)
    model = mil.MICA(kernel="linear", C=2, tol=1e-9, balance=balance).fit(bags, y)
    assert model.n_iter_ > 1
    assert (np.diff(model.objective_path_) <= 1e-7).all()
    witnesses = [bag[s.argmax()] for bag, s in zip(bags[1::2], model.instance_scores(bags[1::2]), strict=True)]
    X = np.vstack((witnesses, *bags[::2]))
    sign = np.where(np.arange(len(X)) < 20, 1.0, -1.0)
    cost = 2 * np.where(sign > 0, 1, 20 / (len(X) - 20) if balance else 1)
    assert model.objective_path_[-1] == pytest.approx(solve_by_linprog(X, sign, cost), rel=1e-6)


def test_linear_kernel_selects_informative_feature():
    bags, y, truth = planted(0, n_features=8, shift=0.0)
    for bag, witness in zip(bags, truth, strict=True):
        bag[:, 5] += 10 * witness
    weights = mil.MICA(kernel="linear", C=0.1).fit(bags, y).function_.vectors[0]
    assert np.flatnonzero(weights).tolist() == [5]


def test_basis_is_sampled_evenly_across_bags():
    bags = as_bags([np.ones((size, 1)) for size in (500, 3, 1, 3)])
    assert np.bincount(bags.owner[mil.MICA(n_basis=7)._sample_basis(bags)]).tolist() == [2, 2, 1, 2]


def test_max_rounds_warns():
    with pytest.warns(ConvergenceWarning, match="max_rounds=1"):
        assert not mil.MICA(max_rounds=1).fit(*planted()[:2]).converged_
