"""Strata and stratified folds for continuous, survival and multilabel targets."""

import numpy as np

from mil.model_selection.splitters import Split, make_stratified_folds

MAX_QUANTILES = 10
MIN_BAGS_PER_QUANTILE = 10  # one for each of ten folds


def compute_quantile_strata(y: np.ndarray) -> np.ndarray:
    """Return each bag's quantile bin. Equal values share a bin."""
    bin_count = int(np.clip(len(y) // MIN_BAGS_PER_QUANTILE, 1, MAX_QUANTILES))
    return np.searchsorted(np.sort(y), y) * bin_count // len(y)


def compute_event_strata(y: np.ndarray) -> np.ndarray:
    return y[:, 1].astype(np.int64)


def compute_label_strata(y: np.ndarray) -> np.ndarray:
    """Return the index of each bag's rarest label, or -1 for a bag without labels."""
    has_label = y == 1
    counts = np.where(has_label, has_label.sum(axis=0), np.inf)
    return np.where(has_label.any(axis=1), counts.argmin(axis=1), -1)


def count_units(bag_count: int, groups: np.ndarray | None) -> int:
    """Return the number of groups, or of bags if `groups` is None."""
    return bag_count if groups is None else len(np.unique(groups))


def split_strata(strata: np.ndarray, groups: np.ndarray | None, fold_count: int, seed: int) -> list[Split]:
    """Return `fold_count` non-empty folds. There must be at least as many groups, or bags."""
    codes, sizes = np.unique(strata, return_inverse=True, return_counts=True)[1:]
    if groups is None:
        # Round-robin assignment also distributes a stratum that has fewer bags than there are folds.
        return _assign_round_robin(np.arange(len(codes)), codes, fold_count, seed)
    if sizes.max() >= fold_count:
        codes = np.where(sizes[codes] < fold_count, sizes.argmax(), codes)
        folds = make_stratified_folds(codes, groups, fold_count, seed)
        if all(len(test) for _, test in folds):
            return folds
    units = np.unique(groups, return_inverse=True)[1]
    return _assign_round_robin(units, np.zeros(units.max() + 1), fold_count, seed)


def _assign_round_robin(units: np.ndarray, unit_strata: np.ndarray, fold_count: int, seed: int) -> list[Split]:
    order = np.lexsort((np.random.RandomState(seed).permutation(len(unit_strata)), unit_strata))
    folds = (np.argsort(order) % fold_count)[units]
    return [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(fold_count)]
