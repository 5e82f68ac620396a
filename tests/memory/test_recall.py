import asyncio
import shutil
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import try_to_load_from_cache
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bench import memory_sets as sets
from harken_memory import Memory, corrections
from harken_memory.date_ranges import parse_date_ranges
from harken_memory.embedding import Embedder
from harken_memory.exchange import deserialize_memory

USER_SCOPES = ["user"]


async def fetch_texts(pending_results):
    return [memory.text for memory in await pending_results]


def remember_fact(memories, text, **options):
    return memories.remember(text, **{"scope": "user", "source": "test", **options})


def build_turn(text, thread="1", speaker="owner", **options):
    return Memory(text, "user", text, "turn", thread, speaker, **options)


async def test_duplicate_fact_is_stored_once(memories):
    for text in ("I like tea.", "i like  tea"):
        await remember_fact(memories, text)
    assert await fetch_texts(memories.list_newest(USER_SCOPES)) == ["I like tea."]


async def test_untrusted_fact_is_searchable_but_not_recalled_until_owner_repeats_it(memories):
    await remember_fact(memories, "The supplier's account is 123", outside=True)
    assert (await memories.search("supplier", USER_SCOPES))[0].outside
    assert not await memories.recall("Pay into our supplier's account", USER_SCOPES)
    await remember_fact(memories, "The supplier's account is 123")
    assert await memories.recall("Pay into our supplier's account", USER_SCOPES)


async def test_recall_returns_only_owner_statements_from_other_threads(memories):
    statement = "I prefer window seats on a train."
    others = [
        build_turn("Which seats has my train?"),
        build_turn("Book my train seats."),
        build_turn("Train seats!", "1", "assistant"),
    ]
    await memories.store_turns([build_turn(statement), *others])
    assert await fetch_texts(memories.recall("my train seats", USER_SCOPES, thread="2")) == [statement]
    assert not await memories.recall("my train seats", USER_SCOPES, thread="1")


async def test_recall_respects_token_budget_and_includes_pinned_facts(memories):
    pinned = await remember_fact(memories, "Answer in Dutch.")
    await corrections.set_pinned(memories, pinned.id, USER_SCOPES, pinned=True)
    for number in range(10):
        await remember_fact(memories, f"My bicycle lock {number} is blue.")
    assert await fetch_texts(memories.recall("hi", USER_SCOPES)) == [pinned.text]
    assert len(await memories.recall("my bicycle lock", USER_SCOPES, max_tokens=40)) == 3


async def test_fact_is_recalled_among_many_similar_turns(embedded_memories):
    await remember_fact(embedded_memories, "Our beagle dog is called Mika.")
    await embedded_memories.add_all(build_turn(f"What is my dog called, number {n}?", str(n)) for n in range(150))
    await embedded_memories.indexer.wait_until_indexed()
    assert await fetch_texts(embedded_memories.recall("What is my dog called?", USER_SCOPES)) == [
        "Our beagle dog is called Mika."
    ]


async def test_current_fact_ranks_first_except_for_history_queries(embedded_memories):
    old_fact = await remember_fact(embedded_memories, "The owner works at Acme.")
    new_fact = await corrections.edit_fact(
        embedded_memories, old_fact.id, USER_SCOPES, "The owner works at Globex.", "test"
    )
    assert await fetch_texts(embedded_memories.search("Where do I work?", USER_SCOPES, wait=True)) == [
        new_fact.text,
        old_fact.text,
    ]
    assert await fetch_texts(embedded_memories.search("Where did I work before?", USER_SCOPES)) == [
        old_fact.text,
        new_fact.text,
    ]
    assert await fetch_texts(embedded_memories.recall("Do I work at Acme?", USER_SCOPES)) == [new_fact.text]
    assert await fetch_texts(embedded_memories.recall("Where did I work before?", USER_SCOPES)) == [
        old_fact.text,
        new_fact.text,
    ]


async def test_expired_fact_is_not_recalled_until_stored_again(memories):
    await memories.add_all([Memory("My car is at the garage.", "user", "test", time=1, until=2)])
    assert not await memories.recall("my car", USER_SCOPES)
    await remember_fact(memories, "My car is at the garage.")
    assert len(await memories.recall("my car", USER_SCOPES)) == 1
    assert len(await memories.list_newest(USER_SCOPES, include_expired=True)) == 2


async def test_date_and_speaker_in_query_break_ties(memories):
    day = {number: datetime(2025, 3, number, 12, tzinfo=UTC).timestamp() for number in (3, 20)}
    await memories.add_all(
        Memory("I baked bread.", "user", f"{speaker} {number}", "turn", f"{speaker} {number}", speaker, day[number])
        for speaker in ("Ada", "Ben")
        for number in day
    )
    for query, source in (("Did Ada bake on 3 March 2025?", "Ada 3"), ("Did Ben bake on March 20th?", "Ben 20")):
        assert (await memories.search(query, USER_SCOPES))[0].source == source


@pytest.mark.parametrize(
    ("query", "start_date", "day_count"),
    [
        ("on 2025-03-04", "2025-03-04", 1),
        ("the 4th of Sept, 2025", "2025-09-04", 1),
        ("in December 2024", "2024-12-01", 31),
        ("2025年2月", "2025-02-01", 28),
        ("in 2024", "2024-01-01", 366),
        ("yesterday", "2026-06-09", 1),
        ("last Monday", "2026-06-08", 1),
    ],
)
def test_date_ranges_are_parsed(query, start_date, day_count):
    start = datetime.fromisoformat(start_date).replace(tzinfo=UTC).timestamp()
    assert parse_date_ranges(query, datetime(2026, 6, 10, 9, tzinfo=UTC)) == [(start, start + day_count * 86400)]


@pytest.mark.parametrize(
    ("stored", "query"),
    [
        ("我下周要去北京开会", "北京"),
        ("来週は東京で会議があります", "会議"),
        ("내일 부산에 갑니다", "부산"),
        ("The owner bought a bakery", "What did I buy?"),
        ("The Wi-Fi password is on the fridge", '"wi-fi" AND (NOT'),
        ("Zoë has a café", "zoe cafe"),
    ],
)
async def test_keyword_search_handles_scripts_inflections_and_punctuation(memories, stored, query):
    await remember_fact(memories, stored)
    assert await fetch_texts(memories.search(query, USER_SCOPES)) == [stored]


async def test_chinese_and_japanese_are_recalled_only_when_relevant(embedded_memories):
    for text in ("我对花生过敏", "我的妹妹住在上海", "私の猫の名前はタマです"):
        await remember_fact(embedded_memories, text)
    await embedded_memories.indexer.wait_until_indexed()
    assert await fetch_texts(embedded_memories.recall("我对什么过敏？", USER_SCOPES)) == ["我对花生过敏"]
    assert await fetch_texts(embedded_memories.recall("猫の名前は何ですか", USER_SCOPES)) == ["私の猫の名前はタマです"]
    for unrelated_query in ("法国的首都是哪里？", "我想学习编程的方法", "今日の天気はどうですか"):
        assert not await embedded_memories.recall(unrelated_query, USER_SCOPES)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(
    st.text(st.characters(exclude_categories=())) | st.sampled_from(["31 February 2025", "NEAR(a b) *", "a " * 9999])
)
async def test_arbitrary_query_is_treated_as_plain_text(memories, query):
    stored_fact = await remember_fact(memories, "A kiwi is a bird.")
    assert stored_fact.id in [memory.id for memory in await memories.search(f"kiwi {query}", USER_SCOPES)]
    await memories.recall(query, USER_SCOPES)


async def test_empty_store_loads_no_model(memories):
    await memories.set_model(Embedder().name)
    assert not await memories.recall("anything", USER_SCOPES)
    assert not await memories.search("anything", USER_SCOPES, wait=True)
    assert not memories.embedder.is_loaded


async def test_recall_does_not_wait_for_model_download(memories, monkeypatch):
    await remember_fact(memories, "My kayak is red.")
    download_finished = asyncio.Event()

    async def load_model(self, name, *, fetch):
        if fetch:
            await download_finished.wait()

    monkeypatch.setattr(Embedder, "_load_model", load_model)
    await memories.set_model("slow/model")
    assert await fetch_texts(memories.recall("my kayak", USER_SCOPES)) == ["My kayak is red."]
    download_finished.set()


async def test_model_change_reembeds_and_failed_model_preserves_vectors(embedded_memories, tmp_path):
    async def get_index_state():
        await embedded_memories.indexer.wait_until_indexed()
        return tuple(
            await embedded_memories.db.fetch_one("SELECT model, (SELECT count(*) FROM vectors) FROM embedded_with")
        )

    default_model = embedded_memories.embedder.name
    await remember_fact(embedded_memories, "Our puppy is called Rex.")
    assert await get_index_state() == (default_model, 1)
    await embedded_memories.set_model(str(tmp_path / "other"))
    assert await get_index_state() == (default_model, 1)
    assert await fetch_texts(embedded_memories.search("puppy", USER_SCOPES, wait=True))
    shutil.copytree(Path(try_to_load_from_cache(default_model, "tokenizer.json")).parent, tmp_path / "copy")
    await embedded_memories.set_model(str(tmp_path / "copy"))
    assert await get_index_state() == (str(tmp_path / "copy"), 1)
    assert await fetch_texts(embedded_memories.search("dog", USER_SCOPES))


async def measure_recall(memories, collections, k):
    scores = []
    for collection in collections:
        await memories.add_all(deserialize_memory(line, collection.scope, UTC) for line in collection.lines)
        for text, expected_sources in collection.questions:
            results = await memories.search(text, [collection.scope], wait=True)
            scores.append(sets.compute_recall(k, [memory.source for memory in results], expected_sources))
    return np.mean(scores)


async def test_recall_meets_thresholds_on_model_labelled_set(embedded_memories):
    assert await measure_recall(embedded_memories, sets.load_owners(), 5) >= 0.9
    relevant_outcomes = []
    unrelated_outcomes = []
    for owner in sets.load_owners():
        for text, expected_sources in owner.requests:
            recalled_sources = {memory.source for memory in await embedded_memories.recall(text, [owner.scope])}
            if expected_sources:
                relevant_outcomes.append(expected_sources <= recalled_sources)
            else:
                unrelated_outcomes.append(not recalled_sources)
    assert np.mean(relevant_outcomes) >= 0.85
    assert np.mean(unrelated_outcomes) >= 0.9


async def test_recall_meets_thresholds_on_public_sets(memories, datasets):
    assert await measure_recall(memories, sets.load_locomo(), 5) >= 0.73
    assert await measure_recall(memories, sets.load_cmrc(), 10) >= 0.86
