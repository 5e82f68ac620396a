"""The `memory.*` RPC methods, which the resident forwards. They act for the owner, so `scope=None` means all scopes."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from pydantic import Field

from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.common.redaction import redact_text
from harken.common.text import truncate_line
from harken.operations.undo_records import MemoryRecord
from harken.rpc import methods
from harken.rpc.peer import Method, bind_handler, wrap_with_validation
from harken.rpc.schemas.memory import (
    ErasureReport,
    ErasureRunRow,
    IndexProgress,
    MemoryDetails,
    MemoryJson,
    MemoryRunRow,
    ThreadPlacement,
)
from harken.rpc.schemas.runs import UndoRow
from harken.store import Database, consolidation_schedule, effects, memory_uses, threads
from harken.worker import memory_erasure
from harken_memory import Memories, Memory, Refused, corrections, exchange, forgetting
from harken_memory.records import check_scope

RowId = Annotated[int, Field(ge=0, lt=1 << 62)]
Limit = Annotated[int, Field(ge=1, lt=1 << 62)]

OWNER_SOURCE = "the owner"
EXPORT_PAGE_SIZE = 1000


def _serialize_memories(memories: list[Memory]) -> list[MemoryJson]:
    return [_serialize_memory(memory) for memory in memories]


def _serialize_memory(memory: Memory) -> MemoryJson:
    return {
        "text": memory.text,
        "scope": memory.scope,
        "source": memory.source,
        "kind": memory.kind,
        "thread": memory.thread,
        "speaker": memory.speaker,
        "time": memory.time,
        "until": memory.until,
        "successor": memory.successor,
        "outside": memory.outside,
        "pinned": memory.pinned,
        "confidence": memory.confidence,
        "id": memory.id,
        "score": memory.score,
        "over": memory.is_expired,
    }


class MemoryCalls:
    """The handlers of the `memory.*` RPC methods. Their parameter names are part of the protocol.

    `undo_run` takes a run id and whether only to list its effects. `on_erased` is awaited after each erasure.
    """

    def __init__(
        self,
        home: Home,
        db: Database,
        memories: Memories,
        undo_run: Callable[[int, bool], Awaitable[list[UndoRow]]],
        on_erased: Callable[[], Awaitable[None]],
    ) -> None:
        self._home = home
        self._db = db
        self._memories = memories
        self._undo_run = undo_run
        self._on_erased = on_erased

    def build_handlers(self) -> dict[str, Method]:
        """Return the handlers by RPC method name: `call_NAME` serves `memory.NAME`."""

        def translate_errors(method: Method) -> Method:
            async def call(**params: object) -> object:
                try:
                    return await method(**params)
                except Refused as error:
                    raise HarkenError(str(error)) from None

            return call

        handlers = [
            bind_handler(methods.MEMORY_ADD, self.call_add),
            bind_handler(methods.MEMORY_SEARCH, self.call_search),
            bind_handler(methods.MEMORY_LIST, self.call_list),
            bind_handler(methods.MEMORY_SCOPES, self.call_scopes),
            bind_handler(methods.MEMORY_SHOW, self.call_show),
            bind_handler(methods.MEMORY_EDIT, self.call_edit),
            bind_handler(methods.MEMORY_PIN, self.call_pin),
            bind_handler(methods.MEMORY_CONFIRM, self.call_confirm),
            bind_handler(methods.MEMORY_MOVE, self.call_move),
            bind_handler(methods.MEMORY_PLACE, self.call_place),
            bind_handler(methods.MEMORY_IMPORT, self.call_import),
            bind_handler(methods.MEMORY_LINK, self.call_link),
            bind_handler(methods.MEMORY_INDEX, self.call_index),
            bind_handler(methods.MEMORY_EXPORT, self.call_export),
            bind_handler(methods.MEMORY_FORGET, self.call_forget),
        ]
        return {name: translate_errors(wrap_with_validation(handler)) for name, handler in handlers}

    async def _resolve_scopes(self, scope: str | None) -> list[str]:
        return [check_scope(scope)] if scope is not None else await self._memories.list_scopes()

    async def _schedule_consolidation(self) -> None:
        async with self._db.write() as tx:
            await consolidation_schedule.schedule_consolidation(tx)

    async def call_add(self, text: str, scope: str | None = None, pinned: bool = False) -> MemoryJson:
        """Store `text`, with secrets redacted, as the owner's fact in `scope` (default "user"), and return it."""
        fact = await self._memories.remember(
            redact_text(text), scope="user" if scope is None else scope, source=OWNER_SOURCE, settle=True
        )
        await self._schedule_consolidation()
        return await self.call_pin(fact.id) if pinned else _serialize_memory(fact)

    async def call_search(
        self, query: str, limit: Limit, scope: str | None = None, wait: bool = True
    ) -> list[MemoryJson]:
        """Return up to `limit` memories that match `query`. `wait` is passed to `Memories.search`."""
        scopes = await self._resolve_scopes(scope)
        return _serialize_memories(await self._memories.search(query, scopes, limit=limit, wait=wait))

    async def call_list(
        self, limit: Limit, scope: str | None = None, turns: bool = False, over: bool = False
    ) -> list[MemoryJson]:
        """Return the `limit` newest facts, or turns if `turns` is true. `over` includes expired ones."""
        scopes = await self._resolve_scopes(scope)
        memories = await self._memories.list_newest(
            scopes, kind="turn" if turns else "fact", limit=limit, include_expired=over
        )
        return _serialize_memories(memories)

    async def call_scopes(self) -> list[str]:
        """Return the names of the scopes that have memories."""
        return await self._memories.list_scopes()

    async def call_show(self, id: RowId, scope: str | None = None) -> MemoryDetails:
        """Return the memory `id` with its origin turns, derived facts and versions, and the runs that used it."""
        scopes = await self._resolve_scopes(scope)
        memory = await self._memories.get(id, scopes)
        history = await corrections.get_history(self._memories, id, scopes)
        affected_runs = await memory_uses.list_affected_runs(self._db, [id])
        return {
            **_serialize_memory(memory),
            "origins": _serialize_memories(history.origin_turns),
            "learnt": _serialize_memories(history.derived_facts),
            "versions": _serialize_memories(history.versions),
            "runs": [run for run in affected_runs if run["role"] == "used"],
        }

    async def call_edit(self, id: RowId, text: str, scope: str | None = None) -> MemoryJson:
        """Replace the fact `id` with `text`, with secrets redacted, and return the current version."""
        scopes = await self._resolve_scopes(scope)
        fact = await corrections.edit_fact(self._memories, id, scopes, redact_text(text), OWNER_SOURCE)
        return _serialize_memory(fact)

    async def call_pin(self, id: RowId, pinned: bool = True, scope: str | None = None) -> MemoryJson:
        """Pin the memory `id`, or unpin it if `pinned` is false, and return it."""
        scopes = await self._resolve_scopes(scope)
        return _serialize_memory(await corrections.set_pinned(self._memories, id, scopes, pinned=pinned))

    async def call_confirm(self, id: RowId, scope: str | None = None) -> MemoryJson:
        """Mark the memory `id` as confirmed by the owner, schedule consolidation, and return the memory."""
        fact = await corrections.confirm_memory(self._memories, id, await self._resolve_scopes(scope))
        await self._schedule_consolidation()
        return _serialize_memory(fact)

    async def call_move(self, id: RowId, to: str, scope: str | None = None) -> MemoryJson:
        """Move the fact `id` to the scope `to`, and return it."""
        return _serialize_memory(await corrections.move_fact(self._memories, id, await self._resolve_scopes(scope), to))

    async def call_place(self, to: str, thread: RowId | None = None, title: str = "") -> ThreadPlacement:
        """Assign `thread`, or a new thread with `title`, to the scope `to`, and return the count of moved memories.

        Only its memories in the scope "user" move with it, so that none becomes more widely visible.
        """
        if check_scope(to).startswith("skill:"):
            raise HarkenError(f"A thread cannot have the scope {to!r}.", "Use user, workspace:NAME or project:NAME.")
        async with self._db.write() as tx:
            thread_id = await threads.create_thread(tx, title or to) if thread is None else thread
            stored_thread = await threads.get_thread(tx, thread_id)
            await memory_uses.set_thread_scope(tx, stored_thread.id, to)
        moved_count = 0
        if to != "user":
            moved_count = await corrections.move_thread(self._memories, str(stored_thread.id), "user", to)
        return {"thread": stored_thread.id, "scope": to, "moved": moved_count}

    async def call_import(self, lines: list[exchange.Record], scope: str | None = None) -> list[tuple[int, bool]]:
        """Store the records in `lines`, with secrets redacted, and return each memory's id and whether it is new.

        This does not wait for their embeddings; `memory.index` does.
        """
        redacted_lines = [line | {"text": redact_text(str(line.get("text", "")))} for line in lines]
        return await self._memories.add_all(
            exchange.deserialize_memory(line, scope, self._memories.zone) for line in redacted_lines
        )

    async def call_link(self, successors: list[tuple[RowId, RowId]], origins: list[tuple[RowId, RowId]]) -> None:
        """Restore the successor and origin links between imported memories, from pairs of ids."""
        await corrections.restore_links(self._memories, successors, origins)

    async def call_index(self, seconds: Annotated[float, Field(gt=0)] | None = None) -> IndexProgress:
        """Wait up to `seconds` for embedding. Return the count still waiting, and the embedder's load error if any."""
        pending_count = await self._memories.indexer.wait_until_indexed(seconds)
        return {"waiting": pending_count, "failure": self._memories.embedder.load_error}

    async def call_export(self, after: RowId = 0, scope: str | None = None) -> list[exchange.Record]:
        """Return the page of memories after the id `after`, as records for `memory.import`. The last page is empty."""
        page = await self._memories.list_after(after, await self._resolve_scopes(scope), limit=EXPORT_PAGE_SIZE)
        origin_ids = await corrections.get_origin_ids(self._memories, page)
        records = []
        for memory in page:
            record = exchange.serialize_memory(memory)
            if memory.id in origin_ids:
                record |= {"origins": origin_ids[memory.id]}
            records.append(record)
        return records

    async def call_forget(
        self,
        ids: list[RowId] | None = None,
        text: str = "",
        scope: str | None = None,
        dry: bool = False,
        undo: bool = False,
    ) -> ErasureReport:
        """Erase the memories in `ids` and those that contain `text`, and return a report. `dry` only builds the report.

        With `undo`, first reverse the effects of the runs that created or used them. Raise HarkenError if none matches.
        """
        scopes = await self._resolve_scopes(scope)
        selected_memories = [await self._memories.get(memory_id, scopes) for memory_id in dict.fromkeys(ids or [])]
        selected_memories += await forgetting.find_containing(self._memories, text, scopes)
        if not selected_memories:
            raise HarkenError(
                f'No memory holds "{truncate_line(text, 60)}".', "`harken memory search` shows their ids."
            )
        plan = await memory_erasure.plan_erasure(self._home, self._db, self._memories, selected_memories, scopes, text)
        # Undo the newest run first, because a later effect can depend on an earlier one.
        effects_by_run = {
            run["id"]: await self._undo_or_list_effects(run, should_undo=undo and not dry)
            for run in reversed(plan.runs)
        }
        run_rows: list[ErasureRunRow] = []
        for run in plan.runs:
            run_effects = await effects.list_run_effects(self._db, run["id"])
            created_ids = {
                effect.load_record(MemoryRecord).memory_id for effect in run_effects if effect.operation == "remember"
            }
            remembered_count = sum(memory.id in created_ids for memory in plan.memories)
            run_rows.append({**run, "effects": effects_by_run[run["id"]], "remembered": remembered_count})
        report: ErasureReport = {
            "memories": _serialize_memories(plan.memories),
            "copies": _serialize_memories(plan.copies),
            "runs": run_rows,
            "files": [str(path) for path in plan.files],
            "left": [str(path) for path in plan.owner_files],
            "backups": [str(path) for path in plan.backups],
            "stopped": [],
        }
        if not dry:
            report["stopped"] = await memory_erasure.execute_erasure(self._home, self._db, self._memories, plan)
            await self._on_erased()
        return report

    async def _undo_or_list_effects(self, run: MemoryRunRow, *, should_undo: bool) -> list[UndoRow]:
        """Undo the effects of `run`, or only list them if `should_undo` is false or its role is "later"."""
        try:
            return await self._undo_run(run["id"], not should_undo or run["role"] == "later")
        except HarkenError as error:
            run_effects = await effects.list_run_effects(self._db, run["id"])
            return [{"effect": effect.summary, "state": "kept", "why": error.cause} for effect in run_effects]
