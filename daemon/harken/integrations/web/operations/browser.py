"""The browser operations, for pages that need scripts or clicks. A thread keeps its browser until the worker exits."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlsplit

from pydantic import Field

from harken.common.errors import HarkenError, UnknownOutcomeError
from harken.common.text import truncate_line
from harken.integrations.web import request_policy
from harken.operations import provenance
from harken.operations.access_rules import is_withheld
from harken.operations.operation import Action, Context, Result, Risk, operation
from harken.operations.pagination import paginate_text
from harken.security.targets import NamedTarget
from harken.store import web_requests
from harken.store.grants import GrantScope

if TYPE_CHECKING:
    from harken.integrations.web.browser import Browser

MAX_BROWSERS = 3
PRIVATE_OPEN_KEY = "browser"
SOURCE = "a page in the browser"

Ref = Annotated[str, Field(pattern=r"^(f\d+)?e\d+$")]

_browsers: dict[int, Browser] = {}
_start_lock = asyncio.Lock()


def _get_browser(context: Context) -> Browser:
    browser = _browsers.get(context.journal.run.thread_id)
    if browser is None:
        raise HarkenError("No page is open. After a long wait the browser is closed.", "Use browser_open.")
    return browser


@asynccontextmanager
async def _use_browser(context: Context, *, has_side_effects: bool = False) -> AsyncIterator[Browser]:
    """Yield the thread's browser, with the access rules of `context` applied to its proxy. Close it on cancellation.

    A Playwright error becomes UnknownOutcomeError if `has_side_effects`, and otherwise HarkenError.
    """
    from playwright.async_api import Error

    browser = _get_browser(context)
    proxy = browser.proxy
    proxy.allow_local = context.config.web.allow_local
    proxy.last_error = None
    proxy.is_blocked = lambda host: is_withheld(context, NamedTarget(host), "fetch_url", "browser_open")
    try:
        yield browser
    except Error as error:
        cause = proxy.last_error.cause if proxy.last_error else truncate_line(error.message.partition("\n")[0], 200)
        if has_side_effects:
            raise UnknownOutcomeError(cause) from None
        raise HarkenError(cause) from None
    except asyncio.CancelledError:
        _browsers.pop(context.journal.run.thread_id, None)
        await browser.close()
        raise


async def _capture_snapshot(context: Context, browser: Browser, offset: int = 0, receipt: str = "") -> Result:
    """Store the accessibility tree of the current page, and return its text from `offset` on."""
    from playwright.async_api import TimeoutError as PlaywrightTimeoutError

    with suppress(PlaywrightTimeoutError):  # Some pages never stop sending requests.
        await browser.page.wait_for_load_state("networkidle", timeout=3000)
    tree = (await browser.page.aria_snapshot(mode="ai")).replace(" [cursor=pointer]", "")
    browser.snapshot = f"{browser.page.url}\n{tree}"
    return _build_snapshot_result(context, browser, offset, receipt)


def _build_snapshot_result(context: Context, browser: Browser, offset: int, receipt: str = "") -> Result:
    text = paginate_text(browser.snapshot, offset, context.page_size)
    is_public = not (context.action.reason or browser.has_typed_input)
    return Result(text, receipt=receipt, outside=SOURCE, public=is_public, echo=browser.has_typed_input)


async def _get_request_key(context: Context) -> str:
    """Return the key of this call's request. A thread with private data has one key for all that it opens unasked."""
    if context.action.risk is Risk.READ and await provenance.has_private_data(context):
        return PRIVATE_OPEN_KEY
    return f"browser {context.call_key}"


async def _record_request(context: Context) -> None:
    journal = context.journal
    key = await _get_request_key(context)
    async with journal.write() as tx:
        stored_request = await web_requests.get_request(tx, context.root_run.id, key)
        if (
            stored_request and stored_request.call_key != context.call_key
        ):  # Two calls of one response were assessed at the same time.
            raise HarkenError("This run has opened that page in the browser already.", "Use browser_read.")
        await web_requests.begin_request(tx, context.root_run.id, key, context.call_key, is_public=False)


async def _assess_open(context: Context, url: str) -> Action:
    """Assess opening `url`.

    With private data, only the thread's single given URL opens without approval, and only once.
    """
    from harken.net import http_client

    requested_url = http_client.parse_url(url)
    action = request_policy.describe_request(context, requested_url)
    if action.risk is Risk.FORBIDDEN:
        return action
    if not await provenance.has_private_data(context):
        return await request_policy.assess_without_private_data(context, action, url)
    given_urls = await request_policy.list_given_urls(context)
    given_url = request_policy.match_given_url(requested_url, given_urls)
    stored_request = await web_requests.get_request(context.journal.db, context.root_run.id, PRIVATE_OPEN_KEY)
    if given_url and len(given_urls) == 1 and (stored_request is None or stored_request.call_key == context.call_key):
        return request_policy.describe_request(context, given_url)
    return await request_policy.assess_unlisted_url(context, action, url)


@operation(_assess_open, name="browser_open", capability="browser", effect="read", timeout=90)
async def browser_open(context: Context, url: str) -> Result:
    """Open a web page in a real browser. Use it only where fetch_url is not enough."""
    from harken.integrations.web.browser import Browser

    await _record_request(context)
    async with _start_lock:
        if context.journal.run.thread_id not in _browsers:
            if len(_browsers) >= MAX_BROWSERS:
                await _browsers.pop(next(iter(_browsers))).close()
            _browsers[context.journal.run.thread_id] = await Browser.start(context.config.browser.path)
    async with _use_browser(context) as browser:
        await browser.page.goto(context.action.preview)
        return await _capture_snapshot(context, browser)


@operation(name="browser_read", capability="browser", effect="read", timeout=60)
async def browser_read(context: Context, offset: Annotated[int, Field(ge=0)] = 0) -> Result:
    """Read the page that is open in the browser."""
    if await provenance.has_private_data(context):  # The page's scripts could count and time the reads.
        return _build_snapshot_result(context, _get_browser(context), offset)
    async with _use_browser(context) as browser:
        return await _capture_snapshot(context, browser, offset)


async def _build_interaction_action(
    context: Context, ref: str, verb: str, past_verb: str, text: str | None = None
) -> Action:
    """Return the action of clicking the element `ref`, or of typing `text` into it.

    Its summary starts with `verb`, and its receipt with `past_verb`.
    Only the stored snapshot is read, because even the choice of an element to query could leak data to the page.
    """
    browser = _get_browser(context)
    host = urlsplit(browser.page.url).hostname or ""
    if f"[ref={ref}]" not in browser.snapshot:
        raise HarkenError(f"The page has no element {ref}.", "browser_read shows its elements.")
    label_match = re.search(rf"- (.*?) (?:\[\w+\] )*\[ref={ref}\]", browser.snapshot)
    label = truncate_line(label_match[1], 80) if label_match else ref
    summary = f"{verb} {label} on {host}"
    receipt = f"{past_verb} {label} on {host}"
    targets = (NamedTarget(host),)
    if text is not None or browser.has_typed_input:
        reason = "the page gets what is typed"
    elif await provenance.has_private_data(context):
        reason = "this run holds private data"
    elif await request_policy.is_request_limit_reached(context):
        reason = f"it has made {request_policy.MAX_UNASKED_REQUESTS} web requests already"
    else:
        return Action(Risk.WRITE, summary, targets=targets, is_safe_unattended=True, source=SOURCE, receipt=receipt)
    grant_scope = GrantScope("exactly", (host,))
    return Action(
        Risk.SENSITIVE,
        summary,
        text or "",
        targets,
        grant_scope,
        reason,
        outgoing_text=text or "",
        source=SOURCE,
        receipt=receipt,
    )


async def _assess_click(context: Context, ref: str) -> Action:
    return await _build_interaction_action(context, ref, "Click", "Clicked")


@operation(_assess_click, name="browser_click", capability="browser", timeout=60, repeatable=False)
async def browser_click(context: Context, ref: Ref) -> Result:
    """Click an element of the page in the browser, by its ref, such as e12."""
    await _record_request(context)
    async with _use_browser(context, has_side_effects=True) as browser:
        await browser.page.locator(f"aria-ref={ref}").click()
        receipt = "" if context.action.is_safe_unattended else context.action.receipt
        return await _capture_snapshot(context, browser, receipt=receipt)


async def _assess_type(context: Context, ref: str, text: str, enter: bool) -> Action:
    verb_suffix = ", and press Enter, in" if enter else " in"
    return await _build_interaction_action(context, ref, f"Type{verb_suffix}", f"Typed{verb_suffix}", text)


@operation(_assess_type, name="browser_type", capability="browser", timeout=60, repeatable=False)
async def browser_type(
    context: Context, ref: Ref, text: Annotated[str, Field(max_length=10_000)], enter: bool = False
) -> Result:
    """Fill in a field of the page in the browser, by its ref. `enter` then presses Enter."""
    async with _use_browser(context, has_side_effects=True) as browser:
        field = browser.page.locator(f"aria-ref={ref}")
        browser.has_typed_input = True
        await field.fill(text)
        if enter:
            await field.press("Enter")
        return await _capture_snapshot(context, browser, receipt=context.action.receipt)
