"""Reload config.toml when it changes. An invalid edit is reported, and the last valid config stays in use."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from harken.common.home import write_atomically
from harken.config import Config, loader
from harken.config.loader import ConfigError
from harken.parts.part import Part
from harken.triggers.filesystem_events import DirectoryWatcher
from harken.triggers.intake import Intake

DEBOUNCE_SECONDS = 0.2  # An editor may truncate the file before it writes it.


class ConfigWatcher(Part):
    """The component that watches config.toml and passes each new config to `on_change`."""

    def __init__(self, intake: Intake, on_change: Callable[[Config], None]) -> None:
        super().__init__("config")
        self._intake = intake
        self._on_change = on_change
        self._last_valid_text: str | None = None
        self._tolerated_keys: frozenset[loader.KeyPath] | None = None

    async def run(self) -> None:
        while True:
            async with DirectoryWatcher(self._intake.home.root, self.signal, recursive=False) as watcher:
                while not watcher.is_stale():
                    if watcher.pop_changed_paths() != set():
                        await watcher.watch_link_targets([self._intake.home.config])
                    await self.refresh()
                    await watcher.wait()
                    if watcher.has_changes:
                        await asyncio.sleep(DEBOUNCE_SECONDS)
            self._intake.home.root.stat()  # Raises if the home has been deleted.

    async def refresh(self) -> None:
        """Read config.toml and apply it if it has changed. Report a ConfigError through the heartbeat."""
        home = self._intake.home
        health = self._intake.health
        try:
            text = loader.read_config_text(home.config)
            if text != self._last_valid_text:
                self._on_change(loader.parse_config(text))
                if text.strip():
                    with suppress(OSError):  # StoreMonitor reports a full disk.
                        write_atomically(home.last_good_config, text.encode())
                self._last_valid_text = text
        except ConfigError as error:
            # Keys that were already invalid at the start do not block later edits. A new one may be a typo.
            if self._tolerated_keys is None:
                self._tolerated_keys = error.invalid_keys
            if (
                error.usable_config
                and error.invalid_keys <= self._tolerated_keys
                and error.usable_config != self._intake.config
            ):
                self._on_change(error.usable_config)
                self._last_valid_text = None
            await health.report_failure(
                self.name, error.cause, f"Edit {home.config}. The last good settings stay in use."
            )
        else:
            self._tolerated_keys = frozenset()
            await health.beat(self.name, "Loaded." if text else "There is no config.toml, so the defaults hold.")
