"""The `model` commands, which show and select the main model."""

import re
from argparse import Namespace
from pathlib import Path

from harken.cli import daemon
from harken.cli.commands import CommandGroup
from harken.cli.output import print_json, print_line
from harken.common.errors import HarkenError
from harken.common.home import Home

OLLAMA_LOAD_TIMEOUT_SECONDS = 60

_MODEL_NAME_HELP = "Give local, PROVIDER:NAME, a .gguf file, hf:OWNER/REPO/FILE.gguf, or a name with --base-url."
_HUB_URL = re.compile(r"(?:https?://)?(?:huggingface|hf)\.co/([^/]+/[^/]+)/(?:(?:blob|resolve)/main/)?([^?]+)(?:\?.*)?")


def register_commands(commands: CommandGroup) -> None:
    """Add `model` and `model use` to `commands`."""
    parser = commands.add("model", show_model, supports_json=True)
    parser = CommandGroup(parser).add("use", use_model)
    parser.add_argument("name", metavar="NAME", help=_MODEL_NAME_HELP)
    parser.add_argument("--base-url", metavar="URL", help="an OpenAI-compatible server")


def show_model(home: Home, arguments: Namespace) -> None:
    """Show the model in use, or choose one."""
    from harken.config import loader

    model = loader.load_config(home).model
    if arguments.json:
        print_json({"name": model.name, "base_url": model.base_url, "window": model.window_tokens})
        return
    if not model.name:
        print_line("No model is set. `harken model use local` gets the embedded one.")
    elif model.base_url:
        print_line(f"{model.name} at {model.base_url}")
    else:
        print_line(model.name)


def use_model(home: Home, arguments: Namespace) -> None:
    """Switch to a model, downloading it first if it is to run here."""
    configure_model(home, arguments.name, arguments.base_url)


def configure_model(home: Home, name: str, base_url: str | None = None) -> None:
    """Save `name` and `base_url` under [model], print advice for that model, and reload the daemon.

    Without `base_url`, `name` is validated first, and the weights of an embedded model are downloaded.
    """
    from harken.config import loader

    if base_url is None:
        name = _resolve_model_name(name.strip())
    # `window` applied to the previous model, so it is removed.
    loader.update_table(home, "model", {"name": name, "base_url": base_url, "window": None})
    print_line(f"Harken now uses {name}.")
    if not (base_url or name.startswith("ollama:") or loader.load_config(home).model.is_embedded):
        print_line("It takes its key from `harken secret set model`, or else from the provider's usual variable.")
    daemon.request_reload(home)
    _report_ollama_context(home)


def _report_ollama_context(home: Home) -> None:
    """If the model runs on Ollama, print its context size, and how to raise one that is too small."""
    import asyncio

    from harken.config import loader
    from harken.models import ollama

    settings = loader.load_config(home).model
    # The stored key may belong to the previous model, so it is not sent.
    probe = ollama.create_probe(settings, None)
    if probe is None:
        return
    context_length = asyncio.run(probe.fetch_context_length(OLLAMA_LOAD_TIMEOUT_SECONDS))
    if context_length is None:
        if (settings.name or "").startswith("ollama:"):
            print_line(
                f"Ollama did not report the model's context size. Is it running, and is {probe.model_name} pulled?"
            )
            print_line(
                f"Its default of {ollama.DEFAULT_CONTEXT_TOKENS:,} tokens is small. {ollama.CONTEXT_REMEDIATION}"
            )
    elif context_length < ollama.RECOMMENDED_CONTEXT_TOKENS:
        print_line(f"{ollama.describe_small_context(probe.model_name, context_length)} {ollama.CONTEXT_REMEDIATION}")
    else:
        print_line(f"Ollama gives it a context of {context_length:,} tokens.")


def _resolve_model_name(name: str) -> str:
    """Return the canonical form of the model `name`, after fetching its weights if it is an embedded model.

    Raise HarkenError if `name` has no provider, or one that is unknown or not installed.
    """
    if url_match := _HUB_URL.fullmatch(name):
        name = f"hf:{url_match[1]}/{url_match[2]}"
    if name.lower() == "local" or name.lower().endswith(".gguf"):
        from harken.models import weights

        if name.lower() == "local":
            name = "local"
        elif not name.startswith("hf:"):
            is_on_hub = name.count("/") >= 2 and name[0] not in "/.~" and not Path(name.partition("/")[0]).exists()
            name = f"hf:{name}" if is_on_hub else str(Path(name).expanduser().absolute())
        print_line(f"The model's file is {weights.fetch_weights(name)}.")
        return name
    from pydantic_ai.providers import infer_provider_class

    provider, _, model = name.partition(":")
    if not model:
        raise HarkenError(f"{name!r} does not name a model.", _MODEL_NAME_HELP)
    try:
        infer_provider_class(provider.lower())
    except ValueError:
        raise HarkenError(f"There is no provider {provider!r}.", _MODEL_NAME_HELP) from None
    except ImportError as error:
        raise HarkenError(f"The provider {provider} needs another package: {error}") from None
    return f"{provider.lower()}:{model}"
