"""The backoff during a model outage, in which no run is claimed. The `model` heartbeat reports it once."""

import time
from typing import TypedDict

from harken.common.backoff import compute_backoff
from harken.store import Sql, flags, heartbeats

MAX_UNREPORTED_FAILURES = 3  # A transient failure is reported only after this many attempts.
MAX_TRANSIENT_BACKOFF_SECONDS = 30
MAX_PERMANENT_BACKOFF_SECONDS = 900  # For a rejected API key or an account without credit.
MAX_RETRY_AFTER_SECONDS = 86400


class ModelOutage(TypedDict):
    """The stored state of an outage."""

    failures: int  # Consecutive failed attempts.
    since: float
    until: float  # No run is claimed before this time.
    asked: bool  # The provider requested the delay.


_OUTAGE = flags.Flag[ModelOutage]("model")


async def get_outage(db: Sql) -> ModelOutage | None:
    """Return the current outage, or None if the model is not known to be down."""
    return await _OUTAGE.get(db)


async def record_failure(
    tx: Sql, cause: str, remediation: str, *, is_transient: bool, retry_after: float | None
) -> None:
    """Start or extend the outage after a failed model call, which delays all claims.

    `retry_after` is the delay in seconds that the provider requested, or None. The `model` heartbeat fails with `cause`
    and `remediation`, except for the first MAX_UNREPORTED_FAILURES transient failures with a short delay.
    """
    now = time.time()
    outage = await get_outage(tx) or ModelOutage(failures=0, since=now, until=0, asked=False)
    failure_count = outage["failures"]
    if outage["until"] <= now:  # Concurrent runs that fail within one backoff period count once.
        failure_count += 1
    if retry_after is not None:
        delay = min(max(retry_after, 1), MAX_RETRY_AFTER_SECONDS)
    elif is_transient:
        delay = compute_backoff(failure_count, 1, 2, MAX_TRANSIENT_BACKOFF_SECONDS)
    else:
        delay = min(max(5, (now - outage["since"]) / 3), MAX_PERMANENT_BACKOFF_SECONDS)
    is_requested_delay = retry_after is not None or (outage["asked"] and outage["until"] > now)
    until = max(outage["until"], now + delay)
    await _OUTAGE.put(
        tx, ModelOutage(failures=failure_count, since=outage["since"], until=until, asked=is_requested_delay)
    )
    if not is_transient or failure_count > MAX_UNREPORTED_FAILURES or delay > MAX_TRANSIENT_BACKOFF_SECONDS:
        await heartbeats.record_heartbeat(tx, "model", "failed", cause, remediation, is_network_failure=is_transient)
        await heartbeats.report_health_changes(tx)


async def end_outage(tx: Sql) -> None:
    """End the outage and report the recovery, unless a delay that the provider requested is still running."""
    outage = await get_outage(tx)
    if outage and not (outage["asked"] and outage["until"] > time.time()):
        await _OUTAGE.clear(tx)
        await heartbeats.record_heartbeat(tx, "model", "ok", "It answers.")
        await heartbeats.report_health_changes(tx)


async def clear_backoff(tx: Sql, *, ignore_retry_after: bool = False) -> None:
    """Allow claims at once during an outage. A provider's delay is cleared only with `ignore_retry_after`."""
    outage = await get_outage(tx)
    if outage and (ignore_retry_after or not outage["asked"]):
        await _OUTAGE.put(tx, {**outage, "until": 0})
