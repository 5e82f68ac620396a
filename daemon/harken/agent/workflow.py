"""Execute a skill's declared steps. They are stored as the run's plan, and independent steps run concurrently."""

import asyncio
import re
from functools import partial

from harken.agent.prompt_templates import fence_untrusted
from harken.agent.review import UnfinishedWorkError
from harken.common.run_events import EventCallback, OperationFinished
from harken.common.text import truncate_line
from harken.operations.builtin.delegation import complete_child_run, ensure_child_run
from harken.operations.operation import Context, Result, Waiting
from harken.operations.provenance import sanitize_links
from harken.skills.hooks import PLACEHOLDER
from harken.skills.skill import Skill
from harken.skills.workflow import CONDITION, CONTINUE, STOP, WorkflowStep, list_dependencies
from harken.store import Sql, plans, steps
from harken.store.plans import Plan, Task, TaskState
from harken.store.step_types import PromptStep, ResultStep, RetryStep

# Sentinels that are compared by identity.
_SKIPPED = Result("", "cancelled")  # The step's condition is false, or the failure that it handles did not occur.
_DROPPED = Result("", "cancelled", failure="dropped")  # A dependency failed or was denied.


async def run_workflow(context: Context, skill: Skill, emit: EventCallback) -> str:
    """Execute or resume the steps of `skill`, and return the run's answer. Report each result to `emit`.

    The answer is the text of the last successful prompt step, or else of the last successful step. Raise Waiting if a
    step needs the owner, and UnfinishedWorkError if a step fails and its `on_failure` is to stop.
    """
    journal = context.journal
    if not journal.list_steps(PromptStep):
        tasks = tuple(
            Task(step.id, step.title, dependency_ids=list_dependencies(step, skill.steps)) for step in skill.steps
        )
        journal.defer_write(
            lambda tx: plans.save_plan(tx, journal.run.thread_id, journal.run.id, Plan(skill.description, tasks))
        )
        text = f"The workflow {skill.name} runs.\n" + "\n".join(wake.summary for wake in context.wakes[:20])
        await journal.append_step(PromptStep(text=text, workflow=skill.model_dump(mode="json")))
    # The stored definition is used, because after an edit of the skill the stored results would match other steps.
    prompt_step = journal.list_steps(PromptStep)[0]
    stored_skill = Skill.model_validate(prompt_step.workflow)
    return await _WorkflowExecutor(context, stored_skill.steps, prompt_step.id, emit).run()


class _WorkflowExecutor:
    def __init__(
        self, context: Context, declared_steps: tuple[WorkflowStep, ...], prompt_step_id: int, emit: EventCallback
    ) -> None:
        self._context = context
        self._steps = {step.id: step for step in declared_steps}
        self._dependencies = {step.id: list_dependencies(step, declared_steps) for step in declared_steps}
        self._prompt_step_id = prompt_step_id
        self._emit = emit
        self._tasks: dict[str, asyncio.Task[Result | Waiting]] = {}
        self._effect_lock = asyncio.Lock()

    async def run(self) -> str:
        """Run every step as a task that waits for its dependencies, and return the answer."""
        self._tasks = {step_id: asyncio.create_task(self._run_step(step)) for step_id, step in self._steps.items()}
        try:
            outcomes = await asyncio.gather(*self._tasks.values())
        finally:
            for task in self._tasks.values():
                task.cancel()
            await asyncio.gather(*self._tasks.values(), return_exceptions=True)
        results = {}
        for step_id, outcome in zip(self._tasks, outcomes, strict=True):
            if isinstance(outcome, Waiting):
                raise outcome
            results[step_id] = outcome
        return await sanitize_links(self._context, await self._build_answer(results))

    async def _build_answer(self, results: dict[str, Result]) -> str:
        """Return the answer for `results`, keyed by step id. Raise UnfinishedWorkError if a failure stopped the run."""
        stopping_ids = [
            step_id
            for step_id, result in results.items()
            if _is_failure(result) and self._steps[step_id].on_failure == STOP
        ]
        failed_ids = [step_id for step_id in stopping_ids if not self._steps[step_id].approve]
        if failed_ids:
            journal = self._context.journal
            violations = [
                f"{step_id} {results[step_id].status}: {truncate_line(results[step_id].text, 400)}"
                for step_id in failed_ids
            ]
            dropped_ids = [step_id for step_id, result in results.items() if result.failure == _DROPPED.failure]
            receipts = await steps.list_receipts(journal.db, journal.run.id)
            progress = f"Done: {'; '.join(receipts) or 'nothing that changes anything'}."
            if dropped_ids:
                progress += f" Not done: {', '.join(dropped_ids)}."
            lines = ["This is not finished.", *(f"- {violation}" for violation in violations), progress]
            raise UnfinishedWorkError(await sanitize_links(self._context, "\n".join(lines)), violations)
        if stopping_ids:
            return f"The owner did not approve {', '.join(stopping_ids)}, so the workflow stopped there."
        successful_ids = [step_id for step_id, result in results.items() if result.status == "ok"]
        if not successful_ids:
            return "No step applied."
        prompt_ids = [step_id for step_id in successful_ids if self._steps[step_id].prompt]
        answer_step_id = prompt_ids[-1] if prompt_ids else successful_ids[-1]
        return results[answer_step_id].text

    async def _run_step(self, step: WorkflowStep) -> Result | Waiting:
        """Return the stored result of `step`, or wait for its dependencies, execute it and store its result."""
        journal = self._context.journal
        call_key = f"{self._prompt_step_id}.{step.id}"
        stored_result = journal.find_last_step(ResultStep, call_key)
        # After `harken retry`, a step that definitely failed is executed again under a new call key.
        while stored_result and stored_result.status == "failed" and self._has_retry_after(stored_result.id):
            call_key = f"{call_key}'"
            stored_result = journal.find_last_step(ResultStep, call_key)
        if stored_result:
            return Result.from_step(stored_result)
        dependency_results = {}
        for dependency_id in self._dependencies[step.id]:
            outcome = await asyncio.shield(self._tasks[dependency_id])
            if isinstance(outcome, Waiting):
                return outcome
            dependency_results[dependency_id] = outcome
        if skip_result := self._get_skip_result(step, dependency_results):
            await self._commit_task_state(step, "dropped")
            return skip_result
        try:
            await self._commit_task_state(step, "doing")
            result = await self._execute_step(self._context.with_call(call_key), step, dependency_results)
        except Waiting as waiting:
            return waiting
        journal.defer_write(partial(self._set_task_state, step, "done" if result.status == "ok" else "failed"))
        await journal.append_step(result.to_step(call_key, step.title))
        self._emit(OperationFinished(journal.run.id, step.title, result.status, result.receipt))
        return result

    def _has_retry_after(self, result_step_id: int) -> bool:
        return any(step.id > result_step_id for step in self._context.journal.list_steps(RetryStep))

    def _get_skip_result(self, step: WorkflowStep, dependency_results: dict[str, Result]) -> Result | None:
        """Return _DROPPED or _SKIPPED if `step` must not be executed, and otherwise None."""
        handled_ids = [step_id for step_id in dependency_results if self._steps[step_id].on_failure == step.id]
        for step_id, result in dependency_results.items():
            dependency = self._steps[step_id]
            is_blocking = result is _DROPPED or (_is_failure(result) and dependency.on_failure != CONTINUE)
            if is_blocking and step_id not in handled_ids:
                return _DROPPED
            if result is _SKIPPED and dependency.approve:  # A skipped approval does not count as granted.
                return _DROPPED
        if handled_ids and not any(_is_failure(dependency_results[step_id]) for step_id in handled_ids):
            return _SKIPPED
        if match := CONDITION.fullmatch(step.condition or ""):
            is_negated = bool(match[1])
            tested_result = dependency_results[match[2]]
            expected_text = (match[3] or "").strip("\"' ").casefold()
            has_text = tested_result.status == "ok" and bool(tested_result.text.strip())
            is_match = has_text and expected_text in tested_result.text.casefold()
            return _SKIPPED if is_match == is_negated else None
        return None

    async def _execute_step(
        self, context: Context, step: WorkflowStep, dependency_results: dict[str, Result]
    ) -> Result:
        """Execute a prompt step as a child run, and an approval step or a call step through the gate."""
        if step.prompt:
            task = self._fill_placeholders(step.prompt, dependency_results, is_prompt=True)
            child_run = await ensure_child_run(context, task, allowed_operations=step.tools)
            return await complete_child_run(context, child_run)
        if step.call is None:
            text = self._fill_placeholders(step.approve or "", dependency_results)
            return await context.services.perform_call(context, "ask_approval", {"text": text})
        arguments = step.call.arguments | {
            name: self._fill_placeholders(text, dependency_results) for name, text in step.call.templates.items()
        }
        operation = context.operations.get(step.call.operation)
        # Unrepeatable effects are serialized, because the gate treats one in progress as having an unknown outcome.
        lock = self._effect_lock if operation and not operation.repeatable else asyncio.Lock()
        async with lock:
            return await context.services.perform_call(context, step.call.operation, arguments)

    def _fill_placeholders(
        self, template: str, dependency_results: dict[str, Result], *, is_prompt: bool = False
    ) -> str:
        """Fill `template` from the wakes and `dependency_results` in one pass, so that braces in a value stay text.

        With `is_prompt`, long values are truncated and tainted ones are fenced.
        """
        wakes = self._context.wakes
        max_characters = 2 * self._context.page_size // max(len(dependency_results), 2)
        wake_values = {**wakes[-1].payload.serialize(), "input": "\n\n".join(wake.text for wake in wakes)}
        taint = self._context.journal.thread.taint
        results = {name: Result(str(value), outside=taint) for name, value in wake_values.items()}
        results |= dependency_results

        def format_value(match: re.Match[str]) -> str:
            result = results.get(match[1])
            if result is None:
                return match[0]
            text = f"(not available: {result.text})" if _is_failure(result) else result.text
            if is_prompt and len(text) > max_characters:
                text = f"{text[:max_characters]}\n[Partial: the rest was cut.]"
            return fence_untrusted(text) if is_prompt and result.taint else text

        return PLACEHOLDER.sub(format_value, template)

    async def _commit_task_state(self, step: WorkflowStep, state: TaskState) -> None:
        async with self._context.journal.write() as tx:
            await self._set_task_state(step, state, tx)

    async def _set_task_state(self, step: WorkflowStep, state: TaskState, tx: Sql) -> None:
        run = self._context.journal.run
        await plans.set_task_state(tx, run.thread_id, run.id, step.id, state)


def _is_failure(result: Result) -> bool:
    return result.status != "ok" and result is not _SKIPPED and result is not _DROPPED
