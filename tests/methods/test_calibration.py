"""Calibration, compared with SciPy and scikit-learn."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.linear_model import LinearRegression, LogisticRegression

from mil.methods.calibration import fit_calibration
from mil.objectives import BINARY, MULTICLASS, REGRESSION


def test_binary_calibration_minimizes_documented_loss():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(3, [1, 50], size=(40, 2)), rng.uniform(0.5, 2, 40)
    y = X[:, 0] + rng.normal(size=40) > 3
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    best = minimize(
        lambda t: weights @ np.log1p(np.exp((1 - 2 * y) * (Z @ t[:2] + t[2]))) + t[:2] @ t[:2] / 20, [0] * 3
    )
    fit = fit_calibration(BINARY, X, y, weights, min_slope=-np.inf)
    assert fit.loss == pytest.approx(best.fun)
    np.testing.assert_allclose(fit(X), Z @ best.x[:2] + best.x[2], atol=1e-3)
    reference = LogisticRegression(tol=1e-10).fit(Z, y, 10 * weights)
    np.testing.assert_allclose(fit(X), reference.decision_function(Z), atol=1e-5)


def test_multiclass_calibration_minimizes_documented_loss():
    rng = np.random.default_rng(0)
    y, weights = np.arange(60) % 3, rng.uniform(0.5, 2, 60)
    X = (np.eye(3)[y] + rng.normal(size=(60, 3))) * [1, 10, 0.1] + 4
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    best = minimize(lambda t: t[:3] @ t[:3] / 20 - weights @ log_softmax(Z * t[:3] + t[3:], 1)[range(60), y], [0] * 6)
    fit = fit_calibration(MULTICLASS, X, y, weights)
    assert fit.loss == pytest.approx(best.fun)
    np.testing.assert_allclose(log_softmax(fit(X), 1), log_softmax(Z * best.x[:3] + best.x[3:], 1), atol=1e-3)


def test_regression_calibration_equals_least_squares_with_positive_slope():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(3, 5, size=(40, 1)), rng.uniform(0.5, 2, 40)
    y = X[:, 0] / 5 + rng.normal(size=40)
    expected = LinearRegression().fit(X, y, weights).predict(X)
    np.testing.assert_allclose(fit_calibration(REGRESSION, X, y, weights, penalty=0)(X), expected, atol=1e-6)
    assert 0 < fit_calibration(REGRESSION, X, -y, weights).coef[0] < 1e-3
