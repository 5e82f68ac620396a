"""The settings of a mail account."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
)

from harken.common.validation import Table, as_list
from harken.config.field_types import AbsolutePath, Duration, Port, Url


def _require_https(url: str) -> str:
    """Return `url`. Raise ValueError if it uses http:// with a host other than loopback."""
    if url.startswith("http://") and urlsplit(url).hostname not in ("localhost", "127.0.0.1", "::1"):
        raise ValueError("must start with https://, since tokens are sent to it")
    return url


Endpoint = Annotated[Url, AfterValidator(_require_https)]


class OAuth(Table):
    """The [mail.NAME.oauth] table."""

    provider: Literal["microsoft", "google"]
    client_id: str = Field(min_length=1)
    client_secret: str | None = Field(None, repr=False)  # Google issues one to desktop clients, as a public value.
    tenant: str = Field("common", pattern=r"^[\w.-]+$")  # Microsoft only.
    sign_in_url: Endpoint | None = None  # This, `token_url` and `scope` override the provider's defaults.
    token_url: Endpoint | None = None
    scope: str | None = None


class MailAccount(Table):
    """A [mail.NAME] table: an IMAP account, and optionally its SMTP server."""

    host: str
    port: Port = 993
    user: str
    tls: Literal["implicit", "starttls"] | None = None  # None means STARTTLS on port 143, and implicit TLS otherwise.
    ca_file: AbsolutePath | None = None
    folders: Annotated[tuple[str, ...], BeforeValidator(as_list), Field(min_length=1)] = ("INBOX",)
    poll: Duration = Field(30, ge=1)  # The polling interval for a server without IDLE.
    address: str | None = None  # The sender address, if it differs from `user`.
    smtp_host: str | None = None
    smtp_port: Port = 587
    oauth: OAuth | None = None

    @property
    def watched_folders(self) -> tuple[str, ...]:
        """`folders`, and INBOX if the account sends mail, because bounces arrive there."""
        has_inbox = any(folder.upper() == "INBOX" for folder in self.folders)
        return self.folders if has_inbox or not self.smtp_host else (*self.folders, "INBOX")

    def get_mailbox_key(self, folder: str) -> str:
        """Return the store's key for the IMAP `folder`. Renaming the account's table does not change it."""
        return f"{self.user}@{self.host}/{folder}"
