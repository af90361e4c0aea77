"""mi-SVM, MI-SVM and the annealed SVMs compared with reference loops on scikit-learn's SVC."""

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import expit, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

import mil
from mil.bags import as_bags
from mil.model_selection.grid_search import fit_grid
from tests.reference_svm import reference_scores
from tests.samples import planted

C, GAMMA = 2.0, 0.2
SETTINGS = {"C": C, "gamma": GAMMA, "tol": 1e-7}


class ReferenceProblem:
    def __init__(self, seed, shift=1.2):
        self.bags, self.y, _ = planted(seed, n_bags=20, shift=shift)
        self.weights = np.random.default_rng(seed).uniform(0.5, 2, 20)
        self.X = np.vstack(self.bags)
        owner = np.repeat(np.arange(20), [len(bag) for bag in self.bags])
        self.inside, self.w = self.y[owner] == 1, self.weights[owner]
        self.groups = [np.flatnonzero(owner == b) for b in np.flatnonzero(self.y)]

    def fit_and_score(self, model):
        return np.concatenate(model.fit(self.bags, self.y, self.weights).instance_scores(self.bags))

    def fit_svc(self, X, y, weights):
        return SVC(**SETTINGS).fit(X, y, sample_weight=weights).decision_function(self.X)

    def run_alternation(self, p, negative_fraction, p_step, temperatures):
        """Run Gehler & Chapelle's loop, with T in units of C. Return the final beliefs and the SVM step."""
        K, cost = rbf_kernel(self.X, gamma=GAMMA), C * self.w

        def fit_svm(p):
            negative = np.where(self.inside, negative_fraction(p), 1)
            return reference_scores(K, np.arange(len(K)), cost * p * self.inside, cost * negative, True)

        for T in temperatures:
            for _ in range(100):
                f, last, p = fit_svm(p), p, p.copy()
                for group in self.groups:
                    p[group] = p_step(f[group], T)
                if np.abs(p - last).max() < 5e-3:
                    break
        return p, fit_svm


def compute_loss(t):
    return np.maximum(1 - t, 0) ** 2


def make_temperatures(annealing):
    return [*(10 / 1.5 ** np.arange(20 * annealing)), 1e-8]


@pytest.mark.parametrize("seed", range(3))
def test_misvm_matches_reference(seed):
    s = ReferenceProblem(seed)
    labels, last = s.inside, None
    while not np.array_equal(labels, last):
        f = s.fit_svc(s.X, labels, s.w)
        last, labels = labels, (f > 0) & s.inside
        labels[[group[f[group].argmax()] for group in s.groups]] = True
    assert labels.sum() < s.inside.sum()
    np.testing.assert_allclose(s.fit_and_score(mil.InstanceMISVM(**SETTINGS)), f, atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_bag_misvm_matches_reference(seed):
    s = ReferenceProblem(seed)
    witnesses, last = np.array([s.X[group].mean(axis=0) for group in s.groups]), None
    weights = np.concatenate((s.weights[s.y == 1], s.w[~s.inside]))
    while not np.array_equal(witnesses, last):
        f = s.fit_svc(np.vstack((witnesses, s.X[~s.inside])), np.arange(len(weights)) < len(witnesses), weights)
        last, witnesses = witnesses, s.X[[group[f[group].argmax()] for group in s.groups]]
    np.testing.assert_allclose(s.fit_and_score(mil.BagMISVM(**SETTINGS)), f, atol=1e-4)


@pytest.mark.parametrize("annealing", [False, True])
@pytest.mark.parametrize("seed", range(2))
def test_awsvm_matches_reference(seed, annealing):
    s = ReferenceProblem(seed)
    p = np.ones(len(s.X))
    for group in s.groups:
        p[group] /= len(group)
    p, fit_svm = s.run_alternation(
        p, lambda p: 0, lambda f, T: softmax(-compute_loss(f) / T), make_temperatures(annealing)
    )
    np.testing.assert_allclose(
        s.fit_and_score(mil.AWSVM(annealing=annealing, **SETTINGS)), fit_svm(p > 1e-3), atol=1e-3
    )


def make_label_step(C2, rate):
    def step(f, T):
        def compute_beliefs(shift):
            return expit((shift - compute_loss(f) + compute_loss(-f)) / T)

        def find_root(function):
            return brentq(function, -1e3, 1e3, xtol=1e-14, maxiter=500)

        p = compute_beliefs(find_root(lambda shift: shift + 2 * C2 * (compute_beliefs(shift).sum() - len(f) * rate)))
        return p if p.sum() >= 1 else compute_beliefs(find_root(lambda shift: compute_beliefs(shift).sum() - 1))

    return step


@pytest.mark.parametrize("annealing", [False, True])
@pytest.mark.parametrize("C2", [None, 3.0])
def test_alsvm_and_alpsvm_match_reference(C2, annealing):
    s = ReferenceProblem(0)
    start = np.full(len(s.X), 0.5 if annealing else 1.0)
    p, fit_svm = s.run_alternation(
        start, lambda p: 1 - p, make_label_step((C2 or 0) / C, 0.6), make_temperatures(annealing)
    )
    model = mil.ALSVM() if C2 is None else mil.ALPSVM(C2=C2, witness_rate=0.6)
    scores = s.fit_and_score(model.set_params(annealing=annealing, **SETTINGS))
    np.testing.assert_allclose(scores, fit_svm(p), atol=1e-3 if C2 is None else 2e-2)


def test_alpsvm_rate_follows_prior():
    bags, y, _ = planted(0, sizes=(10, 11), shift=1.0)
    for rate in (0.2, 0.9):
        model = mil.ALPSVM(C=50, C2=100, gamma=1.0, witness_rate=rate).fit(bags, y)
        assert model.witness_rate_ == pytest.approx(rate, abs=0.05)


@pytest.mark.parametrize("cls", [mil.InstanceMISVM, mil.BagMISVM, mil.AWSVM, mil.ALSVM])
def test_grid_matches_separate_fits(cls):
    s, train = ReferenceProblem(1), np.arange(14)
    pool, points = as_bags(s.bags), [{"C": 0.5}, {"C": 5.0}]
    for i, _, model in fit_grid(cls(**SETTINGS), points, pool, s.y, [train]):
        separate = cls(**SETTINGS | points[i]).fit(s.bags[:14], s.y[:14])
        np.testing.assert_allclose(model.decision_function(pool), separate.decision_function(s.bags), atol=1e-4)


@pytest.mark.parametrize("cls", [mil.AWSVM, mil.ALSVM, mil.ALPSVM])
def test_grid_point_is_independent_of_other_points(cls):
    s, train = ReferenceProblem(1), [np.arange(14)]
    pool, points = as_bags(s.bags), [{"C": 0.5}, {"C": 5.0}, {"C": 5.0}]
    fits = [model for *_, model in fit_grid(cls(gamma=GAMMA), points, pool, s.y, train)]
    *_, separate = next(fit_grid(cls(gamma=GAMMA), points[1:2], pool, s.y, train))
    for model in fits[1:]:
        np.testing.assert_array_equal(model.function_.coef, separate.function_.coef)


@pytest.mark.parametrize("cls", [mil.InstanceMISVM, mil.BagMISVM, mil.AWSVM])
@pytest.mark.parametrize("limit", ["max_rounds", "max_iter"])
def test_iteration_limit_warns(cls, limit):
    s = ReferenceProblem(0)
    with pytest.warns(ConvergenceWarning) as caught:
        model = cls(**SETTINGS, **{limit: 1}).fit(s.bags, s.y)
    assert not model.converged_
    assert any(limit in str(warning.message) for warning in caught)
