"""Find the sources that a task refers to, which a small model would otherwise invent. The patterns are English."""

import re
from pathlib import Path

from pydantic_ai.messages import ToolCallPart

from harken.agent.small_model import lookup_intents
from harken.common.errors import HarkenError
from harken.common.home import abbreviate_path
from harken.operations.operation import Context

MAX_SOURCE_READS = 3

_READ_OPERATIONS = ("read_file", "list_files", "list_events", "list_reminders", "search_mail")
_MAIL = re.compile(r"(?i)\b(?:unread|new|my) (?:e?mails?|inbox)\b")
_SUMMARY_REQUEST = re.compile(
    rf"{lookup_intents.POLITE_PREFIX}(?:sum up|summari[sz]e) (?:(?:the files in )?(?P<path>~?/\S*\w)/?"
    r"|my (?P<name>\w+)(?: folder)?)(?: for me)?\W*$"
)


def build_source_reads(context: Context) -> list[ToolCallPart]:
    """Return the read calls that a timer routine's task implies, since the model has no search tools there.

    Return none if the routine declares `before` or `allowed-tools`. Raise HarkenError if the task asks to summarize
    files and none are found.
    """
    routine = context.routine
    is_timer_run = all(wake.trigger == "timer" for wake in context.wakes)
    if not (routine and is_timer_run) or routine.before or routine.allowed_tools:
        return []
    task = routine.body.strip()
    lookup_calls = lookup_intents.build_lookup_calls(context, task)
    reads = [call for call in lookup_calls if call.tool_name in _READ_OPERATIONS]
    if reads:
        return reads[:MAX_SOURCE_READS]
    if _MAIL.search(task) and lookup_intents.is_question(task):
        return [ToolCallPart("search_mail", {"unread": True, "limit": lookup_intents.MAX_UNREAD_MAILS})]
    reads = build_summary_reads(context, task)
    if not reads and (match := _SUMMARY_REQUEST.match(task)):
        raise HarkenError(
            f"I found no file or folder for {match['path'] or match['name']!r}.",
            f"Give its path in the task: `harken routines edit {routine.name}`.",
        )
    return reads


def build_summary_reads(context: Context, request: str) -> list[ToolCallPart]:
    """Return `read_file` calls for the newest files that a request such as "sum up my notes" refers to."""
    match = _SUMMARY_REQUEST.match(request)
    if not match:
        return []
    paths = [Path(match["path"]).expanduser()] if match["path"] else _find_paths_by_name(context, match["name"])
    return [ToolCallPart("read_file", {"path": abbreviate_path(file)}) for file in _list_newest_files(paths)]


def _find_paths_by_name(context: Context, name: str) -> list[Path]:
    """Return the file roots, and their direct entries, whose stem contains `name` as a word."""
    roots = {*context.config.files.read, *context.config.files.write}
    candidates = [*roots, *(entry for root in roots for entry in root.glob("[!.]*"))]
    return [path for path in candidates if name.casefold() in re.findall(r"[^\W_]+", path.stem.casefold())]


def _list_newest_files(paths: list[Path]) -> list[Path]:
    """Return the MAX_SOURCE_READS newest files among `paths` and their direct entries."""
    files = {file for path in paths for file in (path, *path.glob("[!.]*")) if file.is_file()}
    return sorted(files, key=lambda file: file.stat().st_mtime, reverse=True)[:MAX_SOURCE_READS]
