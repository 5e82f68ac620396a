from harken.documents.extraction import MAX_CHARACTERS, extract_document
from tests.support.documents import build_zip, extract_lines

NAMESPACES = 'xmlns="urn:x" xmlns:draw="urn:oasis:names:tc:opendocument:xmlns:drawing:1.0"'


def build_opendocument(kind, body, styles="", master_page=""):
    content = f"<automatic-styles>{styles}</automatic-styles><body><{kind}>{body}</{kind}></body>"
    return build_zip(
        {
            "mimetype": f"application/vnd.oasis.opendocument.{kind}",
            "content.xml": f"<document-content {NAMESPACES}>{content}</document-content>",
            "styles.xml": f"<document-styles {NAMESPACES}><master-page>{master_page}</master-page></document-styles>",
        }
    )


def test_text_is_read_with_lists_notes_changes_and_margins():
    styles = (
        '<list-style name="L"><list-level-style-number level="1" num-format="1" num-suffix="."/>'
        '<list-level-style-number level="2" num-format="a" display-levels="2"/></list-style>'
    )
    body = (
        '<tracked-changes><changed-region id="c"><deletion><change-info><creator>Bo</creator></change-info>'
        "<p>never</p></deletion></changed-region></tracked-changes>"
        '<p>Pay<s c="2"/><change change-id="c"/>now<note><note-citation>1</note-citation>'
        "<note-body><p>Net</p></note-body></note><draw:frame><draw:text-box><p>Copy</p></draw:text-box></draw:frame></p>"
        '<list style-name="L"><list-item><p>Keys</p><list><list-item><p>Door</p></list-item></list></list-item></list>'
        "<table><table-row><table-cell><p>Rent</p></table-cell><table-cell><p>900</p></table-cell></table-row></table>"
        '<list style-name="L" continue-numbering="true"><list-item><p>Pets</p></list-item></list>'
    )
    assert extract_lines(build_opendocument("text", body, styles, "<footer-first><p>IBAN 12</p></footer-first>")) == [
        *("Pay  now[footnote 1]", "[Tracked deletion by Bo: never]", "[Footnote 1: Net]", "[Text box: Copy]"),
        *("1. Keys", "  1.a Door", "Rent | 900", "2. Pets", "[First-page footer: IBAN 12]"),
    ]


def test_a_spreadsheet_gives_displayed_text():
    body = (
        '<table name="VAT" style-name="t"><table-column/><table-column visibility="collapse"/>'
        '<table-row visibility="filter"><table-cell value="0.19" number-columns-repeated="2"><p>19 %</p></table-cell>'
        '<table-cell date-value="2027-02-01"><annotation><p>Check</p></annotation><p>1.2.27</p></table-cell>'
        '<table-cell formula="of:=1+1"/></table-row>'
        '<table-row number-rows-repeated="1048000"><table-cell number-columns-repeated="16384"/></table-row></table>'
    )
    styles = '<style name="t"><table-properties display="false"/></style>'
    assert extract_lines(build_opendocument("spreadsheet", body, styles)) == [
        "[Sheet VAT, hidden]",
        "[Hidden columns: B]",
        "[Hidden row] 19 %,19 %,1.2.27 (2027-02-01),=1+1 [not calculated]",
        "[Comment on column C: Check]",
    ]


def test_repeated_cells_stop_at_the_character_limit():
    cell = '<table-cell number-columns-repeated="999999999"><p>x</p></table-cell>'
    body = f'<table><table-row number-rows-repeated="999999999">{cell}</table-row></table>'
    document = extract_document(build_opendocument("spreadsheet", body))
    assert len(document.text) == MAX_CHARACTERS
    assert document.omissions
