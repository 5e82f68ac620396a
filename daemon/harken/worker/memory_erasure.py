"""Find everything that a memory has affected, and erase its text from the whole home."""

import asyncio
import json
import mmap
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harken import backup
from harken.common.home import Home
from harken.rpc.schemas.memory import MemoryRunRow
from harken.store import Database, effects, erasure, memory_uses, revocations, run_lifecycle, runs
from harken.store.erasure import PatternsByText
from harken.store.text_locations import TextLocation, locate_in_rows, locate_in_store
from harken_memory import Memories, Memory, forgetting
from harken_memory.query import ASSISTANT
from harken_memory.stemming import extract_terms

# A turn of at least this length is erased everywhere, and a shorter one only in the affected threads.
MIN_GLOBAL_ERASURE_CHARACTERS = 20


@dataclass(frozen=True)
class ErasurePlan:
    """What an erasure deletes or masks, and what it only reports. A trace is a text with the pattern that finds it."""

    memories: list[Memory]
    copies: list[Memory]  # In scopes that were not selected. They are only reported.
    runs: list[MemoryRunRow]
    global_traces: PatternsByText
    thread_traces: PatternsByText
    files: list[Path]  # Harken's files that contain the text.
    owner_files: list[Path]  # The owner's files that contain the text. They are only reported.
    backups: list[Path]
    subjects: PatternsByText  # The texts that the owner chose, which are among `global_traces`.
    is_scoped: bool


async def plan_erasure(
    home: Home, db: Database, memories: Memories, selected_memories: list[Memory], scopes: list[str], text: str
) -> ErasurePlan:
    """Return the plan for erasing `selected_memories` and their related memories in `scopes`. Change nothing.

    `text` is the phrase by which the owner selected them, or "" if they were selected by id.
    """
    erased_memories, copies = await forgetting.find_related(memories, selected_memories, scopes)
    affected_runs = await memory_uses.list_affected_runs(
        db, [memory.id for memory in erased_memories], [memory.source for memory in erased_memories]
    )
    if text:
        subjects = [text]
    else:
        subjects = [memory.text for memory in erased_memories if memory in selected_memories or memory.kind == "fact"]
    subject_terms = {term for subject in subjects for term in extract_terms(subject)}
    sources = [memory_uses.format_memory_source(run["id"]) for run in affected_runs]
    answers = await forgetting.find_by_sources(memories, sources, ASSISTANT)
    memory_texts = [memory.text for memory in erased_memories]
    erased_memories += [
        answer
        for answer in answers
        if answer not in erased_memories and subject_terms.intersection(extract_terms(answer.text))
    ]

    long_texts = [memory_text for memory_text in memory_texts if len(memory_text) >= MIN_GLOBAL_ERASURE_CHARACTERS]
    global_traces = build_traces([*subjects, *long_texts])
    unique_words = await forgetting.find_unique_words(memories, subjects, erased_memories)
    thread_traces = build_traces([*subjects, *memory_texts, *unique_words])

    files = await asyncio.to_thread(lambda: list(_filter_matching_files(_walk_managed_files(home), global_traces)))
    roots = (home.skills, home.root / "removed", home.versions, home.eval_cases, home.persona, home.config, home.files)
    owner_files = await asyncio.to_thread(lambda: list(_filter_matching_files(_walk_files(*roots), global_traces)))
    return ErasurePlan(
        memories=erased_memories,
        copies=copies,
        runs=affected_runs,
        global_traces=global_traces,
        thread_traces=thread_traces,
        files=files,
        owner_files=owner_files,
        backups=[*sorted(backup.get_backup_directory(home).glob("*")), *sorted(home.data.glob("*.format-*"))],
        subjects=build_traces(subjects),
        is_scoped=not set(scopes).issuperset(await memories.list_scopes()),
    )


def build_traces(texts: Sequence[str]) -> PatternsByText:
    """Return the search pattern for each of `texts`, omitting the texts for which there is none."""
    return {text: pattern for text in texts if (pattern := forgetting.build_phrase_pattern(text))}


async def _locate_texts(db: Database, memories: Sequence[Memory], traces: PatternsByText) -> list[TextLocation]:
    memory_rows = sorted((memory.id, memory.time, memory.text) for memory in memories)
    return [*locate_in_rows("memories", memory_rows, traces), *await locate_in_store(db, traces)]


async def _record_erasure(home: Home, db: Database, plan: ErasurePlan) -> None:
    """Log `plan` without its text, so that a restore can repeat it."""
    related_traces = {text: pattern for text, pattern in plan.global_traces.items() if text not in plan.subjects}
    erasure = revocations.Erasure(
        memories=[(memory.id, memory.time) for memory in plan.memories],
        runs=[(run["id"], run["created"]) for run in plan.runs],
        subjects=await _locate_texts(db, plan.memories, plan.subjects),
        related_texts=await _locate_texts(db, [], related_traces),
        is_scoped=plan.is_scoped,
    )
    await asyncio.to_thread(revocations.append_record, home, revocations.RevocationRecord(erasure=erasure))


async def execute_erasure(home: Home, db: Database, memories: Memories, plan: ErasurePlan) -> list[int]:
    """Erase the text of `plan` from the store, Harken's files and memory. Return the ids of the cancelled runs.

    The memories are deleted after the other copies, so that after a crash the same command completes the erasure.
    """
    await _record_erasure(home, db, plan)
    async with db.write() as tx:
        changed_run_ids = await erasure.erase_texts(
            tx, plan.global_traces, [run["thread"] for run in plan.runs], plan.thread_traces
        )
        affected_run_ids = changed_run_ids | {run["id"] for run in plan.runs}
        stopped_runs = [run for run in await runs.list_open_runs(tx) if run.id in affected_run_ids]
        for run in stopped_runs:  # It would write the text again, or act on the remaining fragments.
            await run_lifecycle.end_run(
                tx, run, "cancelled", "cancelled", "It was stopped, since a memory in it was forgotten."
            )
        for path in plan.files:
            parts = path.relative_to(home.undo).parts if path.is_relative_to(home.undo) else ()
            if len(parts) > 1:
                await effects.delete_effect(tx, parts[1])  # Its undo copy is about to be deleted.
    await asyncio.to_thread(_erase_files, home, plan)
    await db.purge()
    await forgetting.erase_memories(memories, plan.memories)
    async with db.write() as tx:
        await memory_uses.delete_uses(tx, [memory.id for memory in plan.memories])
    return [run.id for run in stopped_runs]


def _walk_files(*roots: Path) -> Iterator[Path]:
    for root in roots:
        yield from (path for path in (root, *root.rglob("*")) if path.is_file() and not path.is_symlink())


def _walk_managed_files(home: Home) -> Iterator[Path]:
    """Yield the work, log and undo files. Opening a database as a plain file would release SQLite's locks."""
    return _walk_files(home.work, home.logs, home.undo)


def _compile_byte_pattern(traces: PatternsByText) -> re.Pattern[bytes]:
    """Return a pattern that matches any text of `traces`, encoded as UTF-8 or escaped as in JSON."""
    encoded_patterns = {
        rb"(?:\s|\\[nrt])+".join(re.escape(escape(word).encode()) for word in text.strip().rstrip(".!?。！？").split())
        for text in traces
        for escape in (str, lambda word: json.dumps(word)[1:-1])
    }
    alternatives = b"|".join(sorted(encoded_patterns, reverse=True)) or b"(?!)"
    return re.compile(rb"(?:(?<![a-z0-9])|(?<=\\[nrt]))(?:" + alternatives + rb")(?![a-z0-9])", re.I)


def _filter_matching_files(files: Iterator[Path], traces: PatternsByText) -> Iterator[Path]:
    pattern = _compile_byte_pattern(traces)
    for path in files:
        if path.stat().st_size:
            with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                has_match = pattern.search(content) is not None
            if has_match:
                yield path


def _erase_files(home: Home, plan: ErasurePlan) -> None:
    """Mask the text in place, so that a log's writer keeps its open file. Delete undo copies and hard links."""
    pattern = _compile_byte_pattern(plan.global_traces)
    for path in [*_filter_matching_files(_walk_managed_files(home), plan.global_traces)]:
        if path.is_relative_to(home.undo) or path.stat().st_nlink > 1:  # Masking would change the other link too.
            path.unlink()
            continue
        with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as content:
            for start, end in [match.span() for match in pattern.finditer(content)]:
                content[start:end] = b"*" * (end - start)
