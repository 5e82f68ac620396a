import pytest

from tests.support.documents import build_word_document, build_zip, extract_lines, serialize_document

NAMESPACES = 'xmlns:w="urn:w" xmlns:mc="urn:mc" xmlns:m="urn:m"'


def build_docx(body, **parts):
    def build_relationships(targets):
        elements = (
            f'<Relationship Id="{kind}" Type="x/{kind}" Target="{target}"/>' for kind, target in targets.items()
        )
        return f"<Relationships>{''.join(elements)}</Relationships>"

    return build_zip(
        {
            "_rels/.rels": build_relationships({"officeDocument": "word/document.xml"}),
            "word/_rels/document.xml.rels": build_relationships({kind: f"{kind}.xml" for kind in parts}),
            "word/document.xml": f"<w:document {NAMESPACES}><w:body>{body}</w:body></w:document>",
            **{f"word/{kind}.xml": f"<w:{kind} {NAMESPACES}>{xml}</w:{kind}>" for kind, xml in parts.items()},
        }
    )


def build_run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def build_paragraph(text):
    return f"<w:p>{build_run(text)}</w:p>"


TEXT_BOX = f"<w:txbxContent>{build_paragraph('Urgent')}</w:txbxContent>"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            f'<w:del w:author="Bo"><w:r><w:delText>30</w:delText></w:r></w:del><w:ins>{build_run("14")}</w:ins>',
            ["Due 14", "[Tracked deletion by Bo: 30]", "[Tracked insertion: 14]"],
        ),
        (f"<w:sdt><w:sdtContent>{build_run('May')}</w:sdtContent></w:sdt>", ["Due May"]),
        (
            f"<w:sdt><w:sdtPr><w:showingPlcHdr/></w:sdtPr><w:sdtContent>{build_run('Date')}</w:sdtContent></w:sdt>",
            ["Due [empty field: Date]"],
        ),
        (build_run("to", "<w:strike/>") + build_run("day", "<w:strike/>"), ["Due [struck out: today]"]),
        (build_run("a", "<w:vanish/>") + build_run("b", '<w:vanish w:val="0"/>'), ["Due [hidden: a]b"]),
        (build_run("10") + build_run("3", '<w:vertAlign w:val="superscript"/>'), ["Due 10³"]),
        (build_run("10") + build_run("3", '<w:position w:val="8"/>'), ["Due 10³"]),
        (build_run("10", '<w:position w:val="2"/>'), ["Due 10"]),
        ("<m:f><m:num><m:r><m:t>1</m:t></m:r></m:num><m:den><m:r><m:t>2</m:t></m:r></m:den></m:f>", ["Due (1)/(2)"]),
        ("<w:r><w:instrText>DATE</w:instrText></w:r>" + build_run("1 May"), ["Due 1 May"]),
        ("<w:r><w:fldChar><w:ffData><w:checkBox><w:checked/></w:checkBox></w:ffData></w:fldChar></w:r>", ["Due ☒"]),
        (
            f"<w:r><mc:AlternateContent><mc:Choice><w:drawing>{TEXT_BOX}</w:drawing></mc:Choice>"
            f"<mc:Fallback><w:pict>{TEXT_BOX}</w:pict></mc:Fallback></mc:AlternateContent></w:r>",
            ["Due ", "[Text box: Urgent]"],
        ),
        ('<w:r><w:footnoteReference w:id="7"/></w:r>', ["Due [footnote 1]", "[Footnote 1: Net]"]),
        ('<w:r><w:commentReference w:id="7"/></w:r>', ["Due ", "[Comment by Bo: When?]"]),
        (
            f'<w:r><w:instrText> PAGE </w:instrText></w:r>{build_run("2")}<w:r><w:fldChar w:fldCharType="end"/></w:r>'
            + build_run("."),
            ["Due [page number]."],
        ),
    ],
    ids=range(15),
)
def test_inline_content(content, expected):
    footnotes = f'<w:footnote w:id="7">{build_paragraph("Net")}</w:footnote>'
    comments = f'<w:comment w:id="7" w:author="Bo">{build_paragraph("When?")}</w:comment>'
    body = f"<w:p>{build_run('Due ')}{content}</w:p>"
    assert extract_lines(build_docx(body, footnotes=footnotes, comments=comments)) == expected


def test_list_numbers_continue_nest_and_restart():
    levels = "".join(
        f'<w:lvl w:ilvl="{index}"><w:start w:val="1"/><w:numFmt w:val="{style}"/><w:lvlText w:val="{text}"/></w:lvl>'
        for index, (style, text) in enumerate([("upperRoman", "%1."), ("lowerLetter", "%1(%2)")])
    )
    numbering = (
        f'<w:abstractNum w:abstractNumId="0">{levels}</w:abstractNum>'
        '<w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num><w:num w:numId="2"><w:abstractNumId w:val="0"/>'
        '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="9"/></w:lvlOverride></w:num>'
    )
    body = "".join(
        f'<w:p><w:pPr><w:numPr><w:ilvl w:val="{level}"/><w:numId w:val="{list_id}"/></w:numPr></w:pPr>'
        f"{build_run('x')}</w:p>"
        for list_id, level in [(1, 0), (1, 1), (1, 1), (0, 0), (1, 0), (1, 1), (2, 0), (2, 0)]
    )
    expected = ["I. x", "  I(a) x", "  I(b) x", "x", "II. x", "  II(a) x", "IX. x", "X. x"]
    assert extract_lines(build_docx(body, numbering=numbering)) == expected


def test_only_displayed_headers_and_footers_are_read():
    document = build_word_document("Body")
    section = document.sections[0]
    section.header.paragraphs[0].text = "Odd"
    section.even_page_footer.paragraphs[0].text = "Even"
    section.first_page_header.paragraphs[0].text = "Disabled"
    document.settings.odd_and_even_pages_header_footer = True
    document.add_section()
    assert extract_lines(serialize_document(document)) == ["[Header: Odd]", "Body", "[Even-page footer: Even]"]


def test_merged_table_cells_keep_their_columns():
    document = build_word_document()
    table = document.add_table(2, 3)
    table.cell(0, 0).merge(table.cell(1, 0)).text = "Rent"
    table.cell(0, 1).merge(table.cell(0, 2)).text = "Both\nmonths"
    table.cell(1, 2).text = "900"
    assert extract_lines(serialize_document(document)) == ["Rent | Both / months | ", "[merged with above] |  | 900"]
