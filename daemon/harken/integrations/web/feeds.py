"""Parse an RSS or Atom feed, and compare it with the stored state of its watch. This runs in a child."""

import hashlib
import io
import re
from collections import Counter
from contextlib import suppress
from typing import Any
from xml.etree import ElementTree
from xml.sax import SAXException

import feedparser

from harken.common.errors import HarkenError
from harken.common.html_text import convert_html, resolve_url
from harken.common.text import truncate_line
from harken.integrations.web import feed_entries
from harken.integrations.web.entry_signatures import Signature, build_signature, parse_signature
from harken.integrations.web.watch_state import Item, State
from harken.net.http_client import Page

MAX_ENTRIES = 10_000
MAX_ABSENT_ENTRIES = 2000  # remembered after they have left their feed, in case they return
MAX_EXCERPTED_ENTRIES = 500  # the most recent ones; bounds the size of the state
MAX_DEPTH = 500
MAX_SUMMARY_LENGTH = 4000  # characters
MAX_SUMMARY_HTML_LENGTH = 100_000


def find_new_entries(page: Page, state: State) -> tuple[State, list[Item]]:
    """Return the next state, and the entries of `page` that `state` does not know, oldest first."""
    parsed = _parse_feed(page, is_watched=bool(state))
    links = _LinkResolver(page)
    listings: dict[tuple[str, ...], tuple[Signature, Any]] = {}
    for entry in reversed(parsed.entries):
        signature = _build_signature(entry, links)
        listings.setdefault(signature.get_duplicate_key(), (signature, entry))
    signatures = [signature for signature, _ in listings.values()]
    entries = [entry for _, entry in listings.values()]
    stored_signatures = list(map(parse_signature, state.get("entries", ())))
    matches = feed_entries.match_entries(signatures, stored_signatures, state.get("absent_count", 0))
    legacy_indexes, unused_digests = _match_legacy_digests(entries, state.get("marks", []))
    new_entries = [entry for index, entry in enumerate(entries) if index not in matches and index not in legacy_indexes]
    new_entries.sort(key=_get_date)
    matched_indexes = set(matches.values())
    absent = [
        signature
        for index, signature in enumerate(stored_signatures)
        if index not in matched_indexes and any(signature)
    ]
    absent = absent[-MAX_ABSENT_ENTRIES:]
    stored = absent + signatures
    stored[:-MAX_EXCERPTED_ENTRIES] = map(Signature.remove_excerpts, stored[:-MAX_EXCERPTED_ENTRIES])
    next_state: State = {
        "entries": [signature.serialize() for signature in stored],
        "absent_count": len(absent),
        "marks": unused_digests,
        "title": truncate_line(_read_text(parsed.feed, "title"), 60),
    }
    return next_state, [_build_item(entry, links) for entry in new_entries] if state else []


def _parse_feed(page: Page, *, is_watched: bool) -> Any:
    content = page.content.lstrip()
    _check_depth(content)
    headers = {"content-location": str(page.url), "content-type": page.headers.get("content-type", "")}
    # Given as a stream, since feedparser takes a string for a path or a URL.
    parsed = feedparser.parse(
        io.BytesIO(content), response_headers=headers, sanitize_html=False, resolve_relative_uris=False
    )
    if not (parsed.get("version") or parsed.entries):
        raise HarkenError(
            "It is not an RSS or Atom feed. For an ordinary web page, use `page:`.", is_transient=is_watched
        )
    if not parsed.entries and isinstance(parsed.get("bozo_exception"), SAXException):
        raise HarkenError("It is broken XML, in which no entry can be read.", is_transient=True)
    if len(parsed.entries) > MAX_ENTRIES:
        raise HarkenError(f"It has more than {MAX_ENTRIES:,} entries.")
    return parsed


def _check_depth(content: bytes) -> None:
    """Raise HarkenError if `content` is nested deeper than MAX_DEPTH. Other XML errors are left to feedparser.

    feedparser takes half a minute for a million nested elements.
    """
    depth = 0
    with suppress(ElementTree.ParseError, ValueError, LookupError):  # the last two: an encoding that expat lacks
        for event, element in ElementTree.iterparse(io.BytesIO(content), ("start", "end")):
            element.clear()
            depth += 1 if event == "start" else -1
            if depth > MAX_DEPTH:
                raise HarkenError(f"It is nested more than {MAX_DEPTH} deep.")


class _LinkResolver:
    """Finds the absolute http(s) URLs of a feed's entries, without the credentials in the feed's own URL."""

    def __init__(self, page: Page) -> None:
        self._base_url = str(page.url)
        self._credentials = f"//{page.url.userinfo.decode()}@"
        self._literal_urls = set(re.findall(rb"https?://[^\s<>\"?\]]+", page.content))

    def get_page_link(self, entry: Any) -> str:
        """Return the entry's link, or "". A link that feedparser derived from a guid counts only if it was a URL."""
        link = entry.get("link", "")
        is_invented = link == entry.get("id") and entry.get("guidislink")
        if is_invented and link.partition("?")[0].encode() not in self._literal_urls:
            return ""
        return self._resolve(link)

    def get_enclosure(self, entry: Any) -> str:
        references = [enclosure.get("href", "") for enclosure in entry.get("enclosures", ())]
        references += [media.get("url", "") for media in entry.get("media_content", ())]
        return next(filter(None, map(self._resolve, references)), "")

    def get_display_link(self, entry: Any) -> str:
        return self.get_page_link(entry) or self.get_enclosure(entry) or self._resolve(entry.get("link", ""))

    def _resolve(self, reference: str) -> str:
        url = resolve_url(self._base_url, reference).replace(self._credentials, "//", 1) if reference else ""
        return url if re.fullmatch(r"(?i)https?://\S{1,2000}", url) else ""


def _get_date(entry: Any) -> tuple[int, ...]:
    return tuple(entry.get("published_parsed") or entry.get("updated_parsed") or ())[:6]


def _build_signature(entry: Any, links: _LinkResolver) -> Signature:
    return build_signature(
        guid=entry.get("id", ""),
        link=links.get_page_link(entry),
        enclosure=links.get_enclosure(entry),
        title=entry.get("title", ""),
        date=_get_date(entry),
        text=entry.get("summary", ""),
    )


def _build_item(entry: Any, links: _LinkResolver) -> Item:
    link = links.get_display_link(entry)
    title = _read_text(entry, "title") or _read_text(entry, "summary") or "(no title)"
    text = _read_text(entry, "summary", link)
    if len(text) > MAX_SUMMARY_LENGTH or len(entry.get("summary", "")) > MAX_SUMMARY_HTML_LENGTH:
        text = f"{text[:MAX_SUMMARY_LENGTH]}\n[Partial: the entry's text is longer.]"
    return Item(truncate_line(title, 200), link, text)


def _read_text(element: Any, key: str, base_url: str | None = None) -> str:
    """Return the field `key` of `element` as text. It has links only if `base_url` is given."""
    text: str = element.get(key, "")[:MAX_SUMMARY_HTML_LENGTH]
    if "html" not in element.get(f"{key}_detail", {}).get("type", "html"):
        return text
    return convert_html(text, base_url, include_links=base_url is not None)


def _match_legacy_digests(entries: list[Any], digests: list[str]) -> tuple[set[int], list[str]]:
    """Return the indexes of the `entries` that `digests` identify, and the unused digests.

    Version 0.1.0 stored these digests under the key "marks".
    """
    if not digests:
        return set(), []
    unused_digests = dict.fromkeys(digests)
    stored_digests = set(digests)
    guid_counts = Counter(entry.get("id") for entry in entries)
    indexes = set()
    for index, entry in enumerate(entries):
        entry_digests = _compute_legacy_digests(entry)
        has_shared_guid = entry.get("id") and guid_counts[entry.get("id")] > 1
        if not stored_digests.isdisjoint(entry_digests[-1:] if has_shared_guid else entry_digests):
            indexes.add(index)
        for digest in entry_digests:
            unused_digests.pop(digest, None)
    return indexes, list(unused_digests)


def _compute_legacy_digests(entry: Any) -> list[str]:
    title = entry.get("title")
    link = entry.get("link")
    date = entry.get("published_parsed")
    keys = [entry.get("id") or (link, title, date or (not link and entry.get("summary")))]
    if title and date:
        keys.append((title, date[:6]))
    return [hashlib.sha256(repr(key).encode()).hexdigest()[:16] for key in keys]
