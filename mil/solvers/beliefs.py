"""The p steps of deterministic annealing: optimal beliefs (label probabilities) for fixed losses.

Bag B spans `offsets[B]:offsets[B + 1]`. Only differences are exponentiated, so T may be close to 0.
"""

import numpy as np
from numba import njit

SATURATION_LOGIT = 40.0  # sigmoid(40) is 1 in double precision


@njit(cache=True)
def compute_witness_beliefs(loss: np.ndarray, offsets: np.ndarray, T: float) -> np.ndarray:
    """Minimise sum p loss + T sum p ln p, subject to sum p = 1 in each bag. The solution is a softmax."""
    p = np.empty(len(loss))
    for B in range(len(offsets) - 1):
        bag_loss, out = loss[offsets[B] : offsets[B + 1]], p[offsets[B] : offsets[B + 1]]
        min_loss, total = bag_loss.min(), 0.0
        for j in range(len(bag_loss)):
            out[j] = np.exp((min_loss - bag_loss[j]) / T)
            total += out[j]
        out /= total
    return p


@njit(cache=True)
def compute_label_beliefs(
    d: np.ndarray, offsets: np.ndarray, min_sum: np.ndarray, T: float, C2: float, rate: float
) -> np.ndarray:
    """Minimise sum p d - T entropy(p) + C2 (sum p - m rate)^2 in each bag.

    Bag B has m entries and requires sum p >= min_sum[B]. The solution is p = sigmoid((shift - d) / T), with one shift
    per bag.
    """
    p = np.empty(len(d))
    for B in range(len(offsets) - 1):
        bag_d, out = d[offsets[B] : offsets[B + 1]], p[offsets[B] : offsets[B + 1]]
        m = len(bag_d)
        if C2 > 0:  # shift = -2 C2 (sum p - m rate), with 0 <= sum p <= m
            _find_shift(bag_d, out, T, 0.5 / C2, m * rate, 2 * C2 * m * (rate - 1), 2 * C2 * m * rate)
        else:
            _fill_beliefs(bag_d, out, T, 0.0)
        if m == min_sum[B]:
            out[:] = 1.0
        elif out.sum() < min_sum[B]:
            pivot = bag_d.min()
            max_shift = T * SATURATION_LOGIT + (bag_d.max() - pivot if min_sum[B] > 1 else 0.0)
            _find_shift(bag_d - pivot, out, T, 0.0, min_sum[B], -T * np.log(m), max_shift)
    return p


@njit(cache=True)
def compute_mean_max_change(p: np.ndarray, q: np.ndarray, offsets: np.ndarray) -> float:
    """Return the mean over the bags of max |p - q|."""
    total = 0.0
    for B in range(len(offsets) - 1):
        largest = 0.0
        for j in range(offsets[B], offsets[B + 1]):
            largest = max(largest, abs(p[j] - q[j]))
        total += largest
    return total / (len(offsets) - 1)


@njit(cache=True)
def _fill_beliefs(d: np.ndarray, p: np.ndarray, T: float, shift: float) -> tuple[float, float]:
    """Set `p` for this shift. Return sum p and its derivative with respect to the shift."""
    total = slope = 0.0
    for j in range(len(d)):
        z = (shift - d[j]) / T
        p[j] = 1.0 if z >= SATURATION_LOGIT else 0.0 if z <= -SATURATION_LOGIT else 1 / (1 + np.exp(-z))
        total += p[j]
        slope += p[j] * (1 - p[j])
    return total, slope / T


@njit(cache=True, error_model="numpy")
def _find_shift(d: np.ndarray, p: np.ndarray, T: float, c: float, target: float, low: float, high: float) -> None:
    """Set `p` such that sum p + c * shift = target, by Newton's method safeguarded with bisection."""
    shift, last_step = (low + high) / 2, high - low
    for _ in range(200):
        total, slope = _fill_beliefs(d, p, T, shift)
        residual = total + c * shift - target
        if abs(residual) < 1e-9:
            return
        low, high = (low, shift) if residual > 0 else (shift, high)
        candidate = shift - residual / (slope + c)
        if not (low < candidate < high and abs(candidate - shift) <= last_step / 2):
            candidate = (low + high) / 2
        if candidate == shift:
            return
        shift, last_step = candidate, abs(candidate - shift)
