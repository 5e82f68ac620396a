"""How a request ends in each wire format, and what is counted for it."""

import asyncio
import threading
from contextlib import closing

import pytest
from pydantic import BaseModel
from pydantic_ai.messages import ModelRequest, UserPromptPart

from harken.config import ModelSettings
from harken.models.errors import IncompleteReplyError, ModelUnavailableError, RefusalError
from harken.models.model import Model
from harken.models.providers import create_backend, get_request_settings
from tests.support.model import Call
from tests.support.waiting import find_free_port
from tests.support.wire_formats import INPUT_TOKENS, OUTPUT_TOKENS, ErrorReply, Reply, WireServer

pytestmark = pytest.mark.e2e

MESSAGES = [ModelRequest([UserPromptPart("When does the ferry leave? " * 20)])]


class Departure(BaseModel):
    time: str


@pytest.fixture(scope="module")
def server():
    with closing(WireServer()) as server:
        yield server


@pytest.fixture(params=["chat", "responses", "anthropic"])
def client(request, server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    settings = {
        "chat": ModelSettings(name="mistral-small", base_url=server.url),
        "responses": ModelSettings(name="openai:gpt-5.4-mini"),
        "anthropic": ModelSettings(name="anthropic:claude-sonnet-4-6", base_url=server.url.removesuffix("/v1")),
    }[request.param]
    return Model(settings, create_backend(settings.name, settings.base_url, "key"))


async def send_request(client, usage_records):
    return await client.stream_response(MESSAGES, [], lambda _: None, usage_records.append)


async def test_complete_reply_is_returned_and_counted_once(server, client):
    server.queue_replies(Reply("At 14:35."))
    usage_records = []
    assert (await send_request(client, usage_records)).text == "At 14:35."
    assert [(usage.input_tokens, usage.output_tokens) for usage in usage_records] == [(INPUT_TOKENS, OUTPUT_TOKENS)]


@pytest.mark.parametrize("ending", ["length", "eof", "reset", "abort"])
async def test_incomplete_reply_raises_and_is_counted(server, client, ending):
    for content in ({"text": "At 14"}, {"reasoning": "The timetable"}, {"call": Call("notify", '{"title": "Fer')}):
        server.queue_replies(Reply(ending=ending, **content))
        usage_records = []
        with pytest.raises(IncompleteReplyError) as caught:
            await send_request(client, usage_records)
        assert caught.value.reached_token_limit == (ending == "length")
        (usage,) = usage_records
        assert usage.input_tokens > 100


async def test_refusal_is_not_retried(server, client):
    server.queue_replies(Reply('{"time": "14:35"}', "refusal"))
    with pytest.raises(RefusalError) as caught:
        await send_request(client, [])
    with pytest.raises(RefusalError):
        await client.request_structured_answer("When?", Departure, lambda _: None)
    assert not caught.value.is_transient
    assert len(server.requests) == 2


async def test_incomplete_side_call_is_retried_once(server, client):
    incomplete = Reply('{"time": "14"}', "length")
    server.queue_replies(incomplete, Reply('{"time": "14:35"}'))
    assert await client.request_structured_answer("When?", Departure, lambda _: None) == Departure(time="14:35")

    server.queue_replies(incomplete)
    usage_records = []
    with pytest.raises(IncompleteReplyError):
        await client.request_structured_answer("When?", Departure, usage_records.append)
    assert [usage.input_tokens for usage in usage_records] == [INPUT_TOKENS] * 2


async def test_only_openai_is_sent_store_false(server, client):
    server.queue_replies(Reply('{"time": "14:35"}'))
    await send_request(client, [])
    await client.request_structured_answer("When?", Departure, lambda _: None)
    expected = False if client.settings.name.startswith("openai:") else "absent"
    assert [body.get("store", "absent") for body in server.requests] == [expected] * 2


@pytest.mark.parametrize(
    ("name", "base_url"),
    [
        ("ft:my-model", "https://api.openai.com/v1"),
        ("gpt-5-mini", "https://gateway.example/v1"),
        ("openai-chat:gpt-4.1", None),
    ],
)
def test_store_false_covers_chat_completions_and_gateways(name, base_url):
    assert get_request_settings(create_backend(name, base_url, "key"), base_url) == {"openai_store": False}


async def test_rejected_request_counts_as_a_call_without_tokens(server, client):
    server.queue_replies(ErrorReply(503, {"error": {"message": "maintenance"}}))
    settings = ModelSettings(name="offline", base_url=f"http://127.0.0.1:{find_free_port()}/v1")
    usage_records = []
    for model in (client, Model(settings, create_backend(settings.name, settings.base_url, None))):
        with pytest.raises(ModelUnavailableError):
            await send_request(model, usage_records)
    assert [(usage.input_tokens, usage.output_tokens, usage.dollars) for usage in usage_records] == [(0, 0, None)] * 2


async def test_timed_out_and_cancelled_requests_count_their_input(server, client):
    received = threading.Event()
    released = threading.Event()

    def block_request(body):
        received.set()
        released.wait(60)
        return Reply("Late.")

    server.script = block_request
    usage_records = []
    try:
        task = asyncio.create_task(send_request(client, usage_records))
        await asyncio.to_thread(received.wait, 60)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        client.settings = client.settings.model_copy(update={"timeout": 0.05})
        with pytest.raises(ModelUnavailableError) as caught:
            await send_request(client, usage_records)
        assert caught.value.is_transient
    finally:
        released.set()
    assert [(usage.input_tokens, usage.output_tokens) for usage in usage_records] == [(180, 0)] * 2
    assert all(usage.dollars for usage in usage_records) == client.settings.name.startswith(("openai:", "anthropic:"))
