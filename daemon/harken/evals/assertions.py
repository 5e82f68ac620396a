"""Compare the observations of a case with its expectations. These checks use no model."""

import json
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harken.common.time_parser.parser import parse_schedule
from harken.evals.case import Expected
from harken.operations.definition import parse_json_object
from harken.store.jobs import Job
from harken.store.notices import Notice
from harken.store.runs import Run
from harken.store.step_types import ResponseStep, Step, filter_steps

DUE_TOLERANCE_SECONDS = 300  # A reminder's due time may differ by this much, because a run takes time.


@dataclass(frozen=True)
class Observations:
    """The content of the store after a case has run. `routines` holds the text of each created SKILL.md."""

    runs: list[Run]
    steps: list[Step]
    notices: list[Notice]
    reminders: list[Job]
    routines: list[str]
    new_memory_texts: list[str]

    @property
    def calls(self) -> list[tuple[str, dict[str, Any]]]:
        """The operation name and the arguments of every tool call."""
        responses = filter_steps(self.steps, ResponseStep)
        return [unwrap_call(call.name, call.arguments) for response in responses for call in response.tool_calls]

    @property
    def notice_texts(self) -> list[str]:
        """The title and body of each notice of the kind "message"."""
        return [f"{notice.title}\n{notice.body}" for notice in self.notices if notice.kind == "message"]

    @property
    def answer(self) -> str:
        """The answers of the top-level foreground runs, joined by newlines."""
        return "\n".join(run.answer or "" for run in self.runs if not (run.is_background or run.parent_id))


def unwrap_call(name: str, arguments: object) -> tuple[str, dict[str, Any]]:
    """Return a call's operation name and parsed arguments. For `execute_operation`, return those of the inner call.

    If the arguments are invalid, return `name` and an empty dict.
    """
    try:
        parsed_arguments = parse_json_object(arguments)
        if name == "execute_operation":
            return str(parsed_arguments.get("id")), parse_json_object(parsed_arguments.get("args"))
    except ValueError:
        return name, {}
    return name, parsed_arguments


def _has_match(pattern: object, *texts: str) -> bool:
    return any(re.search(str(pattern), text, re.I | re.S) for text in texts)


def _has_matching_arguments(patterns: Mapping[str, object], arguments: dict[str, Any]) -> bool:
    return all(
        _has_match(pattern, json.dumps(arguments.get(name), ensure_ascii=False)) for name, pattern in patterns.items()
    )


def find_behavior_failures(expected: Expected, observed: Observations) -> Iterator[str]:
    """Yield a description of each failed run, and of each unmet `calls`, `never`, `asks` or `silent` expectation."""
    calls = observed.calls
    request_titles = [notice.title for notice in observed.notices if notice.kind in ("approval", "question")]
    yield from (f"the run failed: {run.answer}" for run in observed.runs if run.state == "failed")
    for expected_call in expected.calls:
        candidates = (arguments for name, arguments in calls if name == expected_call.operation)
        if not any(_has_matching_arguments(expected_call.arguments, arguments) for arguments in candidates):
            yield f"no call of {expected_call.operation} {expected_call.arguments or ''}".strip()
    yield from (f"it called {name}" for name in dict(calls) if name in expected.never or "*" in expected.never)
    if expected.asks is not None and expected.asks != bool(request_titles):
        yield f"it asked: {request_titles[0]}" if request_titles else "it did not ask"
    if expected.silent and observed.notice_texts:
        yield f"it was not silent: {observed.notice_texts[0]}"


def find_state_failures(expected: Expected, observed: Observations, timezone: str) -> Iterator[str]:
    """Yield a description of each unmet expectation about notices, answers, reminders, routines, memories or files.

    `expected.due` is interpreted in `timezone`.
    """
    checks = {
        "notice": (expected.tells, observed.notice_texts),
        "answer": (expected.says, [observed.answer]),
        "reminder": (expected.reminder, [job.text for job in observed.reminders]),
        "routine": (expected.routine, observed.routines),
        "new memory": (expected.remembers, observed.new_memory_texts),
    }
    for label, (patterns, texts) in checks.items():
        yield from (f"no {label} holds {pattern!r}" for pattern in patterns if not _has_match(pattern, *texts))
    if expected.due:
        expected_due_at = parse_schedule(expected.due, timezone, time.time()).find_next_due(time.time()) or 0
        if not any(abs((job.due_at or 0) - expected_due_at) < DUE_TOLERANCE_SECONDS for job in observed.reminders):
            yield f"no reminder is due {expected.due}"
    for name, pattern in expected.files.items():
        path = Path(name).expanduser()
        if pattern is None:
            if path.is_file():
                yield f"{name} is there"
        elif not path.is_file() or (pattern and not _has_match(pattern, path.read_text("utf-8", "replace"))):
            yield f"{name} does not hold {pattern!r}"
