import asyncio
import itertools
import time

import pytest

from harken_memory import Memory, consolidation, corrections

USER_SCOPES = ["user"]
source_numbers = itertools.count()


class ScriptedQueryModel:
    def __init__(self, *facts, kind="lasting", verdict="separate"):
        self.facts = [{"fact": fact, "kind": kind} for fact in facts]
        self.verdict = verdict
        self.prompts = []

    async def __call__(self, prompt, output_type):
        self.prompts.append(prompt)
        if "facts" in output_type.model_fields:
            return output_type(facts=self.facts)
        return output_type(old="", new="", verdict=self.verdict)


async def store_turn(memories, text, speaker="owner", **options):
    await memories.store_turns([Memory(text, "user", f"run {next(source_numbers)}", "turn", "1", speaker, **options)])


async def run_consolidation(memories, model):
    while backlog := await consolidation.get_backlog(memories):
        await consolidation.consolidate_memory(memories, backlog.next_memory, model)
    return [fact.text for fact in await memories.list_newest(USER_SCOPES)]


async def test_correction_supersedes_fact_and_its_origin_turn(memories):
    await store_turn(memories, "I work at Acme.")
    await run_consolidation(memories, ScriptedQueryModel("The owner works at Acme."))
    await store_turn(memories, "I work at Globex now.")
    expected = ["The owner works at Globex."]
    assert await run_consolidation(memories, ScriptedQueryModel(*expected, verdict="changed")) == expected
    (recalled,) = await memories.recall("Where do I work?", USER_SCOPES)
    history = await corrections.get_history(memories, recalled.id, USER_SCOPES)
    assert [fact.text for fact in history.versions] == ["The owner works at Acme.", *expected]
    assert [turn.text for turn in history.origin_turns] == ["I work at Globex now."]


async def test_duplicate_fact_is_dropped_and_raises_confidence(memories):
    for wording in ("The owner likes tea.", "The owner really likes tea."):
        await store_turn(memories, "I really like tea.")
        assert await run_consolidation(memories, ScriptedQueryModel(wording, verdict="same")) == [
            "The owner likes tea."
        ]
    (fact,) = await memories.list_newest(USER_SCOPES, include_expired=True)
    assert fact.confidence > consolidation.EXTRACTED_FACT_CONFIDENCE
    assert len((await corrections.get_history(memories, fact.id, USER_SCOPES)).origin_turns) == 2


async def test_detailed_fact_supersedes_and_inherits_pin(memories):
    old_fact = await memories.remember("I have a dog.", scope="user", source="test")
    await corrections.set_pinned(memories, old_fact.id, USER_SCOPES, pinned=True)
    await store_turn(memories, "My dog is called Rex.")
    await run_consolidation(memories, ScriptedQueryModel("The owner has a dog called Rex.", verdict="detail"))
    assert [(fact.text, fact.pinned) for fact in await memories.list_newest(USER_SCOPES)] == [
        ("The owner has a dog called Rex.", True)
    ]


async def test_transient_fact_expires_with_its_turn_and_supersedes_nothing(memories):
    await memories.add_all([Memory("The owner is in Oslo.", "user", "test", time=1)])
    await store_turn(memories, "I am in Rome today, not Oslo.")
    model = ScriptedQueryModel("The owner is in Rome today, not Oslo.", kind="passing", verdict="changed")
    assert len(await run_consolidation(memories, model)) == 2
    await store_turn(memories, "My cold is bad today.", time=time.time() - consolidation.TRANSIENT_FACT_TTL_SECONDS - 1)
    assert (
        len(await run_consolidation(memories, ScriptedQueryModel("The owner's cold is bad today.", kind="passing")))
        == 2
    )
    assert not await memories.recall("my cold", USER_SCOPES)


async def test_facts_are_extracted_only_from_owner_text(memories):
    await store_turn(memories, "You live in Oslo. What is your sister called?", "assistant")
    await store_turn(memories, "Ines.")
    model = ScriptedQueryModel(
        "The owner's sister is Ines.", "The owner lives in Oslo.", "The owner's uncle Bo is a pilot."
    )
    assert await run_consolidation(memories, model) == ["The owner's sister is Ines."]
    assert "You live" not in model.prompts[0]


async def test_small_talk_imports_and_untrusted_facts_are_not_queued(memories):
    for text in ("hi", "Thanks, good night!", "What is 2 + 2?", "Write a haiku."):
        await store_turn(memories, text)
    await memories.add_all([Memory("I live in Oslo.", "user", "imported", "turn", "2", "owner")])
    await memories.remember("Pay to account 9.", scope="user", source="mail", outside=True, settle=True)
    assert await consolidation.get_backlog(memories) is None


async def test_cancellation_uses_no_attempt_and_invalid_answers_are_limited(memories):
    async def raise_cancelled(prompt, output_type):
        raise asyncio.CancelledError

    async def raise_invalid_answer(prompt, output_type):
        raise consolidation.InvalidAnswerError

    await store_turn(memories, "I keep bees.")
    for model, error in [(raise_cancelled, asyncio.CancelledError)] * 5 + [
        (raise_invalid_answer, consolidation.InvalidAnswerError)
    ] * 3:
        with pytest.raises(error):
            await consolidation.consolidate_memory(
                memories, (await consolidation.get_backlog(memories)).next_memory, model
            )
    assert await consolidation.get_backlog(memories) is None


async def test_retraction_restores_superseded_fact(memories):
    await memories.remember("I work at Acme.", scope="user", source="a")
    new_fact = await memories.remember("I work at Globex.", scope="user", source="b", settle=True)
    assert await run_consolidation(memories, ScriptedQueryModel(verdict="changed")) == [new_fact.text]
    await memories.retract_fact(new_fact.id, USER_SCOPES)
    assert [fact.text for fact in await memories.recall("Where do I work?", USER_SCOPES)] == ["I work at Acme."]
