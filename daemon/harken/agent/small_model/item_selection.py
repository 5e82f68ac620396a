"""Select the one reminder or event that a request refers to, or ask the owner if it is ambiguous."""

import re

from pydantic_ai.messages import TextPart, ToolCallPart

from harken.store.result_details import EventListing, ReminderListing
from harken.store.step_types import ResultStep
from harken_memory.stemming import extract_terms

_GENERIC_TERMS = frozenset(
    extract_terms("cancel delete remove drop stop forget reminder one set appointment event calendar")
)


def _find_matching_ids(query: str, texts_by_id: dict[str, str]) -> list[str]:
    """Return the ids whose text contains every term of `query` that is not in _GENERIC_TERMS."""
    query_terms = set(extract_terms(query)) - _GENERIC_TERMS
    return [item_id for item_id, text in texts_by_id.items() if query_terms <= set(extract_terms(text))]


def plan_reminder_cancellation(request: str, result: ResultStep) -> TextPart | ToolCallPart:
    """Return a `cancel_reminder` call if `request` matches exactly one reminder in `result`, or else the listing."""
    items = result.details.items if isinstance(result.details, ReminderListing) else ()
    texts_by_id = {str(item.id): item.text for item in items}
    if number_match := re.search(r"(?i)\b(?:reminder|number|cancel) #?(\d+)\W*$", request):
        matching_ids = [reminder_id for reminder_id in texts_by_id if reminder_id == number_match[1]]
    else:
        matching_ids = _find_matching_ids(request, texts_by_id)
    if len(matching_ids) == 1:
        return ToolCallPart("cancel_reminder", {"id": int(matching_ids[0])})
    if not texts_by_id:
        return TextPart(result.text)
    return TextPart(f'{result.text}\nWhich one? Write, say, "cancel reminder {min(texts_by_id)}".')


def plan_event_change(name: str, change: dict[str, object], result: ResultStep) -> TextPart | ToolCallPart:
    """Return a `change_event` call with the arguments `change` if `name` matches exactly one event in `result`.

    Otherwise return a text that says that none matches, or that asks the owner to choose among the matches.
    """
    items = result.details.items if isinstance(result.details, EventListing) else ()
    texts_by_id = {item.id: item.text for item in items}
    matching_ids = _find_matching_ids(name, texts_by_id)
    if len(matching_ids) == 1:
        return ToolCallPart("change_event", {"id": matching_ids[0], **change})
    if not matching_ids:
        return TextPart(f"Nothing was changed: no coming event is called {name}.")
    lines = [texts_by_id[event_id] for event_id in matching_ids[:10]]
    return TextPart("\n".join([*lines, "Which one? Ask again, and name its day."]))
