from pathlib import Path
from typing import Annotated

from harken import integrations
from harken.config import Config
from harken.config.surfaces import DesktopSettings, SurfaceTable

ALL_TABLES = {
    "apprise": {"team": {}},
    "email": {"account": "personal", "to": "owner@example.org"},
    "ntfy": {"url": "https://example.org/topic"},
    "slack": {"owner": "U1"},
    "telegram": {"owner": 1},
}


def test_every_surface_module_is_registered_in_fallback_order():
    integration_names = Config(**ALL_TABLES).list_surface_integrations()
    assert integration_names == ["desktop", "telegram", "slack", "ntfy", "mail", "apprise"]
    assert set(integration_names) == {path.parent.name for path in Path(*integrations.__path__).glob("*/surface.py")}


def test_annotated_table_registers_its_surface_once_it_is_set():
    class ExtendedConfig(Config):
        pager: Annotated[DesktopSettings | None, SurfaceTable("pager", 6)] = None

    assert ExtendedConfig().list_surface_integrations() == ["desktop"]
    assert ExtendedConfig(pager={}).list_surface_integrations() == ["desktop", "pager"]
