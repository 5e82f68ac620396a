"""Asking Ollama for its context size, which its OpenAI-compatible endpoint can neither report nor change."""

import os
from dataclasses import dataclass

import httpx2
from pydantic import BaseModel, ValidationError

from harken.config import ModelSettings
from harken.models.loopback import create_direct_transport

DEFAULT_URL = "http://localhost:11434/v1"
DEFAULT_CONTEXT_TOKENS = 4096  # Ollama's default below 24 GiB of VRAM
RECOMMENDED_CONTEXT_TOKENS = 16_000
QUERY_TIMEOUT_SECONDS = 5
CONTEXT_REMEDIATION = (
    "To raise it, set the context length in the Ollama app's settings, "
    "or restart the server with `OLLAMA_CONTEXT_LENGTH=32768 ollama serve`."
)


class _Weights(BaseModel):
    family: str = ""
    parameter_size: str = ""
    quantization_level: str = ""


class _ModelDescription(BaseModel):
    details: _Weights


class _LoadedModel(BaseModel):
    details: _Weights | None = None
    name: str = ""
    model: str = ""
    context_length: int = 0


class _ProcessList(BaseModel):
    models: list[_LoadedModel]


@dataclass
class OllamaProbe:
    """A client of the native API of a server that may be Ollama."""

    settings: ModelSettings
    root_url: str
    model_name: str
    api_key: str | None
    is_other_server: bool = False

    async def fetch_context_length(self, load_timeout: float | None = None) -> int | None:
        """Return the tokens of context that Ollama gives the model, or None if that is unknown.

        Only a loaded model has a context size. With `load_timeout`, a model that is not in memory is loaded first.
        """
        if self.is_other_server:
            return None
        headers = {"Authorization": f"Bearer {self.api_key}"} if self.api_key else {}
        try:
            transport = create_direct_transport(self.root_url)
            async with httpx2.AsyncClient(base_url=self.root_url, headers=headers, transport=transport) as client:
                loaded_model = self._find_by_name(await self._list_loaded_models(client))
                if loaded_model is None and load_timeout and not self.is_other_server:
                    loaded_model = await self._load_model(client, load_timeout)
        except httpx2.HTTPError, ValueError, ImportError:  # The last two include an unusable proxy setting.
            return None  # The model request that follows reports an unreachable server.
        if loaded_model is None:
            return None
        # Older versions of Ollama omit the field.
        return loaded_model.context_length or self.settings.window or DEFAULT_CONTEXT_TOKENS

    async def _load_model(self, client: httpx2.AsyncClient, timeout: float) -> _LoadedModel | None:
        # A request with no prompt loads the model and generates nothing.
        response = await client.post("/api/generate", json={"model": self.model_name, "stream": False}, timeout=timeout)
        response.raise_for_status()
        loaded_models = await self._list_loaded_models(client)
        if loaded_model := self._find_by_name(loaded_models):
            return loaded_model
        # Models with the same weights and options share one entry, which has the name of the first to be loaded.
        response = await client.post("/api/show", json={"model": self.model_name}, timeout=QUERY_TIMEOUT_SECONDS)
        weights = _ModelDescription.model_validate_json(response.content).details
        candidates = [candidate for candidate in loaded_models if candidate.details == weights]
        return min(candidates, key=lambda candidate: candidate.context_length, default=None)

    async def _list_loaded_models(self, client: httpx2.AsyncClient) -> list[_LoadedModel]:
        response = await client.get("/api/ps", timeout=QUERY_TIMEOUT_SECONDS)
        if response.status_code in (429, 500, 502, 503, 504):  # A transient failure does not identify the server.
            response.raise_for_status()
        try:
            return _ProcessList.model_validate_json(response.content).models
        except ValidationError:
            self.is_other_server = True
            return []

    def _find_by_name(self, loaded_models: list[_LoadedModel]) -> _LoadedModel | None:
        expected_name = _normalize_name(self.model_name)
        for loaded_model in loaded_models:
            if expected_name in (_normalize_name(loaded_model.name), _normalize_name(loaded_model.model)):
                return loaded_model
        return None


def get_default_url() -> str:
    """Return the value of OLLAMA_BASE_URL, or DEFAULT_URL if it is not set."""
    return os.environ.get("OLLAMA_BASE_URL", DEFAULT_URL)


def create_probe(settings: ModelSettings, api_key: str | None) -> OllamaProbe | None:
    """Return a probe for the server of `settings`, or None for a hosted provider or one of Ollama's cloud models."""
    name = settings.name or ""
    provider, _, model_name = name.partition(":")
    if provider not in ("ollama", "openai", "anthropic"):
        model_name = name
    base_url = settings.base_url or (get_default_url() if provider == "ollama" else None)
    if base_url is None or model_name.endswith((":cloud", "-cloud")):
        return None
    return OllamaProbe(settings, base_url.rstrip("/").removesuffix("/v1"), model_name, api_key)


def describe_small_context(model_name: str | None, context_length: int) -> str:
    """Return a sentence for the owner about the effects of a small `context_length`."""
    return (
        f"Ollama gives {model_name} a context of only {context_length:,} tokens, "
        "so Harken has to shorten conversations and read files in small parts."
    )


def _normalize_name(name: str) -> str:
    return name.lower().removeprefix("registry.ollama.ai/").removeprefix("library/").removesuffix(":latest")
