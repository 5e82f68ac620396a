"""End-to-end scenarios that use only the command line."""

import re

from harken.store.notice_replies import VERDICT_DESCRIPTIONS
from tests.support.dovecot import build_mail
from tests.support.model import call


def test_requested_reminder_is_scheduled_and_delivered(harken, model):
    model.queue_responses(call("schedule", when="in 2 seconds", text="stretch"), "I will remind you.")
    result = harken.start().run_cli("ask", "remind me in 2 seconds to stretch")
    assert result.stdout == "I will remind you.\n"
    assert re.search(r"Reminder 1 set for \w{3} \d+ \w{3} \d{4} \d\d:\d\d: stretch", result.stderr)
    assert harken.wait_for_notice("stretch")["kind"] == "message"
    assert len(model.requests) == 2


def test_new_file_is_summarized_in_a_notice(harken, model):
    harken.start().write_skill("summaries", "Sum the file up.", wake={"files": "~/Documents/*.txt"})
    model.queue_responses(
        lambda request: call("read_file", path=re.search(r"New file: (.*)", request.prompt)[1]),
        lambda request: call("notify", title="Summary", body=request.results[0]),
    )
    (harken.documents / "minutes.txt").write_text("The roof is mended on Monday.")
    assert "roof is mended" in harken.wait_for_notice("Summary")["body"]
    assert "Sum the file up." in model.requests[0].prompt
    harken.wait_for_runs()
    assert [(run["state"], run["trigger"]) for run in harken.run_cli_json("runs")] == [("done", "files")]


def test_reply_after_restart_has_mail_in_context(harken, model, dovecot):
    harken.configure(dovecot.table())
    harken.write_skill("triage", wake={"mail": "all"})
    model.queue_responses(call("notify", title="The plumber wrote", body="He asks for a day."))
    harken.start().wait_for_heartbeat("mail.personal")
    dovecot.deliver(build_mail("Visit", "I could come on Thursday at 14:00."))
    notice = harken.wait_for_notice("The plumber wrote")
    assert notice["source"] == "mail from sender@example.com"
    harken.wait_for_runs()
    harken.restart()

    model.queue_responses("On Thursday.")
    assert harken.run_cli("reply", notice["id"], "When can he come?").stdout == "On Thursday.\n"
    assert "Thursday at 14:00" in model.requests[-1].text
    assert model.requests[-1].prompt.endswith("When can he come?")
    assert harken.wait_for_notice("On Thursday.")["thread"] == notice["thread"]
    assert [row["open"] for row in harken.run_cli_json("inbox") if row["id"] == notice["id"]] == [False]


def test_preference_is_recalled_in_new_thread_after_restart(harken, model):
    model.queue_responses(call("remember", text="The owner drinks green tea, never coffee."), "Noted.")
    harken.start().run_cli("ask", "I drink green tea, never coffee")
    harken.restart()
    model.queue_responses("Green tea.")
    harken.run_cli("ask", "What should I drink?")
    assert "drinks green tea" in model.requests[-1].prompt
    assert len(model.requests[-1].messages) == 2
    harken.run_cli("ask", "How tall is Everest?")
    assert "tea" not in model.requests[-1].prompt


def test_pending_approval_survives_restart(harken, model):
    diary = harken.user_directory / "diary.txt"
    diary.write_text("Dear diary")
    model.queue_responses(call("read_file", path=str(diary)), lambda request: f"It says {request.results[0]}")
    assert "harken approve 1" in harken.start().run_cli("ask", "read my diary").stdout
    assert [run["state"] for run in harken.run_cli_json("runs")] == ["waiting"]
    harken.kill()
    harken.start().run_cli("approve", 1)
    harken.wait_for_notice("Dear diary", "message")
    assert VERDICT_DESCRIPTIONS["once"] in harken.run_cli("approve", 1, exit_code=1).stderr
