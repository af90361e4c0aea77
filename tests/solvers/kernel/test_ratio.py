"""Problem (4) compared with Clarabel on the paper's primal, including the targets."""

import clarabel
import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize
from sklearn.metrics.pairwise import pairwise_kernels

import mil
from mil.solvers.kernel.ratio import project_targets
from mil.theory import bag_bound

pytestmark = pytest.mark.filterwarnings(
    "ignore::mil.ConstantModelWarning", "error::sklearn.exceptions.ConvergenceWarning"
)


def solve_primal(K, sizes, y, cost, epsilon, D):
    """The variables are w (on a square root of K), b, the targets and the slacks."""
    n = len(K)
    values, vectors = np.linalg.eigh(K)
    features = vectors * np.sqrt(np.maximum(values, 0))
    owner, eye, zero, one = np.repeat(np.arange(len(y)), sizes), np.eye(n), np.zeros((n, n)), np.ones((n, 1))
    target = np.diag(y[owner].astype(float))
    in_bag = (owner == np.flatnonzero(y)[:, None]).astype(float)
    A = np.block(
        [
            [features, one, -target, -eye],
            [-features, -one, target, -eye],
            [zero, 0 * one, -eye, zero],
            [zero, 0 * one, zero, -eye],
            [0 * in_bag, np.zeros((len(D), 1)), -in_bag, 0 * in_bag],
        ]
    )
    b = np.concatenate((np.full(2 * n, epsilon), np.zeros(2 * n), -D))
    P = sparse.csc_matrix(np.diag(np.concatenate((np.ones(n), np.zeros(2 * n + 1)))))
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    q = np.concatenate((np.zeros(2 * n + 1), cost[owner]))
    result = clarabel.DefaultSolver(
        P, q, sparse.csc_matrix(A), b, [clarabel.NonnegativeConeT(len(b))], settings
    ).solve()
    assert "Solved" in str(result.status)
    return result.obj_val


@pytest.mark.parametrize("seed", range(120))
def test_objective_matches_clarabel(seed):
    """A small C puts whole bags at the bound, rounding creates duplicates, and few features give a singular kernel."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, rng.choice([3, 8, 14]), size=rng.integers(2, 9))
    y = rng.permutation(np.arange(len(sizes)) % 2 if seed % 3 else np.arange(len(sizes)) == 0).astype(int)
    X = rng.normal(size=(sizes.sum(), rng.integers(1, 5))).round(rng.choice([0, 6]))
    weights = rng.uniform(0.2, 3, len(y)) if seed % 2 else np.ones(len(y))
    C, epsilon = rng.choice([0.01, 0.1, 1, 30]), rng.choice([0, 0.05, 0.2])
    kernel, bound = str(rng.choice(["rbf", "linear", "poly"])), str(rng.choice(["theorem", "hard"]))
    kernel_params = {"gamma": 0.4, "degree": 2, "coef0": 1.0}
    K = pairwise_kernels(X, metric=kernel, filter_params=True, **kernel_params)
    D = bag_bound(sizes[y == 1]) if bound == "theorem" else sizes[y == 1].astype(float)
    optimum = solve_primal(K, sizes, y, C * weights, epsilon, D)

    bags = np.split(X, np.cumsum(sizes)[:-1])
    model = mil.SVRSVM(C=C, epsilon=epsilon, kernel=kernel, bound=bound, tol=1e-7, **kernel_params)
    if seed % 4 == 0:
        model.set_params(cache_size=1e-6)  # forces row eviction and smaller working sets
    assert model.fit(bags, y, weights).objective_ == pytest.approx(optimum, rel=1e-5, abs=1e-6)

    approximate = model.set_params(tol=1e-3).fit(bags, y, weights)
    slack = 2e-5 * (1 + optimum)
    assert approximate.objective_ - approximate.duality_gap_ - slack <= optimum <= approximate.objective_ + slack
    assert approximate.duality_gap_ <= 1e-3 * approximate.objective_ + 1e-9


REFERENCE = {
    "musk1": (15.5831, 19.8299, 19.8299),
    "musk2": (11.4169, 13.2036, 13.2036),
    "elephant": (61.1232, 271.4405, 607.082),
}


@pytest.mark.parametrize("name", REFERENCE)
def test_objective_matches_reference_optima(name, request):
    """These optima come from a separate implementation; Clarabel agrees with the Musk1 row."""
    if name == "elephant":
        request.getfixturevalue("mirror")
    data = mil.data.load(name)
    bags = mil.BagScaler().fit_transform(data.bags)
    for C, optimum in zip((1, 10, 100), REFERENCE[name], strict=True):
        model = mil.SVRSVM(C=C, gamma="auto", tol=1e-6).fit(bags, data.y)
        assert model.objective_ == pytest.approx(optimum, rel=1e-5)
    assert model.set_params(tol=1e-3).fit(bags, data.y).objective_ == pytest.approx(optimum, rel=1e-3)


def test_single_precision_separates_near_duplicates():
    """Most rows are almost 0, as in Newsgroups: their kernel values differ only past float32's seventh digit."""
    rng = np.random.default_rng(0)
    bags = [rng.normal(size=(30, 20)) * 10.0 ** rng.uniform(-4, -2, (30, 1)) for _ in range(30)]
    y, model = np.arange(30) % 2, mil.SVRSVM(C=100, gamma=0.25, epsilon=0.02)
    assert model.fit(bags, y).objective_ == pytest.approx(model.set_params(tol=1e-6).fit(bags, y).objective_, rel=1e-3)


@pytest.mark.parametrize("seed", range(10))
def test_projection_matches_scipy(seed):
    rng = np.random.default_rng(seed)
    f, D = rng.normal(size=6), rng.uniform(0.5, 5)
    constraint = {"type": "ineq", "fun": lambda eta: eta.sum() - D}
    nearest = minimize(
        lambda eta: np.square(eta - f).sum(),
        np.ones(6),
        bounds=[(0, None)] * 6,
        constraints=constraint,
        tol=1e-12,
    )
    np.testing.assert_allclose(project_targets(f, np.array([0, 6]), np.array([D])), nearest.x, atol=1e-5)
