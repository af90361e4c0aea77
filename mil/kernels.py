"""Instance kernels and distances in double precision, computed in blocks."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Real

import numpy as np
from scipy import sparse

from mil.bags import Matrix, to_dense
from mil.exceptions import InputError

KERNELS = ("rbf", "linear", "poly")
BLOCK_SIZE = 2**21  # matrix entries per block
MEDIAN_SAMPLE_SIZE = 1000  # evenly spaced instances used to estimate the median distance
_GAMMA_PATTERN = re.compile(r"(scale|auto|median)(?:\s*([*/])\s*(\d*\.?\d+(?:e[-+]?\d+)?))?")


@dataclass(frozen=True)
class Kernel:
    """A kernel as defined by scikit-learn: exp(-gamma |x - z|^2), x.z, or (gamma x.z + coef0)^degree."""

    name: str = "rbf"
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0

    def __call__(self, A: Matrix, B: Matrix) -> np.ndarray:
        return self.apply(compute_squared_distances(A, B) if self.name == "rbf" else to_dense(A @ B.T))

    def apply(self, values: np.ndarray) -> np.ndarray:
        """Map squared distances (RBF kernel) or dot products (other kernels) to kernel values."""
        if self.name == "rbf":
            return np.exp(-self.gamma * values)
        return values if self.name == "linear" else (self.gamma * values + self.coef0) ** self.degree

    def dot(self, A: Matrix, B: Matrix, coef: np.ndarray) -> np.ndarray:
        """Compute `self(A, B) @ coef` without allocating the full kernel matrix."""
        if self.name == "linear":
            return A @ (B.T @ coef)
        if self.name == "rbf":
            return np.concatenate([self.apply(block) @ coef for _, block in iter_distance_blocks(A, B)])
        return np.concatenate([self(A[rows], B) @ coef for rows in iter_row_slices(A.shape[0], B.shape[0])])


def iter_row_slices(n_rows: int, n_columns: int) -> Iterator[slice]:
    """Yield row slices of about `BLOCK_SIZE` matrix entries each."""
    step = max(BLOCK_SIZE // max(n_columns, 1), 16)
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


def compute_squared_norms(X: Matrix) -> np.ndarray:
    return np.asarray(X.multiply(X).sum(axis=1)).ravel() if sparse.issparse(X) else np.einsum("ij,ij->i", X, X)


def iter_distance_blocks(A: Matrix, B: Matrix) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield row slices of `A`, each with its squared distances to all rows of `B`."""
    centre = None
    if not sparse.issparse(B) and len(B):
        centre = B.mean(axis=0)  # centring avoids cancellation in |a|^2 + |b|^2 - 2 a.b
        B = B - centre
    norms = compute_squared_norms(B)
    for rows in iter_row_slices(A.shape[0], max(B.shape[0], 0 if centre is None else B.shape[1])):
        batch = A[rows] if centre is None else to_dense(A[rows]) - centre
        block = np.ascontiguousarray(to_dense((-2.0 * batch) @ B.T))
        block += norms
        block += compute_squared_norms(batch)[:, None]
        yield rows, np.maximum(block, 0.0, out=block)


def compute_squared_distances(A: Matrix, B: Matrix) -> np.ndarray:
    distances = np.empty((A.shape[0], B.shape[0]))
    for rows, block in iter_distance_blocks(A, B):
        distances[rows] = block
    return distances


def compute_scale_gamma(X: Matrix) -> float:
    """Return scikit-learn's `gamma="scale"`: 1 / (n_features * variance of all entries)."""
    if sparse.issparse(X):
        variance = X.multiply(X).mean() - X.mean() ** 2
    else:
        mean = X.mean()
        variance = sum(np.square(X[rows] - mean).sum() for rows in iter_row_slices(*X.shape)) / X.size
    return 1.0 / (X.shape[1] * float(variance)) if variance > 0 else 1.0


def compute_median_gamma(X: Matrix) -> float:
    """Return 1 / (2 sigma^2), where sigma is the median distance between distinct instances."""
    sample = X[:: -(-X.shape[0] // MEDIAN_SAMPLE_SIZE)]
    distances = compute_squared_distances(sample, sample)[np.triu_indices(sample.shape[0], 1)]
    distances = distances[distances > 1e-12 * distances.max(initial=0)]  # excludes duplicates despite rounding errors
    return 0.5 / float(np.median(distances)) if len(distances) else 1.0


def compute_gamma(rule: str, X: Matrix) -> float:
    """Evaluate the rule "scale", "median" or "auto" on the instances `X`."""
    if rule == "auto":
        return 1.0 / X.shape[1]
    return compute_scale_gamma(X) if rule == "scale" else compute_median_gamma(X)


def parse_gamma(gamma: object) -> tuple[str | None, float]:
    """Split `gamma` into a rule (None for a number) and a factor: "scale/4" gives ("scale", 0.25)."""
    rule, factor = None, np.nan
    if isinstance(gamma, Real) and not isinstance(gamma, bool):
        factor = float(gamma)
    elif isinstance(gamma, str) and (match := _GAMMA_PATTERN.fullmatch(gamma.strip())):
        rule, factor = match[1], float(match[3] or 1)
        if match[2] == "/" and factor:
            factor = 1 / factor
    if not 0 < factor < np.inf:
        raise InputError(
            f"gamma must be a positive number, 'scale', 'auto', 'median' or a multiple, as 'scale/4'; got {gamma!r}."
        )
    return rule, factor


def check_kernel_overflow(values: np.ndarray) -> np.ndarray:
    if not np.isfinite(values).all():
        raise InputError("The kernel values overflow. Scale the features, or decrease gamma or degree.")
    return values


def check_norm_overflow(norms: np.ndarray | float) -> None:
    if not np.isfinite(norms).all():
        raise InputError("The squared norms of the instances overflow. Scale the features.")
