"""The `backup` and `restore` commands."""

from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path

from harken import service
from harken.cli.commands import CommandGroup
from harken.cli.output import confirm_action, format_iso_time, print_line, print_warning
from harken.common.errors import HarkenError
from harken.common.home import Home, abbreviate_path
from harken.common.text import format_count


def register_commands(commands: CommandGroup) -> None:
    """Add `backup` and `restore` to `commands`."""
    parser = commands.add("backup", create_backup)
    parser.add_argument("path", metavar="PATH", nargs="?", help="a file or a folder (default: backups/ in the home)")
    parser.add_argument("--secrets", action="store_true", help="include the secrets that are kept in files")

    parser = commands.add("restore", restore_backup)
    parser.add_argument("file", metavar="FILE", type=Path, help="made by `harken backup`")


def create_backup(home: Home, arguments: Namespace) -> None:
    """Save the databases, the config and the skills in one archive. Harken may be running."""
    from harken import backup
    from harken.store.revocations import list_record_names

    if arguments.path:
        target = Path(arguments.path).expanduser().absolute()
    else:
        target = backup.get_backup_directory(home.create())
    if not arguments.path or arguments.path.endswith("/"):
        target.mkdir(0o700, parents=True, exist_ok=True)
    if target.is_dir():
        target = backup.build_timestamped_path(target, "harken", ".tar.gz")
    if not target.parent.is_dir():
        raise HarkenError(f"The directory {target.parent} does not exist.")
    directory = target.parent.resolve()
    if directory.is_relative_to(home.root) and not directory.is_relative_to(backup.get_backup_directory(home)):
        raise HarkenError("Inside the home, backups go in backups/.", "Omit PATH, or give one outside the home.")
    if target.exists() and not target.is_file():
        raise HarkenError(f"{target} is not a regular file.", "Give a file or a directory as PATH.")
    if target.exists() and not confirm_action(f"Replace {target}?", assume_yes=arguments.yes):
        raise HarkenError("No backup was made.")

    skipped_paths = backup.write_backup(
        home, target, include_secrets=arguments.secrets, revocation_records=list_record_names(home)
    )
    for path in skipped_paths:
        print_warning(
            f"Left out {abbreviate_path(path)}: "
            "it is unreadable, not a file, or a link that is circular or points to Harken's own data."
        )
    print_line(f"Backed up to {target} ({target.stat().st_size / 1e3:,.0f} kB).")
    if arguments.secrets:
        print_line("It holds the secrets kept in files, but not the keyring's.")
    else:
        print_line("Secrets are left out.")


def restore_backup(home: Home, arguments: Namespace) -> None:
    """Go back to a backup. The present state is set aside, and Harken starts paused."""
    import asyncio

    from harken import backup
    from harken.cli.restore import prepare_restore
    from harken.store.revocations import append_record

    with ExitStack() as stack:
        home.create()
        try:
            stack.enter_context(home.acquire_lock())
        except HarkenError as error:
            raise HarkenError(error.cause, "Stop it with `harken service stop`, then restore.") from None
        staged, manifest = stack.enter_context(backup.stage_backup(home, arguments.file.expanduser()))
        date_text = (format_iso_time(manifest.created_at) or "")[:16].replace("T", " ")
        prepared = asyncio.run(prepare_restore(home, staged, manifest, date_text))
        question = f"Go back to the backup of {date_text}? The present state is set aside."
        if home.store.exists() and not confirm_action(question, assume_yes=arguments.yes):
            raise HarkenError("Nothing was changed.")
        if prepared.record:
            append_record(home, prepared.record)
        conflict_directory = backup.build_timestamped_path(backup.get_backup_directory(home), "restored-files")
        added_count, conflict_count = backup.merge_saved_files(home, staged, conflict_directory)
        previous_state_directory = backup.install_staged_home(home, staged)
    print_line(
        f"Restored the backup of {date_text}. "
        f"What was here before is in {abbreviate_path(previous_state_directory)}.\n\n{prepared.summary}\n"
    )
    if added_count:
        print_line(f"Added {format_count(added_count, 'missing file')} to {abbreviate_path(home.files)}.")
    if conflict_count:
        print_line(
            f"Kept the present version of {format_count(conflict_count, 'file')} in {abbreviate_path(home.files)}. "
            f"The backup's is in {abbreviate_path(conflict_directory)}."
        )
    start_command = "harken service start" if service.get_installation(home).is_installed else "harken"
    print_line(f"Start Harken with `{start_command}`.")
