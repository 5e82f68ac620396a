"""`TriggerType`: everything that the daemon needs to know about one kind of trigger."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from harken.config import Config
from harken.config.trigger_schema import TriggerSchema, get_type_adapter
from harken.parts.part import Part
from harken.rpc.schemas.timeline import WakeExplanation
from harken.skills.skill import Skill
from harken.store import Sql
from harken.store.wake_types import Payload
from harken.store.wakes import Wake
from harken.triggers.intake import Intake
from harken.triggers.watch import Watch


@dataclass(frozen=True, slots=True)
class RecentEvents:
    """The past events that would have woken a routine."""

    timed_wakes: list[tuple[float, Wake]] = field(default_factory=list)  # Each with the Unix time of its event.
    notes: list[str] = field(default_factory=list)  # For the owner: what could not be examined.


@dataclass(frozen=True, slots=True, kw_only=True)
class TriggerType:
    """A kind of trigger. An integration defines it in its `trigger` module, and a plugin names it in an entry point.

    Raise ValueError if `payload_type` has no key for one of the placeholders of `schema`.
    """

    schema: TriggerSchema
    # Return the components that should run now. It is called after each change of the config, a routine or an
    # expectation, and must not block. A running one stays if its `name` and `settings` equal those of a returned one.
    create_parts: Callable[[Intake], Iterable[Part]]
    payload_type: type[Payload] = Payload
    # Labels the count of its wakes in the report after a downtime. With None, they are not listed.
    downtime_label: str | None = None
    # Update its stored state, such as cursors, when the config or the routines have changed.
    reconcile_config: Callable[[Sql, Config], Awaitable[None]] | None = None
    # Update its stored state when the watches change. It gets the previous watches, and then the new ones.
    reconcile_watches: Callable[[Sql, list[Watch], list[Watch]], Awaitable[None]] | None = None
    # For `harken skills try`. It gets a routine, a Unix time to search from, and how many of the newest wakes need
    # their full text. It must change nothing. With None, the routine is tried as if started by hand.
    list_recent_events: Callable[[Intake, Skill, float, int], Awaitable[RecentEvents]] | None = None
    # For `harken why`. It gets the owner's identifier for an event, such as a path.
    explain_miss: Callable[[Intake, str], Awaitable[list[WakeExplanation]]] | None = None

    def __post_init__(self) -> None:
        unknown_placeholders = set(self.schema.placeholders) - self.payload_type.list_keys()
        if unknown_placeholders:
            raise ValueError(f"{self.payload_type.__name__} has no json_field for {{{min(unknown_placeholders)}}}.")

    @property
    def name(self) -> str:
        """The wake key, and the `Wake.trigger` of its wakes."""
        return self.schema.name

    def list_rules(self, routines: Iterable[Skill]) -> list[tuple[Skill, Any]]:
        """Return each of `routines` with the validated value of this trigger's wake key, once for each such rule."""
        rules = [(routine, rule) for routine in routines for rule in routine.wakes if rule.key == self.name]
        if self.schema.rule_type is None:
            return [(routine, rule.value) for routine, rule in rules]
        adapter = get_type_adapter(self.schema.rule_type)
        return [(routine, adapter.validate_python(rule.value)) for routine, rule in rules]

    def get_settings(self, config: Config) -> Any:
        """Return the plugin's table of `config` as a `schema.settings_type`, or None if config.toml lacks it."""
        table = (config.model_extra or {}).get(self.name)
        if table is None or self.schema.settings_type is None:
            return None
        return self.schema.settings_type.model_validate(table)
