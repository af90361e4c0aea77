"""Significance tests.

Sums are exactly rounded and differences are rounded to 12 digits, so that ties are the same on every machine.
"""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

import numpy as np
from scipy import special, stats

ALPHA = 0.05


def get_tie_decimals(values: Sequence[float]) -> int:
    """Return the number of decimals at which values count as tied: 12, or more for values on a small scale."""
    scale = max(map(abs, values), default=0)
    return 12 - math.floor(math.log10(scale)) if 0 < scale < 1e-3 else 12


def compute_differences(first: Sequence[float], second: Sequence[float]) -> list[float]:
    decimals = get_tie_decimals([*first, *second])
    return [round(a - b, decimals) for a, b in zip(first, second, strict=True)]


def compute_t_test(differences: Sequence[float], test_train_ratio: float = 0.0) -> float | None:
    """Return the two-sided p-value for a mean difference of 0, or None for fewer than two differences.

    A non-zero ratio of test to training size gives the corrected test of Nadeau & Bengio (2003), which accounts for
    overlapping training sets.
    """
    n = len(differences)
    if n < 2:
        return None
    mean = fmean(differences)
    variance = math.fsum((value - mean) ** 2 for value in differences) / (n - 1)
    if variance == 0:
        return float(mean == 0)
    return float(2 * special.stdtr(n - 1, -abs(mean) / math.sqrt(variance * (1 / n + test_train_ratio))))


def compute_half_interval(std: float, n: int) -> float:
    """Return the half-width of Student's 95 % interval for the mean of n values."""
    return float(special.stdtrit(max(n - 1, 1), 1 - ALPHA / 2)) * std / math.sqrt(n)


def compute_wilcoxon_test(differences: Sequence[float]) -> float:
    """Return the exact two-sided p-value of the signed-rank test, with zeros dropped and mean ranks for ties.

    SciPy switches to an approximation if there are ties.
    """
    nonzero = np.array([value for value in differences if value != 0])
    doubled_ranks = (2 * stats.rankdata(np.abs(nonzero))).astype(int)
    null_distribution = np.zeros(doubled_ranks.sum() + 1)
    null_distribution[0] = 1
    for rank in doubled_ranks:
        null_distribution = (null_distribution + np.roll(null_distribution, rank)) / 2
    statistic = min(doubled_ranks[nonzero > 0].sum(), doubled_ranks[nonzero < 0].sum())
    return min(1.0, 2 * math.fsum(null_distribution[: statistic + 1]))


def adjust_holm(p_values: Sequence[float]) -> list[float]:
    """Return Holm's step-down adjusted p-values, in input order."""
    adjusted = [0.0] * len(p_values)
    running_max = 0.0
    for step, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        running_max = adjusted[index] = max(running_max, min(1.0, (len(p_values) - step) * p_values[index]))
    return adjusted


def compute_friedman_test(scores: Sequence[Sequence[float]]) -> tuple[list[float], float, float]:
    """Return the mean ranks (1 is best), tie-corrected chi-squared and p-value of scores[data set][method].

    Unlike SciPy's test, it accepts two methods, and methods that tie on every data set.
    """
    ranks = stats.rankdata([-np.round(row, get_tie_decimals(row)) for row in scores], axis=1)
    n, k = ranks.shape
    ties = sum(count**3 - count for row in ranks for count in Counter(row).values())
    scale = n * k * (k + 1) - ties / (k - 1)
    statistic = float(12 * np.sum((ranks.sum(axis=0) - n * (k + 1) / 2) ** 2) / scale) if scale else 0.0
    return ranks.mean(axis=0).tolist(), statistic, float(special.chdtrc(k - 1, statistic))


def compute_critical_difference(method_count: int, dataset_count: int) -> float:
    """Return the smallest difference of mean ranks that is significant in Nemenyi's test."""
    q = stats.studentized_range.ppf(1 - ALPHA, method_count, np.inf)
    return float(q * math.sqrt(method_count * (method_count + 1) / (12 * dataset_count)))


def find_cliques(ranks: Sequence[float], critical_difference: float) -> list[tuple[int, int]]:
    """Return the first and last index of each maximal range of sorted ranks within the critical difference."""
    cliques: list[tuple[int, int]] = []
    for first, rank in enumerate(ranks):
        last = max(index for index, other in enumerate(ranks) if other - rank < critical_difference)
        if last > first and (not cliques or last > cliques[-1][1]):
            cliques.append((first, last))
    return cliques
