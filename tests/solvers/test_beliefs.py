"""The p steps against a general-purpose optimiser."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import softmax, xlogy

from mil.solvers.beliefs import compute_label_beliefs, compute_mean_max_change, compute_witness_beliefs


@pytest.mark.parametrize("T", [10.0, 0.3, 1e-8])
@pytest.mark.parametrize("C2", [0.0, 0.1, 5.0])
def test_label_beliefs_match_scipy(T, C2):
    rng = np.random.default_rng(0)
    for m in [1, 2, 3, 5, 8] * 3:
        d, rate = rng.normal(rng.uniform(-1, 4), 2, m), rng.uniform(0.1, 1)
        min_sum = min(m, rng.choice([1, 1, 2]))

        def compute_objective(p, d=d, rate=rate):
            entropy = xlogy(p, p) + xlogy(1 - p, 1 - p)
            return p @ d + T * entropy.sum() + C2 * (p.sum() - len(p) * rate) ** 2

        constraint = {"type": "ineq", "fun": lambda p, min_sum=min_sum: p.sum() - min_sum}
        best = minimize(compute_objective, np.full(m, 0.9), bounds=[(0, 1)] * m, constraints=constraint, tol=1e-10)
        p = compute_label_beliefs(d, np.array([0, m]), np.array([min_sum]), T, C2, rate)
        assert p.sum() >= min_sum - 1e-6
        assert compute_objective(p) <= best.fun + 1e-4


def test_witness_beliefs_match_softmax():
    loss, offsets = np.array([900.0, 901.0, 3.0, 0.0, 0.0, 7.0]), np.array([0, 2, 5, 6])
    expected = np.concatenate([softmax(-part / 0.5) for part in np.split(loss, offsets[1:-1])])
    np.testing.assert_allclose(compute_witness_beliefs(loss, offsets, 0.5), expected)
    assert compute_witness_beliefs(loss, offsets, 1e-8).tolist() == [1, 0, 0, 0.5, 0.5, 1]


def test_mean_max_change():
    p, q = np.array([0.5, 0.5, 1.0, 0.0, 0.2]), np.array([0.4, 0.8, 1.0, 0.1, 0.2])
    assert compute_mean_max_change(p, q, np.array([0, 2, 5])) == pytest.approx((0.3 + 0.1) / 2)
