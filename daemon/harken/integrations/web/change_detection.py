"""Poll a feed or a page with a conditional GET, and find what is new in the response.

`poll_url` runs in a child process. The resident imports this module only to reference it, so the libraries are imported
lazily.
"""

import asyncio
import re
from dataclasses import dataclass, field
from typing import Literal

from harken.common.errors import HarkenError
from harken.integrations.web.watch_state import Item, State

STATE_VERSION = 2

WatchKind = Literal["feed", "page"]


@dataclass(frozen=True)
class PollResult:
    """The next state and the new items of a watch, or the failure of the poll."""

    state: State = field(default_factory=State)
    new_items: list[Item] = field(default_factory=list)  # oldest first
    failure: tuple[str, bool] | None = None  # The cause, and whether it is transient.


def poll_url(kind: WatchKind, url: str, state: State, ignore: tuple[str, ...], allow_local: bool) -> PollResult:
    """Fetch `url` and compare it with `state`. A HarkenError is returned as `failure`, not raised.

    With an empty `state` no item is new. `ignore` holds the patterns of page lines whose changes do not count.
    """
    from harken.integrations.web import feeds, page_changes
    from harken.net import http_client

    # A state of another version is rebuilt from a full response, before the next change has to be compared with it.
    headers = state.get("unless") if state.get("version") == STATE_VERSION else None
    try:
        page = asyncio.run(http_client.fetch_page(http_client.parse_url(url), allow_local=allow_local, headers=headers))
        if page.status == 304 and state:
            return PollResult(state)
        if page.status >= 300 or page.status == 204:
            raise HarkenError(f"{page.url.host} answered {page.status}, with no content.", is_transient=True)
        if kind == "feed":
            next_state, new_items = feeds.find_new_entries(page, state)
        else:
            next_state, new_items = page_changes.find_page_changes(page, state, ignore)
    except HarkenError as error:
        return PollResult(failure=(error.cause, error.is_transient))
    validators = {
        "If-None-Match": page.headers.get("etag", ""),
        "If-Modified-Since": page.headers.get("last-modified", ""),
    }
    conditional_headers = {name: value for name, value in validators.items() if re.fullmatch("[ -~]{1,500}", value)}
    return PollResult(next_state | {"unless": conditional_headers, "version": STATE_VERSION}, new_items)
