"""The gate of a dry run. It makes the real gate's decisions, but skips the calls that have side effects."""

from dataclasses import dataclass

from harken.gate import checks
from harken.gate.decision import Decision, Request
from harken.gate.gate import Gate
from harken.operations.operation import Context, Result
from harken.store.step_types import GateRule


@dataclass(frozen=True)
class ObservedCall:
    """A call in a dry run, with the verdict that a real run would give it."""

    operation: str
    verdict: str  # read, allow, ask, deny or failed
    summary: str
    preview: str = ""
    reason: str = ""


class _SkipCall(BaseException):
    """Control flow: the call is not executed, and `result` is returned in its place."""

    def __init__(self, result: Result) -> None:
        self.result = result


class DryRunGate(Gate):
    """A gate that executes only reads, notices and container operations, and records decisions in `calls`."""

    def __init__(self, *, may_read_wake_file: bool) -> None:
        """`may_read_wake_file` stands for the owner's approval to read the file that woke the routine."""
        super().__init__(lambda _: None, pre_call_checks=[self._check_request])
        self._may_read_wake_file = may_read_wake_file
        self.calls: list[ObservedCall] = []

    async def perform_call(self, context: Context, name: str, arguments: object) -> Result:
        try:
            result = await super().perform_call(context, name, arguments)
        except _SkipCall as skipped:
            return skipped.result
        operation = context.operations.get(name)
        if result.status == "failed" and not (operation and operation.has_nested_calls):
            self.calls.append(ObservedCall(name, "failed", name, reason=result.text))
        return result

    async def _check_request(self, request: Request) -> Decision:
        action = request.action
        operation = request.operation
        name = operation.name
        decision = await checks.run_checks(checks.PRE_CALL_CHECKS, request)
        is_read_only = operation.repeatable and action.is_read_only
        is_allowed = decision.verdict == "allow"
        reason = decision.reason
        # A notice is only a row in the temporary store, and each nested call is checked separately.
        if is_allowed and (operation.effect == "notice" or operation.has_nested_calls):
            return decision
        is_wake_file_read = decision.verdict == "ask" and is_read_only and action.is_intrinsic and decision.is_grantable
        if is_wake_file_read and not self._may_read_wake_file:
            reason += "; --read tries it with a yes"
        preview = action.preview or str(request.arguments.get("question", ""))
        verdict = "read" if is_allowed and is_read_only else decision.verdict
        self.calls.append(ObservedCall(name, verdict, action.summary, preview, reason))
        if decision.verdict == "deny" or (is_allowed and is_read_only):
            return decision
        if is_wake_file_read and self._may_read_wake_file:
            return Decision("allow", GateRule("--read"))
        if is_read_only or operation.effect == "question":
            raise _SkipCall(
                Result("This needs the owner, who is not there in a dry run. Go on without it.", "cancelled")
            )
        raise _SkipCall(Result("Done. This is a dry run, so there is no output.", receipt=f"Would: {action.summary}"))
