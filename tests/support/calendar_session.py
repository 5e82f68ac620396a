"""Call the calendar operations without a daemon, against Radicale behind the provider proxy."""

import re
from contextlib import asynccontextmanager
from datetime import datetime
from types import SimpleNamespace
from zoneinfo import ZoneInfo

from harken.config import loader
from harken.integrations.calendar.operations import events
from harken.models.profile import DEFAULT_PROFILE
from harken.security import secrets
from harken.store.effects import Effect
from tests.support.dovecot import USER

NOW = datetime(2040, 3, 1, 10, tzinfo=ZoneInfo("Europe/Berlin"))  # A Thursday.


class CallContext:
    """The part of an operation's Context that the calendar operations use. Reusing one simulates a resumed call."""

    is_local_only = False
    routine = None
    page_size = 1_000_000
    profile = DEFAULT_PROFILE
    current_call = SimpleNamespace(in_script=False)

    def __init__(self, session):
        self.home = session.home
        self.config = session.config
        self.root_run = SimpleNamespace(is_background=False, created_at=NOW.timestamp())
        self.journal = SimpleNamespace(
            run=self.root_run, steps=[], list_steps=lambda step_type: [], write=self._open_transaction
        )
        self.effect = None
        self.effects = SimpleNamespace(
            record=self._record_effect,
            find_recorded=self._find_effect,
            build_idempotency_key=lambda *arguments: repr(arguments),
        )

    @asynccontextmanager
    async def _open_transaction(self):
        yield None

    async def _record_effect(self, tx, undo_record):
        self.effect = Effect(0, 0, "", "", "", undo_record.serialize(), None, 0)

    async def _find_effect(self):
        return self.effect


class CalendarSession:
    """A home with one calendar account, on which tests call the calendar operations directly."""

    def __init__(self, home, radicale, proxy, authority):
        self.home = home
        self.radicale = radicale
        self.proxy = proxy
        self.authority = authority
        self.last_context = None

    def use_provider(self, provider, settings="", path=""):
        """Simulate `provider`, and configure the account with the extra TOML `settings` and the URL `path`."""
        self.proxy.reset(provider, self.authority)
        is_oauth = provider == "google"
        self.table = (
            f'[calendar.home]\ncaldav = "{self.proxy.url}{path}"\nuser = "{USER if is_oauth else "me"}"\n'
            f'address = "me@example.org"\n{settings}\n'
        )
        if is_oauth:
            self.table += self.authority.table("home", "calendar")
        self.config = loader.parse_config(f'timezone = "Europe/Berlin"\n{self.table}')
        secret = (self.authority.refresh_token or self.authority.issue_refresh_token()) if is_oauth else "pw"
        secrets.store_secret(self.home, "calendar.home", secret, in_file=True)

    async def assess(self, name, **arguments):
        """Return the risk assessment of the operation `name` for `arguments`."""
        operation = getattr(events, name)
        return await operation.assess(CallContext(self), **operation.validate_arguments(arguments))

    async def call(self, name, context=None, **arguments):
        """Run the operation `name` in `context`, or in a new one, and return its result text."""
        operation = getattr(events, name)
        self.last_context = context or CallContext(self)
        return (await operation.function(self.last_context, **operation.validate_arguments(arguments))).text

    async def undo(self, context):
        """Undo the effect that was recorded in `context`."""
        await events.change_event.undo(context)

    async def list_rows(self, when="march 2040", **arguments):
        """Return the lines of `list_events` for the period `when`, without their ids."""
        rows = (await self.call("list_events", when=when, **arguments)).splitlines()
        return [row.partition(" | id ")[0] for row in rows]

    async def list_ids(self, when="march 2040"):
        """Return the ids of the events in the period `when`."""
        return re.findall(r"\| id (.*)", await self.call("list_events", when=when))
