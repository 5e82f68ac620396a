"""Reduce a feed entry to the signature that its watch stores."""

import hashlib
import re
from calendar import timegm
from datetime import MAXYEAR, MINYEAR
from html import unescape
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from harken.common.text import sanitize_text

MAX_EXCERPT_WORDS = 40
MAX_EXCERPT_LENGTH = 300

_TRACKING_PARAMETER = re.compile(r"(?i)(?:utm|mc|mtm|pk|at|wt|ns)[_.].*|\w*clid|ref|source|cmp|ocid|ito|_hs\w+")
_SESSION_PARAMETER = re.compile(r"(?i)\w*sess(?:ion)?_?(?:id)?|sid|\w*token|sig(?:nature)?|expires|nonce|_")


class Signature(NamedTuple):
    """A digest of each field of an entry, or "" for a field that it lacks or that was not stored."""

    guid: str = ""
    link: str = ""
    path: str = ""  # of the link, without its host and query
    enclosure: str = ""
    title: str = ""
    date: str = ""
    text: str = ""
    host: str = ""
    query: str = ""  # with the fragment, and without tracking and session parameters
    timestamp: str = ""  # `date` in Unix seconds, not a digest
    title_excerpt: str = ""  # the first words, not a digest
    text_excerpt: str = ""

    def serialize(self) -> str:
        """Return the stored form, which `parse_signature` reads."""
        return ",".join(self)

    def remove_excerpts(self) -> Signature:
        """Return a copy without the excerpts, to reduce the size of the stored state."""
        return self._replace(title_excerpt="", text_excerpt="")

    def get_content_key(self) -> tuple[str, ...]:
        """Return the digests that every stored signature has, except `guid`."""
        return (self.link, self.enclosure, self.title, self.date, self.text)

    def get_duplicate_key(self) -> tuple[str, ...]:
        """Return a key that is equal for two listings of one entry in the same feed."""
        return ("" if self.link or self.date else self.guid, *self.get_content_key())


def parse_signature(serialized: str) -> Signature:
    """Parse the result of `Signature.serialize`. Trailing fields that an earlier version omitted are empty."""
    return Signature(*serialized.split(","))


def build_signature(*, guid: str, link: str, enclosure: str, title: str, date: tuple[int, ...], text: str) -> Signature:
    """Return the signature of an entry with these fields, any of which may be empty.

    `title` and `text` may be HTML. `link` and `enclosure` are well-formed URLs, and `date` is a UTC time tuple.
    """
    components = urlsplit(link)
    parameters = [pair for pair in _parse_query(components.query) if not _SESSION_PARAMETER.fullmatch(pair[0])]
    plain_title = _strip_markup(title)
    plain_text = _strip_markup(text)
    return Signature(
        guid=_compute_digest(guid),
        link=_compute_digest(_normalize_url(link)),
        path=_compute_digest(unquote(components.path).strip("/")),
        enclosure=_compute_digest(_normalize_url(enclosure)),
        title=_compute_digest(plain_title),
        date=_compute_digest("-".join(map(str, date))),
        text=_compute_digest(plain_text),
        host=_compute_digest(components.netloc.lower().removeprefix("www.")),
        query=_compute_digest(repr((parameters, components.fragment))) if link else "",
        timestamp=str(timegm(date)) if date and MINYEAR <= date[0] <= MAXYEAR else "",
        title_excerpt=_build_excerpt(plain_title),
        text_excerpt=_build_excerpt(plain_text),
    )


def _build_excerpt(text: str) -> str:
    """Return the first words of `text` without commas, which separate the fields of a serialized signature."""
    words = sanitize_text(text[:MAX_EXCERPT_LENGTH]).replace(",", " ").split()
    return " ".join(words[:MAX_EXCERPT_WORDS])


def _compute_digest(value: str) -> str:
    return hashlib.sha256(value.encode(errors="replace")).hexdigest()[:10] if value else ""


def _strip_markup(html: str) -> str:
    return " ".join(unescape(re.sub(r"<[^<>]*>", " ", html)).casefold().split())


def _parse_query(query: str) -> list[tuple[str, str]]:
    parameters = parse_qsl(query, keep_blank_values=True)
    return sorted((name, value) for name, value in parameters if not _TRACKING_PARAMETER.fullmatch(name))


def _normalize_url(url: str) -> str:
    """Return `url` without its scheme, "www.", trailing slash and tracking parameters."""
    if not url:
        return ""
    components = urlsplit(url)
    host = components.netloc.lower().removeprefix("www.")
    return repr((host, unquote(components.path).rstrip("/"), _parse_query(components.query), components.fragment))
