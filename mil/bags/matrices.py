"""Utilities for dense and sparse instance matrices."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

type Matrix = Any  # an ndarray or CSR array; SciPy's types have no usable common base


def compute_offsets(sizes: Any) -> np.ndarray:
    """Return the start of each consecutive segment, followed by the end of the last."""
    return np.concatenate(([0], np.cumsum(sizes))).astype(np.int64)


def iterate_slices(length: int, step: int) -> Iterator[slice]:
    """Yield consecutive slices of at most `step` items that cover `length`."""
    for start in range(0, length, step):
        yield slice(start, min(start + step, length))


def to_dense(X: Matrix) -> np.ndarray:
    return X.toarray() if sparse.issparse(X) else X


def is_cheap_as_dense(X: Matrix) -> bool:
    """Return whether a dense copy is under 32 MB, or at most a few times the size of `X`."""
    size = X.shape[0] * X.shape[1]
    return not sparse.issparse(X) or size <= max(2**22, 10 * X.nnz)


def find_non_finite(X: Matrix, allow_nan: bool) -> tuple[str, int, int] | None:
    """Return the kind, row and column of the first infinite value, or of the first NaN unless `allow_nan` is set."""
    values = X.data if sparse.issparse(X) else X.ravel()
    if np.isfinite([values.min(initial=0), values.max(initial=0)]).all():  # allocates no mask
        return None
    allowed = ~np.isinf(values) if allow_nan else np.isfinite(values)
    if allowed.all():
        return None
    first = int(np.argmin(allowed))
    kind = "NaN" if np.isnan(values[first]) else "infinity"
    if sparse.issparse(X):
        row = int(np.searchsorted(X.indptr, first, side="right")) - 1
        return kind, row, int(X.indices[first])
    row, column = divmod(first, X.shape[1])
    return kind, row, column
