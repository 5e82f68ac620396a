"""Decide which web requests a run may make without approval.

A request tells a server more than its URL: the choice of a URL, its spelling, and the number and order of requests
can all encode data. So once a thread holds private data, code decides these, and the model only whether and when.
"""

import re
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from harken.common import urls
from harken.common.errors import HarkenError
from harken.net.addresses import LOCAL_ADDRESS_REASON, is_local_host
from harken.operations import provenance
from harken.operations.operation import Action, Context, Risk
from harken.operations.provenance import explain_leak_risk
from harken.security.taint import serialize_taint
from harken.security.targets import NamedTarget
from harken.store import web_requests
from harken.store.grants import GrantScope

if TYPE_CHECKING:
    import httpx

MAX_GIVEN_URLS = 20  # that are fetched together for a thread with private data
MAX_UNASKED_REQUESTS = 50  # in a run that is tainted and holds no private data

_TOKEN = re.compile(r"(?=[a-z]{0,64}\d)[a-z0-9]{16}|[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-", re.I)


async def list_given_urls(context: Context) -> list[httpx.URL]:
    """Return the URLs that a thread with private data may request, in an order that the model cannot influence.

    They are those of the owner's newest message and newest answer that have any, of the routine, and of the safely
    chosen skills. They are requested together, so among several, one with a query or a token is left out: it
    may confirm or unsubscribe. Return none if more than MAX_GIVEN_URLS remain.
    """
    from harken.net import http_client  # httpx is not needed for a first answer

    if provenance.is_continuation(context):
        return []
    addresses = []
    for texts in (await provenance.list_owner_messages(context), provenance.list_owner_answers(context)):
        addresses += next(filter(None, map(urls.list_web_addresses, reversed(texts))), [])
    addresses += urls.list_web_addresses("\n".join(provenance.list_routine_texts(context)))
    for skill_text in sorted(await provenance.list_safely_loaded_skill_texts(context)):
        addresses += urls.list_web_addresses(skill_text)
    parsed_urls = []
    for address in addresses:
        with suppress(HarkenError):
            parsed_urls.append(http_client.parse_url(address))
    unique_urls = list(dict.fromkeys(parsed_urls))
    if len(unique_urls) > 1:
        unique_urls = [url for url in unique_urls if not (url.query or _TOKEN.search(url.path))]
    return unique_urls if len(unique_urls) <= MAX_GIVEN_URLS else []


def match_given_url(url: httpx.URL, given_urls: list[httpx.URL]) -> httpx.URL | None:
    """Return the one of `given_urls` that `url` is a spelling of."""
    if url in given_urls:
        return url
    return next(
        (given_url for given_url in given_urls if urls.normalize_url(str(given_url)) == urls.normalize_url(str(url))),
        None,
    )


def describe_request(context: Context, url: httpx.URL) -> Action:
    """Return the action of requesting `url`: forbidden if it is local, and otherwise a read."""
    from harken.net import http_client

    host = http_client.get_host(url)
    action = Action(
        Risk.READ,
        f"Fetch a page from {host}",
        str(url),
        (NamedTarget(host),),
        source=f"the page {url}",
        is_side_effect_free=True,
    )
    if not context.config.web.allow_local and is_local_host(host):
        return replace(action, risk=Risk.FORBIDDEN, reason=LOCAL_ADDRESS_REASON)
    return action


def require_approval(action: Action, reason: str) -> Action:
    """Return `action` as a sensitive action that needs approval for `reason`."""
    grant_scope = GrantScope("exactly", action.serialized_targets)
    return replace(action, risk=Risk.SENSITIVE, grant_scope=grant_scope, reason=reason, outgoing_text=action.preview)


async def assess_without_private_data(context: Context, action: Action, link: str) -> Action:
    """Return `action`, a request for `link` in a thread with no private data, with the risk that its origin gives."""
    leak_risk = await explain_leak_risk(context)
    if not leak_risk:
        return action
    if await is_request_limit_reached(context):
        return require_approval(action, f"it has made {MAX_UNASKED_REQUESTS} web requests already, and {leak_risk}")
    link_key = urls.normalize_url(link)
    if link_key in await provenance.list_trusted_links(context) or link_key in await provenance.list_public_links(
        context
    ):
        return action
    if any(serialize_taint(result.taint) == action.source for result in provenance.list_successful_results(context)):
        return replace(action, reason="fetched before")
    return require_approval(action, f"you did not give this address, and {leak_risk}")


async def assess_unlisted_url(context: Context, action: Action, link: str) -> Action:
    """Return `action`, a request in a thread with private data for a `link` that is not among its given URLs."""
    if urls.normalize_url(link) in await provenance.list_trusted_links(context):
        return require_approval(action, "this run holds private data, which its choice of an address could reveal")
    return require_approval(action, f"you did not give this address, and {await explain_leak_risk(context)}")


async def is_request_limit_reached(context: Context) -> bool:
    """Return whether the root run has made MAX_UNASKED_REQUESTS web requests."""
    return await web_requests.count_requests(context.journal.db, context.root_run.id) >= MAX_UNASKED_REQUESTS
