import os
import re
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harken import documents
from harken.common.errors import HarkenError
from harken.common.text_decoding import DecodedText, decode_text
from harken.documents import extraction, package
from harken.processes.isolated_call import PARSER_MEMORY_BYTES, ParserProcess
from tests.support.documents import build_pdf, build_word_document, build_workbook, build_zip, serialize_document


class InProcessChild:
    call_count = 0

    async def call(self, function, *arguments):
        self.call_count += 1
        return function(*arguments)


async def test_pdf_is_read_page_by_page():
    assert (
        await documents.read_text(build_pdf("One", "", "Three"))
        == "[Page 1]\nOne\n[Page 2]\n(no text)\n[Page 3]\nThree"
    )


async def test_content_is_parsed_once_until_it_changes():
    child = InProcessChild()
    texts = [await documents.read_text(build_pdf(text), child) for text in ("Draft 1", "Draft 1", "Draft 2")]
    assert texts == ["Draft 1", "Draft 1", "Draft 2"]
    assert child.call_count == 2


@pytest.mark.parametrize(
    ("text", "codec", "is_guessed"),
    [
        *(("Grüße aus Köln, 12 €\nund mehr", codec, False) for codec in ("utf-8", "utf-8-sig", "utf-16", "utf-32")),
        ("plain " * 50_000 + "Köln", "utf-8", False),
        ("only ASCII", "ascii", False),
        ("Grüße aus Köln, 12 €\nund mehr", "cp1252", True),
        ("Total £45", "cp1252", True),
        ("Příliš žluťoučký kůň\núpěl ďábelské ódy", "cp1250", True),
        ("今天下午三点在会议室开会，请大家准时参加，并带上上个月的销售报告。\n谢谢大家的配合。", "gbk", True),
    ],
    ids=lambda value: str(value)[:12],
)
async def test_text_is_decoded_and_a_guess_is_named(text, codec, is_guessed):
    content = text.replace("\n", "\r\n").encode(codec)
    document = await documents.read_document(content)
    assert document.text == text
    assert (document.guessed_encoding is not None) == is_guessed
    notes = (await documents.read_text(content)).removesuffix(text)
    assert document.guessed_encoding in notes if is_guessed else notes == ""


async def test_an_explicit_encoding_is_no_guess_and_invalid_bytes_are_reported():
    assert decode_text("Tür".encode("cp850"), "IBM850") == DecodedText("Tür", "cp850", is_guessed=False)
    document = await documents.read_document("Tür ".encode() + b"\xff", encoding="utf-8")
    assert document.text == "Tür \ufffd"
    (note,) = document.format_notes()
    assert re.search(r"\ufffd.*\b1\b.*utf-8", note)
    with pytest.raises(HarkenError, match="'base64'"):
        decode_text(b"", "base64")


@pytest.mark.parametrize(
    ("name", "raw", "is_converted"),
    [("a.html", False, True), ("export.xls", False, True), ("a.html", True, False), ("a.jinja", False, False)],
)
async def test_html_is_converted_unless_it_is_source_code(name, raw, is_converted):
    markup = "<html><script>x()</script><p>Caf&eacute;</p></html>"
    document = await documents.read_document(markup.encode(), InProcessChild(), name=name, raw=raw)
    assert document.text == ("Café" if is_converted else markup)


@given(st.text(st.characters(exclude_characters="\ufeff", exclude_categories=["Cs", "Cc"])))
def test_utf_8_is_always_detected(text):
    assert decode_text(text.encode()).text == text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"%PDF-1.4 and no more", "damaged"),
        (build_pdf(""), "scan"),
        (b"\x89PNG\0\0", "neither text"),
        (b"PK\x03\x04 cut off", "damaged.*ZIP"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), "kind that cannot be read"),
        (build_zip({"photo.jpg": "x"}), "ZIP archive"),
    ],
    ids=range(6),
)
async def test_unreadable_content_raises_an_error_with_its_cause(content, cause):
    with pytest.raises(HarkenError, match=cause):
        await documents.read_text(content, InProcessChild())


def test_distant_cell_does_not_expand_other_rows():
    book = build_workbook(Vast=[["first"]])
    book["Vast"]["XFD1048576"] = "last"
    assert extraction.extract_document(serialize_document(book)).text == f"[Sheet Vast]\nfirst\n{',' * 16_383}last"


@pytest.mark.parametrize("limit_name", ["MAX_XML_BYTES", "MAX_TREE_BYTES"])
def test_expansion_past_a_limit_is_rejected(monkeypatch, limit_name):
    monkeypatch.setattr(package, limit_name, 1 << 20)
    with pytest.raises(HarkenError, match=r"\b2 MiB.*\b1 MiB"):
        extraction.extract_document(serialize_document(build_word_document("x" * (2 << 20))))


@pytest.mark.parametrize(
    ("limit_name", "limit", "omission"),
    [("MAX_CHARACTERS", 20, "20 characters"), ("TIME_LIMIT_SECONDS", -1, "-1 s")],
)
def test_truncation_is_reported(monkeypatch, limit_name, limit, omission):
    monkeypatch.setattr(extraction, limit_name, limit)
    document = extraction.extract_document(build_pdf("A long first page", "The end"))
    assert "The end" not in document.text
    assert omission in document.omissions[0]


async def test_child_recovers_from_timeout_crash_and_memory_limit_and_inherits_no_secret(monkeypatch):
    monkeypatch.setenv("HARKEN_SECRET_MODEL", "key")
    async with ParserProcess(0.5) as child:
        for call, cause in [
            ((time.sleep, 60), "0.5 s"),
            ((os.abort,), "damaged"),
            ((bytearray, 2 * PARSER_MEMORY_BYTES), "memory"),
        ]:
            with pytest.raises(HarkenError, match=cause):
                await child.call(*call)
        assert await child.call(os.getenv, "HARKEN_SECRET_MODEL") is None
        pid = await child.call(os.getpid)
    assert not os.path.exists(f"/proc/{pid}")
