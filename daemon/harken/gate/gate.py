"""The path of one call from its raw arguments to its result: validate, assess, decide, store the intent, execute."""

import asyncio
import logging
from collections.abc import Awaitable, Sequence
from dataclasses import replace
from typing import Any

from harken.common.errors import HarkenError, UnknownOutcomeError, describe_error
from harken.common.run_events import EventCallback
from harken.common.text import sanitize_text
from harken.gate import approvals, checks
from harken.gate.background_calls import BackgroundCalls, build_unknown_result
from harken.gate.circuit_breaker import CircuitBreaker
from harken.gate.decision import Decision, PreCallCheck, Request, ResultFilter
from harken.gate.file_locks import FileLocks
from harken.operations.builtin.discovery import UnknownOperationError, build_unknown_operation_error
from harken.operations.operation import Action, Context, Operation, Result, Risk
from harken.operations.provenance import sanitize_links
from harken.operations.similar_items import SimilarItemError
from harken.store import DatabaseUnavailableError, effects, run_lifecycle
from harken.store.step_types import IntentStep, ResultCode

log = logging.getLogger(__name__)


class _InvalidCallError(HarkenError):
    """The call's arguments do not fit the operation's schema."""


class Gate:
    """Executes the calls that `pre_call_checks` allow, and passes each result through `result_filters`.

    A circuit breaker precedes the checks and follows the filters. `emit` receives the events of slow calls.
    """

    def __init__(
        self,
        emit: EventCallback,
        pre_call_checks: Sequence[PreCallCheck] = checks.PRE_CALL_CHECKS,
        result_filters: Sequence[ResultFilter] = checks.RESULT_FILTERS,
    ) -> None:
        breaker = CircuitBreaker()
        self._pre_call_checks = [breaker.check_request, *pre_call_checks]
        self._result_filters = [*result_filters, breaker.record_result]
        self.file_locks = FileLocks()
        self.background_calls = BackgroundCalls(_execute_call, self._finalize_call, emit)

    async def perform_call(self, context: Context, name: str, arguments: object) -> Result:
        """Check and execute a call of the operation `name`, and return its result, also for a denial or a failure.

        Raise Waiting if the run must wait for the owner.
        """
        result = await self._perform_call(context, name, arguments)
        return replace(result, operation=result.operation or name)

    async def _perform_call(self, context: Context, name: str, arguments: object) -> Result:
        if result := await self.background_calls.rejoin_call(context):
            return result
        intent = context.journal.find_last_step(IntentStep, context.call_key)
        if intent and not intent.is_repeatable:
            return await _report_unknown_outcome(context, intent.summary, "Harken was interrupted during it.")
        pending_intent = intent if intent and intent.operation == name else None
        try:
            request = await self._build_request(context, name, arguments, pending_intent)
        except HarkenError as error:
            # An assessment may have read the owner's data. A schema violation or an unknown name reveals none.
            is_public = isinstance(error, _InvalidCallError | UnknownOperationError)
            return replace(_build_failure(error, "arguments"), public=is_public)
        if not pending_intent:
            decision = await self._decide_request(request)
            if decision.verdict == "ask":
                raise await approvals.request_approval(request, decision)
            context.journal.defer_step(decision.to_step(request))
            if decision.verdict == "deny":
                return Result(
                    f"{decision.reason} Do not try it another way.", "denied", failure="gate", code=decision.code
                )
            await _store_intent(request)
        if request.operation.slow:
            return await self.background_calls.start_call(request)
        return await self._finalize_call(request, _execute_call(request))

    async def _finalize_call(self, request: Request, call: Awaitable[Result]) -> Result:
        """Await `call`, apply the result filters, and sanitize the links in a tainted run's receipt."""
        result = await _await_result(request, call)
        for result_filter in self._result_filters:
            result = result_filter(request, result)
        if result.receipt and request.context.journal.taint:
            return replace(result, receipt=await sanitize_links(request.context, result.receipt))
        return result

    async def _build_request(
        self, context: Context, name: str, arguments: object, pending_intent: IntentStep | None
    ) -> Request:
        """Validate and assess a call, and lock its paths. Raise HarkenError if it is invalid.

        A call with a `pending_intent` keeps the action under which it was allowed, because its partial effects would
        change a new assessment.
        """
        operation = context.operations.get(name)
        if operation is None:
            raise build_unknown_operation_error(context, name)
        context = replace(context, current_call=replace(context.current_call, operation_name=name))
        try:
            valid_arguments = operation.validate_arguments(arguments)
        except HarkenError as error:
            raise _InvalidCallError(error.cause, error.remediation) from None
        if pending_intent:
            action = Action(
                Risk(pending_intent.risk),
                pending_intent.summary,
                targets=pending_intent.targets,
                source=pending_intent.source,
                receipt=pending_intent.receipt,
            )
        else:
            action = await _assess_call(context, operation, valid_arguments)
        # The previous holder of a lock may have changed the file, and with it the assessment.
        has_waited = await self.file_locks.acquire(context.root_run.id, action.paths)
        if has_waited and not pending_intent:
            action = await _assess_call(context, operation, valid_arguments)
        context = replace(context, current_call=replace(context.current_call, action=action))
        return Request(context, operation, valid_arguments, action)

    async def _decide_request(self, request: Request) -> Decision:
        decision = await checks.run_checks(self._pre_call_checks, request)
        if decision.verdict == "ask":
            return approvals.check_previous_denials(request) or decision
        return decision


async def _assess_call(context: Context, operation: Operation, arguments: dict[str, Any]) -> Action:
    try:
        return await operation.assess(context, **arguments) if operation.assess else Action(Risk.READ, operation.name)
    except (OSError, ValueError) as error:  # For example, a file name is too long or cannot be encoded.
        raise HarkenError(f"These arguments cannot be used: {describe_error(error)}") from None


async def _store_intent(request: Request) -> None:
    """Store the intent step of `request` before it executes, unless it is a repeatable read."""
    context = request.context
    operation = request.operation
    action = request.action
    if operation.repeatable and action.is_read_only:
        return
    if not (operation.repeatable or action.is_safe_unattended):
        # The empty record lets `harken undo` name an effect that it cannot reverse.
        context.journal.defer_write(lambda tx: context.effects.record(tx, {}))
    intent = IntentStep(
        call_key=context.call_key,
        operation=operation.name,
        summary=action.summary,
        is_repeatable=operation.repeatable,
        risk=action.risk,
        targets=action.serialized_targets,
        source=action.source,
        receipt=action.receipt,
    )
    await context.journal.append_step(intent)


async def _execute_call(request: Request) -> Result:
    async with asyncio.timeout(request.operation.timeout):
        return await request.operation.function(request.context, **request.arguments)


async def _await_result(request: Request, call: Awaitable[Result]) -> Result:
    """Await `call`, and convert an exception into a result whose status is "failed" or "unknown"."""
    context = request.context
    operation = request.operation
    try:
        return await call
    except HarkenError as error:  # An operation raises this only if it had no effect.
        context.journal.defer_write(lambda tx: effects.delete_effect(tx, context.call_key))
        return _build_failure(error, "operation")
    except DatabaseUnavailableError:
        raise
    except TimeoutError:
        failure_kind = "timeout"
        cause = "It did not finish in time."
    except UnknownOutcomeError as error:
        failure_kind = "interrupted"
        cause = str(error)
    except Exception as error:
        log.exception("%s failed", operation.name)
        failure_kind = "internal"
        cause = f"It failed unexpectedly: {describe_error(error)}"
    if operation.repeatable and request.action.is_read_only:
        return Result(cause, "failed", failure=failure_kind, retry=failure_kind != "internal")
    return await _report_unknown_outcome(context, request.action.summary, cause)


def _build_failure(error: HarkenError, failure_kind: str) -> Result:
    text = sanitize_text(str(error))
    code = ResultCode.UNKNOWN_OPERATION if isinstance(error, UnknownOperationError) else None
    return Result(
        text,
        "failed",
        outside=error.untrusted_source,
        failure=failure_kind,
        retry=error.is_transient,
        code=code,
        details=error.item if isinstance(error, SimilarItemError) else None,
    )


async def _report_unknown_outcome(context: Context, summary: str, cause: str) -> Result:
    async with context.journal.write() as tx:
        await run_lifecycle.report_unknown_effect(tx, context.journal.run, context.call_key, summary)
    return build_unknown_result(summary, cause)
