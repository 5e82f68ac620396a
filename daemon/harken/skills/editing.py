"""Change an existing skill's task or schedule, and reject any change that its runs would ignore."""

from pathlib import Path

from harken.common.errors import HarkenError
from harken.common.home import abbreviate_path
from harken.common.schedule import Schedule
from harken.skills import writer
from harken.skills.skill import Skill
from harken.skills.wake_rules import WakeRule


def edit_skill(
    text: str, path: Path, *, body: str = "", description: str = "", schedule: Schedule | None = None
) -> str:
    """Return the SKILL.md `text` with the given fields replaced. An empty or unchanged field is left as it is.

    Raise HarkenError if the result does not load, or if `body` or `schedule` would have no effect on the skill's runs.
    """
    skill = writer.validate_skill_text(text, path)
    if is_current_task(skill, body):
        body = ""
    if body:
        _check_body_is_used(skill)
    if schedule and _is_current_schedule(skill, schedule):
        schedule = None
    if schedule:
        _check_schedule_is_replaceable(skill, schedule)
    if not (body or description or schedule):
        return text
    edited_text = writer.update_skill_text(text, body=body, description=description, schedule=schedule)
    writer.validate_skill_text(edited_text, path)
    return edited_text


def is_current_task(skill: Skill, task: str) -> bool:
    """Return whether `task` is empty or repeats the body of `skill`, or its description if it has no body."""
    return task.strip() in ("", skill.body or skill.description)


def describe_file_edit(skill: Skill, key: str) -> str:
    """Return the instruction for changing the front matter `key` of `skill` by hand."""
    command = f", which `harken routines edit {skill.name}` opens" if skill.wakes else ""
    return f"The owner can change `{key}` in {abbreviate_path(skill.path)}{command}."


def describe_wakes(skill: Skill) -> str:
    """Return every wake of `skill`, each with its own time zone if it has one."""
    return "; ".join(f"{rule} ({rule.timezone})" if rule.timezone else str(rule) for rule in skill.wakes)


def describe_task_limits(skill: Skill) -> list[str]:
    """Return one sentence for each front matter key that restricts what the body of `skill` controls."""
    limits = []
    if skill.triage:
        names = ", ".join(category.name for category in skill.triage.categories if "run" in category.then)
        limits.append(f"The task applies only to items sorted as {names}. Sorting and the digest are unchanged.")
    if skill.before:
        names = ", ".join(call.operation for call in skill.before)
        limits.append(f"It still calls {names} first, and skips the task if that returns nothing.")
    if skill.after:
        names = ", ".join(call.operation for call in skill.after)
        limits.append(f"It still calls {names} afterwards.")
    if skill.wakes and skill.allowed_tools is not None:
        limits.append(f"Its `allowed-tools` are still: {', '.join(skill.allowed_tools) or 'none'}.")
    return limits


def _check_body_is_used(skill: Skill) -> None:
    if skill.steps:
        key = "steps"
        behavior = "runs fixed `steps`"
    elif skill.say:
        key = "say"
        behavior = "only says a fixed text"
    elif skill.triage and not any("run" in category.then for category in skill.triage.categories):
        key = "triage"
        behavior = "only sorts items by its `triage` categories"
    else:
        return
    remediation = describe_file_edit(skill, key)
    if skill.wakes:
        remediation += " To change only its time, leave the task empty. Other work can be a second routine."
    raise HarkenError(f"{skill.name} {behavior}, so a new task would have no effect. Nothing was changed.", remediation)


def _list_scheduled_rules(skill: Skill) -> list[WakeRule]:
    """Return the timer wakes of `skill` or, if it has none, its `missing` wakes, which have a deadline."""
    timer_rules = [rule for rule in skill.wakes if rule.is_timed]
    return timer_rules or [rule for rule in skill.wakes if rule.missing]


def _is_current_schedule(skill: Skill, schedule: Schedule) -> bool:
    requested = WakeRule.model_validate(writer.build_wake_rule(schedule))
    return any(
        (rule.cron, rule.every, rule.rrule, rule.at) == (requested.cron, requested.every, requested.rrule, requested.at)
        and requested.timezone in (None, rule.timezone)
        for rule in _list_scheduled_rules(skill)
    )


def _check_schedule_is_replaceable(skill: Skill, schedule: Schedule) -> None:
    rules = _list_scheduled_rules(skill)
    if len(rules) > 1:
        times = "; ".join(map(str, rules))
        cause = f"{skill.name} has {len(rules)} schedules ({times}), and one new time would replace all of them."
    elif rules and rules[0].missing and not schedule.cron:
        cause = f"The deadline of {skill.name} needs a repeating time of day, such as 'every day at 9'."
    elif skill.triage and not skill.triage.has_digest and not (rules and rules[0].missing):
        cause = f"{skill.name} sorts each item on arrival and sends no digest, so a time would have no effect."
    else:
        return
    remediation = f"{describe_file_edit(skill, 'wake')} To change only its task, give no time."
    raise HarkenError(f"{cause} Nothing was changed.", remediation)
