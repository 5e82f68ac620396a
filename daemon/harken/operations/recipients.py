"""The recipient lists that operations take as arguments."""

import re
from email.utils import getaddresses
from typing import Annotated

from pydantic import BeforeValidator

from harken.common.errors import HarkenError
from harken.common.validation import as_list

MAX_RECIPIENTS = 50


ADDRESS_PATTERN = re.compile(r"[\w.+'=-]+@[a-z0-9-]+(\.[a-z0-9-]+)+", re.ASCII | re.I)


Recipients = Annotated[list[str], BeforeValidator(as_list)]


def parse_addresses(recipients: list[str]) -> tuple[str, ...]:
    """Return the unique lowercase addresses in `recipients`, whose items may be lists separated by "," or ";".

    Raise HarkenError for an invalid address, a line break, or more than MAX_RECIPIENTS addresses.
    """
    addresses = [
        address for _, address in getaddresses([text.replace(";", ",") for text in recipients if text.strip()])
    ]
    if len(addresses) > MAX_RECIPIENTS:
        raise HarkenError(f"A mail can have up to {MAX_RECIPIENTS} recipients.")
    if not all(map(ADDRESS_PATTERN.fullmatch, addresses)) or any("\n" in text or "\r" in text for text in recipients):
        raise HarkenError(
            f"{', '.join(recipients)!r:.100} is not a list of mail addresses.", "Give them like name@example.org."
        )
    return tuple(dict.fromkeys(address.lower() for address in addresses))
