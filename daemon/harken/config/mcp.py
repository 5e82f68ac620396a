"""The settings of an MCP server."""

import hashlib
import re
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from harken.common.validation import Table, as_list
from harken.config.field_types import AbsolutePath, Duration, Url

SECRET_REFERENCE = re.compile(r"\{secret(\.\w+)?\}")
# SECRET_REFERENCE matches no hyphen, so no header or variable can name this secret.
TOKEN_SECRET_SUFFIX = ".oauth-tokens"
DEFAULT_REDIRECT_URI = "http://127.0.0.1:8437/callback"  # For a client that the owner has registered.

_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
_REDIRECT_URI = re.compile(r"http://(localhost|127\.0\.0\.1|\[::1\]):(?P<port>\d{1,5})(/[\w./-]*)?", re.ASCII)
_SCOPE = re.compile(r"[!#-\[\]-~]+")  # RFC 6749, section 3.3


def split_scopes(value: object) -> list[str] | None:
    """Return the scopes in `value`, a space-separated string or a list of them. Raises ValueError."""
    if value is None:
        return None
    scopes = [scope for item in as_list(value) for scope in str(item).split()]
    if not all(map(_SCOPE.fullmatch, scopes)):
        raise ValueError("a scope must be ASCII, with no quotation mark or backslash")
    return scopes


class McpOAuth(Table):
    """The optional [mcp.NAME.oauth] table. Without it, discovery and dynamic registration supply every value."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    client_id: str | None = Field(None, min_length=1)
    client_secret: str | None = None
    issuer: Url | None = None
    redirect_uri: str | None = None
    scopes: Annotated[tuple[str, ...] | None, BeforeValidator(split_scopes)] = None

    @model_validator(mode="after")
    def _validate_client(self) -> Self:
        if (self.client_id or self.redirect_uri) and not self.issuer:
            raise ValueError(
                "`client_id` and `redirect_uri` need `issuer`, the URL of the authorization server. "
                "`harken mcp login` prints it if they are left out"
            )
        if self.client_secret is not None and not (self.client_id and SECRET_REFERENCE.fullmatch(self.client_secret)):
            raise ValueError('`client_secret` needs `client_id`, and must be a reference such as "{secret.client}"')
        redirect_match = _REDIRECT_URI.fullmatch(self.redirect_uri or DEFAULT_REDIRECT_URI)
        if not redirect_match or int(redirect_match["port"]) > 65535:
            raise ValueError(f"`redirect_uri` must be a loopback URL with a port, such as {DEFAULT_REDIRECT_URI}")
        return self


class McpServer(Table):
    """An [mcp.NAME] table: a local server with `command`, or a remote one with `url`."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    command: str | None = Field(None, min_length=1)
    args: Annotated[tuple[str, ...], BeforeValidator(as_list)] = ()
    cwd: AbsolutePath | None = None
    env: dict[str, str] = Field(default_factory=dict)
    url: Url | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    oauth: McpOAuth | None = None
    trusted: bool = False  # Whether the server's hints may lower the risk of its tools.
    timeout: Duration = Field(3600, gt=0)  # Of one call.

    @model_validator(mode="after")
    def _validate_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("it needs either `command` or `url`")
        if self.url and (self.args or self.env or self.cwd):
            raise ValueError("`args`, `env` and `cwd` go with `command`, not with `url`")
        if self.command and self.headers:
            raise ValueError("`headers` go with `url`, not with `command`")
        if self.oauth and (self.command or self.has_authorization_header):
            raise ValueError("`oauth` goes with `url`, and not with `headers.Authorization`")
        if any(map(SECRET_REFERENCE.search, (*self.args, self.url or ""))):
            raise ValueError("{secret} belongs in `env` or `headers`, where other programs and logs cannot see it")
        if self.is_cleartext and (self.oauth or any(map(SECRET_REFERENCE.search, self.headers.values()))):
            raise ValueError("`url` must start with https://, since a secret is sent to it")
        return self

    @property
    def is_cleartext(self) -> bool:
        """Whether requests leave this machine unencrypted."""
        url = urlsplit(self.url or "")
        return url.scheme == "http" and url.hostname not in _LOOPBACK_HOSTS

    @property
    def has_authorization_header(self) -> bool:
        """Whether `headers` sets Authorization, in any letter case."""
        return any(name.lower() == "authorization" for name in self.headers)

    @property
    def digest(self) -> str:
        """A hash of the settings that determine which server is reached."""
        return hashlib.sha256(self.model_dump_json(exclude={"trusted", "timeout", "oauth"}).encode()).hexdigest()[:32]


def get_server_table_name(server_name: str) -> str:
    """Return "mcp.NAME", which names the server's table, secret, heartbeat and capability."""
    return f"mcp.{server_name}"


def _validate_server_names(servers: dict[str, McpServer]) -> dict[str, McpServer]:
    """Return `servers`. Raise ValueError if a name is invalid, or equals another after normalization.

    The name is part of each operation's name, whose characters and length providers and scripts restrict.
    """
    for name in servers:
        if not re.fullmatch(r"[A-Za-z0-9]+([_-][A-Za-z0-9]+)*", name) or len(name) > 30:
            raise ValueError(f"the name {name!r} must be up to 30 letters and digits, with single - or _ between them")
    if len({name.replace("-", "_").lower() for name in servers}) < len(servers):
        raise ValueError("it has one server twice, in different spellings")
    return servers


McpServers = Annotated[dict[str, McpServer], AfterValidator(_validate_server_names)]


MCP_OPERATION_PREFIX = "mcp__"
