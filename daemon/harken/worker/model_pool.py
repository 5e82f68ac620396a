"""The connected models, and the choice of the model that serves a run."""

import asyncio
import time

from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.config import MAIN_MODEL_TABLE, Config, ModelSettings, get_model_table_name
from harken.models.factory import connect_model
from harken.models.model import Model, ModelUnavailableError, UsageLedger
from harken.security import taint
from harken.skills import run_options
from harken.skills.skill import Skill
from harken.store import Sql, context_windows
from harken.store.journal import Journal
from harken.store.step_types import ModelFallbackStep, ResponseStep

COOLDOWN_SECONDS = 60  # Runs avoid a failed model for this long, unless its error has a `retry_after`.


class ModelPool:
    """Connects models on demand and caches them by the name of their table in config.toml."""

    def __init__(self, home: Home, secret_name: str = MAIN_MODEL_TABLE, ledger: UsageLedger | None = None) -> None:
        self._ledger = ledger
        self._secret_name = secret_name  # The secret that holds the main model's API key.
        self.config = Config()
        self._home = home
        self._models: dict[str, Model] = {}
        self._connect_lock = asyncio.Lock()
        self._cooldown_deadlines: dict[str, float] = {}  # In `time.monotonic` seconds.

    async def configure(self, config: Config, *, force_reconnect: bool) -> None:
        """Apply `config`, clear the cooldowns, and disconnect each model whose settings have changed.

        With `force_reconnect`, disconnect all other models too, except embedded ones.
        """
        self.config = config
        self._cooldown_deadlines = {}
        for table, model in list(self._models.items()):
            if model.settings != self.get_settings(table) or (force_reconnect and not model.settings.is_embedded):
                await self.disconnect(table)

    def get_settings(self, table: str) -> ModelSettings:
        """Return the settings in `table`, or empty settings if config.toml has no such table."""
        return self.config.models_by_table.get(table, ModelSettings())

    async def connect(self, table: str = MAIN_MODEL_TABLE) -> Model:
        """Return the model of `table`, connecting it if it is absent or outdated. May raise ModelUnavailableError."""
        async with self._connect_lock:
            while table not in self._models or self._models[table].settings != self.get_settings(table):
                await self.disconnect(table)
                secret_name = self._secret_name if table == MAIN_MODEL_TABLE else table
                self._models[table] = await connect_model(self._home, self.get_settings(table), secret_name)
                self._models[table].ledger = self._ledger
            return self._models[table]

    async def disconnect(self, table: str) -> None:
        """Close the model of `table`, if it is connected."""
        if model := self._models.pop(table, None):
            await model.close()

    async def close(self) -> None:
        """Close all connected models. The pool stays usable."""
        for table in list(self._models):
            await self.disconnect(table)

    def list_tables(self, journal: Journal, skill: Skill | None, parent_tables: list[str] | None = None) -> list[str]:
        """Return the tables of the models that the run of `journal` may use, in order of preference.

        A model that `skill` selects has no fallback. Otherwise `parent_tables` apply, or else [roles]. The result
        passes through `filter_allowed_tables`.
        """
        config = self.config
        roles = config.roles
        if skill and skill.terms.model:
            tables = [run_options.resolve_model(config, skill)[0]]
        else:
            preferred_name = roles.background if journal.run.is_background else None
            tables = parent_tables or list(dict.fromkeys(map(get_model_table_name, [preferred_name, *roles.fallback])))
        return self.filter_allowed_tables(journal, tables)

    def filter_allowed_tables(self, journal: Journal, tables: list[str]) -> list[str]:
        """Return `tables`, or for a local-only run the tables of all local models, with those in `tables` first.

        Raise HarkenError if the run is local-only and no model is local.
        """
        if not taint.is_local_only(journal.taint):
            return tables
        candidates = dict.fromkeys([*tables, *self.config.models_by_table])
        local_tables = [table for table in candidates if self.get_settings(table).is_local]
        if local_tables:
            return local_tables
        raise HarkenError(
            "This is kept on the local model, and there is none.",
            'Add [models.local] with `name = "local"` to config.toml, or `local = true` to a server of your own.',
        )

    def select_table(self, journal: Journal, tables: list[str]) -> str:
        """Return the run's current table, or else the first of `tables` that is not in cooldown, or else the first.

        A started run changes its model only after a failure, because a change invalidates the cache and the reasoning.
        """
        fallback_tables = [step.table for step in journal.list_steps(ModelFallbackStep)]
        current_table = fallback_tables[-1] if fallback_tables and fallback_tables[-1] in tables else tables[0]
        if journal.list_steps(ResponseStep) and not self._is_in_cooldown(current_table):
            return current_table
        return next((table for table in tables if not self._is_in_cooldown(table)), tables[0])

    def record_failure(self, table: str, error: ModelUnavailableError, tables: list[str]) -> str | None:
        """Start a cooldown for `table`, and return the first of `tables` that is not in cooldown.

        If there is none, clear their cooldowns so that the next attempt tries them all, and return None.
        """
        self._cooldown_deadlines[table] = time.monotonic() + (error.retry_after or COOLDOWN_SECONDS)
        if next_table := next((table for table in tables if not self._is_in_cooldown(table)), None):
            return next_table
        for table in tables:
            del self._cooldown_deadlines[table]
        return None

    def _is_in_cooldown(self, table: str) -> bool:
        return self._cooldown_deadlines.get(table, 0) > time.monotonic()

    async def resolve_settings(self, db: Sql, model: Model) -> ModelSettings:
        """Return the settings of `model`, with `window` set to its reported, observed or default window."""
        await model.refresh_context_length()
        observed_window = (
            None if model.context_length else await context_windows.get_observed_window(db, model.settings)
        )
        return model.settings.model_copy(update={"window": observed_window or model.window})
