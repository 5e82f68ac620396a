"""Operations that give access to what is not a native tool: other operations, skills, and the wakes of a batch."""

import difflib
import json
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from harken.common.errors import HarkenError
from harken.common.text import truncate_line
from harken.operations.operation import Action, Context, Operation, Result, Risk, operation
from harken.operations.pagination import paginate_text
from harken.operations.search_index import SearchHit
from harken.operations.skill_loader import load_skill
from harken.store import skills, wakes
from harken.store.search_index import SKILLS_CAPABILITY
from harken.store.step_types import ResultCode

MAX_SEARCH_RESULTS = 8
MIN_RELEVANCE_SCORE = 0.15
TIE_SCORE_MARGIN = 0.04


class UnknownOperationError(HarkenError):
    """A call names an operation that the run does not have."""


async def _assess_lookup(context: Context, **_: object) -> Action:
    return Action(Risk.READ, "Look something up", is_intrinsic=True)


def format_signature(definition: Operation) -> str:
    """Return the operation's name and parameters as `name(required, optional?)`."""
    required_names = definition.schema["required"]
    parameters = [name if name in required_names else f"{name}?" for name in definition.schema["properties"]]
    return f"{definition.name}({', '.join(parameters)})"


def format_search_hit(context: Context, hit: SearchHit, *, trusted_only: bool = False) -> str:
    """Return a list item that describes `hit`. `trusted_only`, for suggestions, omits an untrusted description."""
    if hit.capability == SKILLS_CAPABILITY:
        return f"- {hit.name}{'' if trusted_only else ' (a skill)'}: {truncate_line(hit.description, 250)}"
    definition = context.operations[hit.name]
    if trusted_only and definition.author:
        return f"- {truncate_line(definition.name, 80)}: load_operation tells what it does and takes."
    return f"- {truncate_line(format_signature(definition), 200)}: {truncate_line(definition.description, 300)}"


def format_tie_warning(context: Context, hits: list[SearchHit]) -> str:
    """Return a warning if the top two operations in `hits` tie across capabilities, or "" if they do not.

    They tie if their scores are within TIE_SCORE_MARGIN and at least one comes from an MCP server.
    """
    top_hits = [hit for hit in hits if hit.capability != SKILLS_CAPABILITY][:2]
    if (
        len(top_hits) < 2
        or top_hits[0].capability == top_hits[1].capability
        or top_hits[0].score - top_hits[1].score > TIE_SCORE_MARGIN
    ):
        return ""
    if not any(context.operations[hit.name].server for hit in top_hits):
        return ""
    names = " and ".join(hit.capability for hit in top_hits)
    return f"{names} fit equally well. Unless the owner has said which, ask with ask_human before you use either."


async def search_available_entries(context: Context, query: str, limit: int, capability: str = "") -> list[SearchHit]:
    """Search the index for up to `limit` hits, and return the skills and the operations that the run has."""
    hits = await context.services.index.search(query, limit, capability)
    return [hit for hit in hits if hit.capability == SKILLS_CAPABILITY or hit.name in context.operations]


def build_unknown_operation_error(context: Context, name: str) -> UnknownOperationError:
    """Return the error for a call of the unknown operation `name`, which suggests the closest name if there is one."""
    close_matches = difflib.get_close_matches(name, context.operations, 1)
    remediation = (
        f"Did you mean {close_matches[0]}?"
        if close_matches
        else "Find one with search_operations, or load a skill with load_operation."
    )
    return UnknownOperationError(f"There is no operation {name!r:.80}.", remediation)


@operation(
    _assess_lookup,
    name="list_capabilities",
    capability="finding",
    scope="local",
    is_native_tool=True,
    is_auxiliary=True,
)
async def list_capabilities(context: Context) -> Result:
    """List the groups of operations that you have."""
    names_by_capability: dict[str, list[str]] = {}
    for definition in context.operations.values():
        names_by_capability.setdefault(definition.capability, []).append(definition.name)
    lines = [f"{capability}: {', '.join(names)}" for capability, names in names_by_capability.items()]
    return Result("\n".join([*lines, "skills: find them with search_operations"]), public=True)


@operation(
    _assess_lookup,
    name="search_operations",
    capability="finding",
    scope="local",
    is_native_tool=True,
    is_auxiliary=True,
)
async def search_operations(context: Context, query: str, capability: str = "") -> Result:
    """Find skills, and operations that are not among your tools."""
    candidates = await search_available_entries(context, query, MAX_SEARCH_RESULTS, capability.lower())
    hits = [hit for hit in candidates if hit.score > MIN_RELEVANCE_SCORE]
    lines = [format_search_hit(context, hit) for hit in hits]
    lines.append(format_tie_warning(context, hits))
    text = "\n".join(filter(None, lines))
    authors = (context.operations[hit.name].author for hit in hits if hit.capability != SKILLS_CAPABILITY)
    untrusted_source = next(filter(None, authors), None)
    if not text:
        return Result(
            "Nothing matches. Try other words, or list_capabilities.", public=True, code=ResultCode.NO_MATCHES
        )
    return Result(text, outside=untrusted_source, public=True)


@operation(
    _assess_lookup, name="load_operation", capability="finding", scope="local", is_native_tool=True, is_auxiliary=True
)
async def load_operation(context: Context, id: str, offset: Annotated[int, Field(ge=0)] = 0) -> Result:
    """Get the instructions of a skill, or the arguments of an operation."""
    if definition := context.operations.get(id):
        text = f"{definition.name}: {definition.description}\nArguments: {json.dumps(definition.schema)}"
        return Result(text, outside=definition.author, public=True)
    if skill_result := await load_skill(context, id, offset):
        return skill_result
    raise build_unknown_operation_error(context, id)


def _parse_json_string(value: object) -> object:
    return json.loads(value or "{}") if isinstance(value, str) else value


@operation(
    _assess_lookup,
    name="execute_operation",
    capability="finding",
    scope="local",
    timeout=None,
    is_native_tool=True,
    effect="dispatch",
)
async def execute_operation(
    context: Context,
    id: str,
    args: Annotated[dict[str, Any], BeforeValidator(_parse_json_string)] = {},  # noqa: B006 - pydantic copies it
) -> Result:
    """Run any operation by its id."""
    if id not in context.operations:
        skill = await skills.find_skill(context.journal.db, id.removeprefix("skill:"))
        if skill and skill.steps:
            workflow_input = " ".join(map(str, args.values()))
            return await context.services.perform_call(context, "run_workflow", {"name": id, "input": workflow_input})
        if skill:
            return await context.services.perform_call(context, "load_operation", {"id": id})
    return await context.services.perform_call(context, id, args)


@operation(_assess_lookup, name="read_wake", capability="finding", scope="local")
async def read_wake(context: Context, id: int, offset: Annotated[int, Field(ge=0)] = 0) -> Result:
    """Read the whole of a mail or other event that woke this thread, by its number."""
    for wake in await wakes.list_thread_wakes(context.journal.db, context.journal.run.thread_id):
        if wake.id == id:
            text = paginate_text(wake.text, offset, context.page_size)
            return Result(text, outside=wake.taint, public=wake.payload.is_public, echo=wake.payload.is_echo)
    raise HarkenError(f"This thread has no wake {id}.")
