"""The limits and failures of the web search engines."""

import json
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest

from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.config import Config
from harken.integrations.web.operations.search import search_web
from harken.store.step_types import ResultCode

HIT = {"title": "Ferry times", "url": "https://ferry.example/", "content": "Hourly."}
FAILED_ENGINES = [["duckduckgo", "CAPTCHA"], ["google", "Suspended: too many requests"]]


@pytest.fixture
def run_search(site, tmp_path, monkeypatch):
    monkeypatch.setenv("HARKEN_SECRET_SEARCH", "search-key")

    async def run_search(engine, response, query="ferry"):
        site.pages["/search"] = json.dumps(response) if isinstance(response, dict) else response
        config = Config.model_validate({"search": {"engine": engine, "url": f"{site.url}/search"}})
        context = SimpleNamespace(config=config, home=Home(tmp_path), action=SimpleNamespace(reason=""))
        return await search_web.function(context, query=query)

    return run_search


@pytest.mark.parametrize("hits", [[], [HIT]])
async def test_failed_engines_are_reported(run_search, hits):
    result = await run_search("searxng", {"results": hits, "unresponsive_engines": FAILED_ENGINES})
    assert "duckduckgo (CAPTCHA), google (Suspended: too many requests)" in result.text
    assert result.code is None
    empty_result = await run_search("searxng", {"results": []})
    assert empty_result.text not in result.text
    assert ("Hourly." in result.text) == bool(hits)


async def test_empty_result_without_failures_is_not_partial(run_search):
    result = await run_search("searxng", {"results": [], "unresponsive_engines": []})
    assert result.code is ResultCode.NO_MATCHES and "[Partial" not in result.text


@pytest.mark.parametrize(("status", "expected_setting"), [(429, "server.limiter"), (403, "search.formats")])
async def test_searxng_rejection_names_the_setting(run_search, site, status, expected_setting):
    with pytest.raises(HarkenError, match=expected_setting):
        await run_search("searxng", (status, {}, ""))
    assert len(site.requested_paths) == 1


@pytest.mark.parametrize(
    ("engine", "word_count", "expected_count"), [("brave", 50, 50), ("brave", 51, 50), ("searxng", 51, 51)]
)
async def test_query_is_truncated_only_for_brave(run_search, site, engine, word_count, expected_count):
    query_words = [f"w{index}" for index in range(word_count)]
    result = await run_search(engine, {}, " ".join(query_words))
    assert parse_qs(urlsplit(site.requested_paths[0]).query)["q"] == [" ".join(query_words[:expected_count])]
    assert ("50" in result.text) == (expected_count < word_count)
