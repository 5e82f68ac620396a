from harken.documents.extraction import extract_document
from tests.support.documents import SCAN_WITH_STAMP, build_annotated_pdf, extract_lines

PAGE = "BT /F1 12 Tf 50 700 Td (Surname) Tj 20 -100 Td (Smoker) Tj ET"


def test_form_values_are_read_with_their_printed_labels():
    fields = [
        "/FT/Tx/T(f1_07)/V<FEFF0141006F015B>/Rect[120 695 220 712]",
        "/FT/Btn/T(c1)/V/Yes/AS/Yes/AP<</N<</Yes 6 0 R>>>>/Rect[50 597 62 611]",
        "/FT/Btn/T(c2)/V/Off/AS/Off/AP<</N<</Yes 6 0 R>>>>/Rect[50 497 62 511]",
        "/FT/Ch/Ff 131072/T(x)/TU(Country)/V(2)/Opt[[(1)(Peru)][(2)(Chile)]]/Rect[50 400 90 412]",
        "/FT/Tx/T(phone)/Rect[50 300 90 312]",
        "/FT/Tx/Ff 8192/T(pin)/V(4321)/Rect[50 200 90 212]",
        "/FT/Tx/F 2/T(internal)/V(77)/Rect[50 100 90 112]",
    ]
    assert extract_lines(build_annotated_pdf(PAGE, [f"/Subtype/Widget{field}" for field in fields]))[2:] == [
        '[Field "f1_07" beside "Surname": Łoś]',
        '[Field "c1" beside "Smoker": checked]',
        '[Field "c2": not checked]',
        '[Field "Country": Chile]',
        '[Field "phone": (empty)]',
        '[Field "pin": (masked)]',
    ]


def test_annotations_and_widgets_without_a_form_are_read():
    annotations = [
        "/Subtype/Widget/FT/Tx/T(total)/V(18)/Rect[0 0 9 9]",
        "/Subtype/FreeText/Contents(Paid in cash)/Rect[0 0 9 9]",
        "/Subtype/StrikeOut/T(Ida)/Contents(Quit)/Rect[65 595 130 612]",
        "/Subtype/Stamp/Name/Approved/Rect[0 0 9 9]",
        "/Subtype/Link/Rect[0 0 9 9]",
    ]
    assert extract_lines(build_annotated_pdf(PAGE, annotations, has_form=False))[2:] == [
        '[Field "total": 18]',
        "[Text box: Paid in cash]",
        '[Strikeout of "Smoker" by Ida: Quit]',
        "[Stamp: Approved]",
    ]


def test_text_that_a_stamp_only_draws_is_read():
    stamp = "/Subtype/Stamp/Rect[50 50 250 70]/AP<</N 6 0 R>>"
    content = build_annotated_pdf(PAGE, [stamp], has_form=False, appearance="BT /F1 9 Tf 2 5 Td (Paid 3 May) Tj ET")
    assert extract_lines(content)[2:] == ["[Stamp]", "[Displayed by a field or annotation: Paid 3 May]"]


def test_a_scan_with_a_stamp_is_reported():
    assert extract_document(build_annotated_pdf(SCAN_WITH_STAMP, [])).omissions == ["no text layer on 1 page (1)."]


def test_a_hyphen_at_the_end_of_a_line_is_preserved():
    page = "BT /F1 12 Tf 50 700 Td (She is self-) Tj 0 -14 Td (employed now) Tj ET"
    assert extract_lines(build_annotated_pdf(page, [])) == ["She is self-", "employed now"]
