"""Held-out scores, and the warnings that they trigger."""

import warnings

import numpy as np
import pytest
from scipy.stats import mannwhitneyu
from sklearn.metrics import roc_auc_score

import mil
from mil.objectives import RankTest, _compute_auc_standard_error
from tests.samples import planted, shifted

for_each_class = pytest.mark.parametrize("cls", [mil.SVRSVMPlus, mil.BagEnsemble])


def collect_chance_warnings(model, bags, y):
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.fit(bags, y)
    return [str(warning.message) for warning in caught if warning.category is mil.ChanceWarning]


@for_each_class
@pytest.mark.parametrize("positive", [0, 1])
def test_held_out_scores_match_decision_function_order_and_sign(cls, positive):
    bags, y = shifted(0, 15, 15)
    y = y if positive else 1 - y
    weights = np.r_[1, 0, np.ones(28)]
    model = cls(pos_label=positive).fit(bags, y, weights)
    assert np.mean((model.held_out_scores_ > 0) == y) > 0.85
    assert model.held_out_scores_[1] == pytest.approx(model.decision_function(bags)[1])
    assert model.held_out_auc_ == pytest.approx(roc_auc_score(y, model.held_out_scores_, sample_weight=weights))


@for_each_class
def test_cv_1_removes_held_out_attributes(cls):
    bags, y, _ = planted(n_bags=12)
    model = cls().fit(bags, y).set_params(cv=1).fit(bags, y)
    assert not hasattr(model, "held_out_scores_") and not hasattr(model, "held_out_auc_")


@for_each_class
def test_chance_warning_on_noise_but_not_on_small_signal(cls):
    noise = [list(np.random.default_rng(seed).normal(size=(60, 5, 4))) for seed in range(8)]
    counts = [len(collect_chance_warnings(cls(), bags, np.arange(60) % 2)) for bags in noise]
    assert max(counts) == 1 and sum(counts) >= 7
    assert not any(collect_chance_warnings(cls(), *shifted(seed, 8, 8)) for seed in range(5))


def is_auc_at_chance(auc, positive, groups=None):
    return RankTest(auc, _compute_auc_standard_error(positive, groups)).is_at_chance


def test_chance_threshold_matches_mann_whitney_test():
    positive = np.arange(200) < 50
    for shift in np.linspace(0.2, 0.8, 13):
        scores = np.random.default_rng(0).normal(size=200) + shift * positive
        test = mannwhitneyu(scores[positive], scores[~positive], alternative="greater", use_continuity=False)
        assert is_auc_at_chance(roc_auc_score(positive, scores), positive) == (test.pvalue > 0.00135)
    assert not is_auc_at_chance(0.7, positive) and is_auc_at_chance(0.7, positive, groups=np.arange(200) // 10)


def make_slides(seed, y, size=500):
    """Twelve tissue clusters, with about 0.4 % well-separated witnesses."""
    tissue_rng = np.random.default_rng(0)
    tissues = tissue_rng.normal(0, 1.2, (12, 24))
    direction = tissue_rng.normal(size=24)
    rng = np.random.default_rng(seed)
    bags = []
    for label in y:
        centers = tissues[rng.choice(12, size, p=rng.dirichlet(np.ones(12)))]
        witnesses = rng.permutation(size) < label * max(1, round(size * rng.uniform(0.002, 0.006)))
        centers[witnesses] = tissues[0] + 6 * direction / np.linalg.norm(direction)
        bags.append((centers + rng.normal(size=centers.shape) + rng.normal(0, 0.3, 24)).astype(np.float32))
    return bags


def test_linear_route_finds_rare_witnesses_or_warns():
    y = np.arange(500) % 2
    train = make_slides(3, y)
    scaler = mil.BagScaler().fit(train)
    model = mil.SVRSVMPlus(random_state=1)
    warned = collect_chance_warnings(model, scaler.transform(train), y)
    assert bool(warned) != (model.score(scaler.transform(make_slides(100, y[:100])), y[:100]) > 0.9)


@pytest.mark.parametrize(
    ("positives", "class_weight", "is_suggested"),
    [(10, None, False), (9, None, False), (4, None, True), (4, "balanced", False)],
)
def test_warning_suggests_class_weight_only_for_imbalance(positives, class_weight, is_suggested):
    with pytest.warns(mil.ConstantModelWarning) as caught:
        mil.MIKernelSVM(class_weight=class_weight).fit([np.ones((2, 2))] * 20, np.arange(20) < positives)
    [message] = [str(warning.message) for warning in caught if "every training bag" in str(warning.message)]
    assert ("class_weight" in message) == is_suggested
