"""The part of `harken why` that is the same for the events of every trigger."""

from harken.common.schedule import format_timestamp
from harken.skills.skill import Skill
from harken.store import heartbeats
from harken.triggers.intake import Intake


async def explain_unwoken_match(intake: Intake, routine: Skill, event_time: float, component_prefix: str) -> str:
    """Return why an event that matches a rule of `routine` did not wake it.

    `component_prefix` is the start of the heartbeat names of the components that should have reported the event.
    """
    if not routine.enabled:
        return "it is paused."
    if unmet := routine.requires.list_unmet():
        return f"it is unavailable. {' '.join(unmet)}"
    if event_time < routine.saved:
        since = format_timestamp(routine.saved, intake.config.timezone)
        return f"this was there before the routine was saved or switched on, on {since}."
    for heartbeat in await heartbeats.list_heartbeats(intake.db):
        if heartbeat.state != "ok" and heartbeat.name.startswith((component_prefix, f"check:{routine.name}")):
            return f"{heartbeat.name} is not well. {heartbeat.detail}"
    if routine.check:
        return "its pre-check let this pass by, or waits for your approval."
    return (
        "its rule fits, but no wake is on record: this is unfinished, unchanged in content, older than the watch, "
        "or past its retention."
    )
