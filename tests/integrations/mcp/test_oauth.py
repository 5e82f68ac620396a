"""OAuth for remote MCP servers, against the MCP SDK's own server and authorization server."""

import asyncio
import subprocess
import tarfile
import threading
from contextlib import closing

import httpx2
import pytest
from mcp.shared.auth import OAuthClientInformationFull

from harken.cli.main import build_parser
from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.common.redaction import REDACTED
from harken.config import loader
from harken.config.mcp import DEFAULT_REDIRECT_URI, McpServer
from harken.doctor.mcp_checks import check_mcp_server
from harken.integrations.mcp import oauth_login
from harken.integrations.mcp.connection import Connection
from harken.integrations.mcp.token_store import TokenStore
from harken.security import secrets
from tests.support.daemon import COMMAND
from tests.support.mcp_http_server import HttpMcpServer
from tests.support.model import call_operation
from tests.support.notices import wait_for_recovery
from tests.support.waiting import find_free_port

LOGIN_COMMAND = "`harken mcp login notes`"


@pytest.fixture(scope="module")
def shared_server():
    with closing(HttpMcpServer(requires_oauth=True)) as server:
        yield server


@pytest.fixture
def server(shared_server):
    shared_server.provider.__init__()
    shared_server.overrides.clear()
    shared_server.requests.clear()
    return shared_server


@pytest.fixture
def keyring(monkeypatch):
    """A keyring in memory. Setting its key "is_locked" makes every access fail."""
    entries = {}

    def call_keyring(action, name, value=""):
        if entries.get("is_locked"):
            raise secrets.KeyringUnavailableError("The keyring is locked.")
        if action == "set":
            entries[name] = value
        if action == "delete":
            entries.pop(name, None)
        return entries.get(name, "")

    monkeypatch.setattr(secrets, "_call_keyring", call_keyring)
    return entries


@pytest.fixture
def home(tmp_path, keyring, monkeypatch):
    """A home whose "browser" follows every redirect, and whose standard input is not read."""
    monkeypatch.setattr(
        oauth_login.webbrowser, "open", lambda url: httpx2.get(url, follow_redirects=True, trust_env=False)
    )
    monkeypatch.setattr(oauth_login, "_forward_pasted_urls", lambda *_: None)
    monkeypatch.setenv("BROWSER", "stand-in")
    return Home(tmp_path / "home").create()


async def run_command(home, *argv):
    arguments = build_parser("mcp").parse_args(["mcp", *argv])
    await asyncio.to_thread(arguments.command, home, arguments)


async def log_in(home, server, *options, oauth_table=""):
    home.config.write_text(f'[mcp.notes]\nurl = "{server.url}"\n{oauth_table}')
    await run_command(home, "login", "notes", *options)
    return loader.load_config(home).mcp["notes"]


def log_in_by_pasting(harken):
    """Sign in as an owner does whose browser cannot reach the callback's port."""
    command = [COMMAND, "mcp", "login", "mcp.notes", "--file"]
    with subprocess.Popen(command, env=harken.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        watchdog = threading.Timer(60, process.kill)
        watchdog.start()
        authorization_url = next(line for line in process.stdout if line.startswith("http")).strip()
        callback_url = httpx2.get(authorization_url, trust_env=False).headers["Location"]
        process.stdin.write(f"http://127.0.0.1/?state=wrong\n{callback_url}\n")
        process.stdin.flush()
        output = process.stdout.read()
        watchdog.cancel()
    assert process.returncode == 0, output
    return output


def test_daemon_refreshes_tokens_keeps_them_secret_and_reports_revocation_once(environment, server):
    harken = environment.harken
    environment.configure(f'[mcp.notes]\nurl = "{server.url}"\n[[gate.allow]]\ntarget = "mcp.notes"')
    show_credentials = call_operation("mcp__notes__show_credentials")
    assert LOGIN_COMMAND in environment.list_results(environment.run_request(show_credentials))[0]

    output = log_in_by_pasting(harken)
    assert "not the address" in output and "3 tools" in output
    wait_for_recovery(harken, "mcp.notes")

    server.provider.access_tokens.clear()
    assert environment.list_results(environment.run_request(show_credentials)) == [f"ok: Bearer {REDACTED}"]
    harken.restart()
    server.provider.access_tokens.clear()
    assert environment.list_results(environment.run_request(show_credentials)) == [f"ok: Bearer {REDACTED}"]
    assert server.provider.refresh_count == 2

    server.provider.revoke_grants()
    for _ in range(2):
        (result,) = environment.list_results(environment.run_request(show_credentials))
        assert result.startswith("failed") and "revoked" in result and LOGIN_COMMAND in result
    (notice,) = harken.list_notices("health", "revoked")
    assert LOGIN_COMMAND in notice["body"]

    backup_path = harken.directory / "backup.tar.gz"
    harken.run_cli("backup", backup_path, "--secrets")
    with tarfile.open(backup_path) as archive:
        contents = [archive.extractfile(member).read() for member in archive if member.isfile()]
    files = [path for path in harken.home.root.rglob("*") if path.is_file() and path.parent != harken.home.secrets]
    contents += [path.read_bytes() for path in files]
    contents += [
        text.encode() for text in (output, harken.log, *(request.raw for request in environment.model.requests))
    ]
    assert not [token for token in server.provider.issued_tokens if token.encode() in b"".join(contents)]


async def test_concurrent_clients_use_a_rotating_refresh_token_once(home, server, keyring):
    settings = await log_in(home, server)
    assert list(keyring) == ["mcp.notes.oauth-tokens"] and not home.secrets.exists()
    server.provider.access_tokens.clear()
    statuses = await asyncio.gather(*(check_mcp_server(home, "notes", settings) for _ in range(3)))
    assert all("3 tools" in status for status in statuses)
    assert server.provider.refresh_count == 1


async def test_doctor_distinguishes_an_outage_from_a_revoked_grant(home, server):
    settings = await log_in(home, server)
    server.provider.access_tokens.clear()
    server.reject("/token", 503)
    with pytest.raises(HarkenError) as outage:
        await check_mcp_server(home, "notes", settings)
    assert outage.value.is_transient and LOGIN_COMMAND not in str(outage.value)
    assert TokenStore(home, "notes").read_record().tokens.refresh_token in server.provider.refresh_tokens

    server.overrides.clear()
    await log_in(home, server)
    server.provider.revoke_grants()
    with pytest.raises(HarkenError, match="revoked") as revocation:
        await check_mcp_server(home, "notes", settings)
    assert LOGIN_COMMAND in revocation.value.remediation and not revocation.value.is_transient


async def test_tokens_are_not_sent_after_a_url_change_or_a_redirect(home, server, site):
    settings = await log_in(home, server)
    authorization_headers = []

    def record_request(request):
        authorization_headers.append(request.headers["Authorization"])
        return 401, {}, ""

    site.pages["/mcp"] = record_request
    with pytest.raises(HarkenError, match="harken mcp login notes"):
        await check_mcp_server(home, "notes", McpServer(url=f"{site.url}/mcp"))
    for method in ("server/discover", "/mcp"):
        server.reject(method, 307, {"Location": f"{site.url}/mcp"})
    with pytest.raises(HarkenError):
        await check_mcp_server(home, "notes", settings)
    assert set(authorization_headers) == {None}


async def test_missing_scope_names_the_option_that_requests_it(home, server):
    connection = Connection(home, "notes", await log_in(home, server))
    await connection.list_tools()
    challenge = 'Bearer error="insufficient_scope", scope="notes:write $(date)"'
    server.reject("tools/call", 403, {"WWW-Authenticate": challenge})
    with pytest.raises(HarkenError, match="`harken mcp login notes --scope notes:write`"):
        await connection.call_tool("echo", {"text": "x"})
    await connection.aclose()
    await log_in(home, server, "--scope", "notes:write")
    assert TokenStore(home, "notes").read_record().tokens.scopes == ("notes:read", "notes:write")


async def test_configured_client_signs_in_and_refreshes_without_registration(home, server, keyring):
    server.reject("/register", 403)
    with pytest.raises(HarkenError, match=f'`issuer = "{server.origin}"`'):
        await log_in(home, server)

    redirect_uri = f"http://localhost:{find_free_port()}/done"
    keyring["mcp.notes.client"] = "client-secret-4417"
    server.provider.clients["4417"] = OAuthClientInformationFull(
        client_id="4417",
        client_secret="client-secret-4417",
        token_endpoint_auth_method="client_secret_post",
        redirect_uris=[redirect_uri],
        scope="notes:read",
    )
    oauth_table = f"""[mcp.notes.oauth]
        client_id = 4417
        client_secret = "{{secret.client}}"
        issuer = "{server.origin}"
        redirect_uri = "{redirect_uri}"
    """
    settings = await log_in(home, server, oauth_table=oauth_table)
    server.provider.access_tokens.clear()
    assert "3 tools" in await check_mcp_server(home, "notes", settings)
    assert server.provider.refresh_count == 1


async def test_denied_consent_keeps_the_previous_sign_in(home, server):
    settings = await log_in(home, server)
    server.provider.is_consent_denied = True
    with pytest.raises(HarkenError, match="access_denied"):
        await log_in(home, server)
    assert "3 tools" in await check_mcp_server(home, "notes", settings)


async def test_locked_keyring_is_reported_only_for_a_stored_sign_in(home, server, keyring):
    keyring["is_locked"] = True
    with pytest.raises(HarkenError, match="login notes --file"):
        await log_in(home, server)
    assert not server.requests
    with pytest.raises(HarkenError, match=r"\b401\b") as rejection:
        await check_mcp_server(home, "notes", McpServer(url=server.url))
    assert LOGIN_COMMAND in rejection.value.remediation and "keyring" not in str(rejection.value)

    keyring.clear()
    settings = await log_in(home, server)
    keyring["is_locked"] = True
    with pytest.raises(HarkenError, match=r"The keyring is locked.*login notes --file"):
        await check_mcp_server(home, "notes", settings)
    await log_in(home, server, "--file")
    assert "3 tools" in await check_mcp_server(home, "notes", settings)


async def test_logout_revokes_and_deletes_tokens_of_a_removed_server(home, server, keyring):
    await log_in(home, server)
    home.config.write_text("")
    await run_command(home, "logout", "notes")
    assert not keyring and not server.provider.refresh_tokens
    with pytest.raises(HarkenError, match=r"mcp\.notes"):
        await run_command(home, "logout", "notes")


@pytest.mark.parametrize(
    ("lines", "invalid_key", "expected_value"),
    [
        ('oauth.client_id = "a"', ("oauth",), "`issuer`"),
        (
            'oauth = {client_id = "a", issuer = "https://a.example", client_secret = "plain"}',
            ("oauth",),
            "`client_secret`",
        ),
        (
            'oauth = {issuer = "https://a.example", redirect_uri = "https://a.example/cb"}',
            ("oauth",),
            DEFAULT_REDIRECT_URI,
        ),
        ('oauth.scopes = "lesen schräg"', ("oauth", "scopes"), "ASCII"),
        ('oauth.scopes = "a"\nheaders.authorization = "{secret}"', (), "`headers.Authorization`"),
    ],
)
def test_invalid_oauth_table_is_rejected(lines, invalid_key, expected_value):
    with pytest.raises(loader.ConfigError, match=expected_value) as raised:
        loader.parse_config(f'[mcp.notes]\nurl = "https://notes.example/mcp"\n{lines}')
    assert raised.value.invalid_keys == {("mcp", "notes", *invalid_key)}


def test_digest_of_released_settings_is_unchanged():
    assert McpServer(url="https://notes.example/mcp").digest == "67ee8ecb003fb9c88127cd734d59d26d"
