import clarabel
import numpy as np
import pytest
from scipy import sparse
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning

import mil
from mil.bags import compute_offsets
from mil.solvers.linear.hull_fisher import optimise_mixture
from tests.samples import planted


@pytest.mark.parametrize("seed", range(6))
def test_mixture_step_matches_clarabel(seed):
    rng = np.random.default_rng(seed)
    sizes, cost, ridge = rng.integers(1, 8, 9), rng.uniform(0.1, 1, 9), 0.1 ** (seed % 3)
    member = np.repeat(np.eye(9), sizes, axis=1)
    scores, n = rng.normal(size=sizes.sum()) + 2 * rng.normal(size=9) @ member, sizes.sum()
    R, weights = member * scores, cost / cost.sum()
    mean = weights @ (R.sum(axis=1) / sizes)
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    expected = clarabel.DefaultSolver(
        sparse.csc_matrix(np.triu(R.T @ (cost[:, None] * R) + ridge * np.eye(n))),
        -mean * cost @ R,
        sparse.csc_matrix(np.vstack((member, weights @ R, -np.eye(n)))),
        np.concatenate((np.ones(9), [mean], np.zeros(n))),
        [clarabel.ZeroConeT(10), clarabel.NonnegativeConeT(n)],
        settings,
    ).solve()
    np.testing.assert_allclose(
        optimise_mixture(scores, compute_offsets(sizes), cost, ridge, mean), expected.x, atol=1e-3
    )


def test_singleton_bags_give_fisher_direction():
    rng = np.random.default_rng(0)
    y = np.arange(60) % 2
    X = rng.normal(size=(60, 3)) @ rng.normal(size=(3, 3)) + y[:, None]
    scores = mil.CHFD(kernel="linear", ridge=1e-9).fit(X[:, None], y).decision_function(X[:, None])
    expected = LinearDiscriminantAnalysis().fit(X, y).decision_function(X)
    assert np.corrcoef(scores, expected)[0, 1] == pytest.approx(1, abs=1e-8)


@pytest.mark.parametrize("n_basis", [10, None])
def test_objective_is_monotone_and_matches_formula(n_basis):
    bags, y, _ = planted(4, shift=1.0)
    model = mil.CHFD(ridge=0.003, n_basis=n_basis, tol=1e-5).fit(bags, y)
    assert model.n_iter_ > 2
    assert (np.diff(model.objective_path_) <= 1e-12).all()
    positives, f = get_flat_scores(model, bags[1::2]), model.function_
    r = np.add.reduceat(model.mixture_ * positives, compute_offsets([len(bag) for bag in bags[1::2]])[:-1])
    negatives = get_flat_scores(model, bags[::2])
    assert r.mean() - negatives.mean() == pytest.approx(2)
    penalty = f.coef @ f.kernel(f.vectors, f.vectors) @ f.coef + model.mixture_ @ model.mixture_
    assert r.var() + negatives.var() + 0.003 * penalty == pytest.approx(model.objective_path_[-1], rel=1e-5)


def get_flat_scores(model, bags):
    return np.concatenate(model.instance_scores(bags))


def test_max_rounds_warns():
    with pytest.warns(ConvergenceWarning, match="max_rounds=1"):
        assert not mil.CHFD(max_rounds=1).fit(*planted()[:2]).converged_


def test_class_weights_divide_gap_between_separable_classes():
    bags, y, _ = planted(0, shift=6.0)
    scores = mil.CHFD(class_weight={1: 3}).fit(bags, y).decision_function(bags)
    assert scores[y == 1].min() == pytest.approx(-3 * scores[y == 0].max())
    assert scores[y == 1].min() > 0
