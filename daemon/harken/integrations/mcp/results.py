"""Convert the result of an MCP tool to text."""

import json
from typing import Any

import mcp_types as types

from harken.common.redaction import redact_json


def format_tool_result(result: types.CallToolResult) -> str:
    """Return the content blocks of `result`, followed by its structured content unless they already hold that."""
    texts = [_format_block(block) for block in result.content]
    structured_content = result.structured_content
    if structured_content is not None and not _is_repeated(structured_content, texts):
        encoded_blobs = {blob for block in result.content if (blob := _get_encoded_blob(block))}
        displayed_content = redact_json(structured_content, lambda text: "[binary]" if text in encoded_blobs else text)
        texts.append(json.dumps(displayed_content, ensure_ascii=False))
    return "\n".join(texts)


def _format_block(block: types.ContentBlock) -> str:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ResourceLink):
        return f"[{block.name}: {block.uri}]"
    if not isinstance(block, types.EmbeddedResource):
        return f"[{block.mime_type}, which cannot be shown]"
    if isinstance(block.resource, types.TextResourceContents):
        return block.resource.text
    return f"[{block.resource.uri}, which is not text]"


def _get_encoded_blob(block: types.ContentBlock) -> str | None:
    if isinstance(block, types.ImageContent | types.AudioContent):
        return block.data
    if isinstance(block, types.EmbeddedResource) and isinstance(block.resource, types.BlobResourceContents):
        return block.resource.blob
    return None


def _is_repeated(structured_content: Any, texts: list[str]) -> bool:
    """Return whether `texts` hold all of `structured_content`.

    The SDKs wrap a value that is not an object under a single key, and give each item of a list a block of its own.
    """
    if not texts:
        return False
    parsed_texts = [_parse_json_or_keep(text) for text in texts]
    representations = [*texts, *parsed_texts, texts, parsed_texts]
    if structured_content in representations:
        return True
    is_wrapper = isinstance(structured_content, dict) and len(structured_content) == 1
    return is_wrapper and next(iter(structured_content.values())) in representations


def _parse_json_or_keep(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        return text
