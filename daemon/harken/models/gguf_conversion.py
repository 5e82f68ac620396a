"""Convert the bfloat16 safetensors weights of a SmolLM model to a 4-bit GGUF file, with only `gguf` and numpy."""

import json
import os
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType
from numpy.typing import NDArray
from tqdm import tqdm

from harken.common.errors import HarkenError

QUANTIZATION_CHUNK_ROWS = 256

# llama.cpp's architecture and pre-tokenizer name, by `model_type`.
_FAMILIES = {"smollm3": (gguf.MODEL_ARCH.SMOLLM3, "llama-bpe"), "llama": (gguf.MODEL_ARCH.LLAMA, "smollm")}


def convert_to_gguf(source_directory: Path, output_path: Path) -> None:
    """Convert the Hugging Face model in `source_directory`, and write it atomically to `output_path`.

    Raise HarkenError for an unsupported model type, or for a tensor that is not BF16.
    """
    config = json.loads((source_directory / "config.json").read_bytes())
    if config["model_type"] not in _FAMILIES:
        raise HarkenError(f"A {config['model_type']} model cannot be converted.", "Use a prebuilt GGUF file.")
    architecture, pre_tokenizer = _FAMILIES[config["model_type"]]
    partial_path = output_path.with_suffix(f".{os.getpid()}.part")
    writer = gguf.GGUFWriter(partial_path, gguf.MODEL_ARCH_NAMES[architecture])
    _add_network_metadata(writer, config)
    _add_tokenizer_metadata(writer, source_directory, config, pre_tokenizer)
    name_map = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    tensors = {
        name_map.get_name(name, (".weight",)) or name: bits for name, bits in _map_tensors(source_directory).items()
    }
    for name, bits in tensors.items():
        quantization = _select_quantization(name, bits)
        block_size, block_bytes = gguf.GGML_QUANT_SIZES[quantization]
        writer.add_tensor_info(name, bits.shape, np.dtype("f4"), bits.size // block_size * block_bytes, quantization)
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for name, bits in tqdm(tensors.items(), "Building the model file", unit=" tensors", disable=None):
            writer.write_tensor_data(
                _quantize_tensor(_interleave_rotary_rows(name, bits, config), _select_quantization(name, bits))
            )
        writer.close()
        partial_path.replace(output_path)
    finally:
        partial_path.unlink(missing_ok=True)


def _map_tensors(source_directory: Path) -> dict[str, NDArray[np.uint16]]:
    """Memory-map the raw bits of every tensor. A safetensors file is a 64-bit length, a JSON index and the data."""
    tensors: dict[str, NDArray[np.uint16]] = {}
    for path in sorted(source_directory.glob("*.safetensors")):
        content = np.memmap(path, np.uint8, "r")
        data_offset = 8 + int.from_bytes(content[:8].tobytes(), "little")
        for name, entry in json.loads(content[8:data_offset].tobytes()).items():
            if name == "__metadata__":
                continue
            if entry["dtype"] != "BF16":
                raise HarkenError(f"{name} in {path.name} is {entry['dtype']}, and only BF16 can be converted.")
            start, end = entry["data_offsets"]
            tensors[name] = (
                np.asarray(content[data_offset + start : data_offset + end]).view("<u2").reshape(entry["shape"])
            )
    return tensors


def _select_quantization(name: str, bits: NDArray[np.uint16]) -> GGMLQuantizationType:
    if bits.ndim == 1:
        return GGMLQuantizationType.F32
    # The embedding needs more precision, because it is also the output layer.
    return GGMLQuantizationType.Q8_0 if name.startswith("token_embd") else GGMLQuantizationType.Q4_0


def _interleave_rotary_rows(name: str, bits: NDArray[np.uint16], config: dict[str, Any]) -> NDArray[np.uint16]:
    """Interleave the two halves of each rotary head of a query or key tensor, as llama.cpp expects."""
    head_count_key = {"attn_q": "num_attention_heads", "attn_k": "num_key_value_heads"}.get(name.split(".")[-2])
    if head_count_key is None:
        return bits
    row_indexes = np.arange(len(bits)).reshape(config[head_count_key], 2, -1).transpose(0, 2, 1)
    return bits[row_indexes.ravel()]


def _quantize_tensor(bits: NDArray[np.uint16], quantization: GGMLQuantizationType) -> NDArray[Any]:
    chunks = [bits] if bits.ndim == 1 else np.array_split(bits, -(-len(bits) // QUANTIZATION_CHUNK_ROWS))
    # A bfloat16 is the upper half of a float32.
    return np.concatenate(
        [gguf.quantize((chunk.astype(np.uint32) << 16).view(np.float32), quantization) for chunk in chunks]
    )


def _add_network_metadata(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    for add_field, config_key in (
        (writer.add_context_length, "max_position_embeddings"),
        (writer.add_block_count, "num_hidden_layers"),
        (writer.add_embedding_length, "hidden_size"),
        (writer.add_feed_forward_length, "intermediate_size"),
        (writer.add_head_count, "num_attention_heads"),
        (writer.add_head_count_kv, "num_key_value_heads"),
        (writer.add_layer_norm_rms_eps, "rms_norm_eps"),
        (writer.add_rope_freq_base, "rope_theta"),
    ):
        add_field(config[config_key])


def _add_tokenizer_metadata(
    writer: gguf.GGUFWriter, source_directory: Path, config: dict[str, Any], pre_tokenizer: str
) -> None:
    tokenizer = json.loads((source_directory / "tokenizer.json").read_bytes())
    tokens = [f"[PAD{token_id}]" for token_id in range(config["vocab_size"])]
    token_types = [gguf.TokenType.NORMAL] * len(tokens)
    for token, token_id in tokenizer["model"]["vocab"].items():
        tokens[token_id] = token
    for added_token in tokenizer["added_tokens"]:
        tokens[added_token["id"]] = added_token["content"]
        # Control tokens are never printed, and <tool_call> has to be.
        token_types[added_token["id"]] = (
            gguf.TokenType.CONTROL if added_token["special"] else gguf.TokenType.USER_DEFINED
        )
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list(tokens)
    writer.add_token_types(token_types)
    writer.add_token_merges(
        [merge if isinstance(merge, str) else " ".join(merge) for merge in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    if template := json.loads((source_directory / "tokenizer_config.json").read_bytes()).get("chat_template"):
        writer.add_chat_template(template)
