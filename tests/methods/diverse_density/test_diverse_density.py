"""DD and EM-DD: the likelihood, its gradient, and the recovery of a known concept."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import mil
from mil.bags import as_bags
from mil.solvers.diverse_density import DensityProblem, compute_loss_and_gradient
from tests.samples import planted

parametrize_estimators = pytest.mark.parametrize("cls", [mil.DiverseDensity, mil.EMDD])


def make_problem(seed):
    bags, y, _ = planted(seed, n_bags=10)
    stacked, weights = as_bags(bags), np.random.default_rng(seed).uniform(0.5, 2, 10)
    return bags, DensityProblem(stacked.X, stacked.offsets, y == 1, weights)


def compute_naive_loss(bags, y, weights, point, scales, combine=lambda q: 1 - np.prod(1 - q)):
    p = np.array([combine(np.exp(-((bag - point) ** 2) @ scales**2)) for bag in bags])
    return -np.sum(weights * np.log(np.where(y, p, 1 - p)))


@pytest.mark.parametrize("seed", range(3))
def test_loss_matches_noisy_or_likelihood(seed):
    bags, data = make_problem(seed)
    concept = np.random.default_rng(seed).normal(scale=0.4, size=8)
    expected = compute_naive_loss(bags, data.positive, data.weights, concept[:4], concept[4:])
    assert compute_loss_and_gradient(concept, *data)[0] == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("scale", [0.1, 0.5, 2.0, 30.0])  # at 30, every q underflows
def test_gradient_matches_finite_differences(scale):
    _, data = make_problem(0)
    concept = np.random.default_rng(1).normal(size=8) * np.repeat([1, scale], 4)
    numeric = [
        (compute_loss_and_gradient(concept + step, *data)[0] - compute_loss_and_gradient(concept - step, *data)[0])
        / 2e-6
        for step in 1e-6 * np.eye(8)
    ]
    np.testing.assert_allclose(compute_loss_and_gradient(concept, *data)[1], numeric, rtol=1e-5, atol=1e-5)


def test_loss_is_finite_for_negative_instance_at_point():
    _, data = make_problem(0)
    loss, gradient = compute_loss_and_gradient(np.concatenate((data.X[0], np.ones(4))), *data)
    assert 20 < loss / data.weights[0] < np.inf
    assert np.isfinite(gradient).all()


@parametrize_estimators
@pytest.mark.parametrize("seed", range(3))
def test_recovers_concept_in_two_of_six_features(cls, seed):
    rng, y = np.random.default_rng(seed), np.arange(80) % 2
    bags = rng.uniform(-3, 3, (80, 5, 6))
    bags[y == 1, 0, :2] = [1.0, -1.5] + 0.05 * rng.normal(size=(40, 2))
    model = cls().fit(list(bags), y)
    np.testing.assert_allclose(model.point_[:2], [1.0, -1.5], atol=0.1)
    assert model.scales_[:2].min() > 5 * model.scales_[2:].max()
    assert np.mean([np.argmax(s) == 0 for s in model.instance_scores(list(bags[y == 1]))]) >= 0.9


@parametrize_estimators
def test_reported_loss_matches_concept_in_original_units(cls):
    bags, y, _ = planted(0, shift=1.0)
    bags = [50 * bag + 1000 for bag in bags]
    model = cls().fit(bags, y)
    combine = {"combine": np.max} if cls is mil.EMDD else {}
    assert model.loss_ == pytest.approx(
        compute_naive_loss(bags, y, 1, model.point_, model.scales_, **combine), rel=1e-5
    )
    assert model.loss_ <= cls(n_starts=1).fit(bags, y).loss_


@parametrize_estimators
def test_max_iter_warns(cls):
    bags, y, _ = planted(0)
    with pytest.warns(ConvergenceWarning):
        assert not cls(max_iter=1, tol=1e-12).fit(bags, y).converged_


@pytest.mark.parametrize(
    ("stop_on", "loss", "converged"),
    [("loss", 49.6, True), ("loss", 49.4, False)]
    + [("likelihood", loss, abs(np.exp(50 - loss) - 1) < 0.01) for loss in (49.6, 49.98, 49.995, 50.005, 50.02)],
)
def test_rounds_stop_at_one_percent_change(stop_on, loss, converged):
    assert mil.EMDD(stop_on=stop_on)._has_converged(50.0, loss) == converged


def test_oversized_sparse_bags_raise():
    X = sparse.eye_array(20_000, format="csr")
    with pytest.raises(mil.InputError, match="too large"):
        mil.EMDD().fit([X[:10_000], X[10_000:]], [0, 1])


def test_rounding_errors_are_not_amplified():
    rng, y = np.random.default_rng(0), np.arange(120) % 2
    bags = rng.standard_t(3, size=(120, 5, 30))  # heavy-tailed noise needs many iterations
    perturbed = bags * (1 + 1e-15 * rng.normal(size=bags.shape))
    one, other = (mil.EMDD(n_starts=3, stop_on="likelihood").fit(list(inputs), y) for inputs in (bags, perturbed))
    np.testing.assert_allclose(one.scales_, other.scales_, atol=1e-12, rtol=0)
