"""Collate separately read bags into one `DatasetBuilder`, with their features in one order."""

from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np
import pandas as pd

from mil.data.dataset_builder import BagColumn, DatasetBuilder
from mil.data.layouts.bag_file import BagContents
from mil.data.options import BAG_ROLES, COORDINATE_ROLES, Column, get_option_name, get_role_kind
from mil.data.readers.bag_matrices import select_columns
from mil.data.source import Source
from mil.data.tables.cells import is_missing, parse_ids
from mil.data.tables.table import format_ids
from mil.exceptions import DataError
from mil.utils.formatting import format_values


def collate_bags(by_id: dict[str, BagContents], locations: dict[str, str], name: str, source: Source) -> DatasetBuilder:
    options = source.options
    ids = np.array(list(by_id), dtype=object)
    bags = list(by_id.values())
    feature_names = _align_features(bags, [locations[bag_id] for bag_id in ids], source)
    builder = DatasetBuilder([bag.matrix for bag in bags], parse_ids(ids), name=name, feature_names=feature_names)
    builder.source_rows = [bag.rows for bag in bags]
    builder.bag_locations = locations

    def is_complete(kind: str, values: list[Any]) -> bool:
        missing = [value is None for value in values]
        if any(missing) and not all(missing):
            source.warn(f"The {kind}s are not used, because some bags have none: {format_ids(ids[missing])}.")
        return not any(missing)

    if is_complete("coordinate", [bag.coords for bag in bags]):
        source.notes.append("The coordinates are stored separately, and are not features.")
        builder.coords = [np.asarray(bag.coords) for bag in bags]
        builder.coordinate_files = {bag_id: bag.coordinate_file for bag_id, bag in by_id.items() if bag.coordinate_file}
    roles = dict.fromkeys(role for bag in bags for role in bag.role_texts)
    for role in roles:
        if is_complete(role.replace("_", " "), [bag.role_texts.get(role) for bag in bags]):
            _set_role(builder, role, bags, source)
    shared = [key for key in bags[0].unused_texts if all(key in bag.unused_texts for bag in bags)]
    builder.add_columns({key: [bag.unused_texts[key] for bag in bags] for key in shared}, bags[0].string_columns)
    for key in options.label_variable if "label" not in roles else ():
        raise source.make_option_error("label_variable", key, f"its files have no {key!r} for dataset.label_variable.")
    if not any(bag.is_table for bag in bags):
        builder.pending_roles = {role: column for role, column in options.columns.items() if role not in roles}
        for role, column in builder.pending_roles.items():
            if role not in ("instance_label", *COORDINATE_ROLES):
                raise make_missing_role_error(role, column, source)
    return builder


def make_missing_role_error(role: str, column: Column, source: Source) -> DataError:
    option = get_option_name(role)
    table = ", nor has the label table" if source.options.has_label_table else ", and dataset.labels is not set"
    message = f"its files have no {column!r} for dataset.{option}{table if get_role_kind(role) in BAG_ROLES else ''}."
    return source.make_option_error(option, column, message)


def _set_role(builder: DatasetBuilder, role: str, bags: list[BagContents], source: Source) -> None:
    texts = [bag.role_texts[role] for bag in bags]
    ids = builder.id_texts
    if get_role_kind(role) in BAG_ROLES:
        name = str(source.options.columns.get(role, role))
        builder.role_columns[role] = BagColumn.from_values(np.concatenate(texts), ids, name, source)
    elif role == "instance_id":
        instance_ids = parse_ids(np.concatenate(texts), keep_strings=role in bags[0].string_columns)
        builder.instance_ids = np.split(instance_ids, np.cumsum(list(map(len, texts)))[:-1])
    elif any(has_missing := [is_missing(labels).any() for labels in texts]):
        source.warn(f"The instance labels are not used, because some are missing: {format_ids(ids[has_missing])}.")
    else:
        builder.instance_label_texts = texts


def _align_features(bags: list[BagContents], files: list[str], source: Source) -> list[str] | None:
    """Reorder named features as in most files, and return their names."""
    headers = [tuple(bag.feature_names or ()) for bag in bags]
    is_case_sensitive = any(len(set(map(str.casefold, header))) < len(header) for header in set(headers))
    keys = {header: [name if is_case_sensitive else name.casefold() for name in header] for header in set(headers)}
    if not all(headers):
        _check_features([bag.matrix.shape[1] for bag in bags], bags, files)
        if any(headers):
            unnamed = format_ids(Path(file).name for file, header in zip(files, headers, strict=True) if not header)
            source.warn(f"Features are matched by position, because some files do not name them: {unnamed}.")
        return None
    _check_features([frozenset(keys[header]) for header in headers], bags, files)
    names = mode(headers)
    for bag, header in zip(bags, headers, strict=True):
        if header != names:
            bag.matrix = select_columns(bag.matrix, pd.Index(keys[header]).get_indexer(keys[names]))
    return list(names)


def _check_features(features: list[Any], bags: list[BagContents], files: list[str]) -> None:
    """`features` holds each bag's set of feature names, or its feature count."""
    expected = mode(features)
    if not (outliers := [index for index, actual in enumerate(features) if actual != expected]):
        return
    actual, reference = features[outliers[0]], files[features.index(expected)]
    if isinstance(actual, frozenset):
        message = f"its features differ from those of {reference} in {format_values(sorted(expected ^ actual))}."
    else:
        message = f"has {actual:,} features, but {reference} has {expected:,}."
        if len({len(bag.rows) for bag in bags}) == 1 < len(bags[0].rows) and not bags[0].is_table:
            message += " If the instances are the columns, set dataset.transpose=true."
    names = format_ids(Path(files[index]).name for index in outliers)
    raise DataError(f"{files[outliers[0]]}: {message} All bags need the same features; these differ: {names}.")
