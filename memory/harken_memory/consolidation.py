"""Extract facts from the owner's turns, and reconcile each new fact with its nearest neighbors.

Each step commits in one transaction, so it can be cancelled or killed at any point.
"""

import json
import re
import time
from dataclasses import dataclass, replace
from pathlib import Path
from string import Template
from typing import Literal, Protocol

import numpy as np
from pydantic import BaseModel, ConfigDict

from harken_memory import records
from harken_memory.database import Sql
from harken_memory.memory import Memories
from harken_memory.query import ASSISTANT
from harken_memory.ranking_features import count_query_terms
from harken_memory.records import COLUMNS, IN_JSON_ARRAY, Memory, encode_scopes, parse_row
from harken_memory.stemming import extract_terms

TRANSIENT_FACT_TTL_SECONDS = 14 * 86400  # The lifetime of a fact of the kind "passing".
MAX_BATCH_CHARACTERS = 1200
MAX_EXTRACTED_FACT_CHARACTERS = 300
MAX_FACTS_PER_BATCH = 12
MAX_NEIGHBORS = 3
MIN_NEIGHBOR_SIMILARITY = 0.38  # Less similar facts are not compared.
EXTRACTED_FACT_CONFIDENCE = 0.7  # Until the owner repeats or confirms the fact.

Verdict = Literal["same", "detail", "changed", "separate"]
_BOILERPLATE_TERMS = frozenset(extract_terms("owner no longer instead now"))
_ENGLISH = re.compile(r"(?i)\bthe\b")
_SHORT_TERM = re.compile(r"(?i)\b(?:today|tonight|tomorrow|right now|(?:this|next) (?:week|weekend|morning))\b")
_TEMPORARY = re.compile(
    _SHORT_TERM.pattern + r"|\b(?:until|till|at the moment|(?:on|this|next) \w+day|for .{1,9} (?:day|week)s?)\b"
)
_PERMANENT_CHANGE = re.compile(r"(?i)(?<!right )\b(?:now|no longer|instead)\b")
_CHANGE_WORDS = re.compile(
    r"(?i)\b(?:new|now|no longer|moved|left|quit|stopped|started|switched|changed|sold|bought|adopted|joined|became)\b"
)
_CHANGE_STATEMENT = re.compile(
    r"""(?ix) \b(?:from\ now\ on|these\ days|nowadays|no\ longer|any\ ?more)\b
      | \b(?:I|we)(?:['’]ve|\ have)?(?:\ just|\ finally)?
        \ (?:moved\ (?:to|house|in)|switched|quit|sold|adopted|joined|retired|got\ (?:married|engaged|promoted))\b
      | \b(?:my|our|the)\ [\w'’\ ]{1,30}\s
        (?:(?:went|has\ gone)\ (?:up|down)\ to|(?:has\ )?(?:changed|moved)\ to|is\ now)\b
      | ^(?:actually|correction|sorry)\b.{1,80},\ not\b"""
)
_HYPOTHETICAL = re.compile(r"(?i)\?|\b(?:if|suppose|imagine|wish|might|maybe|translate|write|remind)\b")
_QUOTES = re.compile(r"""["“`\n]|(?<!\w)'""")
_PAST = re.compile(r"(?i)\b(?:used to|years ago|as a (?:child|kid|student)|before|grew up|back in)\b")
_LAST_QUESTION = re.compile(r"[^.!?。！？\n]{1,200}[?？]\s*\Z")


class QueryModel(Protocol):
    """A callable that sends a prompt to a language model and returns its answer as an `output_type`."""

    async def __call__[Answer: BaseModel](self, prompt: str, output_type: type[Answer], /) -> Answer: ...


class InvalidAnswerError(Exception):
    """Raised by a `QueryModel` for an unusable answer. The step is retried up to MAX_CONSOLIDATION_ATTEMPTS in all."""


class RefusedAnswerError(InvalidAnswerError):
    """Raised by a `QueryModel` when the model refuses the prompt. The step is not retried."""


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Fact(_Strict):
    fact: str
    kind: Literal["lasting", "change", "passing", "chatter"]


class _Facts(_Strict):
    facts: list[_Fact]


class _Comparison(_Strict):
    old: str  # A small model's verdict is more stable if it names both subjects first.
    new: str
    verdict: Verdict


@dataclass(frozen=True)
class Backlog:
    """The next memory to consolidate, and the Unix time of the last activity in its thread."""

    next_memory: Memory
    idle_since: float


def _render_prompt(name: str, **values: str) -> str:
    return Template((Path(__file__).with_name("prompts") / f"{name}.md").read_text("utf-8")).substitute(values).strip()


def _collapse_whitespace(text: str) -> str:
    return " ".join(text.split())


async def get_backlog(memories: Memories) -> Backlog | None:
    """Return the next unread memory of the longest-idle thread, or None if no memory is unread.

    Within a thread, facts precede turns, so that each fact is reconciled before more are extracted.
    """
    row = await memories.db.fetch_one(
        f"""SELECT {COLUMNS}, max(max(time) OVER thread, coalesce(
                (SELECT spoken FROM threads t WHERE t.scope = m.scope AND t.name = m.thread), 0)) AS idle_since
            FROM memories m WHERE unread WINDOW thread AS (PARTITION BY scope, thread)
            ORDER BY idle_since, kind, id LIMIT 1"""
    )
    return Backlog(parse_row(row), row["idle_since"]) if row else None


async def consolidate_memory(memories: Memories, memory: Memory, query_model: QueryModel) -> None:
    """Run one step for the unread `memory`: reconcile a fact, or extract facts from a turn and those batched with it.

    An InvalidAnswerError from `query_model` uses up one attempt, and a RefusedAnswerError all. Both are re-raised.
    """
    batch = [memory] if memory.kind == "fact" else await _fetch_unread_turns(memories.db, memory)
    try:
        if memory.kind == "fact":
            await _reconcile_fact(memories, memory, query_model)
        else:
            await _extract_facts(memories, batch, query_model)
    except RefusedAnswerError:
        async with memories.db.write() as tx:
            await tx.execute(f"UPDATE memories SET unread = 0 WHERE id {IN_JSON_ARRAY}", _encode_ids(batch))
        raise
    except InvalidAnswerError:
        async with memories.db.write() as tx:
            await tx.execute(
                f"UPDATE memories SET unread = max(unread - 1, 0) WHERE id {IN_JSON_ARRAY}", _encode_ids(batch)
            )
        raise


def _encode_ids(batch: list[Memory]) -> str:
    return json.dumps([memory.id for memory in batch])


async def _fetch_unread_turns(db: Sql, first_turn: Memory) -> list[Memory]:
    """Return the oldest unread turns with the scope, thread and trust of `first_turn` that fit in one batch."""
    rows = await db.fetch_all(
        f"""SELECT {COLUMNS} FROM memories INDEXED BY memories_unread
            WHERE unread AND kind = 'turn' AND scope = ? AND thread IS ? AND outside = ? ORDER BY id LIMIT 20""",
        first_turn.scope,
        first_turn.thread,
        first_turn.outside,
    )
    cumulative_sizes = np.cumsum([len(row["text"]) for row in rows])
    turn_count = max(int((cumulative_sizes <= MAX_BATCH_CHARACTERS).sum()), 1)
    return [parse_row(row) for row in rows[:turn_count]]


async def _format_turn(db: Sql, turn: Memory) -> str:
    """Return `turn` as prompt text. Of the assistant's text, include only the question that a short turn answers."""
    edge_length = MAX_BATCH_CHARACTERS
    text = _collapse_whitespace(turn.text)
    if len(text) > 2 * edge_length:  # The middle of such a long message is usually pasted text.
        return f"{text[:edge_length]} … {text[-edge_length:]}"
    previous_text = await db.fetch_value(
        """SELECT text FROM memories WHERE place = (SELECT place - 1 FROM memories WHERE id = ?)
           AND speaker = ? AND NOT outside""",
        turn.id,
        ASSISTANT,
    )
    question = _LAST_QUESTION.search(previous_text[-300:]) if previous_text and len(text) < 80 else None
    return f"(Asked: {_collapse_whitespace(question[0])}) {text}" if question else text


async def _extract_facts(memories: Memories, turns: list[Memory], query_model: QueryModel) -> None:
    """Store the facts that the model extracts from `turns`, and mark `turns` as read."""
    turn_texts = [await _format_turn(memories.db, turn) for turn in turns]
    answer = await query_model(_render_prompt("extract", messages=" ".join(turn_texts)), _Facts)
    scope = turns[0].scope
    terms_by_turn = [set(extract_terms(turn.text)) for turn in turns]
    prompt_terms = set(extract_terms(" ".join(turn_texts)))
    covered_terms = set[int]()
    async with memories.db.write() as tx:
        unread_ids = await tx.fetch_column(
            f"SELECT id FROM memories WHERE unread AND id {IN_JSON_ARRAY}", _encode_ids(turns)
        )
        if (
            len(unread_ids) < len(turns)
            or await records.fetch_memories(tx, unread_ids, encode_scopes([scope])) != turns
        ):
            return  # A turn was edited, moved or forgotten during the model call.
        for extracted in answer.facts[:MAX_FACTS_PER_BATCH]:
            text = _collapse_whitespace(extracted.fact)
            fact_terms = set(extract_terms(text)) - _BOILERPLATE_TERMS
            overlap_counts = [len(fact_terms & turn_terms) for turn_terms in terms_by_turn]
            # Require overlap with the owner's terms, to reject hallucinations and the prompt's examples.
            if not (
                0 < len(text) <= MAX_EXTRACTED_FACT_CHARACTERS
                and max(overlap_counts)
                and 2 * len(fact_terms & prompt_terms) >= len(fact_terms)
            ):
                continue
            origins = [
                turn for turn, count in zip(turns, overlap_counts, strict=True) if 2 * count >= max(overlap_counts)
            ]
            kind = _classify_fact(extracted, " ".join(turn.text for turn in origins))
            if kind == "chatter":
                continue
            until = origins[-1].time + TRANSIENT_FACT_TTL_SECONDS if kind == "passing" else None
            fact = replace(
                origins[-1], id=0, kind="fact", speaker=None, confidence=EXTRACTED_FACT_CONFIDENCE, until=until
            )
            fact = replace(fact, text=records.check_text(text, "fact"))
            ((fact_id, is_new),) = await records.insert_memories(tx, scope, [fact], is_unread=not fact.outside)
            await tx.execute_many(
                "INSERT OR IGNORE INTO origins VALUES (?, ?)", ((fact_id, turn.id) for turn in origins)
            )
            if not is_new and not fact.outside:
                await _reinforce_fact(tx, fact_id, until)
            covered_terms |= fact_terms
        for turn in turns:
            for text in _find_change_statements(turn.text, covered_terms):
                fact = replace(turn, id=0, text=text, kind="fact", speaker=None, confidence=EXTRACTED_FACT_CONFIDENCE)
                ((fact_id, _),) = await records.insert_memories(tx, scope, [fact], is_unread=not fact.outside)
                await tx.execute("INSERT OR IGNORE INTO origins VALUES (?, ?)", fact_id, turn.id)
        await tx.execute(f"UPDATE memories SET unread = 0 WHERE id {IN_JSON_ARRAY}", _encode_ids(turns))
        await tx.execute(  # A turn whose facts are all transient expires with the last of them.
            f"""UPDATE memories SET until = (
                    SELECT iif(count(f.until) = count(*), max(f.until), NULL)
                    FROM origins JOIN memories f ON f.id = fact WHERE turn = memories.id)
                WHERE id {IN_JSON_ARRAY} AND until IS NULL""",
            _encode_ids(turns),
        )
    memories.indexer.request_indexing()


def _find_change_statements(text: str, covered_terms: set[int]) -> list[str]:
    """Return the sentences of `text` that state a permanent change and have none of `covered_terms`.

    They are stored verbatim, because a small model misses such a statement if a question accompanies it.
    """
    if len(text) > MAX_BATCH_CHARACTERS or _QUOTES.search(text):
        return []
    statements = []
    for sentence in re.split(r"(?<=[.!?])\s+", text):
        if not _CHANGE_STATEMENT.search(sentence) or len(sentence) > MAX_EXTRACTED_FACT_CHARACTERS:
            continue
        if _HYPOTHETICAL.search(sentence) or _TEMPORARY.search(sentence):
            continue
        sentence_terms = set(extract_terms(sentence)) - _BOILERPLATE_TERMS
        if len(sentence_terms) > 1 and not sentence_terms & covered_terms:
            statements.append(_collapse_whitespace(sentence))
    return statements


def _classify_fact(extracted: _Fact, source_text: str) -> str:
    """Return the kind of `extracted`, corrected by English cues in the fact and in `source_text`.

    A small model labels any event as "passing", even a move to another city.
    """
    if not _ENGLISH.search(extracted.fact) or extracted.kind == "change":
        return extracted.kind
    if extracted.kind == "chatter":
        return (
            "change"
            if _PERMANENT_CHANGE.search(extracted.fact) and _PERMANENT_CHANGE.search(source_text)
            else "chatter"
        )
    if _SHORT_TERM.search(extracted.fact) or (extracted.kind == "passing" and _TEMPORARY.search(source_text)):
        return "passing"
    return "change" if extracted.kind == "lasting" or _CHANGE_WORDS.search(extracted.fact) else "chatter"


async def _reinforce_fact(tx: Sql, fact_id: int, until: float | None) -> None:
    """Raise the confidence of a repeated fact, make it trusted, and extend its expiry to `until` (None: never)."""
    await tx.execute(
        "UPDATE memories SET confidence = (1 + confidence) / 2, outside = 0, until = max(until, ?) WHERE id = ?",
        until,
        fact_id,
    )


async def _find_neighbors(memories: Memories, fact: Memory) -> list[Memory]:
    """Return the older, trusted and unexpired facts in the scope of `fact` that resemble it, most similar first."""
    if memories.embedder.is_loaded:
        await memories.indexer.wait_until_indexed()
    candidates = await memories.find_candidates(fact.text, [fact.scope], kind="fact")
    if candidates is None:
        return []
    pool = candidates.pool
    is_informative = np.array([term not in _BOILERPLATE_TERMS for term in candidates.query.terms])
    shared_counts = (count_query_terms(pool, candidates.query) > 0) @ is_informative.astype(int)
    similarity = np.minimum(shared_counts, 1) * MIN_NEIGHBOR_SIMILARITY + shared_counts / (
        is_informative.sum() + pool.term_lengths
    )
    if candidates.query_vector is not None and pool.vectors is not None:
        baseline = candidates.baseline_similarity
        vector_similarity = (pool.vectors @ candidates.query_vector - baseline) / (1 - baseline)
        similarity = vector_similarity + 0.1 * np.minimum(shared_counts, 2)
    is_older = (pool.times < fact.time) | ((pool.times == fact.time) & (pool.ids < fact.id))
    similarity *= is_older & (pool.end_times > time.time()) & ~pool.is_untrusted
    top_rows = np.argsort(-similarity)[: min(MAX_NEIGHBORS, (similarity >= MIN_NEIGHBOR_SIMILARITY).sum())]
    neighbors = await records.fetch_memories(memories.db, pool.ids[top_rows].tolist(), encode_scopes([fact.scope]))
    # Facts from the same message do not supersede each other.
    return [neighbor for neighbor in neighbors if not (neighbor.time == fact.time and neighbor.source == fact.source)]


async def _reconcile_fact(memories: Memories, new_fact: Memory, query_model: QueryModel) -> None:
    """Compare `new_fact` with its neighbors, then merge it into a duplicate or let it supersede those it updates.

    Write nothing if one of the affected facts changed during the model calls.
    """
    verdicts: list[tuple[Memory, Verdict]] = []
    neighbors = [] if new_fact.is_expired else await _find_neighbors(memories, new_fact)
    for index, old_fact in enumerate(neighbors):
        prompt = _render_prompt(
            "compare", old=_collapse_whitespace(old_fact.text), new=_collapse_whitespace(new_fact.text)
        )
        comparison = await query_model(prompt, _Comparison)
        verdict = comparison.verdict
        shared_terms = (set(extract_terms(old_fact.text)) & set(extract_terms(new_fact.text))) - _BOILERPLATE_TERMS
        is_related = index == 0 or bool(shared_terms)
        # The model over-reports "changed".
        if verdict == "changed" and (not is_related or _PAST.search(new_fact.text)):
            continue
        # A transient fact, such as a trip, never supersedes a permanent one.
        if verdict != "separate" and (verdict == "same" or not new_fact.until or old_fact.until):
            verdicts.append((old_fact, verdict))
        if verdict == "same":
            break
    async with memories.db.write() as tx:
        compared_facts = [new_fact, *(old_fact for old_fact, _ in verdicts)]
        if (
            await records.fetch_memories(tx, [memory.id for memory in compared_facts], encode_scopes([new_fact.scope]))
            != compared_facts
        ):
            return
        await tx.execute("UPDATE memories SET unread = 0 WHERE id = ?", new_fact.id)
        duplicate = next((old_fact for old_fact, verdict in verdicts if verdict == "same"), None)
        if duplicate and new_fact.confidence < 1 and not new_fact.pinned:
            await tx.execute(
                "INSERT OR IGNORE INTO origins SELECT ?, turn FROM origins WHERE fact = ?", duplicate.id, new_fact.id
            )
            await _reinforce_fact(tx, duplicate.id, new_fact.until)
            await records.delete_memory(tx, new_fact.id)
            memories.indexer.remove_vectors([new_fact.id])
            return
        for old_fact, verdict in verdicts:
            await records.supersede_fact(tx, old_fact, new_fact, is_still_true=verdict != "changed")
