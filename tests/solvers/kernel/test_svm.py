"""The weighted SVM against scikit-learn's SVC, on seeded random problems."""

import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from mil.solvers.kernel.rows import RowCache
from mil.solvers.kernel.svm import solve_svm
from tests.reference_svm import reference_scores


def sample_examples(rng, n):
    """Examples with repeated columns, uneven costs, zero costs, and costs for both classes at once."""
    columns = rng.integers(0, n, 2 * n)
    costs = 10 ** rng.uniform(-1, 1) * rng.uniform(0.05, 1, (2, 2 * n)) * (rng.random((2, 2 * n)) < 0.5)
    costs[0, columns < n // 3] *= 0.01
    costs[1, columns > n // 2] *= 0.01
    return columns, *costs


def compute_objective(K, solution, columns, positive, negative, power):
    f = (K @ solution.coef + solution.intercept)[columns]
    loss = positive @ np.maximum(1 - f, 0) ** power + negative @ np.maximum(1 + f, 0) ** power
    return solution.coef @ K @ solution.coef / 2 + loss


@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_cold_and_warm_starts_match_svc(seed, squared):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(8, 60))
    X = rng.normal(size=(n, 3))
    X = X[np.argsort(X[:, 0])]
    K = rbf_kernel(X, gamma=0.5) if seed % 3 else X @ X.T
    rows, last = RowCache.holding(K), None
    for _ in range(3):  # the warm start comes from other examples with other costs
        examples = sample_examples(rng, n)
        expected = reference_scores(K, *examples, squared)
        cold = solve_svm(rows, *examples, squared=squared, tol=1e-7)
        last = solve_svm(rows, *examples, squared=squared, tol=1e-7, start=last)
        for solution in (cold, last):
            assert solution.converged
            assert abs(solution.coef.sum()) < 1e-9
            np.testing.assert_allclose(solution.scores, K @ solution.coef + solution.intercept, atol=1e-8)
            np.testing.assert_allclose(solution.scores, expected, atol=2e-3)
        values = [compute_objective(K, s, *examples, 1 + squared) for s in (cold, last)]
        assert values[0] == pytest.approx(values[1], rel=1e-5)


def test_cost_matches_svc_c():
    X = np.random.default_rng(0).normal(size=(50, 2))
    y = X[:, 0] * X[:, 1] > 0
    rows = RowCache.holding(rbf_kernel(X, gamma=1.0))
    solution = solve_svm(rows, np.arange(50), 3.0 * y, 3.0 * ~y, tol=1e-7)
    expected = SVC(C=3, gamma=1.0, tol=1e-7).fit(X, y).decision_function(X)
    np.testing.assert_allclose(solution.scores, expected, atol=1e-4)
    assert solve_svm(rows, np.arange(50), 3.0 * y, 3.0 * ~y, tol=1e-6, start=solution).n_iter == 0
    assert not solve_svm(rows, np.arange(50), 3.0 * y, 3.0 * ~y, max_iter=2).converged


def test_missing_class_raises():
    with pytest.raises(ValueError, match="each class"):
        solve_svm(RowCache.holding(np.eye(3)), np.arange(3), np.ones(3), np.zeros(3))
