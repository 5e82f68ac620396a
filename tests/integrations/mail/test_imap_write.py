from harken.integrations.mail import imap_write
from tests.support.dovecot import build_mail


def test_draft_is_stored_and_found_on_a_server_that_ignores_search_keys(dovecot, monkeypatch):
    draft = b"Message-ID: <draft-1@example.org>\r\nSubject: Draft\r\n\r\nText.\r\n"
    with dovecot.connect() as client:
        client.create_folder("Drafts")
        client.append("Drafts", build_mail("The owner's own draft"))
        search = client.search
        monkeypatch.setattr(client, "search", lambda criteria: search("ALL"))
        for _ in range(2):
            imap_write.append_message(client, "Drafts", "<draft-1@example.org>", draft, [])
        assert imap_write.find_by_message_id(client, "Drafts", "<draft-1@example.org>") == [2]
        assert search("ALL") == [1, 2]
