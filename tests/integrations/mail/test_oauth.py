import subprocess
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

from harken.common.errors import HarkenError
from harken.config import loader
from harken.net import credentials, oauth
from harken.security import secrets
from tests.support.authority import OAuthServer
from tests.support.daemon import COMMAND
from tests.support.dovecot import USER, build_mail
from tests.support.notices import wait_for_recovery

ACCOUNT_NAME = "mail.personal"
LOGIN_COMMAND = f"`harken secret login {ACCOUNT_NAME}`"
ACCOUNT_TABLE = f'[mail.personal]\nhost = "localhost"\nuser = "{USER}"\n'


@pytest.fixture
def oauth_server(request, harken):
    server = OAuthServer(getattr(request, "param", "microsoft"))
    del harken.env["HARKEN_SECRET_MAIL_PERSONAL"]
    harken.configure(ACCOUNT_TABLE + server.table())
    yield server
    server.close()


def read_refresh_token(harken):
    return (harken.home.secrets / ACCOUNT_NAME).read_text()


def load_credential(harken):
    return credentials.load_credential(harken.home, ACCOUNT_NAME, loader.load_config(harken.home).mail["personal"])


@pytest.mark.usefixtures("real_processes")
def test_outlook_token_is_refreshed_on_expiry_and_recovers_after_revocation(harken, dovecot, oauth_server):
    oauth_server.configure_dovecot(dovecot)
    harken.configure(dovecot.table() + oauth_server.table())
    harken.write_skill("post", wake={"mail": "all"}, say="{subject}")
    login_output = harken.run_cli("secret", "login", ACCOUNT_NAME, "--file").stdout
    assert "WXYZ1234" in login_output
    harken.start().wait_for_heartbeat(ACCOUNT_NAME)
    assert "method=XOAUTH2" in (dovecot.directory / "log").read_text()

    oauth_server.access_tokens.clear()
    dovecot.disconnect_user()
    dovecot.deliver(build_mail("after the expiry"))
    harken.wait_for_notice("after the expiry")
    assert (oauth_server.refresh_count, read_refresh_token(harken)) == (2, oauth_server.refresh_token)
    assert not harken.list_notices("health")

    oauth_server.revoke_tokens()
    dovecot.disconnect_user()
    failure = harken.wait_for_notice(kind="health")
    assert "revoked" in failure["body"] and LOGIN_COMMAND in failure["body"]
    dovecot.deliver(build_mail("while signed out"))
    login_output += harken.run_cli("secret", "login", ACCOUNT_NAME).stdout
    harken.wait_for_notice("while signed out")
    wait_for_recovery(harken, ACCOUNT_NAME)
    assert len(harken.list_notices("health")) == 2
    outputs = [login_output, harken.log, str(harken.list_notices()), harken.run_cli("status").stdout]
    assert not [token for token in oauth_server.issued_tokens if token[:20] in "".join(outputs)]
    maps_path = Path(f"/proc/{harken.process.pid}/maps")
    if maps_path.exists():
        assert "cryptography" not in maps_path.read_text()  # authlib and keyring both load it


@pytest.mark.parametrize("oauth_server", ["google"], indirect=True)
@pytest.mark.parametrize("callback_method", ["redirect", "paste"])
async def test_gmail_signs_in_with_pkce(harken, oauth_server, callback_method):
    command = [COMMAND, "secret", "login", ACCOUNT_NAME, "--file"]
    with subprocess.Popen(command, env=harken.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as login:
        try:
            callback_url = oauth_server.grant_consent(
                next(line for line in login.stdout if line.startswith("http")).strip()
            )
            if callback_method == "redirect":
                assert b"terminal" in build_opener(ProxyHandler({})).open(callback_url).read()
            else:
                print(callback_url.replace("state=", "state=other"), file=login.stdin, flush=True)
                assert any("not the address" in line for line in login.stdout)
                print(callback_url, file=login.stdin, flush=True)
            assert login.wait(30) == 0
        finally:
            login.kill()
    assert (await load_credential(harken)).secret in oauth_server.access_tokens
    assert read_refresh_token(harken) == oauth_server.refresh_token


@pytest.mark.parametrize(
    ("error", "expected_text"), [("authorization_declined", "declined"), ("expired_token", "expired")]
)
def test_a_sign_in_that_is_not_completed_stores_nothing(harken, oauth_server, error, expected_text):
    oauth_server.device_poll_errors.append(error)
    stderr = harken.run_cli("secret", "login", ACCOUNT_NAME, exit_code=1).stderr
    assert LOGIN_COMMAND in stderr
    assert f"{expected_text} " in stderr
    assert not harken.home.secrets.exists()


def test_sign_in_reports_configuration_errors(harken, oauth_server):
    assert "[mail.other]" in harken.run_cli("secret", "login", "mail.other", exit_code=1).stderr
    harken.configure(ACCOUNT_TABLE + oauth_server.table().replace('"app"', '"typo"'))
    stderr = harken.run_cli("secret", "login", ACCOUNT_NAME, exit_code=1).stderr
    assert "registration" in stderr and "[mail.personal.oauth]" in stderr
    harken.env["HARKEN_SECRET_MAIL_PERSONAL"] = "pw"
    assert "HARKEN_SECRET_MAIL_PERSONAL" in harken.run_cli("secret", "login", ACCOUNT_NAME, exit_code=1).stderr
    harken.configure(ACCOUNT_TABLE)
    stderr = harken.run_cli("secret", "login", ACCOUNT_NAME, exit_code=1).stderr
    assert "[mail.personal.oauth]" in stderr and "`client_id`" in stderr


async def test_token_is_cached_until_near_expiry_and_outage_is_transient(harken, oauth_server):
    secrets.store_secret(harken.home, ACCOUNT_NAME, oauth_server.issue_refresh_token(), in_file=True)
    oauth_server.outage_count = 1
    oauth_server.token_lifetime_seconds = 60
    with pytest.raises(HarkenError) as raised:
        await load_credential(harken)
    assert raised.value.is_transient
    short_lived = await load_credential(harken)
    oauth_server.token_lifetime_seconds = 3600
    first = await load_credential(harken)
    second = await load_credential(harken)
    assert short_lived.secret != first.secret == second.secret
    assert first.secret not in repr(first)


async def test_a_token_from_the_environment_is_used_but_never_copied_to_disk(harken, oauth_server, monkeypatch):
    monkeypatch.setenv("HARKEN_SECRET_MAIL_PERSONAL", oauth_server.issue_refresh_token())
    assert (await load_credential(harken)).secret in oauth_server.access_tokens
    assert not harken.home.secrets.exists()


def test_endpoints_default_to_provider_and_overrides_require_https():
    table = ACCOUNT_TABLE + '[mail.personal.oauth]\nprovider = "microsoft"\nclient_id = "x"\ntenant = "consumers"\n'
    settings = loader.parse_config(table).mail["personal"].oauth
    assert oauth.resolve_provider(settings).token_url == "https://login.microsoftonline.com/consumers/oauth2/v2.0/token"
    with pytest.raises(loader.ConfigError, match="https://"):
        loader.parse_config(table + 'token_url = "http://login.example.org/token"')
