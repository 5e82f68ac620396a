import pytest
from hypothesis import given
from hypothesis import strategies as st

from harken.integrations.mail.filters import matches_sender_address
from harken.integrations.mail.message import parse_headers
from harken.skills.wake_rules import MailFilter


def is_address_match(pattern, from_header):
    return matches_sender_address(MailFilter(sender=pattern), parse_headers(f"From: {from_header}\n\n".encode()))


@pytest.mark.parametrize("pattern", ["notary", "notary@example.org", "@example.org", "Notary <notary@example.org>"])
@pytest.mark.parametrize(
    "from_header",
    [
        "Notary <x@evil.example>",
        '"notary@example.org" <x@evil.example>',
        "notary@example.org <x@evil.example>",
        '"Notary <notary@example.org>" <x@evil.example>',
        '"Office, Notary <notary@example.org>" <x@evil.example>',
        "Notary <notary@example.org> <x@evil.example>",
        "notary@example.org, Office <x@evil.example>",
        "x@evil.example (Office, <notary@example.org>)",
        "=?utf-8?q?Notary_=3Cnotary=40example=2Eorg=3E?= <x@evil.example>",
        "Notary",
    ],
)
def test_display_name_does_not_match(pattern, from_header):
    assert not is_address_match(pattern, from_header)


@pytest.mark.parametrize(
    "pattern", ["berg", "Anna Berg", "@example.org", "BERG.ANNA@example.org", "A. <berg.anna@example.org>", ()]
)
def test_address_matches(pattern):
    assert is_address_match(pattern, '"Office, Front desk" <berg.anna@example.org>')


@given(st.lists(st.sampled_from(["notary@example.org", "<", ">", ",", " ", "(", ")", ";", ":", '\\"', "@"])))
def test_no_quoted_display_name_changes_the_address(fragments):
    header = f'From: "{"".join(fragments)}" <x@evil.example>\n\n'
    assert parse_headers(header.encode()).sender.address == "x@evil.example"
