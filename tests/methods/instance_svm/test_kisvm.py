from itertools import count, product

import clarabel
import numpy as np
import pytest
from scipy import sparse
from scipy.linalg import block_diag
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel

import mil
from mil.bags import as_bags
from mil.solvers.kisvm import descent, newton, svm
from tests.samples import planted


def solve_relaxation(factors, ridge):
    """-min over the simplex of max_d |F_d alpha|^2 / 2 + ridge.alpha^2 / 2, as a cone program."""
    n = len(ridge)
    rows = [np.append(np.ones(n), 0), -np.eye(n, n + 1)]
    cones = [clarabel.ZeroConeT(1), clarabel.NonnegativeConeT(n)]
    for F in factors:
        rows += [-np.eye(n + 1)[-1], np.column_stack((F, np.zeros(len(F))))]
        cones.append(clarabel.SecondOrderConeT(len(F) + 1))
    A, params = sparse.csc_matrix(np.vstack(rows)), clarabel.DefaultSettings()
    params.verbose = False
    P, b = sparse.csc_matrix(np.diag(np.append(ridge, 1))), np.eye(A.shape[0])[0]
    return -clarabel.DefaultSolver(P, np.zeros(n + 1), A, b, cones, params).solve().obj_val


@pytest.mark.parametrize(("seed", "kernel"), list(product(range(3), ["rbf", "linear"])))
def test_objective_matches_exhaustive_relaxation(seed, kernel):
    bags, y, _ = planted(seed, n_bags=6, n_features=2, sizes=(2, 4), shift=1.5)
    model = mil.KISVM(C=2, kernel=kernel, gamma=0.5, min_change=0, max_rounds=40, tol=1e-6).fit(bags, y)
    negatives = np.vstack(bags[::2])
    sign = np.append(np.ones(3), -np.ones(len(negatives)))
    sizes = [len(bag) for bag in bags[::2]]
    ridge, factors = np.append(np.ones(3), np.repeat(sizes, sizes)) / 2, []
    for keys in product(*bags[1::2]):
        X = np.vstack((keys, negatives))
        values, vectors = np.linalg.eigh(rbf_kernel(X, gamma=0.5) if kernel == "rbf" else X @ X.T + 1)
        factors.append((vectors * np.sqrt(np.maximum(values, 0))).T * sign)
    relaxed = solve_relaxation(factors, ridge)
    # The search for a cut is local, so the result is at least the relaxed optimum.
    assert relaxed - 1e-6 <= model.objective_path_[-1] <= 0.98 * relaxed
    assert model.objective_path_[-1] <= min(solve_relaxation([F], ridge) for F in factors) + 1e-6


def test_objective_decreases_and_keys_are_witnesses():
    bags, y, truth = planted(5)
    model = mil.KISVM().fit(bags, y)
    assert model.n_iter_ >= 1
    assert (np.diff(model.objective_path_) <= 1e-9).all()
    assert model.key_shares_.sum() == pytest.approx(20)
    assert model.key_shares_ @ np.concatenate(truth[1::2]) > 18


def test_conjugate_gradients_with_small_cache_match_direct_solver(monkeypatch):
    bags, y, _ = planted(6, n_bags=60, shift=1.0)
    direct = mil.KISVM(C=3, tol=1e-6).fit(bags, y)
    monkeypatch.setattr(newton, "MAX_CHOLESKY_SIZE", 30)
    monkeypatch.setattr(newton, "LANDMARK_COUNT", 25)
    iterative = mil.KISVM(C=3, tol=1e-6, cache_size=0.1).fit(bags, y)
    np.testing.assert_allclose(iterative.objective_path_, direct.objective_path_, rtol=1e-4)
    np.testing.assert_allclose(iterative.decision_function(bags), direct.decision_function(bags), atol=1e-2)


def test_max_rounds_warns():
    with pytest.warns(ConvergenceWarning, match="max_rounds=1"):
        assert not mil.KISVM(max_rounds=1).fit(*planted(shift=1.0)[:2]).converged_


def test_cost_ratio_equals_positive_class_weight():
    bags, y, _ = planted(3, shift=1.0)
    separate, ratio, weighted = (
        mil.KISVM(**params).fit(bags, y).decision_function(bags)
        for params in ({}, {"cost_ratio": 4}, {"class_weight": {0: 1, 1: 4}})
    )
    np.testing.assert_allclose(ratio, weighted)
    assert ratio.mean() > separate.mean()


@pytest.mark.filterwarnings("ignore::mil.exceptions.ConstantModelWarning")
@pytest.mark.parametrize(
    "params", [{}, {"C": 20, "gamma": "scale/8", "cost_ratio": 4}, {"kernel": "linear", "balance": False}]
)
def test_descent_and_newton_give_same_cuts(monkeypatch, params):
    bags, y, _ = planted(6, n_bags=60, shift=1.0)
    with monkeypatch.context() as patch:
        patch.delattr(svm, "fit_by_newton")
        descent = mil.KISVM(tol=1e-7, **params).fit(bags, y)
    monkeypatch.setattr(svm, "MAX_BLOCK", 0)
    newton = mil.KISVM(tol=1e-7, **params).fit(bags, y)
    np.testing.assert_allclose(descent.objective_path_, newton.objective_path_, rtol=1e-6)
    np.testing.assert_allclose(descent.decision_function(bags), newton.decision_function(bags), atol=1e-3)


def test_failed_descent_falls_back_to_newton(monkeypatch):
    bags, y, _ = planted(6, n_bags=60, shift=1.0)
    expected, calls = mil.KISVM(C=3, tol=1e-6).fit(bags, y), count()
    monkeypatch.setattr(svm, "run_descent", lambda *args: descent.run_descent(*args) if next(calls) < 4 else None)
    model = mil.KISVM(C=3, tol=1e-6).fit(bags, y)
    assert next(calls) == 5
    np.testing.assert_allclose(model.objective_path_, expected.objective_path_, rtol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_objective_and_gap_hold_in_double_precision(monkeypatch, seed):
    bags, y, _ = planted(seed, n_bags=40, shift=1.0)
    calls, cut = [], mil.KISVM._run_cutting_planes
    monkeypatch.setattr(
        mil.KISVM, "_run_cutting_planes", lambda self, svm: calls.extend((svm, cut(self, svm))) or calls[1]
    )
    model = mil.KISVM(C=3, gamma=0.1, cost_ratio=4).fit(bags, y)
    (svm, fit), positives, negatives = calls, np.vstack(bags[1::2]), np.vstack(bags[::2])
    X, sizes = np.vstack((positives, negatives)), [len(bag) for bag in bags[1::2]]
    K, assignments = rbf_kernel(X, gamma=0.1), [np.repeat(np.eye(20) / sizes, sizes, axis=1)]
    assignments += [np.eye(len(positives))[keys] for keys in svm.kernels.keys]
    signed = [block_diag(assignment, -np.eye(len(negatives))) for assignment in assignments]
    margins = np.array([A @ K @ A.T @ fit.a for A in signed])
    norms, slacks = margins @ fit.a, np.maximum(1 - fit.mu @ margins, 0)
    lower = fit.a.sum() - (norms.max() + svm.ridge @ fit.a**2) / 2
    upper = (fit.mu @ norms + (slacks**2 / svm.ridge).sum()) / 2
    assert model.converged_
    assert fit.a.min() >= 0
    assert lower <= -0.25 / model.objective_path_[-1] <= upper * (1 + 1e-6)
    assert upper - lower <= 1.001 * model.tol * upper
    scores = K @ sum(weight * fit.a @ A for weight, A in zip(fit.mu, signed, strict=True))
    np.testing.assert_allclose(np.concatenate(model.instance_scores(bags[1::2] + bags[::2])), scores, atol=1e-9)


def test_grid_labels_distant_bags_like_separate_fit():
    bags, y, _ = planted(2, n_bags=60)
    train, test, points = np.arange(30), np.arange(30, 60), [{"C": 1}, {"C": 3, "cost_ratio": 4}]
    for i, _, fitted, scores in mil.KISVM(gamma=20).score_grid(points, as_bags(bags), y, [(train, test)]):
        separate = mil.KISVM(gamma=20, **points[i]).fit(bags[:30], y[:30])
        expected = separate.decision_function(bags[30:])
        assert (np.abs(expected) < 1e-9).sum() > 3
        np.testing.assert_array_equal(scores > 0, expected > 0)
        assert fitted.witness_rate_ == np.mean(np.concatenate(fitted.instance_scores(bags[1:30:2])) > 0)
