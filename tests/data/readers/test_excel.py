"""Sheet selection and size limits of workbooks."""

import zipfile

import openpyxl
import pytest
from openpyxl.chart import BarChart, Reference

from mil.data import read
from mil.exceptions import DataError, DataWarning, InputError
from tests.data.tables.samples import BAG_COUNT, make_frame

pytestmark = pytest.mark.filterwarnings("error")


def write_workbook(path, **sheets):
    """The sheet named `old` is hidden, and a chart sheet is appended."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, frame in sheets.items():
        sheet = book.create_sheet(name)
        for row in [list(frame), *frame.to_numpy().tolist()]:
            sheet.append(row)
        sheet.sheet_state = "hidden" if name == "old" else "visible"
    chart = BarChart()
    chart.add_data(Reference(sheet, 1, 1, 1, 2))
    book.create_chartsheet("chart").add_chart(chart)
    book.save(path)
    return book


def test_read_excel_prefers_visible_worksheet(tmp_path):
    write_workbook(path := tmp_path / "a.xlsx", data=make_frame()[:30], old=make_frame())
    assert (len(read(path).bags), len(read(path, sheet="old").bags)) == (10, BAG_COUNT)
    write_workbook(path, cover=make_frame()[["u"]][:1], old=make_frame())
    with pytest.warns(DataWarning, match="only the hidden old"):
        assert len(read(path).bags) == BAG_COUNT


def test_sheets_with_same_columns_require_sheet_option(tmp_path):
    write_workbook(path := tmp_path / "a.xlsx", train=make_frame()[:42], test=make_frame()[42:])
    with pytest.raises(DataError, match=r"train, test have the same columns.*dataset\.sheet"):
        read(path)
    assert len(read(path, sheet="test").bags) == 10


@pytest.mark.parametrize("cell", ["CQ1048576", "A1048576", "XFD900", "H9", "H200"])
def test_read_excel_reports_cell_outside_table(cell, tmp_path):
    book = write_workbook(path := tmp_path / "a.xlsx", data=make_frame())
    book["data"][cell] = "x"
    book.save(path)
    with pytest.raises(DataError, match="stray"):
        read(path)


@pytest.mark.parametrize(("length", "reference_count"), [(15_000_000, 1), (30_000, 500)])
def test_memory_limit_applies_to_unpacked_strings(length, reference_count, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/workbook.xml", "")
        archive.writestr("xl/sharedStrings.xml", f"<sst><si><t>{'x' * length}</t></si></sst>")
        archive.writestr("xl/worksheets/sheet1.xml", '<c r="A1" t="s"><v>0</v></c>' * reference_count)
    with pytest.raises(InputError, match="GB of memory"):
        read(path, memory_gb=0.01)
