"""Centring of each bag's instances on that bag's median, which removes a baseline such as a patient's or a camera's."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from mil.bags.container import Bags
from mil.bags.matrices import Matrix, compute_offsets, iterate_slices
from mil.bags.statistics import Summary
from mil.bags.storage import LARGE_VALUES, Store
from mil.bags.transforms import Rescale
from mil.utils.cache import CacheSlot

_MEDIAN: CacheSlot[np.ndarray] = CacheSlot("feature medians of a streamed bag")


def subtract_bag_medians(bags: Bags) -> Bags:
    """Subtract from each instance the feature medians of its bag, and return the bags in a new pool.

    Streamed bags stay streamed. Sparse bags stay sparse: a median is non-zero only if half of its values are.
    """
    if bags.streamed:
        store, members = bags.pool.store, bags.members.tolist()
        medians = [bags.pool.shared.fetch(_MEDIAN, partial(_read_median, store, bag), bag) for bag in members]
        return Bags.of(CentredStore(store.take(bags.members), np.array(medians)), None, bags.coords)
    if sparse.issparse(bags.X):
        sparse_medians = sparse.vstack([_compute_sparse_median(bag) for bag in bags], format="csr")
        return bags.with_instances(sparse.csr_array(bags.X - sparse_medians[bags.owner]))
    return bags.with_instances(np.concatenate([bag - _compute_median(bag) for bag in bags]))


class CentredStore(Store):
    """A view of another store that subtracts one row of `centres` from each bag on reading."""

    def __init__(self, base: Store, centres: np.ndarray) -> None:
        self.base = base
        self.centres = centres
        self.offsets = base.offsets
        self.n_features = base.n_features
        self.dtype = base.dtype
        self.on_disk = base.on_disk

    def blocks(self, members: np.ndarray, n_rows: int, dtype: Any) -> Iterator[Matrix]:
        offsets = compute_offsets(self.sizes(members))
        centres = self.centres[members].astype(dtype)
        for rows, block in zip(
            iterate_slices(offsets[-1], n_rows), self.base.blocks(members, n_rows, dtype), strict=True
        ):
            yield block - centres[np.searchsorted(offsets[1:], np.arange(rows.start, rows.stop), side="right")]

    def read_rows(self, bag: int, indices: np.ndarray, dtype: Any) -> Matrix:
        return self.base.read_rows(bag, indices, dtype) - self.centres[bag].astype(dtype)

    def summary(self, bag: int) -> Summary:
        return Rescale(self.centres[bag], np.ones(self.n_features)).summary(self.base.summary(bag))

    def take(self, members: np.ndarray) -> Store:
        return CentredStore(self.base.take(members), self.centres[members])

    @property
    def nbytes(self) -> int:
        return self.base.nbytes + self.centres.nbytes


def _compute_median(X: np.ndarray) -> np.ndarray:
    """Equivalent to `np.median(X, axis=0)`, but faster, because NumPy's sort is vectorized."""
    ordered = np.sort(X, axis=0)
    return (ordered[(len(X) - 1) // 2] + ordered[len(X) // 2]) / 2


def _compute_sparse_median(X: Matrix) -> Matrix:
    """Return the medians as one sparse row."""
    stored_columns, counts = np.unique(X.indices, return_counts=True)
    columns = stored_columns[2 * counts >= X.shape[0]]
    return sparse.csr_array((_compute_median(X[:, columns].toarray()), columns, [0, len(columns)]), (1, X.shape[1]))


def _read_median(store: Store, bag: int) -> np.ndarray:
    """Read `bag` once per group of features, so that at most `LARGE_VALUES` values are loaded."""
    members = np.array([bag])
    medians = []
    for columns in iterate_slices(store.n_features, max(LARGE_VALUES // int(store.sizes(members)[0]), 1)):
        blocks = store.blocks(members, store.block_rows, np.float64)
        medians.append(_compute_median(np.concatenate([block[:, columns].copy() for block in blocks])))
    return np.concatenate(medians)
