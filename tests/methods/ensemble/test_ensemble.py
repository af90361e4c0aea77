"""The member weights, forests and instance scores of `auto`."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

import mil
from mil.bags import as_bags
from mil.base import Training
from mil.methods.ensemble._instances import InstanceBlend, compute_blend_weights, compute_information_gain
from mil.methods.ensemble._stacking import PRIOR_STRENGTH, TEMPERATURE, fit_stacking_weights
from mil.methods.trees import _forest
from mil.model_selection.splitters import make_inner_splits


def make_training(bags, y):
    return Training(as_bags(bags), y == 1, np.ones(len(y)), folds=tuple(make_inner_splits(y, None, 5, 0)))


@pytest.mark.parametrize("seed", range(3))
def test_stacking_weights_minimize_documented_loss(seed):
    rng = np.random.default_rng(seed)
    signs, bag_weights = rng.choice([-1, 1], 300), rng.uniform(0.5, 2, 300)
    log_odds = signs[:, None] * [1, 0.4, -0.5] + rng.normal(size=(300, 3))

    likelihoods = np.prod(
        expit(signs[:, None] * log_odds) ** (bag_weights[:, None] / bag_weights.mean() / TEMPERATURE), axis=0
    )

    def compute_loss(w):
        errors = np.logaddexp(0, -signs * (log_odds @ w[:3] + w[3]))
        return bag_weights @ errors / bag_weights.mean() + PRIOR_STRENGTH / 2 * np.sum(
            (w[:3] - likelihoods / likelihoods.sum()) ** 2
        )

    best = minimize(compute_loss, np.ones(4) / 3, method="SLSQP", bounds=[(0, None)] * 3 + [(None, None)], tol=1e-10).x[
        :3
    ]
    weights = fit_stacking_weights(log_odds, Training(None, signs > 0, bag_weights))
    np.testing.assert_allclose(weights, best / best.sum(), atol=1e-4)
    assert weights[0] > weights[1] > weights[2] == 0


def test_best_member_dominates_on_few_bags():
    rng = np.random.default_rng(0)
    signs = np.resize([-1, 1], 60)
    log_odds = np.column_stack((2 * signs + 2 * rng.normal(size=60), 0.3 * rng.normal(size=(60, 5))))
    assert fit_stacking_weights(log_odds, Training(None, signs > 0, np.ones(60)))[0] > 0.8


def test_information_gain_matches_closed_form():
    data = Training(None, np.array([True, False]), np.ones(2))
    assert compute_information_gain(data, logit([0.8, 0.2])) == pytest.approx(np.log(0.8 / 0.5))
    assert compute_information_gain(data, logit([0.2, 0.8])) == 0


def test_weak_members_do_not_degrade_ensemble():
    def make_bags(seed):  # one witness in 12, which differs only in the correlation of two features
        rng, y = np.random.default_rng(seed), np.arange(120) % 2
        angles = rng.choice([0.25, 1.25], (120, 12)) * np.pi
        angles[y == 1, 0] += np.pi / 2
        return list(np.dstack((np.cos(angles), np.sin(angles))) + 0.25 * rng.normal(size=(120, 12, 2))), y

    model, (bags, y) = mil.BagEnsemble().fit(*make_bags(0)), make_bags(1)
    assert sum(model.weights_.values()) == pytest.approx(1)
    assert model.weights_["SVR-SVM+"] > 1 / 6 > model.weights_["trees on pooled"]
    ensemble_auc, member_auc = (roc_auc_score(y, m.decision_function(bags)) for m in (model, model.witness_model_))
    assert ensemble_auc > max(member_auc - 0.02, 0.9)
    assert model.score(bags, y) > 0.85 and np.abs(model.predict_proba(bags)[:, 1] - y).mean() < 0.25


@pytest.mark.parametrize("view", _forest.TREE_CONFIGS)
def test_forest_held_out_scores_are_out_of_fold(view):
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    data = make_training(list(rng.normal(size=(200, 3, 4))), y)
    forest, held_out = _forest.fit_forest(data, view, rng)
    labels = data.in_positive_bag if view == "instances" else y
    assert abs(roc_auc_score(labels, held_out) - 0.5) < 0.12
    assert roc_auc_score(labels, forest(data.bags)) > 0.8


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_forest_selects_most_varying_features(convert, monkeypatch):
    X = np.column_stack(([7, 7, 7, 7], [0, 0, 0, 90], [0, 1, 0, 1], [3, 3, 5, 5]))
    assert _forest.select_varying_features(as_bags([convert(X)])).tolist() == [1, 2, 3]
    monkeypatch.setattr(_forest, "MAX_FEATURES", 2)
    assert _forest.select_varying_features(as_bags([convert(X)])).tolist() == [2, 3]


def test_blend_uses_bag_probability_only_for_correlated_scores():
    rng, y = np.random.default_rng(0), np.arange(100) % 2
    data, scores = make_training(list(np.zeros((100, 10, 1))), y), rng.normal(size=1000)
    correlated = InstanceBlend.fit(data, [scores + data.bags.repeat_per_instance(rng.normal(size=100))], np.ones(1))
    assert InstanceBlend.fit(data, [scores], np.ones(1)).power == 0 < correlated.power
    low, high = (correlated(data.bags, [scores], np.full(100, log_odds)) for log_odds in (-2.0, 2.0))
    np.testing.assert_allclose(low / high, (expit(-2) / expit(2)) ** correlated.power)


def test_blend_weights_follow_information_gain():
    weights = compute_blend_weights({"half": 0.2, "negligible": 0.01, "best": 0.4})
    assert list(weights.items()) == [("best", 1), ("half", 1 / 16)]
    assert compute_blend_weights({"a": 0.0, "b": 0.0}) == {"a": 1, "b": 1}


def test_softpool_leads_on_linearly_separable_witnesses():
    def make_bags(seed):  # one witness in 20, which a kernel cannot detect among so many features
        y = np.arange(60) % 2
        bags = np.random.default_rng(seed).normal(size=(60, 20, 100))
        bags[y == 1, 0, 0] += 7
        return bags, y

    model = mil.BagEnsemble(members=["SVR-SVM+", "softpool", "MInD"]).fit(*make_bags(0))
    bags, y = make_bags(1)
    assert model.instance_members_[0] == max(model.weights_, key=model.weights_.get) == "softpool"
    assert model.witness_rate_ == model.named_members_["softpool"].witness_rate_
    assert model.score(bags, y) > 0.9
    assert (np.argmax(model.instance_scores(bags), axis=1)[y == 1] == 0).mean() > 0.9
