"""The fetch_url operation. A run requests each URL once, and gets the stored result when it asks again."""

import asyncio
from typing import TYPE_CHECKING, Annotated
from weakref import WeakValueDictionary

from pydantic import Field

from harken import documents
from harken.common.errors import HarkenError
from harken.integrations.web import request_policy
from harken.operations import provenance
from harken.operations.access_rules import is_withheld
from harken.operations.operation import Action, Context, Result, Risk, operation
from harken.operations.pagination import paginate_text
from harken.processes.isolated_call import run_isolated
from harken.security.targets import NamedTarget
from harken.store import web_requests
from harken.store.step_types import ResultCode
from harken.store.web_requests import WebRequest

if TYPE_CHECKING:
    import httpx

PAGE_TIMEOUT_SECONDS = 100
MAX_IN_PROCESS_BYTES = 64 << 10  # Parsing deeply nested HTML takes quadratic time, and only a child can be stopped.

_locks: WeakValueDictionary[tuple[int, str], asyncio.Lock] = WeakValueDictionary()


async def _assess_fetch(context: Context, url: str, **_: object) -> Action:
    from harken.net import http_client  # httpx is not needed for a first answer

    requested_url = http_client.parse_url(url)
    is_private = await provenance.has_private_data(context)
    given_urls = await request_policy.list_given_urls(context) if is_private else []
    if given_url := request_policy.match_given_url(requested_url, given_urls):
        return request_policy.describe_request(context, given_url)
    action = request_policy.describe_request(context, requested_url)
    if action.risk is Risk.FORBIDDEN:
        return action
    stored_request = await web_requests.get_request(context.journal.db, context.root_run.id, action.preview)
    if stored_request and stored_request.text is not None and not stored_request.has_failed:  # No request will be sent.
        return action
    if is_private:
        return await request_policy.assess_unlisted_url(context, action, url)
    return await request_policy.assess_without_private_data(context, action, url)


def _can_follow_redirect(context: Context, first_url: httpx.URL, target_url: httpx.URL) -> bool:
    """Return whether a request for `first_url` may follow a redirect to `target_url`.

    An approved URL stays on its host, so that an open redirect cannot widen the approval. No redirect may lead to a
    host under a deny or ask rule.
    """
    from harken.net.http_client import get_host

    first_host = get_host(first_url)
    target_host = get_host(target_url)
    if target_host == first_host:
        return True
    gate = context.config.gate
    routine = context.journal.run.routine
    operation_name = context.current_call.operation_name
    if any(
        rule.matches_call(operation_name, routine) and rule.matches_target_or_lookalike(target_host)
        for rule in (*gate.deny, *gate.ask)
    ):
        return False
    return not context.action.reason or target_host.removeprefix("www.") == first_host.removeprefix("www.")


async def _download_text(context: Context, url: httpx.URL) -> str:
    from harken.integrations.web import html_extraction
    from harken.net import http_client

    try:
        async with asyncio.timeout(PAGE_TIMEOUT_SECONDS):
            page = await http_client.fetch_page(
                url,
                allow_local=context.config.web.allow_local,
                can_follow=lambda target_url: _can_follow_redirect(context, url, target_url),
            )
            if documents.is_document(page.content):
                return await documents.read_text(page.content)
            arguments = (page.content, page.headers.get("content-type", ""), str(page.url))
            if len(page.content) > MAX_IN_PROCESS_BYTES:
                return await run_isolated(html_extraction.extract_text, *arguments)
            return await asyncio.to_thread(html_extraction.extract_text, *arguments)
    except TimeoutError:
        raise HarkenError(f"{url.host} was not read within {PAGE_TIMEOUT_SECONDS} s.") from None


async def _fetch_once(context: Context, url: httpx.URL) -> WebRequest:
    """Return the run's result for `url`. Send the request only if the run has not sent it yet.

    A failed request is sent again if the owner has allowed this call. One that a crash interrupted is sent again
    by the call that began it, and by no other, because a model can have a call cancelled.
    """
    journal = context.journal
    run_id = context.root_run.id
    key = str(url)
    async with _locks.setdefault((run_id, key), asyncio.Lock()):
        stored_request = await web_requests.get_request(journal.db, run_id, key)
        is_approved = context.action.risk > Risk.READ
        if stored_request and stored_request.text is not None and not (stored_request.has_failed and is_approved):
            return stored_request
        if (
            stored_request
            and stored_request.text is None
            and stored_request.call_key != context.call_key
            and not is_approved
        ):
            return WebRequest(
                stored_request.call_key,
                "An earlier request for it in this run was cancelled.",
                True,
                stored_request.is_public,
            )
        # A page behind a link that the owner was asked about may well be private, such as an invoice.
        is_public = not context.action.reason
        async with journal.write() as tx:
            await web_requests.begin_request(tx, run_id, key, context.call_key, is_public=is_public)
        try:
            text = await _download_text(context, url)
            has_failed = False
        except HarkenError as error:
            text = str(error)
            has_failed = True
        async with journal.write() as tx:
            await web_requests.end_request(tx, run_id, key, text, has_failed=has_failed)
        return WebRequest(context.call_key, text, has_failed, is_public)


async def _fetch_given_urls(context: Context, requested_url: httpx.URL) -> None:
    """If `requested_url` is a given URL of a thread with private data, request all of those, in their fixed order."""
    from harken.net.http_client import get_host

    if context.action.risk > Risk.READ or not await provenance.has_private_data(context):
        return
    given_urls = await request_policy.list_given_urls(context)
    if requested_url not in given_urls:
        return

    async def fetch_from_host(host: str) -> None:
        for url in given_urls:
            if get_host(url) == host:
                await _fetch_once(context, url)

    hosts = [host for host in dict.fromkeys(map(get_host, given_urls)) if not is_withheld(context, NamedTarget(host))]
    async with _locks.setdefault((context.root_run.id, ""), asyncio.Lock()):
        outcomes = await asyncio.gather(*map(fetch_from_host, hosts), return_exceptions=True)
    for error in filter(None, outcomes):
        raise error


@operation(
    _assess_fetch,
    name="fetch_url",
    capability="web",
    effect="read",
    replay_mode="assessed",
    timeout=2 * PAGE_TIMEOUT_SECONDS + 20,
)
async def fetch_url(context: Context, url: str, offset: Annotated[int, Field(ge=0)] = 0) -> Result:
    """Fetch a web page, PDF or other link (a URL) as readable text."""
    from harken.net import http_client

    assessed_url = http_client.parse_url(context.action.preview)
    await _fetch_given_urls(context, assessed_url)
    request = await _fetch_once(context, assessed_url)
    text = request.text or ""
    source = context.action.source
    if request.has_failed:
        return Result(text, "failed", outside=source, failure="operation", public=request.is_public)
    page = paginate_text(text, offset, context.page_size)
    return Result(page or "(empty)", outside=source, public=request.is_public, code=None if page else ResultCode.EMPTY)
