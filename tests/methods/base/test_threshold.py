"""The selection of a threshold on scores."""

import numpy as np
import pytest

from mil.methods.base.threshold import find_best_threshold


@pytest.mark.parametrize("seed", range(30))
def test_threshold_minimizes_error(seed):
    rng = np.random.default_rng(seed)
    scores, positive, weights = rng.integers(-3, 4, 9) / 2, rng.random(9) < 0.5, rng.uniform(0.1, 2, 9)

    def compute_error(threshold):
        return weights[(scores > threshold) != positive].sum()

    assert compute_error(find_best_threshold(scores, positive, weights)) == pytest.approx(
        min(map(compute_error, [-9, *scores]))
    )


def test_tied_thresholds_select_widest_interval():
    assert find_best_threshold(np.array([0.0, 1, 2, 8]), np.array([False, True, False, True]), np.ones(4)) == 5


def test_threshold_separates_adjacent_floats():
    low = np.nextafter(1.0, 2)
    assert find_best_threshold(np.array([low, np.nextafter(low, 2)]), np.array([False, True]), np.ones(2)) == low


def test_threshold_minimizes_weighted_errors():
    scores, positive = np.arange(5.0), np.array([0, 1, 0, 1, 1], bool)
    assert find_best_threshold(scores, positive, np.array([1, 2, 1, 1, 1]), ties="middle") == 0.5
    assert find_best_threshold(scores, positive, np.array([1, 1, 2, 1, 1]), ties="middle") == 2.5
