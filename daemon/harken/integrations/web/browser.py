"""One headless Chromium with an empty profile: no cookies or logins of the owner's, and no downloads."""

import os
import shutil
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Self

from harken.common.errors import HarkenError
from harken.net.filtering_proxy import FilteringProxy
from harken.processes.environment import get_environment_without_secrets

if TYPE_CHECKING:
    from playwright.async_api import BrowserContext, Page

TIMEOUT_MILLISECONDS = 20_000

_EXECUTABLES = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
_FLAGS = ["--disable-quic", "--force-webrtc-ip-handling-policy=disable_non_proxied_udp"]


class Browser:
    """A running Chromium whose requests all pass through `proxy`."""

    def __init__(self, stack: AsyncExitStack, proxy: FilteringProxy, browser_context: BrowserContext) -> None:
        self.proxy = proxy
        self.has_typed_input = False
        self.snapshot = ""  # the page's URL and elements, as last shown to the model
        self._stack = stack
        self._browser_context = browser_context

    @classmethod
    async def start(cls, path: Path | None) -> Self:
        """Launch the executable at `path`, or else an installed Chromium or Chrome, with one empty tab.

        Raise HarkenError if Playwright or the executable is missing.
        """
        try:
            from playwright.async_api import async_playwright
        except ImportError:
            raise HarkenError("The browser is not installed.", "Install Harken with its `browser` extra.") from None
        executable = path or next(filter(None, map(shutil.which, _EXECUTABLES)), None)
        if not (executable and os.access(executable, os.X_OK)):
            raise HarkenError("There is no Chromium or Chrome.", "Install one, or set `path` under [browser].")
        async with AsyncExitStack() as stack:
            proxy = FilteringProxy()
            server = await proxy.start()
            stack.callback(server.close)
            playwright = await stack.enter_async_context(async_playwright())
            chromium = await playwright.chromium.launch(
                executable_path=executable,
                args=_FLAGS,
                env={**get_environment_without_secrets()},
                chromium_sandbox=os.geteuid() != 0,  # it cannot start as root with one
                proxy={"server": proxy.url, "bypass": "<-loopback>"},
            )
            stack.push_async_callback(chromium.close)
            browser_context = await chromium.new_context(accept_downloads=False, service_workers="block")
            browser_context.set_default_timeout(TIMEOUT_MILLISECONDS)
            browser_context.on("request", lambda request: proxy.expect_request(request.url))
            browser_context.on(
                "page", lambda page: page.on("websocket", lambda socket: proxy.expect_request(socket.url))
            )
            await browser_context.new_page()
            return cls(stack.pop_all(), proxy, browser_context)

    @property
    def page(self) -> Page:
        """The newest tab, since a link may open one. Raises HarkenError if all tabs are closed."""
        if not self._browser_context.pages:
            raise HarkenError("The page closed its tab.", "Use browser_open.")
        return self._browser_context.pages[-1]

    async def close(self) -> None:
        """Stop the browser and its proxy."""
        await self._stack.aclose()
