"""Create the pydantic-ai model for a provider or a server. Only the provider in use is imported."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, cast
from urllib.parse import urlsplit

import httpx2
from pydantic_ai import models, providers
from pydantic_ai.settings import ModelSettings

from harken.models import ollama
from harken.models.loopback import create_direct_transport

_OPENAI_MODEL_PATTERN = re.compile(r"gpt-\d|chatgpt-|o\d(?:-|$)")


def create_backend(name: str, base_url: str | None, api_key: str | None, **options: Any) -> models.Model:
    """Return the pydantic-ai model for `name`, which is PROVIDER:MODEL, with the client's own retries disabled.

    With `base_url`, every provider except Anthropic and Ollama is treated as an OpenAI-compatible chat server.
    `options` are passed to the provider.
    """
    provider, _, model_name = name.partition(":")
    if provider == "ollama" and not base_url:
        options["base_url"] = ollama.get_default_url()
    elif base_url:
        # Without a placeholder, the provider's own key would be sent from the environment to this server.
        options["base_url"] = base_url
        api_key = api_key or "none"
    if api_key:
        options["api_key"] = api_key
    if "http_client" not in options and (transport := create_direct_transport(options.get("base_url", ""))):
        options["http_client"] = httpx2.AsyncClient(transport=transport, timeout=None)  # `Model` has the timeout.
    if base_url and provider not in ("anthropic", "ollama"):
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.profiles.openai import OpenAIModelProfile
        from pydantic_ai.providers.openai import OpenAIProvider

        model: models.Model = OpenAIChatModel(
            model_name if provider == "openai" else name,
            provider=OpenAIProvider(**options),
            profile=OpenAIModelProfile(openai_chat_supports_multiple_system_messages=False),
        )
    else:
        model = models.infer_model(name, lambda provider_name: providers.infer_provider_class(provider_name)(**options))
    client: Any = getattr(model, "client", None)
    if hasattr(client, "max_retries"):
        client.max_retries = 0  # Harken stores its own retries, so that they survive a restart.
    _cache_request_parameters(model)
    if chat := getattr(client, "chat", None):
        chat.completions.create = partial(_create_without_transform, chat.completions.create)
    # By default the library reports a chat stream that ends with no finish reason as complete.
    model.profile = cast(Any, {**model.profile, "openai_chat_streaming_requires_finish_reason": True})
    return model


def get_request_settings(model: models.Model, base_url: str | None) -> ModelSettings:
    """Return the settings for every request to `model`: OpenAI is told not to store it.

    Some other servers behind a `base_url` reject the `store` field, so they get it only for one of OpenAI's models.
    """
    if base_url:
        host = urlsplit(base_url).hostname or ""
        is_openai_host = host.endswith((".openai.com", ".openai.azure.com"))
        is_openai = is_openai_host or bool(_OPENAI_MODEL_PATTERN.match(model.model_name))
    else:
        is_openai = model.system in ("openai", "azure")
    return cast(ModelSettings, {"openai_store": False} if is_openai else {})


def _cache_request_parameters(model: Any) -> None:
    """Memoize the last call of `model.customize_request_parameters`.

    It rewrites every tool's schema for each request, which takes a sixth of the library's time.
    """
    customize = model.customize_request_parameters
    cached_input: models.ModelRequestParameters | None = None
    cached_output: object = None

    def customize_with_cache(parameters: models.ModelRequestParameters) -> object:
        nonlocal cached_input, cached_output
        if cached_input is None or cached_input != parameters:
            cached_output = customize(parameters)
            cached_input = parameters
        return cached_output

    model.customize_request_parameters = customize_with_cache


def _create_without_transform(create: Callable[..., Any], **arguments: Any) -> Any:
    """Call `create` with the messages and tools moved to `extra_body`.

    OpenAI's client traverses both to rename keys, although it renames none. It does not traverse `extra_body`.
    """
    large_fields = {key: arguments[key] for key in ("messages", "tools") if isinstance(arguments.get(key), list)}
    placeholders: dict[str, list[object]] = {key: [] for key in large_fields}
    extra_body = large_fields | (arguments.get("extra_body") or {})
    return create(**arguments | placeholders | {"extra_body": extra_body})
