"""Per-instance transforms for `Bags.transformed`. `storage.Transform` states their contract."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from mil.bags.matrices import Matrix, to_dense
from mil.bags.statistics import Summary


@dataclass(frozen=True)
class Rescale:
    """Maps x to (x - shift) * factor, with non-negative factors.

    Sparse instances stay sparse if `shift` is zero or `keeps_sparse` is set.
    """

    shift: np.ndarray
    factor: np.ndarray
    keeps_sparse: bool = False

    def __call__(self, X: Matrix) -> Matrix:
        if sparse.issparse(X) and (self.keeps_sparse or not self.shift.any()):
            shifts = sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(self.shift[None])
            return sparse.csr_array((X - shifts) @ sparse.diags_array(self.factor))
        scaled = to_dense(X) - self.shift.astype(X.dtype)
        scaled *= np.minimum(self.factor, np.finfo(X.dtype).max).astype(X.dtype)
        return scaled

    @property
    def is_well_conditioned(self) -> bool:
        """Whether rescaling a float32 product of the unscaled instances loses little precision."""
        factor = self.factor[self.factor > 0]
        return bool((np.abs(self.shift * self.factor) < 100).all() and (np.abs(np.log10(factor)) < 10).all())

    def summary(self, statistics: Summary) -> Summary:
        mean, low, high = self(np.array([statistics.mean, statistics.low, statistics.high]))
        squares = statistics.squares * self.factor * self.factor
        return Summary(statistics.size, statistics.count, mean, squares, low, high)


@dataclass(frozen=True)
class Fill:
    """Replaces each missing value by the entry of `values` for its feature."""

    values: np.ndarray

    def __call__(self, X: Matrix) -> Matrix:
        if not sparse.issparse(X):
            return np.where(np.isnan(X), self.values.astype(X.dtype), X)
        filled = X.copy()
        filled.data = np.where(np.isnan(X.data), self.values[X.indices], X.data)
        return filled

    def summary(self, statistics: Summary) -> Summary:
        n_missing = statistics.size - statistics.count
        fill_values = np.where(n_missing > 0, self.values, np.nan)
        added = Summary(0, n_missing, self.values, np.zeros(len(fill_values)), fill_values, fill_values)
        return Summary.merged([statistics, added])


@dataclass(frozen=True)
class Clip:
    """Clips each value to its feature's range, which must contain 0 to preserve sparsity."""

    low: np.ndarray
    high: np.ndarray

    def __call__(self, X: Matrix) -> Matrix:
        if not sparse.issparse(X):
            return np.clip(X, self.low.astype(X.dtype), self.high.astype(X.dtype))
        clipped = X.copy()
        clipped.data = np.clip(X.data, self.low[X.indices], self.high[X.indices]).astype(X.dtype)
        return clipped


@dataclass(frozen=True)
class Columns:
    """Selects features by index, in the given order."""

    columns: np.ndarray

    def __call__(self, X: Matrix) -> Matrix:
        return X[:, self.columns] if sparse.issparse(X) else X.take(self.columns, axis=1)

    def summary(self, statistics: Summary) -> Summary:
        fields = (statistics.count, statistics.mean, statistics.squares, statistics.low, statistics.high)
        return Summary(statistics.size, *(values[self.columns] for values in fields))


def signed_root(X: Matrix) -> Matrix:
    """Return sign(x) * sqrt(|x|), which compresses heavy tails."""
    if sparse.issparse(X):
        return abs(X).sqrt() * X.sign()
    roots = np.abs(X, dtype=np.result_type(X, 1.0))
    np.sqrt(roots, out=roots)
    return np.copysign(roots, X, out=roots)
