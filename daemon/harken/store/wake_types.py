"""The payload of a wake: one type for each trigger, and its JSON form in the column `wakes.facts`.

The JSON keys are public: pre-check scripts, placeholders and evaluation cases use them. `json_field` states each one.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

from harken.security.taint import Taint, deserialize_taint, serialize_taint
from harken.store import runs

_TAINT_KEY = "source"


def json_field[T](key: str, default: T, *, omit_default: bool = False) -> T:
    """Declare a payload field that is stored under `key`, and is `default` if the JSON lacks that key.

    The value is a JSON scalar, or a tuple of them. With `omit_default`, a value equal to `default` is not written.
    """
    return field(default=default, metadata={"key": key, "omit_default": omit_default})


def _serialize_value(value: object) -> object:
    if isinstance(value, Taint):
        return serialize_taint(value)
    return list(value) if isinstance(value, tuple) else value


def _deserialize_value(key: str, value: Any) -> object:
    if key == _TAINT_KEY:
        return deserialize_taint(value and str(value))
    return tuple(value) if isinstance(value, list) else value


@dataclass(frozen=True, kw_only=True)
class Payload:
    """The fields that a wake of any trigger can have. A trigger's own type adds fields with `json_field`.

    `taint` counts only if `Wake.is_untrusted` is set, so read it through `Wake.taint`.
    """

    taint: Taint | None = json_field(_TAINT_KEY, None, omit_default=True)  # noqa: RUF009
    remark: str = json_field("remark", "", omit_default=True)  # Appended to a notice about the wake.
    name: str = json_field("name", "", omit_default=True)  # Titles the thread, in place of the summary.
    sender: str = json_field("sender", "", omit_default=True)  # The address or host that preferences apply to.
    link: str = json_field("link", "", omit_default=True)
    is_public: bool = json_field("public", False, omit_default=True)  # Anyone can read the wake's text.
    is_echo: bool = json_field("echo", False, omit_default=True)  # The text can repeat what the model wrote.
    check_output: str | None = json_field("output", None, omit_default=True)  # None if no pre-check ran.
    category: str | None = json_field("category", None, omit_default=True)  # Set by triage.
    # The JSON that this was deserialized from, which may have keys that this type does not declare.
    original_json: Mapping[str, Any] | None = field(default=None, compare=False, repr=False)

    @classmethod
    def deserialize(cls, data: Mapping[str, Any]) -> Self:
        """Return the payload for `data`. `serialize` restores `data` exactly, with its unknown and missing keys."""
        values: dict[str, Any] = {}
        for declared in fields(cls):
            key = declared.metadata.get("key")
            if key is not None and key in data:
                values[declared.name] = _deserialize_value(key, data[key])
        return cls(**values, original_json=data)

    @classmethod
    def list_keys(cls) -> set[str]:
        """Return the JSON keys of this type's fields."""
        return {declared.metadata["key"] for declared in fields(cls) if "key" in declared.metadata}

    def serialize(self) -> dict[str, Any]:
        """Return the stored JSON form. Its keys are also the placeholders that the wake can fill."""
        data = dict(self.original_json or {})
        is_new = self.original_json is None
        for declared in fields(self):
            key = declared.metadata.get("key")
            if key is None:
                continue
            value = getattr(self, declared.name)
            is_required = is_new and not declared.metadata["omit_default"]
            if is_required or key in data or value != declared.default:
                data[key] = _serialize_value(value)
        if self.check_output:  # A pre-check's output is private, and the stored form states that.
            data["public"] = self.is_public
        return data

    def get_text(self, key: str) -> str | None:
        """Return the non-empty string under the JSON key `key`, which a plugin's payload type may declare, or None."""
        value = self.serialize().get(key)
        return value if value and isinstance(value, str) else None

    @property
    def topic(self) -> str:
        """The first of the placeholders `name`, `subject` and `title` that has a value, or an empty string."""
        values = self.serialize()
        return str(values.get("name") or values.get("subject") or values.get("title") or "")


@dataclass(frozen=True, kw_only=True)
class OwnerPayload(Payload):
    """A message from the owner."""

    notice_id: int | None = json_field("notice", None, omit_default=True)  # The notice that it replies to.
    requests_plan: bool = json_field("plan", False, omit_default=True)
    attached_paths: tuple[str, ...] = json_field("files", (), omit_default=True)
    is_local_only: bool = json_field("local", False, omit_default=True)

    def serialize(self) -> dict[str, Any]:
        """Return the stored JSON form, which has both `files` and `local` if either is set."""
        data = super().serialize()
        if self.attached_paths or self.is_local_only:
            data |= {"files": list(self.attached_paths), "local": self.is_local_only}
        return data


@dataclass(frozen=True, kw_only=True)
class DelegationPayload(Payload):
    """The task of a child run, with its share of the parent's limits."""

    max_steps: int = json_field("steps", 1)
    timeout_seconds: float = json_field("seconds", 0.0)
    allowed_operations: tuple[str, ...] | None = json_field("only", None)  # None allows all of the parent's.
    workflow_name: str = json_field("workflow", "")  # Empty unless the child runs a skill's steps.


@dataclass(frozen=True, kw_only=True)
class BackgroundResultPayload(Payload):
    """The result of a call that continued in the background."""

    is_echo: bool = json_field("echo", False)


@dataclass(frozen=True, kw_only=True)
class TimerPayload(Payload):
    """A job that became due: a reminder, a routine's schedule, or the deadline of an expectation."""

    job_id: int = json_field("job", 0)
    due_at: float = json_field("due", 0.0)  # The latest due time that has passed.
    first_due_at: float | None = json_field("first_due", None)
    is_late: bool = json_field("late", False)
    missed_count: int = json_field("missed", 0)  # Due times before `due_at` that got no wake.
    is_skipped: bool = json_field("skipped", False)
    expires_at: float | None = json_field("useless_after", None)  # Its run must not start after this time.
    taint: Taint | None = json_field(_TAINT_KEY, None)  # noqa: RUF009
    remark: str = json_field("remark", "")
    reminder_text: str = json_field("reminder", "", omit_default=True)  # Empty unless the job is a reminder.


@dataclass(frozen=True, kw_only=True)
class FilePayload(Payload):
    """A new or changed file."""

    path: str = json_field("path", "")


@dataclass(frozen=True, kw_only=True)
class MailPayload(Payload):
    """A message in a watched IMAP folder."""

    account: str = json_field("account", "")
    folder: str = json_field("folder", "")
    uid: int = json_field("uid", 0)
    uid_validity: int = json_field("validity", 0)
    message_id: str = json_field("message_id", "")
    from_header: str = json_field("from", "")
    to_header: str = json_field("to", "")
    subject: str = json_field("subject", "")
    sender: str = json_field("sender", "")
    recipients: tuple[str, ...] = json_field("recipients", ())
    is_bulk: bool = json_field("bulk", False)
    is_automatic: bool = json_field("automatic", False)
    remark: str = json_field("remark", "")

    @property
    def sender_name(self) -> str:
        """The display name in the From header, or the address if the header has no name."""
        return self.from_header.partition(" <")[0]


@dataclass(frozen=True, kw_only=True)
class BouncePayload(Payload):
    """A delivery report about mail that Harken sent."""

    account: str = json_field("account", "")
    message_id: str = json_field("message_id", "")


@dataclass(frozen=True, kw_only=True)
class WebhookPayload(Payload):
    """A call of the webhook `name`."""

    text: str = json_field("text", "")


@dataclass(frozen=True, kw_only=True)
class FeedPayload(Payload):
    """A new entry in a feed."""

    title: str = json_field("title", "")
    link: str = json_field("link", "")
    feed_title: str = json_field("feed", "")
    is_public: bool = json_field("public", False)


@dataclass(frozen=True, kw_only=True)
class PagePayload(Payload):
    """A change in the text of a web page."""

    changes: str = json_field("changes", "")
    is_public: bool = json_field("public", False)


_PAYLOAD_TYPES: dict[str, type[Payload]] = {
    runs.OWNER_TRIGGER: OwnerPayload,
    runs.DELEGATED_TRIGGER: DelegationPayload,
    runs.SUBTASK_TRIGGER: DelegationPayload,
    runs.SLOW_CALL_TRIGGER: BackgroundResultPayload,
    "files": FilePayload,
    "webhook": WebhookPayload,
    "feed": FeedPayload,
    "page": PagePayload,
}


def deserialize_payload(trigger: str, data: Mapping[str, Any]) -> Payload:
    """Return the payload of a wake of `trigger` from its stored `data`.

    The type is `Payload` for a routine that was started by hand, for a report about a mail folder, and for a trigger
    that declares its payload type elsewhere, as a plugin's does. No key of `data` is lost.
    """
    payload_type = _PAYLOAD_TYPES.get(trigger, Payload)
    if trigger in (runs.TIMER_TRIGGER, "missing") and "job" in data:
        payload_type = TimerPayload
    elif trigger == "mail" and "uid" in data:
        payload_type = MailPayload
    elif trigger == "mail" and "account" in data:
        payload_type = BouncePayload
    return payload_type.deserialize(data)
