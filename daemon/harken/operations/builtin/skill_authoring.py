"""Creating and editing routines and skills. Each is a SKILL.md in the home, which is updated and not duplicated."""

import asyncio
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field

from harken.common.errors import HarkenError, describe_error
from harken.common.home import abbreviate_path, write_atomically
from harken.common.schedule import DEFAULT_HOUR, Schedule
from harken.common.text import replace_control_characters, sanitize_text, truncate_line
from harken.operations import classification
from harken.operations.builtin import skill_verification
from harken.operations.builtin.reminders import parse_schedule_argument
from harken.operations.operation import Action, Context, Result, Risk, UndoContext, operation
from harken.operations.similar_items import SimilarItemError, is_item_reported
from harken.operations.undo_records import SkillEditRecord
from harken.skills import editing, parser, version_history, writer
from harken.skills.enablement import Enablement
from harken.skills.skill import Skill
from harken.store import effects, skills
from harken.store.result_details import ChangeType, SimilarItem, build_changes
from harken.store.search_index import SKILLS_CAPABILITY
from harken_memory.fts_tokenizer import extract_keywords

MAX_ROUTINES = 200
MAX_UNCONFIRMED_ROUTINES = 3  # Each further routine of a run needs an approval.
NAME_KEYWORD_COUNT = 4

Instructions = Annotated[str, Field(max_length=20_000)]
SkillName = Annotated[str, Field(max_length=100)]


@dataclass(frozen=True)
class _Draft:
    """The text of the skill file at `path` before and after a proposed change."""

    path: Path
    before: str  # Empty if the file does not exist.
    after: str

    @property
    def skill(self) -> Skill:
        """The skill that `after` defines."""
        return writer.validate_skill_text(self.after, self.path)


def _sanitize_argument(text: str) -> str:
    """Return `text` sanitized, and without the characters that an approval would not display. It must not be blank."""
    if not text.strip():
        raise HarkenError("The text is empty.")
    printable_text = replace_control_characters(sanitize_text(text)).strip()
    # The range is that of the invisible Unicode tag characters.
    return "".join(character for character in printable_text if not 0xE0000 <= ord(character) <= 0xE007F)


def _read_skill_text(path: Path) -> str:
    return parser.read_skill_text(path) if path.exists() else ""


async def _resolve_skill_path(context: Context, name: str) -> Path:
    """Return the path of the skill `name`, existing or new. Raise HarkenError if it is outside the home's skills."""
    skills_directory = context.home.skills
    existing_skill = await skills.resolve_skill_name(context.journal.db, name)
    path = Path(existing_skill.path) if existing_skill else skills_directory / writer.require_slug(name) / "SKILL.md"
    if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(skills_directory)):
        raise HarkenError(
            f"{name} is kept outside Harken's home, so only the owner can change it.", "Use another name."
        )
    return path


async def _draft_routine(context: Context, when: str, task: str, name: str) -> _Draft:
    """Return the draft that creates or changes the routine `name`. An empty `name` is derived from `task`.

    Raise HarkenError if `name` is empty and a similar but not identical routine exists.
    """
    if name.strip() and (draft := await _draft_routine_edit(context, when, task, name)):
        return draft
    task = _sanitize_argument(task)
    schedule = parse_schedule_argument(context, when, DEFAULT_HOUR)
    routines = await skills.list_all_routines(context.journal.db)
    if not name.strip():
        name = "-".join(extract_keywords(task)[:NAME_KEYWORD_COUNT]) or "routine"
        tasks_by_name = {routine.name: routine.body or routine.description for routine in routines}
        choice = await classification.classify_text(
            task, tasks_by_name, classification.classify_by_keywords, classification.build_semantic_classifier(context)
        )
        similar_routine = next((routine for routine in routines if choice and routine.name == choice.option), None)
        if similar_routine and similar_routine.body == task:
            text = _read_skill_text(Path(similar_routine.path))
            if writer.update_skill_text(text, schedule=schedule) == text:
                return _Draft(Path(similar_routine.path), text, text)
        if similar_routine:
            raise HarkenError(
                f"The routine {similar_routine.name} is much like this ({'; '.join(map(str, similar_routine.wakes))}): "
                f"{truncate_line(similar_routine.body or similar_routine.description, 300)}",
                f'To change that one, call again with name="{similar_routine.name}". '
                "For a second one, give a new name.",
            )
        name = await _find_unused_name(context, name, task)
    path = await _resolve_skill_path(context, name)
    if before := _read_skill_text(path):
        return _edit_routine(before, path, task, schedule)
    if len(routines) >= MAX_ROUTINES:
        raise HarkenError(f"There are {MAX_ROUTINES} routines already.", "`harken routines delete NAME` makes room.")
    return _Draft(path, "", writer.build_skill_text(path.parent.name, task, schedule=schedule))


async def _draft_routine_edit(context: Context, when: str, task: str, name: str) -> _Draft | None:
    """Return the change to the routine `name`, or None if it has no file. An empty `when` or `task` is unchanged."""
    path = await _resolve_skill_path(context, name)
    before = _read_skill_text(path)
    if not before:
        return None
    if not (when.strip() or task.strip()):
        raise HarkenError("`when` and `task` are both empty.", "Give the one that is to change.")
    schedule = parse_schedule_argument(context, when, DEFAULT_HOUR) if when.strip() else None
    return _edit_routine(before, path, _sanitize_argument(task) if task.strip() else "", schedule)


def _edit_routine(before: str, path: Path, task: str, schedule: Schedule | None) -> _Draft:
    routine = writer.validate_skill_text(before, path)
    if not routine.wakes:
        raise HarkenError(f"{routine.name} is a skill, and no routine.", "Use another name.")
    after = editing.edit_skill(before, path, body=task, schedule=schedule)
    if routine.triage and not editing.is_current_task(routine, task):  # `task` describes the entire routine.
        raise HarkenError(
            f"{routine.name} sorts by its `triage` categories, which a task does not change. Nothing was changed.",
            f"{editing.describe_file_edit(routine, 'triage')} To change only its time, leave `task` empty. "
            "save_skill changes its instructions for the items that start a run.",
        )
    return _Draft(path, before, after)


async def _find_unused_name(context: Context, base_name: str, task: str) -> str:
    """Return the slug of `base_name`, numbered if it is in use.

    A name whose file already contains `task` counts as unused, because the index can pick that file up at any time.
    """
    stem = writer.require_slug(base_name)[:60]
    number = 1
    while True:
        name = stem if number == 1 else f"{stem}-{number}"
        path = context.home.skills / name / "SKILL.md"
        existing_skill = await skills.resolve_skill_name(context.journal.db, name)
        is_same_task = _read_skill_text(path).endswith(f"---\n{task}\n") and (
            not existing_skill or (existing_skill.wakes and Path(existing_skill.path) == path)
        )
        if is_same_task or not (existing_skill or path.exists()):
            return name
        number += 1


async def _draft_skill(context: Context, name: str, description: str, instructions: str) -> _Draft:
    """Return the draft that creates or changes the skill `name`. Raise HarkenError once per run for a similar skill."""
    description = _sanitize_argument(description)
    path = await _resolve_skill_path(context, name)
    if before := _read_skill_text(path):
        body = _sanitize_argument(instructions) if instructions.strip() else ""
        return _Draft(path, before, editing.edit_skill(before, path, body=body, description=description))
    instructions = _sanitize_argument(instructions)
    for hit in await context.services.index.search(f"{name} {description}", 5, SKILLS_CAPABILITY):
        if classification.has_similar_keywords(name, hit.name) or classification.has_similar_keywords(
            description, hit.description
        ):
            similar_skill = SimilarItem(hit.name, truncate_line(hit.description, 300))
            if not is_item_reported(context.journal, similar_skill):
                raise SimilarItemError(
                    similar_skill,
                    f"The skill {similar_skill.name} is much like this: {similar_skill.description}",
                    f'To improve that one, load it, and save it with name="{hit.name}". For a second one, call again.',
                )
            break
    return _Draft(path, "", writer.build_skill_text(path.parent.name, instructions, description=description))


async def _save_draft(context: Context, draft: _Draft | None) -> Skill:
    """Record and write `draft`, and return its skill. If `draft` is None, finish the write that this call recorded."""
    if draft is None:
        effect = await context.effects.find_recorded()
        assert effect
        record = effect.load_record(SkillEditRecord)
        draft = _Draft(record.path, record.before, record.after)
    elif draft.before != draft.after:
        async with context.journal.write() as tx:
            await context.effects.record(tx, SkillEditRecord(draft.path, draft.before, draft.after))
    try:
        if _read_skill_text(draft.path) == draft.before != draft.after:
            if not draft.before:
                Enablement(context.home).set_enabled(draft.path, is_enabled=True)
                draft.path.parent.mkdir(parents=True, exist_ok=True)
            await asyncio.to_thread(version_history.write_version, context.home, draft.path, draft.after)
    except OSError as error:
        raise HarkenError(f"{abbreviate_path(draft.path)} cannot be written: {describe_error(error)}") from None
    return draft.skill


async def _undo_skill_edit(undo_context: UndoContext) -> None:
    record = undo_context.effect.load_record(SkillEditRecord)
    path = record.path
    current_text = _read_skill_text(path)
    if current_text == record.before:
        return
    if current_text != record.after:
        raise HarkenError("The skill has changed since.")
    if record.before:
        await asyncio.to_thread(write_atomically, path, record.before.encode())
        return
    path.unlink()
    with suppress(OSError):  # The directory contains other files.
        path.parent.rmdir()


async def _assess_create_routine(context: Context, when: str, task: str, name: str) -> Action:
    draft = await _draft_routine(context, when, task, name)
    await skill_verification.verify_skill_cases(context, draft.skill.name, draft.after)
    routine = draft.skill
    run_effects = await effects.list_run_effects(context.journal.db, context.root_run.id)
    created_count = sum(effect.operation == context.current_call.operation_name for effect in run_effects)
    is_over_limit = created_count >= MAX_UNCONFIRMED_ROUTINES
    preview = [routine.body or routine.description, *editing.describe_task_limits(routine)]
    preview += [f"It also wakes on: {rule}" for rule in routine.wakes[1:]]
    if draft.before:
        previous = writer.validate_skill_text(draft.before, draft.path)
        preview.append(f"Until now: {previous.body or previous.description} ({editing.describe_wakes(previous)})")
    # A relative time such as "in an hour" counts from the approval, so it is shown as given.
    timing = when if when.strip() and routine.wakes[0].at else routine.wakes[0]
    if is_over_limit:
        reason = f"this run has made {MAX_UNCONFIRMED_ROUTINES} routines already"
    else:
        reason = "its task will count as your own words"
    return Action(
        Risk.SENSITIVE if is_over_limit else Risk.WRITE,
        f"{'Change' if draft.before else 'Create'} the routine {routine.name}, {truncate_line(str(timing))}",
        "\n\n".join(preview),
        (draft.path,),
        reason=reason,
    )


@operation(
    _assess_create_routine,
    name="create_routine",
    capability="authoring",
    scope="local",
    is_native_tool=True,
    undo=_undo_skill_edit,
    is_verified_by_receipt=True,
)
async def create_routine(context: Context, when: str, task: Instructions, name: SkillName = "") -> Result:
    """Have work done by yourself later or regularly, such as a summary or a check. `when` is in the owner's words,
    such as "every friday at 5pm", or an ISO 8601 time or an RRULE. `task` is the whole instruction. Give `name` only
    to change a routine; an empty `when` or `task` then stays as it is."""
    draft = None if await context.effects.find_recorded() else await _draft_routine(context, when, task, name)
    routine = await _save_draft(context, draft)
    paused_note = "" if Enablement(context.home).is_enabled(routine.path) else " (it is paused)"
    summary = truncate_line(routine.body or routine.description, 300)
    receipt = f"Routine {routine.name} set{paused_note}, {editing.describe_wakes(routine)}: {summary}"
    receipt = " ".join([receipt, *editing.describe_task_limits(routine)])
    return Result(receipt, receipt=receipt, details=build_changes(ChangeType.ROUTINE))


async def _assess_save_skill(context: Context, name: str, description: str, instructions: str) -> Action:
    draft = await _draft_skill(context, name, description, instructions)
    if draft.before == draft.after:
        raise HarkenError(f"The skill {name} says just that already.")
    verification_note = await skill_verification.verify_skill_cases(context, draft.skill.name, draft.after)
    return Action(
        Risk.SENSITIVE,
        f"{'Change' if draft.before else 'Create'} the skill {draft.skill.name}",
        writer.format_diff(draft.before, draft.after),
        (draft.path,),
        reason=f"a skill counts as your own words{verification_note}",
    )


@operation(_assess_save_skill, name="save_skill", capability="authoring", scope="local", undo=_undo_skill_edit)
async def save_skill(
    context: Context, name: SkillName, description: Annotated[str, Field(max_length=1024)], instructions: Instructions
) -> Result:
    """Save how to do a kind of task as a skill, or improve a skill. `description` says when to use it."""
    draft = (
        None if await context.effects.find_recorded() else await _draft_skill(context, name, description, instructions)
    )
    skill = await _save_draft(context, draft)
    receipt = f"Skill {skill.name} saved in {abbreviate_path(skill.path)}"
    if limits := editing.describe_task_limits(skill):
        receipt = f"{receipt}. {' '.join(limits)}"
    return Result(receipt, receipt=receipt)
