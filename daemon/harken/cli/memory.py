"""The `memory` commands, which search, correct and erase memories."""

from argparse import Namespace
from typing import TYPE_CHECKING

from harken.cli import memory_transfer
from harken.cli.commands import DEFAULT_ROW_LIMIT, CommandGroup
from harken.cli.output import (
    confirm_action,
    format_iso_time,
    format_relative_time,
    is_interactive,
    print_json,
    print_line,
    print_table,
)
from harken.cli.search_queries import run_queries
from harken.common.errors import HarkenError
from harken.common.home import Home, abbreviate_path
from harken.common.text import truncate_line
from harken.rpc import methods
from harken.rpc.client import DEFAULT_TIMEOUT_SECONDS, call_method, call_with_params

if TYPE_CHECKING:
    from harken.rpc.protocol import RpcMethod
    from harken.rpc.schemas.memory import ErasureReport, MemoryJson

_SCOPE_HELP = "user, workspace:NAME, project:NAME or skill:NAME"
_ROLE_LABELS = {"source": "it came from here", "used": "used it", "later": "went on in that thread"}


def register_commands(commands: CommandGroup) -> None:
    """Add `memory` and its subcommands to `commands`."""
    group = commands.add_group("memory", "See and correct what Harken remembers.")
    add_parser = group.add("add", add_memory, supports_json=True)
    add_parser.add_argument("text", nargs="+", metavar="TEXT")
    add_parser.add_argument("--pin", action="store_true", help="put it in every prompt")

    search_parser = group.add("search", search_memories, default_limit=10)
    search_parser.add_argument("query", nargs="+", metavar="QUERY")

    list_parser = group.add("list", list_memories, default_limit=DEFAULT_ROW_LIMIT)
    list_parser.add_argument("--turns", action="store_true", help="what was said, word for word, instead of facts")
    list_parser.add_argument("--all", action="store_true", help="also the facts that are no longer true")

    id_commands = {
        "show": show_memory,
        "edit": edit_memory,
        "pin": pin_memory,
        "unpin": unpin_memory,
        "confirm": confirm_memory,
        "move": move_memory,
    }
    id_parsers = {name: group.add(name, command, supports_json=True) for name, command in id_commands.items()}
    for parser in id_parsers.values():
        parser.add_argument("id", type=int, metavar="ID")
    id_parsers["edit"].add_argument("text", nargs="+", metavar="TEXT")
    id_parsers["move"].add_argument("to", metavar="SCOPE", help=_SCOPE_HELP)

    forget_parser = group.add("forget", forget_memories, supports_json=True)
    forget_parser.add_argument("what", nargs="+", metavar="ID|TEXT", help="ids, or words that the memories hold")
    forget_parser.add_argument("--text", action="store_true", help="numbers are words to look for, not ids")
    forget_parser.add_argument("--undo", action="store_true", help="first undo what the runs that used it did")
    forget_parser.add_argument("--dry-run", action="store_true", help="only list what it would touch")

    place_parser = group.add("place", set_thread_scope, supports_json=True)
    place_parser.add_argument("thread", type=int, metavar="THREAD", help="`harken runs` shows the numbers")
    place_parser.add_argument("to", metavar="SCOPE", help="user, workspace:NAME or project:NAME")

    transfer_parsers = memory_transfer.register_commands(group)
    for parser in (add_parser, search_parser, list_parser, forget_parser, *id_parsers.values(), *transfer_parsers):
        parser.add_argument("--scope", help=_SCOPE_HELP)


def _format_memory(memory: MemoryJson) -> str:
    """Return the text of `memory`, with its speaker before it and its flags and end date after it."""
    text = memory["text"]
    if memory["speaker"]:
        text = f"{memory['speaker']}: {text}"
    if memory["outside"]:
        text += " (unconfirmed)"
    if memory["pinned"]:
        text += " (pinned)"
    if memory["until"]:
        end_date = (format_iso_time(memory["until"]) or "")[:10]
        text += f" ({'ended' if memory['over'] else 'until'} {end_date})"
    return text


def _print_memories(memories: list[MemoryJson]) -> None:
    rows = [
        (
            memory["id"],
            memory["scope"],
            format_relative_time(memory["time"]),
            truncate_line(memory["source"], 24),
            _format_memory(memory),
        )
        for memory in memories
    ]
    print_table(
        ("id", "scope", "when", "source", "text"), rows, "Nothing was found. `harken memory add TEXT` adds a fact."
    )


def _print_section(heading: str, lines: list[str]) -> None:
    """Print `heading` with the indented `lines` below it, or nothing if `lines` is empty."""
    if lines:
        print_line("\n".join([heading, *(f"  {line}" for line in lines)]))


def _format_memory_lines(memories: list[MemoryJson]) -> list[str]:
    return [f"{memory['id']}  {memory['scope']}  {truncate_line(_format_memory(memory), 300)}" for memory in memories]


def _change_memory(
    home: Home, arguments: Namespace, method: RpcMethod[MemoryJson], message_template: str, **params: object
) -> None:
    """Call `method`, and print the memory that it returns: as JSON, or as `message_template` filled with its keys."""
    memory = call_with_params(home, method, {"scope": arguments.scope, **params}, None, DEFAULT_TIMEOUT_SECONDS)
    if arguments.json:
        print_json(memory)
    else:
        print_line(f"Memory {memory['id']} " + message_template.format(**memory))


def add_memory(home: Home, arguments: Namespace) -> None:
    """Remember a fact."""
    _change_memory(
        home, arguments, methods.MEMORY_ADD, "is in {scope}.", text=" ".join(arguments.text), pinned=arguments.pin
    )


def search_memories(home: Home, arguments: Namespace) -> None:
    """Search the memories of one scope, or of all."""
    options = {"limit": arguments.limit, "scope": arguments.scope}
    run_queries(
        arguments,
        lambda query: call_method(home, methods.MEMORY_SEARCH, timeout=None, query=query, **options),
        _print_memories,
    )


def list_memories(home: Home, arguments: Namespace) -> None:
    """Show the newest facts."""
    options = {"limit": arguments.limit, "scope": arguments.scope, "turns": arguments.turns, "over": arguments.all}
    memories = call_method(home, methods.MEMORY_LIST, **options)
    if arguments.json:
        print_json(memories)
    else:
        _print_memories(memories)


def show_memory(home: Home, arguments: Namespace) -> None:
    """Show where a memory came from, how it changed, and which runs used it."""
    memory = call_method(home, methods.MEMORY_SHOW, id=arguments.id, scope=arguments.scope)
    if arguments.json:
        print_json(memory)
        return
    print_line(_format_memory(memory))
    print_line(
        f"A {memory['kind']} in {memory['scope']}, from {memory['source']}, {format_iso_time(memory['time'])}.", end=" "
    )
    print_line(f"Confidence {memory['confidence']:.0%}.")
    _print_section("Learnt from:", _format_memory_lines(memory["origins"]))
    _print_section("Learnt from it:", _format_memory_lines(memory["learnt"]))
    _print_section("History:", _format_memory_lines(memory["versions"]))
    run_lines = [f"run {run['id']}, {format_relative_time(run['created'])}: {run['title']}" for run in memory["runs"]]
    if run_lines:
        _print_section("Used by:", run_lines)
    else:
        print_line("No run has used it.")


def edit_memory(home: Home, arguments: Namespace) -> None:
    """Correct a fact. The old wording stays in its history."""
    _change_memory(
        home, arguments, methods.MEMORY_EDIT, "now says: {text}", id=arguments.id, text=" ".join(arguments.text)
    )


def pin_memory(home: Home, arguments: Namespace) -> None:
    """Put a fact in every prompt of its scope."""
    _change_memory(home, arguments, methods.MEMORY_PIN, "is pinned.", id=arguments.id)


def unpin_memory(home: Home, arguments: Namespace) -> None:
    """Recall a fact only when it is relevant."""
    _change_memory(home, arguments, methods.MEMORY_PIN, "is not pinned.", id=arguments.id, pinned=False)


def confirm_memory(home: Home, arguments: Namespace) -> None:
    """Vouch for a memory that came from outside text, so that it can be recalled."""
    _change_memory(home, arguments, methods.MEMORY_CONFIRM, "is confirmed: {text}", id=arguments.id)


def move_memory(home: Home, arguments: Namespace) -> None:
    """Move a fact to another scope."""
    _change_memory(home, arguments, methods.MEMORY_MOVE, "is in {scope}.", id=arguments.id, to=arguments.to)


def set_thread_scope(home: Home, arguments: Namespace) -> None:
    """Put a thread in a workspace or a project, whose memory it then reads and writes."""
    placement = call_method(home, methods.MEMORY_PLACE, thread=arguments.thread, to=arguments.to)
    if arguments.json:
        print_json(placement)
        return
    message = f"Thread {placement['thread']} is in {placement['scope']}."
    if placement["moved"]:
        message += f" {placement['moved']:,} of its memories moved there."
    print_line(message)


def forget_memories(home: Home, arguments: Namespace) -> None:
    """Erase a memory from everything that Harken keeps, and list what it had influenced."""
    has_ids = not arguments.text and all(token.isdecimal() and len(token) < 19 for token in arguments.what)
    ids = [int(token) for token in arguments.what] if has_ids else None
    text = "" if has_ids else " ".join(arguments.what)
    report = call_method(home, methods.MEMORY_FORGET, timeout=None, scope=arguments.scope, dry=True, ids=ids, text=text)
    if not arguments.json:
        _print_erasure_preview(report)
    if arguments.dry_run:
        if arguments.json:
            print_json(report)
        return
    if not confirm_action("Forget this for good?", assume_yes=arguments.yes):
        raise HarkenError("Nothing was forgotten.")
    should_undo = arguments.undo
    if _list_undoable_run_ids(report) and is_interactive() and not (arguments.yes or should_undo):
        should_undo = confirm_action("Undo what those runs did, too?", assume_yes=False)
    report = call_method(
        home, methods.MEMORY_FORGET, timeout=None, scope=arguments.scope, undo=should_undo, ids=ids, text=text
    )
    if arguments.json:
        print_json(report)
    else:
        _print_erasure_result(report, with_effects=should_undo)


def _print_erasure_result(report: ErasureReport, *, with_effects: bool) -> None:
    print_line("It is forgotten." + "".join(f" Run {run_id} was stopped." for run_id in report["stopped"]))
    if with_effects:
        undo_rows = [row for run in report["runs"] if run["role"] != "later" for row in run["effects"]]
        _print_section("Effects:", [f"{row['state']}: {row['effect']}. {row['why']}".strip() for row in undo_rows])
    undo_commands = [f"harken undo {run_id}" for run_id in _list_undoable_run_ids(report)]
    _print_section("These runs' effects stand. To reverse them:", undo_commands)
    _print_section("Still in other scopes:", _format_memory_lines(report["copies"]))
    unchanged_paths = [abbreviate_path(path) for path in report["left"]]
    _print_section("Still in your own files, which were not changed:", unchanged_paths)
    backup_paths = [abbreviate_path(path) for path in report["backups"]]
    _print_section("Backups may still hold it, as may those kept elsewhere:", backup_paths)


def _print_erasure_preview(report: ErasureReport) -> None:
    _print_section("To forget:", _format_memory_lines(report["memories"]))
    lines = []
    for run in report["runs"]:
        lines.append(
            f"run {run['id']} ({_ROLE_LABELS[run['role']]}), {format_relative_time(run['created'])}: {run['title']}"
        )
        lines += [f"  {effect['effect']} ({effect['state']})" for effect in run["effects"]]
    _print_section("Runs, with their effects:", lines)
    _print_section("Files that hold it; a copy kept for undo is deleted:", [*map(abbreviate_path, report["files"])])


def _list_undoable_run_ids(report: ErasureReport) -> list[int]:
    """Return the ids of the runs that have an undoable effect, apart from creating the erased memories."""
    return [
        run["id"]
        for run in report["runs"]
        if sum(effect["state"] == "undoable" for effect in run["effects"]) > run["remembered"]
    ]
