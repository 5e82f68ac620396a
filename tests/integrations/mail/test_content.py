import base64
import hashlib
import struct

import pytest
from asn1crypto.cms import ContentInfo

from harken.integrations.mail import isolated_parser
from harken.integrations.mail.content import ENCRYPTED_WARNING
from harken.integrations.mail.message import parse_mail, read_attachment
from harken.integrations.mail.mime_parts import MAX_HTML_LENGTH


def build_part(content_type, body, headers=""):
    return f"{headers}Content-Type: {content_type}\n\n{body}"


def build_binary_part(content_type, content):
    return build_part(content_type, base64.encodebytes(content).decode(), "Content-Transfer-Encoding: base64\n")


def build_multipart(subtype, *parts):
    boundary = hashlib.sha256(repr(parts).encode()).hexdigest()[:12]
    body = "".join(f"--{boundary}\n{part}\n" for part in parts)
    return build_part(f"multipart/{subtype}; boundary={boundary}", f"{body}--{boundary}--\n")


def build_calendar(*lines, method="REQUEST"):
    event = "\n".join(["BEGIN:VEVENT", "UID:1", "SUMMARY:Choir", *lines, "END:VEVENT"])
    return build_part("text/calendar", f"BEGIN:VCALENDAR\nMETHOD:{method}\n{event}\nEND:VCALENDAR\n")


PDF = build_binary_part("application/pdf; name=lease.pdf", b"%PDF lease")


@pytest.mark.parametrize(
    ("plain", "html", "expected"),
    [
        ("View this mail in a browser.", "<p>Gate B7", "Gate B7"),
        ("Your code is", "<p>Your code is 4471", "Your code is 4471"),
        ("Now 30 20", "Now <s>30</s> 20", "Now ~~30~~ 20"),
        ("See *you* there", "See <b>you</b> there", "See *you* there"),
        ("Platform open", "<p>Platform closed", "Platform closed"),
        ("Change 3", "<p>Change -3%", "Change -3%"),
        ("Leeds to York", "<p>York to Leeds", "York to Leeds"),
        ("It is not due", "<p>It is due", "It is due"),
        ("Gate B7", "<img src=cid:1>", "Gate B7"),
    ],
)
def test_alternative_with_more_content_is_selected(plain, html, expected):
    raw = build_multipart("alternative", build_part("text/plain", plain), build_part("text/html", html))
    assert parse_mail(raw.encode()).text == expected


def test_text_around_an_inline_file_is_read_whole():
    rich = build_multipart("mixed", build_part("text/html", "<p>Before it"), PDF, build_part("text/html", "<p>After"))
    raw = build_multipart(
        "signed", build_multipart("alternative", build_part("text/plain", "Before it"), rich)
    ).encode()
    assert parse_mail(raw).text == "Before it\n\nAfter"
    assert read_attachment(raw, 0) == b"%PDF lease"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("DTSTART;TZID=Europe/Lisbon:20270705T190000", "Start: Mon 2027-07-05 19:00 Europe/Lisbon (UTC+01:00)"),
        ("DTSTART;TZID=Tokyo Standard Time:20270705T190000", "19:00 Tokyo Standard Time (UTC+09:00)"),
        ("DTSTART;TZID=Atlantis:20270705T190000", "19:00 in the unknown zone Atlantis"),
        ("DTEND;VALUE=DATE:20270707", "End: Tue 2027-07-06, all day"),
        ("DTSTART:soon", "Start: soon (not a valid time)"),
        (r"LOCATION:Hall 2\, Leeds", "Location: Hall 2, Leeds"),
        ("RRULE:FREQ=WEEKLY;BYDAY=MO", "Repeats: FREQ=WEEKLY;BYDAY=MO"),
        ("DURATION:PT90M", "Duration: 1:30:00"),
        ("ATTENDEE;CN=Bo;PARTSTAT=DECLINED:mailto:bo@x.org", "Attendees: Bo <bo@x.org> (declined)"),
        ("DESCRIPTION:Door code 77", "Description: Door code 77"),
    ],
)
def test_invitation_is_described(line, expected):
    raw = build_multipart("alternative", build_part("text/plain", "Come along."), build_calendar(line)).encode()
    text = parse_mail(raw).text
    assert text.startswith("Invitation: Choir") and expected in text and text.endswith("Come along.")
    assert not isolated_parser.can_parse_in_process(raw)


def test_cancellation_is_marked():
    assert parse_mail(build_calendar(method="CANCEL").encode()).text == "Cancelled event: Choir"


@pytest.mark.parametrize("content_type", ["text/calendar", "application/ms-tnef", "application/pkcs7-mime"])
def test_invalid_container_does_not_affect_other_parts(content_type):
    mail = parse_mail(
        build_multipart("mixed", build_part("text/plain", "Hi"), build_part(content_type, "broken")).encode()
    )
    assert mail.text == "Hi" and len(mail.attachments) == 1 and mail.attachments[0].name in mail.warnings[0]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda message: build_part("message/rfc822", message),
        lambda message: build_binary_part("message/rfc822", message.encode()),
        lambda message: build_binary_part("application/octet-stream; name=Lease.eml", message.encode()),
    ],
)
def test_files_of_attached_messages_are_reachable(wrap):
    inner = "Subject: Lease\n" + build_multipart("mixed", build_part("text/plain", "Sign it."), PDF)
    raw = build_multipart("mixed", build_part("message/rfc822", "Subject: Fwd\n" + wrap(inner))).encode()
    names = list(map(str, parse_mail(raw).attachments))
    assert names == ["Fwd.eml", "Lease.eml (in Fwd.eml)", "lease.pdf (in Lease.eml)"]
    assert "Sign it." in read_attachment(raw, 1) and read_attachment(raw, 2) == b"%PDF lease"


def test_notice_in_an_encoded_attachment_is_recognised():
    notice = f"Message-ID: <{'a' * 32}.harken-notice@example.org>\n\nApprove?".encode()
    assert parse_mail(build_binary_part("application/octet-stream; name=a.eml", notice).encode()).is_notice


def test_digest_shows_each_message():
    text = parse_mail(build_multipart("digest", "\nSubject: One\n\nFirst", "\nSubject: Two\n\nSecond").encode()).text
    assert "Subject: One\n\nFirst" in text and "Subject: Two\n\nSecond" in text


def test_free_text_in_a_delivery_status_is_read():
    report = build_part("message/delivery-status", "The mailbox is full\n\nAction: failed\n")
    assert parse_mail(build_multipart("report", report).encode()).text == "The mailbox is full\n\nAction: failed"


def test_read_receipt_shows_its_fields():
    report = build_part("message/disposition-notification", "Disposition: manual-action; displayed\n")
    assert "displayed" in parse_mail(build_multipart("report", report).encode()).text


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ("; name*0*=utf-8''M%C3; name*1*=%A4rz; name*2=.pdf", "März.pdf"),
        ("; name*=iso-8859-1'de'5%80.pdf", "5€.pdf"),
        ('; name="=?gb2312?B?6UY=?=.pdf"', "镕.pdf"),
        ('; name="Łódź.pdf"', "Łódź.pdf"),
        ("", "(unnamed).pdf"),
    ],
)
def test_file_name_is_decoded(parameters, expected):
    assert parse_mail(build_part(f"application/pdf{parameters}", "x").encode()).attachments[0].name == expected


def test_flowed_text_is_unwrapped():
    body = "See https://x.example/lo \nng now\n>> a  \n>> b\n From me\n-- \nBo"
    raw = build_part("text/plain; format=flowed; delsp=yes", body).encode()
    assert parse_mail(raw).text == "See https://x.example/long now\n>> a b\nFrom me\n-- \nBo"


def test_winmail_is_unpacked():
    def encode_attribute(level, name, value_type, value):
        return struct.pack("<BHHI", level, name, value_type, len(value)) + value + struct.pack("<H", sum(value))

    attributes = [
        (1, 0x800C, 2, b"Agenda\0"),
        (2, 0x9002, 6, bytes(14)),
        (2, 0x8010, 1, b"a.pdf\0"),
        (2, 0x800F, 6, b"%PDF"),
    ]
    tnef = struct.pack("<IH", 0x223E9F78, 1) + b"".join(encode_attribute(*attribute) for attribute in attributes)
    raw = build_binary_part("application/ms-tnef; name=winmail.dat", tnef).encode()
    assert (parse_mail(raw).text, parse_mail(raw).attachments[0].name, read_attachment(raw, 0)) == (
        "Agenda",
        "a.pdf",
        b"%PDF",
    )


def test_opaque_signature_is_unpacked():
    content = {"content_type": "data", "content": b"Content-Type: text/plain\r\n\r\nSigned text"}
    signed_data = {"version": "v1", "digest_algorithms": [], "encap_content_info": content, "signer_infos": []}
    der = ContentInfo({"content_type": "signed_data", "content": signed_data}).dump()
    assert parse_mail(build_binary_part("application/x-pkcs7-mime", der).encode()).text == "Signed text"


@pytest.mark.parametrize(
    "raw",
    [
        build_multipart("encrypted", build_part("application/pgp-encrypted", "Version: 1"), PDF),
        build_part("text/plain", "-----BEGIN PGP MESSAGE-----\nabc"),
        build_binary_part("application/pkcs7-mime", bytes.fromhex("300b06092a864886f70d010703")),
    ],
)
def test_encryption_is_reported(raw):
    assert parse_mail(raw.encode()).warnings == (ENCRYPTED_WARNING,)


def test_guessed_charset_and_truncation_are_reported():
    guessed = parse_mail("Subject: x\n\nПривет, это счёт за январь".encode("cp1251"))
    assert guessed.text.startswith("Привет") and "cp1251" in guessed.warnings[0]
    assert f"{MAX_HTML_LENGTH:,}" in parse_mail(build_part("text/html", "a" + " " * 2**20).encode()).warnings[0]
