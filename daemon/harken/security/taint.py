"""Taint labels: the origin of untrusted text, and whether that text must stay on the local model."""

from dataclasses import dataclass
from typing import overload

_LOCAL_ONLY_PREFIX = "local only: "
LOCAL_ONLY_SCOPE = "workspace:local-only"  # The memory scope of local-only threads, which no other thread reads.


@dataclass(frozen=True, slots=True)
class Taint:
    """The label of untrusted text. `source` describes its origin; `local_only` restricts it to the local model."""

    source: str
    local_only: bool = False

    def __str__(self) -> str:
        """Return the serialized form, which is also the one shown to the owner."""
        return _LOCAL_ONLY_PREFIX + self.source if self.local_only else self.source


@overload
def serialize_taint(taint: Taint) -> str: ...
@overload
def serialize_taint(taint: Taint | None) -> str | None: ...
def serialize_taint(taint: Taint | None) -> str | None:
    """Return the string that represents `taint` in SQL and JSON, or None for no taint."""
    return None if taint is None else str(taint)


def deserialize_taint(label: str | None) -> Taint | None:
    """Return the taint that `serialize_taint` wrote as `label`. None and the empty string mean no taint."""
    if not label:
        return None
    return Taint(label.removeprefix(_LOCAL_ONLY_PREFIX), local_only=label.startswith(_LOCAL_ONLY_PREFIX))


def is_local_only(taint: Taint | None) -> bool:
    """Return whether `taint` restricts its text to the local model."""
    return taint is not None and taint.local_only


def merge_taints(current: Taint | None, new: Taint | None) -> Taint | None:
    """Return the taint of text that combines both: `current`, unless it is None or only `new` is local-only."""
    if current is None or (is_local_only(new) and not current.local_only):
        return new
    return current
