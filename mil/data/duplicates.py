"""Detection of duplicate bags, which contain the same instances in any order."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from mil.bags import are_streamed, compute_digests, to_dense
from mil.data.dataset import PARTS, UNLISTED, Dataset
from mil.utils.formatting import format_values

_MAX_TRIVIAL_VALUES = 3  # bags of at most this many integers are often equal by chance
_MAX_EXCLUDED_FRACTION = 0.25  # of the training bags of a predefined split


def find_first_duplicates(bags: Any, precision: type = np.float64) -> np.ndarray:
    """Return, for each bag, the index of the first bag that equals it at `precision`, or exactly if it is streamed."""
    keys: list[Hashable]
    if are_streamed(bags):
        keys = [digest.unordered for digest in compute_digests(bags)]
    else:
        # Hashing loads numba, so it is limited to bags that share their size and their extreme values.
        keys = [_compute_extremes(bag, precision) for bag in bags]
        counts = Counter(keys)
        for index in [index for index, key in enumerate(keys) if counts[key] > 1]:
            keys[index] = compute_digests([_round_values(bags[index], precision)])[0].unordered
    first_indices: dict[Hashable, int] = {}
    return np.array([first_indices.setdefault(key, index) for index, key in enumerate(keys)], dtype=np.int64)


def _compute_extremes(bag: Any, precision: type) -> Hashable:
    values = bag.data if sparse.issparse(bag) else bag
    extremes = [ufunc.reduce(values, axis=None, initial=0) for ufunc in (np.fmin, np.fmax)]
    return bag.shape[0], *_round_values(extremes, precision).tolist()


def _round_values(values: Any, precision: type) -> Any:
    """Round only the mantissas, so that no value overflows or underflows."""
    if sparse.issparse(values):
        return type(values)((_round_values(values.data, precision), values.indices, values.indptr), values.shape)
    mantissas, exponents = np.frexp(np.asarray(values, dtype=float))
    return np.ldexp(mantissas.astype(precision).astype(float), exponents)


def encode_groups(data: Dataset) -> np.ndarray:
    return np.arange(len(data.bags)) if data.groups is None else np.unique(data.groups, return_inverse=True)[1]


def group_duplicate_bags(data: Dataset) -> Dataset:
    """Merge the groups of duplicate bags, transitively, and append a note. Return `data` itself if nothing changes."""
    if data.benchmark or not data.group_duplicates:
        return data
    first = find_first_duplicates(data.bags, np.float32)
    codes = encode_groups(data)
    copies = [index for index in np.flatnonzero(codes != codes[first]) if not _is_trivial(data.bags[index])]
    if not copies:
        return data
    graph = sparse.coo_array((np.ones(len(copies)), (codes[copies], codes[first[copies]])), shape=(len(first),) * 2)
    components = connected_components(graph, directed=False)[1][codes]
    _, representatives, inverse = np.unique(components, return_index=True, return_inverse=True)
    groups = (data.bag_ids if data.groups is None else data.groups)[representatives[inverse]]
    pairs = format_values((f"{data.bag_ids[first[index]]} = {data.bag_ids[index]}" for index in copies), width=120)
    split, split_note = resolve_split_conflicts(data, groups)
    note = (
        f"Duplicate bags ({len(copies):,}): {pairs}. They share a fold.{split_note} "
        "To treat them as independent, set dataset.group_duplicates=false."
    )
    declared = [] if data.groups is None else data.groups.tolist()
    merged = {old: new for old, new in zip(declared, groups.tolist(), strict=False) if old != new}
    return replace(data, groups=groups, split=split, notes=[*data.notes, note], merged_groups=merged)


def _is_trivial(bag: Any) -> bool:
    """Whether a bag has too little content for equality to indicate a copy."""
    values = to_dense(bag)
    return not (values % 1).any() and (values.size <= _MAX_TRIVIAL_VALUES or values.min() == values.max())


def resolve_split_conflicts(data: Dataset, groups: np.ndarray) -> tuple[np.ndarray | None, str]:
    """Exclude from a predefined split each bag whose detected group is also in a later part.

    Returns the split and a sentence for a note. The test parts never change. A split that conflicts with the declared
    groups, or would lose too many training bags, is returned unchanged, and the evaluation rejects it.
    """
    if data.split is None:
        return None, ""
    parts = data.split.reshape(len(groups), -1)
    if parts.dtype.kind in "iu":
        parts = np.where(parts == np.unique(parts), "test", "train")
    ranks = np.select([parts == part for part in PARTS], range(len(PARTS)), -1)

    def find_conflicts(values: np.ndarray) -> np.ndarray:
        codes = np.unique(values, return_inverse=True)[1]
        last_ranks = np.full(ranks.shape, -1)
        np.maximum.at(last_ranks, codes, ranks)
        return (ranks >= 0) & (ranks < last_ranks[codes])

    conflicts = find_conflicts(groups)
    if not conflicts.any():
        return data.split, ""
    is_excessive = (conflicts.sum(axis=0) > _MAX_EXCLUDED_FRACTION * (parts == "train").sum(axis=0)).any()
    if is_excessive or (data.groups is not None and find_conflicts(data.groups).any()):
        return data.split, " The predefined split separates them, so it cannot be evaluated."
    parts = np.where(conflicts, UNLISTED, parts)
    excluded = format_values(data.bag_ids[conflicts.any(axis=1)], width=120)
    note = f" The predefined split separates them, so these bags are excluded from training: {excluded}."
    return parts if data.split.ndim == 2 or parts.shape[1] > 1 else parts[:, 0], note
