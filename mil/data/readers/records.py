"""Parsing of delimited records into typed columns by `pandas.read_csv`."""

import csv
import io
import warnings
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

import pandas as pd

from mil.data.readers.decoding import iter_lines
from mil.data.source import Source
from mil.data.tables.cells import MISSING_TEXTS, NUMBER_PATTERNS
from mil.data.tables.header import HEAD_ROW_COUNT, Header, Row
from mil.data.tables.names import AMBIGUOUS_LABEL_NAMES, CASE_NAMES, INDEX_PATTERN, RESERVED_NAMES, normalize_name
from mil.data.tables.numeric import detect_decimal
from mil.data.tables.table import Table

_NA_VALUES = ["", "?", "NA", "N/A", "#N/A", "nan", "NaN", "null", "NULL"]
_BYTES_PER_CHARACTER = 4  # At most one float64 per digit and separator.


def parse_text(text: bytes, offset: int, header: Header, separator: str, source: Source) -> Table:
    """Parse each line from the byte `offset` as a row. A short row is padded, and a long one raises ValueError."""
    source.check_memory(_BYTES_PER_CHARACTER * len(text))
    rows = islice(split_rows(iter_lines(text, offset), separator, source), 0 if header.all_text else HEAD_ROW_COUNT)
    head = [cells for _, cells in rows if len(cells) >= header.width]
    has_commas = any("," in "".join(cells) for cells in head)
    decimal = source.options.decimal or detect_decimal(chain(*head) if has_commas else ()) or "."

    def read_csv(**options: Any) -> pd.DataFrame:
        stream = io.BytesIO(text)
        stream.seek(offset)
        options |= {"sep": r"\s+" if separator == " " else separator, "decimal": decimal}
        options["skipinitialspace"] = text.find(b'"', offset) >= 0  # It is slow, and matters only before a quote.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Both a converter and dtype|Columns .* have mixed types")
            return pd.read_csv(stream, header=None, keep_default_na=False, skip_blank_lines=False, **options)

    def read_typed(numeric: list[int]) -> pd.DataFrame:
        # On wide tables, converters are several times faster than per-column dtype and na_values. The appended space
        # keeps an id such as NA from matching na_values, and `format_cell` strips it.
        converters = dict.fromkeys(set(range(header.width)).difference(numeric), "{} ".format)
        options = {"dtype": "float64", "na_values": _NA_VALUES, "converters": converters}
        return read_csv(**options) if numeric else read_csv(dtype="str")

    def read_texts(columns: list[int]) -> pd.DataFrame:
        return read_csv(usecols=columns, dtype="str")[columns]

    numeric = _select_numeric_columns(head, header, decimal, source)
    try:
        frame = read_typed(numeric)
    except ValueError:  # A later cell is not a plain number. Only its column is parsed as text.
        dtypes = read_csv(usecols=numeric, na_values=_NA_VALUES).dtypes
        frame = read_typed([column for column, dtype in dtypes.items() if dtype.kind in "iuf"])
    frame.index += header.first_data_row
    return Table(frame, header.names, header_row=header.row, decimal=decimal, read_texts=read_texts)


def parse_rows(rows: Iterable[Row], header: Header, source: Source) -> Table:
    """Parse rows of `header.width` strings. They are buffered as CSV, which takes a tenth of the memory."""
    buffer = io.BytesIO()
    stream = io.TextIOWrapper(buffer, "utf-8", newline="", write_through=True)
    writer = csv.writer(stream, delimiter=";")
    line_numbers = []
    for number, cells in rows:
        line_numbers.append(number)
        writer.writerow(cells)
        if len(line_numbers) % 1000 == 0:  # Sparse ARFF rows expand to far more than the file size.
            source.check_memory(_BYTES_PER_CHARACTER * buffer.tell())
    if not line_numbers:
        return Table(pd.DataFrame(columns=range(header.width)), header.names, header_row=header.row)
    table = parse_text(buffer.getvalue(), 0, header, ";", source)
    table.frame.index = line_numbers
    return table


def split_rows(lines: Iterable[str], separator: str, source: Source) -> Iterator[Row]:
    """Yield the cells of each record, with the number of the line on which it starts."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    # An unclosed quote absorbs the final NUL, which decoded text never contains.
    reader = csv.reader(chain((line + "\n" for line in lines), ["\0"]), delimiter=separator, skipinitialspace=True)
    number = 1
    try:
        while (cells := next(reader)) != ["\0"]:
            if cells and cells[-1].endswith("\0"):
                raise csv.Error("unexpected end of data")
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise source.make_error(f"cannot be parsed ({error}). Look for an unclosed quote.", number) from error


def _select_numeric_columns(head: list[list[str]], header: Header, decimal: str, source: Source) -> list[int]:
    """Return the columns that start with a number and are unlikely to have a role. The choice affects speed only."""
    configured_names = map(normalize_name, source.options.columns.values())
    role_names = RESERVED_NAMES.union(AMBIGUOUS_LABEL_NAMES, CASE_NAMES, configured_names)
    names = list(map(normalize_name, header.names or ()))

    def is_numeric(column: int) -> bool:
        if names and (names[column] in role_names or INDEX_PATTERN.fullmatch(names[column])):
            return False
        texts = (cells[column].strip() for cells in head)
        first = next((text for text in texts if text.casefold() not in MISSING_TEXTS), "")
        return bool(NUMBER_PATTERNS[decimal].fullmatch(first))

    return list(filter(is_numeric, range(1, header.width) if names else range(5, header.width - 1)))
