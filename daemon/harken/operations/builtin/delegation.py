"""Child runs. Each executes within its parent's attempt, so none outlives its parent or has more permissions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from harken.common.errors import HarkenError
from harken.common.text import truncate_line
from harken.operations.operation import Action, Context, Result, Risk, operation
from harken.store import plans, runs, source_links, steps, threads, wakes
from harken.store.result_details import build_changes, collect_change_types
from harken.store.runs import Run
from harken.store.step_types import ResponseStep, ResultCode, ResultStep, filter_steps
from harken.store.wake_types import DelegationPayload
from harken.store.wakes import Wake

MAX_DELEGATION_DEPTH = 2
MAX_CHILD_RUNS = 12  # The number of child runs that the model may start under one root run.
TIMED_OUT_OUTCOME = "timed out"  # The outcome of a child run that exceeded its timeout.


async def _find_child_run(context: Context) -> Run | None:
    children = await runs.list_child_runs(context.journal.db, context.journal.run.id)
    return next((child for child in children if child.call_key == context.call_key), None)


async def ensure_child_run(
    context: Context, task: str, *, allowed_operations: Sequence[str] | None = None, workflow_name: str = ""
) -> Run:
    """Return the child run of the current call, and create it for `task` if there is none.

    The child gets half of the remaining steps and time, and only `allowed_operations` if that is given. Raise
    HarkenError beyond MAX_DELEGATION_DEPTH.
    """
    journal = context.journal
    if child := await _find_child_run(context):
        return child
    # A workflow's prompt step, which has `allowed_operations`, does not count as a level.
    max_depth = MAX_DELEGATION_DEPTH if allowed_operations is None else MAX_DELEGATION_DEPTH + 1
    if len(context.lineage) > max_depth:
        raise HarkenError(f"Tasks go only {MAX_DELEGATION_DEPTH} deep.", "Do this one yourself.")
    response_count = len(journal.list_steps(ResponseStep))
    _, delegated_step_count = await runs.count_delegated_work(journal.db, journal.run.id)
    step_count = response_count + delegated_step_count
    payload = DelegationPayload(
        max_steps=max(1, (context.config.budget.steps - step_count) // 2),
        timeout_seconds=(journal.timeout_seconds - journal.elapsed_seconds) / 2,
        allowed_operations=None if allowed_operations is None else tuple(allowed_operations),
        workflow_name=workflow_name,
    )
    async with journal.write() as tx:
        title = await source_links.defang_composed_links(tx, journal.run.thread_id, truncate_line(task, 100))
        thread_id = await threads.create_thread(tx, title, journal.run.routine, journal.taint)
        child = await runs.create_child_run(tx, journal.run, context.call_key, thread_id)
        await wakes.add_wake(tx, Wake(child.trigger, title, task, payload), thread_id, child.id)
    return child


async def complete_child_run(context: Context, child: Run, success_prefix: str = "") -> Result:
    """Execute `child` if it is still open, and return its outcome as a result with the child's taint and receipts.

    On success the text is `success_prefix` and the child's answer, which counts as the model's own text.
    """
    db = context.journal.db
    if child.is_open:
        await context.services.run_child(context, child.id)
        child = await runs.get_run(db, child.id)
    taint = (await threads.get_thread(db, child.thread_id)).taint
    receipt = "; ".join(await steps.list_receipts(db, child.id))
    child_results = filter_steps(await steps.list_run_steps(db, child.id), ResultStep)
    details = build_changes(*collect_change_types(result.details for result in child_results))
    first_receipt_code = next((result.code for result in child_results if result.receipt), None)
    code = ResultCode.NOTICE_SENT if first_receipt_code is ResultCode.NOTICE_SENT else None
    result = Result(
        f"{success_prefix}{child.answer}", receipt=receipt, outside=taint, echo=True, code=code, details=details
    )
    if child.state == "done":
        return result
    progress_note = f" Done by then, and not to be done again: {receipt}" if receipt else ""
    if child.state == "cancelled":
        return replace(
            result, text=f"The owner stopped the task. Do not start it again.{progress_note}", status="cancelled"
        )
    has_timed_out = child.outcome == TIMED_OUT_OUTCOME
    failure_kind = "timeout" if has_timed_out else "operation"
    text = f"The task {'timed out' if has_timed_out else 'failed'}. {child.answer}{progress_note}"
    return replace(result, text=text, status="failed", failure=failure_kind)


async def _assess_delegate_task(context: Context, task: str, plan_task: str) -> Action:
    db = context.journal.db
    if not await _find_child_run(context):
        child_count, _ = await runs.count_delegated_work(db, context.root_run.id)
        if child_count >= MAX_CHILD_RUNS:
            raise HarkenError(f"This run has delegated {MAX_CHILD_RUNS} tasks already.", "Do this one yourself.")
        plan = await plans.find_plan(db, context.journal.run.thread_id) if plan_task else None
        planned_task = (
            next((candidate for candidate in plan.tasks if candidate.id == plan_task), None) if plan else None
        )
        if plan_task and not (plan and planned_task):
            raise HarkenError(f"The plan has no task {plan_task!r:.50}.")
        if plan and planned_task and (blocking_ids := plan.list_blocking_ids(planned_task)):
            raise HarkenError(f"The task {plan_task} has to wait for {', '.join(blocking_ids)}.")
    return Action(Risk.READ, "Delegate a task", task)  # The gate checks each call of the child.


@operation(
    _assess_delegate_task,
    name="delegate_task",
    capability="delegating",
    scope="local",
    timeout=None,
    is_native_tool=True,
    effect="delegation",
)
async def delegate_task(
    context: Context, task: Annotated[str, Field(min_length=1, max_length=50_000)], plan_task: str = ""
) -> Result:
    """Have a helper with a fresh context do a large part of the work. It sees only `task`, and you get only its
    conclusion. `plan_task` is the id of the plan's task that it does."""
    journal = context.journal

    async def set_plan_task_state(state: plans.TaskState) -> None:
        if plan_task:
            async with journal.write() as tx:
                await plans.set_task_state(tx, journal.run.thread_id, journal.run.id, plan_task, state)

    child = await ensure_child_run(context, task)
    await set_plan_task_state("doing")
    result = await complete_child_run(context, child, "The task is done. ")
    await set_plan_task_state("done" if result.status == "ok" else "failed")
    return result
