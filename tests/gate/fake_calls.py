"""Fake operations, and calls of them through the gate."""

from dataclasses import dataclass

from harken.operations.operation import Result, Waiting, operation
from harken.store import grants, notice_replies, notices, steps
from harken.store.grants import Grant
from harken.store.notices import Notice
from harken.store.step_types import GateDecisionStep, GateRule


class FakeOperation:
    """An operation that is assessed as `action`, and that records the argument of each execution.

    `behavior` receives the context, and returns the result. `action` and `behavior` can be replaced between calls.
    """

    def __init__(self, action, behavior=None, *, name="fake", **options):
        self.action = action
        self.behavior = behavior
        self.executions = []

        async def assess_call(context, text):
            return self.action

        async def execute_call(context, text: str = ""):
            self.executions.append(text)
            return await self.behavior(context) if self.behavior else Result("done")

        self.operation = operation(assess_call, name=name, **options)(execute_call)


@dataclass(frozen=True)
class Outcome:
    """The gate's last decision on a call, and either its result or the notice that it waits for."""

    verdict: str | None
    rule: GateRule | None
    result: Result | None
    notice: Notice | None


async def perform_call(context, name="fake", *, key=None, **arguments):
    """Make a call as the agent loop does, store its result, and return its `Outcome`. `key` defaults to a new one."""
    journal = context.journal
    key = key or f"{journal.run.id}.{len(journal.steps)}"
    result = None
    notice = None
    try:
        result = await context.services.perform_call(context.with_call(key), name, arguments)
    except Waiting as waiting:
        notice = await notices.get_notice(journal.db, waiting.notice_id)
        journal.steps[:] = await steps.list_run_steps(
            journal.db, journal.run.id
        )  # A waiting run is reloaded to resume.
    else:
        await journal.append_step(result.to_step(key, name))
    decision = journal.find_last_step(GateDecisionStep, key)
    return Outcome(decision and decision.verdict, decision and decision.rule, result, notice)


async def approve_notice(db, notice, *, always=False):
    async with db.write() as tx:
        await notice_replies.approve_request(tx, notice, always=always)


async def deny_notice(db, notice, reason=""):
    async with db.write() as tx:
        await notice_replies.deny_request(tx, notice, reason)


async def add_grant(db, grant_scope, *, routine_name=None, digest=None, daily_limit=None, operation_name="fake"):
    async with db.write() as tx:
        await grants.add_grant(tx, Grant(operation_name, grant_scope, daily_limit, routine_name, digest))


def build_raising_behavior(error):
    async def raise_error(context):
        raise error

    return raise_error
