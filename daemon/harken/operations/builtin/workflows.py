"""The operations that run a workflow, which is a skill with fixed steps, and that request approval within one."""

from harken.common.errors import HarkenError
from harken.operations.builtin.delegation import complete_child_run, ensure_child_run
from harken.operations.operation import Action, Context, Result, Risk, operation
from harken.skills.skill import Skill
from harken.store import skills


async def _get_workflow(context: Context, name: str) -> Skill:
    skill = await skills.resolve_skill_name(context.journal.db, name.removeprefix("skill:"))
    if not (skill and skill.steps):
        raise HarkenError(f"There is no workflow {name!r:.80}.", "Find one with search_operations.")
    if not (skill.enabled and skill.for_model):
        raise HarkenError(f"The workflow {skill.name} is paused, or only the owner can start it.")
    return skill


async def _assess_run_workflow(context: Context, name: str, input: str) -> Action:
    skill = await _get_workflow(context, name)
    return Action(Risk.READ, f"Run the workflow {skill.name}")  # The gate checks each step.


@operation(
    _assess_run_workflow, name="run_workflow", capability="workflows", scope="local", timeout=None, effect="program"
)
async def run_workflow(context: Context, name: str, input: str = "") -> Result:
    """Run all the steps of a skill that is a workflow, and get its result."""
    skill = await _get_workflow(context, name)
    child = await ensure_child_run(context, input or skill.name, workflow_name=skill.name)
    return await complete_child_run(context, child, "The workflow is done. ")


async def _assess_ask_approval(context: Context, text: str) -> Action:
    name = context.skill.name if context.skill else "this"
    return Action(
        Risk.DESTRUCTIVE,
        f"Go on with {name}",
        text,
        reason="this step is yours",
        is_intrinsic=True,
        is_side_effect_free=True,
    )


@operation(_assess_ask_approval, name="ask_approval", capability="workflows", scope="local")
async def ask_approval(context: Context, text: str) -> Result:
    """Show the owner a text, and wait for a yes or a no."""
    return Result("The owner approves.", public=True)
