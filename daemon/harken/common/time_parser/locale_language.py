"""Times in the language of the owner's locale, for the command line."""

import os
import re

from harken.common.errors import HarkenError
from harken.common.schedule import DEFAULT_HOUR, Schedule
from harken.common.time_parser.parser import parse_schedule
from harken.common.time_parser.tokenizer import normalize_text


def parse_local_schedule(text: str, zone: str, now: float, default_hour: int = DEFAULT_HOUR) -> Schedule:
    """Like `parse_schedule`, but read `text` in the language of the process's locale if English fails."""
    language = _get_locale_language()
    if language and re.fullmatch(r"(?i)1?\d ?h ?(\d\d)?", text.strip()) and not re.search(r"(?i)\d\d ?h ?\d", text):
        raise HarkenError(f"{text!r} could be a time of day or a duration.", f'Write "at {text}" or "in {text}".')
    try:
        return parse_schedule(text, zone, now, default_hour)
    except HarkenError as english_error:
        if language is None:
            raise
        from harken.common.time_parser.translation import translate_time  # dateparser is slow to import.

        translation = translate_time(normalize_text(text), language)
        if translation == normalize_text(text).lower():
            raise
        try:
            return parse_schedule(translation, zone, now, default_hour)
        except HarkenError as error:
            cause = f"{english_error.cause} Translated from {language!r}, it is {translation!r}. {error.cause}"
            raise HarkenError(cause, error.remediation) from None


def _get_locale_language() -> str | None:
    """Return the language code of the process's locale, or None if that is English or unset."""
    names = (os.environ.get(variable, "") for variable in ("LC_ALL", "LC_TIME", "LANG"))
    language = re.split(r"[_.@-]", next(filter(None, names), "en"))[0].lower()
    return None if language in ("en", "c", "posix") else language
