"""Ollama's context size, and servers that truncate a prompt without an error."""

from contextlib import closing

import pytest
from pydantic_ai.messages import ModelRequest, UserPromptPart

from harken.config import ModelSettings
from harken.models import ollama
from harken.models.errors import ContextOverflowError
from harken.models.model import Model
from harken.models.providers import create_backend
from tests.support.model import call
from tests.support.ollama import ScriptedOllama

pytestmark = pytest.mark.e2e

SENTENCE = "The committee postponed its decision about the harbour extension until spring. "


@pytest.fixture
def model():
    with closing(ScriptedOllama()) as server:
        yield server


def create_client(**options):
    settings = ModelSettings(**options)
    return Model(
        settings, create_backend(settings.name, settings.base_url, None), probe=ollama.create_probe(settings, None)
    )


async def send_text(client, text, history=()):
    messages = [*history, ModelRequest([UserPromptPart(text)])]
    return [*messages, await client.stream_response(messages, [], lambda _: None)]


@pytest.mark.parametrize("loaded_name", [None, "qwen3:latest", "alias-with-the-same-weights:latest"])
async def test_window_is_the_context_of_the_loaded_model(model, monkeypatch, loaded_name):
    monkeypatch.setenv("OLLAMA_BASE_URL", model.url)
    model.context_length = 6000
    for options, expected_window in [
        ({"name": "ollama:qwen3"}, 6000),
        ({"name": "qwen3", "base_url": f"{model.url}/", "window": 64_000}, 6000),
        ({"name": "qwen3", "base_url": model.url, "window": 2000}, 2000),
    ]:
        model.loaded_name = loaded_name
        client = create_client(**options)
        await client.refresh_context_length()
        assert client.window == expected_window
    assert not model.requests


@pytest.mark.parametrize("text", [SENTENCE * 300, "40213,77.25,90114\n" * 300], ids=["prose", "digits"])
async def test_oversized_prompt_is_not_sent(model, text):
    client = create_client(name="qwen3", base_url=model.url)
    await client.refresh_context_length()
    with pytest.raises(ContextOverflowError, match="OLLAMA_CONTEXT_LENGTH"):
        await send_text(client, text)
    assert not model.requests


async def test_reply_is_discarded_if_the_context_has_shrunk(model):
    model.context_length = 32_768
    client = create_client(name="qwen3", base_url=model.url)
    await client.refresh_context_length()
    model.context_length = 4096
    with pytest.raises(ContextOverflowError):
        await send_text(client, SENTENCE * 300)
    assert client.window == 4096


async def test_truncation_behind_a_gateway_is_detected_from_the_token_counts(model):
    model.has_native_api = False
    client = create_client(name="qwen3", base_url=model.url)
    history = await send_text(client, SENTENCE * 60)
    history = await send_text(client, SENTENCE * 100, history)
    assert not model.truncated_requests
    for text, previous_messages in [(SENTENCE * 70, history), (SENTENCE * 250, [])]:
        with pytest.raises(ContextOverflowError) as caught:
            await send_text(client, text, previous_messages)
        assert caught.value.token_limits == [4096]


def test_run_is_compacted_to_the_context_and_the_remediation_is_reported(harken, model):
    assert "OLLAMA_CONTEXT_LENGTH" in harken.run_cli("model", "use", "qwen3", "--base-url", model.url).stdout
    read_calls = []
    for index in range(3):
        (harken.documents / f"minutes-{index}.txt").write_text(SENTENCE * 110)
        read_calls.append(call("read_file", path=f"~/Documents/minutes-{index}.txt"))
    model.script = lambda request: read_calls.pop(0) if read_calls else "It was postponed."

    assert harken.start().ask("What became of the harbour plan?")["answer"] == "It was postponed."
    assert all("What became of the harbour plan?" in request.text for request in model.requests)
    assert len(harken.list_notices(containing="OLLAMA_CONTEXT_LENGTH")) == 1

    result = harken.ask(f"Translate this: {SENTENCE * 400}")
    assert result["state"] == "failed"
    assert "OLLAMA_CONTEXT_LENGTH" in result["answer"]
    assert not model.truncated_requests

    model.context_length = 65_536
    assert harken.ask(f"Translate this: {SENTENCE * 400}")["state"] == "done"
