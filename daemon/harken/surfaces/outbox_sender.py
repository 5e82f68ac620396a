"""Send one surface's outbox in order, with rate limiting and retries."""

import hashlib
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from harken.common.backoff import compute_backoff
from harken.common.errors import HarkenError
from harken.config import Config
from harken.parts.health import HealthMonitor
from harken.parts.part import TICK_SECONDS, Part
from harken.store import (
    Database,
    Sql,
    answer_reminders,
    deliveries,
    generated_items,
    heartbeats,
    notice_policy,
    outbox,
    unconfirmed_pushes,
)
from harken.store.outbox import Batch
from harken.store.outgoing_mail import EMAIL_SURFACE
from harken.surfaces import http
from harken.surfaces.message import Message, compose_message
from harken.surfaces.surface import DUPLICATE_PREFIX, MessageRejectedError, RateLimitError, Surface, UnconfirmedError

log = logging.getLogger(__name__)

MAX_BURST_MESSAGES = 10  # The capacity of the token bucket that limits the send rate.
REFILL_INTERVAL_SECONDS = 15  # The time in which the bucket gains one message.
FAILURE_REPORT_THRESHOLD = 3  # A transient failure is reported after this many attempts.
INITIAL_BACKOFF_SECONDS = 0.5
MAX_BACKOFF_SECONDS = 60
MAX_PERMANENT_BACKOFF_SECONDS = 300
MAX_RETRY_AFTER_SECONDS = 86400
REMINDER_PREFIX = "Still open:"
REMINDER_HINT = "An answer that you gave while Harken was not connected may have been lost. If so, answer again."


class OutboxSender(Part):
    """The component that delivers notices through `surface` and maintains its heartbeat.

    `preferred_surfaces` names the surfaces for which this one is the fallback. With None, it receives every notice.
    """

    def __init__(
        self,
        surface: Surface,
        db: Database,
        health: HealthMonitor,
        get_config: Callable[[], Config],
        preferred_surfaces: list[str] | None = None,
    ) -> None:
        super().__init__(surface.name)
        self._address_digest = hashlib.sha256(surface.address.encode()).hexdigest()
        self.settings = (self._address_digest, preferred_surfaces, surface.listens)
        self.surface = surface
        self._get_config = get_config
        self._preferred_surfaces = preferred_surfaces
        self._db = db
        self._health = health
        self._created_at = time.time()
        self._needs_check = False
        self._failure_count = 0
        self._last_delivered_id: str | None = None
        self._resumable_id: str | None = None  # A partly sent message none of whose remaining parts has arrived.
        self._next_release_at: float | None = None
        self._retry_at = 0.0  # On the monotonic clock, like `_refilled_at`.
        self._refilled_at = 0.0  # When MAX_BURST_MESSAGES messages may be sent again.

    def on_store_changed(self) -> None:
        self.signal.set()

    def tick(self) -> None:
        """Wake `run` if a deferred notice is overdue. Its timeout does not advance while the machine sleeps."""
        if self._next_release_at and self._next_release_at <= time.time():
            self.signal.set()

    async def run(self) -> None:
        self._resumable_id = None
        async with self._db.write() as tx:
            is_new_surface = await outbox.register_surface(
                tx, self.name, self._address_digest, self._created_at, self._preferred_surfaces
            )
            if self.surface.has_ephemeral_buttons:
                await deliveries.requeue_button_messages(tx, self.name)
            heartbeat = await heartbeats.find_heartbeat(tx, self.name)
        self._needs_check = is_new_surface or not heartbeat or heartbeat.state != "ok"
        if not self._needs_check:
            await self._record_success()
        last_refresh_at = time.monotonic()  # The monotonic clock excludes system sleep.
        while True:
            now = time.monotonic()
            batch = None
            config = self._get_config()
            async with self._db.write() as tx:
                self._next_release_at = await self._release_due_notices(tx, config)
                backlog = await outbox.refresh_outbox(
                    tx, self.name, now - last_refresh_at, is_quiet_time=notice_policy.is_quiet_time(config)
                )
                allowance = MAX_BURST_MESSAGES - max(0, self._refilled_at - now) / REFILL_INTERVAL_SECONDS
                rate_limit_delay = (1 - allowance) * REFILL_INTERVAL_SECONDS
                delay = max(self._retry_at - now, backlog.not_before - time.time(), rate_limit_delay)
                if backlog.due_count and delay <= 0:
                    batch = await outbox.claim_batch(tx, self.name, combine=backlog.due_count > round(allowance))
            last_refresh_at = now
            if not (backlog.due_count or self._needs_check):
                await self._remove_stale_buttons()
                timeout = self._next_release_at - time.time() if self._next_release_at else None
                if backlog.deferred_count:
                    timeout = min(TICK_SECONDS, timeout or TICK_SECONDS)
                await self.signal.wait(timeout)
            elif delay > 0:
                await self.signal.wait(min(delay, TICK_SECONDS))
            else:
                await self._attempt_delivery(batch)

    async def _release_due_notices(self, tx: Sql, config: Config) -> float | None:
        """Queue the deferred notices and the reminders that are due. Return the next due time of either."""
        deferral_due_at = await notice_policy.screen_notices(tx, config)
        reminder_due_at = await answer_reminders.queue_due_reminders(tx, self.name, notice_policy.get_quiet_end(config))
        return min(filter(None, (deferral_due_at, reminder_due_at)), default=None)

    async def _attempt_delivery(self, batch: Batch | None) -> None:
        """Send `batch` or, if it is None, check the surface. Record the outcome."""
        try:
            if batch is None:
                await self.surface.check()
            elif batch.message_id != self._last_delivered_id:
                # Without this condition, an unwritable store would cause the batch to be sent endlessly.
                await self._deliver_batch(batch)
        except HarkenError as error:
            await self._record_failure(error)
            return
        if batch:
            async with self._db.write() as tx:
                await outbox.mark_sent(tx, self.name, batch.message_id)
            # More notices are likely to follow a large summary, so it empties the token bucket.
            now = time.monotonic()
            if not batch.notices[0].details.is_answer:  # Answers in a conversation consume no allowance.
                if batch.notice_count > MAX_BURST_MESSAGES:
                    self._refilled_at = now + MAX_BURST_MESSAGES * REFILL_INTERVAL_SECONDS
                else:
                    self._refilled_at = max(self._refilled_at, now) + REFILL_INTERVAL_SECONDS
        await self._record_success()

    async def _deliver_batch(self, batch: Batch) -> None:
        notice_id = batch.notices[0].id
        async with self._db.write() as tx:
            token = await deliveries.ensure_token(tx, self.name, notice_id) if batch.notice_count == 1 else ""
            is_reminder = await answer_reminders.is_reminder(tx, self.name, notice_id)
        message = compose_message(batch.message_id, batch.notices, batch.notice_count, token)
        message = await self.surface.add_reply_options(message)
        previous_refs = []
        if is_reminder and message.notice:
            message = replace(
                message, title=f"{REMINDER_PREFIX} {message.title}", hint=f"{REMINDER_HINT} {message.hint}"
            )
            # Replies to the previous messages remain valid.
            previous_refs = await deliveries.get_refs(self._db, self.name, notice_id)
        is_possible_duplicate = batch.is_possible_duplicate and batch.message_id != self._resumable_id
        refs = await self._send_with_fallback(replace(message, interrupted=is_possible_duplicate))
        self._last_delivered_id = batch.message_id
        if self.name == EMAIL_SURFACE and refs and message.id not in refs:  # The server replaced the Message-ID.
            async with self._db.write() as tx:
                await generated_items.record_items(tx, *map(generated_items.format_mail_key, refs))
        if message.notice and refs:
            async with self._db.write() as tx:
                await deliveries.record_refs(
                    tx, self.name, notice_id, [*previous_refs, *refs], has_buttons=bool(message.buttons)
                )

    async def _remove_stale_buttons(self) -> None:
        """Remove the buttons of closed notices. Each gets one attempt, since a stale button has no effect."""
        for notice_id, refs in await deliveries.list_stale_buttons(self._db, self.name):
            with suppress(HarkenError):
                await self.surface.remove_buttons(refs)
            async with self._db.write() as tx:
                await deliveries.record_refs(tx, self.name, notice_id, refs, has_buttons=False)

    async def _send_with_fallback(self, message: Message) -> list[str] | None:
        """Send `message` and return its refs. If it is rejected, send it without its content and return None.

        If that fails too, the error propagates and the message stays in the outbox.
        """
        is_message_suspect = self._failure_count > 0 and self._failure_count % FAILURE_REPORT_THRESHOLD == 0
        if is_message_suspect:
            await self.surface.check()  # If the check passes and the send fails again, the message is the cause.
        try:
            return await self._push_message(message)
        except HarkenError as error:
            if isinstance(error, RateLimitError) or not (is_message_suspect or isinstance(error, MessageRejectedError)):
                raise
            is_possible_duplicate = message.interrupted or _is_unconfirmed(error)
            await self._push_message(replace(message.strip_content(), interrupted=is_possible_duplicate))
            log.warning("%s: %s A message without the text was sent instead.", self.name, error.cause)
            return None

    async def _push_message(self, message: Message) -> list[str] | None:
        """Send `message`, marked if it may have arrived before. After a failure, store whether any of it may have."""
        if message.interrupted:
            message = replace(message, title=f"{DUPLICATE_PREFIX} {message.title}")
        try:
            return await self.surface.send(message)
        except HarkenError as error:
            is_unconfirmed = _is_unconfirmed(error)
            is_partly_sent = self.surface.is_partly_sent(message)
            if is_unconfirmed or message.interrupted:
                self._resumable_id = None
            elif is_partly_sent:  # Only this process knows which parts have arrived.
                self._resumable_id = message.id
            if is_unconfirmed or is_partly_sent:
                async with self._db.write() as tx:
                    await unconfirmed_pushes.record_in_flight(tx, self.name)
            raise

    async def _record_success(self) -> None:
        self._failure_count = 0
        self._needs_check = False
        await self._health.beat(self.name, "Ready to send.", within=None)

    async def _record_failure(self, error: HarkenError) -> None:
        """Requeue the batch with a backoff, and report `error` unless it is transient and recent."""
        self._failure_count += 1
        self._needs_check = True
        max_backoff = MAX_BACKOFF_SECONDS if error.is_transient else MAX_PERMANENT_BACKOFF_SECONDS
        self._retry_at = time.monotonic() + compute_backoff(
            self._failure_count, INITIAL_BACKOFF_SECONDS, 2, max_backoff
        )
        retry_after = min(error.retry_after, MAX_RETRY_AFTER_SECONDS) if isinstance(error, RateLimitError) else 0
        async with self._db.write() as tx:
            await outbox.requeue_batch(tx, self.name, time.time() + retry_after if retry_after else 0)
        if (
            not error.is_transient
            or self._failure_count >= FAILURE_REPORT_THRESHOLD
            or retry_after > MAX_BACKOFF_SECONDS
        ):
            is_network_failure = self.surface.uses_network and error.is_transient
            await self._health.report_failure(
                self.name, error.cause, error.remediation, is_network_failure=is_network_failure
            )


def _is_unconfirmed(error: HarkenError) -> bool:
    """Return whether `error` is an UnconfirmedError, or is chained to a timeout or a lost connection."""
    if isinstance(error, UnconfirmedError):
        return True
    cause = error.__cause__ if error.__suppress_context__ else error.__context__
    return cause is not None and http.is_response_lost(cause)
