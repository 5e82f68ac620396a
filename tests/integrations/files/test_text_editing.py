"""An edit preserves a file's encoding and line endings, or is rejected."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harken.common.errors import HarkenError
from harken.integrations.files.text_editing import parse_text_file

UNICODE_FORMATS = [
    *[("\ufeff", codec) for codec in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")],
    *[("", codec) for codec in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le")],
]


@pytest.mark.parametrize(("bom", "codec"), UNICODE_FORMATS)
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_unicode_format_and_line_ending_are_preserved(bom, codec, ending):
    def encode(text):
        return (bom + text.replace("\n", ending)).encode(codec)

    file = parse_text_file("trip.txt", encode("packing list\ntent\nstove"))
    assert file.append("crème\n☂") == encode("packing list\ntent\nstove\ncrème\n☂")
    assert file.replace_once("list\r\ntent", "list\ntarp\nrope") == encode("packing list\ntarp\nrope\nstove")
    assert file.replace_all("nothing\nat all\n") == encode("nothing\nat all\n")


@pytest.mark.parametrize(
    ("codec", "text", "addition"),
    [
        ("cp1252", "Le garçon a mangé une crêpe à Noël.\n", "déjà 5 €"),
        ("cp1251", "купить молоко\nи хлеб\n", "сыр"),
        ("cp932", "牛乳を買う\n", "表を作る"),
    ],
)
def test_a_guessed_code_page_accepts_only_characters_that_the_file_has(codec, text, addition):
    file = parse_text_file("a.txt", text.encode(codec))
    assert file.append(file.text) == (text + text).encode(codec)
    with pytest.raises(HarkenError, match=file.encoding):
        file.append(addition)
    assert parse_text_file("a.txt", file.content, file.encoding).append(addition).startswith(file.content)
    assert parse_text_file("a.txt", file.content, codec).append(addition) == (text + addition).encode(codec)


@pytest.mark.parametrize(
    ("codec", "text", "addition"),
    [
        ("koi8-r", "купить молоко\nхлеб и масло\n", "сыр"),
        ("cp1250", "Zażółć gęślą jaźń, proszę kupić mleko\n", "Łosoś"),
        ("mac-roman", "Größe der Tür für Müller\n", "Äpfel"),
    ],
)
def test_uncertain_code_page_accepts_ascii_or_an_explicit_encoding(codec, text, addition):
    content = text.encode(codec)
    with pytest.raises(HarkenError, match="`encoding`"):
        parse_text_file("a.txt", content).append(addition)
    assert parse_text_file("a.txt", content).append("tea") == content + b"tea"
    assert parse_text_file("a.txt", content, codec).append(addition) == (text + addition).encode(codec)


def test_unrepresentable_character_is_named():
    with pytest.raises(HarkenError, match=r"cp1252.*'☂'"):
        parse_text_file("a.txt", b"caf\xe9\n", "windows-1252").replace_all("rain ☂")


@pytest.mark.parametrize(("encoding", "expected_values"), [("cp1252", "utf-8.*cp1252"), ("base64", "'base64'")])
def test_wrong_encoding_argument_is_rejected(encoding, expected_values):
    with pytest.raises(HarkenError, match=expected_values):
        parse_text_file("a.txt", "thé vert\n".encode(), encoding)


def test_duplicate_and_trailing_bytes_of_a_multibyte_code_page_are_preserved():
    content = b"\x87\x90\x95\x5c\\\n"  # A second sequence for ≒, then 表, whose second byte is that of a backslash.
    assert parse_text_file("a.txt", content, "cp932").replace_once("\\", "/") == b"\x87\x90\x95\x5c/\n"


def test_unchanged_lines_keep_their_endings_in_a_mixed_file():
    file = parse_text_file("a.csv", b'id,note\r\n1,"two\nlines"\r\n2,x\r\n')
    assert file.replace_all('id,note\n1,"two\nlines"\n3,y\n') == b'id,note\r\n1,"two\nlines"\r\n3,y\r\n'
    assert file.replace_once('two\nlines"\n2', 'two\nrows"\n2').startswith(b'id,note\r\n1,"two\nrows"')


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("scan", b"%PDF-1.4\n1 0 obj\n"),
        ("photo.txt", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"),
        ("budget.xlsx", b"PK\x03\x04\x14\0"),
        ("state.bin", bytes(range(256))),
        ("new.DOCX", b""),
        ("new.jpeg", b""),
        ("letter.rtf", b"{\\rtf1 Dear Sam}"),
    ],
)
def test_text_never_replaces_a_binary_document(name, content):
    with pytest.raises(HarkenError, match=r"binary|RTF"):
        parse_text_file(name, content).replace_all("text")
    with pytest.raises(HarkenError, match=r"binary|RTF"):
        parse_text_file(name, content).append("text")


@given(st.text("abé表\r\n"), st.text("abé表\r\n"), st.sampled_from(UNICODE_FORMATS[:5]))
def test_bytes_outside_the_replacement_are_identical(prefix, suffix, unicode_format):
    bom, codec = unicode_format
    file = parse_text_file("a.txt", f"{bom}{prefix}OLD{suffix}".encode(codec))
    assert file.replace_once("OLD", "ñew") == f"{bom}{prefix}ñew{suffix}".encode(codec)
    assert file.append("more").startswith(file.content)
    assert file.replace_all(file.text) == file.content
