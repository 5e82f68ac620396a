"""The errors for a mail server that rejects a connection, and how setup handles them."""

import base64
from argparse import Namespace
from contextlib import closing
from email.message import EmailMessage

import pytest

from harken.cli import setup_integrations
from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.config import loader
from harken.integrations.mail import imap_connection, providers, smtp
from harken.net.credentials import Credential
from tests.support.dovecot import USER, Dovecot
from tests.support.smtp import Smtp

POLICY_REPLY = "535 5.7.139 Authentication unsuccessful, SmtpClientAuthentication is disabled for the Tenant."


@pytest.fixture(scope="module")
def dovecot():
    with closing(Dovecot()) as server:
        yield server


@pytest.fixture
def smtp_server(dovecot):
    with closing(Smtp(dovecot)) as server:
        yield server


@pytest.fixture
def run_setup(tmp_path, dovecot, smtp_server, monkeypatch):
    home = Home(tmp_path / "home").create()

    def add_mailbox(address=USER, imap_port=dovecot.port, password="pw"):
        monkeypatch.setenv("HARKEN_SECRET_MAIL_PERSONAL", password)
        servers = {"imap": f"localhost:{imap_port}", "smtp": f"localhost:{smtp_server.port}"}
        setup_integrations.configure_mail(
            home, Namespace(mail=address, ca_file=dovecot.ca_file, file_secrets=True, **servers), False
        )
        return loader.load_config(home).mail["personal"]

    return add_mailbox


def test_setup_saves_starttls_for_a_port_that_answers_in_plain_text(run_setup, dovecot):
    assert run_setup(imap_port=dovecot.starttls_port).tls == "starttls"


async def test_a_starttls_port_in_the_config_names_the_setting(dovecot):
    account = loader.parse_config(dovecot.table(port=dovecot.starttls_port)).mail["personal"]
    with pytest.raises(imap_connection.PlaintextPortError, match=r'`tls = "starttls"`.*\[mail.personal\]'):
        async with imap_connection.connect("mail.personal", account, Credential("pw")):
            pass


def test_a_login_that_a_policy_blocks_names_the_administrators_setting(run_setup, smtp_server):
    smtp_server.login_reply = POLICY_REPLY
    with pytest.raises(HarkenError, match=r"disabled for the Tenant\. .*Authenticated SMTP") as raised:
        run_setup()
    assert "password" not in str(raised.value) and "harken secret" not in str(raised.value)


async def test_a_quoted_smtp_reply_holds_no_secret(smtp_server):
    encoded_texts = [base64.b64encode(text.encode()).decode() for text in ("sesame", f"\0{USER}\0sesame")]
    smtp_server.login_reply = f"535 5.7.8 Rejected sesame {' '.join(encoded_texts)}"
    account = loader.parse_config(smtp_server.table()).mail["personal"]
    with pytest.raises(HarkenError, match=r"5\.7\.8 Rejected … … …") as raised:
        async with smtp.connect("mail.personal", account, Credential("sesame")):
            pass
    assert not any(text in str(raised.value) for text in ("sesame", *encoded_texts))
    assert "`user`" in raised.value.remediation


@pytest.mark.parametrize(
    ("reply", "expected_id"),
    [
        ("250 2.0.0 OK <server@host.example> [Hostname=host.example]", "<server@host.example>"),
        ("250 OK <Bo@example.com>", "<own@example.org>"),
        ("250 2.0.0 Ok: queued as 4F2A", "<own@example.org>"),
    ],
)
async def test_only_a_reported_message_id_replaces_the_submitted_one(smtp_server, reply, expected_id):
    smtp_server.on_data = lambda server: reply
    account = loader.parse_config(smtp_server.table()).mail["personal"]
    message = EmailMessage()
    message["Message-ID"] = "<own@example.org>"
    async with smtp.connect("mail.personal", account, Credential("pw")) as client:
        assert (await smtp.send_message(client, message, USER, ["bo@example.com"])).message_id == expected_id


def test_a_rejected_gmx_login_mentions_that_imap_must_be_enabled(run_setup):
    with pytest.raises(HarkenError) as raised:
        run_setup("someone@gmx.fr", password="wrong")
    setup_hint = providers.find_provider("someone@gmx.fr").setup_hint
    assert "IMAP" in setup_hint and setup_hint in str(raised.value)


@pytest.mark.parametrize(
    ("domain", "expected_host"),
    [
        ("yahoo.com.br", "imap.mail.yahoo.com"),
        ("AIM.com", "imap.aol.com"),
        ("gmx.eu", "imap.gmx.net"),
        ("gmx.co.uk", "imap.gmx.com"),
        ("posteo.at", "posteo.de"),
        ("proton.me", "127.0.0.1"),
        ("yahoo.co.jp", None),
        ("gmx.example.org", None),
    ],
)
def test_presets_by_domain(domain, expected_host):
    provider = providers.find_provider(f"someone@{domain}")
    assert (provider and provider.host) == expected_host
