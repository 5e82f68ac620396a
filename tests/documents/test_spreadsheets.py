from datetime import date

import pytest
import xlwt
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.comments import Comment
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from harken.documents import Document
from harken.documents.number_formats import format_number
from harken.documents.xlsb import read_xlsb
from tests.support.documents import build_workbook, extract_lines, serialize_document

FORMATTED_VALUES = [
    (0.1 + 0.2, "General", "0.3"),
    (4915112345678, "General", "4915112345678"),
    (0.125, "0.00%", "12.50%"),
    (501, "000000", "000501"),
    (2.25, "[h]:mm", "54:00"),
    (-0.0625, "[h]:mm", "-1:30"),
    (0.75, "h:mm AM/PM", "6:00 PM"),
    (-12.5, '"£"0.00;[Red]("£"0.00)', "(£12.50)"),
    (8, "0.00\\ [$CHF-807]", "8.00 CHF"),
    (46419, "dd.mm.yyyy", "01.02.2027 (2027-02-01)"),
    (46419, "yyyy-mm-dd", "2027-02-01"),
    (3, '0 "days"', "3 days"),
    (7, ";;;", "[hidden: 7]"),
    (1e12, "d mmm", "1000000000000 [number format d mmm not applied]"),
]


def test_xlsx_applies_number_formats():
    book = build_workbook(Data=[[value] for value, _, _ in FORMATTED_VALUES])
    for (cell,), (value, code, _) in zip(book["Data"], FORMATTED_VALUES, strict=True):
        cell.value = value
        cell.number_format = code
    assert extract_lines(serialize_document(book))[1:] == [expected for _, _, expected in FORMATTED_VALUES]


def test_xls_applies_number_formats_and_marks_hidden_and_merged_cells():
    book = xlwt.Workbook()
    sheet = book.add_sheet("Data")
    for row, (value, code, _) in enumerate(FORMATTED_VALUES, 1):
        sheet.write(row, 0, value, xlwt.easyxf(num_format_str=code))
    sheet.write_merge(0, 0, 0, 1, "Title")
    sheet.row(0).set_cell_error(2, "#DIV/0!")
    sheet.row(0).hidden = True
    lines = extract_lines(serialize_document(book))
    assert lines[1] == "[Hidden row] Title [merged over 2 columns],,#DIV/0!"
    assert lines[2:] == [expected for _, _, expected in FORMATTED_VALUES]


@settings(derandomize=True)
@given(st.floats(allow_nan=False, allow_infinity=False), st.text('0#?.,%;"\\[]hmsdyE+/_*@ ', max_size=10))
def test_no_format_code_raises_or_erases_a_value(value, code):
    assert format_number(value, code) or value == 0


def test_xlsx_marks_what_plain_values_cannot_show():
    book = build_workbook(Costs=[["North", "Tea, green", "#REF!", True], [None, "=1+2"], [], ["old"]], Lookup=[[1]])
    sheet = book["Costs"]
    sheet.merge_cells("A1:A2")
    sheet.row_dimensions[4].hidden = True
    sheet.column_dimensions["C"].hidden = True
    sheet["B1"].comment = Comment("Organic", "Bo")
    sheet.oddFooter.center.text = "R&&D"
    book["Lookup"].sheet_state = "veryHidden"
    assert extract_lines(serialize_document(book)) == [
        *("[Sheet Costs]", "[Hidden columns: C]", 'North [merged over 2 rows],"Tea, green",#REF!,TRUE'),
        *("[Comment on column B by Bo: Organic]", ",=1+2 [not calculated]", "[Hidden row] old", "[Footer: R&D]"),
        *("[Sheet Lookup, hidden]", "1"),
    ]


@pytest.mark.parametrize("is_1904", [False, True])
def test_a_regional_date_format_gives_iso_in_both_date_systems(is_1904):
    book = build_workbook(Dates=[[date(2027, 3, 1)]])
    book["Dates"]["A1"].number_format = "mm-dd-yy"  # Built-in format 14.
    if is_1904:
        book.epoch = CALENDAR_MAC_1904
    assert extract_lines(serialize_document(book))[1] == "2027-03-01"


def test_the_xlsb_reader_reports_that_formats_are_not_applied():
    document = Document()
    content = serialize_document(
        build_workbook(Rates=[[0.5, "#N/A"]])
    )  # No library writes .xlsb, and calamine reads both formats.
    assert list(read_xlsb(content, document)) == ["[Sheet Rates]", "0.5,#N/A"]
    assert "not applied" in document.notes[0]
