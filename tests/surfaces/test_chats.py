"""Telegram and Slack, against strict mocks."""

from contextlib import closing

import pytest

from tests.support.chats import Slack, Telegram
from tests.support.model import call, call_operation
from tests.support.notices import wait_for_failure, wait_for_recovery

SENSITIVE_WRITE = call_operation("write_file", path="~/elsewhere.txt", content="x")


@pytest.fixture(params=[Telegram, Slack])
def chat(request, harken):
    with closing(request.param()) as mock:
        harken.env |= mock.env
        harken.configure(mock.table)
        mock.name = request.param.__name__.lower()
        wait_until_listening(harken.start(), mock.name)
        yield mock
        harken.stop()


def wait_until_listening(harken, name):
    harken.wait_until(lambda: (harken.find_heartbeat(f"{name}:answers") or {}).get("detail") == "Listening.")


def test_conversation_handles_files_and_long_text_and_ignores_strangers(harken, model, chat):
    model.queue_responses("<!channel> " + "word " * 2000 + "The end.")
    chat.error_statuses = [429]
    chat.post_user_message("I am not the owner", is_stranger=True)
    chat.post_user_message("Tell me a long story")
    chat.wait_for_message("The end.")
    assert "".join(message["all"] for message in chat.sent).count("word") == 2000 and len(chat.sent) > 2
    model.queue_responses(
        lambda request: call("read_file", path=request.prompt.rpartition("Attached: ")[2]),
        lambda request: request.results[0],
    )
    chat.post_user_message("And this?", has_file=True)
    chat.wait_for_message("the file's text")
    assert len({run["thread"] for run in harken.list_runs()}) == 1
    assert not any("not the owner" in request.raw for request in model.requests)
    harken.execute_sql("UPDATE heard SET created = created - 1801")
    chat.post_user_message("Something else")
    assert len({run["thread"] for run in harken.wait_for_runs(3)}) == 2


def test_button_works_once_and_only_for_the_owner(harken, model, chat):
    model.queue_responses(SENSITIVE_WRITE)
    harken.ask("Write it")
    approval = chat.wait_for_message("Approve: Create")
    approve_data = harken.wait_until(lambda: approval["buttons"].get("Approve"))
    chat.press_button(approve_data, is_stranger=True)
    chat.press_button("0" * 32 + ":yes")
    chat.post_user_message("sure, why not", reply_to=approval)
    chat.wait_for_message("not quite a yes")
    assert harken.list_runs()[0]["state"] == "waiting"
    chat.press_button(approve_data)
    harken.wait_until(lambda: approval.get("withdrawn") and (harken.user_directory / "elsewhere.txt").exists())
    chat.press_button(approve_data)
    chat.wait_for_message("closed already")
    assert not any(approve_data.partition(":")[0] in request.raw for request in model.requests)


def test_ambiguous_yes_is_rejected_and_reply_during_downtime_reaches_its_notice(harken, model, chat):
    model.queue_responses(
        lambda request: call("ask_human", question=request.prompt.splitlines()[-1]), lambda request: request.results[0]
    )
    first = harken.ask("Book the train?")
    harken.ask("Book the hotel?")
    chat.wait_for_message("hotel")
    sent_count = len(chat.sent)
    chat.post_user_message("yes")
    choices = harken.wait_until(lambda: chat.sent[sent_count:])[0]["all"]
    assert "Book the train?" in choices and "Book the hotel?" in choices
    harken.stop()
    chat.post_user_message("yes", reply_to=chat.wait_for_message("Book the train?"))
    harken.start()
    chat.wait_for_message("The owner answers: yes")
    harken.restart()
    chat.post_user_message("stop")
    chat.wait_for_message("No run is queued")
    assert [(run["id"] == first["run"], run["state"]) for run in harken.list_runs()] == [
        (True, "done"),
        (False, "waiting"),
    ]


def test_fallback_surface_takes_over_when_the_first_fails(harken, model):
    with closing(Telegram()) as telegram, closing(Slack()) as slack:
        harken.env |= telegram.env | slack.env
        harken.configure(telegram.table + slack.table)
        wait_until_listening(harken.start(), "slack")
        model.queue_responses(lambda request: call("notify", title=request.prompt.splitlines()[-1], body="Text."))
        harken.ask("One")
        telegram.wait_for_message("One")
        telegram.error_statuses = [401] * 100
        harken.ask("Two")
        slack.wait_for_message("Two")
        slack.wait_for_message(wait_for_failure(harken, "telegram")["title"])
        telegram.error_statuses = []
        slack.wait_for_message(wait_for_recovery(harken, "telegram")["title"])
        slack.post_user_message("Three")
        slack.wait_for_message("Re: Three")
        assert [len(telegram.sent), sum("One" in message["all"] for message in slack.sent)] == [1, 0]
        harken.stop()
