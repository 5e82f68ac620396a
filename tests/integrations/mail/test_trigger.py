import pytest
import trustme

from tests.support.dovecot import Dovecot, build_mail
from tests.support.notices import wait_for_recovery


@pytest.fixture
def list_subjects(harken, dovecot):
    harken.configure(dovecot.table())
    harken.write_skill("post", wake={"mail": "all"}, say="{subject}")
    return lambda: [notice["title"] for notice in harken.list_notices("message")]


def test_watch_ignores_existing_mail_and_leaves_mail_unread(harken, dovecot, list_subjects):
    dovecot.deliver(build_mail("old"))
    has_idle = not dovecot.provider or "IDLE" not in dovecot.provider.hidden_capabilities
    assert ("IDLE" in harken.start().wait_for_heartbeat("mail.personal")["detail"]) == has_idle
    dovecot.deliver(build_mail("new"))
    harken.wait_for_notice("new")
    assert list_subjects() == ["new"]
    with dovecot.connect() as client:
        client.select_folder("INBOX", readonly=True)
        assert client.search("UNSEEN") == [1, 2]


def test_mail_from_the_downtime_is_caught_up_once_even_if_read(harken, dovecot, list_subjects):
    harken.start().wait_for_heartbeat("mail.personal")
    harken.kill()
    dovecot.deliver(build_mail("unread"))
    dovecot.deliver(build_mail("read"), flags=[b"\\Seen"])
    harken.start().wait_until(lambda: len(list_subjects()) == 2)
    harken.restart()
    dovecot.deliver(build_mail("last"))
    harken.wait_for_notice("last")
    assert list_subjects() == ["unread", "read", "last"]


@pytest.mark.parametrize(("removed_seconds", "expected"), [(3600, ["meanwhile", "since"]), (30 * 86400, ["since"])])
def test_restored_account_catches_up_only_after_short_removal(
    harken, dovecot, list_subjects, removed_seconds, expected
):
    harken.start().wait_for_heartbeat("mail.personal")
    harken.configure()
    harken.wait_until(lambda: not harken.find_heartbeat("mail.personal"))
    dovecot.deliver(build_mail("meanwhile"))
    harken.execute_sql("UPDATE mail_cursors SET dropped = dropped - ?", removed_seconds)
    harken.execute_sql(
        "INSERT INTO clock_readings SELECT 0, observed - ?1, wall - ?1 FROM clock_readings LIMIT 1", removed_seconds
    )
    harken.configure(dovecot.table())
    harken.wait_for_heartbeat("mail.personal")
    dovecot.deliver(build_mail("since"))
    harken.wait_for_notice("since")
    assert list_subjects() == expected


def test_mail_arriving_during_fetch_is_not_missed(harken, dovecot, list_subjects):
    harken.start().wait_for_heartbeat("mail.personal")
    for number in range(40):
        dovecot.deliver(build_mail(f"mail {number}"))
    harken.wait_for_notice("mail 39")
    assert list_subjects() == [f"mail {number}" for number in range(40)]


def test_filters_select_among_accounts_and_folders(harken, dovecot):
    with dovecot.connect() as client:
        client.create_folder("Büro")
    work_table = dovecot.table("work", "work@example.org", 'tls = "starttls"', port=dovecot.starttls_port)
    harken.configure(dovecot.table(extra='folders = ["INBOX", "Büro"]') + work_table)
    harken.env["HARKEN_SECRET_MAIL_WORK"] = "pw"
    harken.write_skill("office", wake={"mail": {"folder": "Büro"}}, say="Office: {subject}")
    harken.write_skill("work", wake={"mail": {"account": "work"}}, say="Work: {subject} from {from}")
    harken.start().wait_for_heartbeat("mail.personal")
    harken.wait_for_heartbeat("mail.work")
    dovecot.deliver(build_mail("neither"))
    dovecot.deliver(build_mail("desk"), folder="Büro")
    dovecot.deliver(build_mail("shift"), user="work@example.org")
    harken.wait_until(lambda: len(harken.list_notices()) == 2)
    assert {notice["title"] for notice in harken.list_notices()} == {
        "Office: desk",
        "Work: shift from Sender <sender@example.com>",
    }


def test_a_server_without_idle_is_polled(harken):
    server = Dovecot("imap_capability = IMAP4rev1 LITERAL+ ID\n")
    try:
        harken.configure(server.table(extra='poll = "1s"'))
        harken.write_skill("post", wake={"mail": "all"}, say="{subject}")
        assert "polling" in harken.start().wait_for_heartbeat("mail.personal")["detail"]
        server.deliver(build_mail("polled"))
        harken.wait_for_notice("polled")
    finally:
        server.close()


def test_malformed_mail_does_not_block_other_mail(harken, dovecot, list_subjects):
    harken.start().wait_for_heartbeat("mail.personal")
    dovecot.deliver(
        build_mail("first"),
        b"Subject: header =?utf-8?b?!!!\r\n\r\nx",
        b"Subject: charset\r\nContent-Type: text/plain; charset=x-klingon\r\n\r\nx",
        "From: Jürgen <j@example.com>\r\nSubject: raw ü\r\n\r\nx".encode(),
        b"\r\nno headers at all",
        build_mail("last"),
    )
    harken.wait_for_notice("last")
    assert len(list_subjects()) == 6
    assert "raw ü" in list_subjects()
    assert "x-klingon" in harken.wait_for_notice("charset")["body"]


def test_an_untrusted_certificate_never_gets_the_password(harken, dovecot, list_subjects):
    trustme.CA().cert_pem.write_to_path(dovecot.ca_file)
    assert "ca_file" in harken.start().wait_for_notice(kind="health")["body"]
    assert "Login:" not in (dovecot.directory / "log").read_text()


def test_missing_then_wrong_password_is_one_failure_until_secret_is_set(harken, dovecot, list_subjects):
    del harken.env["HARKEN_SECRET_MAIL_PERSONAL"]
    assert "harken secret set mail.personal" in harken.start().wait_for_notice(kind="health")["body"]
    harken.run_cli("secret", "set", "mail.personal", "--file", stdin="wrong\n")
    harken.wait_until(lambda: "AUTHENTICATIONFAILED" in harken.find_heartbeat("mail.personal")["detail"])
    harken.run_cli("secret", "set", "mail.personal", "--file", stdin="pw\n")
    wait_for_recovery(harken, "mail.personal")
    assert len(harken.list_notices()) == 2


def test_a_missing_folder_is_reported_and_the_others_are_watched(harken, dovecot, list_subjects):
    harken.configure(dovecot.table(extra='folders = ["INBOX", "Nope"]'))
    harken.start().wait_for_notice("'Nope'", "health")
    dovecot.deliver(build_mail("still"))
    harken.wait_for_notice("still")
