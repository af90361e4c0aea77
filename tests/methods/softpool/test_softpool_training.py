"""The training of `softpool`, compared with explicit formulas and a general optimizer."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import approx_fprime, minimize
from scipy.special import logsumexp

from mil.bags import as_bags
from mil.bags.transforms import Rescale
from mil.base import Training
from mil.methods.softpool._pooling import PooledChunk, compute_pooled_scores
from mil.methods.softpool._prior import Prior
from mil.methods.softpool._training import Candidates
from mil.objectives import OBJECTIVES
from tests.on_disk import stream_everything

RNG = np.random.default_rng(0)
BAGS = [RNG.normal(size=(size, 3)) @ [[1, 0.5, 0], [0, 3, 0], [0, 0, 0.2]] + 2 for size in RNG.integers(1, 7, 120)]
TOPS = np.array([bag[:, 0].max() for bag in BAGS]) + 0.5 * RNG.normal(size=120)
WEIGHTS = RNG.uniform(0.5, 2, 120)
TRAIN = np.arange(100)
TARGETS = {
    "binary": TOPS > 3.2,
    "continuous": (TOPS - TOPS.mean()) / TOPS.std(),
    "survival": np.column_stack((np.exp(-TOPS), RNG.random(120) < 0.7)),
}


def compute_mean_loss(kind, sharpness, parameters):
    center = np.vstack(BAGS).mean(axis=0)
    by_bag = [sharpness * (BAGS[i] - center) @ parameters[:-1] for i in TRAIN]
    scores = np.array([np.log(np.mean(np.exp(exponents))) for exponents in by_bag]) / sharpness + parameters[-1]
    y, weights = TARGETS[kind], WEIGHTS
    if kind == "binary":
        weights = weights / np.where(y, weights[y].sum(), weights[~y].sum())
    y, weights = y[TRAIN], weights[TRAIN] / weights[TRAIN].sum()
    if kind == "binary":
        return weights @ (np.logaddexp(0, scores) - y * scores)
    if kind == "continuous":
        return weights @ (scores - y) ** 2 / 2
    at_risk = y[None, :, 0] >= y[:, None, 0]
    return weights @ (y[:, 1] * (np.log(at_risk @ (weights * np.exp(scores))) - scores))


def make_candidates(kind, settings):
    data = Training(as_bags(BAGS), TARGETS[kind], WEIGHTS, OBJECTIVES[kind], folds=((TRAIN, np.arange(100, 120)),))
    return Candidates(data, Prior.fit(data.bags), np.array(settings))


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_pooling_equals_log_mean_exp_without_overflow(convert):
    coef = np.random.default_rng(1).normal(size=(3, 3)) * [1, 1, 500]
    sharpness = np.array([0.01, 1, 4])
    expected = [(logsumexp(bag @ coef * sharpness, axis=0) - np.log(len(bag))) / sharpness for bag in BAGS]
    np.testing.assert_allclose(compute_pooled_scores(as_bags(list(map(convert, BAGS))), coef, sharpness), expected)


@pytest.mark.parametrize("origin", [20, 1e6])
def test_streamed_scaling_equals_in_memory_scaling(monkeypatch, origin):
    def compute_pooled():
        bags = as_bags([(bag + origin).astype(np.float32) for bag in BAGS]).transformed(scaling)
        actual = PooledChunk(bags.take(TRAIN[::2]), coef, np.array([0.1, 1, 4]))
        return np.vstack([actual.scores, actual.compute_gradient(errors)])

    scaling = Rescale(origin + np.arange(3.0), np.array([2, 0.3, 0]))
    coef = np.random.default_rng(1).normal(size=(3, 3))
    errors = np.random.default_rng(2).normal(size=(50, 3))
    expected = compute_pooled()
    stream_everything(monkeypatch)
    np.testing.assert_allclose(compute_pooled(), expected, atol=1e-3)


@pytest.mark.parametrize("kind", TARGETS)
def test_gradients_match_finite_differences(kind):
    sharpness = [0.01, 1, 4]
    models = make_candidates(kind, [(r, 0.1) for r in sharpness])
    parameters = np.random.default_rng(1).normal(0, 0.3, (4, 3))
    models.coef = parameters[:-1]
    models.intercept = parameters[-1]
    actual = np.vstack(models.compute_gradient(np.arange(120)))
    for column, r in enumerate(sharpness):
        expected = approx_fprime(parameters[:, column], lambda p, r=r: compute_mean_loss(kind, r, p), 1e-7)
        np.testing.assert_allclose(actual[:, column], expected, atol=1e-5)


@pytest.mark.parametrize("kind", TARGETS)
def test_training_ends_near_optimum(kind):
    settings = [(0.01, 0.03), (1, 0.03), (4, 0.3)]
    models = make_candidates(kind, settings)
    models.train(np.random.default_rng(0))
    precision = np.linalg.inv(models.prior(np.eye(3)))
    for column, (sharpness, penalty) in enumerate(settings):

        def compute_objective(p, sharpness=sharpness, penalty=penalty):
            return compute_mean_loss(kind, sharpness, p) + penalty / 2 * p[:-1] @ precision @ p[:-1]

        best = minimize(compute_objective, np.zeros(4), tol=1e-4).fun
        actual = compute_objective(np.append(models.coef[:, column], models.intercept[column]))
        assert abs(actual - best) < 0.02 * (compute_objective(np.zeros(4)) - best)


def test_prior_equals_inverse_of_correlation_plus_identity():
    X = np.vstack(BAGS)
    expected = np.linalg.inv(np.corrcoef(X.T) + np.eye(3)) / np.outer(X.std(0), X.std(0))
    np.testing.assert_allclose(Prior.fit(as_bags(BAGS))(np.eye(3)), expected, atol=1e-9)
