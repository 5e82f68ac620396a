import re
import time

from harken.store import erasure, retention, run_lifecycle, steps
from harken.store.erasure import ERASED_PLACEHOLDER
from harken.store.result_details import Changes, ChangeType, ListedItem, ReminderListing
from harken.store.step_types import PromptStep, ResultCode, ResultStep


async def erase_from_thread(db, journal, *texts):
    """Erase `texts` from the journal's thread, and return the run's steps."""
    patterns = {text: re.escape(text) for text in texts}
    async with db.write() as tx:
        await erasure.erase_texts(tx, {}, [journal.run.thread_id], patterns)
    return await steps.list_run_steps(db, journal.run.id)


async def test_single_word_is_erased_from_details_and_recalled_texts(db, journal):
    listing = ReminderListing((ListedItem(4, "call Zoë"),))
    changes = Changes(frozenset({ChangeType.MAIL_SENT}), "<1@Zoë.example>")
    await journal.append_step(PromptStep(text="- Zoë", recalled_ids=(1,), recalled_texts=("Zoë",)))
    await journal.append_step(ResultStep(call_key="1.0", tool="list_reminders", text="call Zoë", details=listing))
    await journal.append_step(ResultStep(call_key="1.1", tool="send_mail", text="<1@Zoë.example>", details=changes))

    prompt, listing_result, mail_result = await erase_from_thread(db, journal, "Zoë")

    assert prompt.recalled_texts == (ERASED_PLACEHOLDER,)
    assert listing_result.details == ReminderListing((ListedItem(4, f"call {ERASED_PLACEHOLDER}"),))
    assert mail_result.details.message_id == mail_result.text == f"<1@{ERASED_PLACEHOLDER}.example>"


async def test_erasure_keeps_codes_and_type_names(db, journal):
    details = Changes(frozenset(ChangeType))
    stored_steps = [
        await journal.append_step(ResultStep(call_key=f"1.{index}", tool="t", text="", code=code, details=details))
        for index, code in enumerate(ResultCode)
    ]
    assert await erase_from_thread(db, journal, "changes", "reminder", "owner", "mail", "empty") == stored_steps


async def test_retention_drops_steps_only_once_their_run_has_ended(db, journal):
    step = await journal.append_step(ResultStep(call_key="1.0", tool="t", text="", details=ReminderListing(())))
    cutoff = time.time() + 60
    await retention.prune_store(db, cutoff)
    assert await steps.list_run_steps(db, journal.run.id) == [step]
    async with db.write() as tx:
        await run_lifecycle.end_run(tx, journal.run, "done", "answered", "")
    await retention.prune_store(db, cutoff)
    assert await steps.list_run_steps(db, journal.run.id) == []
