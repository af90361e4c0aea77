"""The MATLAB layouts of bags: cell arrays, Andrews' variables and PRTools data sets."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mil.bags import to_dense
from mil.data.dataset import PARTS
from mil.data.dataset_builder import BagColumn, DatasetBuilder
from mil.data.options import ReadOptions
from mil.data.readers.matfile import MatlabVariables
from mil.data.readers.matlab_cells import get_bag_label, read_cell_array
from mil.data.readers.matlab_values import (
    convert_matrix,
    convert_variables,
    convert_vector,
    get_field_names,
    is_cell_array,
    is_numeric,
    is_vector,
)
from mil.data.source import Source
from mil.exceptions import DataError
from mil.utils.formatting import format_values
from mil.utils.labels import infer_positive_label

_ANDREWS_VARIABLES = {"features", "bag_ids"}
_PRTOOLS_FIELDS = {"data", "nlab", "ident"}
# These files often store dense data as sparse, so the bags stay sparse only where that saves much memory.
_MIN_SPARSE_VALUES = 10_000_000
_MAX_SPARSE_DENSITY = 0.1


def read_matlab_bags(variables: MatlabVariables, source: Source) -> DatasetBuilder:
    """Read the variables that the options select. Labels and column options are left to the later reading stages."""
    values = variables.values
    for name in (*source.options.variable, *source.options.label_variable):
        if name not in values:
            raise source.make_error(f"has no variable {name!r}. It has {format_values(values)}.")
    has_cells = False
    if _has_andrews_layout(values, source.options):
        builder = _read_andrews(values, source)
    else:
        names = _select_variables(variables, source)
        has_cells = not _is_prtools(values[names[0]])
        others = {name: value for name, value in values.items() if name not in names}
        parts = {
            name: read_cell_array(name, values[name], others, source)
            if has_cells
            else _read_prtools(name, values[name], source)
            for name in names
        }
        builder = parts[names[0]] if len(parts) == 1 else _concatenate_parts(parts, source)
    builder.bags = _unify_storage(builder.bags)
    if has_cells:
        _inspect_last_column(builder)
    builder.name = Path(source.name).stem
    builder.pending_roles = dict(source.options.columns)
    builder.bag_locations = {bag_id: f"{source.name}, bag {bag_id}" for bag_id in builder.id_texts}
    if builder.labels is not None:
        builder.role_columns["label"] = BagColumn.from_values(builder.labels, builder.bag_ids, "label", source)
        builder.labels = None
    return builder


def extract_plain_arrays(variables: dict[str, Any], options: ReadOptions) -> dict[str, np.ndarray] | None:
    """Return the matrices and vectors as `Arrays`, or None if the file has one of the MATLAB layouts."""
    selected = [variables.get(name) for name in options.variable or variables]
    matrices = [value for value in selected if value is not None and not is_vector(value)]
    if _has_andrews_layout(variables, options) or len(options.variable) > 1 or not any(map(is_numeric, matrices)):
        return None
    if any(_contains_matrices(value) or _is_prtools(value) for value in matrices):
        return None
    return convert_variables(variables)


def _has_andrews_layout(variables: dict[str, Any], options: ReadOptions) -> bool:
    if options.variable or options.label_variable or options.transpose:
        return False
    return variables.keys() >= _ANDREWS_VARIABLES and not is_cell_array(variables["features"])


def _is_prtools(value: Any) -> bool:
    return get_field_names(value) >= _PRTOOLS_FIELDS


def _contains_matrices(value: Any) -> bool:
    return is_cell_array(value) and any(map(is_numeric, value[:, 0]))


def _select_variables(variables: MatlabVariables, source: Source) -> list[str]:
    """Return the names of the variables that contain bags: one, or one per part of a split."""
    requested = source.options.variable
    candidates = {name: variables.values[name] for name in requested or variables.values}
    names = [name for name, value in candidates.items() if _is_prtools(value)]
    names = names or [name for name, value in candidates.items() if _contains_matrices(value)]
    if not requested:
        names = [name for name in names if not is_vector(candidates[name])] or names  # cells of scalars are labels
        names = ["data"] if "data" in names else names
    if len(names) == (len(requested) or 1) <= len(PARTS):
        return names
    if len(names) > 1:
        raise source.make_error(
            f"has several variables that may hold bags: {format_values(names)}. Choose one with "
            f"dataset.variable={names[0]}, or a training and a test part with 'dataset.variable=[TRAIN,TEST]'."
        )
    if variables.has_opaque_objects:
        raise source.make_error(
            "contains an opaque MATLAB object, such as a newer PRTools data set or a table, which SciPy cannot read. "
            "In MATLAB, save struct(x) instead of a PRTools data set x, or export to CSV."
        )
    raise source.make_error(
        f"has no bags in {format_values(name for name in candidates if name not in names) or 'any variable'}. "
        "Expected a cell array of matrices, the variables features, bag_ids and labels, or a PRTools data set."
    )


def _unify_storage(bags: list[Any]) -> list[Any]:
    value_count = sum(bag.shape[0] * bag.shape[1] for bag in bags)
    stored_count = sum(bag.size for bag in bags)  # for a sparse matrix, size counts the stored values
    if value_count >= _MIN_SPARSE_VALUES and stored_count < _MAX_SPARSE_DENSITY * value_count:
        return [sparse.csr_matrix(bag) for bag in bags]
    return [np.ascontiguousarray(to_dense(bag)) for bag in bags]


def _group_rows(features: Any, ids: np.ndarray, labels: np.ndarray | None, source: Source) -> DatasetBuilder:
    """Group rows into bags, in order of first appearance."""
    bag_rows = sorted(pd.Series(ids).groupby(ids).indices.values(), key=np.min)
    builder = DatasetBuilder([features[rows] for rows in bag_rows], ids[[rows[0] for rows in bag_rows]])
    builder.source_rows = [rows + 1 for rows in bag_rows]
    if labels is not None:
        builder.labels = np.array(
            [get_bag_label(f"{source.name}: bag {ids[rows[0]]}", labels[rows], rows + 1) for rows in bag_rows]
        )
    return builder


def _read_andrews(variables: dict[str, Any], source: Source) -> DatasetBuilder:
    features = convert_matrix(f"{source.name}: features", variables["features"])
    ids = convert_vector(f"{source.name}: bag_ids", variables["bag_ids"], features.shape[0])
    labels = convert_vector(f"{source.name}: labels", variables["labels"], len(ids)) if "labels" in variables else None
    source.notes.append("Read as Andrews' MATLAB layout: features, bag_ids and, if present, labels.")
    return _group_rows(features, ids, labels, source)


def _read_prtools(name: str, value: np.ndarray, source: Source) -> DatasetBuilder:
    location = f"{source.name}: {name}"
    record = np.asarray(value).ravel()[0]
    features = convert_matrix(f"{location}.data", record["data"])
    if "milbag" not in get_field_names(record["ident"]):
        raise DataError(f"{location} is a PRTools data set without bags. Set its ident.milbag.")
    ids = convert_vector(f"{location}.ident.milbag", record["ident"].ravel()[0]["milbag"], features.shape[0])
    codes = convert_vector(f"{location}.nlab", record["nlab"], len(ids))
    classes = np.array(["negative", "positive"])
    label_list: Any = record["lablist"] if "lablist" in get_field_names(value) else None
    if is_cell_array(label_list) and label_list.shape[1] > 2:  # PRTools 4 wraps the list
        label_list = label_list[0, 0]
    if isinstance(label_list, np.ndarray) and label_list.size:
        classes = convert_vector(f"{location}.lablist", label_list)
    labels = None
    if (codes != 0).any():  # PRTools marks an unlabelled row with 0
        is_valid = np.isin(codes, np.arange(1, len(classes) + 1))
        if not is_valid.all():
            row = int(is_valid.argmin())
            raise DataError(f"{location}.nlab has {codes[row]} in row {row + 1}; expected 1 to {len(classes)}.")
        labels = classes[codes.astype(np.int64) - 1]
    source.notes.append(f"Read as the PRTools data set {name}: bags from ident.milbag, labels from nlab.")
    return _group_rows(features, ids, labels, source)


def _concatenate_parts(parts: dict[str, DatasetBuilder], source: Source) -> DatasetBuilder:
    """Concatenate a training part, an optional validation part and a test part, and record that split."""
    builders = list(parts.values())
    if len({part.bags[0].shape[1] for part in builders}) > 1:
        widths = format_values(f"{name} has {part.bags[0].shape[1]}" for name, part in parts.items())
        raise source.make_error(f"all parts need the same number of features, but {widths}.")
    split = PARTS if len(parts) == 3 else PARTS[::2]
    source.notes.append(f"Split: {format_values(map(' is '.join, zip(parts, split, strict=True)))}.")

    def concatenate_field(name: str) -> Any:
        fields = [getattr(part, name) for part in builders]
        return None if any(field is None for field in fields) else [item for field in fields for item in field]

    labels = concatenate_field("labels")
    return DatasetBuilder(
        bags=concatenate_field("bags"),
        bag_ids=np.array([f"{name} {bag_id}" for name, part in parts.items() for bag_id in part.bag_ids]),
        labels=None if labels is None else np.array(labels),
        instance_labels=concatenate_field("instance_labels"),
        source_rows=concatenate_field("source_rows"),
        split=np.repeat(split, [len(part.bags) for part in builders]),
    )


def _inspect_last_column(builder: DatasetBuilder) -> None:
    """The Newsgroups files store instance labels in a binary last column, which can identify the positive label."""
    last_columns = [to_dense(bag[:, -1:]).ravel() for bag in builder.bags]
    if builder.bags[0].shape[1] < 2 or not np.isin(np.concatenate(last_columns), (0, 1)).all():
        return
    builder.may_end_with_instance_labels = True
    has_witness = np.array([column.any() for column in last_columns])
    labels = builder.labels
    if labels is not None and has_witness.std() and infer_positive_label(np.unique(labels).tolist()) is None:
        candidate = labels[has_witness][0].item()
        if np.array_equal(has_witness, labels == candidate):
            builder.format_positive_label = candidate
