"""The checks before a call and the filters after it. The lists at the end give their order.

A check returns None if it does not apply, and the first decision is final.
"""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from harken.common.errors import HarkenError
from harken.common.text import sanitize_text
from harken.gate import approvals, rules
from harken.gate.decision import Decision, PreCallCheck, Request, ResultFilter
from harken.operations.access_rules import LOCAL_ONLY_MESSAGE, enforce_local_only
from harken.operations.builtin.plans import is_plan_approval_pending
from harken.operations.context import SCRIPT_PAGE_CHARACTERS
from harken.operations.operation import Result, Risk
from harken.security.taint import is_local_only
from harken.security.targets import coerce_target, is_local_only_target
from harken.store import grants
from harken.store.step_types import GateRule, IntentStep, ResultStep

MAX_RESULT_CHARACTERS = SCRIPT_PAGE_CHARACTERS + 500


async def check_forbidden(request: Request) -> Decision | None:
    """Deny an action whose risk is FORBIDDEN."""
    if request.action.risk is Risk.FORBIDDEN:
        return Decision("deny", GateRule("forbidden"), f"This is never allowed: {request.action.reason}.")
    return None


async def check_allowed_tools(request: Request) -> Decision | None:
    """In a background run, deny an operation that is neither in the routine's `allowed-tools` nor intrinsic."""
    routine = request.context.routine
    if not routine or routine.allowed_tools is None or not request.context.journal.run.is_background:
        return None
    if request.action.is_intrinsic or request.operation.name in routine.allowed_tools:
        return None
    return Decision(
        "deny", GateRule("allowed-tools"), f"This routine may use only: {', '.join(routine.allowed_tools)}."
    )


async def check_local_only(request: Request) -> Decision | None:
    """Deny a remote model access to local-only targets, and deny a local-only thread writes to other paths.

    Access by a local model makes the thread local-only. Writes within the work directory are exempt.
    """
    context = request.context
    action = request.action
    try:
        for target in action.affected_targets if context.config.local_only.files else ():
            await enforce_local_only(context, coerce_target(target))
    except HarkenError as error:
        return Decision("deny", GateRule("local only"), str(error))
    paths = [path for path in action.paths if not path.is_relative_to(context.work_directory)]
    is_write = not action.is_read_only
    if context.is_local_only and is_write and not all(is_local_only_target(context.config, path) for path in paths):
        return Decision("deny", GateRule("local only"), "This thread may write only to the folders under [local_only].")
    return None


async def check_plan_approval(request: Request) -> Decision | None:
    """Deny an action with side effects, unless it is intrinsic, while a plan in the lineage awaits approval."""
    action = request.action
    if (
        action.risk > Risk.READ
        and not (action.is_intrinsic or action.is_side_effect_free)
        and any(map(is_plan_approval_pending, request.context.lineage))
    ):
        return Decision("deny", GateRule("plan first"), "Until the owner has approved a plan, you can only read.")
    return None


async def check_unknown_outcome(request: Request) -> Decision | None:
    """Ask before a non-repeatable operation if a previous call of it in the thread has an unknown outcome."""
    journal = request.context.journal
    if request.operation.repeatable:
        return None
    results = journal.list_steps(ResultStep, include_previous_runs=True)
    finished_call_keys = {result.call_key for result in results if result.status != "unknown"}
    for intent in journal.list_steps(IntentStep, include_previous_runs=True):
        if intent.call_key not in finished_call_keys and intent.operation == request.operation.name:
            if request.action.is_safe_unattended and intent.summary != request.action.summary:
                continue  # It is a different sandboxed command.
            reason = f"an earlier step was interrupted and may have taken effect: {intent.summary}"
            return Decision("ask", GateRule("unknown outcome"), reason, is_grantable=False)
    return None


async def allow_low_risk(request: Request) -> Decision | None:
    """Allow a READ. Allow a WRITE if the run is not unattended, or if the action is safe unattended."""
    action = request.action
    if action.risk is Risk.READ:
        return Decision("allow", GateRule("read"))
    if action.risk is Risk.WRITE and not request.context.is_unattended:
        return Decision("allow", GateRule("the owner asked in a clean run"))
    if action.risk is Risk.WRITE and action.is_safe_unattended:
        return Decision("allow", GateRule("safe unattended"))
    return None


async def check_personal_numbers(request: Request) -> Decision | None:
    """Ask before an action above READ sends a card, account or identity number. No grant or allow rule covers it."""
    if request.action.risk > Risk.READ and request.personal_numbers:
        return Decision("ask", GateRule("personal number"), request.action.reason, is_grantable=False)
    return None


async def check_grants(request: Request) -> Decision | None:
    """Allow an action if a grant covers all its targets and the routine's current version, and consume its quota.

    A DESTRUCTIVE action is never granted. Targets in the work directory need no coverage.
    """
    context = request.context
    action = request.action
    if action.risk is Risk.DESTRUCTIVE or action.grant_scope is None:
        return None
    routine_name = context.journal.run.routine
    for grant in await grants.list_matching_grants(context.journal.db, routine_name, request.operation.name):
        covers_targets = all(
            grant.scope.contains(target) or Path(target).is_relative_to(context.work_directory)
            for target in action.serialized_targets
        )
        if not covers_targets:
            continue
        if grant.digest != await approvals.compute_routine_digest(context):
            continue
        if grant.daily_limit is not None:
            async with context.journal.write() as tx:
                if not await grants.consume_quota(tx, grant, context.call_key, len(action.contained_targets) or 1):
                    continue
        return Decision("allow", GateRule("grant", grant.id))
    return None


async def ask_by_default(request: Request) -> Decision:
    """Return the decision to ask the owner, with the reasons. It is grantable unless the action is DESTRUCTIVE."""
    journal = request.context.journal
    action = request.action
    reasons = [action.reason]
    if journal.taint and action.risk is Risk.WRITE:
        reasons.append(f"this run has read outside text ({journal.taint})")
    elif journal.run.is_background and action.risk is Risk.WRITE:
        reasons.append("you did not start this run")
    reason = ", and ".join(filter(None, reasons))
    return Decision("ask", GateRule(action.risk.name.lower()), reason, is_grantable=action.risk is not Risk.DESTRUCTIVE)


def sanitize_result(request: Request, result: Result) -> Result:
    """Return `result` truncated to MAX_RESULT_CHARACTERS and sanitized, or a denial if the model must not read it."""
    if is_local_only(result.taint) and not request.context.config.model.is_local:
        return Result(LOCAL_ONLY_MESSAGE, "denied", failure="gate")
    text = sanitize_text(result.text[:MAX_RESULT_CHARACTERS])
    if len(result.text) > MAX_RESULT_CHARACTERS:
        text += "\n[Partial: the rest was cut.]"
    return replace(result, text=text, receipt=sanitize_text(result.receipt))


def taint_failure(request: Request, result: Result) -> Result:
    """Taint a failed result with the action's `source`, because an error message can quote untrusted text."""
    return replace(result, outside=result.outside or request.action.source) if result.failure else result


async def run_checks(checks: Iterable[PreCallCheck], request: Request) -> Decision:
    """Return the first decision of `checks` on `request`, or a denial if none decides."""
    for check in checks:
        if decision := await check(request):
            return decision
    return Decision("deny", GateRule("no rule"), "Nothing allows this.")


PRE_CALL_CHECKS: list[PreCallCheck] = [
    check_forbidden,
    rules.check_deny_rules,
    check_allowed_tools,
    check_local_only,
    check_plan_approval,
    approvals.check_owner_answer,
    check_unknown_outcome,
    rules.check_ask_rules,
    allow_low_risk,
    check_personal_numbers,
    rules.check_allow_rules,
    check_grants,
    ask_by_default,
]
RESULT_FILTERS: list[ResultFilter] = [taint_failure, sanitize_result]
