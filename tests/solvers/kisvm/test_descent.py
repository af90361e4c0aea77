from types import SimpleNamespace

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.optimize import nnls
from sklearn.metrics.pairwise import rbf_kernel

from mil.solvers.kisvm.descent import multiply_symmetric, run_descent
from mil.solvers.kisvm.kernels import find_spans
from mil.solvers.kisvm.preconditioner import Landmarks, Preconditioner

P = 12  # positive bags


def make_problem(seed, n):
    """Return a signed kernel matrix, a ridge, the preconditioner of their sum, and its dense matrix."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(P + n, 3))
    X[:P] += 2
    K, sign = rbf_kernel(X, gamma=0.2), np.append(np.ones(P), -np.ones(n))
    Q, ridge = K * np.outer(sign, sign), rng.uniform(0.05, 1, P + n)
    kernels = SimpleNamespace(
        negatives=P + np.arange(n), get_instance_block=lambda ids, indices: K[np.ix_(ids, indices)]
    )
    landmarks = Landmarks(kernels, 1 / ridge[P:])
    preconditioner, G = Preconditioner(landmarks, 1 + ridge[P:], P), landmarks.compute_coordinates(Q[:P, P:])
    preconditioner.set_bags(Q[:P, :P] + np.diag(ridge[:P]), G)
    F = np.vstack((G, landmarks.Z))
    residual = Q + np.diag(ridge) - F @ F.T
    return Q, ridge, preconditioner, F @ F.T + block_diag(residual[:P, :P], np.diag(np.diag(residual)[P:]))


def solve_by_nnls(H):
    """Minimise a'Ha / 2 - sum a subject to a >= 0."""
    L = np.linalg.cholesky(H)
    return nnls(L.T, np.linalg.solve(L, np.ones(len(H))))[0]


@pytest.mark.parametrize(("seed", "n"), [(0, 1), (1, 30), (2, 150), (3, 150)])
def test_descent_matches_nnls(seed, n):
    Q, ridge, preconditioner, _ = make_problem(seed, n)
    a, margins = np.zeros(P + n), np.zeros(P + n)
    assert run_descent(Q.dot, preconditioner, ridge, a, margins, 1e-16) <= 1e-16
    np.testing.assert_allclose(a, solve_by_nnls(Q + np.diag(ridge)), atol=1e-6)
    np.testing.assert_allclose(margins, Q @ a, atol=1e-10)


def test_preconditioner_step_and_hessian_match_dense_matrix():
    _, _, preconditioner, M = make_problem(4, 150)
    a = np.zeros(len(M))
    for _ in range(3):  # one step may leave minor active-set errors
        a += preconditioner.compute_step(a, 1 - M @ a)
    np.testing.assert_allclose(a, solve_by_nnls(M), atol=1e-4)
    V, free = np.random.default_rng(0).normal(size=(3, len(M))), a > 1e-9
    assert 0 < free[:P].sum() < P
    assert 0 < free[P:].sum() < 150
    np.testing.assert_allclose(
        preconditioner.compute_hessian(V), V[:, free] @ np.linalg.solve(M[free][:, free], V[:, free].T), 1e-2
    )


@pytest.mark.parametrize("n", [1, 4, 5, 23, 40])
def test_symmetric_product_ignores_other_columns(n):
    rng = np.random.default_rng(n)
    K = rbf_kernel(rng.normal(size=(300, 2))).astype(np.float32)
    columns = np.sort(rng.choice(np.r_[5:40, 150:170, 290:300], n, replace=False))
    order, x = rng.permutation(300), rng.normal(size=n)
    result = multiply_symmetric(K[order], np.argsort(order)[columns], columns, find_spans(columns), 1.0, x)
    np.testing.assert_allclose(result, (K[np.ix_(columns, columns)].astype(float) + 1) @ x, atol=1e-12)
