"""Resolve a model name to a GGUF file. Downloads go to the Hugging Face cache."""

import sys
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

from harken.common.errors import HarkenError, describe_error
from harken.common.text import truncate_line

PREBUILT_GGUF = ("ggml-org/SmolLM3-3B-GGUF", "SmolLM3-Q4_K_M.gguf")
SOURCE_REPOSITORY = "HuggingFaceTB/SmolLM3-3B"
_SOURCE_FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "*.safetensors"]


class DownloadError(HarkenError):
    """The weights are not in the cache, and the hub did not provide them."""


def fetch_weights(name: str) -> Path:
    """Return the path of the GGUF file for `name`, which is `local`, `hf:OWNER/REPO/FILE.gguf` or a path.

    A cached file needs no network. Raise DownloadError if a download fails, and HarkenError if the file is missing or
    is not GGUF.
    """
    try:
        path = _fetch_default_weights() if name == "local" else _resolve_weights(name)
    except (HfHubHTTPError, LocalEntryNotFoundError, ConnectionError) as error:
        reason = truncate_line(describe_error(error.__cause__ or error), 200)
        raise DownloadError(f"{name} cannot be downloaded: {reason}", "Check the name and the network.") from None
    if not path.is_file():
        raise HarkenError(f"The model file {path} does not exist.")
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise HarkenError(f"{path} is not a GGUF file.")
    return path


def _resolve_weights(name: str) -> Path:
    if not name.startswith("hf:"):
        return Path(name).expanduser()
    if name.count("/") < 2:
        raise HarkenError(f"{name} does not name a file.", "Write hf:OWNER/REPO/FILE.gguf.")
    owner, repository, file_name = name.removeprefix("hf:").split("/", 2)
    return _download_file(f"{owner}/{repository}", file_name)


def _download_file(repository: str, file_name: str) -> Path:
    cached_path = hub.try_to_load_from_cache(repository, file_name)
    return Path(cached_path if isinstance(cached_path, str) else hub.hf_hub_download(repository, file_name))


def _fetch_default_weights() -> Path:
    """Return the converted or the prebuilt default weights. If the hub denies the latter, convert the source."""
    if _get_converted_path(SOURCE_REPOSITORY).is_file():
        return _get_converted_path(SOURCE_REPOSITORY)
    try:
        return _download_file(*PREBUILT_GGUF)
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        http_error = error if isinstance(error, HfHubHTTPError) else error.__cause__
        if not isinstance(http_error, HfHubHTTPError) or http_error.response.status_code not in (401, 403, 404):
            raise
    print(
        f"The hub does not serve the prebuilt GGUF file, so it is converted from {SOURCE_REPOSITORY} (6.2 GB).",
        file=sys.stderr,
    )
    return build_weights(SOURCE_REPOSITORY)


def _get_converted_path(repository: str) -> Path:
    return hub.cached_assets_path("harken", repository, "gguf") / "Q4_0.gguf"


def build_weights(repository: str) -> Path:
    """Download the safetensors weights of `repository`, convert them to GGUF in the cache, and return the path."""
    from harken.models.gguf_conversion import convert_to_gguf

    source_directory = Path(hub.snapshot_download(repository, allow_patterns=_SOURCE_FILES))
    output_path = _get_converted_path(repository)
    convert_to_gguf(source_directory, output_path)
    return output_path
