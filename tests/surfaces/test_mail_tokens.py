from contextlib import aclosing, closing
from unittest.mock import AsyncMock

import pytest

from harken.common.errors import HarkenError
from harken.config import loader
from harken.config.surfaces import EmailSettings
from harken.integrations.mail.message import parse_headers, parse_mail
from harken.integrations.mail.surface import EmailSurface, find_reply_token
from harken.net import credentials
from harken.net.credentials import Credential
from tests.support.dovecot import build_mail
from tests.support.imap_proxy import ImapProxy

TOKEN = "5c" * 16
TOKEN_ID = f"<{TOKEN}.harken-notice@example.org>"
SERVER_ID = "<0001@server.example>"
OWNER = "me@phone.example"


@pytest.mark.parametrize(
    ("in_reply_to", "references", "expected_token"),
    [
        (TOKEN_ID, None, TOKEN),
        (SERVER_ID, f"{TOKEN_ID} {SERVER_ID}", TOKEN),
        (SERVER_ID, TOKEN_ID, TOKEN),
        (SERVER_ID, SERVER_ID, None),
        (None, TOKEN_ID, None),
        ("<colleague@example.com>", f"{TOKEN_ID} <forward@example.org> <colleague@example.com>", None),
    ],
)
def test_only_direct_reply_with_token_is_accepted(in_reply_to, references, expected_token):
    reply = parse_headers(build_mail("Re: Approve", In_Reply_To=in_reply_to, References=references))
    assert find_reply_token(reply) == expected_token


def test_notice_that_quotes_an_smtp_error_is_not_a_bounce():
    headers = {"References": TOKEN_ID, "X_Harken_Notice": "1", "Auto_Submitted": "auto-generated"}
    assert (
        parse_mail(build_mail("Not delivered", "550 5.1.1 Unknown user", Message_ID=TOKEN_ID, **headers)).bounce is None
    )


async def test_listener_renews_credential_and_retries_withheld_headers(dovecot, monkeypatch):
    issue_credential = AsyncMock(return_value=Credential("pw"))
    monkeypatch.setattr(credentials, "load_credential", issue_credential)
    empty_replies = iter(["OK done"])
    with closing(ImapProxy(dovecot)) as proxy:
        proxy.intercept_command = lambda command: "HEADER.FIELDS" in command and next(empty_replies, None)
        account = loader.parse_config(dovecot.table(port=proxy.port)).mail["personal"]
        surface = EmailSurface(None, EmailSettings(account="personal", to=OWNER), account)
        dovecot.deliver(build_mail("Re: Approve", "Yes", OWNER, In_Reply_To=TOKEN_ID))
        with pytest.raises(HarkenError, match=r"\b1\b.*INBOX") as raised:
            await anext(surface.listen("0 0"))
        assert raised.value.is_transient
        async with aclosing(surface.listen("0 0")) as stream:
            assert (await anext(stream)).token == TOKEN
    assert issue_credential.await_count == 4  # Two listeners with two connections each.
