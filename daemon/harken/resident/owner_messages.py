"""Accept the owner's messages, replies and commands from any surface or client."""

import asyncio
import re
import shutil
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import cast

from harken.common.errors import HarkenError, describe_error
from harken.common.schedule import SECONDS_PER_DAY, format_timestamp
from harken.common.time_parser.literals import parse_seconds
from harken.resident.run_control import RunController
from harken.security.taint import Taint
from harken.security.targets import is_local_only_target
from harken.store import Sql, model_outage, notice_policy, notice_replies, preferences, threads, wakes
from harken.store.notices import Notice
from harken.store.preferences import PreferenceKind
from harken.store.runs import Run
from harken.store.wake_types import OwnerPayload
from harken.triggers.intake import Intake

MAX_ATTACHMENT_COUNT = 10
MAX_ATTACHMENT_BYTES = 20 << 20  # For each attachment.
MAX_SNOOZE_DAYS = 366
ATTACHMENT_ONLY_TEXT = "Here is a file."

_PREFIX_PATTERN = re.compile(r"(?i)\s*/(plan|local)\s+(?=\S)")
_PREFERENCE_PATTERN = re.compile(r"(?i)\s*(?:(less|more) like this|mute)[.!\s]*")
_SNOOZE_PATTERN = re.compile(r"(?i)\s*snooze(?: ((?:for |until |till |\d).{0,60}?))?[.!\s]*")


async def submit_message(
    tx: Sql,
    intake: Intake,
    text: str,
    thread_id: int | None = None,
    files: Sequence[Path] = (),
    notice_id: int | None = None,
) -> Run:
    """Queue `text` in the thread `thread_id`, or in a new one, and return the run that will handle it.

    Leading `/plan` and `/local` prefixes become options of the run. `files` are copied to the thread's work directory
    and taint the thread. `notice_id` is the notice that the message replies to. Raise HarkenError if `files` cannot be
    attached.
    """
    prefixes = set()
    while match := _PREFIX_PATTERN.match(text):
        prefixes.add(match[1].lower())
        text = text[match.end() :]
    is_local_only = "local" in prefixes or any(is_local_only_target(intake.config, file) for file in files)
    attached_paths: list[str] = []
    if files or is_local_only:
        source = f"the file {files[0].name}" if files else "what you asked with /local"
        if thread_id is None:
            thread_id = await threads.create_thread(tx, text)
        else:
            thread_id = (await threads.get_thread(tx, thread_id)).id
        work_directory = intake.home.work / str(thread_id)
        attached_paths = await asyncio.to_thread(_copy_attachments, files, work_directory, intake.home.data)
        await threads.add_taint(tx, thread_id, Taint(source, local_only=is_local_only))
    await model_outage.clear_backoff(tx)
    payload = OwnerPayload(
        notice_id=notice_id,
        requests_plan="plan" in prefixes,
        attached_paths=tuple(attached_paths),
        is_local_only=is_local_only,
    )
    return await wakes.enqueue_owner_message(tx, text, thread_id, payload)


async def submit_reply(tx: Sql, intake: Intake, notice: Notice, text: str, files: Sequence[Path] = ()) -> int | None:
    """Answer `notice` with `text`, and return the id of the run that continues from it, if any.

    `files` follow as a message in the notice's thread, except that those sent with the answer to an open approval are
    ignored.
    """
    await model_outage.clear_backoff(tx)
    if not files:
        return await notice_replies.reply_to_notice(tx, notice, text)
    if text and notice.is_open and (notice.kind == "approval" or notice.details.resumes_run):
        await notice_replies.reply_to_notice(tx, notice, text)
        if notice.kind == "approval":  # Such a file is usually the logo in a mail signature.
            return notice.run_id
        text = ""
    run = await submit_message(tx, intake, text or ATTACHMENT_ONLY_TEXT, notice.thread_id, files, notice_id=notice.id)
    return run.id


def is_notice_command(text: str) -> bool:
    """Return whether `text` is a command that applies to a notice: more or less like this, mute or snooze."""
    return bool(_PREFERENCE_PATTERN.fullmatch(text) or _SNOOZE_PATTERN.fullmatch(text))


async def execute_command(
    intake: Intake, run_controller: RunController, text: str, notice: Notice | None
) -> str | None:
    """Execute `text` if it is a command that needs no model, and return the confirmation. Otherwise return None.

    Preference and snooze commands require `notice`. Text that equals one of its options is an answer, not a command.
    """
    if notice and text.strip().casefold() in map(str.casefold, notice.options):
        return None
    if notice and (preference_match := _PREFERENCE_PATTERN.fullmatch(text)):
        kind = cast(PreferenceKind, (preference_match[1] or "mute").lower())
        async with intake.write_transaction() as tx:
            preference = await preferences.set_notice_preference(tx, kind, notice.id)
        return preference.receipt
    if notice and (snooze_match := _SNOOZE_PATTERN.fullmatch(text)):
        until = _parse_snooze_end(snooze_match[1] or "1h", intake.config.timezone)
        async with intake.write_transaction() as tx:
            await notice_policy.snooze_notice(tx, notice, until)
        return f"Snoozed until {format_timestamp(until, intake.config.timezone)}."
    return await run_controller.execute_command(text, notice.run_id if notice else None)


def _parse_snooze_end(text: str, timezone: str) -> float:
    """Return the end of a snooze of "2h", "for half an hour" or "until friday at 9"."""
    now = time.time()
    duration = re.sub(r"(?i)^for ", "", text)
    try:
        end = now + parse_seconds(duration)
    except ValueError:
        from harken.common.time_parser.parser import parse_time  # Imported only if the grammar is needed.

        time_text = f"in {duration}" if duration != text else re.sub(r"(?i)^(until|till) ", "", text)
        end = parse_time(time_text, timezone, now)
    if end - now > MAX_SNOOZE_DAYS * SECONDS_PER_DAY:
        raise HarkenError(f"A notice can be snoozed for at most {MAX_SNOOZE_DAYS} days.")
    return end


def _copy_attachments(files: Sequence[Path], work_directory: Path, data_directory: Path) -> list[str]:
    """Validate `files`, copy each to its own subdirectory of `work_directory`, and return the new paths."""
    if len(files) > MAX_ATTACHMENT_COUNT:
        raise HarkenError(f"The message has {len(files)} attachments, and the limit is {MAX_ATTACHMENT_COUNT}.")
    try:
        for file in files:
            # Opening and closing a database file would release this process's locks on it.
            if not file.is_file() or file.resolve().is_relative_to(data_directory):
                raise HarkenError(f"{file} cannot be attached: it must be a regular file outside {data_directory}.")
            if file.stat().st_size > MAX_ATTACHMENT_BYTES:
                raise HarkenError(f"{file} is larger than {MAX_ATTACHMENT_BYTES >> 20} MiB.")
        work_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        return [
            shutil.copyfile(file, Path(tempfile.mkdtemp("", "sent-", work_directory), file.name)).as_posix()
            for file in files
        ]
    except OSError as error:
        raise HarkenError(f"{error.filename} cannot be sent: {describe_error(error)}") from None
