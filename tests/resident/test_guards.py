"""The liveness checks behind the heartbeats: the tick, the watchdog, the ping and the downtime report."""

import glob
import re
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from harken.registry.triggers import load_trigger_types
from harken.resident.downtime_report import REASON_TEXTS
from tests.support.notices import assert_reported_once, wait_for_recovery
from tests.support.waiting import require_dependency

HANG_THE_TIMER_ONCE = """
import asyncio, sys
if "run" in sys.orig_argv:
    from harken.parts import health
    from harken.resident import resident
    from harken.triggers.timer import Timer
    health.LATE_GRACE_SECONDS = 0.5
    resident.TICK_SECONDS = 0.5
    original_run = Timer.run
    async def hang(self):
        Timer.run = original_run
        await self._intake.health.beat("timer", "About to hang.", 0.5)
        await asyncio.Event().wait()
    Timer.run = hang
"""


def test_tick_detects_and_restarts_a_hung_trigger(harken):
    (harken.directory / "sitecustomize.py").write_text(HANG_THE_TIMER_ONCE)
    harken.env["PYTHONPATH"] = str(harken.directory)
    wait_for_recovery(harken.start(), "timer")
    harken.run_cli("remind", "in 1 second", "stretch")
    harken.wait_for_notice("stretch")
    assert_reported_once(harken, "timer", "late")


def test_systemd_receives_ready_watchdog_and_stopping(harken):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify_socket:
        notify_socket.bind(f"\0{harken.directory}"[:100])
        notify_socket.settimeout(30)
        harken.env["NOTIFY_SOCKET"] = f"@{harken.directory}"[:100]
        harken.start()
        assert [notify_socket.recv(99), notify_socket.recv(99)] == [b"READY=1", b"WATCHDOG=1"]
        harken.stop()
        while notify_socket.recv(99) != b"STOPPING=1":
            pass


def test_ping_requests_fail_url_while_a_heartbeat_fails(harken):
    pings = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            pings.append(self.path)
            self.send_response(200)
            self.end_headers()

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    harken.configure(f'[heartbeat]\nping = "http://127.0.0.1:{server.server_port}/secret-id"\nevery = "1s"')
    harken.start().wait_until(lambda: pings[:2] == ["/secret-id"] * 2)
    (harken.home.skills / "broken.md").write_text("---\n")
    harken.wait_until(lambda: pings[-1] == "/secret-id/fail")
    (harken.home.skills / "broken.md").unlink()
    harken.wait_until(lambda: pings[-1] == "/secret-id")
    server.shutdown()
    server.server_close()
    harken.wait_until(lambda: re.search(r"ping\b.*127\.0\.0\.1", harken.log))
    assert "secret-id" not in harken.log


@pytest.fixture
def set_clock_offset(harken):
    """Return a function that offsets the daemon's wall clock but not its monotonic clock, as a suspend does."""
    library_paths = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")
    require_dependency(library_paths, "libfaketime (Debian: faketime)")
    offset_path = harken.directory / "offset"
    offset_path.write_text("+0")
    harken.env |= {"LD_PRELOAD": library_paths[0], "FAKETIME_TIMESTAMP_FILE": str(offset_path)}
    harken.env |= {"FAKETIME_NO_CACHE": "1", "FAKETIME_DONT_FAKE_MONOTONIC": "1", "NO_FAKE_STAT": "1"}

    def set_offset(seconds):
        offset_path.with_name("next").write_text(f"+{seconds}")
        offset_path.with_name("next").replace(offset_path)

    return set_offset


def test_three_day_suspend_fires_each_timer_once_without_false_alarms(harken, set_clock_offset):
    harken.write_skill("brief", wake={"cron": "0 7 * * *"}, say="Brief")
    harken.write_skill("check", wake={"every": "1h"}, say="Check")
    harken.write_skill("fresh", wake={"every": "5h", "late": "skip"}, say="Fresh")
    harken.start().run_cli("remind", "in 2 hours", "Medicine")
    set_clock_offset(3 * 86400)
    downtime_notice = harken.wait_for_notice(kind="health", timeout=60)
    assert downtime_notice["data"]["away"] == pytest.approx(3 * 86400, abs=600)
    assert "3d" in downtime_notice["title"]
    assert "fired late: 3." in downtime_notice["body"]
    assert sorted(notice["title"] for notice in harken.list_notices("message", "Late")) == [
        "Brief",
        "Check",
        "Medicine",
    ]
    assert re.search(r"\b71\b", harken.wait_for_notice("Check")["body"])
    assert len(harken.list_notices()) == 4
    assert "14 times" in harken.find_heartbeat("routine:fresh")["detail"]
    assert harken.call("status")["state"] == "ok"


def test_start_reports_downtime_and_caught_up_events(harken, set_clock_offset):
    harken.write_skill("seen", wake={"files": "~/Documents/*"}, say="Saw {name}")
    harken.start().restart()
    harken.kill()
    (harken.documents / "a").write_text("x")
    set_clock_offset(7200)
    (downtime_notice,) = harken.start().wait_until(lambda: harken.list_notices("health"))
    assert downtime_notice["data"]["away"] == pytest.approx(7200, abs=600)
    assert "2h" in downtime_notice["title"]
    assert REASON_TEXTS["died"] in downtime_notice["body"]
    labels = {trigger_type.name: trigger_type.downtime_label for trigger_type in load_trigger_types()}
    assert f"{labels['files']}: 1." in downtime_notice["body"]


def test_fourteen_idle_days_make_no_model_call(harken, model, set_clock_offset):
    harken.write_skill("reader", wake=[{"files": "~/Documents/*"}, {"webhook": "x"}])
    harken.write_skill("poke", wake={"webhook": "poke"}, say="Poked")
    harken.start()
    for day in range(1, 15):
        set_clock_offset(day * 86400)
        harken.call("wake", name="poke")
        harken.wait_until(lambda day=day: harken.log.count(REASON_TEXTS["asleep"]) == day)
    assert not model.requests
    assert not harken.list_notices("health")
