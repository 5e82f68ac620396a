"""The commands that send a request, and that list and answer notices."""

import os
from argparse import Namespace

from harken.cli.commands import DEFAULT_ROW_LIMIT, CommandGroup
from harken.cli.output import is_interactive, print_json, print_line
from harken.cli.run_stream import follow_run, print_notice
from harken.common.home import Home
from harken.rpc import methods
from harken.rpc.client import call_method


def register_commands(commands: CommandGroup) -> None:
    """Add `ask`, `inbox`, `reply`, `approve`, `deny` and `dismiss` to `commands`."""
    parser = commands.add("ask", send_request, supports_json=True)
    parser.add_argument("text", nargs="+", metavar="TEXT")
    parser.add_argument("--thread", type=int, help="continue this thread; `harken runs` shows the numbers")
    parser.add_argument("--scope", help="put the thread in workspace:NAME or project:NAME, whose memory it then uses")
    parser.add_argument("--file", action="append", default=[], metavar="PATH", help="send a file or a picture along")
    parser.add_argument("--plan", action="store_true", help="have it plan first, and wait for your approval")

    parser = commands.add("inbox", list_notices, default_limit=DEFAULT_ROW_LIMIT)
    parser.add_argument("--open", action="store_true", help="open ones only")

    parser = commands.add("reply", reply_to_notice, supports_json=True)
    parser.add_argument("id", type=int, metavar="ID")
    parser.add_argument("text", nargs="+", metavar="TEXT")
    parser.add_argument("--no-wait", action="store_true", help="leave the answer to the inbox")

    parser = commands.add("approve", approve_request)
    parser.add_argument("id", type=int, metavar="ID")
    parser.add_argument("--always", action="store_true", help="also grant it, within the limit that it states")

    parser = commands.add("deny", deny_request)
    parser.add_argument("id", type=int, metavar="ID")
    parser.add_argument("reason", nargs="*", metavar="REASON", help="the model is told this")

    commands.add("dismiss", dismiss_notices).add_argument("ids", type=int, nargs="+", metavar="ID")


def send_request(home: Home, arguments: Namespace) -> int:
    """Make one request, and print the answer."""
    text = " ".join(arguments.text)
    thread_id = arguments.thread
    if arguments.scope:
        thread_id = call_method(home, methods.MEMORY_PLACE, to=arguments.scope, thread=thread_id, title=text)["thread"]
    files = [os.path.abspath(os.path.expanduser(file)) for file in arguments.file]
    if arguments.plan:
        text = f"/plan {text}"
    return follow_run(home, methods.ASK, as_json=arguments.json, text=text, thread=thread_id, files=files)


def list_notices(home: Home, arguments: Namespace) -> None:
    """Show the notices."""
    notices = call_method(home, methods.INBOX, limit=arguments.limit, only_open=arguments.open)
    if arguments.json:
        print_json(notices)
        return
    for notice in notices:
        print_notice(notice)
    if not notices:
        print_line('The inbox is empty. Try `harken remind "in 1 minute" "stretch"`.')


def reply_to_notice(home: Home, arguments: Namespace) -> int:
    """Answer a notice, which continues its thread."""
    result = call_method(home, methods.REPLY, id=arguments.id, text=" ".join(arguments.text))
    if isinstance(result, str):  # The daemon handled the reply without a run, and this is its confirmation.
        print_line(result)
        return 0
    if arguments.no_wait:
        print_line("Sent. The answer will be in `harken inbox`.")
        return 0
    return follow_run(home, methods.FOLLOW, as_json=arguments.json, run=result)


def approve_request(home: Home, arguments: Namespace) -> int:
    """Allow what an approval shows."""
    run_id = call_method(home, methods.APPROVE, id=arguments.id, always=arguments.always)
    return _report_verdict(home, "Approved.", run_id)


def deny_request(home: Home, arguments: Namespace) -> int:
    """Refuse what an approval shows."""
    run_id = call_method(home, methods.DENY, id=arguments.id, reason=" ".join(arguments.reason))
    return _report_verdict(home, "Denied.", run_id)


def _report_verdict(home: Home, verdict: str, run_id: int | None) -> int:
    """Print `verdict`, follow the resumed run if on a terminal, and return the exit code."""
    print_line(f"{verdict} Run {run_id} goes on.")
    return follow_run(home, methods.FOLLOW, run=run_id) if is_interactive() else 0


def dismiss_notices(home: Home, arguments: Namespace) -> None:
    """Close notices without an answer."""
    for notice_id in arguments.ids:
        call_method(home, methods.DISMISS, id=notice_id)
