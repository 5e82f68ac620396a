import itertools
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from harken_memory import Memory, Refused, consolidation, corrections, forgetting

# Names that differ only by what a LIKE, a prefix, a case fold or a JSON list might confuse.
SCOPE_TEMPLATES = ["project:{}a", "project:{}A", "project:{}a%", "workspace:{}a", 'skill:{}a","user']
scope_index_strategy = st.integers(0, len(SCOPE_TEMPLATES) - 1)
text_strategy = st.lists(st.sampled_from(["my", "code", "is", "tulip", "Ada", "北京"]), min_size=1, max_size=4).map(
    " ".join
)
ACTIONS = ["fact", "turn", "turn", "pin", "edit", "move", "move thread", "remove", "learn"]
example_numbers = itertools.count()


async def echo_model(prompt, output_type):
    """Extract the message verbatim as a fact, and answer "changed" to each comparison."""
    message = prompt.rpartition("Message: ")[2]
    verdict = {"old": "", "new": "", "verdict": "changed"}
    return output_type(
        **{"facts": [{"fact": message, "kind": "lasting"}]} if "facts" in output_type.model_fields else verdict
    )


async def apply_action(memories, action, source_scope, target_scope, text):
    stored_facts = await memories.list_newest([source_scope])
    if action == "fact":
        await memories.remember(text, scope=source_scope, source="test", settle=True)
    elif action == "turn":
        await memories.store_turns([Memory(text, source_scope, text, "turn", "one thread name", "owner")])
    elif action == "move thread":
        await corrections.move_thread(memories, "one thread name", source_scope, target_scope)
    elif action == "learn":
        while backlog := await consolidation.get_backlog(memories):
            await consolidation.consolidate_memory(memories, backlog.next_memory, echo_model)
    elif stored_facts:
        fact_id = stored_facts[-1].id
        if action == "pin":
            await corrections.set_pinned(memories, fact_id, [source_scope], pinned=True)
        elif action == "edit":
            await corrections.edit_fact(memories, fact_id, [source_scope], text, "test")
        elif action == "move":
            await corrections.move_fact(memories, fact_id, [source_scope], target_scope)
        else:
            assert action == "remove"
            await memories.retract_fact(fact_id, [source_scope])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=50)
@given(
    st.lists(
        st.tuples(st.sampled_from(ACTIONS), scope_index_strategy, scope_index_strategy, text_strategy),
        min_size=6,
        max_size=20,
    ),
    st.sets(scope_index_strategy),
    text_strategy,
)
async def test_no_operation_accesses_another_scope(embedded_memories, actions, readable_indexes, query):
    memories = embedded_memories
    number = next(example_numbers)
    scopes = [name.format(number) for name in SCOPE_TEMPLATES]
    for action, source_index, target_index, text in actions:
        await apply_action(memories, action, scopes[source_index], scopes[target_index], text)
    readable_scopes = [scopes[index] for index in readable_indexes]
    all_memories = await memories.list_after(0, scopes, limit=1000)
    returned = [
        *await memories.search(query, readable_scopes, limit=100, wait=True),
        *await memories.recall(f"{query} before", readable_scopes),
        *await memories.list_newest(readable_scopes, include_expired=True),
        *await memories.list_newest(readable_scopes, kind="turn"),
        *await memories.list_after(0, readable_scopes, limit=100),
        *await forgetting.find_containing(memories, query, readable_scopes),
    ]
    for memory in all_memories:
        if memory.scope in readable_scopes:
            returned += itertools.chain(
                *vars(await corrections.get_history(memories, memory.id, readable_scopes)).values()
            )
            assert memory.text in [
                result.text for result in await memories.search(memory.text, readable_scopes, limit=100)
            ]
            continue
        with pytest.raises(Refused):
            await memories.get(memory.id, readable_scopes)
        with suppress(Refused):
            await corrections.edit_fact(memories, memory.id, readable_scopes, "changed", "test")
        with suppress(Refused):
            await corrections.move_fact(memories, memory.id, readable_scopes, "user")
        assert not await memories.retract_fact(memory.id, readable_scopes)
    assert {memory.scope for memory in returned} <= set(readable_scopes)
    assert await memories.list_after(0, scopes, limit=1000) == all_memories


async def test_ranking_is_independent_of_other_scopes(memories):
    for text in ("The boat is blue.", "The blue car is fast."):
        await memories.remember(text, scope="user", source="test")
    expected = await memories.search("blue boat", ["user"])
    await memories.add_all(Memory(f"boat {index}", "project:other", "test") for index in range(50))
    assert await memories.search("blue boat", ["user"]) == expected
