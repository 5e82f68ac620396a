"""The `import` command, which copies another assistant's data into the home."""

from argparse import Namespace
from functools import partial
from pathlib import Path

from harken.cli import daemon
from harken.cli.commands import CommandGroup
from harken.cli.memory_transfer import split_into_batches
from harken.cli.output import confirm_action, print_json, print_line, print_table, print_warning
from harken.common.errors import HarkenError, describe_error
from harken.common.home import Home
from harken.common.text import format_count
from harken.rpc import methods
from harken.rpc.client import call_method


def register_commands(commands: CommandGroup) -> None:
    """Add `import` to `commands`."""
    parser = commands.add("import", import_assistant, supports_json=True)
    parser.add_argument("assistant", type=str.lower, choices=("openclaw", "hermes", "nanobot"))
    parser.add_argument("path", nargs="?", metavar="PATH", help="its home (default: ~/.NAME)")
    parser.add_argument("--dry-run", action="store_true", help="only show the preview")
    parser.add_argument("--secrets", action="store_true", help="also put its MCP servers' secrets in the keyring")


def import_assistant(home: Home, arguments: Namespace) -> int:
    """Bring over another assistant's persona, memories, skills, jobs and MCP servers, after a preview."""
    from harken.importers import import_plan, readers
    from harken.security import secrets

    root = Path(arguments.path or f"~/.{arguments.assistant}").expanduser().absolute()
    source = readers.read_assistant_home(arguments.assistant, root)
    plan = import_plan.plan_import(home, arguments.assistant, source)
    rows = [(item.kind, "new" if item.apply else "there already", item.name) for item in plan.items]
    if plan.memories:
        rows.append(("memories", "those that are new", format_count(len(plan.memories), "note")))
    for name in plan.secrets:
        if arguments.secrets:
            rows.append(("secret", "to the keyring", name))
        else:
            plan.omissions.append(f"the secret {name}: pass --secrets, or run `harken secret set {name}`.")
    items = [{"kind": kind, "state": state, "name": name} for kind, state, name in rows]
    report = {"items": items, "left": plan.omissions}
    if not arguments.json:
        print_table(("what", "state", "name"), rows, f"{root} holds nothing to bring over.")
        print_line("\n".join(["\nNot carried:", *(f"  {line}" for line in plan.omissions), ""]))
    if arguments.dry_run or not rows:
        if arguments.json:
            print_json(report)
        return 0

    call_method(home, methods.STATUS)  # Importing memories needs the daemon, so fail before anything is written.
    if not confirm_action("Bring this over?", assume_yes=arguments.yes):
        raise HarkenError("Nothing was changed.")
    steps = [(item.name, item.apply) for item in plan.items if item.apply]
    if arguments.secrets:
        steps += [(name, partial(secrets.store_secret, home, name, value)) for name, value in plan.secrets.items()]
    failures = []
    for name, apply_step in steps:
        try:
            apply_step()
        except (HarkenError, OSError) as error:
            failures.append(f"{name} was not carried: {describe_error(error)}")
    added_count = 0
    for batch in split_into_batches([*plan.memories]):
        results = call_method(home, methods.MEMORY_IMPORT, lines=batch)
        added_count += sum(is_new for _, is_new in results)
    daemon.request_reload(home)

    for failure in failures:
        print_warning(failure)
    if arguments.json:
        print_json(report | {"memories_added": added_count, "failed": failures})
    else:
        print_line(
            f"Done, with {format_count(added_count, 'new note')}. "
            "Routines are paused: see `harken skills try NAME`, then `enable`."
        )
    return 1 if failures else 0
