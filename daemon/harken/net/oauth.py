"""The OAuth 2 client for the authorisation servers of Google and Microsoft."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.httpx_client import OAuth2Client

from harken.common.errors import HarkenError, describe_error
from harken.common.text import truncate_line
from harken.config.mail import OAuth
from harken.net.oauth_tokens import RefreshedTokens

TIMEOUT_SECONDS = 15
DEFAULT_LIFETIME_SECONDS = 3600

_SIGNED_OUT_CODES = {"invalid_grant", "interaction_required", "consent_required", "login_required"}
_DECLINED_CODES = {"access_denied", "authorization_declined"}
_TRANSIENT_CODES = {"temporarily_unavailable", "server_error", "internal_failure", "rate_limit_exceeded", "slow_down"}


@dataclass(frozen=True)
class Provider:
    """The endpoints of an authorisation server, and the scope to request."""

    sign_in_url: str
    token_url: str
    scope: str  # for both IMAP and SMTP


def resolve_provider(settings: OAuth) -> Provider:
    """Return the default endpoints and scope of `settings.provider`, with any overrides from `settings`."""
    if settings.provider == "microsoft":
        base_url = f"https://login.microsoftonline.com/{settings.tenant}/oauth2/v2.0"
        outlook_url = "https://outlook.office.com"
        scope = f"{outlook_url}/IMAP.AccessAsUser.All {outlook_url}/SMTP.Send offline_access"
        defaults = Provider(f"{base_url}/devicecode", f"{base_url}/token", scope)
    else:
        defaults = Provider(
            "https://accounts.google.com/o/oauth2/v2/auth",
            "https://oauth2.googleapis.com/token",
            "https://mail.google.com/",
        )
    return Provider(
        settings.sign_in_url or defaults.sign_in_url,
        settings.token_url or defaults.token_url,
        settings.scope or defaults.scope,
    )


@contextmanager
def open_client(name: str, settings: OAuth, redacted_token: str = "") -> Iterator[OAuth2Client]:
    """Yield an OAuth client for the account `name`.

    An exception in the block becomes a HarkenError. `redacted_token` is removed from the server's error description.
    """
    host = urlsplit(resolve_provider(settings).token_url).netloc
    try:
        with OAuth2Client(
            settings.client_id,
            settings.client_secret,
            token_endpoint_auth_method="client_secret_post" if settings.client_secret else "none",
            code_challenge_method="S256",
            timeout=TIMEOUT_SECONDS,
        ) as session:
            yield session
    except HarkenError:
        raise
    except AuthlibBaseError as error:
        # Microsoft's further lines are trace ids, which would make each refusal look like a new one.
        description = f"{error.error}: {error.description or ''}".splitlines()[0].rstrip(": .")
        if redacted_token:
            description = description.replace(redacted_token, "…")
        raise _build_oauth_error(name, host, str(error.error), description) from None
    except Exception as error:  # authlib lets through the errors of whichever HTTP library it found
        cause = f"{host} returned no valid OAuth response: {truncate_line(describe_error(error), 200)}"
        raise HarkenError(cause, f"Check the network, and [{name}.oauth].", is_transient=True) from None


def _build_oauth_error(name: str, host: str, code: str, description: str) -> HarkenError:
    remediation = f"Sign in again with `harken secret login {name}`."
    description = truncate_line(description, 300)
    if code in _SIGNED_OUT_CODES or code == "expired_token":
        return HarkenError(f"The sign-in has expired or was revoked ({description}).", remediation)
    if code in _DECLINED_CODES:
        return HarkenError(f"The sign-in was declined ({description}).", remediation)
    if code in _TRANSIENT_CODES:
        return HarkenError(f"{host} is busy ({description}).", "Try again later.", is_transient=True)
    return HarkenError(
        f"{host} refused the request ({description}).", f"Check [{name}.oauth] against the app's registration."
    )


def refresh_tokens(name: str, settings: OAuth, token: str) -> RefreshedTokens:
    """Exchange the refresh token `token` for an access token. `credentials` calls this by name, in a child process."""
    provider = resolve_provider(settings)
    with open_client(name, settings, token) as session:
        # A Microsoft refresh token is valid for any resource, so the scope selects one. Google's has a fixed scope.
        scope = provider.scope if settings.provider == "microsoft" else None
        response = session.refresh_token(provider.token_url, token, scope=scope)
        lifetime_seconds = float(response.get("expires_in") or DEFAULT_LIFETIME_SECONDS)
        return RefreshedTokens(response["access_token"], response.get("refresh_token") or token, lifetime_seconds)
