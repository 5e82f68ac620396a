"""The outcome of one call, and its conversion to and from a step."""

from dataclasses import dataclass
from typing import Self

from harken.security.taint import Taint, deserialize_taint
from harken.store.result_details import ResultDetails
from harken.store.step_types import ResultCode, ResultStatus, ResultStep


@dataclass(frozen=True)
class Result:
    """What a call returns. `text` is for the model and `receipt` for the owner; code reads `code` and `details`."""

    text: str
    status: ResultStatus = "ok"
    receipt: str = ""  # The description of the effect for the owner, built from stored rows.
    outside: Taint | str | None = None  # The origin of `text`, if it is untrusted.
    failure: str | None = None  # The kind of failure, such as "operation" or "timeout".
    retry: bool = False
    public: bool = False  # It contains none of the owner's data.
    echo: bool = False  # The model may have written `text` itself, as with a command's output.
    skill: str | None = None  # The path of the skill whose instructions are in `text`.
    exit_code: int = 0  # The exit code of a command that ran to completion.
    operation: str = ""  # Set by the gate: the operation that was called, also through `execute_operation`.
    code: ResultCode | None = None
    details: ResultDetails | None = None

    @property
    def taint(self) -> Taint | None:
        """`outside` as a taint label, or None if `text` is trusted."""
        return self.outside if isinstance(self.outside, Taint) else deserialize_taint(self.outside)

    @classmethod
    def from_step(cls, step: ResultStep) -> Self:
        """Return the result that `step` stores."""
        return cls(
            text=step.text,
            status=step.status,
            receipt=step.receipt,
            outside=step.taint,
            failure=step.failure,
            retry=step.is_retryable,
            public=step.is_public,
            echo=step.is_echo,
            skill=step.skill,
            exit_code=step.exit_code,
            operation=step.operation,
            code=step.code,
            details=step.details,
        )

    def to_step(self, call_key: str | None, tool_name: str) -> ResultStep:
        """Return the unstored step for this result of the call `call_key`, which its caller named `tool_name`."""
        return ResultStep(
            call_key=call_key,
            tool=tool_name,
            text=self.text,
            status=self.status,
            receipt=self.receipt,
            taint=self.taint,
            failure=self.failure,
            is_retryable=self.retry,
            is_public=self.public,
            is_echo=self.echo,
            skill=self.skill,
            exit_code=self.exit_code,
            operation=self.operation,
            code=self.code,
            details=self.details,
        )


class Waiting(BaseException):
    """Control flow: the run is suspended until the owner answers the notice `notice_id`."""

    def __init__(self, notice_id: int) -> None:
        self.notice_id = notice_id
