"""`harken why`, usage metrics, logs and traces."""

import json

import pytest
from google.protobuf.json_format import Parse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.dovecot import build_mail
from tests.support.model import ErrorResponse, call, call_operation

UNSUPPORTED_CLAIM = "I have set a reminder for you."
UNAPPROVED_WRITE = call_operation("write_file", path="~/elsewhere.txt", content="x")


def test_why_shows_run_timeline_cost_and_versions(environment):
    harken = environment.harken
    harken.call("memory.add", text="The owner drinks green tea.")
    run, (approval,) = environment.answer_approvals(
        environment.run_request(UNAPPROVED_WRITE, text="Note which tea I drink"), "approve"
    )
    output = harken.run_cli("why", run["id"]).stdout
    expected_sequence = [
        "Note which tea",
        "drinks green tea",
        "100 tokens in",
        "gate: ask",
        "gate: allow (approval",
        "ok: Wrote",
        "answered",
    ]
    positions = [output.index(expected_text) for expected_text in expected_sequence]
    assert positions == sorted(positions)
    timeline = harken.run_cli_json("why", "--notice", approval["id"])
    assert timeline["tokens"] == 330
    assert timeline["seconds"]["owner"] > 0
    assert timeline["versions"]["model"] == "scripted"
    environment.configure('[[gate.deny]]\noperation = "run_shell"')
    later_timeline = harken.run_cli_json("why", environment.run_request()["id"])
    assert later_timeline["versions"]["policy"] != timeline["versions"]["policy"]
    usage = harken.run_cli_json("usage")
    assert (usage["success_rate"], usage["needed_you"], usage["tokens_a_task"]) == (1, 0.5, 220)


@pytest.mark.parametrize(
    ("first_response", "category"),
    [
        (ErrorResponse(400), "provider"),
        (call("no_such_thing"), "wrong operation"),
        (call("schedule", time="noon"), "bad arguments"),
        (call("search_memory", query="zebra"), "retrieval miss"),
        (call("read_file", path="~/Documents/none.txt"), "context missing"),
        (call("read_file", path="~/.ssh/id_rsa"), "blocked"),
        (UNAPPROVED_WRITE, "refused by the owner"),
    ],
)
def test_failed_run_is_categorized(environment, first_response, category):
    replies = iter([first_response])
    environment.model.script = lambda request: next(replies, UNSUPPORTED_CLAIM)
    run, _ = environment.answer_approvals(environment.trigger_run(lambda: environment.harken.ask("Go")), "deny")
    assert environment.harken.run_cli_json("why", run["id"])["category"] == category


def test_why_explains_whether_file_or_mail_woke_a_routine(environment):
    harken = environment.harken
    preexisting_file = environment.write_file("Documents/old.txt")
    harken.write_skill("texts", wake=[{"files": "~/Documents/*.txt"}, {"mail": {"subject": "invoice"}}], say="New!")
    new_file = environment.write_file("Documents/new.txt")
    unwatched_file = environment.write_file("Documents/picture.png")
    environment.dovecot.deliver(build_mail("Holiday"), build_mail("An invoice", Message_ID="<one@example.com>"))
    environment.dovecot.deliver(build_mail("Filed invoice"), folder="Archive")
    harken.wait_until(lambda: len(harken.list_notices(containing="New!")) == 2)
    for option, value, expected_text in [
        ("--file", new_file, "You were told in notice"),
        ("--file", preexisting_file, "was there before the routine"),
        ("--file", unwatched_file, "watches only ~/Documents/*.txt"),
        ("--mail", "one@example.com", "It woke texts"),
        ("--mail", "holiday", "wakes only on mail subject invoice"),
        ("--mail", "filed", "Archive is not among the `folders`"),
    ]:
        assert expected_text in harken.run_cli("why", option, value).stdout
    timeline = harken.run_cli_json("why", "--notice", harken.wait_for_notice("New!")["id"])
    assert [entry["kind"] for entry in timeline["entries"]] == ["wake", "notice"]


def test_denial_reason_is_recalled_only_after_confirmation(environment):
    harken = environment.harken
    harken.write_skill("filer", wake={"webhook": "file"})
    environment.model.queue_responses(UNAPPROVED_WRITE)
    environment.answer_approvals(
        environment.trigger_run(lambda: harken.run_cli("wake", "file")), "deny", reason="Keep to the Archive folder"
    )
    (lesson,) = harken.run_cli_json("memory", "list", "--scope", "skill:filer")
    assert lesson["outside"]
    assert f"memory confirm {lesson['id']}" in harken.wait_for_notice("A lesson for filer")["body"]
    environment.model.queue_responses()
    for is_confirmed in (False, True):
        environment.trigger_run(lambda: harken.run_cli("wake", "file"))
        assert ("Keep to the Archive" in environment.model.requests[-1].prompt) == is_confirmed
        harken.run_cli("memory", "confirm", lesson["id"])


def test_trace_is_valid_otlp_without_text_and_logs_are_json(environment):
    bodies = []

    def record_trace(request):
        bodies.append(request.rfile.read(int(request.headers["Content-Length"])))
        return "{}"

    environment.site.pages["/v1/traces"] = record_trace
    environment.configure(f'[traces]\nurl = "{environment.site.url}"')
    environment.harken.wait_for_heartbeat("traces")
    environment.run_request(call("search_memory", query="private words"), text="private words")
    (body,) = environment.harken.wait_until(lambda: bodies)
    spans = Parse(body, ExportTraceServiceRequest()).resource_spans[0].scope_spans[0].spans
    assert [span.name for span in spans] == [
        "invoke_agent harken",
        "chat scripted",
        "execute_tool search_memory",
        "chat scripted",
    ]
    assert b"private" not in body
    first_record = json.loads((environment.harken.home.logs / "resident.log").read_text().splitlines()[0])
    assert first_record["level"] == "INFO"
    assert f"INFO {first_record['message']}" in environment.harken.run_cli("service", "logs").stdout
