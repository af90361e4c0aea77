"""Detection of constant, missing and duplicate values in one pass over the instances."""

import numpy as np
from scipy import sparse

from mil.bags import Bags, Matrix, to_dense
from mil.bags.hashing import hash_rows

BLOCK_ROWS = 4096


class FeatureScan:
    """Statistics of all features and instances.

    Attributes
    ----------
    is_varying, missing_counts : ndarray
        For each feature, whether it has two distinct values, and its number of missing values.
    first_equal_feature, first_equal_instance : ndarray
        For each feature or instance, the lowest index of an equal one, which may be its own.
    """

    def __init__(self, bags: Bags) -> None:
        low = np.full(bags.n_features, np.inf)
        high = np.full(bags.n_features, -np.inf)
        self.missing_counts = np.zeros(bags.n_features, int)
        self.first_equal_feature = np.zeros(bags.n_features, int)
        instance_hashes = np.empty(bags.n_instances, np.uint64)
        for rows, block in bags.blocks(BLOCK_ROWS):
            if sparse.issparse(block):
                low = np.fmin(low, to_dense(block.min(axis=0)).ravel())
                high = np.fmax(high, to_dense(block.max(axis=0)).ravel())
            else:
                low = np.fmin(low, np.fmin.reduce(block))
                high = np.fmax(high, np.fmax.reduce(block))
                self.missing_counts += np.isnan(block).sum(axis=0)
            instance_hashes[rows] = hash_rows(block)
            _refine_feature_groups(self.first_equal_feature, block)
        self.is_varying = high > low
        self.first_equal_instance = _find_first_equal(instance_hashes)


def _refine_feature_groups(first_equal: np.ndarray, block: Matrix) -> None:
    """Split, in place, the groups of features that were equal in all previous blocks."""
    candidates = np.flatnonzero(np.bincount(first_equal)[first_equal] > 1)
    columns = block[:, candidates].T
    hashes = hash_rows(columns.tocsr() if sparse.issparse(columns) else np.ascontiguousarray(columns))
    group_ids = first_equal[candidates] * len(first_equal) + _find_first_equal(hashes)
    first_equal[candidates] = candidates[_find_first_equal(group_ids)]


def _find_first_equal(values: np.ndarray) -> np.ndarray:
    _, first_indices, inverse = np.unique(values, return_index=True, return_inverse=True)
    return first_indices[inverse]
