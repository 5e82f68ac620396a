"""The `doctor` command."""

import json
import os
from argparse import Namespace
from typing import TYPE_CHECKING

from harken.cli.commands import CommandGroup
from harken.cli.output import is_interactive, print_json, print_line, print_table
from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.common.text import format_count
from harken.rpc import methods
from harken.rpc.client import NotRunningError, call_method

if TYPE_CHECKING:
    from harken.rpc.schemas.status import CheckState, FindingJson, HeartbeatJson

STATUS_TIMEOUT_SECONDS = 10
CHECKS_TIMEOUT_SECONDS = 240


def register_commands(commands: CommandGroup) -> None:
    """Add `doctor` to `commands`."""
    commands.add("doctor", run_checks, supports_json=True)


def run_checks(home: Home, arguments: Namespace) -> int:
    """Try everything that Harken depends on, and print the fix for each failure. Exits 1 if there is one."""
    if is_interactive() and not arguments.json:
        print_line("Checking…")
    seen_by = "shell"
    try:
        report = call_method(home, methods.STATUS, timeout=STATUS_TIMEOUT_SECONDS)
        daemon_finding = _assess_heartbeats(report["pid"], report["heartbeats"])
        other_findings = call_method(home, methods.DOCTOR, timeout=CHECKS_TIMEOUT_SECONDS)
        seen_by = "daemon"
    except NotRunningError as error:
        daemon_finding = _build_daemon_finding("warning", error.cause, error.remediation)
        other_findings = _run_checks_locally(home)
    except HarkenError as error:
        daemon_finding = _build_daemon_finding("failed", error.cause, "Run `harken service restart`.")
        other_findings = _run_checks_locally(home)
    findings = [daemon_finding, *other_findings]
    failure_count = sum(finding["state"] == "failed" for finding in findings)
    if arguments.json:
        print_json({"state": "failed" if failure_count else "ok", "seen_by": seen_by, "checks": findings})
    else:
        rows = [(finding["name"], finding["state"], f"{finding['detail']} {finding['fix']}") for finding in findings]
        print_table(("check", "state", "detail"), rows, "")
        view = "the daemon sees it" if seen_by == "daemon" else "this shell sees it; a service may see it differently"
        subject = format_count(failure_count, "check") if failure_count else "Nothing"
        print_line(f"\n{subject} failed, as {view}.")
    return 1 if failure_count else 0


def _build_daemon_finding(state: CheckState, detail: str, remediation: str = "") -> FindingJson:
    return {"name": "daemon", "state": state, "detail": detail, "fix": remediation}


def _assess_heartbeats(pid: int, heartbeats: list[HeartbeatJson]) -> FindingJson:
    """Return the finding for a running daemon, which is a warning if any of `heartbeats` is not "ok"."""
    unhealthy_names = [heartbeat["name"] for heartbeat in heartbeats if heartbeat["state"] != "ok"]
    if unhealthy_names:
        detail = f"Running (pid {pid}), but not well: {', '.join(unhealthy_names)}."
        return _build_daemon_finding("warning", detail, "See `harken status`.")
    return _build_daemon_finding("ok", f"Running (pid {pid}).")


def _run_checks_locally(home: Home) -> list[FindingJson]:
    """Run `harken.doctor` as a child process with this shell's environment, and return its findings."""
    import asyncio

    from harken.processes.module_run import run_module

    process = asyncio.run(run_module("harken.doctor", environment={**os.environ, "HARKEN_HOME": str(home.root)}))
    if process.returncode:
        stderr = process.stderr.decode(errors="replace")
        raise HarkenError(f"The checks ended with code {process.returncode}.\n{stderr}")
    findings: list[FindingJson] = json.loads(process.stdout.splitlines()[-1])
    return findings
