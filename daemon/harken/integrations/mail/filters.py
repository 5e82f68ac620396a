"""Match a mail against the filter of a `mail:` wake rule."""

import re
from typing import TYPE_CHECKING

from harken.common.email_addresses import Address, matches_address_pattern
from harken.common.text import contains_pattern, matches_wildcard
from harken.skills.wake_rules import MailFilter

if TYPE_CHECKING:
    from harken.integrations.mail.message import Mail


def matches_filter(mail_filter: MailFilter, account: str, folder: str, mail: Mail) -> bool:
    """Return whether `mail`, in `folder` of `account`, matches a pattern of each key that `mail_filter` sets."""
    return (
        matches_account(mail_filter, account)
        and (not mail_filter.folder or any(matches_wildcard(pattern, folder) for pattern in mail_filter.folder))
        and (
            not mail_filter.sender
            or any(matches_address_pattern(pattern, mail.sender) for pattern in mail_filter.sender)
        )
        and (
            not mail_filter.to
            or any(matches_address_pattern(pattern, recipient) for pattern in mail_filter.to for recipient in mail.to)
        )
        and (not mail_filter.subject or any(contains_pattern(pattern, mail.subject) for pattern in mail_filter.subject))
    )


def matches_sender_address(mail_filter: MailFilter, mail: Mail) -> bool:
    """Return whether the filter has no `from`, or one that matches the address. A display name can be forged."""
    return not mail_filter.sender or any(_matches_address(pattern, mail.sender) for pattern in mail_filter.sender)


def matches_display_name(mail_filter: MailFilter, mail: Mail) -> bool:
    """Return whether a `from` pattern, be it a word or a whole address, occurs in the sender's display name."""
    return any(contains_pattern(pattern, mail.sender.name) for pattern in mail_filter.sender)


def _matches_address(pattern: str, sender: Address) -> bool:
    """Return whether each word of `pattern` matches the address, as "Anna Berg" matches berg.anna@example.org.

    Of a pattern of the form NAME <ADDRESS>, only ADDRESS is used.
    """
    bracketed = re.search(r"<([^<>]+)>", pattern)
    tokens = [bracketed[1]] if bracketed else pattern.split()
    return all(matches_address_pattern(token, Address("", sender.address)) for token in tokens)


def matches_account(mail_filter: MailFilter, account: str) -> bool:
    """Return whether `mail_filter` has no `account` key, or one that matches `account`."""
    return not mail_filter.account or any(matches_wildcard(pattern, account) for pattern in mail_filter.account)
