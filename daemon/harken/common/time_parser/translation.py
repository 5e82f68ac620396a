"""Translate a time in the owner's language into the English grammar, with dateparser's dictionaries.

dateparser's own parser drops words that it does not know. Its translation keeps them, so the grammar can refuse them.
"""

import re
import tomllib
from importlib.resources import files
from typing import Any

from dateparser.conf import settings
from dateparser.languages.loader import default_loader

from harken.common.errors import HarkenError
from harken.common.time_parser.tokenizer import MONTHS

_SUPPLEMENT: dict[str, dict[str, str]] = tomllib.loads(files(__package__).joinpath("phrases.toml").read_text("utf-8"))
_RELATIVE_DAYS = {0: "today", 1: "tomorrow", -1: "yesterday"}


def translate_time(text: str, language: str) -> str:
    """Return `text` in English. Words that neither dictionary has stay as they are."""
    try:
        locale: Any = default_loader.get_locale(language)
    except ValueError:  # dateparser lacks the language.
        return text.lower()
    boundary = "" if locale.info.get("no_word_spacing") else r"\b"
    phrases = [
        (re.compile(f"{boundary}(?:{pattern}){boundary}"), english)
        for pattern, english in _SUPPLEMENT.get(language, {}).items()
    ]

    def translate(segment: str) -> str:
        for pattern, english in phrases:
            if match := pattern.search(segment):
                return (
                    f"{translate(segment[: match.start()])} {match.expand(english)} {translate(segment[match.end() :])}"
                )
        return _translate_segment(segment.strip(), locale)

    english = " ".join(translate(text.lower()).split())
    english = re.sub(r"(\w+) <(next|last)", r"\2 \1", english)
    if not boundary:  # Chinese and Japanese put am and pm before the hour.
        english = re.sub(r"\b(am|pm) (\d\d?(?::\d\d)?)(?![\d:])", r"\2 \1", english)
    # In many languages a unit also marks a time of day or a date, as in "15 heures" and "29日".
    if bare_duration := re.search(r"(?<!in )(?<!at )(?<!every )\b(\d+) (hour|day|month|year)$", english):
        if bare_duration[2] != "hour" or bare_duration.start() == 0:
            raise HarkenError(
                f"{text!r} could be a duration, or a date or time of day.", "Add the word for 'in' or 'at'."
            )
        english = f"{english[: bare_duration.start()]}at {bare_duration[1]}"
    return english


def _translate_segment(segment: str, locale: Any) -> str:
    if not segment:
        return ""
    english: str = locale.translate(segment, settings=settings)

    def format_relative_day(match: re.Match[str]) -> str:
        """dateparser gives "tomorrow" as "in 1 day", which would keep the current time of day."""
        number = match[1] or match[2]
        if re.search(rf"(?<![\d:.]){number} ?[^\W\d]", segment) and not re.search(r"\d\D+\d", english):
            return match[0]
        days = int(number) if match[1] else -int(number)
        return _RELATIVE_DAYS.get(days) or f"{number} days {'after' if days > 0 else 'before'} today"

    english = re.sub(r"\bin (\d+) day\b|\b(\d+) day ago\b", format_relative_day, english)
    order: str = locale.info["date_order"]

    def format_month(match: re.Match[str]) -> str:
        """Spell out a numeric date in the locale's order. A hyphen of the source is a range, and stays."""
        if match[2] == "-" and match[0] in segment:
            return match[0]
        day, month = (match[1], match[3]) if order.index("D") < order.index("M") else (match[3], match[1])
        return f"{day} {MONTHS[int(month) - 1]} {match[4] or ''}" if 1 <= int(month) <= 12 else match[0]

    return re.sub(r"(?<![\d:/-])(\d\d?)([-/])(\d\d?)(?:\2(\d{4}))?(?![\d:/-])", format_month, english)
