"""Build a real `Context` on a real store, with no daemon."""

from dataclasses import replace

from harken.common.home import Home
from harken.config import Config
from harken.gate.gate import Gate
from harken.operations.context import Context, Services
from harken.operations.search_index import OperationIndex
from harken.skills.skill import Skill
from harken.store import runs, threads, wakes
from harken.store.journal import Journal
from harken.store.wake_types import OwnerPayload, TimerPayload
from harken.store.wakes import Wake


def build_routine(name="nightly", body="Do the task.", **fields):
    """Return a skill that has no file."""
    return Skill(name=name, description="A routine.", path=f"/nonexistent/{name}.md", body=body, **fields)


async def enqueue_run(db, run_wakes, *, routine=None, taint=None, thread_id=None):
    """Store a queued run with `run_wakes`, and return its id. Without `thread_id` it gets a new thread with `taint`."""
    routine_name = routine.name if routine else None
    async with db.write() as tx:
        thread_id = thread_id or await threads.create_thread(tx, run_wakes[0].summary, routine_name, taint)
        run = await runs.enqueue_run(tx, thread_id, run_wakes[0].trigger, routine_name)
        for wake in run_wakes:
            await wakes.add_wake(tx, wake, thread_id, run.id)
    return run.id


async def claim_context(db, run_id, *, config, services, operations, routine=None):
    """Claim the run `run_id`, and return its context. `operations` maps each name to its operation."""
    async with db.write() as tx:
        run = await runs.claim_child_run(tx, run_id)
    return Context(
        home=Home(db.path.parent.parent),
        config=config,
        journal=await Journal.open(db, run),
        services=services,
        operations=operations,
        routine=routine,
        wakes=await wakes.list_run_wakes(db, run_id),
    )


async def build_context(
    db,
    *,
    config=None,
    operations=(),
    text="Do the task.",
    payload=None,
    routine=None,
    taint=None,
    thread_id=None,
    gate=None,
    memories=None,
    run_child=None,
    get_model=None,
):
    """Store and claim a run with one wake, and return its context.

    With `routine` it is a background run of a timer, and otherwise the owner's. `config` is a `Config` or the mapping
    of one. `taint` applies to a new thread. A service that is not given is None, except for the gate.
    """
    if routine:
        wake = Wake("timer", text, text, payload or TimerPayload())
    else:
        wake = Wake(runs.OWNER_TRIGGER, text, text, payload or OwnerPayload())
    run_id = await enqueue_run(db, [wake], routine=routine, taint=taint, thread_id=thread_id)
    gate = gate or Gate(lambda event: None)
    index = OperationIndex(db, memories) if memories else None
    return await claim_context(
        db,
        run_id,
        config=Config.model_validate(config or {}),
        services=Services(memories, index, gate.perform_call, run_child, get_model),
        operations={operation.name: operation for operation in operations},
        routine=routine,
    )


async def reclaim_run(context):
    """Return the context that a new worker would have for the same run: a new claim, and a new gate."""
    db = context.journal.db
    async with db.write() as tx:
        run = await runs.claim_child_run(tx, context.journal.run.id)
    services = replace(context.services, perform_call=Gate(lambda event: None).perform_call)
    return replace(context, journal=await Journal.open(db, run), services=services)
