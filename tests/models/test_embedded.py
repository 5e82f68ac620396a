"""A real tiny model, through the converter, the server and both wire formats."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import huggingface_hub as hub
import psutil
import pytest
from pydantic_ai import direct
from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart, ToolCallPart, UserPromptPart

from harken.common.home import Home
from harken.config import ModelSettings
from harken.models.embedded import EmbeddedModel
from harken.models.errors import ContextOverflowError, InvalidReplyError
from harken.models.gguf_conversion import convert_to_gguf
from harken.models.model import Model
from harken.models.output_repair import has_repeating_suffix, normalize_response
from harken.models.providers import create_backend
from tests.support.waiting import require_dependency

TINY_MODEL_REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def gguf_path(tmp_path_factory):
    try:
        source_directory = hub.snapshot_download(
            TINY_MODEL_REPOSITORY, allow_patterns=["model.safetensors", "config.json", "tokenizer*.json"]
        )
    except OSError:
        require_dependency(False, f"{TINY_MODEL_REPOSITORY} from the Hugging Face hub")
    output_path = tmp_path_factory.mktemp("model") / "tiny.gguf"
    convert_to_gguf(Path(source_directory), output_path)
    return output_path


async def test_converted_model_answers_in_both_wire_formats(gguf_path, tmp_path):
    settings = ModelSettings(name=str(gguf_path), window=1024)
    embedded = await EmbeddedModel.start(Home(tmp_path).create(), settings)
    try:
        url = str(embedded.http_client.base_url)
        api_key = embedded.http_client.headers["Authorization"].removeprefix("Bearer ")
        messages = [ModelRequest([UserPromptPart("What is the capital of France?")], instructions="Answer briefly.")]
        for model in (embedded, Model(settings, create_backend("anthropic:tiny", url, api_key))):
            chunks = []
            response = await model.stream_response(messages, [], chunks.append)
            assert "Paris" in response.text
            assert len(chunks) > 1
            assert "".join(chunks) == response.text
        assert embedded.is_prepared("Answer briefly.", [])
        assert not embedded.is_prepared("Answer at length.", [])
        http_response = await embedded.http_client.post("/v1/chat/completions", headers={"Authorization": "x"})
        assert http_response.status_code == 401
    finally:
        await embedded.close()


async def test_overflow_of_the_real_server_is_recognized(gguf_path, tmp_path):
    embedded = await EmbeddedModel.start(Home(tmp_path).create(), ModelSettings(name=str(gguf_path), window=1024))

    async def send_request(text, instructions="Answer briefly."):
        await embedded.stream_response(
            [ModelRequest([UserPromptPart(text)], instructions=instructions)], [], lambda _: None
        )

    try:
        with pytest.raises(ContextOverflowError) as caught:
            await send_request("Count the sheep. " * 400)
        assert caught.value.token_limits == [1024]
        with pytest.raises(InvalidReplyError, match=r"1,024.*persona\.md") as caught:
            await send_request("Hello.", "Count the sheep. " * 400)
        assert not caught.value.is_transient
    finally:
        await embedded.close()


async def test_prefix_is_cached_on_disk_and_rebuilt_if_truncated(gguf_path, tmp_path):
    home = Home(tmp_path).create()
    instructions = "Answer briefly. " * 30

    async def count_cached_tokens_after_start():
        """Start a server and return the cached tokens of one request. The reply is one token, since its text varies."""
        embedded = await EmbeddedModel.start(home, ModelSettings(name=str(gguf_path), window=1024))
        try:
            await embedded.prepare_conversation(instructions, [])
            messages = [ModelRequest([UserPromptPart("Hello.")], instructions=instructions)]
            response = await direct.model_request(embedded.backend, messages, model_settings={"max_tokens": 1})
            return response.usage.cache_read_tokens
        finally:
            await embedded.close()

    await count_cached_tokens_after_start()
    (cache_file,) = (home.cache / "prompts").iterdir()
    original_stat = cache_file.stat()
    assert await count_cached_tokens_after_start() > 50
    assert cache_file.stat().st_ino == original_stat.st_ino

    cache_file.write_bytes(cache_file.read_bytes()[:1000])
    assert await count_cached_tokens_after_start() > 50
    assert cache_file.stat().st_size == original_stat.st_size


@pytest.mark.timeout(300)  # A real model evaluates the whole prompt while other tests use the CPU.
@pytest.mark.usefixtures("real_processes")
def test_server_process_exits_with_the_worker(gguf_path, harken):
    harken.configure('[worker]\nidle = "1s"', model=False)
    harken.start().run_cli("model", "use", gguf_path)
    resident = harken.get_resident_process()

    def find_server_process():
        with suppress(psutil.NoSuchProcess):
            return next(
                (process for process in resident.children(True) if "harken.models.llama_server" in process.cmdline()),
                None,
            )

    with ThreadPoolExecutor() as pool:
        pool.submit(harken.ask, "Say only: xylophone")
        child = harken.wait_until(find_server_process, 60)
        harken.wait_until(lambda: any((harken.home.cache / "prompts").glob("*-*")), 200)
        harken.call("stop")  # The model may still be generating a long reply.
    harken.wait_until(lambda: not child.is_running() and not resident.children())


def test_invalid_model_file_or_provider_is_rejected(harken):
    (harken.directory / "fake.gguf").write_text("not a model")
    error_output = harken.run_cli("model", "use", harken.directory / "fake.gguf", exit_code=1).stderr
    assert re.search(r"fake\.gguf .*GGUF", error_output)
    assert "'nobody'" in harken.run_cli("model", "use", "nobody:x", exit_code=1).stderr
    assert harken.run_cli_json("model")["name"] == "scripted"


@pytest.mark.parametrize(
    ("text", "expected_arguments", "expected_text"),
    [
        ('{"name": "remember", "arguments": {"text": "x"}}', [{"text": "x"}], None),
        ("Remember: The owner likes tea.", [{"text": "The owner likes tea."}], None),
        ("Remember: bins go out tonight.", [], "Remember: bins go out tonight."),
        ("You: Hello.", [], "Hello."),
    ],
)
def test_call_in_text_form_is_converted(text, expected_arguments, expected_text):
    response = normalize_response(ModelResponse([TextPart(text)]))
    assert ([call.args for call in response.tool_calls], response.text) == (expected_arguments, expected_text)


def test_text_beside_calls_and_duplicate_calls_are_dropped():
    duplicate_calls = [ToolCallPart("search_mail", '{"text": "boiler"}') for _ in range(2)]
    assert (
        normalize_response(ModelResponse([TextPart("<tools>\nResult:"), *duplicate_calls])).parts == duplicate_calls[1:]
    )


@pytest.mark.parametrize(
    ("text", "is_repeating"),
    [
        ("Sure.\n" + "Retry: Put that in my calendar\n\n" * 7, True),
        ("no " * 90, True),
        ("A long sentence that says a good deal, and that the model writes down again and again. " * 3, True),
        ("Refrain: la la, the boat comes in at last tonight.\n" * 2, False),
        ("".join(f"{index}. ~/Documents/Harken/Invoices/2027/electricity and gas.pdf\n" for index in range(9)), False),
        ("| name | amount |\n|" + "-" * 80, False),
        ("", False),
    ],
)
def test_repeating_suffix_is_distinguished_from_normal_repetition(text, is_repeating):
    assert has_repeating_suffix(text) == is_repeating
