"""Refer to a text by where it is stored, so that it can be read from a backup once it has been erased here."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from harken.store import Sql
from harken.store.erasure import ERASED_PLACEHOLDER, PatternsByText
from harken.store.id_inventory import RowIdentity

Table = Literal["memories", "wakes", "steps", "notices", "jobs", "runs"]

# For each table: its column of text, and its column with the creation time. `memories` is in memory.db.
COLUMNS: dict[Table, tuple[str, str]] = {
    "memories": ("text", "time"),
    "wakes": ("text", "created"),
    "steps": ("data", "created"),
    "notices": ("body", "created"),
    "jobs": ("text", "created"),
    "runs": ("answer", "created"),
}
MAX_LOCATIONS = 3  # For each text and table. The oldest rows are used, since the most backups contain them.


@dataclass(frozen=True)
class TextLocation:
    """The span from `start` to `end` in the flattened text column of one row."""

    table: Table
    row: RowIdentity
    value_length: int  # Detects a value that has changed, in which the offsets would select other text.
    start: int
    end: int


def _iterate_strings(value: object) -> Iterator[str]:
    """Yield the strings in `value`, decoding JSON at any depth, since JSON escapes non-ASCII characters."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iterate_strings(item)


def _flatten_value(value: object) -> str:
    return "\0".join(_iterate_strings(value))


def locate_in_rows(
    table: Table, rows: Iterable[tuple[int, float, str]], patterns: PatternsByText
) -> list[TextLocation]:
    """Return where `patterns` first match in `rows`, each of which is an id, a creation time and a value."""
    texts_by_length = sorted(patterns, key=len, reverse=True)
    pattern = re.compile("|".join(patterns[text] for text in texts_by_length) or "(?!)", re.I)
    location_counts = Counter[str]()
    locations = []
    for row_id, created_at, value in rows:
        text = _flatten_value(value)
        spans_by_text = {match[0].casefold(): match.span() for match in pattern.finditer(text)}
        for matched_text, span in spans_by_text.items():
            location_counts[matched_text] += 1
            if location_counts[matched_text] <= MAX_LOCATIONS:
                locations.append(TextLocation(table, (row_id, created_at), len(text), *span))
    return locations


async def locate_in_store(db: Sql, patterns: PatternsByText) -> list[TextLocation]:
    """Return where `patterns` first match in each table of harken.db."""
    # A run of ASCII letters and digits is stored unescaped, so it can preselect the rows.
    substrings = json.dumps([max(re.findall(r"[a-z0-9]*", text.lower()), key=len) for text in patterns])
    locations = []
    for table, (text_column, time_column) in COLUMNS.items():
        if table == "memories":
            continue
        rows = await db.fetch_all(
            f"""SELECT id, {time_column}, {text_column} FROM {table} WHERE EXISTS (
                SELECT 1 FROM json_each(?) WHERE instr(lower({table}.{text_column}), value)) ORDER BY id""",
            substrings,
        )
        locations += locate_in_rows(table, ((row[0], row[1], row[2]) for row in rows), patterns)
    return locations


async def read_texts(store_db: Sql, memory_db: Sql, locations: Sequence[TextLocation]) -> list[str]:
    """Return the distinct texts at those of `locations` whose rows exist unchanged."""
    texts = []
    for location in locations:
        text_column, time_column = COLUMNS[location.table]
        db = memory_db if location.table == "memories" else store_db
        query = f"SELECT {text_column} FROM {location.table} WHERE id = ? AND {time_column} = ?"
        value = _flatten_value(await db.fetch_value(query, *location.row))
        if len(value) == location.value_length:
            texts.append(value[location.start : location.end])
    return [text for text in dict.fromkeys(texts) if text != ERASED_PLACEHOLDER]
