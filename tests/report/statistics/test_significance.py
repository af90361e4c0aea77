import numpy as np
import pytest
from scipy import stats

from mil.report.statistics import significance


@pytest.mark.parametrize("seed", range(5))
def test_t_tests_and_interval_against_scipy(seed):
    a, b = np.random.default_rng(seed).random((2, 30))
    paired, reference = significance.compute_differences(a, b), stats.ttest_rel(a, b)
    assert significance.compute_t_test(paired) == pytest.approx(reference.pvalue)
    corrected_statistic = reference.statistic / np.sqrt(1 + 30 / 9)
    assert significance.compute_t_test(paired, 1 / 9) == pytest.approx(2 * stats.t.sf(abs(corrected_statistic), 29))
    high = stats.ttest_1samp(a, 0).confidence_interval().high
    assert significance.compute_half_interval(a.std(ddof=1), 30) == pytest.approx(high - a.mean())


def test_t_test_with_zero_variance():
    assert significance.compute_t_test([0.1]) is None
    assert significance.compute_t_test(significance.compute_differences([0.1 + 0.2] * 3, [0.3] * 3)) == 1
    assert significance.compute_t_test([0.25] * 3) == 0


@pytest.mark.parametrize("seed", range(10))
def test_wilcoxon_against_every_sign_pattern(seed):
    paired = np.random.default_rng(seed).integers(-2, 5, 10)
    nonzero = paired[paired != 0]
    ranks = stats.rankdata(np.abs(nonzero))
    signs = 2 * ((np.arange(2 ** len(nonzero))[:, None] >> np.arange(len(nonzero))) & 1) - 1
    assert significance.compute_wilcoxon_test(paired) == pytest.approx(
        np.mean(np.abs(signs @ ranks) >= abs(np.sign(nonzero) @ ranks))
    )


def test_wilcoxon_against_scipy_and_on_equal_methods():
    paired = np.random.default_rng(0).normal(0.4, 1, 20)
    assert significance.compute_wilcoxon_test(paired) == pytest.approx(stats.wilcoxon(paired, method="exact").pvalue)
    assert significance.compute_wilcoxon_test([0, 0]) == 1


def test_adjust_holm_matches_manual_calculation():
    assert significance.adjust_holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


@pytest.mark.parametrize("seed", range(5))
def test_friedman_with_ties_against_scipy(seed):
    scores = np.random.default_rng(seed).integers(0, 4, (8, 4)) / 4
    assert significance.compute_friedman_test(scores)[1:] == pytest.approx(tuple(stats.friedmanchisquare(*scores.T)))


def test_friedman_ranks_highest_first_and_accepts_full_tie():
    assert significance.compute_friedman_test([[0.9, 0.1], [0.8, 0.7]])[0] == [1, 2]
    assert significance.compute_friedman_test([[0.5, 0.5], [0.7, 0.7]]) == ([1.5, 1.5], 0, 1)


def test_critical_difference_of_two_methods_equals_normal_quantile():
    assert significance.compute_critical_difference(2, 16) == pytest.approx(stats.norm.ppf(0.975) / 4)


def test_find_cliques_returns_maximal_ranges():
    assert significance.find_cliques([1, 1.5, 1.9, 2.7, 5], critical_difference=1) == [(0, 2), (2, 3)]
