import io

import pptx
import pytest
import xlsxwriter
import xlwt
from hypothesis import given, settings
from hypothesis import strategies as st

from harken.documents import number_formats
from harken.documents.run_formats import format_position
from tests.documents.test_docx import build_docx, build_run
from tests.documents.test_opendocument import build_opendocument
from tests.support.documents import extract_lines, serialize_document

RUNS = [
    *(("CO", ""), ("2", "subscript"), (" per m", ""), ("3", "superscript"), (": ", "")),
    *(("80 ", "strike"), ("60 ", ""), ("W", "Symbol"), (" ", ""), ("þ", "Wingdings")),
]
EXPECTED_TEXT = "CO₂ per m³: [struck out: 80] 60 Ω ☑"


def test_xlsx_runs_keep_their_meaning():
    properties = {"subscript": {"font_script": 2}, "superscript": {"font_script": 1}, "strike": {"font_strikeout": 1}}
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        fragments = []
        for text, kind in RUNS:
            fragments += [book.add_format(properties.get(kind, {"font_name": kind or "Arial"})), text]
        sheet.write_rich_string(0, 0, *fragments)
        sheet.write_rich_string(1, 0, "May", book.add_format(), " June", book.add_format(properties["strike"]))
        sheet.write(2, 0, "ü", book.add_format({"font_name": "Wingdings"}))
    assert extract_lines(buffer.getvalue())[1:] == [EXPECTED_TEXT, "[struck out: May] June", "✓"]


def test_xls_runs_keep_their_meaning():
    fonts = {"subscript": "escapement subscript", "superscript": "escapement superscript", "strike": "struck_out on"}
    book = xlwt.Workbook()
    runs = [(text, xlwt.easyfont(fonts.get(kind, f"name {kind or 'Arial'}"))) for text, kind in RUNS]
    book.add_sheet("Data").write_rich_text(0, 0, runs)
    assert extract_lines(serialize_document(book))[1:] == [EXPECTED_TEXT]


def test_docx_runs_keep_their_meaning():
    properties = {kind: f'<w:vertAlign w:val="{kind}"/>' for kind in ("subscript", "superscript")}
    properties |= {kind: f'<w:rFonts w:ascii="{kind}" w:hAnsi="{kind}"/>' for kind in ("Symbol", "Wingdings")}
    properties["strike"] = "<w:strike/>"
    runs = "".join(build_run(text, properties.get(kind, "")) for text, kind in RUNS)
    assert extract_lines(build_docx(f"<w:p>{runs}</w:p>")) == [EXPECTED_TEXT]


def test_docx_symbols_and_inherited_symbol_fonts_are_converted():
    symbols = [("Symbol", "F0B3"), ("Wingdings 2", "F052"), ("Wingdings", "F021")]
    runs = "".join(f'<w:r><w:sym w:font="{font}" w:char="{code}"/></w:r>' for font, code in symbols)
    runs += build_run("D\uf070", '<w:rFonts w:cs="Arial"/>') + build_run("x", '<w:rFonts w:ascii="Arial"/>')
    styles = '<w:style w:styleId="Greek"><w:rPr><w:rFonts w:ascii="Symbol"/></w:rPr></w:style>'
    content = build_docx(f'<w:p><w:pPr><w:pStyle w:val="Greek"/></w:pPr>{runs}</w:p>', styles=styles)
    assert extract_lines(content) == ["≥☑[symbol: Wingdings 21]Δπx"]


def test_pptx_runs_keep_their_meaning():
    attributes = {"subscript": {"baseline": "-25000"}, "superscript": {"baseline": "30000"}}
    attributes["strike"] = {"strike": "sngStrike"}
    presentation = pptx.Presentation()
    slide = presentation.slides.add_slide(presentation.slide_layouts[6])
    paragraph = slide.shapes.add_textbox(0, 0, 9, 9).text_frame.paragraphs[0]
    for text, kind in RUNS:
        run = paragraph.add_run()
        run.text = text
        run.font.name = kind or "Arial"
        run.font._element.attrib.update(attributes.get(kind, {}))
    assert extract_lines(serialize_document(presentation))[1:] == [EXPECTED_TEXT]


@pytest.mark.parametrize("document_kind", ["text", "spreadsheet"])
def test_opendocument_runs_keep_their_meaning(document_kind):
    properties = {"subscript": 'text-position="sub 58%"', "superscript": 'text-position="33% 58%"'}
    properties |= {
        "strike": 'text-line-through-type="single"',
        "Symbol": 'font-name="F1"',
        "Wingdings": 'font-name="F2"',
    }
    styles = '<font-face name="F1" font-family="Symbol"/><font-face name="F2" font-family="Wingdings"/>'
    styles += "".join(f'<style name="{kind}"><text-properties {value}/></style>' for kind, value in properties.items())
    spans = "".join(f'<span style-name="{kind}">{text}</span>' for text, kind in RUNS)
    body = f"<table><table-row><table-cell><p>{spans}</p></table-cell></table-row></table>"
    assert extract_lines(build_opendocument(document_kind, body, styles))[-1] == EXPECTED_TEXT


@pytest.mark.parametrize(("text", "expected"), [("-12 ", "⁻¹² "), ("n+1 ", "^(n+1) "), ("1.5", "^(1.5)"), ("th", "th")])
def test_a_superscript_is_distinct_from_the_baseline(text, expected):
    assert format_position(text, "superscript") == expected


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("0.0;[Red]0.0", "-42.5"),
        ('[Color10]"$"0.00_);[Color3]"$"0.00', "-$42.50"),
        ("General;[Red]General", "-42.5"),
        ("[>=1000]0,\\k;0.0", "-42.5"),
        ("0.0;[Red]-0.0", "-42.5"),
        ("0.0;[Red](0.0)", "(42.5)"),
        ('0.0" CR";[Red]0.0" DR"', "42.5 DR"),
        ("0.0;0.0", "42.5 [negative]"),
        ("[$-409]0.0", "-42.5"),
    ],
)
def test_a_negative_number_shows_its_sign(code, expected):
    assert number_formats.format_number(-42.5, code) == expected


def test_ods_shows_a_sign_that_only_the_color_of_a_column_shows():
    styles = (
        '<number-style name="P"><number/></number-style><number-style name="N"><text-properties color="#ff0000"/>'
        '<number/><map condition="value()&gt;=0" apply-style-name="P"/></number-style>'
        '<style name="c" data-style-name="N"/>'
    )
    rows = "".join(f'<table-row><table-cell value="{value}"><p>7</p></table-cell></table-row>' for value in (-7, 7))
    body = f'<table><table-column default-cell-style-name="c"/>{rows}</table>'
    assert extract_lines(build_opendocument("spreadsheet", body, styles))[1:] == ["-7", "7"]


SECTIONS = st.tuples(
    st.sampled_from(["", '"$"', "[Red]", "(", "-", "_(* ", "[$€-407]\\ "]),
    st.sampled_from(["0", "0000", "#,##0", "#,##0.00", "00.000", "0.0%", "00\\-00", "0,"]),
    st.sampled_from(["", ")", '" kg"', "_)"]),
).map("".join)


@settings(derandomize=True, max_examples=150)
@given(st.integers(-(10**9), 10**9), st.integers(0, 9), st.lists(SECTIONS, min_size=1, max_size=3).map(";".join))
def test_the_fixed_point_path_agrees_with_xlfmt(digits, decimal_count, code):
    value = digits / 10**decimal_count
    assert number_formats._format_fixed_point(value, code) in ("", number_formats._format_with_code(value, code, False))
