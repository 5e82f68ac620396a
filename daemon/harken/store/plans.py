"""The plan of a thread: a goal, and a dependency graph of tasks."""

import json
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from typing import Literal, Self

from harken.common.errors import HarkenError
from harken.common.text import sanitize_text, truncate_line
from harken.rpc.schemas.runs import PlanJson, TaskJson
from harken.store import Sql

MAX_TASKS = 100

TaskState = Literal["open", "doing", "done", "failed", "dropped"]


@dataclass(frozen=True)
class Task:
    """One task of a plan. It is blocked while any task in `dependency_ids` is open."""

    id: str
    title: str
    state: TaskState = "open"
    dependency_ids: tuple[str, ...] = ()

    @property
    def is_open(self) -> bool:
        """Whether the task is yet to start or is in progress."""
        return self.state in ("open", "doing")


@dataclass(frozen=True)
class Plan:
    """A goal and its tasks. `run_id` is the last run that changed the plan.

    The constructor raises HarkenError for more than MAX_TASKS tasks, an unknown dependency or a cycle.
    """

    goal: str
    tasks: tuple[Task, ...]
    run_id: int = 0

    def __post_init__(self) -> None:
        graph = {task.id: task.dependency_ids for task in self.tasks}
        if len(self.tasks) > MAX_TASKS:
            raise HarkenError(f"A plan holds up to {MAX_TASKS} tasks.")
        dependency_ids = {task_id for task in self.tasks for task_id in graph[task.id]}
        if unknown_ids := sorted(dependency_ids - graph.keys()):
            raise HarkenError(f"`after` names {', '.join(unknown_ids)}, but there is no such task.")
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            raise HarkenError(f"These tasks wait for each other: {', '.join(error.args[1][1:])}.") from None

    def list_blocking_ids(self, task: Task) -> list[str]:
        """Return the ids of the open tasks that `task` depends on."""
        return [other.id for other in self.tasks if other.id in task.dependency_ids and other.is_open]

    def replace_task_state(self, task_id: str, state: TaskState) -> Self:
        """Return a copy of the plan in which the task `task_id` has `state`."""
        tasks = tuple(replace(task, state=state) if task.id == task_id else task for task in self.tasks)
        return replace(self, tasks=tasks)

    def __str__(self) -> str:
        lines = [f"Goal: {self.goal}"]
        for task in self.tasks:
            blockers = ", ".join(self.list_blocking_ids(task)) if task.is_open else ""
            suffix = f" (after {blockers})" if blockers else ""
            lines.append(f"[{task.state}] {task.id}: {task.title}{suffix}")
        return "\n".join(lines)


def serialize_plan(plan: Plan) -> PlanJson:
    """Return the JSON form of `plan` for RPC results."""
    return {"goal": plan.goal, "tasks": [_serialize_task(task) for task in plan.tasks], "run": plan.run_id}


def _serialize_task(task: Task) -> TaskJson:
    return {"id": task.id, "title": task.title, "state": task.state, "after": list(task.dependency_ids)}


def _deserialize_task(data: TaskJson) -> Task:
    return Task(id=data["id"], title=data["title"], state=data["state"], dependency_ids=tuple(data["after"]))


async def find_plan(db: Sql, thread_id: int) -> Plan | None:
    """Return the plan of the thread, or None."""
    row = await db.fetch_one("SELECT * FROM plans WHERE thread = ?", thread_id)
    if row is None:
        return None
    tasks = tuple(_deserialize_task(task) for task in json.loads(row["tasks"]))
    return Plan(row["goal"], tasks, row["run"])


async def save_plan(tx: Sql, thread_id: int, run_id: int, plan: Plan) -> None:
    """Replace the plan of the thread with `plan`, recording `run_id` as the last run that changed it."""
    tasks = [_serialize_task(replace(task, title=sanitize_text(truncate_line(task.title, 300)))) for task in plan.tasks]
    await tx.execute(
        "REPLACE INTO plans VALUES (?, ?, ?, ?)", thread_id, run_id, sanitize_text(plan.goal), json.dumps(tasks)
    )


async def set_task_state(tx: Sql, thread_id: int, run_id: int, task_id: str, state: TaskState) -> None:
    """Set the state of the task `task_id` in the thread's plan. Do nothing if the thread has no plan."""
    if plan := await find_plan(tx, thread_id):
        await save_plan(tx, thread_id, run_id, plan.replace_task_state(task_id, state))
