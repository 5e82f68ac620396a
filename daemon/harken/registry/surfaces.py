"""Find the surfaces of Harken and of plugins."""

import importlib

from harken.common import plugins
from harken.common.home import Home
from harken.config import Config
from harken.surfaces.surface import Surface


def create_surfaces(home: Home, config: Config) -> list[Surface]:
    """Return the configured and plugin surfaces, sorted by `config.notices.order`. This contacts none of them."""
    modules = [
        importlib.import_module(f"harken.integrations.{name}.surface") for name in config.list_surface_integrations()
    ]
    factories = [*(module.create_surfaces for module in modules), *plugins.load_plugins("surfaces")]
    surfaces: list[Surface] = [surface for factory in factories for surface in factory(home, config)]
    order = [name.lower() for name in config.notices.order]
    return sorted(surfaces, key=lambda surface: order.index(surface.name) if surface.name in order else len(order))
