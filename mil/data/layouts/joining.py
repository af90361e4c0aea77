"""Join the label tables to the bags: on the bag id, on the group, or on a column shared with another table."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from mil.data.dataset_builder import NO_ROW, BagColumn, DatasetBuilder
from mil.data.labels import find_labelled_bags
from mil.data.layouts.ids import IdIndex, IdMatches, report_inexact_matches, unify_id_spellings
from mil.data.layouts.label_table import LabelTable, get_table_roles
from mil.data.options import TARGET_ROLES, get_option_name, get_role_kind
from mil.data.source import Source
from mil.data.tables.cells import parse_column
from mil.data.tables.names import CASE_NAMES, ROLE_NAMES, ROW_NUMBER_PATTERN, normalize_name
from mil.data.tables.table import format_ids
from mil.utils.formatting import format_values
from mil.utils.labels import normalize_id, normalize_label

_ROLE_NAMES = {"label": ROLE_NAMES["label"], "group": [*ROLE_NAMES["group"], CASE_NAMES - {"case"}]}
_SPLIT_NAME = re.compile(r"(split|fold)\d*")


@dataclass
class JoinResult:
    """The `indices` of the bags to keep and, for all bags, their `ids`, role columns and other columns."""

    indices: np.ndarray
    ids: np.ndarray
    role_columns: dict[str, BagColumn] = field(default_factory=dict)
    other_columns: dict[str, np.ndarray] = field(default_factory=dict)


@dataclass(eq=False)
class _Join:
    """A table and each bag's row in it: the first whose `key_column` matches the bag's entry of `keys`."""

    table: LabelTable
    key_column: int
    matches: IdMatches
    keys: np.ndarray
    on_bag_id: bool

    def __post_init__(self) -> None:
        cells = enumerate(self.table[self.key_column])
        pairs = [(key, row) for row, cell in cells for key in self.matches.get(cell, ())]
        first_rows = dict(reversed(pairs))
        self.duplicates = [(key, row, first_rows[key]) for key, row in pairs if row != first_rows[key]]
        self.rows = np.array([first_rows.get(key, -1) for key in self.keys])

    def get_column(self, column: int) -> BagColumn:
        """The value of a bag without a row is blank."""
        table = self.table
        texts, rows = np.append(table[column], "")[self.rows], np.append(table.rows, NO_ROW)[self.rows]
        return BagColumn(texts, rows, table.table.get_name(column), table.table.describe_column(column), table.source)

    def find_conflicts(self, column: int) -> list[tuple[str, int, int]]:
        texts = self.table[column]
        return [(key, a, b) for key, a, b in self.duplicates if normalize_label(texts[a]) != normalize_label(texts[b])]

    def check_consistent(self, role: str, column: int) -> None:
        table, texts = self.table, self.table[column]
        for key, row, first_row in self.find_conflicts(column):
            raise table.source.make_error(
                f"{'bag ' if self.on_bag_id else ''}{key!r} has the {get_role_kind(role)} {texts[row]!r} here and "
                f"{texts[first_row]!r} in {table.source.unit} {table.rows[first_row]}. Correct or remove one.",
                table.rows[row],
                table.table.describe_column(column),
            )


type _JoinedColumn = tuple[_Join, int]


def join_tables(
    tables: list[LabelTable], ids: np.ndarray, groups: BagColumn | None, may_merge: bool, source: Source
) -> JoinResult:
    """Look up the bags by `ids` or `groups`. With `may_merge`, a table's `bag_column` names each file's parent bag."""
    if not tables:
        return JoinResult(np.arange(len(ids)), ids)
    joins = _join_all(tables, ids, groups)
    roles = _assign_roles(joins, may_merge, source)
    for join in joins:
        _report_join(join, roles, source)
    for role, (join, column) in roles.items():
        join.check_consistent(role, column)
    role_columns = {role: join.get_column(column) for role, (join, column) in roles.items()}
    has_target = any(get_role_kind(role) in TARGET_ROLES for role in roles)
    has_row = BagColumn.from_values(np.where(joins[0].rows < 0, "", "1"), ids, "label", joins[0].table.source)
    is_selected = find_labelled_bags(ids, role_columns if has_target else {"label": has_row}, source.warn, source)
    result = JoinResult(np.flatnonzero(is_selected), ids, role_columns)
    for join, column in _find_other_columns(joins, roles):
        if not join.find_conflicts(column):
            result.other_columns.setdefault(join.table.table.get_name(column), join.get_column(column).texts)
    return result


def apply_join(builder: DatasetBuilder, result: JoinResult, source: Source) -> DatasetBuilder:
    """Add the joined columns to the builder. They replace the data's own columns of the same role."""
    ids = builder.id_texts
    indices = np.array([index for index in result.indices if result.ids[index] not in builder.unreadable])
    for role, column in result.role_columns.items():
        column = column[indices]
        own = builder.role_columns.get(role, column)
        differs = [normalize_id(a) != normalize_id(b) for a, b in zip(own.texts, column.texts, strict=True)]
        if any(differs) and not (role == "group" and source.options.group_pattern):
            source.warn(f"The label table overrides the data's own {role} values for {format_ids(ids[differs])}.")
        builder.role_columns[role] = column
    if "label" in result.role_columns:
        builder.format_positive_label = None
    builder.bag_columns |= {name: parse_column(texts[indices]) for name, texts in result.other_columns.items()}
    return builder


def _join_all(tables: list[LabelTable], ids: np.ndarray, groups: BagColumn | None) -> list[_Join]:
    """Join the table that matches the most bags, and then each table that can be joined to the known columns."""
    keys = [(ids, True)] if groups is None else [(ids, True), (groups.texts, False)]
    if not (first_join := _join_on_values(tables, keys)):
        raise tables[0].make_unmatched_error(
            ids,
            " If it has one row per patient, add a table of slides and patients to dataset.labels, or extract the "
            "patient from the bag ids with dataset.group_pattern.",
        )
    joins = [first_join]
    while remaining := [table for table in tables if all(table is not join.table for join in joins)]:
        group_keys = [(join.get_column(column).texts, False) for join, column in _find_by_name(joins, "group")]
        shared = (join for table in remaining for join in _join_on_shared_column(table, joins))
        next_join = next(shared, None) or _join_on_values(remaining, keys + group_keys)
        if next_join is None:
            raise remaining[0].source.make_error(
                f"cannot be joined: none of its columns names the bags, and it shares no id column with "
                f"{joins[0].table.name}. Give the patient column the same name in both."
            )
        joins.append(next_join)
    return joins


def _join_on_values(tables: list[LabelTable], keys: list[tuple[np.ndarray, bool]]) -> _Join | None:
    """Return the join that matches the most bags."""
    joins = []
    for table, (values, on_bag_id) in product(tables, keys):
        if id_column := table.find_id_column(IdIndex(values)):
            key_column, matches = id_column
            joins.append(_Join(table, key_column, matches, values, on_bag_id))
    return max(joins, key=lambda join: (np.sum(join.rows >= 0), join.on_bag_id), default=None)


def _join_on_shared_column(table: LabelTable, joins: list[_Join]) -> Iterator[_Join]:
    """Join on a column that an already joined table has too, and whose values are mostly distinct."""
    shared = [(c, key, other) for c, key in enumerate(table.keys) for other in joins if key in other.table.keys]
    for column, key, other in sorted(shared, key=lambda entry: -len(set(table[entry[0]]))):
        distinct = set(table[column])
        if ROW_NUMBER_PATTERN.fullmatch(key) or 2 * len(distinct) <= len(table.rows):
            continue
        other_column = other.table.keys.index(key)
        other.check_consistent(key, other_column)
        values = unify_id_spellings(other.get_column(other_column).texts)
        if matches := IdIndex(values).match(distinct):
            yield _Join(table, column, matches, values, other.on_bag_id and other_column == other.key_column)


def _find_by_name(joins: list[_Join], role: str, taken: tuple[_JoinedColumn, ...] = ()) -> list[_JoinedColumn]:
    """Find the columns with the highest-priority names of `role`, in the first table that has any."""
    taken += tuple((join, join.key_column) for join in joins if join.on_bag_id)
    for names, join in product(_ROLE_NAMES[role], joins):
        named = [(join, column) for column, key in enumerate(join.table.keys) if key in names]
        if columns := [column for column in named if column not in taken]:
            return columns
    return []


def _assign_roles(joins: list[_Join], may_merge: bool, source: Source) -> dict[str, _JoinedColumn]:
    """Assign the user's columns, then those with a usual name, and then the only remaining column as the label."""
    options = source.options
    tables = [join.table for join in joins]
    requested = get_table_roles(tables, options)
    if may_merge and "bag" in options.columns and any(table.has_column(options.columns["bag"]) for table in tables):
        requested["parent"] = options.columns["bag"]
    roles = {}
    for role, name in requested.items():
        join = next((join for join in joins if join.table.has_column(name)), joins[-1])
        roles[role] = join, join.table.find_column(name, get_option_name(role))
    for role in _ROLE_NAMES:
        if role in options.columns or (options.group_pattern if role == "group" else options.outcome_roles):
            continue
        columns = _find_by_name(joins, role, tuple(column for other, column in roles.items() if other != "parent"))
        if len(columns) > 1:
            titles = " and ".join(join.table.table.describe_column(column) for join, column in columns[:2])
            message = f"{titles} could both be the {role}. Choose with dataset.{role}_column."
            raise columns[0][0].table.source.make_error(message)
        if columns:
            roles[role] = columns[0]
    group_keys = [(join, join.key_column) for join in joins if not join.on_bag_id]
    if group_keys and "group" not in (*roles, *options.columns) and not options.group_pattern:
        roles["group"] = group_keys[0]
    if "label" in roles or options.outcome_roles:
        return roles
    unassigned = _find_other_columns(joins, roles)
    others = [(join, column) for join, column in unassigned if not _SPLIT_NAME.fullmatch(join.table.keys[column])]
    if len(others) == 1:
        roles["label"] = others[0]
    elif options.require_labels and (others or not roles):
        names = [name for table in tables for name in table.table.names or ()]
        value = f"NAME. The columns are {format_values(names, 12)}." if names else "NUMBER, counting from 1."
        message = f"cannot infer which column holds the label. Set dataset.label_column={value}"
        raise tables[-1].source.make_error(message)
    return roles


def _find_other_columns(joins: list[_Join], roles: dict[str, _JoinedColumn]) -> Iterator[_JoinedColumn]:
    """Find the non-empty columns that are no keys or row numbers, and whose name has no role in any table."""
    used = [*roles.values(), *((join, join.key_column) for join in joins)]
    used_names = {join.table.keys[column] for join, column in used}
    for join in joins:
        for column, key in enumerate(join.table.keys):
            is_known = join.table.table.names is not None and (key in used_names or ROW_NUMBER_PATTERN.fullmatch(key))
            if (join, column) not in used and not is_known and any(join.table[column]):
                yield join, column


def _report_join(join: _Join, roles: dict[str, _JoinedColumn], source: Source) -> None:
    table, options = join.table, source.options
    columns = {"bag" if join.on_bag_id else "joined by": join.key_column}
    columns |= {"merged by" if role == "parent" else role: c for role, (other, c) in roles.items() if other is join}
    titles = "; ".join(f"{role}: {table.table.describe_column(column)}" for role, column in columns.items())
    source.notes.append(f"Label table {table.name}: {titles}.")
    splits = [name for name in table.table.names or () if _SPLIT_NAME.fullmatch(normalize_name(name))]
    if splits and options.require_labels and "split" not in options.columns and not options.split_file:
        source.notes.append(f"To evaluate on {format_values(splits)}, set dataset.split_column.")
    source.merge_notes(table.source)
    report_inexact_matches(join.matches, source)
    cells = zip(table[join.key_column], table.rows, strict=True)
    unmatched = [text or f"(blank, {table.source.unit} {row})" for text, row in cells if text not in join.matches]
    if unmatched:
        source.warn(f"In {table.name}, but without a bag ({len(set(unmatched))}): {format_ids(unmatched)}.")
