import re
import time
from email.message import EmailMessage

import pytest

from harken.integrations.mail.isolated_parser import TIMEOUT_CAUSE
from harken.store import generated_items
from tests.support.dovecot import build_mail, generate_mails
from tests.support.notices import list_bounce_notices


@pytest.fixture
def running_watch(harken, dovecot):
    harken.configure(dovecot.table())
    harken.write_skill("post", wake={"mail": "all"}, say="{subject}")
    harken.start().wait_for_heartbeat("mail.personal")


def test_burst_is_batched_into_few_runs_that_include_every_mail(harken, dovecot, model, running_watch):
    harken.write_skill("post", wake={"mail": "all"})
    with model.withhold_responses():  # Runs that finish during the burst would make smaller batches.
        dovecot.write_to_maildir(generate_mails(1000, "burst"))
        harken.wait_until(lambda: harken.execute_sql("SELECT count(*) FROM wakes") == [(1000,)], 60)
    assert len(harken.wait_for_runs(timeout=60)) <= 25
    prompted_numbers = {number for request in model.requests for number in re.findall(r"burst (\d+)\.", request.prompt)}
    assert len(prompted_numbers) == 1000


@pytest.mark.usefixtures("real_processes")
def test_large_mail_is_parsed_and_oversized_mail_reported_with_bounded_memory(harken, dovecot, running_watch):
    resident = harken.get_resident_process()
    initial_rss = resident.memory_info().rss
    large_mail = EmailMessage()
    large_mail["Subject"] = "large"
    large_mail.set_content("First words.")
    large_mail.add_attachment(bytes(15 << 20), "application", "zip", filename="photos.zip")
    large_mail.add_attachment("Last part.", filename="last.txt")
    dovecot.write_to_maildir([large_mail.as_bytes(), b"Subject: oversized\n\n" + (b"x" * 1023 + b"\n") * 52_000])
    harken.wait_for_notice("large")
    assert "50 MiB" in harken.wait_for_notice("oversized")["body"]
    assert harken.execute_sql("SELECT 1 FROM wakes WHERE text LIKE '%photos.zip, last.txt%First words.'")
    assert resident.memory_info().rss - initial_rss < 6 << 20


def test_pathological_mail_does_not_block_later_mail(harken, dovecot, running_watch):
    html = b"Subject: html\nContent-Type: text/html\n\n"
    headers = [b"To: " + b"a:" * 30_000, b"From: " + b"(" * 60_000, b"Subject: " + b"=?utf-8?q?" * 500_000]
    headers += [b"Cc: " + b"a@b.c,\n " * 200_000 + b"x", b"Content-Type: text/plain" + b';"' * 30_000]
    dovecot.deliver(
        html + b"<ul>" * 50_000 + b"<li>x" * 50_000, *(line + b"\n\nx" for line in headers), build_mail("last")
    )
    harken.wait_for_notice("last")
    assert len(harken.list_notices("message")) == 7
    assert TIMEOUT_CAUSE in harken.wait_for_notice("html")["body"]


def test_generated_mail_and_automatic_replies_to_it_cause_no_wake(harken, dovecot, running_watch):
    generated_id = "<1@harken.example.org>"
    harken.execute_sql("INSERT INTO own_work VALUES (?, ?)", generated_items.format_mail_key(generated_id), time.time())
    bounce = (
        "Subject: bounce\nContent-Type: multipart/report; boundary=b\n\n--b\n\nNo such user.\n"
        f"--b\nContent-Type: text/rfc822-headers\n\nMessage-ID: {generated_id}\n\n--b--\n"
    )
    dovecot.deliver(
        build_mail("own", Message_ID=generated_id),
        build_mail("own, under the server's ID", X_Microsoft_Original_Message_ID=generated_id),
        build_mail("away", In_Reply_To=f"{generated_id} (your mail)", Auto_Submitted="auto-replied"),
        build_mail("out of office", In_Reply_To=generated_id, Auto_Submitted="auto-generated"),
        build_mail("holiday", References=f"<0@example.com> {generated_id}", Precedence="auto_reply"),
        bounce.encode(),
        build_mail("away from someone else", In_Reply_To="<2@example.com>", Auto_Submitted="auto-replied"),
        build_mail("a person answers", In_Reply_To=generated_id),
    )
    harken.wait_for_notice("a person answers")
    (bounce_notice,) = list_bounce_notices(harken, "failed")
    expected_titles = [bounce_notice["title"], "away from someone else", "a person answers"]
    assert [notice["title"] for notice in harken.list_notices()] == expected_titles
