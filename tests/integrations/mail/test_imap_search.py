from contextlib import closing

import pytest
from imapclient import IMAPClient

from harken.config import loader
from harken.integrations.mail import imap_read, imap_search, imap_write
from harken.integrations.mail.query import Query
from harken.net.tls import get_account_tls_context
from tests.support.dovecot import USER, Dovecot, build_mail, generate_mails
from tests.support.imap_proxy import ImapProxy
from tests.support.mail_providers import PROVIDERS


@pytest.fixture(scope="module")
def connect_as():
    """Return a function that connects to one mailbox through the simulation of a provider."""
    with closing(Dovecot()) as dovecot, closing(ImapProxy(dovecot)) as proxy:
        dovecot.deliver(build_mail("Oldest", "Für die Akten.", "Zoë Brandt <zb@example.com>"))
        dovecot.write_to_maildir(generate_mails(120, "filler"))
        with dovecot.connect() as client:
            client.select_folder("INBOX")  # assigns their UIDs
        dovecot.deliver(
            build_mail("Large", "padding\n" * 40_000 + "Akten"), build_mail("Newest", Message_ID="<n@example.com>")
        )

        def connect_client(provider_name):
            dovecot.provider = PROVIDERS[provider_name]
            account = loader.parse_config(dovecot.table(port=proxy.port)).mail["personal"]
            client = IMAPClient(account.host, account.port, ssl_context=get_account_tls_context(account.ca_file))
            client.login(USER, "pw")
            return client

        yield connect_client


def search_inbox(client, **fields):
    result = imap_search.search_folder(client, "INBOX", Query(**fields), 10)
    return [hit.mail.subject for hit in result.hits], " ".join(result.omissions)


def test_text_is_matched_locally_and_a_truncated_body_is_reported(connect_as):
    with connect_as("qq") as client:
        subjects, omissions = search_inbox(client, text="AKTEN")
        assert subjects == ["Oldest"] and "only the first 256 KiB of 1 large mail" in omissions
        assert search_inbox(client, sender="zoe") == (["Oldest"], "")


def test_ascii_terms_still_narrow_a_search_whose_charset_is_rejected(connect_as, monkeypatch):
    monkeypatch.setattr(imap_search, "MAX_SCANNED_BODIES", 5)
    with connect_as("outlook") as client:
        assert search_inbox(client, text="für", sender="brandt") == (["Oldest"], "")
        subjects, omissions = search_inbox(client, text="für")
        assert subjects == [] and "only the headers of 118 mails" in omissions


def test_scan_that_stops_early_is_reported(connect_as, monkeypatch):
    monkeypatch.setattr(imap_search, "MAX_REJECTED_HEADERS", 100)
    with connect_as("qq") as client:
        subjects, omissions = search_inbox(client, sender="brandt")
    assert subjects == [] and "stopped after 100 mails" in omissions


def test_unselectable_folder_is_reported(connect_as):
    with connect_as("icloud") as client:
        assert imap_search.list_folders(client) == ["INBOX", "Recipes"]
        (omission,) = imap_search.search_folder(client, "Recipes", Query("x"), 1).omissions
        assert "cannot open Recipes" in omission and "NONEXISTENT" in omission
        assert imap_write.find_by_message_id(client, "Recipes", "<n@example.com>") == []


def test_a_message_id_is_found_when_the_header_search_finds_nothing(connect_as):
    with connect_as("yahoo") as client:
        assert imap_write.find_by_message_id(client, "INBOX", "<n@example.com>") == [123]


def test_the_highest_uid_replaces_a_missing_uidnext(connect_as):
    with connect_as("163") as client:
        client.id_({"name": "test"})
        status = imap_read.examine_folder(client, "INBOX")
    assert (status.last_uid, status.message_count, status.has_uidnext) == (123, 123, False)
