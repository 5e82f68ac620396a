import time
from dataclasses import dataclass

from harken.store import effects, runs, threads, wakes


@dataclass(frozen=True)
class MoveRecord:
    destination: str

    def serialize(self):
        return {"to": self.destination}

    @classmethod
    def deserialize(cls, data):
        return cls(data["to"])


async def test_second_record_of_a_call_replaces_the_first(tx):
    run = await wakes.enqueue_owner_message(tx, "hello")
    first_effect = await effects.record_effect(tx, run.id, "1.0", "move", "summary", MoveRecord("/a"))
    await effects.record_effect(tx, run.id, "1.0", "move", "summary", MoveRecord("/b"))
    (effect,) = await effects.list_run_effects(tx, run.id)
    assert effect.id == first_effect.id
    assert effect.load_record(MoveRecord) == MoveRecord("/b")
    assert await tx.fetch_value("SELECT data FROM effects") == '{"to": "/b"}'


async def test_effects_of_a_run_include_those_of_its_children(tx):
    parent = await wakes.enqueue_owner_message(tx, "hello")
    child = await runs.create_child_run(tx, parent, "1.0", await threads.create_thread(tx, "child"))
    other_run = await wakes.enqueue_owner_message(tx, "other")
    for run in (child, parent, other_run):
        await effects.record_effect(tx, run.id, f"{run.id}.1", "send_mail", "summary", {})
    assert [effect.run_id for effect in await effects.list_run_effects(tx, parent.id)] == [child.id, parent.id]
    assert await effects.count_recent_effects(tx, ["send_mail"], 60, parent.thread_id) == (3, 1)
    assert await effects.count_recent_effects(tx, ["move"], 60, parent.thread_id) == (0, 0)


async def test_effect_is_undone_dropped_and_pruned(tx):
    run = await wakes.enqueue_owner_message(tx, "hello")
    effect = await effects.record_effect(tx, run.id, "1.0", "plugin", "summary", {"key": 1})
    await effects.record_effect(tx, run.id, "1.1", "plugin", "summary", {})
    await effects.mark_undone(tx, effect.id)
    await effects.delete_effect(tx, "1.1")
    (remaining_effect,) = await effects.list_run_effects(tx, run.id)
    assert remaining_effect.undone_at
    assert remaining_effect.data == {"key": 1}
    assert await effects.prune_effects(tx, effect.created_at) == [run.id]
    assert await effects.prune_effects(tx, time.time() + 1) == []
