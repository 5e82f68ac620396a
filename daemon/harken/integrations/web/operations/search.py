"""Search the web with the engine under [search]. Like a URL, a query can leak data."""

import asyncio
import html
import json
import re
from typing import Annotated, Any

from pydantic import Field

from harken.common.errors import HarkenError
from harken.common.text import format_count, truncate_line
from harken.config.web import SearchSettings
from harken.operations.operation import Action, Context, Result, Risk, operation
from harken.operations.provenance import explain_leak_risk
from harken.security import secrets
from harken.security.targets import NamedTarget
from harken.store.grants import GrantScope
from harken.store.step_types import ResultCode

BRAVE_URL = "https://api.search.brave.com/res/v1/web/search"
MAX_RESULTS = 8
SOURCE = "a web search"
BRAVE_MAX_QUERY_WORDS = 50
MAX_LISTED_ENGINES = 10

_SEARXNG_REMEDIATIONS = {
    403: "Add json to `search.formats` in SearXNG's settings.yml.",
    429: "SearXNG's limiter blocks API clients. Set `server.limiter` to false in its settings.yml, "
    "or add this machine's address to `botdetection.ip_lists.pass_ip` in its limiter.toml.",
}


def _get_search_settings(context: Context) -> SearchSettings:
    if context.config.search is None:
        raise HarkenError(
            "No search engine is set up.", "The owner can add [search] to config.toml. fetch_url needs none."
        )
    return context.config.search


async def _assess_search_web(context: Context, query: str) -> Action:
    engine_name = _get_search_settings(context).engine
    targets = (NamedTarget(engine_name),)
    risk = Risk.READ
    reason = ""
    if leak_risk := await explain_leak_risk(context):
        risk = Risk.SENSITIVE
        reason = f"the search engine gets these words, and {leak_risk}"
    grant_scope = GrantScope("exactly", (engine_name,))
    return Action(
        risk,
        "Search the web",
        query,
        targets,
        grant_scope,
        reason,
        is_side_effect_free=True,
        outgoing_text=query,
        source=SOURCE,
    )


def _strip_markup(text: object) -> str:
    return truncate_line(html.unescape(re.sub(r"</?\w+>", "", str(text or ""))), 300)


def _format_hit(hit: dict[str, Any]) -> str:
    snippet = hit.get("description") or hit.get("content")
    return f"{_strip_markup(hit['title'])}\n{hit['url']}\n{_strip_markup(snippet)}"


def _describe_failed_engines(failed_engines: list[list[str]]) -> str:
    """Return a note on SearXNG's `unresponsive_engines`, which holds pairs of an engine name and an error."""
    failures = [
        f"{_strip_markup(name)} ({_strip_markup(error)})" for name, error, *_ in failed_engines[:MAX_LISTED_ENGINES]
    ]
    return f"[Partial: {format_count(len(failed_engines), 'search engine')} failed: {', '.join(failures)}.]"


@operation(_assess_search_web, name="search_web", capability="search", effect="read", timeout=90)
async def search_web(context: Context, query: Annotated[str, Field(min_length=1, max_length=400)]) -> Result:
    """Search the internet for pages, facts or news."""
    from harken.net import http_client

    settings = _get_search_settings(context)
    headers = {"Accept": "application/json"}
    notes = []
    if settings.engine == "brave":
        query_words = query.split()
        query = " ".join(query_words[:BRAVE_MAX_QUERY_WORDS])
        if len(query_words) > BRAVE_MAX_QUERY_WORDS:
            notes.append(f"[Partial: only the first {BRAVE_MAX_QUERY_WORDS} words of the query were searched for.]")
        url = http_client.parse_url(settings.url or BRAVE_URL).copy_merge_params({"q": query, "count": MAX_RESULTS})
        headers["X-Subscription-Token"] = await asyncio.to_thread(secrets.require_secret, context.home, "search")
    else:
        base_url = (settings.url or "").rstrip("/").removesuffix("/search")
        url = http_client.parse_url(f"{base_url}/search").copy_merge_params({"q": query, "format": "json"})
    try:
        page = await http_client.fetch_from_service(
            url, headers=headers, can_follow=lambda target_url: target_url.host == url.host
        )
        response = json.loads(page.content)
        web_section = response.get("web", {}) if settings.engine == "brave" else response
        hits = web_section.get("results", [])[:MAX_RESULTS]
        rows = [_format_hit(hit) for hit in hits]
        if failed_engines := response.get("unresponsive_engines"):
            notes.append(_describe_failed_engines(failed_engines))
    except ValueError, KeyError, TypeError, AttributeError:
        raise HarkenError(f"{url.host} does not answer as {settings.engine} does.", "Check [search].") from None
    except http_client.HttpStatusError as error:
        if settings.engine == "searxng" and error.status in _SEARXNG_REMEDIATIONS:
            raise HarkenError(error.cause, _SEARXNG_REMEDIATIONS[error.status]) from None
        raise
    code = None if rows or notes else ResultCode.NO_MATCHES
    if not rows:
        rows = ["The search was incomplete and returned no results." if notes else "Nothing was found."]
    return Result("\n\n".join([*rows, *notes]), outside=SOURCE, public=not context.action.reason, code=code)
