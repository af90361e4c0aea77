"""Parse a split table in one of the formats in which splits are published.

| format | example |
|---|---|
| one id column per part or fold | CLAM's `splits_0.csv`, with or without label columns |
| ids, and one boolean column per part or fold | CLAM's `splits_0_bool.csv` |
| ids, and columns of part names or a column of fold numbers | a label table |
| ids alone | the test part, or the part in the file name |
"""

import re
from collections.abc import Hashable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from mil.data.layouts.discovery import split_extension
from mil.data.layouts.ids import IdIndex
from mil.data.layouts.label_table import LabelTable
from mil.data.source import Source
from mil.data.tables.cells import is_missing
from mil.data.tables.names import ROW_NUMBER_PATTERN
from mil.data.tables.splits import (
    SPLIT_NAME_PATTERN,
    convert_indicator_columns,
    parse_fold,
    parse_numbered_header,
    parse_part,
)
from mil.utils.formatting import format_values
from mil.utils.labels import get_polarity

type SplitEntries = Iterator[tuple[Hashable, pd.DataFrame]]
"""Pairs of a key that identifies one split across tables, and a frame with the columns id, part, row and source."""


def parse_split_table(table: LabelTable, indexes: list[IdIndex], source: Source) -> SplitEntries:
    """`indexes` hold the ids of the bags, and those of their patients."""
    values = [table[column][~is_missing(table[column])] for column in range(len(table.keys))]
    id_lists = [column for column, texts in enumerate(values) if _is_id_list(table.keys[column], texts, indexes)]
    columns = [table.find_column(name, "split_column") for name in source.options.get_columns("split").values()]
    columns = columns or _find_split_columns(table, {c: set(v) for c, v in enumerate(values) if c not in id_lists})
    headers = _parse_headers(table, id_lists)
    polarities = {get_polarity(text) for column in headers for text in set(values[column])}
    if columns or (polarities and None not in polarities):
        yield from _parse_split_columns(table, table[_find_id_column(table, indexes)], columns or list(headers))
    elif not headers:
        _reject_unknown_headers(table, id_lists, indexes)
        yield _parse_id_list(table, indexes, source)
    else:
        if unused := [table.table.describe_column(column) for column in id_lists if column not in headers]:
            table.source.warn(f"Not used, since it is not called train, validation or test: {format_values(unused)}.")
        shared_key = _get_shared_key(table) if len(headers) == 1 else None
        for column, (number, part) in headers.items():
            yield shared_key or (table, number), _make_entries(table, table[column], part)


def _make_entries(table: LabelTable, ids: np.ndarray, parts: np.ndarray | str) -> pd.DataFrame:
    entries = pd.DataFrame(
        {"id": ids, "part": parts, "row": table.rows, "source": [table.source] * len(ids)}, dtype=object
    )
    return entries[~is_missing(ids) & ~is_missing(entries["part"].to_numpy())]


def _is_id_list(name: str, texts: np.ndarray, indexes: list[IdIndex]) -> bool:
    """Whether a named column has unique values, most of which match a bag or a patient."""
    is_unique = not ROW_NUMBER_PATTERN.fullmatch(name) and len(set(texts)) == len(texts)
    return is_unique and any(2 * len(index.match(texts)) > len(texts) for index in indexes)


def _find_split_columns(table: LabelTable, values: dict[int, set[str]]) -> list[int]:
    """Find the columns of only part names; or else those named like a split; or else those with some part name."""
    with_parts = [column for column, texts in values.items() if any(map(parse_part, texts))]
    only_parts = [column for column in with_parts if all(map(parse_part, values[column]))]
    return only_parts or [column for column in values if SPLIT_NAME_PATTERN.fullmatch(table.keys[column])] or with_parts


def _parse_headers(table: LabelTable, id_lists: list[int]) -> dict[int, tuple[str, str]]:
    """Return by column the split number and the part or fold, from headers such as `train`, `test_2` and `fold_1`."""
    headers = dict(enumerate(map(parse_numbered_header, table.keys)))
    parts = {column: (number, part) for column, (number, part) in headers.items() if part}
    folds = {c: ("", headers[c][0]) for c in id_lists if headers[c][0] and SPLIT_NAME_PATTERN.fullmatch(table.keys[c])}
    return {column: header for column, header in parts.items() if not header[0]} or parts or folds


def _reject_unknown_headers(table: LabelTable, id_lists: list[int], indexes: list[IdIndex]) -> None:
    """Columns that list different bags are parts, but their names do not say which."""
    for index in indexes:
        matched = {c: frozenset(map(tuple, matches.values())) for c in id_lists if (matches := index.match(table[c]))}
        if len(set(matched.values())) > 1:
            raise table.source.make_error(
                f"cannot infer which parts are listed in {format_values(map(table.table.describe_column, matched))}. "
                "Name the columns train, validation and test, or fold_0, fold_1 and so on."
            )


def _find_id_column(table: LabelTable, indexes: list[IdIndex]) -> int:
    for column, _ in filter(None, map(table.find_id_column, indexes)):
        return column
    raise table.make_unmatched_error(indexes[0].ids)


def _parse_split_columns(table: LabelTable, ids: np.ndarray, columns: list[int]) -> SplitEntries:
    """Yield one split per column, and per fold if the table lists every bag again for each fold."""
    folds = np.full(len(ids), "", dtype=object)
    for column, key in enumerate(table.keys):
        is_candidate = column not in columns and SPLIT_NAME_PATTERN.fullmatch(key) and len(set(ids)) < len(ids)
        if is_candidate and None not in map(parse_fold, set(table[column])):
            folds = table[column]
    splits = convert_indicator_columns([table.keys[c] for c in columns], [table[c] for c in columns])
    for index, parts in splits.items():
        blank = is_missing(parts) & ~is_missing(ids)
        if len(columns) == 1 and blank.any() and set(map(parse_part, parts[~blank])) != {"test"}:
            table.source.warn(f"No part or fold is given for {format_values(ids[blank], width=120)}.")
        shared_key = _get_shared_key(table) if len(set(parts)) == 1 else None
        for fold in dict.fromkeys(folds):
            yield (shared_key or table, index, fold), _make_entries(table, np.where(folds == fold, ids, ""), parts)


def _parse_id_list(table: LabelTable, indexes: list[IdIndex], source: Source) -> tuple[Hashable, pd.DataFrame]:
    column = _find_id_column(table, indexes)
    parts = list(filter(None, map(parse_part, _split_file_name(table))))
    if not parts and len(indexes[0].match(table[column])) >= len(indexes[0].ids):
        raise table.source.make_error(
            "lists every bag, and no column says train, validation or test. Write those words or fold numbers in a "
            "column, and name it with dataset.split_column; or list only the test bags."
        )
    if not parts:
        has_other_data = any(any(table[other]) for other in range(len(table.keys)) if other != column)
        add_note = source.warn if has_other_data else source.notes.append
        add_note(f"{table.name} names no part, so the bags that it lists are taken as the test part.")
    part = parts[-1] if parts else "test"
    entries = _make_entries(table, table[column], part).reset_index(drop=True)
    header = table.table.names[column] if table.table.names else ""
    if indexes[0].match([header]):  # The first row is an id that was read as a header.
        entries.loc[len(entries)] = pd.Series([header, part, table.rows[0] - 1, table.source], entries.columns)
    return _get_shared_key(table) or table, entries


def _split_file_name(table: LabelTable) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", split_extension(Path(table.name))[0])


def _get_shared_key(table: LabelTable) -> Hashable:
    """Return the key that `fold0/train.txt` and `fold0/test.txt` share; None if the file name has no part."""
    words = _split_file_name(table)
    others = [word for word in words if not parse_part(word)]
    return (Path(table.source.name).parent, *others) if len(others) < len(words) else None
