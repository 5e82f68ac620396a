"""Decide what a wake becomes: an entry in the pre-check queue, a triage verdict, a notice or a run.

Each function writes in the caller's transaction, and ignores a wake whose key is already stored.
"""

from dataclasses import replace
from pathlib import Path

from harken.common.text import truncate_line
from harken.config import Config
from harken.security.taint import Taint
from harken.security.targets import MailTarget, is_local_only_target
from harken.skills.skill import Skill
from harken.skills.wake_rules import find_trigger_schema
from harken.store import Sql, heartbeats, notices, precheck_queue, runs, threads, wakes
from harken.store.wakes import Wake
from harken.triggers import triage_rules


async def route_wake(tx: Sql, config: Config, routine: Skill, wake: Wake) -> None:
    """Wake `routine`, once for each `wake.key`, however many of its rules match."""
    wake = replace(wake, key=wake.key and f"{routine.name}:{wake.key}")
    if await wakes.has_wake(tx, wake.key):
        return
    if _is_local_only(config, wake):
        taint = replace(wake.taint or Taint(wake.summary), local_only=True)
        wake = replace(wake, payload=replace(wake.payload, taint=taint), is_untrusted=True)
    if routine.triage and wake.trigger == "timer":
        await triage_rules.send_digest(tx, routine, wake)
    elif routine.check:
        await precheck_queue.enqueue_wake(tx, routine.name, wake)
    else:
        await _admit_new_wake(tx, config, routine, wake)


async def admit_wake(tx: Sql, config: Config, routine: Skill, wake: Wake) -> None:
    """Give a `wake` that has left the pre-check queue its verdict, its notice or its run."""
    if not await wakes.has_wake(tx, wake.key):
        await _admit_new_wake(tx, config, routine, wake)


async def record_skipped_wake(tx: Sql, routine: Skill, wake: Wake) -> None:
    """Store `wake` without its key, and with neither a run nor a notice."""
    thread_id = await threads.create_thread(tx, wake.summary, routine.name)
    await wakes.add_wake(tx, replace(wake, key=None), thread_id)


async def notify_owner(tx: Sql, wake: Wake, text: str) -> None:
    """Add a notice with `text` for a `wake` of no routine, on a new thread that holds the wake for a reply."""
    if not await wakes.has_wake(tx, wake.key):
        await _add_notice(tx, wake, text, None)


def _is_local_only(config: Config, wake: Wake) -> bool:
    """Return whether `[local_only]` covers the `path` or the mail `account` in the payload of any trigger."""
    file_path = wake.file_path
    if file_path and is_local_only_target(config, Path(file_path)):
        return True
    account = wake.payload.get_text("account")
    return account is not None and is_local_only_target(config, MailTarget(account))


async def _admit_new_wake(tx: Sql, config: Config, routine: Skill, wake: Wake) -> None:
    if routine.triage and wake.trigger != "missing":
        await triage_rules.triage_wake(tx, config, routine, wake)
        return
    if routine.say:
        await _add_notice(tx, wake, wake.fill_placeholders(routine.say), routine.name)
        await heartbeats.record_heartbeat(tx, heartbeats.format_routine_name(routine.name), "ok", "Said its text.")
        return
    run = await wakes.find_run_to_join(tx, config, routine, wake.trigger)
    if run is None:
        title = f"{routine.name}: {wake.payload.name or wake.summary}"
        thread_id = await threads.create_thread(tx, title, routine.name, taint=wake.taint)
        run = await runs.enqueue_run(tx, thread_id, wake.trigger, routine.name)
    await wakes.add_wake(tx, wake, run.thread_id, run.id)


async def _add_notice(tx: Sql, wake: Wake, text: str, routine_name: str | None) -> None:
    thread_id = await threads.create_thread(tx, text, routine_name, taint=wake.taint)
    await wakes.add_wake(tx, wake, thread_id)
    body = "\n".join(filter(None, [text, wake.payload.remark]))
    title = truncate_line(text.strip().partition("\n")[0])
    schema = find_trigger_schema(wake.trigger)
    urgency = schema.urgency if schema else "urgent"
    await notices.add_notice(tx, "message", title, body, thread_id=thread_id, taint=wake.taint, urgency=urgency)
