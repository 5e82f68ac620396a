from email.message import EmailMessage

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harken.integrations.mail import filters
from harken.integrations.mail.message import Address, parse_mail
from harken.skills.wake_rules import MailFilter
from tests.support.dovecot import build_mail


def test_html_is_preferred_to_plain_text_and_attachments_are_listed():
    message = EmailMessage()
    message["From"] = "Zoë <zoe@example.com>"
    message["Subject"] = "Grüße"
    message.set_content("Plain words")
    message.add_alternative("<p>Rich words</p>", subtype="html")
    message.add_attachment(b"%PDF", "application", "pdf", filename="März.pdf")
    parsed = parse_mail(message.as_bytes())
    assert (parsed.sender, parsed.subject) == (Address("Zoë", "zoe@example.com"), "Grüße")
    assert parsed.text == "Rich words"
    assert [(attachment.name, attachment.type) for attachment in parsed.attachments] == [
        ("März.pdf", "application/pdf")
    ]


def test_html_only_mail_is_converted_to_text():
    html = b"<style>p{}</style><script>x()</script><p>Due &amp; <b>payable</b></p><p>12&euro;</p>"
    assert parse_mail(b"Content-Type: text/html\n\n" + html).text == "Due & payable\n\n12€"


@pytest.mark.parametrize(
    ("header", "sender"),
    [
        ("Jürgen <j@example.com>", Address("Jürgen", "j@example.com")),
        ("Doe, J. <j@example.com>", Address("Doe, J.", "j@example.com")),
        ("boss@example.org <j@example.com>", Address("boss@example.org", "j@example.com")),
        ("=?utf-8?q?J=C3=BCrgen?= <j@example.com>", Address("Jürgen", "j@example.com")),
    ],
)
def test_nonstandard_from_headers_are_parsed(header, sender):
    assert parse_mail(f"From: {header}\r\n\r\nx".encode()).sender == sender


def test_unquoted_mime_parameters_are_parsed():
    raw = (
        b"Content-Type: multipart/mixed; boundary=--=_a\n\n----=_a\n\nText\n----=_a\n"
        b"Content-Type: application/pdf; name==?utf-8?B?YS5wZGY=?=\n\nx\n----=_a--\n"
    )
    assert (parse_mail(raw).text, parse_mail(raw).attachments[0].name) == ("Text", "a.pdf")


def test_unknown_charset_adds_warning_and_keeps_text():
    parsed = parse_mail(b"Subject: Hi\nContent-Type: text/plain; charset=x-klingon\n\nHello")
    assert (parsed.subject, parsed.text) == ("Hi", "Hello")
    assert "x-klingon" in parsed.warnings[0]


@pytest.mark.parametrize("depth", [900, 20_000])
def test_deep_nesting_adds_warning_and_keeps_headers(depth):
    raw = "Subject: Deep\n" + "".join(
        f"Content-Type: multipart/mixed; boundary=b{level}\n\n--b{level}\n" for level in range(depth)
    )
    parsed = parse_mail(raw.encode())
    assert parsed.subject == "Deep"
    assert parsed.warnings


FRAGMENTS = [b"From: ", b"Subject: ", b"Content-Type: ", b"multipart/mixed; boundary=b", b"text/html", b"; charset="]
FRAGMENTS += [
    b"=?utf-8?b?",
    b"?=",
    b"\xff\xfe",
    b"\n",
    b"\n\n--b\n",
    b"<",
    b"(",
    b"@",
    b"\0",
    b"hex",
    b"; name*=",
    b"''",
]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=40))
def test_arbitrary_bytes_parse_to_encodable_mail(fragments):
    parsed = parse_mail(b"".join(fragments))
    assert str(parsed).encode()
    assert len(parsed.fingerprint) == 24


@pytest.mark.parametrize(
    ("filter_settings", "is_match"),
    [
        ({"subject": "*INVOICE*"}, True),
        ({"subject": "[shop]"}, True),
        ({"subject": "invoice*"}, False),
        ({"from": "@example.com"}, True),
        ({"from": "billing"}, True),
        ({"from": "ills@example.com"}, False),
        ({"from": ["x@example.net", "bills@example.com"], "account": "personal"}, True),
        ({"to": "owner@*", "folder": "Archive"}, False),
    ],
)
def test_mail_filter_matches_subject_sender_account_and_folder(filter_settings, is_match):
    parsed = parse_mail(build_mail("[shop] Your invoice", sender="Billing <bills@example.com>"))
    assert filters.matches_filter(MailFilter.model_validate(filter_settings), "personal", "INBOX", parsed) is is_match


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("ISO-8859-1", "cp1252", "“12 €”"),
        ("gb2312", "gbk", "朱镕基"),
        ("ks_c_5601-1987", "cp949", "똠"),
        ("windows-874", "cp874", "ไทย"),
        ("us-ascii", "utf-8", "Grüße"),
    ],
)
def test_charset_label_is_decoded_as_its_superset(label, codec, text):
    parsed = parse_mail(f"Content-Type: text/plain; charset={label}\n\n{text}".encode(codec))
    assert (parsed.text, parsed.warnings) == (text, ())
