"""The 1-norm SVM for many more features than examples, by column generation.

The simplex method runs on a working set of features. Its dual solution prices all features in one product, and some
with a violated dual constraint are added. If there are none, the solution is optimal for the full linear program.
"""

from dataclasses import dataclass

import numpy as np

from mil.solvers.linear.simplex import compute_coefficients, optimise_basis, perturb_margins

CHUNK_COUNT = 200  # adjacent features are correlated, so each of this many chunks adds at most one
MIN_PRICE = 0.9  # features with a lower price leave the working set
PRICE_TOL = 1e-6  # tolerance on the dual constraint price <= 1
MAX_ROUNDS = 1000


@dataclass(frozen=True)
class WideSolution:
    """f = coef @ features[used] + intercept. The basis is `used` and `tight`, the examples on their margins."""

    used: np.ndarray
    coef: np.ndarray
    intercept: float
    tight: np.ndarray
    converged: bool


def solve_wide_one_norm_svm(
    features: np.ndarray,
    allowed: np.ndarray,
    examples: np.ndarray,
    sign: np.ndarray,
    cost: np.ndarray,
    start: WideSolution | None = None,
) -> WideSolution:
    """Minimise |coef|_1 + sum_i cost_i max(1 - sign_i f_i, 0).

    `features` has one row per feature. Only the rows in the mask `allowed` and the columns in `examples` are used, so
    that all folds can share the matrix. `start` is a warm start, possibly for other costs.
    """
    used, tight = (np.zeros(0, np.int64), np.zeros(1, np.int64)) if start is None else (start.used, start.tight)
    margin, candidates = perturb_margins(np.ones(len(sign))), used[:0]
    for _ in range(MAX_ROUNDS):
        working = np.concatenate((used, candidates))
        block = features[np.ix_(working, examples)]
        centre = block.mean(axis=1)  # otherwise near-constant features are almost collinear with the intercept
        A = np.ascontiguousarray(sign[:, None] * np.column_stack((block.T - centre, np.ones(len(sign)))))
        free, tight, solved = optimise_basis(A, margin, cost, np.r_[: len(used), len(working)], tight)
        is_feature = free < len(working)
        used = working[free[is_feature]]
        duals = _compute_duals(A[:, free], margin, cost, tight, is_feature)
        prices = np.abs(features @ np.bincount(examples, sign * duals, features.shape[1])) * allowed
        prices[used] = 0
        candidates = working[prices[working] > MIN_PRICE]
        prices[working] = 0
        entering = _select_entering(prices)
        if not solved or not len(entering):
            break
        candidates = np.concatenate((candidates, entering))
    w = compute_coefficients(A, np.ones(len(sign)), free, tight)
    converged = solved and not len(entering)
    return WideSolution(used, w[free[is_feature]], float(w[-1] - w[:-1] @ centre), tight, converged)


def _compute_duals(
    A: np.ndarray, margin: np.ndarray, cost: np.ndarray, tight: np.ndarray, penalised: np.ndarray
) -> np.ndarray:
    """A violated margin has its cost as multiplier. Stationarity determines the multipliers of the tight rows."""
    w = np.linalg.solve(A[tight], margin[tight])
    duals = cost * (A @ w < margin)
    duals[tight] = 0
    duals[tight] = np.linalg.solve(A[tight].T, np.sign(w) * penalised - duals @ A)
    return duals


def _select_entering(prices: np.ndarray) -> np.ndarray:
    length = -(-len(prices) // CHUNK_COUNT)
    chunks = np.pad(prices, (0, -len(prices) % length)).reshape(-1, length)
    best = chunks.argmax(axis=1) + length * np.arange(len(chunks))
    return best[prices[best] > 1 + PRICE_TOL]
