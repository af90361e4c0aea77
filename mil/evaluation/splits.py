"""Outer splits for classification. They depend only on labels, groups and seed, so all methods share them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mil.evaluation.protocol import Protocol
from mil.exceptions import InputError
from mil.model_selection.splitters import (
    Split,
    count_classes,
    count_units_per_class,
    derive_seed,
    is_trainable,
    make_stratified_folds,
)


def make_class_splits(
    y: np.ndarray, groups: np.ndarray | None, protocol: Protocol, repeat: int, classes: Sequence[Any] = ()
) -> list[Split]:
    """Return one repeat's (train, test) indices, independent of `protocol.repeats`. `classes` is used in errors."""
    seed = derive_seed(protocol.seed, repeat)
    classes = classes or range(count_classes(y))
    sizes = count_units_per_class(y, groups)
    if sizes.min() == 0:
        raise InputError(f"All {len(y)} bags are of one class; both classes are needed.")
    if protocol.folds is None:
        assert protocol.train_per_class is not None
        return [_draw_split(y, groups, protocol.train_per_class, seed, classes)]
    _check_fold_count(protocol.folds, sizes, classes, "bags" if groups is None else "groups")
    splits = make_stratified_folds(y, groups, protocol.folds, seed)
    if not all(is_trainable(y, split) for split in splits):
        raise InputError("The groups leave a fold empty, or without a class to train on. Lower cv.folds.")
    return splits


def _check_fold_count(fold_count: int, sizes: np.ndarray, classes: Sequence[Any], unit: str) -> None:
    if fold_count <= sizes.min():
        return
    named_sizes = list(zip(classes, sizes.tolist(), strict=True))
    small = ", ".join(f"{name!r} has {size}" for name, size in named_sizes if size < fold_count)
    advice = f"Set cv.folds to {sizes.min()} or fewer." if sizes.min() > 1 else "At least 2 are needed."
    large = [str(name) for name, size in named_sizes if size >= fold_count]
    if len(large) > 1:
        advice += f" To exclude the small classes, add 'dataset.keep_labels=[{','.join(large)}]'."
    raise InputError(f"cv.folds={fold_count} is more than the {unit} of a class: {small}. {advice}")


def _draw_split(y: np.ndarray, groups: np.ndarray | None, per_class: int, seed: int, classes: Sequence[Any]) -> Split:
    """Draw whole groups until each class has `per_class` training bags. All other bags are test bags."""
    group_codes = np.arange(len(y)) if groups is None else np.unique(groups, return_inverse=True)[1]
    class_counts = np.zeros((group_codes.max() + 1, len(classes)), dtype=int)
    np.add.at(class_counts, (group_codes, y), 1)
    remaining = np.full(len(classes), per_class)
    training_groups = []
    for group in np.random.RandomState(seed).permutation(len(class_counts)):
        if class_counts[group, remaining > 0].any():
            training_groups.append(group)
            remaining -= class_counts[group]
    is_train = np.isin(group_codes, training_groups)
    for code, name in enumerate(classes):
        if code not in y[~is_train]:
            raise InputError(
                f"cv.train_per_class={per_class} leaves no test bag of class {name!r}, which has "
                f"{np.sum(y == code)} bags. Lower it, or use more bags."
            )
    return np.flatnonzero(is_train), np.flatnonzero(~is_train)
