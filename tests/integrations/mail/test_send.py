import os
import signal

import pytest

from tests.support.dovecot import build_mail
from tests.support.model import call_operation


def build_send_call(to="Anna <anna@example.com>", subject="Grüße", body="Hello\n.\nBye"):
    return call_operation("send_mail", to=to, subject=subject, body=body)


@pytest.fixture(autouse=True)
def allow_sending(environment):
    environment.configure('[[gate.allow]]\noperation = "send_mail"\ntarget = "*@example.com"')
    environment.smtp.sent.clear()
    environment.smtp.on_data = None


def test_mail_is_sent_once_as_previewed_and_copied_to_sent(environment):
    run = environment.run_request(
        build_send_call(subject="Grüße\r\nBcc: thief@example.net"),
        build_send_call(subject="Grüße\r\nBcc: thief@example.net"),
    )
    ((to, message),) = environment.smtp.sent
    assert (to, message["Bcc"], message["Subject"]) == (["anna@example.com"], None, "Grüße Bcc: thief@example.net")
    assert message.get_content().splitlines() == ["Hello", ".", "Bye"]
    assert [result.partition(":")[0] for result in environment.list_results(run)] == ["ok", "failed"]
    assert len(environment.snapshot_mailbox()["Sent"]) == 1


def test_rejected_recipients_are_reported(environment):
    run = environment.run_request(
        build_send_call("nobody@example.com"),
        build_send_call("nobody@example.com; anna@example.com"),
        build_send_call("anna"),
    )
    all_rejected, partly_rejected, invalid_address = environment.list_results(run)
    assert all_rejected.startswith("failed") and "No such user" in all_rejected
    assert partly_rejected.startswith("ok") and "nobody@example.com" in partly_rejected
    assert "anna@example.com" not in partly_rejected
    assert invalid_address.startswith("failed") and "'anna'" in invalid_address
    assert len(environment.harken.run_cli_json("undo", run["id"], exit_code=1)) == 1


@pytest.mark.parametrize("failure", ["connection", "worker"])
def test_interrupted_send_asks_owner_and_is_not_repeated(environment, failure):
    def abort_connection(server):
        if failure == "worker":
            os.kill(environment.harken.call("status")["worker_pid"], signal.SIGKILL)
        server.transport.abort()

    environment.smtp.on_data = abort_connection
    run = environment.run_request(build_send_call(body=failure), build_send_call(body=failure))
    assert (
        environment.list_results(run)[0].startswith("unknown")
        and run["state"] == "waiting"
        and len(environment.smtp.sent) == 1
    )
    assert [notice["kind"] for notice in environment.harken.list_notices() if notice["run"] == run["id"]] == [
        "question",
        "approval",
    ]


def test_sixth_mail_in_an_hour_requires_approval(environment):
    run = environment.run_request(*(build_send_call(body=f"number {index}") for index in range(7)))
    assert (len(environment.smtp.sent), run["state"]) == (5, "waiting")


def test_routine_mail_is_auto_submitted_and_causes_no_wake(environment):
    environment.harken.write_skill("responder", wake=[{"mail": "all"}, {"webhook": "responder"}])
    environment.model.queue_responses(build_send_call())
    environment.trigger_run(lambda: environment.harken.call("wake", name="responder"))
    ((_, message),) = environment.smtp.sent
    assert message["Auto-Submitted"] == "auto-generated"
    environment.model.queue_responses()
    later_run = environment.trigger_run(lambda: environment.dovecot.deliver(message.as_bytes(), build_mail("Later")))
    assert "Later" in later_run["title"]


def test_a_mail_that_reached_some_recipients_is_not_sent_again(environment):
    send_call = call_operation("send_mail", to="anna@example.com, nobody@example.com", subject="Partly", body="Hello")
    environment.answer_approvals(environment.run_request(send_call, send_call), "approve")
    assert [message["Subject"] for _, message in environment.smtp.sent].count("Partly") == 1
