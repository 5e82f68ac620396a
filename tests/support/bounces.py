"""Bounces in the formats of common mail servers. Each builder takes the Message-ID of the returned mail."""

import base64
from email.utils import make_msgid

RECIPIENT = "marta@example.com"
DIAGNOSTIC = "550 5.1.1 Mailbox was closed"


def build_headers(sender, subject, *extra_lines):
    """Return the header lines of a bounce, with a new Message-ID."""
    lines = [f"From: {sender}", "To: me@example.org", f"Subject: {subject}", *extra_lines]
    return "\n".join([*lines, f"Message-ID: {make_msgid(domain='mx.example.org')}"]) + "\n"


def build_returned_headers(message_id):
    """Return the headers of the undeliverable mail `message_id`, as a bounce quotes them."""
    return f"Received: by mx.example.org\nFrom: me@example.org\nSubject: Rent is delayed\nMessage-ID:\n {message_id}\n"


def build_status(action="failed", recipient=RECIPIENT, diagnostic=DIAGNOSTIC):
    """Return the delivery status fields for one `recipient`."""
    return f"Final-Recipient: rfc822; {recipient}\nAction: {action}\nDiagnostic-Code: smtp;\n {diagnostic}\n"


def build_report(headers, *parts, report_type="delivery-status"):
    """Return a multipart/report mail. Each of `parts` is (Content-Type value and further header lines, content)."""
    body = "".join(f"--b\nContent-Type: {content_type}\n\n{content}\n" for content_type, content in parts)
    return f'{headers}Content-Type: multipart/report; report-type={report_type}; boundary="b"\n\n{body}--b--\n'.encode()


def build_postfix_bounce(message_id, *statuses):
    """Return a Postfix bounce with `statuses`, which has `message_id` only in the returned headers."""
    return build_report(
        build_headers("MAILER-DAEMON@example.org (Mail Delivery System)", "Returned", "Auto-Submitted: auto-replied"),
        ("text/plain", "This is the mail system at host mx.example.org."),
        (
            "message/delivery-status",
            "\n".join(["Reporting-MTA: dns; mx.example.org\n", *(statuses or [build_status()])]),
        ),
        ("text/rfc822-headers", build_returned_headers(message_id)),
    )


def build_gmail_bounce(message_id):
    """Return a Gmail bounce, which is threaded as a reply to `message_id`."""
    extra_lines = (f"X-Failed-Recipients: {RECIPIENT}", f"In-Reply-To: {message_id}", f"References: {message_id}")
    related = "--r\nContent-Type: text/html\n\n<h2>Address not found</h2>\n--r\nContent-Type: image/png\n\nAA\n--r--"
    return build_report(
        build_headers("Mail Delivery Subsystem <mailer-daemon@googlemail.com>", "Failure", *extra_lines),
        ('multipart/related; boundary="r"', related),
        ("message/delivery-status", f"Reporting-MTA: dns; googlemail.com\n\n{build_status()}"),
        ("message/rfc822", build_returned_headers(message_id) + "\nPrivate text."),
    )


def build_exchange_bounce(message_id):
    """Return an Exchange Online bounce, in which the returned mail's Message-ID has been replaced."""
    returned = build_returned_headers("<AM0@outlook.example>") + f"X-Microsoft-Original-Message-ID: {message_id}\n"
    return build_report(
        build_headers("Microsoft Outlook <MicrosoftExchange329e@example.org>", "Unzustellbar: Rent is delayed"),
        ("text/plain", "Fehler bei der Zustellung."),
        ("message/delivery-status", f"Reporting-MTA: dns;outlook.example\n\n{build_status()}"),
        ("message/rfc822", returned + "\nPrivate text."),
    )


def build_encoded_bounce(message_id):
    """Return an RFC 6533 report whose returned headers are in base64."""
    returned = base64.encodebytes(build_returned_headers(message_id).encode()).decode()
    return build_report(
        build_headers("postmaster@example.com", "Undeliverable"),
        ("text/plain", "Sorry."),
        ("message/global-delivery-status", f"Reporting-MTA: dns; mx.example.com\n\n{build_status()}"),
        ("text/rfc822-headers\nContent-Transfer-Encoding: base64", returned),
        report_type="global-delivery-status",
    )


def build_plain_bounce(headers, explanation, separator, message_id):
    """Return a non-MIME bounce, in which the returned mail follows `explanation` and `separator`."""
    returned = build_returned_headers(message_id)
    return f"{headers}\n{explanation}\n\n{separator}\n\n{returned}\nPrivate text. We will keep trying.\n".encode()


def build_exim_bounce(message_id):
    """Return a plain-text Exim bounce."""
    headers = build_headers("Mailer-Daemon@example.org", "Mail delivery failed", f"X-Failed-Recipients: {RECIPIENT}")
    separator = "------ This is a copy of the message, including all the headers. ------"
    return build_plain_bounce(headers, f"  {RECIPIENT}\n    {DIAGNOSTIC}", separator, message_id)


def build_qmail_bounce(message_id):
    """Return a qmail bounce, which has no Message-ID and no header that marks it as automatic."""
    headers = "From: MAILER-DAEMON@example.org\nSubject: failure notice\n"
    explanation = f"Hi. This is the qmail-send program.\n\n<{RECIPIENT}>:\nRemote host said: {DIAGNOSTIC}"
    return build_plain_bounce(headers, explanation, "--- Below this line is a copy of the message.", message_id)


def build_postmaster_bounce(message_id):
    """Return a plain-text bounce from a postmaster, with an empty Return-Path."""
    headers = build_headers("postmaster@example.com", "Returned mail", "Return-Path: <>")
    return build_plain_bounce(headers, DIAGNOSTIC, "----- Original message -----", message_id)


BOUNCE_BUILDERS = [
    build_postfix_bounce,
    build_gmail_bounce,
    build_exchange_bounce,
    build_encoded_bounce,
    build_exim_bounce,
    build_qmail_bounce,
    build_postmaster_bounce,
]
