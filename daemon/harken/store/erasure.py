"""Erasure of forgotten text from the store, which is the only exception to its append-only rule."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from harken.store import Sql

ERASED_PLACEHOLDER = "[forgotten]"
MAX_IDENTIFIER_LENGTH = 20  # The maximum length of the name of a state or an operation.

# The columns and JSON keys that hold free text. A single word is erased only there, because elsewhere it can be the
# name of a state or an operation.
_FREE_TEXT_KEYS = frozenset(
    {"text", "content", "args", "title", "body", "answer", "summary", "receipt", "preview", "options", "goal", "tasks"}
    | {"recalled_texts", "reminder"}
)
_DETAILS_ENUM_KEYS = ("type", "changes")  # The keys of a result's details whose values are names, and never text.
# These tables mirror the owner's files and decisions.
_EXEMPT_TABLE_PREFIXES = ("sqlite_", "skill", "findable", "grants", "files", "deliveries")
_IDENTIFIER_COLUMNS = ("key", "call", "name")
# The rows that belong to a thread, and can therefore paraphrase what its runs were shown.
_THREAD_CONDITIONS = {
    "threads": "id IN (SELECT value FROM json_each(?1))",
    **dict.fromkeys(("runs", "wakes", "notices", "plans"), "thread IN (SELECT value FROM json_each(?1))"),
    **dict.fromkeys(
        ("steps", "effects"), "run IN (SELECT id FROM runs WHERE thread IN (SELECT value FROM json_each(?1)))"
    ),
}


PatternsByText = Mapping[str, str]  # The regular expression that matches each text.


def _compile_patterns(patterns: PatternsByText, *, include_single_words: bool) -> re.Pattern[str]:
    """Return one case-insensitive pattern for all of `patterns`, which prefers the longest text.

    Without `include_single_words`, omit the words that are short enough to be identifiers.
    """
    texts = [
        text for text in patterns if include_single_words or len(text.split()) > 1 or len(text) > MAX_IDENTIFIER_LENGTH
    ]
    alternatives = "|".join(patterns[text] for text in sorted(texts, key=len, reverse=True))
    return re.compile(alternatives or "(?!)", re.I)


class _Eraser:
    """A callable that returns a value with each match replaced by ERASED_PLACEHOLDER, in JSON at any depth."""

    def __init__(self, patterns: PatternsByText) -> None:
        self._free_text_pattern = _compile_patterns(patterns, include_single_words=True)
        self._structured_pattern = _compile_patterns(patterns, include_single_words=False)
        self._normalized_texts = [" ".join(text.split()) for text in patterns]

    def __call__(self, value: Any, *, is_free_text: bool) -> Any:
        if isinstance(value, dict):
            return {key: self._erase_member(key, item, is_free_text=is_free_text) for key, item in value.items()}
        if isinstance(value, list):
            return [self(item, is_free_text=is_free_text) for item in value]
        if not isinstance(value, str):
            return value
        if value.startswith(("{", "[")):
            with suppress(ValueError, RecursionError):
                parsed = json.loads(value)
                erased = self(parsed, is_free_text=is_free_text)
                return value if erased == parsed else json.dumps(erased)
        if len(value) > 40 and value.endswith("…") and any(value[-30:-1] in text for text in self._normalized_texts):
            return ERASED_PLACEHOLDER  # The value is a title truncated from one of the texts.
        pattern = self._free_text_pattern if is_free_text else self._structured_pattern
        return pattern.sub(ERASED_PLACEHOLDER, value)

    def _erase_member(self, key: str, value: Any, *, is_free_text: bool) -> Any:
        """Erase the value of the JSON object member `key`. `is_free_text` applies to the enclosing object."""
        if key == "details" and not is_free_text and isinstance(value, dict):
            return {name: self(item, is_free_text=name not in _DETAILS_ENUM_KEYS) for name, item in value.items()}
        return self(value, is_free_text=is_free_text or key in _FREE_TEXT_KEYS)


async def erase_texts(
    tx: Sql, global_patterns: PatternsByText, thread_ids: list[int], thread_patterns: PatternsByText
) -> set[int]:
    """Replace the matches of `global_patterns` in all tables, and of `thread_patterns` in `thread_ids`.

    Each match becomes ERASED_PLACEHOLDER. Exempt tables are skipped. Return the run ids of the changed rows.
    """
    changed_run_ids: set[int] = set()
    # JSON escapes non-ASCII characters, so only a sequence of ASCII letters and digits is certain to be stored as is.
    substrings = [max(re.findall(r"[a-z0-9]*", text.lower()), key=len) for text in global_patterns]
    for table in await tx.fetch_column("SELECT name FROM pragma_table_list WHERE schema = 'main' AND type = 'table'"):
        table_info = await tx.fetch_all("SELECT name, type, pk FROM pragma_table_info(?) ORDER BY pk", table)
        columns = [
            column["name"]
            for column in table_info
            if column["type"] == "TEXT" and not column["pk"] and column["name"] not in _IDENTIFIER_COLUMNS
        ]
        if table.startswith(_EXEMPT_TABLE_PREFIXES) or not columns:
            continue
        key_columns = [column["name"] for column in table_info if column["pk"]] or ["rowid"]
        if table in _THREAD_CONDITIONS:
            eraser = _Eraser(thread_patterns)
            condition = _THREAD_CONDITIONS[table]
            changed_run_ids |= await _erase_rows(tx, table, key_columns, columns, condition, thread_ids, eraser)
        eraser = _Eraser(global_patterns)
        contains_sql = " OR ".join(f'instr(lower("{table}"."{column}"), needle.value)' for column in columns)
        condition = f"EXISTS (SELECT 1 FROM json_each(?1) needle WHERE {contains_sql})"
        changed_run_ids |= await _erase_rows(tx, table, key_columns, columns, condition, substrings, eraser)
    return changed_run_ids


async def _erase_rows(
    tx: Sql,
    table: str,
    key_columns: list[str],
    columns: list[str],
    condition: str,
    condition_values: Sequence[object],
    eraser: _Eraser,
) -> set[int]:
    """Apply `eraser` to `columns` in the rows that meet `condition`, and return the run ids of the changed rows.

    `condition_values` is bound to the parameter of `condition` as a JSON array.
    """
    changed_run_ids = set()
    key_sql = ", ".join(f'"{name}"' for name in key_columns)
    key_condition = f"({key_sql}) = ({', '.join('?' * len(key_columns))})"
    for key in await tx.fetch_all(f'SELECT {key_sql} FROM "{table}" WHERE {condition}', json.dumps(condition_values)):
        (row,) = await tx.fetch_all(f'SELECT * FROM "{table}" WHERE {key_condition}', *key)
        for column in columns:
            erased = eraser(row[column], is_free_text=column in _FREE_TEXT_KEYS)
            if erased != row[column]:
                await tx.execute(f'UPDATE "{table}" SET "{column}" = ? WHERE {key_condition}', erased, *key)
                changed_run_ids.add(dict(row).get("run"))
    return {run_id for run_id in changed_run_ids if run_id}
