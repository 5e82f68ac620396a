"""Select the wakes with which `harken skills try` tries a routine. Nothing is stored."""

import time
from dataclasses import dataclass

from harken.common.schedule import SECONDS_PER_DAY
from harken.common.text import format_count
from harken.registry.triggers import load_trigger_types
from harken.skills.skill import Skill
from harken.store.wakes import Wake
from harken.triggers.intake import Intake
from harken.triggers.timer import build_manual_wake

MAX_SUMMARIES = 1000


@dataclass(frozen=True, slots=True)
class TrialWakes:
    """The summaries of a routine's past events, the wakes to try, and notes for the owner."""

    summaries: list[str]  # Newest first.
    wakes: list[Wake]
    notes: list[str]


async def select_trial_wakes(intake: Intake, routine: Skill, days: float, limit: int) -> TrialWakes:
    """Return the newest `limit` wakes that `routine` would have got in the last `days` days.

    One manual wake is added if `routine` has rules whose triggers cannot list past events.
    """
    since = time.time() - days * SECONDS_PER_DAY
    wake_keys = {rule.key for rule in routine.wakes}
    searched_keys = set()
    timed_wakes = []
    notes = []
    for trigger_type in load_trigger_types():
        if trigger_type.list_recent_events and trigger_type.name in wake_keys:
            events = await trigger_type.list_recent_events(intake, routine, since, limit)
            searched_keys.add(trigger_type.name)
            timed_wakes += events.timed_wakes
            notes += events.notes
    timed_wakes.sort(key=lambda timed_wake: -timed_wake[0])
    wakes = list({wake.key or id(wake): wake for _, wake in timed_wakes}.values())
    wakes_to_try = wakes[:limit]
    if len(wakes) > limit:
        notes.append(f"Of {format_count(len(wakes), 'wake')}, the newest {limit} are tried. --limit changes that.")
    if searched_keys and not wakes:
        notes.append(f"No file or mail of the last {days:g} days would have woken it. --days looks further.")
    if other_rules := [str(rule) for rule in routine.wakes if rule.key not in searched_keys]:
        notes.append(f"It is tried once as if started by hand, which stands for: {'; '.join(other_rules)}.")
        wakes_to_try.append(build_manual_wake(intake.config.timezone))
    if routine.check:
        notes.append(f"Its pre-check, {routine.check.script}, is not run.")
    return TrialWakes([wake.summary for wake in wakes[:MAX_SUMMARIES]], wakes_to_try, notes)
