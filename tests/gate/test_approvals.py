"""Approvals and grants, through the daemon and the CLI."""

import re

import pytest

from harken.store.step_types import ResultCode, ResultStep
from tests.support.model import call
from tests.support.steps import list_gate_rules, list_stored_steps


@pytest.fixture
def private_file(harken, model):
    path = harken.user_directory / "private/diary.txt"
    path.parent.mkdir()
    path.write_text("Dear diary")
    model.queue_responses(call("read_file", path=str(path)), lambda request: request.results[0])
    return path


def is_notice_open(harken, notice_id):
    return next(notice["open"] for notice in harken.list_notices() if notice["id"] == notice_id)


def test_denial_reason_is_sent_to_model(harken, model, private_file):
    harken.run_cli("deny", harken.start().ask("read it")["notice"]["id"], "that is private")
    assert harken.wait_for_notice("that is private", "message")["body"].startswith("denied: ")
    assert list_stored_steps(harken, 1, ResultStep)[0].code is ResultCode.OWNER_DENIED_WITH_REASON
    assert not any("Dear diary" in request.raw for request in model.requests)


def test_reply_approves_only_on_exact_keyword(harken, private_file):
    harken.start()
    notice_id = harken.ask("read it")["notice"]["id"]
    assert '"yes"' in harken.run_cli("reply", notice_id, "yes, but later", exit_code=1).stderr
    assert is_notice_open(harken, notice_id)
    assert "denied" in harken.run_cli("reply", notice_id, "I would rather not").stdout
    assert "Dear diary" in harken.run_cli("reply", harken.ask("read it")["notice"]["id"], "Yes").stdout


def test_approval_covers_one_call_and_grant_covers_directory_until_revoked(harken, private_file):
    harken.run_cli("approve", harken.start().ask("once")["notice"]["id"])
    second_response = harken.ask("again")
    assert second_response["state"] == "waiting"
    harken.run_cli("approve", second_response["notice"]["id"], "--always")
    assert "Dear diary" in harken.ask("granted")["answer"]
    harken.run_cli("grants", "revoke", harken.run_cli_json("grants")[0]["id"])
    assert harken.ask("revoked")["state"] == "waiting"


def test_approval_does_not_cover_retargeted_symlink(harken, model, private_file):
    response = harken.start().ask("read it")
    (harken.user_directory / "other.txt").write_text("Another secret")
    private_file.unlink()
    private_file.symlink_to(harken.user_directory / "other.txt")
    harken.run_cli("approve", response["notice"]["id"])
    harken.wait_for_notice("other.txt", "approval")
    assert not any("Another secret" in request.raw for request in model.requests)


def test_state_and_keys_are_forbidden_within_readable_roots(harken, model):
    harken.configure('[files]\nread = ["~"]')
    harken.start()
    for path in (
        "~/.harken/data/harken.db",
        "~/.harken/config.toml",
        "~/.ssh/config",
        "~/Documents/.env",
        "~/prod.env",
    ):
        model.queue_responses(call("read_file", path=path), lambda request: request.results[0])
        response = harken.ask("go")
        assert response["answer"].startswith("denied: "), path
        assert list_gate_rules(harken, response["run"]) == [("deny", "forbidden")], path


def test_routine_needs_one_approval_per_directory_and_version(harken, model):
    downloads = harken.user_directory / "Downloads"
    downloads.mkdir()
    model.queue_responses(
        lambda request: call("read_file", path=re.search(r"(?m)/\S+\.txt$", request.prompt)[0]),
        lambda request: call("notify", title="Read", body=request.results[0]),
    )
    harken.start().write_skill("invoices", wake={"files": "~/Downloads/*.txt"}, tools="read_file notify schedule")
    for name in "ab":
        (downloads / f"{name}.txt").write_text(f"invoice {name}")
    harken.wait_for_runs(2)
    (approval,) = harken.list_notices()
    harken.run_cli("approve", approval["id"])
    (downloads / "c.txt").write_text("invoice c")
    harken.wait_until(lambda: len(harken.list_notices("message", "invoice")) == 3)
    assert len(harken.list_notices("approval")) == 1

    harken.write_skill("invoices", "Do something else.", wake={"files": "~/Downloads/*.txt"})
    (downloads / "d.txt").write_text("invoice d")
    harken.wait_until(lambda: len(harken.list_notices("approval")) == 2)


def test_allowed_tools_restricts_routine(harken, model):
    model.queue_responses(
        call("remember", text="x"), lambda request: call("notify", title="Got", body=request.results[0])
    )
    harken.start().write_skill("narrow", wake={"files": "~/Documents/*"}, tools="schedule")
    (harken.documents / "a").write_text("x")
    notice = harken.wait_for_notice("Got")
    assert list_gate_rules(harken, notice["run"])[0] == ("deny", "allowed-tools")
    assert "schedule" in notice["body"]
    assert harken.run_cli_json("memory", "list") == []


def test_ambiguous_reply_and_duplicate_approval_are_rejected(harken, private_file):
    notice_id = harken.start().ask("read it")["notice"]["id"]
    assert '"always"' in harken.run_cli("reply", notice_id, "always allow", exit_code=1).stderr
    assert is_notice_open(harken, notice_id)
    harken.run_cli("reply", notice_id, "yes")
    assert "approved" in harken.run_cli("reply", notice_id, "yes", exit_code=1).stderr
    assert [notice["verdict"] for notice in harken.list_notices("approval")] == ["once"]
    assert len(harken.list_runs()) == 1
