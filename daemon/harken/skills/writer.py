"""Generate the text of a SKILL.md, or change some of its fields and preserve the rest."""

import json
from datetime import datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import yaml

from harken.common.errors import HarkenError
from harken.common.schedule import SECONDS_PER_DAY, Schedule
from harken.common.text import truncate_line
from harken.common.validation import as_list, normalize_key
from harken.skills import parser
from harken.skills.skill import Skill

_TIMER_KEYS = ("cron", "every", "rrule", "at")


def build_wake_rule(schedule: Schedule) -> dict[str, str]:
    """Return the item of `wake` that expresses `schedule`."""
    if expression := schedule.cron or schedule.rrule:
        rule = {"cron" if schedule.cron else "rrule": expression}
        return rule | {"timezone": schedule.zone} if schedule.has_explicit_zone else rule
    if every := schedule.every:
        unit_seconds, unit = next(
            (
                (seconds, unit)
                for seconds, unit in ((SECONDS_PER_DAY, "d"), (3600, "h"), (60, "m"))
                if every % seconds == 0
            ),
            (1, "s"),
        )
        return {"every": f"{every / unit_seconds:.10g}{unit}"}
    return {"at": datetime.fromtimestamp(schedule.start, ZoneInfo(schedule.zone)).isoformat(" ", "seconds")}


def require_slug(name: str) -> str:
    """Return the slug of `name`. Raise HarkenError if it is empty."""
    if not (slug := parser.slugify_name(name)):
        raise HarkenError(f"{name!r:.80} is not a name for a skill.", "Use letters, digits and hyphens.")
    return slug


def build_skill_text(name: str, body: str, *, description: str = "", schedule: Schedule | None = None) -> str:
    """Return the text of a new SKILL.md, which wakes on `schedule` if given. `description` defaults to `body`."""
    fields: dict[str, object] = {
        "name": name,
        "description": truncate_line(description or body, 1024 if description else 200),
    }
    if schedule:
        fields["metadata"] = {"harken": {"wake": [build_wake_rule(schedule)]}}
    return _join_sections(_dump_yaml(fields), body)


def update_skill_text(text: str, *, body: str = "", description: str = "", schedule: Schedule | None = None) -> str:
    """Return `text` with the given fields replaced. An empty argument leaves its field unchanged.

    `schedule` replaces the timer wakes or, if there are none, the deadline of a `missing` wake. Other wakes are
    preserved.
    """
    front, old_body = parser.split_front_matter(text)
    fields = parser.parse_front_matter(front)
    original_json = json.dumps(fields, default=str, skipkeys=True)
    key = _find_key(fields, "description")
    # A description that was generated from the body is regenerated.
    if description or (body and fields.get(key) == truncate_line(old_body, 200)):
        fields[key] = truncate_line(description or body, 1024 if description else 200)
    if schedule:
        settings = _ensure_table(_ensure_table(fields, "metadata"), "harken")
        key = _find_key(settings, "wake")
        rules = [rule for rule in as_list(settings.get(key) or []) if isinstance(rule, dict)]
        timer_rules = [rule for rule in rules if any(normalize_key(name) in _TIMER_KEYS for name in rule)]
        options = {
            name: value
            for rule in timer_rules[:1]
            for name, value in rule.items()
            if normalize_key(name) not in _TIMER_KEYS
        }
        if schedule.has_explicit_zone:
            options.pop(_find_key(options, "timezone"), None)
        expectations = [_ensure_table(rule, "missing") for rule in rules if _find_key(rule, "missing") in rule]
        if expectations and schedule.cron and not timer_rules:
            expectations[0][_find_key(expectations[0], "by")] = schedule.cron
            if schedule.has_explicit_zone:
                rule = next(rule for rule in rules if _find_key(rule, "missing") in rule)
                rule[_find_key(rule, "timezone")] = schedule.zone
        else:
            settings[key] = [build_wake_rule(schedule) | options, *(rule for rule in rules if rule not in timer_rules)]
    is_unchanged = original_json == json.dumps(fields, default=str, skipkeys=True)
    return _join_sections(front.lstrip("\n") if is_unchanged else _dump_yaml(fields), body or old_body)


def validate_skill_text(text: str, path: Path) -> Skill:
    """Parse `text` before it is saved to `path`, and return the skill. Raise HarkenError if it is invalid."""
    try:
        return parser.parse_skill(text, path)
    except parser.SkillParseError as error:
        raise HarkenError(f"That would not load: {error}") from None


def format_diff(old_text: str, new_text: str) -> str:
    """Return a unified diff without file headers. It is never truncated, since an approved skill is trusted in full."""
    import difflib  # The resident imports this module, and rarely needs a diff.

    lines = list(difflib.unified_diff(old_text.splitlines(), new_text.splitlines(), lineterm="", n=2))
    return "\n".join(lines[2 if old_text else 3 :])


def _find_key(table: dict[Any, Any], name: str) -> Any:
    """Return the key of `table` that normalizes to `name`, or `name` if there is none."""
    return next((key for key in table if normalize_key(key) == name), name)


def _ensure_table(table: dict[Any, Any], name: str) -> dict[Any, Any]:
    """Return the dict under the key `name` of `table`, creating it or replacing any other value."""
    key = _find_key(table, name)
    if not isinstance(table.get(key), dict):
        table[key] = {}
    child_table: dict[Any, Any] = table[key]
    return child_table


def _dump_yaml(front_matter: dict[Any, Any]) -> str:
    return yaml.safe_dump(front_matter, sort_keys=False, allow_unicode=True, width=2000)


def _join_sections(front: str, body: str) -> str:
    return f"---\n{front}---\n{body.strip()}\n".replace("\r\n", "\n")
