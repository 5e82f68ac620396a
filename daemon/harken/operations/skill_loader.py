"""Loading a skill: its instructions, the definitions of the operations that they name, and the list of its files."""

import asyncio
import json
import os
import re
from collections.abc import Collection
from itertools import islice
from pathlib import Path

from harken.common import directories
from harken.common.errors import HarkenError, describe_error
from harken.common.text import truncate_line
from harken.operations.operation import Context, Result
from harken.operations.pagination import paginate_text
from harken.skills import parser
from harken.skills.discovery import IGNORED_DIRECTORIES
from harken.skills.skill import Skill
from harken.store import skills
from harken.store.result_details import LoadedSkill
from harken.store.step_types import ResultCode

MAX_DEFINITIONS = 8
MAX_LISTED_FILES = 20
MAX_LESSONS = 5


async def load_skill(context: Context, skill_id: str, offset: int = 0) -> Result | None:
    """Return the result of `load_operation` for the skill `skill_id`, from `offset`, or None if there is no such skill.

    Raise HarkenError if the model may not load it, a requirement is unmet, or its file is unreadable.
    """
    skill = await skills.resolve_skill_name(context.journal.db, skill_id.removeprefix("skill:"))
    if skill is None:
        return None
    is_invoked = context.invoked_skill is not None and context.invoked_skill.name == skill.name
    if not (skill.for_model or is_invoked):
        raise HarkenError(f"Only the owner can start this skill, by typing /{parser.slugify_name(skill.name)}.")
    if unmet_requirements := await asyncio.to_thread(skill.requires.list_unmet):
        raise HarkenError(f"The skill {skill.name} is unavailable: {' '.join(unmet_requirements)}", "Tell the owner.")
    if skill.steps:
        example_call = f"execute_operation({json.dumps(skill.name)}, {{{json.dumps('input')}: …}})"
        return Result(f"{skill.name} is a workflow. {example_call} runs all of its steps.", public=True)
    try:
        body = skill.body or (await asyncio.to_thread(parser.read_skill, Path(skill.path))).body
    except OSError as error:
        raise HarkenError(f"The skill {skill.name} cannot be read: {describe_error(error)}") from None
    if is_invoked:
        body = body.replace("$ARGUMENTS", "".join(context.wakes[-1].text.split(maxsplit=1)[1:]))
    memories = []
    if not skill.wakes:
        memories = await context.services.memories.list_newest([f"skill:{skill.name}"], limit=MAX_LESSONS)
    lessons = "\n".join(f"Keep in mind: {truncate_line(memory.text, 500)}" for memory in memories if not memory.outside)
    definitions = format_operation_definitions(context, skill, body)
    file_listing = await asyncio.to_thread(format_skill_files, skill)
    appendix = "\n\n".join(filter(None, [lessons, definitions, file_listing]))
    page = paginate_text(body, offset, context.page_size - len(appendix))
    text = "\n\n".join([f"The skill {skill.name}:", page, "" if offset else appendix]).strip()
    untrusted_source = None if skill.enabled else f"the skill {skill.name}, which is not enabled"
    code = ResultCode.SKILL_LOADED if skill.enabled else None
    details = LoadedSkill(skill.name)
    return Result(text, outside=untrusted_source, public=not lessons, skill=skill.path, code=code, details=details)


def format_operation_definitions(
    context: Context, skill: Skill, body: str, native_tool_names: Collection[str] = ()
) -> str:
    """Return the definitions of the operations that `skill` allows or `body` names, or "" if there are none.

    `native_tool_names` are omitted. The text has at most MAX_DEFINITIONS entries, which fit in a quarter of a page.
    """
    names = dict.fromkeys([*(skill.allowed_tools or ()), *re.findall(r"\w+(?:[.:-]\w+)*", body)])
    operations = [
        context.operations[name] for name in names if name in context.operations and name not in native_tool_names
    ]
    # Only a small model may lack the definition of a native tool.
    operations = [operation for operation in operations if context.profile.is_small or not operation.is_native_tool]
    lines = []
    remaining_characters = context.page_size // 4
    for operation in operations[:MAX_DEFINITIONS]:
        definition = f"{operation.description} Arguments: {json.dumps(operation.schema, separators=(',', ':'))}"
        # An untrusted description would taint the run, which may never call the operation.
        if operation.author:
            definition = "load_operation tells what it does and takes."
        line = f"- {operation.name}: {definition}"
        remaining_characters -= len(line)
        if remaining_characters >= 0:
            lines.append(line)
    heading = "Operations that it names. Call those that are not among your tools with execute_operation(id, args):"
    return "\n".join([heading, *lines]) if lines else ""


def format_skill_files(skill: Skill) -> str:
    """Return a sentence that lists up to MAX_LISTED_FILES supporting files of `skill`, or "" if it has none."""

    def is_ignored(entry: os.DirEntry[str]) -> bool:
        return entry.name[0] == "." or entry.name in IGNORED_DIRECTORIES or entry.name.lower() == "skill.md"

    directory = skill.directory
    if directory is None or not os.access(directory, os.R_OK):
        return ""
    files = (
        entry
        for entry in directories.walk_directory(directory, is_ignored)
        if entry.is_file() and not is_ignored(entry)
    )
    names = sorted(os.path.relpath(entry.path, directory)[:80] for entry in islice(files, MAX_LISTED_FILES + 1))
    if not names:
        return ""
    suffix = " and more" if len(names) > MAX_LISTED_FILES else ""
    return (
        f"Its files are in {directory}: {', '.join(names[:MAX_LISTED_FILES])}{suffix}. "
        "Use their full paths, with read_file, or with run_shell for a script."
    )
