"""The origin of the text in a thread, derived from its stored steps and wakes."""

from collections.abc import Iterator

from harken.common import urls
from harken.operations.operation import Context
from harken.store import runs, source_links, steps, wakes
from harken.store.step_types import PromptStep, ResultCode, ResultStep, Step, filter_steps
from harken.store.wakes import Wake


def _list_steps(context: Context) -> Iterator[Step]:
    """Yield the steps of every thread in the lineage, because a delegated task can contain what its parents read."""
    journals = (ancestor.journal for ancestor in context.lineage)
    return (step for journal in journals for step in (*journal.previous_steps, *journal.steps))


async def list_lineage_wakes(context: Context) -> list[Wake]:
    """Return the wakes of the thread and of the threads that delegated to it, the root thread's first."""
    lineage_wakes: list[Wake] = []
    for ancestor in context.lineage:
        lineage_wakes += await wakes.list_thread_wakes(context.journal.db, ancestor.journal.run.thread_id)
    return lineage_wakes


def list_successful_results(context: Context) -> list[ResultStep]:
    """Return the successful results of the thread and of the runs that delegated to it, oldest first."""
    return [step for step in filter_steps(_list_steps(context), ResultStep) if step.status == "ok"]


def _list_trusted_texts(context: Context, code: ResultCode) -> list[str]:
    return [result.text for result in list_successful_results(context) if result.code is code and not result.taint]


def list_loaded_skill_texts(context: Context) -> list[str]:
    """Return the text of each enabled skill that the thread has loaded."""
    return _list_trusted_texts(context, ResultCode.SKILL_LOADED)


def list_skill_paths(context: Context) -> list[str]:
    """Return the file paths of the thread's routine and of the skills that it has loaded, without duplicates."""
    loaded_paths = [result.skill for result in list_successful_results(context) if result.skill]
    return list(dict.fromkeys([context.routine.path, *loaded_paths] if context.routine else loaded_paths))


async def list_owner_messages(context: Context) -> list[str]:
    """Return the text of each message from the owner in the threads of the lineage."""
    return [wake.text for wake in await list_lineage_wakes(context) if wake.trigger == runs.OWNER_TRIGGER]


def list_owner_answers(context: Context) -> list[str]:
    """Return the result text of each question that the owner answered in the threads of the lineage."""
    return _list_trusted_texts(context, ResultCode.OWNER_ANSWER)


def is_continuation(context: Context) -> bool:
    """Return whether the root run was started by the end of a background call, which the model can repeat at will."""
    return any(wake.trigger == runs.SLOW_CALL_TRIGGER for wake in context.lineage[0].wakes[-1:])


async def get_origin_wake_id(context: Context) -> int:
    """Return the id of the root thread's newest wake that the model did not cause."""
    thread_wakes = await wakes.list_thread_wakes(context.journal.db, context.root_run.thread_id)
    return max((wake.id for wake in thread_wakes if wake.trigger != runs.SLOW_CALL_TRIGGER), default=0)


def list_routine_texts(context: Context) -> list[str]:
    """Return the body, the description and the wake rules of the run's routine, or [] if it has none."""
    routine = context.routine
    return [routine.body, routine.description, *map(str, routine.wakes)] if routine else []


async def list_safely_loaded_skill_texts(context: Context) -> list[str]:
    """Return the text of each enabled skill loaded before the thread held both untrusted text and private data.

    After that point, a prompt injection could make the model encode that data in its choice of skills.
    """
    thread_wakes = await list_lineage_wakes(context)
    is_tainted = any(wake.is_untrusted for wake in thread_wakes)
    is_private = any(map(_is_private_wake, thread_wakes)) or _has_unloaded_history(context)
    invoked_paths = {ancestor.invoked_skill.path for ancestor in context.lineage if ancestor.invoked_skill}
    texts = []
    for step in _list_steps(context):
        if isinstance(step, ResultStep):
            if step.skill and not step.taint and (step.skill in invoked_paths or not (is_tainted and is_private)):
                texts.append(step.text)
                invoked_paths.discard(step.skill)  # Code made this load. In a later one, `offset` could cut a URL.
            is_tainted |= step.taint is not None
        elif isinstance(step, PromptStep):
            is_tainted |= bool(step.image_paths)
        is_private |= _is_private_step(step)
    return texts


async def list_trusted_links(context: Context) -> set[str]:
    """Return the keys of the links that the owner or an enabled skill wrote."""
    texts = [*await list_owner_messages(context), *list_owner_answers(context)]
    texts += [*list_loaded_skill_texts(context), *list_routine_texts(context)]
    return urls.find_link_keys("\n".join(texts))


async def list_public_links(context: Context) -> set[str]:
    """Return the keys of the links that occur verbatim in a public page that the thread has read."""
    texts = [wake.text for wake in await list_lineage_wakes(context) if wake.payload.is_public]
    texts += [result.text for result in list_successful_results(context) if result.taint and result.is_public]
    return urls.find_link_keys("\n".join(texts))


async def has_private_data(context: Context) -> bool:
    """Return whether the model has seen a memory, a file, a mail or other data of the owner's, beyond their words."""
    return (
        any(map(_is_private_step, _list_steps(context)))
        or any(map(_is_private_wake, await list_lineage_wakes(context)))
        or _has_unloaded_history(context)
    )


def _is_private_wake(wake: Wake) -> bool:
    if wake.notice_id is not None or wake.payload.is_echo:  # The model is shown the notice that the owner replies to.
        return True
    return wake.is_untrusted and not wake.payload.is_public


def _is_private_step(step: Step) -> bool:
    if not isinstance(step, ResultStep):
        return isinstance(step, PromptStep) and bool(step.recalled_ids or step.image_paths)
    if step.is_echo:
        return True
    if step.is_public or step.status in ("denied", "cancelled"):
        return False
    return bool(step.taint or not step.receipt)  # An error can quote a file as well.


def _has_unloaded_history(context: Context) -> bool:
    """Return whether the thread may have runs that are too old to be inspected, and that a summary can still quote."""
    previous_steps = context.lineage[0].journal.previous_steps
    return len({step.run_id for step in previous_steps}) >= steps.MAX_PREVIOUS_RUNS


async def sanitize_links(context: Context, text: str) -> str:
    """Return `text` with each link that the model composed defanged. In an untainted run, return it unchanged."""
    if not context.journal.taint:
        return text
    return await source_links.defang_composed_links(context.journal.db, context.journal.run.thread_id, text)


async def explain_leak_risk(context: Context) -> str:
    """Return why text that the model composes could leak the owner's data, or "" if it cannot."""
    if taint := context.journal.taint:
        return f"this run has read outside text ({taint})"
    if context.journal.run.is_background:
        return "you did not start this run"
    if await has_private_data(context):
        return "this run holds private data"
    return "this run follows a skill" if list_loaded_skill_texts(context) else ""
