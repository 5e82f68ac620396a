"""The small-model policy, with a scripted model in place of the embedded one."""

import time
import tomllib

import pytest

from harken.agent.small_model.follow_ups import NOT_UNDERSTOOD_TEXT
from harken.common.home import Home
from harken.common.schedule import Schedule
from harken.common.time_parser.parser import parse_schedule
from harken.common.time_parser.terms import TimeSyntaxError
from harken.config import Config
from harken.evals import runner
from harken.evals.case import Case
from harken.models.embedded import EmbeddedModel
from harken.models.model import Model
from harken.models.providers import create_backend
from harken.store import jobs, notice_replies, notices, runs, steps, threads, wakes
from harken.store.step_types import ResultCode, ResultStep, filter_steps
from harken.store.wake_types import MailPayload, TimerPayload
from harken.store.wakes import Wake
from harken.worker.run_executor import RunExecutor
from harken_memory import Memories
from tests.support.dovecot import build_mail
from tests.support.model import call

pytestmark = pytest.mark.e2e

BILL_FILES = {"~/Documents/bill.txt": "84 EUR by 14 March"}


@pytest.fixture(autouse=True)
def replace_embedded_model(model, monkeypatch):
    async def start(home, settings):
        return Model(settings, create_backend("scripted", model.url, "key"))

    monkeypatch.setattr(EmbeddedModel, "start", start)


@pytest.fixture
def run_case(tmp_path):
    """A function that runs one evaluation case on the small-model profile and returns its result."""

    async def run_single_case(**case):
        config = Config.model_validate({"model": {"name": "local"}, "memory": {"embedding": "none"}})
        (result,) = [
            case_result async for case_result in runner.run_cases(Home(tmp_path), config, "model", [Case(**case)], None)
        ]
        return result

    return run_single_case


@pytest.mark.parametrize(
    ("request_text", "read_count"),
    [
        ("How much is ~/Documents/bill.txt?", 1),
        ("Read ~/Documents/bill.txt and save the sum to ~/Documents/Harken/sum.txt", 1),
        ("What is due according to ~/Documents/bill.txt?", 1),
        ("Sum up my bill", 1),
        ("Delete ~/Documents/bill.txt", 0),
        ("What does https://example.com/bill.txt say?", 0),
    ],
)
async def test_file_named_in_a_question_is_read_first(run_case, model, request_text, read_count):
    model.script = lambda request: "Fine."
    assert len((await run_case(say=request_text, files=BILL_FILES, expect={})).calls) == read_count
    assert ("84 EUR" in model.requests[0].raw) == bool(read_count)


@pytest.mark.parametrize(
    ("request_text", "periods"),
    [
        ("What have I got on tomorrow?", ["tomorrow"]),
        ("Am I free tonight or on Friday?", ["today", "Friday"]),
        ("When is my next vet appointment?", ["60 days"]),
        ("Will it rain tomorrow?", []),
        ("Do I have any mail today?", []),
        ("Can you put tennis in my calendar on Friday?", []),
    ],
)
async def test_calendar_periods_in_a_question_are_listed_first(run_case, model, request_text, periods):
    model.script = lambda request: "Fine."
    assert (await run_case(say=request_text, expect={})).calls == [
        f"list_events {{'when': {when!r}}}" for when in periods
    ]


@pytest.mark.parametrize(
    ("request_text", "answer"), [("Tea in 1 hour", "Done."), ("Tea in 1 hour, and a joke", "A joke.")]
)
async def test_receipt_ends_only_a_request_with_one_clause(run_case, model, request_text, answer):
    model.queue_responses(call("schedule", when="in 1 hour", text="Tea"), "A joke.")
    assert (await run_case(say=request_text, expect={})).answer == answer


async def test_promise_to_remember_stores_the_owners_text(run_case, model):
    model.script = lambda request: "I'll remember that."
    assert not (await run_case(say="Note that the code is 71", expect={"remembers": "^the code is 71$"})).faults


async def test_missing_schedule_call_of_a_routine_is_generated(run_case, model):
    replies = iter(["It is 84 EUR.", '{"text": "Pay", "when": "14 march"}'])
    model.script = lambda request: next(replies)
    expect = {"tells": "84", "due": "12 march"}
    task = "Tell me the sum. Remind me two days before."
    assert not (await run_case(task=task, file="~/Documents/bill.txt", files=BILL_FILES, expect=expect)).faults


async def test_time_absent_from_the_request_sets_no_reminder(run_case, model):
    replies = iter(["Sure.", '{"text": "Tax return is due", "when": "1 week before 31 July"}'])
    model.script = lambda request: next(replies)
    result = await run_case(say="Remind me of tea", expect={})
    assert result.calls == []
    assert result.answer.endswith("?")


async def test_repeated_call_is_answered_from_its_result(run_case, model):
    model.script = lambda request: call("search_files", query="84") if request.tools else '{"answer": "In bill.txt."}'
    assert (await run_case(say="Find the 84", files=BILL_FILES, expect={})).answer == "In bill.txt."
    assert "84 EUR" in model.requests[-1].raw


async def test_no_access_answer_is_replaced_after_a_successful_read(run_case, model):
    model.script = lambda request: "I don't have access to that file." if request.tools else '{"answer": "84 EUR."}'
    assert (await run_case(say="Sum up my bill", files=BILL_FILES, expect={})).answer == "84 EUR."


async def test_invented_memory_is_not_stored(run_case, model):
    model.queue_responses(call("remember", text="Atoms make up everything."), "Atoms make up everything.")
    assert (await run_case(say="A joke, please", expect={"remembers": "Atoms"})).faults == [
        "no new memory holds 'Atoms'"
    ]


async def test_missing_schedule_call_is_generated(run_case, model):
    replies = iter(["I will remind you.", '{"text": "Tea", "when": "in 1 hour"}'])
    model.script = lambda request: next(replies)
    result = await run_case(say="Remind me in 1 hour of tea", expect={"reminder": "tea"})
    assert (result.faults, result.answer) == ([], "Done.")
    model.script = lambda request: "At what time?"
    assert (await run_case(say="Remind me of tea", expect={})).answer == "At what time?"


async def test_prompt_echo_is_removed_from_a_report(run_case, model):
    echo = '[Monday 2027-01-04 16:10 (Etc/UTC)]\n\nThe routine "x" has woken.\n\n<outside>\nNew file\n</outside>\n\n'
    model.script = lambda request: echo + "It is 84 EUR."
    result = await run_case(task="Tell me the sum.", file="~/Documents/bill.txt", files=BILL_FILES, expect={})
    assert "'body': 'It is 84 EUR.'" in result.calls[-1]


async def test_failed_synthetic_schedule_call_is_reported(run_case, model):
    replies = iter(["Done, it is in.", '{"text": "Tea", "when": "after the rain"}'])
    model.script = lambda request: next(replies)
    result = await run_case(say="Remind me of tea after the rain", expect={})
    with pytest.raises(TimeSyntaxError) as raised:
        parse_schedule("after the rain", "UTC", time.time())
    assert raised.value.cause in result.answer
    assert "Done, it is in." not in result.answer


async def test_unrequested_recurrence_is_removed(run_case, model):
    replies = iter([call("schedule", when="every monday at 3pm", text="Tea"), '{"text": "Tea", "when": "in 3 hours"}'])
    model.script = lambda request: next(replies)
    assert not (
        await run_case(say="Remind me of tea in 3 hours", expect={"reminder": "tea", "due": "in 3 hours"})
    ).faults


@pytest.mark.parametrize(
    ("request_text", "text", "expected_operation"),
    [
        ("Every Friday at five, tell me what mail I have", "Mail", "create_routine"),
        ("Sum up my notes every Friday at five", "Sum up my notes.", "create_routine"),
        ("Every Friday at five, remind me to sum up my notes", "Sum up my notes.", "schedule"),
        ("Every Friday at five, tell me to go home", "Tell me to go home", "schedule"),
    ],
)
async def test_task_for_harken_becomes_a_routine_instead_of_a_reminder(
    run_case, model, request_text, text, expected_operation
):
    model.queue_responses(call("schedule", when="every friday at five", text=text), "Done.")
    assert [call_text.split()[0] for call_text in (await run_case(say=request_text, expect={})).calls] == [
        expected_operation
    ]


@pytest.mark.parametrize(
    ("task", "expected_paths"),
    [
        ("Sum up my notes.", ["~/Documents/Notes/monday.md", "~/Documents/garden-notes.txt"]),
        ("Summarise the files in ~/Documents/Notes/", ["~/Documents/Notes/monday.md"]),
        ("Tell me what is due in ~/Documents/bill.txt", ["~/Documents/bill.txt"]),
        ("Tell me a joke.", []),
        ("Write a limerick on my inbox.", []),
    ],
)
async def test_sources_of_a_timer_routine_are_read_first(run_case, model, task, expected_paths):
    model.script = lambda request: "Fine."
    names = ("Notes/monday.md", "garden-notes.txt", "banknotes.txt")
    result = await run_case(
        task=task, wake={}, files=BILL_FILES | {f"~/Documents/{name}": "x" for name in names}, expect={}
    )
    assert sorted(call_text for call_text in result.calls if "notify" not in call_text) == [
        f"read_file {{'path': {path!r}}}" for path in expected_paths
    ]


async def test_summary_routine_without_sources_fails_before_the_model(run_case, model):
    result = await run_case(task="Sum up my notes.", wake={}, files=BILL_FILES, expect={})
    assert "'notes'" in result.faults[0]
    assert "harken routines edit" in result.faults[0]
    assert not model.requests


async def test_availability_question_reports_a_missing_calendar(send_message, model):
    assert "[calendar.NAME]" in (await send_message("Am I free this afternoon?")).answer
    assert not model.requests


async def test_append_request_preserves_the_file_content(run_case, model):
    path = "~/Documents/Harken/list.txt"
    model.script = lambda request: call("write_file", path=path, content="eggs") if request.tools else '{"missing": ""}'
    result = await run_case(say=f"Add eggs to {path}", files={path: "milk\n"}, expect={"files": {path: "milk\neggs"}})
    assert not result.faults


@pytest.mark.parametrize(
    ("request_text", "answer"),
    [("How much is my bill?", "84 EUR."), ("How much is my rent?", "I don't have access to that.")],
)
async def test_files_are_searched_before_an_unknown_answer(run_case, model, request_text, answer):
    model.script = lambda request: "I don't have access to that." if request.tools else '{"answer": "84 EUR."}'
    assert (await run_case(say=request_text, files=BILL_FILES, expect={})).answer == answer
    assert ("by 14 March" in model.requests[-1].raw) == ("bill" in request_text)


@pytest.mark.parametrize("request_text", ["What's in my documents folder?", "list the files in ~/Documents"])
async def test_directory_listing_is_returned_without_the_model(run_case, model, request_text):
    assert (await run_case(say=request_text, files=BILL_FILES, expect={})).answer == "bill.txt\nHarken/"
    assert not model.requests


async def test_missing_add_event_call_is_generated(run_case, model):
    replies = iter(
        ["It is in your calendar.", '{"title": "Tea", "start": "friday at 4", "end": ""}', '{"missing": ""}']
    )
    model.script = lambda request: next(replies)
    result = await run_case(say="Put tea in my calendar for friday at 4", expect={"calls": "add_event"})
    assert (result.faults, result.answer) == ([], "Done.")


@pytest.fixture
def send_message(monkeypatch, dovecot, smtp, db, tmp_path):
    """A function that sends a message, or replies to a notice, with a real mailbox configured.

    It executes one attempt at the next run, and returns that run.
    """
    monkeypatch.setenv("HARKEN_SECRET_MAIL_PERSONAL", "pw")
    settings = tomllib.loads(smtp.table()) | {"model": {"name": "local"}, "memory": {"embedding": "none"}}
    dovecot.deliver(build_mail("Boiler service", "We come on 12 January.", "Marta <marta@example.com>"))

    async def send_message(text, thread_id=None, notice=None):
        home = Home(tmp_path / "home")
        async with Memories.open(home.memory, None) as memories:
            executor = RunExecutor(home, db, memories, lambda event: None)
            await executor.configure(Config.model_validate(settings), force_reconnect=False)
            async with db.write() as tx:
                if notice:
                    await notice_replies.reply_to_notice(tx, notice, text)
                elif text:
                    await wakes.enqueue_owner_message(tx, text, thread_id)
                run = await runs.claim_next_run(tx, include_background=False)
            await executor.execute_attempt(run)
            return await runs.get_run(db, run.id)

    return send_message


async def test_mail_matching_a_question_is_read(send_message, model):
    model.script = lambda request: call("search_mail", text="boiler") if request.tools else '{"answer": "On the 12th."}'
    assert (await send_message("Did anyone write about the boiler?")).answer == "On the 12th."
    assert "We come on 12 January." in model.requests[-1].raw


async def test_unread_mail_is_listed_without_the_model(send_message, model):
    assert (await send_message("Any unread mail?")).answer.endswith("from Marta <marta@example.com>, Boiler service")
    assert not model.requests


async def test_reply_to_a_named_sender_requires_approval(send_message, model, db):
    model.script = lambda request: '{"answer": "That suits me."}'
    approval = await notices.get_notice(db, (await send_message("Reply to Marta that it suits me")).awaited_notice_id)
    assert all(
        fragment in approval.body for fragment in ("To: marta@example.com", "Re: Boiler service", "That suits me.")
    )
    async with db.write() as tx:
        await notice_replies.deny_request(tx, approval, "")
    request_count = len(model.requests)
    run = await send_message(None)
    result = filter_steps(await steps.list_run_steps(db, run.id), ResultStep)[-1]
    assert result.code is ResultCode.OWNER_DENIED
    assert run.state == "done"
    assert run.answer
    assert result.text not in run.answer  # That text is for the model.
    assert len(model.requests) == request_count


def build_reminder_wake(text):
    return Wake(
        "timer", f"Reminder for Fri 8 Jan 2027 14:51: {text}", payload=TimerPayload(job_id=1, reminder_text=text)
    )


async def add_wake_notice(db, wake):
    """Store `wake` in a new thread, and return a notice about it."""
    async with db.write() as tx:
        thread_id = await threads.create_thread(tx, wake.summary)
        await wakes.add_wake(tx, wake, thread_id)
        return await notices.add_notice(tx, "message", "A notice", "", thread_id=thread_id, taint=wake.taint)


@pytest.fixture
async def mail_notice(send_message, db, dovecot):
    """The notice of Marta's mail."""
    with dovecot.connect() as client:
        client.create_folder("Archive")
        client.create_folder("Trash")
        uid_validity = client.select_folder("INBOX", readonly=True)[b"UIDVALIDITY"]
    payload = MailPayload(
        account="personal", folder="INBOX", uid_validity=uid_validity, uid=1, from_header="Marta <m@x>"
    )
    return await add_wake_notice(
        db, Wake("mail", "Mail from Marta: Boiler service", "We come on 12 January.", payload, True)
    )


@pytest.mark.parametrize(
    ("request_text", "expected_text"),
    [
        ("Reply that it suits me", "To: marta@example.com"),
        ("please tell her yes", "To: marta@example.com"),
        ("Archive it.", "to Archive"),
        ("delete this mail", "to Trash"),
        ("flag it", "as flagged"),
        ("Mark as read", "as read"),
    ],
)
async def test_reply_to_a_mail_notice_acts_on_that_mail_after_approval(
    send_message, model, db, mail_notice, request_text, expected_text
):
    model.script = lambda request: '{"answer": "That suits me."}'
    approval = await notices.get_notice(db, (await send_message(request_text, notice=mail_notice)).awaited_notice_id)
    assert expected_text in f"{approval.title} {approval.body}"
    assert not any(request.tools for request in model.requests)


async def test_failed_mail_action_is_reported_with_its_cause(send_message, model, db, mail_notice):
    run = await send_message("junk it", notice=mail_notice)
    (result,) = filter_steps(await steps.list_run_steps(db, run.id), ResultStep)
    assert result.status == "failed"
    assert "'Junk'" in result.text
    assert result.text in run.answer
    assert not model.requests


async def test_only_a_question_about_a_notice_is_answered_from_its_mail(send_message, model, mail_notice):
    model.script = lambda request: "With tools." if request.tools else '{"answer": "On the 12th."}'
    assert (await send_message("When do they come?", notice=mail_notice)).answer == "On the 12th."
    assert "We come on 12 January." in model.requests[0].raw
    request_count = len(model.requests)
    assert (await send_message("Thanks!", notice=mail_notice)).state == "done"
    assert len(model.requests) == request_count
    assert (await send_message("What is 9 times 7?", mail_notice.thread_id)).answer == "With tools."
    for unrelated_request in (
        "Answer in German",
        "Tell me more",
        "Delete the old logs",
        "Is it in my other mails?",
        "Can you decline?",
    ):
        assert (await send_message(unrelated_request, notice=mail_notice)).answer == "With tools."


async def test_repeated_answer_is_replaced_unless_requested(send_message, model, mail_notice):
    repeated_answer = "Marta writes that they will come to service the boiler on 12 January."
    model.script = lambda request: repeated_answer if request.tools else '{"answer": "Yes, in January."}'
    request_texts = ["Sum it up", "Is that this month?", "Confirm", "Say that again"]
    assert [(await send_message(text, mail_notice.thread_id)).answer for text in request_texts] == [
        repeated_answer,
        "Yes, in January.",
        NOT_UNDERSTOOD_TEXT,
        repeated_answer,
    ]


@pytest.mark.parametrize(
    ("request_text", "is_rescheduled"),
    [
        ("again in an hour", True),
        ("Remind me again tomorrow at 9am, please", True),
        ("in 10 minutes", True),
        ("next Monday", True),
        ("I did it at 9", False),
        ("tomorrow is my birthday", False),
    ],
)
async def test_time_in_reply_to_a_reminder_reschedules_it(send_message, model, db, request_text, is_rescheduled):
    model.script = lambda request: "Fine."
    await send_message(
        request_text,
        notice=await add_wake_notice(db, build_reminder_wake("Stretch: legs")),
    )
    expected_texts = ["Stretch: legs"] if is_rescheduled else []
    assert [job.text for job in await jobs.list_reminders(db, 9)] == expected_texts
    assert bool(model.requests) != is_rescheduled


async def test_time_that_answers_a_question_does_not_reschedule_the_old_reminder(send_message, model, db):
    notice = await add_wake_notice(db, build_reminder_wake("Stretch"))
    model.script = lambda request: "When?"
    await send_message("Remind me to call Jo", notice=notice)
    model.script = lambda request: call("schedule", when="in 2 hours", text="Call Jo")
    await send_message("in 2 hours", notice.thread_id)
    await send_message("in 3 hours", notice=notice)
    assert [job.text for job in await jobs.list_reminders(db, 9)] == ["Call Jo", "Stretch"]


@pytest.mark.parametrize(
    ("request_text", "is_scheduled"), [("Nudge me at noon", False), ("Nudge me at noon: plants", True)]
)
async def test_reminder_copied_from_the_examples_is_not_scheduled(run_case, model, request_text, is_scheduled):
    model.script = lambda request: call("schedule", when="at noon", text="Water the plants") if request.tools else "{}"
    result = await run_case(say=request_text, expect={"reminder": "plants"})
    assert (not result.faults) == is_scheduled
    assert result.answer.endswith("?") != is_scheduled


async def test_only_an_unambiguous_reminder_is_cancelled(send_message, model, db):
    async with db.write() as tx:
        for text in ("Take the laundry out", "Call Jo", "Call the bank"):
            await jobs.add_job(tx, text, Schedule("UTC", time.time() + 3600), text)
    listing_run = await send_message("What reminders do I have?")
    assert listing_run.answer.count("\n") == 2
    assert "cancel reminder 1" in (await send_message("cancel the call one", listing_run.thread_id)).answer
    assert len(await jobs.list_reminders(db, 9)) == 3
    await send_message("cancel the laundry one", listing_run.thread_id)
    assert {job.text for job in await jobs.list_reminders(db, 9)} == {"Call Jo", "Call the bank"}
    await send_message("Cancel reminder 3")
    assert "cancel reminder 2" in (await send_message("Cancel the dentist reminder")).answer
    assert [job.text for job in await jobs.list_reminders(db, 9)] == ["Call Jo"]
    assert not model.requests


EVENT_LISTING = "Tue 05 Jan | Team meeting | id a\nThu 07 Jan | Dentist | id b\nTue 12 Jan | Team meeting | id c"


@pytest.mark.parametrize(
    ("request_text", "change"),
    [
        ("Move the dentist to Friday at 3", {"id": "b", "start": "Friday at 3"}),
        ("Please cancel my dentist appointment.", {"id": "b", "cancel": True}),
        ("Move the team meeting on 12 Jan to 4pm", {"id": "c", "start": "4pm"}),
        ("Move the team meeting to 4pm", None),
        ("Cancel the vet appointment", None),
        ("Move the dentist letter to Archive", None),
    ],
)
async def test_only_an_unambiguous_event_is_changed(run_case, model, request_text, change):
    model.script = lambda request: "Fine."
    result = await run_case(say=request_text, results={"list_events": EVENT_LISTING}, expect={})
    expected_calls = [f"change_event {change}"] if change else []
    assert result.calls[1:] == expected_calls


async def test_relative_reminder_takes_its_date_from_the_previous_answer(send_message, model, db):
    model.script = lambda request: "It is on 14 March." if request.tools else '{"text": "Fair", "when": "14 March"}'
    first_run = await send_message("When is the fair?")
    assert (await send_message("Remind me two days before", first_run.thread_id)).answer == "Done."
    assert "12 Mar" in (await jobs.list_reminders(db, 1))[0].receipt
    assert len(model.requests) == 2
    assert "It is on 14 March." in model.requests[-1].raw


async def test_remind_me_of_a_recalled_fact_is_answered(run_case, model):
    model.script = lambda request: "It is 4711." if request.tools else '{"text": "", "when": ""}'
    result = await run_case(say="Remind me of my locker code", memories="The owner's locker code is 4711.", expect={})
    assert result.answer == "It is 4711."
