"""A circuit breaker that denies an operation for a cooldown period after repeated failures."""

import time
from collections import Counter

from harken.common import urls
from harken.common.schedule import format_duration
from harken.gate.decision import Decision, Request
from harken.operations.operation import Result
from harken.security.taint import Taint
from harken.store import notices
from harken.store.step_types import GateRule

FAILURE_THRESHOLD = 5
COOLDOWN_SECONDS = 300

CounterKey = tuple[object, ...]


class CircuitBreaker:
    """Counts an operation's consecutive failures per run over all targets, and per target over all runs."""

    def __init__(self) -> None:
        self._failure_counts: Counter[CounterKey] = Counter()
        self._last_failures: dict[CounterKey, tuple[float, str]] = {}

    def _build_keys(self, request: Request) -> tuple[CounterKey, CounterKey]:
        name = request.operation.name
        run_key = (name, request.context.journal.run.id)
        target_key = (name, request.action.source, *request.action.serialized_targets)
        return run_key, target_key

    async def check_request(self, request: Request) -> Decision | None:
        """Deny `request` if one of its counters has reached FAILURE_THRESHOLD, and otherwise return None.

        A counter expires COOLDOWN_SECONDS after its last failure. A background run's denial raises one notice a day.
        """
        now = time.time()
        journal = request.context.journal
        name = request.operation.name
        expired_keys = [
            key for key, (failed_at, _) in self._last_failures.items() if now - failed_at > COOLDOWN_SECONDS
        ]
        for key in expired_keys:
            del self._last_failures[key]
            del self._failure_counts[key]
        keys = self._build_keys(request)
        tripped_key = next((key for key in keys if self._failure_counts[key] >= FAILURE_THRESHOLD), None)
        if tripped_key is None:
            return None
        cooldown_text = format_duration(COOLDOWN_SECONDS)
        reason = f"{name} failed {FAILURE_THRESHOLD} times in a row, so it is not tried again for {cooldown_text}."
        if journal.run.is_background:  # The owner does not see a background run's answer.
            async with journal.write() as tx:
                body = f"{reason} The last failure: {self._last_failures[tripped_key][1]}"
                notice_key = f"breaker:{name}:{journal.run.routine}:{now // 86400}"
                title = f"{journal.run.routine} cannot use {name}"
                await notices.add_notice(
                    tx, "message", title, urls.defang_links(body), key=notice_key, taint=Taint("an error message")
                )
        return Decision("deny", GateRule("breaker"), reason)

    def record_result(self, request: Request, result: Result) -> Result:
        """Reset the counters of `request` on success or increment them on failure, and return `result` unchanged."""
        run_key, target_key = self._build_keys(request)
        if result.status == "ok":
            for key in (run_key, target_key):
                self._failure_counts.pop(key, None)
                self._last_failures.pop(key, None)
        elif result.failure and request.operation.effect != "dispatch":
            # A permanent failure may be caused by the arguments, so it does not count against the target.
            counts_for_target = result.retry or result.failure != "operation"
            for key in (run_key, target_key) if counts_for_target else (run_key,):
                self._failure_counts[key] += 1
                self._last_failures[key] = (time.time(), result.text[:500])
        return result
