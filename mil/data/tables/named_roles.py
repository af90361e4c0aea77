"""Inference of column roles from column names, and detection of tables whose columns only annotate sequences."""

import re
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from mil.data.source import Source
from mil.data.tables.cells import is_counter, is_discrete, is_missing
from mil.data.tables.headerless import is_constant_per_bag
from mil.data.tables.names import (
    AMBIGUOUS_LABEL_NAMES,
    CASE_NAMES,
    INDEX_PATTERN,
    RESERVED_NAMES,
    ROLE_NAMES,
    normalize_name,
    split_words,
)
from mil.data.tables.table import Table
from mil.utils.formatting import format_values

_INDEX_OR_MEASUREMENT = re.compile(r"row|level\d")
_SEQUENCE = re.compile(r"[ACDEFGHIKLMNPQRSTVWXY*_~]{7,}|[ACGTUNacgtun]{7,}")
# Abundances and alignment fields, as in the AIRR, immunoSEQ, MiXCR and Cell Ranger formats.
_ANNOTATION_NAME = re.compile(
    r"\b(counts?|freq(uency)?|fraction|proportion|abundance|reads?|templates?|umis?|cop(y|ies)|clones?|id|index"
    r"|length|len|start|end|(dele|inser)tions?|productive|frame|codon|confidence|cell|genomes|identity|support)\b"
)
_MAX_ANNOTATION_COLUMNS = 60  # More columns are an encoding, such as count_AAA to count_TTT.
_SAMPLE_SIZE = 1000


@dataclass
class RoleAssignment:
    """The roles of a table's columns, by 0-based index.

    Attributes
    ----------
    columns
        The column of each role.
    unused
        Columns that have no role and are not features.
    uncertain
        Columns whose status as a feature was inferred from their contents. A saved model overrides it.
    """

    columns: dict[str, int]
    unused: set[int]
    uncertain: set[int] = field(default_factory=set)

    def get_reserved(self) -> set[int]:
        """Return the columns that cannot take another role. The group column can also be the bag column."""
        return {column for role, column in self.columns.items() if role != "group"}


def assign_named_roles(table: Table, free_columns: list[int], roles: RoleAssignment, source: Source) -> None:
    """Assign roles to the `free_columns` by name, and mark further ids and labels as unused."""
    options = source.options
    assert table.names is not None
    model_features = set(map(normalize_name, options.feature_names or ()))
    names = {column: normalize_name(table.names[column]) for column in free_columns}
    names = {column: name for column, name in names.items() if name not in model_features}
    if "x" in names.values() or "x" in model_features:
        names = {column: name for column, name in names.items() if name != "y"}  # Beside x, y is a coordinate.
    has_labels = "instance_label" in options.columns or options.has_label_table
    for role, tiers in ROLE_NAMES.items():
        for tier in tiers:
            is_skipped = role == "label" and (options.outcome_roles or (tier is AMBIGUOUS_LABEL_NAMES and has_labels))
            if role in roles.columns or is_skipped:
                break
            matches = [column for column in names if names[column] in tier and column not in roles.get_reserved()]
            if role in ("instance_id", "group"):
                matches = [column for column in matches if not _is_measurement(names[column], table.get_texts(column))]
            if len(matches) > 1:
                titles = " and ".join(map(table.describe_column, matches[:2]))
                raise source.make_error(
                    f"{titles} could both be the {role.replace('_', ' ')}. Choose with dataset.{role}_column=NAME."
                )
            if matches:
                roles.columns[role] = matches[0]
    names = {column: name for column, name in names.items() if column not in roles.columns.values()}
    for column in [column for column, name in names.items() if name == "id"]:
        ids = list(filter(None, table.get_texts(column)))
        is_bag_id = len(set(ids)) < len(ids) and "bag" not in roles.columns
        roles.columns.setdefault("bag" if is_bag_id else "instance_id", column)
    if "bag" in roles.columns:
        _classify_remaining(table, names, roles, source)


def _is_measurement(name: str, texts: np.ndarray) -> bool:
    return not name.endswith(("id", "ids", "name", "no", "number")) and not is_discrete(texts)


def _classify_remaining(table: Table, names: dict[int, str], roles: RoleAssignment, source: Source) -> None:
    """Mark columns that are named like an id, an index or a label as unused, unless they contain measurements."""
    bags = table.get_texts(roles.columns["bag"])
    reported = []
    for column, name in names.items():
        is_index = INDEX_PATTERN.fullmatch(name) or (column == 0 and not name)  # pandas and R write no index name.
        is_ambiguous = _INDEX_OR_MEASUREMENT.fullmatch(name)
        has_known_name = is_index or is_ambiguous or name in RESERVED_NAMES or name in CASE_NAMES
        if column in roles.columns.values() or not has_known_name:
            continue
        texts = table.get_texts(column)
        if name in CASE_NAMES:
            if "group" not in roles.columns and _is_case_id(name, texts, bags):
                roles.columns["group"] = column
                roles.uncertain.add(column)
        elif column in table.excluded_columns or not table.contains_numbers(column):
            roles.unused.add(column)
        elif _is_measurement(name, texts) or (is_ambiguous and not _is_row_counter(texts, bags)):
            roles.uncertain |= {column} if name else set()
        else:
            roles.unused.add(column)
            if not (is_index and (len(set(texts)) == len(texts) or _is_row_counter(texts, bags))):
                reported.append(column)
    if reported and source.options.n_features is None:
        titles = format_values(map(table.describe_column, reported))
        source.warn(
            f"Not used, because the name denotes an id, an index or a label: {titles}. "
            "List such a column in dataset.keep_columns if it is a feature, or else in dataset.ignore_columns."
        )


def _is_case_id(name: str, texts: np.ndarray, bags: np.ndarray) -> bool:
    is_present = ~is_missing(texts)
    ids = texts[is_present]
    min_count = 3 if name == "case" else 1  # Two values under the name `case` are cases and controls.
    return len(set(ids)) >= min_count and is_constant_per_bag(ids, bags[is_present]) and is_discrete(ids)


def _is_row_counter(texts: np.ndarray, bags: np.ndarray) -> bool:
    return is_counter(pd.to_numeric(texts, errors="coerce"), bags)


def reject_unencoded_sequences(table: Table, text_columns: list[int], features: list[int], source: Source) -> None:
    """Raise an error if a text column contains sequences and all `features` are counts or alignment fields."""
    if len(features) > _MAX_ANNOTATION_COLUMNS:
        return
    names = list(map(table.get_name, features))
    is_unnamed_count = table.names is None and len(features) == 1
    if not is_unnamed_count and not all(_ANNOTATION_NAME.search(split_words(name)) for name in names):
        return
    for column in text_columns:
        texts = table.get_texts(column)[:_SAMPLE_SIZE]
        texts = texts[~is_missing(texts)]
        sequences = list(filter(_SEQUENCE.fullmatch, texts))
        if len(sequences) > 0.8 * len(texts) and len(set(sequences)) > 1:
            message = (
                f"{table.describe_column(column)} contains sequences, such as {sequences[0][:40]}, and no numeric "
                "column describes them. Add features for each sequence, such as k-mer counts or an embedding."
            )
            if features:
                message += f" To use {format_values(names)} alone, set 'dataset.ignore_columns=[{column + 1}]'."
            raise source.make_option_error("keep_columns", None, message)
