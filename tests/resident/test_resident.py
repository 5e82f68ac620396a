import signal
import stat
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from harken import integrations
from harken.common.errors import NO_MODEL_MESSAGE
from harken.rpc.client import START_REMEDIATION
from harken.store.heartbeats import STATE_DESCRIPTIONS
from tests.support.chats import Slack, Telegram
from tests.support.dovecot import build_mail
from tests.support.model import call
from tests.support.notices import wait_for_recovery
from tests.support.ntfy import ScriptedNtfy

HEAVY_MODULES = {"pydantic_ai", "openai", "anthropic", "mcp", "numpy", "onnxruntime", "textual", "xllamacpp"}
HEAVY_MODULES |= {"dateparser", "keyring", "huggingface_hub", "apprise", "selectolax"}

REPORT_MODULES = """
import os, signal, sys
def report(*_):
    with open("modules.part", "w") as file:
        file.write(" ".join(sys.modules))
    os.rename("modules.part", "modules")
signal.signal(signal.SIGUSR1, report)
"""


def install_module_reporter(harken):
    (harken.directory / "sitecustomize.py").write_text(REPORT_MODULES)
    harken.env["PYTHONPATH"] = str(harken.directory)


def list_loaded_modules(harken):
    """Return the names in the resident's `sys.modules`. It must have been started with the module reporter."""
    harken.process.send_signal(signal.SIGUSR1)
    harken.wait_until((harken.directory / "modules").exists)
    return set((harken.directory / "modules").read_text().split())


def test_resident_with_every_surface_imports_no_heavy_modules(harken, smtp, site):
    install_module_reporter(harken)
    with closing(Telegram()) as telegram, closing(Slack()) as slack, closing(ScriptedNtfy()) as ntfy:
        harken.env |= telegram.env | slack.env | {"HARKEN_SECRET_APPRISE_TEAM": f"json://127.0.0.1:{site.port}/hook"}
        other_tables = '[email]\naccount = "personal"\nto = "me@phone.example"\n[apprise.team]\n'
        harken.configure("\n".join([smtp.table(), telegram.table, slack.table, ntfy.table, other_tables]))
        harken.start()
        for name in ("telegram", "slack", "ntfy", "email", "apprise.team"):
            harken.wait_for_heartbeat(name)
        loaded_modules = list_loaded_modules(harken)
        harken.stop()
    surface_paths = Path(integrations.__file__).parent.glob("*/surface.py")
    assert {f"harken.integrations.{path.parent.name}.surface" for path in surface_paths} <= loaded_modules
    assert not loaded_modules & HEAVY_MODULES


def test_resident_without_mail_account_imports_no_imap_code(harken):
    install_module_reporter(harken)
    loaded_modules = list_loaded_modules(harken.start())
    assert "harken.integrations.mail.trigger" in loaded_modules
    assert not loaded_modules & {"imapclient", "harken.integrations.mail.message"}


def test_resident_imports_no_heavy_modules(harken, model, dovecot):
    install_module_reporter(harken)
    harken.configure(dovecot.table())
    harken.write_skill("all", wake=[{"mail": "all"}, {"files": "~/Documents/*"}])
    model.queue_responses(call("schedule", when="in 1 second", text="fired"))
    harken.start().wait_for_heartbeat("mail.personal")
    dovecot.deliver(build_mail("x"))
    (harken.documents / "x").write_text("x")
    harken.run_cli("remind", "friday at noon", "x")
    harken.run_cli("ask", "hi")
    harken.run_cli("memory", "search", "x")
    harken.wait_until(lambda: len(harken.list_notices(containing="fired")) == 3)
    loaded_modules = list_loaded_modules(harken)
    assert {"harken", "imapclient", "watchdog", "apscheduler"} <= loaded_modules
    assert not loaded_modules & HEAVY_MODULES


@pytest.mark.usefixtures("real_processes")
def test_home_lock_admits_one_daemon_and_is_released_by_a_kill(harken):
    stderr = harken.start().run_cli("run", exit_code=1).stderr
    assert str(harken.home.root) in stderr and "harken status" in stderr
    assert harken.run_cli_json("status")["pid"] == harken.process.pid
    harken.kill()
    assert harken.run_cli_json("status", exit_code=3)["state"] == "stopped"
    assert START_REMEDIATION in harken.run_cli("inbox", exit_code=3).stderr
    assert harken.start().run_cli_json("status")["state"] == "ok"


@pytest.mark.usefixtures("real_processes")
def test_no_tcp_port_is_open_and_home_is_private(harken):
    harken.home.root.chmod(0o755)
    harken.start().run_cli("ask", "hi")
    resident = harken.get_resident_process()
    processes = [resident, *resident.children(recursive=True)]
    connections = [connection for process in processes for connection in process.net_connections("inet")]
    assert not [connection for connection in connections if connection.status == psutil.CONN_LISTEN]
    assert stat.S_IMODE(harken.home.root.stat().st_mode) == 0o700


@pytest.mark.usefixtures("real_processes")
def test_idle_worker_exits_and_restarts_on_demand(harken):
    harken.configure('[worker]\nidle = "1s"')
    harken.start()
    for _ in range(2):
        assert harken.ask("hi")["answer"] == "Hello."
        harken.wait_until(lambda: not harken.get_resident_process().children())
    assert not harken.list_notices()


@pytest.mark.usefixtures("real_processes")
def test_worker_exits_when_resident_is_killed(harken):
    harken.start().ask("hi")
    worker = psutil.Process(harken.call("status")["worker_pid"])
    harken.kill()
    psutil.wait_procs([worker], 20)
    assert not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE


def test_missing_model_defers_runs_and_is_reported_once(harken, model):
    harken.configure(model=False)
    harken.write_skill("reader", wake={"files": "~/Documents/*"})
    harken.start()
    (harken.documents / "a.txt").write_text("x")
    notice = harken.wait_for_notice(NO_MODEL_MESSAGE, kind="health")
    assert "harken model use local" in notice["body"]
    assert "model" in notice["title"] and STATE_DESCRIPTIONS["failed"] not in notice["title"]
    assert NO_MODEL_MESSAGE in harken.run_cli("ask", "hello?").stdout
    harken.restart()
    assert len(harken.list_notices()) == 1
    harken.run_cli("model", "use", "scripted", "--base-url", model.url)
    assert [run["state"] for run in harken.wait_for_runs(2)] == ["done", "done"]
    assert harken.wait_for_notice("Re: hello?")["body"] == "Hello."


def test_invalid_config_keeps_last_valid_config_across_a_restart(harken):
    harken.start()
    harken.configure("[worker]\nidle = 'whenever'", model=False)
    assert "line 5: worker.idle" in harken.wait_for_notice(kind="health")["body"]
    harken.restart()
    assert harken.ask("hi")["answer"] == "Hello."
    harken.configure(zone="Asia/Tokyo")
    wait_for_recovery(harken, "config")
    assert harken.call("timezone") == "Asia/Tokyo"
    assert len(harken.list_notices()) == 2


def test_first_start_with_invalid_config_exits_with_code_78(harken):
    harken.configure("[worker]\nidle = 5", model=False)
    assert "line 5: worker.idle" in harken.run_cli("run", exit_code=78).stderr


def test_unknown_key_at_start_is_reported_and_other_keys_apply(harken):
    harken.configure("[worker]\nretired = 1")
    assert "worker.retired" in harken.start().wait_for_notice(kind="health")["body"]
    assert harken.ask("hi")["answer"] == "Hello."


def test_home_path_may_exceed_the_socket_address_limit(harken, model):
    deep_daemon = type(harken)(harken.directory / ("deep" * 30), model).start()
    try:
        assert deep_daemon.run_cli("ask", "hi").stdout == "Hello.\n"
    finally:
        deep_daemon.stop()


def test_command_without_arguments_creates_home_and_starts_daemon(harken):
    harken.env["HARKEN_HOME"] = str(harken.directory / "new/home")
    output = harken.run_cli().stdout
    status = harken.run_cli_json("status")
    psutil.Process(status["pid"]).terminate()
    assert status["state"] == "ok"
    assert "harken model use local" in output
    assert f"pid {status['pid']}" in output
