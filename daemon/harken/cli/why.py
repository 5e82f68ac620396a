"""The `why` command, which prints the timeline of a run or notice, or the wakes of a mail or file."""

import os
from argparse import Namespace
from datetime import datetime
from typing import TYPE_CHECKING

from harken.cli.commands import CommandGroup
from harken.cli.output import format_relative_time, print_json, print_line
from harken.common.home import Home
from harken.common.text import truncate_line
from harken.rpc import methods
from harken.rpc.client import call_method

if TYPE_CHECKING:
    from harken.rpc.schemas.timeline import (
        NoticeCauseEntry,
        NoticeTimeline,
        RunTimeline,
        TimelineEntry,
        WakeExplanation,
    )


def register_commands(commands: CommandGroup) -> None:
    """Add `why` to `commands`."""
    subject_group = commands.add("why", explain_activity, supports_json=True).add_mutually_exclusive_group(
        required=True
    )
    subject_group.add_argument("run", type=int, nargs="?", metavar="RUN")
    subject_group.add_argument("--notice", type=int, metavar="ID")
    subject_group.add_argument("--mail", metavar="ID", help="a Message-ID, or words of the mail")
    subject_group.add_argument("--file", metavar="PATH")


def explain_activity(home: Home, arguments: Namespace) -> None:
    """Tell what woke a run and what it did, or why a mail or a file led to nothing."""
    result: list[WakeExplanation] | RunTimeline | NoticeTimeline
    if arguments.mail is not None:
        result = call_method(home, methods.WHY_MAIL, id=arguments.mail, timeout=None)
    elif arguments.file is not None:
        result = call_method(home, methods.WHY_FILE, path=os.path.abspath(os.path.expanduser(arguments.file)))
    elif arguments.notice is not None:
        result = call_method(home, methods.WHY_NOTICE, id=arguments.notice)
    else:
        result = call_method(home, methods.TIMELINE, run=arguments.run)
    if arguments.json:
        print_json(result)
    elif isinstance(result, list):
        print_line("\n\n".join(map(_format_wake_explanation, result)))
    else:
        print_line(_format_timeline(result))


def _format_wake_explanation(explanation: WakeExplanation) -> str:
    lines = [truncate_line(explanation["about"], 300)]
    for wake in explanation["wakes"]:
        line = f"  It woke {wake['routine']} {format_relative_time(wake['created'])}."
        if wake["category"]:
            line += f" It was sorted as {wake['category']}: {wake['reason']}"
        if wake["held"]:
            line += " It waits for the digest."
        if wake["run"]:
            line += f" Its run is {wake['outcome'] or wake['state']}: see `harken why {wake['run']}`."
        if wake["notice"]:
            line += f" You were told in notice {wake['notice']}."
        lines.append(line)
    lines += [f"  {reason}" for reason in explanation["reasons"]]
    return "\n".join(lines)


def _describe_entry(entry: TimelineEntry | NoticeCauseEntry) -> list[str]:
    """Return the label of `entry` followed by its lines of text, or an empty list if it is not shown."""
    match entry["kind"]:
        case "recalled":
            return ["recalled", *entry["memories"]]
        case "model":
            usage = f"{entry['name']}: {entry['input']:,} tokens in, {entry['output']:,} out, {entry['seconds']:.1f} s"
            return ["model", usage] if entry["input"] or entry["output"] else []
        case "call":
            decision_lines = [
                f"gate: {decision['verdict']} ({decision['rule']}) {decision['reason']}".strip()
                for decision in entry["decisions"]
            ]
            return [
                "call",
                f"{entry['operation']} {entry['about']}",
                *decision_lines,
                f"{entry['status']}: {entry['receipt'] or entry['result']}",
            ]
        case "notice":
            notice = entry["notice"]
            lines = [f"notice {notice['id']}: {notice['title']}"]
            if notice["verdict"]:
                lines.append(notice["verdict"])
            if notice["answer"]:
                lines.append(f"you: {notice['answer']}")
            if entry["held"]:
                lines.append(f"held back: {entry['held']}")
            return [notice["kind"], *lines]
        case "end":
            return [entry["outcome"] or "", entry["text"]]
        case _:
            labels = {"owner": "you", "wake": "woke", "words": "said"}
            return [labels.get(entry["kind"], ""), entry["text"]]


def _format_timeline(timeline: RunTimeline | NoticeTimeline) -> str:
    """Return the entries of `timeline` as text, followed by a summary if it belongs to a run."""
    if timeline["id"] is None:
        lines = ["No model had a part in this.\n"]
    else:
        lines = [f"Run {timeline['id']}, in thread {timeline['thread']}: {timeline['title']}\n"]
    for entry in timeline["entries"]:
        label, *texts = _describe_entry(entry) or [""]
        for index, text in enumerate(texts):
            prefix = f"{datetime.fromtimestamp(entry['time']).astimezone():%H:%M:%S}  {label}" if index == 0 else ""
            lines.append(f"{prefix:<22}{truncate_line(text, 600)}")
    if timeline["id"] is not None:
        lines += ["", *_format_run_summary(timeline)]
    return "\n".join(lines)


def _format_run_summary(run: RunTimeline) -> list[str]:
    state = f"{run['state']}, category: {run['category']}" if run["category"] else run["state"]
    cost = "no price" if run["dollars"] is None else f"${run['dollars']:.4f}"
    effects = f"{len(run['effects'])}; `harken undo {run['id']} --dry-run` lists them" if run["effects"] else ""
    text_by_label = {
        "state": state,
        "time": ", ".join(f"{phase} {seconds:.1f} s" for phase, seconds in run["seconds"].items()),
        "cost": f"{run['tokens'] or 0:,} tokens, {cost}",
        "outside": run["mark"],
        "versions": ", ".join(f"{name} {version}" for name, version in run["versions"].items()),
        "tasks": ", ".join(f"run {child_id}" for child_id in run["children"]),
        "effects": effects,
    }
    return [f"{label:<10}{text}" for label, text in text_by_label.items() if text]
