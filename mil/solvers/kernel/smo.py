"""Sequential minimal optimisation with group moves, on a small dense problem.

Variable j represents w_j instances with a common value a_j in [lo_j, hi_j]. The objective is quadratic, with a kink at
each a_j = 0, minus D_B min_{j in B} a_j for each bag B. A step moves mass from a "down" direction to an "up" direction,
which keeps sum w_j a_j constant.

A direction is one variable or the group of a bag: its variables that are tied at the minimum. Groups have extra rows
and columns at the end of Q, so the main loop treats both alike. The up direction has the minimum slope, and the down
direction is selected by second-order gain (Fan, Chen & Lin 2005). The point is optimal when min up + min down >= 0.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import njit
from numba.extending import intrinsic

from mil.solvers.kernel.simd import use_widest_vectors

# These fastmath flags allow vectorisation. Fused or reordered arithmetic would make rounding, and hence the stopping
# point of the solver, depend on the processor.
REPRODUCIBLE_FLAGS = {"nnan", "ninf", "nsz"}
INFEASIBLE = 1e30  # slope of an infeasible direction; finite, as the fastmath flags require


class Subproblem(NamedTuple):
    """`left` and `right` are the initial slopes per unit of mass, for a_j below and above 0."""

    Q: np.ndarray
    a: np.ndarray
    w: np.ndarray
    lo: np.ndarray
    hi: np.ndarray
    left: np.ndarray
    right: np.ndarray
    starts: np.ndarray  # bag B has the variables starts[B]:starts[B + 1]; later variables are in no bag
    D: np.ndarray


class _SMOState(NamedTuple):
    """Direction k has the slope g[k] + up[k] when increased, and down[k] - g[k] when decreased."""

    g: np.ndarray
    up: np.ndarray
    down: np.ndarray
    diagonal: np.ndarray
    bag: np.ndarray
    grouped: np.ndarray
    level: np.ndarray  # minimum of a in each bag
    mass: np.ndarray  # number of instances in each bag's group


@njit(cache=True, error_model="numpy")
def solve_subproblem(p: Subproblem, tol: float, max_iter: int) -> int:
    """Update `p.a` in place until no pair of directions has a slope below -tol. Return the number of steps."""
    use_widest_vectors()
    n, n_bags, size, dtype = len(p.a), len(p.D), len(p.Q), p.Q.dtype
    s = _SMOState(
        np.zeros(size, dtype),
        np.zeros(size, dtype),
        np.zeros(size, dtype),
        np.zeros(size, dtype),
        np.full(size, -1, np.int64),
        np.zeros(n, np.bool_),
        np.zeros(n_bags),
        np.zeros(n_bags),
    )
    g, up, down, diagonal, bag, grouped, level, mass = s
    Q, a, w, lo, hi, left, right, starts, _ = p
    scratch = np.zeros(size, dtype)
    constants = np.zeros(3, dtype)  # the dtype of Q prevents promoting float32 loops to float64
    constants[1], constants[2] = INFEASIBLE, 1e-7 if Q.itemsize == 4 else 1e-13
    for j in range(n):
        diagonal[j] = Q[j, j]
        up[j], down[j] = _get_slopes(a[j], lo[j], hi[j], left[j], right[j])
    for B in range(n_bags):
        bag[starts[B] : starts[B + 1]] = B
        bag[n + B] = B
        _rebuild_group(p, s, B)

    for step in range(max_iter):
        i, min_up, min_down = _find_min_slopes(g, up, down, scratch, constants[1])
        if step > 0 and min_up + min_down >= -tol:  # the caller's working set always allows one step
            # The steepest subset of a bag at C depends on the slopes, and may be stale.
            for B in range(n_bags):
                if level[B] >= hi[starts[B]]:
                    _rebuild_group(p, s, B)
            i, min_up, min_down = _find_min_slopes(g, up, down, scratch, constants[1])
            if min_up + min_down >= -tol:
                return step
        j = _select_partner(Q[i], g, down, diagonal, i, min_up, scratch, constants[0], constants[2])
        slope = np.float64(min_up) + (down[j] - g[j])
        if slope >= 0:
            return step
        Bi, Bj = bag[i], bag[j]

        # Each direction moves at its own rate towards its next kink or bound.
        if i < n:
            rate_i, from_i = 1 / w[i], a[i]
            to_i = 0.0 if from_i < 0 else hi[i]
        else:
            rate_i, from_i, to_i = 1 / mass[Bi], level[Bi], hi[starts[Bi]]
            for k in range(starts[Bi], starts[Bi + 1]):
                if not grouped[k] and k != j:
                    to_i = min(to_i, a[k])
        if j < n:
            rate_j, from_j = 1 / w[j], a[j]
            to_j = level[Bj] if Bj >= 0 else 0.0 if from_j > 0 else lo[j]
        else:
            rate_j, from_j, to_j = 1 / mass[Bj], level[Bj], 0.0
            if i < n and Bi == Bj and grouped[i]:
                rate_i -= rate_j
        limit_i = (to_i - from_i) / rate_i if rate_i > 0 else np.inf
        limit_j = (from_j - to_j) / rate_j
        is_merging = i >= n and j < n and Bi == Bj  # a group increases towards a decreasing member of the same bag
        if is_merging:
            limit_j = (from_j - from_i) / (rate_i + rate_j)
        curvature = np.float64(diagonal[i]) + diagonal[j] - 2.0 * Q[i, j]
        delta = min(-slope / max(curvature, constants[2] * abs(diagonal[i]), 1e-30), limit_i, limit_j)
        # Snap to the bound: a variable within rounding error of it would count as free and determine the intercept.
        at_limit_i, at_limit_j = delta >= limit_i * (1 - 1e-12), delta >= limit_j * (1 - 1e-12)
        new_i = to_i if at_limit_i else min(from_i + delta * rate_i, to_i)
        if is_merging:
            new_j = new_i if at_limit_j else max(from_j - delta * rate_j, new_i)
        else:
            new_j = to_j if at_limit_j else max(from_j - delta * rate_j, to_j)

        scratch[0] = delta
        _update_gradient(g, Q[i], Q[j], scratch[0])
        for k, new in ((j, new_j), (i, new_i)):
            if k < n:
                a[k] = new
                up[k], down[k] = _get_slopes(new, lo[k], hi[k], left[k], right[k])
            else:
                level[k - n] = new
                for member in range(starts[k - n], starts[k - n + 1]):
                    if grouped[member]:
                        a[member] = new

        # Rebuild a group only if its members may have changed, or it reached or left a bound.
        stale_i = Bi >= 0 and (grouped[i] if i < n else (new_i >= to_i or from_i == 0))
        stale_j = Bj >= 0 and (new_j <= level[Bj] if j < n else (new_j == 0 or from_j == hi[starts[Bj]]))
        if stale_j:
            _rebuild_group(p, s, Bj)
        if stale_i and not (stale_j and Bi == Bj):
            _rebuild_group(p, s, Bi)
    return max_iter


@njit(cache=True, inline="always")
def _get_slopes(a: float, lo: float, hi: float, left: float, right: float) -> tuple[float, float]:
    up = INFEASIBLE if a >= hi else left if a < 0 else right
    down = INFEASIBLE if a <= lo else -right if a > 0 else -left
    return up, down


@njit(cache=True, error_model="numpy")
def _rebuild_group(p: Subproblem, s: _SMOState, B: int) -> None:
    """Recompute the group of bag B, its row and column of Q, and the slopes of the bag."""
    Q, a, w, right, g, grouped = p.Q, p.a, p.w, p.right, s.g, s.grouped
    first, end, k, C = p.starts[B], p.starts[B + 1], len(a) + B, p.hi[p.starts[B]]
    level = a[first]
    for j in range(first, end):
        level = min(level, a[j])
    for j in range(first, end):
        grouped[j] = a[j] == level
        s.up[j] = INFEASIBLE if a[j] >= C else right[j]
        s.down[j] = INFEASIBLE if grouped[j] else -right[j]
    while True:
        mass, total, offset = 0.0, 0.0, 0.0
        for j in range(first, end):
            if grouped[j]:
                mass += w[j]
                total += w[j] * g[j]
                offset += w[j] * right[j]
        # If the whole bag is at C, the steepest descent direction may be a subset. Repeatedly remove the members whose
        # slope is flatter than that of the group.
        dropped = False
        if level >= C:
            for j in range(first, end):
                if grouped[j] and g[j] + right[j] < (total + offset - p.D[B]) / mass:
                    grouped[j], dropped = False, True
        if not dropped:
            break
    s.level[B], s.mass[B], g[k] = level, mass, total / mass
    s.up[k] = INFEASIBLE if level >= C else (offset - p.D[B]) / mass
    s.down[k] = INFEASIBLE if level <= 0 else (p.D[B] - offset) / mass

    row = Q[k]
    row[:] = 0
    for j in range(first, end):
        if grouped[j]:
            s.diagonal[k] = w[j] / mass
            weight, source = s.diagonal[k], Q[j]
            for c in range(len(row)):
                row[c] += weight * source[c]
    diagonal = 0.0
    for j in range(first, end):
        if grouped[j]:
            diagonal += w[j] * row[j] / mass
    row[k] = s.diagonal[k] = diagonal
    for c in range(len(row)):
        Q[c, k] = row[c]


def _generate_minnum(_: Any, a: Any, b: Any) -> Any:
    """Generate LLVM's minnum intrinsic. Reductions with it vectorise, unlike those with Python's min."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        dtype = args[0].type
        function = builder.module.declare_intrinsic("llvm.minnum", [dtype], ir.FunctionType(dtype, [dtype, dtype]))
        return builder.call(function, args, fastmath=tuple(sorted(REPRODUCIBLE_FLAGS)))

    return a(a, b), generate_code


_fmin: Any = intrinsic(_generate_minnum)


@njit(cache=True, fastmath=REPRODUCIBLE_FLAGS)
def _update_gradient(g: np.ndarray, row_i: np.ndarray, row_j: np.ndarray, delta: float) -> None:
    use_widest_vectors()
    for k in range(len(g)):
        g[k] += delta * (row_i[k] - row_j[k])


@njit(cache=True, fastmath=REPRODUCIBLE_FLAGS)
def _find_min_slopes(
    g: np.ndarray, up: np.ndarray, down: np.ndarray, scratch: np.ndarray, infeasible: float
) -> tuple[int, float, float]:
    use_widest_vectors()
    min_up = min_down = infeasible
    for k in range(len(g)):
        up_slope, down_slope = g[k] + up[k], down[k] - g[k]
        scratch[k] = up_slope
        min_up, min_down = _fmin(min_up, up_slope), _fmin(min_down, down_slope)
    return _find_index(scratch, min_up), min_up, min_down


@njit(cache=True, fastmath=REPRODUCIBLE_FLAGS, error_model="numpy")
def _select_partner(
    row: np.ndarray,
    g: np.ndarray,
    down: np.ndarray,
    diagonal: np.ndarray,
    i: int,
    min_up: float,
    scratch: np.ndarray,
    zero: float,
    eps: float,
) -> int:
    use_widest_vectors()
    q_ii, best = diagonal[i], zero
    min_curvature = eps * (abs(q_ii) + eps)
    for k in range(len(g)):
        slope = _fmin(min_up + (down[k] - g[k]), zero)
        curvature = q_ii + diagonal[k] - row[k] - row[k]
        change = slope * slope / _fmin(-curvature, -min_curvature)
        scratch[k] = change
        best = _fmin(best, change)
    return _find_index(scratch, best)


@njit(cache=True, fastmath=REPRODUCIBLE_FLAGS)
def _find_index(values: np.ndarray, target: float) -> int:
    """Return the index of `target`. A minimum followed by this search vectorises, unlike an argmin loop."""
    for start in range(0, len(values), 64):
        chunk, found = values[start : start + 64], False
        for k in range(len(chunk)):
            found |= chunk[k] == target
        if found:
            for k in range(len(chunk)):
                if chunk[k] == target:
                    return start + k
    return 0
