"""Create a `Model` from its settings in config.toml."""

import asyncio
import importlib
from contextlib import suppress

from harken.common.errors import NO_MODEL_MESSAGE, describe_error
from harken.common.home import Home
from harken.config import ModelSettings
from harken.models.embedded import EmbeddedModel
from harken.models.model import Model, ModelUnavailableError
from harken.models.ollama import create_probe
from harken.models.providers import create_backend
from harken.security import secrets


async def connect_model(home: Home, settings: ModelSettings, table: str = "model") -> Model:
    """Return a model for `settings`, starting the embedded server if necessary, or raise ModelUnavailableError.

    `table` is the table of `settings` in config.toml, and also the name of the secret that holds the API key.
    """
    if not settings.name:
        raise ModelUnavailableError(
            NO_MODEL_MESSAGE,
            "Run `harken model use local` for the embedded one, or `harken model use PROVIDER:NAME`.",
        )
    if settings.is_embedded:
        return await EmbeddedModel.start(home, settings)
    module_name = "anthropic" if settings.name.startswith("anthropic:") else "openai"
    api_key, _ = await asyncio.gather(
        asyncio.to_thread(_find_api_key, home, table),
        asyncio.to_thread(importlib.import_module, f"pydantic_ai.models.{module_name}"),
    )
    try:
        backend = create_backend(settings.name, settings.base_url, api_key)
        return Model(settings, backend, probe=create_probe(settings, api_key))
    except Exception as error:  # Each provider has its own errors for a missing key or package.
        remediation = f"Check [{table}] in config.toml. `harken secret set {table}` stores a key."
        raise ModelUnavailableError(
            f"The model {settings.name} cannot be set up: {describe_error(error)}", remediation
        ) from None


def _find_api_key(home: Home, table: str) -> str | None:
    with suppress(secrets.KeyringUnavailableError):  # The provider's environment variable may be set instead.
        return secrets.find_secret(home, table)
    return None
