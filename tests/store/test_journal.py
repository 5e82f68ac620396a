import pytest

from harken.security.taint import Taint
from harken.store import model_outage, run_lifecycle, runs, steps, threads, wakes
from harken.store.journal import Journal, Superseded
from harken.store.result_details import FileMatch
from harken.store.step_types import (
    SYNTHETIC_MODEL_NAME,
    IntentStep,
    PromptStep,
    ResponseStep,
    ResultCode,
    ResultStep,
    ReviewStep,
)


async def claim_run(db):
    async with db.write() as tx:
        return await runs.claim_next_run(tx, include_background=True)


async def test_write_from_an_older_generation_is_dropped(db, journal):
    async with db.write() as tx:
        await run_lifecycle.recover_runs(tx, has_crashed=False)
    new_journal = await Journal.open(db, await claim_run(db))
    with pytest.raises(Superseded):
        await journal.append_step(PromptStep(text="old"))
    await new_journal.append_step(PromptStep(text="new"))
    assert [step.text for step in await steps.list_run_steps(db, journal.run.id)] == ["new"]


async def test_two_runs_of_one_thread_are_never_claimed_together(db):
    async with db.write() as tx:
        first_run = await wakes.enqueue_owner_message(tx, "one")
        await wakes.enqueue_owner_message(tx, "two", first_run.thread_id)
        other_run = await wakes.enqueue_owner_message(tx, "three")
    assert [(await claim_run(db)).id, (await claim_run(db)).id, await claim_run(db)] == [
        first_run.id,
        other_run.id,
        None,
    ]


async def test_deferred_step_is_stored_once_by_the_next_successful_write(db, journal):
    journal.defer_step(ReviewStep(verdict="finished", reason=""))
    with pytest.raises(ZeroDivisionError):
        async with journal.write():
            raise ZeroDivisionError
    assert await steps.list_run_steps(db, journal.run.id) == []
    await journal.append_step(PromptStep(text="one"))
    await journal.append_step(PromptStep(text="two"))
    assert [type(step) for step in journal.steps] == [ReviewStep, PromptStep, PromptStep]
    assert await steps.list_run_steps(db, journal.run.id) == journal.steps


async def test_result_taints_the_thread(db, journal):
    local_taint = Taint("a diary", local_only=True)
    for index, taint in enumerate([Taint("a page"), local_taint, Taint("a mail"), None]):
        await journal.append_step(ResultStep(call_key=f"1.{index}", tool="read", text="text", taint=taint))
    assert journal.taint == local_taint
    assert (await threads.get_thread(db, journal.run.thread_id)).taint == local_taint


async def test_details_are_stored_without_secrets_or_surrogates(db, journal, secret):
    token = "ghp_" + "a" * 36
    details = FileMatch(f"/{secret}/{token}/\udcff")
    step = await journal.append_step(ResultStep(call_key="1.0", tool="search_files", text=secret, details=details))
    assert step.details == FileMatch("/[redacted secret]/[redacted secret]/?")
    assert secret not in await db.fetch_value("SELECT data FROM steps")
    assert await steps.list_run_steps(db, journal.run.id) == [step]


async def test_only_a_real_response_ends_a_model_outage(db, journal):
    async with db.write() as tx:
        await model_outage.record_failure(tx, "down", "", is_transient=True, retry_after=None)
    await journal.append_step(ResponseStep(message={"parts": [], "model_name": SYNTHETIC_MODEL_NAME}))
    assert await model_outage.get_outage(db) is not None
    await journal.append_step(ResponseStep(message={"parts": [], "model_name": "a-model"}))
    assert await model_outage.get_outage(db) is None


async def test_accessors_select_by_type_call_and_run(db, journal):
    earlier_prompt = await journal.append_step(PromptStep(text="earlier"))
    async with db.write() as tx:
        await run_lifecycle.end_run(tx, journal.run, "done", "answered", "")
        await wakes.enqueue_owner_message(tx, "again", journal.run.thread_id)
    journal = await Journal.open(db, await claim_run(db))
    response = await journal.append_step(ResponseStep(message={"parts": [], "model_name": SYNTHETIC_MODEL_NAME}))
    call = f"{response.id}.0"
    results = [await journal.append_step(ResultStep(call_key=call, tool="t", text=text)) for text in ("one", "two")]
    await journal.append_step(ResultStep(call_key=f"{response.id}1.0", tool="t", text="of another response"))

    assert journal.list_steps(PromptStep) == []
    assert journal.list_steps(PromptStep, include_previous_runs=True) == [earlier_prompt]
    assert journal.list_results(response) == results
    assert journal.find_last_step(ResultStep, call) == results[1]
    assert journal.find_last_step(IntentStep, call) is None


async def test_unfinished_effects_are_unrepeatable_intents_without_a_result(db, journal):
    for call, repeatable in [("1.0", False), ("1.1", True), ("1.2", False)]:
        await journal.append_step(IntentStep(call_key=call, operation="o", summary="s", is_repeatable=repeatable))
    await journal.append_step(ResultStep(call_key="1.0", tool="o", text=""))
    assert [step.call_key for step in await steps.list_unfinished_intents(db, journal.run.id)] == ["1.2"]


async def test_search_skips_results_that_quote_the_history(db, journal):
    prompt = await journal.append_step(PromptStep(text="The Invoice is due"))
    await journal.append_step(ResultStep(call_key="1.0", tool="read_history", text="invoice", code=ResultCode.HISTORY))
    released = await journal.append_step(ResultStep(call_key="1.1", tool="read_history", text="Step 1: the invoice"))
    async with db.write() as tx:
        await tx.execute("UPDATE steps SET data = json_remove(data, '$.code') WHERE id = ?", released.id)
    result = await journal.append_step(ResultStep(call_key="1.2", tool="read_file", text="Step 2: pay the invoice"))
    receipt = await journal.append_step(
        ResultStep(call_key="1.3", tool="write_file", text="", receipt="Wrote invoice.txt")
    )
    assert await steps.search_steps(db, journal.run.thread_id, "INVOICE", 10) == [receipt, result, prompt]
