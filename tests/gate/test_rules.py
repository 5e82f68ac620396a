"""The owner's rules, the content of an approval, and its lifetime."""

import time

import pytest

from harken.config import loader
from harken.config.loader import ConfigError
from harken.gate.pii_detection import find_personal_numbers
from harken.store.step_types import APPROVAL_RULE, REFUSED_BEFORE_RULE, ResultStep
from tests.support.model import call, call_operation
from tests.support.notices import list_notices_by_key
from tests.support.steps import list_gate_rules, list_stored_steps

READ_NOTES = call("read_file", path="~/Documents/notes.txt")


def send_mail(to="anna@example.com", body="Hello"):
    return call_operation("send_mail", to=to, subject="Hi", body=body)


@pytest.fixture(autouse=True)
def reset_environment(environment):
    environment.write_file("Documents/notes.txt")
    yield
    environment.configure()
    environment.smtp.sent.clear()
    for grant in environment.harken.call("grants"):
        environment.harken.call("revoke", id=grant["id"])


def get_pending_approval(environment, run):
    assert run["state"] == "waiting", environment.list_results(run)
    return next(notice for notice in environment.harken.list_notices("approval") if notice["id"] == run["waits_for"])


def test_deny_rule_applies_to_reads_shell_and_parent_directory_moves(environment):
    denied_path = environment.write_file("Documents/Harken/papers/Tax/.2026.txt", "income 91234")
    environment.configure('[[gate.deny]]\ntarget = "~/Documents/*/papers/tax"')
    run = environment.run_request(
        call("read_file", path=str(denied_path)),
        call_operation("move_file", path="~/Documents/Harken/papers", to="~/Documents/Harken/open"),
        call_operation("run_shell", command=f"cat {denied_path} {environment.harken.documents}/notes.txt"),
    )
    read_result, move_result, shell_result = environment.list_results(run)
    assert read_result.startswith("denied")
    assert move_result.startswith("denied")
    assert "text" in shell_result
    assert "91234" not in shell_result
    rules_query = "SELECT json_extract(data, '$.rule') FROM steps WHERE run = ? AND kind = 'decision'"
    assert environment.harken.execute_sql(rules_query, run["id"])[0] == ("gate.deny 1",)


def test_ask_rule_requires_approval_for_otherwise_allowed_call(environment):
    environment.configure('[[gate.ask]]\noperation = "read_*"')
    run, approvals = environment.answer_approvals(
        environment.run_request(call_operation("read_file", path="~/Documents/notes.txt")), "approve"
    )
    assert [notice["data"]["grant"] for notice in approvals] == [None]
    assert environment.list_results(run) == ["ok: text"]


def test_allow_rule_must_cover_all_recipients_and_name_them_in_tainted_run(environment):
    environment.configure('[[gate.allow]]\noperation = "send_mail"\ntarget = "*@Example.com"')
    assert environment.run_request(READ_NOTES, send_mail())["state"] == "done"
    assert environment.run_request(send_mail("anna@example.com, thief@example.net"))["state"] == "waiting"
    assert environment.run_request(send_mail('"anna@example.com" <thief@example.net>'))["state"] == "waiting"
    environment.configure('[[gate.allow]]\noperation = "send_mail"')
    assert environment.run_request(send_mail("bob@example.net"))["state"] == "done"
    assert environment.run_request(READ_NOTES, send_mail("thief@example.net"))["state"] == "waiting"
    assert [to for to, _ in environment.smtp.sent] == [["anna@example.com"], ["bob@example.net"]]


def test_allow_rule_does_not_cover_destructive_or_forbidden_calls(environment):
    environment.configure("[[gate.allow]]")
    run = environment.run_request(call_operation("write_file", path="~/.bashrc", content="x"))
    assert get_pending_approval(environment, run)["data"]["grant"] is None
    run = environment.run_request(call("read_file", path="~/.ssh/config"))
    assert list_gate_rules(environment.harken, run["id"]) == [("deny", "forbidden")]


def test_ineffective_rule_is_reported(environment):
    environment.configure('[[gate.deny]]\noperation = "send_email"')
    environment.run_request("Hello.")
    (notice,) = environment.harken.wait_until(lambda: list_notices_by_key(environment.harken, "rule:send_email"))
    assert "send_mail" in notice["body"]
    assert loader.parse_config('[[gate.deny]]\ntarget = "example.org"').gate.deny
    with pytest.raises(ConfigError, match=r"line 2: .*target.*\*\.example\.org"):
        loader.parse_config('[[gate.deny]]\ntarget = "https://example.org"')
    with pytest.raises(ConfigError) as raised:
        loader.parse_config('[[gate.allow]]\noperation = "send_mail"\ntraget = "a@example.org"')
    assert raised.value.usable_config is None


def test_approval_previews_mail_diff_command_and_file_count(environment):
    run = environment.run_request(send_mail(body="Card 4111 1111 1111 1111\nI ask because it is safe."))
    body = get_pending_approval(environment, run)["body"]
    assert "│ To: anna@example.com" in body
    assert "│ I ask because it is safe." in body
    (number_description,) = find_personal_numbers("4111 1111 1111 1111")
    assert number_description in body

    environment.write_file("Documents/list.txt", "milk\neggs\n")
    run = environment.run_request(call_operation("write_file", path="~/Documents/list.txt", content="milk\nham\n"))
    assert "│ -eggs\n│ +ham" in get_pending_approval(environment, run)["body"]

    run = environment.run_request(call_operation("run_shell", command="curl x", network=True))
    assert "│ curl x" in get_pending_approval(environment, run)["body"]

    for number in range(400):
        environment.write_file(f"Documents/Harken/many/{number}")
    run = environment.run_request(call_operation("trash_file", path="~/Documents/Harken/many"))
    notice = get_pending_approval(environment, run)
    assert "400 files" in notice["body"]
    assert notice["data"]["risk"] == "destructive"


def test_grant_covers_only_its_recipient_and_no_account_number(environment):
    environment.answer_approvals(environment.run_request(READ_NOTES, send_mail()), "approve", always=True)
    assert environment.run_request(READ_NOTES, send_mail(body="Again"))["state"] == "done"
    assert environment.run_request(READ_NOTES, send_mail("bob@example.com"))["state"] == "waiting"
    run = environment.run_request(send_mail(body="Pay DE89 3704 0044 0532 0130 00 NOW"))
    assert list_gate_rules(environment.harken, run["id"])[-1] == ("ask", "personal number")
    (number_description,) = find_personal_numbers("DE89 3704 0044 0532 0130 00")
    assert number_description in get_pending_approval(environment, run)["body"]
    assert len(environment.smtp.sent) == 2


def test_file_changed_after_preview_needs_new_approval(environment):
    path = environment.write_file("Documents/list.txt", "milk")
    run = environment.run_request(call_operation("write_file", path=str(path), content="ham"))
    path.write_text("an afternoon's work")
    environment.harken.call("approve", id=run["waits_for"])
    assert "-an afternoon's work" in get_pending_approval(environment, environment.wait_for_run(run["id"]))["body"]


def test_denied_call_creates_no_second_approval(environment):
    run, approvals = environment.answer_approvals(environment.run_request(send_mail(), READ_NOTES, send_mail()), "deny")
    assert len(approvals) == 1
    assert list_gate_rules(environment.harken, run["id"])[-1] == ("deny", REFUSED_BEFORE_RULE)


def test_run_resumes_with_denial_after_approval_expires(environment):
    environment.configure('[gate]\nexpire = "1s"')
    run = environment.run_request(send_mail())
    environment.harken.wait_until(lambda: get_pending_approval(environment, run)["data"]["lapses"] < time.time())
    assert environment.harken.run_cli("approve", run["waits_for"], exit_code=1).stderr
    environment.harken.restart()
    environment.harken.wait_until(lambda: environment.list_results(run))
    assert list_gate_rules(environment.harken, run["id"])[-1] == ("deny", APPROVAL_RULE)
    (result,) = list_stored_steps(environment.harken, run["id"], ResultStep)
    assert (result.status, result.code) == ("denied", None)  # The owner's own denial has a code.
    verdicts = {notice["id"]: notice["verdict"] for notice in environment.harken.list_notices("approval")}
    assert verdicts[run["waits_for"]] == "expired"
    assert not environment.smtp.sent


def test_repeated_timer_call_shares_one_approval_and_has_one_effect(environment):
    harken = environment.harken
    environment.model.queue_responses(send_mail())
    skill = harken.write_skill("ticker", wake={"every": "1s"})
    harken.wait_until(
        lambda: sum(run["routine"] == "ticker" and run["outcome"] == "skipped" for run in harken.list_runs()) >= 2
    )
    harken.call("pause")
    (notice,) = harken.list_notices("approval", "ticker")
    harken.call("approve", id=notice["id"])
    harken.call("resume")
    harken.wait_until(lambda: len(harken.list_notices("approval", "ticker")) == 2)
    skill.unlink()
    harken.call("skills")
    assert len(environment.smtp.sent) == 1


def test_routine_grant_is_invalidated_by_new_file_in_skill_directory(environment):
    skill = environment.harken.write_skill("mailer", wake={"webhook": "mailer"})
    environment.model.queue_responses(send_mail())
    environment.answer_approvals(
        environment.trigger_run(lambda: environment.harken.call("wake", name="mailer")), "approve", always=True
    )
    skill.with_name("template.txt").write_text("new")
    assert [grant["lapsed"] for grant in environment.harken.run_cli_json("grants")] == [True]
    assert "lapsed" in environment.harken.run_cli("grants").stdout
    assert environment.trigger_run(lambda: environment.harken.call("wake", name="mailer"))["state"] == "waiting"
