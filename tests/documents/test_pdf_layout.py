import io

import pypdfium2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.documents import build_annotated_pdf, extract_lines

DIGIT_WIDTH = 5.56  # Of Helvetica at 10 points.
LEDGER = [("Product", "Received", "Sold"), ("Green tea", "40", ""), ("Coffee", "", "40"), ("Cocoa", "7", "12")]
LEDGER_LINES = ["Product | Received | Sold", "Green tea | 40 |", "Coffee |  | 40", "Cocoa | 7 | 12"]
LEFT_COLUMN = ["The harbour was closed in", "winter, when ice formed on", "the river and the ships had"]
RIGHT_COLUMN = ["to wait outside the bay for", "weeks until the thaw came", "and trade could start again."]


def draw_text(x, y, text):
    return f"BT /F1 10 Tf {x} {y} Td ({text}) Tj ET " if text else ""


def draw_table(rows, *, by_column=False, left=50, top=500, column_width=90):
    positions = [(row, column) for row in range(len(rows)) for column in range(len(rows[0]))]
    if by_column:
        positions.sort(key=lambda position: position[1])
    return "".join(
        draw_text(left + column_width * column, top - 14 * row, rows[row][column]) for row, column in positions
    )


def draw_lines(x, top, lines):
    return draw_table([[line] for line in lines], left=x, top=top)


def read_page(content):
    return extract_lines(build_annotated_pdf(content, []))


@settings(derandomize=True, max_examples=30, deadline=None)
@given(
    st.lists(st.lists(st.sampled_from(["", "8", "1,250.00"]), min_size=3, max_size=3).filter(any), min_size=1),
    st.booleans(),
)
def test_every_value_keeps_its_row_and_column(value_rows, by_column):
    rows = [["Name", "North", "South", "West"], *(["Item", *values] for values in value_rows[:20])]
    lines = read_page(draw_table(rows, by_column=by_column))
    assert [[cell.strip() for cell in line.split("|")] for line in lines] == rows


def test_ruling_lines_separate_cells_that_nearly_touch():
    rows = [("Pump", "Open", "Shut"), ("Pump", "1", ""), ("Pump", "", "1")]
    rules = "".join(f"{x} 468 m {x} 510 l S " for x in (78.5, 108.5))
    lines = read_page(rules + draw_table(rows, column_width=30))
    assert lines == ["Pump | Open | Shut", "Pump | 1 |", "Pump |  | 1"]


@pytest.mark.parametrize(
    ("matrix", "page_rotation"),
    [
        ("0 1 -1 0 600 0", 90),
        ("0 1 -1 0 600 0", 0),
        ("-1 0 0 -1 600 700", 180),
        ("0 -1 1 0 0 700", 270),
        ("1 0 0 1 0 0", 90),
    ],
)
def test_a_rotated_table_is_read_upright(matrix, page_rotation):
    pdf = pypdfium2.PdfDocument(build_annotated_pdf(f"{matrix} cm {draw_table(LEDGER)}", []))
    pdf[0].set_rotation(page_rotation)
    buffer = io.BytesIO()
    pdf.save(buffer)
    assert extract_lines(buffer.getvalue()) == LEDGER_LINES


def test_right_aligned_values_belong_to_left_aligned_headers():
    content = draw_table([("Product", "In", "Out"), ("Tea", "", ""), ("Milk", "", "")])
    content += draw_text(220 - 3 * DIGIT_WIDTH, 486, "120") + draw_text(310 - DIGIT_WIDTH, 472, "5")
    assert read_page(content) == ["Product | In | Out", "Tea | 120 |", "Milk |  | 5"]


def test_columns_with_no_header_stay_separate():
    assert read_page(draw_table([("Tea", "3", ""), ("Milk", "", "4")])) == ["Tea | 3 |", "Milk |  | 4"]


def test_a_wrapped_cell_stays_in_its_row():
    content = draw_table(LEDGER[:2]) + draw_lines(50, 472, ["Coffee from", "Peru"]) + draw_text(230, 472, "40")
    content += draw_table(LEDGER[3:], top=444)
    assert read_page(content) == [*LEDGER_LINES[:2], "Coffee from / Peru |  | 40", LEDGER_LINES[3]]


def test_a_subheading_does_not_separate_rows_from_their_header():
    heading = "Drinks that were sold at the summer fair in the park"
    content = draw_table(LEDGER[:2]) + draw_text(50, 472, heading) + draw_table(LEDGER[2:3], top=458)
    assert read_page(content) == [*LEDGER_LINES[:2], heading, LEDGER_LINES[2]]


def test_text_around_a_table_is_unchanged_and_text_outside_the_page_is_excluded():
    content = draw_lines(50, 600, ["She is self-", "employed now"]) + draw_table(LEDGER)
    content += draw_text(50, 300, "Thank you") + draw_text(900, 200, "Draft")
    assert read_page(content) == ["She is self-", "employed now", *LEDGER_LINES, "Thank you"]


def test_an_article_is_read_column_by_column_with_its_table():
    content = draw_lines(50, 500, LEFT_COLUMN * 3) + draw_lines(300, 500, RIGHT_COLUMN)
    content += draw_table(LEDGER, left=300, top=444, column_width=60)
    assert read_page(content) == [*LEFT_COLUMN * 3, *RIGHT_COLUMN, *LEDGER_LINES]


def test_list_labels_are_not_a_column():
    assert read_page(draw_table([("1.", "Sign"), ("2.", "Return")], column_width=24)) == ["1. Sign", "2. Return"]


def test_justified_lines_are_not_a_table():
    lines = ["one due end", "and bud hen", "dug one pen"]  # Each letter is as wide as a digit.
    content = "14 Tw " + draw_lines(50, 500, lines)
    assert read_page(content) == lines


def test_adjacent_cells_of_prose_are_not_an_article():
    content = draw_table([("Fault", "Remedy")], column_width=200)
    content += draw_lines(50, 486, LEFT_COLUMN) + draw_lines(250, 486, RIGHT_COLUMN)
    content += draw_table([("None", "Wait")], top=444, column_width=200)
    expected_row = f"{' / '.join(LEFT_COLUMN)} | {' / '.join(RIGHT_COLUMN)}"
    assert read_page(content) == ["Fault | Remedy", expected_row, "None | Wait"]


def test_private_use_characters_of_a_symbol_font_are_converted():
    font = b"/ABCDEF+Wingdings-Regular/FirstChar 65/Widths[800 800]/Encoding<</Differences[65/uniF0FE/uniF0A8]>>"
    content = build_annotated_pdf(draw_text(50, 500, "AB"), []).replace(b"/Helvetica", font)
    assert extract_lines(content) == ["☑☐"]


def read_japanese_page(placements):
    font = (
        "/Type0/BaseFont/HeiseiMin-W3/Encoding/UniJIS-UCS2-H/DescendantFonts[<</Type/Font"
        "/Subtype/CIDFontType0/BaseFont/HeiseiMin-W3/CIDSystemInfo<</Registry(Adobe)/Ordering(Japan1)/Supplement 2>>"
        "/FontDescriptor<</Flags 4/Ascent 880/Descent -120/FontBBox[0 -120 1000 880]>>>>]"
    )
    content = "".join(f"BT /F1 10 Tf {x} {y} Td <{text.encode('utf-16-be').hex()}> Tj ET " for x, y, text in placements)
    return extract_lines(build_annotated_pdf(content, []).replace(b"/Type1/BaseFont/Helvetica", font.encode()))


def test_a_japanese_table_keeps_its_columns():
    placements = [(50, 500, "品名"), (150, 500, "入金"), (250, 500, "出金"), (50, 486, "家賃"), (250, 486, "九万円")]
    assert read_japanese_page(placements) == ["品名 | 入金 | 出金", "家賃 |  | 九万円"]


def test_vertical_text_that_is_drawn_by_character_is_not_a_table():
    character_map = "begincmap 1 beginbfrange <61> <7A> <4E00> endbfrange endcmap"
    letters = "abcdefghijkl"
    page = "".join(
        draw_text(300 - 20 * (index // 4), 500 - 10 * (index % 4), letter) for index, letter in enumerate(letters)
    )
    content = build_annotated_pdf(page, [], appearance=character_map).replace(
        b"/Helvetica", b"/Helvetica/ToUnicode 6 0 R"
    )
    text = "".join(extract_lines(content)).replace(" ", "")
    assert text == "".join(chr(0x4E00 + index) for index in range(len(letters)))
