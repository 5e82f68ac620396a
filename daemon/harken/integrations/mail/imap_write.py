"""Change a mailbox. These functions block, and repeating a call has no further effect."""

from datetime import UTC, datetime
from itertools import batched

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientError

from harken.common.errors import HarkenError
from harken.common.schedule import SECONDS_PER_DAY
from harken.common.text import truncate_line
from harken.integrations.mail import imap_read

MAX_ID_CANDIDATES = 200  # the newest results of a search by Message-ID whose headers are compared
DATE_BATCH_SIZE = 500  # messages whose INTERNALDATE is fetched at once

_SPECIAL_USE_FLAGS = {name.lower(): f"\\{name}".encode() for name in ("Archive", "Drafts", "Junk", "Sent", "Trash")}
_SPECIAL_USE_FLAGS["spam"] = _SPECIAL_USE_FLAGS["junk"]


def find_folder(client: IMAPClient, name_or_role: str) -> str:
    """Return the server's name of the folder `name_or_role`, a name in any letter case or a role such as "Sent".

    Raise HarkenError if there is no such folder.
    """
    names = [name for _, _, name in client.list_folders()]
    matching_names = [name for name in names if name and name.casefold() == name_or_role.casefold()]
    if matching_names:
        return name_or_role if name_or_role in matching_names else str(matching_names[0])
    role = _SPECIAL_USE_FLAGS.get(name_or_role.casefold())
    special_folder = client.find_special_folder(role) if role else None
    if not special_folder and role == b"\\Archive":
        special_folder = client.find_special_folder(b"\\All")
    if not special_folder:
        raise HarkenError(
            f"There is no mail folder {name_or_role!r:.80}.", f"There are: {truncate_line(', '.join(names), 1000)}."
        )
    return str(special_folder)


def open_folder(client: IMAPClient, name: str, validity: int, *, readonly: bool = False) -> None:
    """Select the folder `name`. Raise HarkenError if its UIDVALIDITY is no longer `validity`."""
    if client.select_folder(name, readonly=readonly)[b"UIDVALIDITY"] != validity:
        raise HarkenError(
            f"The UIDVALIDITY of {name} has changed, so the mail's id is invalid.",
            "Find the mail again with search_mail.",
        )


def fetch_flags(client: IMAPClient, uid: int) -> set[str]:
    """Return the flags of message `uid` in the open folder. Raise HarkenError if it no longer exists."""
    flags_by_uid = client.get_flags([uid]) if imap_read.find_existing_uids(client, [uid]) else {}
    if uid not in flags_by_uid:
        raise HarkenError("That mail is no longer in its folder.")
    return {flag.decode() for flag in flags_by_uid[uid]}


def set_flag(client: IMAPClient, uid: int, flag: str, is_set: bool) -> None:
    """Add `flag` to message `uid` in the open folder if `is_set`, and otherwise remove it."""
    if is_set:
        client.add_flags([uid], [flag])
    else:
        client.remove_flags([uid], [flag])


def find_new_message(
    client: IMAPClient, folder: str, previous_status: imap_read.FolderStatus, fingerprint: str
) -> int | None:
    """Return the UID of the message with `fingerprint` that entered `folder` after `previous_status`, or None.

    At most 1,000 messages are compared. After a renumbering, they are taken from the last UIDs. `folder` is left open.
    """
    status = imap_read.examine_folder(client, folder)
    is_renumbered = status.validity != previous_status.validity
    first_uid = max(1, status.last_uid - 1000) if is_renumbered else previous_status.last_uid + 1
    if first_uid > status.last_uid:
        return None
    uids = imap_read.search_uids(client, first_uid, status.last_uid)[:1000]
    if not uids:
        return None
    envelopes = imap_read.fetch_envelopes(client, uids)
    return next((envelope.uid for envelope in envelopes if envelope.fingerprint == fingerprint), None)


def find_by_arrival(client: IMAPClient, name: str, arrived_at: float, fingerprint: str) -> int | None:
    """Return the UID in folder `name` of the message with `fingerprint` and the INTERNALDATE `arrived_at`."""
    client.select_folder(name, readonly=True)
    # Servers compare days in their own time zone.
    first_day = datetime.fromtimestamp(arrived_at - SECONDS_PER_DAY, UTC).date()
    end_day = datetime.fromtimestamp(arrived_at + 2 * SECONDS_PER_DAY, UTC).date()
    for batch in batched(client.search(["SINCE", first_day, "BEFORE", end_day]), DATE_BATCH_SIZE, strict=False):
        dates = {uid: items.get(b"INTERNALDATE") for uid, items in client.fetch(batch, ["INTERNALDATE"]).items()}
        candidate_uids = [uid for uid, date in dates.items() if date and date.timestamp() == arrived_at]
        for envelope in imap_read.fetch_envelopes(client, candidate_uids):
            if envelope.fingerprint == fingerprint:
                return envelope.uid
    return None


def move_message(client: IMAPClient, uid: int, target_folder: str, *, is_copied: bool = False) -> None:
    """Move message `uid` from the open folder to `target_folder`. `is_copied` means that only its deletion remains."""
    if client.has_capability("MOVE") and not is_copied:
        client.move([uid], target_folder)
        return
    if not is_copied:
        client.copy([uid], target_folder)
    delete_message(client, uid)


def copy_message(client: IMAPClient, uid: int, target_folder: str) -> None:
    """Copy from the open folder. Where folders are labels this adds a label, so it can be repeated."""
    client.copy([uid], target_folder)


def delete_message(client: IMAPClient, uid: int) -> None:
    """Delete message `uid` from the open folder.

    Without UIDPLUS it is only flagged as deleted, since a plain EXPUNGE would remove all other flagged messages too.
    """
    client.delete_messages([uid])
    if client.has_capability("UIDPLUS"):
        client.uid_expunge([uid])


def append_message(client: IMAPClient, role: str, message_id: str, raw: bytes, flags: list[str]) -> str:
    """Append `raw` to the folder with `role`, unless that has `message_id` already, and return the folder's name.

    The folder is created if it does not exist.
    """
    try:
        name = find_folder(client, role)
    except HarkenError:
        name = role
        client.create_folder(name)
    if not find_by_message_id(client, name, message_id):
        client.append(name, raw, flags)
    return name


def find_by_message_id(client: IMAPClient, folder: str, message_id: str, *, readonly: bool = True) -> list[int]:
    """Return the UIDs in `folder` that have `message_id`.

    For a header search, some servers return every UID, some none, and some an error. So the headers of the results
    are compared, and if none matches, those of the newest messages.
    """
    try:
        message_count = client.select_folder(folder, readonly=readonly)[b"EXISTS"]
    except IMAPClientError as error:
        if "NONEXISTENT" not in str(error):  # iCloud lists folders that do not exist
            raise
        return []
    if not message_count:
        return []
    search_uids = imap_read.try_search(client, ["HEADER", "Message-ID", message_id, "UNDELETED"]) or []
    if matching_uids := _filter_by_id(client, search_uids[-MAX_ID_CANDIDATES:], message_id):
        return matching_uids
    first_index = max(1, message_count - MAX_ID_CANDIDATES + 1)
    newest_uids = client.search([f"{first_index}:*", "UNDELETED"])
    return _filter_by_id(client, sorted(set(newest_uids) - set(search_uids))[-MAX_ID_CANDIDATES:], message_id)


def _filter_by_id(client: IMAPClient, uids: list[int], message_id: str) -> list[int]:
    envelopes = imap_read.fetch_envelopes(client, uids)
    return [
        envelope.uid
        for envelope in envelopes
        if envelope.mail and message_id.lower() in envelope.mail.message_id.lower()
    ]
