import sys

import pytest

from harken.common.home import Home
from harken.config import Config
from harken.integrations.desktop import surface
from tests.support.notices import assert_reported_once, wait_for_failure, wait_for_recovery

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs a desktop of its own")


@pytest.mark.usefixtures("real_processes")
def test_notice_waits_for_notification_server_and_untrusted_text_is_escaped(harken, dunst):
    harken.env |= dunst.env
    harken.write_skill("files", wake={"files": "~/Documents/*"}, say="Größe: {name}\nIt is {name}")
    harken.start().wait_for_heartbeat("files")
    (harken.documents / "<b>R&D").write_text("x")
    notice = harken.wait_for_notice("Größe")
    assert "[desktop]" in wait_for_failure(harken, "desktop")["body"]
    dunst.start()
    wait_for_recovery(harken, "desktop")
    (notification,) = dunst.list_notifications()
    assert (notification["appname"], notification["summary"]) == ("Harken", "Größe: <b>R&D")
    assert "It is &lt;b&gt;R&amp;D" in notification["message"] and "<b>" not in notification["message"]
    assert "Source: " in notification["body"] and f"harken reply {notice['id']}" in notification["body"]
    assert_reported_once(harken, "desktop")
    assert not [mapping for mapping in harken.get_resident_process().memory_maps() if "dbus_fast" in mapping.path]


def test_headless_machine_has_no_desktop_surface_unless_enabled(harken):
    assert harken.start().run_cli_json("status")["state"] == "ok"
    assert harken.find_heartbeat("desktop") is None
    harken.env["DBUS_SESSION_BUS_ADDRESS"] = f"unix:path={harken.directory}/no-bus"
    harken.configure("[desktop]\nenabled = true")
    harken.restart()
    assert "enabled = false" in wait_for_failure(harken, "desktop")["body"]


def test_desktop_detection_requires_an_installed_session_and_not_only_a_bus(tmp_path, monkeypatch):
    monkeypatch.setattr(surface, "DESKTOP_SESSION_DIRECTORIES", [tmp_path])
    monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", f"unix:path={tmp_path}/no-bus")
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    assert not surface.create_surfaces(Home(tmp_path), Config())
    (tmp_path / "gnome.desktop").touch()
    assert surface.create_surfaces(Home(tmp_path), Config())
    assert not surface.create_surfaces(Home(tmp_path), Config(desktop={"enabled": False}))
