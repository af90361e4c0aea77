"""Conversion of table columns to float64, with errors that name the row and the column.

Thousands separators are validated here, because pandas drops them at any position and would read `1,5` as 15.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from mil.data.source import Source
from mil.data.tables.cells import (
    BOOLEAN_VALUES,
    MISSING_TEXTS,
    NUMBER_PATTERNS,
    format_cell,
    is_number,
    normalize_number,
)
from mil.data.tables.table import Table
from mil.utils.formatting import format_values

_DECIMAL_SAMPLE_SIZE = 1000
_MISSING_VALUE_ADVICE = (
    "Fill them in, remove their rows, exclude a column with dataset.ignore_columns=[NAME], or set "
    "dataset.impute=mean or median."
)


def convert_columns(table: Table, columns: Sequence[int], source: Source, advice: str | None = None) -> np.ndarray:
    """Return `columns` as a C-contiguous float64 matrix. `advice` is passed to `report_missing_values`."""
    indices = np.array(columns, dtype=np.int64)
    is_typed = table.numeric_mask[indices]
    cells = table.frame.iloc[:, indices[~is_typed]].to_numpy(dtype=object)
    if table.decimal and not source.options.decimal:
        if _contradicts_decimal(cells, table.decimal):
            is_typed[:] = False
            cells = table.get_text_matrix(columns)
        elif table.decimal == ",":
            source.notes.append("Commas in numbers mark decimals.")
            source = source.with_options(decimal=",")
    typed = table.frame.iloc[:, indices[is_typed]].to_numpy(dtype=np.float64, na_value=np.nan)
    if is_typed.all():
        values = np.array(typed, order="C")
    else:
        values = np.empty((len(cells), len(indices)))
        values[:, is_typed] = typed
        titles = list(map(table.describe_column, indices[~is_typed]))
        values[:, ~is_typed] = _parse_cells(cells, table.row_numbers, titles, source)
    if not np.isfinite(values).all():
        _check_non_finite(values, table, indices, source, advice)
    return values


def parse_numbers(texts: np.ndarray, rows: np.ndarray, title: str, source: Source) -> np.ndarray:
    """Return one column of texts as float64, with NaN for missing values."""
    return _parse_cells(np.asarray(texts, dtype=object)[:, None], rows, [title], source).ravel()


def parse_number(cell: Any, decimal: str = ".") -> float:
    """Return the value of one cell, or NaN if it is not a number. `decimal` applies to strings only."""
    text, mark = (normalize_number(cell), decimal) if isinstance(cell, str) else (format_cell(cell), ".")
    if not NUMBER_PATTERNS[mark].fullmatch(text):
        return BOOLEAN_VALUES.get(text.lower(), math.nan)
    return float(re.sub(rf"[^\deE+\-{mark}]", "", text).replace(",", "."))


def detect_decimal(cells: Iterable[Any]) -> str | None:
    """Return the decimal mark of most of the first unambiguous numbers, or None if there is no such number."""
    texts = (normalize_number(cell) for cell in cells if isinstance(cell, str) and ("," in cell or "." in cell))
    matches = ([mark for mark, pattern in NUMBER_PATTERNS.items() if pattern.fullmatch(text)] for text in texts)
    votes = Counter(islice((marks[0] for marks in matches if len(marks) == 1), _DECIMAL_SAMPLE_SIZE))
    return max(".,", key=votes.__getitem__) if votes else None


def report_missing_values(
    counts: Counter[str], text: str, row: int, title: str, source: Source, advice: str | None = None
) -> None:
    """Raise an error for the first missing value, or add a note if `impute` is set and there is no `advice`."""
    summary = format_values((f"{count:,} in {column}" for column, count in counts.most_common()), 12, width=80)
    if source.options.impute is not None and advice is None:
        source.notes.append(f"Missing values, to be filled with the training bags' {source.options.impute}: {summary}.")
        return
    problem = f"{text!r} is not a finite number" if text else "the value is missing"
    raise source.make_error(f"{problem}. Missing values: {summary}. {advice or _MISSING_VALUE_ADVICE}", row, title)


def _contradicts_decimal(cells: np.ndarray, decimal: str) -> bool:
    """Return whether the text `cells` conflict with the mark with which the reader parsed the other columns."""
    if decimal == ",":
        return detect_decimal(cells.flat) == "."
    return "," in "".join(cells.flat) and detect_decimal(cells.flat) != "."


def _parse_cells(cells: np.ndarray, rows: np.ndarray, titles: Sequence[str], source: Source) -> np.ndarray:
    flat = cells.ravel().tolist()
    joined = "".join([cell for cell in flat if isinstance(cell, str)])
    decimal = source.options.decimal or (_choose_decimal(cells, rows, titles, source) if "," in joined else ".")
    values: np.ndarray | None = None
    # float() accepts underscores, and would read the id 188_1 as 1881.
    if "_" not in joined and not (decimal == "," and "." in joined):
        if decimal == ",":
            flat = [cell.replace(",", ".") if isinstance(cell, str) else cell for cell in flat]
        with suppress(ValueError, TypeError, OverflowError):
            values = np.fromiter(map(float, flat), np.float64, cells.size)
    if values is None:
        values = np.fromiter((parse_number(cell, decimal) for cell in cells.flat), np.float64, cells.size)
    values = values.reshape(cells.shape)
    for row, column in np.argwhere(~np.isfinite(values)).tolist():
        text = format_cell(cells[row, column])
        if text.casefold() not in MISSING_TEXTS:
            raise source.make_error(_describe_invalid_number(text[:40], decimal), rows[row], titles[column])
    return values


def _choose_decimal(cells: np.ndarray, rows: np.ndarray, titles: Sequence[str], source: Source) -> str:
    decimal = detect_decimal(cells.flat)
    if decimal:
        source.notes.append(f"Commas in numbers mark {'decimals' if decimal == ',' else 'thousands'}.")
        return decimal
    for (row, column), cell in np.ndenumerate(cells):
        if isinstance(cell, str) and "," in cell and is_number(cell):
            raise source.make_error(
                f"the comma in {cell.strip()!r} may mark decimals or thousands. "
                "Set dataset.decimal=comma or dataset.decimal=point.",
                rows[row],
                titles[column],
            )
    return "."


def _describe_invalid_number(text: str, decimal: str) -> str:
    if ("." if decimal == "," else ",") in text and is_number(text):
        return f"{text!r} has a decimal mark other than {decimal!r}. Correct it, or set dataset.decimal."
    return (
        f"{text!r} is not a finite number. Correct it, remove the row, or exclude the column with "
        "dataset.ignore_columns=[NAME]."
    )


def _check_non_finite(
    values: np.ndarray, table: Table, columns: np.ndarray, source: Source, advice: str | None
) -> None:
    is_infinite = np.isinf(values)
    is_nan = np.isnan(values)
    row, index = np.unravel_index((is_infinite if is_infinite.any() else is_nan).argmax(), values.shape)
    title = table.describe_column(columns[index])
    text = table.get_texts(columns[index])[row]
    if is_infinite.any():
        raise source.make_error(_describe_invalid_number(text, "."), table.row_numbers[row], title)
    counts = Counter(dict(zip(map(table.describe_column, columns), is_nan.sum(axis=0).tolist(), strict=True)))
    report_missing_values(+counts, text, table.row_numbers[row], title, source, advice)
