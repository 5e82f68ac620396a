"""Text embeddings from a local ONNX model, which is imported, loaded and downloaded on first use."""

import asyncio
import json
import logging
import re
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from harken_memory.vector_index import FloatArray

log = logging.getLogger(__name__)

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
MAX_TOKENS = 256
MIN_SENTENCE_TOKENS = 6  # A shorter sentence gets no vector of its own.
MAX_SENTENCES = 6
RETRY_DELAY_SECONDS = 300
QUERY_CACHE_SECONDS = 0.1

_GRAPH_FILES = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_POOLING_CONFIG_FILE = "1_Pooling/config.json"
_PROMPTS_CONFIG_FILE = "config_sentence_transformers.json"
_SENTENCE_ENDS = frozenset(".!?。！？")
_UNRELATED_TEXTS = ("Where is the station?", "She plays the oboe.", "Prices rose last year.", "Boil the rice.")
_NON_LATIN_CHARACTER = re.compile(r"[^\W\0-\u024f\u1e00-\u1eff]")


class EmbedderUnavailableError(Exception):
    """The embedding model is disabled, not loaded yet, or failed to load."""


def is_runtime_installed() -> bool:
    """Return whether onnxruntime is installed, without importing it. Some platforms have no build of it."""
    return find_spec("onnxruntime") is not None


def select_model(name: str | None) -> str | None:
    """Return the model `name`, or None if there is no runtime to run it."""
    return name if name and is_runtime_installed() else None


def is_model_on_disk(name: str) -> bool:
    """Return whether the model `name` has its tokenizer.json on disk, which marks a complete download."""
    try:
        return (_find_model_directory(name) / "tokenizer.json").is_file()
    except FileNotFoundError:
        return False


class Embedder:
    """Embeds text as unit vectors. Store `name` with them, since vectors of different models are not comparable.

    `name` is a Hugging Face repository or a directory, with an ONNX file and tokenizer.json. None disables embedding.
    Without onnxruntime `name` becomes None, so nothing is downloaded and nothing fails. Until `load` succeeds, the
    members that need the model raise EmbedderUnavailableError.
    """

    def __init__(self, name: str | None = DEFAULT_MODEL) -> None:
        self.name = select_model(name)
        self.load_error: str | None = None  # The message of the last failed download or load.
        self._model: _Model | None = None
        self._load_task: asyncio.Task[None] | None = None
        self._download_task: asyncio.Task[None] | None = None
        self._retry_at = 0.0
        self._query_cache: dict[str, asyncio.Future[FloatArray]] = {}
        # A separate thread, so that a query never waits for passages.
        self._passage_executor = ThreadPoolExecutor(1, "embedding")

    @property
    def is_loaded(self) -> bool:
        """Whether the model is in memory."""
        return self._model is not None

    async def load(self, *, wait_for_download: bool) -> bool:
        """Load the model from disk, or else start downloading it, and return whether it is loaded.

        With `wait_for_download`, wait for that download. A failure sets `load_error`, and is not retried for
        RETRY_DELAY_SECONDS.
        """
        if self.is_loaded or self.name is None:
            return self.is_loaded
        self._load_task = self._load_task or asyncio.create_task(self._load_model(self.name, fetch=False))
        await asyncio.shield(self._load_task)
        if (
            not self.is_loaded
            and (self._download_task is None or self._download_task.done())
            and time.monotonic() >= self._retry_at
        ):
            self._download_task = asyncio.create_task(self._load_model(self.name, fetch=True))
        if wait_for_download and self._download_task:
            await asyncio.shield(self._download_task)
        return self.is_loaded

    @property
    def baseline_similarity(self) -> float:
        """The cosine similarity that this model gives to unrelated texts."""
        return self._require_model().baseline_similarity

    def can_embed(self, text: str) -> bool:
        """Return whether the model is multilingual or `text` is mostly in Latin script.

        A Latin-only model gives all texts in another script nearly the same vector.
        """
        return self._require_model().is_multilingual or 5 * len(_NON_LATIN_CHARACTER.findall(text)) <= len(text)

    async def embed_query(self, text: str) -> FloatArray:
        """Return the vector of the search query `text`."""
        return np.asarray((await self.embed_query_tokens(text))[0])

    async def embed_query_tokens(self, text: str) -> FloatArray:
        """Return the vector of the query `text` in row 0, then one for each token if the model uses mean pooling.

        Calls with the same `text` within QUERY_CACHE_SECONDS share one inference.
        """
        model = self._require_model()
        loop = asyncio.get_running_loop()
        if text not in self._query_cache:
            self._query_cache[text] = loop.run_in_executor(
                None, partial(model.embed, model.query_prefix + text, per_token=True)
            )
            self._query_cache[text].add_done_callback(
                lambda _: loop.call_later(QUERY_CACHE_SECONDS, self._query_cache.pop, text)
            )
        return await asyncio.shield(self._query_cache[text])

    async def embed_passages(self, texts: Sequence[str]) -> FloatArray:
        """Return one row for each of the passages `texts`. Calls share one thread, so pass at most about 50."""
        return np.array([rows[0] for rows in await self.embed_with_sentences(texts)], np.float32)

    async def embed_with_sentences(self, texts: Sequence[str]) -> list[FloatArray]:
        """Return a matrix for each passage: its vector, then those of its sentences if it has several."""
        model = self._require_model()
        # No batching: a quantized model scales per batch, so a text's vector would depend on the other texts.
        return await asyncio.get_running_loop().run_in_executor(
            self._passage_executor, lambda: [model.embed(model.passage_prefix + text) for text in texts]
        )

    def _require_model(self) -> _Model:
        if self._model is None:
            raise EmbedderUnavailableError(self.load_error or "The embedding model is not loaded.")
        return self._model

    async def _load_model(self, name: str, *, fetch: bool) -> None:
        try:
            get_directory = _download_model if fetch else _find_model_directory
            self._model = await asyncio.to_thread(lambda: _Model(name, get_directory(name)))
            self.load_error = None
        except Exception as error:  # The hub, the tokenizer and the runtime share no exception class.
            if fetch:
                self._retry_at = time.monotonic() + RETRY_DELAY_SECONDS
                cause = " ".join(str(error.__cause__ or error).split())[:200]
                self.load_error = f"The embedding model {name} cannot be used: {cause}"
                log.warning("%s", self.load_error)


def _parse_local_directory(name: str) -> Path | None:
    return Path(name).expanduser() if name.startswith(("/", "~")) else None


def _find_model_directory(name: str) -> Path:
    """Return the local or cached directory of the model `name`. Raise FileNotFoundError if it is not cached."""
    if directory := _parse_local_directory(name):
        return directory
    from huggingface_hub import try_to_load_from_cache

    tokenizer_path = try_to_load_from_cache(name, "tokenizer.json")
    if not isinstance(tokenizer_path, str):
        raise FileNotFoundError(name)
    return Path(tokenizer_path).parent


def _download_model(name: str) -> Path:
    """Download the model `name`, unless it names a local directory, and return its directory."""
    if directory := _parse_local_directory(name):
        return directory
    import huggingface_hub as hub

    files = hub.model_info(name, timeout=15).siblings or []
    file_names = {file.rfilename for file in files}
    graph = next((graph for graph in _GRAPH_FILES if graph in file_names), None)
    if graph is None:
        raise FileNotFoundError("it has no ONNX file.")
    for file in file_names & {graph, _POOLING_CONFIG_FILE, _PROMPTS_CONFIG_FILE}:
        hub.hf_hub_download(name, file)
    # tokenizer.json comes last, because it marks the download as complete.
    return Path(hub.hf_hub_download(name, "tokenizer.json")).parent


class _Model:
    def __init__(self, name: str, directory: Path) -> None:
        graph = next((directory / graph for graph in _GRAPH_FILES if (directory / graph).is_file()), None)
        if graph is None:
            raise FileNotFoundError(f"{directory} has no ONNX file.")
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        tokenizer = Tokenizer.from_file(directory / "tokenizer.json")
        tokenizer.padding = None
        tokenizer.truncation = Truncation(MAX_TOKENS)
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        # Higher levels only help image models.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        self._session = onnxruntime.InferenceSession(str(graph), options, providers=["CPUExecutionProvider"])
        self._input_names = [model_input.name for model_input in self._session.get_inputs()]
        self._uses_cls_pooling = False
        # The E5 family needs these prefixes, and does not declare them.
        prompts = {"query": "query: ", "passage": "passage: "} if "e5-" in name.lower() else {}
        with suppress(FileNotFoundError):
            self._uses_cls_pooling = json.loads((directory / _POOLING_CONFIG_FILE).read_bytes()).get(
                "pooling_mode_cls_token", False
            )
        with suppress(FileNotFoundError):
            prompts = json.loads((directory / _PROMPTS_CONFIG_FILE).read_bytes()).get("prompts") or prompts
        self.query_prefix: str = prompts.get("query", "")
        self.passage_prefix: str = prompts.get("passage") or prompts.get("document", "")
        # The similarity of unrelated texts is near 0 for some models, and near 0.7 for others.
        first_vector, *other_vectors = (self.embed(text)[0] for text in _UNRELATED_TEXTS)
        self.baseline_similarity = max(float(np.mean(np.array(other_vectors) @ first_vector)), 0.0)
        self.is_multilingual = "[UNK]" not in self._tokenizer.tokenize("咖啡")

    def embed(self, text: str, *, per_token: bool = False) -> FloatArray:
        """Return unit vectors from one inference. Row 0 is that of the whole `text`.

        With mean pooling, a row follows for each token if `per_token`, or else for each sentence if there are several.
        """
        encoded = self._tokenizer.encode(text[: 10 * MAX_TOKENS].encode(errors="replace").decode())
        ids = np.array([encoded.ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        token_vectors = self._session.run(None, {name: inputs[name] for name in self._input_names})[0][0]
        if token_vectors.ndim == 1 or self._uses_cls_pooling:
            pooled = np.atleast_2d(token_vectors)[:1]
        elif per_token:
            pooled = np.vstack([token_vectors.mean(axis=0), token_vectors[1:-1]])
        else:
            tokens = self._tokenizer.decode_tokens(encoded)
            sentence_ends = [index + 1 for index, token in enumerate(tokens) if token in _SENTENCE_ENDS]
            sentences = [
                segment for segment in np.split(token_vectors, sentence_ends) if len(segment) >= MIN_SENTENCE_TOKENS
            ]
            sentences = sorted(sentences, key=len)[-MAX_SENTENCES:] if len(sentences) > 1 else []
            pooled = np.array([segment.mean(axis=0) for segment in (token_vectors, *sentences)])
        return np.asarray(pooled / np.maximum(np.linalg.norm(pooled, axis=1, keepdims=True), 1e-9), np.float32)
