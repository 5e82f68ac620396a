"""Deliver run events to clients, and the answer of each owner's run to a waiting client or else to the inbox."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from harken.parts.part import Signal
from harken.rpc.peer import Peer
from harken.rpc.protocol import RestartingError
from harken.rpc.schemas.events import EndedEvent, FollowingEvent, RunEvent
from harken.store import Database, Sql, flags, heartbeats, notices, runs, steps, threads
from harken.store.notice_details import NoticeDetails
from harken.store.notices import Notice
from harken.store.runs import Run


@dataclass(eq=False)
class Subscriber:
    """A client connection that receives run events.

    Unless `takes_answer`, the answer is also stored as a closed notice.
    """

    peer: Peer
    run_id: int | None = None
    takes_answer: bool = True
    signal: Signal = field(default_factory=Signal)


class RunSubscribers:
    """The followers, which each wait for one run, and the watchers, which receive the events of all runs."""

    def __init__(self, db: Database, on_follower_removed: Callable[[], None]) -> None:
        self._on_follower_removed = on_follower_removed
        self._db = db
        self._followers: set[Subscriber] = set()
        self._watchers: set[Subscriber] = set()
        self._is_restarting = False

    def is_watcher(self, peer: Peer) -> bool:
        """Return whether `peer` is registered as a watcher."""
        return any(watcher.peer is peer for watcher in self._watchers)

    def begin_restart(self) -> None:
        """Have each client that follows a run continue to follow it on the next resident."""
        self._is_restarting = True
        self.signal_followers()

    @contextmanager
    def register_follower(self, follower: Subscriber) -> Iterator[Subscriber]:
        """Register `follower` for the duration of the context, and then call `on_follower_removed`."""
        self._followers.add(follower)
        try:
            yield follower
        finally:
            self._followers.discard(follower)
            self._on_follower_removed()

    @contextmanager
    def register_watcher(self, watcher: Subscriber) -> Iterator[Subscriber]:
        """Register `watcher` for the duration of the context. It receives all run events, and takes no answer."""
        self._watchers.add(watcher)
        try:
            yield watcher
        finally:
            self._watchers.discard(watcher)

    def _signal_watchers(self) -> None:
        for watcher in self._watchers:
            watcher.signal.set()

    def publish_event(self, event: RunEvent) -> None:
        """Send `event` to all watchers and its run's followers. A `stopped` event wakes the followers instead."""
        for watcher in self._watchers:
            watcher.peer.send_event(event)
        if event["kind"] != "said":
            self._signal_watchers()
        for follower in self._followers:
            if follower.run_id == event["run"] and event["kind"] != "stopped":
                follower.peer.send_event(event)
        if event["kind"] == "stopped":
            self.signal_followers()

    def signal_followers(self) -> None:
        """Wake every follower, so that it reads its run's state again."""
        for follower in self._followers:
            follower.signal.set()

    async def follow_run(self, follower: Subscriber) -> None:
        """Wait until the run of `follower` has ended or is blocked, and send its state in an `ended` event.

        Only then is a finished run marked as delivered. Raise RestartingError, with the call that resumes following, if
        the resident restarts first.
        """
        assert follower.run_id is not None
        run = await runs.get_run(self._db, follower.run_id)
        follower.peer.send_event(FollowingEvent(kind="following", run=run.id, thread=run.thread_id))
        while (ended_event := await self._build_ended_event(run)) is None:
            if self._is_restarting:
                params = {"run": run.id, "takes_answer": follower.takes_answer}
                raise RestartingError({"method": "follow", "params": params})
            await follower.signal.wait(1)
            run = await runs.get_run(self._db, follower.run_id)
        follower.peer.send_event(ended_event)
        if run.state in ("done", "failed"):
            async with self._db.write() as tx:
                if not follower.takes_answer and (notice := await _add_answer_notice(tx, run)):
                    await notices.close_notice(tx, notice.id)  # It stays in the thread, but the owner has seen it.
                await runs.mark_delivered(tx, run.id)

    async def _build_ended_event(self, run: Run) -> EndedEvent | None:
        """Return the `ended` event of `run`, or None while the run can make progress."""
        notice_id = run.awaited_notice_id
        reason = None
        if run.state == "queued":
            model_heartbeat = await heartbeats.find_heartbeat(self._db, "model")
            next_claim_at = await runs.get_next_claim_time(self._db)
            if await flags.PAUSED.get(self._db):
                reason = "Harken is paused. `harken resume` lets it go on."
            elif model_heartbeat and model_heartbeat.notice_id and next_claim_at:
                notice_id = model_heartbeat.notice_id
        if run.state in ("queued", "running") and not (notice_id or reason):
            return None
        return {
            "kind": "ended",
            "run": run.id,
            "thread": run.thread_id,
            "state": run.state,
            "answer": reason or run.answer or "",
            "receipts": await steps.list_receipts(self._db, run.id),
            "notice": notices.serialize_notice(await notices.get_notice(self._db, notice_id)) if notice_id else None,
        }

    async def deliver_pending_answers(self) -> None:
        """Add an inbox notice for each undelivered answer whose run has no follower, and wake the watchers."""
        for run in await runs.list_undelivered_runs(self._db):
            if all(follower.run_id != run.id for follower in self._followers):
                async with self._db.write() as tx:
                    await _add_answer_notice(tx, run)
                    await runs.mark_delivered(tx, run.id)
        self._signal_watchers()


async def _add_answer_notice(tx: Sql, run: Run) -> Notice | None:
    """Add a notice with the answer and receipts of `run` and return it, or None if the run is already delivered."""
    if (await runs.get_run(tx, run.id)).is_delivered:
        return None
    thread = await threads.get_thread(tx, run.thread_id)
    receipts = [f"✓ {receipt}" for receipt in await steps.list_receipts(tx, run.id)]
    title = f"Re: {thread.title}"
    body = "\n".join(filter(None, [run.answer, *receipts]))
    if run.state == "failed":
        title = f"Failed: {thread.title}"
        body += f"\n`harken retry {run.id}` tries it again."
    return await notices.add_notice(
        tx,
        "message",
        title,
        body,
        thread_id=thread.id,
        run_id=run.id,
        taint=thread.taint,
        details=NoticeDetails(is_answer=True),
    )
