"""Report, at the deadline of an expectation, the mail that matched it by display name only."""

from dataclasses import replace

from harken.config import Config
from harken.security.taint import Taint, merge_taints
from harken.security.targets import MailTarget, is_local_only_target
from harken.store import Sql, display_name_matches
from harken.store.display_name_matches import DisplayNameMatch
from harken.store.jobs import Job
from harken.store.wakes import Wake


async def record_mail(tx: Sql, config: Config, job_id: int, account: str, sender_address: str) -> None:
    """Record that mail from `sender_address` in `account` matched expectation `job_id` by display name only."""
    address = sender_address or "an unknown sender"
    taint = Taint(f"mail from {address}", local_only=is_local_only_target(config, MailTarget(account)))
    await display_name_matches.record_match(tx, job_id, DisplayNameMatch(address, taint))


async def annotate_wake(db: Sql, job: Job, wake: Wake) -> Wake:
    """Return the `wake` of an unmet `job` with a remark on such mail. The senders' addresses are untrusted."""
    matches = await display_name_matches.list_matches(db, job) if job.event_filter else []
    if not matches:
        return wake
    addresses = ", ".join(match.address for match in matches)
    remark = (
        f"Mail from {addresses} matched only by its display name, which any sender can choose, so it did not count. "
        "Check whether it is the mail that you expected."
    )
    taint = wake.taint
    for match in matches:
        taint = merge_taints(taint, match.taint)
    payload = replace(wake.payload, remark=f"{wake.payload.remark} {remark}", taint=taint)
    return replace(wake, text=f"{wake.text} {remark}", payload=payload, is_untrusted=True)
