"""Saving and searching memories. The run determines the scopes: the model can narrow them, but never widen them."""

from collections.abc import Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from harken.common.errors import HarkenError
from harken.common.text import sanitize_text, truncate_line
from harken.operations import memory_scopes, provenance
from harken.operations.operation import Action, Context, Result, Risk, UndoContext, operation
from harken.operations.undo_records import MemoryRecord
from harken.store import consolidation_schedule, memory_uses
from harken.store.result_details import ChangeType, build_changes
from harken.store.step_types import ResultCode
from harken_memory import Memory, Refused
from harken_memory.query import ASSISTANT, OWNER, ROLES
from harken_memory.stemming import extract_terms

MAX_SEARCH_RESULTS = 8
MAX_TURN_CHARACTERS = 600  # Longer conversation turns are truncated.


def format_memory(memory: Memory, timezone: str) -> str:
    """Return the text of `describe_memory` as a list item."""
    return f"- {describe_memory(memory, timezone)}"


def describe_memory(memory: Memory, timezone: str) -> str:
    """Return `memory` as one line with its date in `timezone`, and with its speaker unless it is a fact."""
    date_text = f"{datetime.fromtimestamp(memory.time, ZoneInfo(timezone)):%F}"
    if memory.until and memory.is_expired:
        date_text += f", no longer so since {datetime.fromtimestamp(memory.until, ZoneInfo(timezone)):%F}"
    if memory.kind == "fact":
        return f"({date_text}) {truncate_line(memory.text, len(memory.text))}"
    speaker = truncate_line(memory.speaker or "Someone", 40)
    speaker_label = {OWNER: "The owner", ASSISTANT: "You"}.get(ROLES.get(speaker.casefold(), ""), speaker)
    return f'({date_text}) {speaker_label} said: "{truncate_line(memory.text, MAX_TURN_CHARACTERS)}"'


def record_memory_use(context: Context, memories: Sequence[Memory]) -> None:
    """Record that the run used `memories`. The write is deferred to the transaction of the step that shows them."""
    context.journal.defer_write(
        lambda tx: memory_uses.record_uses(tx, context.journal.run.id, [memory.id for memory in memories])
    )


async def _assess_save_memory(context: Context, text: str) -> Action:
    # Such a model would also save its own jokes and guesses.
    if context.profile.invents_memories and not context.is_unattended:
        wake_text = " ".join(wake.text for wake in await provenance.list_lineage_wakes(context))
        if set(extract_terms(text)).isdisjoint(extract_terms(wake_text)) and not context.journal.previous_steps:
            raise HarkenError("The owner did not say that, so it is not saved.", "Give your answer as a reply.")
    # A memory from a tainted run keeps the taint, so it is never recalled automatically.
    return Action(Risk.WRITE, "Remember something", text, is_safe_unattended=True)


async def _undo_save_memory(undo_context: UndoContext) -> None:
    memories = undo_context.memories
    await memories.retract_fact(undo_context.effect.load_record(MemoryRecord).memory_id, await memories.list_scopes())


@operation(
    _assess_save_memory,
    name="remember",
    capability="memory",
    scope="local",
    is_native_tool=True,
    undo=_undo_save_memory,
    is_auxiliary=True,
    is_verified_by_receipt=True,
)
async def save_memory(context: Context, text: str) -> Result:
    """Save a lasting fact or preference of the owner's, as one full sentence."""
    journal = context.journal
    run = context.journal.run
    source = memory_uses.format_memory_source(run.id, journal.taint)
    try:
        memory = await context.services.memories.remember(
            sanitize_text(await provenance.sanitize_links(context, text)),
            scope=memory_scopes.get_writable_scope(context),
            source=source,
            thread=str(run.thread_id),
            outside=journal.taint is not None,
            settle=not context.is_unattended,
        )
    except Refused as error:
        raise HarkenError(str(error)) from None
    if memory.source == source:  # Otherwise it existed before, and this run must not undo it.
        async with journal.write() as tx:
            await context.effects.record(tx, MemoryRecord(memory.id))
            if not context.is_unattended:
                await consolidation_schedule.schedule_consolidation(tx)
    else:
        record_memory_use(context, [memory])
    needs_confirmation = memory.outside and not run.is_background
    confirmation_note = f" (unconfirmed until `harken memory confirm {memory.id}`)" if needs_confirmation else ""
    return Result(
        f"It is saved to memory: {memory.text}",
        receipt=f"Remembered in {memory.scope}{confirmation_note}: {memory.text}",
        details=build_changes(ChangeType.MEMORY),
    )


@operation(name="search_memory", capability="memory", scope="local", is_native_tool=True, is_auxiliary=True)
async def search_memory(context: Context, query: str, scope: str = "") -> Result:
    """Search what the owner has told you before."""
    readable_scopes = memory_scopes.list_readable_scopes(context)
    scopes = [scope] if scope in readable_scopes else readable_scopes
    memories = await context.services.memories.search(query, scopes, limit=MAX_SEARCH_RESULTS)
    # An untrusted memory taints the run, so it must be the best match or share a term with the query.
    query_terms = set(extract_terms(query))
    memories = [
        memory
        for rank, memory in enumerate(memories)
        if not memory.outside or rank == 0 or query_terms.intersection(extract_terms(memory.text))
    ]
    record_memory_use(context, memories)
    if not memories:
        return Result("Nothing was found.", code=ResultCode.NO_MATCHES)
    lines = []
    for memory in memories:
        line = format_memory(memory, context.config.timezone)
        lines.append(f"{line} (unconfirmed)" if memory.outside else line)
    untrusted_source = next((f"a memory of {memory.source}" for memory in memories if memory.outside), None)
    return Result("\n".join(lines), outside=untrusted_source, echo=bool(untrusted_source))
