"""The interactive OAuth sign-in to an MCP server, and the sign-out. Only the CLI uses this module."""

import asyncio
import sys
import threading
import webbrowser
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import httpx2
from mcp.client.oauth import OAuthError, authorize_in_browser

from harken.common.home import Home
from harken.config.mcp import McpServer
from harken.integrations.mcp import oauth
from harken.integrations.mcp.token_store import TokenStore

SIGN_IN_TIMEOUT_SECONDS = 900


async def sign_in(
    home: Home,
    server_name: str,
    settings: McpServer,
    store: TokenStore,
    *,
    extra_scopes: Sequence[str],
    open_browser: bool,
    print_line: Callable[[str], None],
) -> bool:
    """Run the authorization code flow and put its tokens into `store`. Return whether they can be refreshed."""

    async def show_authorization_url(start_url: str) -> None:
        # `start_url` is on the SDK's loopback listener, which a browser on another machine cannot reach.
        redirect = await asyncio.to_thread(httpx2.get, start_url, trust_env=False)
        authorization_url = redirect.headers["Location"]
        print_line(f"Open this address and sign in:\n\n{authorization_url}\n")
        print_line("If the browser is on another machine, its last page does not load. Paste that page's address here.")
        threading.Thread(target=_forward_pasted_urls, args=(start_url, print_line), daemon=True).start()
        if open_browser:
            threading.Thread(target=webbrowser.open, args=(start_url,), daemon=True).start()

    server_url = settings.url or ""
    sdk_settings = await asyncio.to_thread(oauth.build_sdk_settings, home, server_name, settings)
    try:
        discovery = await oauth.create_auth(store, server_url, sdk_settings).discover()
        print_line(f"The issuer is {discovery.authorization_server.issuer}")
        if extra_scopes:
            default_scopes = discovery.scopes if sdk_settings.scopes is None else sdk_settings.scopes
            sdk_settings = replace(sdk_settings, scopes=[*default_scopes, *extra_scopes])
        auth = oauth.create_auth(store, server_url, sdk_settings)
        await authorize_in_browser(auth, open_url=show_authorization_url, timeout=SIGN_IN_TIMEOUT_SECONDS)
        tokens = await auth.get_tokens()
    except OAuthError as error:
        raise oauth.explain_oauth_error(server_name, error) from None
    return bool(tokens and tokens.refresh_token)


def _forward_pasted_urls(listener_url: str, print_line: Callable[[str], None]) -> None:
    """Send the path and query of each line of standard input to the listener, which validates them."""
    # Unbuffered, because a daemon thread that holds the lock of sys.stdin aborts the interpreter's shutdown.
    with suppress(OSError, httpx2.HTTPError), open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as lines:
        for line in lines:
            with suppress(httpx2.InvalidURL, ValueError):
                pasted_url = httpx2.URL(line.decode().strip())
                callback_url = httpx2.URL(listener_url).copy_with(raw_path=pasted_url.raw_path)
                if httpx2.get(callback_url, trust_env=False).is_success:
                    return
            print_line("That is not the address that this sign-in ended on. Copy all of it.")


async def sign_out(
    home: Home, server_name: str, settings: McpServer | None, store: TokenStore, server_url: str
) -> bool:
    """Delete the tokens for `server_url`, and return whether their issuer also revoked them."""
    sdk_settings = await asyncio.to_thread(oauth.build_sdk_settings, home, server_name, settings) if settings else None
    try:
        return await oauth.create_auth(store, server_url, sdk_settings).delete_tokens()
    except OAuthError as error:
        raise oauth.explain_oauth_error(server_name, error) from None
