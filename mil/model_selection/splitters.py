"""Class-stratified folds of whole bags that keep groups together."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from mil.exceptions import InputError

Split = tuple[np.ndarray, np.ndarray]


def make_inner_splits(
    y: np.ndarray, groups: np.ndarray | None, fold_count: int, *seed: int, classes: Sequence[Any] = ()
) -> list[Split]:
    """Return `fold_count` folds for parameter selection, or as many as the smallest class allows.

    `classes` holds the label of each code in `y`, for the error message.
    """
    for count in range(min(fold_count, count_smallest_class(y, groups)), 1, -1):
        splits = make_stratified_folds(y, groups, count, derive_seed(*seed, 1))
        if all(is_trainable(y, split) for split in splits):
            return splits
    sizes = count_units_per_class(y, groups)
    rarest = f", and {classes[int(sizes.argmin())]!r} has {sizes.min()}" if len(classes) and sizes.min() < 2 else ""
    raise InputError(
        f"Choosing parameters needs at least 2 training bags (or groups) of each class{rarest}. "
        "Add bags, or give each of the method's parameters one value."
    )


def derive_seed(*entropy: int) -> int:
    return int(np.random.SeedSequence(entropy).generate_state(1)[0])


def count_classes(y: np.ndarray) -> int:
    """Class codes start at 0, and there are at least two classes."""
    return int(np.max(y, initial=1)) + 1


def count_units_per_class(y: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Return the number of groups in each class, or of bags if `groups` is None."""
    units = np.arange(len(y)) if groups is None else groups
    return np.array([len(np.unique(units[y == code])) for code in range(count_classes(y))])


def count_smallest_class(y: np.ndarray, groups: np.ndarray | None) -> int:
    return int(count_units_per_class(y, groups).min())


def is_trainable(y: np.ndarray, split: Split) -> bool:
    train, test = split
    return len(test) > 0 and len(np.unique(y[train])) == count_classes(y)


def make_stratified_folds(y: np.ndarray, groups: np.ndarray | None, fold_count: int, seed: int) -> list[Split]:
    if groups is None:
        return list(StratifiedKFold(fold_count, shuffle=True, random_state=seed).split(y, y))
    # Stored folds depend on this permutation of the groups; shuffle=True would give others.
    names, codes = np.unique(groups, return_inverse=True)
    permuted = np.random.RandomState(seed).permutation(len(names))[codes]
    return list(StratifiedGroupKFold(fold_count).split(y, y, permuted))
