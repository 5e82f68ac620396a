"""The input and the output of the gate's checks."""

import hashlib
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from harken.operations.operation import Action, Context, Operation, Result
from harken.store.step_types import GateDecisionStep, GateRule, GateVerdict, ResultCode


@dataclass(frozen=True)
class Request:
    """One call with its validated arguments and its assessment."""

    context: Context
    operation: Operation
    arguments: dict[str, Any]
    action: Action

    @cached_property
    def digest(self) -> str:
        """The hash that binds an approval to the operation, its arguments, its resolved targets and its preview."""
        action = self.action
        contained_paths = [str(target) for target in action.contained_targets]
        fields = [self.operation.name, self.arguments, action.serialized_targets, action.preview, contained_paths]
        return hashlib.sha256(json.dumps(fields, sort_keys=True, default=str).encode()).hexdigest()[:32]

    @cached_property
    def personal_numbers(self) -> list[str]:
        """Descriptions of up to five card, account or identity numbers in the action's `outgoing_text`."""
        if not self.action.outgoing_text:
            return []
        from harken.gate.pii_detection import find_personal_numbers  # Its tables are slow to load.

        return list(find_personal_numbers(self.action.outgoing_text))[:5]


@dataclass(frozen=True)
class Decision:
    """A check's verdict on a request. `code` becomes the code of a denied call's result."""

    verdict: GateVerdict
    rule: GateRule
    reason: str = ""
    is_grantable: bool = True
    code: ResultCode | None = None

    def to_step(self, request: Request) -> GateDecisionStep:
        """Return the unstored step that records this decision on `request`."""
        return GateDecisionStep(
            call_key=request.context.call_key,
            operation=request.operation.name,
            verdict=self.verdict,
            rule=self.rule,
            reason=self.reason,
            is_grantable=self.is_grantable,
        )


PreCallCheck = Callable[[Request], Awaitable[Decision | None]]  # None defers to the next check.
ResultFilter = Callable[[Request, Result], Result]
