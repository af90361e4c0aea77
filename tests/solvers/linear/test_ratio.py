import tracemalloc

import clarabel
import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from mil import SVRSVM, ConstantModelWarning, InputError
from mil.bags import as_bags
from mil.solvers.kernel.distinct import DISTINCT
from mil.solvers.linear import design
from mil.theory import bag_bound
from tests.samples import planted


def make_linear_model(**parameters):
    return SVRSVM(**{"solver": "linear", "kernel": "linear", "tol": 1e-8} | parameters)


def solve_primal(bags, y, weights, C, epsilon):
    """Problem (4) as the paper writes it, over (w, b, eta, slack)."""
    X, sizes = np.vstack(bags), np.array([len(bag) for bag in bags])
    (n, d), owner = X.shape, np.repeat(np.arange(len(bags)), sizes)
    identity, Z = np.eye(n), np.column_stack((X, np.ones(n)))
    eta = identity[:, y[owner] == 1]
    m, sums = eta.shape[1], (owner == np.flatnonzero(y)[:, None]) @ eta
    rows = [[Z, -eta, -identity], [-Z, eta, -identity], [None, -np.eye(m), None], [None, None, -identity]]
    A = sparse.bmat([[b if b is None else sparse.coo_matrix(b) for b in row] for row in [*rows, [None, -sums, None]]])
    limits = np.concatenate((np.full(2 * n, epsilon), np.zeros(m + n), -bag_bound(sizes[y == 1], None, None)))
    P = sparse.diags(1.0 * (np.arange(A.shape[1]) < d), format="csc")
    q = np.concatenate((np.zeros(d + 1 + m), C * weights[owner]))
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    cones = [clarabel.NonnegativeConeT(len(limits))]
    solution = clarabel.DefaultSolver(P, q, A.tocsc(), limits, cones, settings).solve()
    assert str(solution.status) == "Solved"
    return solution.obj_val


@pytest.mark.parametrize("seed", range(18))
def test_objective_matches_clarabel_within_duality_gap(seed):
    rng = np.random.default_rng(seed)
    bags, y, _ = planted(seed, 14, int(rng.choice([1, 4, 60])), (1, 9), shift=1.5)
    bags[0] = bags[1][[0, 0]]  # duplicates, within a bag and across the classes
    C, epsilon, weights = 10 ** rng.uniform(-2, 3), rng.choice([0, 0.1]), rng.uniform(0.2, 3, 14)
    optimum = solve_primal(bags, y, weights, C, epsilon)
    inputs = [sparse.csr_array(bag) for bag in bags] if seed % 2 else bags
    for tol in (1e-1, 1e-8):
        model = make_linear_model(C=C, epsilon=epsilon, tol=tol).fit(inputs, y, weights)
        assert model.converged_
        assert model.duality_gap_ <= 1.01 * tol * model.objective_
        assert model.objective_ - model.duality_gap_ <= optimum * (1 + 1e-6)
        assert model.objective_ >= optimum * (1 - 1e-6)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_features", [30, 200])
def test_conjugate_gradients_match_kernel_solver(monkeypatch, storage, n_features):
    monkeypatch.setattr(design, "MAX_CHOLESKY_COLUMNS", 0)
    bags, y, _ = planted(1, 20, n_features, shift=0.5)
    exact = SVRSVM(C=1, kernel="linear", tol=1e-8).fit(bags, y)
    model = make_linear_model(C=1).fit([storage(bag) for bag in bags], y)
    assert model.objective_ == pytest.approx(exact.objective_, rel=1e-7)
    np.testing.assert_allclose(model.coef_, exact.coef_, atol=1e-3)


def test_intercept_is_unpenalised_and_no_kernel_is_cached():
    bags, y, _ = planted()
    shifted_bags = as_bags([bag + 1e6 for bag in bags])
    unshifted, model = make_linear_model().fit(bags, y), make_linear_model().fit(shifted_bags, y)
    assert model.objective_ == pytest.approx(unshifted.objective_, rel=1e-7)
    scores = np.concatenate(model.instance_scores(shifted_bags))
    np.testing.assert_allclose(scores, np.concatenate(unshifted.instance_scores(bags)), atol=1e-3)
    np.testing.assert_allclose(scores, shifted_bags.X @ model.coef_ + model.intercept_)
    assert DISTINCT not in shifted_bags.pool.shared


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_million_sparse_columns_stay_sparse(kernel):
    rng, y = np.random.default_rng(0), np.arange(60) % 2
    columns = rng.integers(1, 10**6, (60, 5, 4))
    columns[y == 1, :3, 0] = 0
    bags = [sparse.csr_array((np.ones(20), c.ravel(), np.arange(6) * 4), shape=(5, 10**6)) for c in columns]
    model = make_linear_model(kernel=kernel, gamma=0.1, tol=1e-3, n_components=100)
    model.fit(bags[:4], y[:4])  # triggers compilation
    tracemalloc.start()
    model.fit(bags[:40], y[:40])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6  # eight dense rows would take more
    assert model.score(bags[40:], y[40:]) == 1


def test_warm_start_reduces_steps():
    bags, y, _ = planted(n_bags=80)
    points = [{"C": C} for C in (1.0, 3.0, 10.0, 2.0)]
    warm = [model for *_, model in make_linear_model(tol=1e-3).fit_grid(points, as_bags(bags), y, [np.arange(80)])]
    cold = [make_linear_model(tol=1e-3, **point).fit(bags, y) for point in points]
    assert [m.objective_ for m in warm] == pytest.approx([m.objective_ for m in cold], rel=1e-3)
    assert sum(m.n_iter_ for m in warm) < sum(m.n_iter_ for m in cold)


def test_max_iter_warns():
    bags, y, _ = planted()
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = make_linear_model(max_iter=3).fit(bags, y)
    assert (model.n_iter_, model.converged_) == (3, False)
    assert 0 < model.objective_ - make_linear_model().fit(bags, y).objective_ <= model.duality_gap_


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_constant_features_give_constant_model(storage, kernel):
    with pytest.warns(ConstantModelWarning):
        assert make_linear_model(kernel=kernel).fit([storage(np.zeros((3, 2)))] * 6, [0, 1] * 3).converged_


def test_large_epsilon_gives_constant_model():
    bags, y, _ = planted()
    with pytest.warns(ConstantModelWarning, match="epsilon"):
        model = make_linear_model(epsilon=0.6).fit(bags, y)
    assert model.converged_
    assert model.objective_ < 1e-9


def test_overflow_raises():
    bags, y, _ = planted()
    with pytest.raises(InputError, match="overflow"):
        make_linear_model().fit([bag * 1e200 for bag in bags], y)


def test_sampled_hessian_converges_with_rare_features(monkeypatch):
    bags, y, _ = planted(n_bags=200)
    bags = [np.column_stack((bag, np.tile(np.arange(6) == i, (len(bag), 1)))) for i, bag in enumerate(bags)]
    full = make_linear_model().fit(bags, y)
    monkeypatch.setattr(design, "ROWS_PER_COLUMN", 1)
    assert make_linear_model().fit(bags, y).objective_ == pytest.approx(full.objective_, rel=1e-7)
