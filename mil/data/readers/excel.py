"""Excel workbooks, read by python-calamine."""

import re
import zipfile
from pathlib import Path
from typing import Any

import pandas as pd

from mil.data.readers.archives import open_zip
from mil.data.readers.arrays import translate_errors
from mil.data.source import Source
from mil.data.tables.cells import format_cell, is_number
from mil.data.tables.header import HEAD_ROW_COUNT, HeaderFinder, find_header, iter_data_rows
from mil.data.tables.limits import MAX_SHEET_CELLS
from mil.data.tables.names import contains_bag_name
from mil.data.tables.table import Table
from mil.exceptions import DataError
from mil.utils.extras import import_extra
from mil.utils.formatting import format_values

_CELL_TAG = re.compile(rb"""<(?:\w{1,20}:)?c\s[^<>]*?\br=["']([A-Za-z]{1,8})(\d{1,12})["'][^<>/]*>""")
_ROW_TAG = re.compile(rb"""<(?:\w{1,20}:)?row\s[^<>]*?\br=["'](\d{1,12})["'][^<>/]*>\s*<(?:\w{1,20}:)?c>""")
_STRING_REFERENCE = re.compile(rb"""t=["']s["'][^<>]*>\s*<(?:\w{1,20}:)?v>(\d{1,12})""")
_SHARED_STRINGS = "xl/sharedStrings.xml"
# calamine allocates a sheet's bounding box, so a large and nearly empty one is rejected.
_MIN_SPARSE_AREA = 2_000_000
_MIN_DENSITY = 0.02
_BYTES_PER_CELL = 64  # 32 in calamine, and 32 for a Python float in a list

type Sheet = list[list[Any]]


def read_excel(path: Path, source: Source, find: HeaderFinder = find_header) -> Table:
    """Read the sheet that `options.sheet` names, or else the one that `_select_sheet` chooses."""
    sheets, hidden = _load_sheets(path, source.options.sheet, source)
    sheet = sheets[_select_sheet(sheets, hidden, source)]
    header = find(enumerate(sheet, 1), source)
    rows = dict(iter_data_rows(enumerate(sheet, 1), header, source))
    frame = pd.DataFrame(rows.values(), list(rows), range(header.width), dtype=object)
    return Table(frame.infer_objects(), header.names, header_row=header.row)


def read_sheet_texts(path: Path, source: Source) -> dict[str, set[str]]:
    """Return the distinct cell texts of each visible sheet."""
    sheets, hidden = _load_sheets(path, None, source)
    visible = [name for name in sheets if name not in hidden]
    return {name: {format_cell(cell) for row in sheets[name] for cell in row} for name in visible}


def _select_sheet(sheets: dict[str, Sheet], hidden: list[str], source: Source) -> str:
    """Prefer visible tables, then sheets with a bag column, then the largest sheet."""
    heads = {name: rows[:HEAD_ROW_COUNT] for name, rows in sheets.items()}
    headers = {name: row for name in heads for row in heads[name][::-1] if contains_bag_name(row, source.options)}
    visible = [name for name in sheets if name not in hidden]
    numeric = [name for name in visible if sum(sum(map(is_number, row)) > 1 for row in heads[name]) > 2]
    candidates = [name for name in visible if name in headers] or numeric or list(headers) or visible or list(sheets)
    selected = max(candidates, key=lambda name: sum(map(len, sheets[name])))
    same_columns = [name for name in candidates if name in headers and headers[name] == headers[selected]]
    if len(same_columns) > 1:
        raise source.make_error(
            f"the sheets {format_values(same_columns)} have the same columns. Copy their rows into one sheet, or "
            "choose one with dataset.sheet=NAME (dataset.labels_sheet=NAME for a label table)."
        )
    source.notes.append(f"Sheet: {selected}.")
    if skipped := [name for name in hidden if name != selected]:
        source.notes.append(f"Hidden, and not read: {format_values(skipped)}.")
    alternatives = candidates if selected in headers else [name for name in visible if sheets[name]]
    if len(alternatives) > 1 or (selected in hidden and source.options.sheet is None):
        title = f"the hidden {selected}" if selected in hidden else selected
        source.warn(f"Of the sheets {format_values(sheets)}, only {title} is read. Choose with dataset.sheet=NAME.")
    return selected


def _load_sheets(path: Path, sheet: str | int | None, source: Source) -> tuple[dict[str, Sheet], list[str]]:
    """Return the rows of `sheet` or of all worksheets, and the names of the hidden ones among them."""
    calamine = import_extra("python_calamine", "excel", f"Reading {path}", DataError)
    with translate_errors(path, "Excel"), path.open("rb") as stream:
        if zipfile.is_zipfile(path):
            _check_workbook_size(path, source)
        book = calamine.CalamineWorkbook.from_filelike(stream)
        names = book.sheet_names
        by_number = {str(number): name for number, name in enumerate(names, 1)}
        requested = (by_number | {name.casefold(): name for name in names}).get(str(sheet).casefold())
        worksheets = [info for info in book.sheets_metadata if info.typ == calamine.SheetTypeEnum.WorkSheet]
        selected = [info for info in worksheets if sheet is None or info.name == requested]
        hidden = [info.name for info in selected if info.visible != calamine.SheetVisibleEnum.Visible]
        sheets = {
            info.name: book.get_sheet_by_name(info.name, load_merged_cells=False).to_python(skip_empty_area=False)
            for info in selected
        }
    if not sheets:
        description = "with cells" if sheet is None else f"{sheet!r} with cells, for dataset.sheet"
        raise source.make_error(f"has no sheet {description}. Its sheets are {format_values(names)}.")
    return sheets, hidden


def _check_workbook_size(path: Path, source: Source) -> None:
    """Check the memory that calamine will allocate, because it aborts the process if an allocation fails."""
    total_area = string_bytes = 0
    with open_zip(path) as archive:
        source.check_memory(2 * sum(member.file_size for member in archive.infolist()))
        strings = archive.read(_SHARED_STRINGS) if _SHARED_STRINGS in archive.namelist() else b""
        string_sizes = dict(enumerate(map(len, strings.split(b"</si>"))))  # Each reference is loaded as a copy.
        for member in archive.infolist():
            height = width = cell_count = 0
            with archive.open(member) as stream:
                overlap = b""
                while chunk := stream.read(1 << 22):
                    xml = overlap + chunk
                    overlap = chunk[-500:]
                    cells = _CELL_TAG.findall(xml)
                    cell_count += xml.count(b"c>")
                    string_bytes += sum(string_sizes.get(int(index), 0) for index in _STRING_REFERENCE.findall(xml))
                    height = max([height, *(int(row) for _, row in cells), *map(int, _ROW_TAG.findall(xml))])
                    width = max([width, 1, *map(_parse_column_letters, {letters for letters, _ in cells})])
            total_area += height * width
            if total_area > MAX_SHEET_CELLS or height * width > max(_MIN_SPARSE_AREA, cell_count / _MIN_DENSITY):
                raise source.make_error(
                    f"{Path(member.filename).stem} reaches row {height:,} and column {width:,} with {cell_count:,} "
                    f"cells. The limit is {MAX_SHEET_CELLS:,} cells per workbook, or {_MIN_SPARSE_AREA:,} for a nearly "
                    "empty sheet. Delete any stray cell far from the table (Ctrl+End selects it), or use CSV."
                )
    source.check_memory(_BYTES_PER_CELL * total_area + 2 * string_bytes)


def _parse_column_letters(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters.upper())))
