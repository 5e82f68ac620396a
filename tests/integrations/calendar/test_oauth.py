"""OAuth for Google's CalDAV, against the simulated provider and authorisation server."""

from contextlib import closing
from urllib.parse import urlsplit

import httpx
import pytest

from harken.common import redaction
from harken.common.errors import HarkenError
from harken.config import loader
from harken.doctor import connection_checks
from harken.doctor.check_result import run_check
from harken.integrations.calendar.dav import DavClient, ResponseError
from harken.security import secrets
from tests.support.caldav_proxy import CaldavProxy
from tests.support.dovecot import USER

LOGIN_COMMAND = "`harken secret login calendar.home`"


def run_doctor_check(session):
    session.home.config.write_text(session.table)
    return run_check(
        "calendar.home",
        connection_checks.check_calendar(session.home, "calendar.home", session.config.calendar["home"]),
    )


async def test_token_is_reused_refreshed_and_reported_when_revoked(session):
    session.use_provider("google")
    authority = session.authority
    session.radicale.put_events("a", "UID:vet\nSUMMARY:Vet\nDTSTART:20400307T080000Z\nDTEND:20400307T083000Z")
    assert await session.list_rows() == ["Wed 07 Mar 2040 09:00 to 09:30 | Vet"]
    refresh_count = authority.refresh_count
    finding = await run_doctor_check(session)
    assert finding.state == "ok" and "OAuth" in finding.detail and USER in finding.detail
    assert authority.refresh_count == refresh_count

    authority.access_tokens.clear()
    await session.call("add_event", title="Swim", start="friday")
    assert authority.refresh_count == refresh_count + 1
    (access_token,) = authority.access_tokens
    assert redaction.redact_text(access_token) == redaction.REDACTED

    authority.revoke_tokens()
    finding = await run_doctor_check(session)
    assert finding.state == "failed" and "revoked" in finding.detail and LOGIN_COMMAND in finding.remediation
    assert not [token for token in authority.issued_tokens if token in repr(finding)]


async def test_partial_listing_gives_the_sign_in_advice(session, tmp_path):
    session.use_provider("google")
    (session.home.secrets / "calendar.home").write_text("revoked-token")
    session.config = loader.parse_config(f'{session.table}[calendar.files]\nfile = "{tmp_path}"')
    assert LOGIN_COMMAND in (await session.list_rows())[0]


async def test_token_is_not_sent_to_another_origin(session):
    session.use_provider("google")
    with closing(CaldavProxy(session.radicale)) as other_server:
        session.proxy.handlers = [lambda *_: httpx.Response(307, headers={"Location": other_server.url})]
        with pytest.raises(HarkenError, match=urlsplit(other_server.url).netloc):
            await session.list_rows()
    assert other_server.requests == []


async def test_token_is_not_sent_to_a_sibling_host(session):
    def record_request(request):
        hosts.append(request.url.host)
        return httpx.Response(307, headers={"Location": "https://other.example.org/"})

    hosts = []
    session.use_provider("google")
    settings = session.config.calendar["home"].model_copy(update={"caldav": "https://dav.example.org/"})
    async with httpx.AsyncClient(transport=httpx.MockTransport(record_request)) as transport:
        client = DavClient(session.home, "calendar.home", settings, transport)
        with pytest.raises(ResponseError, match=r"other\.example\.org"):
            await client.fetch_response("GET", client.base_url)
    assert hosts == ["dav.example.org"]


async def test_disabled_api_is_reported(session):
    session.use_provider("google")
    session.proxy.handlers = [lambda *_: httpx.Response(403)]
    with pytest.raises(HarkenError) as raised:
        await session.list_rows()
    assert "CalDAV API" in raised.value.remediation and LOGIN_COMMAND in raised.value.remediation


async def test_password_for_google_gets_advice_to_use_oauth(session):
    secrets.store_secret(session.home, "calendar.home", "app-password", in_file=True)
    session.proxy.reset("google", session.authority)
    with pytest.raises(HarkenError) as raised:
        await session.list_rows()
    assert "[calendar.home.oauth]" in raised.value.remediation and LOGIN_COMMAND in raised.value.remediation


@pytest.mark.parametrize(
    ("table", "provider", "invalid_key", "expected_value"),
    [
        ('url = "https://example.org/a.ics"', "google", (), "`oauth`.*`caldav`"),
        ('caldav = "https://example.org"\nuser = "u"', "microsoft", ("oauth", "provider"), "google"),
        ('caldav = "http://example.org"\nuser = "u"', "google", ("caldav",), "https://"),
    ],
)
def test_invalid_oauth_settings_are_refused(table, provider, invalid_key, expected_value):
    with pytest.raises(loader.ConfigError, match=expected_value) as raised:
        loader.parse_config(f'[calendar.a]\n{table}\n[calendar.a.oauth]\nprovider = "{provider}"\nclient_id = "x"')
    assert raised.value.invalid_keys == {("calendar", "a", *invalid_key)}
