"""The settings of the surfaces that notices are delivered to."""

import re
from dataclasses import dataclass
from datetime import time
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field

from harken.common.time_parser.literals import parse_time_of_day, split_time_range
from harken.common.validation import Patterns, Table, as_list
from harken.config.mail import Endpoint


def _validate_topic_url(value: object) -> str:
    """Return the ntfy topic URL `value` without a trailing slash or fragment, or raise ValueError.

    The topic is a secret, so the error message must not quote `value`.
    """
    text = str(value).strip()
    try:
        url = urlsplit(text)
        has_valid_origin = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        has_valid_origin = False
    if not has_valid_origin or not re.search(r"/[\w-]{1,64}/?$", url.path, re.ASCII) or re.search(r"\s", text):
        raise ValueError("it must be like https://ntfy.sh/TOPIC, the topic being 1 to 64 letters, digits, - or _")
    return url._replace(path=url.path.rstrip("/"), fragment="").geturl()


class DesktopSettings(Table):
    """The [desktop] table."""

    enabled: bool | None = None  # None enables it if a desktop is detected.


class NtfySettings(Table):
    """The [ntfy] table."""

    url: Annotated[str, BeforeValidator(_validate_topic_url), Field(repr=False)]
    answers: bool = True


class TelegramSettings(Table):
    """The [telegram] table."""

    owner: int  # The id of the only user whose messages are accepted.
    api: Endpoint = "https://api.telegram.org"


class SlackSettings(Table):
    """The [slack] table."""

    owner: str = Field(pattern=r"^[UW][A-Z0-9]+$")  # A member ID.
    api: Endpoint = "https://slack.com/api"


class EmailSettings(Table):
    """The [email] table."""

    account: str  # The NAME of the [mail.NAME] that sends notices and receives replies.
    to: str = Field(pattern=r"^[^\s@<>,;]+@[^\s@<>,;]+$")


class AppriseSettings(Table):
    """An [apprise.NAME] table. It has no keys, because the service URL is stored as its secret."""


def _parse_quiet_hours(value: object) -> object:
    """Return the start and end of the time range `value`, both unparsed, or nothing if it is disabled."""
    if value is False or str(value).strip().lower() in ("", "none", "off"):
        return ()
    bounds = split_time_range(value) if isinstance(value, str) else as_list(value)
    if len(bounds) not in (0, 2):
        raise ValueError('write it like "22:00-07:00", or "none"')
    return bounds


TimeOfDay = Annotated[time, BeforeValidator(parse_time_of_day)]


class NoticeSettings(Table):
    """The [notices] table: when notices may interrupt the owner, and on which surface."""

    quiet: Annotated[tuple[TimeOfDay, ...], BeforeValidator(_parse_quiet_hours)] = (time(22), time(7))
    allowance: int = Field(20, ge=0)  # The maximum number of interruptions per day.
    digest: Annotated[tuple[TimeOfDay, ...], BeforeValidator(as_list), Field(min_length=1)] = (time(7), time(18))
    order: Patterns = ()  # The fallback order of the surfaces.


@dataclass(frozen=True, slots=True)
class SurfaceTable:
    """Marks the table of the surface in `integrations/<integration>/surface.py`. Lower ranks are tried first."""

    integration: str
    fallback_rank: int


class SurfaceSettings(Table):
    """Each field is a top-level table of config.toml. A `SurfaceTable` annotation registers its surface."""

    desktop: Annotated[DesktopSettings, SurfaceTable("desktop", 0)] = Field(default_factory=DesktopSettings)
    ntfy: Annotated[NtfySettings | None, SurfaceTable("ntfy", 3)] = None
    telegram: Annotated[TelegramSettings | None, SurfaceTable("telegram", 1)] = None
    slack: Annotated[SlackSettings | None, SurfaceTable("slack", 2)] = None
    email: Annotated[EmailSettings | None, SurfaceTable("mail", 4)] = None
    apprise: Annotated[dict[str, AppriseSettings], SurfaceTable("apprise", 5)] = Field(default_factory=dict)
    notices: NoticeSettings = Field(default_factory=NoticeSettings)

    def list_surface_integrations(self) -> list[str]:
        """Return the integration of each surface whose table is set, in the default fallback order."""
        tables = [
            annotation
            for table_name, field in type(self).model_fields.items()
            for annotation in field.metadata
            if isinstance(annotation, SurfaceTable) and getattr(self, table_name)
        ]
        return [table.integration for table in sorted(tables, key=lambda table: table.fallback_rank)]
