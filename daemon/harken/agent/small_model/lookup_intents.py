"""Derive lookup calls for a small model from the text of the owner's request. The patterns are English."""

import re
from pathlib import Path

from pydantic_ai.messages import ToolCallPart

from harken.common.home import abbreviate_path
from harken.operations.operation import Context
from harken.store.result_details import MailListing
from harken.store.step_types import ResultStep, filter_steps
from harken_memory.fts_tokenizer import STOP_WORDS, split_words

DEFAULT_CALENDAR_RANGE = "60 days"  # The range to search if the request names no day.
MAX_UNREAD_MAILS = 10

POLITE_PREFIX = r"(?i)^(?:(?:please|and|also|now|[cw]\w+ you),? )*"
PERIOD = (
    r"\b(?:(?:the )?day after tomorrow|today|tomorrow|(?:next )?(?:mon|tues|wednes|thurs|fri|satur|sun)day"
    r"|(?:this|next|the) (?:weekend|week|month)|next \d+ (?:day|week)s"
    r"|\d\d?(?:st|nd|rd|th)? (?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
    r"|(?P<today>tonight|this (?:morning|afternoon|evening)))\b"
)
CLOCK_TIME = r"(?:\d\d?(?::\d\d)? ?(?:[ap]m)?|noon)"

_FILE_PATH = re.compile(r"(?<![\w:/.])~?/[\w/.-]*\.[A-Za-z]\w{1,3}\b")
_DESTINATION_PATH = re.compile(r"(?i)(?<!according )\b(?:to|into|as) ~?/\S+")
_CHANGE_REQUEST = re.compile(
    rf"{POLITE_PREFIX}(?:add|append|put|write|create|make|save|replace|change|edit|rename|move|copy"
    r"|delete|remove|trash|erase|bin|throw|get rid|book|schedule|cancel|send|e?mail|remind|remember|every|each)\b"
)
_QUESTION = re.compile(
    rf"{POLITE_PREFIX}(?:read|open|show|sum|translate|compare|check|look|tell me|give me|list|find"
    r"|wh|how|is|are|am|do|any)|\?$"
)
_PERIOD = re.compile(f"(?i){PERIOD}")
_CALENDAR = re.compile(r"(?i)\bmy (?:\w+ ){0,2}(?:calendar|diary|agenda|schedule|appointments?|meetings?)\b")
_PLANS = re.compile(
    r"(?i)\b(?:appointments?|meetings?|plan(?:s|ned)|booked|busy|free|have I|do I have|am I|anything|what(?:'s| is) on"
    r"|my (?:day|week))\b"
)
_NON_CALENDAR_TOPIC = re.compile(r"(?i)remind|mail|inbox|\bfiles?\b|/|\b(?:add|put)\b")
_RECALL_REQUEST = re.compile(rf"{POLITE_PREFIX}remind me,? (?=what|where|who|which|how)")
_LISTING_PREFIX = r"(?:(?:what|which|are|is|there|do|have|i|got|any|list|show|check|me|all|my|the) )+"
_REMINDER_LISTING = re.compile(rf"{POLITE_PREFIX}{_LISTING_PREFIX}(?:\w+ )?reminders\b(?!.*\b(?:and|then)\b)")
_UNREAD_MAIL_LISTING = re.compile(
    rf"{POLITE_PREFIX}{_LISTING_PREFIX}(?:unread|new) (?:e-?)?mails?(?: do I have| today)?\W*$"
)
_DIRECTORY_LISTING = re.compile(
    rf"{POLITE_PREFIX}(?:(?:what(?:'s| is)|(?:what|which) files (?:are|do I have)|"
    r"(?:list|show)(?: me)?(?: the| my)? files) in|list)"
    r" (?:my |the )?(?:folder )?(?P<name>[~\w/-]+)(?: folder)?\W*$"
)
_CANCEL_REQUEST = re.compile(
    rf"{POLITE_PREFIX}(?:cancel|delete|remove|drop|stop|forget)\b(?!.*(?:/|\band\b|\b(?:e?mail|file)))"
)
_RESCHEDULE_REQUEST = re.compile(
    rf"{POLITE_PREFIX}(?:move|reschedule|postpone) (?!.*remind)(?P<name>[\w' ]+) to (?P<to>[\w: ]+)\W*$"
)

APPEND_REQUEST = re.compile(rf"{POLITE_PREFIX}(?:add|append)\b")
REPLY_REQUEST = re.compile(
    rf"{POLITE_PREFIX}(?P<draft>draft an? )?(?:reply|respond|answer|write back) to "
    r"(?!(?:the|that|this|my|it|him|her|them)\b)"
    r"(?P<name>[^\W\d][\w.@-]*\w)"
)


def is_question(request: str) -> bool:
    """Return whether `request` asks for information, and does not start with a verb that changes something."""
    return bool(_QUESTION.search(request) and not _CHANGE_REQUEST.search(request))


def is_calendar_question(request: str) -> bool:
    """Return whether `request` asks about the owner's availability or calendar, and about no other source."""
    match = re.search(r"(?i)\bam I (?:free|busy|available)\b(?! to\b)|\b[io]n my (?:calendar|diary)\b", request)
    return bool(match) and is_question(request) and not _NON_CALENDAR_TOPIC.search(request)


def is_listing_request(request: str) -> bool:
    """Return whether `request` asks only for a list of reminders, unread mails or a directory's files."""
    return bool(
        _REMINDER_LISTING.search(request) or _UNREAD_MAIL_LISTING.search(request) or _DIRECTORY_LISTING.search(request)
    )


def build_lookup_calls(context: Context, request: str) -> list[ToolCallPart]:
    """Return the read-only calls that `request` implies, to execute before the first model request."""
    periods = ["today" if match["today"] else match[0] for match in _PERIOD.finditer(request)]
    if recall_match := _RECALL_REQUEST.match(request):
        return [ToolCallPart("search_memory", {"query": request[recall_match.end() :]})]
    if _CANCEL_REQUEST.search(request) and _is_about_reminders(context, request):
        return [ToolCallPart("list_reminders", {})]
    if _REMINDER_LISTING.search(request):
        return [ToolCallPart("list_reminders", {"when": periods[0]} if len(periods) == 1 else {})]
    if context.config.calendar and parse_event_change(request):
        return [ToolCallPart("list_events", {"when": DEFAULT_CALENDAR_RANGE})]
    if context.config.mail and (reply_match := REPLY_REQUEST.search(request)):
        return [ToolCallPart("search_mail", {"sender": reply_match["name"], "limit": 1})]
    if context.config.mail and _UNREAD_MAIL_LISTING.search(request):
        return [ToolCallPart("search_mail", {"unread": True, "limit": MAX_UNREAD_MAILS})]
    if not is_question(request):
        return []
    if paths := _FILE_PATH.findall(_DESTINATION_PATH.sub("", request)):
        return [ToolCallPart("read_file", {"path": path}) for path in dict.fromkeys(paths)]
    if directory := _find_requested_directory(context, request):
        return [ToolCallPart("list_files", {"path": directory})]
    is_about_calendar = _CALENDAR.search(request) or (periods and _PLANS.search(request))
    if not is_about_calendar or _NON_CALENDAR_TOPIC.search(request) or not context.config.calendar:
        return []
    return [ToolCallPart("list_events", {"when": when}) for when in dict.fromkeys(periods or [DEFAULT_CALENDAR_RANGE])]


def _find_requested_directory(context: Context, request: str) -> str | None:
    """Return the directory that `request` asks to list, or None. A name is looked up in ~ and in the file roots."""
    match = _DIRECTORY_LISTING.search(request)
    if not match:
        return None
    name = match["name"]
    if "/" in name:
        return name
    roots = [Path.home(), *context.config.files.read, *context.config.files.write]
    candidates = (root / spelling for root in roots for spelling in (name, name.title()))
    return next((abbreviate_path(path) for path in candidates if path.is_dir()), None)


def _is_about_reminders(context: Context, request: str) -> bool:
    """Return whether `request` names reminders, or refers back to one that the previous call listed or set."""
    previous_tools = [step.tool for step in filter_steps(context.journal.previous_steps, ResultStep)]
    reference_match = re.search(r"(?i)\b(?:one|it|that|\d+)\W*$", request)
    return "reminder" in request.casefold() or bool(
        reference_match and previous_tools[-1:] in (["list_reminders"], ["schedule"])
    )


def parse_event_change(request: str) -> tuple[str, dict[str, object]] | None:
    """Return the event's name and the `change_event` arguments if `request` moves or cancels one, or else None."""
    if move_match := _RESCHEDULE_REQUEST.search(request):
        start = move_match["to"]
        if _PERIOD.search(start) or re.fullmatch(f"(?i){CLOCK_TIME}", start):
            return move_match["name"], {"start": start}
    cancel_match = _CANCEL_REQUEST.search(request)
    if cancel_match and re.search(r"(?i)appointment|meeting|event|calendar", request):
        return request[cancel_match.end() :].strip(" ."), {"cancel": True}
    return None


def list_mail_ids(result: ResultStep) -> list[str]:
    """Return the ids of the mails that a direct call of `search_mail` listed."""
    if result.tool == "search_mail" and isinstance(result.details, MailListing):
        return [item.id for item in result.details.items]
    return []


def format_listing(result: ResultStep) -> str:
    """Return the listing in `result` for the owner. Mails are listed without their ids."""
    listing = result.details
    if isinstance(listing, MailListing) and listing.items:
        return "\n".join([*(f"- {item.text}" for item in listing.items), *listing.notes])
    return result.text


def extract_search_subject(request: str) -> str:
    """Return the one or two words after "my", "our" or "the" in `request`, or "" if there are none.

    For example, "When is my electricity bill due?" gives "electricity bill".
    """
    match = re.search(r"(?i)\b(?:my|our) (\w[\w -]*)", request) or re.search(r"(?i)\bthe (\w[\w -]*)", request)
    tokens = split_words(match[1])[:2] if match else []
    ends_with_stop_word = set(tokens[1:]) & (STOP_WORDS | {"due", "again", "now"})
    return " ".join(tokens[:1] if ends_with_stop_word else tokens)
