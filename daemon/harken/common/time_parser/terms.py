"""The typed parts of a time expression, and the scanner that accounts for every token."""

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

from harken.common.errors import HarkenError
from harken.common.time_parser.tokenizer import Token

_PREPOSITIONS = frozenset({"after", "before", "for", "in", "within"})
EXAMPLES = 'Try "in 20 minutes", "friday at noon", "2027-03-01T09:00" or "every weekday at 8am".'


class TimeSyntaxError(HarkenError):
    """The text is not in the grammar, as opposed to being ambiguous, contradictory or in the past."""


@dataclass(frozen=True)
class Clock:
    """A time of day as it was written. `meridiem` is "24h" where the notation leaves no doubt."""

    hour: int
    minute: int | None = None
    second: int = 0
    meridiem: Literal["am", "pm", "24h", "midnight"] | None = None
    is_bare_number: bool = False  # It has no "at", colon or suffix.
    minutes_before: int = 0  # From "quarter to".


@dataclass(frozen=True)
class ClockRange:
    """A range between two times of day, such as "9 to 5"."""

    start: Clock
    end: Clock
    could_be_date: bool = False  # It is two bare numbers and a hyphen.


@dataclass(frozen=True)
class DayPart:
    """A part of the day: morning, afternoon, evening or night."""

    name: str


@dataclass(frozen=True)
class Zone:
    """An explicit time zone."""

    name: str


@dataclass(frozen=True)
class RelativeDay:
    """The day that is `days` after today. Yesterday is -1."""

    days: int


@dataclass(frozen=True)
class Weekday:
    """A weekday, where `index` 0 is Monday, with an optional `modifier` such as "next"."""

    index: int
    modifier: str | None = None


@dataclass(frozen=True)
class CalendarDate:
    """A day of the month, with its month and year if they were written."""

    day: int
    month: int | None = None
    year: int | None = None
    last_day: int | None = None  # From "3-5 march".
    has_unknown_order: bool = False  # `day` and `month` may be swapped.
    is_iso: bool = False


@dataclass(frozen=True)
class Easter:
    """The day that is `days` after Easter Sunday."""

    days: int


@dataclass(frozen=True)
class Month:
    """The period of `length` months that starts with the month `number`."""

    number: int
    year: int | None = None
    modifier: str | None = None
    length: int = 1  # 3 for a quarter.


@dataclass(frozen=True)
class Year:
    """A calendar year."""

    number: int


@dataclass(frozen=True)
class CalendarUnit:
    """A week, weekend, month, quarter or year, `offset` units from the current one."""

    unit: str
    offset: int


@dataclass(frozen=True)
class NthDay:
    """The nth (-1: last) of the `weekdays` in a month."""

    position: int
    weekdays: tuple[int, ...]


@dataclass(frozen=True)
class WeekOf:
    """The week that contains a date, or with `position` (-1: last) that span of seven days in a month."""

    position: int | None = None


@dataclass(frozen=True)
class Edge:
    """The start or the end of a period, as in "end of the month"."""

    is_end: bool


@dataclass(frozen=True)
class Duration:
    """Months and days move the wall clock, and seconds are elapsed time."""

    months: int = 0
    days: int = 0
    workdays: int = 0
    seconds: float = 0

    def negate(self) -> Duration:
        """Return the duration with the sign of every field reversed."""
        return Duration(-self.months, -self.days, -self.workdays, -self.seconds)


@dataclass(frozen=True)
class Offset:
    """A duration from the current time: "in 2 hours", "3 days ago"."""

    duration: Duration


@dataclass(frozen=True)
class Shift:
    """A duration from the rest of the expression: "3 days before"."""

    duration: Duration


@dataclass(frozen=True)
class Length:
    """A duration that starts now (`direction` 1), ends now (-1) or does not say (0)."""

    duration: Duration
    direction: int = 0
    could_be_clock: bool = False


@dataclass(frozen=True)
class Bound:
    """The preposition that makes a time one end of a period."""

    kind: str


type Term = object
type TermReader = Callable[[re.Match[str]], Sequence[Term] | None]


class Grammar:
    """Patterns over space-separated tokens. A reader returns its terms, or None to decline a match."""

    def __init__(self) -> None:
        self.rules: list[tuple[re.Pattern[str], TermReader]] = []

    def add_rule(self, pattern: str) -> Callable[[TermReader], TermReader]:
        """Return a decorator that registers a reader for the token sequences that match `pattern`."""

        def register(reader: TermReader) -> TermReader:
            self.rules.append((re.compile(rf"(?:{pattern})(?= |$)", re.ASCII), reader))
            return reader

        return register


class Expression:
    """Scanned terms. A resolver removes those that it uses, and then calls `check_consumed`."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._terms: list[tuple[Term, str]] = []

    def add(self, term: Term, source: str) -> None:
        """Append `term`, which was read from the text `source`."""
        self._terms.append((term, source))

    def list_terms(self) -> list[Term]:
        """Return the terms that have not been popped, in order."""
        return [term for term, _ in self._terms]

    def has(self, *kinds: type) -> bool:
        """Return whether a term of any of the types `kinds` remains."""
        return any(isinstance(term, kinds) for term, _ in self._terms)

    def peek[T](self, kind: type[T]) -> T | None:
        """Return the first term of the type `kind` without removing it, or None if there is none."""
        return next((term for term, _ in self._terms if isinstance(term, kind)), None)

    def pop[T](self, kind: type[T]) -> T | None:
        """Remove and return the first term of the type `kind`, or return None if there is none."""
        for index, (term, _) in enumerate(self._terms):
            if isinstance(term, kind):
                del self._terms[index]
                return term
        return None

    def pop_all[T](self, kind: type[T]) -> list[T]:
        """Remove and return all terms of the type `kind`."""
        return list(iter(lambda: self.pop(kind), None))

    def check_consumed(self) -> None:
        """Raise TimeSyntaxError if any term has not been popped."""
        if self._terms:
            source = self._terms[0][1]
            raise TimeSyntaxError(f"I cannot read {self.text!r}: {source!r} does not fit the rest of it.", EXAMPLES)


class Scanner:
    """Read `tokens` of `text` from left to right, taking the longest match at each position."""

    def __init__(self, text: str, tokens: Sequence[Token]) -> None:
        self.text = text
        self._tokens = tokens
        self._canonical_text = " ".join(token.text for token in tokens)
        self._offsets = list(accumulate((len(token.text) + 1 for token in tokens), initial=0))
        self._index = 0

    def read_rule(self, expression: Expression, grammars: Sequence[Grammar]) -> bool:
        """Add the terms of the longest match to `expression`. Return False if no rule matches."""
        offset = self._offsets[self._index]
        if offset > len(self._canonical_text):
            return False
        matches = [
            (match, reader)
            for grammar in grammars
            for pattern, reader in grammar.rules
            if (match := pattern.match(self._canonical_text, offset))
        ]
        for match, reader in sorted(matches, key=lambda pair: -pair[0].end()):
            terms = reader(match)
            if terms is None:
                continue
            end_index = bisect_right(self._offsets, match.end())
            source = self.text[self._tokens[self._index].start : self._tokens[end_index - 1].end]
            for term in terms:
                expression.add(term, source)
            self._index = end_index
            return True
        return False

    def read_rules(self, grammars: Sequence[Grammar]) -> Expression:
        """Read as far as `grammars` match."""
        expression = Expression(self.text)
        while self.read_rule(expression, grammars):
            pass
        return expression

    def check_finished(self) -> None:
        """Raise TimeSyntaxError, quoting the unread text, if any token has not been read."""
        if self._index < len(self._tokens):
            remaining = self._tokens[self._index :]
            # In "in 45 Minuten" the scan stops at "in", but the unknown word comes later.
            words = (token for token in remaining if token.text.isalpha() and token.text not in _PREPOSITIONS)
            last_token = next(words, remaining[-1]) if remaining[0].text in _PREPOSITIONS else remaining[0]
            source = self.text[remaining[0].start : last_token.end]
            raise TimeSyntaxError(f"I cannot read {source!r} in the time {self.text!r}.", EXAMPLES)
