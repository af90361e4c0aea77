"""A simplex method for  min |w_1..d|_1 + sum_i cost_i max(margin_i - A_i.w, 0),  with an unpenalised last w.

The objective has a kink (breakpoint) where a coefficient is 0 and where a row attains its margin. At a vertex, the
number of `tight` rows equals the number of `free` coefficients. They form the basis, so a pivot costs (rows + columns)
x basis size instead of the size of the dense matrix. A pivot leaves one kink along the steepest edge (Goldfarb and
Reid), and crosses others while the objective decreases (Barrodale and Roberts). Kinks are indexed rows first, then
coefficients.
"""

import heapq
from typing import NamedTuple

import numpy as np
from numba import njit

SLOPE_TOL = 1e-7  # smaller slopes count as rounding error
REFRESH_INTERVAL = 100  # pivots after which the incrementally updated state is recomputed
PROBE_COUNT = 128  # approximate number of rows used to estimate edge lengths
PERTURBATION = 1e-7


class _Vertex(NamedTuple):
    free: np.ndarray
    tight: np.ndarray
    inverse: np.ndarray  # inverse of the basis matrix, indexed by (free, tight)
    value: np.ndarray  # margin violation or coefficient of each kink
    side: np.ndarray  # sign of `value`, or 0 at the kink
    row_sum: np.ndarray  # sum of cost * row over the rows that violate their margin
    length: np.ndarray  # squared length of the edge that leaves each kink


def perturb_margins(margin: np.ndarray) -> np.ndarray:
    """Add noise so that no two kinks coincide, which prevents cycling."""
    return margin + PERTURBATION * np.random.default_rng(0).random(len(margin))


def compute_coefficients(A: np.ndarray, margin: np.ndarray, free: np.ndarray, tight: np.ndarray) -> np.ndarray:
    """Return w for this basis and the unperturbed `margin`."""
    w = np.zeros(A.shape[1])
    w[free] = np.linalg.solve(A[np.ix_(tight, free)], margin[tight])
    w[free[np.abs(A[:, free] * w[free]).max(axis=0) < 1e-11]] = 0  # in the basis only due to the perturbation
    return w


def optimise_basis(
    A: np.ndarray, margin: np.ndarray, cost: np.ndarray, start_free: np.ndarray, start_tight: np.ndarray
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Return the optimal `free` and `tight` indices, and whether the method converged. `margin` must be perturbed."""
    free, tight = np.zeros((2, min(A.shape) + 1), np.int64)
    k = len(start_free)
    free[:k], tight[:k] = start_free, start_tight
    (n, width), columns, side = A.shape, np.ascontiguousarray(A.T), None
    probes = np.arange(0, n, max(n // PROBE_COUNT, 1))
    probe_scale = cost[probes] * np.sqrt(n / len(probes))
    probe_rows, inverse = probe_scale[:, None] * A[probes], np.empty((len(free), len(free)))
    for _ in range(n + width):
        used, rows, w = free[:k], A[tight[:k]], np.zeros(width)
        inverse[:k, :k] = np.linalg.inv(rows[:, used])
        w[used] = np.linalg.solve(rows[:, used], margin[tight[:k]])
        value = np.concatenate((margin - w[used] @ columns[used], w))
        if side is None:
            side = np.where(value > 0, 1.0, -1.0)
            side[tight[:k]] = side[n + np.setdiff1d(np.arange(width), used)] = side[-1] = 0
        length, edges = np.ones(n + width), inverse[:k, :k] @ rows
        length[n:] += _sum_squares(edges) + _sum_squares(probe_rows - probe_rows[:, used] @ edges)
        length[tight[:k]] = _sum_squares(inverse[:k, :k]) + _sum_squares(probe_rows[:, used] @ inverse[:k, :k])
        vertex = _Vertex(free, tight, inverse, value, side, (cost * (side[:n] > 0)) @ A, length)
        k, pivots = _run_pivots(A, columns, cost, probes, probe_scale**2, vertex, k)
        if pivots < REFRESH_INTERVAL:
            return free[:k], tight[:k], pivots >= 0
    return free[:k], tight[:k], False


def _sum_squares(M: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", M, M)


@njit(cache=True, error_model="numpy")
def _run_pivots(
    A: np.ndarray, columns: np.ndarray, cost: np.ndarray, probes: np.ndarray, weight: np.ndarray, state: _Vertex, k: int
) -> tuple[int, int]:
    """Take up to `REFRESH_INTERVAL` pivots in place. Return the basis size and the pivot count (-1 on failure)."""
    n, width = A.shape
    free, tight, inverse, value, side, row_sum, length = state
    rate = np.empty(n + width)
    for count in range(REFRESH_INTERVAL):
        alpha, slopes = _dot_edges(A, state, k, side[n:] - row_sum)
        best_gain, slope, sign, row_index, leaving = 0.0, 0.0, 0.0, -1, -1
        for q in range(k):
            violation = max(-alpha[q], alpha[q] - cost[tight[q]])
            if violation > SLOPE_TOL and violation**2 > best_gain * length[tight[q]]:
                best_gain = violation**2 / length[tight[q]]
                slope, sign, row_index, leaving = -violation, np.sign(alpha[q]), q, tight[q]
        for j in range(width - 1):
            violation = abs(slopes[j]) - 1
            if side[n + j] == 0 and violation > SLOPE_TOL and violation**2 > best_gain * length[n + j]:
                best_gain = violation**2 / length[n + j]
                slope, sign, row_index, leaving = -violation, -np.sign(slopes[j]), -1, n + j
        if leaving < 0:
            return k, count

        rate[:], column = 0, np.zeros(k)
        if row_index < 0:
            _add_scaled(rate, -sign, columns[leaving - n])
        basis_column = columns[max(leaving - n, 0)][tight[:k]]
        for p in range(k):
            if row_index >= 0:
                column[p] = inverse[p, row_index]
            else:
                for q in range(k):
                    column[p] += inverse[p, q] * basis_column[q]
            rate[n + free[p]] = -sign * column[p]
            _add_scaled(rate, sign * column[p], columns[free[p]])
        rate[leaving] = sign

        entering, step = _search_edge(A, cost, state, rate, slope)
        if entering < 0:
            return k, -1
        _add_scaled(value, step, rate)
        if entering < n and side[entering] > 0:
            _add_scaled(row_sum, -cost[entering], A[entering])
        if leaving < n and sign > 0:
            _add_scaled(row_sum, cost[leaving], A[leaving])
        side[leaving], side[entering], value[leaving], value[entering] = sign, 0.0, sign * step, 0.0
        _update_lengths(A, probes, weight, state, k, rate, entering)
        k = _exchange_basis(A, inverse, free, tight, k, column, row_index, leaving, entering)
    return k, REFRESH_INTERVAL


@njit(cache=True)
def _dot_edges(A: np.ndarray, state: _Vertex, k: int, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the dot products of `vector` with the edge of each tight row and of each coefficient."""
    by_row, by_coefficient = np.zeros(k), vector.copy()
    for p in range(k):
        _add_scaled(by_row, vector[state.free[p]], state.inverse[p, :k])
    for q in range(k):
        _add_scaled(by_coefficient, -by_row[q], A[state.tight[q]])
    return by_row, by_coefficient


@njit(cache=True, error_model="numpy")
def _search_edge(A: np.ndarray, cost: np.ndarray, state: _Vertex, rate: np.ndarray, slope: float) -> tuple[int, float]:
    """Cross kinks while the objective decreases. Return the last kink (-1 if unbounded) and the step to it."""
    n, value, side = len(A), state.value, state.side
    min_rate, steps = 1e-11 * np.sqrt(rate[:n] @ rate[:n] / n), np.empty(len(rate))
    for i in range(len(rate)):
        steps[i] = max(-value[i] / rate[i], 0.0) if side[i] * rate[i] < (-min_rate if i < n else 0.0) else np.inf
    limit = np.inf  # kinks beyond one that alone makes the slope non-negative need not be queued
    for i in range(len(rate)):
        if steps[i] < limit and slope + abs(rate[i]) * (cost[i] if i < n else 2.0) >= 0:
            limit = steps[i]
    queue = [(steps[i], i) for i in range(len(rate)) if steps[i] <= limit and steps[i] < np.inf]
    heapq.heapify(queue)
    while queue:
        step, kink = heapq.heappop(queue)
        slope += abs(rate[kink]) * (cost[kink] if kink < n else 2.0)
        if slope >= -SLOPE_TOL / 2:
            return kink, step
        side[kink] = -side[kink]
        if kink < n:
            _add_scaled(state.row_sum, side[kink] * cost[kink], A[kink])
    return -1, 0.0


@njit(cache=True, error_model="numpy")
def _update_lengths(
    A: np.ndarray, probes: np.ndarray, weight: np.ndarray, state: _Vertex, k: int, rate: np.ndarray, entering: int
) -> None:
    """Update the steepest-edge weights after a pivot to the kink `entering`."""
    n, width = A.shape
    edge, normal = rate[n:], np.zeros(width)
    if entering < n:
        normal[:] = A[entering]
    else:
        normal[entering - n] = 1
    image = edge.copy()
    for i, probe in enumerate(probes):
        _add_scaled(image, -weight[i] * rate[probe], A[probe])
    edge_length, pivot = image @ edge, normal @ edge
    projections, overlaps = _dot_edges(A, state, k, normal), _dot_edges(A, state, k, image)
    for t in range(k + width):
        part, i, kink = (0, t, state.tight[t]) if t < k else (1, t - k, n + t - k)
        ratio = projections[part][i] / pivot
        added = ratio * ratio * edge_length
        state.length[kink] = max(state.length[kink] - 2 * ratio * overlaps[part][i] + added, 1e-8 * added, 1e-300)
    state.length[entering] = edge_length / pivot**2


@njit(cache=True, error_model="numpy")
def _exchange_basis(
    A: np.ndarray,
    inverse: np.ndarray,
    free: np.ndarray,
    tight: np.ndarray,
    k: int,
    column: np.ndarray,
    row_index: int,
    leaving: int,
    entering: int,
) -> int:
    """Update the basis and its inverse for the `leaving` and `entering` kinks. Return the new basis size."""
    n = len(A)
    if row_index < 0:  # a feature enters: add an auxiliary row for it, which is replaced below
        inverse[k, :k], inverse[:k, k], inverse[k, k] = 0.0, -column, 1.0
        free[k], row_index = leaving - n, k
        k += 1
    pivot_row, slot = np.zeros(k), 0
    for p in range(k):
        if entering < n:
            _add_scaled(pivot_row, A[entering, free[p]], inverse[p])
        elif free[p] == entering - n:
            pivot_row[:], slot = inverse[p, :k], p
    for p in range(k):
        factor = inverse[p, row_index] / pivot_row[row_index]
        _add_scaled(inverse[p, :k], -factor, pivot_row)
        inverse[p, row_index] = factor
    tight[row_index] = entering
    if entering >= n:  # a feature leaves, together with the row that fixes it at 0
        k -= 1
        for p in range(k + 1):
            inverse[p, row_index] = inverse[p, k]
        for q in range(k):
            inverse[slot, q] = inverse[k, q]
        free[slot], tight[row_index] = free[k], tight[k]
    return k


@njit(cache=True, fastmath={"contract"})
def _add_scaled(target: np.ndarray, factor: float, source: np.ndarray) -> None:
    for i in range(min(len(target), len(source))):
        target[i] += factor * source[i]
