"""Location of a table among rows of cells: title rows, the header, a row of units and a final total."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from typing import Any

from mil.data.options import ReadOptions
from mil.data.source import Source
from mil.data.tables.cells import format_cell, is_number
from mil.data.tables.names import contains_bag_name, normalize_name
from mil.utils.formatting import format_values

HEAD_ROW_COUNT = 100
_TOTAL_NAMES = {"total", "totals", "sum", "grandtotal"}

type Row = tuple[int, list[Any]]
"""A 1-based line or row number, and its cells."""


@dataclass(frozen=True)
class Header:
    """The shape of a table. Rows are 1-based, and `all_text` disables numeric parsing."""

    width: int
    first_data_row: int
    names: list[str] | None = None
    row: int | None = None
    all_text: bool = False


type HeaderFinder = Callable[[Iterable[Row], Source], Header]


def find_header(rows: Iterable[Row], source: Source) -> Header:
    """Locate a table of features in the first rows. Each skipped row is reported in a note."""
    head = list(islice(drop_blank_rows(rows), HEAD_ROW_COUNT))
    if not head:
        raise source.make_error("has no data rows.")
    lengths = Counter(count_cells(cells) for _, cells in head if any(map(is_number, cells)))
    width = max(lengths, key=lambda length: (lengths[length], length), default=0)
    width = width or max(count_cells(cells) for _, cells in head)
    header_index, start = _locate_header(head, width, source.options)
    names = header_row = None
    if header_index is not None:
        header_row, cells = head[header_index]
        names = list(map(format_cell, cells[: count_cells(cells)]))
        if _is_range_header(cells):
            names = None
            if source.options.header is None:
                source.warn("The row 0, 1, 2, ... is read as a header. If it is data, set dataset.header=false.")
        elif len(names) == len(cells) == width - 1 and _has_row_names(head[start:]):
            names.insert(0, "")  # R's write.table writes no header cell for the row names.
        else:
            width = max(len(names), min(width, len(cells)))
            names += [""] * (width - len(names))
        source.notes.append(f"Header: {source.unit} {header_row}.")
    skipped = [number for number, _ in head[:start] if number != header_row]
    if skipped:
        source.notes.append(f"Skipped as titles or units: {source.unit} {format_values(skipped)}.")
    return Header(width, head[start - 1][0] + 1 if start else head[0][0], names, header_row)


def drop_blank_rows(rows: Iterable[Row]) -> Iterator[Row]:
    return (row for row in rows if any(map(format_cell, row[1])))


def count_cells(cells: list[Any]) -> int:
    """Return the number of cells up to the last non-blank one."""
    return next((count for count in range(len(cells), 0, -1) if format_cell(cells[count - 1])), 0)


def iter_data_rows(rows: Iterable[Row], header: Header, source: Source) -> Iterator[Row]:
    """Yield the rows below `header`, except blank rows, repetitions of the header and a final total."""
    body = (row for row in drop_blank_rows(rows) if row[0] >= header.first_data_row and row[1] != header.names)
    previous: list[Any] = []
    for row, following in pairwise(chain(body, [None])):
        assert row is not None
        if following is None and previous and is_total_row(row[1], previous):
            source.notes.append(f"Skipped as a total: {source.unit} {row[0]}.")
        else:
            yield trim_row(row, header.width, source)
        previous = row[1]


def trim_row(row: Row, width: int, source: Source) -> Row:
    """Return the first `width` cells. Raise an error if there are fewer, or if another cell has a value."""
    number, cells = row
    if len(cells) < width:
        message = f"has only {len(cells)} of {width} values. Complete or remove it; the file may be truncated."
        raise source.make_error(message, number)
    if (count := count_cells(cells)) <= width:
        return number, cells[:width]
    if source.unit == "row":
        message = f"the stray value {str(cells[count - 1])[:40]!r} is outside the table of {width} columns. Delete it."
        raise source.make_error(message, number, f"column {count}")
    raise source.make_error(f"has {len(cells)} values, not {width}. Quote values that contain the separator.", number)


def is_total_row(cells: list[Any], previous: list[Any]) -> bool:
    """Return whether a row is named Total, and does not continue a bag with that name."""
    first_text = next(filter(None, map(format_cell, cells)), "")
    return normalize_name(first_text) in _TOTAL_NAMES and first_text not in map(format_cell, previous)


def _locate_header(head: list[Row], width: int, options: ReadOptions) -> tuple[int | None, int]:
    """Return the indices in `head` of the header, if there is one, and of the first data row."""
    rows = [cells for _, cells in head]
    candidates = []
    for index, cells in enumerate(rows):
        has_bag_name = contains_bag_name(cells, options)
        has_numbers = any(map(is_number, cells))
        length = count_cells(cells)
        if 2 * length > width and length > 1 and (has_bag_name or not has_numbers or _is_range_header(cells)):
            candidates.append(index)
            if has_bag_name and length >= width and sum(map(bool, map(format_cell, cells))) >= width - 1:
                break
        elif has_numbers and length >= width:
            break
    if options.header is False or not candidates:
        # A short row with numbers may be damaged data, so it is not skipped.
        data_rows = (index for index, cells in enumerate(rows) if count_cells(cells) > 1 and any(map(is_number, cells)))
        start = next(data_rows, 0)
        return (start, start + 1) if options.header else (None, start)
    named = [index for index in candidates if contains_bag_name(rows[index], options)]
    header = (named or [index for index in candidates if not _is_units_row(rows[index])] or candidates)[-1]
    has_units = header + 1 < len(rows) and _is_units_row(rows[header + 1])
    return header, header + 1 + has_units


def _is_units_row(cells: list[Any]) -> bool:
    """Return whether a row has no numbers, and blanks or brackets in place of ids."""
    texts = list(map(format_cell, cells))
    return not any(map(is_number, cells)) and (
        texts[0] in ("", "-") or all(re.fullmatch(r"|-|[(\[].*[)\]]", text) for text in texts)
    )


def _is_range_header(cells: list[Any]) -> bool:
    """Return whether a row is the header 0, 1, 2, ... that pandas writes for unnamed columns."""
    texts = list(filter(None, map(format_cell, cells)))
    return len(texts) > 3 and texts == list(map(str, range(len(texts))))


def _has_row_names(rows: list[Row]) -> bool:
    return all(format_cell(cells[0]) == str(number) for number, (_, cells) in enumerate(rows, 1))
