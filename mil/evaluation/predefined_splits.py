"""Splits that come with the data: train, validation and test parts; fold numbers; or several columns of parts.

Several columns are the folds of one repeat if no bag is tested twice. Otherwise each is its own repeat, so that no
metric counts a bag twice.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mil.data.dataset import PARTS, UNLISTED
from mil.evaluation.protocol import Protocol
from mil.exceptions import InputError

_MAX_LISTED_GROUPS = 5


def adapt_protocol(protocol: Protocol, split: np.ndarray | None, name: str) -> Protocol:
    """Return the canonical protocol for `split`. Raises InputError for a setting that the split would override."""
    if split is None:
        return protocol
    design = get_design(protocol, split)
    for key in ("train_per_class", "repeats", "folds"):
        value = getattr(protocol, key)
        if value != getattr(Protocol, key) and value != design.get(key):
            raise InputError(
                f"cv.{key}={value} would have no effect, as {name} is evaluated once on {describe_design(design)}. "
                f"Remove cv.{key}, or read the data without its split."
            )
    return replace(protocol, repeats=design["repeats"], folds=Protocol.folds)


def promote_validation_part(split: np.ndarray | None) -> np.ndarray | None:
    """Make the validation part the test part of each split that has none. Selection then stays within train."""
    if split is None or _has_fold_numbers(split):
        return split
    return np.where((split == "validation") & ~(split == "test").any(axis=0), "test", split)


def get_design(protocol: Protocol, split: np.ndarray | None) -> dict[str, Any]:
    """Return the summary's `protocol`, `repeats` and `folds`, and under `split` the size of each predefined part."""
    split = promote_validation_part(split)
    if split is None:
        kind = "draws" if protocol.folds is None else "cv"
        return {"protocol": kind, "repeats": protocol.repeats, "folds": protocol.folds or 1}
    if _has_fold_numbers(split):
        sizes = {str(number): int(np.sum(split == number)) for number in np.unique(split)}
        return {"protocol": "given_folds", "repeats": 1, "folds": len(sizes), "split": sizes}
    split_count = len(_get_columns(split))
    sizes = {part: round(np.sum(split == part) / split_count) for part in PARTS if part in split}
    kind = "given_split" if split_count == 1 else "given_splits"
    repeats = _count_repeats(split)
    return {"protocol": kind, "repeats": repeats, "folds": split_count // repeats, "split": sizes}


def describe_design(summary: Mapping[str, Any]) -> str:
    parts = ", ".join(f"{count:,} {part}" for part, count in (summary.get("split") or {}).items())
    match summary["protocol"]:
        case "given_split":
            return f"the given split ({parts})"
        case "given_splits":
            return f"the {summary['repeats'] * summary['folds']} given splits (on average {parts})"
        case "given_folds":
            return f"the {summary['folds']} given folds"
        case "cv":
            return f"{summary['repeats']} x {summary['folds']}-fold"
    return f"{summary['repeats']} train/test draws"


def get_fold_column(split: np.ndarray, repeat: int, fold: int) -> np.ndarray:
    """Return the column of `split` that defines one outer fold."""
    return split if _has_fold_numbers(split) else _get_columns(split)[repeat if _count_repeats(split) > 1 else fold]


def get_outer_splits(split: np.ndarray, name: str, repeat: int) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """Return one repeat's (train, test) indices by fold number. The training bags include the validation part."""
    if _has_fold_numbers(split):
        numbers = np.unique(split).tolist()
        if len(numbers) < 2 or min(numbers) < 0:
            raise InputError(f"{name}: the split needs at least two fold numbers, none below 0. It has {numbers}.")
        return {number: (np.flatnonzero(split != number), np.flatnonzero(split == number)) for number in numbers}
    splits = {}
    for fold in range(len(_get_columns(split)) // _count_repeats(split)):
        parts = get_fold_column(split, repeat, fold)
        for part in ("train", "test"):
            if part not in parts:
                raise InputError(
                    f"{name}: {_describe_column(split, repeat + fold)} has no {part} part. "
                    "An evaluation needs bags marked train and bags marked test."
                )
        splits[fold] = get_training_indices(parts), np.flatnonzero(parts == "test")
    return splits


def get_training_indices(parts: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.isin(parts, ("train", "validation")))


def get_single_split(split: np.ndarray | None) -> np.ndarray | None:
    """Return each bag's part if there is exactly one split into parts, the only kind with a fixed test set."""
    if split is None or _has_fold_numbers(split) or len(_get_columns(split)) > 1:
        return None
    return _get_columns(split)[0]


def check_groups_are_disjoint(split: np.ndarray | None, groups: np.ndarray | None, name: str) -> None:
    """Raise InputError, naming the groups, if any group has bags in two parts of a split."""
    if split is None or groups is None:
        return
    for index, column in enumerate(_get_columns(split)):
        group_parts = defaultdict(set)
        for group, part in zip(np.asarray(groups).tolist(), column.tolist(), strict=True):
            if part != UNLISTED:
                group_parts[group].add(f"fold {part}" if _has_fold_numbers(split) else part)
        leaks = [
            f"group {group!r} is in {' and '.join(sorted(parts))}"
            for group, parts in group_parts.items()
            if len(parts) > 1
        ]
        if len(leaks) > _MAX_LISTED_GROUPS:
            leaks[_MAX_LISTED_GROUPS:] = [f"and so are {len(leaks) - _MAX_LISTED_GROUPS:,} more"]
        if leaks:
            raise InputError(
                f"{name}: in {_describe_column(split, index)}, {'; '.join(leaks)}. A model would be tested on a "
                "training group. Put each group's bags in one part, or omit the split. To reproduce a published result "
                "on this split, add dataset.group_column=false (for a Dataset built in Python: groups=None, "
                "group_duplicates=False)."
            )


def _has_fold_numbers(split: np.ndarray) -> bool:
    return split.dtype.kind in "iu"


def _get_columns(split: np.ndarray) -> np.ndarray:
    return split.reshape(len(split), -1).T


def _count_repeats(split: np.ndarray) -> int:
    test_counts = np.sum(_get_columns(split) == "test", axis=0)
    return len(_get_columns(split)) if test_counts.max() > 1 else 1


def _describe_column(split: np.ndarray, index: int) -> str:
    split_count = len(_get_columns(split))
    return "the split" if split_count == 1 else f"split {index + 1} of {split_count}"
