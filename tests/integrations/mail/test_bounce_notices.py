"""Bounces of Harken's own mail, through real SMTP and Dovecot."""

from contextlib import closing

import pytest

from tests.support import bounces
from tests.support.dovecot import build_mail
from tests.support.model import call_operation
from tests.support.notices import list_bounce_notices
from tests.support.ntfy import ScriptedNtfy

ALLOW_SENDING = '[[gate.allow]]\noperation = "send_mail"\ntarget = "*@example.com"\n'


@pytest.fixture
def send_mail(harken, model, smtp):
    def start_and_send(config="", account_settings=""):
        """Return the Message-ID and the thread of a mail that the owner had Harken send."""
        harken.configure(smtp.table(extra=account_settings) + ALLOW_SENDING + config)
        model.queue_responses(
            call_operation("send_mail", to=bounces.RECIPIENT, subject="Keys", body="They are under the mat.")
        )
        harken.start().wait_for_heartbeat("mail.personal")
        harken.ask("Tell Marta where the keys are")
        (run,) = harken.wait_for_runs()
        return smtp.sent[0][1]["Message-ID"], run["thread"]

    return start_and_send


def wait_for_cursor(harken, uid):
    harken.wait_until(lambda: harken.execute_sql("SELECT 1 FROM mail_cursors WHERE uid = ?", uid))


def test_each_bounce_is_reported_once_on_its_thread_without_routine_or_model(harken, model, dovecot, send_mail):
    message_id, thread_id = send_mail()
    request_count = len(model.requests)
    delay_warnings = [bounces.build_postfix_bounce(message_id, bounces.build_status("delayed")) for _ in range(2)]
    failures = [build_bounce(message_id) for build_bounce in bounces.BOUNCE_BUILDERS]
    out_of_office = build_mail("Away", In_Reply_To=message_id, Auto_Submitted="auto-replied")
    dovecot.deliver(out_of_office, bounces.build_postfix_bounce("<foreign@example.org>"), *delay_warnings, failures[0])
    wait_for_cursor(harken, 5)
    harken.kill()
    dovecot.deliver(*failures)
    wait_for_cursor(harken.start(), 5 + len(failures))

    delay_notice, *failure_notices = harken.list_notices("message")
    assert list_bounce_notices(harken, "delayed") == [delay_notice]
    assert list_bounce_notices(harken, "failed") == failure_notices and len(failure_notices) == len(failures)
    for notice in (delay_notice, *failure_notices):
        assert "Keys" in notice["title"] and notice["title"].endswith(bounces.RECIPIENT)
        assert ("delayed" in notice["title"]) == (notice is delay_notice)
    for notice in failure_notices:
        assert notice["thread"] == thread_id and bounces.DIAGNOSTIC in notice["body"]
    assert harken.execute_sql("SELECT mark FROM threads WHERE id = ?", thread_id) != [(None,)]
    assert len(model.requests) == request_count


def test_inbox_outside_folders_is_watched_only_for_bounces(harken, dovecot, send_mail):
    with dovecot.connect() as client:
        client.create_folder("Bills")
    harken.write_skill("all-mail", wake={"mail": "all"}, say="Mail: {subject}")
    message_id, _ = send_mail(account_settings='folders = ["Bills"]')
    dovecot.deliver(build_mail("Newsletter"), bounces.build_qmail_bounce(message_id))
    harken.wait_until(lambda: list_bounce_notices(harken, "failed"))
    assert len(harken.list_notices("message")) == 1
    harken.restart()
    assert not harken.execute_sql("SELECT 1 FROM mail_cursors WHERE dropped")


def test_bounce_in_local_only_account_keeps_thread_local(harken, dovecot, send_mail):
    message_id, thread_id = send_mail()
    harken.configure(dovecot.table() + '[local_only]\nmail = ["personal"]')
    harken.call("reload")
    dovecot.deliver(bounces.build_exim_bounce(message_id))
    (notice,) = harken.wait_until(lambda: list_bounce_notices(harken, "failed"))
    assert notice["source"].startswith("local only: ")
    assert harken.execute_sql("SELECT mark FROM threads WHERE id = ?", thread_id)[0][0].startswith("local only: ")


def test_bounce_of_mailed_notice_goes_to_next_surface_without_its_token(harken, dovecot, smtp):
    with closing(ScriptedNtfy()) as ntfy:
        email_table = '[email]\naccount = "personal"\nto = "me@phone.example"\n'
        harken.configure(f'{smtp.table()}{email_table}{ntfy.table}[notices]\nquiet = "none"\norder = ["email"]')
        harken.write_skill("all-mail", wake={"mail": "all"}, say="Mail: {subject}")
        harken.start().wait_for_heartbeat("mail.personal")
        harken.wait_for_heartbeat("email")
        harken.run_cli("remind", "in 1 second", "Water the fern")
        message_id = harken.wait_until(lambda: smtp.sent)[0][1]["References"]  # the ID that it was submitted with
        token = message_id[1:33]
        quoting_status = bounces.build_status(diagnostic=f"552 5.2.2 Over quota, id {token[:20]}\n {token[20:]}")
        dovecot.deliver(
            bounces.build_postfix_bounce(message_id, quoting_status),
            bounces.build_gmail_bounce(message_id),
            bounces.build_encoded_bounce(message_id),
            bounces.build_gmail_bounce(message_id.replace(token, "0" * 32)),
        )
        wait_for_cursor(harken, 4)
        harken.wait_until(lambda: len(ntfy.accepted) == 3)
        (title,) = {notice["title"] for notice in list_bounce_notices(harken, "failed")}
        harken.stop()
        assert set(ntfy.list_titles()) == {title} and "Notice 1 " in title and "me@phone.example" in title
    stored_text = str(harken.execute_sql("SELECT * FROM notices") + harken.execute_sql("SELECT * FROM wakes"))
    assert "Over quota" in stored_text and token[:20] not in stored_text and token[20:] not in stored_text
    assert harken.execute_sql("SELECT count(*), count(DISTINCT thread) FROM notices WHERE kind = 'message'") == [(4, 1)]
    assert len(smtp.sent) == 1
