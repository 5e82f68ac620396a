"""The embedded model: llama.cpp in a child process of the worker, with prompt prefixes cached on disk."""

import asyncio
import hashlib
import json
import os
import re
import secrets
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import httpx2
from pydantic import BaseModel
from pydantic_ai import direct, models
from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse, UserPromptPart
from pydantic_ai.tools import ToolDefinition

from harken.common.errors import describe_error
from harken.common.home import Home
from harken.common.run_events import TokenUsage
from harken.config import ModelSettings
from harken.models.errors import ContextOverflowError, InvalidReplyError, ModelUnavailableError, map_error
from harken.models.model import Model
from harken.models.output_repair import has_repeating_suffix, normalize_response
from harken.models.providers import create_backend

MAX_CACHED_PREFIXES = 12
_SECRET_VARIABLE = re.compile(r"SECRET|KEY|PASSWORD|CREDENTIALS|(?<!HF_)TOKEN")


@dataclass
class EmbeddedModel(Model):
    """A model in a llama.cpp child process, which serves one request at a time. Create it with `start`."""

    process: asyncio.subprocess.Process
    http_client: httpx2.AsyncClient
    cache_directory: Path
    identity: str  # Of the weights, template and runtime. A cache from other ones would load, but be wrong.
    _loaded_prefix_key: str = ""
    _loaded_question_prefixes: set[str] = field(default_factory=set)  # The server keeps these in memory.
    _request_lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    @classmethod
    async def start(cls, home: Home, settings: ModelSettings) -> Self:
        """Start the server process and return once it has loaded the weights, or raise ModelUnavailableError."""
        cache_directory = home.cache / "prompts"
        cache_directory.mkdir(parents=True, exist_ok=True)
        api_key = secrets.token_urlsafe()
        with (home.logs / "model.log").open("wb") as log_file:
            process = await asyncio.create_subprocess_exec(
                sys.executable,
                "-P",
                "-m",
                "harken.models.llama_server",
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=log_file,
                env={name: value for name, value in os.environ.items() if not _SECRET_VARIABLE.search(name)},
            )
        assert process.stdin and process.stdout
        server_config = {
            "name": settings.name,
            "window": settings.window_tokens,
            "key": api_key,
            "cache": f"{cache_directory}/",
        }
        process.stdin.write(json.dumps(server_config).encode() + b"\n")
        try:
            line = await process.stdout.readline()
            status = json.loads(line) if line else {"error": "it ended while loading."}
            if "error" in status:
                remediation = f"See {home.logs / 'model.log'}, or run `harken model use {settings.name}`."
                raise ModelUnavailableError(f"The embedded model did not start: {status['error']}", remediation)
        except BaseException:
            process.stdin.close()
            raise
        headers = {"Authorization": f"Bearer {api_key}"}
        http_client = httpx2.AsyncClient(base_url=status["url"], headers=headers, trust_env=False, timeout=None)
        backend = create_backend("embedded", f"{status['url']}/v1", api_key, http_client=http_client)
        return cls(settings, backend, process, http_client, cache_directory, status["identity"])

    @property
    def timeout(self) -> float:
        """The timeout grows with the window, because a slow CPU can take minutes to evaluate a long prompt."""
        return max(self.settings.timeout, self.settings.window_tokens / 10)

    async def stream_response(
        self,
        messages: Sequence[ModelMessage],
        tools: Sequence[ToolDefinition],
        on_text: Callable[[str], None],
        on_usage: Callable[[TokenUsage], None] = lambda _: None,
    ) -> ModelResponse:
        instructions = next(message.instructions for message in messages if isinstance(message, ModelRequest))
        streamed_text = ""

        def check_and_emit(chunk: str) -> None:
            nonlocal streamed_text
            streamed_text += chunk
            if has_repeating_suffix(streamed_text):
                raise InvalidReplyError(
                    "The embedded model kept repeating itself.", "Try other words, or a new thread."
                )
            on_text(chunk)

        async with self._request_lock:
            await self._load_prefix(instructions, tools)
            response = await super().stream_response(messages, tools, check_and_emit, on_usage)
            return normalize_response(response)

    def is_prepared(self, instructions: str, tools: Sequence[ToolDefinition]) -> bool:
        prefix_key = self._compute_prefix_key(instructions, tools)
        return prefix_key == self._loaded_prefix_key or self._find_cache_file(prefix_key) is not None

    async def prepare_conversation(self, instructions: str, tools: Sequence[ToolDefinition]) -> None:
        async with self._request_lock:
            await self._load_prefix(instructions, tools)

    async def prepare_question(self, prefix: str) -> None:
        if prefix not in self._loaded_question_prefixes:
            async with self._request_lock:
                await self._load_prefix(None, (), prefix)
            self._loaded_question_prefixes.add(prefix)

    async def request_structured_answer[Answer: BaseModel](
        self, question: str, output_type: type[Answer], on_usage: Callable[[TokenUsage], None]
    ) -> Answer:
        async with self._request_lock:
            return await super().request_structured_answer(question, output_type, on_usage)

    async def close(self) -> None:
        await self.http_client.aclose()
        with suppress(ProcessLookupError):
            self.process.kill()
        await self.process.wait()

    async def _load_prefix(
        self, instructions: str | None, tools: Sequence[ToolDefinition], user_text: str = "."
    ) -> None:
        """Restore this prompt prefix into the server's cache, or evaluate and save it.

        The saved file holds no text of any conversation.
        """
        prefix_key = self._compute_prefix_key(instructions, tools, user_text)
        if prefix_key == self._loaded_prefix_key:
            return
        try:
            cache_file = self._find_cache_file(prefix_key)
            if cache_file and await self._send_slot_action("restore", cache_file.name):
                cache_file.touch()
            else:
                await direct.model_request(
                    self.backend,
                    [ModelRequest([UserPromptPart(user_text)], instructions=instructions)],
                    model_settings={"max_tokens": 1},
                    model_request_parameters=models.ModelRequestParameters(function_tools=list(tools)),
                )
                if await self._send_slot_action("save", "partial"):
                    await asyncio.to_thread(self._commit_cache_file, prefix_key)
        except Exception as error:
            if isinstance(map_error(error, "embedded", self.timeout), ContextOverflowError):
                window_tokens = self.settings.window_tokens
                cause = f"The instructions do not fit the embedded model's window of {window_tokens:,} tokens."
                raise InvalidReplyError(
                    cause, "Raise `window` in its table in config.toml, or shorten persona.md."
                ) from error
            raise ModelUnavailableError(
                f"The embedded model failed: {describe_error(error)}", "", is_transient=True
            ) from error
        self._loaded_prefix_key = prefix_key

    def _compute_prefix_key(
        self, instructions: str | None, tools: Sequence[ToolDefinition], user_text: str = "."
    ) -> str:
        definitions = [(tool.name, tool.description, tool.parameters_json_schema) for tool in tools]
        return hashlib.sha256(repr((self.identity, instructions, definitions, user_text)).encode()).hexdigest()[:24]

    def _find_cache_file(self, prefix_key: str) -> Path | None:
        """Return the complete cache file of `prefix_key`, or None.

        Each file's name includes its size, because restoring a truncated file aborts the server.
        """
        for path in self.cache_directory.glob(f"{prefix_key}-*"):
            if path.name == f"{prefix_key}-{path.stat().st_size}":
                return path
        return None

    async def _send_slot_action(self, action: str, file_name: str) -> bool:
        """Ask the server to "save" or "restore" its prompt cache as `file_name`, and return whether it succeeded."""
        response = await self.http_client.post("/slots/0", params={"action": action}, json={"filename": file_name})
        return response.is_success

    def _commit_cache_file(self, prefix_key: str) -> None:
        """Sync and rename the file that the server saved, and delete all but the MAX_CACHED_PREFIXES newest."""
        partial_path = self.cache_directory / "partial"
        with partial_path.open("rb") as file:
            os.fsync(file.fileno())
        partial_path.rename(self.cache_directory / f"{prefix_key}-{partial_path.stat().st_size}")
        oldest_first = sorted(self.cache_directory.iterdir(), key=lambda path: path.stat().st_mtime)
        for stale_path in oldest_first[:-MAX_CACHED_PREFIXES]:
            stale_path.unlink()
