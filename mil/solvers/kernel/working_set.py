"""The compiled steps between SMO rounds: slopes, and the layout and kernel block of the working set.

Most instances of a positive bag remain tied at its minimum. The unselected ones are merged into one aggregate variable,
whose kernel row is derived from the bag's summed row, so their individual rows are never stored.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from mil.solvers.kernel.simd import use_widest_vectors


class DualProblem(NamedTuple):
    """minimise  a'(K + diag(ridge))a / 2 + sum_j phi_j(a_j) - sum_B D_B min_{j in B} a_j

    subject to sum a = 0 and lo <= a <= hi, where lo <= 0 <= hi, and phi_j has the slope `left` below 0 and `right`
    above. Variable j has the kernel column `column[j]`. Bag B has the variables `starts[B]:starts[B + 1]`, with lo = 0,
    ridge = 0, and equal hi and right. `bag_row[B]` is the index of their summed row.
    """

    column: np.ndarray
    lo: np.ndarray
    hi: np.ndarray
    left: np.ndarray
    right: np.ndarray
    ridge: np.ndarray
    starts: np.ndarray
    D: np.ndarray
    bag_row: np.ndarray


class WorkingSet(NamedTuple):
    """The variables of one SMO round.

    The aggregate variable of a bag, if any, comes first and is identified by one of its members.
    """

    variable: np.ndarray
    weight: np.ndarray  # number of instances that each variable represents
    row: np.ndarray
    starts: np.ndarray
    bags: np.ndarray
    position: np.ndarray  # each variable's position in the working set, or -1


@njit(cache=True, error_model="numpy")
def slopes(p: DualProblem, a: np.ndarray, Ka: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the gradient, the up and down slopes (variables first, then groups), and the group membership mask."""
    n = len(a)
    g, up, down = np.empty(n), np.empty(n + len(p.D)), np.empty(n + len(p.D))
    grouped = np.zeros(n, np.bool_)
    for j in range(n):
        g[j] = Ka[p.column[j]] + p.ridge[j] * a[j]
        up[j] = np.inf if a[j] >= p.hi[j] else g[j] + (p.left[j] if a[j] < 0 else p.right[j])
        down[j] = np.inf if a[j] <= p.lo[j] else -g[j] - (p.right[j] if a[j] > 0 else p.left[j])
    for B in range(len(p.D)):
        first, end = p.starts[B], p.starts[B + 1]
        level, C = _find_min(a, first, end), p.hi[first]
        for j in range(first, end):
            if a[j] == level:
                grouped[j], down[j] = True, np.inf
        dropped, mean = True, 0.0
        while dropped:  # a bag at C decreases along its steepest subset, as in smo._rebuild_group
            total, count, dropped = -p.D[B], 0, False
            for j in range(first, end):
                if grouped[j]:
                    total += g[j]
                    count += 1
            mean = total / count
            for j in range(first, end):
                if level >= C and grouped[j] and g[j] < mean:
                    grouped[j], dropped = False, True
        up[n + B] = np.inf if level >= C else mean + p.right[first]
        down[n + B] = np.inf if level <= 0 else -mean - p.right[first]
    return g, up, down, grouped


@njit(cache=True)
def lay_out(p: DualProblem, chosen: np.ndarray, grouped: np.ndarray) -> WorkingSet:
    """Build the working set for the `chosen` directions. Bags enter whole, with unchosen group members aggregated."""
    n = len(grouped)
    variable, weight, row = np.empty(n, np.int64), np.ones(n), np.empty(n, np.int64)
    starts, bags = np.zeros(len(p.D) + 1, np.int64), np.empty(len(p.D), np.int64)
    position = np.full(n, -1, np.int64)
    size = n_bags = 0
    for B in range(len(p.D)):
        first, end = p.starts[B], p.starts[B + 1]
        is_selected, unchosen_count = chosen[n + B], 0
        for j in range(first, end):
            is_selected |= chosen[j]
            unchosen_count += grouped[j] and not chosen[j]
        if not is_selected:
            continue
        # The aggregate's row is a difference of sums, which is inaccurate if it covers too little of the bag.
        if unchosen_count >= 2 and 8 * unchosen_count >= end - first:
            for j in range(first, end):
                if grouped[j] and not chosen[j]:
                    position[j], variable[size] = size, j
            weight[size], row[size] = unchosen_count, p.bag_row[B]
            size += 1
        for j in range(first, end):
            if position[j] < 0:
                position[j], variable[size], row[size] = size, j, p.column[j]
                size += 1
        bags[n_bags] = B
        n_bags += 1
        starts[n_bags] = size
    for j in range(p.starts[-1], n):
        if chosen[j]:
            position[j], variable[size], row[size] = size, j, p.column[j]
            size += 1
    return WorkingSet(variable[:size], weight[:size], row[:size], starts[: n_bags + 1], bags[:n_bags], position)


@njit(cache=True, error_model="numpy")
def kernel_block(p: DualProblem, w: WorkingSet, values: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """Return the mean kernel values between the variables of a working set, with empty rows for the groups."""
    n, n_bags = len(w.variable), len(w.bags)
    Q = np.empty((n + n_bags, n + n_bags), values.dtype)
    columns = np.empty(n, np.uint32)  # unsigned: no negative-index check
    for c in range(n):
        columns[c] = p.column[w.variable[c]]
    for r in range(0, n, 4):  # four rows share each column lookup; the last row may repeat
        r1, r2, r3 = min(r + 1, n - 1), min(r + 2, n - 1), min(r + 3, n - 1)
        s0, s1, s2, s3 = values[slots[r]], values[slots[r1]], values[slots[r2]], values[slots[r3]]
        t0, t1, t2, t3 = Q[r], Q[r1], Q[r2], Q[r3]
        for c in range(n):
            column = columns[c]
            t0[c], t1[c], t2[c], t3[c] = s0[column], s1[column], s2[column], s3[column]
    for r in range(n):
        Q[r, n:] = 0
        Q[r, r] += p.ridge[w.variable[r]]
    Q[n:] = 0
    for b in range(n_bags):
        r = w.starts[b]
        if w.weight[r] > 1:
            target = Q[r]
            for j in range(r + 1, w.starts[b + 1]):
                source = Q[j]
                for c in range(n):
                    target[c] -= source[c]
            for c in range(n):
                target[c] /= w.weight[r]
                Q[c, r] = target[c]
    for b in range(n_bags):
        r = w.starts[b]
        source = values[slots[r]]
        for other in range(b + 1 if w.weight[r] > 1 else 0):
            c, total = w.starts[other], 0.0
            if w.weight[c] > 1:
                for j in range(p.starts[w.bags[other]], p.starts[w.bags[other] + 1]):
                    total += source[p.column[j]] * (w.position[j] == c)
                total /= w.weight[c]
                for j in range(r + 1, w.starts[b + 1]):
                    total -= Q[j, c]
                Q[r, c] = Q[c, r] = total / w.weight[r]
    return Q


@njit(cache=True)
def compress_difference(p: DualProblem, new: np.ndarray, old: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Express `new - old` as kernel rows and coefficients, using summed bag rows where that needs fewer rows."""
    rows, coef = np.empty(len(new) + len(p.D), np.int64), np.empty(len(new) + len(p.D))
    change, count = new - old, 0
    for B in range(len(p.D)):
        first, end = p.starts[B], p.starts[B + 1]
        shift, tied = _find_min(new, first, end) - _find_min(old, first, end), 0
        for j in range(first, end):
            tied += change[j] == shift
        if shift != 0 and tied >= 2 and 8 * tied >= end - first:
            for j in range(first, end):
                change[j] -= shift
            rows[count], coef[count] = p.bag_row[B], shift
            count += 1
    for j in range(len(new)):
        if change[j] != 0:
            rows[count], coef[count] = p.column[j], change[j]
            count += 1
    return rows[:count], coef[:count]


@njit(cache=True)
def add_rows(total: np.ndarray, values: np.ndarray, slots: np.ndarray, coef: np.ndarray) -> None:
    """Compute total += coef @ values[slots] in float64, four rows per pass."""
    use_widest_vectors()
    unrolled_count = len(slots) - len(slots) % 4
    for k in range(0, unrolled_count, 4):
        r0, r1, r2, r3 = values[slots[k]], values[slots[k + 1]], values[slots[k + 2]], values[slots[k + 3]]
        c0, c1, c2, c3 = coef[k], coef[k + 1], coef[k + 2], coef[k + 3]
        for j in range(len(total)):
            total[j] += c0 * r0[j] + c1 * r1[j] + c2 * r2[j] + c3 * r3[j]
    for k in range(unrolled_count, len(slots)):
        r0, c0 = values[slots[k]], coef[k]
        for j in range(len(total)):
            total[j] += c0 * r0[j]


@njit(cache=True)
def _find_min(a: np.ndarray, first: int, end: int) -> float:
    minimum = a[first]
    for j in range(first + 1, end):
        minimum = min(minimum, a[j])
    return minimum
