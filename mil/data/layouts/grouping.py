"""Reading stages for bags that share an id, such as a patient's: group them, or merge them into one bag."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
from pandas.api.typing import DataFrameGroupBy

from mil.bags import get_bag_sizes
from mil.data.dataset import SLIDE, UNLISTED
from mil.data.dataset_builder import BagColumn, DatasetBuilder
from mil.data.layouts.ids import IdIndex, unify_id_spellings
from mil.data.readers.bag_matrices import concatenate_bags
from mil.data.source import Source
from mil.data.tables.cells import format_cells, parse_column, parse_ids
from mil.utils.formatting import format_values
from mil.utils.labels import find_missing_labels, normalize_id


def extract_pattern_groups(ids: np.ndarray, source: Source) -> BagColumn | None:
    """Apply the option `group_pattern` to the bag ids."""
    pattern = source.options.group_pattern
    if pattern is None:
        return None
    groups = match_group_pattern(ids, pattern)
    is_unmatched = groups == ""
    if is_unmatched.all():
        message = f"dataset.group_pattern={pattern} matches none of the ids {format_values(ids, 3, 120)}."
        raise source.make_option_error("group_pattern", pattern, message)
    if is_unmatched.any():
        unmatched = format_values(ids[is_unmatched], 20, 120)
        source.warn(f"dataset.group_pattern does not match these ids, so each is its own group: {unmatched}.")
    return BagColumn.from_values(np.where(is_unmatched, ids, groups), ids, "group_pattern", source)


def match_group_pattern(ids: np.ndarray, pattern: str) -> np.ndarray:
    """Return the first capture group, or else the whole match, for each id; blank if there is no match."""
    compiled = re.compile(pattern)
    index = min(compiled.groups, 1)
    return np.array([(match and match[index]) or "" for match in map(compiled.search, ids)], dtype=object)


def set_groups(builder: DatasetBuilder, source: Source) -> None:
    column = builder.role_columns.get("group")
    if column is None:
        return
    groups = normalize_group_ids(column.texts, builder.id_texts, column.title, source)
    if source.options.use_groups:
        builder.groups = parse_ids(groups)
        source.notes.append(f"{len(set(groups)):,} groups, which are never split apart.")
        return
    builder.bag_columns[column.name] = parse_column(groups)
    count = 0 if builder.split is None else (_group_parts(builder.split, groups).nunique() > 1).sum().max()
    overlap = f" {count} of them lie in more than one part of a split, which can inflate its result." if count else ""
    source.notes.append(f"No groups are used, as asked, though {column.title} has them.{overlap}")


def blank_missing_ids(values: np.ndarray) -> np.ndarray:
    return np.where(np.isin(values, [text for text in find_missing_labels(values) if not text.isdecimal()]), "", values)


def normalize_group_ids(values: np.ndarray, bag_ids: np.ndarray, title: str, source: Source) -> np.ndarray:
    """Spell each id as it first occurs, and give each bag with a blank id a group of its own."""
    values = blank_missing_ids(values)
    groups = unify_id_spellings(values)
    merged = dict.fromkeys(f"{text} = {first}" for text, first in zip(values, groups, strict=True) if text != first)
    if merged:
        source.warn(f"In {title}, ids are matched in spite of letter case or zeros: {format_values(merged, 8, 120)}.")
    is_blank = values == ""
    if is_blank.any():
        blank_ids = bag_ids[is_blank]
        source.notes.append(f"No value in {title}, so each is its own group: {format_values(blank_ids, 20, 120)}.")
        groups[is_blank] = np.where(np.isin(blank_ids, groups), "bag " + blank_ids, blank_ids)
    return groups


def _group_parts(split: np.ndarray, groups: np.ndarray) -> DataFrameGroupBy:
    """Group the parts or folds, with one column per split. An unlisted bag has a missing value."""
    parts = pd.DataFrame(split, dtype=object)
    return parts.mask(parts == UNLISTED).groupby(groups)


def merge_by_parent(builder: DatasetBuilder, source: Source) -> DatasetBuilder:
    """Merge the files that share a value of `bag_column`. The instance column `slide` names each instance's file."""
    parent = builder.role_columns.pop("parent", None)
    ids = builder.id_texts
    if parent is None or list(map(IdIndex(ids).match(parent.texts).get, parent.texts)) == [[bag_id] for bag_id in ids]:
        return builder
    for index in (
        np.flatnonzero(blank_missing_ids(parent.texts) == "").tolist() if source.options.require_labels else ()
    ):
        raise parent.make_error(f"the bag is missing for the file {ids[index]!r}. Fill it in.", index)
    codes, parent_ids = pd.factorize(normalize_group_ids(parent.texts, ids, parent.title, source))
    members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    firsts = np.array([indices[0] for indices in members])
    sizes = get_bag_sizes(builder.bags)
    if "group" in builder.role_columns and builder.role_columns["group"].name == parent.name:
        del builder.role_columns["group"]  # After the merge, every group would have one bag.
    for role, column in builder.role_columns.items():
        for index, first in enumerate(firsts[codes]):
            if normalize_id(column.texts[index]) != normalize_id(column.texts[first]):
                raise column.make_error(
                    f"{parent.texts[index]!r} is to be one bag, but {ids[index]} has the {role} "
                    f"{column.texts[index]!r} and {ids[first]} has {column.texts[first]!r}. Correct one, or keep one "
                    f"bag per file: replace dataset.bag_column by dataset.group_column={parent.name}.",
                    index,
                )

    merged = replace(
        builder.take(firsts),
        bags=[concatenate_bags([builder.bags[index] for index in indices]) for indices in members],
        bag_ids=parse_ids(parent_ids),
        **builder.map_instance_arrays(lambda arrays: [np.concatenate([arrays[i] for i in bag]) for bag in members]),
    )
    texts = {name: format_cells(values) for name, values in builder.bag_columns.items()}
    varying = {name: builder.bag_columns[name] for name in texts if (texts[name] != texts[name][firsts][codes]).any()}
    merged.bag_columns = {name: values for name, values in merged.bag_columns.items() if name not in varying}
    for name, values in (varying | {SLIDE: ids}).items():
        merged.instance_columns[name] = [np.repeat(values[indices], sizes[indices]) for indices in members]
    if builder.split is not None:
        merged.split = _merge_parts(builder.split, codes, ids, source)
    source.notes.append(f"{len(ids):,} files make {len(parent_ids):,} bags, one for each value of {parent.title}.")
    return merged


def _merge_parts(split: np.ndarray, codes: np.ndarray, ids: np.ndarray, source: Source) -> np.ndarray:
    parts = _group_parts(split, codes)
    for code in np.flatnonzero((parts.nunique() > 1).any(axis=1)):
        files = format_values(ids[codes == code])
        raise source.make_error(f"the split separates {files}, but dataset.bag_column merges them. Use one part.")
    return parts.first().fillna(UNLISTED).to_numpy().astype(split.dtype).reshape(-1, *split.shape[1:])
