import numpy as np
import pytest
from sklearn.metrics import brier_score_loss

import mil
from mil.model_selection.splitters import make_inner_splits
from tests.samples import planted

BAGS, Y, _ = planted(0, shift=1.2)
parametrize_estimators = pytest.mark.parametrize("cls", [mil.SVRSVMPlus, mil.BagEnsemble])


def test_ratio_is_mean_of_inner_fold_fits():
    params = {"C": 3, "epsilon": 0.03, "gamma": 0.3, "tol": 1e-8}
    model = mil.SVRSVMPlus(feature_transform="sqrt", cv=3, **params).fit(BAGS, Y)
    roots = [np.sign(bag) * np.abs(bag) ** 0.5 for bag in BAGS]
    fits = [mil.SVRSVM(**params).fit([roots[i] for i in a], Y[a]) for a, _ in make_inner_splits(Y, None, 3, 0)]
    expected = np.mean([np.concatenate(fit.instance_scores(roots)) for fit in fits], axis=0)
    np.testing.assert_allclose(np.concatenate(model.instance_scores(BAGS)), expected, atol=1e-4)


@pytest.mark.parametrize(("losses", "selected", "fit_count"), [((5, 8, 1), 0, 2), ((5, 4, 6), 1, 3), ((5, 6, 3), 2, 3)])
def test_width_search_stops_at_significant_loss_increase(losses, selected, fit_count, monkeypatch):
    fit_candidate, candidates = mil.SVRSVMPlus._fit_candidate, []

    def fit_with_mock_loss(*arguments):
        candidates.append(fit_candidate(*arguments))
        candidates[-1].loss = losses[len(candidates) - 1]
        return candidates[-1]

    monkeypatch.setattr(mil.SVRSVMPlus, "_fit_candidate", fit_with_mock_loss)
    model = mil.SVRSVMPlus(feature_transform="sqrt").fit(BAGS, Y)
    assert [candidate.width for candidate in candidates] == [0.25, 1, 4][:fit_count]
    assert model.ratio_ is candidates[selected].ratios.mean


def test_witness_rate_and_interval():
    widths = []
    for n_bags in (30, 300):
        data = mil.data.load("synthetic", witness_rate=0.5, n_bags=n_bags)
        model = mil.SVRSVMPlus().fit(data.bags, data.y)
        low, high = model.witness_rate_interval_
        assert 0 <= low <= model.witness_rate_ <= high <= 1
        widths.append(high - low)
    truth = np.concatenate([labels for labels in data.instance_labels if labels.any()]).mean()
    assert model.witness_rate_ == pytest.approx(truth, abs=0.05)
    assert widths[1] < widths[0]


@pytest.mark.filterwarnings("ignore::mil.ConstantModelWarning", "ignore::mil.ChanceWarning")
def test_rate_interval_starts_at_zero_on_noise():
    noise = (list(np.random.default_rng(seed).normal(size=(40, 8, 3))) for seed in range(10))
    assert sum(mil.SVRSVMPlus().fit(bags, [0, 1] * 20).witness_rate_interval_[0] == 0 for bags in noise) >= 9


@parametrize_estimators
def test_probabilities_are_calibrated_on_signal_and_noise(cls):
    train, test = (mil.data.load("synthetic", witness_rate=0.2, n_bags=n, seed=n) for n in (150, 1000))
    p = cls().fit(train.bags, train.y).predict_proba(test.bags)
    np.testing.assert_allclose(p.sum(axis=1), 1)
    assert p.max(axis=1).mean() == pytest.approx(np.mean(p.argmax(axis=1) == test.y), abs=0.05)
    noise, y, _ = planted(0, n_bags=600, shift=0)
    y = np.random.default_rng(0).permutation(y)
    assert brier_score_loss(y[100:], cls().fit(noise[:100], y[:100]).predict_proba(noise[100:])[:, 1]) < 0.28


@parametrize_estimators
def test_inner_folds_respect_groups(cls, monkeypatch):
    calls, groups = [], np.arange(len(Y)) // 4
    monkeypatch.setattr("mil.objectives.make_inner_splits", lambda *a: calls.append(make_inner_splits(*a)) or calls[-1])
    cls().fit(BAGS, Y, groups=groups)
    [folds] = calls
    assert all(not set(groups[a]) & set(groups[b]) for a, b in folds)


@parametrize_estimators
def test_single_bag_class_warns_and_fits(cls):
    with pytest.warns(mil.DataWarning, match="cannot hold out"):
        assert cls().fit(BAGS[:3], Y[:3]).predict(BAGS[:3]).tolist() == [0, 1, 0]


def test_large_bags_are_not_degenerate():
    bags, y, _ = planted(0, n_bags=20, sizes=(150, 200))
    assert mil.SVRSVMPlus().fit(bags[:12], y[:12]).score(bags[12:], y[12:]) == 1
