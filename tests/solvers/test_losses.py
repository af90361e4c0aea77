"""The losses, the concordance and the ridge path, compared with other libraries and brute force."""

from itertools import permutations

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.stats import somersd
from sklearn.linear_model import LogisticRegression, Ridge

from mil.solvers.concordance import compute_concordance
from mil.solvers.losses import cox_loss, logistic_loss, squared_loss
from mil.solvers.ridge_path import C_GRID, fit_ridge


def make_survival_data(seed, n=40):
    """Return features, and times with many ties, also between events and censored bags."""
    rng = np.random.RandomState(seed)
    X = rng.normal(size=(n, 3))
    time = np.ceil(3 * rng.exponential(np.exp(-X[:, 0])))
    return X, np.column_stack((time, rng.uniform(size=n) < 0.7))


def test_cox_loss_matches_statsmodels():
    regression = pytest.importorskip("statsmodels.duration.hazard_regression")
    X, y = make_survival_data(0)
    reference = regression.PHReg(y[:, 0], X, status=y[:, 1], ties="efron")
    coef = np.array([0.7, -0.2, 0.4])
    loss, gradient = cox_loss(X @ coef, y, np.ones(len(y)))
    assert loss == pytest.approx(-reference.loglike(coef))
    np.testing.assert_allclose(X.T @ gradient, -reference.score(coef))
    np.testing.assert_allclose(
        fit_ridge(X, y, np.ones(len(y)), cox_loss, [1e9]).coef, reference.fit().params, atol=1e-3
    )


@pytest.mark.parametrize("loss", [cox_loss, logistic_loss, squared_loss])
def test_loss_columns_are_independent_and_zero_weight_excludes_bag(loss):
    X, y = make_survival_data(1)
    y = y if loss is cox_loss else y[:, 1]
    weights = np.random.default_rng(0).integers(0, 3, X.shape).astype(float)
    total, gradient = loss(X, y, weights)
    separate = [loss(x[w > 0], y[w > 0], w[w > 0])[0] for x, w in zip(X.T, weights.T, strict=True)]
    assert total == pytest.approx(sum(separate))
    numerical = approx_fprime(X.ravel(), lambda flat: loss(flat.reshape(X.shape), y, weights)[0], 1e-6)
    np.testing.assert_allclose(gradient.ravel(), numerical, atol=1e-4)


def test_cox_loss_is_finite_at_extreme_risks():
    X, y = make_survival_data(2)
    loss, gradient = cox_loss(1e4 * X[:, 0], y, np.ones(len(y)))
    assert np.isfinite(loss) and np.isfinite(gradient).all()


@pytest.mark.parametrize(("seed", "expected"), [(0, 0.630346232179), (1, 0.684905660377), (2, 0.710526315789)])
def test_concordance_matches_references(seed, expected):
    """The expected values come from lifelines 0.30.3, which is not a dependency because it requires pandas < 3."""
    X, y = make_survival_data(seed)
    risk = X[:, 0].round(1)
    time, event = y.T
    pairs = [(i, j) for i, j in permutations(range(len(y)), 2) if event[i] and (time[i], 0) < (time[j], 1 - event[j])]
    assert compute_concordance(y, risk) == pytest.approx(
        np.mean([(1 + np.sign(risk[i] - risk[j])) / 2 for i, j in pairs])
    )
    assert compute_concordance(y, risk) == pytest.approx(expected, abs=1e-10)
    uncensored = np.column_stack((time, np.ones(len(y))))
    assert compute_concordance(uncensored, risk) == pytest.approx((1 - somersd(time, risk).statistic) / 2)
    assert np.isnan(compute_concordance(y * [1, 0], risk))


@pytest.mark.parametrize("n_rows", [40, 8])
def test_ridge_path_matches_sklearn(n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 12)) + 3
    y = X[:, 0] + rng.normal(size=n_rows)
    weights = rng.uniform(0.5, 2, n_rows)
    folds = [(np.flatnonzero(np.arange(n_rows) % 2 != k), np.arange(k, n_rows, 2)) for k in range(2)]
    fit = fit_ridge(X, y, weights, squared_loss, C_GRID, folds)
    held_out = np.empty((len(C_GRID), n_rows))
    for k, C in enumerate(C_GRID):
        for train, test in folds:
            held_out[k, test] = Ridge(1 / C).fit(X[train], y[train], weights[train]).predict(X[test])
    best = np.argmin(np.square(held_out - y) @ weights)
    assert C_GRID[best] == fit.C
    np.testing.assert_allclose(fit.held_out, held_out[best], atol=1e-3)
    np.testing.assert_allclose(X @ fit.coef + fit.intercept, Ridge(1 / fit.C).fit(X, y, weights).predict(X), atol=1e-3)

    labels = y > np.median(y)
    fit = fit_ridge(X, labels, weights, logistic_loss, [0.5])
    reference = LogisticRegression(alpha=2, tol=1e-10, max_iter=10_000).fit(X, labels, weights)
    np.testing.assert_allclose(X @ fit.coef + fit.intercept, reference.decision_function(X), atol=1e-3)
