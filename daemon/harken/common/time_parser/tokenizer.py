"""Split a time expression into canonical tokens, each with its span in the source text."""

import re
import unicodedata
from dataclasses import dataclass

from harken.common.errors import HarkenError
from harken.common.time_parser.units import CANONICAL_UNITS

MAX_CHARACTERS = 200
WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")

# Each row is a canonical token followed by its other spellings.
_SPELLINGS = """
    mon monday | tue tuesday tues | wed wednesday weds | thu thursday thur thurs | fri friday | sat saturday
    sun sunday | mons mondays | tues tuesdays | weds wednesdays | thus thursdays | fris fridays | sats saturdays
    suns sundays | jan january | feb february | mar march | apr april | jun june | jul july | aug august
    sep september sept | oct october | nov november | dec december
    fortnight fortnights | month mo mos months | quarter quarters | year y yr yrs years | workday workdays
    tomorrow tmrw tmr tmrrw tomorow tommorow tommorrow | tonight tonite | noon midday lunchtime | at @ | and &
    until till til | through thru | every each | next following | last previous | start beginning begin
    coming upcoming | annually yearly | christmas xmas | around about approximately approx roughly
"""
_CANONICAL_TOKENS = {spelling: row.split()[0] for row in re.split(r"[|\n]", _SPELLINGS) for spelling in row.split()[1:]}
_CANONICAL_TOKENS |= CANONICAL_UNITS
_CARDINALS = {
    name: value
    for value, name in enumerate(
        [
            "zero",
            "one",
            "two",
            "three",
            "four",
            "five",
            "six",
            "seven",
            "eight",
            "nine",
            "ten",
            "eleven",
            "twelve",
            "thirteen",
            "fourteen",
            "fifteen",
            "sixteen",
            "seventeen",
            "eighteen",
            "nineteen",
        ]
    )
} | {
    name: 10 * value
    for value, name in enumerate(["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"], 2)
}
_ORDINALS = {
    name: value
    for value, name in enumerate(
        [
            "first",
            "second",
            "third",
            "fourth",
            "fifth",
            "sixth",
            "seventh",
            "eighth",
            "ninth",
            "tenth",
            "eleventh",
            "twelfth",
            "thirteenth",
            "fourteenth",
            "fifteenth",
            "sixteenth",
            "seventeenth",
            "eighteenth",
            "nineteenth",
            "twentieth",
        ],
        1,
    )
} | {"thirtieth": 30}
_TOKEN = re.compile(
    r"""(?P<ordinal>\d+)(?:st|nd|rd|th)\b
      | (?P<meridiem>(?<![a-z])[ap]\.?\ ?m\b\.?|(?<=\d)[ap]\b)
      | (?P<number>\d{1,2}\.\d{1,2}\.(?!\d)|\d+(?:[:.]\d+)*)
      | (?P<oclock>o['’\ ]?clock\b)
      | (?P<word>[^\W\d_]+(?:_[^\W\d_]+)*)(?:['’]s\b|\.)?
      | (?P<dash>[-‐‑‒–—−])
      | (?P<symbol>[^\s,()])""",
    re.VERBOSE | re.IGNORECASE,
)


@dataclass(frozen=True)
class Token:
    """A canonical token, and its span in the source text."""

    text: str
    start: int
    end: int


def normalize_text(text: str) -> str:
    """Return `text` in NFKC form with single spaces, and without enclosing quotes or a final exclamation mark."""
    if len(text) > MAX_CHARACTERS:
        raise HarkenError(f"A time takes up to {MAX_CHARACTERS} characters, and this one has {len(text)}.")
    normalized = " ".join(unicodedata.normalize("NFKC", text).split())
    return re.sub(r"""^["'“‘]+|["'”’!?]+$""", "", normalized).strip()


def tokenize(text: str) -> list[Token]:
    """Return the tokens of normalized `text`. Numbers are in digits, and every ordinal ends in "th"."""
    tokens = [Token(_get_canonical_text(match), *match.span()) for match in _TOKEN.finditer(text)]
    if tokens and tokens[-1].text == ".":
        tokens.pop()
    return _convert_number_words(tokens)


def _get_canonical_text(match: re.Match[str]) -> str:
    kind = match.lastgroup or "symbol"
    text = match[kind].casefold()
    if kind == "ordinal":
        return f"{int(text)}th"
    if kind == "meridiem":
        return f"{text[0]}m"
    if kind == "oclock":
        return "oclock"
    if kind == "dash":
        return "-"
    return _CANONICAL_TOKENS.get(text, text)


def _convert_number_words(tokens: list[Token]) -> list[Token]:
    words = [token.text for token in tokens]
    converted: list[Token] = []
    index = 0
    while index < len(tokens):
        previous = converted[-1].text if converted else ""
        if words[index] == "second" and _is_unit_position(previous, words[index + 1 :]):
            text = "sec"
            end = index + 1
        else:
            text, end = _read_number_phrase(words, index) or (words[index], index + 1)
        converted.append(Token(text, tokens[index].start, tokens[end - 1].end))
        index = end
    return converted


def _is_unit_position(previous: str, following: list[str]) -> bool:
    """Return whether "second" after the token `previous` is the unit of time instead of the ordinal."""
    return previous == "a" or previous.isdecimal() or (previous == "every" and not following)


def _read_below_hundred(words: list[str], index: int) -> tuple[str, int] | None:
    """Return the number or ordinal that is spelt at `index`, and the index after it."""
    word = words[index] if index < len(words) else ""
    if word in _ORDINALS:
        return f"{_ORDINALS[word]}th", index + 1
    if word not in _CARDINALS:
        return None
    value = _CARDINALS[word]
    units_index = index + 2 if words[index + 1 : index + 2] == ["-"] else index + 1
    units = words[units_index] if value >= 20 and units_index < len(words) else ""
    if 0 < _CARDINALS.get(units, 0) < 10:
        return str(value + _CARDINALS[units]), units_index + 1
    if 0 < _ORDINALS.get(units, 0) < 10:
        return f"{value + _ORDINALS[units]}th", units_index + 1
    return str(value), index + 1


def _read_number_phrase(words: list[str], index: int) -> tuple[str, int] | None:
    """Also join "two thousand and five", "twenty twenty seven" (2027), "nine thirty" and "nine oh five"."""
    number = _read_below_hundred(words, index)
    if number is None or not number[0].isdecimal():
        return number
    value = int(number[0])
    end = number[1]
    connector = words[end] if end < len(words) else ""
    if connector in ("hundred", "thousand"):
        value *= 100 if connector == "hundred" else 1000
        end += 1
        remainder = _read_below_hundred(words, end + 1 if words[end : end + 1] == ["and"] else end)
        if remainder and remainder[0].isdecimal():
            return str(value + int(remainder[0])), remainder[1]
        return str(value), end
    has_zero = connector in ("oh", "o")
    second = _read_below_hundred(words, end + 1 if has_zero or connector == "-" else end)
    if second and second[0].isdecimal() and has_zero == (int(second[0]) < 10):
        if connector == "-" and int(second[0]) <= 12:  # "nine-ten" is a range.
            return number
        separator = ":" if value <= 12 else ""
        return f"{value}{separator}{int(second[0]):02}", second[1]
    return number
