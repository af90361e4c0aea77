"""Assignment of each column to a role, to the features, or to neither."""

import re
from collections.abc import Sequence

from mil.data.options import Column, ReadOptions, get_option_name
from mil.data.source import Source
from mil.data.tables.cells import format_cell
from mil.data.tables.headerless import infer_layout, is_instance_id_column
from mil.data.tables.named_roles import RoleAssignment, assign_named_roles, reject_unencoded_sequences
from mil.data.tables.names import contains_bag_name, normalize_name
from mil.data.tables.table import Table
from mil.utils.formatting import format_values


def assign_roles(table: Table, source: Source) -> tuple[dict[str, int], list[int]]:
    """Return the column of each role, and the feature columns."""
    options = source.options
    names = table.names or []
    matrix_names = set(table.matrix_names or ())

    def find_columns(option: str) -> set[int]:
        columns = [column for column in getattr(options, option) if column not in matrix_names]
        return {find_column(column, option, names, table.width, source) for column in columns}

    ignored = find_columns("ignore_columns")
    declared_features = find_columns("keep_columns") - ignored
    ignored |= _find_label_table_copies(names, options) - declared_features
    model_features = set(options.feature_names or ()) - matrix_names
    required = declared_features | {column for column, name in enumerate(names) if name in model_features}
    roles = _resolve_roles(table, ignored, declared_features, source)
    roles.unused |= set(table.excluded_columns) - required
    roles.uncertain = (roles.uncertain | set(table.other_labels)) - ignored - required

    remaining = set(range(table.width)) - roles.unused - set(roles.columns.values())
    features = sorted(column for column in remaining if column in required or table.contains_numbers(column))
    text_columns = sorted(remaining.difference(features))
    if table.matrix is None:
        features = _match_model_features(features, roles, table, bool(names and model_features), options)
        if options.n_features is None and not declared_features:
            reject_unencoded_sequences(table, text_columns, features, source)
        if not features:
            raise source.make_error("has no numeric column to use as a feature.")
    _add_notes(table, roles, features, text_columns, source)
    return roles.columns, features


def find_column(column: Column, option: str, names: Sequence[str], width: int, source: Source) -> int:
    """Return the 0-based index of the `column` that was given for `option`, by name or by 1-based number."""
    for normalize in (format_cell, normalize_name):
        expected = normalize(column)
        matches = [index for index, name in enumerate(names) if normalize(name) == expected]
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise source.make_error(f"several columns are named {column!r}. Give dataset.{option} a column number.")
    if re.fullmatch(r"[0-9]{1,9}", str(column)) and 1 <= int(column) <= width:
        return int(column) - 1
    choices = f"Its columns are {format_values(names, 12)}" if any(names) else f"Give a number from 1 to {width}"
    raise source.make_option_error(option, column, f"has no column {column!r} for dataset.{option}. {choices}.")


def _find_label_table_copies(names: list[str], options: ReadOptions) -> set[int]:
    """Return the columns that are named like the label, group or split column of the label table."""
    copied = set(map(normalize_name, options.table_columns))
    return {
        column
        for column, name in enumerate(names)
        if normalize_name(name) in copied and not name.isdecimal() and not contains_bag_name([name], options)
    }


def _resolve_roles(table: Table, ignored: set[int], declared_features: set[int], source: Source) -> RoleAssignment:
    """Assign roles from the options, then from the format, then from names or contents."""
    options = source.options
    configured = {
        role: find_column(column, get_option_name(role), table.names or [], table.width, source)
        for role, column in options.columns.items()
    }
    if "bag" in configured and configured["bag"] in (configured.get("label"), configured.get("instance_label")):
        raise source.make_error("dataset.bag_column is also given as a label column. Name two different columns.")
    if conflicts := declared_features & set(configured.values()):
        title = table.describe_column(min(conflicts))
        raise source.make_error(f"{title} is given a role, and is also in dataset.keep_columns.")
    if "label" in configured and configured["label"] == configured.get("instance_label"):
        del configured["label"]
    roles = RoleAssignment(configured, set(ignored))
    for role, column in table.roles.items():
        if column not in ignored | declared_features | roles.get_reserved():
            roles.columns.setdefault(role, column)
    free = sorted(set(range(table.width)) - ignored - declared_features - roles.get_reserved())
    if table.names and table.match_names:
        assign_named_roles(table, [column for column in free if column not in table.other_labels], roles, source)
    elif not table.roles and not options.outcome_roles:
        require_labels = options.require_labels and not options.has_label_table
        roles.unused |= infer_layout(table, free, roles.columns, source.with_options(require_labels=require_labels))
        if 0 in set(free) - roles.unused - set(roles.columns.values()) and _starts_with_instance_ids(table, roles):
            roles.columns["instance_id"] = 0
            roles.uncertain.add(0)
    usage = f"NAME. The columns are {format_values(table.names, 12)}." if table.names else "NUMBER, counting from 1."
    if "bag" not in roles.columns:
        hint = "" if options.require_labels else " If the whole file is one bag, set dataset.one_bag=true."
        raise source.make_error(f"cannot infer the bag column. Set dataset.bag_column={usage}{hint}")
    has_labels = options.has_label_table or options.outcome_roles or {"label", "instance_label"} & set(roles.columns)
    if options.require_labels and not has_labels:
        raise source.make_error(
            f"cannot infer the label column. Set dataset.label_column={usage} "
            "If the labels are in another table, set dataset.labels to it."
        )
    return roles


def _starts_with_instance_ids(table: Table, roles: RoleAssignment) -> bool:
    if "bag" not in roles.columns or "instance_id" in roles.columns or not any(table.get_texts(0)):
        return False
    return is_instance_id_column(table, 0, table.get_texts(roles.columns["bag"]))


def _match_model_features(
    features: list[int], roles: RoleAssignment, table: Table, by_name: bool, options: ReadOptions
) -> list[int]:
    """Resolve the uncertain columns so that the features are those of the model, if there is one."""
    uncertain = set(filter(table.contains_numbers, roles.uncertain)) - {roles.columns.get("label")}
    if by_name:
        resolved = set(features) - uncertain
    elif len(features) != options.n_features == len(set(features) ^ uncertain):
        resolved = set(features) ^ uncertain
    else:
        return features
    roles.unused |= set(features) - resolved
    roles.columns = {role: column for role, column in roles.columns.items() if column not in resolved}
    return sorted(resolved)


def _add_notes(
    table: Table, roles: RoleAssignment, features: list[int], text_columns: list[int], source: Source
) -> None:
    parts = [f"{role.replace('_', ' ')}: {table.describe_column(column)}" for role, column in roles.columns.items()]
    if table.matrix is None:
        parts.append(f"{len(features)} features")
    source.notes.append(f"Columns: {'; '.join(parts)}.")
    if unused := sorted(roles.unused - {*roles.columns.values(), *features}):
        source.notes.append(f"Not used: {format_values(map(table.describe_column, unused), 30)}.")
    # An empty column without a name is a margin.
    filled = (index for index in text_columns if (table.names and table.names[index]) or any(table.get_texts(index)))
    if titles := list(map(table.describe_column, filled)):
        source.notes.append(f"Non-numeric columns are not features: {format_values(titles, 30)}.")
