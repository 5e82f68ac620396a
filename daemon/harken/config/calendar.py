"""The settings of a calendar."""

import re
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from harken.common.validation import Table
from harken.config.field_types import AbsolutePath, Url
from harken.config.mail import Endpoint, OAuth


def _normalize_webcal_url(url: object) -> object:
    return re.sub(r"(?i)^\s*webcals?://", "https://", url) if isinstance(url, str) else url


class CalendarOAuth(OAuth):
    """The [calendar.NAME.oauth] table."""

    provider: Literal["google"]  # Microsoft has no CalDAV server.
    scope: str = "https://www.googleapis.com/auth/calendar"


class CalendarSettings(Table):
    """A [calendar.NAME] table, whose source is exactly one of `file`, `url` and `caldav`."""

    file: AbsolutePath | None = None  # An ICS file, or a directory of them.
    # A subscription URL is often a secret, so `repr` omits it.
    url: Annotated[Url | None, BeforeValidator(_normalize_webcal_url), Field(repr=False)] = None
    caldav: Endpoint | None = None  # The URL of a server, or of one calendar on it.
    user: str | None = None
    collection: str | None = None  # Selects one of the server's calendars by its display name.
    default_collection: str | None = None  # The calendar that receives new events.
    address: str | None = None  # The owner's address in invitations, if it differs from `user`.
    ca_file: AbsolutePath | None = None
    oauth: CalendarOAuth | None = None

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        if sum(source is not None for source in (self.file, self.url, self.caldav)) != 1:
            raise ValueError("it needs exactly one of `file`, `url` and `caldav`")
        if self.user and not self.caldav:
            raise ValueError("`user` goes with `caldav`; `url` is for an ICS address that needs no password")
        if self.oauth and not self.user:
            raise ValueError("`oauth` needs `caldav`, and the account's address as `user`")
        if self.default_collection and not self.caldav:
            raise ValueError("`default_collection` needs `caldav`")
        return self
