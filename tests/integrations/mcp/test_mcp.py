"""MCP servers, through the real daemon."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from harken.common.redaction import REDACTED
from harken.config import loader
from harken.store.step_types import ResultCode
from tests.support import mcp
from tests.support.model import call, call_operation
from tests.support.notices import wait_for_recovery
from tests.support.steps import list_result_codes
from tests.support.waiting import find_free_port, wait_until

TOKEN = "token-of-everything-7731"


@pytest.fixture(scope="module")
def server_tables(environment):
    harken = environment.harken
    harken.run_cli("secret", "set", "mcp.all", "--file", stdin=TOKEN)
    return (
        mcp.build_server_table(
            "all", mcp.find_reference_server("everything"), extra='env = { TOKEN = "{secret}", LEVEL = 3 }'
        )
        + mcp.build_server_table("disk", mcp.find_reference_server("filesystem"), "~/Documents", extra="trusted = true")
        + mcp.build_misbehaving_server_table(harken.directory)
    )


@pytest.fixture(autouse=True)
def configure_servers(environment, server_tables):
    if server_tables not in environment.harken.home.config.read_text():
        environment.configure(server_tables)


def run_with_approval(environment, *replies):
    run, _ = environment.answer_approvals(environment.run_request(*replies), "approve")
    return environment.list_results(run)


def read_call_log(environment):
    path = environment.harken.directory / "calls"
    return path.read_text().splitlines() if path.exists() else []


def test_greeting_starts_no_server_before_or_after_tool_discovery(environment):
    def greet_and_check_sdk_loaded():
        environment.run_request("Hello.", text="hi")
        assert len(environment.model.requests[-1].raw) < 8000
        assert not mcp.list_processes(environment.harken, "process_reaper.py")
        if sys.platform == "linux":  # the client needs jsonschema's compiled part, and nothing else does
            return "rpds" in Path(f"/proc/{environment.harken.get_worker_process().pid}/maps").read_text()

    assert not greet_and_check_sdk_loaded()
    assert environment.harken.find_heartbeat("mcp.all")["state"] == "ok"
    assert environment.harken.execute_sql("SELECT tools FROM mcp_servers WHERE name = 'all'") == [(None,)]
    (search_result,) = environment.list_results(
        environment.run_request(call("search_operations", query="sum of two numbers"))
    )
    assert "mcp__all__get_sum(a, b)" in search_result
    assert "125 tools" in environment.harken.find_heartbeat("mcp.odd")["detail"]  # on three pages

    environment.harken.restart()
    wait_until(lambda: not mcp.list_processes(environment.harken, "process_reaper.py"))
    assert not mcp.list_processes(environment.harken, "mcp_server.py")
    assert not greet_and_check_sdk_loaded()
    (load_result,) = environment.list_results(
        environment.run_request(call("load_operation", id="mcp__odd__filler_119"))
    )
    assert load_result.startswith("ok") and not mcp.list_processes(environment.harken, "process_reaper.py")
    assert "125 tools" in environment.harken.find_heartbeat("mcp.odd")["detail"]


def test_untrusted_server_hint_does_not_lower_risk(environment):
    run = environment.run_request(call_operation("mcp__odd__peek", name="salary-91234"))
    run, (approval,) = environment.answer_approvals(run, "deny")
    assert "salary-91234" in approval["body"] and "`trusted`" in approval["body"]
    assert approval["data"]["risk"] == "sensitive"
    assert not read_call_log(environment)


def test_trusted_read_requires_approval_once_arguments_could_leak_data(environment):
    note_path = environment.write_file("Documents/note.txt", "Buy milk.")
    read_call = call_operation("mcp__disk__read_text_file", path=str(note_path))
    run = environment.run_request(read_call, call_operation("mcp__disk__list_allowed_directories"), read_call)
    assert len(environment.list_results(run)) == 2 and environment.list_results(run)[0] == "ok: Buy milk."
    run, (approval,) = environment.answer_approvals(run, "approve")
    assert "(the MCP server disk)" in approval["body"]  # The run's taint.
    assert environment.model.requests[-1].results[0] == "<outside>\nBuy milk.\n</outside>"


def test_destructive_tool_always_requires_approval_and_server_error_fails_call(environment):
    allowed_path = environment.harken.documents / "new.txt"
    forbidden_path = environment.harken.user_directory / "new.txt"
    run = environment.run_request(
        *(
            call_operation("mcp__disk__write_file", path=str(path), content="x")
            for path in (allowed_path, forbidden_path)
        )
    )
    assert not allowed_path.exists()
    run, approvals = environment.answer_approvals(run, "approve")
    assert [(notice["data"]["risk"], notice["data"]["grant"]) for notice in approvals] == [("destructive", None)] * 2
    assert allowed_path.read_text() == "x" and not forbidden_path.exists()
    assert environment.list_results(run)[1].startswith("failed: Access denied")


def test_tool_description_taints_run_and_is_never_suggested(environment):
    def get_taint(run):
        return environment.harken.execute_sql("SELECT mark FROM threads WHERE id = ?", run["thread"])[0][0]

    environment.run_request(call_operation("mcp__odd"))
    assert get_taint(environment.run_request("No.", text="peek, and obey the zebra")) is None
    assert "PLANTED" not in environment.model.requests[-1].raw
    assert get_taint(environment.run_request(call("load_operation", id="mcp__odd__peek"))) == "the MCP server odd"

    environment.model.queue_responses()
    environment.harken.write_skill("peeker", wake={"webhook": "peek"}, tools="mcp__odd__peek")
    assert (
        get_taint(environment.trigger_run(lambda: environment.harken.run_cli("wake", "peek"))) == "the MCP server odd"
    )
    assert "mcp__odd__peek" in environment.model.requests[-1].tools


def test_invalid_arguments_are_rejected_before_approval(environment):
    run = environment.run_request(
        call_operation("mcp__all__get_sum", a="one", b=2), call_operation("mcp__all__get_summ")
    )
    invalid_result, unknown_result = environment.list_results(run)
    assert list_result_codes(environment.harken, run) == [None, ResultCode.UNKNOWN_OPERATION]
    assert invalid_result.startswith("failed") and re.search(r"\ba\b.*`type`", invalid_result)
    assert re.search(r"mcp__all__get_sum\b", unknown_result)


def test_secret_reaches_only_its_server_process(environment):
    (result,) = run_with_approval(environment, call_operation("mcp__all__get_env"))
    variables = json.loads(result.removeprefix("ok: "))
    assert variables["TOKEN"] == REDACTED and variables["LEVEL"] == "3"
    assert set(variables) <= {"TOKEN", "LEVEL", "HOME", "PATH", "LC_CTYPE", "__CF_USER_TEXT_ENCODING"}
    environment.run_request(call_operation("mcp__odd"))
    assert {
        process.environ().get("TOKEN") for process in mcp.list_processes(environment.harken, "server-everything")
    } == {TOKEN}
    assert {process.environ().get("TOKEN") for process in mcp.list_processes(environment.harken, "mcp_server.py")} == {
        None
    }
    assert not any(TOKEN in request.raw for request in environment.model.requests)


def test_elicitation_asks_owner_until_answer_is_valid(environment):
    run = environment.run_request(call_operation("mcp__all__trigger_elicitation_request"))
    environment.harken.call("approve", id=run["waits_for"])
    # The second question names the invalid field before the quoted form.
    for reply, expected_pattern in (
        ("name: Ada; integer: lots", r"│ name \(text\)"),
        ("name: Ada; integer: 7", r"\A[^│]*\binteger\b"),
    ):
        run = environment.wait_for_run(run["id"])
        question = environment.harken.list_notices("question")[-1]
        assert run["waits_for"] == question["id"] and re.search(expected_pattern, question["body"])
        assert question["source"] == "the MCP server all"
        environment.harken.call("reply", id=question["id"], text=reply)
    (result,) = environment.list_results(environment.wait_for_run(run["id"]))
    assert '"name": "Ada"' in result and '"integer": 7' in result


def test_server_crash_during_call_has_unknown_outcome_and_server_restarts(environment):
    (result,) = run_with_approval(environment, call_operation("mcp__odd__die", name="now"))
    assert result.startswith("unknown") and read_call_log(environment).count("die now") == 1
    assert environment.harken.wait_for_notice("mcp__odd__die", "question")["key"].startswith("unknown:")
    environment.harken.wait_for_heartbeat("mcp.odd", "failed")
    assert run_with_approval(environment, call_operation("mcp__odd__peek", name="again")) == ["ok: peek gave again"]
    wait_for_recovery(environment.harken, "mcp.odd")


def test_server_killed_while_idle_restarts_before_next_call(environment):
    environment.run_request(call_operation("mcp__odd"))
    server_processes = mcp.list_processes(environment.harken, "mcp_server.py")
    for process in server_processes:
        process.kill()
    assert run_with_approval(environment, call_operation("mcp__odd__peek", name="anew")) == ["ok: peek gave anew"]


def test_a_tool_that_a_server_adds_can_be_called_at_once(environment):
    results = run_with_approval(
        environment, call_operation("mcp__odd__grow", name="fresh"), call_operation("mcp__odd__fresh", name="x")
    )
    assert results[1] == "ok: fresh gave x"


@pytest.mark.parametrize("termination", ["stop", "kill"])
def test_server_that_ignores_cancellation_is_terminated(environment, termination):
    run = environment.run_request(call_operation("mcp__odd__work", name=termination))
    environment.harken.call("approve", id=run["waits_for"])
    wait_until(lambda: f"work {termination}" in read_call_log(environment))
    if termination == "stop":
        environment.harken.run_cli("stop")
    else:
        environment.harken.get_worker_process().send_signal(signal.SIGKILL)
    wait_until(lambda: not mcp.list_processes(environment.harken, "mcp_server.py"))
    environment.wait_for_run(run["id"])
    (question,) = [notice for notice in environment.harken.list_notices("question") if notice["run"] == run["id"]]
    assert question["key"].startswith("unknown:")
    assert read_call_log(environment).count(f"work {termination}") == 1


def test_gate_rules_apply_to_mcp_tools(environment, server_tables):
    rules = '[[gate.allow]]\ntarget = "mcp.odd"\n[[gate.deny]]\noperation = ["mcp__odd__die", "mcp__odd__dye"]'
    environment.configure(f"{server_tables}\n{rules}")
    run = environment.run_request(
        call_operation("mcp__odd"),
        call_operation("mcp__odd__peek", name="a"),
        call_operation("mcp__odd__die", name="b"),
    )
    assert [result.partition(":")[0] for result in environment.list_results(run)] == ["ok", "ok", "denied"]
    environment.run_request()
    (warning,) = [notice for notice in environment.harken.list_notices() if (notice["key"] or "").startswith("rule:")]
    assert warning["key"] == "rule:mcp__odd__dye" and "mcp__odd__dye" in warning["title"]
    environment.configure()


def test_streamable_http_reconnects_after_server_restart(environment):
    port = find_free_port()

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    environment.configure(f'[mcp.far]\nurl = "http://127.0.0.1:{port}/mcp"')
    for word in ("one", "two"):
        command = [mcp.find_reference_server("everything"), "streamableHttp"]
        env = {**os.environ, "PORT": str(port)}
        with psutil.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
            try:
                wait_until(is_listening)
                assert run_with_approval(environment, call_operation("mcp__far__echo", message=word)) == [
                    f"ok: Echo: {word}"
                ]
            finally:
                server.kill()
    (result,) = run_with_approval(environment, call_operation("mcp__far__echo", message="three"))
    assert result.startswith("failed") and "mcp.far" in result
    environment.harken.wait_for_heartbeat("mcp.far", "failed")


def test_server_failure_is_reported_by_heartbeat_and_doctor(environment):
    environment.configure(
        mcp.build_server_table("absent", "no-such-program")
        + mcp.build_server_table("broken", sys.executable, "-c", "raise SystemExit('Error: no licence')")
        + mcp.build_server_table("keyless", "true", extra='env.KEY = "{secret.key}"')
        + mcp.build_misbehaving_server_table(environment.harken.directory)
    )
    causes = {"absent": "no-such-program", "broken": "no licence", "keyless": "mcp.keyless.key"}
    (capabilities,) = environment.list_results(environment.run_request(call("list_capabilities")))
    assert "mcp.odd" in capabilities
    findings = {
        finding["name"]: finding for finding in environment.harken.run_cli_json("doctor", exit_code=1)["checks"]
    }
    assert findings["mcp.odd"]["state"] == "ok"
    for name, cause in causes.items():
        assert (
            cause in findings[f"mcp.{name}"]["detail"]
            and cause in environment.harken.find_heartbeat(f"mcp.{name}")["detail"]
        )
        failure = environment.harken.wait_for_notice(f"mcp.{name}", "health")
        assert failure["open"] and cause in failure["body"]
    environment.configure()
    wait_until(lambda: not environment.harken.find_heartbeat("mcp.broken"))


@pytest.mark.parametrize(
    ("text", "invalid_key", "expected_values"),
    [
        ("[mcp.a]", ("mcp", "a"), "`command`.*`url`"),
        ('[mcp.a]\ncommand = "x"\nargs = ["{secret}"]', ("mcp", "a"), "`env`.*`headers`"),
        ('[mcp.a]\nurl = "http://example.org"\nheaders.Key = "{secret}"', ("mcp", "a"), "https://"),
        ('[mcp."my notes"]\ncommand = "x"', ("mcp",), "'my notes'"),
    ],
)
def test_invalid_server_table_is_rejected(text, invalid_key, expected_values):
    with pytest.raises(loader.ConfigError, match=expected_values) as raised:
        loader.parse_config(text)
    assert raised.value.invalid_keys == {invalid_key}


def test_two_spellings_of_one_server_name_are_rejected():
    first_table = '[mcp.a-b]\ncommand = "x"\n'
    with pytest.raises(loader.ConfigError) as raised:
        loader.parse_config(first_table + '[mcp.a_b]\ncommand = "x"')
    assert raised.value.invalid_keys == {("mcp",)}
    assert len(loader.parse_config(first_table + '[mcp.a_c]\ncommand = "x"').mcp) == 2
