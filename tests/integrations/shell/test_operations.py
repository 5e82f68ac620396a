"""The `run_shell` operation, through the daemon."""

import os
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir

import psutil
import pytest

from harken.common.directories import MAX_WORK_DIRECTORY_BYTES
from harken.processes.resource_limits import MAX_MEMORY_BYTES, MAX_OUTPUT_BYTES, MAX_PROCESSES
from tests.support.model import call, call_operation

MEMORY_LIMIT = f"{MAX_MEMORY_BYTES >> 20} MiB"
WORK_DIRECTORY_LIMIT = f"{MAX_WORK_DIRECTORY_BYTES >> 20} MiB"


def run_shell(environment, command, **arguments):
    return environment.list_results(environment.run_request(call_operation("run_shell", command=command, **arguments)))[
        0
    ]


def list_sleep_processes(environment):
    """Return the `sleep` processes among the worker's descendants, which include those in a sandbox."""
    worker_pid = environment.harken.call("status")["worker_pid"]
    if worker_pid is None:
        return []
    return [process for process in psutil.Process(worker_pid).children(True) if process.name() == "sleep"]


def test_command_reads_only_roots_and_work_directory_and_gets_no_secrets(environment):
    environment.write_file("Documents/a.txt", "in a root")
    environment.write_file("private/b.txt", "not in a root")
    paths = f"{environment.harken.documents}/a.txt {environment.harken.user_directory}/private/b.txt"
    result_text = run_shell(environment, f"echo made > c; cat c {paths}; env")
    assert "made\nin a root" in result_text
    assert "not in a root" not in result_text
    assert "HARKEN" not in result_text


def test_socket_in_readable_root_is_unreachable(environment):
    with socket.socket(socket.AF_UNIX) as listener, chdir(environment.harken.documents):
        listener.bind("agent.sock")
        listener.listen()
        code = "import socket; socket.socket(socket.AF_UNIX).connect('agent.sock'); print('connected')"
        result_text = run_shell(environment, f'cd {environment.harken.documents} && python3 -c "{code}"')
    assert "Error" in result_text
    assert "connected\n" not in result_text


@pytest.mark.parametrize(
    ("command", "expected_limit"),
    [
        ("sleep 100", " 1 s"),
        ("yes", f"{MAX_OUTPUT_BYTES >> 20} MiB"),
        ("for n in 1 2 3; do head -c 60M /dev/zero > big$n; done; sleep 100", WORK_DIRECTORY_LIMIT),
        ("for n in $(seq 300); do sleep 100 & done; wait", f"{MAX_PROCESSES} processes"),
        ("for n in $(seq 13); do head -c 90M /dev/zero > /tmp/$n; done; sleep 100", MEMORY_LIMIT),
        ("python3 -c 'import time; x = b\"x\" * (1200 << 20); time.sleep(100)'", MEMORY_LIMIT),
    ],
)
def test_each_resource_limit_kills_command(environment, command, expected_limit):
    result_text = run_shell(environment, command, seconds=1 if "1 s" in expected_limit else 25)
    assert result_text.startswith("failed")
    assert expected_limit in result_text
    environment.harken.wait_until(lambda: not list_sleep_processes(environment))


def test_write_beyond_work_directory_limit_fails(environment):
    run = environment.run_request(
        call_operation("run_shell", command="truncate -s 99M a"),
        call_operation("write_file", path="b", content="x" * (2 << 20)),
    )
    write_result = environment.list_results(run)[1]
    assert write_result.startswith("failed") and WORK_DIRECTORY_LIMIT in write_result


@pytest.mark.parametrize("cli_arguments", [("stop",), ("ask", "Stop!"), ("pause",)])
def test_stop_and_pause_kill_command_without_model_call(environment, cli_arguments):
    harken = environment.harken
    harken.write_skill("slow", wake={"webhook": "slow"})
    environment.model.queue_responses(call_operation("run_shell", command="setsid sleep 100 & sleep 100"))
    harken.call("wake", name="slow")
    processes = harken.wait_until(
        lambda: len(list_sleep_processes(environment)) == 2 and list_sleep_processes(environment)
    )
    request_count = len(environment.model.requests)
    harken.run_cli(*cli_arguments)
    harken.wait_until(lambda: not any(process.is_running() and process.status() != "zombie" for process in processes))
    assert len(environment.model.requests) == request_count
    harken.call("stop")
    harken.run_cli("ask", "resume")


def test_skill_scripts_need_one_approval_per_version(environment):
    script = environment.harken.write_skill("counter").with_name("count.sh")
    script.write_text("echo counted")
    calls = call("load_operation", id="counter"), call_operation("run_shell", command=f"sh {script}")
    assert "counted" not in run_shell(environment, f"sh {script}")
    for text, expected_approval_count in (("echo counted", 1), ("echo counted", 0), ("echo counted anew", 1)):
        script.write_text(text)
        run, approvals = environment.answer_approvals(environment.run_request(*calls), "approve")
        assert (len(approvals), environment.list_results(run)[1]) == (expected_approval_count, f"ok: {text[5:]}\n")


def test_unsandboxed_command_always_needs_approval(harken, model, tmp_path):
    broken_bwrap = tmp_path / "bin/bwrap"
    broken_bwrap.parent.mkdir()
    broken_bwrap.write_text("#!/bin/sh\necho no namespaces >&2; exit 1")
    broken_bwrap.chmod(0o755)
    harken.env["PATH"] = f"{broken_bwrap.parent}:{os.environ['PATH']}"
    harken.configure("[[gate.allow]]")
    model.queue_responses(call_operation("run_shell", command=f"env > {tmp_path}/proof"))
    notice = harken.start().ask("go")["notice"]
    assert "no sandbox" in notice["title"]
    assert not (tmp_path / "proof").exists()
    assert notice["data"]["grant"] is None
    stderr = harken.run_cli("approve", notice["id"], "--always", exit_code=1).stderr
    assert f"`harken approve {notice['id']}`" in stderr
    harken.run_cli("approve", notice["id"])
    harken.wait_for_runs()
    assert "HARKEN" not in (tmp_path / "proof").read_text()
    assert harken.ask("again")["state"] == "waiting"


def test_tilde_expands_to_owner_home(environment):
    environment.write_file("Documents/a.txt", "in a root")
    assert run_shell(environment, "cat ~/Documents/a.txt") == "ok: in a root"


@pytest.mark.parametrize(("directory", "removed_name"), [(".", "filler"), ("unlisted", "unlisted")])
def test_successive_commands_cannot_exceed_work_directory_limit(environment, directory, removed_name):
    fill_command = f"mkdir -p -m 300 {directory}; for n in 1 2 3; do truncate -s 90M {directory}/filler$RANDOM$n; done"
    commands = "echo kept > first", fill_command, f"{fill_command} # again", "cat first"
    run = environment.run_request(*(call_operation("run_shell", command=command) for command in commands))
    fill_result = environment.list_results(run)[2]
    assert WORK_DIRECTORY_LIMIT in fill_result and removed_name in fill_result
    assert environment.list_results(run)[3] == "ok: kept\n"
    assert (
        sum(path.stat().st_size for path in (environment.harken.home.work / str(run["thread"])).rglob("*")) < 100 << 20
    )


def test_directory_with_thousands_of_keys_is_hidden_entirely(environment):
    environment.write_file("Documents/a.txt", "in a root")
    for number in range(3100):
        environment.write_file(f"Documents/code/certificates/{number}.pem", "key")
    result_text = run_shell(environment, "cat ~/Documents/a.txt ~/Documents/code/certificates/1.pem")
    shutil.rmtree(environment.harken.documents / "code")
    assert "in a root" in result_text
    assert "No such file" in result_text
    assert "~/Documents/code" in result_text  # Only the note abbreviates the path; the shell expands it.


def test_stopped_command_requires_approval_only_for_its_repetition(environment):
    harken = environment.harken
    environment.model.queue_responses(call_operation("run_shell", command="sleep 100"))
    with ThreadPoolExecutor() as pool:
        pending_request = pool.submit(harken.ask, "Wait")
        harken.wait_until(lambda: list_sleep_processes(environment))
        harken.call("stop")
        pending_request.result()
    environment.model.queue_responses(
        call_operation("run_shell", command="echo next"), call_operation("run_shell", command="sleep 100")
    )
    run = environment.trigger_run(
        lambda: harken.ask("Go on", max(harken.list_runs(), key=lambda run: run["id"])["thread"])
    )
    assert (environment.list_results(run), run["state"]) == (["ok: next\n"], "waiting")


def test_excessively_nested_directories_are_removed(environment):
    run = environment.run_request(call_operation("run_shell", command=f"mkdir -p nested/{'a/' * 1200}"))
    (result_text,) = environment.list_results(run)
    assert WORK_DIRECTORY_LIMIT in result_text and "nested" in result_text
    assert not (environment.harken.home.work / str(run["thread"]) / "nested").exists()
