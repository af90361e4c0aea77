"""The choice between float32, which is about twice as fast, and float64."""

import numpy as np

FLOAT32_MIN_TOL = 1e-3  # tighter tolerances are below the float32 rounding error
FLOAT32_MAX_COST = 100.0  # a larger C amplifies the rounding error until it affects the objective
FLOAT32_MAX_RATIO = 1000.0  # ratio of |x|^2 to the relevant squared distances at which cancellation dominates


def needs_double(tol: float, cost: float = 0.0) -> bool:
    """Return whether the tolerance or the largest cost requires float64."""
    return tol < FLOAT32_MIN_TOL or cost > FLOAT32_MAX_COST


def select_feature_dtype(tol: float) -> type:
    """Return the dtype for explicit kernel features."""
    return np.float64 if needs_double(tol) else np.float32


def select_distance_dtype(
    max_norm: float, median_norm: float, is_sparse: bool, gamma: float | None, precise: bool
) -> type:
    """Return the dtype for squared distances between instances with this maximum and median squared norm.

    The relevant distance scale is 1 / `gamma`, or `median_norm` if `gamma` is None. Sparse distances are computed in
    float64 and only stored in this dtype, so they do not suffer from cancellation.
    """
    # The median has a safety factor: distant clusters contain close pairs, whereas single outliers do not.
    ratio = max(max_norm, 10 * median_norm) * (gamma or 1 / max(median_norm, 1e-300))
    may_cancel = not is_sparse and ratio >= FLOAT32_MAX_RATIO
    return select_storage_dtype(max_norm, gamma, precise or may_cancel)


def select_storage_dtype(max_norm: float, gamma: float | None, precise: bool) -> type:
    """Return the storage dtype for squared distances computed in float64, for which only the range matters."""
    in_range = 1e-20 < max_norm < 1e30 and (gamma or 0) < 1e30
    return np.float32 if in_range and not precise else np.float64
