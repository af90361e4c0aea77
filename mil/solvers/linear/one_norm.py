"""The 1-norm SVM: a linear program solved by the simplex method, with warm starts after rows change."""

from dataclasses import dataclass

import numpy as np

from mil.solvers.linear.simplex import compute_coefficients, optimise_basis, perturb_margins


@dataclass(frozen=True)
class OneNormSolution:
    """f = X coef + intercept.

    The basis consists of the `free` (selected) features and the `tight` examples, which lie on their margins. `rows`
    has one row (sign * features, sign, margin) for each tight example.
    """

    coef: np.ndarray
    intercept: float
    objective: float
    converged: bool
    free: np.ndarray
    tight: np.ndarray
    rows: np.ndarray


def solve_one_norm_svm(
    X: np.ndarray, sign: np.ndarray, cost: np.ndarray, start: OneNormSolution | None = None
) -> OneNormSolution:
    """Minimise |coef|_1 + sum_i cost_i max(1 - sign_i f(X_i), 0). `start` may come from other examples."""
    n, d = X.shape
    if start is None:
        old_free, old_tight, old_rows = np.array([d]), np.array([n]), np.eye(1, d + 2, d)  # f = 0
    else:
        old_free, old_tight, old_rows = start.free, start.tight, start.rows

    def get_rows(examples: np.ndarray) -> np.ndarray:
        indices = np.minimum(examples, n - 1)
        return np.column_stack((sign[indices, None] * X[indices], sign[indices], np.ones(len(indices))))

    # Basis rows of the warm start that are not current examples are appended at cost 0, so it remains a vertex.
    is_stale = (old_tight >= n) | (get_rows(old_tight) != old_rows).any(axis=1)
    stale_rows = old_rows[is_stale]
    centre = X.mean(axis=0)  # otherwise near-constant columns are almost collinear with the intercept
    A = np.empty((n + len(stale_rows), d + 1))
    np.subtract(X, centre, out=A[:n, :d])
    A[:n, d] = 1
    A[:n] *= sign[:, None]
    A[n:] = stale_rows[:, :-1] - np.outer(stale_rows[:, d], np.append(centre, 0))
    margin, costs = np.append(np.ones(n), stale_rows[:, -1]), np.append(cost, np.zeros(len(stale_rows)))
    start_tight = np.where(is_stale, n + np.cumsum(is_stale) - 1, old_tight)
    free, tight, converged = optimise_basis(A, perturb_margins(margin), costs, old_free, start_tight)
    w = compute_coefficients(A, margin, free, tight)
    objective = np.abs(w[:d]).sum() + costs @ np.maximum(margin - A @ w, 0)
    rows = get_rows(tight)
    rows[tight >= n] = stale_rows[tight[tight >= n] - n]
    intercept = float(w[d] - w[:d] @ centre)
    return OneNormSolution(w[:d], intercept, float(objective), converged, free, tight, rows)
