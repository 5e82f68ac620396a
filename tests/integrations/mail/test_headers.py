import random

import pytest

from harken.common.email_addresses import Address
from harken.integrations.mail import isolated_parser
from harken.integrations.mail.headers import parse_address_list
from harken.integrations.mail.message import parse_headers, parse_mail


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (b"=?latin1?q?=93Hi=94?=", "“Hi”"),
        (b"=?ks_c_5601-1987?B?jGM=?=", "똠"),
        (b"=?utf-8?q?Gr=C3?=\r\n =?UTF-8?q?=BC=C3=9Fe?= aus =?utf-8*de?b?S8O2bG4?=", "Grüße aus Köln"),
        (b"Re:=?utf-8?q?caf=C3=A9?=!", "Re:café!"),
        ("Żółw =?utf-8?q?=C5=BCyje?=".encode(), "Żółw żyje"),
        (b"=?utf-8?b?A?= stays", "=?utf-8?b?A?= stays"),
        (b"=?x-unheard-of?q?plain?=", "plain"),
        ("Счёт".encode("koi8-r") + b"\r\nContent-Type: text/plain; charset=koi8-r", "Счёт"),
        ("請求書".encode("iso-2022-jp") + b"\r\nContent-Type: text/plain; charset=iso-2022-jp", "請求書"),
        ("Grüße".encode("cp1252"), "Grüße"),
    ],
)
def test_subject_is_decoded(value, expected):
    assert parse_headers(b"Subject: " + value + b"\r\n\r\n").subject == expected


def test_undeclared_header_charset_is_detected_only_in_the_child():
    raw = "Subject: Счёт за январь готов\n\nHello".encode("cp1251")
    assert parse_headers(raw).has_undeclared_charset and not isolated_parser.can_parse_in_process(raw)
    assert parse_mail(raw).subject == "Счёт за январь готов"
    assert parse_mail(raw).fingerprint == parse_headers(raw).fingerprint


def test_binary_header_does_not_stop_the_parser():
    assert parse_mail(b"Subject: \x01\x02\x03\x80\x81\x00\n\nHello").text == "Hello"


def test_fingerprint_equals_that_of_the_released_version():
    raw = b"From: J\xfcrgen <j@example.org>\nSubject: =?latin1?q?5_=80?=\nMessage-ID: <1@example.org>\n\n"
    assert parse_headers(raw).fingerprint == "b95a9ce66850ef64f0494ce6"


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("Berg, Anna <a@x.org>, Li, Bo <b@x.org>", ["Berg, Anna <a@x.org>", "Li, Bo <b@x.org>"]),
        ('"Berg; <z@x.org>, A" <a@x.org>;b@x.org (Bo)', ["Berg; <z@x.org>, A <a@x.org>", "Bo <b@x.org>"]),
        ("Team: a@x.org, Bo <b@x.org>; c@x.org", ["a@x.org", "Bo <b@x.org>", "c@x.org"]),
        ("=?utf-8?q?Berg,_A?= <a@x.org> Bo <b@x.org>", ["Berg, A <a@x.org>", "Bo <b@x.org>"]),
        ("a@x.org 'b@x.org',, \"c@x.org\"", ["a@x.org", "b@x.org", "c@x.org"]),
        ('"Anna <a@x.org>, <b@x.org', ['"Anna <a@x.org>', "b@x.org"]),
        ("undisclosed-recipients:;", ["undisclosed-recipients:;"]),
    ],
)
def test_address_list_keeps_every_recipient(value, expected):
    assert list(map(str, parse_address_list(value))) == expected


def test_random_address_lists_keep_every_recipient():
    generator = random.Random(15)
    forms = ["{}", "<{}>", "Bo Li <{}>", "Li, Bo <{}>", '"Li, Bo (z@x.org)" <{}>', "z@x.org <{}>", "{} (Li, Bo)"]
    for _ in range(300):
        addresses = [f"user{number}@x.org" for number in range(generator.randint(1, 6))]
        items = [
            generator.choice(forms).format(address) + generator.choice([",", "; ", ", ,"]) for address in addresses
        ]
        assert [recipient.address for recipient in parse_address_list("".join(items))] == addresses, items


def test_long_and_repeated_recipient_headers_are_read_whole():
    recipients = ",\n ".join(f"user{number}@example.org" for number in range(600))
    mail = parse_headers(f"To: {recipients}\nTo: last@example.org\nCc: copy@example.org\n\n".encode())
    assert mail.to[-2:] == (Address("", "last@example.org"), Address("", "copy@example.org"))
    assert "last@example.org\nCc: copy@example.org" in str(mail)
    assert "user1@example.org, and 599 more\n" in mail.format_text(2)
