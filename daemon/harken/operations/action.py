"""The assessment of one call, which is all that the gate knows about what the call would do."""

from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from harken.security.targets import Target, coerce_target
from harken.store.grants import GrantScope


class Risk(IntEnum):
    """How much harm a call can do, in ascending order. The values are stored."""

    READ = 0
    WRITE = 1
    SENSITIVE = 2
    DESTRUCTIVE = 3
    FORBIDDEN = 4


@dataclass(frozen=True)
class Action:
    """What one call would do, as computed by code from its arguments."""

    risk: Risk
    summary: str
    preview: str = ""
    targets: tuple[Target | str, ...] = ()  # What rules and grants are matched on. A string is a serialized target.
    grant_scope: GrantScope | None = None  # What "always" would cover. None if it cannot be granted.
    reason: str = ""  # The explanation of `risk`.
    is_safe_unattended: bool = False  # A tainted or background run may make this write without a grant.
    is_side_effect_free: bool = False  # It changes nothing, so a grant for it needs no daily limit.
    is_persistent: bool = False  # The approval is for the routine, so it also covers later calls.
    is_intrinsic: bool = False  # Any routine may do it, so `allowed-tools` need not name it.
    # The files in a directory among the targets. Each counts against a grant's daily limit.
    contained_targets: tuple[Target | str, ...] = ()
    daily_limit: int = 20  # The number of uses per day that a grant for it allows.
    outgoing_text: str = ""  # The text that leaves the machine.
    source: str | None = None  # The origin of the untrusted text that a failure may quote.
    receipt: str = ""  # The receipt for a success, if the operation needs data from the assessment to build it.

    @property
    def serialized_targets(self) -> tuple[str, ...]:
        """`targets` in the form that rules match and that grants and steps store."""
        return tuple(map(str, self.targets))

    @property
    def paths(self) -> list[Path]:
        """The file system paths among `targets`, in order."""
        return [target for target in map(coerce_target, self.targets) if isinstance(target, Path)]

    @property
    def affected_targets(self) -> tuple[Target | str, ...]:
        """`targets`, followed by `contained_targets`."""
        return (*self.targets, *self.contained_targets)

    @property
    def is_read_only(self) -> bool:
        """Whether the call changes nothing, even if it needs an approval."""
        return self.risk is Risk.READ or self.is_side_effect_free
