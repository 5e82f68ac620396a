"""The `memory import` and `memory export` commands."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from itertools import batched
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING

from harken.cli.commands import CommandGroup
from harken.cli.output import confirm_action, print_json, print_line, print_warning
from harken.common.errors import HarkenError
from harken.common.file_names import match_path
from harken.common.home import Home, write_atomically
from harken.common.text import format_count, replace_control_characters, truncate_line
from harken.common.text_decoding import DecodedText, decode_text
from harken.rpc import methods
from harken.rpc.client import call_method
from harken.rpc.protocol import MAX_REQUEST_BYTES

if TYPE_CHECKING:
    from harken_memory.exchange import Record

MAX_BATCH_LINES = 2000
PROGRESS_INTERVAL_SECONDS = 10


def register_commands(group: CommandGroup) -> list[ArgumentParser]:
    """Add `import` and `export` to the `memory` group, and return their parsers."""
    import_parser = group.add("import", import_memories, supports_json=True)
    import_parser.add_argument("file", metavar="FILE", help="JSONL or Markdown; - reads standard input")
    import_parser.add_argument("--encoding", help="such as cp1252, for a file that is not Unicode")

    export_parser = group.add("export", export_memories)
    export_parser.add_argument("file", metavar="FILE", nargs="?", default="-", help="default: standard output")
    export_parser.add_argument("--json", action="store_const", dest="format", const="jsonl", help="--format jsonl")
    export_parser.add_argument(
        "--format", choices=("jsonl", "markdown"), help="default: jsonl, or markdown for FILE.md"
    )
    return [import_parser, export_parser]


def import_memories(home: Home, arguments: Namespace) -> None:
    """Add the turns and facts of a file. Returns when they can be searched."""
    records = _read_lines(arguments.file, arguments.scope, arguments.encoding)
    results: list[tuple[int, bool]] = []
    for batch in split_into_batches(records):
        results += call_method(home, methods.MEMORY_IMPORT, lines=batch, scope=arguments.scope)
    _link_memories(home, records, [memory_id for memory_id, _ in results])
    _wait_for_index(home)

    added_count = sum(is_new for _, is_new in results)
    existing_count = len(results) - added_count
    if arguments.json:
        print_json({"added": added_count, "known": existing_count})
        return
    message = f"Imported {format_count(added_count, 'line')}."
    if existing_count:
        message += f" {existing_count:,} were there already."
    print_line(message)


def _link_memories(home: Home, records: list[Record], memory_ids: list[int]) -> None:
    """Recreate the `successor` and `origins` links among `records`, which were stored under `memory_ids`."""
    stored_records = list(zip(records, memory_ids, strict=True))
    new_ids = {record["id"]: memory_id for record, memory_id in stored_records if isinstance(record.get("id"), int)}
    linked_records = [
        (record, memory_id) for record, memory_id in stored_records if "origins" in record or "successor" in record
    ]
    for batch in batched(linked_records, MAX_BATCH_LINES, strict=False):
        successors = []
        origins = []
        for record, memory_id in batch:
            if record.get("successor") in new_ids:
                successors.append((memory_id, new_ids[record["successor"]]))
            origins += [(memory_id, new_ids[turn_id]) for turn_id in record.get("origins", []) if turn_id in new_ids]
        call_method(home, methods.MEMORY_LINK, successors=successors, origins=origins)


def _wait_for_index(home: Home) -> None:
    """Block until no memory awaits embedding. Print the progress on a terminal, and any failure of the embedder."""
    while True:
        progress = call_method(home, methods.MEMORY_INDEX, seconds=PROGRESS_INTERVAL_SECONDS)
        if not progress["waiting"]:
            break
        if sys.stderr.isatty():
            print_warning(f"{progress['waiting']:,} left to embed. They can be found by keywords already.")
    if progress["failure"]:
        print_warning(f"{progress['failure']} They are found by keywords until it can.")


def _read_lines(file_name: str, scope: str | None, encoding: str | None) -> list[Record]:
    """Return all records of the JSONL or Markdown file `file_name`, where `-` is standard input.

    Raise HarkenError if any record is invalid, so that nothing of such a file is stored.
    """
    from harken_memory import Refused, exchange

    content = (
        sys.stdin.buffer.read()
        if file_name == "-"
        else match_path(Path(file_name).expanduser().absolute()).read_bytes()
    )
    label = "standard input" if file_name == "-" else Path(file_name).name
    suffix = Path(file_name).suffix.lower()
    try:
        decoded = decode_text(content, encoding)
        _check_decoding(decoded, content)
        starts_with_object = decoded.text.lstrip().startswith("{")
        is_jsonl = suffix in (".jsonl", ".json", ".ndjson") or (suffix != ".md" and starts_with_object)
        return list(exchange.read_records(decoded.text, label, scope, is_markdown=not is_jsonl))
    except (HarkenError, Refused) as error:
        raise HarkenError(f"{file_name}: {error}", "Nothing was imported.") from None


def _check_decoding(decoded: DecodedText, content: bytes) -> None:
    """Raise HarkenError if `decoded` may be wrong, since wrong characters are hard to remove from memories."""
    if decoded.is_guessed:
        sample = truncate_line(next(line for line in decoded.text.split("\n") if not line.isascii()), 80)
        raise HarkenError(
            f"Its encoding was guessed as {decoded.encoding}, in which it reads {sample!r}.",
            f"If that is right, add --encoding {decoded.encoding}. Otherwise name the right encoding.",
        )
    try:
        content.decode(decoded.encoding)
    except UnicodeDecodeError as error:
        raise HarkenError(f"It is not valid {decoded.encoding} at byte {error.start:,}.") from None


def split_into_batches(lines: list[Record]) -> Iterator[list[Record]]:
    """Yield `lines` in batches that fit one request.

    A batch ends at MAX_BATCH_LINES, or once its JSON exceeds half of MAX_REQUEST_BYTES. The last one may be empty.
    """
    batch: list[Record] = []
    batch_bytes = 0
    for line in lines:
        batch.append(line)
        batch_bytes += len(dumps(line))
        if len(batch) == MAX_BATCH_LINES or batch_bytes > MAX_REQUEST_BYTES // 2:
            yield batch
            batch = []
            batch_bytes = 0
    yield batch


def export_memories(home: Home, arguments: Namespace) -> None:
    """Write out the memories of one scope, or of all, in a form that `import` reads."""
    from harken_memory import exchange

    def iter_records(page: list[Record]) -> Iterator[Record]:
        while page:
            yield from page
            page = call_method(home, methods.MEMORY_EXPORT, after=page[-1]["id"], scope=arguments.scope)

    first_page = call_method(home, methods.MEMORY_EXPORT, scope=arguments.scope)
    records = iter_records(first_page)
    path = Path(arguments.file).expanduser()
    default_format = "markdown" if path.suffix.lower() in (".md", ".markdown") else "jsonl"
    if (arguments.format or default_format) == "markdown":
        chunks = exchange.format_markdown(records)
    else:
        chunks = (dumps(record, ensure_ascii=False) + "\n" for record in records)
    if arguments.file == "-":
        sys.stdout.writelines(map(replace_control_characters, chunks) if sys.stdout.isatty() else chunks)
        return
    if path.exists() and not path.is_file():
        raise HarkenError(f"{path} is not a regular file.")
    if path.exists() and not confirm_action(f"Replace {path}?", assume_yes=arguments.yes):
        raise HarkenError("Nothing was exported.")
    write_atomically(path, "".join(chunks).encode())
    print_line(f"Exported to {path}.")
