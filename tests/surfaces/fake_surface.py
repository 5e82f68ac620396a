"""A surface that records its messages, with a real sender and supervisor."""

import asyncio
import time

from harken.common.errors import HarkenError
from harken.config import Config
from harken.parts.health import HealthMonitor
from harken.parts.supervisor import Supervisor
from harken.store import notices
from harken.surfaces import Surface
from harken.surfaces.outbox_sender import OutboxSender

TRANSIENT_ERROR = HarkenError("It is down.", is_transient=True)


class FakeSurface(Surface):
    """Records sent `messages`. Set `error` to fail every call, or `get_rejection` to fail chosen messages."""

    name = "fake"

    def __init__(self, db):
        self.db = db
        self.attempt_times = []
        self.messages = []
        self.error = None
        self.get_rejection = lambda message: None
        self.sender = None
        self.config = Config(timezone="UTC", notices={"quiet": "none", "allowance": 100_000})
        self.preferred_surfaces = None

    async def send(self, message):
        self.attempt_times.append(time.time())
        if error := self.error or self.get_rejection(message):
            raise error
        self.messages.append(message)

    async def check(self):
        if self.error:
            raise self.error
        return "Open."

    async def start(self):
        self.health = HealthMonitor(self.db, lambda: self.sender.on_store_changed())
        self.supervisor = Supervisor(self.health, lambda error: True)
        self.sender = OutboxSender(self, self.db, self.health, lambda: self.config, self.preferred_surfaces)
        await self.supervisor.reconcile_components([self.sender])

    async def restart(self):
        await self.supervisor.stop()
        await self.start()

    async def add_notices(self, *titles, kind="message", **options):
        """Store one notice for each of `titles`, wake the sender, and return the notices."""
        async with self.db.write() as tx:
            added = [await notices.add_notice(tx, kind, title, f"About {title}.", **options) for title in titles]
        self.sender.on_store_changed()
        return added

    async def wait_for_sent_titles(self):
        """Wait until every due notice is sent, and return the titles of all sent messages."""
        self.sender.on_store_changed()

        async def is_drained():
            return not await self.db.fetch_value(
                """SELECT 1 FROM outbox WHERE state IN ('queued', 'sending') OR (state = 'held' AND waited >= 900)
                   UNION SELECT 1 FROM surfaces WHERE seen < (SELECT max(id) FROM notices)"""
            ) and await self.db.fetch_value("SELECT state = 'ok' FROM heartbeats WHERE name = 'fake'")

        await wait_until_async(is_drained)
        return [message.title for message in self.messages]

    async def wait_for_failure(self):
        await wait_until_async(lambda: self.db.fetch_value("SELECT state != 'ok' FROM heartbeats WHERE name = 'fake'"))

    async def advance_wait_time(self, seconds):
        """Add `seconds` to the time for which every outbox entry has waited."""
        async with self.db.write() as tx:
            await tx.execute("UPDATE outbox SET waited = waited + ?", seconds)


async def wait_until_async(predicate):
    """Poll the coroutine function `predicate` until it is true. Raise TimeoutError after 30 seconds."""
    async with asyncio.timeout(30):
        while not await predicate():
            await asyncio.sleep(0.01)
