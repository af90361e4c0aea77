"""The keyword arguments of `mil.data.read`, validated once."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any

from mil.data.dataset import IMPUTATIONS, Dataset
from mil.exceptions import DataError
from mil.utils.targets import OUTCOME_CHECKS, TARGET_DESCRIPTIONS

Column = str | int
"""A column name or a 1-based column number."""

COORDINATE_ROLES = ("x", "y")
SURVIVAL_ROLES = ("time", "event", "censored")
TARGET_ROLES = ("label", *SURVIVAL_ROLES)
BAG_ROLES = (*TARGET_ROLES, "group", "split", "parent")  # One value per bag. Files with one parent are merged.
_SINGLE_COLUMN_ROLES = ("bag", "instance_label", "instance_id", "group", *SURVIVAL_ROLES)
_CLASSIFICATION_OPTIONS = ("label_threshold", "keep_labels", "instance_label_column")
_LIST_OPTIONS = ("ignore_columns", "keep_columns", "keep_labels", "labels", "split_file")
_DECIMAL_MARKS = {"point": ".", "comma": ",", ".": ".", ",": ","}


@dataclass(frozen=True)
class ReadOptions:
    """The keyword arguments of `mil.data.read`, under the same names except for these attributes.

    Attributes
    ----------
    columns
        The user's column for each role. Repeated roles are numbered, as in `split 2`.
    outcome, outcome_roles
        The target type, or None for classes; and the roles of a target with several columns, such as `label 1`.
    use_groups
        False for `group_column=False`.
    has_label_table, table_columns
        Whether a label table was given or discovered, and those of its columns that the user assigned a role.
    """

    columns: dict[str, Column] = field(default_factory=dict)
    ignore_columns: Sequence[Column] = ()
    keep_columns: Sequence[Column] = ()
    positive_label: Any = None
    keep_labels: Sequence[Any] = ()
    label_threshold: float | None = None
    outcome: str | None = None
    outcome_roles: Sequence[str] = ()
    use_groups: bool = True
    group_duplicates: bool = True
    group_pattern: str | None = None
    split_file: Sequence[Any] = ()
    labels: Sequence[Any] = ()
    labels_bag_column: Column | None = None
    labels_sheet: str | int | None = None
    has_label_table: bool = False
    table_columns: Sequence[Column] = ()
    skip_unlabelled: bool | None = None
    skip_unreadable: bool | None = None
    format: str | None = None
    sheet: str | int | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    variable: Sequence[str] = ()
    label_variable: Sequence[str] = ()
    transpose: bool | None = None
    one_bag: bool | None = None
    keep_padding: bool = False
    impute: str | None = None
    require_labels: bool = True
    feature_names: Sequence[str] | None = None
    n_features: int | None = None
    memory_gb: float | None = None
    progress: Callable[[int, int], None] | None = None
    on_open: Callable[[Dataset], None] | None = None

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> ReadOptions:
        """Validate and normalize the arguments of `read` or `from_frame`."""
        keywords = {name: value for name, value in keywords.items() if value is not None}
        _validate_values(keywords)
        values = {item.name: keywords[item.name] for item in fields(cls) if item.name in keywords}
        for name in _LIST_OPTIONS:
            values[name] = as_list(keywords.get(name))
        for name in ("variable", "label_variable"):
            values[name] = [str(variable) for variable in as_list(keywords.get(name))]
        for name in values.keys() & {"separator", "group_pattern"}:
            values[name] = str(values[name])
        if "feature_names" in values:
            values["feature_names"] = list(values["feature_names"])
            values["n_features"] = len(values["feature_names"])
        values["decimal"] = _DECIMAL_MARKS.get(keywords.get("decimal", ""))
        values["outcome"] = _resolve_outcome(keywords)
        columns = _collect_role_columns(keywords)
        values["outcome_roles"] = [role for role in columns if get_role_kind(role) in TARGET_ROLES and role != "label"]
        values["use_groups"] = keywords.get("group_column") is not False
        values.setdefault("group_duplicates", values["use_groups"])
        return cls(columns, **values)

    def get_columns(self, *kinds: str) -> dict[str, Column]:
        """Return the user's columns whose role is of one of these kinds."""
        return {role: column for role, column in self.columns.items() if get_role_kind(role) in kinds}


def as_list(value: Any) -> list[Any]:
    """Convert an option that takes one value or several to a list."""
    if value is None:
        return []
    is_single = isinstance(value, str) or hasattr(value, "columns") or not hasattr(value, "__iter__")
    return [value] if is_single else list(value)


def get_role_kind(role: str) -> str:
    """Return `split` for `split 2`."""
    return role.partition(" ")[0]


def get_option_name(role: str) -> str:
    """Return the option that names the column of `role`."""
    if role in COORDINATE_ROLES:
        return "coordinate_columns"
    return "bag_column" if role == "parent" else f"{get_role_kind(role)}_column"


def _collect_role_columns(keywords: Mapping[str, Any]) -> dict[str, Column]:
    columns = {}
    for role in _SINGLE_COLUMN_ROLES:
        column = keywords.get(get_option_name(role))
        if column is None or (role == "group" and column is False):
            continue
        if len(as_list(column)) != 1:
            raise DataError(f"dataset.{get_option_name(role)} takes one column, not {column!r}.")
        columns[role] = as_list(column)[0]
    labels = as_list(keywords.get("label_column"))
    if len(labels) == 1:
        columns["label"] = labels[0]
    else:
        columns |= {f"label {number}": column for number, column in enumerate(labels, 1)}
    targets = [str(column) for role, column in columns.items() if get_role_kind(role) in TARGET_ROLES]
    if len(set(targets)) < len(targets):
        raise DataError(f"The target's columns must all differ; got {', '.join(targets)}.")
    for number, column in enumerate(as_list(keywords.get("split_column")), 1):
        columns["split" if number == 1 else f"split {number}"] = column
    axes = as_list(keywords.get("coordinate_columns"))
    if axes and not len(axes) == len(set(axes)) == 2:
        raise DataError(f"dataset.coordinate_columns takes two columns, such as [x,y]; got {axes!r}.")
    return columns | dict(zip(COORDINATE_ROLES, axes, strict=False))


def _resolve_outcome(keywords: Mapping[str, Any]) -> str | None:
    """Return the target type that `outcome` names or the column options imply; None for classes."""
    outcome = keywords.get("outcome")
    if outcome not in (None, *OUTCOME_CHECKS):
        raise DataError(f"dataset.outcome must be {', '.join(OUTCOME_CHECKS)}, or null for classes; got {outcome!r}.")
    label_count = len(as_list(keywords.get("label_column")))
    survival_options = [name for name in map(get_option_name, SURVIVAL_ROLES) if name in keywords]
    implied = "survival" if survival_options else "multilabel" if label_count > 1 else None
    if implied and outcome not in (None, implied):
        option = survival_options[0] if survival_options else "label_column, with several columns,"
        raise DataError(f"dataset.{option} implies {TARGET_DESCRIPTIONS[implied]}, but dataset.outcome is {outcome}.")
    outcome = outcome or implied
    if outcome is None:
        return None
    also_inapplicable = {"continuous": ["positive_label"], "survival": ["label_column"]}.get(outcome, [])
    for name in (*_CLASSIFICATION_OPTIONS, *also_inapplicable):
        if as_list(keywords.get(name)):
            raise DataError(f"dataset.{name} does not apply to {TARGET_DESCRIPTIONS[outcome]}. Remove it.")
    if {"event_column", "censored_column"} <= keywords.keys():
        raise DataError("dataset.event_column and dataset.censored_column are mutually exclusive. Keep one of them.")
    if keywords["require_labels"] and outcome == "survival" and len(survival_options) < 2:
        raise DataError(
            "A survival target needs dataset.time_column, and either dataset.event_column (1 is an event, such as a "
            "death) or dataset.censored_column (1 means that no event was observed)."
        )
    if keywords["require_labels"] and outcome == "multilabel" and label_count < 2:
        raise DataError("dataset.outcome=multilabel needs one column per label, as in 'dataset.label_column=[a,b,c]'.")
    return outcome


def _validate_values(keywords: Mapping[str, Any]) -> None:
    for name in (item.name for item in fields(ReadOptions) if item.type in (bool, bool | None)):
        if not isinstance(keywords.get(name, False), bool):
            hint = " Title rows are skipped automatically." if name == "header" else ""
            raise DataError(f"dataset.{name} must be true or false, not {keywords[name]!r}.{hint}")
    if keywords.get("impute") not in (None, *IMPUTATIONS):
        raise DataError(f"dataset.impute must be mean or median, not {keywords['impute']!r}.")
    if keywords.get("decimal") not in (None, *_DECIMAL_MARKS):
        raise DataError(f"dataset.decimal must be point or comma, not {keywords['decimal']!r}.")
    if not _is_finite_number(keywords.get("label_threshold", 0)):
        raise DataError(f"dataset.label_threshold must be a number, not {keywords['label_threshold']!r}.")
    memory_gb = keywords.get("memory_gb", 1)
    if not _is_finite_number(memory_gb) or memory_gb <= 0:
        raise DataError(f"memory_gb must be a number above 0; got {memory_gb!r}.")
    both = set(as_list(keywords.get("keep_columns"))) & set(as_list(keywords.get("ignore_columns")))
    if both and keywords["require_labels"]:  # Prediction merges a model's stored options with the user's.
        raise DataError(f"dataset.keep_columns and dataset.ignore_columns both list {both.pop()!r}. Remove one.")
    if "group_pattern" in keywords and keywords.get("group_column", False) is not False:
        raise DataError("dataset.group_pattern and dataset.group_column both give the groups. Keep one of them.")
    try:
        re.compile(str(keywords.get("group_pattern", "")))
    except re.error as error:
        raise DataError(f"dataset.group_pattern={error.pattern!s} is not a regular expression ({error}).") from error


def _is_finite_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
