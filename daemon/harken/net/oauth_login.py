"""Interactive OAuth sign-in for mail and calendars: a device code for Microsoft, a loopback redirect for Google."""

import os
import select
import sys
import threading
import time
import webbrowser
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import SimpleQueue
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from authlib.common.security import generate_token
from authlib.integrations.base_client import OAuthError
from authlib.integrations.httpx_client import OAuth2Client

from harken.common.errors import HarkenError
from harken.config.mail import OAuth
from harken.net import oauth

SIGN_IN_TIMEOUT_SECONDS = 900
DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"

LinePrinter = Callable[[str], None]


def obtain_refresh_token(name: str, user: str, settings: OAuth, print_line: LinePrinter, *, open_browser: bool) -> str:
    """Let `user` sign in to the account `name`, and return the refresh token. Raise HarkenError on failure.

    This blocks until the sign-in ends. Instructions go to `print_line`, and `open_browser` applies to Google only.
    """
    provider = oauth.resolve_provider(settings)
    with oauth.open_client(name, settings) as session:
        if settings.provider == "microsoft":
            tokens = _run_device_flow(session, provider, user, print_line)
        else:
            tokens = _run_redirect_flow(session, provider, user, print_line, open_browser=open_browser)
    if not tokens.get("refresh_token"):
        remediation = f"Check that the app and `scope` under [{name}.oauth] allow offline access."
        raise HarkenError("The sign-in gave no refresh token, so it would last only an hour.", remediation)
    return str(tokens["refresh_token"])


def _run_device_flow(
    session: OAuth2Client, provider: oauth.Provider, user: str, print_line: LinePrinter
) -> Mapping[str, Any]:
    form = {"client_id": session.client_id, "scope": provider.scope}
    device_grant = session.request("POST", provider.sign_in_url, data=form, withhold_token=True).json()
    if "error" in device_grant:
        raise OAuthError(device_grant["error"], device_grant.get("error_description"))
    verification_uri = device_grant["verification_uri"]
    print_line(f"On any device, open {verification_uri}, enter {device_grant['user_code']} and sign in as {user}.")
    poll_interval = float(device_grant.get("interval", 5))
    deadline = time.monotonic() + float(device_grant["expires_in"])
    while time.monotonic() < deadline:
        time.sleep(poll_interval)
        try:
            return session.fetch_token(
                provider.token_url, grant_type=DEVICE_GRANT, device_code=device_grant["device_code"]
            )
        except OAuthError as error:
            if error.error == "slow_down":
                poll_interval += 5
            elif error.error != "authorization_pending":
                raise
    raise OAuthError("expired_token")


def _run_redirect_flow(
    session: OAuth2Client, provider: oauth.Provider, user: str, print_line: LinePrinter, *, open_browser: bool
) -> Mapping[str, Any]:
    verifier = generate_token(64)
    state = generate_token()
    responses: SimpleQueue[dict[str, str]] = SimpleQueue()

    def accept_redirect(redirect_url: str) -> bool:
        with suppress(ValueError):
            response = dict(parse_qsl(urlsplit(redirect_url.strip()).query))
            if response.get("state") == state:
                responses.put(response)
                return True
        return False

    with _serve_redirect_uri(accept_redirect) as redirect_uri:
        # Without `prompt`, a second sign-in may come back with no refresh token.
        parameters = {"scope": provider.scope, "login_hint": user, "access_type": "offline", "prompt": "consent"}
        url, _ = session.create_authorization_url(
            provider.sign_in_url, state, verifier, redirect_uri=redirect_uri, **parameters
        )
        print_line(f"Open this address and sign in as {user}:\n\n{url}\n")
        print_line("A browser on another machine ends on a page that does not load. Paste that page's address here.")
        if open_browser:
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        deadline = time.monotonic() + SIGN_IN_TIMEOUT_SECONDS
        while responses.empty():
            if time.monotonic() > deadline:
                raise OAuthError("expired_token")
            pasted_url = _poll_stdin()
            if pasted_url and not accept_redirect(pasted_url):
                print_line("That is not the address that this sign-in ended on. Copy all of it, from http://127.0.0.1.")
    response = responses.get()
    if "code" not in response:
        raise OAuthError(response.get("error", "access_denied"))
    return session.fetch_token(
        provider.token_url, code=response["code"], code_verifier=verifier, redirect_uri=redirect_uri
    )


def _poll_stdin() -> str:
    """Return the input that is available after 0.1 s. A blocking read would consume the answer to a later prompt."""
    time.sleep(0.1)
    readable_files = select.select([sys.stdin], [], [], 0)[0]
    return os.read(sys.stdin.fileno(), 1 << 16).decode(errors="replace").strip() if readable_files else ""


@contextmanager
def _serve_redirect_uri(accept_redirect: Callable[[str], bool]) -> Iterator[str]:
    """Serve HTTP on loopback and yield the server's URL. Each request path is passed to `accept_redirect`."""

    class RedirectHandler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            is_accepted = accept_redirect(self.path)
            self.send_response(200 if is_accepted else 404)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            self.wfile.write(
                b"Harken has the answer. Go back to the terminal." if is_accepted else b"Not this sign-in."
            )

        def log_message(self, *_: Any) -> None:
            """Log nothing, because the request line contains the authorization code."""

    with ThreadingHTTPServer(("127.0.0.1", 0), RedirectHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
