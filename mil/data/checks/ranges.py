"""Per-bag feature statistics for the checks, computed in one pass."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from mil.bags import Bags, Summary, get_bag_sizes, to_dense
from mil.bags.matrices import iterate_slices

_BLOCK_VALUES = 2**20


@dataclass
class FeatureRanges:
    """The 2-D arrays have one row per bag and one column per entry of `features`."""

    features: np.ndarray  # the indices of the measured features
    sizes: np.ndarray  # the instance count of each bag
    low: np.ndarray  # the minimum; NaN if all values are missing
    high: np.ndarray
    has_missing: np.ndarray
    missing_counts: np.ndarray  # by feature


def compute_ranges(bags: Any, subsets: list[np.ndarray]) -> FeatureRanges:
    """Of sparse bags, measure only features that are not finite, or non-zero in half of a subset (a mask) of bags."""
    if isinstance(bags, Bags):
        features = np.arange(bags.n_features)
        dtype = bags.dtype
    else:
        is_sparse = any(map(sparse.issparse, bags))
        features = _select_sparse_features(bags, subsets) if is_sparse else np.arange(bags[0].shape[1])
        dtype = np.result_type(np.float32, *{bag.dtype for bag in bags})
    low, high, has_missing = (np.empty((len(bags), len(features)), kind) for kind in (dtype, dtype, bool))
    missing_counts = np.zeros(len(features))
    with np.errstate(invalid="ignore", over="ignore"):  # infinite values are reported from the ranges
        for index, summary in enumerate(_iterate_summaries(bags, features)):
            low[index] = summary.low
            high[index] = summary.high
            has_missing[index] = summary.count < summary.size
            missing_counts += summary.size - summary.count
    return FeatureRanges(features, get_bag_sizes(bags), low, high, has_missing, missing_counts)


def _iterate_summaries(bags: Any, features: np.ndarray) -> Iterator[Summary]:
    if isinstance(bags, Bags):
        yield from bags.summaries()  # cached, so scaling needs no second pass
        return
    row_count = max(_BLOCK_VALUES // max(len(features), 1), 1)
    for bag in bags:
        if len(features) < bag.shape[1]:
            bag = bag[:, features]
        yield Summary.merged(Summary.of_small(to_dense(bag[rows])) for rows in iterate_slices(bag.shape[0], row_count))


def _select_sparse_features(bags: Any, subsets: list[np.ndarray]) -> np.ndarray:
    nonzero = [np.unique(bag.nonzero()[1]) for bag in bags]
    selected = [bag.indices[~np.isfinite(bag.data)] for bag in bags if sparse.issparse(bag)]
    for subset in filter(np.any, subsets):
        features, counts = np.unique(np.concatenate([nonzero[k] for k in np.flatnonzero(subset)]), return_counts=True)
        selected.append(features[2 * counts >= subset.sum()])
    return np.unique(np.concatenate(selected))
