import pytest

from harken.integrations.mail.message import parse_mail


def parse_body(label, content):
    return parse_mail(f"Content-Type: text/plain; charset={label}\n\n".encode() + content)


@pytest.mark.parametrize(
    ("label", "content", "expected"),
    [
        ("iso-2022-jp", "ﾃｽﾄ 請求書 ¥5\nok".encode("iso2022_jp_ext"), "ﾃｽﾄ 請求書 ¥5\nok"),
        ("euc-jp", "ﾃ請求 丂".encode("euc_jp") + b"\xad\xa2", "ﾃ請求 丂②"),
        ("utf-8", "a literal \ufffd".encode(), "a literal \ufffd"),
    ],
)
def test_valid_body_is_decoded_without_warnings(label, content, expected):
    mail = parse_body(label, content)
    assert (mail.text, mail.warnings) == (expected, ())


@pytest.mark.parametrize(
    ("label", "content"),
    [
        ("utf-8", b"caf\xe9 ok"),
        ("iso-2022-jp", b"\xe9 ok"),
        ("csISO2022JP", b'\x1b$B-"\x1b(B ok'),
        ("euc-jp", b"\xa4 ok"),
    ],
)
def test_invalid_bytes_are_reported(label, content):
    mail = parse_body(label, content)
    assert mail.text.endswith("\ufffd ok")
    assert "Not fully read: Bytes that are not valid" in str(mail)
