"""Claims in an answer are compared with the details of stored results."""

from dataclasses import replace

import pytest

from harken.agent import claim_checks
from harken.security.taint import Taint
from harken.store.result_details import ChangeType, ListedItem, ReminderListing, build_changes
from harken.store.step_types import IntentStep
from tests.agent.harness import append_exchange, build_call
from tests.gate.context_builder import build_routine

MAIL_CLAIM = "I've sent the email to Anna."
REMINDER_CLAIM = "Reminder set for 5 pm."
CLAIMS = {
    REMINDER_CLAIM: {ChangeType.REMINDER, ChangeType.EXPECTATION, ChangeType.ROUTINE},
    MAIL_CLAIM: {ChangeType.MAIL_SENT},
    "I will send the mail to Anna.": {ChangeType.MAIL_SENT, ChangeType.ROUTINE},
    "The draft is saved.": {ChangeType.DRAFT_SAVED},
    "I have written the file.": {ChangeType.FILE_WRITTEN, ChangeType.MOVED},
    "I have deleted those files.": {ChangeType.MOVED, ChangeType.TRASHED},
    "The visit has been added to your calendar.": {ChangeType.EVENT},
    "I saved that to my memory.": {ChangeType.MEMORY},
}


async def count_violations(context, answer):
    return len([violation async for violation in claim_checks.find_violations(context, answer)])


async def test_each_change_type_supports_exactly_its_claims(agent):
    for change_type in ChangeType:
        context = await agent.start_request()
        await append_exchange(context, details=build_changes(change_type))
        supported = {claim for claim in CLAIMS if await count_violations(context, claim) == 0}
        assert supported == {claim for claim, change_types in CLAIMS.items() if change_type in change_types}


async def test_result_text_and_failed_results_support_no_claim(agent):
    context = await agent.start_request()
    await append_exchange(context, "Sent from my phone")
    await append_exchange(context, status="failed", details=build_changes(ChangeType.MAIL_SENT))
    assert await count_violations(context, MAIL_CLAIM) == 1


async def test_earlier_run_supports_a_claim_unless_a_new_reminder_was_requested(agent):
    context = await agent.start_request()
    await append_exchange(context, details=build_changes(ChangeType.REMINDER, ChangeType.MAIL_SENT))
    context = await agent.start_request("What happened?", after=context)
    assert await count_violations(context, REMINDER_CLAIM) == 0
    context = await agent.start_request("Remind me at 5.", after=context)
    assert await count_violations(context, REMINDER_CLAIM) == 1
    assert await count_violations(context, MAIL_CLAIM) == 0


async def test_reminder_listing_supports_a_claim_only_if_it_has_items(agent):
    context = await agent.start_request()
    await append_exchange(context, details=ReminderListing(()))
    assert await count_violations(context, REMINDER_CLAIM) == 1
    await append_exchange(context, details=ReminderListing((ListedItem(1, "Tea"),)))
    assert await count_violations(context, REMINDER_CLAIM) == 0


async def test_only_a_child_without_operations_may_cite_its_parents_results(agent):
    parent = await agent.start_request()
    await append_exchange(parent, details=build_changes(ChangeType.MAIL_SENT))
    child = replace(await agent.start_request(), parent=parent)
    assert await count_violations(child, MAIL_CLAIM) == 1
    assert await count_violations(replace(child, operations={}), MAIL_CLAIM) == 0


@pytest.mark.parametrize(("operation_name", "violation_count"), [("run_shell", 0), ("send_mail", 1), ("reply_mail", 1)])
async def test_call_with_unknown_effects_supports_any_claim(agent, operation_name, violation_count):
    context = await agent.start_request()
    await context.journal.append_step(
        IntentStep(call_key="1.0", operation=operation_name, summary="", is_repeatable=False)
    )
    assert await count_violations(context, "I have written the file.") == violation_count


async def test_cited_source_must_have_been_read(agent):
    context = await agent.start_request()
    citations = ["According to budget.xlsx, it is 40.", "I checked your inbox."]
    assert [await count_violations(context, citation) for citation in citations] == [1, 1]
    await append_exchange(context, tool="read_file", arguments={"path": "~/budget.xlsx"}, taint=Taint("a file"))
    assert [await count_violations(context, citation) for citation in citations] == [0, 1]
    await append_exchange(context, tool="search_mail")
    assert [await count_violations(context, citation) for citation in citations] == [0, 0]


async def test_routine_answer_is_checked_only_against_its_review_rules(agent):
    context = await agent.start_routine(build_routine(review={"says": ["total"], "calls": ["list_reminders"]}))
    assert await count_violations(context, MAIL_CLAIM) == 2
    answer = f"{MAIL_CLAIM} Total: 3"
    assert await agent.run_loop(context, build_call("list_reminders"), answer) == answer
