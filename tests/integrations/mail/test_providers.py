"""The same scenario against each simulated provider. The tests of one provider share a daemon."""

import asyncio
import re

import pytest

from harken.cli import setup_integrations
from harken.config import loader
from tests.integrations.mail.test_operations import append_mail, run_operation, search_subjects
from tests.support.dovecot import USER, build_mail
from tests.support.environment import start_environment
from tests.support.mail_providers import PROVIDERS, ICloud
from tests.support.model import call_operation
from tests.support.notices import list_bounce_notices
from tests.surfaces.test_chats import wait_until_listening


@pytest.fixture(scope="module", params=PROVIDERS)
def environment(request, tmp_path_factory, fork_server):
    with start_environment(tmp_path_factory.mktemp("provider"), fork_server, request.param) as environment:
        routine_filters = [{"mail": {"subject": "parcel"}}]
        environment.harken.write_skill("parcels", wake=routine_filters, say="Mail: {subject}")
        yield environment


def list_wakes(environment, marker):
    """Return the notice titles that contain `marker`, after all delivered mail has been handled."""
    sentinel = f"parcel sentinel {len(environment.harken.list_notices())}."
    environment.dovecot.deliver(build_mail(sentinel))
    environment.harken.wait_for_notice(sentinel)
    return [notice["title"] for notice in environment.harken.list_notices("message") if marker in notice["title"]]


def undo_run(environment, run):
    assert [row["state"] for row in environment.harken.call("undo", id=run["id"])] == ["undone"]


def test_setup_checks_the_connection(environment, capsys):
    account = loader.load_config(environment.harken.home).mail["personal"]
    asyncio.run(setup_integrations._verify_mail_account("mail.personal", account, "pw"))
    imap_line, smtp_line = capsys.readouterr().out.splitlines()
    assert re.findall(r"\d+", imap_line) == [str(len(list_messages(environment, "INBOX")))] and smtp_line


def test_each_mail_wakes_once_even_after_the_newest_is_deleted(environment):
    content = build_mail("parcel from Oslo")
    mail_id = append_mail(environment, content)
    environment.harken.wait_for_notice("Oslo")
    with environment.dovecot.connect() as client:
        client.select_folder("INBOX")
        client.delete_messages([int(mail_id.partition(".")[0])])
        client.expunge()
    environment.harken.wait_until(
        lambda: environment.harken.execute_sql("SELECT 1 FROM mail_index WHERE state = 'deleted'")
    )
    assert list_wakes(environment, "Oslo") == ["Mail: parcel from Oslo"]
    assert environment.harken.execute_sql("SELECT renamed FROM mail_cursors") == [(0,)]


def test_search_and_read(environment):
    append_mail(
        environment, build_mail("Tenancy", "Die Kündigung liegt bei.", "Jörg Müller <jm@hausamt.example>"), days=3
    )
    append_mail(
        environment,
        build_mail("Choir", "Rehearsal is on Monday.", "Ines <ines@choir.example>", Cc="alto@choir.example"),
    )
    append_mail(environment, build_mail("发票", "请查收。", "li@shop.example"), days=1)
    queries = [{"sender": "jm@hausamt.example"}, {"sender": "müller"}, {"text": "tenancy"}, {"text": "liegt kündigung"}]
    queries += [{"text": "查收"}, {"to": "alto@choir.example"}, {"text": "rehearsal", "sender": "müller"}]
    outputs = environment.list_results(
        environment.run_request(*(call_operation("search_mail", **query) for query in queries))
    )
    titles = [[line.rpartition(" | ")[2] for line in output.splitlines() if " | " in line] for output in outputs]
    assert titles == [["Tenancy"]] * 4 + [["发票"], ["Choir"], []]
    assert ("Recipes" in outputs[0]) == (environment.dovecot.provider is ICloud)
    mail_id = re.search(r"id (.+?) \|", outputs[0])[1]
    assert "Die Kündigung liegt bei." in run_operation(environment, "read_mail", id=mail_id)


def test_flag_archive_and_undo(environment):
    archive_folder = environment.dovecot.provider.archive_folder
    mail_id = append_mail(environment, build_mail("Warranty", "Valid for two years.", Message_ID=None), days=9)
    flag_run = environment.run_request(call_operation("flag_mail", id=mail_id, flag="flagged"))
    assert ("Warranty", ["\\Flagged"]) in list_messages(environment, "INBOX")
    move_run = environment.run_request(call_operation("move_mail", id=mail_id, to="Archive"))
    new_id = re.search(rf"(\d+\.\S+/{archive_folder})", environment.list_results(move_run)[0])
    with environment.dovecot.connect() as client:
        client.select_folder(archive_folder, readonly=True)
        assert client.search(["SUBJECT", "Warranty"]) == [int(new_id[1].partition(".")[0])]
    assert "Warranty" not in dict(list_messages(environment, "INBOX"))
    undo_run(environment, move_run)
    undo_run(environment, flag_run)
    assert list_messages(environment, "INBOX").count(("Warranty", [])) == 1
    is_still_archived = "Warranty" in dict(list_messages(environment, archive_folder))
    assert is_still_archived == (archive_folder == "All Mail")


def list_messages(environment, folder_name):
    return environment.snapshot_mailbox()[folder_name]


def test_draft_and_undo(environment):
    append_mail(environment, build_mail("The owner's draft", sender=USER), "Drafts")
    run = environment.run_request(call_operation("save_draft", to="ines@choir.example", subject="Solo", body="May I?"))
    assert list(dict(list_messages(environment, "Drafts"))) == ["Solo", "The owner's draft"]
    undo_run(environment, run)
    assert list(dict(list_messages(environment, "Drafts"))) == ["The owner's draft"]


def test_sent_mail_is_recognized_in_copies_bounces_and_replies(environment):
    run = environment.run_request(
        call_operation("send_mail", to="depot@post.example", subject="Lost parcel", body="Where is it?")
    )
    environment.answer_approvals(run, "approve")
    (sent_mail,) = [message for _, message in environment.smtp.sent if message["Subject"] == "Lost parcel"]
    message_id = sent_mail["Message-ID"]
    assert list_messages(environment, environment.dovecot.provider.sent_folder).count(("Lost parcel", ["\\Seen"])) == 1
    environment.dovecot.deliver(
        sent_mail.as_bytes(),
        build_mail("Away: Lost parcel", In_Reply_To=message_id, Auto_Submitted="auto-replied"),
        build_mail(
            "Returned: Lost parcel", "550 5.1.1 Unknown user", "mailer-daemon@post.example", In_Reply_To=message_id
        ),
    )
    (title,) = list_wakes(environment, "Lost parcel")
    assert [notice["title"] for notice in list_bounce_notices(environment.harken, "failed")].count(title) == 1
    assert "depot@post.example" in title
    assert search_subjects(environment, unanswered=True) == ["Lost parcel"]
    append_mail(environment, build_mail("Found it", sender="clerk@post.example", In_Reply_To=message_id))
    assert search_subjects(environment, unanswered=True) == []


def test_a_mailed_approval_is_answered_only_with_its_token(environment):
    harken = environment.harken
    environment.configure('[email]\naccount = "personal"\nto = "me@phone.example"')
    wait_until_listening(harken, "email")
    run = environment.run_request(
        call_operation("send_mail", to="bo@example.com", subject="Keys", body="Under the mat.")
    )
    (request,) = harken.wait_until(
        lambda: [message for _, message in environment.smtp.sent if "bo@" in message["Subject"]]
    )
    message_id = request["Message-ID"]
    references = " ".join(dict.fromkeys([*request.get("References", "").split(), message_id]))
    is_id_replaced = ".harken-notice@" not in message_id
    if is_id_replaced:  # if this counted, the approval below would come too late
        environment.dovecot.deliver(build_mail("Re: Approve", "No", "me@phone.example", In_Reply_To=message_id))
    environment.dovecot.deliver(
        build_mail("Re: parcel approval", "Yes", "me@phone.example", In_Reply_To=message_id, References=references)
    )
    harken.wait_until(lambda: any(message["Subject"] == "Keys" for _, message in environment.smtp.sent))
    assert environment.wait_for_run(run["id"])["state"] == "done"
    environment.dovecot.deliver(
        build_mail("Away: parcel approval", In_Reply_To=message_id, Auto_Submitted="auto-replied"),
        build_mail("Returned", "550 5.2.2 Mailbox full", "mailer-daemon@phone.example", In_Reply_To=message_id),
    )
    assert list_wakes(environment, "parcel approval") == []
    (bounce,) = [notice for notice in list_bounce_notices(harken, "failed") if notice["thread"] == run["thread"]]
    assert f"Notice {run['waits_for']} " in bounce["title"] and "me@phone.example" in bounce["title"]
    environment.configure()
