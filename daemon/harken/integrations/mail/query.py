"""A mail search as IMAP criteria, and as predicates for verifying or replacing the server's search. Pure functions."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

from harken.common.schedule import SECONDS_PER_DAY
from harken.integrations.mail.message import Mail

_SEPARATORS = re.compile(r'[\s\x00-\x1f\x7f(){}<>\[\]%*"\\]+')  # imapclient would send some of these unquoted


@dataclass(frozen=True)
class Term:
    """A substring to search for, and the IMAP search key that it applies to."""

    key: str  # TEXT, FROM or TO
    value: str

    @property
    def criteria(self) -> list[object]:
        """The IMAP criteria for this term. TO also matches Cc."""
        return ["OR", "TO", self.value, "CC", self.value] if self.key == "TO" else [self.key, self.value]


@dataclass(frozen=True)
class Query:
    """The conditions of a mail search. `since` and `before` are Unix timestamps of arrival."""

    text: str = ""
    sender: str = ""
    to: str = ""
    since: float | None = None
    before: float | None = None
    is_unread_only: bool = False

    @property
    def terms(self) -> list[Term]:
        """One term for each word of `text`, `sender` and `to`."""
        fields = {"TEXT": self.text, "FROM": self.sender, "TO": self.to}
        return [Term(key, value) for key, text in fields.items() for value in _SEPARATORS.split(text) if value]

    def build_criteria(self, terms: Iterable[Term]) -> list[object]:
        """Return the criteria for the flags, the dates and `terms`.

        Servers compare whole days in their own time zone, so each date has a margin of one day.
        """
        criteria: list[object] = ["UNDELETED"]
        if self.is_unread_only:
            criteria.append("UNSEEN")
        for term in terms:
            criteria += term.criteria
        for key, timestamp, margin in (
            ("SINCE", self.since, -SECONDS_PER_DAY),
            ("BEFORE", self.before, 2 * SECONDS_PER_DAY),
        ):
            if timestamp is not None:
                criteria += [key, datetime.fromtimestamp(timestamp + margin, UTC).date()]
        return criteria

    def matches_headers(self, mail: Mail, arrived_at: float, flags: Collection[bytes]) -> bool:
        """Return whether a message satisfies everything except `text`."""
        if rb"\Deleted" in flags or (self.is_unread_only and rb"\Seen" in flags):
            return False
        if self.since is not None and arrived_at < self.since:
            return False
        if self.before is not None and arrived_at >= self.before:
            return False
        return matches_terms([term for term in self.terms if term.key != "TEXT"], mail)


def matches_terms(terms: Collection[Term], mail: Mail) -> bool:
    """Return whether each of `terms` is a substring of its field in `mail`, ignoring case and diacritics."""
    fields = {key: _normalize_text(_get_field(mail, key)) for key in {term.key for term in terms}}
    return all(_normalize_text(term.value) in fields[term.key] for term in terms)


def _get_field(mail: Mail, key: str) -> str:
    if key == "FROM":
        return str(mail.sender)
    recipients = ", ".join(map(str, mail.to))
    if key == "TO":
        return recipients
    file_names = [attachment.name for attachment in mail.attachments]
    return "\n".join([str(mail.sender), recipients, mail.subject, mail.message_id, *file_names, mail.text])


def _normalize_text(text: str) -> str:
    decomposed_text = unicodedata.normalize("NFKD", text).casefold()
    return "".join(character for character in decomposed_text if not unicodedata.combining(character))
