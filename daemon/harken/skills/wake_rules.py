"""The rules under a skill's `wake` key. A built-in trigger declares its key and its schema here."""

from datetime import date, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    ValidationInfo,
    model_validator,
)

from harken.common.errors import HarkenError
from harken.common.globs import Glob
from harken.common.rrule import Rule
from harken.common.schedule import Schedule
from harken.common.time_parser.cron import parse_cron_expression
from harken.common.time_parser.literals import parse_iso_datetime, parse_seconds
from harken.common.validation import Patterns, Table, normalize_key
from harken.config.field_types import Duration, Url, Zone
from harken.config.trigger_schema import TriggerSchema, find_plugin_schema, validate_with_plugin_keys

BUILT_IN_SCHEMAS = {
    schema.name: schema
    for schema in (
        TriggerSchema("timer", urgency="urgent"),  # The owner chose the time of these two.
        TriggerSchema("missing", urgency="urgent"),
        TriggerSchema("files", ("name", "path")),
        TriggerSchema("mail", ("from", "to", "subject")),
        TriggerSchema("webhook", ("name", "text")),
        TriggerSchema("feed", ("title", "link", "feed")),
        TriggerSchema("page", ("link", "changes")),
    )
}
_OPTION_KEYS = ("by", "timezone", "late", "poll", "ignore")  # Keys that modify a wake key.


def find_trigger_schema(name: str) -> TriggerSchema | None:
    """Return the schema of the trigger `name`. The entry points are scanned only if it is not built in."""
    return BUILT_IN_SCHEMAS.get(name) or find_plugin_schema(name)


def _expand_mail_wildcard(value: object) -> object:
    return {} if value is True or normalize_key(value) in ("all", "any", "*") else value


def _parse_late_policy(value: object) -> object:
    if normalize_key(value) in ("once", "skip"):
        return normalize_key(value)
    try:
        parse_seconds(value)
    except ValueError:
        raise ValueError(f"{value!r} is not once, skip or a duration such as 2h") from None
    return value


def _parse_absolute_time(value: object) -> object:
    """Return the datetime of an `at` wake. pydantic alone would take a number, or YAML's `9:30`, for a Unix time."""
    if isinstance(value, datetime):
        return value
    if not isinstance(value, str | date):
        raise ValueError("give a date and a time, such as 2027-03-01 09:30")
    if timestamp := parse_iso_datetime(str(value)):
        return timestamp
    from harken.common.time_parser.parser import parse_absolute_time  # The resident loads it only if a skill needs it.

    try:
        return parse_absolute_time(str(value))
    except HarkenError as error:
        raise ValueError(error.cause.rstrip(".")) from None


Cron = Annotated[str, AfterValidator(parse_cron_expression)]


class MailFilter(Table):
    """Matches mail for which every key that is set matches. A list matches if any of its patterns does."""

    account: Patterns = ()
    folder: Patterns = ()
    sender: Patterns = Field((), alias="from")
    to: Patterns = ()
    subject: Patterns = ()

    def __str__(self) -> str:
        fields = self.model_dump(by_alias=True, exclude_defaults=True)
        return " ".join(["mail", *(f"{key} {' or '.join(patterns)}" for key, patterns in fields.items())])


class EventFilter(Table):
    """Matches one kind of event: a file, a mail or a webhook call. Exactly one key is set."""

    files: Annotated[str, AfterValidator(lambda text: Glob(text).text)] | None = None
    mail: Annotated[MailFilter, BeforeValidator(_expand_mail_wildcard)] | None = None
    webhook: str | None = None

    @property
    def wake_keys(self) -> list[str]:
        """The keys that are set, other than option keys. A valid filter has exactly one."""
        return [name for name, value in self if value is not None and name not in _OPTION_KEYS]

    @property
    def key(self) -> str:
        """The one wake key that is set, such as `files` or `cron`."""
        return self.wake_keys[0]

    @property
    def value(self) -> Any:
        """The value of `key`. That of a plugin's key is as it was written."""
        return next(value for key, value in self if key == self.key)

    @model_validator(mode="after")
    def _check_single_key(self) -> Self:
        if len(self.wake_keys) != 1:
            choices = [name for name in type(self).model_fields if name not in _OPTION_KEYS]
            raise ValueError(f"give exactly one of {', '.join(choices)}; each wake is its own `- ` item")
        return self

    def to_event_filter(self) -> EventFilter:
        """Return a plain `EventFilter`, without the fields of a subclass."""
        return EventFilter.model_validate({key: value for key, value in self if key in EventFilter.model_fields})

    def __str__(self) -> str:
        if self.mail is not None:
            return str(self.mail)
        if self.files:
            return f"file {self.files}"
        if isinstance(self.value, dict):
            return " ".join([self.key, *(f"{key} {value}" for key, value in self.value.items())])
        return f"{self.key} {self.value}"


class MissingEventRule(EventFilter):
    """An expectation: the event must occur before each deadline of the cron expression `by`."""

    by: Cron


class WakeRule(EventFilter):
    """One item under `wake`. A plugin's wake key is in `model_extra`."""

    model_config = ConfigDict(extra="allow")

    cron: Cron | None = None
    every: Annotated[Duration, Field(ge=1, le=1e9)] | None = None
    rrule: Annotated[str, AfterValidator(lambda text: Rule.parse(text).dump())] | None = None
    at: Annotated[datetime, BeforeValidator(_parse_absolute_time)] | None = None
    missing: MissingEventRule | None = None
    feed: Url | None = None
    page: Url | None = None
    poll: Annotated[Duration, Field(ge=1, le=1e9)] | None = None
    ignore: Patterns = ()  # Patterns for the lines of a page whose changes are ignored.
    timezone: Zone | None = None
    # The policy for a missed due time: run once, skip, or run once unless later than this duration.
    late: Annotated[Literal["once", "skip"] | Duration, BeforeValidator(_parse_late_policy)] = "once"

    @property
    def is_repeating(self) -> bool:
        """Whether it is a `cron`, `every` or `rrule` wake."""
        return bool(self.cron or self.every or self.rrule)

    @property
    def is_timed(self) -> bool:
        """Whether it is a repeating or an `at` wake."""
        return self.is_repeating or self.at is not None

    @property
    def needs_watch(self) -> bool:
        """Whether its trigger serves it through a `Watch`, as it does an expectation."""
        return self.key in EventFilter.model_fields and bool(self.value)

    @property
    def placeholders(self) -> tuple[str, ...]:
        """The placeholders that its wakes fill."""
        schema = None if self.is_timed else find_trigger_schema(self.key)
        return schema.placeholders if schema else ()

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        if (self.poll and not (self.feed or self.page)) or (self.ignore and not self.page):
            raise ValueError("`poll` goes only with feed or page, and `ignore` only with page")
        if self.late != "once" and not (self.is_timed or self.missing):
            raise ValueError("`late` goes only with cron, every, rrule, at or missing; other wakes always run")
        return self

    @model_validator(mode="wrap")
    @classmethod
    def _validate_plugin_keys(cls, table: Any, handler: ModelWrapValidatorHandler[Self], info: ValidationInfo) -> Self:
        if info.mode == "json":  # A stored rule was validated before, and must load after its plugin is removed.
            return handler(table)
        return validate_with_plugin_keys(cls, table, handler, lambda schema: schema.rule_type)

    def __str__(self) -> str:
        if self.missing:
            return f"no {self.missing} by {self.missing.by}"
        if self.at:
            return f"once, on {self.at:%a %d %b %Y at %H:%M}"
        if self.is_repeating:
            zone = self.timezone or "UTC"
            return str(Schedule(zone, 0, self.every, self.cron, self.rrule, has_explicit_zone=bool(self.timezone)))
        return super().__str__()
