import numpy as np
import pytest

from mil.exceptions import InputError
from mil.theory import DIVERGENCES, bag_bound, divergence, psi, psi_tilde

THETA = np.linspace(-0.98, 0.98, 99)
RATIO = (1 + THETA) / (1 - THETA)
BEFORE_ENVELOPE = {
    "hinge": np.abs(THETA),
    "l1": np.abs(RATIO - 1),
    "chi2": (RATIO - 1) ** 2,
    "kl": RATIO - 1 - np.log(RATIO),
    "symmetric_kl": (RATIO - 1) * np.log(RATIO),
}
# L1 is concave left of 0, so a chord replaces it. Chi-squared's tangent through (-1, 1) touches at -1/3.
ENVELOPE = BEFORE_ENVELOPE | {
    "l1": np.where(THETA < 0, -THETA, RATIO - 1),
    "chi2": np.where(THETA < -1 / 3, 1 - 9 / 8 * (THETA + 1), (RATIO - 1) ** 2),
}


def test_default_bound_uses_paper_constants():
    m = np.arange(3, 2000)
    assert bag_bound(m) == pytest.approx(m / 4 + np.sqrt(3 * m / 14) + 1)
    assert bag_bound([1, 2]).tolist() == [1, 2]


def test_bound_matches_theorem_1():
    assert bag_bound([100], beta=1, delta=np.exp(-2)) == pytest.approx(500 / 12 + 5 + 2 / 3)
    exact = 12.5 + np.sqrt(50 * np.log(20) / 14) + np.log(20) / 3
    assert bag_bound([50], beta=2) == pytest.approx(exact)
    assert bag_bound([50], delta=0.05) == pytest.approx(exact)


def test_bound_is_capped_by_hard_constraint():
    m = np.arange(1, 60)
    bound = bag_bound(m, beta=0.1, delta=1e-9)
    assert np.all(bound <= m)
    assert bound[4] == 5


@pytest.mark.parametrize("params", [{"beta": 0}, {"beta": np.nan}, {"beta": "2"}, {"delta": 0}, {"delta": 1}])
def test_invalid_bound_parameter_is_named(params):
    with pytest.raises(InputError, match=next(iter(params))):
        bag_bound([5], **params)


def test_divergences_match_closed_forms():
    x, y = [1, 4], [2, 1]
    assert divergence("l1", x, y) == 4
    assert divergence("chi2", x, y) == 1 + 9 / 4
    assert divergence("kl", x, y) == pytest.approx(7 * np.log(2) - 2)
    assert divergence("symmetric_kl", x, y) == pytest.approx(7 * np.log(2))


@pytest.mark.parametrize("name", DIVERGENCES)
def test_divergences_are_jointly_convex_and_zero_on_diagonal(name):
    assert divergence(name, [0, 2], [0, 2]) == 0
    for a, b in np.random.default_rng(0).exponential(size=(100, 2, 2, 3)):
        middle = divergence(name, *(a + b) / 2)
        assert 0 < middle <= (divergence(name, *a) + divergence(name, *b)) / 2 + 1e-12


@pytest.mark.parametrize("loss", ENVELOPE)
def test_psi_matches_closed_forms(loss):
    assert psi_tilde(loss, THETA) == pytest.approx(BEFORE_ENVELOPE[loss], abs=1e-9)
    assert psi(loss, THETA) == pytest.approx(ENVELOPE[loss], abs=1e-5)


def test_psi_is_independent_of_requested_points():
    assert psi("l1", -0.5) == pytest.approx(0.5, abs=1e-5)


@pytest.mark.parametrize(
    "call",
    [
        lambda: psi("l2", [0]),
        lambda: psi("l1", [1]),
        lambda: divergence("hinge", [1], [1]),
        lambda: divergence("kl", [-1], [1]),
        lambda: divergence("kl", [1, 2], [1]),
    ],
)
def test_invalid_arguments_raise(call):
    with pytest.raises(InputError):
        call()
