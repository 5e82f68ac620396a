"""Read an IMAP folder without changing it. These functions block, so call them through `Connection.run`."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Any

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError

from harken.integrations.mail import isolated_parser
from harken.integrations.mail.headers import MAX_HEADER_LENGTH
from harken.integrations.mail.message import FETCHED_HEADER_NAMES, MAX_BYTES, Mail, parse_headers, parse_mail

MAX_MESSAGES_PER_SEARCH = 10_000  # Keeps a SEARCH response fast, and under imaplib's line limit.
CHUNK_BYTES = 256 << 10  # bytes of a message that are fetched at once

_HEADERS_ITEM = f"BODY.PEEK[HEADER.FIELDS ({FETCHED_HEADER_NAMES})]<0.{MAX_HEADER_LENGTH}>"
_BODY_PREFIX_ITEM = "BODY.PEEK[TEXT]<0.4096>"


@dataclass(frozen=True)
class FolderStatus:
    """The UIDVALIDITY, the last assigned UID and the message count of a folder."""

    validity: int
    last_uid: int
    message_count: int
    has_uidnext: bool = True  # if False, `last_uid` decreases when the newest message is deleted


@dataclass(frozen=True)
class Envelope:
    """The metadata and the parsed headers of one message, without its body."""

    uid: int
    size: int
    arrived_at: float | None
    mail: Mail | None  # None if the server sent no content
    fingerprint: str = ""  # what identifies the message when its UID has changed


def has_folder(client: IMAPClient, folder: str) -> bool:
    """Return whether `folder` exists. INBOX always does."""
    return folder.upper() == "INBOX" or bool(client.folder_exists(folder))


def examine_folder(client: IMAPClient, folder: str) -> FolderStatus:
    """Open `folder` read-only, and return its status."""
    response = client.select_folder(folder, readonly=True)
    if b"UIDNEXT" not in response:
        response |= client.folder_status(folder, ["UIDNEXT"])
    if b"UIDNEXT" in response:
        return FolderStatus(response[b"UIDVALIDITY"], response[b"UIDNEXT"] - 1, response[b"EXISTS"])
    # 163.com reports UIDNEXT in neither response. The first search is empty if its message was just expunged.
    highest_uids = (client.search(["UID", "*"]) or client.search()) if response[b"EXISTS"] else []
    return FolderStatus(response[b"UIDVALIDITY"], max(highest_uids, default=0), response[b"EXISTS"], has_uidnext=False)


def is_transient(error: IMAPClientError) -> bool:
    """Return whether `error` concerns the connection or the server's load, and not the command itself."""
    return isinstance(error, IMAPClientAbortError) or any(code in str(error) for code in ("UNAVAILABLE", "THROTTLED"))


def try_search(client: IMAPClient, criteria: Sequence[object]) -> list[int] | None:
    """Return the UIDs that the server gives for `criteria`, or None if it rejects them."""
    is_ascii = all(str(criterion).isascii() for criterion in criteria)
    try:
        return sorted(client.search(criteria) if is_ascii else client.search(criteria, "UTF-8"))
    except IMAPClientError as error:
        if is_transient(error):
            raise
        return None


def try_examine_folder(client: IMAPClient, folder: str) -> FolderStatus | None:
    """Like `examine_folder`, but return None if `folder` does not exist."""
    try:
        return examine_folder(client, folder)
    except IMAPClientError as error:
        if isinstance(error, IMAPClientAbortError) or has_folder(client, folder):
            raise
        return None


def split_uid_range(client: IMAPClient, status: FolderStatus, first_uid: int, last_uid: int) -> list[tuple[int, int]]:
    """Split `first_uid` to `last_uid` of the open folder into inclusive ranges that are each small enough to search.

    The ranges are cut by message count, so sparse UIDs cause no extra ones. An empty range gives an empty list.
    """
    if first_uid > last_uid:
        return []
    boundary_uids = []
    if min(last_uid - first_uid, status.message_count) > MAX_MESSAGES_PER_SEARCH:
        positions = range(MAX_MESSAGES_PER_SEARCH, status.message_count, MAX_MESSAGES_PER_SEARCH)
        boundary_uids = sorted(
            uid for uid in client.search([",".join(map(str, positions))]) if first_uid <= uid < last_uid
        )
    range_starts = [first_uid, *(boundary_uid + 1 for boundary_uid in boundary_uids)]
    return list(zip(range_starts, [*boundary_uids, last_uid], strict=True))


def search_uids(client: IMAPClient, first_uid: int, last_uid: int, since: float | None = None) -> list[int]:
    """Return the existing UIDs from `first_uid` to `last_uid`, in ascending order.

    `since` excludes the messages that arrived before the previous day, since servers compare dates in their own zone.
    """
    criteria: list[object] = ["UID", f"{first_uid}:{last_uid}"]
    if since:
        criteria += ["SINCE", _get_previous_date(since)]
    return sorted(uid for uid in client.search(criteria) if first_uid <= uid <= last_uid)


def _get_previous_date(timestamp: float) -> date:
    return datetime.fromtimestamp(timestamp - 86400, UTC).date()


def fetch_envelopes(client: IMAPClient, uids: Sequence[int], *, include_bounces: bool = False) -> list[Envelope]:
    """Return the envelopes of `uids` in the open folder, except deleted messages, notices and replies to notices.

    With `include_bounces`, a reply that may be the notice's bounce is included. The caller must not pass it on.
    """
    fetched = _fetch_items(client, uids, ["RFC822.SIZE", "INTERNALDATE", _HEADERS_ITEM])
    mails = {uid: parse_headers(raw) for uid, items in fetched.items() if (raw := _get_body_section(items))}
    included_uids = mails.keys() | find_existing_uids(client, [uid for uid in uids if uid not in mails])
    included_uids -= {
        uid for uid, mail in mails.items() if mail.is_notice and not (include_bounces and mail.bounce_headers)
    }
    # Cameras and cron jobs send mail with no Message-ID, and often with the same headers each time.
    body_prefixes = _fetch_items(
        client, [uid for uid, mail in mails.items() if not mail.message_id], [_BODY_PREFIX_ITEM]
    )
    return [
        _build_envelope(uid, fetched.get(uid, {}), mails.get(uid), body_prefixes.get(uid))
        for uid in uids
        if uid in included_uids
    ]


def fetch_headers(client: IMAPClient, requested_uids: Sequence[int]) -> dict[int, Mail]:
    """Return the parsed headers by UID, including those of notices. Omit a UID that the server sent no content for."""
    fetched = _fetch_items(client, requested_uids, [_HEADERS_ITEM])
    return {uid: parse_headers(raw) for uid, items in fetched.items() if (raw := _get_body_section(items))}


def _build_envelope(
    uid: int, items: dict[bytes, Any], mail: Mail | None, body_prefix_items: dict[bytes, Any] | None
) -> Envelope:
    fingerprint = mail.fingerprint if mail else ""
    if body_prefix_items:
        fingerprint += hashlib.sha256(_get_body_section(body_prefix_items) or b"").hexdigest()[:16]
    internal_date = items.get(b"INTERNALDATE")
    return Envelope(
        uid, items.get(b"RFC822.SIZE") or 0, internal_date.timestamp() if internal_date else None, mail, fingerprint
    )


def find_existing_uids(client: IMAPClient, uids: Sequence[int]) -> set[int]:
    """Return those of `uids` that still exist in the open folder."""
    if not uids:
        return set()
    client.noop()  # Before a NOOP, a server may still list deleted messages.
    return set(client.search(["UID", ",".join(map(str, uids))])).intersection(uids)


def fetch_mails(client: IMAPClient, uids: Iterable[int], max_offset: int = MAX_BYTES) -> dict[int, Mail]:
    """Return the parsed messages of `uids` by UID, except those whose content the server did not send completely.

    No chunk that starts beyond `max_offset` is fetched.
    """
    fetched = _fetch_items(client, list(uids), [f"BODY.PEEK[]<0.{CHUNK_BYTES}>"])
    first_chunks = {uid: raw for uid, items in fetched.items() if (raw := _get_body_section(items))}
    mails = {uid: parse_mail(raw) for uid, raw in first_chunks.items() if isolated_parser.can_parse_in_process(raw)}
    incomplete_uids = set()

    def iterate_chunks(uid: int) -> Iterator[bytes]:
        chunk = first_chunks[uid]
        yield chunk
        offset = CHUNK_BYTES
        while len(chunk) == CHUNK_BYTES and offset <= max_offset:
            items_by_uid = _fetch_items(client, [uid], [f"BODY.PEEK[]<{offset}.{CHUNK_BYTES}>"])
            section = _get_body_section(items_by_uid.get(uid, {}))
            if section is None:
                incomplete_uids.add(uid)
            chunk = section or b""
            yield chunk
            offset += CHUNK_BYTES

    mails |= isolated_parser.parse_isolated({uid: iterate_chunks(uid) for uid in first_chunks if uid not in mails})
    return {uid: mail for uid, mail in mails.items() if uid not in incomplete_uids}


def _fetch_items(client: IMAPClient, uids: Sequence[int], items: list[str]) -> dict[int, dict[bytes, Any]]:
    """Return the FETCH `items` by UID. A message that the server rejects is omitted, so that it blocks no other."""
    try:
        return dict(client.fetch(uids, items))
    except IMAPClientError as error:
        if is_transient(error):
            raise
    if len(uids) == 1:
        return {}
    items_by_uid: dict[int, dict[bytes, Any]] = {}
    for uid in uids:
        items_by_uid |= _fetch_items(client, [uid], items)
    return items_by_uid


def _get_body_section(items: dict[bytes, Any]) -> bytes | None:
    return next((value for key, value in items.items() if key.startswith(b"BODY[")), None)
