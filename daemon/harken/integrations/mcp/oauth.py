"""Configure the MCP SDK's OAuth client for one server, and convert its errors."""

import re
from urllib.parse import urlsplit

import httpx2
from mcp.client.oauth import (
    AuthorizationFailedError,
    AuthorizationRequiredError,
    OAuthApp,
    OAuthError,
    OAuthUnavailableError,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    UserAuth,
)

from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.common.text import truncate_line
from harken.config.mcp import DEFAULT_REDIRECT_URI, McpServer, get_server_table_name
from harken.integrations.mcp.references import resolve_references
from harken.integrations.mcp.token_store import TokenStore

MAX_LISTED_SCOPES = 10

_SHELL_SAFE_SCOPE = re.compile(r"\w[\w:./-]{0,99}", re.ASCII)


def create_auth(store: TokenStore, server_url: str, sdk_settings: ServerSettings | None = None) -> UserAuth:
    """Return the authenticator for `server_url`. It refreshes tokens, but has no handler that could open a browser."""
    app = OAuthApp("Harken", store=store, server_settings={server_url: sdk_settings or ServerSettings()})
    return app.auth(server_url, user_id="owner")


def build_sdk_settings(home: Home, server_name: str, settings: McpServer) -> ServerSettings:
    """Convert the table `oauth` of `settings`. This blocks if it has a client secret."""
    oauth = settings.oauth
    if oauth is None:
        return ServerSettings()
    client = None
    redirect_uri = oauth.redirect_uri
    if oauth.client_id and oauth.issuer:
        client_secret = oauth.client_secret and resolve_references(
            home, get_server_table_name(server_name), oauth.client_secret
        )
        client = RegisteredClient(issuer=oauth.issuer, client_id=oauth.client_id, client_secret=client_secret)
        redirect_uri = redirect_uri or DEFAULT_REDIRECT_URI
    return ServerSettings(
        client=client,
        issuer=oauth.issuer,
        scopes=oauth.scopes,
        redirect_uri=redirect_uri,
        allow_fixed_redirect_uri=oauth.issuer is not None,  # With one possible issuer, there can be no mix-up attack.
    )


def load_auth(home: Home, server_name: str, settings: McpServer) -> httpx2.Auth | None:
    """Return the authenticator if the owner has signed in to the server's present URL. This blocks."""
    if settings.has_authorization_header:
        return None
    store = TokenStore(home, server_name)
    record = store.read_record()
    if record is None or record.context.server_url != settings.url:
        return None
    return create_auth(store, record.context.server_url, build_sdk_settings(home, server_name, settings))


def explain_rejection(server_name: str, settings: McpServer, status: int) -> HarkenError:
    """Return the error for the HTTP `status` 401 or 403, where the SDK's OAuth client has raised none."""
    table_name = get_server_table_name(server_name)
    login_command = f"`harken mcp login {server_name}`"
    if settings.has_authorization_header:
        remediation = f"Check its secret, or remove `headers.Authorization` and run {login_command}."
        return HarkenError(f"{table_name} refused the credentials (HTTP status {status}).", remediation)
    remediation = (
        f"Sign in with {login_command}. If it takes an API key instead, "
        f'set `headers.Authorization = "Bearer {{secret}}"` and run `harken secret set {table_name}`.'
    )
    return HarkenError(f"{table_name} requires authorization (HTTP status {status}).", remediation)


def explain_oauth_error(server_name: str, error: OAuthError) -> HarkenError:
    """Return `error` with its remediation. The server's `error_description` is left out: it could quote a token."""
    table_name = get_server_table_name(server_name)
    login_command = f"harken mcp login {server_name}"
    detail = truncate_line(str(error), 300).rstrip(".")
    if isinstance(error.__cause__, HarkenError):  # The SDK wraps the errors of TokenStore.
        remediation = error.__cause__.remediation or f"Unlock the keyring, or run `{login_command} --file`."
        return HarkenError(error.__cause__.cause, remediation)
    if isinstance(error, OAuthUnavailableError):
        cause = f"Authorization for {table_name} is temporarily unavailable: {detail}."
        return HarkenError(cause, "Try again later. A stored sign-in is kept.", is_transient=True)
    if isinstance(error, PreRegistrationRequiredError):
        cause = f"{urlsplit(error.issuer).hostname} does not register clients automatically."
        remediation = (
            f"Register one there with the redirect URI {DEFAULT_REDIRECT_URI}. "
            f'Then set its `client_id`, and `issuer = "{error.issuer}"`, under [{table_name}.oauth].'
        )
        return HarkenError(cause, remediation)
    if isinstance(error, AuthorizationRequiredError) and error.reason == "insufficient_scope":
        scopes = error.challenge.scopes[:MAX_LISTED_SCOPES] if error.challenge else ()
        options = "".join(f" --scope {scope}" for scope in scopes if _SHELL_SAFE_SCOPE.fullmatch(scope))
        cause = f"The sign-in to {table_name} lacks a scope that this request needs."
        return HarkenError(cause, f"Sign in again with `{login_command}{options}`.")
    if isinstance(error, AuthorizationRequiredError):
        cause = f"The sign-in to {table_name} has expired, was revoked or no longer fits its settings."
        return HarkenError(cause, f"Sign in again with `{login_command}`.")
    if isinstance(error, AuthorizationFailedError):
        return HarkenError(f"The sign-in to {table_name} failed: {detail}.", f"Run `{login_command}` again.")
    cause = f"Authorization for {table_name} failed: {detail}."
    return HarkenError(cause, f"Check [{table_name}] in config.toml, and run `{login_command}`.")
