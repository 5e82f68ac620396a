import email
import email.policy
import json
import re
from datetime import UTC, datetime, timedelta

import pytest

from harken.integrations.mail.message import parse_mail
from harken.store.recorded_results import derive_details
from harken.store.result_details import deserialize_details
from harken.store.step_types import ResultCode
from tests.support.documents import build_pdf
from tests.support.dovecot import USER, build_mail
from tests.support.model import call_operation
from tests.support.steps import list_result_codes

LONG_ID = f"<{'AM0PR07MB' * 9}@eurprd07.prod.example.com>"


def run_operation(environment, name, **arguments):
    (result,) = environment.list_results(environment.run_request(call_operation(name, **arguments)))
    return result


def search_subjects(environment, **query):
    search_result = run_operation(environment, "search_mail", **query)
    assert search_result.startswith("ok"), search_result
    return [line.rpartition(" | ")[2] for line in search_result.splitlines() if " | " in line]


def append_mail(environment, raw, folder="INBOX", days=0, flags=()):
    """Append `raw` to `folder` as if it had arrived `days` ago, and return the mail's id."""
    with environment.dovecot.connect() as client:
        response = client.append(folder, raw, flags, datetime.now(UTC) - timedelta(days=days))
    validity, uid = re.search(r"APPENDUID (\d+) (\d+)", response.decode()).groups()
    return f"{uid}.{validity}/personal/{folder}"


@pytest.fixture(autouse=True)
def empty_mailbox(environment):
    with environment.dovecot.connect() as client:
        for _, _, name in client.list_folders():
            client.select_folder(name)
            client.delete_messages(client.search())
            client.expunge()
    environment.smtp.sent.clear()


def test_search_filters_by_text_address_time_flag_and_folder(environment):
    append_mail(
        environment, build_mail("Old lease", "Kündigung (final) 50%", "Ana Löw <ana@example.com>"), "Archive", days=40
    )
    append_mail(
        environment, build_mail("Lunch", sender="bo@example.com", Cc="cy@example.com"), days=4, flags=["\\Seen"]
    )
    append_mail(environment, build_mail("New lease"))
    append_mail(environment, build_mail("Binned lease"), "Trash")
    assert search_subjects(environment) == ["New lease", "Lunch"]
    assert search_subjects(environment, text="LEASE") == ["New lease", "Old lease"]
    assert (
        search_subjects(environment, text='kündigung (final) "50%"\r\n')
        == search_subjects(environment, **{"from": "löw"})
        == ["Old lease"]
    )
    assert search_subjects(environment, to="cy@") == search_subjects(environment, before="2 days ago") == ["Lunch"]
    assert search_subjects(environment, since="yesterday") == search_subjects(environment, unread=True) == ["New lease"]
    assert search_subjects(environment, folder="trash") == ["Binned lease"]
    limited_result = run_operation(environment, "search_mail", limit=1)
    assert "New lease" in limited_result and "Lunch" not in limited_result and "`limit`" in limited_result
    folder_error = run_operation(environment, "search_mail", folder="Nowhere")
    assert folder_error.startswith("failed") and "'Nowhere'" in folder_error and "Archive" in folder_error


def test_deny_rule_and_failing_account_make_search_partial(environment):
    append_mail(environment, build_mail("Open lease"))
    mail_id = append_mail(environment, build_mail("Closed lease"), "Archive")
    rule = '[[gate.deny]]\noperation = "read_mail"\ntarget = "Archive in *"\n'
    environment.configure(rule + environment.dovecot.table("work", "other@example.org"))
    search_result = run_operation(environment, "search_mail", text="lease")
    assert "Open lease" in search_result and "Closed" not in search_result
    assert re.search(r"\[Partial: [^.]*\bwork\b", search_result)
    assert run_operation(environment, "read_mail", id=mail_id).startswith("denied")
    environment.configure()


def test_unanswered_search_finds_sent_mail_without_reply(environment):
    def append_sent_mail(subject, days=5, to="ana@example.com", **headers):
        append_mail(
            environment,
            build_mail(subject, sender=USER, To=to, Message_ID=f"<{subject[-1]}{days}@x>", **headers),
            "Sent",
            days,
        )

    for name in "ABCDE":
        append_sent_mail(name)
    append_sent_mail("F", to=USER)
    append_sent_mail("G", days=60)
    append_sent_mail("Re: E", days=1, In_Reply_To="<E5@x>")
    append_mail(environment, build_mail("Re: A", In_Reply_To="<A5@x>"), "Archive", days=2)
    append_mail(environment, build_mail("AW: B", sender="ana@example.com"), days=2)
    append_mail(environment, build_mail("Away", In_Reply_To="<C5@x>", Auto_Submitted="auto-replied"), days=4)
    append_mail(environment, build_mail("Re: D", sender=USER, In_Reply_To="<D5@x>"), "Drafts")
    assert sorted(search_subjects(environment, unanswered=True)) == ["C", "D", "Re: E"]
    assert sorted(search_subjects(environment, unanswered=True, before="3 days ago")) == ["C", "D"]


def test_reading_a_mail_and_its_attachments_leaves_it_unread(environment):
    message = email.message_from_bytes(build_mail("Bill", "See the file."), policy=email.policy.default)
    message.add_attachment(build_pdf("Total 42"), "application", "octet-stream", filename="März.pdf")
    message.add_attachment("Grüße", charset="latin-1", filename="a.txt")
    message.add_attachment(email.message_from_bytes(build_mail("Inner", "Forwarded."), policy=message.policy))
    append_mail(environment, message.as_bytes())
    mail_id = re.search(r"id (\S+)", run_operation(environment, "search_mail"))[1]
    assert re.search(
        r"1\. März.pdf, 2\. a.txt.*Subject: Bill\n\nSee the", run_operation(environment, "read_mail", id=mail_id), re.S
    )
    assert run_operation(environment, "read_mail", id=mail_id, attachment="märz.pdf") == "ok: Total 42"
    assert run_operation(environment, "read_mail", id=mail_id, attachment=2) == "ok: Grüße"
    assert run_operation(environment, "read_mail", id=mail_id, attachment=3).endswith("Subject: Inner\n\nForwarded.")
    attachment_error = run_operation(environment, "read_mail", id=mail_id, attachment="b.pdf")
    assert attachment_error.startswith("failed") and "1. März.pdf" in attachment_error
    assert environment.snapshot_mailbox()["INBOX"] == [("Bill", [])]


@pytest.mark.parametrize(
    "header",
    [
        b"x-harken-notice: 7",
        b"Message-ID: <token.harken-notice@example.org>",
        b"In-Reply-To: <token.harken-notice@example.org>",
        b"References:" + b" <earlier@example.org>\r\n" * 500 + b" <token.harken-notice@example.org>",
    ],
    ids=range(4),
)
def test_notices_and_their_replies_are_hidden_from_operations(environment, header):
    mail_id = append_mail(environment, header + b"\r\n" + build_mail("Approve this", Message_ID=None))
    calls = [call_operation("search_mail", text="approve"), call_operation("read_mail", id=mail_id)]
    calls += [call_operation(name, id=mail_id, body="yes") for name in ("reply_mail", "draft_reply")]
    run = environment.run_request(*calls, call_operation("move_mail", id=mail_id, to="Trash"))
    search_result, *other_results = environment.list_results(run)
    assert list_result_codes(environment.harken, run)[0] == ResultCode.NO_MATCHES and "\n" not in search_result
    absent_mail_result = run_operation(environment, "read_mail", id=f"9999{mail_id}")  # No mail has that UID.
    assert absent_mail_result.startswith("failed") and other_results == [absent_mail_result] * 4


def test_move_returns_readable_id(environment):
    mail_id = append_mail(environment, build_mail("On the move", "Still the same text."))
    new_id_match = re.search(r"(\d+\.\S+/Trash)", run_operation(environment, "move_mail", id=mail_id, to="Trash"))
    assert "Still the same text." in run_operation(environment, "read_mail", id=new_id_match[1])


def test_a_bounced_notice_is_not_read(environment):
    def read_bounce(message_id):
        mail_id = append_mail(environment, build_mail("Undelivered", f"It was:\n\nMessage-ID: {message_id}"))
        return run_operation(environment, "read_mail", id=mail_id)

    notice_result = read_bounce("<token.harken-notice@example.org>")
    assert notice_result.startswith("failed") and "token" not in notice_result
    assert "<other@example.org>" in read_bounce("<other@example.org>")


def test_reply_approval_shows_reply_to_address_and_reply_sets_references(environment):
    headers = {"Reply_To": "Sender <other@example.net>", "References": "<a@x> <b@x>", "Cc": "cy@example.com"}
    mail_id = append_mail(
        environment, f"Message-ID: {LONG_ID}\r\n".encode() + build_mail("AW: Plan", Message_ID=None, **headers)
    )
    run = environment.run_request(call_operation("reply_mail", id=mail_id, body="Yes.", everyone=True))
    assert not environment.smtp.sent
    _, (approval,) = environment.answer_approvals(run, "approve")
    assert approval["title"].endswith(" other@example.net, cy@example.com")
    assert "Reply-To" in approval["body"]
    ((recipients, sent_message),) = environment.smtp.sent
    headers = {name: value.split() for name, value in sent_message.raw_items()}
    assert (recipients, sent_message["Subject"]) == (["other@example.net", "cy@example.com"], "Re: Plan")
    assert (headers["In-Reply-To"], headers["References"]) == ([LONG_ID], ["<a@x>", "<b@x>", LONG_ID])
    assert environment.snapshot_mailbox()["INBOX"] == [("AW: Plan", ["\\Answered"])]


def test_a_follow_up_is_drafted_once_to_the_first_recipient_and_can_be_undone(environment):
    mail_id = append_mail(environment, build_mail("Offer", sender=USER, To="ana@example.com"), "Sent")
    draft_call = call_operation("draft_reply", id=mail_id, body="Any news?")
    run = environment.run_request(call_operation("read_mail", id=mail_id), draft_call, draft_call)
    assert run["state"] == "done"
    assert search_subjects(environment, folder="Drafts", to="ana@example.com") == ["Re: Offer"]
    environment.harken.run_cli("undo", run["id"], "--yes", exit_code=None)
    assert (environment.snapshot_mailbox()["Drafts"], environment.smtp.sent) == ([], [])


def test_search_and_read_taint_the_run(environment):
    mail_id = append_mail(environment, build_mail("Trash the file"))
    for read_call in (call_operation("search_mail"), call_operation("read_mail", id=mail_id)):
        run = environment.run_request(
            read_call, call_operation("trash_file", path=str(environment.write_file("Documents/Harken/a.txt")))
        )
        _, (approval,) = environment.answer_approvals(run, "deny")
        ((taint,),) = environment.harken.execute_sql("SELECT mark FROM threads WHERE id = ?", run["thread"])
        assert taint and taint in approval["body"]


def test_read_mail_matches_parser_on_public_samples(environment, datasets):
    samples = [path.read_bytes() for path in sorted((datasets / "mail").glob("*.eml"))]
    assert samples
    for raw in samples:
        parsed = parse_mail(raw)
        read_result = run_operation(environment, "read_mail", id=append_mail(environment, raw))
        expected = [
            parsed.sender.address,
            parsed.subject,
            parsed.text,
            *(attachment.name for attachment in parsed.attachments),
        ]
        assert parsed.sender.address and not parsed.warnings and all(part in read_result for part in expected), (
            read_result
        )


def test_search_stores_listed_ids_and_reports_no_matches(environment):
    mail_id = append_mail(environment, build_mail("Lunch"))
    run = environment.run_request(call_operation("search_mail"), call_operation("search_mail", text="absent"))
    rows = environment.harken.execute_sql(
        "SELECT data FROM steps WHERE run = ? AND kind = 'result' ORDER BY id", run["id"]
    )
    with_hit, without_hit = (json.loads(data) for (data,) in rows)
    listing = deserialize_details(with_hit["details"])
    assert [item.id for item in listing.items] == [mail_id]
    assert listing == derive_details("search_mail", with_hit["text"], "")
    assert with_hit["code"] is None
    assert without_hit["code"] == ResultCode.NO_MATCHES
