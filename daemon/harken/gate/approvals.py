"""Approvals: stored notices that cover one call with exactly its arguments."""

import asyncio
import time
from dataclasses import replace

from harken.common.schedule import format_timestamp
from harken.gate.decision import Decision, Request
from harken.operations.operation import Context, Risk, Waiting
from harken.skills.discovery import compute_digest
from harken.store import Sql, notices, runs, steps
from harken.store.grants import Grant
from harken.store.notice_details import ApprovalTerms, NoticeDetails
from harken.store.notices import Notice
from harken.store.step_types import APPROVAL_RULE, REFUSED_BEFORE_RULE, GateDecisionStep, GateRule, ResultCode

MAX_DENIALS_PER_RUN = 3  # After this many denials, a run may request no more approvals.


async def check_owner_answer(request: Request) -> Decision | None:
    """Return the owner's decision on this call, or None if no answer applies to the request's current digest.

    Raise Waiting while the approval notice is open.
    """
    journal = request.context.journal
    for step in reversed(journal.list_steps(GateDecisionStep)):
        if step.call_key == request.context.call_key and step.digest == request.digest and step.notice_id is not None:
            notice = await notices.get_notice(journal.db, step.notice_id)
            rule = GateRule(APPROVAL_RULE, notice.id)
            if notice.is_open:
                raise Waiting(notice.id)
            if notice.verdict in ("once", "always"):
                return Decision("allow", rule)
            if notice.verdict == "denied":
                owner_comment = f" The owner says: {notice.answer}" if notice.answer else ""
                code = ResultCode.OWNER_DENIED_WITH_REASON if notice.answer else ResultCode.OWNER_DENIED
                return Decision("deny", rule, f"The owner denied this.{owner_comment}", code=code)
            if notice.verdict == "expired":
                return Decision("deny", rule, "The owner did not answer in time.")
            return None
    return None


def check_previous_denials(request: Request) -> Decision | None:
    """Deny a request that the owner has denied in this run, and every request after MAX_DENIALS_PER_RUN denials."""
    decisions = request.context.journal.list_steps(GateDecisionStep)
    denied_call_keys = {
        step.call_key for step in decisions if step.verdict == "deny" and step.rule.name == APPROVAL_RULE
    }
    is_repeat = any(step.call_key in denied_call_keys and step.digest == request.digest for step in decisions)
    if is_repeat or len(denied_call_keys) >= MAX_DENIALS_PER_RUN:
        return Decision("deny", GateRule(REFUSED_BEFORE_RULE), "The owner has said no already, and is not asked again.")
    return None


async def request_approval(request: Request, decision: Decision) -> Waiting:
    """Store `decision` with an approval notice for `request`, and return the `Waiting` that the caller must raise.

    An equivalent open notice is reused.
    """
    context = request.context
    action = request.action
    journal = context.journal
    run = journal.run
    grant = await _build_grant(request) if decision.is_grantable else None
    is_persistent = bool(grant and action.is_persistent)
    expires_at = time.time() + context.config.gate.expire
    requester = f"The routine {run.routine}" if run.is_background else "Harken"
    if grant and is_persistent:
        title = f"May {run.routine or 'Harken'} use {grant.operation} {grant.scope}?"
        grant_text = "A yes stands until the skill is changed."
    else:
        title = f"Approve: {action.summary}"
        grant_text = f'"Always" would allow {grant}.' if grant else ""
    reason_text = f"I ask because {decision.reason}." if decision.reason else ""
    warning = f"Take care: it holds {' and '.join(request.personal_numbers)}." if request.personal_numbers else ""
    # The prefix prevents a line written by the model from being mistaken for one of Harken's.
    preview = "\n".join(f"│ {line}" for line in action.preview.splitlines())
    expiry_text = f"This expires {format_timestamp(expires_at, context.config.timezone)}."
    footer = " ".join(filter(None, [reason_text, grant_text, expiry_text]))
    heading = f"{requester} wants to: {' '.join(action.summary.split())}"
    body = "\n\n".join(filter(None, [heading, warning, preview, footer]))
    terms = ApprovalTerms(
        grant=grant, is_persistent=is_persistent, risk=action.risk.name.lower(), digest=request.digest
    )
    details = NoticeDetails(approval=terms, expires_at=expires_at)
    async with journal.write() as tx:
        notice = await _find_shared_approval(tx, run, terms)
        if notice is None:
            notice = await notices.add_notice(
                tx,
                "approval",
                title,
                body,
                thread_id=run.thread_id,
                run_id=run.id,
                taint=journal.taint,
                details=details,
            )
        step = replace(decision.to_step(request), notice_id=notice.id, digest=request.digest)
        await steps.append_step(tx, run.id, step)
        await _supersede_older_runs(tx, run, notice)
    return Waiting(notice.id)


async def _find_shared_approval(tx: Sql, run: runs.Run, terms: ApprovalTerms) -> Notice | None:
    """Return the open approval for the same persistent grant, or for the same call of the routine's last timer run."""
    if not (terms.is_persistent or run.trigger == "timer"):
        return None
    for notice in await notices.list_open_approvals(tx):
        open_terms = notice.details.approval
        expires_at = notice.details.expires_at
        # An expired notice stays open for observed time, but can no longer be approved.
        if open_terms is None or expires_at is None or expires_at <= time.time():
            continue
        if terms.is_persistent and open_terms.is_persistent and _is_same_permission(terms.grant, open_terms.grant):
            return notice
        if not terms.is_persistent and open_terms.digest == terms.digest and notice.run_id:
            requesting_run = await runs.get_run(tx, notice.run_id)
            if (requesting_run.routine, requesting_run.trigger) == (run.routine, run.trigger):
                return notice
    return None


def _is_same_permission(first: Grant | None, second: Grant | None) -> bool:
    if first is None or second is None:
        return False
    return (first.routine, first.operation, first.scope) == (second.routine, second.operation, second.scope)


async def _supersede_older_runs(tx: Sql, run: runs.Run, notice: Notice) -> None:
    """Supersede the other runs that wait for `notice`, unless it is persistent: one approval permits one effect."""
    terms = notice.details.approval
    if not (terms and terms.is_persistent) and notice.run_id != run.id:
        await runs.supersede_waiting_runs(tx, notice.id, run.id)


async def _build_grant(request: Request) -> Grant | None:
    """Return the grant that the answer "always" would create, or None if the action cannot be granted."""
    context = request.context
    action = request.action
    if action.grant_scope is None or action.risk is Risk.DESTRUCTIVE:
        return None
    return Grant(
        request.operation.name,
        action.grant_scope,
        None if action.is_side_effect_free or action.is_persistent else action.daily_limit,
        context.journal.run.routine,
        await compute_routine_digest(context),
    )


async def compute_routine_digest(context: Context) -> str | None:
    """Return the digest of the run's routine, which binds a grant to that version, or None if it has no routine."""
    return await asyncio.to_thread(compute_digest, context.routine) if context.routine else None
