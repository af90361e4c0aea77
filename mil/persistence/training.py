"""A model's record of its training bags, which excludes them from test metrics."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mil.bags import Bags, Matrix, compute_digests
from mil.utils.labels import normalize_id

_DIGITS = 16  # 64 bits: a false match among a million bags has a chance of 1 in 10^7


@dataclass(frozen=True)
class TrainingRecord:
    """Checksums of the training bags' values and of their group ids. It contains no identifiers."""

    bags: list[str]
    groups: list[str]

    @classmethod
    def of(cls, bags: Bags, groups: np.ndarray | None, merged_groups: Mapping[Any, Any]) -> TrainingRecord:
        """Build the record from unscaled bags, and from group ids that are valid across files."""
        ids = [] if groups is None else np.asarray(groups).tolist()
        ids += [declared for declared, merged in merged_groups.items() if merged in ids]
        return cls(sorted(_compute_bag_checksums(bags)), sorted(set(_compute_group_checksums(np.array(ids)))))

    def has_bags(self, bags: Bags) -> np.ndarray:
        """Return a mask of the training bags, regardless of their ids and instance order."""
        return np.isin(_compute_bag_checksums(bags), self.bags)

    def has_groups(self, groups: np.ndarray, is_training_bag: np.ndarray) -> np.ndarray:
        """Return a mask of the bags whose group is a training group or contains a training bag."""
        checksums = np.array(_compute_group_checksums(groups))
        return np.isin(checksums, [*self.groups, *checksums[is_training_bag]])


def _compute_bag_checksums(bags: Bags) -> list[str]:
    if bags.dtype != np.float32:
        bags = bags.transformed(_round_to_float32)
    return [digest.unordered[:_DIGITS] for digest in compute_digests(bags)]


def _round_to_float32(X: Matrix) -> Matrix:
    """A copy in another format, such as float32 written as text, preserves only this precision."""
    with np.errstate(over="ignore"):
        return X.astype(np.float32).astype(X.dtype)


def _compute_group_checksums(groups: np.ndarray) -> list[str]:
    keys = (normalize_id(str(group)).encode(errors="backslashreplace") for group in np.asarray(groups).tolist())
    return [hashlib.sha256(key).hexdigest()[:_DIGITS] for key in keys]
