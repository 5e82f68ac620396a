"""Import and export memories as JSONL and Markdown. It needs no numpy, so that a client can parse a file itself."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime, tzinfo
from typing import Any

from harken_memory.records import Memory, Refused, check_scope, check_text

Record = dict[str, Any]

_RECORD_KEYS = {
    "text",
    "scope",
    "source",
    "kind",
    "thread",
    "speaker",
    "time",
    "until",
    "successor",
    "outside",
    "pinned",
    "confidence",
    "id",
    "origins",
}
_METADATA_COMMENT = re.compile(r"(.*?) ?<!-- (\{[^<\n]*\}) -->", re.S)


def serialize_memory(memory: Memory) -> Record:
    """Return the JSONL object of `memory`, without the keys whose value is None or False."""
    record = {
        "text": memory.text,
        "scope": memory.scope,
        "source": memory.source,
        "kind": memory.kind,
        "thread": memory.thread,
        "speaker": memory.speaker,
        "time": _format_timestamp(memory.time),
        "until": memory.until and _format_timestamp(memory.until),
        "successor": memory.successor,
        "outside": memory.outside,
        "pinned": memory.pinned,
        "confidence": memory.confidence,
        "id": memory.id,
    }
    return {key: value for key, value in record.items() if value is not None and value is not False}


def _format_timestamp(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp, UTC).isoformat()


def deserialize_memory(record: object, scope: str | None, zone: tzinfo | None) -> Memory:
    """Return the memory that the JSON `record` describes. Raise Refused if it is invalid.

    Without a `kind`, a record with a speaker or a thread is a turn, and any other is a fact. `scope` overrides that of
    the record. A time without an offset is in `zone`.
    """
    fields = _normalize_record(record)
    if not isinstance(fields.get("text"), str):
        raise Refused("It has no `text`.")
    thread = _parse_label(fields, "thread")
    speaker = _parse_label(fields, "speaker")
    kind = fields.get("kind", "turn" if thread or speaker else "fact")
    if kind not in ("fact", "turn"):
        raise Refused("`kind` must be fact or turn.")
    for key, expected_type in {"outside": bool, "pinned": bool, "confidence": int | float, "successor": int}.items():
        if key in fields and not isinstance(fields[key], expected_type):
            raise Refused(f"`{key}` must be {'true or false' if expected_type is bool else 'a number'}.")
    origins = fields.get("origins", [])
    if not (isinstance(origins, list) and all(isinstance(turn_id, int) for turn_id in origins)):
        raise Refused("`origins` must be a list of ids.")
    if not 0 <= fields.get("confidence", 1) <= 1:
        raise Refused("`confidence` must be between 0 and 1.")
    return Memory(
        check_text(fields["text"], kind),
        check_scope(scope or str(fields.get("scope", "user"))),
        _parse_label(fields, "source") or "an import",
        kind,
        thread,
        speaker,
        _parse_timestamp(fields.get("time", datetime.now(UTC).timestamp()), zone),
        _parse_timestamp(fields["until"], zone) if "until" in fields else None,
        outside=fields.get("outside", False),
        pinned=fields.get("pinned", False) and kind == "fact",
        confidence=fields.get("confidence", 1.0),
    )


def _normalize_record(record: object) -> Record:
    """Return the known, non-empty fields of `record` with lower-case keys. Raise Refused if it is no mapping."""
    if not isinstance(record, Mapping):
        raise Refused("It must be a JSON object with a `text`.")
    fields = {str(key).strip().lower(): value for key, value in record.items() if value not in (None, "")}
    return {key: value for key, value in fields.items() if key in _RECORD_KEYS}


def _parse_label(record: Record, key: str) -> str | None:
    if key in record and (isinstance(record[key], list | dict) or len(str(record[key])) > 1000):
        raise Refused(f"`{key}` must be a text of up to 1,000 characters.")
    return str(record[key]).encode(errors="replace").decode() if key in record else None


def _parse_timestamp(value: object, zone: tzinfo | None) -> float:
    try:
        if isinstance(value, int | float) and math.isfinite(value):
            parsed = datetime.fromtimestamp(value, UTC)
        else:
            parsed = datetime.fromisoformat(str(value).strip().upper().replace("/", "-"))
        if 1900 <= parsed.year < 3000:
            return (parsed if parsed.tzinfo else parsed.replace(tzinfo=zone)).timestamp()
    except ValueError, OverflowError, OSError:
        pass
    raise Refused(f"{value!r:.60} is not a time such as 2026-03-01T14:30:00.")


def read_records(text: str, file_name: str, scope: str | None, *, is_markdown: bool) -> Iterator[Record]:
    """Yield the validated records of the JSONL or Markdown `text`. Raise Refused at the first invalid line.

    A record without a source gets `file_name` and its line number. `scope` replaces that of a record for validation
    only.
    """
    if scope is not None:
        check_scope(scope)
    numbered_records = _read_markdown(text) if is_markdown else _read_jsonl(re.split(r"\r\n|\r|\n", text))
    for line_number, record in numbered_records:
        try:
            deserialize_memory(record, scope, UTC)
        except Refused as error:
            raise Refused(f"Line {line_number}: {error}") from None
        yield {"source": f"{file_name}:{line_number}"} | _normalize_record(record)


def _read_jsonl(lines: Iterable[str]) -> Iterator[tuple[int, object]]:
    """Yield the line number and the JSON value of each non-blank line."""
    for line_number, text in enumerate(lines, 1):
        if text.strip():
            try:
                yield line_number, json.loads(text)
            except ValueError, RecursionError:
                raise Refused(f"Line {line_number}: It is not JSON. Each line must hold one object.") from None


def format_markdown(records: Iterable[Record]) -> Iterator[str]:
    """Yield a Markdown document in chunks, with one list item for each of `records`.

    A heading starts at each change of scope, or of thread for turns. All fields but `text` go in an HTML comment.
    """
    yield "# Memories\n"
    heading = None
    for record in records:
        metadata = {key: value for key, value in record.items() if key != "text"}
        is_turn = record["kind"] == "turn"
        title = record["scope"] + (f", thread {' '.join(record.get('thread', '').split())}" if is_turn else "")
        if title != heading:
            heading = title
            yield f"\n## {heading}\n\n"
        text = _format_item_prefix(metadata) + re.sub(r"\r\n|\r|\n", r"\g<0>  ", record["text"])
        comment = json.dumps(metadata).replace("<", "\\u003c").replace(">", "\\u003e")
        yield f"- {text} <!-- {comment} -->\n"


def _format_item_prefix(metadata: Record) -> str:
    """Return the speaker and the expiry date that precede the text of a list item."""
    speaker = " ".join(str(metadata.get("speaker", "")).split())
    prefix = f"**{speaker}:** " if speaker else ""
    if "until" in metadata:
        prefix += f"(until {metadata['until']!s:.10}) "
    return prefix


def _read_markdown(source: str) -> Iterator[tuple[int, object]]:
    """Yield the records that `format_markdown` wrote unchanged, and any other note as a fact with its context."""
    from harken_memory.markdown_notes import read_notes

    for note in read_notes(source):
        match = _METADATA_COMMENT.fullmatch(note.text) if note.is_exported else None
        if match is None:
            yield note.line_number, {"text": note.format_text()}
            continue
        try:
            metadata = json.loads(match[2])
        except ValueError, RecursionError:
            raise Refused(f"Line {note.line_number}: Its comment is not JSON.") from None
        yield note.line_number, metadata | {"text": match[1].removeprefix(_format_item_prefix(metadata))}
