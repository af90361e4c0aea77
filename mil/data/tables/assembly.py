"""Grouping of a table's rows into bags."""

from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mil.data.dataset_builder import BagColumn, DatasetBuilder
from mil.data.options import BAG_ROLES, COORDINATE_ROLES, TARGET_ROLES, get_option_name, get_role_kind
from mil.data.source import Source
from mil.data.tables.cells import is_missing, parse_ids
from mil.data.tables.labels import apply_threshold
from mil.data.tables.limits import check_size
from mil.data.tables.names import ROW_NUMBER_PATTERN, normalize_name
from mil.data.tables.numbered import reject_fixed_roles
from mil.data.tables.numeric import convert_columns
from mil.data.tables.roles import assign_roles
from mil.data.tables.splits import parse_part
from mil.data.tables.table import Table
from mil.utils.formatting import format_values
from mil.utils.labels import normalize_id, normalize_label

_FEATURE_COPIES = 3  # in the table, in the matrix, and sorted by bag


class Instances:
    """The rows of a table in file order, with the column roles assigned and the features converted.

    With `single_bag`, no bag column or label is required.

    Attributes
    ----------
    roles, columns
        By role, the index and the texts of its column.
    matrix, numbers
        The features, dense or CSR, and their 1-based column numbers.
    unused
        By name, the texts of the columns that have no role and are not features.
    string_roles, string_columns
        The roles, and the names in `unused`, whose column is stored as strings.
    """

    def __init__(self, table: Table, source: Source, single_bag: bool = False) -> None:
        if table.frame.empty:
            raise source.make_error("has no data rows.")
        self.table = table
        self.rows = table.row_numbers
        self.roles, features = _assign_single_bag_roles(table, source) if single_bag else assign_roles(table, source)
        axes = [self.roles.pop(role) for role in COORDINATE_ROLES if role in self.roles]
        unused = _find_unused_columns(table, {*self.roles.values(), *features, *axes}, source)
        self.matrix, self.feature_names = _convert_features(table, features, source)
        self.numbers = 1 + (np.array(features) if table.matrix is None else np.arange(self.matrix.shape[1]))
        self.columns = {role: table.get_texts(column) for role, column in self.roles.items()}
        self.coords = (
            convert_columns(table, axes, source, "Every instance needs its coordinates.") if axes else table.coords
        )
        self.unused = dict(zip(map(table.get_name, unused), table.get_text_matrix(unused).T, strict=True))
        self.string_roles = {role for role, column in self.roles.items() if table.has_string_dtype(column)}
        self.string_columns = set(map(table.get_name, filter(table.has_string_dtype, unused)))

    def describe_role(self, role: str) -> str:
        return self.table.describe_column(self.roles[role])


def assemble_table(table: Table, name: str, source: Source) -> DatasetBuilder:
    """Return the bags of a table that contains all bags."""
    if table.matrix is None or table.matrix_names is not None:
        return _group_by_bag(Instances(table, source), name, source)
    # Andrews' format defines the roles, so the other column options refer to the unnamed columns of the matrix.
    roles = dict(item for item in source.options.columns.items() if item != ("instance_label", "label"))
    reject_fixed_roles(roles, source)
    instances = Instances(table, source.with_options(columns={}, ignore_columns=(), keep_columns=()))
    return replace(_group_by_bag(instances, name, source), pending_roles=roles)


def reduce_to_bags(
    instances: Instances, role: str, texts: np.ndarray, bag_indices: np.ndarray, source: Source
) -> BagColumn:
    """Return each bag's first non-missing text. Raise an error if another row of the bag disagrees with it."""
    codes, uniques = pd.factorize(texts)
    value_codes = pd.factorize(np.array([_normalize_value(role, text) for text in uniques], dtype=object))[0][codes]
    missing = is_missing(uniques)[codes]
    order = np.argsort(missing, kind="stable")
    first_rows = order[np.unique(bag_indices[order], return_index=True)[1]]
    conflicts = np.flatnonzero((value_codes != value_codes[first_rows][bag_indices]) & ~missing)
    title = instances.describe_role(role)
    name = instances.table.get_name(instances.roles[role])
    if len(conflicts):
        advice = _get_conflict_advice(role, name, instances.roles[role])
        row = conflicts[0]
        first_row = first_rows[bag_indices[row]]
        bag = f"bag {instances.columns['bag'][row]!r}" if "bag" in instances.columns else "the bag"
        raise source.make_error(
            f"{bag} has the {'value' if role == 'parent' else get_role_kind(role)} {texts[row]!r} here and "
            f"{texts[first_row]!r} in {source.unit} {instances.rows[first_row]}. {advice}",
            instances.rows[row],
            title,
        )
    return BagColumn(texts[first_rows], instances.rows[first_rows], name, title, source)


def _assign_single_bag_roles(table: Table, source: Source) -> tuple[dict[str, int], list[int]]:
    """Assign the roles as in a table of several bags, by appending a constant bag column."""
    extended = replace(
        table,
        frame=pd.concat([table.frame, pd.Series("bag", table.frame.index)], axis=1),
        names=table.names and [*table.names, "file name"],
        roles=table.roles | {"bag": table.width},
    )
    roles, features = assign_roles(extended, source.with_options(require_labels=False))
    source.notes[:] = [note.replace(f"bag: {extended.describe_column(table.width)}; ", "") for note in source.notes]
    del roles["bag"]
    return roles, features


def _convert_features(table: Table, features: list[int], source: Source) -> tuple[Any, list[str] | None]:
    """Return the table's own matrix, less the ignored columns, followed by the columns `features`; and the names."""
    check_size(source, len(table.frame) * len(features), 8 * len(table.frame) * len(features), _FEATURE_COPIES)
    matrix = convert_columns(table, features, source)
    names = list(map(table.get_name, features)) if table.names and any(table.names[i] for i in features) else None
    if table.matrix is not None:
        stored = table.matrix
        if table.matrix_names is not None:
            retained = [
                index for index, name in enumerate(table.matrix_names) if name not in source.options.ignore_columns
            ]
            stored = stored[:, retained] if len(retained) < stored.shape[1] else stored
            names = [*(table.matrix_names[index] for index in retained), *(names or ())]
        stack = partial(sparse.hstack, format="csr") if sparse.issparse(stored) else np.hstack
        matrix = stack([stored, matrix]) if features else stored
    # A saved model matches features by name.
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise source.make_error(f"more than one column is named {format_values(duplicates)}. Make the names unique.")
    return matrix, names


def _find_unused_columns(table: Table, used: set[int], source: Source) -> list[int]:
    """Return the other columns, except row numbers, unnamed ones and copies of the label table's columns."""
    copies = set(map(normalize_name, source.options.table_columns))
    columns = [column for column in range(table.width) if column not in used]
    names = {
        column: normalize_name(table.names[column] if table.names else table.get_name(column)) for column in columns
    }
    return [column for column, name in names.items() if name not in copies and not ROW_NUMBER_PATTERN.fullmatch(name)]


def _group_by_bag(instances: Instances, name: str, source: Source) -> DatasetBuilder:
    columns = _check_required_values(instances, source)
    label_role = "label" if "label" in columns else "instance_label"
    if label_role in columns and not source.options.has_label_table:
        columns[label_role] = apply_threshold(
            columns[label_role], instances.rows, instances.describe_role(label_role), source
        )
    bag_indices, bag_ids = pd.factorize(columns["bag"])
    if len(set(map(str.casefold, bag_ids))) < len(bag_ids):
        source.warn("Some bag ids differ only in letter case. They are kept as separate bags.")
    order = np.argsort(bag_indices, kind="stable") if (np.diff(bag_indices) < 0).any() else None
    offsets = [0, *np.cumsum(np.bincount(bag_indices)).tolist()]

    def split_by_bag(values: Any) -> list[Any]:
        values = values if order is None else values[order]
        return [values[start:stop] for start, stop in pairwise(offsets)]

    builder = DatasetBuilder(
        split_by_bag(instances.matrix),
        parse_ids(bag_ids, keep_strings="bag" in instances.string_roles),
        name=name,
        feature_names=instances.feature_names,
        feature_numbers=instances.numbers,
        source_rows=split_by_bag(instances.rows),
    )
    if "instance_id" in columns:
        builder.instance_ids = split_by_bag(parse_ids(columns["instance_id"], "instance_id" in instances.string_roles))
    if instances.coords is not None:
        builder.coords = split_by_bag(instances.coords)
    if "instance_label" in columns:
        builder.instance_label_texts = split_by_bag(columns["instance_label"])
    for role, texts in columns.items():
        if get_role_kind(role) in BAG_ROLES:
            builder.role_columns[role] = reduce_to_bags(instances, role, texts, bag_indices, source)
    builder.add_columns(
        {name: split_by_bag(texts) for name, texts in instances.unused.items()}, instances.string_columns
    )
    return builder


def _normalize_value(role: str, text: str) -> str:
    if get_role_kind(role) == "split":
        return str(parse_part(text) or normalize_label(text))
    return normalize_label(text) if get_role_kind(role) in TARGET_ROLES else normalize_id(text)


def _get_conflict_advice(role: str, name: str, index: int) -> str:
    if role == "label":
        column = name if name.isidentifier() else index + 1  # Other names would need shell quoting.
        return f"Correct it, or, if these label the instances, set dataset.instance_label_column={column}."
    if role == "group":
        return "A bag belongs to one group: check dataset.bag_column and dataset.group_column."
    return f"The value must be constant in each bag: check dataset.{get_option_name(role)}."


def _check_required_values(instances: Instances, source: Source) -> dict[str, np.ndarray]:
    """Return the role columns. A missing bag id or label is an error, unless its column is optional."""
    options = source.options
    columns = dict(instances.columns)
    bags = columns["bag"]
    has_other_target = options.has_label_table or options.outcome_roles
    for role in filter(columns.__contains__, ("bag", "label", "instance_label")):
        missing = (bags == "") | (bags == "?") if role == "bag" else is_missing(columns[role])
        if role == "label" and missing.any() and not has_other_target:
            missing &= pd.Index(bags).isin(bags[~missing])  # A bag with no label at all is excluded later.
        if not missing.any():
            continue
        row = instances.rows[missing.argmax()]
        description = role.replace("_", " ")
        title = instances.describe_role(role)
        note = f"Not used: {title}, because {source.unit} {row} has no {description}."
        if role != "bag" and (not options.require_labels or (role == "label" and has_other_target)):
            source.notes.append(note)
        elif role == "instance_label" and "label" in columns:
            source.warn(note)
        else:
            message = f"the {description} is missing. Fill it in, or remove the {source.unit}."
            raise source.make_error(message, row, title)
        del columns[role]
    return columns
