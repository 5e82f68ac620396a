import pytest
from hypothesis import given
from hypothesis import strategies as st

from harken.integrations.mail.message import parse_headers, parse_mail
from tests.support import bounces
from tests.support.dovecot import build_mail

MESSAGE_ID = "<5f2c@example.org>"
NOTICE_ID = f"<{'3e' * 16}.harken-notice@example.org>"


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
@pytest.mark.parametrize("build_bounce", bounces.BOUNCE_BUILDERS)
def test_failure_has_original_id_and_reason_without_returned_text(build_bounce, line_end):
    raw = build_bounce(MESSAGE_ID).replace(b"\n", line_end)
    parsed = parse_mail(raw)
    (status,) = parsed.bounce.statuses
    assert parse_headers(raw).bounce_headers and parsed.is_automatic
    assert MESSAGE_ID in parsed.bounce.original_ids
    assert status.action == "failed"
    assert bounces.DIAGNOSTIC in status.reason and "Private" not in status.reason


@pytest.mark.parametrize("build_bounce", bounces.BOUNCE_BUILDERS)
def test_bounce_of_notice_is_hidden_from_mail_operations(build_bounce):
    assert parse_mail(build_bounce(NOTICE_ID)).is_notice


def test_report_keeps_action_of_each_recipient():
    statuses = [bounces.build_status(action, f"{action}@example.com") for action in ("delivered", "Delayed", "failed")]
    bounce = parse_mail(bounces.build_postfix_bounce(MESSAGE_ID, *statuses)).bounce
    assert [(status.address, status.action) for status in bounce.statuses] == [
        ("Delayed@example.com", "delayed"),
        ("failed@example.com", "failed"),
    ]


@pytest.mark.parametrize(
    ("explanation", "expected_action"),
    [
        ("Your message has not yet been\ndelivered after 24 hours.", "delayed"),
        ("THIS IS A WARNING MESSAGE ONLY.\n451 4.4.1 No answer", "delayed"),
        ("451 4.4.1 No answer. It was delayed for 5 days, and I've given up.", "failed"),
        ("Subject: Rent is delayed\nNo such user.", "failed"),
    ],
)
def test_plain_text_delay_is_distinguished_from_failure(explanation, expected_action):
    headers = bounces.build_headers("MAILER-DAEMON", "Status")
    (status,) = parse_mail(bounces.build_plain_bounce(headers, explanation, "", MESSAGE_ID)).bounce.statuses
    assert status.action == expected_action


@pytest.mark.parametrize(
    "raw",
    [
        build_mail("Away", "Call 555 1234.", In_Reply_To=MESSAGE_ID, Auto_Submitted="auto-replied", Return_Path="<>"),
        build_mail(
            "Away", "Back in May.", "postmaster@example.com", In_Reply_To=MESSAGE_ID, Auto_Submitted="auto-generated"
        ),
        build_mail(
            "Re: Block", f"We fixed the {bounces.DIAGNOSTIC}.", "postmaster@example.com", In_Reply_To=MESSAGE_ID
        ),
        build_mail("Fwd: failure notice", bounces.build_qmail_bounce(MESSAGE_ID).decode()),
        build_mail("Hello", sender="MAILER-DAEMON <anna@example.com>", In_Reply_To=MESSAGE_ID),
        bounces.build_postfix_bounce(MESSAGE_ID, bounces.build_status("relayed")),
        bounces.build_report(
            bounces.build_headers(bounces.RECIPIENT, "Read"),
            ("text/plain", "It was displayed."),
            ("message/disposition-notification", f"Original-Message-ID: {MESSAGE_ID}\n"),
            report_type="disposition-notification",
        ),
    ],
    ids=["away", "postmaster away", "postmaster reply", "forward", "display name", "success", "read receipt"],
)
def test_other_mail_is_no_bounce(raw):
    assert parse_mail(raw).bounce is None


def test_id_quoted_in_returned_body_is_not_the_original():
    raw = bounces.build_qmail_bounce("<other@example.org>") + f"\nMessage-ID: {MESSAGE_ID}\n".encode()
    assert parse_mail(raw).bounce.original_ids == ("<other@example.org>",)


@given(st.integers(0, 900))
def test_truncated_report_is_still_a_failure(length):
    raw = bounces.build_postfix_bounce(MESSAGE_ID)
    bounce = parse_mail(raw[: raw.index(b"\n\n") + length]).bounce
    assert bounce is None or {status.action for status in bounce.statuses} == {"failed"}
