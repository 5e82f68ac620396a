"""Search a mailbox without changing it. These functions block, so call them through `Connection.run`."""

import os
from dataclasses import dataclass, field
from itertools import batched

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientError

from harken.common.errors import HarkenError
from harken.common.text import format_count, truncate_line
from harken.integrations.mail import imap_read, imap_write
from harken.integrations.mail.message import MAX_BYTES, Mail
from harken.integrations.mail.query import Query, Term, matches_terms

FETCH_BATCH_SIZE = 100  # envelopes that are fetched at once
MAX_REJECTED_HEADERS = 5000  # of one folder: messages that are fetched and do not match
MAX_SCANNED_BODIES = 300  # of one folder, where the server cannot search for the text

_EXCLUDED_FOLDER_FLAGS = {
    rb"\noselect",
    rb"\nonexistent",
    rb"\flagged",
    rb"\important",
}  # no mail, or views of other folders


@dataclass(frozen=True)
class Hit:
    """A message that matches a search. `mail` has only its headers."""

    folder: str
    validity: int
    uid: int
    arrived_at: float
    mail: Mail
    flags: frozenset[bytes]


@dataclass
class SearchResult:
    """The hits of a search in one folder, newest first, and what was not searched."""

    hits: list[Hit] = field(default_factory=list)
    omissions: list[str] = field(default_factory=list)  # a sentence on each thing that was not searched


def list_folders(client: IMAPClient, *excluded_roles: str) -> list[str]:
    """Return the folders that hold mail, with INBOX first, except those with one of `excluded_roles`."""
    excluded_names = {_find_folder_by_role(client, role) for role in excluded_roles}
    folders = [(name, {flag.lower() for flag in flags}) for flags, _, name in client.list_folders()]
    folders.sort(key=lambda folder: (folder[0].upper() != "INBOX", rb"\all" in folder[1]))
    return [name for name, flags in folders if name not in excluded_names and not flags & _EXCLUDED_FOLDER_FLAGS]


def _find_folder_by_role(client: IMAPClient, role: str) -> str | None:
    try:
        return imap_write.find_folder(client, role)
    except HarkenError:
        return None


def find_newest_hits(client: IMAPClient, name: str, query: Query, limit: int) -> list[Hit]:
    """Return only the hits of `search_folder`."""
    return search_folder(client, name, query, limit).hits


def search_folder(client: IMAPClient, name: str, query: Query, limit: int) -> SearchResult:
    """Return the `limit` newest messages in folder `name` that match `query`, except notices and their answers."""
    try:
        standing = imap_read.examine_folder(client, name)
    except IMAPClientError as error:
        if imap_read.is_transient(error):
            raise
        return SearchResult(
            omissions=[f"the server cannot open {truncate_line(name)}: {truncate_line(str(error), 200)}"]
        )
    return _FolderSearch(client, name, standing, query).find_newest(limit)


class _FolderSearch:
    """The server only proposes candidates. Their headers are verified, and their text if the server cannot search."""

    def __init__(self, client: IMAPClient, name: str, status: imap_read.FolderStatus, query: Query) -> None:
        self._client = client
        self._name = name
        self._status = status
        self._query = query
        self._server_terms = query.terms
        self._rejected_count = 0
        self._body_count = 0
        self._unsearched_body_count = 0
        self._truncated_body_count = 0

    def find_newest(self, limit: int) -> SearchResult:
        hits: list[Hit] = []
        for first_uid, last_uid in reversed(
            imap_read.split_uid_range(self._client, self._status, 1, self._status.last_uid)
        ):
            uids = self._find_candidates(first_uid, last_uid)
            local_terms = self._find_local_terms(uids)
            for batch in batched(reversed(uids), FETCH_BATCH_SIZE, strict=False):
                if self._rejected_count >= MAX_REJECTED_HEADERS:
                    return SearchResult(hits, self._describe_omissions(is_stopped_early=True))
                hits += self._verify_candidates(batch, local_terms)
                if len(hits) >= limit:
                    return SearchResult(hits[:limit], self._describe_omissions(is_stopped_early=False))
        return SearchResult(hits, self._describe_omissions(is_stopped_early=False))

    def _find_candidates(self, first_uid: int, last_uid: int) -> list[int]:
        """Return the UIDs in the range that the server finds for the query.

        After a rejection, search again without the non-ASCII terms (Exchange), and then without any terms (163.com).
        """
        uid_criteria = ["UID", f"{first_uid}:{last_uid}"]
        while self._server_terms:
            uids = imap_read.try_search(self._client, [*uid_criteria, *self._query.build_criteria(self._server_terms)])
            if uids is not None:
                break
            ascii_terms = [term for term in self._server_terms if term.value.isascii()]
            self._server_terms = ascii_terms if ascii_terms != self._server_terms else []
        else:
            uids = sorted(self._client.search([*uid_criteria, *self._query.build_criteria([])]))
        return [uid for uid in uids if first_uid <= uid <= last_uid]

    def _find_local_terms(self, uids: list[int]) -> list[Term]:
        """Return the TEXT terms that the server has not applied to `uids`.

        A server that ignores them, as QQ does, also finds a random string in one of its results.
        """
        text_terms = [term for term in self._query.terms if term.key == "TEXT"]
        unsent_terms = [term for term in text_terms if term not in self._server_terms]
        if not uids or unsent_terms == text_terms:
            return unsent_terms
        probe_uids = imap_read.try_search(self._client, ["UID", str(uids[-1]), "TEXT", os.urandom(12).hex()])
        return text_terms if probe_uids else unsent_terms

    def _verify_candidates(self, uids: tuple[int, ...], local_terms: list[Term]) -> list[Hit]:
        flags = self._client.get_flags(uids)
        envelopes = [
            envelope
            for envelope in imap_read.fetch_envelopes(self._client, uids)
            if envelope.mail
            and self._query.matches_headers(envelope.mail, envelope.arrived_at or 0, flags.get(envelope.uid, ()))
        ]
        mismatched_uids = self._find_text_mismatches(envelopes, local_terms)
        hits = [
            Hit(
                self._name,
                self._status.validity,
                envelope.uid,
                envelope.arrived_at or 0,
                envelope.mail,
                frozenset(flags.get(envelope.uid, ())),
            )
            for envelope in envelopes
            if envelope.mail and envelope.uid not in mismatched_uids
        ]
        self._rejected_count += len(uids) - len(hits)
        return hits

    def _find_text_mismatches(self, envelopes: list[imap_read.Envelope], terms: list[Term]) -> set[int]:
        """Return the UIDs of `envelopes` in which `terms` were not found. Only the first chunk of a body is fetched."""
        sizes = {
            envelope.uid: envelope.size
            for envelope in envelopes
            if envelope.mail and not matches_terms(terms, envelope.mail)
        }
        requested_uids = list(sizes)[: MAX_SCANNED_BODIES - self._body_count]
        self._body_count += len(requested_uids)
        mails = imap_read.fetch_mails(self._client, requested_uids, max_offset=0)
        mismatched_uids = {
            uid for uid in sizes if uid not in mails or mails[uid].is_notice or not matches_terms(terms, mails[uid])
        }
        self._unsearched_body_count += len(sizes) - len(mails)
        self._truncated_body_count += sum(sizes[uid] > imap_read.CHUNK_BYTES for uid in mismatched_uids & mails.keys())
        return mismatched_uids

    def _describe_omissions(self, *, is_stopped_early: bool) -> list[str]:
        omissions = []
        if is_stopped_early:
            omissions.append(f"the search stopped after {self._rejected_count:,} mails that do not match")
        if self._unsearched_body_count:
            omissions.append(f"only the headers of {format_count(self._unsearched_body_count, 'mail')} were searched")
        if self._truncated_body_count:
            large_mails = format_count(self._truncated_body_count, "large mail")
            omissions.append(f"only the first {imap_read.CHUNK_BYTES >> 10} KiB of {large_mails} were searched")
        if not omissions:
            return []
        prefix = f"the server cannot run this search in {truncate_line(self._name)}"
        return [f"{prefix}, so {', and '.join(omissions)}. Narrow it with `since` and `before`"]


def fetch_raw_message(client: IMAPClient, envelope: imap_read.Envelope) -> bytes:
    """Return the bytes of the message `envelope` in the open folder, without marking it as read.

    Raise HarkenError if it is larger than MAX_BYTES, or if the server sends no content.
    """
    if envelope.size > MAX_BYTES:
        raise HarkenError(
            f"That mail is larger than {MAX_BYTES >> 20} MiB.", "The owner can open it in a mail program."
        )
    raw: bytes | None = client.fetch([envelope.uid], ["BODY.PEEK[]"]).get(envelope.uid, {}).get(b"BODY[]")
    if not raw:
        raise HarkenError("The server sent no content for that mail.", "Try again.", is_transient=True)
    return raw
