"""The `remind` and `reminders` commands, which need no model."""

import os
import time
from argparse import Namespace
from typing import TYPE_CHECKING

from harken.cli.commands import DEFAULT_ROW_LIMIT, CommandGroup
from harken.cli.output import format_iso_time, format_relative_time, print_json, print_line, print_table
from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.rpc import methods
from harken.rpc.client import call_method

if TYPE_CHECKING:
    from harken.common.schedule import Schedule
    from harken.rpc.schemas.notices import CreatedReminder


def register_commands(commands: CommandGroup) -> None:
    """Add `remind` and `reminders` to `commands`."""
    parser = commands.add("remind", create_reminder, supports_json=True)
    parser.add_argument("when", metavar="WHEN", help='"friday at noon", "in 20 minutes", "every monday at 9am"')
    parser.add_argument("text", nargs="+", metavar="TEXT")
    parser.add_argument("--timezone", metavar="ZONE", help="the zone that WHEN is in (default: the config's)")
    parser.add_argument("--dry-run", action="store_true", help="show how WHEN is read, and store nothing")
    unless_group = parser.add_mutually_exclusive_group()
    unless_group.add_argument("--unless-mail", metavar="FROM", help="stay silent if mail from a matching address comes")
    unless_group.add_argument("--unless-file", metavar="GLOB", help="stay silent if such a file comes")
    unless_group.add_argument("--unless-webhook", metavar="NAME", help="stay silent if `harken wake NAME` is run")

    parser = commands.add("reminders", list_or_cancel_reminders, default_limit=DEFAULT_ROW_LIMIT)
    parser.add_argument("--cancel", type=int, metavar="ID")


def create_reminder(home: Home, arguments: Namespace) -> None:
    """Set a reminder."""
    zone = arguments.timezone
    if not zone:
        zone = _load_timezone(home) if arguments.dry_run else call_method(home, methods.TIMEZONE)
    from harken.common.schedule import DEFAULT_DEADLINE_HOUR, DEFAULT_HOUR, normalize_zone_name
    from harken.common.time_parser.locale_language import parse_local_schedule

    try:
        zone = normalize_zone_name(zone)
    except ValueError as error:
        raise HarkenError(f"{error}.") from None
    event_filter = _build_event_filter(arguments)
    schedule = parse_local_schedule(
        arguments.when, zone, time.time(), DEFAULT_DEADLINE_HOUR if event_filter else DEFAULT_HOUR
    )
    text = " ".join(arguments.text)
    if arguments.dry_run:
        reminder = _preview_reminder(schedule, text)
    else:
        reminder = call_method(home, methods.REMIND, schedule=schedule.serialize(), text=text, unless=event_filter)
    if arguments.json:
        print_json({**reminder, "due": format_iso_time(reminder["due"])})
    else:
        print_line(reminder["receipt"])


def _load_timezone(home: Home) -> str:
    from harken.config import loader

    return loader.load_effective_config(home).timezone


def _preview_reminder(schedule: Schedule, text: str) -> CreatedReminder:
    """Return the result that `--dry-run` prints for a reminder, without storing it."""
    from harken.common.schedule import format_timestamp

    due = schedule.find_next_due(time.time()) or schedule.start
    when = f"{schedule}, first on {format_timestamp(due, schedule.zone)}" if schedule.is_recurring else str(schedule)
    return {
        "id": None,
        "due": due,
        "text": text,
        "receipt": f"Would remind {'' if schedule.is_recurring else 'on '}{when}: {text}",
    }


def _build_event_filter(arguments: Namespace) -> dict[str, object] | None:
    """Return the wake rule of the `--unless-*` flag in `arguments`, or None if there is no such flag."""
    sender = arguments.unless_mail
    glob = arguments.unless_file
    webhook_name = arguments.unless_webhook
    if any(value is not None and not value.strip() for value in (sender, glob, webhook_name)):
        raise HarkenError("The value of --unless-mail, --unless-file or --unless-webhook is empty.")
    if glob:
        return {"files": glob if glob.startswith("~") else os.path.abspath(glob)}
    if sender:
        return {"mail": {"from": sender}}
    if webhook_name:
        return {"webhook": webhook_name}
    return None


def list_or_cancel_reminders(home: Home, arguments: Namespace) -> None:
    """Show the pending reminders and expectations, or cancel one."""
    if arguments.cancel is not None:
        description = call_method(home, methods.CANCEL_REMINDER, id=arguments.cancel)
        print_line(f"Cancelled: {description}")
        return
    reminders = call_method(home, methods.REMINDERS, limit=arguments.limit)
    if arguments.json:
        print_json([{**reminder, "due": format_iso_time(reminder["due"])} for reminder in reminders])
        return
    rows = [
        (
            reminder["id"],
            format_relative_time(reminder["due"]),
            reminder["when"],
            reminder["text"] + (f" (unless {reminder['unless']} comes)" if reminder["unless"] else ""),
        )
        for reminder in reminders
    ]
    print_table(("id", "next", "when", "text"), rows, "No reminder is pending. `harken remind WHEN TEXT` sets one.")
