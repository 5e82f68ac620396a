"""A skill's `steps` workflow, and its `review` criteria for a run's answer."""

import re
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator

from harken.common.validation import Patterns, Table, as_list
from harken.skills.hooks import PLACEHOLDER, FixedCall

MAX_STEPS = 50
STOP = "stop"
CONTINUE = "continue"

CONDITION = re.compile(r"(not\s+)?(\w+)(?:\s+contains\s+(.+))?", re.I | re.S)


class WorkflowStep(Table):
    """One step: an operation `call`, a `prompt` for the model, or a question for the owner to `approve`."""

    id: str = Field(pattern=r"^\w{1,40}$")
    call: FixedCall | None = None
    prompt: str | None = None
    approve: str | None = None
    tools: Patterns = ()  # The only operations that its prompt may use.
    after: Patterns = ()
    condition: str | None = Field(None, alias="if")
    on_failure: str = STOP  # `stop`, `continue`, or the id of a step that runs only on failure.

    @model_validator(mode="after")
    def _check_action_and_condition(self) -> Self:
        if sum(kind is not None for kind in (self.call, self.prompt, self.approve)) != 1:
            raise ValueError("give exactly one of call, prompt and approve")
        if self.condition and not CONDITION.fullmatch(self.condition):
            raise ValueError("write `if` as STEP, `not STEP` or `STEP contains TEXT`")
        return self

    @property
    def title(self) -> str:
        """The label of the step that the owner sees."""
        if self.call:
            return self.call.operation
        return "Ask the model" if self.prompt else "Ask you"


def list_dependencies(step: WorkflowStep, steps: tuple[WorkflowStep, ...]) -> tuple[str, ...]:
    """Return the ids of the steps that must precede `step`.

    Those are the steps in its `after`, its placeholders and its condition, and those of `steps` whose failure it
    handles.
    """
    texts = [step.prompt or "", step.approve or "", *(step.call.templates.values() if step.call else ())]
    placeholder_ids = [
        name for text in texts for name in PLACEHOLDER.findall(text) if any(name == other.id for other in steps)
    ]
    condition_match = CONDITION.fullmatch(step.condition or "")
    condition_ids = [condition_match[2]] if condition_match else []
    handled_ids = [other.id for other in steps if other.on_failure == step.id]
    return tuple(dict.fromkeys([*step.after, *placeholder_ids, *condition_ids, *handled_ids]))


def _validate_steps(steps: tuple[WorkflowStep, ...]) -> tuple[WorkflowStep, ...]:
    """Return `steps`. Raise ValueError for a duplicate, reserved or unknown id, or a dependency cycle."""
    graph = {step.id: list_dependencies(step, steps) for step in steps}
    if len(graph) < len(steps) or graph.keys() & {STOP, CONTINUE}:
        raise ValueError("each step needs an id of its own, other than stop and continue")
    referenced_ids = {step_id for step in steps for step_id in (*graph[step.id], step.on_failure)} - {STOP, CONTINUE}
    if unknown_ids := sorted(referenced_ids - graph.keys()):
        raise ValueError(f"there is no step {', '.join(unknown_ids)}")
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        raise ValueError(f"these steps wait for each other: {', '.join(error.args[1][1:])}") from None
    return steps


Workflow = Annotated[
    tuple[WorkflowStep, ...], BeforeValidator(as_list), Field(max_length=MAX_STEPS), AfterValidator(_validate_steps)
]


class Review(Table):
    """The criteria that a run of the skill must meet before its answer is accepted."""

    calls: Patterns = ()  # Operations that must have succeeded.
    says: Patterns = ()  # Texts that the answer must contain.
    output: dict[str, JsonValue] | None = None  # A JSON schema for the answer.
