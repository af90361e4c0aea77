"""Header detection for label tables and split files, which may contain no numbers."""

import re
from collections.abc import Iterable
from itertools import islice

import numpy as np

from mil.data.options import ReadOptions
from mil.data.readers.decoding import iter_lines
from mil.data.readers.delimited import read_delimited
from mil.data.source import Source
from mil.data.tables.cells import format_cell, format_cells, is_number
from mil.data.tables.header import HEAD_ROW_COUNT, Header, Row, count_cells, drop_blank_rows, is_total_row
from mil.data.tables.names import GROUP_NAMES, ID_NAMES, ROLE_NAMES, normalize_name
from mil.data.tables.splits import parse_part, parse_part_header
from mil.data.tables.table import Table

_HEADER_NAMES = GROUP_NAMES.union(*ID_NAMES, *ROLE_NAMES["label"], {"split", "fold"})
_MAX_TITLE_ROWS = 10
_MAX_COMPARED_COLUMNS = 50


def read_split_text(text: bytes, source: Source) -> Table:
    """Read a split file. In a list of ids, a space separates columns only if a part or a label follows it."""
    rows = list(filter(None, map(str.split, iter_lines(text))))
    has_parts = any(len(words) > 1 and parse_part(words[-1].strip('"')) for words in rows)
    are_pairs = all(len(words) == 2 for words in rows)
    has_labels = are_pairs and len({words[-1] for words in rows}) < len({words[0] for words in rows}) == len(rows)
    if not re.search(rb"[,;\t|]", text) and not has_parts and not has_labels:
        source = source.with_options(separator="tab")
    return read_delimited(text, source, find_split_header)


def find_split_header(rows: Iterable[Row], source: Source) -> Header:
    return find_label_header(rows, source, may_be_list=True)


def find_label_header(rows: Iterable[Row], source: Source, may_be_list: bool = False) -> Header:
    """Locate a table whose header cells do not recur below it. `may_be_list` allows a single column."""
    filled = list(drop_blank_rows(rows))
    if len(filled) > 1 and is_total_row(filled[-1][1], filled[-2][1]):
        filled.pop()
    cells = [row[1] for row in filled]
    indices = (index for index, row in enumerate(cells[:HEAD_ROW_COUNT]) if np.count_nonzero(format_cells(row)) > 1)
    wide_rows = list(islice(indices, _MAX_TITLE_ROWS))
    if not filled or not (wide_rows or may_be_list):
        raise source.make_error("contains no label table, which requires a column of bag ids and a column of labels.")
    index = _locate_header(cells, wide_rows, may_be_list, source.options)
    if index is None:
        number, first = filled[(wide_rows or [0])[0]]
        return Header(count_cells(first), number, all_text=True)
    number, header = filled[index]
    names = list(map(format_cell, header))
    body_widths = {len(row) if format_cell(row[-1]) else None for row in cells[index + 1 :]}
    if body_widths != {len(header)}:  # Otherwise the last column has values, even if it has no name.
        names = names[: count_cells(header)]
    if body_widths == {len(header) + 1}:
        names.insert(0, "")  # R's write.table writes no header cell for the row names.
    return Header(len(names), number + 1, names, number, all_text=True)


def _locate_header(rows: list[list[str]], wide_rows: list[int], may_be_list: bool, options: ReadOptions) -> int | None:
    """Return the index of the header row. `wide_rows` are the indices of the first rows with several values."""
    if options.header is False:
        return None
    known_names = _HEADER_NAMES | set(map(normalize_name, options.columns.values()))

    def could_be_header(index: int) -> bool:
        texts = {column: text for column, text in enumerate(map(format_cell, rows[index])) if text}
        if len(texts) > 1 and all(is_number(text) for column, text in texts.items() if column):
            return False
        return all(
            sum(column < len(row) and format_cell(row[column]) == texts[column] for row in rows) == 1
            for column in list(texts)[:_MAX_COMPARED_COLUMNS]
        )

    def count_known_names(index: int) -> int:
        texts = list(filter(None, map(format_cell, rows[index])))
        parts = set(map(parse_part_header, texts)) - {None} if may_be_list else set()
        # A single part name beside an id is a cell of a split column.
        part_count = len(parts) if len(parts) >= min(2, len(texts)) else 0
        return sum(normalize_name(text) in known_names for text in texts) + part_count

    candidates = range(min(len(rows), _MAX_TITLE_ROWS)) if may_be_list else wide_rows
    named = [index for index in candidates if count_known_names(index) and could_be_header(index)]
    if named:
        return max(named, key=count_known_names)
    for first in wide_rows[:1]:
        if options.header or (not any(map(is_number, rows[first])) and could_be_header(first)):
            return first
    return None
