"""Wakes on new entries in a feed, and on changes in the text of a page."""

import asyncio
import hashlib
import time
from dataclasses import replace
from functools import partial
from typing import cast
from urllib.parse import urlsplit

from harken.common.backoff import compute_backoff
from harken.common.errors import HarkenError
from harken.common.schedule import format_duration
from harken.common.text import truncate_line
from harken.integrations.web.change_detection import PollResult, WatchKind, poll_url
from harken.integrations.web.watch_state import Item, State
from harken.parts.part import Part
from harken.processes.isolated_call import ParserProcess
from harken.security.taint import Taint
from harken.skills.wake_rules import BUILT_IN_SCHEMAS, WakeRule
from harken.store import heartbeats, poll_cursors
from harken.store.wake_types import FeedPayload, PagePayload, Payload
from harken.store.wakes import Wake
from harken.triggers import routing
from harken.triggers.intake import Intake
from harken.triggers.trigger import TriggerType

DEFAULT_INTERVAL_SECONDS = {"feed": 1800, "page": 3600}
POLL_TIMEOUT_SECONDS = 120
FIRST_RETRY_SECONDS = 30  # After a transient failure. Only a second consecutive one is reported.
HEARTBEAT_GRACE_SECONDS = 3600  # A poll may wait this long for `_poll_semaphore`.

_poll_semaphore = asyncio.Semaphore(2)  # Limits the concurrent child processes.


def _create_components(kind: WatchKind, intake: Intake) -> list[Poller]:
    routines = intake.routines.values()
    return [Poller(intake, routine.name, rule) for routine in routines for rule in routine.wakes if rule.key == kind]


class Poller(Part):
    """Polls the feed or page of one wake `rule`, and wakes `routine` for each new item."""

    def __init__(self, intake: Intake, routine: str, rule: WakeRule) -> None:
        self._kind: WatchKind = "feed" if rule.feed else "page"
        self._url = rule.feed or rule.page or ""
        self._split_url = urlsplit(self._url)
        self._host = self._split_url.hostname or ""
        # The rest of a URL can hold a token, so a hash stands for it.
        url_digest = hashlib.sha256(self._url.encode()).hexdigest()[:6]
        super().__init__(f"{self._kind}:{routine}:{self._host}:{url_digest}")
        self.settings = (rule, intake.config.web.allow_local)
        self._intake = intake
        self._routine = routine
        self._ignore = rule.ignore
        self._interval_seconds = rule.poll or DEFAULT_INTERVAL_SECONDS[self._kind]

    async def run(self) -> None:
        """Poll until cancelled.

        Failures back off here, because the supervisor's delays are too short for a remote site.
        """
        heartbeat = await heartbeats.find_heartbeat(self._intake.db, self.name)
        is_healthy = not heartbeat or heartbeat.state != "failed"
        failure_count = 0
        last_polled_at = await poll_cursors.get_last_poll_time(self._intake.db, self.name)
        delay = self._interval_seconds if is_healthy else 0
        while True:
            if is_healthy:
                await self._intake.health.beat(
                    self.name, f"Looking every {format_duration(self._interval_seconds)}.", HEARTBEAT_GRACE_SECONDS
                )
            now = time.time()  # Unlike the monotonic clock, this advances during a suspend.
            if last_polled_at <= now < last_polled_at + delay:
                await self.signal.wait(last_polled_at + delay - now)
                continue
            try:
                await self._poll()
                is_healthy = True
                failure_count = 0
                delay = self._interval_seconds
            except HarkenError as error:
                failure_count += 1
                delay = compute_backoff(failure_count, FIRST_RETRY_SECONDS, 4, self._interval_seconds)
                if failure_count > 1 or not error.is_transient:
                    is_healthy = False
                    remediation = (
                        f"Harken keeps trying. If this stays, check `{self._kind}:` in the skill {self._routine}."
                    )
                    await self._intake.health.report_failure(
                        self.name, error.cause, remediation, is_network_failure=error.is_transient
                    )
            last_polled_at = time.time()

    async def _poll(self) -> None:
        """Poll once, and store the wakes and the next state in one transaction. Raise HarkenError on failure."""
        state = cast(State, await poll_cursors.get_state(self._intake.db, self.name))
        async with _poll_semaphore, ParserProcess(POLL_TIMEOUT_SECONDS) as child:
            allow_local = self._intake.config.web.allow_local
            result = await child.call(poll_url, self._kind, self._url, state, self._ignore, allow_local)
        if result.failure:
            cause, is_transient = result.failure
            raise HarkenError(cause, is_transient=is_transient)
        # Without new items, no other component needs to be notified of the write.
        transaction = self._intake.write_transaction() if result.new_items else self._intake.db.write()
        async with transaction as tx:
            if routine := self._intake.routines.get(self._routine):
                for item in result.new_items:
                    await routing.route_wake(tx, self._intake.config, routine, self._build_wake(result, item))
                await poll_cursors.save_state(tx, self.name, result.state)

    def _build_wake(self, result: PollResult, item: Item) -> Wake:
        url = self._split_url._replace(netloc=self._split_url.netloc.rpartition("@")[2])
        taint = Taint(f"the {self._kind} at {self._host}")
        is_public = not (url.query or self._split_url.username)  # Either may be a credential.
        payload: Payload
        if self._kind == "feed":
            feed_title = result.state["title"] or self._host
            summary = f"{feed_title}: {item.title}"
            payload = FeedPayload(title=item.title, link=item.link, feed_title=feed_title)
        else:
            summary = f"The page {truncate_line(self._host + url.path.rstrip('/'))} has changed."
            payload = PagePayload(link=url.geturl(), changes=item.text)
        payload = replace(payload, taint=taint, sender=self._host, is_public=is_public)
        heading = f"{summary}\n{payload.link}".strip()
        return Wake(self._kind, summary, f"{heading}\n\n{item.text}", payload, is_untrusted=True)


FEED_TRIGGER = TriggerType(
    schema=BUILT_IN_SCHEMAS["feed"], create_parts=partial(_create_components, "feed"), payload_type=FeedPayload
)
PAGE_TRIGGER = TriggerType(
    schema=BUILT_IN_SCHEMAS["page"], create_parts=partial(_create_components, "page"), payload_type=PagePayload
)
