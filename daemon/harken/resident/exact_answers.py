"""Recognise the answers that act only if nothing else is in the message."""

from collections.abc import Sequence

from harken.resident.owner_messages import is_notice_command
from harken.store.notice_replies import is_verdict

_CONTROL_COMMANDS = ("stop", "pause", "resume")


def is_exact_answer(text: str, options: Sequence[str]) -> bool:
    """Return whether `text` is a verdict, a command, or one of `options` or its number."""
    option_numbers = map(str, range(1, len(options) + 1))
    keywords = {*_CONTROL_COMMANDS, *map(str.casefold, options), *option_numbers}
    answer = text.strip().casefold()
    return is_verdict(text) or is_notice_command(text) or answer in keywords or answer.strip("/.!") in keywords
