"""Column options for formats whose features are numbered instead of named: arrays, MATLAB and Andrews' format."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mil.bags import FileBag, get_bag_sizes, to_dense
from mil.data.checks.leakage import marks_positive_bags
from mil.data.dataset_builder import DatasetBuilder
from mil.data.options import COORDINATE_ROLES, Column, get_option_name
from mil.data.readers.bag_matrices import select_columns
from mil.data.source import Source
from mil.data.tables.labels import encode_instance_labels
from mil.data.tables.roles import find_column
from mil.utils.formatting import format_values


def reject_fixed_roles(roles: Mapping[str, Column], source: Source) -> None:
    """Raise an error for a role that the format defines itself."""
    for role, column in roles.items():
        if role not in ("instance_label", *COORDINATE_ROLES):
            option = get_option_name(role)
            message = f"its bags and labels are fixed by the format. Remove dataset.{option}."
            raise source.make_option_error(option, column, message)


def apply_column_options(builder: DatasetBuilder, source: Source) -> None:
    """Remove ignored columns, coordinates and instance labels from the bags."""
    if builder.pending_roles is None:
        return
    options = source.options
    width = builder.bags[0].shape[1]

    def find_index(column: Column, option: str) -> int:
        return find_column(column, option, [], width, source)

    roles = {role: find_index(column, get_option_name(role)) for role, column in builder.pending_roles.items()}
    ignored = {find_index(column, "ignore_columns") for column in options.ignore_columns}
    declared_features = {find_index(column, "keep_columns") for column in options.keep_columns}
    if ignored:
        source.notes.append(f"Not used: {format_values(f'column {column + 1}' for column in sorted(ignored))}.")
    removed = ignored | set(roles.values())
    if "x" in roles:
        axes = [roles[axis] for axis in COORDINATE_ROLES]
        builder.coords = [_load_columns(bag, axes) for bag in builder.bags]
        if not all(np.isfinite(coords).all() for coords in builder.coords):
            numbers = format_values(column + 1 for column in axes)
            raise source.make_error(f"columns {numbers} have missing values. Every instance needs its coordinates.")
    if "instance_label" in roles:
        builder.instance_labels = _load_instance_labels(builder, roles["instance_label"], source)
        source.notes.append(f"Column {roles['instance_label'] + 1} is used as instance labels, not as a feature.")
    elif builder.may_end_with_instance_labels and width - 1 not in removed | declared_features:
        removed |= _detect_instance_label_column(builder, width - len(removed), source)
    features = np.delete(np.arange(width), sorted(removed))
    if not len(features):
        raise source.make_error("has no column left to use as a feature.")
    if removed:
        builder.bags = [select_columns(bag, features) for bag in builder.bags]
    builder.feature_numbers = features + 1


def _load_columns(bag: Any, columns: list[int]) -> np.ndarray:
    selected = select_columns(bag, np.array(columns))
    return selected.load(allow_nan=True) if isinstance(selected, FileBag) else to_dense(selected)


def _load_instance_labels(builder: DatasetBuilder, column: int, source: Source) -> list[np.ndarray]:
    values = np.concatenate([_load_columns(bag, [column]).ravel() for bag in builder.bags])
    labels = encode_instance_labels(values, np.empty(0), 1)
    if labels is None or len(np.unique(values)) > 2:
        raise source.make_error(f"column {column + 1} must contain instance labels, 0 and 1 or -1 and 1.")
    return np.split(labels, np.cumsum(get_bag_sizes(builder.bags))[:-1])


def _detect_instance_label_column(builder: DatasetBuilder, feature_count: int, source: Source) -> set[int]:
    """Use the binary last column as instance labels if it exceeds `n_features` or reveals the bag labels."""
    n_features = source.options.n_features
    number = builder.bags[0].shape[1]
    instance_labels = _load_instance_labels(builder, number - 1, source)
    message = f"Column {number} is used as instance labels, not as a feature"
    if n_features == feature_count - 1:
        source.notes.append(f"{message}.")
    elif n_features == feature_count or builder.labels is None:
        return set()
    else:
        has_witness = np.array([labels.any() for labels in instance_labels])
        positive = builder.positive_label
        y = np.unique(builder.labels, return_inverse=True)[1] if positive is None else builder.labels == positive
        if not any(marks_positive_bags(has_witness, y == side) for side in (0, 1)):
            return set()
        if mismatch_count := np.sum(y != has_witness):
            source.warn(
                f"{message}: it is binary, and agrees with all but {mismatch_count} of {len(y)} bag labels. "
                f"If it is a feature, set dataset.keep_columns=[{number}]."
            )
        else:
            source.notes.append(f"{message}: it is nonzero in each positive bag and in no negative bag.")
    builder.instance_labels = builder.instance_labels or instance_labels
    return {number - 1}
