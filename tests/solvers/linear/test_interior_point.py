import numpy as np
import pytest
from sklearn.svm import SVC

from mil.solvers.linear.interior_point import solve_linear_svm


def compute_objective(X, y, cost, w, b):
    return w @ w / 2 + cost @ np.maximum(1 - np.where(y, 1, -1) * (X @ w + b), 0)


@pytest.mark.filterwarnings("ignore:Solver terminated early")  # libsvm stalls near the optimum of singular problems
@pytest.mark.parametrize("seed", range(40))
def test_objective_matches_libsvm(seed):
    """Tall and wide, overlapping and separable, with repeated rows."""
    rng = np.random.default_rng(seed)
    n, d = rng.integers(2, 40), rng.choice([1, 4, 80])
    y = np.arange(n) % 2 == 0
    X = (rng.normal(size=(n, d)) + rng.choice([0, 3]) * y[:, None])[
        rng.integers(n, size=n) if seed % 3 == 0 else slice(None)
    ]
    cost = rng.choice([0.01, 1, 30]) * rng.uniform(0.5, 2, n)
    w, b, converged = solve_linear_svm(X, y, cost)
    svc = SVC(kernel="linear", tol=1e-7, max_iter=10**6).fit(X, y, sample_weight=cost)
    reference = compute_objective(X, y, cost, svc.coef_[0], svc.intercept_[0])
    assert converged
    assert reference * (1 - 2e-2) <= compute_objective(X, y, cost, w, b) <= reference * (1 + 1e-6)


def test_solution_matches_closed_form():
    w, b, converged = solve_linear_svm(np.array([[1.0], [3.0], [7.0]]), np.array([False, True, True]), np.full(3, 1e6))
    assert converged
    assert (w[0], b) == pytest.approx((1, -2), abs=1e-5)
