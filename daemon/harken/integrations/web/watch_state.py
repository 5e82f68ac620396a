"""The stored state of a feed or page watch, and the items that it reports."""

from dataclasses import dataclass
from typing import TypedDict


class State(TypedDict, total=False):
    """The stored state of one watch. It is empty before the first poll, and earlier versions wrote fewer keys."""

    version: int
    unless: dict[str, str]  # The headers that make the next request conditional.

    # Of a feed:
    title: str
    entries: list[str]  # Serialized signatures. The first `absent_count` are no longer in the feed.
    absent_count: int
    marks: list[str]  # The entry digests of an earlier version that no entry has matched yet.

    # Of a page:
    lines: list[str]
    outline: str  # JSON. Only an HTML page has it.
    marker_count: int
    grouping: str  # The digest that an earlier version stored in place of `outline`.


@dataclass(frozen=True)
class Item:
    """A new feed entry, or the changes of a page, for which only `text` is set."""

    title: str
    link: str
    text: str
