"""Find the sent mails that have no reply. These are pure functions."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable

from harken.integrations.mail.imap_search import Hit

_PREFIXES = re.compile(r"(?i)^(?:(?:re|aw|sv|antw|res|odp|回复|答复)(?:\[\d+\])? ?[:：] ?)+")


def strip_reply_prefixes(subject: str) -> str:
    """Return `subject` without its leading "Re:" prefixes, in any supported language."""
    return _PREFIXES.sub("", subject)


def filter_unanswered(
    sent_hits: Iterable[Hit], other_hits: Iterable[Hit], owner_addresses: Collection[str]
) -> list[Hit]:
    """Return the `sent_hits` to somebody other than the owner that no mail in `other_hits` replies to or follows up.

    An automatic reply does not count. Of several mails in one conversation, only the last can be unanswered.
    """
    referenced_ids: set[str] = set()
    last_reply_times: dict[tuple[str, str], float] = defaultdict(float)
    for hit in other_hits:
        if hit.mail.is_automatic:
            continue
        referenced_ids.update(hit.mail.references)
        base_subject = strip_reply_prefixes(hit.mail.subject)
        if not hit.mail.references and base_subject != hit.mail.subject:  # Some mail programs send no References.
            key = (hit.mail.sender.address.lower(), base_subject)
            last_reply_times[key] = max(last_reply_times[key], hit.arrived_at)

    def is_unanswered(hit: Hit) -> bool:
        recipients = {recipient.address.lower() for recipient in hit.mail.to if recipient.address} - set(
            owner_addresses
        )
        has_reply = any(
            last_reply_times[address, strip_reply_prefixes(hit.mail.subject)] >= hit.arrived_at
            for address in recipients
        )
        return bool(recipients) and not (has_reply or hit.mail.is_automatic or hit.mail.message_id in referenced_ids)

    return list(filter(is_unanswered, sent_hits))
