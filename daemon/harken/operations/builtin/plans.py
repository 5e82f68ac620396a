"""The operation that maintains a thread's plan of tasks."""

from typing import Annotated, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema

from harken.common.errors import HarkenError
from harken.common.validation import as_list
from harken.operations.operation import Action, Context, Result, Risk, operation
from harken.store import plans
from harken.store.plans import Plan, Task, TaskState
from harken.store.step_types import ResultCode, ResultStep
from harken.store.wake_types import OwnerPayload

PLAN_APPROVED_MESSAGE = "The owner has approved this plan. Carry it out, and keep it current with update_plan."


# A new task, or the fields to change in an existing one. Pydantic would copy a docstring into the schema.
class Change(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    id: str = Field(min_length=1, max_length=40)
    title: str = ""
    state: TaskState | None = None
    after: Annotated[list[str] | None, BeforeValidator(lambda ids: ids if ids is None else as_list(ids))] = None


_STRING_SCHEMA = {"type": "string"}
_CHANGE_PROPERTIES = {
    "id": _STRING_SCHEMA,
    "title": _STRING_SCHEMA,
    "state": {**_STRING_SCHEMA, "enum": [*get_args(TaskState)]},
    "after": {"type": "array", "items": _STRING_SCHEMA},
}
TaskChanges = Annotated[  # The schema is inlined, because some models cannot follow a `$ref`.
    list[Change],
    WithJsonSchema(
        {"type": "array", "items": {"type": "object", "properties": _CHANGE_PROPERTIES, "required": ["id"]}}
    ),
]


def is_plan_approval_pending(context: Context) -> bool:
    """Return whether the owner requested a plan before any work in this run, and has not yet approved one."""
    if not any(isinstance(wake.payload, OwnerPayload) and wake.payload.requests_plan for wake in context.wakes):
        return False
    results = context.journal.list_steps(ResultStep)
    return not any(result.code is ResultCode.PLAN_APPROVED and not result.taint for result in results)


async def _build_updated_plan(context: Context, goal: str, changes: list[Change]) -> Plan:
    """Return the thread's plan with `changes` applied. A new `goal` replaces a plan that a previous run finished."""
    previous_plan = await plans.find_plan(context.journal.db, context.journal.run.thread_id)
    is_finished = (
        previous_plan
        and previous_plan.run_id != context.journal.run.id
        and not any(task.is_open for task in previous_plan.tasks)
    )
    tasks_by_id = (
        {task.id: task for task in previous_plan.tasks} if previous_plan and not (is_finished and goal) else {}
    )
    for change in changes:
        previous_task = tasks_by_id.get(change.id) or Task(change.id, "")
        if not (change.title or previous_task.title):
            raise HarkenError(f"The new task {change.id} needs a title.")
        dependency_ids = previous_task.dependency_ids if change.after is None else tuple(change.after)
        tasks_by_id[change.id] = Task(
            change.id, change.title or previous_task.title, change.state or previous_task.state, dependency_ids
        )
    return Plan(
        goal[:2000] or (previous_plan.goal if previous_plan else context.journal.thread.title),
        tuple(tasks_by_id.values()),
    )


async def _assess_update_plan(context: Context, tasks: list[Change], goal: str, ask: bool) -> Action:
    plan = await _build_updated_plan(context, goal, tasks)
    if ask or is_plan_approval_pending(context):
        reason = "you wanted to see a plan first. Each of its steps still passes the gate"
        return Action(
            Risk.DESTRUCTIVE,
            "Carry out this plan",
            str(plan),
            reason=reason,
            is_intrinsic=True,
            is_side_effect_free=True,
        )
    return Action(Risk.WRITE, "Update the plan", is_safe_unattended=True, is_intrinsic=True, is_side_effect_free=True)


@operation(
    _assess_update_plan, name="update_plan", capability="plans", scope="local", is_native_tool=True, is_auxiliary=True
)
async def update_plan(context: Context, tasks: TaskChanges, goal: str = "", ask: bool = False) -> Result:
    """For work of many steps: add or change tasks. `after` lists the ids that block one. Set `ask` if the owner wants
    to approve the plan first."""
    journal = context.journal
    plan = await _build_updated_plan(context, goal, tasks)
    async with journal.write() as tx:
        await plans.save_plan(tx, journal.run.thread_id, journal.run.id, plan)
    if context.action.risk > Risk.WRITE:
        return Result(f"{PLAN_APPROVED_MESSAGE}\n{plan}", public=True, code=ResultCode.PLAN_APPROVED)
    return Result(str(plan), public=True)
