"""The instance threshold, and instance labels that agree with the bag label."""

import numpy as np
import pytest

from mil.bags import as_bags
from mil.methods.base.witnesses import find_witness_threshold, flag_witnesses


@pytest.mark.parametrize("rate", [0.03, 0.3, 0.9])
def test_threshold_approximates_bayes_rule_for_two_gaussians(rate):
    rng = np.random.default_rng(0)
    bags, positive = as_bags(np.zeros((400, 50, 1))), np.arange(400) % 2 == 1
    witness = bags.repeat_per_instance(positive) & (rng.random(bags.n_instances) < rate)
    ratios = rng.normal(size=bags.n_instances) + 4 * witness
    threshold, (low, high) = find_witness_threshold(bags, ratios, ratios, positive, np.ones(400), 0)
    bayes = 2 + np.log((2 - rate) / rate) / 4
    assert np.mean((ratios > threshold) != witness) <= np.mean((ratios > bayes) != witness) + 0.004
    assert low < 0 < high < 0.06


def test_consistent_labels_follow_bag_label():
    bags = as_bags(np.zeros((3, 2, 1)))
    flags = flag_witnesses(bags, np.array([9.0, 9, 1, 2, 7, 8]), 5, np.array([False, True, True]))
    assert flags.tolist() == [False, False, False, True, True, True]
