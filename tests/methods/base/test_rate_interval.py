"""The witness rate interval in small studies, in which each group has a different rate."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logit

import mil
from mil.bags import as_bags
from mil.base import Training
from mil.methods.base.rate_interval import TAIL_PROBABILITY, compute_group_interval, estimate_witness_rate
from mil.methods.base.witnesses import find_witness_threshold
from mil.model_selection.splitters import make_inner_splits
from tests.samples import planted

SIZE = 30
STUDIES = {
    "5 positive bags": (np.arange(20), np.arange(20) < 5),
    "5 groups of both classes": (np.arange(30) // 6, np.arange(30) % 2 == 1),
    "5 groups per class": (np.arange(40) // 4, np.arange(40) // 4 % 2 == 1),
}


def make_study(groups, positive):
    folds = make_inner_splits(positive.astype(int), groups, 5, 0)
    bags = as_bags(np.zeros((len(groups), SIZE, 1)))
    return Training(bags, positive, np.ones(len(groups)), folds=folds, groups=groups)


def compute_interval(data, shift, seed):
    """Compute the interval from scores with a random offset per group. The mean rate of the groups is 0.2."""
    rng = np.random.default_rng(seed)
    group = data.bags.repeat_per_instance(data.groups)
    rates = rng.beta(1, 4, group.max() + 1)
    offsets = rng.normal(0, 0.3, group.max() + 1)
    witness = data.in_positive_bag & (rng.random(len(group)) < rates[group])
    scores = rng.normal(size=len(group)) + offsets[group] + shift * witness
    threshold, spread = find_witness_threshold(data.bags, scores, scores, data.positive, data.weights, seed)
    return estimate_witness_rate(data, scores, scores > threshold, spread)[1]


@pytest.mark.parametrize("name", STUDIES)
@pytest.mark.parametrize(("shift", "max_width"), [(6, 0.7), (2.5, 0.97)])
def test_interval_covers_mean_rate_of_groups(name, shift, max_width):
    data = make_study(*STUDIES[name])
    low, high = np.array([compute_interval(data, shift, seed) for seed in range(40)]).T
    assert np.mean((low <= 0.2) & (high >= 0.2)) >= 0.9
    assert (high > low).all() and np.median(high - low) < max_width


def test_equal_groups_give_student_t_interval():
    data = make_study(*STUDIES["5 groups of both classes"])
    counts = np.array([3, 6, 6, 9, 12])
    flags = np.tile(np.arange(SIZE), len(data.bags)) < data.bags.repeat_per_instance(counts[data.groups])
    fractions = counts / SIZE
    low, high = stats.ttest_1samp(fractions, 0).confidence_interval(1 - 2 * TAIL_PROBABILITY)
    high_odds = expit(logit(0.24) + (high - 0.24) / (0.24 * 0.76))
    assert compute_group_interval(data, flags, 0.24) == pytest.approx((low, high_odds))


@pytest.mark.parametrize("flagged", [False, True])
def test_identical_bags_give_nonzero_width(flagged):
    data = make_study(*STUDIES["5 positive bags"])
    flags = data.in_positive_bag & flagged
    low, high = estimate_witness_rate(data, flags.astype(float), flags, np.zeros(2))[1]
    assert low <= flagged <= high and high - low > 0.01


def test_single_positive_group_gives_unit_interval():
    bags, y, _ = planted(n_bags=12)
    with pytest.warns(mil.DataWarning, match="only one bag or group"):
        model = mil.SVRSVMPlus().fit(bags, y, groups=np.where(y, -1, np.arange(12)))
    assert model.witness_rate_interval_ == (0, 1)


@pytest.mark.parametrize(("shift", "max_width"), [(8, 0.1), (1.5, 0.45)])
def test_interval_covers_rate_of_known_mixture(shift, max_width):
    y = np.arange(200) % 2
    data = Training(as_bags(np.zeros((200, 20, 1))), y == 1, np.ones(200), folds=make_inner_splits(y, None, 5, 0))
    intervals = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        ratios = np.exp(rng.normal(size=4000) + shift * (data.in_positive_bag & (rng.random(4000) < 0.3)))
        threshold, spread = find_witness_threshold(data.bags, ratios, ratios, data.positive, data.weights, seed)
        intervals.append(estimate_witness_rate(data, ratios, ratios > threshold, spread)[1])
    low, high = np.array(intervals).T
    assert np.mean((low <= 0.3) & (high >= 0.3)) >= 0.9 and np.median(high - low) < max_width


def make_mixture_scores(seed, rate, shift, bag_offset_sd=0.0):
    """Return held-out scores of 200 bags of 10 instances, with a tenth of the witnesses flagged."""
    rng, y = np.random.default_rng(seed), np.arange(200) % 2
    data = Training(as_bags(np.zeros((200, 10, 1))), y == 1, np.ones(200), folds=make_inner_splits(y, None, 5, 0))
    witness = data.in_positive_bag & (rng.random(2000) < rate)
    scores = (
        rng.normal(size=2000) + shift * witness + data.bags.repeat_per_instance(bag_offset_sd * rng.normal(size=200))
    )
    return data, scores, witness & (rng.random(2000) < 0.1), np.zeros(2)


def test_rate_includes_witnesses_below_threshold():
    rates = [estimate_witness_rate(*make_mixture_scores(seed, 0.3, 2.5))[0] for seed in range(10)]
    assert np.mean(np.abs(np.subtract(rates, 0.3))) < 0.03


def test_interval_includes_one_witness_per_bag_for_correlated_instances():
    data, scores, flags, spread = make_mixture_scores(0, 0.8, 1.5, bag_offset_sd=0.7)
    rate, (low, high) = estimate_witness_rate(data, scores, flags | (scores > 2), spread)
    assert rate == (flags | (scores > 2))[data.in_positive_bag].mean() > 0.2 and low <= 0.1 and high > 0.8
