"""Harrell's concordance index, in O(n log n) time."""

import numpy as np
from numba import njit


def compute_concordance(y: np.ndarray, risk: np.ndarray) -> float:
    """Return the fraction of comparable pairs in which the bag with the earlier event has the higher risk.

    `y` has the columns time and event. A bag censored at the time of an event counts as surviving it, and two
    simultaneous events are not comparable. Tied risks count half. Without comparable pairs, the result is NaN.
    """
    time, event = y.T
    order = np.lexsort((event, -time))
    ranks = np.unique(risk, return_inverse=True)[1]
    concordant, total = _count_pairs(time[order].astype(np.float64), event[order] > 0, ranks[order].astype(np.int64))
    return concordant / total if total else float("nan")


@njit(cache=True)
def _count_pairs(time: np.ndarray, is_event: np.ndarray, ranks: np.ndarray) -> tuple[float, int]:
    """Iterate in decreasing time, keeping the risk ranks of the longer-lived bags in a Fenwick tree."""
    tree = np.zeros(len(ranks) + 1, np.int64)
    survivor_count = 0
    concordant = 0.0
    total = 0
    for bag in range(len(ranks)):
        if not is_event[bag]:
            continue
        while time[survivor_count] > time[bag] or not is_event[survivor_count]:
            node = ranks[survivor_count] + 1
            while node < len(tree):
                tree[node] += 1
                node += node & -node
            survivor_count += 1
        concordant += (_count_below(tree, ranks[bag]) + _count_below(tree, ranks[bag] + 1)) / 2
        total += survivor_count
    return concordant, total


@njit(cache=True)
def _count_below(tree: np.ndarray, rank: int) -> int:
    count = 0
    while rank > 0:
        count += tree[rank]
        rank -= rank & -rank
    return count
