"""Selection of a decision threshold."""

from typing import Literal

import numpy as np


def compute_margin_shift(positive: np.ndarray) -> float:
    """Return the offset of an SVM's scores that divides its margin in the ratio of the class sizes.

    `class_weight="balanced"` needs it on separable classes, because costs do not move a hard margin.
    """
    return 1 - 2 * float(positive.mean())


def find_best_threshold(
    scores: np.ndarray,
    positive: np.ndarray,
    weights: np.ndarray | None = None,
    ties: Literal["widest", "middle", "lowest"] = "widest",
) -> float:
    """Return the threshold with the lowest weighted error, where scores above it are predicted positive.

    It is the midpoint of two consecutive scores. Among equally good thresholds, `ties` selects the one in the widest
    interval, the middle one or the lowest. "middle" also excludes thresholds outside the range of the scores.
    """
    weights = np.ones(len(scores)) if weights is None else weights
    values, ranks = np.unique(scores, return_inverse=True)
    # Moving the threshold above a score misclassifies its positive bags and corrects its negative ones.
    gain = np.concatenate(([0.0], np.cumsum(np.bincount(ranks, np.where(positive, -weights, weights)))))
    widths = np.concatenate(([0.0], np.diff(values), [0.0]))
    if ties == "middle":
        gain[[0, -1]] = -np.inf
    tied = np.flatnonzero(gain >= gain.max() - 1e-12 * weights.sum())
    best = tied[{"widest": int(np.argmax(widths[tied])), "middle": len(tied) // 2, "lowest": 0}[ties]]
    if best == len(values):
        return float(values[-1])
    if best == 0:
        return float(values[0] - max(np.ptp(values) / len(values), 1e-6 * abs(values[0]), 1e-300))
    midpoint = values[best - 1] + widths[best] / 2
    return float(midpoint if midpoint < values[best] else values[best - 1])
