"""The operations that search and read mail. Neither marks anything as read."""

import asyncio
import time
from dataclasses import replace
from typing import Annotated

from pydantic import AliasChoices, Field

from harken import documents
from harken.common.errors import HarkenError
from harken.common.schedule import SECONDS_PER_DAY, format_timestamp
from harken.common.text import truncate_line
from harken.integrations.mail import imap_search, imap_write, message, reply_tracking
from harken.integrations.mail.imap_connection import Connection
from harken.integrations.mail.imap_search import Hit
from harken.integrations.mail.operations.message_location import (
    MessageLocation,
    connect_imap,
    get_payload_location,
    resolve_account,
    resolve_location,
)
from harken.integrations.mail.operations.organize import fetch_envelope
from harken.integrations.mail.query import Query
from harken.operations.access_rules import is_withheld
from harken.operations.operation import Action, Context, Result, Risk, operation
from harken.operations.pagination import paginate_text
from harken.operations.time_arguments import parse_period_argument
from harken.processes.isolated_call import ParserProcess
from harken.security.targets import MailTarget
from harken.store import generated_items
from harken.store.result_details import MAX_LISTED_MAILS, ListedItem, MailListing
from harken.store.step_types import ResultCode
from harken.store.wake_types import MailPayload

DEFAULT_UNANSWERED_DAYS = 30  # The period that `unanswered` searches if `since` is not set.
MAX_COMPARED_MAILS = 5000  # mails of one folder, when looking for answers
SERVER_SOURCE = "the mail server"

SearchText = Annotated[str, Field(max_length=300)]


def _build_target(account: str, folder: str) -> MailTarget:
    return MailTarget(account, "INBOX" if folder.upper() == "INBOX" else folder)


def get_owner_addresses(context: Context) -> set[str]:
    """Return the lowercase address of each configured mail account."""
    return {(account.address or account.user).lower() for account in context.config.mail.values()}


async def _has_generated_mail(context: Context, mails: list[message.Mail]) -> bool:
    """Return whether any of `mails` was drafted or sent by Harken, so that a model may have written it."""
    senders = get_owner_addresses(context)
    item_keys = [
        generated_items.format_mail_key(mail.message_id) for mail in mails if mail.sender.address.lower() in senders
    ]
    return bool(item_keys and await generated_items.filter_generated(context.journal.db, item_keys))


async def _assess_search_mail(context: Context, **_: object) -> Action:
    return Action(Risk.READ, "Search mail", source=SERVER_SOURCE)


async def _select_folders(
    context: Context, connection: Connection, account: str, folder: str, query: Query
) -> list[str]:
    """Return the folders to search: `folder` if set, nearly all for a query with terms, or else the watched ones."""
    if folder:
        return [await connection.run(imap_write.find_folder, folder)]
    if query.text or query.sender or query.to:
        return await connection.run(imap_search.list_folders, "Junk", "Trash", "Drafts")
    return list(context.config.mail[account].folders)


async def _search_folder(connection: Connection, name: str, query: Query, limit: int, notes: list[str]) -> list[Hit]:
    """Return the hits in folder `name`, and append to `notes` what was not searched."""
    result = await connection.run(imap_search.search_folder, name, query, limit)
    notes += [f"[Partial: {omission}.]" for omission in result.omissions]
    return result.hits


async def _filter_unanswered(
    context: Context, connection: Connection, sent_hits: list[Hit], notes: list[str]
) -> list[Hit]:
    """Return the `sent_hits` that have no reply in any folder except Drafts. Append any omission to `notes`."""
    if not sent_hits:
        return []
    other_hits: list[Hit] = []
    reply_query = Query(since=min(hit.arrived_at for hit in sent_hits) - SECONDS_PER_DAY)
    for name in await connection.run(imap_search.list_folders, "Drafts"):
        folder_hits = await _search_folder(connection, name, reply_query, MAX_COMPARED_MAILS, notes)
        other_hits += folder_hits
        if len(folder_hits) == MAX_COMPARED_MAILS:
            notes.append(
                f"[Partial: answers were looked for in only the newest {MAX_COMPARED_MAILS:,} mails of a folder.]"
            )
    return reply_tracking.filter_unanswered(sent_hits, other_hits, get_owner_addresses(context))


async def _search_account(
    context: Context, account: str, folder: str, query: Query, is_unanswered_only: bool, limit: int, notes: list[str]
) -> list[Hit]:
    """Return the distinct hits of `query` in `account`, up to `limit` for each folder. Append omissions to `notes`."""
    if is_unanswered_only:
        folder = folder or "Sent"
        limit = MAX_COMPARED_MAILS
    hits: list[Hit] = []
    async with connect_imap(context, account) as connection:
        for name in await _select_folders(context, connection, account, folder, query):
            if is_withheld(context, _build_target(account, name), "read_mail"):
                notes.append("[Partial: the owner's rules keep a folder from searches.]")
                continue
            seen_fingerprints = {hit.mail.fingerprint for hit in hits}  # Gmail shows one mail in several folders
            folder_hits = await _search_folder(connection, name, query, limit, notes)
            hits += [hit for hit in folder_hits if hit.mail.fingerprint not in seen_fingerprints]
        return await _filter_unanswered(context, connection, hits, notes) if is_unanswered_only else hits


def _format_cells(context: Context, hit: Hit, *, show_unread: bool) -> list[str]:
    """Return the arrival time, the flags, the correspondent and the subject of `hit`."""
    mail = hit.mail
    cells = [format_timestamp(hit.arrived_at, context.config.timezone)]
    if show_unread and rb"\Seen" not in hit.flags:
        cells.append("unread")
    if rb"\Flagged" in hit.flags:
        cells.append("flagged")
    if mail.sender.address.lower() in get_owner_addresses(context):
        cells.append(f"to {truncate_line(', '.join(map(str, mail.to)), 120)}")
    else:
        cells.append(f"from {truncate_line(str(mail.sender))}")
    return [*cells, truncate_line(mail.subject, 200) or "(no subject)"]


def _format_id(account: str, hit: Hit) -> str:
    return str(MessageLocation(account, hit.folder, hit.validity, hit.uid))


def _format_row(context: Context, account: str, hit: Hit) -> str:
    return " | ".join([f"id {_format_id(account, hit)}", *_format_cells(context, hit, show_unread=True)])


def _build_listed_item(context: Context, account: str, hit: Hit) -> ListedItem[str]:
    return ListedItem(_format_id(account, hit), ", ".join(_format_cells(context, hit, show_unread=False)))


def _parse_time_bound(context: Context, text: str) -> float | None:
    """Return the start of the past period `text` as a Unix timestamp, or None if `text` is blank."""
    if not text.strip():
        return None
    start, _ = parse_period_argument(context, text, past=True)
    return start.timestamp()


@operation(_assess_search_mail, name="search_mail", capability="mail", effect="read", timeout=180)
async def search_mail(
    context: Context,
    text: SearchText = "",
    sender: Annotated[SearchText, Field(validation_alias=AliasChoices("sender", "from"))] = "",
    to: SearchText = "",
    since: str = "",
    before: str = "",
    unread: bool = False,
    unanswered: bool = False,
    folder: str = "",
    account: str = "",
    limit: Annotated[int, Field(ge=1, le=500)] = 20,
) -> Result:
    """Search or list emails in the inbox and other folders, newest first. `since` and `before` are times such as
    "yesterday" or "3 days ago", or ISO 8601. `unanswered` finds the owner's sent mail that has had no reply."""
    since_timestamp = _parse_time_bound(context, since)
    before_timestamp = _parse_time_bound(context, before)
    if unanswered and since_timestamp is None:
        since_timestamp = (before_timestamp or time.time()) - DEFAULT_UNANSWERED_DAYS * SECONDS_PER_DAY
    query = Query(text, sender, to, since_timestamp, before_timestamp, unread)
    selected_account = resolve_account(context, account)
    accounts = [selected_account] if account else list(context.config.mail)
    notes: list[str] = []
    outcomes = await asyncio.gather(
        *(_search_account(context, name, folder, query, unanswered, limit + 1, notes) for name in accounts),
        return_exceptions=True,
    )
    hits = []
    for name, outcome in zip(accounts, outcomes, strict=True):
        if isinstance(outcome, list):
            hits += [(name, hit) for hit in outcome]
        elif isinstance(outcome, HarkenError) and any(isinstance(other, list) for other in outcomes):
            notes.append(f"[Partial: the account {name} was not searched. {outcome.cause}]")
        else:
            raise outcome
    hits.sort(key=lambda pair: -pair[1].arrived_at)
    listed_hits = hits[:limit]
    rows = [_format_row(context, name, hit) for name, hit in listed_hits] or ["No mail matches."]
    if len(hits) > limit:
        notes.append(f"[Partial: more than {limit} mails match. Narrow the search, or raise `limit`.]")
    source = "the mails that a search found" if hits or notes else None
    has_generated_mail = await _has_generated_mail(context, [hit.mail for _, hit in hits])
    items = tuple(_build_listed_item(context, name, hit) for name, hit in listed_hits[:MAX_LISTED_MAILS])
    listing = MailListing(items, tuple(dict.fromkeys(notes)))
    code = None if hits else ResultCode.NO_MATCHES
    return Result(
        "\n".join([*rows, *listing.notes]), outside=source, echo=has_generated_mail, code=code, details=listing
    )


async def _assess_read_mail(context: Context, id: str, **_: object) -> Action:
    location = await resolve_location(context, id)
    is_wake_mail = any(
        location == get_payload_location(wake.payload)
        for wake in context.wakes
        if isinstance(wake.payload, MailPayload)
    )
    return Action(
        Risk.READ,
        "Read a mail",
        targets=(_build_target(location.account, location.folder),),
        is_intrinsic=is_wake_mail,
        source=SERVER_SOURCE,
    )


def _find_attachment_index(mail: message.Mail, name_or_number: str) -> int:
    for index, attachment in enumerate(mail.attachments):
        aliases = (attachment.name.casefold(), str(attachment).casefold(), str(index + 1))
        if name_or_number.strip().casefold() in aliases:
            return index
    raise HarkenError(
        f"It has no attachment {name_or_number!r:.80}.", f"It has: {_format_attachments(mail) or 'none'}."
    )


def _format_attachments(mail: message.Mail) -> str:
    return ", ".join(f"{number}. {attachment}" for number, attachment in enumerate(mail.attachments, 1))


@operation(_assess_read_mail, name="read_mail", capability="mail", effect="read", timeout=180)
async def read_mail(
    context: Context, id: str = "", attachment: str = "", offset: Annotated[int, Field(ge=0)] = 0
) -> Result:
    """Read an email, or the text of one attachment of it, given by its name or number."""
    location = await resolve_location(context, id)
    async with connect_imap(context, location.account) as connection:
        envelope = await connection.run(fetch_envelope, location)
        raw = await connection.run(imap_search.fetch_raw_message, envelope)
    async with ParserProcess() as child:
        mail = await child.call(message.parse_mail, raw)
        if mail.is_notice:
            raise HarkenError("That mail holds one of Harken's own notices, and is not read.")
        if attachment.strip():
            content = await child.call(message.read_attachment, raw, _find_attachment_index(mail, attachment))
            text = content if isinstance(content, str) else await documents.read_text(content, child)
        else:
            extra_headers = {
                "Attachments": _format_attachments(mail),
                "Reply-To": truncate_line(", ".join(map(str, mail.reply_to)), 300),
            }
            text = "".join(f"{name}: {value}\n" for name, value in extra_headers.items() if value)
            text += str(replace(mail, attachments=()))
    source = f"a mail from {truncate_line(mail.sender.address, 80) or 'an unknown sender'}"
    is_generated = await _has_generated_mail(context, [mail])
    page = paginate_text(text, offset, context.page_size)
    return Result(page or "(empty)", outside=source, echo=is_generated, code=None if page else ResultCode.EMPTY)
