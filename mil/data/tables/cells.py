"""Conversion of cells to text, and predicates on that text."""

import re
import unicodedata
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from mil.utils.labels import normalize_label

MISSING_TEXTS = {"", "?", "na", "n/a", "#n/a", "nan", "null"}
FORMULA_ERROR = re.compile(r"#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!)")
BOOLEAN_VALUES = {"true": 1.0, "false": 0.0}
# Excludes leading zeros and integers that exceed float64 precision, since both indicate ids.
_CANONICAL_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+(e[+-]?[0-9]+)?)?")
_CANONICAL_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_NUMBER_PREFIX = re.compile(r"\W*\d")
# NFKC is applied to these characters only, because it would also turn a superscript into a digit.
_SPACE_OR_FULL_WIDTH = re.compile("[\xa0\u2009\u202f\uff01-\uff5e]")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"(\d{{4}}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d\d){{1,2}}|(19|20)\d\d-\d\d"
    rf"|(\d\d?[-. ]+)?{_MONTH}[-. ]+(\d\d?,? )?(\d\d){{1,2}})($|[ T])",
    re.IGNORECASE,
)


def _compile_number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    integer_part = rf"(?:[1-9]\d{{0,2}}(?:[{thousands} '\u2019]\d{{3}})+|\d+)"
    return re.compile(rf"[+-]?(?:{integer_part}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?")


NUMBER_PATTERNS = {".": _compile_number_pattern(".", ","), ",": _compile_number_pattern(",", ".")}


def format_cell(cell: Any) -> str:
    """Return a cell as stripped NFC text, or "" if it is null."""
    if isinstance(cell, bytes):
        cell = cell.decode("utf-8", errors="backslashreplace")
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell.strip())
    if pd.isna(cell) is True:
        return ""
    # Spreadsheets store integers as floats.
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    return str(cell)


def format_cells(cells: Any) -> np.ndarray:
    """Apply `format_cell` to each cell."""
    if isinstance(cells, pd.Series) and (cells.dtype.kind in "biuf" or cells.dtype == "category"):
        codes, uniques = pd.factorize(cells.array)
        return np.append(format_cells(uniques.astype(object)), "")[codes]  # Null has the code -1.
    values = cells.to_numpy(dtype=object).tolist() if isinstance(cells, pd.Series) else list(cells)
    is_ascii = set(map(type, values)) == {str} and "".join(values).isascii()
    return np.array(list(map(str.strip if is_ascii else format_cell, values)), dtype=object)


def parse_ids(texts: np.ndarray, keep_strings: bool = False) -> np.ndarray:
    """Return integers if every text is a canonical integer (`007` is not), and strings otherwise."""
    if not keep_strings and all(map(_CANONICAL_INTEGER.fullmatch, texts)):
        return texts.astype(np.int64)
    # A fixed-width array pads every entry to the longest one.
    return texts.astype(str) if max(map(len, texts)) <= 100 else texts


def parse_column(texts: np.ndarray) -> np.ndarray:
    """Return numbers, with NaN where missing, if all texts are canonical numbers; else texts, with None."""
    codes, uniques = pd.factorize(texts)
    missing = np.array([match is None for match in map(_CANONICAL_NUMBER.fullmatch, uniques)], dtype=bool)
    if missing.any() and not is_missing(uniques[missing]).all():
        return np.where(is_missing(uniques), None, uniques)[codes]  # type: ignore[call-overload]
    numbers = np.where(missing, "nan", uniques).astype(np.float64)
    is_integer = (numbers == numbers.round()) & (np.abs(numbers) < 2**53)
    return (numbers.astype(np.int64) if is_integer.all() else numbers)[codes]


def is_missing(texts: np.ndarray) -> np.ndarray:
    """Return a mask of the texts that denote a missing value or a spreadsheet formula error."""
    codes, uniques = pd.factorize(texts)
    missing = [text.casefold() in MISSING_TEXTS or bool(FORMULA_ERROR.fullmatch(text)) for text in uniques]
    return np.array(missing, dtype=bool)[codes]


def is_date(text: str) -> bool:
    """Return whether `text` starts with a date, or is a month and a year."""
    return bool(_DATE.match(text))


def normalize_number(text: str) -> str:
    """Replace Unicode spaces, minus signs and full-width characters with ASCII."""
    text = text.strip().replace("\u2212", "-")
    return _SPACE_OR_FULL_WIDTH.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)


def is_number(cell: Any) -> bool:
    """Return whether a cell is a number under either decimal mark."""
    if not isinstance(cell, str):
        return isinstance(cell, Real)
    text = normalize_number(cell)
    return any(pattern.fullmatch(text) for pattern in NUMBER_PATTERNS.values())


def resembles_number(cell: Any) -> bool:
    """Return whether a cell is a number, a boolean, or text such as `12 kg` that starts with a number but no date."""
    text = cell.strip() if isinstance(cell, str) else format_cell(cell)
    if text.lower() in BOOLEAN_VALUES or isinstance(cell, complex):
        return True
    return bool(_NUMBER_PREFIX.match(text)) and not is_date(text) if isinstance(cell, str) else is_number(text)


def is_discrete(texts: np.ndarray) -> bool:
    """Return whether no text is a fractional number, so that the texts can be ids or labels."""
    return not any(is_number(text) and not normalize_label(text).lstrip("-").isdecimal() for text in set(texts))


def is_counter(values: np.ndarray, bags: np.ndarray, steps: int = 2) -> bool:
    """Return whether `values` number the rows of the file (ascending or permuted), or the rows of each bag."""
    if len(values) <= steps or (values != np.round(values)).any():
        return False
    if (np.diff(values) > 0).all() or (np.ptp(values) + 1 == len(values) == len(np.unique(values))):
        return True
    if (np.diff(np.sort(values[bags == bags[0]])) != 1).any():  # Avoids the full sort for most columns.
        return False
    codes = pd.factorize(bags)[0]
    order = np.lexsort((values, codes))
    increments = np.diff(values[order])[np.diff(codes[order]) == 0]
    return len(increments) >= steps and bool((increments == 1).all())
